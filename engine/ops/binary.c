#include "engine/ops/binary.h"

#include <math.h>

#include "engine/ops/low/filters.h"

/* NaN stays, so that divergence is not hidden. */
static float sign_of(float value)
{
    const float sign = value > 0 ? 1.0F : -1.0F;
    return isnan(value) ? value : sign;
}

/* ---- Weights ---- */

static void binarize_filter(float *to, nn_filter filter)
{
    double sum = 0;

    for (size_t i = 0; i < filter.count; i++)
        sum += fabsf(filter.values[i * filter.stride]);
    const float mean = (float)(sum / (double)filter.count);
    for (size_t i = 0; i < filter.count; i++)
        to[i * filter.stride] = mean * sign_of(filter.values[i * filter.stride]);
}

static void binarize_filters(const nn_part *part)
{
    const nn_step *step = part->step;
    const nn_range filters = nn_part_share(part, (size_t)step->node.out.c);

    for (size_t i = filters.first; i < filters.end; i++) {
        const nn_filter filter = nn_filter_of(step->weight, i);
        binarize_filter(step->binary_weights + (filter.values - step->weight->values), filter);
    }
}

void nn_binarize_weights(const nn_step *step, const nn_pass *pass)
{
    const size_t filters = (size_t)step->node.out.c;

    nn_run_spread(step, pass, filters, 2 * step->weight->info.count / filters, binarize_filters);
}

/* ---- The input of an xnor convolution ---- */

static nn_range values_of(const nn_part *part)
{
    const nn_range rows = nn_part_share(part, part->pass->batch.rows);
    const size_t size = nn_shape_size(part->step->node.out);

    return (nn_range){rows.first * size, rows.end * size};
}

static void forward_rows(const nn_part *part)
{
    const nn_step *step = part->step;
    const nn_range values = values_of(part);

    for (size_t i = values.first; i < values.end; i++)
        step->y[i] = sign_of(step->x[0][i]);
}

static void sign_forward(const nn_step *step, nn_pass *pass)
{
    nn_run_spread(step, pass, pass->batch.rows, 2 * nn_shape_size(step->node.out), forward_rows);
}

static void backward_rows(const nn_part *part)
{
    const nn_step *step = part->step;
    const nn_range values = values_of(part);

    for (size_t i = values.first; i < values.end; i++) {
        const float passed = fabsf(step->x[0][i]) < 1 ? step->dy[i] : 0;
        step->dx[0][i] = step->adds_to_dx[0] ? step->dx[0][i] + passed : passed;
    }
}

static void sign_backward(const nn_step *step, nn_pass *pass)
{
    nn_run_spread(step, pass, pass->batch.rows, 3 * nn_shape_size(step->node.out), backward_rows);
}

const nn_op nn_op_sign = {
    .name = "sign", .backward_reads_input = true, .forward = sign_forward, .backward = sign_backward};
