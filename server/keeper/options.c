#include "server/keeper/options.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/fields.h"
#include "server/keeper/cpus.h"
#include "server/keeper/listener.h"

enum { MAX_THREADS = 256, MAX_SECONDS = 2000000, MAX_LIVE_SESSIONS = 16384 };
#define MAX_SIZE ((size_t)1 << 50)

#define fail_value(error, ...) sn_fail(error, SN_INVALID, "bad_flag", NULL, __VA_ARGS__)

/* Reads leading digits, and gives what follows them, or NULL. */
static const char *read_count(size_t *out, const char *text)
{
    char *end;

    errno = 0;
    *out = strtoull(text, &end, 10);
    return isdigit((unsigned char)text[0]) && errno == 0 ? end : NULL;
}

typedef struct flag flag;

struct flag {
    const char *name, *placeholder, *fallback, *help;
    sn_status (*read)(void *place, const flag *f, const char *text, sn_error *error);
    size_t offset;
    int most;         /* of a count */
    bool takes_zero;  /* a count is otherwise at least 1 */
    bool no_variable; /* it starts a job of its own, which no leftover variable should */
};

static sn_status read_path(void *place, const flag *f, const char *text, sn_error *error)
{
    (void)f;
    *(const char **)place = text;
    return text[0] ? SN_OK : fail_value(error, "must not be empty");
}

static sn_status read_address(void *place, const flag *f, const char *text, sn_error *error)
{
    (void)f;
    return sn_address_parse(place, text, error);
}

static sn_status read_int(void *place, const flag *f, const char *text, sn_error *error)
{
    const size_t least = f->takes_zero ? 0 : 1;
    size_t count;
    const char *rest = read_count(&count, text);

    if (!rest || *rest || count < least || count > (size_t)f->most)
        return fail_value(error, "must be a whole number from %zu to %d, not \"%s\"", least, f->most, text);
    *(int *)place = (int)count;
    return SN_OK;
}

/* Only a worker links the engine, so it is the judge of the name. */
static sn_status read_backend(void *place, const flag *f, const char *text, sn_error *error)
{
    sn_worker_setup *setup = place;

    (void)f;
    if (strlen(text) >= sizeof setup->backend)
        return fail_value(error, "there is no back end \"%s\"", text);
    snprintf(setup->backend, sizeof setup->backend, "%s", text);
    return SN_OK;
}

static sn_status read_size(void *place, const flag *f, const char *text, sn_error *error)
{
    static const char units[] = "KMGT";
    size_t count, scale = 1;
    const char *rest = read_count(&count, text);
    const char *unit = rest && *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;

    (void)f;
    if (unit) {
        scale <<= 10 * (unit - units + 1);
        rest++;
    }
    if (!rest || *rest || count == 0 || !sn_size_multiply(&count, count, scale) || count > MAX_SIZE)
        return fail_value(error, "must be a size such as 512M or 8G, not \"%s\"", text);
    *(size_t *)place = count;
    return SN_OK;
}

static sn_status read_tls_mode(void *place, const flag *f, const char *text, sn_error *error)
{
    const int mode = sn_names_find(SN_NAMES("auto", "on", "proxy"), text);

    if (mode < 0)
        return fail_value(error, "must be %s, not \"%s\"", f->placeholder, text);
    *(sn_tls_mode *)place = mode;
    return SN_OK;
}

static sn_status read_log_level(void *place, const flag *f, const char *text, sn_error *error)
{
    const int level = sn_names_find(sn_log_level_names, text);

    if (level < 0)
        return fail_value(error, "must be %s, not \"%s\"", f->placeholder, text);
    *(sn_log_level *)place = level;
    return SN_OK;
}

static sn_status read_switch(void *place, const flag *f, const char *text, sn_error *error)
{
    const int choice = sn_names_find(SN_NAMES("no", "yes", "false", "true", "0", "1"), text);

    if (choice < 0)
        return fail_value(error, "must be %s, not \"%s\"", f->placeholder, text);
    *(bool *)place = choice % 2;
    return SN_OK;
}

#define AT(member) .offset = offsetof(sn_options, member)

