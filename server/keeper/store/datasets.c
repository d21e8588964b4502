#include "server/keeper/store/datasets.h"

#include <inttypes.h>
#include <stdio.h>

#include "server/keeper/store/database.h"

/* The columns of read_record, with the entry of the reader ?2, from the datasets that ?2 may see. */
#define SELECT_VISIBLE(more)                                                                                 \
    "SELECT id, d.key, closed, rows, shape, dtype, truth_shape, truth_dtype, epsilon, delta, cap" more       \
    " FROM datasets d LEFT JOIN readers r ON r.dataset = id AND r.key = ?2"                                  \
    " WHERE (?2 IS NULL OR ?2 IN (d.key, r.key))"
#define SHOWN ", name, created, bytes, (SELECT max(spent) FROM jobs WHERE jobs.dataset = d.id)"
enum { COLUMN_NAME = 11, COLUMN_CREATED, COLUMN_BYTES, COLUMN_SPENT, COLUMN_ABOUT };

static const char *dtype_of(const sn_row_part *part)
{
    return part->rank ? sn_dtype_name(part->is_bytes ? SN_U8 : SN_F32) : NULL;
}

static bool read_part(sn_row_part *out, sqlite3_stmt *row, int column)
{
    json_t *shape = json_loads(sql_text(row, column), 0, NULL);
    size_t values = 1;
    bool is_sound = json_is_array(shape) && json_array_size(shape) <= SN_MAX_ROW_RANK;

    out->is_bytes = strcmp(sql_text(row, column + 1), sn_dtype_name(SN_U8)) == 0;
    for (out->rank = 0; is_sound && (size_t)out->rank < json_array_size(shape); out->rank++) {
        out->shape[out->rank] = (size_t)json_integer_value(json_array_get(shape, (size_t)out->rank));
        is_sound = sn_size_multiply(&values, values, out->shape[out->rank]) && values > 0 &&
                   values <= SN_MAX_ROW_VALUES;
    }
    json_decref(shape);
    return is_sound;
}

static sn_status read_record(void *out, sqlite3_stmt *row, sn_error *error)
{
    sn_dataset_record *record = out;

    *record = (sn_dataset_record){.closed = sqlite3_column_int(row, 2),
                                  .rows = (uint64_t)sqlite3_column_int64(row, 3),
                                  .budget = {sql_real(row, 8), sql_real(row, 9)},
                                  .cap = sql_real(row, 10)};
    snprintf(record->id, sizeof record->id, "%s", sql_text(row, 0));
    snprintf(record->owner, sizeof record->owner, "%s", sql_text(row, 1));
    if (!read_part(&record->layout.input, row, 4) || !read_part(&record->layout.truth, row, 6))
        return sn_fail(error, SN_INTERNAL, "store_failed", NULL, "the dataset's stored shape is damaged");
    return SN_OK;
}

sn_status sn_store_find_dataset(sn_store *store, sn_dataset_record *out, const char *id, const char *key,
                                sn_error *error)
{
    *out = (sn_dataset_record){0};
    const sn_status status =
        sql_query(store, SELECT_VISIBLE("") " AND id = ?1", SQL_VALUES(id, key), read_record, out, error);
    return status == SN_OK && !out->id[0] ? sn_fail_no_dataset(error) : status;
}

/* ---- As the API shows them ---- */

typedef struct {
    sn_store *store;
    const char *key;
    json_t *list;
} listing;

static json_t *shape_to_json(const sn_row_part *part)
{
    return part->rank ? json_loads(sn_shape_print(part->shape, part->rank).text, 0, NULL) : json_null();
}

static json_t *budget_to_json(sn_budget budget)
{
    return budget.epsilon > 0 ? json_pack("{sf sf}", "epsilon", budget.epsilon, "delta", budget.delta)
                              : json_null();
}

static sn_status append_reader(void *list, sqlite3_stmt *row, sn_error *error)
{
    const double cap = sql_real(row, 1);
    json_t *reader = json_pack("{ss so sf}", "key", sql_text(row, 0), "epsilon",
                               cap > 0 ? json_real(cap) : json_null(), "spent", sql_real(row, 2));

    return json_array_append_new(list, reader) == 0 ? SN_OK : sn_fail_memory(error);
}

