/* Lowering the layers that have tensors. */
#include <limits.h>
#include <math.h>
#include <stdio.h>

#include "engine/plan/lower.h"

/* ---- Normalisation and activation ---- */

static nn_status append_vector(nn_lowering *l, int *index, const char *name, nn_param param, int channels)
{
    param.info.rank = 1;
    param.info.shape[0] = (size_t)channels;
    return nn_append_param(l, index, name, &param, "");
}

static nn_status lower_norm(nn_lowering *l, nn_batchnorm norm, const char *prefix)
{
    static const char *const names[] = {"weight", "bias", "running_mean", "running_var"};
    nn_node node = nn_next_node(l, &nn_op_pointwise);

    if (nn_check_range(norm.eps, 1e-30, 1e6, "eps", l->error) ||
        nn_check_range(norm.momentum, 0, 1, "momentum", l->error))
        return NN_INVALID;
    node.tail.batchnorm = norm;
    node.tail.norm = (int)l->graph->params.count;
    for (int i = NN_NORM_WEIGHT; i <= NN_NORM_VARIANCE; i++) {
        const nn_param param = {.info.trainable = i < NN_NORM_MEAN && !norm.frozen,
                                .info.is_live_statistic = i >= NN_NORM_MEAN && !norm.frozen,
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
    nn_node node = nn_next_node(l, &nn_op_pointwise);

    if ((unsigned)layer->activation >= NN_ACTIVATION_COUNT)
        return nn_fail(l->error, NN_INVALID, "activation", "no such activation");
    node.tail.activation = layer->activation;
    return layer->activation == NN_LINEAR ? NN_OK : nn_append_node(l, &node, "");
}

nn_status nn_lower_batchnorm(nn_lowering *l, const nn_layer *layer)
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

static nn_status append_weight(nn_lowering *l, const nn_layer *layer, nn_node *node, nn_param weight,
                               size_t fan_in, const char *field)
{
    weight.info.trainable = !layer->frozen;
    weight.initial = weight_bound(layer->activation, fan_in);
    return nn_append_param(l, &node->weight, "weight", &weight, field);
}

/* Appends the node with its bias or batchnorm, then its activation. */
static nn_status append_with_tail(nn_lowering *l, const nn_layer *layer, nn_node *node, const char *field)
{
    nn_batchnorm norm = layer->batchnorm;
    nn_status status = NN_OK;

    if (layer->bias && !layer->has_batchnorm)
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

static nn_status lower_weighted(nn_lowering *l, const nn_layer *layer, nn_node *node, nn_param weight,
                                const char *field)
{
    const nn_status status =
        append_weight(l, layer, node, weight, weight.packing.taps * weight.packing.inputs, field);
    return status == NN_OK ? append_with_tail(l, layer, node, field) : status;
}

static nn_status check_filters(const nn_layer *layer, int inputs, nn_error *error)
{
    if (nn_check_range(layer->outputs, 1, INT_MAX, "filters", error) ||
        nn_check_range(layer->groups, 1, INT_MAX, "groups", error))
        return NN_INVALID;
    if (inputs % layer->groups || layer->outputs % layer->groups)
        return nn_fail(error, NN_INVALID, "groups",
                       "groups must divide both the %d input channels and the %d filters", inputs,
                       layer->outputs);
    return NN_OK;
}

static nn_status lower_filters(nn_lowering *l, const nn_layer *layer)
{
    nn_node node = nn_next_node(l, &nn_op_conv);

    node.binary = layer->binary || layer->xnor;
    node.window = layer->window;
    node.groups = layer->groups;
    node.out.c = layer->outputs;
    if (check_filters(layer, node.in.c, l->error) || nn_slide_window(&node, l->error))
        return NN_INVALID;

    const size_t filters = (size_t)node.out.c, groups = (size_t)node.groups,
                 inputs = (size_t)node.in.c / groups;
    const size_t height = (size_t)node.window.size[0], width = (size_t)node.window.size[1];
    nn_param weight = {.info = {.rank = 4, .shape = {filters, inputs, height, width}},
                       .packing = {groups, height * width, inputs, filters / groups, l->kernels->panel, 0}};
    if (groups > 1 && inputs == 1 && filters == groups) {
        node.op = &nn_op_depthwise;
        weight.packing = (nn_packing){1, height * width, 1, filters, filters, 0};
    }
    return lower_weighted(l, layer, &node, weight, "filters");
}

nn_status nn_lower_conv(nn_lowering *l, const nn_layer *layer)
{
    const nn_node sign = nn_next_node(l, &nn_op_sign);
    const nn_status status = layer->xnor ? nn_append_node(l, &sign, "xnor") : NN_OK;

    return status == NN_OK ? lower_filters(l, layer) : status;
}

static nn_status find_deconv_shape(nn_shape *out, nn_shape in, const nn_layer *layer, nn_error *error)
{
    const nn_window *w = &layer->window;
    int extent[2] = {in.h, in.w};

    for (int axis = 0; axis < 2; axis++) {
        const int extra = layer->output_padding[axis];
        if (extra < 0 || (extra >= w->stride[axis] && extra >= w->dilation[axis]))
            return nn_fail(error, NN_INVALID, "output_padding",
                           "output_padding must be less than stride or dilation, and not negative");
        const int64_t size = (int64_t)(extent[axis] - 1) * w->stride[axis] +
                             w->dilation[axis] * (w->size[axis] - 1) + 1 + extra - w->padding[2 * axis] -
                             w->padding[2 * axis + 1];
        if (size < 1)
            return nn_fail(error, NN_INVALID, "padding", "padding cuts away the whole output");
        if (size > NN_MAX_ROW_VALUES)
            return nn_fail(error, NN_TOO_LARGE, "stride", "the output would be larger than a row may be");
        extent[axis] = (int)size;
    }
    *out = (nn_shape){layer->outputs, extent[0], extent[1], false};
    return NN_OK;
}

/* A 1x1 convolution to a value for each tap and filter, and a fold of those into the output. */
nn_status nn_lower_deconv(nn_lowering *l, const nn_layer *layer)
{
    const nn_window *w = &layer->window;
    nn_node product = nn_next_node(l, &nn_op_conv);
    nn_shape out;
    nn_status status;

    if ((status = check_filters(layer, product.in.c, l->error)) != NN_OK ||
        (status = nn_check_window(w, l->error)) != NN_OK ||
        (status = find_deconv_shape(&out, product.in, layer, l->error)) != NN_OK)
        return status;

    const size_t groups = (size_t)layer->groups, inputs = (size_t)product.in.c / groups,
                 filters = (size_t)out.c / groups;
    const size_t taps = (size_t)w->size[0] * (size_t)w->size[1];
    const size_t taps_per_output = nn_divide_up(taps, (size_t)w->stride[0] * (size_t)w->stride[1]);
    const nn_param weight = {
        .info = {.rank = 4, .shape = {inputs * groups, filters, (size_t)w->size[0], (size_t)w->size[1]}},
        .packing = {groups, 1, inputs, taps * filters, l->kernels->panel, taps}};
    product.groups = layer->groups;
    product.window = (nn_window){.size = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}};
    product.out = (nn_shape){(int)nn_min(taps * (size_t)out.c, INT_MAX), product.in.h, product.in.w, false};
    if ((status = append_weight(l, layer, &product, weight, inputs * taps_per_output, "filters")) != NN_OK ||
        (status = nn_append_node(l, &product, "filters")) != NN_OK)
        return status;

    nn_node fold = nn_next_node(l, &nn_op_fold);
    fold.window = *w;
    fold.groups = layer->groups;
    fold.out = out;
    return append_with_tail(l, layer, &fold, "filters");
}

nn_status nn_lower_groupnorm(nn_lowering *l, const nn_layer *layer)
{
    const nn_layer plain = {.bias = true, .frozen = layer->frozen, .activation = layer->activation};
    nn_node node = nn_next_node(l, &nn_op_groupnorm);

    if (layer->groups < 1 || node.in.c % layer->groups)
        return nn_fail(l->error, NN_INVALID, "groups", "groups must divide the %d channels", node.in.c);
    if (nn_check_range(layer->batchnorm.eps, 1e-30, 1e6, "eps", l->error))
        return NN_INVALID;
    node.groups = layer->groups;
    node.eps = layer->batchnorm.eps;

    const nn_status status = append_vector(
        l, &node.weight, "weight", (nn_param){.info.trainable = !layer->frozen, .initial = 1}, node.in.c);
    return status == NN_OK ? append_with_tail(l, &plain, &node, "") : status;
}

nn_status nn_lower_dense(nn_lowering *l, const nn_layer *layer)
{
    nn_node node = nn_next_node(l, &nn_op_dense);

    if (nn_check_range(layer->outputs, 1, INT_MAX, "outputs", l->error))
        return NN_INVALID;
    node.out = (nn_shape){layer->outputs, 1, 1, true};

    const size_t outputs = (size_t)layer->outputs;
    const nn_param weight = {
        .info = {.rank = 2, .shape = {outputs, nn_shape_size(node.in)}},
        .packing = {1, nn_pixels(node.in), (size_t)node.in.c, outputs, l->kernels->panel, 0}};
    return lower_weighted(l, layer, &node, weight, "outputs");
}
