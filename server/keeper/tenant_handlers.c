/* API keys, and the further tokens of a session. */
#include "proto/fields.h"
#include "server/keeper/handlers.h"

#include "proto/ranges.h"

/* null, as a listing shows it, is no limit. */
static sn_status read_limit(int64_t *out, const json_t *quota, const char *name, int64_t most,
                            sn_error *error)
{
    return json_is_null(json_object_get(quota, name)) ? SN_OK
                                                      : sn_field_integer(out, quota, name, 1, most, error);
}

static sn_status read_quota(sn_quota *out, const json_t *fields, sn_error *error)
{
    json_t *quota = NULL;
    sn_status status = sn_field_object(&quota, fields, "quota", error);

    if (status != SN_OK)
        return status;
    if ((status = sn_fields_known(quota, SN_NAMES("sessions", "memory", "rate", "datasets", "dataset_bytes"),
                                  error)) != SN_OK ||
        (status = read_limit(&out->sessions, quota, "sessions", INT32_MAX, error)) != SN_OK ||
        (status = read_limit(&out->memory, quota, "memory", SN_MAX_QUOTA_BYTES, error)) != SN_OK ||
        (status = read_limit(&out->rate, quota, "rate", SN_MAX_QUOTA_RATE, error)) != SN_OK ||
        (status = read_limit(&out->datasets, quota, "datasets", INT32_MAX, error)) != SN_OK ||
        (status = read_limit(&out->dataset_bytes, quota, "dataset_bytes", SN_MAX_QUOTA_BYTES, error)) !=
            SN_OK)
        sn_error_within(error, "quota");
    return status;
}

sn_status sn_create_key(sn_keeper_request *call, sn_error *error)
{
    const json_t *fields = call->request.body.fields;
    const char *name = "";
    sn_quota quota = {0};
    sn_token_hash hash;
    sn_status status;

    if ((status = sn_fields_known(fields, SN_NAMES("name", "quota"), error)) != SN_OK ||
        (status = sn_fields_require(fields, SN_NAMES("name"), error)) != SN_OK ||
        (status = sn_field_string(&name, fields, "name", SN_MAX_TITLE, error)) != SN_OK ||
        (status = read_quota(&quota, fields, error)) != SN_OK)
        return status;
    if (!name[0])
        return sn_fail(error, SN_INVALID, "invalid_value", "name", "name must not be empty");
    sn_id_make(call->item);
    status = sn_reply_with_token(call, &hash, json_pack("{ss}", "name", name), error);
    return status == SN_OK ? sn_store_add_key(call->keeper->store, call->item, name, &quota, &hash, error)
                           : status;
}

sn_status sn_list_keys(sn_keeper_request *call, sn_error *error)
{
    json_t *list;
    const sn_status status = sn_reply_with_list(call, &list, "keys", error);

    return status == SN_OK ? sn_store_list_keys(call->keeper->store, list, error) : status;
}

sn_status sn_revoke_key(sn_keeper_request *call, sn_error *error)
{
    json_t *sessions = json_array();
    const sn_status status = sessions ? sn_store_delete_key(call->keeper->store, call->item, sessions, error)
                                      : sn_fail_memory(error);

    if (status == SN_OK)
        sn_invalidate_grants(call->keeper);
    for (size_t i = 0; status == SN_OK && i < json_array_size(sessions); i++)
        sn_sessions_evict(&call->keeper->sessions,
                          json_string_value(json_object_get(json_array_get(sessions, i), "id")));
    if (status == SN_OK) {
        sn_jobs_cancel(&call->keeper->jobs, call->item);
        sn_datasets_sweep(&call->keeper->datasets);
    }
    json_decref(sessions);
    return status;
}

sn_status sn_create_token(sn_keeper_request *call, sn_error *error)
{
    const char *const *scopes = SN_NAMES("predict", "train");
    const json_t *fields = call->request.body.fields;
    sn_token_hash hash;
    int scope = 0;
    sn_status status;

    if ((status = sn_fields_known(fields, SN_NAMES("scope"), error)) != SN_OK ||
        (status = sn_fields_require(fields, SN_NAMES("scope"), error)) != SN_OK ||
        (status = sn_field_enum(&scope, fields, "scope", scopes, error)) != SN_OK)
        return status;
    sn_id_make(call->item);
    if ((status = sn_reply_with_token(call, &hash, json_pack("{ss}", "scope", scopes[scope]), error)) ==
        SN_OK)
        status = sn_store_add_token(call->keeper->store, call->access.session.id, call->item, scopes[scope],
                                    &hash, error);
    return status;
}

sn_status sn_list_tokens(sn_keeper_request *call, sn_error *error)
{
    json_t *list;
    const sn_status status = sn_reply_with_list(call, &list, "tokens", error);

    return status == SN_OK ? sn_store_list_tokens(call->keeper->store, list, call->access.session.id, error)
                           : status;
}

sn_status sn_revoke_token(sn_keeper_request *call, sn_error *error)
{
    const sn_status status =
        sn_store_delete_token(call->keeper->store, call->access.session.id, call->item, error);

    if (status == SN_OK)
        sn_invalidate_grants(call->keeper);
    return status;
}
