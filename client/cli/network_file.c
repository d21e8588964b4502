#include "client/cli/network_file.h"

#include <stdlib.h>

#include "client/cli/pasted_keys.h"
#include "client/cli/report.h"
#include "client/cli/text_file.h"
#include "proto/command.h"

bool network_file_read(network_file *file, const char *path)
{
    *file = (network_file){.path = path};
    if (!read_text_file(&file->text, path, SN_MAX_CONTROL_BODY))
        return false;
    if (!file->text.size)
        return fail("%s is empty", path);
    if (!(file->body = parse_json(sn_buffer_bytes(&file->text), path)))
        return false;
    trim_keys(json_object_get(file->body, "policy"));
    file->network = json_object_get(file->body, "network");
    if (!json_is_object(file->network) || !json_array_size(json_object_get(file->body, "layers")))
        return fail(
            "%s:%zu: a network file must look like {\"network\": {\"input\": [...]}, \"layers\": [{...}]}",
            path, network_file_line(file, json_is_object(file->network) ? "layers" : "network"));
    return true;
}

/* jansson keeps no places, so the text, known to be valid, is walked again. */
typedef struct {
    sn_bytes text;
    size_t at;
} cursor;

static char skip(cursor *place, const char *characters)
{
    while (place->at < place->text.size && strchr(characters, place->text.data[place->at]))
        place->at++;
    return place->at < place->text.size ? (char)place->text.data[place->at] : '\0';
}

/* Passes one key or value, and the punctuation after it. NULL at the end of a list or object. */
static json_t *take_value(cursor *place)
{
    json_error_t end;
    json_t *value = json_loadb((const char *)place->text.data + place->at, place->text.size - place->at,
                               JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &end);
    if (value)
        place->at += end.position;
    skip(place, " \t\n:,");
    return value;
}

static bool pass_value(cursor *place)
{
    json_t *value = take_value(place);
    json_decref(value);
    return value != NULL;
}

/* Moves from the start of a list or object to its first member. */
static bool enter(cursor *place, char bracket)
{
    if (skip(place, " \t\n") != bracket)
        return false;
    place->at++;
    skip(place, " \t\n");
    return true;
}

static bool seek_element(cursor *place, size_t index)
{
    bool found = enter(place, '[');
    while (found && index--)
        found = pass_value(place);
    return found;
}

static bool seek_member(cursor *place, const char *name, size_t length)
{
    if (!enter(place, '{'))
        return false;
    for (json_t *key; (key = take_value(place)); pass_value(place)) {
        bool found = json_string_length(key) == length && strncmp(json_string_value(key), name, length) == 0;
        json_decref(key);
        if (found)
            return true;
    }
    return false;
}

size_t network_file_line(const network_file *file, const char *field)
{
    cursor place = {sn_buffer_bytes(&file->text), 0};
    skip(&place, " \t\n");
    while (*field) {
        cursor deeper = place;
        bool is_index = *field == '[';
        field += is_index || *field == '.';
        size_t length = strcspn(field, ".[");
        if (!(is_index ? seek_element(&deeper, strtoul(field, NULL, 10))
                       : seek_member(&deeper, field, length)))
            break;
        place = deeper;
        field += length;
    }
    return text_line_at(place.text, place.at);
}

void network_file_free(network_file *file)
{
    json_decref(file->body);
    sn_buffer_free(&file->text);
    *file = (network_file){0};
}
