/* Bytes in and out: a reader that cannot overrun, a buffer that wipes itself, and sizes that cannot wrap. */
#ifndef SN_PROTO_BUFFER_H
#define SN_PROTO_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "proto/body.h"
#include "proto/error.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "the wire formats are read in the host's byte order");

/* Each is false if the result does not fit. */
SN_MUST_USE static inline bool sn_size_add(size_t *out, size_t a, size_t b)
{
    return !__builtin_add_overflow(a, b, out);
}

SN_MUST_USE static inline bool sn_size_multiply(size_t *out, size_t a, size_t b)
{
    return !__builtin_mul_overflow(a, b, out);
}

static inline sn_bytes sn_text_bytes(const char *text)
{
    return (sn_bytes){(const uint8_t *)text, strlen(text)};
}

bool sn_bytes_start_with(sn_bytes bytes, const char *prefix);

typedef struct {
    const uint8_t *at;
    size_t left;
} sn_reader;

static inline sn_reader sn_reader_of(sn_bytes bytes)
{
    return (sn_reader){bytes.data, bytes.size};
}

/* Each is false if too little is left. It then consumes nothing and clears `out`. Integers are little-endian.
 */
SN_MUST_USE bool sn_take(sn_reader *reader, uint64_t size, sn_bytes *out);
SN_MUST_USE bool sn_take_copy(sn_reader *reader, size_t size, void *out);
SN_MUST_USE bool sn_take_u32(sn_reader *reader, uint32_t *out);
SN_MUST_USE bool sn_take_u64(sn_reader *reader, uint64_t *out);
/* Takes a line and its LF, and gives it without the LF. */
SN_MUST_USE bool sn_take_line(sn_reader *reader, sn_bytes *out);

/* All zeros is an empty buffer. Once memory runs out, `failed` is set and appending does nothing, so a writer
 * appends freely and asks sn_buffer_status at the end. */
typedef struct {
    uint8_t *data;
    size_t size, capacity;
    bool failed;
} sn_buffer;

static inline sn_bytes sn_buffer_bytes(const sn_buffer *buffer)
{
    return (sn_bytes){buffer->data, buffer->size};
}

/* Wipes and frees the contents, leaving an empty buffer. `data` is from malloc, for a caller that takes it
 * over. */
void sn_buffer_free(sn_buffer *buffer);
/* Gives room for `size` more bytes, or NULL. The caller fills it and adds what it used to `buffer->size`. */
uint8_t *sn_buffer_reserve(sn_buffer *buffer, size_t size);
void sn_buffer_append(sn_buffer *buffer, const void *data, size_t size);
void sn_buffer_append_text(sn_buffer *buffer, const char *text); /* without its NUL */
void sn_buffer_append_u32(sn_buffer *buffer, uint32_t value);
void sn_buffer_append_u64(sn_buffer *buffer, uint64_t value);
SN_MUST_USE sn_status sn_buffer_status(const sn_buffer *buffer, sn_error *error);

/* Where a stream of bytes goes, piece by piece. */
typedef struct {
    sn_status (*write)(void *context, sn_bytes piece, sn_error *error);
    void *context;
} sn_sink;

SN_MUST_USE static inline sn_status sn_sink_write(sn_sink sink, sn_bytes piece, sn_error *error)
{
    return piece.size ? sink.write(sink.context, piece, error) : SN_OK;
}

sn_sink sn_buffer_sink(sn_buffer *buffer);

/* Where tensors' data comes from, for a writer that cannot hold all of it at once. `write` passes exactly the
 * bytes of tensor `index` to `sink`, in any pieces, and returns the sink's status. All zeros is the source
 * that reads each tensor's own `data`. */
typedef struct {
    sn_status (*write)(void *context, size_t index, sn_sink sink, sn_error *error);
    void *context;
} sn_tensor_source;

/* Passes `tensors[index]` to `sink`, and fails if the source gives more or less than its size. */
SN_MUST_USE sn_status sn_tensor_source_write(sn_sink sink, sn_tensor_source source, const sn_tensor *tensors,
                                             size_t index, sn_error *error);

/* Memory of a fixed size, such as a shared mapping. Its sink fails rather than pass the end. */
typedef struct {
    uint8_t *at;
    size_t left;
} sn_span;

sn_sink sn_span_sink(sn_span *span);

#endif
