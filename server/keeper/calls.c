#include "server/keeper/handlers.h"

#include <sodium.h>
#include <stdio.h>

#include "proto/fields.h"

typedef struct {
    sn_keeper_handler *handle;
    bool in_seat, takes_fields;
} route;

static const route routes[SN_CMD_COUNT] = {
    [SN_CMD_INFO] = {.handle = sn_show_info},
    [SN_CMD_METRICS] = {.handle = sn_show_metrics},
    [SN_CMD_ROTATE] = {.handle = sn_rotate_keys},
    [SN_CMD_AUDIT] = {.handle = sn_read_audit},
    [SN_CMD_AUDIT_FROM] = {.handle = sn_read_audit},
    [SN_CMD_PRIVACY] = {.handle = sn_plan_privacy, .takes_fields = true},
    [SN_CMD_LIST] = {.handle = sn_list_sessions},
    [SN_CMD_CREATE] = {.handle = sn_create_session, .takes_fields = true},
    [SN_CMD_DELETE] = {.handle = sn_delete_session},
    [SN_CMD_MODEL_GET] = {.handle = sn_save_model, .in_seat = true},
    [SN_CMD_MODEL_PUT] = {.handle = sn_load_model, .in_seat = true},
    [SN_CMD_CHECKPOINT] = {.handle = sn_checkpoint_session, .in_seat = true},
    [SN_CMD_TOKEN_CREATE] = {.handle = sn_create_token, .takes_fields = true},
    [SN_CMD_TOKEN_LIST] = {.handle = sn_list_tokens},
    [SN_CMD_TOKEN_REVOKE] = {.handle = sn_revoke_token},
    [SN_CMD_KEY_CREATE] = {.handle = sn_create_key, .takes_fields = true},
    [SN_CMD_KEY_LIST] = {.handle = sn_list_keys},
    [SN_CMD_KEY_REVOKE] = {.handle = sn_revoke_key},
    [SN_CMD_DATASET_CREATE] = {.handle = sn_create_dataset, .takes_fields = true},
    [SN_CMD_DATASET_LIST] = {.handle = sn_list_datasets},
    [SN_CMD_DATASET_SHOW] = {.handle = sn_show_dataset},
    [SN_CMD_DATASET_DELETE] = {.handle = sn_delete_dataset},
    [SN_CMD_DATASET_APPEND] = {.handle = sn_append_rows, .takes_fields = true},
    [SN_CMD_DATASET_CLOSE] = {.handle = sn_close_dataset},
    [SN_CMD_DATASET_READERS] = {.handle = sn_set_readers, .takes_fields = true},
    [SN_CMD_DATASET_JOBS] = {.handle = sn_list_dataset_jobs},
    [SN_CMD_JOB_CREATE] = {.handle = sn_create_job, .takes_fields = true},
    [SN_CMD_JOB_LIST] = {.handle = sn_list_jobs},
    [SN_CMD_JOB_SHOW] = {.handle = sn_show_job},
    [SN_CMD_JOB_CANCEL] = {.handle = sn_cancel_job},
    [SN_CMD_CONTRIBUTION] = {.handle = sn_make_contribution, .in_seat = true},
    [SN_CMD_CONTRIBUTION_ADD] = {.handle = sn_add_contribution, .in_seat = true},
    [SN_CMD_AVERAGE] = {.handle = sn_average_round, .in_seat = true},
};

sn_status sn_reply_with(sn_keeper_request *call, json_t *fields, sn_error *error)
{
    json_decref(call->body.fields);
    call->body.fields = fields;
    return fields ? SN_OK : sn_fail_memory(error);
}

sn_status sn_reply_with_list(sn_keeper_request *call, json_t **list, const char *name, sn_error *error)
{
    const sn_status status = sn_reply_with(call, json_pack("{s[]}", name), error);

    *list = json_object_get(call->body.fields, name);
    return status;
}

sn_status sn_reply_with_token(sn_keeper_request *call, sn_token_hash *hash, json_t *fields, sn_error *error)
{
    char token[SN_MAX_TOKEN];

    sn_token_make(token, hash);
    sn_status status = sn_reply_with(call, json_pack("{ss ss}", "id", call->item, "token", token), error);
    sodium_memzero(token, sizeof token);
    if (status == SN_OK && json_object_update(call->body.fields, fields) != 0)
        status = sn_fail_memory(error);
    json_decref(fields);
    return status;
}

void sn_invalidate_grants(sn_keeper *keeper)
{
    atomic_fetch_add(&((sn_board *)keeper->board.data)->revocations, 1);
}

static sn_status in_seat(sn_keeper_request *call, sn_keeper_handler *handle, sn_error *error)
{
    sn_status status = sn_sessions_enter(&call->keeper->sessions, &call->seat, &call->access.session, error);

    return status == SN_OK ? sn_seat_leave(call->seat, handle(call, error), error) : status;
}

static sn_status check_no_job(sn_keeper_request *call, sn_error *error)
{
    return sn_store_check_no_job(call->keeper->store, call->access.session.id, error);
}

