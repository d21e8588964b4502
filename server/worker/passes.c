/* The commands that run and train a network. Each checks all of its request before it touches the model. */
#include <float.h>
#include <math.h>

#include "proto/fields.h"
#include "server/worker/results.h"
#include "server/worker/state.h"

/* ---- Reading requests ---- */

/* A choice's place is its SN_WANT_ bit. */
static const char *const forward_wants[] = {"output", NULL};
static const char *const backward_wants[] = {"output", "input_grad", NULL};

static sn_status read_want(unsigned *want, const sn_body *request, const char *const *choices,
                           sn_error *error)
{
    json_t *list = NULL;
    sn_status status = sn_field_list(&list, request->fields, "want", 0, SIZE_MAX, error);

    *want = 0;
    for (size_t i = 0; status == SN_OK && i < json_array_size(list); i++) {
        int choice = 0;
        status = sn_value_enum(&choice, json_array_get(list, i), "want", choices, error);
        *want |= 1U << choice;
    }
    return status;
}

static sn_status check_expected_step(const sn_session *session, const sn_body *request, sn_error *error)
{
    int64_t step = sn_session_step(session), expected = step;
    sn_status status = sn_field_integer(&expected, request->fields, "expect_step", 0, INT64_MAX, error);

    if (status == SN_OK && expected != step)
        return sn_fail(error, SN_CONFLICT, "wrong_step", "expect_step",
                       "the session is at step %lld, not %lld", (long long)step, (long long)expected);
    return status;
}

static sn_status require_loss(const sn_session *session, sn_error *error)
{
    if (!nn_model_has_loss(session->model->engine))
        return sn_fail(
            error, SN_CONFLICT, "no_loss", NULL,
            "the network ends in no softmax or cost, so it takes no targets; train it with forward, "
            "backward with grad, and update");
    return SN_OK;
}

static sn_status require_targets(bool present, sn_error *error)
{
    return present ? SN_OK
                   : sn_fail(error, SN_INVALID, "missing_field", "labels", "labels or truth is required");
}

static bool has_targets(const nn_batch *batch)
{
    return batch->labels || batch->truth;
}

/* A training pass with no targets of its own takes those that were stashed. */
static sn_status read_batch(nn_batch *batch, sn_session *session, const sn_body *request, bool train,
                            sn_error *error)
{
    sn_row_format format = sn_session_row_format(session);
    sn_targets *own = &session->buffers.targets;
    sn_status status = sn_rows_read_input(batch, &session->buffers.floats, request, &format, error);

    format.batch = SIZE_MAX; /* targets past the batch are at fault for not matching the input */
    if (status != SN_OK || (status = sn_rows_read_targets(own, request, &format, error)) != SN_OK)
        return status;
    return sn_rows_attach(batch, train && own->rows == 0 ? &session->stash : own, error);
}

/* ---- Driving the engine ---- */

/* Training that diverges is undone back to the last update, and so is what it added to the loss. */
static sn_status after_training(sn_session *session, nn_status status, const nn_error *cause, sn_error *error)
{
    if (status == NN_DIVERGED) {
        session->loss.sum = session->loss.sum_at_update;
        session->loss.rows = session->loss.rows_at_update;
    }
    return sn_from_engine(status, cause, error);
}

static void settle_loss(sn_loss_tally *tally)
{
    tally->sum_at_update = tally->sum;
    tally->rows_at_update = tally->rows;
}

typedef enum {
    ANSWER, /* inference, whose output goes only into this reply */
    INFER,  /* inference, whose output may be read later */
    TRAIN,
    STEP, /* training, with the update in the same call */
} pass_kind;

/* Does all that can refuse a pass, and counts its rows last: so they count just if they reach the model. */
static sn_status admit_rows(sn_session *session, const nn_batch *batch, pass_kind kind, sn_error *error)
{
    nn_model *engine = session->model->engine;
    nn_error cause;
    nn_status status = nn_batch_check(engine, batch, &cause);

    if (status == NN_OK)
        status = nn_model_reserve(engine, kind >= TRAIN, NULL, &cause);
    if (status == NN_OK && kind == STEP)
        status = nn_model_reserve_update(engine, &cause);
    if (status != NN_OK)
        return sn_from_engine(status, &cause, error);

    const sn_status begun = kind >= TRAIN ? sn_site_begin(session, error) : SN_OK;
    if (begun != SN_OK || !session->policy.has_max_rows)
        return begun;
    return sn_meter_charge(&session->meter, batch->rows, session->policy.max_rows, error);
}

/* They move with each training pass, and are just what DP refuses. */
static bool has_live_statistics(const nn_model *engine)
{
    nn_error cause;

    return nn_model_check_privacy(engine, &(nn_privacy){.clip = 1, .noise = 1}, &cause) != NN_OK;
}

