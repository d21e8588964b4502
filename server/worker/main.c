/* sealnet-worker: holds one session's model, and serves the keeper and the front one message at a time. */
#include <malloc.h>
#include <poll.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>

#include "server/common/clock.h"
#include "server/common/log.h"
#include "server/common/sandbox.h"
#include "server/common/system.h"
#include "server/worker/federation/tally.h"
#include "server/worker/job_thread.h"
#include "server/worker/meaning.h"
#include "server/worker/model_file.h"
#include "server/worker/record.h"
#include "server/worker/tinymaix/import.h"

typedef struct {
    sn_channel keeper;
    sn_channel fronts[SN_ROLE_COUNT]; /* by role, as the keeper told it: the front's word is not taken */
    sn_worker_setup setup;
    sn_session_terms terms;
    nn_runtime *runtime;
    sn_session *session;
    json_t *policy, *accepts; /* as the keeper words them, with their long lists */
    json_t *privacy;          /* the keeper's statement of how the model was trained; NULL for a new one */
    sn_job_thread trainer;

    sn_region pulse_window, meter_window;
    sn_pulse *pulse; /* in its window, or else `unwatched` */
    sn_pulse unwatched;
    sn_channel leases;
    uint64_t milestones_stored, milestones_stored_before; /* by the latest checkpoint, and the one before */
} worker;

/* ---- The pulse and the meter ---- */

static sn_status map_window(sn_region *out, sn_message *request, size_t size, sn_error *error)
{
    sn_status status = sn_region_map_window(out, sn_fd_take(&request->fds[SN_FD_WINDOW]), error);

    sn_fd_close(&out->fd);
    return status == SN_OK && out->size < size ? sn_fail_message(error) : status;
}

static void publish_changes(worker *self)
{
    const sn_session_history history = sn_session_read_history(self->session);

    if (self->trainer.job) /* which counts on from here */
        return;
    atomic_store(&self->pulse->trained_openly, history.trained_openly);
    atomic_store(&self->pulse->changes, history.changes);
    atomic_store(&self->pulse->rows, history.rows);
}

static void publish_idle(worker *self)
{
    atomic_store(&self->pulse->last_call, sn_now_ms());
}

static sn_status lease_rows(void *channel, uint64_t rows, sn_error *error)
{
    return sn_call(channel, &(sn_outgoing){.kind = SN_MSG_LEASE, .note = SN_NOTE(rows)}, NULL, error);
}

static sn_status connect_meter(worker *self, sn_message *request, sn_error *error)
{
    if (!request->fds[SN_FD_WINDOW] || !request->fds[SN_FD_SOCKET])
        return sn_fail_message(error);
    sn_status status = map_window(&self->meter_window, request, sizeof(sn_meter), error);
    if (status != SN_OK)
        return status;
    self->leases.fd = sn_fd_take(&request->fds[SN_FD_SOCKET]);
    sn_session_set_meter(self->session,
                         (sn_row_meter){(sn_meter *)self->meter_window.data, lease_rows, &self->leases});
    return SN_OK;
}

/* ---- Starting: setup, then perhaps a file, then the session's terms ---- */

static sn_status start_runtime(worker *self, const sn_message *request, sn_error *error)
{
    sn_worker_setup *setup = &self->setup;
    nn_error cause;

    if (request->kind != SN_MSG_SETUP || sn_message_note(setup, sizeof *setup, request, error) != SN_OK)
        return sn_fail_message(error);
    nn_status result =
        nn_runtime_new(&self->runtime, setup->threads, setup->backend[0] ? setup->backend : NULL, &cause);
    if (result != NN_OK)
        return sn_fail(error, SN_UNAVAILABLE, "no_runtime", cause.field, "%s", cause.message);
    snprintf(setup->backend, sizeof setup->backend, "%s", nn_runtime_backend(self->runtime));
    return SN_OK;
}

