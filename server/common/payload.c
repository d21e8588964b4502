#include "server/common/payload.h"

#include "proto/fields.h"

enum { ALIGNMENT = 64 };

static size_t aligned(size_t size)
{
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static sn_place place_of(const sn_payload *payload, const sn_tensor *tensor)
{
    if (sn_region_holds(payload->window, sn_tensor_bytes(tensor)))
        return SN_IN_WINDOW;
    return sn_region_holds(payload->file, sn_tensor_bytes(tensor)) ? SN_IN_FILE : SN_IN_PAYLOAD;
}

static size_t preamble_size(const sn_payload *payload)
{
    return sizeof(sn_payload_head) + payload->body->tensor_count * sizeof(sn_descriptor) +
           payload->fields.size;
}

sn_status sn_payload_measure(sn_payload *payload, sn_error *error)
{
    const sn_body *body = payload->body;

    payload->size = 0;
    if (!body || (body->tensor_count == 0 && json_object_size(body->fields) == 0))
        return SN_OK;
    if (json_object_size(body->fields) > 0)
        sn_json_append(&payload->fields, body->fields);
    payload->size = preamble_size(payload);
    for (size_t i = 0; i < body->tensor_count; i++)
        if (place_of(payload, &body->tensors[i]) == SN_IN_PAYLOAD)
            payload->size = aligned(payload->size) + sn_tensor_bytes(&body->tensors[i]).size;
    return sn_buffer_status(&payload->fields, error);
}

/* `end` is where the payload's data ends so far. */
static sn_descriptor describe(const sn_payload *payload, const sn_tensor *tensor, size_t *end)
{
    sn_descriptor out = {.dtype = tensor->dtype, .rank = tensor->rank, .place = place_of(payload, tensor)};

    memcpy(out.name, tensor->name, strnlen(tensor->name, sizeof out.name - 1));
    for (int axis = 0; axis < tensor->rank; axis++)
        out.shape[axis] = tensor->shape[axis];
    if (out.place == SN_IN_PAYLOAD) {
        out.offset = aligned(*end);
        *end = out.offset + sn_tensor_bytes(tensor).size;
    } else {
        const sn_region *region = out.place == SN_IN_WINDOW ? payload->window : payload->file;
        out.offset = (const uint8_t *)tensor->data - region->data;
    }
    return out;
}

static sn_status write_data(sn_sink sink, const sn_payload *payload, sn_error *error)
{
    static const uint8_t padding[ALIGNMENT];
    size_t end = preamble_size(payload);
    sn_status status = SN_OK;

    for (size_t i = 0; status == SN_OK && i < payload->body->tensor_count; i++) {
        const sn_tensor *tensor = &payload->body->tensors[i];
        if (place_of(payload, tensor) != SN_IN_PAYLOAD)
            continue;
        status = sn_sink_write(sink, (sn_bytes){padding, aligned(end) - end}, error);
        if (status == SN_OK)
            status = sn_sink_write(sink, sn_tensor_bytes(tensor), error);
        end = aligned(end) + sn_tensor_bytes(tensor).size;
    }
    return status;
}

sn_status sn_payload_write(sn_sink sink, const sn_payload *payload, sn_error *error)
{
    if (payload->size == 0)
        return SN_OK;

    sn_payload_head head = {payload->body->tensor_count, payload->fields.size};
    size_t end = preamble_size(payload);
    sn_status status = sn_sink_write(sink, (sn_bytes){(const uint8_t *)&head, sizeof head}, error);

    for (size_t i = 0; status == SN_OK && i < head.tensor_count; i++) {
        sn_descriptor descriptor = describe(payload, &payload->body->tensors[i], &end);
        status = sn_sink_write(sink, (sn_bytes){(const uint8_t *)&descriptor, sizeof descriptor}, error);
    }
    if (status == SN_OK)
        status = sn_sink_write(sink, sn_buffer_bytes(&payload->fields), error);
    return status == SN_OK ? write_data(sink, payload, error) : status;
}

static sn_status read_tensor(sn_body *body, sn_reader *reader, const sn_bytes places[SN_PLACE_COUNT],
                             sn_error *error)
{
    sn_descriptor in;
    size_t shape[SN_MAX_RANK];
    sn_tensor tensor;
    sn_bytes before, data;

    if (!sn_take_copy(reader, sizeof in, &in) || !memchr(in.name, '\0', sizeof in.name) ||
        in.dtype >= SN_DTYPE_COUNT || in.rank > SN_MAX_RANK || in.place >= SN_PLACE_COUNT)
        return sn_fail_message(error);
    for (size_t axis = 0; axis < SN_MAX_RANK; axis++)
        shape[axis] = in.shape[axis];

    sn_reader place = sn_reader_of(places[in.place]);
    if (!place.at || sn_tensor_describe(&tensor, in.name, in.dtype, (int)in.rank, shape, error) != SN_OK ||
        !sn_take(&place, in.offset, &before) || !sn_take(&place, sn_tensor_bytes(&tensor).size, &data))
        return sn_fail_message(error);
    /* A name that comes twice is harmless, as every reader finds the first; looking for it would be
     * quadratic. */
    tensor.data = data.data;
    return sn_body_append(body, &tensor, error);
}

static sn_status read_fields(sn_body *body, sn_reader *reader, uint64_t size, sn_error *error)
{
    sn_buffer copy = {0};
    sn_bytes text;

    if (!sn_take(reader, size, &text))
        return sn_fail_message(error);
    if (size > SN_MAX_JSON_SIZE)
        return sn_fail(error, SN_TOO_LARGE, "too_large", NULL, "the fields take more than %d bytes as JSON",
                       SN_MAX_JSON_SIZE);
    sn_buffer_append(&copy, text.data, text.size);
    sn_status status = sn_buffer_status(&copy, error);
    if (status == SN_OK)
        status = sn_json_parse(&body->fields, sn_buffer_bytes(&copy), error);
    sn_buffer_free(&copy);
    return status;
}

sn_status sn_payload_read(sn_body *body, const sn_bytes places[SN_PLACE_COUNT], sn_error *error)
{
    sn_reader reader = sn_reader_of(places[SN_IN_PAYLOAD]);
    sn_payload_head head;
    sn_status status = SN_OK;

    if (reader.left == 0)
        return SN_OK;
    if (!sn_take_copy(&reader, sizeof head, &head) || head.tensor_count > SN_MAX_TENSORS)
        return sn_fail_message(error);
    for (size_t i = 0; status == SN_OK && i < head.tensor_count; i++)
        status = read_tensor(body, &reader, places, error);
    if (status == SN_OK && head.fields_size > 0)
        status = read_fields(body, &reader, head.fields_size, error);
    if (status != SN_OK)
        sn_body_clear(body);
    return status;
}
