/* What the reference's ops share. */
#ifndef TESTS_ENGINE_REFERENCE_OPS_H
#define TESTS_ENGINE_REFERENCE_OPS_H

#include "tests/engine/reference.h"

static inline size_t pixels(nn_shape shape)
{
    return (size_t)shape.h * shape.w;
}

static inline size_t outputs(const ref_call *call)
{
    return call->rows * nn_shape_size(call->node->out);
}

static inline void lower_margin(const ref_call *call, double margin)
{
    if (margin < *call->margin)
        *call->margin = margin;
}

/* ---- Windows ---- */

static inline int taps(const ref_node *node)
{
    return node->layer.window.size[0] * node->layer.window.size[1];
}

/* The input pixel under one tap of an output pixel's window, or -1 in the padding. */
static inline int under_tap(const ref_node *node, int pixel, int tap)
{
    const nn_window *w = &node->layer.window;
    int y = pixel / node->out.w * w->stride[0] + tap / w->size[1] * w->dilation[0] - w->padding[0];
    int x = pixel % node->out.w * w->stride[1] + tap % w->size[1] * w->dilation[1] - w->padding[2];
    return y < 0 || y >= node->in.h || x < 0 || x >= node->in.w ? -1 : y * node->in.w + x;
}

#endif
