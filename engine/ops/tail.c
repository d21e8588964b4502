#include "engine/ops/tail.h"

#include <math.h>
#include <string.h>

enum { PIECE_PIXELS = 512 }; /* summed in single precision before a total takes them in double */

/* Per channel. */
typedef struct {
    float *scale, *shift;          /* forward */
    float *mean, *inverse_std;     /* of the batch */
    float *grad_shift, *grad_tilt; /* backward through the batch's statistics */
} figures;

/* One part's two sums per channel. */
typedef struct {
    size_t *pixels;
    double *totals;
    float *piece, *center;
} sums;

static size_t channels_of(const nn_step *step)
{
    return (size_t)step->node.out.c;
}

static size_t pixels_of(const nn_step *step, const nn_pass *pass)
{
    return pass->batch.rows * nn_pixels(step->node.out);
}

static figures figures_of(const nn_step *step)
{
    float *f = step->tail_figures;
    const size_t c = channels_of(step);
    return (figures){f, f + c, f + 2 * c, f + 3 * c, f + 4 * c, f + 5 * c};
}

size_t nn_tail_figure_bytes(const nn_step *step)
{
    return sizeof(figures) / sizeof(float *) * channels_of(step) * sizeof(float);
}

static sums carve_sums(const nn_step *step, nn_carver *carver)
{
    sums s;

    s.pixels = nn_carve(carver, 1, sizeof *s.pixels);
    s.totals = nn_carve(carver, 2 * channels_of(step), sizeof *s.totals);
    s.piece = nn_carve_floats(carver, 2 * channels_of(step));
    s.center = nn_carve_floats(carver, channels_of(step));
    return s;
}

size_t nn_tail_part_bytes(const nn_step *step)
{
    nn_carver carver = {0};

    if (step->train)
        carve_sums(step, &carver);
    return carver.used;
}

/* A deferred step and its reader, which follows it, sum at the same time. */
static sums sums_of(const nn_step *step, const nn_pass *pass, int part)
{
    char *scratch = pass->scratch + (size_t)part * pass->scratch_stride;
    return carve_sums(step, &(nn_carver){.base = scratch + step->index % 2 * pass->tail_scratch});
}

static void clear_sums(const nn_step *step, const nn_pass *pass)
{
    for (int part = 0; part < nn_runtime_threads(pass->runtime); part++) {
        const sums s = sums_of(step, pass, part);
        *s.pixels = 0;
        memset(s.totals, 0, 2 * channels_of(step) * sizeof *s.totals);
        memset(s.piece, 0, 2 * channels_of(step) * sizeof *s.piece);
    }
}

static void take_piece(const sums *s, size_t channels, size_t pixels)
{
    for (size_t i = 0; i < 2 * channels; i++) {
        s->totals[i] += s->piece[i];
        s->piece[i] = 0;
    }
    *s->pixels += pixels;
}

/* Leaves all parts' totals in the first's. */
static const double *merge_totals(const nn_step *step, const nn_pass *pass)
{
    double *totals = sums_of(step, pass, 0).totals;

    for (int part = 1; part < nn_runtime_threads(pass->runtime); part++) {
        const double *more = sums_of(step, pass, part).totals;
        for (size_t i = 0; i < 2 * channels_of(step); i++)
            totals[i] += more[i];
    }
    return totals;
}

static bool uses_batch_statistics(const nn_step *step)
{
    return step->train && step->norm && !step->node.tail.batchnorm.frozen;
}

bool nn_activation_needs_input(nn_activation activation)
{
    return activation == NN_SILU || activation == NN_GELU;
}

bool nn_tail_can_defer(const nn_step *step)
{
    return uses_batch_statistics(step) && step->runs_backward && !step->node.tail.add &&
           step->node.op != &nn_op_pointwise;
}

bool nn_tail_keeps_raw(const nn_step *step)
{
    return step->runs_backward &&
           (uses_batch_statistics(step) || nn_activation_needs_input(step->node.tail.activation));
}

bool nn_tail_reads_output(const nn_step *step)
{
    const nn_tail *tail = &step->node.tail;
    return tail->activation != NN_LINEAR && (tail->add || !nn_tail_keeps_raw(step));
}