static sn_status append_dataset(void *list, sqlite3_stmt *row, sn_error *error)
{
    sn_dataset_record record;
    const sn_row_layout *layout = &record.layout;
    const sn_status status = read_record(&record, row, error);

    if (status != SN_OK)
        return status;
    /* clang-format off */
    json_t *dataset = json_pack("{ss ss ss ss sb sI sI so ss? ss? so so sf}",
        "id", record.id,
        "name", sql_text(row, COLUMN_NAME),
        "created", sql_text(row, COLUMN_CREATED),
        "owner", record.owner,
        "closed", record.closed,
        "rows", (json_int_t)record.rows,
        "bytes", (json_int_t)sqlite3_column_int64(row, COLUMN_BYTES),
        "shape", shape_to_json(&layout->input),
        "dtype", dtype_of(&layout->input),
        "targets", layout->truth.rank ? "truth" : record.rows ? "labels" : NULL,
        "truth_shape", shape_to_json(&layout->truth),
        "budget", budget_to_json(record.budget),
        "spent", sql_real(row, COLUMN_SPENT));
    /* clang-format on */
    return json_array_append_new(list, dataset) == 0 ? SN_OK : sn_fail_memory(error);
}

static sn_status append_in_full(void *context, sqlite3_stmt *row, sn_error *error)
{
    const listing *to = context;
    const char *about = sql_text(row, COLUMN_ABOUT);
    const sn_status status = append_dataset(to->list, row, error);

    if (status != SN_OK)
        return status;
    json_t *dataset = json_array_get(to->list, json_array_size(to->list) - 1);
    if ((about[0] && json_object_set_new(dataset, "about", json_loads(about, 0, NULL)) != 0) ||
        json_object_set_new(dataset, "readers", json_array()) != 0)
        return sn_fail_memory(error);
    return sql_query(
        to->store,
        "SELECT key, cap, (SELECT max(key_spent) FROM jobs j WHERE j.dataset = ?1 AND j.key = r.key)"
        " FROM readers r WHERE dataset = ?1 AND ?2 IN (key, ?3) ORDER BY rowid",
        SQL_VALUES(sql_text(row, 0), to->key, sql_text(row, 1)), append_reader,
        json_object_get(dataset, "readers"), error);
}

sn_status sn_store_list_datasets(sn_store *store, json_t *list, const char *id, const char *key,
                                 sn_error *error)
{
    if (id)
        return sql_query(store, SELECT_VISIBLE(SHOWN ", about") " AND id = ?1", SQL_VALUES(id, key),
                         append_in_full, &(listing){store, key, list}, error);
    return sql_query(store, SELECT_VISIBLE(SHOWN) " ORDER BY d.key != ?2, d.rowid LIMIT ?1",
                     SQL_VALUES(SQL_INTEGER(SN_MAX_LISTED_DATASETS), key), append_dataset, list, error);
}

static sn_status set_about(void *fields, sqlite3_stmt *row, sn_error *error)
{
    return json_object_set_new(fields, "about", json_loads(sql_text(row, 0), 0, NULL)) == 0
               ? SN_OK
               : sn_fail_memory(error);
}

sn_status sn_store_read_about(sn_store *store, json_t *fields, const char *id, sn_error *error)
{
    return sql_query(store, "SELECT about FROM datasets WHERE id = ? AND about != ''", SQL_VALUES(id),
                     set_about, fields, error);
}

sn_status sn_store_list_filled_datasets(sn_store *store, json_t *list, sn_error *error)
{
    return sql_query(store, "SELECT id FROM datasets WHERE rows > 0", NULL, sql_append_object, list, error);
}

/* ---- Changes ---- */