static sn_status connect_pulse(worker *self, sn_message *request, sn_error *error)
{
    self->pulse = &self->unwatched;
    if (!request->fds[SN_FD_WINDOW])
        return SN_OK;
    sn_status status = map_window(&self->pulse_window, request, sizeof(sn_pulse), error);
    if (status == SN_OK)
        self->pulse = (sn_pulse *)self->pulse_window.data;
    return status;
}

static bool set_up(worker *self)
{
    sn_message request;
    sn_error error;

    sn_status status = sn_receive(&self->keeper, &request, &error);
    if (status == SN_OK)
        status = start_runtime(self, &request, &error);
    if (status == SN_OK)
        status = connect_pulse(self, &request, &error);
    if (status == SN_OK)
        status = sn_job_thread_start(&self->trainer, &error);
    tzset(); /* even gmtime_r opens the zone's file on its first call */
    if (status == SN_OK)
        status = sn_sandbox_worker(self->setup.memory_limit, self->setup.weak_sandbox, &error);
    sn_answer(&self->keeper, status, (sn_outgoing){.note = SN_NOTE(self->setup)}, &error);
    sn_message_clear(&request);
    return status == SN_OK;
}

static void take_privacy(worker *self, const sn_message *request)
{
    json_decref(self->privacy);
    self->privacy = json_incref(json_object_get(request->body.fields, "privacy"));
}

static void take_conditions(worker *self, const sn_message *request)
{
    self->policy = json_incref(json_object_get(request->body.fields, "policy"));
    self->accepts = json_incref(json_object_get(request->body.fields, "accepts"));
    if (json_is_object(self->accepts))
        sn_session_forbid_building(self->session);
}

static sn_status make_session(worker *self, const sn_model_file *file, sn_message *request, sn_body *reply,
                              sn_error *error)
{
    if (request->kind != SN_MSG_BEGIN ||
        sn_message_note(&self->terms, sizeof self->terms, request, error) != SN_OK)
        return sn_fail_message(error);
    sn_status status =
        sn_session_new(&self->session, &self->terms.policy, self->runtime, self->setup.memory_limit, error);
    if (status == SN_OK && self->terms.policy.has_max_rows)
        status = connect_meter(self, request, error);
    if (status != SN_OK)
        return status;
    take_conditions(self, request);
    if (file->content.manifest || file->is_tinymaix)
        take_privacy(self, request);
    if (file->is_tinymaix)
        return sn_tinymaix_import(self->session, sn_region_bytes(&file->plain_file), error);
    if (file->is_checkpoint)
        return sn_session_resume(self->session, file->content.manifest, &file->content.body, error);
    if (file->content.manifest)
        return sn_session_import(self->session, file->content.manifest, &file->content.body, error);
    return sn_session_execute(self->session, SN_CMD_CREATE, &request->body, reply, error);
}

static bool begin(worker *self)
{
    sn_model_file file = {0};
    sn_message request;
    sn_body reply = {0};
    sn_error error;

    sn_status status = sn_receive(&self->keeper, &request, &error);
    if (status == SN_OK &&
        (request.kind == SN_MSG_OPEN || request.kind == SN_MSG_RESUME || request.kind == SN_MSG_INSPECT)) {
        if ((status = sn_model_file_open(&file, &self->keeper, &request)) != SN_OK ||
            request.kind == SN_MSG_INSPECT)
            goto done;
        sn_message_clear(&request);
        status = sn_receive(&self->keeper, &request, &error);
    }
    if (status == SN_OK)
        status = make_session(self, &file, &request, &reply, &error);
    if (status == SN_OK)
        publish_changes(self);
    publish_idle(self);
    sn_answer(&self->keeper, status, (sn_outgoing){.body = &reply}, &error);
done:
    sn_body_clear(&reply);
    sn_message_clear(&request);
    sn_model_file_close(&file);
    malloc_trim(0);
    return status == SN_OK && self->session;
}

/* ---- Serving the front ---- */

