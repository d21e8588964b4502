#include "server/worker/darknet/text.h"

#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_WARNINGS = 100 };

/* ---- Errors and warnings ---- */

static size_t line_of(const sn_cfg_section *section, const char *key)
{
    for (size_t i = 0; key && i < section->entry_count; i++)
        if (strcmp(section->entries[i].key, key) == 0)
            return section->entries[i].line;
    return section->line;
}

static void locate_at(sn_error *error, const sn_cfg_section *section, size_t line)
{
    const size_t index = (size_t)(section - section->cfg->sections);
    char layer[40] = "";

    if (index > 0)
        snprintf(layer, sizeof layer, " (layer %zu)", index - 1);
    sn_error_set(error, error->status, error->code, "cfg", "cfg line %zu, [%.40s]%s: %s", line, section->name,
                 layer, error->message);
}

void sn_cfg_locate(sn_error *error, const sn_cfg_section *section, const char *key)
{
    locate_at(error, section, line_of(section, key));
}

json_t *sn_cfg_made(sn_cfg *cfg, json_t *value)
{
    if (!value && cfg->status == SN_OK)
        cfg->status = sn_fail_memory(cfg->error);
    return value;
}

void sn_cfg_fail(sn_cfg_section *section, const char *key, const char *format, ...)
{
    sn_cfg *cfg = section->cfg;
    char message[sizeof cfg->error->message];
    va_list arguments;

    if (cfg->status != SN_OK)
        return;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    cfg->status = sn_fail(cfg->error, SN_INVALID, "invalid_cfg", NULL, "%s", message);
    sn_cfg_locate(cfg->error, section, key);
}

/* A warning is made as an error is, which leaves it valid UTF-8 wherever it was cut. */
static void warn_at(sn_cfg_section *section, size_t line, const char *subject, const char *message)
{
    sn_cfg *cfg = section->cfg;
    const size_t count = json_array_size(cfg->warnings);
    sn_error warning;

    if (count > MAX_WARNINGS)
        return;
    sn_error_set(&warning, SN_OK, "", NULL, "%.40s%s", subject, message);
    locate_at(&warning, section, line);
    const char *text = count < MAX_WARNINGS ? warning.message : "the cfg's further warnings are left out";
    if (json_array_append_new(cfg->warnings, json_string(text)) != 0)
        sn_cfg_made(cfg, NULL);
}

void sn_cfg_warn(sn_cfg_section *section, const char *key, const char *format, ...)
{
    char message[sizeof section->cfg->error->message];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    warn_at(section, line_of(section, key), "", message);
}

/* ---- Lines ---- */

/* Blanks count for nothing, wherever they stand. Editors and web pages add the last two: a no-break space and
 * a byte-order mark. */
static size_t blank_length(sn_bytes rest)
{
    for (const char *const *blank = SN_NAMES(" ", "\t", "\f", "\xC2\xA0", "\xEF\xBB\xBF"); *blank; blank++)
        if (sn_bytes_start_with(rest, *blank))
            return strlen(*blank);
    return 0;
}

/* Copies the line at `at` without its blanks and comment, and gives the start of the next one. */
static size_t copy_line(char *out, sn_bytes text, size_t at)
{
    bool in_comment = false;

    while (at < text.size && text.data[at] != '\n' && text.data[at] != '\r') {
        const size_t blank = blank_length((sn_bytes){text.data + at, text.size - at});
        in_comment |= text.data[at] == '#' || text.data[at] == ';';
        if (!in_comment && !blank)
            *out++ = (char)(text.data[at] ? text.data[at] : '?');
        at += blank ? blank : 1;
    }
    *out = '\0';
    return at + (at + 1 < text.size && text.data[at] == '\r' && text.data[at + 1] == '\n' ? 2 : 1);
}

static sn_status refuse_line(sn_cfg *cfg, size_t line, const char *words, const char *cause)
{
    if (cfg->section_count == 0)
        return sn_fail(cfg->error, SN_INVALID, "invalid_cfg", "cfg",
                       "cfg line %zu: \"%.40s\" stands before [net]", line, words);
    sn_error_set(cfg->error, SN_INVALID, "invalid_cfg", NULL, "\"%.40s\" %s", words, cause);
    locate_at(cfg->error, &cfg->sections[cfg->section_count - 1], line);
    return SN_INVALID;
}

static sn_status add_section(sn_cfg *cfg, char *words, size_t line, sn_cfg_entry *entries)
{
    char *end = strchr(words, ']');

    if (!end || end[1])
        return refuse_line(cfg, line, words, "must be a section's name in brackets, alone on its line");
    *end = '\0';
    cfg->sections[cfg->section_count++] = (sn_cfg_section){cfg, words + 1, line, entries, 0};
    return SN_OK;
}

static sn_status add_entry(sn_cfg *cfg, char *words, size_t line, sn_cfg_entry **next)
{
    char *equals = strchr(words, '=');

    if (cfg->section_count == 0 || !equals || equals == words)
        return refuse_line(cfg, line, words, "is neither key=value nor a [section]");
    *equals = '\0';
    *(*next)++ = (sn_cfg_entry){words, equals + 1, line, false};
    cfg->sections[cfg->section_count - 1].entry_count++;
    return SN_OK;
}