static nn_affine affine_of(const nn_step *step, size_t pixels)
{
    const figures f = figures_of(step);
    return (nn_affine){pixels, channels_of(step), step->node.tail.activation, f.scale, f.shift};
}

nn_affine nn_tail_affine(const nn_step *step)
{
    return affine_of(step, 0);
}

/* ---- Forward ---- */

static void fold_running_statistics(const nn_step *step)
{
    const figures f = figures_of(step);
    const float *weight = step->norm[NN_NORM_WEIGHT].values, *bias = step->norm[NN_NORM_BIAS].values;
    const float *mean = step->norm[NN_NORM_MEAN].values, *variance = step->norm[NN_NORM_VARIANCE].values;
    const float eps = (float)step->node.tail.batchnorm.eps;

    for (size_t c = 0; c < channels_of(step); c++) {
        f.scale[c] = weight[c] / sqrtf(variance[c] + eps);
        f.shift[c] = bias[c] - mean[c] * f.scale[c];
    }
}

void nn_tail_forward_begin(const nn_step *step, const nn_pass *pass)
{
    const figures f = figures_of(step);

    if (uses_batch_statistics(step)) {
        clear_sums(step, pass);
    } else if (step->norm) {
        fold_running_statistics(step);
    } else {
        for (size_t c = 0; c < channels_of(step); c++) {
            f.scale[c] = 1;
            f.shift[c] = step->bias ? step->bias->values[c] : 0;
        }
    }
}

static void apply(const nn_part *part, size_t first, size_t pixels)
{
    const nn_step *step = part->step;
    const nn_tail *tail = &step->node.tail;
    const nn_affine affine = affine_of(step, pixels);
    const size_t at = first * affine.channels;

    if (step->raw != step->y || step->bias || step->norm || tail->add || tail->activation != NN_LINEAR)
        part->kernels->activate(&affine, step->y + at, step->raw + at, tail->add ? step->x[1] + at : NULL);
}

/* Sums are taken about the part's first pixel, or a large mean would swamp a small variance. */
static void measure(const nn_part *part, size_t first, size_t pixels)
{
    const size_t channels = channels_of(part->step);
    const sums s = sums_of(part->step, part->pass, part->index);
    const float *raw = part->step->raw + first * channels;

    if (*s.pixels == 0)
        memcpy(s.center, raw, channels * sizeof *raw);
    for (size_t done = 0; done < pixels; done += PIECE_PIXELS) {
        const size_t count = nn_min(PIECE_PIXELS, pixels - done);
        part->kernels->moments(s.piece, s.piece + channels, raw + done * channels, s.center, count, channels);
        take_piece(&s, channels, count);
    }
}

nn_finish nn_tail_finish(const nn_step *step)
{
    const nn_tail *tail = &step->node.tail;
    const figures f = figures_of(step);

    if (uses_batch_statistics(step) || step->raw != step->y || !nn_is_rectifier(tail->activation))
        return (nn_finish){0};
    return (nn_finish){f.scale, f.shift, tail->add ? step->x[1] : NULL, step->y,
                       nn_rectifier_slope(tail->activation)};
}

void nn_tail_forward(const nn_part *part, size_t first, size_t pixels)
{
    if (uses_batch_statistics(part->step))
        measure(part, first, pixels);
    else
        apply(part, first, pixels);
}

/* Moves every part's sums to the first part's center, so that they can be added. */
static void recenter_sums(const nn_step *step, const nn_pass *pass)
{
    const size_t channels = channels_of(step);
    const float *center = sums_of(step, pass, 0).center;

    for (int part = 1; part < nn_runtime_threads(pass->runtime); part++) {
        const sums s = sums_of(step, pass, part);
        for (size_t c = 0; *s.pixels && c < channels; c++) {
            const double move = (double)s.center[c] - center[c];
            s.totals[channels + c] += move * (2 * s.totals[c] + move * (double)*s.pixels);
            s.totals[c] += move * (double)*s.pixels;
        }
    }
}