static sn_status handle_unless_working(sn_keeper_request *call, sn_error *error)
{
    const sn_status status = check_no_job(call, error);

    return status == SN_OK ? routes[call->request.command].handle(call, error) : status;
}

/* Only the answer in the seat is certain, but a job may hold the seat for the length of a checkpoint. */
static sn_status in_idle_seat(sn_keeper_request *call, sn_error *error)
{
    const sn_status status = check_no_job(call, error);

    return status == SN_OK ? in_seat(call, handle_unless_working, error) : status;
}

static void audit(sn_keeper_request *call, const char *action, sn_status outcome, bool always)
{
    const char *session = call->access.session.id;
    const char *item = always ? call->item : ""; /* or a caller could make each refusal a new one */
    char target[2 * SN_MAX_ID];

    snprintf(target, sizeof target, "%s%s%s", session, session[0] && item[0] ? "/" : "", item);
    (always ? sn_audit : sn_audit_sparingly)(&call->keeper->auditor, &call->access.who, action, target,
                                             outcome);
}

static void audit_command(sn_keeper_request *call, sn_status outcome)
{
    const sn_command_info *info = sn_command_describe(call->request.command);

    if (info->audited || outcome == SN_FORBIDDEN)
        audit(call, info->name, outcome, outcome == SN_OK);
}

static sn_status run_command(sn_keeper_request *call, sn_error *error)
{
    const sn_command command = call->request.command;
    const bool names_session = call->access.session.id[0] != '\0';

    if (!routes[command].handle || sn_command_has_session(command) != names_session)
        return sn_fail_message(error);
    sn_status status = sn_command_admit(command, call->access.who.role, error);
    if (status == SN_OK && !routes[command].takes_fields)
        status = sn_fields_known(call->request.body.fields, SN_NAMES(NULL), error);
    if (status == SN_OK)
        status = routes[command].in_seat ? in_idle_seat(call, error) : routes[command].handle(call, error);
    audit_command(call, status);
    return status;
}

/* The front may tell of a refusal, or of what a worker did, but not claim that the keeper has done something.
 */
static sn_status take_report(sn_keeper_request *call, sn_status outcome, sn_error *error)
{
    const bool is_status = outcome == SN_OK || (outcome >= SN_INVALID && outcome <= SN_UNAVAILABLE);

    if (!is_status || (outcome == SN_OK && routes[call->request.command].handle))
        return sn_fail_message(error);
    audit_command(call, outcome);
    return SN_OK;
}

static sn_status identify(sn_keeper_request *call, sn_status *reported, sn_error *error)
{
    static const char id_characters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
    sn_caller caller = {0};
    sn_status status = sn_message_note(&caller, sizeof caller, &call->request, error);

    caller.token[sizeof caller.token - 1] = caller.session[sizeof caller.session - 1] = '\0';
    caller.item[sizeof caller.item - 1] = '\0';
    memcpy(call->item, caller.item, strspn(caller.item, id_characters));
    *reported = caller.status;
    if (status == SN_OK)
        status = sn_authorize(&call->access, call->keeper->store, &caller, error);
    sodium_memzero(&caller, sizeof caller);
    return status;
}

static sn_status dispatch(sn_keeper_request *call, sn_error *error)
{
    sn_status reported, status = identify(call, &reported, error);

    if (status != SN_OK)
        return status;
    switch (call->request.kind) {
    case SN_MSG_AUTHORIZE:
        if (call->access.session.id[0] && call->access.who.token[0])
            audit(call, "connect", SN_OK, false);
        return SN_OK;
    case SN_MSG_CONNECT:
        if ((status = in_seat(call, sn_connect_worker, error)) == SN_OK)
            audit(call, "connect", SN_OK, false);
        return status;
    case SN_MSG_SETTLE:
        return in_seat(call, sn_settle_session, error);
    case SN_MSG_COMMAND:
        return run_command(call, error);
    case SN_MSG_REPORT:
        return take_report(call, reported, error);
    default:
        return sn_fail_message(error);
    }
}

void sn_keeper_serve(void *keeper, int fd)
{
    sn_channel front = {.fd = fd};
    sn_keeper_request call = {.keeper = keeper};
    sn_error error;

    sn_status status = sn_receive(&front, &call.request, &error);
    if (status == SN_OK)
        status = (call.request.kind == SN_MSG_PROBE ? sn_answer_probe : dispatch)(&call, &error);

    sn_grant grant = {.role = call.access.who.role, .rate = (uint32_t)call.access.who.quota.rate};
    memcpy(grant.key, call.access.who.key, sizeof grant.key);
    sn_outgoing reply = {.note = SN_NOTE(grant),
                         .body = &call.body,
                         .file = &call.file,
                         .socket = call.to_worker.fd,
                         .window = call.to_worker.window.fd};
    sn_answer(&front, status, reply, &error);
    sn_channel_close(&call.to_worker);
    sn_region_free(&call.file);
    sn_body_clear(&call.body);
    sn_message_clear(&call.request);
    sn_channel_close(&front);
}
