/* What is counted for each lineage, which outlives every session: rows, and federated rounds. */
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>

#include "server/keeper/store/database.h"

sn_account_name sn_account_name_of(const char *lineage)
{
    uint8_t digest[crypto_generichash_BYTES];
    sn_account_name name;

    crypto_generichash(digest, sizeof digest, (const uint8_t *)lineage, strlen(lineage), NULL, 0);
    sodium_bin2hex(name.text, sizeof name.text, digest, sizeof digest);
    return name;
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

static sn_status read_round(void *out, sqlite3_stmt *row, sn_error *error)
{
    sn_round *round = out;

    snprintf(round->tally, sizeof round->tally, "%s", sql_text(row, 1));
    return sql_read_integer(&round->number, row, error);
}

sn_status sn_store_last_round(sn_store *store, sn_round *out, const char *lineage, sn_error *error)
{
    const sn_account_name account = sn_account_name_of(lineage);

    *out = (sn_round){0};
    return sql_query(store, "SELECT round, tally FROM rounds WHERE account = ?", SQL_VALUES(account.text),
                     read_round, out, error);
}

sn_status sn_store_check_round(sn_store *store, sn_round *last, const char *lineage, const sn_round *round,
                               sn_error *error)
{
    const sn_status status = sn_store_last_round(store, last, lineage, error);

    if (status != SN_OK || round->number > last->number ||
        (round->number == last->number && strcmp(round->tally, last->tally) == 0))
        return status;
    return sn_fail(error, SN_CONFLICT, "round_averaged", NULL,
                   "this daemon has averaged round %" PRId64
                   " of this model, or a later one; go on from the latest average",
                   round->number);
}

sn_status sn_store_claim_round(sn_store *store, sn_round *last, const char *lineage, const sn_round *round,
                               sn_error *error)
{
    const sn_account_name account = sn_account_name_of(lineage);
    sn_status status = sql_begin(store, error);

    if (status == SN_OK && (status = sn_store_check_round(store, last, lineage, round, error)) == SN_OK)
        status = sql_run(store, "INSERT OR REPLACE INTO rounds (account, round, tally) VALUES (?, ?, ?)",
                         SQL_VALUES(account.text, SQL_INTEGER(round->number), round->tally), error);
    return sql_finish(store, status, error);
}

sn_status sn_store_release_round(sn_store *store, const sn_round *last, const char *lineage,
                                 const sn_round *round, sn_error *error)
{
    const sn_account_name account = sn_account_name_of(lineage);

    return sql_run(store, "UPDATE rounds SET round = ?, tally = ? WHERE account = ? AND tally = ?",
                   SQL_VALUES(SQL_INTEGER(last->number), last->tally, account.text, round->tally), error);
}

sn_status sn_store_has_tally(sn_store *store, bool *out, const char *tally, sn_error *error)
{
    int64_t found = 0;
    const sn_status status = sql_query(store, "SELECT 1 FROM rounds WHERE tally = ? AND round > 0",
                                       SQL_VALUES(tally), sql_read_integer, &found, error);

    *out = found != 0;
    return status;
}