static void fold_batch_statistics(const nn_step *step, nn_pass *pass)
{
    const nn_batchnorm *norm = &step->node.tail.batchnorm;
    const figures f = figures_of(step);
    const size_t channels = channels_of(step);
    const double count = (double)pixels_of(step, pass);
    const float *center = sums_of(step, pass, 0).center;
    float *running_mean = step->norm[NN_NORM_MEAN].values, *running_var = step->norm[NN_NORM_VARIANCE].values;

    recenter_sums(step, pass);
    const double *totals = merge_totals(step, pass);
    for (size_t c = 0; c < channels; c++) {
        const double offset = totals[c] / count, mean = center[c] + offset;
        const double variance = fabs(totals[channels + c] / count - offset * offset);

        f.mean[c] = (float)mean;
        f.inverse_std[c] = (float)(1 / sqrt(variance + norm->eps));
        f.scale[c] = step->norm[NN_NORM_WEIGHT].values[c] * f.inverse_std[c];
        f.shift[c] = (float)(step->norm[NN_NORM_BIAS].values[c] - mean * f.scale[c]);
        running_mean[c] += (float)(norm->momentum * (mean - running_mean[c]));
        if (count > 1) /* one value says nothing of the variance */
            running_var[c] += (float)(norm->momentum * (variance * count / (count - 1) - running_var[c]));
        pass->diverged |= !isfinite(running_mean[c]) || !isfinite(running_var[c]) || !isfinite(variance);
    }
}

static void run_over_pixels(const nn_step *step, const nn_pass *pass, void (*task)(const nn_part *))
{
    nn_run_spread(step, pass, pixels_of(step, pass), channels_of(step), task);
}

static void apply_share(const nn_part *part)
{
    const nn_range share = nn_part_share(part, pixels_of(part->step, part->pass));
    apply(part, share.first, share.end - share.first);
}

void nn_tail_forward_end(const nn_step *step, nn_pass *pass)
{
    if (!uses_batch_statistics(step))
        return;
    fold_batch_statistics(step, pass);
    if (!step->is_deferred)
        run_over_pixels(step, pass, apply_share);
}

void nn_copy_input(const nn_step *step, float *to, size_t first, size_t pixels)
{
    const size_t channels = (size_t)step->node.in.c;

    if (step->stage_input) {
        step->stage_input(step, to, first, pixels);
    } else if (step->source) {
        const nn_affine affine = affine_of(step->source, pixels);
        step->kernels->activate(&affine, to, step->source->raw + first * channels, NULL);
    } else {
        memcpy(to, step->x[0] + first * channels, pixels * channels * sizeof *to);
    }
}

const float *nn_read_input(const nn_step *step, float *scratch, size_t first, size_t pixels)
{
    if (!nn_stages_input(step))
        return step->x[0] + first * (size_t)step->node.in.c;
    nn_copy_input(step, scratch, first, pixels);
    return scratch;
}

const float *nn_read_values(const nn_step *step, float scratch[NN_INPUT_PIECE], size_t first, size_t *count)
{
    if (!step->source)
        return step->x[0] + first;

    nn_affine affine = affine_of(step->source, 1);
    const size_t channel = first % affine.channels, most = nn_min(*count, NN_INPUT_PIECE);
    affine.scale += channel;
    affine.shift += channel;
    if (channel == 0 && most >= affine.channels)
        affine.pixels = most / affine.channels;
    else
        affine.channels = nn_min(most, affine.channels - channel);
    step->kernels->activate(&affine, scratch, step->source->raw + first, NULL);
    *count = affine.pixels * affine.channels;
    return scratch;
}

static void forward_share(const nn_part *part)
{
    const nn_range share = nn_part_share(part, pixels_of(part->step, part->pass));
    nn_tail_forward(part, share.first, share.end - share.first);
}

void nn_tail_forward_all(const nn_step *step, const nn_pass *pass)
{
    run_over_pixels(step, pass, forward_share);
}

/* ---- Backward ---- */

/* The shortcut gets its whole gradient before the op runs, since the op may add to the same memory. */
static bool activation_goes_first(const nn_step *step)
{
    return uses_batch_statistics(step) || step->wants_dx[1];
}

