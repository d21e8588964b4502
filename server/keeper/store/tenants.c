/* API keys, and the tokens of sessions. */
#include <stdio.h>

#include "server/keeper/store/database.h"

#define QUOTA "max_sessions, max_memory, max_rate, max_datasets, max_dataset_bytes"

static sn_role role_named(const char *name)
{
    static const struct {
        const char *name;
        sn_role role;
    } roles[] = {{"admin", SN_ROLE_ADMIN},     {"monitor", SN_ROLE_MONITOR}, {"key", SN_ROLE_KEY},
                 {"session", SN_ROLE_SESSION}, {"train", SN_ROLE_TRAIN},     {"predict", SN_ROLE_PREDICT}};

    for (size_t i = 0; i < sizeof roles / sizeof *roles; i++)
        if (strcmp(roles[i].name, name) == 0)
            return roles[i].role;
    return SN_ROLE_STRANGER;
}

static sn_quota quota_at(sqlite3_stmt *row, int column)
{
    return (sn_quota){sqlite3_column_int64(row, column), sqlite3_column_int64(row, column + 1),
                      sqlite3_column_int64(row, column + 2), sqlite3_column_int64(row, column + 3),
                      sqlite3_column_int64(row, column + 4)};
}

static sn_status read_principal(void *out, sqlite3_stmt *row, sn_error *error)
{
    sn_principal *principal = out;

    (void)error;
    principal->role = role_named(sql_text(row, 0));
    snprintf(principal->key, sizeof principal->key, "%s", sql_text(row, 1));
    snprintf(principal->session, sizeof principal->session, "%s", sql_text(row, 2));
    snprintf(principal->token, sizeof principal->token, "%s", sql_text(row, 3));
    principal->quota = quota_at(row, 4);
    return SN_OK;
}

sn_status sn_store_find_token(sn_store *store, sn_principal *out, const sn_token_hash *token, sn_error *error)
{
    *out = (sn_principal){.role = SN_ROLE_STRANGER};
    return sql_query(store,
                     "SELECT role, id, NULL, NULL, " QUOTA " FROM keys WHERE token_hash = ?1"
                     " UNION ALL SELECT t.role, key, session, token_id, " QUOTA
                     " FROM session_tokens t JOIN sessions s ON s.id = session JOIN keys k ON k.id = key"
                     " WHERE t.token_hash = ?1",
                     SQL_VALUES(token->hex), read_principal, out, error);
}

sn_status sn_store_set_role_token(sn_store *store, const char *role, const sn_token_hash *token,
                                  sn_error *error)
{
    return sql_run(store,
                   "INSERT INTO keys (id, role, token_hash) VALUES (?2, ?2, ?1)"
                   " ON CONFLICT (id) DO UPDATE SET token_hash = ?1 WHERE token_hash != ?1",
                   SQL_VALUES(token->hex, role), error);
}

sn_status sn_store_add_key(sn_store *store, const char *id, const char *name, const sn_quota *quota,
                           const sn_token_hash *token, sn_error *error)
{
    return sql_run(store,
                   "INSERT INTO keys (id, role, token_hash, name, created, " QUOTA ")"
                   " VALUES (?, 'key', ?, ?, " SQL_NOW ", ?, ?, ?, ?, ?)",
                   SQL_VALUES(id, token->hex, name, SQL_INTEGER(quota->sessions), SQL_INTEGER(quota->memory),
                              SQL_INTEGER(quota->rate), SQL_INTEGER(quota->datasets),
                              SQL_INTEGER(quota->dataset_bytes)),
                   error);
}

static json_t *limit_to_json(int64_t limit)
{
    return limit ? json_integer(limit) : json_null();
}

