/* The `keys` file: a line that gives its format, the age identity, and the signing key. */
#include "server/keeper/keys.h"

#include <sodium.h>
#include <stdio.h>

#include "proto/bech32.h"

#define FORMAT_PREFIX "sealnet-keys "
#define FORMAT_LINE FORMAT_PREFIX "1"
#define SIGNING_PREFIX "SEALNET-SIGNING-KEY-"

enum { MAX_TEXT = 4096 };

typedef struct {
    sn_key_source source;
    sn_age_identity identity;
    sn_signing_key signing_key;
} key_file;

static sn_status unwrap(const sn_key_source *self, sn_age_file_key *out, sn_bytes file, sn_error *error)
{
    return sn_age_header_open(out, file, &((const key_file *)self)->identity, 1, error);
}

static sn_status sign(const sn_key_source *self, sn_signature *out, sn_bytes manifest,
                      const sn_digest *digest, sn_error *error)
{
    (void)error;
    sn_sealed_sign(out, manifest, digest, &((const key_file *)self)->signing_key);
    return SN_OK;
}

static void close_source(sn_key_source *self)
{
    sodium_free(self);
}

static sn_status create(key_file *keys, char text[MAX_TEXT], const sn_state_dir *dir, sn_error *error)
{
    char identity[SN_AGE_IDENTITY_TEXT_SIZE], signing_key[sizeof SIGNING_PREFIX + SN_BECH32_EXTRA];

    /* New keys beside an old store would quietly cut the daemon off from all that it has sealed. */
    if (sn_state_dir_has(dir, SN_FILE_STORE))
        return sn_fail(error, SN_INVALID, "state_dir", NULL,
                       "%s/" SN_FILE_KEYS " is missing; restore it, or name a new state folder", dir->path);
    sn_age_identity_generate(&keys->identity);
    sn_signing_key_generate(&keys->signing_key);
    sn_age_identity_format(identity, &keys->identity);
    sn_bech32_encode(signing_key, SIGNING_PREFIX, keys->signing_key.bytes);
    snprintf(text, MAX_TEXT, FORMAT_LINE "\n%s\n%s\n", identity, signing_key);
    sodium_memzero(identity, sizeof identity);
    sodium_memzero(signing_key, sizeof signing_key);
    return sn_state_dir_write(dir, SN_FILE_KEYS, sn_text_bytes(text), error);
}

static sn_status load(key_file *keys, char text[MAX_TEXT], const sn_state_dir *dir, sn_error *error)
{
    char *rest = NULL;
    sn_status status = sn_state_dir_read(text, MAX_TEXT, dir, SN_FILE_KEYS, error);

    if (status != SN_OK)
        return status;
    const char *format = strtok_r(text, "\r\n", &rest);
    const char *identity = strtok_r(NULL, "\r\n", &rest);
    const char *signing_key = strtok_r(NULL, "\r\n", &rest);
    bool is_key_file = format && sn_bytes_start_with(sn_text_bytes(format), FORMAT_PREFIX);

    if (is_key_file && strcmp(format, FORMAT_LINE) != 0)
        return sn_fail(error, SN_INVALID, "newer_format", NULL,
                       "%s/" SN_FILE_KEYS " is from a newer sealnetd; upgrade this one", dir->path);
    if (!is_key_file || !identity || !signing_key || !sn_age_identity_parse(&keys->identity, identity) ||
        !sn_bech32_decode(keys->signing_key.bytes, SIGNING_PREFIX, signing_key))
        return sn_fail(error, SN_INVALID, "state_dir", NULL, "%s/" SN_FILE_KEYS " is damaged; restore it",
                       dir->path);
    return SN_OK;
}

sn_status sn_key_file_open(sn_key_source **out, const sn_state_dir *dir, sn_error *error)
{
    char text[MAX_TEXT];
    key_file *keys = sodium_malloc(sizeof *keys);

    *out = NULL;
    if (!keys)
        return sn_fail_memory(error);
    sn_status status = (sn_state_dir_has(dir, SN_FILE_KEYS) ? load : create)(keys, text, dir, error);
    sodium_memzero(text, sizeof text);
    if (status != SN_OK) {
        sodium_free(keys);
        return status;
    }
    keys->source = (sn_key_source){.unwrap = unwrap, .sign = sign, .close = close_source};
    sn_age_identity_recipient(&keys->source.recipient, &keys->identity);
    sn_signing_key_signer(&keys->source.signer, &keys->signing_key);
    *out = &keys->source;
    return SN_OK;
}
