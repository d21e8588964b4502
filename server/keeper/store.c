#include "server/keeper/store.h"

#include <limits.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/fields.h"

/* Step i takes a store from version i to i + 1. Never change a step: add one. */
static const char *const migrations[] = {
    "CREATE TABLE keys (id TEXT PRIMARY KEY, role TEXT NOT NULL, token_hash TEXT NOT NULL UNIQUE) STRICT;"
    "CREATE TABLE sessions (id TEXT PRIMARY KEY, key TEXT NOT NULL REFERENCES keys ON DELETE CASCADE,"
    "    policy TEXT, created TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ'))) STRICT;"
    "CREATE TABLE session_tokens (token_hash TEXT PRIMARY KEY, role TEXT NOT NULL,"
    "    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE) STRICT;"
    "CREATE INDEX sessions_by_key ON sessions (key);"
    "CREATE INDEX session_tokens_by_session ON session_tokens (session);"
    "PRAGMA user_version = 1;",
};
enum { VERSION = sizeof migrations / sizeof *migrations };

static const struct {
    const char *name;
    sn_role role;
} roles[] = {{"admin", SN_ROLE_ADMIN}, {"key", SN_ROLE_KEY}, {"session", SN_ROLE_SESSION}};

struct sn_store {
    sqlite3 *db;
    pthread_mutex_t lock; /* recursive: held for a statement, and around a transaction */
};

typedef sn_status row_reader(void *out, sqlite3_stmt *row, sn_error *error);

/* The values of a statement's parameters, in order. NULL is SQL's NULL. */
enum { MAX_VALUES = 8 };
#define VALUES(...) ((const char *const[MAX_VALUES]){__VA_ARGS__})

static sn_status fail_store(sn_store *store, sn_error *error)
{
    return sn_fail(error, SN_UNAVAILABLE, "store_failed", NULL, "the daemon's store, " SN_FILE_STORE ": %s",
                   sqlite3_errmsg(store->db));
}

/* Runs one statement, and gives each row of its result to `read`. */
static sn_status query(sn_store *store, const char *sql, const char *const *values, row_reader *read,
                       void *out, sn_error *error)
{
    sqlite3_stmt *statement = NULL;
    sn_status status = SN_OK;

    pthread_mutex_lock(&store->lock);
    int result = sqlite3_prepare_v2(store->db, sql, -1, &statement, NULL);
    int count = values ? sqlite3_bind_parameter_count(statement) : 0;
    for (int i = 0; result == SQLITE_OK && i < count && i < MAX_VALUES; i++)
        result = sqlite3_bind_text(statement, i + 1, values[i], -1, SQLITE_STATIC);
    if (result == SQLITE_OK)
        while (status == SN_OK && (result = sqlite3_step(statement)) == SQLITE_ROW)
            status = read ? read(out, statement, error) : SN_OK;
    if (status == SN_OK && result != SQLITE_DONE)
        status = fail_store(store, error);
    sqlite3_finalize(statement);
    pthread_mutex_unlock(&store->lock);
    return status;
}

static sn_status run(sn_store *store, const char *sql, const char *const *values, sn_error *error)
{
    return query(store, sql, values, NULL, NULL, error);
}

static sn_status run_script(sn_store *store, const char *sql, sn_error *error)
{
    return sqlite3_exec(store->db, sql, NULL, NULL, NULL) == SQLITE_OK ? SN_OK : fail_store(store, error);
}

/* Call `finish` afterwards, whatever the result. */
static sn_status begin(sn_store *store, sn_error *error)
{
    pthread_mutex_lock(&store->lock);
    return run_script(store, "BEGIN IMMEDIATE", error);
}

static sn_status finish(sn_store *store, sn_status status, sn_error *error)
{
    if (status == SN_OK)
        status = run_script(store, "COMMIT", error);
    if (status != SN_OK)
        sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
    pthread_mutex_unlock(&store->lock);
    return status;
}

static const char *text_at(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);

    return text ? text : "";
}

static sn_status read_int(void *out, sqlite3_stmt *row, sn_error *error)
{
    (void)error;
    *(int *)out = sqlite3_column_int(row, 0);
    return SN_OK;
}

static sn_status migrate(sn_store *store, const char *path, sn_error *error)
{
    int version = 0;
    sn_status status = begin(store, error);

    if (status == SN_OK)
        status = query(store, "PRAGMA user_version", NULL, read_int, &version, error);
    if (status == SN_OK && (version < 0 || version > VERSION))
        status = sn_fail(error, SN_INVALID, "newer_format", NULL,
                         "%s has version %d, from a newer sealnetd; upgrade this one, which reads up to %d",
                         path, version, VERSION);
    for (; status == SN_OK && version < VERSION; version++)
        status = run_script(store, migrations[version], error);
    return finish(store, status, error);
}