static sn_status append_key(void *list, sqlite3_stmt *row, sn_error *error)
{
    const sn_quota quota = quota_at(row, 6);
    json_t *limits =
        json_pack("{so so so so so}", "sessions", limit_to_json(quota.sessions), "memory",
                  limit_to_json(quota.memory), "rate", limit_to_json(quota.rate), "datasets",
                  limit_to_json(quota.datasets), "dataset_bytes", limit_to_json(quota.dataset_bytes));
    json_t *key = json_pack("{ss ss ss sI sI sI so}", "id", sql_text(row, 0), "name", sql_text(row, 1),
                            "created", sql_text(row, 2), "sessions", (json_int_t)sqlite3_column_int64(row, 3),
                            "datasets", (json_int_t)sqlite3_column_int64(row, 4), "dataset_bytes",
                            (json_int_t)sqlite3_column_int64(row, 5), "quota", limits);

    return json_array_append_new(list, key) == 0 ? SN_OK : sn_fail_memory(error);
}

sn_status sn_store_list_keys(sn_store *store, json_t *list, sn_error *error)
{
    return sql_query(store,
                     "SELECT id, name, created, (SELECT count(*) FROM sessions WHERE key = keys.id),"
                     " (SELECT count(*) FROM datasets WHERE key = keys.id),"
                     " (SELECT sum(bytes) FROM datasets WHERE key = keys.id), " QUOTA
                     " FROM keys WHERE role = 'key' ORDER BY rowid",
                     NULL, append_key, list, error);
}

sn_status sn_store_delete_key(sn_store *store, const char *id, json_t *sessions, sn_error *error)
{
    int64_t deleted = 0;
    sn_status status = sql_begin(store, error);

    if (status == SN_OK)
        status = sn_store_list_sessions(store, sessions, id, error);
    if (status == SN_OK)
        status = sql_query(store, "DELETE FROM keys WHERE id = ? AND role = 'key' RETURNING 1",
                           SQL_VALUES(id), sql_read_integer, &deleted, error);
    if (status == SN_OK && !deleted)
        status = sn_fail(error, SN_NOT_FOUND, "no_such_key", NULL, "there is no such API key");
    return sql_finish(store, status, error);
}

sn_status sn_store_add_token(sn_store *store, const char *session, const char *id, const char *scope,
                             const sn_token_hash *token, sn_error *error)
{
    int64_t count = -1;
    sn_status status = sql_begin(store, error);

    if (status == SN_OK)
        status = sql_query(
            store,
            "SELECT (SELECT count(*) FROM session_tokens WHERE session = id) FROM sessions WHERE id = ?",
            SQL_VALUES(session), sql_read_integer, &count, error);
    if (status == SN_OK && count < 0)
        status = sn_fail_no_session(error);
    if (status == SN_OK && count >= SN_MAX_SESSION_TOKENS)
        status = sn_fail(error, SN_TOO_MANY, "too_many_tokens", NULL,
                         "a session has at most %d tokens; revoke one", SN_MAX_SESSION_TOKENS);
    if (status == SN_OK)
        status = sql_run(store,
                         "INSERT INTO session_tokens (token_hash, role, session, token_id, made)"
                         " VALUES (?, ?, ?, ?, " SQL_NOW ")",
                         SQL_VALUES(token->hex, scope, session, id), error);
    return sql_finish(store, status, error);
}

sn_status sn_store_list_tokens(sn_store *store, json_t *list, const char *session, sn_error *error)
{
    return sql_query(store,
                     "SELECT token_id AS id, role AS scope, made AS created FROM session_tokens"
                     " WHERE session = ? ORDER BY rowid",
                     SQL_VALUES(session), sql_append_object, list, error);
}

sn_status sn_store_delete_token(sn_store *store, const char *session, const char *id, sn_error *error)
{
    int64_t deleted = 0;
    sn_status status =
        sql_query(store, "DELETE FROM session_tokens WHERE session = ? AND token_id = ? RETURNING 1",
                  SQL_VALUES(session, id), sql_read_integer, &deleted, error);

    if (status == SN_OK && !deleted)
        return sn_fail(error, SN_NOT_FOUND, "no_such_token", NULL, "the session has no token with that id");
    return status;
}
