#include "server/worker/job.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/worker/gate.h"
#include "server/worker/job_rows.h"
#include "server/worker/state.h"

struct sn_job {
    sn_session *session;
    sn_pulse *pulse;
    sn_job_rows rows;
    uint64_t steps, batch;
    bool is_private;
    pthread_mutex_t updating; /* guards the weights, the optimiser's state and the session's `settled` */
    atomic_bool is_stopped;
};

/* ---- Checking ---- */

/* A plain job trains as a caller's steps would, under the network's own `dp` if it has one. */
static nn_settings settings_for(const sn_model *model, const sn_job_order *order)
{
    nn_settings settings = model->network.values.settings;

    if (order->clip > 0)
        settings.privacy = (nn_privacy){order->clip, order->noise};
    return settings;
}

static sn_status check_sizes(const sn_job_order *order, sn_error *error)
{
    const uint64_t rows = order->dataset.rows;
    int64_t total;

    if (rows == 0 || rows > SN_MAX_DATASET_ROWS || order->batch == 0 ||
        (order->clip > 0 && order->batch > rows))
        return sn_fail(error, SN_INVALID, "invalid_value", "batch",
                       "batch must be from 1 to the dataset's %" PRIu64 " rows", rows);
    if (__builtin_mul_overflow(order->steps, order->batch, &total))
        return sn_fail(error, SN_TOO_LARGE, "too_large", "steps",
                       "steps times batch is past 2^63; run fewer");
    return SN_OK;
}

static sn_status check_privacy(const sn_model *model, const sn_job_order *order, sn_error *error)
{
    const nn_privacy privacy = settings_for(model, order).privacy;
    nn_error cause;

    if (order->clip == 0)
        return SN_OK;
    const sn_status status =
        sn_from_engine(nn_model_check_privacy(model->engine, &privacy, &cause), &cause, error);
    if (status != SN_OK)
        sn_error_within(error, "dp");
    return status;
}

/* Plans on a twin, whose weights take no memory, since configuring the model itself would change it. */
static sn_status check_memory(const sn_session *session, const sn_job_order *order, sn_error *error)
{
    const sn_model *model = session->model;
    const nn_settings settings = settings_for(model, order);
    const size_t limit = session->host.memory_limit;
    nn_plan_info plan = {0};
    sn_model *twin;
    nn_error cause;

    sn_status status = sn_model_build(&twin, model->network.json, model->layers, NULL, &session->host, error);
    if (status == SN_OK)
        status = sn_from_engine(nn_model_configure(twin->engine, &settings, &cause), &cause, error);
    if (status == SN_OK)
        status = sn_from_engine(nn_model_describe_plan(twin->engine, true, &plan, &cause), &cause, error);
    free(plan.nodes);
    sn_model_free(twin);
    if (status == SN_OK && limit &&
        (plan.tensor_bytes > limit || plan.arena_bytes > limit - plan.tensor_bytes))
        return sn_fail(
            error, SN_TOO_LARGE, "too_large", NULL,
            "training at the network's batch of %d is past the memory limit of %zu MiB; lower that "
            "batch, which the job's may exceed",
            settings.batch, limit >> 20);
    return status;
}

static sn_status check_order(const sn_session *session, const sn_job_order *order, sn_error *error)
{
    const sn_row_format format = sn_session_row_format(session);
    sn_status status;

    if (!nn_model_has_loss(session->model->engine))
        return sn_fail(error, SN_CONFLICT, "no_loss", NULL,
                       "a job needs a network with a loss; end it in a softmax or cost");
    if ((status = check_sizes(order, error)) != SN_OK ||
        (status = sn_job_rows_check(&order->dataset.layout, &format, error)) != SN_OK ||
        (status = check_privacy(session->model, order, error)) != SN_OK)
        return status;
    return check_memory(session, order, error);
}

static bool is_resumed(const sn_session *session, const sn_job_order *order)
{
    return session->job.id[0] && strncmp(session->job.id, order->id, sizeof order->id) == 0;
}

sn_status sn_job_check(uint64_t *network_batch, const sn_session *session, const sn_job_order *order,
                       sn_error *error)
{
    sn_status status;

    if ((status = sn_session_require_no_job(session, error)) != SN_OK ||
        (status = sn_gate_job(session, order, error)) != SN_OK ||
        (status = sn_session_require_layers(session, error)) != SN_OK)
        return status;
    *network_batch = (uint64_t)session->model->network.values.settings.batch;
    if (order->steps == 0 || (status = check_order(session, order, error)) != SN_OK ||
        is_resumed(session, order)) /* which goes on for as long as max_rows lets it */
        return status;
    return sn_gate_job_rows(session, order->steps * order->batch, error);
}

/* ---- Beginning ---- */

static sn_status prepare_model(sn_model *model, const sn_job_order *order, sn_error *error)
{
    const nn_settings settings = settings_for(model, order);
    nn_error cause;

    nn_status status = nn_model_configure(model->engine, &settings, &cause);
    if (status == NN_OK)
        status = nn_model_reserve(model->engine, true, NULL, &cause);
    if (status == NN_OK)
        status = nn_model_reserve_update(model->engine, &cause);
    /* That touches every page, so the worker's resident size does not tell of its largest draw. */
    if (status == NN_OK && order->clip > 0)
        nn_model_forget_rows(model->engine);
    return sn_from_engine(status, &cause, error);
}

