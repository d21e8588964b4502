/* Forward, backward and update, and the order in which they may come. */
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "engine/core/model.h"
#include "engine/plan/clip.h"
#include "engine/train/noise.h"
#include "engine/train/optimizer.h"
#include "engine/train/schedule.h"

#define DROPOUT_STREAMS (UINT64_C(1) << 63) /* those below initialise tensors */

typedef struct {
    const nn_kernels *kernels;
    const char *floats;
    size_t count;
    atomic_bool suspect; /* of a value that is not finite, or merely huge */
} screening;

static void screen_part(void *context, int part, int parts)
{
    screening *s = context;
    const nn_range share = nn_share(s->count, part, parts);

    if (!isfinite(s->kernels->sum_squares(s->floats + share.first * sizeof(float), share.end - share.first)))
        s->suspect = true;
}

/* The index of the first value that is not finite, or `count`. */
static size_t first_non_finite(const nn_model *model, const void *floats, size_t count)
{
    nn_runtime *runtime = model->host.runtime;
    screening s = {nn_runtime_kernels(runtime), floats, count, false};

    nn_parallel(runtime, nn_parts(runtime, count / 4, 1), screen_part, &s);
    if (!s.suspect)
        return count;
    for (size_t i = 0; i < count; i++) {
        float value;
        memcpy(&value, (const char *)floats + i * sizeof value, sizeof value);
        if (!isfinite(value))
            return i;
    }
    return count;
}

static bool all_finite(const nn_model *model, const void *floats, size_t count)
{
    return first_non_finite(model, floats, count) == count;
}

static nn_status check_finite(const nn_model *model, const void *floats, size_t rows, size_t size,
                              const char *field, nn_error *error)
{
    const size_t index = first_non_finite(model, floats, rows * size);

    if (index == rows * size)
        return NN_OK;
    return nn_fail(error, NN_INVALID, field, "value %zu in row %zu of %s is NaN or infinite", index % size,
                   index / size, field);
}

static size_t input_size(const nn_model *model)
{
    return nn_shape_size(model->graph.nodes[0].out);
}

static nn_status check_truth(const nn_model *model, const nn_batch *batch, size_t outputs, nn_error *error)
{
    const bool is_probability = nn_model_has_cross_entropy(model);

    if (check_finite(model, batch->truth, batch->rows, outputs, "truth", error))
        return NN_INVALID;
    for (size_t i = 0; is_probability && i < batch->rows * outputs; i++)
        if (batch->truth[i] < 0 || batch->truth[i] > 1)
            return nn_fail(error, NN_INVALID, "truth",
                           "value %zu in row %zu of truth is not from 0 to 1, as cross_entropy needs",
                           i % outputs, i / outputs);
    return NN_OK;
}

nn_status nn_batch_check(const nn_model *model, const nn_batch *batch, nn_error *error)
{
    const size_t outputs = nn_shape_size(nn_model_output_shape(model));

    if (batch->rows < 1 || !batch->input)
        return nn_fail(error, NN_INVALID, "input", "input has no rows");
    if (batch->rows > (size_t)model->settings.batch)
        return nn_fail(error, NN_TOO_LARGE, "input",
                       "input has %zu rows, but the batch is %d; send fewer or raise it", batch->rows,
                       model->settings.batch);
    if (batch->labels && batch->truth)
        return nn_fail(error, NN_INVALID, "truth", "give labels or truth, not both");
    for (size_t row = 0; batch->labels && row < batch->rows; row++)
        if (batch->labels[row] < 0 || (size_t)batch->labels[row] >= outputs)
            return nn_fail(error, NN_INVALID, "labels", "the label of row %zu is not from 0 to %zu", row,
                           outputs - 1);
    if (batch->truth && check_truth(model, batch, outputs, error))
        return NN_INVALID;
    return batch->input_is_bytes
               ? NN_OK
               : check_finite(model, batch->input, batch->rows, input_size(model), "input", error);
}

static void drop_backlog(nn_model *model)
{
    nn_params_restore_statistics(&model->graph.params);
    nn_model_drop_passes(model);
    model->progress.passes = model->passes_at_update;
    model->gradient_rows = 0;
}

