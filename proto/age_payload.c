/* The age payload: a nonce, then chunks that each authenticate their own place and whether they are the last.
 */
#include "proto/age.h"

#include <sodium.h>
#include <stdlib.h>

#include "proto/hkdf.h"

enum {
    PAYLOAD_NONCE = 16,
    CHUNK_NONCE = crypto_aead_chacha20poly1305_ietf_NPUBBYTES,
    SEALED_CHUNK = SN_AGE_CHUNK + SN_AGE_TAG,
};

/* Decryption keeps the same state. */
struct sn_age_writer {
    uint8_t key[SN_HKDF_SIZE];
    uint64_t index;
    sn_sink sink;
    size_t filled;
    uint8_t chunk[SEALED_CHUNK];
};

size_t sn_age_payload_size(size_t plain_size)
{
    size_t chunks = plain_size ? (plain_size - 1) / SN_AGE_CHUNK + 1 : 1, size;
    return sn_size_add(&size, plain_size, PAYLOAD_NONCE + chunks * SN_AGE_TAG) ? size : SIZE_MAX;
}

sn_status sn_age_plain_size(size_t *plain_size, size_t payload_size, sn_error *error)
{
    *plain_size = 0;
    if (payload_size >= PAYLOAD_NONCE + SN_AGE_TAG) {
        size_t chunks = (payload_size - PAYLOAD_NONCE - 1) / SEALED_CHUNK + 1;
        *plain_size = payload_size - PAYLOAD_NONCE - chunks * SN_AGE_TAG;
    }
    if (sn_age_payload_size(*plain_size) == payload_size)
        return SN_OK;
    *plain_size = 0;
    return sn_fail(error, SN_INVALID, "damaged_file", NULL,
                   "the sealed file is damaged: it is cut short, or has bytes after its end");
}

static sn_age_writer *stream_new(const sn_age_file_key *key, sn_bytes nonce, sn_sink sink)
{
    sn_age_writer *stream = calloc(1, sizeof *stream);
    if (stream) {
        stream->sink = sink;
        sn_hkdf(stream->key, (sn_bytes){key->bytes, sizeof key->bytes}, nonce, "payload");
    }
    return stream;
}

void sn_age_writer_free(sn_age_writer *writer)
{
    if (writer)
        sodium_memzero(writer, sizeof *writer);
    free(writer);
}

static void next_nonce(uint8_t nonce[CHUNK_NONCE], sn_age_writer *stream, bool last)
{
    uint64_t index = stream->index++;
    for (int i = CHUNK_NONCE - 2; i >= 0; i--, index >>= 8)
        nonce[i] = (uint8_t)index;
    nonce[CHUNK_NONCE - 1] = last;
}

sn_status sn_age_writer_start(sn_age_writer **out, const sn_age_file_key *key, sn_sink payload,
                              sn_error *error)
{
    uint8_t random[PAYLOAD_NONCE];
    randombytes_buf(random, sizeof random);
    sn_bytes nonce = {random, sizeof random};
    *out = stream_new(key, nonce, payload);
    return *out ? sn_sink_write(payload, nonce, error) : sn_fail_memory(error);
}

static sn_status seal_chunk(sn_age_writer *writer, bool last, sn_error *error)
{
    uint8_t nonce[CHUNK_NONCE];
    size_t size = writer->filled;
    next_nonce(nonce, writer, last);
    crypto_aead_chacha20poly1305_ietf_encrypt(writer->chunk, NULL, writer->chunk, size, NULL, 0, NULL, nonce,
                                              writer->key);
    writer->filled = 0;
    return sn_sink_write(writer->sink, (sn_bytes){writer->chunk, size + SN_AGE_TAG}, error);
}

/* A full chunk waits for one more byte, since only then is it known not to be the last. */
static sn_status write_plain(void *context, sn_bytes piece, sn_error *error)
{
    sn_age_writer *writer = context;
    while (piece.size > 0) {
        sn_status status = writer->filled == SN_AGE_CHUNK ? seal_chunk(writer, false, error) : SN_OK;
        if (status != SN_OK)
            return status;
        size_t room = SN_AGE_CHUNK - writer->filled, size = piece.size < room ? piece.size : room;
        memcpy(writer->chunk + writer->filled, piece.data, size);
        writer->filled += size;
        piece = (sn_bytes){piece.data + size, piece.size - size};
    }
    return SN_OK;
}

sn_sink sn_age_writer_sink(sn_age_writer *writer)
{
    return (sn_sink){write_plain, writer};
}

sn_status sn_age_writer_finish(sn_age_writer *writer, sn_error *error)
{
    return seal_chunk(writer, true, error);
}

static sn_status open_chunk(sn_age_writer *stream, sn_reader *reader, sn_error *error)
{
    uint8_t nonce[CHUNK_NONCE];
    bool last = reader->left <= SEALED_CHUNK;
    size_t size = last ? reader->left : SEALED_CHUNK;
    next_nonce(nonce, stream, last);
    if (!sn_take_copy(reader, size, stream->chunk) ||
        crypto_aead_chacha20poly1305_ietf_decrypt(stream->chunk, NULL, NULL, stream->chunk, size, NULL, 0,
                                                  nonce, stream->key) != 0)
        return sn_fail(error, SN_INVALID, "damaged_file", NULL,
                       "the sealed file is damaged: chunk %zu has been changed or cut short",
                       (size_t)stream->index);
    return sn_sink_write(stream->sink, (sn_bytes){stream->chunk, size - SN_AGE_TAG}, error);
}

sn_status sn_age_payload_decrypt(sn_sink plain, sn_bytes payload, const sn_age_file_key *key, sn_error *error)
{
    size_t plain_size;
    sn_status status = sn_age_plain_size(&plain_size, payload.size, error);
    if (status != SN_OK)
        return status;
    sn_age_writer *stream = stream_new(key, (sn_bytes){payload.data, PAYLOAD_NONCE}, plain);
    if (!stream)
        return sn_fail_memory(error);
    sn_reader reader = {payload.data + PAYLOAD_NONCE, payload.size - PAYLOAD_NONCE};
    while (status == SN_OK && reader.left > 0)
        status = open_chunk(stream, &reader, error);
    sn_age_writer_free(stream);
    return status;
}