static void enter_job(sn_session *session, const sn_job_order *order)
{
    sn_job_state *state = &session->job;

    if (!is_resumed(session, order)) {
        snprintf(state->id, sizeof state->id, "%.*s", (int)sizeof order->id - 1, order->id);
        state->steps_done = 0;
    }
    nn_model_forget_rows(session->model->engine);
    sn_session_forget_rows(session);
    sn_session_end_building(session);
    state->settled = nn_model_progress(session->model->engine);
    state->first_step = state->settled.step - (int64_t)state->steps_done;
    state->is_active = true;
    session->history.changes++;
    session->history.trained_openly |= order->clip == 0;
    session->work.trained_openly |= order->noise == 0;
}

sn_status sn_job_begin(sn_job **out, sn_session *session, const sn_job_order *order, int fd, sn_pulse *pulse,
                       sn_error *error)
{
    uint64_t network_batch;
    sn_status status = sn_job_check(&network_batch, session, order, error);

    *out = NULL;
    if (status != SN_OK || (status = sn_site_begin(session, error)) != SN_OK)
        return status;
    sn_job *job = malloc(sizeof *job);
    if (!job)
        return sn_fail_memory(error);
    *job = (sn_job){.session = session,
                    .pulse = pulse,
                    .steps = order->steps,
                    .batch = order->batch,
                    .is_private = order->clip > 0,
                    .updating = PTHREAD_MUTEX_INITIALIZER};
    enter_job(session, order);
    if ((status = prepare_model(session->model, order, error)) != SN_OK ||
        (status = sn_job_rows_open(&job->rows, order, fd, session->model, session->job.first_step, error)) !=
            SN_OK) {
        sn_job_free(job);
        return status;
    }
    atomic_store(&pulse->job_step, session->job.steps_done);
    *out = job;
    return SN_OK;
}

void sn_job_free(sn_job *job)
{
    if (!job)
        return;
    sn_job_rows_close(&job->rows);
    pthread_mutex_destroy(&job->updating);
    free(job);
}

/* ---- Running ---- */

void sn_job_hold(sn_job *job)
{
    pthread_mutex_lock(&job->updating);
}

void sn_job_release(sn_job *job)
{
    pthread_mutex_unlock(&job->updating);
}

void sn_job_stop(sn_job *job)
{
    job->is_stopped = true;
    sn_job_hold(job);
    sn_job_release(job);
}

static sn_status check_not_stopped(const sn_job *job, sn_error *error)
{
    return job->is_stopped ? sn_fail(error, SN_CONFLICT, "stopped", NULL, "the job was stopped") : SN_OK;
}

static sn_status add_piece(sn_job *job, sn_error *error)
{
    nn_model *engine = job->session->model->engine;
    nn_batch piece;
    nn_error cause;

    const sn_status read = sn_job_rows_next(&piece, &job->rows, engine, error);
    if (read != SN_OK || piece.rows == 0)
        return read;
    if (job->is_private)
        return sn_from_engine(nn_private_add(engine, &piece, &cause), &cause, error);
    nn_status status = nn_forward(engine, &piece, true, NULL, &cause);
    if (status == NN_OK)
        status = nn_backward(engine, NULL, &cause);
    return sn_from_engine(status, &cause, error);
}

static void record_step(sn_job *job, nn_backlog applied)
{
    sn_job_state *state = &job->session->job;

    sn_site_count(&job->session->work, applied);
    state->settled = nn_model_progress(job->session->model->engine);
    atomic_store(&job->pulse->job_step, ++state->steps_done);
    atomic_fetch_add(&job->pulse->rows, job->batch);
    atomic_fetch_add(&job->pulse->changes, 1);
}

static sn_status update(sn_job *job, sn_error *error)
{
    nn_model *engine = job->session->model->engine;
    /* How many rows a private step drew is a secret. */
    const nn_backlog applied =
        job->is_private ? (nn_backlog){.gradient_rows = (int64_t)job->batch} : nn_model_backlog(engine);
    nn_error cause;

    sn_job_hold(job);
    sn_status status = check_not_stopped(job, error);
    if (status == SN_OK)
        status = sn_from_engine(job->is_private ? nn_private_update(engine, job->batch, &cause)
                                                : nn_update(engine, NULL, &cause),
                                &cause, error);
    if (status == SN_OK)
        record_step(job, applied);
    sn_job_release(job);
    return status;
}

static sn_status take_step(sn_job *job, sn_error *error)
{
    sn_status status = check_not_stopped(job, error);

    if (status == SN_OK)
        status = sn_gate_job_step(job->session, job->batch, error);
    sn_job_rows_start_step(&job->rows, job->session->job.steps_done);
    while (status == SN_OK && sn_job_rows_remain(&job->rows))
        if ((status = add_piece(job, error)) == SN_OK)
            status = check_not_stopped(job, error);
    return status != SN_OK ? status : update(job, error);
}

sn_status sn_job_run(sn_job *job, sn_error *error)
{
    sn_status status = SN_OK;

    while (status == SN_OK && job->session->job.steps_done < job->steps)
        status = take_step(job, error);
    sn_job_rows_close(&job->rows);
    sn_job_hold(job);
    nn_model_forget_rows(job->session->model->engine);
    sn_job_release(job);
    return status;
}