static nn_status go_back_to_last_update(nn_model *model, const char *where, nn_error *error)
{
    drop_backlog(model);
    return nn_fail(error, NN_DIVERGED, "",
                   "the %s gave NaN or infinity, so the model is back at its last update; lower lr, set "
                   "clip_norm or scale the data",
                   where);
}

static nn_status start_pass(nn_model *model, const nn_batch *batch, bool train, nn_error *error)
{
    nn_pass *pass = train ? &model->training.pass : &model->inference.pass;
    const nn_status status = nn_model_reserve(model, train, NULL, error);

    if (status != NN_OK)
        return status;
    pass->batch = *batch;
    pass->weights_version = model->graph.params.version;
    pass->observer = model->observer;
    pass->loss = 0;
    pass->diverged = false;
    /* Private passes are not counted, as their number tells how many rows were drawn. */
    if (train && nn_is_private(&model->settings))
        model->host.secret_random(&pass->dropout_key, sizeof pass->dropout_key);
    else if (train)
        model->host.random(model->host.random_context, DROPOUT_STREAMS | (uint64_t)model->progress.passes++,
                           &pass->dropout_key, sizeof pass->dropout_key);
    return NN_OK;
}

nn_status nn_forward(nn_model *model, const nn_batch *batch, bool train, double *loss, nn_error *error)
{
    nn_plan *plan = train ? &model->training : &model->inference;
    const nn_pass *pass = &plan->pass;
    const nn_status status = start_pass(model, batch, train, error);

    if (status != NN_OK)
        return status;
    nn_plan_forward(plan);
    /* Finite floats cannot overflow the loss, a double. A lower bound would let a caller bisect a hidden
     * loss. */
    if (pass->diverged || !isfinite(pass->loss) ||
        !all_finite(model, pass->output, batch->rows * nn_shape_size(nn_model_output_shape(model)))) {
        model->latest = NULL;
        return train
                   ? go_back_to_last_update(model, "forward pass", error)
                   : nn_fail(error, NN_DIVERGED, "", "the forward pass gave NaN or infinity; scale the data");
    }
    model->latest = plan;
    if (train) {
        model->pending_rows = batch->rows;
        model->input_grad_rows = 0;
    }
    if (loss)
        *loss = pass->loss;
    return NN_OK;
}

size_t nn_output_rows(const nn_model *model)
{
    return model->latest ? model->latest->pass.batch.rows : 0;
}

const float *nn_output(const nn_model *model)
{
    return model->latest ? model->latest->pass.output : NULL;
}

size_t nn_pending_rows(const nn_model *model)
{
    return model->pending_rows;
}

static nn_status check_backward(const nn_model *model, const float *grad, nn_error *error)
{
    const nn_batch *batch = &model->training.pass.batch;

    if (model->pending_rows == 0)
        return nn_fail(error, NN_WRONG_ORDER, "",
                       "backward comes once after each forward pass with train true");
    if (!nn_model_has_loss(model)) {
        if (!grad)
            return nn_fail(error, NN_INVALID, "grad", "this network has no loss, so backward needs grad");
        return check_finite(model, grad, batch->rows, nn_shape_size(nn_model_output_shape(model)), "grad",
                            error);
    }
    if (grad)
        return nn_fail(error, NN_INVALID, "grad", "this network has a loss of its own, and takes no grad");
    if (!batch->labels && !batch->truth)
        return nn_fail(error, NN_WRONG_ORDER, "",
                       "the forward pass had no labels or truth; run it again with them");
    return NN_OK;
}

static void add_gradients(nn_model *model, const float *grad)
{
    nn_pass *pass = &model->training.pass;

    pass->output_grad = grad;
    pass->accumulate = model->gradient_rows > 0;
    if (nn_is_private(&model->settings))
        nn_clip_backward(&model->training, model->settings.privacy.clip);
    else
        nn_plan_backward(&model->training);
    model->gradient_rows += pass->batch.rows;
}

nn_status nn_backward(nn_model *model, const float *grad, nn_error *error)
{
    const nn_pass *pass = &model->training.pass;
    const size_t rows = model->pending_rows;
    const nn_status status = check_backward(model, grad, error);

    if (status != NN_OK)
        return status;
    add_gradients(model, grad);
    if (pass->input_grad && !all_finite(model, pass->input_grad, rows * input_size(model)))
        return go_back_to_last_update(model, "backward pass", error);
    model->latest = &model->training;
    model->pending_rows = 0;
    model->input_grad_rows = pass->input_grad ? rows : 0;
    return NN_OK;
}

