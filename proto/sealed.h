/* The inside of a sealed file: safetensors with a signed manifest (docs/formats.md). Call sodium_init first.
 *
 * Writing: sn_sealed_digest (worker), sn_manifest_encode and sn_sealed_sign (keeper), sn_sealed_write
 * (worker). Reading: sn_sealed_parse and sn_sealed_digest (worker), sn_sealed_verify and sn_manifest_parse
 * (keeper). So the holder of the signing key never sees a tensor. No error here quotes the file's content. */
#ifndef SN_PROTO_SEALED_H
#define SN_PROTO_SEALED_H

#include "proto/age.h"
#include "proto/body.h"
#include "proto/buffer.h"

enum {
    SN_SEALED_FORMAT = 1,
    SN_SIGNER_TEXT_SIZE = 73, /* "sealnetsigner1...", with its NUL */
};

typedef struct {
    uint8_t bytes[32];
} sn_digest;

static inline bool sn_digest_equal(const sn_digest *a, const sn_digest *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

/* As hexadecimal digits. NULL if memory runs out. */
json_t *sn_digest_to_json(const sn_digest *digest);
SN_MUST_USE bool sn_digest_from_json(sn_digest *out, const json_t *json);

/* An Ed25519 public key. */
typedef struct {
    uint8_t bytes[32];
} sn_signer;

/* The secret: an Ed25519 seed, which is any 32 random bytes. */
typedef struct {
    uint8_t bytes[32];
} sn_signing_key;

/* Plain bytes, fit to pass between processes. */
typedef struct {
    sn_signer signer;
    uint8_t bytes[64];
} sn_signature;

void sn_signing_key_generate(sn_signing_key *out);
void sn_signing_key_signer(sn_signer *out, const sn_signing_key *key);
void sn_signer_format(char out[SN_SIGNER_TEXT_SIZE], const sn_signer *signer);
SN_MUST_USE bool sn_signer_parse(sn_signer *out, const char *text);

/* Appends the manifest's text: `format`, `kind`, and then the other members of `fields`, which may be NULL.
 */
SN_MUST_USE sn_status sn_manifest_encode(sn_buffer *text, const char *kind, const json_t *fields,
                                         sn_error *error);
/* Refuses a newer `format` ("newer_format") and, unless `kind` is NULL, any other kind ("wrong_kind"). */
SN_MUST_USE sn_status sn_manifest_parse(json_t **out, sn_bytes text, const char *kind, sn_error *error);

/* Covers every tensor's name, dtype, shape and data, in whatever order they come. */
SN_MUST_USE sn_status sn_sealed_digest(sn_digest *out, const sn_tensor *tensors, size_t count,
                                       sn_error *error);
void sn_sealed_sign(sn_signature *out, sn_bytes manifest_text, const sn_digest *digest,
                    const sn_signing_key *key);
/* Proves that `signature->signer` signed ("bad_signature" if not). Whether to trust it is the caller's
 * matter. */
SN_MUST_USE sn_status sn_sealed_verify(const sn_signature *signature, sn_bytes manifest_text,
                                       const sn_digest *digest, sn_error *error);

/* What a sealed file is written from. */
typedef struct {
    sn_bytes manifest_text;
    const sn_signature *signature; /* NULL for none */
    const sn_tensor *tensors;
    size_t tensor_count;
} sn_sealed_parts;

/* The size in plain, for which no `data` is read. Encrypted, it is the age header's size plus
 * sn_age_payload_size of this. */
SN_MUST_USE sn_status sn_sealed_size(size_t *plain_size, const sn_sealed_parts *parts, sn_error *error);
/* Streams the age payload under `key`, which the age header must precede; with a NULL key, the plain file. */
SN_MUST_USE sn_status sn_sealed_write(sn_sink sink, const sn_sealed_parts *parts, const sn_age_file_key *key,
                                      sn_error *error);

/* The streaming forms, which take the data from `source` and read no tensor's `data`. The digest asks for the
 * tensors in the order of their names, and the writer in the order given. Each asks once for each. */
SN_MUST_USE sn_status sn_sealed_digest_from(sn_digest *out, const sn_tensor *tensors, size_t count,
                                            sn_tensor_source source, sn_error *error);
SN_MUST_USE sn_status sn_sealed_write_from(sn_sink sink, const sn_sealed_parts *parts,
                                           sn_tensor_source source, const sn_age_file_key *key,
                                           sn_error *error);

/* A parsed file. All zeros is an empty one. */
typedef struct {
    sn_body body;           /* the tensors, which borrow from the plain bytes; `fields` is `__metadata__` */
    json_t *manifest;       /* an object */
    sn_bytes manifest_text; /* as it was signed; lasts until sn_sealed_clear */
    bool is_signed;
    sn_signature signature; /* only a claim, until verified */
} sn_sealed;

/* Parses decrypted bytes, checking the manifest as sn_manifest_parse does. Does not verify the signature. */
SN_MUST_USE sn_status sn_sealed_parse(sn_sealed *out, sn_bytes plain, const char *kind, sn_error *error);
/* Parses, and verifies the signature if there is one. */
SN_MUST_USE sn_status sn_sealed_open(sn_sealed *out, sn_bytes plain, const char *kind, sn_error *error);
void sn_sealed_clear(sn_sealed *sealed);

#endif
