#include "server/keeper/jobs/budget.h"

#include <stdlib.h>

#define DEFAULT_DELTA 1e-5
enum { MOST_READER_RUNS = SN_DP_MAX_RUNS / 10 };

sn_dp_run sn_job_run(const sn_job_plan *plan, int64_t steps)
{
    return (sn_dp_run){
        .noise = plan->noise, .rate = (double)plan->batch / (double)plan->rows, .steps = steps};
}

double sn_budget_delta(const sn_dataset_record *dataset)
{
    return dataset->budget.epsilon > 0 ? dataset->budget.delta : DEFAULT_DELTA;
}

/* ---- Turns. Between reading a dataset's jobs and adding one, no other may be added ---- */

struct sn_charge_turn {
    sn_charge_turn *next;
    const char *dataset;
};

static sn_charge_turn **place_of(sn_jobs *jobs, const char *dataset)
{
    sn_charge_turn **place = &jobs->turns;

    while (*place && strcmp((*place)->dataset, dataset) != 0)
        place = &(*place)->next;
    return place;
}

static void take_turn(sn_jobs *jobs, sn_charge_turn *turn)
{
    pthread_mutex_lock(&jobs->lock);
    while (*place_of(jobs, turn->dataset))
        pthread_cond_wait(&jobs->changed, &jobs->lock);
    turn->next = jobs->turns;
    jobs->turns = turn;
    pthread_mutex_unlock(&jobs->lock);
}

static void end_turn(sn_jobs *jobs, const sn_charge_turn *turn)
{
    pthread_mutex_lock(&jobs->lock);
    *place_of(jobs, turn->dataset) = turn->next;
    pthread_cond_broadcast(&jobs->changed);
    pthread_mutex_unlock(&jobs->lock);
}

/* ---- Composing ---- */

typedef struct {
    size_t count;
    sn_dp_run runs[SN_DP_MAX_RUNS];
} run_list;

typedef struct {
    sn_store *store;
    const sn_job *job;
    run_list by_all, by_key;
    sn_spending spent; /* with this job */
} charge;

/* Runs of the same figures are one longer run, which the accountant finds quicker. */
static sn_status add_run(run_list *list, sn_dp_run run, sn_error *error)
{
    for (sn_dp_run *same = list->runs; same < list->runs + list->count; same++) {
        if (same->noise == run.noise && same->rate == run.rate &&
            same->steps <= SN_DP_MAX_STEPS - run.steps) {
            same->steps += run.steps;
            return SN_OK;
        }
    }
    if (list->count == SN_DP_MAX_RUNS)
        return sn_fail(error, SN_CONFLICT, "too_many_jobs", "dataset",
                       "the dataset's jobs have had %d different pairs of noise and batch, the most that the "
                       "accountant composes; use an earlier job's",
                       SN_DP_MAX_RUNS);
    list->runs[list->count++] = run;
    return SN_OK;
}

/* All its steps count, however it ended. */
static sn_status count_job(void *context, const sn_job *job, sn_error *error)
{
    charge *self = context;
    const sn_dp_run run = sn_job_run(&job->plan, job->plan.steps);

    if (run.noise == 0)
        return SN_OK;
    const sn_status status = add_run(&self->by_all, run, error);
    return status == SN_OK && strcmp(job->key, self->job->key) == 0 ? add_run(&self->by_key, run, error)
                                                                    : status;
}

/* The list is shared and never shrinks, so one reader may not fill it, however little its jobs spend. */
static sn_status count_new_job(charge *self, sn_error *error)
{
    const sn_job *job = self->job;
    const size_t before = self->by_all.count;
    const sn_status status = count_job(self, job, error);

    if (status != SN_OK || self->by_all.count == before || self->by_key.count <= MOST_READER_RUNS ||
        strcmp(job->key, job->owner) == 0)
        return status;
    return sn_fail(
        error, SN_CONFLICT, "too_many_jobs", "dataset",
        "this key's jobs on the dataset have had %d different pairs of noise and batch, the most for "
        "a reader; use an earlier job's",
        MOST_READER_RUNS);
}

static bool are_same(const run_list *one, const run_list *other)
{
    bool same = one->count == other->count;

    for (size_t i = 0; same && i < one->count; i++)
        same = one->runs[i].noise == other->runs[i].noise && one->runs[i].rate == other->runs[i].rate &&
               one->runs[i].steps == other->runs[i].steps;
    return same;
}

static sn_status compose(charge *self, double delta, sn_error *error)
{
    const sn_job_filter earlier = {.dataset = self->job->dataset};
    sn_status status;

    if ((status = sn_store_each_job(self->store, earlier, count_job, self, error)) != SN_OK ||
        (status = count_new_job(self, error)) != SN_OK ||
        (status = sn_dp_epsilon(&self->spent.by_all, self->by_all.runs, self->by_all.count, delta, error)) !=
            SN_OK)
        return status;
    self->spent.by_key = self->spent.by_all;
    if (are_same(&self->by_all, &self->by_key))
        return SN_OK;
    return sn_dp_epsilon(&self->spent.by_key, self->by_key.runs, self->by_key.count, delta, error);
}

/* ---- Deciding ---- */

static sn_status refuse(const char *whose, const char *limit_name, double spent, double limit,
                        sn_error *error)
{
    return sn_fail(
        error, SN_FORBIDDEN, "budget_spent", "dp",
        "this job would bring %s epsilon to %.6g, past its %s of %.6g, and nothing was charged. Ask for "
        "a smaller epsilon, more noise or fewer steps",
        whose, spent, limit_name, limit);
}

/* Within the transaction, since the owner may have changed the dataset while the accountant worked. */
static sn_status admit(void *context, sn_error *error)
{
    const charge *self = context;
    const sn_job *job = self->job;
    sn_dataset_record dataset;
    const sn_status status = sn_store_find_dataset(self->store, &dataset, job->dataset, job->key, error);

    if (status != SN_OK)
        return status;
    if (dataset.rows != (uint64_t)job->plan.rows)
        return sn_fail(error, SN_CONFLICT, "dataset_open", "dataset",
                       "rows were added while the job was being planned; close the dataset, and ask again");
    if (dataset.budget.epsilon > 0 && !(self->spent.by_all <= dataset.budget.epsilon))
        return refuse("the dataset's", "budget", self->spent.by_all, dataset.budget.epsilon, error);
    if (dataset.cap > 0 && !(self->spent.by_key <= dataset.cap))
        return refuse("this key's", "cap", self->spent.by_key, dataset.cap, error);
    return sn_store_close_dataset(self->store, job->dataset, error);
}

sn_status sn_budget_charge(sn_jobs *jobs, const sn_job *job, const sn_job_ticket *ticket,
                           const sn_dataset_record *dataset, sn_error *error)
{
    sn_charge_turn turn = {.dataset = job->dataset};
    charge *self = calloc(1, sizeof *self);

    if (!self)
        return sn_fail_memory(error);
    self->store = jobs->sessions->store;
    self->job = job;
    take_turn(jobs, &turn);
    sn_status status = job->plan.noise > 0 ? compose(self, sn_budget_delta(dataset), error) : SN_OK;
    if (status == SN_OK)
        status = sn_store_add_job(self->store, job, ticket, self->spent, admit, self, error);
    end_turn(jobs, &turn);
    free(self);
    return status;
}
