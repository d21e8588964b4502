/* A run that the daemon carries out by itself, on one of its datasets. The job is paid for when it starts, so
 * from then on its session is deleted only once the result is saved, or there is known to be none. */
#include <inttypes.h>
#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <time.h>

#include "client/cli/interrupt.h"
#include "client/cli/report.h"
#include "client/cli/resident/resident.h"
#include "client/cli/training/training.h"

enum { FIRST_PAUSE_MS = 10, LONGEST_PAUSE_MS = 250, OUTAGE_SECONDS = 600, KEY_BYTES = 16 };
static const double default_clip = 1;

typedef struct {
    training *run;
    remote *daemon;
    char *request;
    uint64_t batch_rows;
    sealnet_reply *job; /* as last heard of */
    bool may_exist;     /* some call to start it went unanswered */
} follower;

bool training_open_resident(training *run)
{
    const char *id = run->args->text[OPT_DATASET];
    if (!(run->resident = resident_describe(&run->model.parts[PART_SEALED], id)))
        return false;
    if (!json_is_true(json_object_get(run->resident, "closed")))
        return fail("dataset %s is still open, with %" PRIu64
                    " rows, so its upload may be unfinished; if they "
                    "are all there, its owner runs 'sealnet dataset close %s'",
                    id, resident_rows(run->resident), id);
    if (json_is_object(json_object_get(run->resident, "budget")) && !resident_is_private(run->args))
        return fail("dataset %s has a privacy budget, so give --epsilon or --noise; 'sealnet privacy' helps "
                    "to choose",
                    id);
    return resident_outline(&run->data, run->resident);
}

uint64_t training_job_batch(const training *run, size_t network_batch)
{
    size_t rows = run->data.inputs.rows;
    if (run->args->text[OPT_BATCH])
        return run->args->number[OPT_BATCH];
    return network_batch < rows ? network_batch : rows;
}

/* The key makes every copy of this request the same job. */
static char *compose_request(const arguments *args, uint64_t steps, uint64_t batch_rows)
{
    uint8_t bytes[KEY_BYTES];
    char key[2 * KEY_BYTES + 1];
    randombytes_buf(bytes, sizeof bytes);
    json_t *request =
        json_pack("{ss sI sI ss}", "dataset", args->text[OPT_DATASET], "steps", (json_int_t)steps, "batch",
                  (json_int_t)batch_rows, "key", sodium_bin2hex(key, sizeof key, bytes, sizeof bytes));
    if (resident_is_private(args) &&
        json_object_set_new(request, "dp",
                            json_pack("{sf so* so* so*}", "clip",
                                      args->text[OPT_CLIP] ? args->real[OPT_CLIP] : default_clip, "epsilon",
                                      option_real(args, OPT_EPSILON), "noise", option_real(args, OPT_NOISE),
                                      "delta", option_real(args, OPT_DELTA))) != 0) {
        json_decref(request);
        return NULL;
    }
    return dump_json(request);
}

static void pause_for(long milliseconds)
{
    nanosleep(&(struct timespec){.tv_nsec = milliseconds * 1000000}, NULL);
}

/* A state folder has no endpoint while its daemon is down, and a proxy answers for it with 502 or 504. */
static bool is_outage(sealnet_status status)
{
    return status == SEALNET_TRANSPORT || status == SEALNET_NOT_CONFIGURED || status > SEALNET_INTERNAL;
}

static bool is_throttled(const follower *self)
{
    return strcmp(sealnet_error_code(self->daemon->client), "rate_limited") == 0;
}

/* With the library's own retries, a last refusal could hide an earlier attempt that was charged. */
static sealnet_status start_once(follower *self, sealnet_reply **reply)
{
    sealnet_client_set(self->daemon->client, SEALNET_OPT_RETRIES, "0");
    sealnet_status status = sealnet_job_start(self->daemon->session, self->request, reply);
    self->may_exist |= is_outage(status);
    return status;
}

static sealnet_status call_once(follower *self, sealnet_reply **reply)
{
    const char *id = self->run->job;
    if (!*id)
        return start_once(self, reply);
    return interrupt_requested() ? sealnet_job_cancel(self->daemon->client, id, reply)
                                 : sealnet_job_describe(self->daemon->client, id, reply);
}

/* Starts the job, reads it or cancels it, whichever is due, and waits through a restart of the daemon. */
static sealnet_status refresh(follower *self)
{
    sealnet_reply *reply;
    sealnet_status status = call_once(self, &reply);
    time_t deadline = time(NULL) + OUTAGE_SECONDS;
    if (is_outage(status) && !interrupt_requested())
        note("%s. Waiting up to %d minutes for the daemon", sealnet_error_message(self->daemon->client),
             OUTAGE_SECONDS / 60);
    while ((is_outage(status) || is_throttled(self)) && !interrupt_requested() && time(NULL) < deadline) {
        pause_for(LONGEST_PAUSE_MS);
        status = call_once(self, &reply);
    }
    if (status == SEALNET_OK) {
        sealnet_reply_free(self->job);
        self->job = reply;
    }
    return status;
}

static bool is_in_state(const follower *self, const char *state)
{
    const char *actual = sealnet_reply_string(self->job, "state");
    return actual && strcmp(actual, state) == 0;
}