/* NULL if memory runs out. */
static json_t *describe_privacy(const worker *self)
{
    json_t *privacy = self->privacy ? sn_object_copy(self->privacy)
                                    : json_pack("{s[] sb}", "jobs", "other_training", false);

    if (sn_session_read_history(self->session).trained_openly &&
        json_object_set_new(privacy, "other_training", json_true()) != 0) {
        json_decref(privacy);
        return NULL;
    }
    return privacy;
}

/* Adds what the keeper, and not the model, knows of a session. It comes after the gate, so it must take
 * nothing from the model but the one bit of describe_privacy. */
static sn_status add_terms(sn_body *description, const worker *self, sn_error *error)
{
    const sn_session_terms *terms = &self->terms;
    json_t *federation = json_object_get(description->fields, "federation");

    if (json_object_set_new(description->fields, "id", json_string(terms->id)) != 0 ||
        json_object_set(description->fields, "policy", self->policy) != 0 ||
        json_object_set(description->fields, "accepts", self->accepts) != 0 ||
        json_object_set_new(description->fields, "privacy", describe_privacy(self)) != 0 ||
        (federation && json_object_set_new(federation, "round", json_integer(terms->round)) != 0) ||
        (terms->signer[0] &&
         json_object_set_new(description->fields, "signer", json_string(terms->signer)) != 0))
        return sn_fail_memory(error);
    return SN_OK;
}

static sn_status execute(worker *self, sn_role role, const sn_message *request, sn_body *reply,
                         sn_error *error)
{
    if (request->kind != SN_MSG_COMMAND || sn_command_describe(request->command)->answerer != SN_BY_WORKER)
        return sn_fail_message(error);
    sn_status status =
        sn_session_execute_as(self->session, role, request->command, &request->body, reply, error);
    if (status == SN_OK && request->command == SN_CMD_DESCRIBE)
        status = add_terms(reply, self, error);
    return status;
}

/* Every reply that uses the model asks for a checkpoint until one has been made, so a call that diverged or
 * whose checkpoint failed leaves no way to learn more from a state that a crash would undo. */
static sn_outcome outcome_of(const worker *self, sn_command command)
{
    return (sn_outcome){.wants_checkpoint =
                            command != SN_CMD_DESCRIBE &&
                            sn_session_read_history(self->session).milestones != self->milestones_stored};
}

/* A refusal would tell the caller that nothing has changed, and that the call may be sent again. */
static sn_status send_reply(sn_channel *front, const sn_outgoing *reply, bool took_effect, sn_error *error)
{
    sn_status status = sn_send(front, reply, error);

    if (status == SN_OK || !took_effect)
        return status;
    return sn_fail(error, SN_INTERNAL, "reply_lost", NULL,
                   "the call took effect, but its reply could not be sent");
}

static void serve_front(worker *self, int role_index)
{
    sn_channel *front = &self->fronts[role_index];
    uint64_t changes = sn_session_read_history(self->session).changes;
    sn_message request;
    sn_body reply = {0};
    sn_error error;

    sn_status status = sn_receive(front, &request, &error);
    if (status == SN_OK) {
        atomic_store(&self->pulse->last_call, INT64_MAX);
        status = execute(self, 1U << role_index, &request, &reply, &error);
        atomic_store(&self->pulse->holds_pass, sn_session_holds_pass(self->session, request.command));
        publish_changes(self);
        publish_idle(self);
    }
    if (status == SN_OK) {
        sn_outcome outcome = outcome_of(self, request.command);
        sn_outgoing done = {
            .kind = SN_MSG_DONE, .note = SN_NOTE(outcome), .body = &reply, .room = request.room};
        status = send_reply(front, &done, sn_session_read_history(self->session).changes != changes, &error);
    }
    if (status != SN_OK && !front->broken)
        sn_answer(front, status, (sn_outgoing){0}, &error);
    sn_body_clear(&reply);
    sn_message_clear(&request);
    /* The model outlives a front that has gone or misbehaved: the next one attaches afresh. */
    if (front->broken)
        sn_channel_close(front);
}

/* ---- Serving the keeper ---- */

