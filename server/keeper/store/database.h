/* Running SQL, for the store's own files. Values only ever travel as parameters. */
#ifndef SN_KEEPER_STORE_DATABASE_H
#define SN_KEEPER_STORE_DATABASE_H

#include <sqlite3.h>

#include "server/keeper/store/store.h"

#define SQL_NOW "strftime('%Y-%m-%dT%H:%M:%SZ')"

/* The values of a statement's parameters, in order. NULL is SQL's NULL. */
enum { SQL_MAX_VALUES = 8 };
#define SQL_VALUES(...) ((const char *const[SQL_MAX_VALUES]){__VA_ARGS__})
/* An integer as such a value, until the end of the block. */
#define SQL_INTEGER(value) sql_print_integer((char[24]){0}, value)
const char *sql_print_integer(char text[24], int64_t value);
/* The same for a double. Keep it in a TEXT column if every bit counts, since SQLite's parser may lose one. */
#define SQL_REAL(value) sql_print_real((char[32]){0}, value)
const char *sql_print_real(char text[32], double value);
/* The same for JSON, in a buffer for the caller to free. Takes over `json`, which is NULL if memory ran out.
 */
SN_MUST_USE sn_status sql_print_json(sn_buffer *text, json_t *json, sn_error *error);

typedef sn_status sql_reader(void *out, sqlite3_stmt *row, sn_error *error);

/* Runs one statement, and gives each row of its result to `read`, which may be NULL. */
SN_MUST_USE sn_status sql_query(sn_store *store, const char *sql, const char *const *values, sql_reader *read,
                                void *out, sn_error *error);
SN_MUST_USE sn_status sql_run(sn_store *store, const char *sql, const char *const *values, sn_error *error);

/* Call sql_finish afterwards, whatever the result. It commits if `status` is SN_OK. Transactions may nest. */
SN_MUST_USE sn_status sql_begin(sn_store *store, sn_error *error);
SN_MUST_USE sn_status sql_finish(sn_store *store, sn_status status, sn_error *error);

/* "" for NULL. */
const char *sql_text(sqlite3_stmt *row, int column);
/* Of a number, or of SQL_REAL's text. 0 for NULL. */
double sql_real(sqlite3_stmt *row, int column);
/* Readers: of an int64_t, and of an object of the columns by name, which is appended to a JSON list. */
sql_reader sql_read_integer, sql_append_object;

#endif