static sn_status run_forward(sn_session *session, const nn_batch *batch, pass_kind kind, double *loss,
                             sn_error *error)
{
    bool train = kind >= TRAIN;
    nn_error cause;
    sn_status admitted = admit_rows(session, batch, kind, error);

    if (admitted != SN_OK)
        return admitted;
    nn_status status = nn_forward(session->model->engine, batch, train, loss, &cause);
    /* Even a pass that diverges tells something of the weights, so it ends building too. */
    sn_session_end_building(session);
    if (status == NN_OK) {
        session->output_owner = kind == ANSWER ? 0 : session->caller;
        session->output_source = session->caller;
    }
    if (status == NN_OK && train) {
        session->training_owner = session->caller;
        session->history.trained_openly |= has_live_statistics(session->model->engine);
    }
    return train ? after_training(session, status, &cause, error) : sn_from_engine(status, &cause, error);
}

static sn_status run_backward(sn_session *session, const float *grad, sn_error *error)
{
    nn_error cause;
    const nn_status status = nn_backward(session->model->engine, grad, &cause);

    if (status == NN_OK)
        session->output_owner = session->output_source = session->training_owner;
    return after_training(session, status, &cause, error);
}

static sn_status run_update(sn_session *session, const nn_optimizer *figures, sn_error *error)
{
    nn_error cause;
    const nn_backlog applied = nn_model_backlog(session->model->engine);
    const nn_status status = nn_update(session->model->engine, figures, &cause);

    if (status == NN_OK) {
        sn_site_count(&session->work, applied);
        settle_loss(&session->loss);
        session->history.trained_openly = true;
    }
    return after_training(session, status, &cause, error);
}

static void record_training(sn_session *session, const nn_batch *batch, double loss)
{
    session->stash.rows = 0;
    if (has_targets(batch)) {
        session->loss.sum += loss * (double)batch->rows;
        session->loss.rows += (int64_t)batch->rows;
    }
}

/* ---- Training, a command at a time ---- */

sn_status sn_handle_truth(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    sn_row_format format = sn_session_row_format(session);
    sn_targets *read = &session->buffers.targets, old = session->stash;
    sn_status status;

    if ((status = require_loss(session, error)) != SN_OK ||
        (status = sn_rows_read_targets(read, request, &format, error)) != SN_OK ||
        (status = require_targets(read->rows > 0, error)) != SN_OK ||
        (status = sn_reply_set(reply, "rows", json_integer((json_int_t)read->rows), error)) != SN_OK)
        return status;
    session->stash = *read;
    *read = old;
    return SN_OK;
}

sn_status sn_handle_forward(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    bool train = false;
    unsigned want;
    nn_batch batch;
    double loss;
    sn_status status;

    if ((status = sn_field_bool(&train, request->fields, "train", error)) != SN_OK ||
        (status = read_want(&want, request, forward_wants, error)) != SN_OK ||
        (status = read_batch(&batch, session, request, train, error)) != SN_OK)
        return status;
    if (train && has_targets(&batch) && (status = require_loss(session, error)) != SN_OK)
        return status;
    if ((status = sn_reply_set(reply, "rows", json_integer((json_int_t)batch.rows), error)) != SN_OK ||
        (status = sn_results_reserve(reply, session, want, batch.rows, error)) != SN_OK ||
        (status = run_forward(session, &batch, train ? TRAIN : INFER, &loss, error)) != SN_OK)
        return status;
    if (train)
        record_training(session, &batch, loss);
    sn_results_fill(reply, session->model->engine);
    return SN_OK;
}

/* Leaves `*grad` NULL for a network with a loss. */
static sn_status read_grad(const float **grad, sn_session *session, const sn_body *request, sn_error *error)
{
    const nn_model *engine = session->model->engine;
    const sn_tensor *tensor = sn_body_find(request, "grad");
    sn_row_format format = sn_session_row_format(session);

    *grad = NULL;
    if (nn_pending_rows(engine) == 0)
        return sn_fail(error, SN_CONFLICT, "wrong_order", NULL,
                       "no training pass is waiting; backward comes once after each forward with train true");
    if (nn_model_has_loss(engine))
        return tensor ? sn_fail(error, SN_INVALID, "invalid_value", "grad",
                                "the network has a loss of its own, so it takes no grad")
                      : SN_OK;
    if (!tensor)
        return sn_fail(error, SN_INVALID, "missing_field", "grad",
                       "the network has no loss, so grad is required");
    sn_status status =
        sn_rows_read_grad(&session->buffers.floats, tensor, nn_pending_rows(engine), &format, error);
    *grad = session->buffers.floats.data;
    return status;
}

sn_status sn_handle_backward(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    const float *grad;
    unsigned want;
    sn_status status;

    if ((status = read_want(&want, request, backward_wants, error)) != SN_OK ||
        (status = read_grad(&grad, session, request, error)) != SN_OK ||
        (status = sn_results_reserve(reply, session, want, nn_pending_rows(session->model->engine), error)) !=
            SN_OK ||
        (status = run_backward(session, grad, error)) != SN_OK)
        return status;
    sn_results_fill(reply, session->model->engine);
    return SN_OK;
}