static void through_activation(const nn_part *part, size_t first, size_t pixels)
{
    const nn_step *step = part->step;
    const size_t channels = channels_of(step);
    const sums s = sums_of(step, part->pass, part->index);
    const bool changes = step->node.tail.activation != NN_LINEAR;

    for (size_t done = 0; done < pixels; done += PIECE_PIXELS) {
        const nn_affine affine = affine_of(step, nn_min(PIECE_PIXELS, pixels - done));
        const size_t at = (first + done) * channels;
        const nn_slope slope = {.output = nn_tail_reads_output(step) ? step->y + at : NULL,
                                .raw = nn_tail_keeps_raw(step) ? step->raw + at : NULL,
                                .mean = uses_batch_statistics(step) ? figures_of(step).mean : NULL,
                                .sum = s.piece,
                                .sum_times_raw = s.piece + channels};

        if (changes || slope.mean || nn_is_trained(step->bias)) {
            part->kernels->activate_grad(&affine, step->dy + at, &slope);
            take_piece(&s, channels, affine.pixels);
        }
        if (step->wants_dx[1])
            nn_copy_or_add(part->kernels, step->dx[1] + at, step->dy + at, affine.pixels * channels,
                           step->adds_to_dx[1]);
    }
}

static void through_activation_share(const nn_part *part)
{
    const nn_range share = nn_part_share(part, pixels_of(part->step, part->pass));
    through_activation(part, share.first, share.end - share.first);
}

static void set_grad(float *grad, double value, const nn_pass *pass)
{
    *grad = (float)(pass->accumulate ? *grad + value : value);
}

static void fold_statistics_grad(const nn_step *step, const nn_pass *pass)
{
    const figures f = figures_of(step);
    const size_t channels = channels_of(step);
    const double count = (double)pixels_of(step, pass), *totals = merge_totals(step, pass);

    for (size_t c = 0; c < channels; c++) {
        const double weight_grad = totals[channels + c] * f.inverse_std[c];

        set_grad(&step->norm[NN_NORM_WEIGHT].grad[c], weight_grad, pass);
        set_grad(&step->norm[NN_NORM_BIAS].grad[c], totals[c], pass);
        f.grad_shift[c] = (float)(-f.scale[c] * totals[c] / count);
        f.grad_tilt[c] = (float)(-f.scale[c] * weight_grad * f.inverse_std[c] / count);
    }
}

void nn_tail_backward_begin(const nn_step *step, const nn_pass *pass)
{
    if (!step->is_deferred) {
        clear_sums(step, pass);
        if (activation_goes_first(step))
            run_over_pixels(step, pass, through_activation_share);
    }
    if (uses_batch_statistics(step))
        fold_statistics_grad(step, pass);
}

void nn_tail_await_reader(const nn_step *step, const nn_pass *pass)
{
    clear_sums(step, pass);
}

void nn_input_grad_done(const nn_part *part, size_t first, size_t pixels)
{
    nn_part source = *part;

    if ((source.step = part->step->source))
        through_activation(&source, first, pixels);
}

static void through_norm(const nn_part *part, size_t first, size_t pixels)
{
    const nn_step *step = part->step;
    const figures f = figures_of(step);
    const size_t channels = channels_of(step), at = first * channels;
    nn_affine affine = {pixels, channels, NN_LINEAR, f.scale, f.grad_shift};

    if (uses_batch_statistics(step)) {
        part->kernels->normalize_grad(&affine, step->dy + at, step->raw + at, f.mean, f.grad_tilt);
    } else {
        affine.shift = sums_of(step, part->pass, part->index).piece; /* zeros between pieces */
        part->kernels->activate(&affine, step->dy + at, step->dy + at, NULL);
    }
}

void nn_tail_backward(const nn_part *part, size_t first, size_t pixels)
{
    if (!activation_goes_first(part->step))
        through_activation(part, first, pixels);
    if (part->step->norm)
        through_norm(part, first, pixels);
}

void nn_tail_backward_end(const nn_step *step, const nn_pass *pass)
{
    if (!nn_is_trained(step->bias))
        return;
    const double *totals = merge_totals(step, pass);
    for (size_t c = 0; c < channels_of(step); c++)
        set_grad(&step->bias->grad[c], totals[c], pass);
}

static void backward_share(const nn_part *part)
{
    const nn_range share = nn_part_share(part, pixels_of(part->step, part->pass));
    nn_tail_backward(part, share.first, share.end - share.first);
}

void nn_tail_backward_all(const nn_step *step, const nn_pass *pass)
{
    run_over_pixels(step, pass, backward_share);
}
