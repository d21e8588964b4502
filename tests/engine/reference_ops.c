/* Each op forward, with its backward under it. */
#include "tests/engine/reference_ops.h"

#include <math.h>
#include <stdlib.h>

/* ---- Convolution ---- */

/* Where one output meets one tap: its first input and weight, and how those step from channel to channel. */
typedef struct {
    size_t y, x, w, channels, x_step, w_step;
    const double *weights;
} conv_run;

/* Those that the node multiplies by, for `free`. */
static double *conv_weights(const ref_node *node)
{
    const size_t count = node->weight->info.count, size = count / node->out.c;
    const double *real = node->weight->slot[NN_VALUES];
    double *used = check_alloc(count, sizeof *used);
    for (size_t first = 0; first < count; first += size) {
        double mean = 0;
        for (size_t i = first; i < first + size; i++)
            mean += fabs(real[i]) / size;
        for (size_t i = first; i < first + size; i++)
            used[i] = !node->layer.binary && !node->layer.xnor ? real[i] : real[i] > 0 ? mean : -mean;
    }
    return used;
}

static void each_conv_run(const ref_call *call, void (*visit)(const ref_call *, const conv_run *))
{
    const ref_node *node = call->node;
    size_t channels = node->in.c / node->layer.groups, filters = node->out.c / node->layer.groups;
    double *weights = conv_weights(node);
    conv_run run = {
        .channels = channels, .x_step = pixels(node->in), .w_step = taps(node), .weights = weights};
    for (size_t row = 0; row < call->rows; row++)
        for (size_t pixel = 0; pixel < pixels(node->out); pixel++)
            for (int tap = 0; tap < taps(node); tap++) {
                int source = under_tap(node, pixel, tap);
                for (int f = 0; source >= 0 && f < node->out.c; f++) {
                    run.y = (row * node->out.c + f) * pixels(node->out) + pixel;
                    run.x = (row * node->in.c + f / filters * channels) * run.x_step + source;
                    run.w = f * channels * run.w_step + tap;
                    visit(call, &run);
                }
            }
    free(weights);
}

static void conv_run_forward(const ref_call *call, const conv_run *run)
{
    const double *x = call->x[0] + run->x, *w = run->weights + run->w;
    double sum = 0;
    for (size_t c = 0; c < run->channels; c++)
        sum += x[c * run->x_step] * w[c * run->w_step];
    call->y[run->y] += sum;
}

static void conv_run_backward(const ref_call *call, const conv_run *run)
{
    const double *x = call->x[0] + run->x, *w = run->weights + run->w;
    double *dx = call->dx[0] + run->x, *dw = call->node->weight->grad + run->w, dy = call->dy[run->y];
    for (size_t c = 0; c < run->channels; c++) {
        dx[c * run->x_step] += dy * w[c * run->w_step];
        dw[c * run->w_step] += dy * x[c * run->x_step];
    }
}

static void conv_forward(const ref_call *call)
{
    each_conv_run(call, conv_run_forward);
}

static void conv_backward(const ref_call *call)
{
    each_conv_run(call, conv_run_backward);
}

const ref_op ref_conv = {.forward = conv_forward, .backward = conv_backward};

static void sign_forward(const ref_call *call)
{
    for (size_t i = 0; i < outputs(call); i++) {
        const double x = call->x[0][i];
        call->y[i] = x > 0 ? 1 : -1;
        lower_margin(call, fmin(fabs(x), fabs(fabs(x) - 1)));
    }
}

static void sign_backward(const ref_call *call)
{
    for (size_t i = 0; i < outputs(call); i++)
        call->dx[0][i] += fabs(call->x[0][i]) < 1 ? call->dy[i] : 0;
}

const ref_op ref_sign = {.forward = sign_forward, .backward = sign_backward};

/* ---- Dense and bias ---- */

static void dense_forward(const ref_call *call)
{
    size_t in = nn_shape_size(call->node->in), out = call->node->out.c;
    const double *w = call->node->weight->slot[NN_VALUES];
    for (size_t row = 0; row < call->rows; row++)
        for (size_t o = 0; o < out; o++)
            for (size_t i = 0; i < in; i++)
                call->y[row * out + o] += call->x[0][row * in + i] * w[o * in + i];
}

static void dense_backward(const ref_call *call)
{
    size_t in = nn_shape_size(call->node->in), out = call->node->out.c;
    const ref_tensor *weight = call->node->weight;
    for (size_t row = 0; row < call->rows; row++)
        for (size_t o = 0; o < out; o++)
            for (size_t i = 0; i < in; i++) {
                call->dx[0][row * in + i] += call->dy[row * out + o] * weight->slot[NN_VALUES][o * in + i];
                weight->grad[o * in + i] += call->dy[row * out + o] * call->x[0][row * in + i];
            }
}

const ref_op ref_dense = {.forward = dense_forward, .backward = dense_backward};

static size_t channel_of(const ref_call *call, size_t i)
{
    return i / pixels(call->node->out) % call->node->out.c;
}

