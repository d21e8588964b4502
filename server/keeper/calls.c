#include "server/keeper/calls.h"

#include <sodium.h>

#include "proto/fields.h"
#include "server/keeper/sealing.h"
#include "server/keeper/tokens.h"

enum { ID_DIGITS = 24 };

typedef struct {
    sn_message request;
    sn_keeper *keeper;
    sn_access access;
    /* The parts of the reply. */
    sn_body body;
    sn_region file;
    sn_channel to_worker;
} call;

static sn_status reply_with(call *self, json_t *fields, sn_error *error)
{
    self->body.fields = fields;
    return fields ? SN_OK : sn_fail_memory(error);
}

/* Call it once the store has changed, and before replying. */
static void invalidate_grants(sn_keeper *keeper)
{
    atomic_fetch_add(&((sn_board *)keeper->board.data)->revocations, 1);
}

static sn_status show_info(call *self, sn_error *error)
{
    const sn_worker_setup *setup = &self->keeper->sessions.workers.setup;
    char recipient[SN_AGE_RECIPIENT_TEXT_SIZE], signer[SN_SIGNER_TEXT_SIZE];

    sn_age_recipient_format(recipient, &self->keeper->keys->recipient);
    sn_signer_format(signer, &self->keeper->keys->signer);
    /* clang-format off */
    json_t *info = json_pack("{ss ss ss ss s{si sI si si sI sI sI si}}",
        "version", SN_VERSION, "recipient", recipient, "signer", signer, "backend", setup->backend,
        "limits",
            "threads", setup->threads,
            "session_memory", (json_int_t)setup->memory_limit,
            "live_sessions", SN_MAX_WORKERS,
            "connections", SN_MAX_CONNECTIONS,
            "control_body", (json_int_t)SN_MAX_CONTROL_BODY,
            "rows_body", (json_int_t)SN_MAX_ROWS_BODY,
            "model_body", (json_int_t)SN_MAX_MODEL_BODY,
            "json_depth", SN_MAX_JSON_DEPTH);
    /* clang-format on */
    return reply_with(self, info, error);
}

static sn_status list_sessions(call *self, sn_error *error)
{
    sn_status status = reply_with(self, json_pack("{s[]}", "sessions"), error);

    if (status != SN_OK)
        return status;
    return sn_store_list_sessions(self->keeper->store, json_object_get(self->body.fields, "sessions"),
                                  self->access.who.key, error);
}

static sn_status end_session(sn_keeper *keeper, const char *id, sn_error *error)
{
    sn_status status = sn_store_delete_session(keeper->store, id, error);

    if (status == SN_OK) {
        invalidate_grants(keeper);
        sn_sessions_evict(&keeper->sessions, id);
    }
    return status;
}

static sn_status delete_session(call *self, sn_error *error)
{
    return end_session(self->keeper, self->access.session.id, error);
}

/* Records a session whose worker has accepted it. Takes over the worker. */
static sn_status admit_session(call *self, const sn_session_record *record, sn_worker *worker,
                               json_t *warnings, sn_error *error)
{
    char token[SN_MAX_TOKEN];
    sn_token_hash hash;
    sn_seat *seat = NULL;
    sn_error ignored;

    sn_token_make(token, &hash);
    json_t *reply = json_pack("{ss ss sO*}", "id", record->id, "token", token, "warnings", warnings);
    sodium_memzero(token, sizeof token);
    sn_status status = reply_with(self, reply, error);
    if (status == SN_OK &&
        (status = sn_store_add_session(self->keeper->store, record, &hash, error)) == SN_OK &&
        (status = sn_sessions_enter(&self->keeper->sessions, &seat, record, error)) != SN_OK)
        end_session(self->keeper, record->id, &ignored);
    if (status != SN_OK) {
        sn_worker_stop(worker);
        return status;
    }
    sn_seat_replace_worker(seat, worker);
    return sn_seat_leave(seat, SN_OK, error);
}

static sn_status create_session(call *self, sn_error *error)
{
    const json_t *policy = json_object_get(self->request.body.fields, "policy");
    sn_session_record record = {.has_policy = policy != NULL};
    sn_message created = {0};
    sn_worker *worker = NULL;

    sn_random_hex(record.id, ID_DIGITS + 1);
    memcpy(record.key, self->access.who.key, sizeof record.key);
    sn_status status = sn_policy_from_json(&record.policy, policy, error);
    if (status == SN_OK)
        status = sn_worker_start(&worker, &self->keeper->sessions.workers, &record, error);
    if (status == SN_OK)
        status = sn_worker_begin(worker, &self->request.body, &created, error);
    if (status == SN_OK)
        status =
            admit_session(self, &record, worker, json_object_get(created.body.fields, "warnings"), error);
    else
        sn_worker_stop(worker);
    sn_message_clear(&created);
    return status;
}

