#include "proto/safetensors.h"

#include <stdlib.h>

#define METADATA "__metadata__"
#define malformed(error, field, ...) sn_fail(error, SN_INVALID, "invalid_safetensors", field, __VA_ARGS__)

/* Reads a list of at most `most` sizes, and returns its length, or -1. */
static int read_sizes(size_t *out, const json_t *list, size_t most)
{
    size_t count = json_array_size(list);
    if (!json_is_array(list) || count > most)
        return -1;
    for (size_t i = 0; i < count; i++) {
        const json_t *size = json_array_get(list, i);
        if (!json_is_integer(size) || json_integer_value(size) < 0 || json_integer_value(size) > PTRDIFF_MAX)
            return -1;
        out[i] = (size_t)json_integer_value(size);
    }
    return (int)count;
}

static sn_dtype dtype_named(const char *name)
{
    for (int dtype = 0; name && dtype < SN_DTYPE_COUNT; dtype++)
        if (strcmp(name, sn_dtype_name(dtype)) == 0)
            return dtype;
    return SN_DTYPE_COUNT;
}

static sn_status add_tensor(sn_body *body, const char *name, const json_t *entry, sn_bytes data,
                            sn_error *error)
{
    size_t shape[SN_MAX_RANK], offsets[2];
    int rank = read_sizes(shape, json_object_get(entry, "shape"), SN_MAX_RANK);
    if (rank < 0)
        return malformed(error, name,
                         "the shape of %.128s must be a list of at most %d whole numbers, none negative",
                         name, SN_MAX_RANK);
    if (read_sizes(offsets, json_object_get(entry, "data_offsets"), 2) != 2 || offsets[0] > offsets[1])
        return malformed(error, name, "the data_offsets of %.128s must be [begin, end]", name);
    sn_tensor tensor;
    sn_dtype dtype = dtype_named(json_string_value(json_object_get(entry, "dtype")));
    sn_status status = sn_tensor_describe(&tensor, name, dtype, rank, shape, error);
    if (status != SN_OK)
        return status;
    size_t needed = sn_tensor_bytes(&tensor).size;
    if (offsets[1] - offsets[0] != needed)
        return malformed(error, name, "%s has %zu bytes, but its shape and dtype need %zu", name,
                         offsets[1] - offsets[0], needed);
    if (offsets[1] > data.size)
        return malformed(error, name, "the safetensors data is cut short: %s ends at byte %zu of %zu", name,
                         offsets[1], data.size);
    tensor.data = data.data + offsets[0];
    return sn_body_append(body, &tensor, error);
}

static sn_status keep_metadata(sn_body *body, json_t *metadata, sn_error *error)
{
    if (json_is_null(metadata))
        return SN_OK;
    bool all_strings = json_is_object(metadata);
    const char *key;
    json_t *value;
    json_object_foreach(metadata, key, value)
    {
        all_strings &= json_is_string(value);
    }
    if (!all_strings)
        return malformed(error, METADATA, METADATA " must be an object whose values are all strings");
    body->fields = json_incref(metadata);
    return SN_OK;
}

static int by_place(const void *left, const void *right)
{
    const sn_tensor *a = left, *b = right;
    if (a->data != b->data)
        return (const uint8_t *)a->data < (const uint8_t *)b->data ? -1 : 1;
    return (a->count > 0) - (b->count > 0);
}

/* The tensors must cover the data exactly, so that a file has no bytes that mean nothing, or two things. */
static sn_status check_layout(sn_body *body, sn_bytes data, sn_error *error)
{
    size_t covered = 0;
    if (body->tensor_count > 1)
        qsort(body->tensors, body->tensor_count, sizeof *body->tensors, by_place);
    for (size_t i = 0; i < body->tensor_count; i++) {
        const sn_tensor *tensor = &body->tensors[i];
        if (tensor->data != data.data + covered)
            return malformed(error, tensor->name,
                             "the data of %s overlaps another tensor's, or follows a gap", tensor->name);
        covered += sn_tensor_bytes(tensor).size;
    }
    if (covered < data.size)
        return malformed(error, NULL, "the safetensors data has %zu bytes after its last tensor",
                         data.size - covered);
    return SN_OK;
}

