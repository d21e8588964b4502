/* age keys and whole files. The header is in age_header.c, and the payload in age_payload.c. */
#include "proto/age.h"

#include <sodium.h>

#include "proto/bech32.h"

#define RECIPIENT_PREFIX "age"
#define IDENTITY_PREFIX "AGE-SECRET-KEY-"

_Static_assert(SN_AGE_RECIPIENT_TEXT_SIZE == sizeof RECIPIENT_PREFIX - 1 + SN_BECH32_EXTRA, "recipient text");
_Static_assert(SN_AGE_IDENTITY_TEXT_SIZE == sizeof IDENTITY_PREFIX - 1 + SN_BECH32_EXTRA, "identity text");

void sn_age_identity_generate(sn_age_identity *out)
{
    randombytes_buf(out->bytes, sizeof out->bytes);
}

void sn_age_identity_recipient(sn_age_recipient *out, const sn_age_identity *identity)
{
    crypto_scalarmult_base(out->bytes, identity->bytes);
}

void sn_age_identity_format(char out[SN_AGE_IDENTITY_TEXT_SIZE], const sn_age_identity *identity)
{
    sn_bech32_encode(out, IDENTITY_PREFIX, identity->bytes);
}

void sn_age_recipient_format(char out[SN_AGE_RECIPIENT_TEXT_SIZE], const sn_age_recipient *recipient)
{
    sn_bech32_encode(out, RECIPIENT_PREFIX, recipient->bytes);
}

bool sn_age_identity_parse(sn_age_identity *out, const char *text)
{
    return sn_bech32_decode(out->bytes, IDENTITY_PREFIX, text);
}

bool sn_age_recipient_parse(sn_age_recipient *out, const char *text)
{
    static const uint8_t any_scalar[crypto_scalarmult_SCALARBYTES] = {1};
    uint8_t product[crypto_scalarmult_BYTES];
    return sn_bech32_decode(out->bytes, RECIPIENT_PREFIX, text) &&
           crypto_scalarmult(product, any_scalar, out->bytes) == 0;
}

sn_status sn_age_encrypt(sn_buffer *out, sn_bytes plain, const sn_age_recipient *recipients, size_t count,
                         sn_error *error)
{
    sn_age_file_key key;
    sn_age_writer *writer = NULL;
    sn_status status = sn_age_header_make(out, &key, recipients, count, error);
    if (status == SN_OK && !sn_buffer_reserve(out, sn_age_payload_size(plain.size)))
        status = sn_fail_memory(error);
    if (status == SN_OK)
        status = sn_age_writer_start(&writer, &key, sn_buffer_sink(out), error);
    if (status == SN_OK)
        status = sn_sink_write(sn_age_writer_sink(writer), plain, error);
    if (status == SN_OK)
        status = sn_age_writer_finish(writer, error);
    sn_age_writer_free(writer);
    sodium_memzero(&key, sizeof key);
    if (status != SN_OK)
        sn_buffer_free(out);
    return status;
}

sn_status sn_age_decrypt(sn_buffer *out, sn_bytes file, const sn_age_identity *identities, size_t count,
                         sn_error *error)
{
    sn_age_file_key key;
    sn_bytes header, payload;
    sn_status status = sn_age_split(&header, &payload, file, error);
    if (status == SN_OK)
        status = sn_age_header_open(&key, header, identities, count, error);
    if (status == SN_OK && !sn_buffer_reserve(out, payload.size))
        status = sn_fail_memory(error);
    if (status == SN_OK)
        status = sn_age_payload_decrypt(sn_buffer_sink(out), payload, &key, error);
    sodium_memzero(&key, sizeof key);
    if (status != SN_OK)
        sn_buffer_free(out);
    return status;
}
