#include "server/keeper/worker.h"

#include <sodium.h>
#include <stdlib.h>

#include "server/common/system.h"
#include "server/keeper/tokens.h"

static sn_status spawn(sn_child *process, const sn_worker_kind *kind, sn_message *reply, sn_error *error)
{
    sn_outgoing request = {.kind = SN_MSG_SETUP, .note = SN_NOTE(kind->setup)};
    sn_status status = sn_child_spawn(process, &kind->program, error);

    return status == SN_OK ? sn_call(&process->channel, &request, reply, error) : status;
}

sn_status sn_worker_kind_open(sn_worker_kind *out, const sn_worker_setup *setup, sn_error *error)
{
    sn_child trial = {0};
    sn_message reply = {0};
    sn_worker_setup found = {0};

    out->setup = *setup;
    sn_status status = sn_program_find(&out->program, "sealnet-worker", error);
    if (status == SN_OK)
        status = spawn(&trial, out, &reply, error);
    if (status == SN_OK)
        status = sn_message_note(&found, sizeof found, &reply, error);
    memcpy(out->setup.backend, found.backend, sizeof found.backend - 1);
    sn_message_clear(&reply);
    sn_child_stop(&trial);
    return status;
}

sn_status sn_worker_start(sn_worker **out, sn_worker_kind *kind, const sn_session_record *record,
                          sn_error *error)
{
    sn_worker *worker = calloc(1, sizeof *worker);
    sn_status status;

    *out = NULL;
    if (!worker)
        return sn_fail_memory(error);
    worker->kind = kind;
    worker->terms.policy = sn_policy_merge(record->has_policy ? &record->policy : NULL, NULL);
    memcpy(worker->terms.id, record->id, sizeof record->id);
    sn_random_hex(worker->lineage, sizeof worker->lineage);

    if (atomic_fetch_add(&kind->running, 1) >= SN_MAX_WORKERS)
        status = sn_fail(error, SN_UNAVAILABLE, "too_many_sessions", NULL,
                         "the daemon runs at most %d sessions at once; delete one", SN_MAX_WORKERS);
    else
        status = spawn(&worker->process, kind, NULL, error);
    if (status == SN_OK)
        *out = worker;
    else
        sn_worker_stop(worker);
    return status;
}

sn_status sn_worker_begin(sn_worker *worker, const sn_body *creation, sn_message *reply, sn_error *error)
{
    sn_outgoing request = {.kind = SN_MSG_BEGIN, .note = SN_NOTE(worker->terms), .body = creation};

    return sn_call(&worker->process.channel, &request, reply, error);
}

/* The window is new too, so that no worker finds rows that were meant for another. */
sn_status sn_worker_attach(sn_worker *worker, sn_channel *front, sn_grant grant, sn_error *error)
{
    sn_outgoing request = {.kind = SN_MSG_ATTACH, .note = SN_NOTE(grant)};
    sn_status status = sn_channel_pair(front, &request.socket, error);

    if (status == SN_OK)
        status = sn_region_new_window(&front->window, (size_t)SN_SLOT_COUNT * SN_SLOT_SIZE, error);
    request.window = front->window.fd;
    if (status == SN_OK)
        status = sn_call(&worker->process.channel, &request, NULL, error);
    sn_fd_close(&request.socket);
    if (status != SN_OK)
        sn_channel_close(front);
    return status;
}

void sn_worker_stop(sn_worker *worker)
{
    if (!worker)
        return;
    sn_child_stop(&worker->process);
    atomic_fetch_sub(&worker->kind->running, 1);
    sodium_memzero(worker, sizeof *worker);
    free(worker);
}
