/* The routes of datasets. None of them gives a row, or anything that is computed from one. */
#include "server/keeper/handlers.h"

#include <stdio.h>

#include "proto/fields.h"
#include "proto/ranges.h"
#include "server/keeper/privacy/accountant.h"

enum { MAX_ABOUT = 256 << 10 };

static sn_status read_epsilon(double *out, const json_t *object, sn_error *error)
{
    return sn_field_number(out, object, "epsilon", SN_DP_MIN_EPSILON, SN_DP_MAX_EPSILON, error);
}

static sn_status read_budget(sn_budget *out, const json_t *fields, sn_error *error)
{
    json_t *budget = NULL;
    sn_status status = sn_field_object(&budget, fields, "budget", error);

    if (status != SN_OK || !budget)
        return status;
    if ((status = sn_fields_known(budget, SN_NAMES("epsilon", "delta"), error)) != SN_OK ||
        (status = sn_fields_require(budget, SN_NAMES("epsilon", "delta"), error)) != SN_OK ||
        (status = read_epsilon(&out->epsilon, budget, error)) != SN_OK ||
        (status = sn_field_number(&out->delta, budget, "delta", SN_DP_MIN_DELTA, SN_DP_MAX_DELTA, error)) !=
            SN_OK)
        sn_error_within(error, "budget");
    return status;
}

/* A key's id, or {key, epsilon}. It also takes an entry as a dataset shows it, so a list can be sent back. */
static sn_status read_reader(sn_dataset_reader *out, const json_t *value, const char *field, sn_error *error)
{
    double spent;
    sn_status status;

    *out = (sn_dataset_reader){0};
    if (!json_is_object(value))
        return sn_value_string(&out->key, value, field, SN_MAX_TOKEN, error);
    if ((status = sn_fields_known(value, SN_NAMES("key", "epsilon", "spent"), error)) != SN_OK ||
        (status = sn_fields_require(value, SN_NAMES("key"), error)) != SN_OK ||
        (status = sn_field_string(&out->key, value, "key", SN_MAX_TOKEN, error)) != SN_OK ||
        (status = sn_field_number(&spent, value, "spent", 0, SN_DP_MAX_EPSILON, error)) != SN_OK ||
        (!json_is_null(json_object_get(value, "epsilon")) &&
         (status = read_epsilon(&out->cap, value, error)) != SN_OK))
        sn_error_within(error, "%s", field);
    return status;
}

static sn_status add_reader(sn_dataset_readers *readers, const json_t *value, const char *owner,
                            sn_error *error)
{
    sn_dataset_reader *reader = &readers->items[readers->count];
    char field[32];

    snprintf(field, sizeof field, "readers[%zu]", readers->count);
    const sn_status status = read_reader(reader, value, field, error);
    if (status != SN_OK)
        return status;
    if (strcmp(reader->key, owner) == 0)
        return sn_fail(error, SN_INVALID, "invalid_value", field,
                       "%s is the dataset's owner, who may always train on it; leave it out", field);
    for (size_t i = 0; i < readers->count; i++)
        if (strcmp(readers->items[i].key, reader->key) == 0)
            return sn_fail(error, SN_INVALID, "invalid_value", field, "%s repeats readers[%zu]", field, i);
    readers->count++;
    return SN_OK;
}

static sn_status read_readers(sn_dataset_readers *out, const sn_keeper_request *call, sn_error *error)
{
    json_t *list = NULL;
    sn_status status = sn_field_list(&list, call->request.body.fields, "readers", 0, SN_MAX_READERS, error);

    out->count = 0;
    for (size_t i = 0; status == SN_OK && i < json_array_size(list); i++)
        status = add_reader(out, json_array_get(list, i), call->access.who.key, error);
    return status;
}

static sn_status read_about(sn_buffer *text, const json_t *fields, sn_error *error)
{
    json_t *about = NULL;
    const sn_status status = sn_field_object(&about, fields, "about", error);

    if (status != SN_OK || !about)
        return status;
    sn_json_append(text, about);
    if (text->size > MAX_ABOUT)
        return sn_fail(error, SN_TOO_LARGE, "too_large", "about",
                       "about takes %zu bytes as JSON, and may take %d", text->size, MAX_ABOUT);
    sn_buffer_append(text, "", 1);
    return sn_buffer_status(text, error);
}

