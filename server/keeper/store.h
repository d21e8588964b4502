/* The keeper's records, in SQLite. Any thread may call it, and a call that succeeds is on disk. */
#ifndef SN_KEEPER_STORE_H
#define SN_KEEPER_STORE_H

#include "server/common/protocol.h"
#include "server/keeper/state_dir.h"

typedef struct sn_store sn_store;

/* A token's SHA-256, in hexadecimal. The store never sees a token. */
typedef struct {
    char hex[65];
} sn_token_hash;

/* Whom a token speaks for. */
typedef struct {
    sn_role role;
    char key[SN_MAX_ID];     /* the API key, or the one that made the session */
    char session[SN_MAX_ID]; /* the only one that it may use, or "" */
} sn_principal;

typedef struct {
    char id[SN_MAX_ID];
    char key[SN_MAX_ID];
    bool has_policy; /* whether one was given at creation; a loaded file may tighten it */
    sn_policy policy;
} sn_session_record;

/* Creates the store, or brings an older one up to date. Refuses a newer one. */
SN_MUST_USE sn_status sn_store_open(sn_store **out, const sn_state_dir *dir, sn_error *error);
void sn_store_close(sn_store *store); /* accepts NULL */

/* Any earlier admin token stops working. */
SN_MUST_USE sn_status sn_store_set_admin(sn_store *store, const sn_token_hash *token, sn_error *error);
/* An unknown token is a stranger's. */
SN_MUST_USE sn_status sn_store_find_token(sn_store *store, sn_principal *out, const sn_token_hash *token,
                                          sn_error *error);

SN_MUST_USE sn_status sn_store_add_session(sn_store *store, const sn_session_record *record,
                                           const sn_token_hash *token, sn_error *error);
/* Fails with 404 unless the session exists and is that key's. */
SN_MUST_USE sn_status sn_store_find_session(sn_store *store, sn_session_record *out, const char *id,
                                            const char *key, sn_error *error);
/* Its tokens go with it. */
SN_MUST_USE sn_status sn_store_delete_session(sn_store *store, const char *id, sn_error *error);
/* Appends {id, created} for each of a key's sessions, oldest first. */
SN_MUST_USE sn_status sn_store_list_sessions(sn_store *store, json_t *list, const char *key, sn_error *error);

#define sn_fail_no_session(error)                                                                            \
    sn_fail(error, SN_NOT_FOUND, "no_such_session", NULL, "there is no such session")

#endif