static sn_status read_entries(sn_body *body, json_t *header, sn_bytes data, sn_error *error)
{
    const char *name;
    json_t *entry;
    json_object_foreach(header, name, entry)
    {
        sn_status status = strcmp(name, METADATA) == 0 ? keep_metadata(body, entry, error)
                                                       : add_tensor(body, name, entry, data, error);
        if (status != SN_OK)
            return status;
    }
    return check_layout(body, data, error);
}

sn_status sn_safetensors_parse(sn_body *body, sn_bytes file, sn_error *error)
{
    return sn_safetensors_parse_within(body, file, (sn_json_limits){SN_MAX_HEADER_SIZE, SN_MAX_HEADER_VALUES},
                                       error);
}

sn_status sn_safetensors_parse_within(sn_body *body, sn_bytes file, sn_json_limits limits, sn_error *error)
{
    sn_reader reader = sn_reader_of(file);
    uint64_t header_size;
    sn_bytes text;
    if (!sn_take_u64(&reader, &header_size) || !sn_take(&reader, header_size, &text))
        return malformed(error, NULL,
                         "this is not safetensors, or is cut short: the header runs past the end");
    json_t *header;
    sn_status status = sn_json_parse_within(&header, text, limits, error);
    if (status != SN_OK)
        return sn_fail(error, status, error->code, NULL, "in the safetensors header, %s", error->message);
    status = read_entries(body, header, (sn_bytes){reader.at, reader.left}, error);
    json_decref(header);
    if (status != SN_OK)
        sn_body_clear(body);
    return status;
}

static sn_status describe_tensor(json_t *header, const sn_tensor *tensor, size_t *offset, sn_error *error)
{
    size_t begin = *offset;
    if (strcmp(tensor->name, METADATA) == 0 || json_object_get(header, tensor->name))
        return malformed(error, NULL, "each tensor needs a name of its own");
    if (!sn_size_add(offset, begin, sn_tensor_bytes(tensor).size) || *offset > PTRDIFF_MAX)
        return sn_fail(error, SN_TOO_LARGE, "too_large", NULL, "the tensors are too large for one file");
    json_t *shape = json_array();
    int failed = 0;
    for (int i = 0; i < tensor->rank; i++)
        failed |= json_array_append_new(shape, json_integer((json_int_t)tensor->shape[i]));
    failed |=
        json_object_set_new(header, tensor->name,
                            json_pack("{s:s, s:o, s:[I,I]}", "dtype", sn_dtype_name(tensor->dtype), "shape",
                                      shape, "data_offsets", (json_int_t)begin, (json_int_t)*offset));
    return failed ? sn_fail_memory(error) : SN_OK;
}

static sn_status append_header(sn_buffer *out, const json_t *header, sn_error *error)
{
    size_t start = out->size;
    sn_buffer_append_u64(out, 0);
    sn_json_append(out, header);
    sn_buffer_append(out, "       ", (start - out->size) % 8);
    if (out->failed)
        return sn_fail_memory(error);
    uint64_t size = out->size - start - sizeof size;
    if (size > SN_MAX_HEADER_SIZE) { /* it could not be read back */
        out->size = start;
        return sn_fail(error, SN_TOO_LARGE, "too_large", NULL, "the safetensors header would pass %d bytes",
                       SN_MAX_HEADER_SIZE);
    }
    memcpy(out->data + start, &size, sizeof size);
    return SN_OK;
}

sn_status sn_safetensors_header(sn_buffer *out, size_t *data_size, const sn_tensor *tensors, size_t count,
                                const json_t *metadata, sn_error *error)
{
    if (count > SN_MAX_TENSORS)
        return sn_fail(error, SN_TOO_LARGE, "too_large", NULL, "a file holds at most %d tensors",
                       SN_MAX_TENSORS);
    json_t *header = json_pack("{s:O*}", METADATA, metadata);
    sn_status status = header ? SN_OK : sn_fail_memory(error);
    size_t offset = 0;
    for (size_t i = 0; i < count && status == SN_OK; i++)
        status = describe_tensor(header, &tensors[i], &offset, error);
    if (status == SN_OK)
        status = append_header(out, header, error);
    json_decref(header);
    if (data_size)
        *data_size = offset;
    return status;
}

sn_status sn_safetensors_write_data(sn_sink sink, const sn_tensor *tensors, size_t count, sn_error *error)
{
    sn_status status = SN_OK;
    for (size_t i = 0; i < count && status == SN_OK; i++)
        status = sn_sink_write(sink, sn_tensor_bytes(&tensors[i]), error);
    return status;
}
