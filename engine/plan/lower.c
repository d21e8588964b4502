#include "engine/plan/lower.h"

nn_node nn_next_node(const nn_lowering *l, const nn_op *op)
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

nn_status nn_check_window(const nn_window *w, nn_error *error)
{
    if (check_each(w->size, 2, 1, "size", error) || check_each(w->stride, 2, 1, "stride", error) ||
        check_each(w->dilation, 2, 1, "dilation", error) || check_each(w->padding, 4, 0, "padding", error))
        return NN_INVALID;
    return NN_OK;
}

nn_status nn_slide_window(nn_node *node, nn_error *error)
{
    const nn_window *w = &node->window;
    const int in[2] = {node->in.h, node->in.w};
    int out[2];

    if (nn_check_window(w, error))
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

/* ---- Layers without tensors ---- */

static nn_status lower_global_pool(nn_lowering *l, const nn_layer *layer)
{
    const nn_window *w = &layer->window;
    nn_node node = nn_next_node(l, &nn_op_avgpool);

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
    nn_node node = nn_next_node(l, is_max ? &nn_op_maxpool : &nn_op_avgpool);
    nn_window *w = &node.window;

    *w = layer->window;
    if (!is_max && w->size[0] == 0 && w->size[1] == 0)
        return lower_global_pool(l, layer);
    for (int axis = 0; axis < 2; axis++) {
        w->dilation[axis] = 1;
        if (w->stride[axis] == 0)
            w->stride[axis] = w->size[axis];
    }
    if (nn_slide_window(&node, l->error))
        return NN_INVALID;
    for (int side = 0; is_max && side < 4; side++)
        if (w->padding[side] >= w->size[side / 2])
            return nn_fail(l->error, NN_INVALID, "padding",
                           "padding must be less than size, or a window would hold nothing else");
    return nn_append_node(l, &node, "padding");
}

static nn_status lower_crop(nn_lowering *l, const nn_layer *layer)
{
    nn_node node = nn_next_node(l, &nn_op_crop);
    nn_window *w = &node.window;

    *w = layer->window;
    w->stride[0] = w->stride[1] = w->dilation[0] = w->dilation[1] = 1;
    if (nn_slide_window(&node, l->error))
        return NN_INVALID;
    node.out = (nn_shape){node.in.c, w->size[0], w->size[1], false};
    node.flip = layer->flip;
    node.rescale = layer->rescale;
    return nn_append_node(l, &node, "size");
}

static nn_status lower_dropout(nn_lowering *l, const nn_layer *layer)
{
    nn_node node = nn_next_node(l, &nn_op_dropout);

    if (nn_check_range(layer->probability, 0, 1, "probability", l->error))
        return NN_INVALID;
    node.probability = layer->probability;
    return nn_append_node(l, &node, "");
}

static nn_status lower_softmax(nn_lowering *l, const nn_layer *layer)
{
    nn_node node = nn_next_node(l, &nn_op_softmax);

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
        [NN_LAYER_DENSE] = nn_lower_dense,
        [NN_LAYER_MAXPOOL] = lower_pool,
        [NN_LAYER_AVGPOOL] = lower_pool,
        [NN_LAYER_DROPOUT] = lower_dropout,
        [NN_LAYER_SOFTMAX] = lower_softmax,
        [NN_LAYER_COST] = lower_cost,
        [NN_LAYER_BATCHNORM] = nn_lower_batchnorm,
        [NN_LAYER_ACTIVATION] = nn_lower_activation,
        [NN_LAYER_ADD] = nn_lower_add,
        [NN_LAYER_RESIDUAL] = nn_lower_residual,
        [NN_LAYER_SEPARABLE] = nn_lower_separable,
        [NN_LAYER_DECONV] = nn_lower_deconv,
        [NN_LAYER_GROUPNORM] = nn_lower_groupnorm,
        [NN_LAYER_CONCAT] = nn_lower_concat,
        [NN_LAYER_ELEMENTWISE] = nn_lower_elementwise,
        [NN_LAYER_CROP] = lower_crop,
    };

    if ((unsigned)layer->type >= NN_LAYER_COUNT)
        return nn_fail(lowering->error, NN_INVALID, "type", "no such type of layer");
    if (++lowering->graph->all_layers > NN_MAX_LAYERS)
        return nn_fail(lowering->error, NN_TOO_LARGE, "", "a network has at most %d layers", NN_MAX_LAYERS);
    return lower[layer->type](lowering, layer);
}
