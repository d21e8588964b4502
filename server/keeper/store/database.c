#include "server/keeper/store/database.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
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

    "ALTER TABLE keys ADD name TEXT;"
    "ALTER TABLE keys ADD created TEXT;"
    "ALTER TABLE keys ADD max_sessions INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE keys ADD max_memory INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE keys ADD max_rate INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE sessions ADD has_policy INTEGER NOT NULL DEFAULT 0;"
    "UPDATE sessions SET has_policy = policy IS NOT NULL;"
    "ALTER TABLE session_tokens ADD token_id TEXT;"
    "ALTER TABLE session_tokens ADD made TEXT;"
    "UPDATE session_tokens SET token_id = lower(hex(randomblob(12))),"
    "    made = (SELECT created FROM sessions WHERE id = session);"
    "CREATE TABLE row_counts (account TEXT PRIMARY KEY, rows INTEGER NOT NULL) STRICT;"
    "CREATE TABLE audit (seq INTEGER PRIMARY KEY, time TEXT NOT NULL, actor TEXT NOT NULL,"
    "    action TEXT NOT NULL, target TEXT NOT NULL, status INTEGER NOT NULL, hash TEXT NOT NULL) STRICT;"
    "PRAGMA user_version = 2;",

    "ALTER TABLE keys ADD max_datasets INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE keys ADD max_dataset_bytes INTEGER NOT NULL DEFAULT 0;"
    "CREATE TABLE datasets (id TEXT PRIMARY KEY, key TEXT NOT NULL REFERENCES keys ON DELETE CASCADE,"
    "    name TEXT NOT NULL, about TEXT, created TEXT NOT NULL, epsilon TEXT NOT NULL, delta TEXT NOT NULL,"
    "    wrapped_key TEXT NOT NULL, recipient TEXT NOT NULL, closed INTEGER NOT NULL DEFAULT 0,"
    "    rows INTEGER NOT NULL DEFAULT 0, bytes INTEGER NOT NULL DEFAULT 0,"
    "    shape TEXT NOT NULL DEFAULT '[]', dtype TEXT,"
    "    truth_shape TEXT NOT NULL DEFAULT '[]', truth_dtype TEXT) STRICT;"
    "CREATE INDEX datasets_by_key ON datasets (key);"
    "CREATE TABLE readers (dataset TEXT NOT NULL REFERENCES datasets ON DELETE CASCADE,"
    "    key TEXT NOT NULL REFERENCES keys ON DELETE CASCADE, cap TEXT NOT NULL,"
    "    PRIMARY KEY (dataset, key)) STRICT;"
    "CREATE INDEX readers_by_key ON readers (key);"
    /* Jobs are the ledger, so they outlast their sessions and keys. */
    "CREATE TABLE jobs (id TEXT PRIMARY KEY, key TEXT NOT NULL, session TEXT NOT NULL, dataset TEXT NOT NULL,"
    "    request_key TEXT, request TEXT NOT NULL, plan TEXT NOT NULL, spent REAL, key_spent REAL,"
    "    state TEXT NOT NULL DEFAULT 'running', step INTEGER NOT NULL DEFAULT 0, cause_code TEXT, cause TEXT,"
    "    created TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')), ended TEXT) STRICT;"
    "CREATE INDEX jobs_by_dataset ON jobs (dataset);"
    "CREATE INDEX jobs_by_key ON jobs (key);"
    "CREATE UNIQUE INDEX jobs_by_request ON jobs (session, request_key);"
    "CREATE UNIQUE INDEX running_jobs ON jobs (session) WHERE state = 'running';"
    "PRAGMA user_version = 3;",

    "ALTER TABLE sessions ADD accepts TEXT;"
    "CREATE TABLE rounds (account TEXT PRIMARY KEY, round INTEGER NOT NULL, tally TEXT NOT NULL) STRICT;"
    "PRAGMA user_version = 4;",
};
enum { VERSION = sizeof migrations / sizeof *migrations };

struct sn_store {
    sqlite3 *db;
    pthread_mutex_t lock; /* recursive: held for a statement, and around a transaction */
    int depth;            /* of transactions */
};

static sn_status fail_database(sqlite3 *db, sn_error *error)
{
    const int cause = sqlite3_errcode(db) == SQLITE_FULL ? ENOSPC : sqlite3_system_errno(db);

    if ((sqlite3_errcode(db) == SQLITE_FULL || sqlite3_errcode(db) == SQLITE_IOERR) && sn_is_disk_full(cause))
        return sn_fail_disk_full(error);
    return sn_fail(error, SN_UNAVAILABLE, "store_failed", NULL, "the daemon's store, " SN_FILE_STORE ": %s",
                   sqlite3_errmsg(db));
}

const char *sql_print_integer(char text[24], int64_t value)
{
    snprintf(text, 24, "%" PRId64, value);
    return text;
}

const char *sql_print_real(char text[32], double value)
{
    snprintf(text, 32, "%.17g", value);
    return text;
}

sn_status sql_query(sn_store *store, const char *sql, const char *const *values, sql_reader *read, void *out,
                    sn_error *error)
{
    sqlite3_stmt *statement = NULL;
    sn_status status = SN_OK;

    pthread_mutex_lock(&store->lock);
    int result = sqlite3_prepare_v2(store->db, sql, -1, &statement, NULL);
    int count = values ? sqlite3_bind_parameter_count(statement) : 0;
    for (int i = 0; result == SQLITE_OK && i < count && i < SQL_MAX_VALUES; i++)
        result = sqlite3_bind_text(statement, i + 1, values[i], -1, SQLITE_STATIC);
    if (result == SQLITE_OK)
        while (status == SN_OK && (result = sqlite3_step(statement)) == SQLITE_ROW)
            status = read ? read(out, statement, error) : SN_OK;
    if (status == SN_OK && result != SQLITE_DONE)
        status = fail_database(store->db, error);
    sqlite3_finalize(statement);
    pthread_mutex_unlock(&store->lock);
    return status;
}

