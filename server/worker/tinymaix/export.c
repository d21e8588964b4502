#include "server/worker/tinymaix/export.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/codec.h"
#include "server/worker/tinymaix/export_graph.h"
#include "server/worker/tinymaix/export_limits.h"

/* TinyMaix wraps where we saturate, so its ranges reach this far past the calibrated ones. */
#define HEADROOM 1.5F
#define MOST_BIAS 0x1p30 /* in an i32 sum, which leaves the rest for the products */
#define LEAST_SCALE 1e-20

/* An operation's output, on the device. */
typedef struct tensor {
    tmdl_quant quant;
    uint64_t at, size; /* in the arena */
    size_t last_reader;
    struct tensor *next; /* the live one above it */
} tensor;

typedef struct {
    tmdl_graph graph;
    tensor *tensors; /* one for each operation */
    uint64_t arena_size;
} exporter;

static uint64_t aligned(uint64_t size)
{
    return (size + TMDL_ALIGN - 1) / TMDL_ALIGN * TMDL_ALIGN;
}

static size_t value_size(const exporter *e)
{
    return e->graph.is_int8 ? 1 : sizeof(float);
}

/* ---- Ranges ---- */

static tmdl_quant quant_of_span(nn_span span)
{
    const nn_quantization bytes = nn_span_quantization(span);

    return (tmdl_quant){bytes.scale, bytes.zero + INT8_MIN};
}

static tmdl_quant choose_quant(const exporter *e, size_t index)
{
    const tmdl_op *op = &e->graph.ops[index];
    const tmdl_quant in = e->tensors[op->inputs[0]].quant;
    nn_span span = {op->span.low * HEADROOM, op->span.high * HEADROOM};

    if (!e->graph.is_int8)
        return (tmdl_quant){1, 0};
    if (index == 0)
        return quant_of_span(op->span);
    if (op->type == TMDL_SOFTMAX)
        return (tmdl_quant){1.0F / 256, INT8_MIN};
    if (op->type == TMDL_RESHAPE || op->type == TMDL_GLOBAL_AVERAGE) /* whose mean is a whole input step */
        return in;
    if (op->activation == TMDL_RELU6)
        span.high = fminf(span.high, 6);
    return quant_of_span(span);
}

static bool needs_span(const tmdl_op *op)
{
    return op->fan_in > 0 || op->type == TMDL_ADD;
}

/* ---- The arena ---- */

static uint64_t output_size(const exporter *e, size_t index)
{
    const tmdl_op *op = &e->graph.ops[index];
    const uint64_t count = nn_shape_size(op->shape), floats = aligned(count * sizeof(float));
    const uint64_t values = aligned(count * value_size(e));

    if (e->graph.is_int8 && index == e->graph.count - 1) /* it is dequantised beside itself */
        return values + floats;
    return op->type == TMDL_SOFTMAX ? floats : values;
}

/* The operation whose memory holds this one's output. */
static size_t owner(const exporter *e, size_t index)
{
    return e->graph.ops[index].type == TMDL_RESHAPE ? e->graph.ops[index].inputs[0] : index;
}

/* Takes the lowest gap among the `live` tensors, and drops those that it passes and none will read. */
static void place(tensor **live, tensor *fresh, size_t now)
{
    while (*live) {
        if ((*live)->last_reader < now) {
            *live = (*live)->next;
        } else if ((*live)->at >= fresh->at + fresh->size) {
            break;
        } else {
            fresh->at = (*live)->at + (*live)->size;
            live = &(*live)->next;
        }
    }
    fresh->next = *live;
    *live = fresh;
}

static void plan_arena(exporter *e)
{
    tensor *live = NULL;

    for (size_t i = 1; i < e->graph.count; i++)
        for (int k = 0; k < (e->graph.ops[i].type == TMDL_ADD ? 2 : 1); k++)
            e->tensors[owner(e, e->graph.ops[i].inputs[k])].last_reader = i;
    for (size_t i = 0; i < e->graph.count; i++) {
        tensor *t = &e->tensors[i];
        if (owner(e, i) != i) {
            t->at = e->tensors[owner(e, i)].at;
            continue;
        }
        t->size = output_size(e, i);
        place(&live, t, i);
        e->arena_size = t->at + t->size > e->arena_size ? t->at + t->size : e->arena_size;
    }
}

/* ---- Each layer's place in the file ---- */

typedef struct {
    uint64_t scales, weights, bias, size;
} layout;