static sn_status attach(worker *self, sn_message *request, sn_error *error)
{
    sn_grant grant;

    if (sn_message_note(&grant, sizeof grant, request, error) != SN_OK || grant.role == 0 ||
        sn_role_index(grant.role) >= SN_ROLE_COUNT)
        return sn_fail_message(error);
    sn_channel *front = &self->fronts[sn_role_index(grant.role)];
    sn_channel_close(front);
    return sn_channel_adopt(front, request, error);
}

/* Once a channel is shut and empty, receiving finds its end, and serve_front closes it. */
static sn_status detach(worker *self, sn_error *error)
{
    for (int i = 0; i < SN_ROLE_COUNT; i++) {
        if (self->fronts[i].fd && shutdown(self->fronts[i].fd, SHUT_RD) != 0)
            return sn_fail_system(error, "shut a channel");
        while (self->fronts[i].fd)
            serve_front(self, i);
    }
    return SN_OK;
}

static sn_status save(worker *self, sn_snapshot_kind kind, sn_error *error)
{
    sn_job *job = self->trainer.job;
    bool written;

    if (job)
        sn_job_hold(job);
    sn_status status = sn_model_file_save(&written, self->session, kind, &self->keeper, error);
    if (job)
        sn_job_release(job);

    self->milestones_stored_before = self->milestones_stored;
    if (written && kind == SN_SNAPSHOT_CHECKPOINT)
        self->milestones_stored = sn_session_read_history(self->session).milestones;
    if (written && kind == SN_SNAPSHOT_MODEL)
        sn_session_end_building(self->session);
    publish_changes(self);
    return status;
}

static sn_status check_job(uint64_t *network_batch, worker *self, const sn_message *request, sn_error *error)
{
    const json_t *fields = request->body.fields;
    sn_job_order order;
    sn_status status;

    if ((status = sn_message_note(&order, sizeof order, request, error)) != SN_OK ||
        (status = sn_job_check(network_batch, self->session, &order, error)) != SN_OK)
        return status;
    return sn_meaning_check(self->session, json_object_get(fields, "about"),
                            json_is_true(json_object_get(fields, "is_site")), error);
}

static sn_status start_job(worker *self, sn_message *request, sn_error *error)
{
    int *dataset = &request->fds[SN_FD_WINDOW], *ending = &request->fds[SN_FD_SOCKET];
    sn_job_order order;
    sn_job *job;

    if (!*dataset || !*ending || sn_message_note(&order, sizeof order, request, error) != SN_OK)
        return sn_fail_message(error);
    const sn_status status = sn_job_begin(&job, self->session, &order, *dataset, self->pulse, error);
    sodium_memzero(&order, sizeof order);
    if (status != SN_OK)
        return status;
    take_privacy(self, request);
    publish_changes(self);
    sn_job_thread_give(&self->trainer, job, sn_fd_take(dataset), sn_fd_take(ending));
    return SN_OK;
}

static sn_status add_contribution(sn_tally_summary *summary, worker *self, const sn_message *request,
                                  sn_error *error)
{
    sn_model_file file = {0};
    sn_tally_order order;
    sn_status status;

    if ((status = sn_message_note(&order, sizeof order, request, error)) == SN_OK &&
        (status = sn_model_file_unseal(&file, &request->file, &order.key, SN_KIND_CONTRIBUTION, error)) ==
            SN_OK)
        status = sn_tally_add(summary, self->session, order.site, &order.work, &file.content.body, error);
    sodium_memzero(&order, sizeof order);
    sn_model_file_close(&file);
    malloc_trim(0);
    publish_changes(self);
    return status;
}

static sn_status average(worker *self, const sn_message *request, sn_error *error)
{
    const sn_status status = sn_tally_average(self->session, error);

    if (status != SN_OK)
        return status;
    self->terms.round++;
    take_privacy(self, request);
    publish_changes(self);
    return SN_OK;
}

