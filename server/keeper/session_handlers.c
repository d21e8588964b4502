/* Creating and ending sessions, and moving their models in and out. */
#include "server/common/clock.h"
#include "server/common/system.h"
#include "server/keeper/admission.h"
#include "server/keeper/handlers.h"

static sn_sessions *sessions_of(const sn_keeper_request *call)
{
    return &call->keeper->sessions;
}

sn_status sn_list_sessions(sn_keeper_request *call, sn_error *error)
{
    json_t *list;
    sn_status status = sn_reply_with_list(call, &list, "sessions", error);

    if (status == SN_OK)
        status = sn_store_list_sessions(call->keeper->store, list, call->access.who.key, error);
    return status == SN_OK ? sn_sessions_mark_live(sessions_of(call), list, error) : status;
}

/* The checkpoint goes first, so that no record is ever without one. */
static sn_status store_new_session(sn_keeper_request *call, const sn_session_record *record,
                                   const sn_session_conditions *conditions, sn_worker *worker,
                                   const json_t *created, sn_error *error)
{
    const sn_checkpoints *checkpoints = &sessions_of(call)->checkpoints;
    char token_id[SN_MAX_ID];
    sn_token_hash hash;
    sn_status status =
        sn_reply_with_token(call, &hash,
                            json_pack("{sO* sO*}", "warnings", json_object_get(created, "warnings"),
                                      "cfg_layers", json_object_get(created, "layers")),
                            error);

    sn_id_make(token_id);
    if (status == SN_OK && (status = sn_checkpoint_write(checkpoints, worker, error)) == SN_OK &&
        (status = sn_store_add_session(call->keeper->store, record, conditions, token_id, &hash, error)) !=
            SN_OK)
        sn_checkpoint_remove(checkpoints, record->id);
    return status;
}

static sn_status fill_new_seat(sn_keeper_request *call, const sn_session_record *record,
                               const sn_session_conditions *conditions, sn_error *error)
{
    sn_message created = {0};
    sn_worker *worker = NULL;
    sn_status status;

    if ((status = sn_seat_make_room(call->seat, error)) == SN_OK &&
        (status = sn_worker_start(&worker, &sessions_of(call)->workers, record, error)) == SN_OK &&
        (status = sn_admit_new(worker, conditions, error)) == SN_OK &&
        (status = sn_worker_begin(worker, conditions->accepts, &call->request.body, &created, error)) ==
            SN_OK &&
        (status = store_new_session(call, record, conditions, worker, created.body.fields, error)) == SN_OK)
        sn_seat_replace_worker(call->seat, worker);
    else
        sn_worker_stop(worker);
    sn_message_clear(&created);
    return status;
}

sn_status sn_create_session(sn_keeper_request *call, sn_error *error)
{
    sn_session_record record = {.memory_quota = (size_t)call->access.who.quota.memory};
    sn_session_conditions conditions;
    sn_status status;

    sn_id_make(record.id);
    memcpy(record.key, call->access.who.key, sizeof record.key);
    if ((status = sn_conditions_read(&conditions, call->request.body.fields, error)) == SN_OK &&
        (status = sn_store_check_session_quota(call->keeper->store, record.key, error)) == SN_OK &&
        (status = sn_sessions_enter_new(sessions_of(call), &call->seat, &record, error)) == SN_OK) {
        memcpy(call->item, record.id, sizeof record.id);
        status = sn_seat_leave(call->seat, fill_new_seat(call, &record, &conditions, error), error);
    }
    sn_conditions_clear(&conditions);
    return status;
}

sn_status sn_delete_session(sn_keeper_request *call, sn_error *error)
{
    const char *id = call->access.session.id;
    sn_status status = sn_store_delete_session(call->keeper->store, id, error);

    if (status == SN_OK) {
        sn_invalidate_grants(call->keeper);
        sn_sessions_evict(sessions_of(call), id);
        sn_jobs_cancel(&call->keeper->jobs, id);
    }
    return status;
}

