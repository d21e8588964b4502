/* Layers that are made of other layers, or that read an earlier one. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/plan/lower.h"

static bool same_shape(nn_shape a, nn_shape b)
{
    return a.c == b.c && a.h == b.h && a.w == b.w;
}

/* Adds node `other` to the last one. */
static nn_status lower_sum(nn_lowering *l, const nn_layer *layer, int other, const char *field,
                           const char *advice)
{
    nn_node node = nn_node_after(l->graph, &nn_op_pointwise, l->last);
    const nn_shape a = node.in, b = l->graph->nodes[other].out;

    if (!same_shape(a, b))
        return nn_fail(l->error, NN_INVALID, field, "cannot add outputs of %d x %d x %d and %d x %d x %d; %s",
                       a.c, a.h, a.w, b.c, b.h, b.w, advice);
    node.inputs[1] = other;
    node.tail.add = true;

    const nn_status status = nn_append_node(l, &node, "");
    return status == NN_OK ? nn_lower_activation(l, layer) : status;
}

static nn_status find_earlier(int *node, const nn_lowering *l, int from)
{
    const int64_t count = (int64_t)l->earlier_count, index = from < 0 ? count + from : from;

    if (index < 0 || index >= count)
        return nn_fail(l->error, NN_INVALID, "from",
                       "from must name one of the %zu layers before this one in its list", l->earlier_count);
    *node = l->earlier[index];
    return NN_OK;
}

/* Gives node `other` the shape of the last one, as darknet's shortcut does. */
static nn_status lower_resampling(nn_lowering *l, int *other)
{
    const int last = l->last;
    nn_node node = nn_node_after(l->graph, &nn_op_resample, *other);

    node.out = l->graph->nodes[last].out;
    if (same_shape(node.in, node.out))
        return NN_OK;

    const nn_status status = nn_append_node(l, &node, "");
    *other = l->last;
    l->last = last;
    return status;
}

nn_status nn_lower_add(nn_lowering *l, const nn_layer *layer)
{
    int other;
    nn_status status = find_earlier(&other, l, layer->from);

    if (status == NN_OK && layer->partial)
        status = lower_resampling(l, &other);
    return status == NN_OK
               ? lower_sum(l, layer, other, "from", "name a layer of the same shape, or set partial")
               : status;
}

nn_status nn_lower_elementwise(nn_lowering *l, const nn_layer *layer)
{
    nn_node node = nn_next_node(l, &nn_op_arithmetic);

    if ((unsigned)layer->op >= NN_ARITHMETIC_COUNT)
        return nn_fail(l->error, NN_INVALID, "op", "no such op");
    if (find_earlier(&node.inputs[1], l, layer->from))
        return NN_INVALID;

    const nn_shape a = node.in, b = l->graph->nodes[node.inputs[1]].out;
    if (layer->op == NN_ADD && same_shape(a, b) && a.flat == b.flat)
        return lower_sum(l, layer, node.inputs[1], "from", "");
    if (!same_shape(a, b) && (a.c != b.c || (nn_pixels(a) > 1 && nn_pixels(b) > 1)))
        return nn_fail(l->error, NN_INVALID, "from",
                       "cannot combine outputs of %d x %d x %d and %d x %d x %d; name a layer of the same "
                       "shape, or of just its channels",
                       a.c, a.h, a.w, b.c, b.h, b.w);
    node.other = b;
    node.out = a.flat || nn_pixels(b) > nn_pixels(a) ? b : a;
    node.arithmetic = layer->op;

    const nn_status status = nn_append_node(l, &node, "");
    return status == NN_OK ? nn_lower_activation(l, layer) : status;
}

static nn_status lower_joining(nn_lowering *l, int other)
{
    nn_node node = nn_next_node(l, &nn_op_concat);
    const nn_shape a = node.in, b = l->graph->nodes[other].out;

    if (a.h != b.h || a.w != b.w)
        return nn_fail(l->error, NN_INVALID, "from",
                       "cannot join outputs of %d x %d and %d x %d pixels; name layers of one size", a.h, a.w,
                       b.h, b.w);
    node.inputs[1] = other;
    node.out = (nn_shape){a.c + b.c, a.h, a.w, a.flat && b.flat};
    return nn_append_node(l, &node, "from");
}