static sn_status check_owner(const sn_keeper_request *call, sn_error *error)
{
    sn_dataset_record record;
    const sn_status status =
        sn_store_find_dataset(call->keeper->store, &record, call->item, call->access.who.key, error);

    if (status == SN_OK && strcmp(record.owner, call->access.who.key) != 0)
        return sn_fail(error, SN_FORBIDDEN, "forbidden", NULL,
                       "only the dataset's owner may do that; this key may show it and train on it");
    return status;
}

sn_status sn_show_dataset(sn_keeper_request *call, sn_error *error)
{
    json_t *list = json_array();
    sn_status status =
        list ? sn_store_list_datasets(call->keeper->store, list, call->item, call->access.who.key, error)
             : sn_fail_memory(error);

    if (status == SN_OK)
        status = json_array_size(list) ? sn_reply_with(call, json_incref(json_array_get(list, 0)), error)
                                       : sn_fail_no_dataset(error);
    json_decref(list);
    return status;
}

sn_status sn_list_datasets(sn_keeper_request *call, sn_error *error)
{
    json_t *list;
    const sn_status status = sn_reply_with_list(call, &list, "datasets", error);

    return status == SN_OK
               ? sn_store_list_datasets(call->keeper->store, list, NULL, call->access.who.key, error)
               : status;
}

sn_status sn_create_dataset(sn_keeper_request *call, sn_error *error)
{
    const json_t *fields = call->request.body.fields;
    const char *name = "";
    sn_buffer about = {0};
    sn_dataset_record record = {0};
    sn_dataset_readers readers;
    sn_status status;

    if ((status = sn_fields_known(fields, SN_NAMES("name", "about", "budget", "readers"), error)) != SN_OK ||
        (status = sn_field_string(&name, fields, "name", SN_MAX_TITLE, error)) != SN_OK ||
        (status = read_budget(&record.budget, fields, error)) != SN_OK ||
        (status = read_readers(&readers, call, error)) != SN_OK)
        return status;
    sn_id_make(call->item);
    memcpy(record.id, call->item, sizeof record.id);
    memcpy(record.owner, call->access.who.key, sizeof record.owner);
    if ((status = read_about(&about, fields, error)) == SN_OK)
        status = sn_dataset_create(&call->keeper->datasets, &record,
                                   (sn_dataset_label){name, (const char *)about.data}, &readers, error);
    sn_buffer_free(&about);
    return status == SN_OK ? sn_show_dataset(call, error) : status;
}

sn_status sn_append_rows(sn_keeper_request *call, sn_error *error)
{
    const sn_body *body = &call->request.body;
    int64_t expected = -1;
    uint64_t rows;
    sn_status status;

    if ((status = check_owner(call, error)) != SN_OK ||
        (status = sn_fields_known(body->fields, SN_NAMES("expect_rows"), error)) != SN_OK ||
        (status = sn_field_integer(&expected, body->fields, "expect_rows", 0, SN_MAX_DATASET_ROWS, error)) !=
            SN_OK ||
        (status = sn_dataset_append(&rows, &call->keeper->datasets, call->item, body, expected, error)) !=
            SN_OK)
        return status;
    return sn_reply_with(call, json_pack("{sI}", "rows", (json_int_t)rows), error);
}

sn_status sn_close_dataset(sn_keeper_request *call, sn_error *error)
{
    sn_status status;

    if ((status = check_owner(call, error)) != SN_OK ||
        (status = sn_store_close_dataset(call->keeper->store, call->item, error)) != SN_OK)
        return status;
    return sn_show_dataset(call, error);
}

sn_status sn_set_readers(sn_keeper_request *call, sn_error *error)
{
    const json_t *fields = call->request.body.fields;
    sn_dataset_readers readers;
    sn_status status;

    if ((status = check_owner(call, error)) != SN_OK ||
        (status = sn_fields_known(fields, SN_NAMES("readers"), error)) != SN_OK ||
        (status = sn_fields_require(fields, SN_NAMES("readers"), error)) != SN_OK ||
        (status = read_readers(&readers, call, error)) != SN_OK ||
        (status = sn_store_set_readers(call->keeper->store, call->item, &readers, error)) != SN_OK)
        return status;
    return sn_show_dataset(call, error);
}

sn_status sn_delete_dataset(sn_keeper_request *call, sn_error *error)
{
    sn_status status = check_owner(call, error);

    if (status == SN_OK && (status = sn_dataset_delete(&call->keeper->datasets, call->item, error)) == SN_OK)
        sn_jobs_cancel(&call->keeper->jobs, call->item);
    return status;
}
