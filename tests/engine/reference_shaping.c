/* The ops that move values about, or join two inputs. */
#include "tests/engine/reference_ops.h"

/* ---- Transposed convolution ---- */

/* Each input pixel spreads over the window that a convolution the other way would have read. */
static void spread_input(const ref_call *call, size_t i, bool backward)
{
    const ref_node *node = call->node;
    const ref_node reversed = {.layer = node->layer, .in = node->out, .out = node->in};
    size_t channels = node->in.c / node->layer.groups, filters = node->out.c / node->layer.groups;
    size_t row = i / nn_shape_size(node->in), c = i / pixels(node->in) % node->in.c;
    for (int tap = 0; tap < taps(node); tap++) {
        int target = under_tap(&reversed, i % pixels(node->in), tap);
        for (size_t f = 0; target >= 0 && f < filters; f++) {
            size_t y = (row * node->out.c + c / channels * filters + f) * pixels(node->out) + target;
            size_t w = (c * filters + f) * taps(node) + tap;
            if (backward) {
                call->dx[0][i] += call->dy[y] * node->weight->slot[NN_VALUES][w];
                node->weight->grad[w] += call->dy[y] * call->x[0][i];
            } else {
                call->y[y] += call->x[0][i] * node->weight->slot[NN_VALUES][w];
            }
        }
    }
}

static void deconv_forward(const ref_call *call)
{
    for (size_t i = 0; i < call->rows * nn_shape_size(call->node->in); i++)
        spread_input(call, i, false);
}

static void deconv_backward(const ref_call *call)
{
    for (size_t i = 0; i < call->rows * nn_shape_size(call->node->in); i++)
        spread_input(call, i, true);
}

const ref_op ref_deconv = {.forward = deconv_forward, .backward = deconv_backward};

/* ---- Places ---- */

typedef struct {
    size_t row;
    int c, y, x;
} place;

static place place_of(nn_shape shape, size_t i)
{
    return (place){i / nn_shape_size(shape), i / pixels(shape) % shape.c, i / shape.w % shape.h, i % shape.w};
}

/* -1 outside the shape. */
static ptrdiff_t index_of(nn_shape shape, place p)
{
    if (p.c < 0 || p.c >= shape.c || p.y < 0 || p.y >= shape.h || p.x < 0 || p.x >= shape.w)
        return -1;
    return (ptrdiff_t)((p.row * shape.c + p.c) * pixels(shape)) + p.y * shape.w + p.x;
}

/* ---- Add, concat and crop: each output is a sum of at most one value from each input ---- */

/* darknet's shortcut, along one axis. */
static int shortcut_position(int position, int source, int out)
{
    if (source >= out)
        return position * (source / out);
    return position % (out / source) ? -1 : position / (out / source);
}

static int centred_position(const nn_window *w, int axis, int position, int extent)
{
    int padded = extent + w->padding[2 * axis] + w->padding[2 * axis + 1];
    return position + (padded - w->size[axis]) / 2 - w->padding[2 * axis];
}

static ptrdiff_t source_of(const ref_node *node, int input, size_t i)
{
    place p = place_of(node->out, i);
    if (node->layer.type == NN_LAYER_CROP) {
        p.y = centred_position(&node->layer.window, 0, p.y, node->in.h);
        p.x = centred_position(&node->layer.window, 1, p.x, node->in.w);
        return input ? -1 : index_of(node->in, p);
    }
    if (input == 0)
        return index_of(node->in, p);
    if (node->layer.type == NN_LAYER_CONCAT)
        p.c -= node->in.c;
    p.y = shortcut_position(p.y, node->other.h, node->out.h);
    p.x = shortcut_position(p.x, node->other.w, node->out.w);
    return index_of(node->other, p);
}

static void gather_forward(const ref_call *call)
{
    for (size_t i = 0; i < outputs(call); i++) {
        for (int input = 0; input < 2; input++) {
            ptrdiff_t source = source_of(call->node, input, i);
            call->y[i] += source < 0 ? 0 : call->x[input][source];
        }
        if (call->node->layer.rescale)
            call->y[i] = 2 * call->y[i] - 1;
    }
}

static void gather_backward(const ref_call *call)
{
    for (size_t i = 0; i < outputs(call); i++)
        for (int input = 0; input < 2; input++) {
            ptrdiff_t source = source_of(call->node, input, i);
            if (source >= 0)
                call->dx[input][source] += (call->node->layer.rescale ? 2 : 1) * call->dy[i];
        }
}

const ref_op ref_gather = {.forward = gather_forward, .backward = gather_backward};

/* ---- Elementwise ---- */

typedef struct {
    size_t a, b;
    double y, by_a, by_b;
} outcome;

static outcome operate(const ref_call *call, size_t i)
{
    const ref_node *node = call->node;
    size_t plane = i / pixels(node->out);
    size_t at_a = pixels(node->in) == 1 ? plane : i, at_b = pixels(node->other) == 1 ? plane : i;
    double a = call->x[0][at_a], b = call->x[1][at_b];
    switch (node->layer.op) {
    case NN_SUB:
        return (outcome){at_a, at_b, a - b, 1, -1};
    case NN_MUL:
        return (outcome){at_a, at_b, a * b, b, a};
    case NN_DIV:
        return (outcome){at_a, at_b, a / b, 1 / b, -a / (b * b)};
    default:
        return (outcome){at_a, at_b, a + b, 1, 1};
    }
}

static void elementwise_forward(const ref_call *call)
{
    for (size_t i = 0; i < outputs(call); i++)
        call->y[i] = operate(call, i).y;
}

static void elementwise_backward(const ref_call *call)
{
    for (size_t i = 0; i < outputs(call); i++) {
        outcome o = operate(call, i);
        call->dx[0][o.a] += call->dy[i] * o.by_a;
        call->dx[1][o.b] += call->dy[i] * o.by_b;
    }
}

const ref_op ref_elementwise = {.forward = elementwise_forward, .backward = elementwise_backward};