static size_t fixed_size(const tmdl_op *op)
{
    if (op->type == TMDL_CONV || op->type == TMDL_DEPTHWISE)
        return sizeof(tmdl_conv);
    if (op->type == TMDL_DENSE)
        return sizeof(tmdl_dense);
    return op->type == TMDL_ADD ? sizeof(tmdl_add) : sizeof(tmdl_layer);
}

static layout lay_out(const exporter *e, const tmdl_op *op)
{
    const uint64_t channels = op->fan_in ? (uint64_t)op->shape.c : 0, vector = aligned(channels * 4);
    layout l = {.scales = fixed_size(op)};

    l.weights = l.scales + (e->graph.is_int8 ? vector : 0);
    l.bias = l.weights + aligned(channels * op->fan_in * value_size(e));
    l.size = l.bias + vector;
    return l;
}

static bool fit(const int *values, size_t count, int most)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] > most)
            return false;
    return true;
}

static bool is_finite(const tmdl_op *op)
{
    for (size_t i = 0; op->fan_in > 0 && i < (size_t)op->shape.c * (op->fan_in + 1); i++)
        if (!isfinite(tmdl_op_bias(op)[i]))
            return false;
    return true;
}

/* Why the format cannot hold the operation, or NULL. */
static const char *find_obstacle(const exporter *e, size_t index)
{
    const tmdl_op *op = &e->graph.ops[index];
    const tensor *t = &e->tensors[index];
    const nn_window *w = &op->window;

    if (!fit((int[]){op->shape.c, op->shape.h, op->shape.w}, 3, UINT16_MAX))
        return "a dimension is past 65535";
    if (!fit(w->size, 2, UINT8_MAX) || !fit(w->stride, 2, UINT8_MAX) || !fit(w->padding, 4, UINT8_MAX))
        return "its size, stride or padding is past 255";
    if (lay_out(e, op).size > UINT32_MAX || t->at + t->size > UINT32_MAX)
        return "it needs more than 4 GiB";
    if (e->graph.is_int8 && needs_span(op) && !nn_span_is_known(op->span))
        return "its range is not known; quantize the model again";
    if (!is_finite(op) || !isfinite(t->quant.scale))
        return "its weights or its range overflow";
    return NULL;
}

/* ---- Writing ---- */

/* Covers the weights of `count` channels, and keeps their biases within a sum's reach. */
static float weight_scale(const tmdl_op *op, size_t first, size_t count, tmdl_quant in)
{
    double scale = LEAST_SCALE;

    for (size_t o = first; o < first + count; o++) {
        scale = fmax(scale, fabsf(tmdl_op_bias(op)[o]) / (in.scale * MOST_BIAS));
        for (size_t i = 0; i < op->fan_in; i++)
            scale = fmax(scale, fabsf(tmdl_op_weights(op, o)[i]) / INT8_MAX);
    }
    return (float)scale;
}

static void write_int8_arrays(uint8_t *out, const tmdl_op *op, layout l, tmdl_quant in)
{
    const size_t channels = (size_t)op->shape.c, sharing = op->type == TMDL_DENSE ? channels : 1;
    float scale = 1;

    for (size_t o = 0; o < channels; o++) {
        if (o % sharing == 0) {
            scale = weight_scale(op, o, sharing, in);
            memcpy(out + l.scales + o * sizeof scale, &scale, sizeof scale);
        }
        long long bias = llrint(tmdl_op_bias(op)[o] / ((double)scale * in.scale));
        for (size_t i = 0; i < op->fan_in; i++) {
            const long weight = lrintf(tmdl_op_weights(op, o)[i] / scale);
            out[l.weights + o * op->fan_in + i] = (uint8_t)weight;
            bias -= weight * in.zero;
        }
        memcpy(out + l.bias + o * sizeof(int32_t), &(int32_t){(int32_t)bias}, sizeof(int32_t));
    }
}

static void write_float_arrays(uint8_t *out, const tmdl_op *op, layout l)
{
    const size_t vector = (size_t)op->shape.c * sizeof(float);

    memcpy(out + l.weights, tmdl_op_weights(op, 0), vector * op->fan_in);
    memcpy(out + l.bias, tmdl_op_bias(op), vector);
}

static tmdl_dims dims_of(nn_shape shape)
{
    return (tmdl_dims){shape.flat ? 1 : 3, (uint16_t)shape.h, (uint16_t)shape.w, (uint16_t)shape.c};
}

