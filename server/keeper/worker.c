#include "server/keeper/worker.h"

#include <sodium.h>
#include <stdlib.h>

#include "server/common/clock.h"
#include "server/common/system.h"
#include "server/keeper/tokens.h"

static sn_status spawn(sn_worker *worker, sn_worker_setup setup, sn_message *reply, sn_error *error)
{
    sn_status status = sn_region_new_window(&worker->pulse, sizeof(sn_pulse), error);
    sn_outgoing request = {.kind = SN_MSG_SETUP, .note = SN_NOTE(setup), .window = worker->pulse.fd};

    if (status == SN_OK)
        status = sn_child_spawn(&worker->process, &worker->kind->program, error);
    if (status == SN_OK)
        status = sn_call(&worker->process.channel, &request, reply, error);
    sn_fd_close(&worker->pulse.fd);
    return status;
}

static void end_process(sn_worker *worker)
{
    sn_child_stop(&worker->process);
    sn_lease_end(worker->lease);
    sn_region_free(&worker->pulse);
}

sn_status sn_worker_kind_open(sn_worker_kind *out, const sn_worker_setup *setup, sn_error *error)
{
    sn_worker trial = {.kind = out};
    sn_message reply = {0};
    sn_worker_setup found = {0};

    out->setup = *setup;
    sn_status status = sn_program_find(&out->program, "sealnet-worker", error);
    if (status == SN_OK)
        status = spawn(&trial, *setup, &reply, error);
    if (status == SN_OK)
        status = sn_message_note(&found, sizeof found, &reply, error);
    memcpy(out->setup.backend, found.backend, sizeof found.backend - 1);
    sn_message_clear(&reply);
    end_process(&trial);
    return status;
}

size_t sn_worker_memory(const sn_worker_kind *kind, const sn_session_record *record)
{
    const size_t quota = record->memory_quota;

    return quota && quota < kind->setup.memory_limit ? quota : kind->setup.memory_limit;
}

sn_status sn_worker_start(sn_worker **out, const sn_worker_kind *kind, const sn_session_record *record,
                          sn_error *error)
{
    sn_worker *worker = calloc(1, sizeof *worker);
    sn_worker_setup setup = kind->setup;

    *out = NULL;
    if (!worker)
        return sn_fail_memory(error);
    worker->kind = kind;
    memcpy(worker->terms.id, record->id, sizeof record->id);
    sn_random_hex(worker->lineage, sizeof worker->lineage);

    setup.memory_limit = sn_worker_memory(kind, record);
    sn_status status = spawn(worker, setup, NULL, error);
    if (status == SN_OK)
        *out = worker;
    else
        sn_worker_stop(worker);
    return status;
}

/* Adds what the worker only shows to callers, to the fields of creation if there are any. */
static sn_status write_terms(json_t *fields, sn_worker *worker, json_t *accepts, const sn_body *creation,
                             sn_error *error)
{
    if ((creation && creation->fields && json_object_update(fields, creation->fields) != 0) ||
        json_object_set_new(fields, "policy",
                            sn_policy_to_json(&worker->terms.policy, &worker->policy_keys)) != 0 ||
        json_object_set(fields, "accepts", accepts ? accepts : json_null()) != 0)
        return sn_fail_memory(error);
    return creation ? SN_OK : sn_worker_state_privacy(worker, fields, error);
}

sn_status sn_worker_begin(sn_worker *worker, json_t *accepts, const sn_body *creation, sn_message *reply,
                          sn_error *error)
{
    const sn_policy *policy = &worker->terms.policy;
    sn_body body = creation ? *creation : (sn_body){0};
    sn_outgoing request = {.kind = SN_MSG_BEGIN, .note = SN_NOTE(worker->terms), .body = &body};

    body.fields = json_object();
    sn_status status = write_terms(body.fields, worker, accepts, creation, error);
    if (status == SN_OK && policy->has_max_rows)
        status = sn_lease_begin(&worker->lease, &request.socket, &request.window, worker->kind->ledger,
                                worker->lineage, policy->max_rows, error);
    if (status == SN_OK)
        status = sn_call(&worker->process.channel, &request, reply, error);
    sn_fd_close(&request.socket);
    json_decref(body.fields);
    worker->stored_changes = sn_worker_changes(worker);
    worker->touched = sn_now_ms();
    return status;
}