sn_status sn_store_open(sn_store **out, const sn_state_dir *dir, sn_error *error)
{
    char path[PATH_MAX + 32];
    sn_store *store = malloc(sizeof *store);
    sn_status status;

    *out = NULL;
    if (!store)
        return sn_fail_memory(error);
    *store = (sn_store){.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
    /* The "./" keeps a folder called "file:..." from being read as a URI. */
    snprintf(path, sizeof path, "%s%s/" SN_FILE_STORE, dir->path[0] == '/' ? "" : "./", dir->path);
    if (sqlite3_open(path, &store->db) != SQLITE_OK)
        status = fail_store(store, error);
    else
        status =
            run_script(store,
                       "PRAGMA busy_timeout = 5000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                       "PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY",
                       error);
    if (status == SN_OK)
        status = migrate(store, path, error);
    if (status == SN_OK)
        *out = store;
    else
        sn_store_close(store);
    return status;
}

void sn_store_close(sn_store *store)
{
    if (!store)
        return;
    sqlite3_close(store->db);
    free(store);
}

sn_status sn_store_set_admin(sn_store *store, const sn_token_hash *token, sn_error *error)
{
    return run(store,
               "INSERT INTO keys (id, role, token_hash) VALUES ('admin', 'admin', ?1)"
               " ON CONFLICT (id) DO UPDATE SET token_hash = ?1",
               VALUES(token->hex), error);
}

static sn_status read_principal(void *out, sqlite3_stmt *row, sn_error *error)
{
    sn_principal *principal = out;

    (void)error;
    for (size_t i = 0; i < sizeof roles / sizeof *roles; i++)
        if (strcmp(roles[i].name, text_at(row, 0)) == 0)
            principal->role = roles[i].role;
    snprintf(principal->key, sizeof principal->key, "%s", text_at(row, 1));
    snprintf(principal->session, sizeof principal->session, "%s", text_at(row, 2));
    return SN_OK;
}

sn_status sn_store_find_token(sn_store *store, sn_principal *out, const sn_token_hash *token, sn_error *error)
{
    *out = (sn_principal){.role = SN_ROLE_STRANGER};
    return query(store,
                 "SELECT role, id, NULL FROM keys WHERE token_hash = ?1 UNION ALL SELECT role, key, session"
                 " FROM session_tokens JOIN sessions ON id = session WHERE token_hash = ?1",
                 VALUES(token->hex), read_principal, out, error);
}

sn_status sn_store_add_session(sn_store *store, const sn_session_record *record, const sn_token_hash *token,
                               sn_error *error)
{
    json_t *json = record->has_policy ? sn_policy_to_json(&record->policy) : NULL;
    char *policy = json ? json_dumps(json, JSON_COMPACT) : NULL;

    json_decref(json);
    if (record->has_policy && !policy)
        return sn_fail_memory(error);
    sn_status status = begin(store, error);
    if (status == SN_OK)
        status = run(store, "INSERT INTO sessions (id, key, policy) VALUES (?, ?, ?)",
                     VALUES(record->id, record->key, policy), error);
    if (status == SN_OK)
        status = run(store, "INSERT INTO session_tokens (token_hash, role, session) VALUES (?, 'session', ?)",
                     VALUES(token->hex, record->id), error);
    free(policy);
    return finish(store, status, error);
}

static sn_status read_record(void *out, sqlite3_stmt *row, sn_error *error)
{
    sn_session_record *record = out;
    json_t *policy = NULL;

    snprintf(record->id, sizeof record->id, "%s", text_at(row, 0));
    snprintf(record->key, sizeof record->key, "%s", text_at(row, 1));
    record->has_policy = sqlite3_column_type(row, 2) != SQLITE_NULL;
    if (!record->has_policy)
        return SN_OK;
    sn_status status = sn_json_parse(&policy, sn_text_bytes(text_at(row, 2)), error);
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
    sn_status status = query(store, "SELECT id, key, policy FROM sessions WHERE id = ? AND key = ?",
                             VALUES(id, key), read_record, out, error);
    return status == SN_OK && !out->id[0] ? sn_fail_no_session(error) : status;
}

sn_status sn_store_delete_session(sn_store *store, const char *id, sn_error *error)
{
    return run(store, "DELETE FROM sessions WHERE id = ?", VALUES(id), error);
}

static sn_status append_session(void *list, sqlite3_stmt *row, sn_error *error)
{
    json_t *item = json_pack("{ssss}", "id", text_at(row, 0), "created", text_at(row, 1));

    return json_array_append_new(list, item) == 0 ? SN_OK : sn_fail_memory(error);
}

sn_status sn_store_list_sessions(sn_store *store, json_t *list, const char *key, sn_error *error)
{
    return query(store, "SELECT id, created FROM sessions WHERE key = ? ORDER BY rowid", VALUES(key),
                 append_session, list, error);
}
