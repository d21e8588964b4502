/* Checking each type of layer, and turning it into nodes and tensors. */
#ifndef NN_PLAN_LOWER_H
#define NN_PLAN_LOWER_H

#include "engine/plan/graph.h"

/* A layer on its way into a graph. */
typedef struct {
    nn_graph *graph;
    const nn_kernels *kernels;
    size_t memory_limit;
    int last;               /* the node that the next one reads */
    char path[NN_MAX_NAME]; /* what its tensors' names begin with: "3", "3.layers.1" */
    const int *earlier;     /* the outputs of the layers before it in its list */
    size_t earlier_count;
    int depth; /* in residual layers */
    nn_error *error;
} nn_lowering;

typedef nn_status nn_layer_lowering(nn_lowering *lowering, const nn_layer *layer);

/* Any layer. */
nn_layer_lowering nn_lower;
/* Those with tensors, and just the `activation` of any (weighted.c). */
nn_layer_lowering nn_lower_conv, nn_lower_deconv, nn_lower_dense, nn_lower_batchnorm, nn_lower_groupnorm,
    nn_lower_activation;
/* The layers that are made of others, or that read an earlier one (composite.c). */
nn_layer_lowering nn_lower_add, nn_lower_elementwise, nn_lower_concat, nn_lower_residual, nn_lower_separable;

nn_node nn_next_node(const nn_lowering *lowering, const nn_op *op);
NN_MUST_USE nn_status nn_check_window(const nn_window *window, nn_error *error);
/* Checks the node's window, and sets the height and width of its output. */
NN_MUST_USE nn_status nn_slide_window(nn_node *node, nn_error *error);

/* `field` is the one to blame if it is too large. */
NN_MUST_USE nn_status nn_append_node(nn_lowering *lowering, const nn_node *node, const char *field);
NN_MUST_USE nn_status nn_append_param(nn_lowering *lowering, int *index, const char *name,
                                      const nn_param *param, const char *field);

#endif
