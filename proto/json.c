/* The text half of fields.h: JSON to and from jansson's values. */
#include "proto/fields.h"

#include <malloc.h>
#include <stdlib.h>

#include "proto/json_scanner.h"

sn_status sn_json_parse(json_t **out, sn_bytes text, sn_error *error)
{
    return sn_json_parse_within(out, text, SN_JSON_LIMITS, error);
}

sn_status sn_json_parse_within(json_t **out, sn_bytes text, sn_json_limits limits, sn_error *error)
{
    sn_scanner scanner = sn_scanner_of(text, limits);
    *out = NULL;
    if (sn_scan_peek(&scanner) != '{')
        return sn_scan_fail(&scanner, "expected an object, which starts with '{'", error);
    sn_status status = sn_scan_value(out, &scanner, 0, error);
    if (status == SN_OK && (status = sn_scan_end(&scanner, error)) != SN_OK) {
        json_decref(*out);
        *out = NULL;
    }
    return status;
}

static void wipe_and_free(void *memory)
{
    if (memory)
        explicit_bzero(memory, malloc_usable_size(memory));
    free(memory);
}

void sn_json_wipe_on_free(void)
{
    json_set_alloc_funcs(malloc, wipe_and_free);
}

static int append_piece(const char *piece, size_t size, void *out)
{
    sn_buffer_append(out, piece, size);
    return 0;
}

static void append_scalar(sn_buffer *out, const json_t *value)
{
    if (json_dump_callback(value, append_piece, out, JSON_ENCODE_ANY) != 0)
        out->failed = true;
}

/* Writes 15 digits if those read back the same, and otherwise the 17 that always do. */
static void append_real(sn_buffer *out, const json_t *value)
{
    char text[32];
    size_t size = json_dumpb(value, text, sizeof text, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    json_t *read_back = size <= sizeof text ? json_loadb(text, size, JSON_DECODE_ANY, NULL) : NULL;
    if (json_equal(value, read_back))
        sn_buffer_append(out, text, size);
    else
        append_scalar(out, value);
    json_decref(read_back);
}

static void append_array(sn_buffer *out, const json_t *array)
{
    sn_buffer_append_text(out, "[");
    for (size_t i = 0; i < json_array_size(array); i++) {
        sn_buffer_append_text(out, i ? "," : "");
        sn_json_append(out, json_array_get(array, i));
    }
    sn_buffer_append_text(out, "]");
}

void sn_json_append_key(sn_buffer *out, const char *key)
{
    json_t *text = json_string(key);
    append_scalar(out, text);
    sn_buffer_append_text(out, ":");
    json_decref(text);
}

static void append_object(sn_buffer *out, const json_t *object)
{
    const char *key, *separator = "";
    json_t *member;
    sn_buffer_append_text(out, "{");
    json_object_foreach((json_t *)object, key, member)
    {
        sn_buffer_append_text(out, separator);
        sn_json_append_key(out, key);
        sn_json_append(out, member);
        separator = ",";
    }
    sn_buffer_append_text(out, "}");
}

void sn_json_append(sn_buffer *out, const json_t *value)
{
    if (json_is_object(value))
        append_object(out, value);
    else if (json_is_array(value))
        append_array(out, value);
    else if (json_is_real(value))
        append_real(out, value);
    else
        append_scalar(out, value);
}