static sn_status check_count_quota(sn_store *store, const char *key, sn_error *error)
{
    int64_t reached = -1;
    const sn_status status = sql_query(
        store,
        "SELECT iif((SELECT count(*) FROM datasets WHERE key = ?1) >= most, most, 0) FROM"
        " (SELECT min(iif(max_datasets > 0, max_datasets, 0 + ?2), 0 + ?2) AS most FROM keys WHERE id = ?1)",
        SQL_VALUES(key, SQL_INTEGER(SN_MAX_OWNED_DATASETS)), sql_read_integer, &reached, error);

    if (status == SN_OK && reached < 0)
        return sn_fail(error, SN_UNAUTHORIZED, "unauthorized", NULL, "the API key has been revoked");
    if (status == SN_OK && reached > 0)
        return sn_fail(error, SN_TOO_MANY, "dataset_quota", NULL,
                       "this API key may own %" PRId64 " datasets, and it has them all; delete one", reached);
    return status;
}

sn_status sn_store_add_dataset(sn_store *store, const sn_dataset_record *record, sn_dataset_label label,
                               const sn_wrapped_key *key, const sn_dataset_readers *readers, sn_error *error)
{
    sn_status status = sql_begin(store, error);

    if (status == SN_OK)
        status = check_count_quota(store, record->owner, error);
    if (status == SN_OK)
        status = sql_run(
            store,
            "INSERT INTO datasets (id, key, name, about, epsilon, delta, wrapped_key, recipient, created)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, " SQL_NOW ")",
            SQL_VALUES(record->id, record->owner, label.name, label.about, SQL_REAL(record->budget.epsilon),
                       SQL_REAL(record->budget.delta), key->hex, key->recipient),
            error);
    if (status == SN_OK)
        status = sn_store_set_readers(store, record->id, readers, error);
    return sql_finish(store, status, error);
}

static sn_status add_reader(sn_store *store, const char *id, const sn_dataset_reader *reader, size_t place,
                            sn_error *error)
{
    int64_t added = 0;
    const sn_status status =
        sql_query(store,
                  "INSERT INTO readers (dataset, key, cap)"
                  " SELECT ?, id, ? FROM keys WHERE id = ? AND role IN ('key', 'admin') RETURNING 1",
                  SQL_VALUES(id, SQL_REAL(reader->cap), reader->key), sql_read_integer, &added, error);
    char field[32];

    if (status != SN_OK || added)
        return status;
    snprintf(field, sizeof field, "readers[%zu]", place);
    return sn_fail(error, SN_INVALID, "no_such_key", field,
                   "%s is not the id of an API key; give the id that came with the key, not its token",
                   field);
}

sn_status sn_store_set_readers(sn_store *store, const char *id, const sn_dataset_readers *readers,
                               sn_error *error)
{
    sn_dataset_record record;
    sn_status status = sql_begin(store, error);

    if (status == SN_OK)
        status = sn_store_find_dataset(store, &record, id, NULL, error);
    if (status == SN_OK && readers->count > 0 && record.budget.epsilon == 0)
        status = sn_fail(error, SN_INVALID, "needs_budget", "readers",
                         "readers need a budget, or they could train a model that gives the rows away; "
                         "create the dataset with one");
    if (status == SN_OK)
        status = sql_run(store, "DELETE FROM readers WHERE dataset = ?", SQL_VALUES(id), error);
    for (size_t i = 0; status == SN_OK && i < readers->count; i++)
        status = add_reader(store, id, &readers->items[i], i, error);
    return sql_finish(store, status, error);
}

sn_status sn_store_close_dataset(sn_store *store, const char *id, sn_error *error)
{
    int64_t rows = -1;
    const sn_status status =
        sql_query(store, "UPDATE datasets SET closed = rows > 0 WHERE id = ? RETURNING rows", SQL_VALUES(id),
                  sql_read_integer, &rows, error);

    if (status == SN_OK && rows < 0)
        return sn_fail_no_dataset(error);
    if (status == SN_OK && rows == 0)
        return sn_fail(error, SN_CONFLICT, "dataset_empty", NULL,
                       "the dataset has no rows; append some first");
    return status;
}

