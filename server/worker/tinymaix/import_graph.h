/* Reads a TinyMaix file into a graph whose every offset, size and shape has been checked. */
#ifndef SN_WORKER_TINYMAIX_IMPORT_GRAPH_H
#define SN_WORKER_TINYMAIX_IMPORT_GRAPH_H

#include "proto/buffer.h"
#include "server/worker/tinymaix/format.h"

/* The network's input, or one of the file's layers. */
typedef struct {
    union {
        tmdl_layer layer;
        tmdl_conv conv;
        tmdl_dense dense;
        tmdl_add add;
    };
    size_t sources[2];               /* earlier nodes; only an add has a second */
    tmdl_dims unflattened;           /* its output's, before any reshape */
    sn_tensor scales, weights, bias; /* borrowed from the file, and flat; empty where it has none */
} tmdl_node;

typedef struct {
    tmdl_header header;
    tmdl_node *nodes; /* for the caller to free, whatever the result. The input, then layer i at i + 1 */
    size_t count;
} tmdl_graph;

SN_MUST_USE sn_status tmdl_read_graph(tmdl_graph *out, sn_bytes file, sn_error *error);
/* Rewrites an error so that it names the layer at `node`. */
SN_MUST_USE sn_status tmdl_blame(size_t node, sn_error *error);

#define tmdl_fail(error, ...) sn_fail(error, SN_INVALID, "invalid_model", NULL, __VA_ARGS__)

static inline size_t tmdl_pixels(tmdl_dims dims)
{
    return (size_t)dims.h * dims.w;
}

static inline bool tmdl_is_conv(const tmdl_node *node)
{
    return node->layer.type == TMDL_CONV || node->layer.type == TMDL_DEPTHWISE;
}

/* Whether each output reads every value of one pixel, which is how the format gives a dense layer a relu. */
bool tmdl_is_dense(const tmdl_node *node);

#endif
