/* The command line's options. One table drives parsing, checking and --help. */
#ifndef SN_CLIENT_CLI_OPTIONS_H
#define SN_CLIENT_CLI_OPTIONS_H

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    OPT_NETWORK,
    OPT_MODEL,
    OPT_SESSION,
    OPT_CFG,
    OPT_RESUME,
    OPT_DATA,
    OPT_DATASET,
    OPT_ROWS,
    OPT_LABELS,
    OPT_LABEL,
    OPT_REGRESSION,
    OPT_DECIMAL,
    OPT_STANDARDIZE,
    OPT_CLASSES,
    OPT_SHAPE,
    OPT_PUBLISH,
    OPT_TITLE,
    OPT_READERS,
    OPT_KEEP_OPEN,
    OPT_AT,
    OPT_HOLDOUT,
    OPT_PLOT,
    OPT_CSV,
    OPT_NAMES,
    OPT_OUT,
    OPT_EPOCHS,
    OPT_BATCH,
    OPT_EPSILON,
    OPT_NOISE,
    OPT_CLIP,
    OPT_DELTA,
    OPT_SEED,
    OPT_NO_SHUFFLE,
    OPT_WEIGHTS,
    OPT_PARTITION,
    OPT_TO,
    OPT_POLICY,
    OPT_FRESH,
    OPT_OPTIMIZER,
    OPT_SCHEDULE,
    OPT_OWNER,
    OPT_NO_OWNER,
    OPT_SIGNER,
    OPT_ACCEPTS,
    OPT_AGGREGATOR,
    OPT_MIN_SITES,
    OPT_FROM,
    OPT_LAYERS,
    OPT_FREEZE,
    OPT_SCOPE,
    OPT_MAX_SESSIONS,
    OPT_MAX_MEMORY,
    OPT_MAX_RATE,
    OPT_MAX_DATASETS,
    OPT_MAX_DATA,
    OPT_HEAD,
    OPT_DTYPE,
    OPT_INFERENCE,
    OPT_DOT,
    OPT_URL,
    OPT_STATE_DIR,
    OPT_JSON,
    OPT_HELP,
    OPT_COUNT
} option_id;

typedef uint64_t option_set;
_Static_assert(OPT_COUNT <= 64, "an option_set has a bit for each option");
#define OPT(name) ((option_set)1 << OPT_##name)
#define DAEMON_OPTIONS (OPT(URL) | OPT(STATE_DIR))
#define READING_OPTIONS (OPT(LABELS) | OPT(LABEL) | OPT(REGRESSION) | OPT(DECIMAL))
#define JOB_OPTIONS (OPT(BATCH) | OPT(EPSILON) | OPT(NOISE) | OPT(CLIP) | OPT(DELTA))
#define CFG_OPTIONS (OPT(WEIGHTS) | OPT(PARTITION) | OPT(POLICY))

enum { MAX_REPEATS = 64 };

typedef struct {
    const char *text[OPT_COUNT]; /* NULL if not given; "" for a switch */
    int64_t number[OPT_COUNT];   /* of a numeric option, given or by default */
    double real[OPT_COUNT];      /* of an option that takes fractions */
    double holdout;
    int64_t partition[2]; /* the first and last sealed layer */
    const char *operand;  /* the first of `operands` */
    const char *const *operands;
    size_t operand_count;
    const char *repeats[MAX_REPEATS]; /* each value of --to, the one option that may be repeated */
    size_t repeat_count;
} arguments;

typedef struct {
    const char *name;    /* one word, or two */
    const char *operand; /* what its operand is called, with "..." if there may be several; or NULL */
    option_set required, one_of, also_one_of, optional;
    option_set required_unless_in_place; /* optional beside --session or --resume */
    bool (*run)(const arguments *args);  /* says why if it fails */
    const char *summary, *details, *example;
} command;

/* Reads what follows the command's name, which is argv[0]. Says what is wrong if it fails. */
bool options_parse(arguments *args, const command *cmd, int argc, char **argv);
/* Refuses the first of `set` that is given, with "--NAME" and then `reason`, as a usage error. */
bool options_refuse(const arguments *args, option_set set, const char *reason);
/* Each gives a new value, or NULL if the option is not given. */
json_t *option_integer(const arguments *args, option_id id);
json_t *option_real(const arguments *args, option_id id);
void options_print_help(const command *cmd);
/* A SPEC's value, for the caller to release: JSON, a file of it, or a name for the member `name_field`.
 * `what` names it in an error. Says why if it gives NULL. */
json_t *read_spec(const char *text, const char *what, const char *name_field);
bool spec_is_file(const char *text);

#endif