sn_status sn_store_delete_dataset(sn_store *store, const char *id, sn_error *error)
{
    return sql_run(store, "DELETE FROM datasets WHERE id = ?", SQL_VALUES(id), error);
}

static sn_status check_room(void *needed, sqlite3_stmt *row, sn_error *error)
{
    const int64_t quota = sqlite3_column_int64(row, 0);
    const int64_t total = sqlite3_column_int64(row, 1) + *(const int64_t *)needed;

    if (total <= quota)
        return SN_OK;
    return sn_fail(error, SN_TOO_MANY, "dataset_quota", NULL,
                   "with these rows this API key's datasets would take %" PRId64
                   " bytes, and its quota is %" PRId64 "; delete a dataset, or send pixels as U8",
                   total, quota);
}

sn_status sn_store_check_growth(sn_store *store, const sn_dataset_record *grown, sn_error *error)
{
    int64_t bytes = (int64_t)sn_row_file_size(&grown->layout, grown->rows);
    sn_dataset_record now;
    const sn_status status = sn_store_find_dataset(store, &now, grown->id, NULL, error);

    if (status != SN_OK)
        return status;
    if (now.closed)
        return sn_fail_dataset_closed(error);
    return sql_query(store,
                     "SELECT max_dataset_bytes, (SELECT sum(bytes) FROM datasets WHERE key = ?1 AND id != ?2)"
                     " FROM keys WHERE id = ?1 AND max_dataset_bytes > 0",
                     SQL_VALUES(now.owner, now.id), check_room, &bytes, error);
}

sn_status sn_store_grow_dataset(sn_store *store, const sn_dataset_record *grown, sn_error *error)
{
    const sn_row_part *input = &grown->layout.input, *truth = &grown->layout.truth;
    const sn_shape_text shape = sn_shape_print(input->shape, input->rank);
    const sn_shape_text truth_shape = sn_shape_print(truth->shape, truth->rank);
    sn_status status = sql_begin(store, error);

    if (status == SN_OK)
        status = sn_store_check_growth(store, grown, error);
    if (status == SN_OK)
        status =
            sql_run(store,
                    "UPDATE datasets SET rows = ?, bytes = ?, shape = ?, dtype = ?, truth_shape = ?,"
                    " truth_dtype = ? WHERE id = ?",
                    SQL_VALUES(SQL_INTEGER((int64_t)grown->rows),
                               SQL_INTEGER((int64_t)sn_row_file_size(&grown->layout, grown->rows)),
                               shape.text, dtype_of(input), truth_shape.text, dtype_of(truth), grown->id),
                    error);
    return sql_finish(store, status, error);
}

/* ---- Their keys ---- */

static sn_status read_wrapped_key(void *out, sqlite3_stmt *row, sn_error *error)
{
    sn_wrapped_key *key = out;

    (void)error;
    snprintf(key->hex, sizeof key->hex, "%s", sql_text(row, 0));
    snprintf(key->recipient, sizeof key->recipient, "%s", sql_text(row, 1));
    return SN_OK;
}

sn_status sn_store_get_dataset_key(sn_store *store, sn_wrapped_key *out, const char *id, sn_error *error)
{
    *out = (sn_wrapped_key){0};
    const sn_status status = sql_query(store, "SELECT wrapped_key, recipient FROM datasets WHERE id = ?",
                                       SQL_VALUES(id), read_wrapped_key, out, error);
    return status == SN_OK && !out->hex[0] ? sn_fail_no_dataset(error) : status;
}

sn_status sn_store_set_dataset_key(sn_store *store, const char *id, const sn_wrapped_key *key,
                                   sn_error *error)
{
    return sql_run(store, "UPDATE datasets SET wrapped_key = ?, recipient = ? WHERE id = ?",
                   SQL_VALUES(key->hex, key->recipient, id), error);
}

sn_status sn_store_list_stale_keys(sn_store *store, json_t *list, const char *recipient, sn_error *error)
{
    return sql_query(store, "SELECT id FROM datasets WHERE recipient != ?", SQL_VALUES(recipient),
                     sql_append_object, list, error);
}
