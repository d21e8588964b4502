/* Normalises each row over groups of channels, and scales each channel. The bias is the tail's. */
#include <math.h>
#include <string.h>

#include "engine/ops/conv_shared.h"

enum { PIECE_PIXELS = 512, PASSES = 4 }; /* summed in single precision; over a row's memory */

typedef struct {
    float mean, inverse_std;
} statistics;

/* Per channel; `piece` and `totals` hold two sums each. */
typedef struct {
    float *center, *scale, *shift, *tilt, *piece;
    float *row; /* for a gradient on its way to be added to the input's */
    double *totals;
    size_t channels, group_channels, pixels;
} workspace;

static workspace carve_workspace(const nn_step *step, nn_carver *carver)
{
    const size_t channels = (size_t)step->node.out.c;
    workspace w = {.channels = channels,
                   .group_channels = channels / (size_t)step->node.groups,
                   .pixels = nn_pixels(step->node.out)};

    nn_carve_weight_grad(step, carver);
    w.center = nn_carve_floats(carver, channels);
    w.scale = nn_carve_floats(carver, channels);
    w.shift = nn_carve_floats(carver, channels);
    w.tilt = nn_carve_floats(carver, channels);
    w.piece = nn_carve_floats(carver, 2 * channels);
    w.row = nn_carve_floats(carver, step->adds_to_dx[0] ? w.pixels * channels : 0);
    w.totals = nn_carve(carver, 2 * channels, sizeof *w.totals);
    return w;
}

static nn_needs groupnorm_needs(const nn_step *step)
{
    nn_carver carver = {0};

    carve_workspace(step, &carver);
    return (nn_needs){.part = carver.used,
                      .saved = step->batch * (size_t)step->node.groups * sizeof(statistics)};
}

static statistics *statistics_of(const nn_step *step, size_t row)
{
    return (statistics *)step->saved + row * (size_t)step->node.groups;
}

/* Totals d and d * d, with d = x - center; or with a `grad`, it and its product with d. */
static void sum_channels(const nn_part *part, const workspace *w, const float *x, float *grad)
{
    memset(w->totals, 0, 2 * w->channels * sizeof *w->totals);
    for (size_t first = 0; first < w->pixels; first += PIECE_PIXELS) {
        const size_t pixels = nn_min(PIECE_PIXELS, w->pixels - first), at = first * w->channels;
        memset(w->piece, 0, 2 * w->channels * sizeof *w->piece);
        if (grad)
            part->kernels->activate_grad(&(nn_affine){pixels, w->channels, NN_LINEAR, w->center, w->center},
                                         grad + at,
                                         &(nn_slope){.raw = x + at,
                                                     .mean = w->center,
                                                     .sum = w->piece,
                                                     .sum_times_raw = w->piece + w->channels});
        else
            part->kernels->moments(w->piece, w->piece + w->channels, x + at, w->center, pixels, w->channels);
        for (size_t i = 0; i < 2 * w->channels; i++)
            w->totals[i] += w->piece[i];
    }
}

/* Sets the scale and shift of the group that starts at channel `first`. */
static statistics normalise_group(const nn_step *step, const workspace *w, size_t first)
{
    const double count = (double)(w->pixels * w->group_channels);
    double offset = 0, squares = 0;

    for (size_t c = first; c < first + w->group_channels; c++) {
        offset += w->totals[c] / count;
        squares += w->totals[w->channels + c] / count;
    }
    const double mean = w->center[first] + offset, variance = fabs(squares - offset * offset);
    const float inverse_std = isfinite(variance) ? (float)(1 / sqrt(variance + step->node.eps)) : NAN;
    for (size_t c = first; c < first + w->group_channels; c++) {
        w->scale[c] = step->weight->values[c] * inverse_std;
        w->shift[c] = (float)(-mean * w->scale[c]);
    }
    return (statistics){(float)mean, inverse_std};
}