size_t nn_input_grad_rows(const nn_model *model)
{
    return model->input_grad_rows;
}

const float *nn_input_grad(const nn_model *model)
{
    return model->input_grad_rows ? model->training.pass.input_grad : NULL;
}

double nn_next_rate(const nn_model *model)
{
    return model->settings.optimizer.lr *
           nn_schedule_factor(&model->settings.schedule, model->progress.step + 1);
}

static bool descend(nn_model *model, const nn_update_request *request)
{
    const nn_privacy *privacy = &model->settings.privacy;
    nn_params *params = &model->graph.params;
    const bool noised = privacy->clip > 0 && privacy->noise > 0;

    if (noised)
        nn_noise_add(params, privacy->noise * privacy->clip, &model->host);
    const bool applied = nn_optimizer_apply(model->host.runtime, params, request, &model->magnitude_bound);
    /* No pass overwrites the gradient of a tensor that the loss does not depend on. */
    if (noised || request->proximal > 0)
        nn_params_clear_grads(params);
    return applied;
}

static nn_status update_by_mean(nn_model *model, const nn_optimizer *figures, size_t rows, nn_error *error)
{
    nn_update_request request = {figures ? *figures : model->settings.optimizer,
                                 model->progress.optimizer_step + 1, rows, model->host.proximal};
    const int moment_count = model->moment_count;
    nn_status status;

    request.figures.type = model->settings.optimizer.type;
    if ((status = nn_optimizer_check(&request.figures, error)) != NN_OK)
        return status;
    if (request.rows == 0)
        return nn_fail(error, NN_WRONG_ORDER, "", "there are no gradients to apply; run backward first");
    if ((status = nn_model_anchor(model, error)) != NN_OK ||
        (status = nn_tensors_prepare(model, true, error)) != NN_OK)
        return status;
    if (!figures)
        request.figures.lr = nn_next_rate(model);
    if (!descend(model, &request)) {
        model->moment_count = moment_count;
        return go_back_to_last_update(model, "update", error);
    }
    nn_params_commit_statistics(&model->graph.params);
    nn_model_dequantize(model);
    model->passes_at_update = model->progress.passes;
    model->progress.step++;
    model->progress.optimizer_step++;
    model->gradient_rows = 0;
    model->pending_rows = 0;
    return NN_OK;
}

nn_status nn_update(nn_model *model, const nn_optimizer *figures, nn_error *error)
{
    return update_by_mean(model, figures, model->gradient_rows, error);
}

/* ---- Rows that no result may tell of ---- */

static nn_status check_private(const nn_model *model, nn_error *error)
{
    if (nn_is_private(&model->settings) && nn_model_has_loss(model))
        return NN_OK;
    return nn_fail(error, NN_WRONG_ORDER, "", "private training needs a clip and a loss");
}

nn_status nn_private_add(nn_model *model, const nn_batch *batch, nn_error *error)
{
    nn_status status = check_private(model, error);

    if (status != NN_OK || batch->rows == 0)
        return status;
    if (batch->rows > (size_t)model->settings.batch || (!batch->labels && !batch->truth))
        return nn_fail(error, NN_INVALID, "input", "private rows come with targets, a batch at a time");
    if ((status = start_pass(model, batch, true, error)) != NN_OK)
        return status;
    nn_model_drop_passes(model);
    nn_plan_forward(&model->training);
    add_gradients(model, NULL);
    return NN_OK;
}

nn_status nn_private_update(nn_model *model, size_t expected_rows, nn_error *error)
{
    nn_status status = check_private(model, error);

    if (status != NN_OK || (status = nn_model_reserve(model, true, NULL, error)) != NN_OK)
        return status;
    if (model->gradient_rows == 0)
        nn_params_clear_grads(&model->graph.params);
    return update_by_mean(model, NULL, expected_rows, error);
}

void nn_model_forget_rows(nn_model *model)
{
    drop_backlog(model);
    nn_params_clear_grads(&model->graph.params);
    nn_plan_wipe(&model->training);
    nn_plan_wipe(&model->inference);
}
