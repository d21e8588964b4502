/* Building a model, reserving its memory, and reading and writing its state. */
#include "engine/core/model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/train/optimizer.h"
#include "engine/train/schedule.h"

#define NO_MEMORY_LIMIT (SIZE_MAX / 4) /* still refuses a size that overflowed */

nn_status nn_model_check_privacy(const nn_model *model, const nn_privacy *privacy, nn_error *error)
{
    if (nn_check_range(privacy->clip, NN_LEAST_CLIP, NN_MOST_CLIP, "clip", error) ||
        nn_check_range(privacy->noise, 0, NN_MOST_NOISE, "noise", error))
        return NN_INVALID;
    for (size_t i = 0; i < model->graph.node_count; i++)
        if (nn_node_check_rows_apart(&model->graph.nodes[i], model->graph.nodes[i].layer, "", error))
            return NN_INVALID;
    return NN_OK;
}

static nn_status check_settings(const nn_model *model, const nn_settings *settings, nn_error *error)
{
    if (nn_check_range(settings->batch, 1, NN_MAX_BATCH, "batch", error))
        return settings->batch < 1 ? NN_INVALID : NN_TOO_LARGE;
    if (settings->precision != NN_F32 && settings->precision != NN_BF16)
        return nn_fail(error, NN_INVALID, "precision", "precision must be f32 or bf16");
    if (nn_optimizer_check(&settings->optimizer, error)) {
        nn_error_within(error, "optimizer");
        return NN_INVALID;
    }
    if (nn_schedule_check(&settings->schedule, error)) {
        nn_error_within(error, "schedule");
        return NN_INVALID;
    }
    if (nn_is_private(settings) && nn_model_check_privacy(model, &settings->privacy, error)) {
        nn_error_within(error, "optimizer.dp");
        return NN_INVALID;
    }
    return NN_OK;
}

static nn_status take_normalisation(nn_model *model, const nn_network *network, nn_error *error)
{
    const size_t channels = (size_t)network->input.c;

    if (!network->mean && !network->std)
        return NN_OK;
    if (!(model->mean = calloc(2 * channels, sizeof(float))))
        return nn_fail_memory(error);
    model->inverse_std = model->mean + channels;
    for (size_t c = 0; c < channels; c++) {
        const float mean = network->mean ? network->mean[c] : 0, std = network->std ? network->std[c] : 1;
        if (nn_check_range(mean, -1e30, 1e30, "mean", error) ||
            nn_check_range(std, 1e-30, 1e30, "std", error))
            return NN_INVALID;
        model->mean[c] = mean;
        model->inverse_std[c] = 1 / std;
    }
    return NN_OK;
}

nn_status nn_model_new(nn_model **out, const nn_network *network, const nn_host *host, nn_error *error)
{
    nn_model *model = malloc(sizeof *model);
    nn_status status;

    *out = NULL;
    if (!model)
        return nn_fail_memory(error);
    *model = (nn_model){.host = *host, .settings = network->settings, .magnitude_bound = INFINITY};
    model->host.memory_limit = nn_min(host->memory_limit ? host->memory_limit : SIZE_MAX, NO_MEMORY_LIMIT);
    if ((status = check_settings(model, &network->settings, error)) != NN_OK ||
        (status = nn_graph_init(&model->graph, network->input, error)) != NN_OK ||
        (status = take_normalisation(model, network, error)) != NN_OK) {
        nn_model_free(model);
        return status;
    }
    *out = model;
    return NN_OK;
}

void nn_model_free(nn_model *model)
{
    if (!model)
        return;
    nn_model_dequantize(model);
    nn_plan_free(&model->training);
    nn_plan_free(&model->inference);
    nn_graph_free(&model->graph);
    free(model->mean);
    free(model);
}

nn_status nn_model_add(nn_model *model, const nn_layer *layer, nn_error *error)
{
    if (model->closed)
        return nn_fail(error, NN_WRONG_ORDER, "", "the network has been planned, and takes no more layers");
    model->is_anchored = false;
    model->graph.keeps_rows_apart = nn_is_private(&model->settings);
    return nn_graph_add(&model->graph, layer, nn_runtime_kernels(model->host.runtime),
                        model->host.memory_limit, error);
}

void nn_model_drop_passes(nn_model *model)
{
    model->latest = NULL;
    model->pending_rows = 0;
    model->input_grad_rows = 0;
}

void nn_model_drop_inference(nn_model *model)
{
    if (model->latest == &model->inference)
        model->latest = NULL;
    nn_plan_free(&model->inference);
}

static void drop_plans(nn_model *model)
{
    nn_model_drop_passes(model);
    nn_plan_free(&model->training);
    nn_plan_free(&model->inference);
}

