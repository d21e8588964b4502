#include "server/front/request.h"

#include <inttypes.h>
#include <sodium.h>

#include "proto/codec.h"
#include "proto/openapi/openapi.h"
#include "server/front/headers.h"
#include "server/front/kserve.h"

static const sn_command_info *info_of(const sn_request *request)
{
    return sn_command_describe(request->route.command);
}

static sn_status make_room(sn_request *request, uint64_t size, sn_error *error)
{
    if (size <= info_of(request)->body_limit)
        return sn_charge_raise(&request->charge, sn_upload_receiving_cost(&request->upload, size), error);
    return sn_fail(error, SN_TOO_LARGE, "body_too_large", NULL,
                   "this route takes a body of at most %" PRIu64 " bytes", info_of(request)->body_limit);
}

/* A failure here changes nothing for the caller: the call is over. */
static void report(const sn_request *request, sn_status outcome)
{
    sn_outgoing message = {.kind = SN_MSG_REPORT, .command = request->route.command};
    sn_caller caller = request->caller;
    sn_error error;

    caller.status = outcome;
    (void)!sn_keeper_call(&request->front->keeper, &caller, message, NULL, &error);
    sodium_memzero(&caller, sizeof caller);
}

/* No reply may come from a state that a crash would undo, so without the checkpoint the reply is withheld. */
static sn_status settle(sn_request *request, sn_error *error)
{
    const sn_outgoing message = {.kind = SN_MSG_SETTLE, .command = request->route.command};
    sn_error cause;

    if (sn_keeper_call(&request->front->keeper, &request->caller, message, NULL, &cause) == SN_OK)
        return SN_OK;
    sn_message_clear(&request->reply);
    return sn_fail(error, cause.status, cause.code, NULL,
                   "the call ran, but its reply is withheld because the session could not be stored: %s",
                   cause.message);
}

static sn_status authorize(sn_request *request, sn_error *error)
{
    return sn_keeper_authorize(&request->front->keeper, &request->grant, &request->caller, error);
}

static sn_status check_role(const sn_request *request, sn_error *error)
{
    sn_status status = sn_command_admit(request->route.command, request->grant.grant.role, error);

    if (status == SN_FORBIDDEN)
        report(request, status);
    return status;
}

static sn_status check_token(sn_request *request, const char *token, sn_error *error)
{
    if (!token || strlen(token) >= SN_MAX_TOKEN || info_of(request)->roles & SN_ROLE_STRANGER)
        return sn_command_admit(request->route.command, SN_ROLE_STRANGER, error);
    memcpy(request->caller.token, token, strlen(token));
    memcpy(request->caller.session, request->route.id, strlen(request->route.id));
    memcpy(request->caller.item, request->route.item, strlen(request->route.item));
    sn_status status = authorize(request, error);
    if (status == SN_OK)
        status = sn_charge_begin(&request->charge, &request->front->accounts, &request->grant.grant, error);
    return status == SN_OK ? check_role(request, error) : status;
}

/* A deletion jumps the queue, so that it can end a call that would never return. */
static bool takes_turn(const sn_request *request)
{
    return sn_command_has_session(request->route.command) && request->route.command != SN_CMD_DELETE;
}

/* Another program's format, if the caller likes it at least as well as ours; else NULL. */
static const char *wanted_foreign_type(const char *accept)
{
    const char *type =
        sn_accept_weight(accept, SN_MEDIA_TINYMAIX) > sn_accept_weight(accept, SN_MEDIA_DARKNET)
            ? SN_MEDIA_TINYMAIX
            : SN_MEDIA_DARKNET;
    const double wanted = sn_accept_weight(accept, type);

    return wanted > 0 && wanted >= sn_accept_weight(accept, SN_MEDIA_SAFETENSORS) &&
                   wanted >= sn_accept_weight(accept, SN_MEDIA_JSON)
               ? type
               : NULL;
}

static void choose_encoding(sn_request *request, const sn_request_head *head)
{
    const sn_command command = request->route.command;
    const bool sends_darknet =
        command == SN_CMD_WEIGHTS_PUT && sn_is_media_type(head->content_type, SN_MEDIA_DARKNET);

    if (sends_darknet)
        request->foreign_type = SN_MEDIA_DARKNET;
    else if (command == SN_CMD_WEIGHTS_GET)
        request->foreign_type = wanted_foreign_type(head->accept);
    if (sends_darknet || info_of(request)->body == SN_BODY_FILE)
        request->upload.encoding = SN_ENCODING_FILE;
    else if (sn_is_media_type(head->content_type, SN_MEDIA_SAFETENSORS))
        request->upload.encoding = SN_ENCODING_SAFETENSORS;
}

sn_status sn_request_admit(sn_request *request, sn_front *front, const sn_request_head *head, sn_error *error)
{
    sn_status status;

    request->front = front;
    if ((status = sn_command_route(&request->route, head->method, head->path, error)) != SN_OK)
        return status;
    request->trace.record.route = (int)request->route.command;
    if ((status = check_token(request, head->token, error)) != SN_OK)
        return status;

    const sn_command_info *info = info_of(request);
    choose_encoding(request, head);
    if (sn_kserve_serves(request->route.command) && (status = sn_kserve_admit(request, head, error)) != SN_OK)
        return status;
    if ((status = make_room(request, head->length, error)) != SN_OK ||
        (status = sn_upload_expect(&request->upload, head->length, error)) != SN_OK || !takes_turn(request))
        return status;

    status = sn_visit_begin(&request->visit, &front->links, request->route.id, request->grant.grant.role,
                            info->answerer == SN_BY_WORKER, error);
    if (request->visit.slot.line && head->length <= SN_SLOT_SIZE)
        request->upload.slot = &request->visit.slot;
    return status;
}

