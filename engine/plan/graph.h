/* Layers, lowered to primitive nodes. A node reads only nodes before it, and node 0 is the input. */
#ifndef NN_PLAN_GRAPH_H
#define NN_PLAN_GRAPH_H

#include "engine/ops/op.h"

enum { NN_MAX_NODES = 8 * NN_MAX_LAYERS }; /* planning takes time in their square */

typedef struct {
    nn_node *nodes;
    size_t node_count;
    int *layer_outputs;             /* a node for each layer */
    size_t layer_count, all_layers; /* the second counts nested ones too */
    bool has_cost;
    bool keeps_rows_apart; /* so it refuses live batchnorm */
    nn_loss loss;          /* the cost layer's */
    double loss_scale;
    nn_params params;
} nn_graph;

NN_MUST_USE nn_status nn_graph_init(nn_graph *graph, nn_shape input, nn_error *error);
/* Appends the whole layer or nothing. With it, the tensors may take up to `memory_limit` bytes. */
NN_MUST_USE nn_status nn_graph_add(nn_graph *graph, const nn_layer *layer, const nn_kernels *kernels,
                                   size_t memory_limit, nn_error *error);
void nn_graph_free(nn_graph *graph);

/* A node with no tensor and no tail, whose output has the shape of its input. */
nn_node nn_node_after(const nn_graph *graph, const nn_op *op, int input);
/* Refuses a node whose output for one row depends on other rows. */
NN_MUST_USE nn_status nn_node_check_rows_apart(const nn_node *node, const char *layer, const char *field,
                                               nn_error *error);
int nn_graph_output(const nn_graph *graph);
bool nn_graph_has_loss(const nn_graph *graph);
nn_node nn_graph_loss_node(const nn_graph *graph);

#endif