sn_status sn_save_model(sn_keeper_request *call, sn_error *error)
{
    sn_worker *worker;
    sn_error logged;
    int64_t step;
    sn_status status;

    if ((status = sn_seat_worker(call->seat, &worker, error)) != SN_OK ||
        (status = sn_region_new_file(&call->file, error)) != SN_OK)
        return status;

    const uint64_t changes = sn_worker_changes(worker);
    status = sn_seal(sn_fd_sink(&call->file.fd), &step, SN_FILE_MODEL, worker, call->keeper->keys, error);
    worker->touched = sn_now_ms();
    /* Saving has ended `building`, and a crash must not undo that. But a full disk must not stop a save. */
    if (sn_worker_changes(worker) != changes)
        (void)!sn_seat_store(call->seat, &logged);
    return status == SN_OK ? sn_region_freeze(&call->file, error) : status;
}

static sn_status reply_with_warnings(sn_keeper_request *call, const sn_worker *worker, sn_error *error)
{
    const char *const warnings[] = {
        worker->lost_recipients ? "the session's policy does not list all of the file's recipients, so they "
                                  "cannot open what it saves; "
                                  "list them, or create the session with no policy"
                                : NULL,
        worker->lost_federation ? "the session's policy and the file's do not give the same federation, so "
                                  "the model has none here; "
                                  "give the file's, or create the session with no policy"
                                : NULL,
        sn_policy_has_expired(&worker->terms.policy) ? "the model's policy has expired, so it cannot be used"
                                                     : NULL};
    json_t *list;
    sn_status status = sn_reply_with_list(call, &list, "warnings", error);

    for (size_t i = 0; status == SN_OK && i < sizeof warnings / sizeof *warnings; i++)
        if (warnings[i] && json_array_append_new(list, json_string(warnings[i])) != 0)
            status = sn_fail_memory(error);
    return status;
}

sn_status sn_load_model(sn_keeper_request *call, sn_error *error)
{
    sn_sessions *sessions = sessions_of(call);
    const sn_session_record *record = &call->access.session;
    sn_session_conditions conditions;
    sn_worker *worker = NULL;
    sn_status status;

    if ((status = sn_store_read_conditions(sessions->store, &conditions, record->id, error)) == SN_OK &&
        (status = sn_seat_make_room(call->seat, error)) == SN_OK &&
        (status = sn_unseal(&worker, &call->request.file, SN_FILE_MODEL, record, &conditions,
                            &sessions->workers, call->keeper->keys, error)) == SN_OK &&
        (status = reply_with_warnings(call, worker, error)) == SN_OK &&
        (status = sn_checkpoint_write(&sessions->checkpoints, worker, error)) == SN_OK)
        sn_seat_replace_worker(call->seat, worker);
    else
        sn_worker_stop(worker);
    sn_conditions_clear(&conditions);
    return status;
}

sn_status sn_checkpoint_session(sn_keeper_request *call, sn_error *error)
{
    sn_worker *worker;
    sn_status status;

    /* Written even if nothing has changed, which also moves it to the current keys. */
    if ((status = sn_seat_worker(call->seat, &worker, error)) != SN_OK ||
        (status = sn_checkpoint_write(&sessions_of(call)->checkpoints, worker, error)) != SN_OK)
        return status;
    worker->touched = sn_now_ms();
    return sn_reply_with(call, json_pack("{sI}", "step", (json_int_t)worker->stored_step), error);
}

sn_status sn_settle_session(sn_keeper_request *call, sn_error *error)
{
    return sn_seat_settle(call->seat, error);
}

sn_status sn_connect_worker(sn_keeper_request *call, sn_error *error)
{
    sn_worker *worker;
    sn_status status = sn_seat_worker(call->seat, &worker, error);

    if (status != SN_OK)
        return status;
    return sn_worker_attach(worker, &call->to_worker, (sn_grant){.role = call->access.who.role}, error);
}
