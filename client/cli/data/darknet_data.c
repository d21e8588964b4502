/* The .data file itself: lines of `key = value`. */
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "client/cli/data/darknet.h"
#include "client/cli/data/darknet_text.h"
#include "client/cli/data/image.h"
#include "client/cli/report.h"
#include "client/cli/text_file.h"

enum { MAX_DATA_FILE = 1 << 20, HEAD_SIZE = 4096 };

static const char *const key_names[DARKNET_KEYS] = {
    [DARKNET_CLASSES] = "classes", [DARKNET_TOP] = "top",       [DARKNET_TRAIN] = "train",
    [DARKNET_VALID] = "valid",     [DARKNET_TEST] = "test",     [DARKNET_LABELS] = "labels",
    [DARKNET_NAMES] = "names",     [DARKNET_BACKUP] = "backup",
};

/* DARKNET_KEYS if the line sets none of ours. */
static darknet_key key_of(const char *line)
{
    const char *equals = strchr(line, '=');
    sn_bytes name = darknet_trim((sn_bytes){(const uint8_t *)line, equals ? (size_t)(equals - line) : 0});
    darknet_key key = 0;
    while (key < DARKNET_KEYS && (name.size != strlen(key_names[key]) ||
                                  strncasecmp((const char *)name.data, key_names[key], name.size) != 0))
        key++;
    return key;
}

darknet_format darknet_format_of(sn_bytes head)
{
    /* Keys and extensions are ASCII, which every encoding shows once the other bytes are gone. */
    uint8_t ascii[HEAD_SIZE];
    size_t size = 0;
    if (!looks_like_text(head))
        return DARKNET_NEITHER;
    for (size_t i = 0; i < head.size && size < sizeof ascii; i++)
        if (head.data[i] && head.data[i] < 0x80)
            ascii[size++] = head.data[i] == '\r' ? '\n' : head.data[i];

    darknet_lines lines = {.rest = {ascii, size}};
    for (bool is_first = true; darknet_next_line(&lines);) {
        if (darknet_is_comment(lines.text))
            continue;
        bool is_image = image_has_extension(lines.text), has_cells = strpbrk(lines.text, ",;\t");
        if (is_image && (is_first || !has_cells))
            return DARKNET_LIST;
        if (key_of(lines.text) != DARKNET_KEYS)
            return DARKNET_DATA;
        if (has_cells)
            break;
        is_first = false;
    }
    return DARKNET_NEITHER;
}

bool darknet_is_data_file(const char *path)
{
    struct stat info;
    uint8_t head[HEAD_SIZE];
    FILE *file = stat(path, &info) == 0 && S_ISREG(info.st_mode) ? fopen(path, "rbe") : NULL;
    if (!file)
        return false;
    size_t size = fread(head, 1, sizeof head, file);
    fclose(file);
    return darknet_format_of((sn_bytes){head, size}) == DARKNET_DATA;
}

/* Up to a comment, which a space must precede, as a path may hold '#'. */
static sn_bytes value_of(const char *line)
{
    const char *start = strchr(line, '=') + 1, *end = start;
    for (bool is_quoted = false;
         *end && (is_quoted || !isblank((uint8_t)*end) || !darknet_is_comment(end + 1));)
        is_quoted ^= *end++ == '"';
    return darknet_trim((sn_bytes){(const uint8_t *)start, (size_t)(end - start)});
}

static bool set_value(darknet_data *out, darknet_key key, sn_bytes value, size_t line)
{
    const char *earlier = out->values[key].text;
    if (earlier)
        return (strlen(earlier) == value.size && memcmp(earlier, value.data, value.size) == 0) ||
               fail("%s:%zu: %s has another value on line %zu", out->path, line, key_names[key],
                    out->values[key].line);
    char *text = out->values[key].text = strndup((const char *)value.data, value.size), *end;
    if (!text)
        return fail_memory();
    out->values[key].line = line;
    if (key != DARKNET_CLASSES && key != DARKNET_TOP)
        return true;
    long number = strtol(text, &end, 10);
    if (*end || number < 1 || number > TABLE_MAX_LABEL)
        return fail("%s:%zu: %s must be a whole number from 1 to %d, not \"%s\"", out->path, line,
                    key_names[key], TABLE_MAX_LABEL, text);
    out->values[key].number = (size_t)number;
    return true;
}

bool darknet_data_parse(darknet_data *out, sn_bytes text, const char *path)
{
    *out = (darknet_data){.path = path};
    for (darknet_lines lines = {.rest = sn_reader_of(text)}; darknet_next_line(&lines);) {
        if (darknet_is_comment(lines.text))
            continue;
        if (lines.is_too_long)
            return fail("%s:%zu: this line is too long", path, lines.number);
        if (!strchr(lines.text, '='))
            return fail("%s:%zu: expected key = value; start a comment with #", path, lines.number);
        darknet_key key = key_of(lines.text);
        sn_bytes value = value_of(lines.text);
        if (key != DARKNET_KEYS && value.size && !set_value(out, key, value, lines.number))
            return false;
    }
    return true;
}

bool darknet_data_read(darknet_data *out, const char *path)
{
    sn_buffer text = {0};
    *out = (darknet_data){0};
    bool ok =
        read_text_file(&text, path, MAX_DATA_FILE) && darknet_data_parse(out, sn_buffer_bytes(&text), path);
    sn_buffer_free(&text);
    return ok;
}

void darknet_data_free(darknet_data *data)
{
    for (darknet_key key = 0; key < DARKNET_KEYS; key++)
        free(data->values[key].text);
    *data = (darknet_data){0};
}

darknet_key darknet_held_out_list(const darknet_data *data)
{
    return data->values[DARKNET_VALID].text  ? DARKNET_VALID
           : data->values[DARKNET_TEST].text ? DARKNET_TEST
                                             : DARKNET_KEYS;
}
