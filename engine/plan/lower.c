#include "engine/plan/lower.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>

static nn_node next_node(const nn_lowering *l, const nn_op *op)
{
    return nn_node_after(l->graph, op, l->last);
}

/* ---- Windows ---- */

static nn_status check_each(const int *values, int count, int least, const char *field, nn_error *error)
{
    for (int i = 0; i < count; i++)
        if (nn_check_range(values[i], least, NN_MAX_WINDOW, field, error))
            return NN_INVALID;
    return NN_OK;
}

/* Checks the node's window, and sets the height and width of its output. */
static nn_status slide_window(nn_node *node, nn_error *error)
{
    const nn_window *w = &node->window;
    const int in[2] = {node->in.h, node->in.w};
    int out[2];

    if (check_each(w->size, 2, 1, "size", error) || check_each(w->stride, 2, 1, "stride", error) ||
        check_each(w->dilation, 2, 1, "dilation", error) || check_each(w->padding, 4, 0, "padding", error))
        return NN_INVALID;
    for (int axis = 0; axis < 2; axis++) {
        const int padded = in[axis] + w->padding[2 * axis] + w->padding[2 * axis + 1];
        const int reach = w->dilation[axis] * (w->size[axis] - 1) + 1;
        if (reach > padded)
            return nn_fail(
                error, NN_INVALID, w->size[axis] > padded ? "size" : "dilation",
                "the window's %s is %d, but the padded input's is only %d; shrink it or add padding",
                axis ? "width" : "height", reach, padded);
        out[axis] = (padded - reach) / w->stride[axis] + 1;
    }
    node->out = (nn_shape){node->out.c, out[0], out[1], false};
    return NN_OK;
}

/* ---- Tails ---- */

static nn_status append_vector(nn_lowering *l, int *index, const char *name, nn_param param, int channels)
{
    param.info.rank = 1;
    param.info.shape[0] = (size_t)channels;
    return nn_append_param(l, index, name, &param, "");
}

static nn_status lower_norm(nn_lowering *l, nn_batchnorm norm, const char *prefix)
{
    static const char *const names[] = {"weight", "bias", "running_mean", "running_var"};
    nn_node node = next_node(l, &nn_op_pointwise);

    if (nn_check_range(norm.eps, 1e-30, 1e6, "eps", l->error) ||
        nn_check_range(norm.momentum, 0, 1, "momentum", l->error))
        return NN_INVALID;
    node.tail.batchnorm = norm;
    node.tail.norm = (int)l->graph->params.count;
    for (int i = NN_NORM_WEIGHT; i <= NN_NORM_VARIANCE; i++) {
        const nn_param param = {.info.trainable = i < NN_NORM_MEAN && !norm.frozen,
                                .is_statistic = i >= NN_NORM_MEAN,
                                .initial = i == NN_NORM_WEIGHT || i == NN_NORM_VARIANCE ? 1 : 0};
        char name[NN_MAX_NAME];
        int index;

        snprintf(name, sizeof name, "%s%s", prefix, names[i]);
        const nn_status status = append_vector(l, &index, name, param, node.out.c);
        if (status != NN_OK)
            return status;
    }
    return nn_append_node(l, &node, "");
}

nn_status nn_lower_activation(nn_lowering *l, const nn_layer *layer)
{
    nn_node node = next_node(l, &nn_op_pointwise);

    if ((unsigned)layer->activation >= NN_ACTIVATION_COUNT)
        return nn_fail(l->error, NN_INVALID, "activation", "no such activation");
    node.tail.activation = layer->activation;
    return layer->activation == NN_LINEAR ? NN_OK : nn_append_node(l, &node, "");
}

static nn_status lower_batchnorm(nn_lowering *l, const nn_layer *layer)
{
    nn_batchnorm norm = layer->batchnorm;

    norm.frozen |= layer->frozen;
    const nn_status status = lower_norm(l, norm, "");
    return status == NN_OK ? nn_lower_activation(l, layer) : status;
}

/* ---- Layers with weights ---- */

/* Keeps the variance of activations level from layer to layer: a rectifier halves it. */
static float weight_bound(nn_activation activation, size_t fan_in)
{
    const bool halves = activation == NN_RELU || activation == NN_LEAKY || activation == NN_RELIE ||
                        activation == NN_RAMP || activation == NN_RELU6 || activation == NN_SILU ||
                        activation == NN_GELU;
    return sqrtf((halves ? 6.0F : 3.0F) / (float)fan_in);
}

