#include "server/keeper/jobs/supervisor.h"

#include <math.h>
#include <sodium.h>
#include <sys/eventfd.h>

#include "server/common/system.h"

enum {
    MOST_SETBACKS = 3, /* with no checkpoint between them */
    RETRY_MS = 1000,   /* for room, or for a disk that has failed */
};

typedef struct {
    sn_supervisor *supervisor;
    sn_sessions *sessions;
    sn_seat *seat;
    sn_job job;        /* its state runs ahead of the store's until `is_over` */
    sn_channel ending; /* open while a worker is taking steps */
    int setbacks;
    bool is_over;
} life;

sn_job_order sn_job_order_of(const sn_job *job)
{
    const sn_job_plan *plan = &job->plan;
    sn_job_order order = {
        .steps = plan->steps, .batch = plan->batch, .clip = plan->clip, .noise = plan->noise};

    memcpy(order.id, job->id, sizeof order.id);
    return order;
}

static void fail(life *self, const sn_error *cause)
{
    self->job.state = SN_JOB_FAILED;
    self->job.cause = *cause;
}

/* The steps since the last checkpoint are lost. Nobody has seen their outcome, so they are run again free. */
static void suffer_setback(life *self, const char *why)
{
    sn_error cause;

    sn_channel_close(&self->ending);
    self->job.state = SN_JOB_RUNNING;
    if (self->supervisor->wish != SN_WISH_RUN || ++self->setbacks < MOST_SETBACKS)
        return;
    sn_error_set(
        &cause, SN_UNAVAILABLE, "worker_died", NULL,
        "the job lost its worker %d times between checkpoints, and the session is back at the last. The "
        "latest cause: %s",
        MOST_SETBACKS, why);
    fail(self, &cause);
}

/* ---- Starting a worker ---- */

static sn_status start_worker(life *self, sn_error *error)
{
    sn_job_order order = sn_job_order_of(&self->job);
    sn_session_record record;
    sn_worker *worker;
    int rows = 0;
    sn_status status;

    if ((status = sn_store_find_session(self->sessions->store, &record, self->job.session, NULL, error)) ==
            SN_OK &&
        (status = sn_dataset_open(&rows, &order.dataset, self->supervisor->jobs->datasets, self->job.dataset,
                                  error)) == SN_OK &&
        (status = sn_seat_resume(self->seat, &worker, error)) == SN_OK &&
        (status = sn_statement_add(&worker->privacy, &self->job, error)) == SN_OK)
        status = sn_worker_start_job(worker, &self->ending, &order, rows, error);
    if (status != SN_OK)
        sn_seat_replace_worker(self->seat, NULL);
    sodium_memzero(&order, sizeof order);
    sn_fd_close(&rows);
    return status;
}

static void launch(life *self)
{
    sn_error error;

    if (sn_seat_make_room(self->seat, &error) != SN_OK)
        return;

    const sn_status status = start_worker(self, &error);
    if (status == SN_NOT_FOUND) /* its session or its dataset has been deleted */
        self->job.state = SN_JOB_CANCELLED;
    else if (status == SN_UNAVAILABLE)
        suffer_setback(self, error.message);
    else if (status != SN_OK)
        fail(self, &error);
}

/* ---- Checkpoints, and the end ---- */

static bool checkpoint(life *self, sn_worker *worker)
{
    sn_error logged;

    if (sn_checkpoint_write(&self->sessions->checkpoints, worker, &logged) != SN_OK)
        return false;

    const int64_t done = worker->stored_step - self->job.plan.first_step;
    if (done > self->job.step)
        self->setbacks = 0;
    self->job.step = done < 0 ? 0 : done > self->job.plan.steps ? self->job.plan.steps : done;
    return true;
}

static bool record(life *self)
{
    sn_error error;

    if (sn_store_update_job(self->sessions->store, &self->job, &error) == SN_OK)
        return true;
    sn_log_error("job %s could not be recorded: %s", self->job.id, error.message);
    return false;
}

