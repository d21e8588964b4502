/* What concerns the whole daemon: its description, its keys and its audit log. */
#include <stdlib.h>

#include "proto/fields.h"
#include "server/keeper/handlers.h"

static sn_status reply_with_public_keys(sn_keeper_request *call, sn_error *error)
{
    const sn_public_keys keys = call->keeper->keys->current(call->keeper->keys);
    char recipient[SN_AGE_RECIPIENT_TEXT_SIZE], signer[SN_SIGNER_TEXT_SIZE];

    sn_age_recipient_format(recipient, &keys.recipient);
    sn_signer_format(signer, &keys.signer);
    return sn_reply_with(call, json_pack("{ss ss}", "recipient", recipient, "signer", signer), error);
}

sn_status sn_show_info(sn_keeper_request *call, sn_error *error)
{
    const sn_keeper *keeper = call->keeper;
    const sn_options *options = keeper->options;
    const sn_worker_kind *workers = &keeper->sessions.workers;
    const sn_session_record own = {.memory_quota = (size_t)call->access.who.quota.memory};
    const sn_status status = reply_with_public_keys(call, error);

    if (status != SN_OK)
        return status;
    /* clang-format off */
    json_t *rest = json_pack("{ss ss ss s{si sI si si si sI sI sI sI si si si}}",
        "version", SN_VERSION,
        "backend", workers->setup.backend,
        "sandbox", keeper->sandbox_is_whole ? "full" : "weak",
        "limits",
            "threads", workers->setup.threads,
            "session_memory", (json_int_t)sn_worker_memory(workers, &own),
            "live_sessions", options->upkeep.live_sessions,
            "session_tokens", SN_MAX_SESSION_TOKENS,
            "connections", options->front.connections,
            "body_memory", (json_int_t)options->front.body_memory,
            "control_body", (json_int_t)SN_MAX_CONTROL_BODY,
            "rows_body", (json_int_t)SN_MAX_ROWS_BODY,
            "model_body", (json_int_t)SN_MAX_MODEL_BODY,
            "json_depth", SN_MAX_JSON_DEPTH,
            "request_seconds", options->front.request_seconds,
            "idle_seconds", options->upkeep.idle_seconds);
    /* clang-format on */
    return json_object_update_new(call->body.fields, rest) == 0 ? SN_OK : sn_fail_memory(error);
}

sn_status sn_rotate_keys(sn_keeper_request *call, sn_error *error)
{
    const sn_status status = call->keeper->keys->rotate(call->keeper->keys, error);
    sn_error cause;

    if (status != SN_OK)
        return status;
    if (sn_datasets_rewrap(&call->keeper->datasets, &cause) != SN_OK)
        return sn_fail(
            error, SN_INTERNAL, "rotation_unfinished", NULL,
            "the keys are new, but some datasets need the old ones until the next rotation or start: %s",
            cause.message);
    return reply_with_public_keys(call, error);
}

sn_status sn_read_audit(sn_keeper_request *call, sn_error *error)
{
    const char *seq = call->item;

    if (seq[strspn(seq, "0123456789")])
        return sn_fail(error, SN_INVALID, "invalid_value", "seq", "the path must end in an entry's number");
    return sn_store_read_audit(call->keeper->store, &call->body.fields, strtoll(seq, NULL, 10), error);
}