static void forward_rows(const nn_part *part)
{
    const nn_step *step = part->step;
    const nn_range rows = nn_part_share(part, part->pass->batch.rows);
    nn_carver carver = nn_part_scratch(part->pass, part->index);
    const workspace w = carve_workspace(step, &carver);

    for (size_t row = rows.first; row < rows.end; row++) {
        const size_t at = row * w.pixels * w.channels;
        for (size_t c = 0; c < w.channels; c++) /* near the mean, which would else swamp a small variance */
            w.center[c] = step->x[0][at + c - c % w.group_channels];
        sum_channels(part, &w, step->x[0] + at, NULL);
        for (size_t group = 0; group < (size_t)step->node.groups; group++)
            statistics_of(step, row)[group] = normalise_group(step, &w, group * w.group_channels);
        part->kernels->activate(&(nn_affine){w.pixels, w.channels, NN_LINEAR, w.scale, w.shift},
                                step->raw + at, step->x[0] + at, NULL);
        nn_tail_forward(part, row * w.pixels, w.pixels);
    }
}

static void groupnorm_forward(const nn_step *step, nn_pass *pass)
{
    nn_run_spread(step, pass, pass->batch.rows, PASSES * nn_shape_size(step->node.out), forward_rows);
}

/* Sets the figures that take the group's gradient to its input. */
static void unwind_group(const nn_step *step, const workspace *w, size_t first, double inverse_std)
{
    const float *weight = step->weight->values;
    const double count = (double)(w->pixels * w->group_channels);
    double along_mean = 0, along_variance = 0;

    for (size_t c = first; c < first + w->group_channels; c++) {
        along_mean += weight[c] * w->totals[c] / count;
        along_variance += weight[c] * w->totals[w->channels + c] / count;
    }
    for (size_t c = first; c < first + w->group_channels; c++) {
        w->scale[c] = (float)(weight[c] * inverse_std);
        w->shift[c] = (float)(-along_mean * inverse_std);
        w->tilt[c] = (float)(-along_variance * inverse_std * inverse_std * inverse_std);
    }
}

static void backward_row(const nn_part *part, const workspace *w, size_t row, float *weight_grad)
{
    const nn_step *step = part->step;
    const statistics *groups = statistics_of(step, row);
    const size_t size = w->pixels * w->channels, at = row * size;

    nn_tail_backward(part, row * w->pixels, w->pixels);
    for (size_t c = 0; c < w->channels; c++)
        w->center[c] = groups[c / w->group_channels].mean;
    sum_channels(part, w, step->x[0] + at, step->dy + at);
    for (size_t c = 0; weight_grad && c < w->channels; c++)
        weight_grad[c] += (float)(w->totals[w->channels + c] * groups[c / w->group_channels].inverse_std);
    if (!step->wants_dx[0])
        return;
    for (size_t group = 0; group < (size_t)step->node.groups; group++)
        unwind_group(step, w, group * w->group_channels, groups[group].inverse_std);

    float *grad = memcpy(step->adds_to_dx[0] ? w->row : step->dx[0] + at, step->dy + at, size * sizeof *grad);
    part->kernels->normalize_grad(&(nn_affine){w->pixels, w->channels, NN_LINEAR, w->scale, w->shift}, grad,
                                  step->x[0] + at, w->center, w->tilt);
    if (step->adds_to_dx[0])
        part->kernels->add(step->dx[0] + at, grad, size);
}

static void backward_rows(const nn_part *part)
{
    const nn_range rows = nn_part_share(part, part->pass->batch.rows);
    const nn_weight_grad grad = nn_part_weight_grad(part);
    const bool trained = nn_is_trained(part->step->weight);
    nn_carver carver = nn_part_scratch(part->pass, part->index);
    const workspace w = carve_workspace(part->step, &carver);

    if (trained && !grad.started)
        memset(grad.values, 0, w.channels * sizeof(float));
    for (size_t row = rows.first; row < rows.end; row++)
        backward_row(part, &w, row, trained ? grad.values : NULL);
}

static void groupnorm_backward(const nn_step *step, nn_pass *pass)
{
    const size_t floats = PASSES * nn_shape_size(step->node.out);
    nn_join_weight_grads(step, pass, nn_run_spread(step, pass, pass->batch.rows, floats, backward_rows));
}

const nn_op nn_op_groupnorm = {.name = "groupnorm",
                               .has_tail = true,
                               .backward_reads_input = true,
                               .needs = groupnorm_needs,
                               .forward = groupnorm_forward,
                               .backward = groupnorm_backward};
