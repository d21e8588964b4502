#include "server/keeper/tokens.h"

#include <sodium.h>
#include <stdio.h>

#define TOKEN_PREFIX "sn_"
#define TOKEN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~+/="

enum { ID_DIGITS = 24, TOKEN_DIGITS = 64, MIN_FILE_TOKEN = 32 };

void sn_random_hex(char *out, size_t size)
{
    randombytes_buf(out, size - 1);
    for (size_t i = 0; i < size - 1; i++)
        out[i] = "0123456789abcdef"[out[i] & 15];
    out[size - 1] = '\0';
}

/* A token is too random to guess, so a fast hash serves, and the time of a look-up by hash tells nothing. */
static sn_token_hash hash_of(const char *token)
{
    uint8_t digest[crypto_hash_sha256_BYTES];
    sn_token_hash hash;

    crypto_hash_sha256(digest, (const uint8_t *)token, strlen(token));
    sodium_bin2hex(hash.hex, sizeof hash.hex, digest, sizeof digest);
    return hash;
}

void sn_id_make(char id[SN_MAX_ID])
{
    sn_random_hex(id, ID_DIGITS + 1);
}

void sn_token_make(char token[SN_MAX_TOKEN], sn_token_hash *hash)
{
    sn_random_hex(stpcpy(token, TOKEN_PREFIX), TOKEN_DIGITS + 1);
    *hash = hash_of(token);
}

static sn_status read_token(char token[SN_MAX_TOKEN], sn_token_hash *hash, const sn_state_dir *dir,
                            const char *file, sn_error *error)
{
    sn_status status = sn_state_dir_read(token, SN_MAX_TOKEN, dir, file, error);

    if (status != SN_OK)
        return status;
    size_t length = strspn(token, TOKEN_CHARACTERS);
    if (length < MIN_FILE_TOKEN || token[length + strspn(token + length, " \t\r\n")])
        return sn_fail(error, SN_INVALID, "state_dir", NULL,
                       "%s/%s must hold one token of %d or more letters and digits; "
                       "delete it to get a new one",
                       dir->path, file, MIN_FILE_TOKEN);
    token[length] = '\0';
    *hash = hash_of(token);
    return SN_OK;
}

static sn_status read_or_make_token(sn_token_hash *hash, const sn_state_dir *dir, const char *file,
                                    sn_error *error)
{
    char token[SN_MAX_TOKEN] = "";
    sn_status status;

    if (sn_state_dir_has(dir, file)) {
        status = read_token(token, hash, dir, file, error);
    } else {
        sn_token_make(token, hash);
        token[strlen(token)] = '\n';
        status = sn_state_dir_write(dir, file, sn_text_bytes(token), error);
    }
    sodium_memzero(token, sizeof token);
    return status;
}

sn_status sn_file_tokens_install(sn_store *store, const sn_state_dir *dir, sn_error *error)
{
    sn_token_hash admin, monitor;
    sn_status status;

    if ((status = read_or_make_token(&admin, dir, SN_FILE_ADMIN_TOKEN, error)) != SN_OK ||
        (status = read_or_make_token(&monitor, dir, SN_FILE_METRICS_TOKEN, error)) != SN_OK)
        return status;
    if (strcmp(admin.hex, monitor.hex) == 0)
        return sn_fail(error, SN_INVALID, "state_dir", NULL,
                       "%s/" SN_FILE_METRICS_TOKEN " holds the admin token; delete it to get a new one",
                       dir->path);
    status = sn_store_set_role_token(store, "admin", &admin, error);
    return status == SN_OK ? sn_store_set_role_token(store, "monitor", &monitor, error) : status;
}

sn_status sn_authorize(sn_access *out, sn_store *store, const sn_caller *caller, sn_error *error)
{
    sn_token_hash hash = hash_of(caller->token);

    *out = (sn_access){0};
    sn_status status = sn_store_find_token(store, &out->who, &hash, error);
    if (status != SN_OK)
        return status;
    if (out->who.role == SN_ROLE_STRANGER)
        return sn_fail(error, SN_UNAUTHORIZED, "unauthorized", NULL,
                       "this daemon does not know the token, or it has been revoked");
    if (!caller->session[0])
        return SN_OK;
    if (out->who.session[0] && strcmp(out->who.session, caller->session) != 0)
        return sn_fail_no_session(error);
    return sn_store_find_session(store, &out->session, caller->session, out->who.key, error);
}
