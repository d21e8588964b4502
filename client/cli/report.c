#include "client/cli/report.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio_ext.h>
#include <string.h>

/* Nine digits carry a float exactly. */
enum { JSON_STYLE = JSON_ENCODE_ANY | JSON_REAL_PRECISION(9) };

static bool status_line_is_open;

static void put_text(FILE *out, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        putc(*at < ' ' || *at == 0x7F ? '?' : *at, out);
}

void report_status_line(const char *text)
{
    if (text)
        fprintf(stderr, "\r%s\033[K", text);
    else if (status_line_is_open)
        putc('\n', stderr);
    status_line_is_open = text != NULL;
}

void note(const char *format, ...)
{
    char message[2 * PATH_MAX];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);

    report_status_line(NULL);
    fputs("sealnet: ", stderr);
    put_text(stderr, message);
    putc('\n', stderr);
}

void print_json(FILE *out, json_t *value)
{
    json_dumpf(value, out, JSON_STYLE | JSON_COMPACT);
    putc('\n', out);
    json_decref(value);
}

json_t *json_path(const char *path)
{
    json_t *text = json_string(path);
    if (text)
        return text;
    char ascii[PATH_MAX] = "";
    for (size_t i = 0; path[i] && i < sizeof ascii - 1; i++)
        ascii[i] = path[i] & 0x80 ? '?' : path[i];
    return json_string(ascii);
}

void print_value(const json_t *value)
{
    if (json_is_string(value))
        put_text(stdout, json_string_value(value));
    else
        json_dumpf(value, stdout, JSON_STYLE);
}

static void print_field(const char *name, const json_t *value)
{
    printf("%-12s ", name);
    print_value(value);
    putchar('\n');
}

void print_fields(json_t *object)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *name = json_object_iter_key(at);
        const json_t *value = json_object_iter_value(at);
        if (!json_is_object(json_array_get(value, 0))) {
            print_field(name, value);
            continue;
        }
        for (size_t i = 0; i < json_array_size(value); i++) {
            char label[64];
            snprintf(label, sizeof label, "%s[%zu]", name, i);
            print_field(label, json_array_get(value, i));
        }
    }
}

bool flush_results(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    if (errno != EPIPE) /* a reader that has seen enough, such as `head`, needs no message */
        note("cannot write to standard output: %s", strerror(errno));
    __fpurge(stdout);
    clearerr(stdout);
    return false;
}
