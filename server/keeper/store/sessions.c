/* Sessions, and the conditions that they were created under. */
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

sn_status sn_store_add_session(sn_store *store, const sn_session_record *record,
                               const sn_session_conditions *conditions, const char *token_id,
                               const sn_token_hash *token, sn_error *error)
{
    sn_buffer policy = {0}, accepts = {0};
    sn_status status = sql_begin(store, error);

    if (status == SN_OK)
        status = sn_store_check_session_quota(store, record->key, error);
    if (status == SN_OK)
        status = sql_print_json(&policy, json_incref(conditions->policy), error);
    if (status == SN_OK && conditions->accepts)
        status = sql_print_json(&accepts, json_incref(conditions->accepts), error);
    if (status == SN_OK)
        status = sql_run(store,
                         "INSERT INTO sessions (id, key, policy, has_policy, accepts) VALUES (?, ?, ?, ?, ?)",
                         SQL_VALUES(record->id, record->key, (const char *)policy.data,
                                    SQL_INTEGER(conditions->has_policy), (const char *)accepts.data),
                         error);
    if (status == SN_OK)
        status = sn_store_add_token(store, record->id, token_id, "session", token, error);
    sn_buffer_free(&policy);
    sn_buffer_free(&accepts);
    return sql_finish(store, status, error);
}

static sn_status read_record(void *out, sqlite3_stmt *row, sn_error *error)
{
    sn_session_record *record = out;

    (void)error;
    snprintf(record->id, sizeof record->id, "%s", sql_text(row, 0));
    snprintf(record->key, sizeof record->key, "%s", sql_text(row, 1));
    record->memory_quota = (size_t)sqlite3_column_int64(row, 2);
    return SN_OK;
}

sn_status sn_store_find_session(sn_store *store, sn_session_record *out, const char *id, const char *key,
                                sn_error *error)
{
    *out = (sn_session_record){0};
    sn_status status = sql_query(store,
                                 "SELECT s.id, key, max_memory FROM sessions s"
                                 " JOIN keys k ON k.id = key WHERE s.id = ? AND key = coalesce(?, key)",
                                 SQL_VALUES(id, key), read_record, out, error);
    return status == SN_OK && !out->id[0] ? sn_fail_no_session(error) : status;
}

static sn_status read_json_column(json_t **out, sqlite3_stmt *row, int column, sn_error *error)
{
    if (sqlite3_column_type(row, column) == SQLITE_NULL)
        return SN_OK;
    const sn_status status = sn_json_parse(out, sn_text_bytes(sql_text(row, column)), error);
    return status == SN_INVALID ? sn_fail_damaged_conditions(error) : status;
}

typedef struct {
    sn_session_conditions *conditions;
    bool found;
} conditions_query;

static sn_status read_conditions(void *out, sqlite3_stmt *row, sn_error *error)
{
    conditions_query *query = out;
    const sn_status status = read_json_column(&query->conditions->policy, row, 0, error);

    query->found = true;
    query->conditions->has_policy = sqlite3_column_int(row, 1);
    return status == SN_OK ? read_json_column(&query->conditions->accepts, row, 2, error) : status;
}

sn_status sn_store_read_conditions(sn_store *store, sn_session_conditions *out, const char *id,
                                   sn_error *error)
{
    conditions_query query = {.conditions = out};

    *out = (sn_session_conditions){0};
    const sn_status status = sql_query(store, "SELECT policy, has_policy, accepts FROM sessions WHERE id = ?",
                                       SQL_VALUES(id), read_conditions, &query, error);
    return status == SN_OK && !query.found ? sn_fail_no_session(error) : status;
}

void sn_conditions_clear(sn_session_conditions *conditions)
{
    json_decref(conditions->policy);
    json_decref(conditions->accepts);
    *conditions = (sn_session_conditions){0};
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

sn_status sn_store_count_sessions(sn_store *store, int64_t *out, sn_error *error)
{
    return sql_query(store, "SELECT count(*) FROM sessions", NULL, sql_read_integer, out, error);
}
