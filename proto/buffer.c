#include "proto/buffer.h"

#include <stdlib.h>

bool sn_bytes_start_with(sn_bytes bytes, const char *prefix)
{
    size_t length = strlen(prefix);
    return length == 0 || (bytes.size >= length && memcmp(bytes.data, prefix, length) == 0);
}

bool sn_take(sn_reader *reader, uint64_t size, sn_bytes *out)
{
    *out = (sn_bytes){0};
    if (size > reader->left)
        return false;
    *out = (sn_bytes){reader->at, size};
    if (size > 0) /* an empty reader may point nowhere */
        *reader = (sn_reader){reader->at + size, reader->left - size};
    return true;
}

bool sn_take_copy(sn_reader *reader, size_t size, void *out)
{
    sn_bytes taken;
    if (size == 0)
        return true;
    if (!sn_take(reader, size, &taken)) {
        memset(out, 0, size);
        return false;
    }
    memcpy(out, taken.data, size);
    return true;
}

bool sn_take_u32(sn_reader *reader, uint32_t *out)
{
    return sn_take_copy(reader, sizeof *out, out);
}

bool sn_take_u64(sn_reader *reader, uint64_t *out)
{
    return sn_take_copy(reader, sizeof *out, out);
}

bool sn_take_line(sn_reader *reader, sn_bytes *out)
{
    const uint8_t *end = reader->left ? memchr(reader->at, '\n', reader->left) : NULL;
    *out = (sn_bytes){0};
    if (!end || !sn_take(reader, (size_t)(end - reader->at) + 1, out))
        return false;
    out->size--;
    return true;
}

/* Spare room may have been written too, but writing to a page that never was would make it take memory. */
static void wipe_unless_zero(uint8_t *data, size_t size)
{
    static const uint8_t zeros[4096];
    for (size_t at = 0; at < size; at += sizeof zeros) {
        size_t block = size - at < sizeof zeros ? size - at : sizeof zeros;
        if (memcmp(data + at, zeros, block) != 0)
            explicit_bzero(data + at, block);
    }
}

void sn_buffer_free(sn_buffer *buffer)
{
    if (buffer->data)
        wipe_unless_zero(buffer->data, buffer->capacity);
    free(buffer->data);
    *buffer = (sn_buffer){0};
}

/* Not realloc, which would leave the old contents unwiped. */
static bool grow(sn_buffer *buffer, size_t more)
{
    size_t size = buffer->size, capacity = buffer->capacity ? 2 * buffer->capacity : 256, needed;
    if (!sn_size_add(&needed, size, more) || needed > PTRDIFF_MAX)
        return false;
    if (capacity < needed)
        capacity = needed;
    uint8_t *data = malloc(capacity);
    if (!data)
        return false;
    if (buffer->data)
        memcpy(data, buffer->data, size);
    sn_buffer_free(buffer);
    *buffer = (sn_buffer){.data = data, .size = size, .capacity = capacity};
    return true;
}

uint8_t *sn_buffer_reserve(sn_buffer *buffer, size_t size)
{
    if (!buffer->failed && (!buffer->data || size > buffer->capacity - buffer->size))
        buffer->failed = !grow(buffer, size);
    return buffer->failed ? NULL : buffer->data + buffer->size;
}

void sn_buffer_append(sn_buffer *buffer, const void *data, size_t size)
{
    uint8_t *room = size ? sn_buffer_reserve(buffer, size) : NULL;
    if (room) {
        memcpy(room, data, size);
        buffer->size += size;
    }
}

void sn_buffer_append_text(sn_buffer *buffer, const char *text)
{
    sn_buffer_append(buffer, text, strlen(text));
}

void sn_buffer_append_u32(sn_buffer *buffer, uint32_t value)
{
    sn_buffer_append(buffer, &value, sizeof value);
}

void sn_buffer_append_u64(sn_buffer *buffer, uint64_t value)
{
    sn_buffer_append(buffer, &value, sizeof value);
}

sn_status sn_buffer_status(const sn_buffer *buffer, sn_error *error)
{
    return buffer->failed ? sn_fail_memory(error) : SN_OK;
}

static sn_status write_to_buffer(void *buffer, sn_bytes piece, sn_error *error)
{
    sn_buffer_append(buffer, piece.data, piece.size);
    return sn_buffer_status(buffer, error);
}

sn_sink sn_buffer_sink(sn_buffer *buffer)
{
    return (sn_sink){write_to_buffer, buffer};
}

static sn_status write_to_span(void *context, sn_bytes piece, sn_error *error)
{
    sn_span *span = context;
    if (piece.size > span->left)
        return sn_fail(error, SN_INTERNAL, "internal", NULL,
                       "the output is larger than the room kept for it");
    memcpy(span->at, piece.data, piece.size);
    *span = (sn_span){span->at + piece.size, span->left - piece.size};
    return SN_OK;
}

sn_sink sn_span_sink(sn_span *span)
{
    return (sn_sink){write_to_span, span};
}

typedef struct {
    sn_sink sink;
    size_t left;
} metered_sink;

static sn_status wrong_size(sn_error *error)
{
    return sn_fail(error, SN_INTERNAL, "internal", NULL, "a tensor's data is not of the size described");
}

static sn_status write_metered(void *context, sn_bytes piece, sn_error *error)
{
    metered_sink *meter = context;
    if (piece.size > meter->left)
        return wrong_size(error);
    meter->left -= piece.size;
    return sn_sink_write(meter->sink, piece, error);
}

sn_status sn_tensor_source_write(sn_sink sink, sn_tensor_source source, const sn_tensor *tensors,
                                 size_t index, sn_error *error)
{
    sn_bytes bytes = sn_tensor_bytes(&tensors[index]);
    if (!source.write)
        return sn_sink_write(sink, bytes, error);
    metered_sink meter = {sink, bytes.size};
    sn_status status = source.write(source.context, index, (sn_sink){write_metered, &meter}, error);
    return status == SN_OK && meter.left > 0 ? wrong_size(error) : status;
}