/* clang-format off */
static const flag flags[] = {
    {"--state-dir", "DIR", NULL, "Where keys and sessions are kept. Required", read_path, AT(state_dir)},
    {"--listen", "HOST:PORT", "127.0.0.1:7878", "Where to listen. Port 0 picks a free one",
        read_address, AT(listen)},
    {"--tls", "auto|on|proxy", "auto",
        "auto is TLS, except on loopback with no certificate or client CA; proxy is always plain HTTP",
        read_tls_mode, AT(tls_mode)},
    {"--tls-cert", "FILE", NULL, "The certificate chain, in PEM (default: one made at the first start)",
        read_path, AT(tls.cert)},
    {"--tls-key", "FILE", NULL, "Its private key, in PEM", read_path, AT(tls.key)},
    {"--tls-client-ca", "FILE", NULL, "Serve only clients with a certificate from one of these CAs",
        read_path, AT(tls.client_ca)},
    {"--threads", "N", NULL, "The most compute threads in one session (default: the CPUs that it may use)",
        read_int, AT(worker.threads), MAX_THREADS},
    {"--backend", "NAME", NULL, "The kernels, such as avx2 or portable (default: the fastest that this CPU runs)",
        read_backend, AT(worker)},
    {"--session-memory", "SIZE", "8G", "The most memory in one session's weights, optimiser and activations",
        read_size, AT(worker.memory_limit)},
    {"--body-memory", "SIZE", "8G", "The most memory in all request bodies together",
        read_size, AT(front.body_memory)},
    {"--connections", "N", "1024", "The most connections at once",
        read_int, AT(front.connections), SN_MAX_CONNECTIONS},
    {"--request-seconds", "N", "20", "How long a request's headers, or a further 256 KiB of it, may take",
        read_int, AT(front.request_seconds), MAX_SECONDS},
    {"--live-sessions", "N", "256", "The most sessions with a worker; the least recently used is parked",
        read_int, AT(upkeep.live_sessions), MAX_LIVE_SESSIONS},
    {"--idle-seconds", "N", "600", "How long a session keeps its worker without a call",
        read_int, AT(upkeep.idle_seconds), MAX_SECONDS},
    {"--checkpoint-seconds", "N", "60", "How often a session that has changed is stored",
        read_int, AT(upkeep.checkpoint_seconds), MAX_SECONDS},
    {"--drain-seconds", "N", "0", "How long to go on serving after SIGTERM, while not ready",
        read_int, AT(drain_seconds), MAX_SECONDS, .takes_zero = true},
    {"--stop-seconds", "N", "60", "How long to wait for workers to store their sessions, on SIGTERM",
        read_int, AT(stop_seconds), MAX_SECONDS},
    {"--log-level", "error|warning|info|debug", "info", "How much to log; debug adds every request",
        read_log_level, AT(front.log_level)},
    {"--weak-sandbox", "yes|no", "no", "Go on although the kernel lacks part of the sandbox",
        read_switch, AT(worker.weak_sandbox)},
    {"--backup", "NEW_DIR", NULL, "Copy the state folder, even while a daemon uses it, and exit",
        read_path, AT(backup), .no_variable = true},
    {"--restore", "BACKUP_DIR", NULL, "Check a backup, copy it into a new or empty state folder, and exit",
        read_path, AT(restore), .no_variable = true},
};
/* clang-format on */
enum { FLAG_COUNT = sizeof flags / sizeof *flags };
_Static_assert(FLAG_COUNT <= 64, "from_variables has a bit for each flag");

typedef struct {
    char text[48];
} variable_name;

/* "--state-dir" gives "SEALNET_STATE_DIR". */
static variable_name variable_of(const flag *f)
{
    variable_name name;

    snprintf(name.text, sizeof name.text, "SEALNET_%s", f->name + strlen("--"));
    for (char *c = name.text; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    return name;
}

bool sn_options_has_variable(const char *name)
{
    for (const flag *f = flags; f < flags + FLAG_COUNT; f++)
        if (!f->no_variable && strcmp(variable_of(f).text, name) == 0)
            return true;
    return false;
}

void sn_options_blame_variable(const sn_options *options, sn_error *error)
{
    const char *blamed = error->field + strspn(error->field, "-");

    for (size_t i = 0; i < FLAG_COUNT; i++)
        if (options->from_variables >> i & 1 && strcmp(flags[i].name + strlen("--"), blamed) == 0) {
            snprintf(error->field, sizeof error->field, "%s", variable_of(&flags[i]).text);
            return;
        }
}

void sn_options_print_help(void)
{
    puts("Usage: sealnetd --state-dir DIR [FLAG...]\n\n"
         "Trains and runs neural networks for callers who must not see the weights.\n");
    for (const flag *f = flags; f < flags + FLAG_COUNT; f++) {
        printf("  %s %s", f->name, f->placeholder);
        if (!f->no_variable)
            printf(", or %s", variable_of(f).text);
        printf("\n      %s", f->help);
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
    const variable_name name = variable_of(f);
    const char *variable = f->no_variable ? NULL : getenv(name.text);
    const char *text = given ? given : variable && *variable ? variable : f->fallback;

    if (text && text == variable)
        options->from_variables |= UINT64_C(1) << (f - flags);
    if (!text || f->read((char *)options + f->offset, f, text, error) == SN_OK)
        return SN_OK;
    snprintf(error->field, sizeof error->field, "%s", given ? f->name : name.text);
    return SN_INVALID;
}

static sn_status check_together(const sn_options *o, sn_error *error)
{
    if (!o->state_dir)
        return sn_fail(error, SN_INVALID, "bad_flag", "--state-dir", "is required; see --help");
    if (o->backup && o->restore)
        return sn_fail(error, SN_INVALID, "bad_flag", "--restore", "cannot go with --backup");
    if (!o->tls.cert != !o->tls.key)
        return sn_fail(error, SN_INVALID, "bad_flag", o->tls.cert ? "--tls-key" : "--tls-cert",
                       "is missing; --tls-cert and --tls-key go together");
    if (o->tls_mode == SN_TLS_PROXY && (o->tls.cert || o->tls.client_ca))
        return sn_fail(error, SN_INVALID, "bad_flag", "--tls",
                       "proxy serves plain HTTP, so it takes no certificate or CA");
    return SN_OK;
}

bool sn_options_want_tls(const sn_options *options)
{
    if (options->tls_mode != SN_TLS_AUTO)
        return options->tls_mode == SN_TLS_ON;
    return options->tls.cert || options->tls.client_ca || !sn_address_is_loopback(&options->listen);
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
    out->front.weak_sandbox = out->worker.weak_sandbox;
    if (status == SN_OK && (status = check_together(out, error)) != SN_OK)
        sn_options_blame_variable(out, error);
    return status;
}