/* Appends the node with its weights, then its bias or batchnorm, then its activation. */
static nn_status lower_weighted(nn_lowering *l, const nn_layer *layer, nn_node *node, nn_param weight,
                                const char *field)
{
    nn_batchnorm norm = layer->batchnorm;
    nn_status status;

    weight.info.trainable = !layer->frozen;
    weight.initial = weight_bound(layer->activation, weight.packing.taps * weight.packing.inputs);
    status = nn_append_param(l, &node->weight, "weight", &weight, field);
    if (status == NN_OK && layer->bias && !layer->has_batchnorm)
        status = append_vector(l, &node->tail.bias, "bias", (nn_param){.info.trainable = !layer->frozen},
                               node->out.c);
    if (status == NN_OK)
        status = nn_append_node(l, node, field);
    if (status == NN_OK && layer->has_batchnorm) {
        norm.frozen |= layer->frozen;
        if ((status = lower_norm(l, norm, "bn.")) == NN_INVALID)
            nn_error_within(l->error, "batchnorm");
    }
    return status == NN_OK ? nn_lower_activation(l, layer) : status;
}

nn_status nn_lower_conv(nn_lowering *l, const nn_layer *layer)
{
    nn_node node = next_node(l, &nn_op_conv);

    node.window = layer->window;
    node.groups = layer->groups;
    node.out.c = layer->outputs;
    if (nn_check_range(layer->outputs, 1, INT_MAX, "filters", l->error) ||
        nn_check_range(layer->groups, 1, INT_MAX, "groups", l->error) || slide_window(&node, l->error))
        return NN_INVALID;
    if (node.in.c % node.groups || node.out.c % node.groups)
        return nn_fail(l->error, NN_INVALID, "groups",
                       "groups must divide both the %d input channels and the %d filters", node.in.c,
                       node.out.c);

    const size_t filters = (size_t)node.out.c, groups = (size_t)node.groups,
                 inputs = (size_t)node.in.c / groups;
    const size_t height = (size_t)node.window.size[0], width = (size_t)node.window.size[1];
    nn_param weight = {.info = {.rank = 4, .shape = {filters, inputs, height, width}},
                       .packing = {groups, height * width, inputs, filters / groups, l->kernels->panel}};
    if (groups > 1 && inputs == 1 && filters == groups) {
        node.op = &nn_op_depthwise;
        weight.packing = (nn_packing){1, height * width, 1, filters, filters};
    }
    return lower_weighted(l, layer, &node, weight, "filters");
}

static nn_status lower_dense(nn_lowering *l, const nn_layer *layer)
{
    nn_node node = next_node(l, &nn_op_dense);

    if (nn_check_range(layer->outputs, 1, INT_MAX, "outputs", l->error))
        return NN_INVALID;
    node.out = (nn_shape){layer->outputs, 1, 1, true};

    const size_t outputs = (size_t)layer->outputs;
    const nn_param weight = {
        .info = {.rank = 2, .shape = {outputs, nn_shape_size(node.in)}},
        .packing = {1, nn_pixels(node.in), (size_t)node.in.c, outputs, l->kernels->panel}};
    return lower_weighted(l, layer, &node, weight, "outputs");
}

/* ---- The others ---- */

static nn_status lower_global_pool(nn_lowering *l, const nn_layer *layer)
{
    const nn_window *w = &layer->window;
    nn_node node = next_node(l, &nn_op_avgpool);

    if (w->stride[0] || w->stride[1])
        return nn_fail(l->error, NN_INVALID, "stride",
                       "an avgpool with no size is global, and takes no stride");
    if (w->padding[0] || w->padding[1] || w->padding[2] || w->padding[3])
        return nn_fail(l->error, NN_INVALID, "padding",
                       "an avgpool with no size is global, and takes no padding");
    node.window = (nn_window){.size = {node.in.h, node.in.w}, .stride = {1, 1}, .dilation = {1, 1}};
    node.out = (nn_shape){node.in.c, 1, 1, true};
    return nn_append_node(l, &node, "");
}