nn_status nn_model_configure(nn_model *model, const nn_settings *settings, nn_error *error)
{
    const nn_status status = check_settings(model, settings, error);

    if (status != NN_OK)
        return status;
    if (settings->privacy.clip != model->settings.privacy.clip && model->gradient_rows > 0)
        return nn_fail(error, NN_WRONG_ORDER, "optimizer.dp",
                       "there are gradients that were not clipped so; apply them with update first");
    if (settings->batch != model->settings.batch || settings->precision != model->settings.precision ||
        nn_is_private(settings) != nn_is_private(&model->settings))
        drop_plans(model);
    if (nn_optimizer_moments(settings->optimizer.type) !=
        nn_optimizer_moments(model->settings.optimizer.type))
        nn_model_clear_optimizer(model);
    model->settings = *settings;
    return NN_OK;
}

size_t nn_model_layer_count(const nn_model *model)
{
    return model->graph.layer_count;
}

nn_shape nn_model_layer_shape(const nn_model *model, size_t index)
{
    return model->graph.nodes[model->graph.layer_outputs[index]].out;
}

nn_shape nn_model_output_shape(const nn_model *model)
{
    return model->graph.nodes[nn_graph_output(&model->graph)].out;
}

bool nn_model_has_loss(const nn_model *model)
{
    return nn_graph_has_loss(&model->graph);
}

bool nn_model_has_cross_entropy(const nn_model *model)
{
    return nn_model_has_loss(model) && nn_graph_loss_node(&model->graph).loss == NN_CROSS_ENTROPY;
}

/* ---- Memory ---- */

int nn_model_training_arrays(const nn_model *model)
{
    return 1 + nn_optimizer_moments(model->settings.optimizer.type) + (model->host.proximal > 0);
}

/* The tensors, and all that they will need for training if it is planned or asked for. */
static size_t tensor_bytes(const nn_model *model, bool train)
{
    const nn_params *params = &model->graph.params;
    const int extra = train || model->training.arena ? nn_model_training_arrays(model) : 0;

    return nn_max(params->bytes, nn_params_bytes(params, extra));
}

static nn_status refuse_size(const nn_model *model, size_t bytes, bool train, nn_error *error)
{
    return nn_fail(error, NN_TOO_LARGE, "batch",
                   "%s at batch %d needs %zu MiB, past the memory limit of %zu MiB; lower the batch or the "
                   "network's size",
                   train ? "training" : "inference", model->settings.batch, bytes >> 20,
                   model->host.memory_limit >> 20);
}

/* Clipping bounds a row's gradient as f32 finds it, and rounded operands could take it past that bound. */
static nn_dtype plan_dtype(const nn_model *model, bool train)
{
    if (train)
        return nn_is_private(&model->settings) ? NN_F32 : model->settings.precision;
    return model->is_calibrating ? NN_F32 : model->dtype;
}

nn_plan_goal nn_model_goal(const nn_model *model, bool train)
{
    return (nn_plan_goal){.runtime = model->host.runtime,
                          .batch = (size_t)model->settings.batch,
                          .train = train,
                          .input_gradients = model->host.input_gradients,
                          .clips = train && nn_is_private(&model->settings),
                          .calibrates = model->is_calibrating,
                          .dtype = plan_dtype(model, train),
                          .spans = model->spans};
}

static nn_status make_plan(nn_model *model, bool train, nn_plan *plan, nn_error *error)
{
    const nn_plan_goal goal = nn_model_goal(model, train);
    const size_t taken = nn_plus(tensor_bytes(model, train), model->training.bytes + model->inference.bytes);
    const size_t room = model->host.memory_limit - nn_min(taken, model->host.memory_limit);
    nn_status status = nn_plan_make(plan, &model->graph, &goal, room, error);

    if (status == NN_TOO_LARGE)
        return refuse_size(model, nn_plus(taken, plan->bytes), train, error);
    if (status == NN_OK)
        status = nn_params_make_values(&model->graph.params, &model->host, error);
    if (status == NN_OK && train)
        status = nn_params_make_grads(&model->graph.params, error);
    plan->pass.mean = model->mean;
    plan->pass.inverse_std = model->inverse_std;
    return status;
}

nn_status nn_model_reserve(nn_model *model, bool train, nn_workspace *out, nn_error *error)
{
    nn_plan *plan = train ? &model->training : &model->inference;

    if (!plan->arena) {
        nn_plan fresh;
        const nn_status status = make_plan(model, train, &fresh, error);
        if (status != NN_OK) {
            nn_plan_free(&fresh);
            return status;
        }
        *plan = fresh;
        model->closed = true;
    }
    if (out)
        *out = (nn_workspace){tensor_bytes(model, train) + plan->bytes, plan->step_count};
    return NN_OK;
}

static nn_status check_room_for(const nn_model *model, int extra_arrays, nn_error *error)
{
    if (extra_arrays == 0 || nn_params_bytes(&model->graph.params, extra_arrays) <= model->host.memory_limit)
        return NN_OK;
    return nn_fail(error, NN_TOO_LARGE, "",
                   "the weights and the optimiser's state pass the memory limit of %zu MiB",
                   model->host.memory_limit >> 20);
}