static void announce(const follower *self)
{
    training *run = self->run;
    const char *id = sealnet_reply_string(self->job, "id");
    snprintf(run->job, sizeof run->job, "%s", id ? id : "?");
    note("job %s runs in session %s, which keeps the result if this command is lost", run->job,
         sealnet_session_id(self->daemon->session));
    if (!resident_is_private(run->args))
        return;
    run->epsilon = sealnet_reply_number(self->job, "epsilon");
    run->delta = sealnet_reply_number(self->job, "delta");
    run->noise = sealnet_reply_number(self->job, "noise");
    note("charged epsilon %.6g at delta %g, for %" PRIu64 " steps with noise %.4g", run->epsilon, run->delta,
         run->meter.steps, run->noise);
    resident_warn_of_delta(run->delta, resident_rows(run->resident));
}

static void count_steps(const follower *self, uint64_t done)
{
    const training *run = self->run;
    uint64_t rows = run->data.inputs.rows, per_epoch = batches_in(rows, self->batch_rows);
    uint64_t taken = resident_is_private(run->args)
                         ? done * self->batch_rows
                         : done / per_epoch * rows + done % per_epoch * self->batch_rows;
    progress_reach(&self->run->meter, done, taken, sealnet_reply_number(self->job, "epsilon_so_far"));
}

static sealnet_status follow(follower *self)
{
    sealnet_status status = SEALNET_OK;
    for (long pause = FIRST_PAUSE_MS; status == SEALNET_OK;
         pause = pause < LONGEST_PAUSE_MS ? pause + FIRST_PAUSE_MS : pause) {
        count_steps(self, (uint64_t)fmax(sealnet_reply_number(self->job, "step"), 0));
        if (!is_in_state(self, "running"))
            break;
        pause_for(pause);
        status = refresh(self);
    }
    progress_finish();
    return status;
}

/* Whether a job that ended early left any steps. Only the session knows: it may be back at a checkpoint. */
static bool settle_early_end(const follower *self)
{
    training *run = self->run;
    const char *cause = sealnet_reply_string(self->job, "error.message");
    run->was_cut_short = !interrupt_requested();
    if (run->was_cut_short || cause)
        note("job %s %s%s%s", run->job, is_in_state(self, "failed") ? "failed" : "was cancelled",
             cause ? ": " : "", cause ? cause : "");
    int64_t step = remote_step(self->daemon);
    if (step < 0)
        return true; /* saving will fail in its turn, and keep the session */
    count_steps(self, (uint64_t)step > run->first_step ? step - run->first_step : 0);
    return run->meter.done || fail("stopped before the first step, so nothing was saved");
}

static bool fail_out_of_touch(const follower *self, sealnet_status status)
{
    remote_ok(self->daemon, status, "lost track of the job");
    training_keep_sessions(self->run,
                           ", where the job may still run; 'sealnet jobs' tells. Once it has ended");
    return false;
}

static bool fail_refused(const follower *self, sealnet_status status)
{
    const sealnet_client *client = self->daemon->client;
    remote_ok(self->daemon, status, "the job was refused");
    if (strcmp(sealnet_error_code(client), "dataset_mismatch") == 0)
        resident_show_mismatch(self->run->resident, chain_field(&self->run->model, PART_SEALED, "network"),
                               sealnet_error_field(client));
    return false;
}

static bool start_and_follow(follower *self)
{
    sealnet_status status = refresh(self);
    if (status >= SEALNET_INVALID && status < SEALNET_INTERNAL && !self->may_exist)
        return fail_refused(self, status);
    if (status != SEALNET_OK)
        return fail_out_of_touch(self, status);
    sealnet_client_set(self->daemon->client, SEALNET_OPT_RETRIES, NULL);
    announce(self);
    if ((status = follow(self)) != SEALNET_OK)
        return fail_out_of_touch(self, status);
    return is_in_state(self, "done") || settle_early_end(self);
}

bool training_run_job(training *run)
{
    size_t network_batch = run->data.form.batch * chain_subdivisions(&run->model);
    follower self = {.run = run,
                     .daemon = &run->model.parts[PART_SEALED],
                     .batch_rows = training_job_batch(run, network_batch)};
    uint64_t steps = training_length(run, network_batch);
    double per_epoch = (double)resident_steps(run->args, run->data.inputs.rows, self.batch_rows) /
                       (double)run->args->number[OPT_EPOCHS];

    run->first_step = json_integer_value(chain_field(&run->model, PART_SEALED, "step"));
    if (self.batch_rows > run->data.inputs.rows)
        return fail("--batch is more than the dataset's %zu rows; nothing was charged",
                    run->data.inputs.rows);
    if (!training_fit_schedule(run, &steps))
        return false;
    if (interrupt_requested())
        return fail("stopped before the job started, so nothing was charged");
    run->meter = progress_start(steps, per_epoch, run->args->text[OPT_JSON] != NULL);
    self.request = compose_request(run->args, steps, self.batch_rows);
    bool ok = (self.request || fail_memory()) && start_and_follow(&self);
    sealnet_reply_free(self.job);
    free(self.request);
    return ok;
}