static void bias_forward(const ref_call *call)
{
    for (size_t i = 0; i < outputs(call); i++)
        call->y[i] = call->x[0][i] + call->node->bias->slot[NN_VALUES][channel_of(call, i)];
}

static void bias_backward(const ref_call *call)
{
    for (size_t i = 0; i < outputs(call); i++) {
        call->dx[0][i] += call->dy[i];
        call->node->bias->grad[channel_of(call, i)] += call->dy[i];
    }
}

const ref_op ref_bias = {.forward = bias_forward, .backward = bias_backward};

/* ---- Batchnorm ---- */

typedef struct {
    double mean, variance, deviation;
} channel_figures;

static bool uses_batch_figures(const ref_call *call)
{
    return call->train && !call->node->layer.batchnorm.frozen;
}

static size_t samples(const ref_call *call)
{
    return call->rows * pixels(call->node->out);
}

static size_t sample_at(const ref_call *call, int channel, size_t sample)
{
    size_t area = pixels(call->node->out);
    return (sample / area * call->node->out.c + channel) * area + sample % area;
}

static channel_figures figures_of(const ref_call *call, int c)
{
    const ref_node *node = call->node;
    channel_figures f = {0};
    if (uses_batch_figures(call)) {
        for (size_t s = 0; s < samples(call); s++)
            f.mean += call->x[0][sample_at(call, c, s)] / samples(call);
        for (size_t s = 0; s < samples(call); s++)
            f.variance += pow(call->x[0][sample_at(call, c, s)] - f.mean, 2) / samples(call);
    } else {
        f.mean = node->mean->slot[NN_VALUES][c];
        f.variance = node->variance->slot[NN_VALUES][c];
    }
    f.deviation = sqrt(f.variance + node->layer.batchnorm.eps);
    return f;
}

static void batchnorm_forward(const ref_call *call)
{
    const double *scale = call->node->weight->slot[NN_VALUES], *shift = call->node->bias->slot[NN_VALUES];
    for (int c = 0; c < call->node->out.c; c++) {
        channel_figures f = figures_of(call, c);
        lower_margin(call, f.variance / 20);
        for (size_t s = 0; s < samples(call); s++) {
            size_t i = sample_at(call, c, s);
            call->y[i] = (call->x[0][i] - f.mean) / f.deviation * scale[c] + shift[c];
        }
    }
}

static void batchnorm_backward(const ref_call *call)
{
    const ref_node *node = call->node;
    for (int c = 0; c < node->out.c; c++) {
        channel_figures f = figures_of(call, c);
        double d_shift = 0, d_scale = 0;
        for (size_t s = 0; s < samples(call); s++) {
            size_t i = sample_at(call, c, s);
            d_shift += call->dy[i];
            d_scale += call->dy[i] * (call->x[0][i] - f.mean) / f.deviation;
        }
        node->bias->grad[c] += d_shift;
        node->weight->grad[c] += d_scale;
        for (size_t s = 0; s < samples(call); s++) {
            size_t i = sample_at(call, c, s);
            double d = call->dy[i];
            if (uses_batch_figures(call))
                d -= (d_shift + d_scale * (call->x[0][i] - f.mean) / f.deviation) / samples(call);
            call->dx[0][i] += d * node->weight->slot[NN_VALUES][c] / f.deviation;
        }
    }
}

static void batchnorm_track(const ref_call *call)
{
    double *mean = call->node->mean->slot[NN_VALUES], *variance = call->node->variance->slot[NN_VALUES];
    double momentum = call->node->layer.batchnorm.momentum, n = samples(call);
    for (int c = 0; uses_batch_figures(call) && c < call->node->out.c; c++) {
        channel_figures f = figures_of(call, c);
        mean[c] += momentum * (f.mean - mean[c]);
        variance[c] += momentum * (f.variance * n / (n - 1) - variance[c]);
    }
}

const ref_op ref_batchnorm = {
    .forward = batchnorm_forward, .backward = batchnorm_backward, .track = batchnorm_track};

/* ---- Groupnorm ---- */

static size_t group_size(const ref_call *call)
{
    return nn_shape_size(call->node->out) / call->node->layer.groups;
}

static channel_figures group_figures(const ref_call *call, size_t first)
{
    size_t n = group_size(call);
    channel_figures f = {0};
    for (size_t i = first; i < first + n; i++)
        f.mean += call->x[0][i] / n;
    for (size_t i = first; i < first + n; i++)
        f.variance += pow(call->x[0][i] - f.mean, 2) / n;
    f.deviation = sqrt(f.variance + call->node->layer.batchnorm.eps);
    return f;
}

static void groupnorm_forward(const ref_call *call)
{
    const double *scale = call->node->weight->slot[NN_VALUES];
    for (size_t first = 0, n = group_size(call); first < outputs(call); first += n) {
        channel_figures f = group_figures(call, first);
        lower_margin(call, pow(f.deviation, 2) / 20);
        for (size_t i = first; i < first + n; i++)
            call->y[i] = (call->x[0][i] - f.mean) / f.deviation * scale[channel_of(call, i)];
    }
}