/* Leaves the worker idle and stored, with no way in for the front. */
static bool wind_down(life *self, sn_worker *worker)
{
    sn_error error;
    const bool has_stopped = sn_worker_stop_job(worker, &error) == SN_OK;

    sn_channel_close(&self->ending);
    return has_stopped && checkpoint(self, worker) && sn_worker_detach(worker, &error) == SN_OK;
}

/* `done` promises a checkpoint, so it waits for one however long the disk is full. */
static void conclude(life *self, sn_worker *worker, sn_job_wish wish)
{
    const bool is_stored = worker && wind_down(self, worker);

    if (self->job.state == SN_JOB_DONE && !is_stored && wish == SN_WISH_RUN)
        return;
    if (self->job.state == SN_JOB_DONE && is_stored)
        self->job.step = self->job.plan.steps;
    else if (self->job.state == SN_JOB_DONE)
        self->job.state = SN_JOB_RUNNING;
    if (self->job.state == SN_JOB_RUNNING && wish == SN_WISH_CANCEL)
        self->job.state = SN_JOB_CANCELLED;
    self->is_over = record(self) || self->supervisor->jobs->is_stopping;
}

/* ---- The round ---- */

static void hear_worker(life *self, sn_worker *worker)
{
    sn_message message;
    sn_error error;
    const sn_status status = sn_receive_reply(&self->ending, &message, &error);

    if (self->ending.broken)
        worker->process.channel.broken = true;
    else if (status == SN_OK)
        self->job.state = SN_JOB_DONE;
    else
        fail(self, &error);
    sn_message_clear(&message);
}

/* In the seat. Returns how many milliseconds may pass before the next round. */
static int act(life *self, sn_worker *worker, bool has_news)
{
    const sn_job_wish wish = self->supervisor->wish;

    if (worker && has_news)
        hear_worker(self, worker);
    if (worker && worker->process.channel.broken)
        return 0; /* leaving the seat buries it */
    if (!worker && (self->ending.fd || self->job.state == SN_JOB_DONE))
        suffer_setback(self, "the worker died");

    if (self->job.state != SN_JOB_RUNNING || wish != SN_WISH_RUN) {
        conclude(self, worker, wish);
        return RETRY_MS;
    }
    if (!worker)
        launch(self);
    else if (sn_worker_has_changed(worker) && checkpoint(self, worker))
        record(self);
    if (self->job.state != SN_JOB_RUNNING)
        return 0;
    return self->ending.fd ? (int)fmin(self->sessions->upkeep.checkpoint_seconds * 1e3, INT32_MAX) : RETRY_MS;
}

/* Returns whether the worker has spoken, or has died. */
static bool wait_for_news(life *self, int milliseconds)
{
    struct pollfd waits[] = {{.fd = self->supervisor->wake, .events = POLLIN},
                             {.fd = self->ending.fd ? self->ending.fd : -1, .events = POLLIN}};
    eventfd_t count;

    if (poll(waits, 2, milliseconds) > 0 && waits[0].revents)
        eventfd_read(waits[0].fd, &count);
    return waits[1].revents != 0;
}

void sn_supervise(sn_supervisor *supervisor)
{
    life self = {.supervisor = supervisor,
                 .sessions = supervisor->jobs->sessions,
                 .seat = supervisor->seat,
                 .job = supervisor->job};

    for (int pause = 0; !self.is_over; sn_seat_vacate(self.seat)) {
        const bool has_news = wait_for_news(&self, pause);
        pause = act(&self, sn_seat_return(self.seat), has_news);
        /* This ends the worker, and with it the dataset's key and all that it has seen of the rows. */
        if (self.is_over)
            sn_seat_release(self.seat);
    }
    sn_channel_close(&self.ending);
    sn_log_event(SN_LOG_INFO, self.job.state == SN_JOB_RUNNING ? "a job is paused" : "a job has ended",
                 (const char *const[]){"job", self.job.id, "session", self.job.session, "state",
                                       sn_job_state_names[self.job.state], "code", self.job.cause.code,
                                       NULL});
}
