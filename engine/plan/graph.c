#include "engine/plan/graph.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/plan/lower.h"

/* Room for one more of `count` items, which doubles at each power of two; NULL if there is none. */
static void *with_room(void *items, size_t count, size_t size)
{
    return count & (count - 1) ? items : realloc(items, nn_max(1, 2 * count) * size);
}

static nn_status check_row_size(nn_shape shape, const char *field, nn_error *error)
{
    if (nn_times((size_t)shape.c, nn_pixels(shape)) <= NN_MAX_ROW_VALUES)
        return NN_OK;
    return nn_fail(error, NN_TOO_LARGE, field, "a row of %d x %d x %d values is past the limit of %d",
                   shape.c, shape.h, shape.w, NN_MAX_ROW_VALUES);
}

nn_status nn_node_check_rows_apart(const nn_node *node, const char *layer, const char *field, nn_error *error)
{
    if (node->tail.norm == NN_NONE || node->tail.batchnorm.frozen)
        return NN_OK;
    return nn_fail(
        error, NN_INVALID, field,
        "the batchnorm of layer %s mixes rows, so it cannot train with dp; make it frozen, or use groupnorm",
        layer);
}

nn_status nn_append_node(nn_lowering *lowering, const nn_node *node, const char *field)
{
    nn_graph *graph = lowering->graph;

    if (graph->node_count == NN_MAX_NODES)
        return nn_fail(lowering->error, NN_TOO_LARGE, "", "a network lowers to at most %d nodes",
                       NN_MAX_NODES);
    if (check_row_size(node->out, field, lowering->error))
        return NN_TOO_LARGE;
    if (graph->keeps_rows_apart && nn_node_check_rows_apart(node, lowering->path, "frozen", lowering->error))
        return NN_INVALID;
    nn_node *nodes = with_room(graph->nodes, graph->node_count, sizeof *nodes);
    if (!nodes)
        return nn_fail_memory(lowering->error);
    graph->nodes = nodes;
    lowering->last = (int)graph->node_count;
    nodes[graph->node_count] = *node;
    memcpy(nodes[graph->node_count++].layer, lowering->path, sizeof lowering->path);
    return NN_OK;
}

nn_status nn_append_param(nn_lowering *lowering, int *index, const char *name, const nn_param *param,
                          const char *field)
{
    nn_params *params = &lowering->graph->params;
    nn_param *items = with_room(params->items, params->count, sizeof *items);

    if (!items)
        return nn_fail_memory(lowering->error);
    params->items = items;
    *index = (int)params->count++;
    items[*index] = *param;

    nn_tensor_info *info = &items[*index].info;
    info->layer = lowering->graph->layer_count;
    info->count = 1;
    for (int i = 0; i < info->rank; i++)
        info->count = nn_times(info->count, info->shape[i]);
    if (snprintf(info->name, sizeof info->name, "%s.%s", lowering->path, name) >= (int)sizeof info->name)
        return nn_fail(lowering->error, NN_TOO_LARGE, "", "layers are nested too deeply");
    if (nn_is_weight(param) && nn_params_bytes(params, 0) > lowering->memory_limit)
        return nn_fail(lowering->error, NN_TOO_LARGE, field,
                       "with this layer the weights pass the memory limit of %zu bytes",
                       lowering->memory_limit);
    return NN_OK;
}

static nn_node plain_node(const nn_op *op, int input, nn_shape shape)
{
    return (nn_node){.op = op,
                     .inputs = {input, NN_NONE},
                     .in = shape,
                     .out = shape,
                     .weight = NN_NONE,
                     .groups = 1,
                     .tail = {.bias = NN_NONE, .norm = NN_NONE}};
}

nn_node nn_node_after(const nn_graph *graph, const nn_op *op, int input)
{
    return plain_node(op, input, graph->nodes[input].out);
}

nn_status nn_graph_init(nn_graph *graph, nn_shape input, nn_error *error)
{
    *graph = (nn_graph){0};
    if (input.c < 1 || input.h < 1 || input.w < 1 || (input.flat && nn_pixels(input) != 1))
        return nn_fail(error, NN_INVALID, "input", "input must be [c, h, w] or [n], each at least 1");

    const nn_node node = plain_node(&nn_op_input, NN_NONE, input);
    return nn_append_node(&(nn_lowering){.graph = graph, .error = error}, &node, "input");
}

int nn_graph_output(const nn_graph *graph)
{
    return graph->layer_count ? graph->layer_outputs[graph->layer_count - 1] : 0;
}

nn_status nn_graph_add(nn_graph *graph, const nn_layer *layer, const nn_kernels *kernels, size_t memory_limit,
                       nn_error *error)
{
    nn_lowering lowering = {.graph = graph,
                            .kernels = kernels,
                            .memory_limit = memory_limit,
                            .last = nn_graph_output(graph),
                            .error = error};
    const size_t nodes = graph->node_count, params = graph->params.count, all_layers = graph->all_layers;

    if (graph->has_cost)
        return nn_fail(error, NN_INVALID, "type", "no layer can follow the cost layer");
    int *outputs = with_room(graph->layer_outputs, graph->layer_count, sizeof *outputs);
    if (!outputs)
        return nn_fail_memory(error);
    graph->layer_outputs = outputs;

    snprintf(lowering.path, sizeof lowering.path, "%zu", graph->layer_count);
    lowering.earlier = outputs;
    lowering.earlier_count = graph->layer_count;
    const nn_status status = nn_lower(&lowering, layer);
    if (status != NN_OK) {
        graph->node_count = nodes;
        graph->params.count = params;
        graph->all_layers = all_layers;
        return status;
    }
    outputs[graph->layer_count++] = lowering.last;
    return NN_OK;
}

bool nn_graph_has_loss(const nn_graph *graph)
{
    return graph->has_cost || graph->nodes[nn_graph_output(graph)].op == &nn_op_softmax;
}

nn_node nn_graph_loss_node(const nn_graph *graph)
{
    const nn_node *last = &graph->nodes[nn_graph_output(graph)];
    nn_node node = nn_node_after(graph, &nn_op_loss, nn_graph_output(graph));

    snprintf(node.layer, sizeof node.layer, "%zu", graph->layer_count - 1);
    node.loss = graph->has_cost ? graph->loss : NN_CROSS_ENTROPY;
    node.scale = graph->has_cost ? graph->loss_scale : 1;
    if (node.loss == NN_CROSS_ENTROPY) {
        node.inputs[0] = last->inputs[0];
        node.groups = last->groups;
        node.temperature = last->temperature;
    }
    return node;
}

void nn_graph_free(nn_graph *graph)
{
    nn_params_free(&graph->params);
    free(graph->nodes);
    free(graph->layer_outputs);
    *graph = (nn_graph){0};
}
