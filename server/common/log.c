#include "server/common/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "server/common/log_queue.h"

enum { MAX_MESSAGE = 1024, MAX_ESCAPE = sizeof "\\u001f" };

const char *const sn_log_level_names[] = {"error", "warning", "info", "debug", NULL};

static const char *process_name = "sealnetd";
static sn_log_level most_verbose = SN_LOG_INFO;

typedef struct {
    char text[SN_MAX_LOG_LINE];
    size_t size;
} line;

void sn_log_start(const char *process)
{
    process_name = process;
}

void sn_log_set_level(sn_log_level level)
{
    most_verbose = level;
}

bool sn_log_wants(sn_log_level level)
{
    return level <= most_verbose;
}

/* Always keeps room for a closing quote and the newline. */
static bool has_room(const line *out, size_t size)
{
    return out->size + size + 2 <= sizeof out->text;
}

static bool is_bare(const char *value)
{
    for (const unsigned char *at = (const unsigned char *)value; *at; at++)
        if (*at <= ' ' || *at > '~' || strchr("\"\\=", *at))
            return false;
    return true;
}

static void put_escaped(line *out, unsigned char c)
{
    if (c < ' ' || c == 0x7f) {
        out->size += snprintf(out->text + out->size, MAX_ESCAPE, "\\u%04x", c);
        return;
    }
    if (c == '"' || c == '\\')
        out->text[out->size++] = '\\';
    out->text[out->size++] = (char)c;
}

/* A value that does not fit is cut. */
static void put_field(line *out, const char *name, const char *value)
{
    const char *quote = is_bare(value) ? "" : "\"";

    if (!*value || !has_room(out, strlen(name) + sizeof " =\""))
        return;
    out->size += snprintf(out->text + out->size, sizeof out->text - out->size, " %s=%s", name, quote);
    for (; *value && has_room(out, MAX_ESCAPE); value++)
        put_escaped(out, (unsigned char)*value);
    if (*quote)
        out->text[out->size++] = '"';
}

static bool submit(sn_log_level level, const char *message, const char *const *fields)
{
    struct timespec now;
    struct tm utc;
    line out;

    clock_gettime(CLOCK_REALTIME, &now);
    out.size = strftime(out.text, sizeof out.text, "time=%FT%T", gmtime_r(&now.tv_sec, &utc));
    out.size += snprintf(out.text + out.size, sizeof out.text - out.size, ".%03ldZ", now.tv_nsec / 1000000);
    put_field(&out, "level", sn_log_level_names[level]);
    put_field(&out, "process", process_name);
    put_field(&out, "msg", message);
    for (; fields && *fields; fields += 2)
        put_field(&out, fields[0], fields[1]);
    out.text[out.size++] = '\n';
    return sn_log_queue_push(out.text, out.size);
}

static void tell_of_losses(void)
{
    const uint64_t lost = sn_log_queue_take_losses();
    char count[24];

    if (lost == 0)
        return;
    snprintf(count, sizeof count, "%" PRIu64, lost);
    if (!submit(SN_LOG_ERROR, "log lines were dropped", (const char *const[]){"lines", count, NULL}))
        sn_log_queue_add_losses(lost);
}

void sn_log_event(sn_log_level level, const char *message, const char *const *fields)
{
    if (!sn_log_wants(level))
        return;
    if (submit(level, message, fields))
        tell_of_losses();
    else
        sn_log_queue_add_losses(1);
}

void sn_log_at(sn_log_level level, const char *format, ...)
{
    char message[MAX_MESSAGE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    sn_log_event(level, message, NULL);
}