nn_status nn_lower_concat(nn_lowering *l, const nn_layer *layer)
{
    if (layer->source_count < 1 || layer->source_count > NN_MAX_SOURCES)
        return nn_fail(l->error, NN_INVALID, "from", "from must list from 1 to %d layers", NN_MAX_SOURCES);

    nn_status status = find_earlier(&l->last, l, layer->sources[0]);
    for (int i = 1, other; status == NN_OK && i < layer->source_count; i++)
        if ((status = find_earlier(&other, l, layer->sources[i])) == NN_OK)
            status = lower_joining(l, other);
    return status;
}

static nn_status enter(nn_lowering *inner, const nn_lowering *outer, const char *name)
{
    if (snprintf(inner->path, sizeof inner->path, "%s.%s", outer->path, name) >= (int)sizeof inner->path)
        return nn_fail(outer->error, NN_TOO_LARGE, "", "layers are nested too deeply");
    return NN_OK;
}

static nn_status lower_item(nn_lowering *inner, const nn_lowering *outer, nn_layer item, const char *list)
{
    char name[32];

    snprintf(name, sizeof name, "%s.%zu", list, inner->earlier_count);
    nn_status status = enter(inner, outer, name);
    if (status == NN_OK && (status = nn_lower(inner, &item)) != NN_OK) {
        snprintf(name, sizeof name, "%s[%zu]", list, inner->earlier_count);
        nn_error_within(outer->error, name);
    }
    return status;
}

/* Runs the list on the last node, and gives its output. */
static nn_status lower_list(int *output, const nn_lowering *l, nn_layer_list list, const char *name,
                            bool frozen)
{
    int *outputs = calloc(nn_min(list.count, NN_MAX_LAYERS) + 1, sizeof *outputs);
    nn_lowering inner = *l;
    nn_status status = outputs ? NN_OK : nn_fail_memory(l->error);

    inner.earlier = outputs;
    inner.depth++;
    for (inner.earlier_count = 0; status == NN_OK && inner.earlier_count < list.count;
         inner.earlier_count++) {
        nn_layer item = list.items[inner.earlier_count];
        item.frozen |= frozen;
        status = lower_item(&inner, l, item, name);
        outputs[inner.earlier_count] = inner.last;
    }
    *output = inner.last;
    free(outputs);
    return status;
}

/* The shortcut goes first, so that the sum can be fused into the main branch's last node. */
nn_status nn_lower_residual(nn_lowering *l, const nn_layer *layer)
{
    int shortcut, branch;
    nn_status status;

    if (l->depth == NN_MAX_NESTING)
        return nn_fail(l->error, NN_TOO_LARGE, "layers", "residual layers nest at most %d deep",
                       NN_MAX_NESTING);
    if (layer->layers.count == 0)
        return nn_fail(l->error, NN_INVALID, "layers", "a residual layer needs at least one layer inside");
    if ((status = lower_list(&shortcut, l, layer->shortcut, "shortcut", layer->frozen)) != NN_OK ||
        (status = lower_list(&branch, l, layer->layers, "layers", layer->frozen)) != NN_OK)
        return status;
    l->last = branch;
    return lower_sum(l, layer, shortcut, "shortcut",
                     "give a shortcut that makes the shape of the layers' output");
}

static nn_status lower_half(nn_lowering *l, const nn_layer *conv, const char *name)
{
    nn_lowering inner = *l;
    nn_status status = enter(&inner, l, name);

    if (status == NN_OK)
        status = nn_lower_conv(&inner, conv);
    l->last = inner.last;
    return status;
}

nn_status nn_lower_separable(nn_lowering *l, const nn_layer *layer)
{
    nn_layer depthwise = *layer, pointwise = *layer;

    depthwise.outputs = depthwise.groups = l->graph->nodes[l->last].out.c;
    pointwise.groups = 1;
    pointwise.window = (nn_window){.size = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}};

    const nn_status status = lower_half(l, &depthwise, "depthwise");
    return status == NN_OK ? lower_half(l, &pointwise, "pointwise") : status;
}
