/* Softmax over equal runs of a row, which are runs in the wire's order. */
#include "engine/ops/softmax.h"

#include <math.h>

enum { FLOAT_COST = 16 }; /* of one value, against a plain pass over memory */

nn_softmax_scale nn_softmax(const nn_kernels *kernels, float *p, const float *logits, size_t count,
                            double temperature)
{
    const float sharpness = (float)(1 / temperature);
    float peak = logits[0];
    double sum = 0;

    for (size_t i = 1; i < count; i++)
        peak = logits[i] > peak ? logits[i] : peak;
    for (size_t i = 0; i < count; i++)
        p[i] = (logits[i] - peak) * sharpness;
    kernels->exponentiate(p, count);
    for (size_t i = 0; i < count; i++)
        sum += p[i];
    for (size_t i = 0; i < count; i++)
        p[i] /= (float)sum;
    return (nn_softmax_scale){peak, log(sum)};
}

static nn_needs softmax_needs(const nn_step *step)
{
    return (nn_needs){.part = 2 * nn_shape_size(step->node.out) * sizeof(float)};
}

static void forward_rows(const nn_part *part)
{
    const nn_node *node = &part->step->node;
    const size_t size = nn_shape_size(node->out), run = size / (size_t)node->groups;
    const nn_range rows = nn_part_share(part, part->pass->batch.rows);
    float *p = (float *)nn_part_scratch(part->pass, part->index).base;

    for (size_t row = rows.first; row < rows.end; row++) {
        nn_channels_first(part->kernels, p, part->step->x[0] + row * size, node->out);
        for (size_t at = 0; at < size; at += run)
            nn_softmax(part->kernels, p + at, p + at, run, node->temperature);
        nn_channels_last(part->kernels, part->step->y + row * size, p, node->out);
    }
}

static void softmax_forward(const nn_step *step, nn_pass *pass)
{
    nn_run_spread(step, pass, pass->batch.rows, FLOAT_COST * nn_shape_size(step->node.out), forward_rows);
}

static void through_softmax(float *grad, const float *p, size_t count, double temperature)
{
    double mean = 0;

    for (size_t i = 0; i < count; i++)
        mean += (double)grad[i] * p[i];
    for (size_t i = 0; i < count; i++)
        grad[i] = (float)(p[i] * (grad[i] - mean) / temperature);
}

static void backward_rows(const nn_part *part)
{
    const nn_step *step = part->step;
    const nn_shape shape = step->node.out;
    const size_t size = nn_shape_size(shape), run = size / (size_t)step->node.groups;
    const nn_range rows = nn_part_share(part, part->pass->batch.rows);
    float *p = (float *)nn_part_scratch(part->pass, part->index).base, *grad = p + size;

    for (size_t row = rows.first; row < rows.end; row++) {
        nn_channels_first(part->kernels, p, step->y + row * size, shape);
        nn_channels_first(part->kernels, grad, step->dy + row * size, shape);
        for (size_t at = 0; at < size; at += run)
            through_softmax(grad + at, p + at, run, step->node.temperature);
        nn_channels_last(part->kernels, p, grad, shape);
        nn_copy_or_add(part->kernels, step->dx[0] + row * size, p, size, step->adds_to_dx[0]);
    }
}

static void softmax_backward(const nn_step *step, nn_pass *pass)
{
    nn_run_spread(step, pass, pass->batch.rows, FLOAT_COST * nn_shape_size(step->node.out), backward_rows);
}

const nn_op nn_op_softmax = {.name = "softmax",
                             .backward_reads_output = true,
                             .needs = softmax_needs,
                             .forward = softmax_forward,
                             .backward = softmax_backward};
