/* What is counted for each lineage, which outlives every session: rows, and federated rounds. */
#include <inttypes.h>
#include <sodium.h>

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

sn_status sn_store_last_round(sn_store *store, int64_t *round, const char *lineage, sn_error *error)
{
    const sn_account_name account = sn_account_name_of(lineage);

    *round = 0;
    return sql_query(store, "SELECT round FROM rounds WHERE account = ?", SQL_VALUES(account.text),
                     sql_read_integer, round, error);
}

sn_status sn_store_claim_round(sn_store *store, const char *lineage, int64_t round, const sn_digest *tally,
                               sn_error *error)
{
    const sn_account_name account = sn_account_name_of(lineage);
    char tally_text[2 * sizeof tally->bytes + 1];
    int64_t claimed = 0;

    sodium_bin2hex(tally_text, sizeof tally_text, tally->bytes, sizeof tally->bytes);
    const sn_status status = sql_query(
        store,
        "INSERT INTO rounds (account, round, tally) VALUES (?, ?, ?) ON CONFLICT (account) DO UPDATE"
        " SET round = excluded.round, tally = excluded.tally"
        " WHERE excluded.round > round OR (excluded.round = round AND excluded.tally = tally) RETURNING 1",
        SQL_VALUES(account.text, SQL_INTEGER(round), tally_text), sql_read_integer, &claimed, error);
    if (status != SN_OK || claimed)
        return status;
    return sn_fail(error, SN_CONFLICT, "round_averaged", NULL,
                   "this daemon has averaged round %" PRId64
                   " of this model, or a later one; go on from the latest average",
                   round);
}
