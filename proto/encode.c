/* The writing half of codec.h. */
#include "proto/codec.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "proto/fields.h"
#include "proto/float_text.h"
#include "proto/safetensors.h"

/* Spares a call for the comma after each number. */
static void append_char(sn_buffer *out, char next)
{
    if (out->size < out->capacity)
        out->data[out->size++] = (uint8_t)next;
    else
        sn_buffer_append(out, &next, 1);
}

static size_t format_integer(char out[SN_FLOAT_TEXT_SIZE], const sn_tensor *tensor, size_t index)
{
    int64_t value = sn_tensor_integer_at(tensor, index);
    if (tensor->dtype == SN_BOOL)
        return (size_t)snprintf(out, SN_FLOAT_TEXT_SIZE, "%s", value ? "true" : "false");
    if (tensor->dtype != SN_U64)
        return (size_t)snprintf(out, SN_FLOAT_TEXT_SIZE, "%" PRId64, value);
    uint64_t wide;
    memcpy(&wide, (const uint8_t *)tensor->data + index * sizeof wide, sizeof wide);
    return (size_t)snprintf(out, SN_FLOAT_TEXT_SIZE, "%" PRIu64, wide);
}

static sn_status append_element(sn_buffer *out, const sn_tensor *tensor, size_t index, sn_error *error)
{
    char *room = (char *)sn_buffer_reserve(out, SN_FLOAT_TEXT_SIZE);
    if (!room)
        return sn_fail_memory(error);
    if (sn_dtype_is_integer(tensor->dtype) || tensor->dtype == SN_BOOL) {
        out->size += format_integer(room, tensor, index);
        return SN_OK;
    }
    double value = sn_tensor_real_at(tensor, index);
    if (!isfinite(value))
        return sn_fail(error, SN_DIVERGED, "diverged", tensor->name,
                       "%s holds NaN or infinity, which JSON cannot carry", tensor->name);
    if (tensor->dtype == SN_F64) {
        json_t *real = json_real(value);
        sn_json_append(out, real);
        json_decref(real);
    } else {
        out->size += sn_float_format(room, (float)value);
    }
    return SN_OK;
}

/* Appends the part of the tensor that lies `depth` arrays deep and starts at element `*next`. */
static sn_status append_nested(sn_buffer *out, const sn_tensor *tensor, int depth, size_t *next,
                               sn_error *error)
{
    if (depth == tensor->rank)
        return append_element(out, tensor, (*next)++, error);
    sn_status status = SN_OK;
    append_char(out, '[');
    for (size_t i = 0; tensor->count > 0 && i < tensor->shape[depth] && status == SN_OK; i++) {
        if (i > 0)
            append_char(out, ',');
        status = append_nested(out, tensor, depth + 1, next, error);
    }
    append_char(out, ']');
    return status;
}

/* Growing a buffer copies and wipes it, which costs as much as the formatting, so room is made once. */
static sn_status append_tensor(sn_buffer *out, const sn_tensor *tensor, sn_error *error)
{
    enum { USUAL_FLOAT_TEXT = 13, USUAL_LABEL_TEXT = 2 };
    size_t usual = sn_dtype_is_integer(tensor->dtype) ? USUAL_LABEL_TEXT : USUAL_FLOAT_TEXT, size, next = 0;
    sn_json_append_key(out, tensor->name);
    if (!sn_size_multiply(&size, tensor->count, usual) || !sn_buffer_reserve(out, size))
        return sn_fail_memory(error);
    return append_nested(out, tensor, 0, &next, error);
}

static sn_status check_names(const sn_body *body, sn_error *error)
{
    for (size_t i = 0; i < body->tensor_count; i++) {
        const char *name = body->tensors[i].name;
        if (json_object_get(body->fields, name))
            return sn_fail(error, SN_INVALID, "duplicate_field", name, "%s is both a field and a tensor",
                           name);
    }
    return SN_OK;
}

sn_status sn_body_encode_json(sn_buffer *out, const sn_body *body, sn_error *error)
{
    sn_status status = check_names(body, error);
    size_t start = out->size;
    bool has_fields = json_object_size(body->fields) > 0;
    if (has_fields) {
        sn_json_append(out, body->fields);
        out->size -= !out->failed; /* reopens the object */
    } else {
        sn_buffer_append_text(out, "{");
    }
    for (size_t i = 0; i < body->tensor_count && status == SN_OK; i++) {
        sn_buffer_append_text(out, has_fields || i > 0 ? "," : "");
        status = append_tensor(out, &body->tensors[i], error);
    }
    sn_buffer_append_text(out, "}");
    if (status != SN_OK || (status = sn_buffer_status(out, error)) != SN_OK)
        out->size = start;
    return status;
}

static sn_status wrap_fields(json_t **metadata, const json_t *fields, sn_error *error)
{
    sn_buffer text = {0};
    sn_json_append(&text, fields);
    *metadata = text.failed ? NULL : json_pack("{s:s%}", "fields", (const char *)text.data, text.size);
    sn_buffer_free(&text);
    return *metadata ? SN_OK : sn_fail_memory(error);
}

static sn_status append_header(sn_buffer *out, size_t *data_size, const sn_body *body, sn_error *error)
{
    json_t *metadata = NULL;
    sn_status status = check_names(body, error);
    if (status == SN_OK && json_object_size(body->fields) > 0)
        status = wrap_fields(&metadata, body->fields, error);
    if (status == SN_OK)
        status = sn_safetensors_header(out, data_size, body->tensors, body->tensor_count, metadata, error);
    json_decref(metadata);
    return status;
}

sn_status sn_body_encode_safetensors_header(sn_buffer *out, const sn_body *body, sn_error *error)
{
    return append_header(out, NULL, body, error);
}

sn_status sn_body_encode_safetensors(sn_buffer *out, const sn_body *body, sn_error *error)
{
    size_t data_size;
    sn_status status = append_header(out, &data_size, body, error);
    if (status != SN_OK)
        return status;
    if (!sn_buffer_reserve(out, data_size))
        return sn_fail_memory(error);
    return sn_safetensors_write_data(sn_buffer_sink(out), body->tensors, body->tensor_count, error);
}
