/* sealnet-worker: holds one session's model, and serves the keeper and the front one message at a time. */
#include <malloc.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/common/log.h"
#include "server/common/system.h"
#include "server/worker/model_file.h"

typedef struct {
    sn_channel keeper;
    sn_channel fronts[SN_ROLE_COUNT]; /* by role, as the keeper told it: the front's word is not taken */
    sn_worker_setup setup;
    sn_session_terms terms;
    nn_runtime *runtime;
    sn_session *session;
} worker;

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

static bool set_up(worker *self)
{
    sn_message request;
    sn_error error;

    sn_status status = sn_receive(&self->keeper, &request, &error);
    if (status == SN_OK)
        status = start_runtime(self, &request, &error);
    sn_answer(&self->keeper, status, (sn_outgoing){.note = SN_NOTE(self->setup)}, &error);
    sn_message_clear(&request);
    return status == SN_OK;
}

static sn_status make_session(worker *self, const sn_sealed *file, const sn_message *request, sn_body *reply,
                              sn_error *error)
{
    if (request->kind != SN_MSG_BEGIN ||
        sn_message_note(&self->terms, sizeof self->terms, request, error) != SN_OK)
        return sn_fail_message(error);
    sn_status status =
        sn_session_new(&self->session, &self->terms.policy, self->runtime, self->setup.memory_limit, error);
    if (status != SN_OK)
        return status;
    if (file->manifest)
        return sn_session_import(self->session, file->manifest, &file->body, error);
    return sn_session_execute(self->session, SN_CMD_CREATE, &request->body, reply, error);
}

static bool begin(worker *self)
{
    sn_model_file file = {0};
    sn_message request;
    sn_body reply = {0};
    sn_error error;

    sn_status status = sn_receive(&self->keeper, &request, &error);
    if (status == SN_OK && request.kind == SN_MSG_OPEN) {
        if ((status = sn_model_file_open(&file, &self->keeper, &request)) != SN_OK)
            goto done;
        sn_message_clear(&request);
        status = sn_receive(&self->keeper, &request, &error);
    }
    if (status == SN_OK)
        status = make_session(self, &file.content, &request, &reply, &error);
    sn_answer(&self->keeper, status, (sn_outgoing){.body = &reply}, &error);
done:
    sn_body_clear(&reply);
    sn_message_clear(&request);
    sn_model_file_close(&file);
    malloc_trim(0);
    return status == SN_OK;
}

/* ---- Serving the keeper ---- */

static sn_status attach(worker *self, sn_message *request, sn_error *error)
{
    sn_grant grant;

    if (request->kind != SN_MSG_ATTACH || sn_message_note(&grant, sizeof grant, request, error) != SN_OK ||
        grant.role == 0 || sn_role_index(grant.role) >= SN_ROLE_COUNT)
        return sn_fail_message(error);
    sn_channel *front = &self->fronts[sn_role_index(grant.role)];
    sn_channel_close(front);
    return sn_channel_adopt(front, request, error);
}

static void serve_keeper(worker *self)
{
    sn_message request;
    sn_error error;

    sn_status status = sn_receive(&self->keeper, &request, &error);
    if (status == SN_OK && request.kind == SN_MSG_SAVE) {
        sn_model_file_save(self->session, &self->keeper);
    } else if (!self->keeper.broken) {
        if (status == SN_OK && request.kind != SN_MSG_CANCEL)
            status = attach(self, &request, &error);
        sn_answer(&self->keeper, status, (sn_outgoing){0}, &error);
    }
    sn_message_clear(&request);
}

/* ---- Serving the front ---- */

/* Adds what the keeper, and not the model, knows of a session. */
static sn_status add_terms(sn_body *description, const sn_session_terms *terms, sn_error *error)
{
    if (json_object_set_new(description->fields, "id", json_string(terms->id)) != 0 ||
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
    sn_status status = sn_command_admit(request->command, role, error);
    if (status == SN_OK)
        status = sn_session_execute(self->session, request->command, &request->body, reply, error);
    if (status == SN_OK && request->command == SN_CMD_DESCRIBE)
        status = add_terms(reply, &self->terms, error);
    return status;
}

static void serve_front(worker *self, int role_index)
{
    sn_channel *front = &self->fronts[role_index];
    sn_message request;
    sn_body reply = {0};
    sn_error error;

    sn_status status = sn_receive(front, &request, &error);
    if (status == SN_OK)
        status = execute(self, 1U << role_index, &request, &reply, &error);
    if (!front->broken)
        sn_answer(front, status, (sn_outgoing){.body = &reply, .room = request.room}, &error);
    sn_body_clear(&reply);
    sn_message_clear(&request);
    /* The model outlives a front that has gone or misbehaved: the next one attaches afresh. */
    if (front->broken)
        sn_channel_close(front);
}

static void serve(worker *self)
{
    while (!self->keeper.broken) {
        struct pollfd waits[1 + SN_ROLE_COUNT] = {{.fd = self->keeper.fd, .events = POLLIN}};

        for (int i = 0; i < SN_ROLE_COUNT; i++)
            waits[1 + i] =
                (struct pollfd){.fd = self->fronts[i].fd ? self->fronts[i].fd : -1, .events = POLLIN};
        if (poll(waits, 1 + SN_ROLE_COUNT, -1) < 0 && errno != EINTR) {
            sn_log("cannot wait for messages: %s", strerror(errno));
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
    sn_session_free(self.session);
    nn_runtime_free(self.runtime);
    return EXIT_SUCCESS;
}
