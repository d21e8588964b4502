#include "server/worker/tinymaix/import_graph.h"

#include <math.h>
#include <stdlib.h>

#include "engine/engine.h"

sn_status tmdl_blame(size_t node, sn_error *error)
{
    const sn_error cause = *error;

    if (cause.status == SN_UNAVAILABLE)
        return SN_UNAVAILABLE;
    if (cause.status == SN_TOO_LARGE)
        return sn_fail(error, SN_TOO_LARGE, "too_large", NULL, "layer %zu of the TinyMaix file: %s", node - 1,
                       cause.message);
    return tmdl_fail(error, "layer %zu of the TinyMaix file: %s", node - 1, cause.message);
}

bool tmdl_is_dense(const tmdl_node *node)
{
    const tmdl_conv *conv = &node->conv;

    return node->layer.type == TMDL_DENSE ||
           (node->layer.type == TMDL_CONV && tmdl_pixels(node->layer.in) == 1 && conv->kernel_h == 1 &&
            conv->kernel_w == 1 && !(conv->pad_top | conv->pad_bottom | conv->pad_left | conv->pad_right));
}

static size_t value_count(tmdl_dims dims)
{
    return tmdl_pixels(dims) * dims.c;
}

static bool same_dims(tmdl_dims a, tmdl_dims b)
{
    return a.h == b.h && a.w == b.w && a.c == b.c;
}

static sn_dtype value_type(const tmdl_graph *graph)
{
    return graph->header.type == TMDL_INT8 ? SN_I8 : graph->header.type == TMDL_FP16 ? SN_F16 : SN_F32;
}

static uint64_t arena_end(const tmdl_graph *graph, uint32_t at, tmdl_dims dims)
{
    return at + value_count(dims) * sn_dtype_size(value_type(graph));
}

/* ---- The header ---- */

static sn_status read_header(tmdl_header *header, sn_reader *file, sn_error *error)
{
    if (!sn_take_copy(file, sizeof *header, header) ||
        memcmp(header->magic, TMDL_MAGIC, TMDL_MAGIC_SIZE) != 0)
        return tmdl_fail(error, "the TinyMaix file is cut short in its header");
    if (header->inputs == __builtin_bswap16(1))
        return tmdl_fail(error, "the TinyMaix file is big-endian; convert the model again as little-endian");
    if (header->type != TMDL_INT8 && header->type != TMDL_FP32 && header->type != TMDL_FP16)
        return tmdl_fail(error, "the TinyMaix file's type is %s; convert the model as int8, fp16 or fp32",
                         header->type == TMDL_INT16     ? "int16"
                         : header->type <= TMDL_FP8_152 ? "fp8"
                                                        : "unknown");
    if (header->inputs != 1 || header->outputs != 1 || value_count(header->in) == 0)
        return tmdl_fail(error, "the TinyMaix file's header must name one input, not empty, and one output");
    if (header->layers == 0 || header->layers > NN_MAX_LAYERS)
        return tmdl_fail(error, "the TinyMaix file has %u layers; it must have from 1 to %d", header->layers,
                         NN_MAX_LAYERS);
    return SN_OK;
}

/* ---- Shapes ---- */

/* 0 if the kernel does not fit. */
static int window_count(int padded, int kernel, int stride)
{
    return padded < kernel ? 0 : (padded - kernel) / stride + 1;
}

static sn_status check_conv(const tmdl_conv *conv, sn_error *error)
{
    const tmdl_dims in = conv->layer.in, out = conv->layer.out;

    if (!conv->kernel_h || !conv->kernel_w || !conv->stride_h || !conv->stride_w)
        return tmdl_fail(error, "its kernel or stride is 0");
    if (conv->dilation_h != 1 || conv->dilation_w != 1)
        return tmdl_fail(error, "its dilation is not 1, which TinyMaix does not run");
    if (conv->activation != TMDL_LINEAR && conv->activation != TMDL_RELU && conv->activation != TMDL_RELU6)
        return tmdl_fail(error, "its activation, %u, is not none, relu or relu6", conv->activation);
    if ((uint64_t)in.c * conv->depth_multiplier != (conv->layer.type == TMDL_DEPTHWISE ? out.c : 0))
        return tmdl_fail(error, "its depth multiplier does not fit its type and channels");

    const int h = window_count(in.h + conv->pad_top + conv->pad_bottom, conv->kernel_h, conv->stride_h);
    const int w = window_count(in.w + conv->pad_left + conv->pad_right, conv->kernel_w, conv->stride_w);
    if (out.h != h || out.w != w)
        return tmdl_fail(error, "its output is %u x %u, but its kernel, stride and padding give %d x %d",
                         out.h, out.w, h, w);
    return SN_OK;
}