const char *sn_request_key(const sn_request *request)
{
    return request->charge.account ? request->grant.grant.key : NULL;
}

sn_status sn_request_receive(sn_request *request, sn_bytes piece, sn_error *error)
{
    sn_status status = make_room(request, request->upload.size + piece.size, error);

    return status == SN_OK ? sn_upload_append(&request->upload, piece, error) : status;
}

static sn_status call_worker(sn_request *request, sn_outgoing message, sn_error *error)
{
    /* The token may have been revoked while the body came, or while the call waited. */
    sn_status status =
        sn_grant_is_current(&request->front->keeper, &request->grant) ? SN_OK : authorize(request, error);

    if (status != SN_OK)
        return status;
    status = sn_visit_call(&request->visit, &request->caller, message, &request->reply, error);

    /* Read as a byte, since a worker may send any. */
    sn_bytes outcome = request->reply.note;
    if (status == SN_OK && outcome.size == sizeof(sn_outcome) &&
        outcome.data[offsetof(sn_outcome, wants_checkpoint)])
        status = settle(request, error);
    if (info_of(request)->audited || status == SN_FORBIDDEN)
        report(request, status);
    return status;
}

static sn_status answer_ready(sn_request *request, sn_error *error)
{
    const sn_status status = sn_readiness_check(&request->front->readiness, &request->front->keeper, error);

    if (status != SN_OK)
        return status;
    request->reply.body.fields = json_pack("{ss}", "status", "ready");
    return request->reply.body.fields ? SN_OK : sn_fail_memory(error);
}

static sn_status forward(sn_request *request, const sn_body *body, sn_error *error)
{
    sn_outgoing message = {.kind = SN_MSG_COMMAND,
                           .command = sn_kserve_native_command(request->route.command),
                           .body = body,
                           .file = &request->upload.file};

    switch (info_of(request)->answerer) {
    case SN_BY_FRONT:
        if (request->route.command == SN_CMD_READY)
            return answer_ready(request, error);
        if (request->route.command == SN_CMD_OPENAPI)
            return sn_openapi_document(&request->reply.body.fields, error);
        request->reply.body.fields = json_pack("{ss}", "status", "ok");
        return request->reply.body.fields ? SN_OK : sn_fail_memory(error);
    case SN_BY_KEEPER:
        return sn_keeper_call(&request->front->keeper, &request->caller, message, &request->reply, error);
    default:
        return call_worker(request, message, error);
    }
}

static sn_status forward_in_turn(sn_request *request, const sn_body *body, sn_error *error)
{
    sn_status status = sn_visit_take_turn(&request->visit, error);

    if (status != SN_OK)
        return status;
    status = forward(request, body, error);
    sn_visit_pass_turn(&request->visit);
    return status;
}

static sn_status refuse_field(const sn_body *body, const char *name, sn_error *error)
{
    return json_object_get(body->fields, name)
               ? sn_fail(error, SN_INVALID, "unknown_field", name, "unknown field \"%s\"", name)
               : SN_OK;
}

/* A caller may not send the fields that are the front's alone. */
static sn_status decode(sn_request *request, sn_body *body, sn_error *error)
{
    const sn_command command = request->route.command;

    if (sn_kserve_infers(command))
        return sn_kserve_read(request, body, error);
    sn_status status = sn_upload_decode(&request->upload, body, command, error);
    if (status == SN_OK && command == SN_CMD_PREDICT)
        status = refuse_field(body, SN_OUTPUTS_FIELD, error);
    return status == SN_OK ? refuse_field(body, SN_MEDIA_FIELD, error) : status;
}

/* Tells the worker what the headers said, in a field that is the front's alone. */
static sn_status name_media_type(const sn_request *request, sn_body *body, sn_error *error)
{
    if (!request->foreign_type)
        return SN_OK;
    if (!body->fields)
        body->fields = json_object();
    return json_object_set_new(body->fields, SN_MEDIA_FIELD, json_string(request->foreign_type)) == 0
               ? SN_OK
               : sn_fail_memory(error);
}

sn_status sn_request_run(sn_request *request, sn_error *error)
{
    sn_body body = {0};
    uint64_t cost;
    sn_status status;

    if ((status = sn_upload_finish(&request->upload, &cost, error)) != SN_OK ||
        (status = sn_charge_raise(&request->charge, cost, error)) != SN_OK)
        return status;
    if ((status = decode(request, &body, error)) == SN_OK &&
        (status = name_media_type(request, &body, error)) == SN_OK)
        status = (takes_turn(request) ? forward_in_turn : forward)(request, &body, error);
    if (status == SN_OK && sn_kserve_serves(request->route.command))
        status = sn_kserve_answer(request, error);
    sn_body_clear(&body);
    return status;
}

void sn_request_clear(sn_request *request)
{
    sn_message_clear(&request->reply);
    sn_upload_free(&request->upload);
    sn_visit_end(&request->visit);
    sn_charge_end(&request->charge);
    sodium_memzero(&request->caller, sizeof request->caller);
}
