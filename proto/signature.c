/* The signing half of sealed.h. docs/formats.md gives these bytes; they can change only with `format`. */
#include "proto/sealed.h"

#include <sodium.h>
#include <stdlib.h>

#include "proto/bech32.h"

#define SIGNER_PREFIX "sealnetsigner"
#define TENSORS_DOMAIN "sealnet/v1/tensors"
#define SIGNATURE_DOMAIN "sealnet/v1/signature"

_Static_assert(SN_SIGNER_TEXT_SIZE == sizeof SIGNER_PREFIX - 1 + SN_BECH32_EXTRA, "signer text");

void sn_signing_key_generate(sn_signing_key *out)
{
    randombytes_buf(out->bytes, sizeof out->bytes);
}

void sn_signing_key_signer(sn_signer *out, const sn_signing_key *key)
{
    uint8_t expanded[crypto_sign_SECRETKEYBYTES];
    crypto_sign_seed_keypair(out->bytes, expanded, key->bytes);
    sodium_memzero(expanded, sizeof expanded);
}

void sn_signer_format(char out[SN_SIGNER_TEXT_SIZE], const sn_signer *signer)
{
    sn_bech32_encode(out, SIGNER_PREFIX, signer->bytes);
}

bool sn_signer_parse(sn_signer *out, const char *text)
{
    return sn_bech32_decode(out->bytes, SIGNER_PREFIX, text);
}

json_t *sn_digest_to_json(const sn_digest *digest)
{
    char hex[2 * sizeof digest->bytes + 1];
    return json_string(sodium_bin2hex(hex, sizeof hex, digest->bytes, sizeof digest->bytes));
}

bool sn_digest_from_json(sn_digest *out, const json_t *json)
{
    const size_t digits = 2 * sizeof out->bytes;
    return json_string_length(json) == digits &&
           sodium_hex2bin(out->bytes, sizeof out->bytes, json_string_value(json), digits, NULL, NULL, NULL) ==
               0;
}

static void hash_u64(crypto_generichash_state *state, uint64_t value)
{
    crypto_generichash_update(state, (const uint8_t *)&value, sizeof value);
}

static void hash_sized(crypto_generichash_state *state, sn_bytes bytes)
{
    hash_u64(state, bytes.size);
    crypto_generichash_update(state, bytes.data, bytes.size);
}

static sn_status hash_piece(void *state, sn_bytes piece, sn_error *error)
{
    (void)error;
    crypto_generichash_update(state, piece.data, piece.size);
    return SN_OK;
}

/* All that stands before the tensor's data. */
static void hash_description(crypto_generichash_state *state, const sn_tensor *tensor)
{
    hash_sized(state, sn_text_bytes(tensor->name));
    hash_sized(state, sn_text_bytes(sn_dtype_name(tensor->dtype)));
    hash_u64(state, (uint64_t)tensor->rank);
    for (int i = 0; i < tensor->rank; i++)
        hash_u64(state, tensor->shape[i]);
    hash_u64(state, sn_tensor_bytes(tensor).size);
}

static int by_name(const void *left, const void *right, void *tensors)
{
    const sn_tensor *list = tensors;
    return strcmp(list[*(const size_t *)left].name, list[*(const size_t *)right].name);
}

sn_status sn_sealed_digest_from(sn_digest *out, const sn_tensor *tensors, size_t count,
                                sn_tensor_source source, sn_error *error)
{
    size_t *order = calloc(count + 1, sizeof *order);
    if (!order)
        return sn_fail_memory(error);
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, by_name, (void *)tensors);

    crypto_generichash_state state;
    sn_status status = SN_OK;
    crypto_generichash_init(&state, NULL, 0, sizeof out->bytes);
    crypto_generichash_update(&state, (const uint8_t *)TENSORS_DOMAIN, sizeof TENSORS_DOMAIN);
    hash_u64(&state, count);
    for (size_t i = 0; status == SN_OK && i < count; i++) {
        hash_description(&state, &tensors[order[i]]);
        status = sn_tensor_source_write((sn_sink){hash_piece, &state}, source, tensors, order[i], error);
    }
    crypto_generichash_final(&state, out->bytes, sizeof out->bytes);
    sodium_memzero(&state, sizeof state);
    free(order);
    return status;
}

sn_status sn_sealed_digest(sn_digest *out, const sn_tensor *tensors, size_t count, sn_error *error)
{
    return sn_sealed_digest_from(out, tensors, count, (sn_tensor_source){0}, error);
}

typedef struct {
    char domain[sizeof SIGNATURE_DOMAIN];
    sn_digest manifest, tensors;
} signed_message;

_Static_assert(sizeof(signed_message) == 85, "the signed message has no padding");

static signed_message message_for(sn_bytes manifest_text, const sn_digest *digest)
{
    signed_message message = {.domain = SIGNATURE_DOMAIN, .tensors = *digest};
    crypto_generichash(message.manifest.bytes, sizeof message.manifest.bytes, manifest_text.data,
                       manifest_text.size, NULL, 0);
    return message;
}

void sn_sealed_sign(sn_signature *out, sn_bytes manifest_text, const sn_digest *digest,
                    const sn_signing_key *key)
{
    signed_message message = message_for(manifest_text, digest);
    uint8_t expanded[crypto_sign_SECRETKEYBYTES];
    crypto_sign_seed_keypair(out->signer.bytes, expanded, key->bytes);
    crypto_sign_detached(out->bytes, NULL, (const uint8_t *)&message, sizeof message, expanded);
    sodium_memzero(expanded, sizeof expanded);
}

sn_status sn_sealed_verify(const sn_signature *signature, sn_bytes manifest_text, const sn_digest *digest,
                           sn_error *error)
{
    signed_message message = message_for(manifest_text, digest);
    if (crypto_sign_verify_detached(signature->bytes, (const uint8_t *)&message, sizeof message,
                                    signature->signer.bytes) == 0)
        return SN_OK;
    return sn_fail(
        error, SN_INVALID, "bad_signature", NULL,
        "the file's signature does not match: its manifest or tensors changed after it was signed");
}