/* The window is new too, so that no worker finds rows that were meant for another. */
sn_status sn_worker_attach(sn_worker *worker, sn_channel *front, sn_grant grant, sn_error *error)
{
    sn_outgoing request = {.kind = SN_MSG_ATTACH, .note = SN_NOTE(grant)};
    sn_status status = sn_channel_pair(front, &request.socket, error);

    if (status == SN_OK)
        status = sn_region_new_window(&front->window, (size_t)SN_SLOT_COUNT * SN_SLOT_SIZE, error);
    request.window = front->window.fd;
    worker->touched = sn_now_ms();
    if (status == SN_OK)
        status = sn_call(&worker->process.channel, &request, NULL, error);
    sn_fd_close(&request.socket);
    if (status != SN_OK)
        sn_channel_close(front);
    return status;
}

sn_status sn_worker_detach(sn_worker *worker, sn_error *error)
{
    return sn_call(&worker->process.channel, &(sn_outgoing){.kind = SN_MSG_DETACH}, NULL, error);
}

sn_status sn_worker_ask(sn_worker *worker, void *answer, size_t size, const sn_outgoing *request,
                        sn_error *error)
{
    sn_message reply;
    sn_status status = sn_call(&worker->process.channel, request, &reply, error);

    if (status == SN_OK)
        status = sn_message_note(answer, size, &reply, error);
    sn_message_clear(&reply);
    return status;
}

sn_status sn_worker_check_job(sn_worker *worker, uint64_t *batch, const sn_job_order *order,
                              const sn_body *meaning, sn_error *error)
{
    const sn_outgoing request = {.kind = SN_MSG_JOB_CHECK, .note = SN_NOTE(*order), .body = meaning};
    const sn_status status = sn_worker_ask(worker, batch, sizeof *batch, &request, error);

    worker->touched = sn_now_ms();
    return status;
}

sn_status sn_worker_start_job(sn_worker *worker, sn_channel *ending, const sn_job_order *order, int rows,
                              sn_error *error)
{
    sn_body body = {.fields = json_object()};
    sn_outgoing request = {.kind = SN_MSG_JOB_START, .note = SN_NOTE(*order), .body = &body, .window = rows};
    sn_status status;

    if ((status = sn_worker_state_privacy(worker, body.fields, error)) == SN_OK &&
        (status = sn_channel_pair(ending, &request.socket, error)) == SN_OK &&
        (status = sn_call(&worker->process.channel, &request, NULL, error)) != SN_OK)
        sn_channel_close(ending);
    sn_fd_close(&request.socket);
    sn_body_clear(&body);
    return status;
}

sn_status sn_worker_stop_job(sn_worker *worker, sn_error *error)
{
    return sn_call(&worker->process.channel, &(sn_outgoing){.kind = SN_MSG_JOB_STOP}, NULL, error);
}

void sn_worker_stop(sn_worker *worker)
{
    if (!worker)
        return;
    end_process(worker);
    sn_policy_keys_clear(&worker->policy_keys);
    sn_statement_clear(&worker->privacy);
    sn_statement_clear(&worker->tally_privacy);
    sodium_memzero(worker, sizeof *worker);
    free(worker);
}

sn_status sn_worker_state_privacy(sn_worker *worker, json_t *fields, sn_error *error)
{
    worker->privacy.other_training |= atomic_load(&((sn_pulse *)worker->pulse.data)->trained_openly) != 0;
    return sn_statement_write(fields, &worker->privacy, error);
}

uint64_t sn_worker_job_step(const sn_worker *worker)
{
    return atomic_load(&((sn_pulse *)worker->pulse.data)->job_step);
}

uint64_t sn_worker_rows(const sn_worker *worker)
{
    return worker ? atomic_load(&((sn_pulse *)worker->pulse.data)->rows) : 0;
}

uint64_t sn_worker_changes(const sn_worker *worker)
{
    return atomic_load(&((sn_pulse *)worker->pulse.data)->changes);
}

bool sn_worker_has_changed(const sn_worker *worker)
{
    return sn_worker_changes(worker) != worker->stored_changes;
}

bool sn_worker_holds_pass(const sn_worker *worker)
{
    return atomic_load(&((sn_pulse *)worker->pulse.data)->holds_pass) != 0;
}

int64_t sn_worker_last_used(const sn_worker *worker)
{
    const int64_t last_call = atomic_load(&((sn_pulse *)worker->pulse.data)->last_call);

    return last_call > worker->touched ? last_call : worker->touched;
}
