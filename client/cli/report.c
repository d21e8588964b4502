#include "client/cli/report.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/interrupt.h"

/* Nine digits carry a float exactly. */
enum { JSON_STYLE = JSON_ENCODE_ANY | JSON_REAL_PRECISION(9) };

enum { NAME_WIDTH = 12 };

static bool status_line_is_open, usage_is_wrong;

/* Controls of both ranges, line separators, and the marks that turn text round. */
static bool acts_on_terminal(uint32_t code)
{
    return code < ' ' || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* The length of the UTF-8 character at `at`, or 0 if it is malformed. */
static size_t decode_character(uint32_t *code, const unsigned char *at)
{
    size_t length = *at < 0x80 ? 1 : *at < 0xC2 ? 0 : *at < 0xE0 ? 2 : *at < 0xF0 ? 3 : *at < 0xF5 ? 4 : 0;
    *code = length == 1 ? *at : *at & (0x7F >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (at[i] & 0x3F);
    }
    return length;
}

const char *put_character(FILE *out, const char *text)
{
    uint32_t code;
    size_t length = decode_character(&code, (const unsigned char *)text);
    if (!length || acts_on_terminal(code))
        putc('?', out);
    else
        fwrite(text, 1, length, out);
    return text + (length ? length : 1);
}

void put_text(FILE *out, const char *text)
{
    while (*text)
        text = put_character(out, text);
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

void blame_usage(void)
{
    usage_is_wrong = true;
}

bool usage_is_blamed(void)
{
    return usage_is_wrong;
}

void print_json(FILE *out, json_t *value)
{
    json_dumpf(value, out, JSON_STYLE | JSON_COMPACT | JSON_ENSURE_ASCII);
    putc('\n', out);
    json_decref(value);
}

char *dump_json(json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT);
    json_decref(value);
    return text;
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

/* A string bare, and anything else as JSON. */
static void print_value(const json_t *value)
{
    char *json = json_is_string(value) ? NULL : json_dumps(value, JSON_STYLE);
    const char *text = json ? json : json_string_value(value);
    put_text(stdout, text ? text : "?");
    free(json);
}

static void print_field(const char *name, const json_t *value)
{
    put_text(stdout, name);
    printf("%*s ", strlen(name) < NAME_WIDTH ? NAME_WIDTH - (int)strlen(name) : 0, "");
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

void print_list(json_t *object)
{
    const json_t *list = json_object_iter_value(json_object_iter(object));
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *item = json_array_get(list, i);
        print_value(json_object_get(item, "id"));
        json_object_del(item, "id");
        for (void *at = json_object_iter(item); at; at = json_object_iter_next(item, at)) {
            fputs("  ", stdout);
            put_text(stdout, json_object_iter_key(at));
            putchar(' ');
            print_value(json_object_iter_value(at));
        }
        putchar('\n');
    }
}

void print_id(json_t *object)
{
    print_value(json_object_get(object, "id"));
    putchar('\n');
}

void print_result(bool as_json, json_t *object, void (*print_for_people)(json_t *))
{
    if (as_json)
        print_json(stdout, json_incref(object));
    else
        print_for_people(object);
    json_decref(object);
}

/* The write that failed may be long past, so errno cannot tell. */
static bool reader_has_gone(void)
{
    struct pollfd out = {.fd = STDOUT_FILENO};
    return poll(&out, 1, 0) == 1 && out.revents & (POLLERR | POLLHUP);
}

bool flush_results(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    int cause = errno;
    if (cause == EPIPE || reader_has_gone()) /* one that has seen enough, such as `head`, needs no message */
        interrupt_note_closed_pipe();
    else
        note("cannot write to standard output: %s", strerror(cause));
    __fpurge(stdout);
    clearerr(stdout);
    return false;
}