static sn_status save_model(call *self, sn_seat *seat, sn_error *error)
{
    sn_worker *worker;
    sn_status status;

    if ((status = sn_seat_worker(seat, &worker, error)) != SN_OK ||
        (status = sn_region_new_file(&self->file, error)) != SN_OK ||
        (status = sn_seal_model(self->file.fd, worker, self->keeper->keys, error)) != SN_OK)
        return status;
    return sn_region_freeze(&self->file, error);
}

static sn_status load_model(call *self, sn_seat *seat, sn_error *error)
{
    sn_worker *worker;
    sn_status status = sn_load_model(&worker, &self->request.file, &self->access.session,
                                     &self->keeper->sessions.workers, self->keeper->keys, error);

    if (status == SN_OK)
        sn_seat_replace_worker(seat, worker);
    return status;
}

static sn_status connect_worker(call *self, sn_seat *seat, sn_error *error)
{
    sn_worker *worker;
    sn_status status = sn_seat_worker(seat, &worker, error);

    if (status != SN_OK)
        return status;
    return sn_worker_attach(worker, &self->to_worker, (sn_grant){self->access.who.role}, error);
}

typedef sn_status seated_handler(call *self, sn_seat *seat, sn_error *error);

static sn_status in_seat(call *self, seated_handler *handle, sn_error *error)
{
    sn_seat *seat;
    sn_status status = sn_sessions_enter(&self->keeper->sessions, &seat, &self->access.session, error);

    return status == SN_OK ? sn_seat_leave(seat, handle(self, seat, error), error) : status;
}

static const struct {
    sn_status (*handle)(call *self, sn_error *error);
    seated_handler *handle_in_seat;
    bool takes_fields;
} handlers[SN_CMD_COUNT] = {
    [SN_CMD_INFO] = {.handle = show_info},
    [SN_CMD_LIST] = {.handle = list_sessions},
    [SN_CMD_CREATE] = {.handle = create_session, .takes_fields = true},
    [SN_CMD_DELETE] = {.handle = delete_session},
    [SN_CMD_MODEL_GET] = {.handle_in_seat = save_model},
    [SN_CMD_MODEL_PUT] = {.handle_in_seat = load_model},
};

static sn_status run_command(call *self, sn_error *error)
{
    sn_command command = self->request.command;
    bool names_session = self->access.session.id[0] != '\0';

    if (sn_command_describe(command)->answerer != SN_BY_KEEPER ||
        sn_command_has_session(command) != names_session)
        return sn_fail_message(error);
    sn_status status = sn_command_admit(command, self->access.who.role, error);
    if (status == SN_OK && !handlers[command].takes_fields)
        status = sn_fields_known(self->request.body.fields, SN_NAMES(NULL), error);
    if (status != SN_OK)
        return status;
    if (handlers[command].handle_in_seat)
        return in_seat(self, handlers[command].handle_in_seat, error);
    return handlers[command].handle(self, error);
}

static sn_status dispatch(call *self, sn_error *error)
{
    sn_caller caller;
    sn_status status = sn_message_note(&caller, sizeof caller, &self->request, error);

    caller.token[sizeof caller.token - 1] = caller.session[sizeof caller.session - 1] = '\0';
    if (status == SN_OK)
        status = sn_authorize(&self->access, self->keeper->store, &caller, error);
    sodium_memzero(&caller, sizeof caller);
    if (status != SN_OK)
        return status;

    switch (self->request.kind) {
    case SN_MSG_AUTHORIZE:
        return SN_OK;
    case SN_MSG_CONNECT:
        return in_seat(self, connect_worker, error);
    case SN_MSG_COMMAND:
        return run_command(self, error);
    default:
        return sn_fail_message(error);
    }
}

void sn_keeper_serve(void *keeper, int fd)
{
    sn_channel front = {.fd = fd};
    call self = {.keeper = keeper};
    sn_error error;

    sn_status status = sn_receive(&front, &self.request, &error);
    if (status == SN_OK)
        status = dispatch(&self, &error);

    sn_grant grant = {self.access.who.role};
    sn_outgoing reply = {.note = SN_NOTE(grant),
                         .body = &self.body,
                         .file = &self.file,
                         .socket = self.to_worker.fd,
                         .window = self.to_worker.window.fd};
    sn_answer(&front, status, reply, &error);
    sn_channel_close(&self.to_worker);
    sn_region_free(&self.file);
    sn_body_clear(&self.body);
    sn_message_clear(&self.request);
    sn_channel_close(&front);
}
