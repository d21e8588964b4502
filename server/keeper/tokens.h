/* Making tokens, and telling what one allows. */
#ifndef SN_KEEPER_TOKENS_H
#define SN_KEEPER_TOKENS_H

#include "server/keeper/store/store.h"

/* What a caller has been shown to hold. */
typedef struct {
    sn_principal who;
    sn_session_record session; /* zeros if the call names none */
} sn_access;

/* Fills `out` with `size` - 1 random hexadecimal digits and a NUL. `size` is odd. */
void sn_random_hex(char *out, size_t size);
void sn_id_make(char id[SN_MAX_ID]);
void sn_token_make(char token[SN_MAX_TOKEN], sn_token_hash *hash);

/* Puts in force the tokens of `admin.token` and `metrics.token`, writing a new one where a file is missing.
 */
SN_MUST_USE sn_status sn_file_tokens_install(sn_store *store, const sn_state_dir *dir, sn_error *error);

/* Fails with 401 for an unknown token, and with 404 for a session that is not the token's. */
SN_MUST_USE sn_status sn_authorize(sn_access *out, sn_store *store, const sn_caller *caller, sn_error *error);

#endif