/* What the keeper's requests are answered with, each by one member at most. */
typedef struct {
    uint64_t network_batch;
    sn_tally_summary tally;
} findings;

static sn_status obey(findings *found, worker *self, sn_message *request, sn_error *error)
{
    switch (request->kind) {
    case SN_MSG_ATTACH:
        return attach(self, request, error);
    case SN_MSG_DETACH:
        return detach(self, error);
    case SN_MSG_SAVE:
        return save(self, SN_SNAPSHOT_MODEL, error);
    case SN_MSG_CHECKPOINT:
        return save(self, SN_SNAPSHOT_CHECKPOINT, error);
    case SN_MSG_CONTRIBUTE:
        return save(self, SN_SNAPSHOT_CONTRIBUTION, error);
    case SN_MSG_CANCEL: /* what was last written did not reach the disk */
        self->milestones_stored = self->milestones_stored_before;
        return SN_OK;
    case SN_MSG_JOB_CHECK:
        return check_job(&found->network_batch, self, request, error);
    case SN_MSG_JOB_START:
        return start_job(self, request, error);
    case SN_MSG_JOB_STOP:
        if (self->trainer.job)
            sn_job_stop(self->trainer.job);
        return SN_OK;
    case SN_MSG_TALLY_ADD:
        return add_contribution(&found->tally, self, request, error);
    case SN_MSG_TALLY_CHECK:
        return sn_tally_check(&found->tally, self->session, error);
    case SN_MSG_AVERAGE:
        return average(self, request, error);
    default:
        return sn_fail_message(error);
    }
}

static void serve_keeper(worker *self)
{
    sn_outgoing reply = {0};
    findings found = {0};
    sn_message request;
    sn_error error;

    sn_status status = sn_receive(&self->keeper, &request, &error);
    if (status == SN_OK)
        status = obey(&found, self, &request, &error);
    if (status == SN_OK && request.kind == SN_MSG_JOB_CHECK)
        reply.note = SN_NOTE(found.network_batch);
    if (status == SN_OK && (request.kind == SN_MSG_TALLY_ADD || request.kind == SN_MSG_TALLY_CHECK))
        reply.note = SN_NOTE(found.tally);
    if (!self->keeper.broken)
        sn_answer(&self->keeper, status, reply, &error);
    sn_message_clear(&request);
}

static void serve(worker *self)
{
    bool in_demand = false;

    while (!self->keeper.broken) {
        struct pollfd waits[1 + SN_ROLE_COUNT] = {{.fd = self->keeper.fd, .events = POLLIN}};

        for (int i = 0; i < SN_ROLE_COUNT; i++)
            waits[1 + i] =
                (struct pollfd){.fd = self->fronts[i].fd ? self->fronts[i].fd : -1, .events = POLLIN};
        if (sn_poll_eagerly(waits, 1 + SN_ROLE_COUNT, &in_demand) < 0 && errno != EINTR) {
            sn_log_error("cannot wait for messages: %s", strerror(errno));
            return;
        }
        /* The keeper comes last, since it may replace a channel that was just found ready. */
        for (int i = 0; i < SN_ROLE_COUNT; i++)
            if (waits[1 + i].revents)
                serve_front(self, i);
        if (waits[0].revents)
            serve_keeper(self);
    }
}

int main(void)
{
    worker self = {.keeper = {.fd = SN_KEEPER_FD}};

    if (!sn_child_start("worker"))
        return EXIT_FAILURE;
    if (set_up(&self) && begin(&self))
        serve(&self);
    for (int i = 0; i < SN_ROLE_COUNT; i++)
        sn_channel_close(&self.fronts[i]);
    sn_job_thread_end(&self.trainer);
    sn_session_free(self.session);
    json_decref(self.policy);
    json_decref(self.accepts);
    json_decref(self.privacy);
    sn_channel_close(&self.leases);
    sn_region_free(&self.meter_window);
    sn_region_free(&self.pulse_window);
    nn_runtime_free(self.runtime);
    return EXIT_SUCCESS;
}