sn_status sql_run(sn_store *store, const char *sql, const char *const *values, sn_error *error)
{
    return sql_query(store, sql, values, NULL, NULL, error);
}

static sn_status run_script(sn_store *store, const char *sql, sn_error *error)
{
    return sqlite3_exec(store->db, sql, NULL, NULL, NULL) == SQLITE_OK ? SN_OK
                                                                       : fail_database(store->db, error);
}

sn_status sql_begin(sn_store *store, sn_error *error)
{
    pthread_mutex_lock(&store->lock);
    return store->depth++ == 0 ? run_script(store, "BEGIN IMMEDIATE", error) : SN_OK;
}

sn_status sql_finish(sn_store *store, sn_status status, sn_error *error)
{
    if (--store->depth == 0) {
        if (status == SN_OK)
            status = run_script(store, "COMMIT", error);
        if (status != SN_OK)
            sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
    }
    pthread_mutex_unlock(&store->lock);
    return status;
}

sn_status sql_print_json(sn_buffer *text, json_t *json, sn_error *error)
{
    if (!json)
        return sn_fail_memory(error);
    sn_json_append(text, json);
    sn_buffer_append(text, "", 1);
    json_decref(json);
    return sn_buffer_status(text, error);
}

const char *sql_text(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);

    return text ? text : "";
}

double sql_real(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_TEXT ? strtod(sql_text(row, column), NULL)
                                                           : sqlite3_column_double(row, column);
}

sn_status sql_read_integer(void *out, sqlite3_stmt *row, sn_error *error)
{
    (void)error;
    *(int64_t *)out = sqlite3_column_int64(row, 0);
    return SN_OK;
}

sn_status sql_append_object(void *list, sqlite3_stmt *row, sn_error *error)
{
    json_t *object = json_object();

    if (json_array_append_new(list, object) != 0)
        return sn_fail_memory(error);
    for (int i = 0; i < sqlite3_column_count(row); i++) {
        json_t *value = sqlite3_column_type(row, i) == SQLITE_INTEGER
                            ? json_integer(sqlite3_column_int64(row, i))
                            : json_string(sql_text(row, i));
        if (json_object_set_new(object, sqlite3_column_name(row, i), value) != 0)
            return sn_fail_memory(error);
    }
    return SN_OK;
}

static sn_status migrate(sn_store *store, const sn_state_dir *dir, sn_error *error)
{
    int64_t version = 0;
    sn_status status = sql_begin(store, error);

    if (status == SN_OK)
        status = sql_query(store, "PRAGMA user_version", NULL, sql_read_integer, &version, error);
    if (status == SN_OK && (version < 0 || version > VERSION))
        status = sn_fail(error, SN_INVALID, "newer_format", NULL,
                         "%s/" SN_FILE_STORE " has version %" PRId64
                         ", from a newer sealnetd; upgrade this one, which reads up to %d",
                         dir->path, version, VERSION);
    for (; status == SN_OK && version < VERSION; version++)
        status = run_script(store, migrations[version], error);
    return sql_finish(store, status, error);
}

typedef struct {
    char text[PATH_MAX + 32];
} store_path;

/* The "./" keeps a folder called "file:..." from being read as a URI. */
static store_path path_in(const sn_state_dir *dir)
{
    store_path path;

    snprintf(path.text, sizeof path.text, "%s%s/" SN_FILE_STORE, dir->path[0] == '/' ? "" : "./", dir->path);
    return path;
}

static sn_status open_database(sn_store *store, const sn_state_dir *dir, int flags, sn_error *error)
{
    *store = (sn_store){.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
    if (sqlite3_open_v2(path_in(dir).text, &store->db, SQLITE_OPEN_READWRITE | flags, NULL) != SQLITE_OK)
        return fail_database(store->db, error);
    return run_script(store,
                      "PRAGMA busy_timeout = 5000; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
                      "PRAGMA temp_store = MEMORY",
                      error);
}

sn_status sn_store_open(sn_store **out, const sn_state_dir *dir, sn_error *error)
{
    sn_store *store = malloc(sizeof *store);
    sn_status status;

    *out = NULL;
    if (!store)
        return sn_fail_memory(error);
    if ((status = open_database(store, dir, SQLITE_OPEN_CREATE, error)) == SN_OK &&
        (status = run_script(store, "PRAGMA journal_mode = WAL", error)) == SN_OK &&
        (status = migrate(store, dir, error)) == SN_OK)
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

sn_status sn_store_check(sn_store *store, sn_error *error)
{
    sn_status status = sql_begin(store, error);

    if (status == SN_OK)
        status = sql_run(store, "SELECT 1 FROM keys LIMIT 1", NULL, error);
    return sql_finish(store, status, error);
}

sn_status sn_store_snapshot(const sn_state_dir *to, const sn_state_dir *from, sn_error *error)
{
    const store_path target = path_in(to);
    sn_store store;
    sn_status status = open_database(&store, from, 0, error);

    if (status == SN_OK)
        status = sql_run(&store, "VACUUM INTO ?", SQL_VALUES(target.text), error);
    sqlite3_close(store.db);
    return status;
}
