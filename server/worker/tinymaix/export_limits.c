#include "server/worker/tinymaix/export_limits.h"

#include <stdio.h>

#include "server/worker/results.h"

typedef struct {
    const char *macro;
    size_t size;
    const char *layer; /* that needs this size, or NULL while the default will do */
} limit;

enum { KERNEL, PATCH, FILTERS, LIMIT_COUNT };

static void raise_to(limit *l, size_t size, const tmdl_op *op)
{
    if (size > l->size)
        *l = (limit){l->macro, size, op->layer};
}

static void raise_for_conv(limit limits[LIMIT_COUNT], const tmdl_op *op, bool is_int8)
{
    const size_t taps = (size_t)op->window.size[0] * (size_t)op->window.size[1],
                 filters = (size_t)op->shape.c;

    raise_to(&limits[KERNEL], taps, op);
    if (taps > 1) /* a single pixel is read in place */
        raise_to(&limits[PATCH], op->type == TMDL_DEPTHWISE ? taps * filters : op->fan_in, op);
    if (is_int8)
        raise_to(&limits[FILTERS], filters, op);
}

sn_status tmdl_warn_of_limits(sn_body *reply, const tmdl_graph *graph, sn_error *error)
{
    limit limits[LIMIT_COUNT] = {[KERNEL] = {"TM_MAX_KSIZE", 25, NULL},
                                 [PATCH] = {"TM_MAX_KCSIZE", 2304, NULL},
                                 [FILTERS] = {"TM_MAX_CSIZE", 1000, NULL}};
    char needs[LIMIT_COUNT * (NN_MAX_NAME + 64)]; /* more than the longest text */
    size_t length = 0;

    for (size_t i = 0; i < graph->count; i++)
        if (graph->ops[i].type == TMDL_CONV || graph->ops[i].type == TMDL_DEPTHWISE)
            raise_for_conv(limits, &graph->ops[i], graph->is_int8);
    for (const limit *l = limits; l < limits + LIMIT_COUNT; l++)
        if (l->layer)
            length += (size_t)snprintf(needs + length, sizeof needs - length, "%s%s to %zu for layer %s",
                                       length ? ", " : "", l->macro, l->size, l->layer);
    if (length == 0)
        return SN_OK;
    return sn_reply_set(
        reply, "warnings",
        json_pack("[s+]", "a default TinyMaix build cannot run this file; in tm_port.h, raise ", needs),
        error);
}
