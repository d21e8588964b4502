/* Sessions, and the rows that their models have seen. */
#include <inttypes.h>
#include <stdio.h>

#include "proto/fields.h"
#include "server/keeper/store/database.h"

sn_status sn_store_check_session_quota(sn_store *store, const char *key, sn_error *error)
{
    int64_t reached = -1;
    sn_status status = sql_query(
        store,
        "SELECT iif(max_sessions > 0 AND (SELECT count(*) FROM sessions WHERE key = ?1) >= max_sessions,"
        " max_sessions, 0) FROM keys WHERE id = ?1",
        SQL_VALUES(key), sql_read_integer, &reached, error);

    if (status == SN_OK && reached < 0)
        return sn_fail(error, SN_UNAUTHORIZED, "unauthorized", NULL, "the API key has been revoked");
    if (status == SN_OK && reached > 0)
        return sn_fail(error, SN_TOO_MANY, "session_quota", NULL,
                       "this API key's quota is %" PRId64 " sessions, and it has them all; delete one",
                       reached);
    return status;
}

sn_status sn_store_add_session(sn_store *store, const sn_session_record *record, const char *token_id,
                               const sn_token_hash *token, sn_error *error)
{
    sn_buffer policy = {0};
    sn_status status = sql_begin(store, error);

    if (status == SN_OK)
        status = sn_store_check_session_quota(store, record->key, error);
    if (status == SN_OK)
        status = sql_print_json(&policy, sn_policy_to_json(&record->policy), error);
    if (status == SN_OK)
        status = sql_run(
            store, "INSERT INTO sessions (id, key, policy, has_policy) VALUES (?, ?, ?, ?)",
            SQL_VALUES(record->id, record->key, (const char *)policy.data, SQL_INTEGER(record->has_policy)),
            error);
    if (status == SN_OK)
        status = sn_store_add_token(store, record->id, token_id, "session", token, error);
    sn_buffer_free(&policy);
    return sql_finish(store, status, error);
}

static sn_status read_record(void *out, sqlite3_stmt *row, sn_error *error)
{
    sn_session_record *record = out;
    json_t *policy = NULL;
    sn_status status = SN_OK;

    snprintf(record->id, sizeof record->id, "%s", sql_text(row, 0));
    snprintf(record->key, sizeof record->key, "%s", sql_text(row, 1));
    record->has_policy = sqlite3_column_int(row, 3);
    record->memory_quota = (size_t)sqlite3_column_int64(row, 4);
    if (sqlite3_column_type(row, 2) != SQLITE_NULL)
        status = sn_json_parse(&policy, sn_text_bytes(sql_text(row, 2)), error);
    if (status == SN_OK)
        status = sn_policy_from_json(&record->policy, policy, error);
    json_decref(policy);
    if (status == SN_INVALID)
        return sn_fail(error, SN_INTERNAL, "store_failed", NULL, "the session's stored policy is damaged");
    return status;
}

sn_status sn_store_find_session(sn_store *store, sn_session_record *out, const char *id, const char *key,
                                sn_error *error)
{
    *out = (sn_session_record){0};
    sn_status status = sql_query(store,
                                 "SELECT s.id, key, policy, has_policy, max_memory FROM sessions s"
                                 " JOIN keys k ON k.id = key WHERE s.id = ? AND key = coalesce(?, key)",
                                 SQL_VALUES(id, key), read_record, out, error);
    return status == SN_OK && !out->id[0] ? sn_fail_no_session(error) : status;
}

sn_status sn_store_delete_session(sn_store *store, const char *id, sn_error *error)
{
    return sql_run(store, "DELETE FROM sessions WHERE id = ?", SQL_VALUES(id), error);
}

sn_status sn_store_list_sessions(sn_store *store, json_t *list, const char *key, sn_error *error)
{
    return sql_query(store, "SELECT id, created FROM sessions WHERE key = coalesce(?, key) ORDER BY rowid",
                     SQL_VALUES(key), sql_append_object, list, error);
}

sn_status sn_store_get_rows(sn_store *store, uint64_t *rows, const char *account, sn_error *error)
{
    int64_t count = 0;
    sn_status status = sql_query(store, "SELECT rows FROM row_counts WHERE account = ?", SQL_VALUES(account),
                                 sql_read_integer, &count, error);

    *rows = (uint64_t)count;
    return status;
}

sn_status sn_store_set_rows(sn_store *store, const char *account, uint64_t rows, sn_error *error)
{
    return sql_run(store, "INSERT OR REPLACE INTO row_counts (account, rows) VALUES (?, ?)",
                   SQL_VALUES(account, SQL_INTEGER((int64_t)rows)), error);
}

sn_status sn_store_count_sessions(sn_store *store, int64_t *out, sn_error *error)
{
    return sql_query(store, "SELECT count(*) FROM sessions", NULL, sql_read_integer, out, error);
}