static size_t count_of(sn_bytes text, uint8_t mark)
{
    size_t count = 0;

    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] == mark;
    return count;
}

sn_status sn_cfg_parse(sn_cfg *out, sn_bytes text, sn_error *error)
{
    *out = (sn_cfg){.sections = calloc(count_of(text, '[') + 1, sizeof(sn_cfg_section)),
                    .entries = calloc(count_of(text, '=') + 1, sizeof(sn_cfg_entry)),
                    .words = malloc(text.size + 1),
                    .warnings = json_array(),
                    .error = error};
    if (!out->sections || !out->entries || !out->words || !out->warnings)
        return sn_fail_memory(error);

    sn_cfg_entry *next = out->entries;
    sn_status status = SN_OK;
    for (size_t at = 0, line = 1; status == SN_OK && at < text.size; line++) {
        char *words = out->words + at;
        at = copy_line(words, text, at);
        if (*words)
            status = *words == '[' ? add_section(out, words, line, next) : add_entry(out, words, line, &next);
    }
    if (status == SN_OK && out->section_count == 0)
        return sn_fail(error, SN_INVALID, "invalid_cfg", "cfg", "the cfg is empty; it must begin with [net]");
    return status;
}

void sn_cfg_clear(sn_cfg *cfg)
{
    free(cfg->sections);
    free(cfg->entries);
    free(cfg->words);
    json_decref(cfg->warnings);
    *cfg = (sn_cfg){0};
}

/* ---- Values ---- */

const char *sn_cfg_text(sn_cfg_section *section, const char *key)
{
    const char *first = NULL;

    for (size_t i = 0; section->cfg->status == SN_OK && i < section->entry_count; i++) {
        sn_cfg_entry *entry = &section->entries[i];
        if (strcmp(entry->key, key) != 0)
            continue;
        if (!first)
            first = entry->value;
        else if (!entry->taken)
            warn_at(section, entry->line, key, " is repeated, and its first value counts");
        entry->taken = true;
    }
    return first;
}

/* Reads a decimal number of exactly `length` characters. strtod alone would also take "nan" and hexadecimal.
 */
static bool read_number(double *out, const char *text, size_t length, bool whole)
{
    char *end;

    if (length == 0 || strspn(text, "0123456789+-.eE") != length)
        return false;
    *out = strtod(text, &end);
    return end == text + length && isfinite(*out) && (!whole || (fabs(*out) <= INT_MAX && *out == (int)*out));
}

double sn_cfg_number(sn_cfg_section *section, const char *key, double fallback)
{
    const char *text = sn_cfg_text(section, key);
    double value;

    if (text && read_number(&value, text, strlen(text), false))
        return value;
    if (text)
        sn_cfg_fail(section, key, "%s must be a number, not \"%.40s\"", key, text);
    return fallback;
}

int sn_cfg_int(sn_cfg_section *section, const char *key, int fallback, int least)
{
    const char *text = sn_cfg_text(section, key);
    double value;

    if (!text)
        return fallback;
    if (!read_number(&value, text, strlen(text), true))
        sn_cfg_fail(section, key, "%s must be a whole number of 32 bits, not \"%.40s\"", key, text);
    else if (value < least)
        sn_cfg_fail(section, key, "%s must be at least %d, not %.40s", key, least, text);
    else
        return (int)value;
    return fallback;
}

bool sn_cfg_flag(sn_cfg_section *section, const char *key)
{
    return sn_cfg_int(section, key, 0, INT_MIN) != 0;
}

int sn_cfg_choice(sn_cfg_section *section, const char *key, int fallback, const char *const *choices,
                  int count)
{
    const char *text = sn_cfg_text(section, key);
    const int found = text ? sn_names_find(choices, text) : fallback;
    char names[200] = "";

    if (found >= 0 && found < count)
        return found;
    for (int i = 0; i < count; i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", i ? ", " : "", choices[i]);
    sn_cfg_fail(section, key, "%s \"%.40s\" is not supported; use one of %s", key, text, names);
    return fallback;
}

size_t sn_cfg_list(double *out, size_t room, sn_cfg_section *section, const char *key, bool whole)
{
    const char *text = sn_cfg_text(section, key);

    for (size_t count = 0; text && count < room; text++) {
        const size_t length = strcspn(text, ",");
        if (!read_number(&out[count++], text, length, whole))
            break;
        text += length;
        if (!text[0] || !text[1])
            return count;
    }
    sn_cfg_fail(section, key, "%s must list from 1 to %zu %s, with commas between", key, room,
                whole ? "whole numbers" : "numbers");
    return 0;
}

const char *sn_cfg_ignore(sn_cfg_section *section, const char *const *keys)
{
    const char *first = NULL;

    for (; *keys; keys++)
        if (sn_cfg_text(section, *keys) && !first)
            first = *keys;
    return first;
}

void sn_cfg_warn_of_rest(sn_cfg_section *section)
{
    for (size_t i = 0; i < section->entry_count; i++)
        if (!section->entries[i].taken)
            warn_at(section, section->entries[i].line, section->entries[i].key,
                    " is unknown here, and ignored");
}