static sn_status check_shapes(const tmdl_node *node, sn_error *error)
{
    const tmdl_dims in = node->layer.in, out = node->layer.out;
    bool fits;

    if (value_count(in) == 0 || value_count(out) == 0)
        return tmdl_fail(error, "its input or output is empty");
    switch (node->layer.type) {
    case TMDL_GLOBAL_AVERAGE:
        fits = tmdl_pixels(out) == 1 && out.c == in.c;
        break;
    case TMDL_DENSE:
        fits = tmdl_pixels(in) == 1 && tmdl_pixels(out) == 1;
        break;
    case TMDL_SOFTMAX:
        fits = tmdl_pixels(in) == 1 && same_dims(in, out);
        break;
    case TMDL_RESHAPE:
        if (node->layer.in_at != node->layer.out_at)
            return tmdl_fail(error, "a reshape moves no data, but its two arena offsets differ");
        fits = same_dims(in, out) || (tmdl_pixels(out) == 1 && out.c == value_count(in));
        break;
    case TMDL_ADD:
        fits = same_dims(in, out);
        break;
    default:
        return check_conv(&node->conv, error);
    }
    return fits ? SN_OK
                : tmdl_fail(error, "a layer of its type cannot turn %u x %u x %u into %u x %u x %u", in.h,
                            in.w, in.c, out.h, out.w, out.c);
}

/* ---- Operands ---- */

/* The operand is the latest output in that part of the arena. A reshape writes nothing, so its input may be
 * read again. */
static sn_status find_source(size_t *out, const tmdl_graph *graph, size_t index, uint32_t at, sn_error *error)
{
    const tmdl_dims wanted = graph->nodes[index].layer.in;

    for (*out = index; (*out)-- > 0;) {
        const tmdl_layer *writer = &graph->nodes[*out].layer;
        if (writer->out_at == at && same_dims(writer->out, wanted))
            return SN_OK;
        if (writer->type != TMDL_RESHAPE && writer->out_at < arena_end(graph, at, wanted) &&
            at < arena_end(graph, writer->out_at, writer->out))
            break;
    }
    return tmdl_fail(error, "it reads %u x %u x %u values at arena offset %u, where no layer left them",
                     wanted.h, wanted.w, wanted.c, at);
}

/* The engine has no reshape, so there such a node is still an image. Only a dense layer reads the two alike.
 */
static bool is_flattened(const tmdl_node *node)
{
    return !same_dims(node->unflattened, node->layer.out);
}

static sn_status find_operands(tmdl_graph *graph, size_t index, sn_error *error)
{
    tmdl_node *node = &graph->nodes[index];
    const bool is_reshape = node->layer.type == TMDL_RESHAPE;
    const uint32_t offsets[] = {node->layer.in_at, node->add.second_at};

    if (arena_end(graph, node->layer.out_at, node->layer.out) > graph->header.arena_size)
        return tmdl_fail(error, "its output lies outside the arena");
    for (int i = 0; i < (node->layer.type == TMDL_ADD ? 2 : 1); i++) {
        const sn_status status = find_source(&node->sources[i], graph, index, offsets[i], error);
        if (status != SN_OK)
            return status;
        if (is_flattened(&graph->nodes[node->sources[i]]) && !is_reshape && !tmdl_is_dense(node))
            return tmdl_fail(error, "it reads a flattened image, which only a dense layer may");
    }
    node->unflattened = is_reshape ? graph->nodes[node->sources[0]].unflattened : node->layer.out;
    if (index + 1 == graph->count && is_flattened(node))
        return tmdl_fail(error, "the network's output cannot be a flattened image");
    return SN_OK;
}

static bool is_sound(tmdl_quant quant)
{
    return quant.scale > 0 && isfinite(quant.scale * 256) && quant.zero >= INT8_MIN && quant.zero <= INT8_MAX;
}

/* An add's own figures for its operands are not used: TinyMaix's converter may swap them. */
static sn_status check_quantization(tmdl_graph *graph, size_t index, sn_error *error)
{
    const tmdl_node *node = &graph->nodes[index];
    const tmdl_quant in = node->layer.in_quant;

    if (!is_sound(in) || !is_sound(node->layer.out_quant))
        return tmdl_fail(error, "its scales must be finite and above 0, and its zero points fit a byte");
    if (index == 1)
        graph->nodes[0].layer.out_quant = in;

    const tmdl_quant given = graph->nodes[node->sources[0]].layer.out_quant;
    if (node->layer.type != TMDL_ADD && (in.scale != given.scale || in.zero != given.zero))
        return tmdl_fail(error, "its input's scale and zero point are not those that it was written with");
    return SN_OK;
}

/* ---- Layers ---- */

/* Takes an array at `offset` from `rest`, the part of the layer that follows the array before. */
static sn_status take_array(sn_tensor *array, sn_reader *rest, size_t layer_size, uint32_t offset,
                            sn_error *error)
{
    const size_t position = layer_size - rest->left;
    sn_bytes bytes;

    if (offset < position || !sn_take(rest, offset - position, &bytes) ||
        !sn_take(rest, array->count * sn_dtype_size(array->dtype), &bytes))
        return tmdl_fail(error, "its %s lie outside it, or over another part of it", array->name);
    array->data = bytes.data;
    return SN_OK;
}