static nn_status lower_pool(nn_lowering *l, const nn_layer *layer)
{
    const bool is_max = layer->type == NN_LAYER_MAXPOOL;
    nn_node node = next_node(l, is_max ? &nn_op_maxpool : &nn_op_avgpool);
    nn_window *w = &node.window;

    *w = layer->window;
    if (!is_max && w->size[0] == 0 && w->size[1] == 0)
        return lower_global_pool(l, layer);
    for (int axis = 0; axis < 2; axis++) {
        w->dilation[axis] = 1;
        if (w->stride[axis] == 0)
            w->stride[axis] = w->size[axis];
    }
    if (slide_window(&node, l->error))
        return NN_INVALID;
    for (int side = 0; is_max && side < 4; side++)
        if (w->padding[side] >= w->size[side / 2])
            return nn_fail(l->error, NN_INVALID, "padding",
                           "padding must be less than size, or a window would hold nothing else");
    return nn_append_node(l, &node, "padding");
}

static nn_status lower_dropout(nn_lowering *l, const nn_layer *layer)
{
    nn_node node = next_node(l, &nn_op_dropout);

    if (nn_check_range(layer->probability, 0, 1, "probability", l->error))
        return NN_INVALID;
    node.probability = layer->probability;
    return nn_append_node(l, &node, "");
}

static nn_status lower_softmax(nn_lowering *l, const nn_layer *layer)
{
    nn_node node = next_node(l, &nn_op_softmax);

    if (nn_check_range(layer->temperature, 1e-12, 1e12, "temperature", l->error))
        return NN_INVALID;
    if (layer->groups < 1 || nn_shape_size(node.in) % (size_t)layer->groups)
        return nn_fail(l->error, NN_INVALID, "groups", "groups must divide the %zu values of a row",
                       nn_shape_size(node.in));
    node.groups = layer->groups;
    node.temperature = layer->temperature;
    return nn_append_node(l, &node, "");
}

/* The loss is no node of the graph: a plan puts one beside its output. */
static nn_status lower_cost(nn_lowering *l, const nn_layer *layer)
{
    if (l->depth > 0)
        return nn_fail(l->error, NN_INVALID, "type", "a cost layer cannot stand inside a residual layer");
    if ((unsigned)layer->loss >= NN_LOSS_COUNT)
        return nn_fail(l->error, NN_INVALID, "loss", "no such loss");
    if (layer->loss == NN_CROSS_ENTROPY && l->graph->nodes[l->last].op != &nn_op_softmax)
        return nn_fail(l->error, NN_INVALID, "loss", "cross_entropy must follow a softmax layer");
    if (nn_check_range(layer->scale, 0, 1e30, "scale", l->error))
        return NN_INVALID;
    l->graph->has_cost = true;
    l->graph->loss = layer->loss;
    l->graph->loss_scale = layer->scale;
    return NN_OK;
}

nn_status nn_lower(nn_lowering *lowering, const nn_layer *layer)
{
    static nn_layer_lowering *const lower[NN_LAYER_COUNT] = {
        [NN_LAYER_CONV] = nn_lower_conv,
        [NN_LAYER_DENSE] = lower_dense,
        [NN_LAYER_MAXPOOL] = lower_pool,
        [NN_LAYER_AVGPOOL] = lower_pool,
        [NN_LAYER_DROPOUT] = lower_dropout,
        [NN_LAYER_SOFTMAX] = lower_softmax,
        [NN_LAYER_COST] = lower_cost,
        [NN_LAYER_BATCHNORM] = lower_batchnorm,
        [NN_LAYER_ACTIVATION] = nn_lower_activation,
        [NN_LAYER_ADD] = nn_lower_add,
        [NN_LAYER_RESIDUAL] = nn_lower_residual,
        [NN_LAYER_SEPARABLE] = nn_lower_separable,
    };

    if ((unsigned)layer->type >= NN_LAYER_COUNT)
        return nn_fail(lowering->error, NN_INVALID, "type", "no such type of layer");
    if (++lowering->graph->all_layers > NN_MAX_LAYERS)
        return nn_fail(lowering->error, NN_TOO_LARGE, "", "a network has at most %d layers", NN_MAX_LAYERS);
    return lower[layer->type](lowering, layer);
}
