#include "server/keeper/options.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/keeper/cpus.h"
#include "server/keeper/listener.h"

enum { MAX_THREADS = 256 };

#define fail_value(error, ...) sn_fail(error, SN_INVALID, "bad_flag", NULL, __VA_ARGS__)

/* Reads leading digits, and gives what follows them, or NULL. */
static const char *read_count(size_t *out, const char *text)
{
    char *end;

    errno = 0;
    *out = strtoull(text, &end, 10);
    return isdigit((unsigned char)text[0]) && errno == 0 ? end : NULL;
}

static sn_status set_state_dir(sn_options *options, const char *text, sn_error *error)
{
    options->state_dir = text;
    return text[0] ? SN_OK : fail_value(error, "must name a folder");
}

static sn_status set_listen(sn_options *options, const char *text, sn_error *error)
{
    return sn_address_parse(&options->listen, text, error);
}

static sn_status set_threads(sn_options *options, const char *text, sn_error *error)
{
    size_t count;
    const char *rest = read_count(&count, text);

    if (!rest || *rest || count < 1 || count > MAX_THREADS)
        return fail_value(error, "must be a whole number from 1 to %d, not \"%s\"", MAX_THREADS, text);
    options->worker.threads = (int)count;
    return SN_OK;
}

/* Only a worker links the engine, so it is the judge of the name. */
static sn_status set_backend(sn_options *options, const char *text, sn_error *error)
{
    if (strlen(text) >= sizeof options->worker.backend)
        return fail_value(error, "there is no back end \"%s\"", text);
    snprintf(options->worker.backend, sizeof options->worker.backend, "%s", text);
    return SN_OK;
}

static sn_status set_session_memory(sn_options *options, const char *text, sn_error *error)
{
    static const char units[] = "KMGT";
    size_t count, scale = 1;
    const char *rest = read_count(&count, text);
    const char *unit = rest && *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;

    if (unit) {
        scale <<= 10 * (unit - units + 1);
        rest++;
    }
    if (!rest || *rest || count == 0 || !sn_size_multiply(&options->worker.memory_limit, count, scale))
        return fail_value(error, "must be a size such as 512M or 8G, not \"%s\"", text);
    return SN_OK;
}

typedef struct {
    const char *name, *variable, *placeholder, *fallback, *help;
    sn_status (*set)(sn_options *options, const char *text, sn_error *error);
} flag;

static const flag flags[] = {
    {"--state-dir", "SEALNET_STATE_DIR", "DIR", NULL, "Where keys and sessions are kept. Required",
     set_state_dir},
    {"--listen", "SEALNET_LISTEN", "HOST:PORT", "127.0.0.1:7878",
     "A loopback address. Port 0 picks a free one", set_listen},
    {"--threads", "SEALNET_THREADS", "N", NULL,
     "The most compute threads in one session (default: the CPUs that it may use)", set_threads},
    {"--backend", "SEALNET_BACKEND", "NAME", NULL,
     "The kernels: avx512, avx2 or portable (default: the fastest that this CPU runs)", set_backend},
    {"--session-memory", "SEALNET_SESSION_MEMORY", "SIZE", "8G",
     "The most memory in one session's weights, optimiser and activations", set_session_memory},
};
enum { FLAG_COUNT = sizeof flags / sizeof *flags };

void sn_options_print_help(void)
{
    puts("Usage: sealnetd --state-dir DIR [FLAG...]\n\n"
         "Trains and runs neural networks for callers who must not see the weights.\n");
    for (const flag *f = flags; f < flags + FLAG_COUNT; f++) {
        printf("  %s %s, or %s\n      %s", f->name, f->placeholder, f->variable, f->help);
        if (f->fallback)
            printf(" (default: %s)", f->fallback);
        puts(".");
    }
    puts("  --help\n  --version");
}

/* Takes "--name value" or "--name=value" at argv[*at]. */
static sn_status take_flag(const char *given[FLAG_COUNT], char **argv, int *at, sn_error *error)
{
    const char *argument = argv[*at];
    size_t length = strcspn(argument, "=");

    for (size_t i = 0; i < FLAG_COUNT; i++) {
        if (strlen(flags[i].name) != length || strncmp(flags[i].name, argument, length) != 0)
            continue;
        given[i] = argument[length] ? argument + length + 1 : argv[++*at];
        return given[i] ? SN_OK : sn_fail(error, SN_INVALID, "bad_flag", argument, "needs a value");
    }
    return sn_fail(error, SN_INVALID, "bad_flag", argument, "there is no such flag; see --help");
}

static sn_status apply(sn_options *options, const flag *f, const char *given, sn_error *error)
{
    const char *variable = getenv(f->variable);
    const char *text = given ? given : variable && *variable ? variable : f->fallback;

    if (!text || f->set(options, text, error) == SN_OK)
        return SN_OK;
    snprintf(error->field, sizeof error->field, "%s", given ? f->name : f->variable);
    return SN_INVALID;
}

sn_status sn_options_read(sn_options *out, int argc, char **argv, sn_error *error)
{
    const char *given[FLAG_COUNT] = {0};
    int cpus = sn_usable_cpus();
    sn_status status = SN_OK;

    *out = (sn_options){.worker.threads = cpus < MAX_THREADS ? cpus : MAX_THREADS};
    for (int at = 1; status == SN_OK && at < argc; at++) {
        out->help = strcmp(argv[at], "--help") == 0 || strcmp(argv[at], "-h") == 0;
        out->version = strcmp(argv[at], "--version") == 0;
        if (out->help || out->version)
            return SN_OK;
        status = take_flag(given, argv, &at, error);
    }
    for (size_t i = 0; status == SN_OK && i < FLAG_COUNT; i++)
        status = apply(out, &flags[i], given[i], error);
    if (status == SN_OK && !out->state_dir)
        return sn_fail(error, SN_INVALID, "bad_flag", "--state-dir", "is required; see --help");
    return status;
}