static sn_status take_arrays(tmdl_node *node, sn_reader rest, sn_dtype type, sn_error *error)
{
    const tmdl_layer *layer = &node->layer;
    const tmdl_arrays at = tmdl_is_conv(node) ? node->conv.arrays : node->dense.arrays;
    const size_t taps = tmdl_is_conv(node) ? (size_t)node->conv.kernel_h * node->conv.kernel_w : 1;
    const size_t outputs = layer->out.c, inputs = layer->type == TMDL_DEPTHWISE ? 1 : layer->in.c;
    sn_status status;

    node->scales = (sn_tensor){"scales", SN_F32, .count = tmdl_is_conv(node) ? outputs : 1};
    node->weights = (sn_tensor){"weights", type, .count = outputs * inputs * taps};
    node->bias = (sn_tensor){"biases", type == SN_I8 ? SN_I32 : type, .count = outputs};
    if (type != SN_I8)
        node->scales.count = 0;
    else if ((status = take_array(&node->scales, &rest, layer->size, at.scales, error)) != SN_OK)
        return status;
    if ((status = take_array(&node->weights, &rest, layer->size, at.weights, error)) != SN_OK ||
        (status = take_array(&node->bias, &rest, layer->size, at.bias, error)) != SN_OK)
        return status;
    for (size_t i = 0; i < node->scales.count; i++)
        if (!is_sound((tmdl_quant){.scale = (float)sn_tensor_real_at(&node->scales, i)}))
            return tmdl_fail(error, "the scale of its output %zu is not finite and above 0", i);
    return SN_OK;
}

/* Fills the node's fixed fields, and leaves `rest` on what follows them in the layer. */
static sn_status take_layer(tmdl_node *node, sn_reader *rest, sn_reader *file, sn_error *error)
{
    static const size_t fixed_sizes[] = {
        [TMDL_CONV] = sizeof(tmdl_conv),     [TMDL_GLOBAL_AVERAGE] = sizeof(tmdl_layer),
        [TMDL_DENSE] = sizeof(tmdl_dense),   [TMDL_SOFTMAX] = sizeof(tmdl_layer),
        [TMDL_RESHAPE] = sizeof(tmdl_layer), [TMDL_DEPTHWISE] = sizeof(tmdl_conv),
        [TMDL_ADD] = sizeof(tmdl_add),
    };
    sn_reader ahead = *file;
    sn_bytes whole;

    if (!sn_take_copy(&ahead, sizeof node->layer, &node->layer) || !sn_take(file, node->layer.size, &whole))
        return tmdl_fail(error, "the file is cut short");
    if (node->layer.type > TMDL_ADD)
        return tmdl_fail(error, "its type, %u, is unknown", node->layer.type);
    *rest = sn_reader_of(whole);
    if (!sn_take_copy(rest, fixed_sizes[node->layer.type], &node->conv))
        return tmdl_fail(error, "its size is too small for its type");
    return SN_OK;
}

static sn_status read_layer(tmdl_graph *graph, size_t index, sn_reader *file, sn_error *error)
{
    tmdl_node *node = &graph->nodes[index];
    const bool is_last = index + 1 == graph->count;
    sn_reader rest;
    sn_status status;

    if ((status = take_layer(node, &rest, file, error)) != SN_OK ||
        (status = check_shapes(node, error)) != SN_OK ||
        (status = find_operands(graph, index, error)) != SN_OK ||
        (graph->header.type == TMDL_INT8 && (status = check_quantization(graph, index, error)) != SN_OK))
        return status;
    if (node->layer.is_output != is_last)
        return tmdl_fail(error, "the last layer, and no other, must be marked as the output");
    if (is_last && !same_dims(node->layer.out, graph->header.out))
        return tmdl_fail(error, "its output's shape is not the one in the header");
    if (is_last && file->left > 0)
        return tmdl_fail(error, "it is the last, but %zu bytes follow it", file->left);
    return tmdl_is_conv(node) || tmdl_is_dense(node) ? take_arrays(node, rest, value_type(graph), error)
                                                     : SN_OK;
}

sn_status tmdl_read_graph(tmdl_graph *out, sn_bytes file, sn_error *error)
{
    sn_reader reader = sn_reader_of(file);

    *out = (tmdl_graph){0};
    const sn_status status = read_header(&out->header, &reader, error);
    if (status != SN_OK)
        return status;
    out->count = (size_t)out->header.layers + 1;
    if (!(out->nodes = calloc(out->count, sizeof *out->nodes)))
        return sn_fail_memory(error);
    out->nodes[0].layer.out = out->nodes[0].unflattened = out->header.in;
    for (size_t i = 1; i < out->count; i++)
        if (read_layer(out, i, &reader, error) != SN_OK)
            return tmdl_blame(i, error);
    return SN_OK;
}