static void groupnorm_backward(const ref_call *call)
{
    const double *scale = call->node->weight->slot[NN_VALUES];
    for (size_t first = 0, n = group_size(call); first < outputs(call); first += n) {
        channel_figures f = group_figures(call, first);
        double level = 0, tilt = 0;
        for (size_t i = first; i < first + n; i++) {
            level += call->dy[i] * scale[channel_of(call, i)] / n;
            tilt += call->dy[i] * call->y[i] / n;
        }
        for (size_t i = first; i < first + n; i++) {
            double normal = (call->x[0][i] - f.mean) / f.deviation;
            call->node->weight->grad[channel_of(call, i)] += call->dy[i] * normal;
            call->dx[0][i] +=
                (call->dy[i] * scale[channel_of(call, i)] - level - tilt * normal) / f.deviation;
        }
    }
}

const ref_op ref_groupnorm = {.forward = groupnorm_forward, .backward = groupnorm_backward};

/* ---- Activation ---- */

static void activate_forward(const ref_call *call)
{
    for (size_t i = 0; i < outputs(call); i++) {
        ref_point point = ref_activation(call->node->layer.activation, call->x[0][i]);
        call->y[i] = point.y;
        /* An exact 0 comes from an earlier flat stretch, in any precision. */
        if (call->x[0][i] != 0)
            lower_margin(call, point.margin);
    }
}

static void activate_backward(const ref_call *call)
{
    for (size_t i = 0; i < outputs(call); i++)
        call->dx[0][i] += call->dy[i] * ref_activation(call->node->layer.activation, call->x[0][i]).slope;
}

const ref_op ref_activate = {.forward = activate_forward, .backward = activate_backward};

/* ---- Pools ---- */

/* The input that output i has under one tap, or -1. */
static ptrdiff_t pooled(const ref_call *call, size_t i, int tap)
{
    size_t area = pixels(call->node->out);
    int source = under_tap(call->node, i % area, tap);
    return source < 0 ? -1 : (ptrdiff_t)(i / area * pixels(call->node->in)) + source;
}

/* Of equals, the first in row order wins. */
static ptrdiff_t winner(const ref_call *call, size_t i)
{
    ptrdiff_t best = -1;
    for (int tap = 0; tap < taps(call->node); tap++) {
        ptrdiff_t at = pooled(call, i, tap);
        if (at >= 0 && (best < 0 || call->x[0][at] > call->x[0][best]))
            best = at;
    }
    if (best < 0)
        check_fail("a max pool's window lies wholly in its padding");
    return best;
}

/* An exact tie costs no margin: it comes from a flat stretch or a shared source, in any precision. */
static void maxpool_forward(const ref_call *call)
{
    for (size_t i = 0; i < outputs(call); i++) {
        call->y[i] = call->x[0][winner(call, i)];
        for (int tap = 0; tap < taps(call->node); tap++) {
            ptrdiff_t at = pooled(call, i, tap);
            if (at >= 0 && call->x[0][at] < call->y[i])
                lower_margin(call, call->y[i] - call->x[0][at]);
        }
    }
}

static void maxpool_backward(const ref_call *call)
{
    for (size_t i = 0; i < outputs(call); i++)
        call->dx[0][winner(call, i)] += call->dy[i];
}

const ref_op ref_maxpool = {.forward = maxpool_forward, .backward = maxpool_backward};

static void avgpool_forward(const ref_call *call)
{
    for (size_t i = 0; i < outputs(call); i++)
        for (int tap = 0; tap < taps(call->node); tap++)
            if (pooled(call, i, tap) >= 0)
                call->y[i] += call->x[0][pooled(call, i, tap)] / taps(call->node);
}

static void avgpool_backward(const ref_call *call)
{
    for (size_t i = 0; i < outputs(call); i++)
        for (int tap = 0; tap < taps(call->node); tap++)
            if (pooled(call, i, tap) >= 0)
                call->dx[0][pooled(call, i, tap)] += call->dy[i] / taps(call->node);
}

const ref_op ref_avgpool = {.forward = avgpool_forward, .backward = avgpool_backward};

/* ---- Softmax ---- */

static void softmax_forward(const ref_call *call)
{
    size_t n = group_size(call);
    for (size_t first = 0; first < outputs(call); first += n) {
        double top = -INFINITY, sum = 0;
        for (size_t i = first; i < first + n; i++)
            top = fmax(top, call->x[0][i]);
        for (size_t i = first; i < first + n; i++)
            sum += call->y[i] = exp((call->x[0][i] - top) / call->node->layer.temperature);
        for (size_t i = first; i < first + n; i++)
            call->y[i] /= sum;
    }
}

static void softmax_backward(const ref_call *call)
{
    size_t n = group_size(call);
    for (size_t first = 0; first < outputs(call); first += n) {
        double along = 0;
        for (size_t i = first; i < first + n; i++)
            along += call->dy[i] * call->y[i];
        for (size_t i = first; i < first + n; i++)
            call->dx[0][i] += call->y[i] * (call->dy[i] - along) / call->node->layer.temperature;
    }
}

const ref_op ref_softmax = {.forward = softmax_forward, .backward = softmax_backward};
