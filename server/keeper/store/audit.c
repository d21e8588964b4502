#include "proto/audit.h"

#include <stdio.h>
#include <time.h>

#include "server/keeper/store/database.h"

typedef struct {
    int64_t seq;
    char hash[SN_AUDIT_HASH_SIZE];
} chain_head;

static sn_status read_head(void *out, sqlite3_stmt *row, sn_error *error)
{
    chain_head *head = out;

    (void)error;
    head->seq = sqlite3_column_int64(row, 0);
    snprintf(head->hash, sizeof head->hash, "%s", sql_text(row, 1));
    return SN_OK;
}

static sn_status find_head(sn_store *store, chain_head *head, sn_error *error)
{
    *head = (chain_head){0};
    return sql_query(store, "SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1", NULL, read_head, head,
                     error);
}

sn_status sn_store_append_audit(sn_store *store, const char *actor, const char *action, const char *target,
                                sn_status outcome, sn_error *error)
{
    char stamp[sizeof "2000-01-01T00:00:00Z"];
    chain_head head;
    sn_status status = sql_begin(store, error);

    if (status == SN_OK && (status = find_head(store, &head, error)) == SN_OK) {
        const sn_audit_entry entry = {head.seq + 1, stamp, actor, action, target, outcome};
        strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
        sn_audit_hash(head.hash, head.hash, &entry);
        status = sql_run(
            store,
            "INSERT INTO audit (seq, time, actor, action, target, status, hash) VALUES (?, ?, ?, ?, ?, ?, ?)",
            SQL_VALUES(SQL_INTEGER(entry.seq), stamp, actor, action, target, SQL_INTEGER(outcome), head.hash),
            error);
    }
    return sql_finish(store, status, error);
}

sn_status sn_store_read_audit(sn_store *store, json_t **out, int64_t first, sn_error *error)
{
    chain_head head;
    sn_status status = find_head(store, &head, error);

    *out = NULL;
    if (status != SN_OK)
        return status;
    if (!(*out =
              json_pack("{s[] s{sI ss}}", "entries", "head", "seq", (json_int_t)head.seq, "hash", head.hash)))
        return sn_fail_memory(error);
    return sql_query(
        store,
        "SELECT seq, time, actor, action, target, status, hash FROM audit WHERE seq BETWEEN ? AND ?"
        " ORDER BY seq LIMIT ?",
        SQL_VALUES(SQL_INTEGER(first), SQL_INTEGER(head.seq), SQL_INTEGER(SN_AUDIT_PAGE)), sql_append_object,
        json_object_get(*out, "entries"), error);
}