static tmdl_conv describe_conv(const tmdl_op *op, tmdl_layer layer, tmdl_arrays arrays)
{
    const nn_window *w = &op->window;

    return (tmdl_conv){.layer = layer,
                       .kernel_h = (uint8_t)w->size[0],
                       .kernel_w = (uint8_t)w->size[1],
                       .stride_h = (uint8_t)w->stride[0],
                       .stride_w = (uint8_t)w->stride[1],
                       .dilation_h = 1,
                       .dilation_w = 1,
                       .activation = (uint16_t)op->activation,
                       .pad_top = (uint8_t)w->padding[0],
                       .pad_bottom = (uint8_t)w->padding[1],
                       .pad_left = (uint8_t)w->padding[2],
                       .pad_right = (uint8_t)w->padding[3],
                       .depth_multiplier = op->type == TMDL_DEPTHWISE ? layer.out.c / layer.in.c : 0,
                       .arrays = arrays};
}

/* Returns its size. */
static size_t write_layer(uint8_t *out, const exporter *e, size_t index)
{
    const tmdl_op *op = &e->graph.ops[index];
    const tensor *in = &e->tensors[op->inputs[0]], *second = &e->tensors[op->inputs[1]];
    const layout l = lay_out(e, op);
    const tmdl_arrays arrays = {(uint32_t)l.scales, (uint32_t)l.weights, (uint32_t)l.bias};
    union {
        tmdl_layer layer;
        tmdl_conv conv;
        tmdl_dense dense;
        tmdl_add add;
    } head = {.layer = {.type = (uint16_t)op->type,
                        .is_output = index == e->graph.count - 1,
                        .size = (uint32_t)l.size,
                        .in_at = (uint32_t)in->at,
                        .out_at = (uint32_t)e->tensors[index].at,
                        .in = dims_of(e->graph.ops[op->inputs[0]].shape),
                        .out = dims_of(op->shape),
                        .in_quant = in->quant,
                        .out_quant = e->tensors[index].quant}};

    if (op->type == TMDL_DENSE)
        head.dense = (tmdl_dense){head.layer, arrays, 0};
    else if (op->type == TMDL_ADD)
        head.add = (tmdl_add){head.layer, (uint32_t)second->at, second->quant, 0};
    else if (op->fan_in > 0)
        head.conv = describe_conv(op, head.layer, arrays);
    memcpy(out, &head, fixed_size(op));
    if (op->fan_in > 0 && e->graph.is_int8)
        write_int8_arrays(out, op, l, in->quant);
    else if (op->fan_in > 0)
        write_float_arrays(out, op, l);
    return l.size;
}

static void write_file(uint8_t *out, const exporter *e)
{
    const tmdl_graph *graph = &e->graph;
    tmdl_header header = {.type = graph->is_int8 ? TMDL_INT8 : TMDL_FP32,
                          .dequantize_output = graph->is_int8,
                          .inputs = 1,
                          .outputs = 1,
                          .layers = (uint16_t)(graph->count - 1),
                          .arena_size = (uint32_t)e->arena_size,
                          .in = dims_of(graph->ops[0].shape),
                          .out = dims_of(graph->ops[graph->count - 1].shape)};

    memcpy(header.magic, TMDL_MAGIC, TMDL_MAGIC_SIZE);
    memcpy(out, &header, sizeof header);
    out += sizeof header;
    for (size_t i = 1; i < graph->count; i++)
        out += write_layer(out, e, i);
}

static sn_status export_graph(sn_body *reply, exporter *e, sn_error *error)
{
    size_t size = sizeof(tmdl_header);
    void *file;

    plan_arena(e);
    for (size_t i = 0; i < e->graph.count; i++) {
        e->tensors[i].quant = choose_quant(e, i);
        const char *obstacle = find_obstacle(e, i);
        if (obstacle)
            return tmdl_cannot_hold(e->graph.ops[i].layer, obstacle, error);
        size += i > 0 ? lay_out(e, &e->graph.ops[i]).size : 0;
    }
    const sn_status status = sn_body_allocate(reply, &file, SN_FILE_TENSOR, SN_U8, 1, &size, error);
    if (status == SN_OK)
        write_file(memset(file, 0, size), e);
    return status;
}

sn_status sn_tinymaix_export(sn_body *reply, sn_model *model, sn_error *error)
{
    exporter e = {0};
    sn_status status = tmdl_graph_build(&e.graph, model, error);

    if (status == SN_OK)
        status = (e.tensors = calloc(e.graph.count, sizeof *e.tensors)) ? export_graph(reply, &e, error)
                                                                        : sn_fail_memory(error);
    if (status == SN_OK)
        status = tmdl_warn_of_limits(reply, &e.graph, error);
    free(e.tensors);
    tmdl_graph_free(&e.graph);
    return status;
}