nn_status nn_model_anchor(nn_model *model, nn_error *error)
{
    if (model->is_anchored || model->host.proximal == 0)
        return NN_OK;

    nn_status status = check_room_for(model, 1 + model->moment_count, error);
    if (status == NN_OK &&
        (status = nn_params_make_values(&model->graph.params, &model->host, error)) == NN_OK)
        status = nn_params_anchor(&model->graph.params, error);
    model->is_anchored = status == NN_OK;
    return status;
}

nn_status nn_model_reserve_update(nn_model *model, nn_error *error)
{
    const int moment_count = model->moment_count;
    const nn_status status = moment_count > 0 ? NN_OK : nn_tensors_prepare(model, true, error);

    model->moment_count = moment_count;
    return status == NN_OK ? nn_model_anchor(model, error) : status;
}

void nn_model_reopen(nn_model *model)
{
    nn_model_dequantize(model);
    drop_plans(model);
    model->closed = false;
}

/* ---- State ---- */

size_t nn_tensor_count(const nn_model *model)
{
    return model->graph.params.count;
}

const nn_tensor_info *nn_tensor_describe(const nn_model *model, size_t index)
{
    return &model->graph.params.items[index].info;
}

int nn_moment_count(const nn_model *model)
{
    return model->moment_count;
}

nn_status nn_tensors_prepare(nn_model *model, bool moments, nn_error *error)
{
    nn_params *params = &model->graph.params;
    const int count = moments ? nn_optimizer_moments(model->settings.optimizer.type) : model->moment_count;

    nn_status status = check_room_for(model, count, error);
    if (status == NN_OK)
        status = nn_params_make_values(params, &model->host, error);
    if (status == NN_OK && count > 0)
        status = nn_params_make_moments(params, count, error);
    if (status == NN_OK)
        model->moment_count = count;
    return status;
}

static float *array_in(const nn_param *param, nn_slot slot)
{
    float *const arrays[NN_SLOT_COUNT] = {
        [NN_VALUES] = param->values, [NN_MOMENT1] = param->moments[0],  [NN_MOMENT2] = param->moments[1],
        [NN_GRADIENT] = param->grad, [NN_AT_UPDATE] = param->committed, [NN_ANCHOR] = param->anchor};

    return arrays[slot];
}

bool nn_tensor_holds(const nn_model *model, size_t index, nn_slot slot)
{
    if (!array_in(&model->graph.params.items[index], slot))
        return false;
    if (slot == NN_MOMENT1 || slot == NN_MOMENT2)
        return (int)(slot - NN_MOMENT1) < model->moment_count;
    if (slot == NN_ANCHOR)
        return model->is_anchored;
    return slot != NN_GRADIENT || model->gradient_rows > 0;
}

void nn_tensor_read(const nn_model *model, size_t index, nn_slot slot, void *out)
{
    const nn_param *param = &model->graph.params.items[index];
    nn_param_unpack(param, out, array_in(param, slot));
}

void nn_tensor_write(nn_model *model, size_t index, nn_slot slot, const void *values)
{
    const nn_param *param = &model->graph.params.items[index];

    nn_param_pack(param, array_in(param, slot), values);
    if (param->is_statistic && slot == NN_VALUES)
        memcpy(param->committed, param->values, param->info.count * sizeof(float));
    if (param->info.trainable && (slot == NN_VALUES || slot == NN_ANCHOR))
        model->is_anchored = slot == NN_ANCHOR;
    model->graph.params.version++;
    model->magnitude_bound = INFINITY;
    nn_model_dequantize(model);
    nn_model_drop_passes(model);
}

nn_progress nn_model_progress(const nn_model *model)
{
    return model->progress;
}

void nn_model_clear_optimizer(nn_model *model)
{
    nn_params_clear_moments(&model->graph.params);
    model->moment_count = 0;
    model->progress.optimizer_step = 0;
}

void nn_model_set_progress(nn_model *model, nn_progress progress)
{
    model->progress = progress;
    model->passes_at_update = progress.passes;
}

nn_backlog nn_model_backlog(const nn_model *model)
{
    return (nn_backlog){model->progress.passes - model->passes_at_update, (int64_t)model->gradient_rows};
}

nn_status nn_model_set_backlog(nn_model *model, nn_backlog backlog, nn_error *error)
{
    nn_status status = NN_OK;

    if (backlog.passes < 0 || backlog.passes > model->progress.passes || backlog.gradient_rows < 0)
        return nn_fail(error, NN_INVALID, "", "the backlog does not fit the model's progress");
    if (backlog.gradient_rows > 0 &&
        (status = check_room_for(model, 1 + model->moment_count, error)) == NN_OK)
        status = nn_params_make_grads(&model->graph.params, error);
    if (status != NN_OK)
        return status;
    model->passes_at_update = model->progress.passes - backlog.passes;
    model->gradient_rows = (size_t)backlog.gradient_rows;
    return NN_OK;
}
