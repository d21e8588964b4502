/* Starting, showing and cancelling jobs. */
#include "server/keeper/handlers.h"

#include <sodium.h>
#include <stdlib.h>

#include "server/common/system.h"
#include "server/keeper/jobs/budget.h"
#include "server/keeper/jobs/request.h"
#include "server/keeper/jobs/supervisor.h"

enum { MOST_LISTED = 1000 };

/* ---- Showing ---- */

/* Takes over `more`. Gives NULL if either is, or memory runs out. */
static json_t *extend(json_t *object, json_t *more)
{
    if (json_object_update_new(object, more) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *describe(const sn_job *job)
{
    const sn_job_plan *plan = &job->plan;
    json_t *json = json_pack("{ss ss ss ss sI sI sI ss}", "id", job->id, "session", job->session, "dataset",
                             job->dataset, "state", sn_job_state_names[job->state], "step",
                             (json_int_t)job->step, "steps", (json_int_t)plan->steps, "batch",
                             (json_int_t)plan->batch, "created", job->created);

    if (job->ended[0])
        json = extend(json, json_pack("{ss}", "ended", job->ended));
    if (plan->clip > 0)
        json = extend(json, json_pack("{sf sf}", "clip", plan->clip, "noise", plan->noise));
    if (plan->noise > 0)
        json = extend(json, json_pack("{sf sf}", "epsilon", plan->epsilon, "delta", plan->delta));
    if (job->state == SN_JOB_FAILED)
        json = extend(
            json, json_pack("{s{ss ss}}", "error", "code", job->cause.code, "message", job->cause.message));
    return json;
}

static sn_job_filter visible_jobs(const sn_keeper_request *call, const char *id)
{
    return (sn_job_filter){.id = id, .visible_to = call->access.who.key, .most = MOST_LISTED};
}

sn_status sn_show_job(sn_keeper_request *call, sn_error *error)
{
    sn_jobs *jobs = &call->keeper->jobs;
    double so_far;
    sn_job job;
    sn_status status = sn_store_find_job(call->keeper->store, &job, visible_jobs(call, call->item), error);

    if (status != SN_OK)
        return status;
    sn_jobs_read_progress(jobs, &job);
    if (job.plan.noise == 0)
        return sn_reply_with(call, describe(&job), error);
    if ((status = sn_jobs_epsilon_so_far(&so_far, jobs, &job, error)) != SN_OK)
        return status;
    return sn_reply_with(call, extend(describe(&job), json_pack("{sf}", "epsilon_so_far", so_far)), error);
}

static sn_status reply_with_jobs(sn_keeper_request *call, sn_job_filter filter, sn_error *error)
{
    sn_job_list found = {0};
    json_t *list;
    sn_status status = sn_reply_with_list(call, &list, "jobs", error);

    if (status == SN_OK)
        status = sn_store_list_jobs(call->keeper->store, &found, filter, error);
    for (size_t i = 0; status == SN_OK && i < found.count; i++) {
        sn_jobs_read_progress(&call->keeper->jobs, &found.jobs[i]);
        if (json_array_append_new(list, describe(&found.jobs[i])) != 0)
            status = sn_fail_memory(error);
    }
    free(found.jobs);
    return status;
}

sn_status sn_list_jobs(sn_keeper_request *call, sn_error *error)
{
    return reply_with_jobs(call, visible_jobs(call, NULL), error);
}

sn_status sn_list_dataset_jobs(sn_keeper_request *call, sn_error *error)
{
    sn_job_filter filter = visible_jobs(call, NULL);
    sn_dataset_record dataset;
    const sn_status status =
        sn_store_find_dataset(call->keeper->store, &dataset, call->item, call->access.who.key, error);

    filter.dataset = call->item;
    return status == SN_OK ? reply_with_jobs(call, filter, error) : status;
}

/* A job is listed from its charge on, but hears no cancel until it has a supervisor. The call that starts it
 * holds the session's seat across the two. */
static sn_status await_supervisor(sn_keeper *keeper, const sn_job *job, sn_error *error)
{
    sn_session_record record;
    sn_seat *seat;
    sn_status status = sn_store_find_session(keeper->store, &record, job->session, NULL, error);

    if (status == SN_OK && (status = sn_sessions_enter(&keeper->sessions, &seat, &record, error)) == SN_OK)
        sn_seat_vacate(seat);
    return status == SN_NOT_FOUND ? SN_OK : status;
}

sn_status sn_cancel_job(sn_keeper_request *call, sn_error *error)
{
    sn_job job;
    sn_status status = sn_store_find_job(call->keeper->store, &job, visible_jobs(call, call->item), error);

    if (status == SN_OK && job.state == SN_JOB_RUNNING)
        status = await_supervisor(call->keeper, &job, error);
    if (status != SN_OK)
        return status;
    sn_jobs_cancel(&call->keeper->jobs, job.id);
    return sn_show_job(call, error);
}

/* ---- Starting. All that can be refused is, before the charge ---- */

static sn_status check_dataset(const sn_dataset_record *dataset, const sn_job_request *request,
                               const char *key, sn_error *error)
{
    if (dataset->budget.epsilon > 0 && request->noise == 0 && request->epsilon == 0)
        return sn_fail(
            error, SN_FORBIDDEN, "needs_dp", "dp",
            "the dataset has a privacy budget, so a job on it needs `dp`, with an epsilon or with noise "
            "above 0");
    if (!dataset->closed && strcmp(dataset->owner, key) != 0)
        return sn_fail(error, SN_CONFLICT, "dataset_open", "dataset",
                       "the dataset may still get rows; its owner must close it first");
    if (dataset->rows == 0)
        return sn_fail(error, SN_CONFLICT, "dataset_empty", "dataset",
                       "the dataset has no rows; append some first");
    return SN_OK;
}

/* So that damage which is plain to see costs no privacy. */
static sn_status check_file(const sn_datasets *datasets, const char *id, sn_error *error)
{
    sn_row_access access;
    int fd = 0;
    const sn_status status = sn_dataset_open(&fd, &access, datasets, id, error);

    sodium_memzero(&access, sizeof access);
    sn_fd_close(&fd);
    return status;
}

static sn_status ask_worker(sn_worker *worker, uint64_t *network_batch, const sn_job *job,
                            const sn_dataset_record *dataset, const sn_body *meaning, sn_error *error)
{
    sn_job_order order = sn_job_order_of(job);

    memcpy(order.dataset.dataset, dataset->id, sizeof order.dataset.dataset);
    order.dataset.layout = dataset->layout;
    order.dataset.rows = dataset->rows;
    return sn_worker_check_job(worker, network_batch, &order, meaning, error);
}

/* Only the worker knows the network, so it is told what the dataset says of its rows. */
static sn_status check_plan(sn_keeper *keeper, sn_worker *worker, const sn_job *job,
                            const sn_dataset_record *dataset, sn_error *error)
{
    const bool is_site = sn_federation_exists(&worker->terms.policy.federation) &&
                         keeper->keys->is_listed(keeper->keys, worker->policy_keys.sites);
    sn_body meaning = {.fields = json_pack("{sb}", "is_site", is_site)};
    uint64_t batch;
    sn_status status = meaning.fields ? sn_store_read_about(keeper->store, meaning.fields, dataset->id, error)
                                      : sn_fail_memory(error);

    if (status == SN_OK)
        status = ask_worker(worker, &batch, job, dataset, &meaning, error);
    sn_body_clear(&meaning);
    return status;
}

/* The front is cut off first, so the model that is checked is the one that is trained. */
static sn_status plan_job(sn_job *job, const sn_job_request *request, const sn_dataset_record *dataset,
                          sn_keeper_request *call, sn_error *error)
{
    sn_seat *seat = call->seat;
    sn_job_plan *plan = &job->plan;
    uint64_t batch;
    sn_worker *worker;
    sn_status status;

    if ((status = sn_seat_worker(seat, &worker, error)) != SN_OK ||
        (status = sn_worker_detach(worker, error)) != SN_OK ||
        (status = ask_worker(worker, &batch, job, dataset, NULL, error)) != SN_OK ||
        (status = sn_job_plan_steps(plan, request, (int64_t)dataset->rows, batch, error)) != SN_OK ||
        (status = sn_job_plan_privacy(plan, request, sn_budget_delta(dataset), error)) != SN_OK ||
        (status = check_plan(call->keeper, worker, job, dataset, error)) != SN_OK ||
        (status = sn_statement_check_room(&worker->privacy, plan, error)) != SN_OK ||
        (status = sn_seat_settle(seat, error)) != SN_OK)
        return status;
    plan->first_step = worker->stored_step;
    return SN_OK;
}

static sn_status hand_over(sn_keeper_request *call, sn_job *job, sn_error *error)
{
    const sn_status status = sn_jobs_supervise(&call->keeper->jobs, call->seat, job, &job->cause);

    if (status == SN_OK)
        return SN_OK;
    job->state = SN_JOB_FAILED;
    return sn_store_update_job(call->keeper->store, job, error);
}

/* Leaves in `call->item` the id of the job that this request has already started, or "". Any other job must
 * have ended. That is asked first, so that a repeat which races its original is never refused. */
static sn_status find_earlier(sn_keeper_request *call, const sn_job_request *request, sn_error *error)
{
    const char *session = call->access.session.id;
    const sn_status busy = sn_store_check_no_job(call->keeper->store, session, error);
    const sn_status status =
        sn_store_redeem_ticket(call->keeper->store, call->item, session, &request->ticket, error);

    return status != SN_OK || call->item[0] ? status : busy;
}

/* In the seat. Leaves the id of the job, new or not, in `call->item`. */
static sn_status start_job(sn_keeper_request *call, const sn_job_request *request, sn_error *error)
{
    const sn_session_record *session = &call->access.session;
    sn_store *store = call->keeper->store;
    sn_dataset_record dataset;
    sn_job job = {0};
    sn_status status = find_earlier(call, request, error);

    if (status != SN_OK || call->item[0] ||
        (status = sn_store_find_dataset(store, &dataset, request->dataset, session->key, error)) != SN_OK ||
        (status = check_dataset(&dataset, request, session->key, error)) != SN_OK ||
        (status = check_file(&call->keeper->datasets, dataset.id, error)) != SN_OK)
        return status;

    sn_id_make(job.id);
    memcpy(job.key, session->key, sizeof job.key);
    memcpy(job.session, session->id, sizeof job.session);
    memcpy(job.dataset, dataset.id, sizeof job.dataset);
    memcpy(job.owner, dataset.owner, sizeof job.owner);
    if ((status = plan_job(&job, request, &dataset, call, error)) != SN_OK ||
        (status = sn_budget_charge(&call->keeper->jobs, &job, &request->ticket, &dataset, error)) != SN_OK)
        return status;
    memcpy(call->item, job.id, sizeof job.id);
    return hand_over(call, &job, error);
}

sn_status sn_create_job(sn_keeper_request *call, sn_error *error)
{
    const sn_session_record *session = &call->access.session;
    sn_job_request request;
    sn_status status;

    /* Asked here as well as in the seat, which a running job may hold for the length of a checkpoint. */
    if ((status = sn_job_request_read(&request, call->request.body.fields, error)) != SN_OK ||
        (status = find_earlier(call, &request, error)) != SN_OK)
        return status;
    if (!call->item[0] &&
        (status = sn_sessions_enter(&call->keeper->sessions, &call->seat, session, error)) == SN_OK)
        status = sn_seat_leave(call->seat, start_job(call, &request, error), error);
    return status == SN_OK ? sn_show_job(call, error) : status;
}