sn_status sn_handle_update(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    nn_optimizer figures = session->model->network.values.settings.optimizer;
    nn_error cause;
    sn_status status;

    if ((status = sn_optimizer_override(&figures, request->fields, SN_NAMES("expect_step"), error)) !=
            SN_OK ||
        (status = sn_from_engine(nn_optimizer_check(&figures, &cause), &cause, error)) != SN_OK ||
        (status = check_expected_step(session, request, error)) != SN_OK)
        return status;
    if (!json_object_get(request->fields, "lr"))
        figures.lr = fmin(nn_next_rate(session->model->engine), FLT_MAX); /* a schedule can run away */
    status = sn_reply_set_all(
        reply, json_pack("{sI sf}", "step", (json_int_t)sn_session_step(session) + 1, "lr", figures.lr),
        error);
    return status != SN_OK ? status : run_update(session, &figures, error);
}

sn_status sn_handle_loss(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    const sn_loss_tally *tally = &session->loss;

    (void)request;
    if (tally->rows == 0)
        return sn_fail(error, SN_CONFLICT, "wrong_order", NULL,
                       "no training row has had a loss since it was last read");
    double loss = tally->sum / (double)tally->rows;
    double average = tally->has_average ? 0.9 * tally->average + 0.1 * loss : loss;
    sn_status status = sn_reply_set_all(
        reply, json_pack("{sf sf sI}", "loss", loss, "avg_loss", average, "rows", (json_int_t)tally->rows),
        error);
    if (status == SN_OK)
        session->loss = (sn_loss_tally){.average = average, .has_average = true};
    return status;
}

/* ---- Whole jobs in one call ---- */

sn_status sn_handle_step(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    unsigned want;
    nn_batch batch;
    double loss;
    sn_status status;

    if ((status = read_want(&want, request, backward_wants, error)) != SN_OK ||
        (status = check_expected_step(session, request, error)) != SN_OK ||
        (status = require_loss(session, error)) != SN_OK ||
        (status = read_batch(&batch, session, request, true, error)) != SN_OK ||
        (status = require_targets(has_targets(&batch), error)) != SN_OK)
        return status;

    if ((status = sn_reply_set(reply, "step", json_integer(sn_session_step(session) + 1), error)) != SN_OK ||
        (status = sn_reply_set(reply, "loss", json_real(0), error)) != SN_OK ||
        (status = sn_results_reserve(reply, session, want, batch.rows, error)) != SN_OK ||
        (status = run_forward(session, &batch, STEP, &loss, error)) != SN_OK ||
        (status = run_backward(session, NULL, error)) != SN_OK)
        return status;
    sn_results_fill(reply, session->model->engine);
    json_real_set(json_object_get(reply->fields, "loss"), loss);
    if ((status = run_update(session, NULL, error)) != SN_OK)
        return status;
    record_training(session, &batch, loss);
    settle_loss(&session->loss);
    return SN_OK;
}

sn_status sn_handle_predict(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    nn_batch batch;
    double loss;
    sn_status status;

    if ((status = read_batch(&batch, session, request, false, error)) != SN_OK ||
        (status = sn_results_reserve(reply, session, SN_WANT_OUTPUT, batch.rows, error)) != SN_OK ||
        (status = run_forward(session, &batch, ANSWER, &loss, error)) != SN_OK)
        return status;
    sn_results_fill(reply, session->model->engine);
    return SN_OK;
}

/* A dense truth names the class of its largest value. */
static json_int_t count_correct(const nn_model *engine, const nn_batch *batch)
{
    size_t classes = nn_shape_size(nn_model_output_shape(engine));
    const float *output = nn_output(engine);
    json_int_t correct = 0;

    for (size_t row = 0; row < batch->rows; row++) {
        size_t label =
            batch->labels ? (size_t)batch->labels[row] : sn_argmax(batch->truth + row * classes, classes);
        correct += sn_argmax(output + row * classes, classes) == label;
    }
    return correct;
}

sn_status sn_handle_evaluate(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    const nn_model *engine = session->model->engine;
    nn_batch batch;
    double loss;
    sn_status status;

    if ((status = read_batch(&batch, session, request, false, error)) != SN_OK ||
        (status = require_targets(has_targets(&batch), error)) != SN_OK ||
        (status = sn_reply_set(reply, "rows", json_integer((json_int_t)batch.rows), error)) != SN_OK ||
        (status = sn_reply_set(reply, "correct", json_integer(0), error)) != SN_OK ||
        (status = sn_reply_set(reply, "loss", json_real(0), error)) != SN_OK ||
        (status = run_forward(session, &batch, ANSWER, &loss, error)) != SN_OK)
        return status;
    json_integer_set(json_object_get(reply->fields, "correct"), count_correct(engine, &batch));
    if (nn_model_has_loss(engine))
        json_real_set(json_object_get(reply->fields, "loss"), loss);
    else
        json_object_del(reply->fields, "loss");
    return SN_OK;
}
