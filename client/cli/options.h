/* The command line's options. One table drives parsing, checking and --help. */
#ifndef SN_CLIENT_CLI_OPTIONS_H
#define SN_CLIENT_CLI_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    OPT_NETWORK,
    OPT_MODEL,
    OPT_SESSION,
    OPT_DATA,
    OPT_LABELS,
    OPT_OUT,
    OPT_EPOCHS,
    OPT_SEED,
    OPT_NO_SHUFFLE,
    OPT_WEIGHTS,
    OPT_TO,
    OPT_POLICY,
    OPT_FRESH,
    OPT_OPTIMIZER,
    OPT_SCHEDULE,
    OPT_OWNER,
    OPT_NO_OWNER,
    OPT_SIGNER,
    OPT_FROM,
    OPT_LAYERS,
    OPT_FREEZE,
    OPT_SCOPE,
    OPT_MAX_SESSIONS,
    OPT_MAX_MEMORY,
    OPT_MAX_RATE,
    OPT_HEAD,
    OPT_INFERENCE,
    OPT_DOT,
    OPT_URL,
    OPT_STATE_DIR,
    OPT_JSON,
    OPT_HELP,
    OPT_COUNT
} option_id;

typedef uint64_t option_set;
#define OPT(name) ((option_set)1 << OPT_##name)
#define DAEMON_OPTIONS (OPT(URL) | OPT(STATE_DIR))

enum { MAX_REPEATS = 64 };

typedef struct {
    const char *text[OPT_COUNT]; /* NULL if not given; "" for a switch */
    int64_t number[OPT_COUNT];   /* of a numeric option, given or by default */
    const char *operand;
    const char *repeats[MAX_REPEATS]; /* each value of --to, the one option that may be repeated */
    size_t repeat_count;
} arguments;

typedef struct {
    const char *name;    /* one word, or two */
    const char *operand; /* what its one operand is called, or NULL for none */
    option_set required, one_of, optional;
    option_set required_without_session; /* optional beside --session */
    bool (*run)(const arguments *args);  /* says why if it fails */
    const char *summary, *details, *example;
} command;

/* Reads what follows the command's name, which is argv[0]. Says what is wrong if it fails. */
bool options_parse(arguments *args, const command *cmd, int argc, char **argv);
void options_print_help(const command *cmd);

#endif
