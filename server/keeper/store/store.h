/* The keeper's records, in SQLite. Any thread may call it, and a call that succeeds is on disk. */
#ifndef SN_KEEPER_STORE_STORE_H
#define SN_KEEPER_STORE_STORE_H

#include "server/common/protocol.h"
#include "server/keeper/state_dir.h"

typedef struct sn_store sn_store;

/* Creates the store, or brings an older one up to date. Refuses a newer one. */
SN_MUST_USE sn_status sn_store_open(sn_store **out, const sn_state_dir *dir, sn_error *error);
void sn_store_close(sn_store *store); /* accepts NULL */
/* Takes the write lock and reads, but writes nothing. */
SN_MUST_USE sn_status sn_store_check(sn_store *store, sn_error *error);
/* Copies the store of one folder, which a daemon may be using, as it is at one moment. */
SN_MUST_USE sn_status sn_store_snapshot(const sn_state_dir *to, const sn_state_dir *from, sn_error *error);

/* ---- API keys and tokens ---- */

enum { SN_MAX_SESSION_TOKENS = 256 };

/* A token's SHA-256, in hexadecimal. The store never sees a token. */
typedef struct {
    char hex[65];
} sn_token_hash;

/* 0 is no limit. */
typedef struct {
    int64_t sessions;
    int64_t memory; /* bytes in each session */
    int64_t rate;   /* requests a second */
    int64_t datasets;
    int64_t dataset_bytes; /* in all of their files */
} sn_quota;

/* Whom a token speaks for. */
typedef struct {
    sn_role role;
    char key[SN_MAX_ID];     /* the API key, or the one that made the session */
    char session[SN_MAX_ID]; /* the only one that it may use, or "" */
    char token[SN_MAX_ID];   /* the id of a session's token, or "" */
    sn_quota quota;          /* the key's */
} sn_principal;

/* `role` is "admin" or "monitor". Its earlier token stops working. */
SN_MUST_USE sn_status sn_store_set_role_token(sn_store *store, const char *role, const sn_token_hash *token,
                                              sn_error *error);
/* An unknown token is a stranger's. */
SN_MUST_USE sn_status sn_store_find_token(sn_store *store, sn_principal *out, const sn_token_hash *token,
                                          sn_error *error);

SN_MUST_USE sn_status sn_store_add_key(sn_store *store, const char *id, const char *name,
                                       const sn_quota *quota, const sn_token_hash *token, sn_error *error);
SN_MUST_USE sn_status sn_store_list_keys(sn_store *store, json_t *list, sn_error *error);
/* Its datasets and sessions go with it. The sessions are appended to `sessions` as sn_store_list_sessions
 * would. */
SN_MUST_USE sn_status sn_store_delete_key(sn_store *store, const char *id, json_t *sessions, sn_error *error);

/* `scope` is "session", "train" or "predict". */
SN_MUST_USE sn_status sn_store_add_token(sn_store *store, const char *session, const char *id,
                                         const char *scope, const sn_token_hash *token, sn_error *error);
SN_MUST_USE sn_status sn_store_list_tokens(sn_store *store, json_t *list, const char *session,
                                           sn_error *error);
SN_MUST_USE sn_status sn_store_delete_token(sn_store *store, const char *session, const char *id,
                                            sn_error *error);

/* ---- Sessions ---- */

typedef struct {
    char id[SN_MAX_ID];
    char key[SN_MAX_ID];
    size_t memory_quota; /* its key's, or 0 */
} sn_session_record;

/* What a session was created under, which each model that enters it must meet. It may run to a megabyte, so
 * it is no part of the record that every call reads. */
typedef struct {
    json_t *policy;  /* NULL is `private` */
    json_t *accepts; /* or NULL */
    bool has_policy; /* whether one was given; if not, `policy` may still list signers */
} sn_session_conditions;

void sn_conditions_clear(sn_session_conditions *conditions);

