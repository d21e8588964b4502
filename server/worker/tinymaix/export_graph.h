/* A model rewritten as the few operations that TinyMaix has, still in floats. */
#ifndef SN_WORKER_TINYMAIX_EXPORT_GRAPH_H
#define SN_WORKER_TINYMAIX_EXPORT_GRAPH_H

#include "server/worker/model.h"
#include "server/worker/tinymaix/format.h"

typedef struct {
    enum tmdl_layer_type type;
    char layer[NN_MAX_NAME]; /* the path of the layer that it came from */
    size_t inputs[2];        /* earlier operations; only an add has a second */
    nn_shape shape;
    nn_span span; /* of its output, in an int8 model */
    nn_window window;
    enum tmdl_activation activation;
    size_t fan_in;      /* weights for each output channel, or 0 */
    sn_scratch numbers; /* floats: a bias for each output channel, then the weights in the file's order */
} tmdl_op;

typedef struct {
    tmdl_op *ops; /* the first stands for the input, before `mean` and `std`; the last is the output */
    size_t count;
    bool is_int8;
} tmdl_graph;

static inline float *tmdl_op_bias(const tmdl_op *op)
{
    return op->numbers.data;
}

static inline float *tmdl_op_weights(const tmdl_op *op, size_t channel)
{
    return tmdl_op_bias(op) + op->shape.c + channel * op->fan_in;
}

/* Free the graph in any case. */
SN_MUST_USE sn_status tmdl_graph_build(tmdl_graph *out, sn_model *model, sn_error *error);
void tmdl_graph_free(tmdl_graph *graph);

/* `why` ends the sentence "a TinyMaix file cannot hold layer 3, as ...". */
SN_MUST_USE sn_status tmdl_cannot_hold(const char *layer, const char *why, sn_error *error);

#endif
