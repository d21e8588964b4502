#include "proto/error.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* The length of the printable UTF-8 character at `at`, or 0 if there is none. */
static size_t printable_length(const uint8_t *at)
{
    static const uint32_t least[] = {0, 0, 0xA0, 0x800, 0x10000};
    if (*at < 0x80)
        return *at >= 0x20 && *at != 0x7F;
    if (*at < 0xC0 || *at > 0xF4)
        return 0;
    size_t length = *at >= 0xF0 ? 4 : *at >= 0xE0 ? 3 : 2;
    uint32_t point = *at & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80)
            return 0;
        point = point << 6 | (at[i] & 0x3F);
    }
    if (point < least[length] || point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF))
        return 0;
    return length;
}

static void make_printable(char *text)
{
    while (*text) {
        size_t length = printable_length((const uint8_t *)text);
        if (length == 0)
            *text++ = '?';
        text += length;
    }
}

static void append_cut(char *text, size_t capacity, const char *more)
{
    size_t used = strlen(text), length = strnlen(more, capacity - 1 - used);
    memcpy(text + used, more, length);
    text[used + length] = '\0';
    make_printable(text);
}

void sn_error_set(sn_error *error, sn_status status, const char *code, const char *field, const char *format,
                  ...)
{
    sn_error fresh = {.status = status}; /* built aside, as the arguments may point into `error` */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    va_end(arguments);
    make_printable(fresh.message);
    append_cut(fresh.code, sizeof fresh.code, code);
    append_cut(fresh.field, sizeof fresh.field, field ? field : "");
    *error = fresh;
}

void sn_error_within(sn_error *error, const char *format, ...)
{
    char path[sizeof error->field] = "";
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    if (path[0] && error->field[0] && error->field[0] != '[')
        append_cut(path, sizeof path, ".");
    append_cut(path, sizeof path, error->field);
    memcpy(error->field, path, sizeof path);
}