/* Fails with 429 if the key has all the sessions that its quota allows. */
SN_MUST_USE sn_status sn_store_check_session_quota(sn_store *store, const char *key, sn_error *error);
/* Checks that quota too. */
SN_MUST_USE sn_status sn_store_add_session(sn_store *store, const sn_session_record *record,
                                           const sn_session_conditions *conditions, const char *token_id,
                                           const sn_token_hash *token, sn_error *error);
/* Fails with 404 unless the session exists and is that key's. A NULL `key` is any. */
SN_MUST_USE sn_status sn_store_find_session(sn_store *store, sn_session_record *out, const char *id,
                                            const char *key, sn_error *error);
/* Clear `out` afterwards, whatever the result. */
SN_MUST_USE sn_status sn_store_read_conditions(sn_store *store, sn_session_conditions *out, const char *id,
                                               sn_error *error);
/* Its tokens go with it. */
SN_MUST_USE sn_status sn_store_delete_session(sn_store *store, const char *id, sn_error *error);
/* Appends {id, created} for each of a key's sessions, oldest first. A NULL `key` is any. */
SN_MUST_USE sn_status sn_store_list_sessions(sn_store *store, json_t *list, const char *key, sn_error *error);
SN_MUST_USE sn_status sn_store_count_sessions(sn_store *store, int64_t *out, sn_error *error);

#define sn_fail_no_session(error)                                                                            \
    sn_fail(error, SN_NOT_FOUND, "no_such_session", NULL, "there is no such session")
#define sn_fail_damaged_conditions(error)                                                                    \
    sn_fail(error, SN_INTERNAL, "store_failed", NULL, "the session's stored policy is damaged")

/* ---- Lineages. What is counted for one outlives every session ---- */

/* The store gets only a hash of a lineage, since whoever knows one can spend its rows and rounds. */
typedef struct {
    char text[65];
} sn_account_name;

sn_account_name sn_account_name_of(const char *lineage);

/* Rows counted against max_rows. */
SN_MUST_USE sn_status sn_store_get_rows(sn_store *store, uint64_t *rows, const char *account,
                                        sn_error *error);
SN_MUST_USE sn_status sn_store_set_rows(sn_store *store, const char *account, uint64_t rows, sn_error *error);

/* A federated round that this daemon has averaged. All zeros is none. */
typedef struct {
    int64_t number;
    char tally[2 * sizeof(sn_digest) + 1]; /* its mark, in hexadecimal */
} sn_round;

SN_MUST_USE sn_status sn_store_last_round(sn_store *store, sn_round *out, const char *lineage,
                                          sn_error *error);
/* Gives the last too, and fails with 409 unless `round` is a later one, or the same with the same tally,
 * which gives the same mean again. */
SN_MUST_USE sn_status sn_store_check_round(sn_store *store, sn_round *last, const char *lineage,
                                           const sn_round *round, sn_error *error);
/* Checks that too, and puts `round` in the place of `last`. */
SN_MUST_USE sn_status sn_store_claim_round(sn_store *store, sn_round *last, const char *lineage,
                                           const sn_round *round, sn_error *error);
/* Puts `last` back, unless a later round has been claimed since. Only for a mean that nobody has seen. */
SN_MUST_USE sn_status sn_store_release_round(sn_store *store, const sn_round *last, const char *lineage,
                                             const sn_round *round, sn_error *error);
/* Whether the last round of any lineage was averaged from that tally. */
SN_MUST_USE sn_status sn_store_has_tally(sn_store *store, bool *out, const char *tally, sn_error *error);

/* ---- The audit log ---- */

SN_MUST_USE sn_status sn_store_append_audit(sn_store *store, const char *actor, const char *action,
                                            const char *target, sn_status outcome, sn_error *error);
/* A new object of `entries`, a page of them from `first` on, and `head`. */
SN_MUST_USE sn_status sn_store_read_audit(sn_store *store, json_t **out, int64_t first, sn_error *error);

#endif
