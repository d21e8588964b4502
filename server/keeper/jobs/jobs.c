#include <stdlib.h>
#include <sys/eventfd.h>

#include "proto/fields.h"
#include "server/common/clock.h"
#include "server/common/system.h"
#include "server/keeper/jobs/budget.h"
#include "server/keeper/jobs/supervisor.h"

enum {
    CANCEL_SECONDS = 20,
    ACCOUNTING_MARKS =
        100, /* so a caller who polls puts the accountant to work at most this often in a job */
};

/* With the lock held. */
static sn_supervisor **place_of(sn_jobs *jobs, const char *id)
{
    sn_supervisor **place = &jobs->supervisors;

    while (*place && strcmp((*place)->job.id, id) != 0)
        place = &(*place)->next;
    return place;
}

static void discard(sn_supervisor *supervisor)
{
    sn_jobs *jobs = supervisor->jobs;

    pthread_mutex_lock(&jobs->lock);
    *place_of(jobs, supervisor->job.id) = supervisor->next;
    pthread_cond_broadcast(&jobs->changed);
    pthread_mutex_unlock(&jobs->lock);
    sn_fd_close(&supervisor->wake);
    free(supervisor);
}

static void run(void *supervisor, int unused)
{
    (void)unused;
    sn_supervise(supervisor);
    discard(supervisor);
}

sn_status sn_jobs_supervise(sn_jobs *jobs, sn_seat *seat, const sn_job *job, sn_error *error)
{
    int wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    if (wake < 0)
        return sn_fail_system(error, "watch a job");
    sn_supervisor *supervisor = malloc(sizeof *supervisor);
    if (!supervisor) {
        sn_fd_close(&wake);
        return sn_fail_memory(error);
    }
    pthread_mutex_lock(&jobs->lock);
    *supervisor = (sn_supervisor){.jobs = jobs,
                                  .seat = seat,
                                  .job = *job,
                                  .wake = wake,
                                  .wish = jobs->is_stopping ? SN_WISH_PAUSE : SN_WISH_RUN,
                                  .next = jobs->supervisors};
    jobs->supervisors = supervisor;
    pthread_mutex_unlock(&jobs->lock);

    sn_seat_reserve(seat);
    if (sn_pool_submit(jobs->pool, run, supervisor, 0))
        return SN_OK;
    sn_seat_release(seat);
    discard(supervisor);
    return sn_fail(error, SN_UNAVAILABLE, "system_error", NULL, "cannot start a thread for the job");
}

static sn_status resume(sn_jobs *jobs, const sn_job *job, sn_error *error)
{
    sn_session_record record;
    sn_seat *seat;
    sn_status status = sn_store_find_session(jobs->sessions->store, &record, job->session, NULL, error);

    if (status == SN_NOT_FOUND) {
        sn_job orphan = *job;
        orphan.state = SN_JOB_CANCELLED;
        return sn_store_update_job(jobs->sessions->store, &orphan, error);
    }
    if (status != SN_OK || (status = sn_sessions_enter(jobs->sessions, &seat, &record, error)) != SN_OK)
        return status;
    return sn_seat_leave(seat, sn_jobs_supervise(jobs, seat, job, error), error);
}

sn_status sn_jobs_resume_all(sn_jobs *jobs, sn_error *error)
{
    sn_job_list list = {0};
    sn_status status =
        sn_store_list_jobs(jobs->sessions->store, &list, (sn_job_filter){.is_running = true}, error);

    for (size_t i = 0; status == SN_OK && i < list.count; i++)
        status = resume(jobs, &list.jobs[i], error);
    free(list.jobs);
    return status;
}

static void ask(sn_supervisor *supervisor, sn_job_wish wish)
{
    if (supervisor->wish >= wish)
        return;
    supervisor->wish = wish;
    eventfd_write(supervisor->wake, 1);
}

/* With the lock held. Ids are random, so none stands for two things. Returns whether any job is left. */
static bool ask_to_cancel(sn_jobs *jobs, const char *id)
{
    bool found = false;

    for (sn_supervisor *supervisor = jobs->supervisors; supervisor; supervisor = supervisor->next) {
        const sn_job *job = &supervisor->job;
        if (sn_names_find(SN_NAMES(job->id, job->session, job->dataset, job->key, job->owner), id) >= 0) {
            ask(supervisor, SN_WISH_CANCEL);
            found = true;
        }
    }
    return found;
}

void sn_jobs_cancel(sn_jobs *jobs, const char *id)
{
    const struct timespec deadline = sn_wall_clock_after(CANCEL_SECONDS * SN_SECOND);

    pthread_mutex_lock(&jobs->lock);
    for (int result = 0; result == 0 && ask_to_cancel(jobs, id);)
        result = pthread_cond_timedwait(&jobs->changed, &jobs->lock, &deadline);
    pthread_mutex_unlock(&jobs->lock);
}

void sn_jobs_pause_all(sn_jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    jobs->is_stopping = true;
    for (sn_supervisor *supervisor = jobs->supervisors; supervisor; supervisor = supervisor->next)
        ask(supervisor, SN_WISH_PAUSE);
    pthread_mutex_unlock(&jobs->lock);
}

void sn_jobs_read_progress(sn_jobs *jobs, sn_job *job)
{
    const uint64_t step =
        job->state == SN_JOB_RUNNING ? sn_sessions_job_step(jobs->sessions, job->session) : 0;

    if (step > (uint64_t)job->step && step <= (uint64_t)job->plan.steps)
        job->step = (int64_t)step;
}

/* Gives the ε that is known for this step, if `epsilon` is 0. Otherwise it keeps that one. */
static double remember(sn_jobs *jobs, const char *id, int64_t step, double epsilon)
{
    pthread_mutex_lock(&jobs->lock);
    sn_supervisor *supervisor = *place_of(jobs, id);
    if (supervisor && epsilon > 0) {
        supervisor->accounted_step = step;
        supervisor->accounted_epsilon = epsilon;
    } else if (supervisor && supervisor->accounted_step == step) {
        epsilon = supervisor->accounted_epsilon;
    }
    pthread_mutex_unlock(&jobs->lock);
    return epsilon;
}

sn_status sn_jobs_epsilon_so_far(double *out, sn_jobs *jobs, const sn_job *job, sn_error *error)
{
    const sn_job_plan *plan = &job->plan;
    const int64_t stride = job->state == SN_JOB_RUNNING ? 1 + (plan->steps - 1) / ACCOUNTING_MARKS : 1;
    const int64_t mark = (job->step + stride - 1) / stride * stride;

    *out = mark >= plan->steps ? plan->epsilon : remember(jobs, job->id, mark, 0);
    if (mark == 0 || *out > 0)
        return SN_OK;

    const sn_dp_run so_far = sn_job_run(plan, mark);
    const sn_status status = sn_dp_epsilon(out, &so_far, 1, plan->delta, error);
    if (*out > plan->epsilon) /* two bounds, each with its own rounding */
        *out = plan->epsilon;
    if (status == SN_OK)
        remember(jobs, job->id, mark, *out);
    return status;
}
