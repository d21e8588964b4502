/* The losses. Cross-entropy reads the logits before the softmax, so that no probability can underflow.
 * The gradient is found with the loss, while the caller's targets are at hand, and is that of the rows' sum.
 */
#include <math.h>
#include <string.h>

#include "engine/ops/softmax.h"

#define MASKED_TARGET (-1234.0F)

enum { FLOAT_COST = 24 }; /* of one value, against a plain pass over memory */

/* One row, in the wire's order. */
typedef struct {
    float *x, *truth, *grad;
    double *total;
} workspace;

static workspace carve_workspace(const nn_step *step, nn_carver *carver)
{
    const size_t size = nn_shape_size(step->node.in);
    workspace w;

    w.x = nn_carve_floats(carver, size);
    w.truth = nn_carve_floats(carver, size);
    w.grad = nn_carve_floats(carver, size);
    w.total = nn_carve(carver, 1, sizeof *w.total);
    return w;
}

static workspace workspace_of(const nn_step *step, const nn_pass *pass, int part)
{
    nn_carver carver = nn_part_scratch(pass, part);
    return carve_workspace(step, &carver);
}

static nn_needs loss_needs(const nn_step *step)
{
    nn_carver carver = {0};

    carve_workspace(step, &carver);
    return (nn_needs){
        .part = carver.used,
        .saved = step->runs_backward ? step->batch * nn_shape_size(step->node.in) * sizeof(float) : 0};
}

static double cross_entropy(const nn_part *part, float *grad, const float *logits, const float *truth,
                            size_t count)
{
    const nn_node *node = &part->step->node;
    const nn_softmax_scale scale = nn_softmax(part->kernels, grad, logits, count, node->temperature);
    const double grad_scale = node->scale / node->temperature;
    double loss = 0, weight = 0;

    for (size_t i = 0; i < count; i++) {
        if (truth[i] != 0)
            loss += truth[i] * (scale.log_sum - (logits[i] - scale.peak) / node->temperature);
        weight += truth[i];
    }
    for (size_t i = 0; i < count; i++)
        grad[i] = (float)((grad[i] * weight - truth[i]) * grad_scale);
    return loss;
}

static double distance(nn_loss loss, float output, float truth, double *slope)
{
    const double d = loss == NN_MASKED && truth == MASKED_TARGET ? 0 : (double)output - truth;
    const double sign = (d > 0) - (d < 0);

    if (loss == NN_L1) {
        *slope = sign;
        return fabs(d);
    }
    if (loss == NN_SMOOTH_L1 && fabs(d) >= 1) {
        *slope = 2 * sign;
        return 2 * fabs(d) - 1;
    }
    *slope = 2 * d;
    return d * d;
}

static double row_loss(const nn_part *part, const workspace *w, const float *truth)
{
    const nn_node *node = &part->step->node;
    const size_t size = nn_shape_size(node->in), run = size / (size_t)node->groups;
    double loss = 0, slope;

    if (node->loss == NN_CROSS_ENTROPY) {
        for (size_t at = 0; at < size; at += run)
            loss += cross_entropy(part, w->grad + at, w->x + at, truth + at, run);
        return loss;
    }
    for (size_t i = 0; i < size; i++) {
        loss += distance(node->loss, w->x[i], truth[i], &slope);
        w->grad[i] = (float)(slope * node->scale);
    }
    return loss;
}

/* Private rows come unchecked. */
static bool has_usable_target(const nn_batch *batch, nn_loss loss, size_t row, size_t size)
{
    if (!batch->truth)
        return batch->labels[row] >= 0 && (size_t)batch->labels[row] < size;
    for (size_t i = row * size; loss == NN_CROSS_ENTROPY && i < (row + 1) * size; i++)
        if (batch->truth[i] < 0 || batch->truth[i] > 1)
            return false;
    return true;
}

static const float *row_truth(const nn_batch *batch, const workspace *w, size_t row, size_t size)
{
    if (batch->truth)
        return batch->truth + row * size;
    memset(w->truth, 0, size * sizeof *w->truth);
    w->truth[batch->labels[row]] = 1;
    return w->truth;
}

static void forward_rows(const nn_part *part)
{
    const nn_step *step = part->step;
    const size_t size = nn_shape_size(step->node.in);
    const nn_range rows = nn_part_share(part, part->pass->batch.rows);
    const workspace w = workspace_of(step, part->pass, part->index);

    *w.total = 0;
    for (size_t row = rows.first; row < rows.end; row++) {
        nn_channels_first(part->kernels, w.x, step->x[0] + row * size, step->node.in);
        if (has_usable_target(&part->pass->batch, step->node.loss, row, size))
            *w.total += row_loss(part, &w, row_truth(&part->pass->batch, &w, row, size));
        else
            memset(w.grad, 0, size * sizeof *w.grad);
        if (step->saved)
            nn_channels_last(part->kernels, (float *)step->saved + row * size, w.grad, step->node.in);
    }
}

static void loss_forward(const nn_step *step, nn_pass *pass)
{
    const nn_batch *batch = &pass->batch;

    if (!batch->labels && !batch->truth)
        return;
    const int parts =
        nn_run_spread(step, pass, batch->rows, FLOAT_COST * nn_shape_size(step->node.in), forward_rows);
    for (int part = 0; part < parts; part++)
        pass->loss += *workspace_of(step, pass, part).total / (double)batch->rows;
}

static void loss_backward(const nn_step *step, nn_pass *pass)
{
    nn_copy_or_add(step->kernels, step->dx[0], step->saved, pass->batch.rows * nn_shape_size(step->node.in),
                   step->adds_to_dx[0]);
}

const nn_op nn_op_loss = {
    .name = "loss", .needs = loss_needs, .forward = loss_forward, .backward = loss_backward};
