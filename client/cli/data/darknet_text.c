#include "client/cli/data/darknet_text.h"

#include "client/cli/data/image_set.h"

/* With the no-break space, and the byte-order mark that joining two files leaves. */
static const char *const spaces[] = {" ", "\t", "\xC2\xA0", "\xEF\xBB\xBF", "\x1A", NULL};

static bool ends_with(sn_bytes text, const char *end)
{
    size_t size = strlen(end);
    return text.size >= size && memcmp(text.data + text.size - size, end, size) == 0;
}

static sn_bytes without_spaces(sn_bytes text)
{
    for (const char *const *space = spaces; *space && text.size;) {
        size_t size = strlen(*space), before = text.size;
        if (sn_bytes_start_with(text, *space))
            text = (sn_bytes){text.data + size, text.size - size};
        else if (ends_with(text, *space))
            text.size -= size;
        space = text.size == before ? space + 1 : spaces;
    }
    return text;
}

sn_bytes darknet_trim(sn_bytes value)
{
    value = without_spaces(value);
    if (value.size >= 2 && (*value.data == '"' || *value.data == '\'') &&
        value.data[value.size - 1] == *value.data)
        return without_spaces((sn_bytes){value.data + 1, value.size - 2});
    return value;
}

bool darknet_next_line(darknet_lines *lines)
{
    sn_bytes line = {0};
    while (!line.size) {
        if (!lines->rest.left ||
            (!sn_take_line(&lines->rest, &line) && !sn_take(&lines->rest, lines->rest.left, &line)))
            return false;
        lines->number++;
        line = without_spaces(line);
        while (ends_with(line, ",") || ends_with(line, ";"))
            line = without_spaces((sn_bytes){line.data, line.size - 1});
        line = darknet_trim(line);
    }
    lines->is_too_long = line.size >= sizeof lines->text;
    size_t size = lines->is_too_long ? sizeof lines->text - 1 : line.size;
    memcpy(lines->text, line.data, size);
    lines->text[size] = '\0';
    return true;
}

bool darknet_is_comment(const char *line)
{
    return *line == '#' || *line == ';';
}

bool darknet_labels_start(darknet_labels *out, const json_t *names)
{
    *out = (darknet_labels){.places = class_places(names)};
    bool occurs[NAME_MAX + 1] = {0};
    for (size_t i = 0; i < json_array_size(names); i++) {
        size_t length = json_string_length(json_array_get(names, i));
        if (length && length <= NAME_MAX && !occurs[length]) {
            occurs[length] = true;
            out->lengths[out->length_count++] = length;
        }
    }
    return out->places != NULL;
}

/* Looks each piece of the path up, so that the time does not grow with the number of classes. */
size_t darknet_labels_find(const darknet_labels *labels, const char *path, int32_t found[2])
{
    size_t count = 0;
    for (size_t left = strlen(path); left > 0; left--, path++) {
        for (size_t i = 0; i < labels->length_count; i++) {
            size_t length = labels->lengths[i];
            const json_t *place = length <= left ? json_object_getn(labels->places, path, length) : NULL;
            if (place && (!count || found[0] != json_integer_value(place)))
                found[count++] = (int32_t)json_integer_value(place);
            if (count == 2)
                return count;
        }
    }
    return count;
}

void darknet_labels_free(darknet_labels *labels)
{
    json_decref(labels->places);
    labels->places = NULL;
}
