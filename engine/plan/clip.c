#include "engine/plan/clip.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define ROUNDING_MARGIN 1e-5 /* more than the relative error of a norm and of scaling by it */
#define SURE_SQUARES 1e-20   /* a smaller sum in single precision may have lost terms to underflow */

typedef struct {
    const nn_plan *plan;
    const nn_kernels *kernels;
    size_t floats; /* in one row's written-out gradient */
    double clip;
} job;

/* A thread's written-out gradients, tensor after tensor in the order of the steps. */
typedef struct {
    float *row, *total;
} lane;

bool nn_clip_reads(const nn_step *step)
{
    return step->runs_backward && (nn_is_trained(step->weight) || nn_is_trained(step->bias));
}

static bool has_outer_product(const nn_step *step)
{
    return step->runs_backward && step->node.op == &nn_op_dense && nn_is_trained(step->weight);
}

static size_t weight_floats(const nn_step *step)
{
    return step->runs_backward && nn_is_trained(step->weight) && !has_outer_product(step)
               ? step->weight->info.count
               : 0;
}

static size_t bias_floats(const nn_step *step)
{
    return step->runs_backward && nn_is_trained(step->bias) ? step->bias->info.count : 0;
}

static size_t row_floats(const nn_plan *plan)
{
    size_t floats = 0;

    for (size_t i = 0; i < plan->step_count; i++)
        floats += weight_floats(&plan->steps[i]) + bias_floats(&plan->steps[i]);
    return floats;
}

size_t nn_clip_lane_bytes(const nn_plan *plan)
{
    return nn_times(2, nn_padded(nn_times(row_floats(plan), sizeof(float))));
}

static lane lane_at(const job *j, int index)
{
    const size_t bytes = nn_padded(j->floats * sizeof(float));
    char *base = j->plan->clip_lanes + 2 * (size_t)index * bytes;

    return (lane){(float *)base, (float *)(base + bytes)};
}

/* ---- A step's backward pass, in two halves ---- */

static nn_param *frozen_copy(nn_param *copy, const nn_param *param)
{
    if (!param)
        return NULL;
    *copy = *param;
    copy->info.trainable = false;
    return copy;
}

/* Leaves `dy` as the gradient before the tail. */
static void find_input_gradients(nn_plan *plan, size_t index)
{
    nn_step step = plan->steps[index];
    nn_param weight, bias;

    step.weight = frozen_copy(&weight, step.weight);
    step.bias = frozen_copy(&bias, step.bias);
    step.isolates_rows = true; /* or one more row would move the others, and so change what they add */
    nn_step_backward(&step, &plan->pass);
}

static nn_step for_weights_alone(const nn_step *whole)
{
    nn_step step = *whole;

    step.node.tail = (nn_tail){.bias = NN_NONE, .norm = NN_NONE};
    step.bias = step.norm = NULL;
    step.raw = step.y = NULL;
    step.wants_dx[0] = step.wants_dx[1] = false;
    return step;
}

/* ---- One row ---- */

static float *input_of(const nn_step *step, size_t row)
{
    return (float *)step->x[0] + row * nn_shape_size(step->node.in);
}

static float *output_grad_of(const nn_step *step, size_t row)
{
    return step->dy + row * nn_shape_size(step->node.out);
}

static void write_weight_grad(float *grad, const nn_step *whole, nn_pass *one_row, size_t row)
{
    nn_step step = for_weights_alone(whole);
    nn_param weight = *whole->weight;

    weight.grad = grad;
    step.weight = &weight;
    step.x[0] = input_of(whole, row);
    step.dy = output_grad_of(whole, row);
    if (step.saved)
        step.saved = (char *)step.saved + row * (step.node.op->needs(whole).saved / step.batch);
    step.node.op->backward(&step, one_row);
}

static void write_bias_grad(float *grad, const nn_step *step, size_t row)
{
    const size_t channels = (size_t)step->node.out.c;
    const nn_operation sum = {.pixels = nn_pixels(step->node.out),
                              .channels = channels,
                              .a = {output_grad_of(step, row), channels},
                              .factor = 1};

    step->kernels->operate(&sum, memset(grad, 0, channels * sizeof *grad), 0, true);
}

/* Tiny inputs times huge gradients make a large product, so neither factor may underflow or overflow. */
static double sum_of_squares(const job *j, const float *values, size_t count)
{
    double sum = j->kernels->sum_squares(values, count);

    if (sum >= SURE_SQUARES && isfinite(sum))
        return sum;
    sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)values[i] * values[i];
    return sum;
}

/* Writes the row's gradient out, but for the outer products, and returns the norm of the whole. */
static double measure_row(const job *j, float *grad, nn_pass *one_row, size_t row)
{
    float *at = grad;
    double squares = 0;

    for (size_t i = 0; i < j->plan->step_count; i++) {
        const nn_step *step = &j->plan->steps[i];
        if (has_outer_product(step))
            squares += sum_of_squares(j, input_of(step, row), nn_shape_size(step->node.in)) *
                       sum_of_squares(j, output_grad_of(step, row), nn_shape_size(step->node.out));
        if (weight_floats(step))
            write_weight_grad(at, step, one_row, row);
        at += weight_floats(step);
        if (bias_floats(step))
            write_bias_grad(at, step, row);
        at += bias_floats(step);
    }
    return sqrt(squares + sum_of_squares(j, grad, j->floats));
}

/* 0 for a norm that is not finite, or too large to scale in single precision. */
static float factor_for(double norm, double clip)
{
    const double bound = clip * (1 - ROUNDING_MARGIN), factor = norm <= bound ? 1 : bound / norm;
    return factor >= FLT_MIN ? (float)factor : 0;
}

static void scale_outer_product(const nn_step *step, size_t row, float factor)
{
    const size_t outputs = nn_shape_size(step->node.out);
    float *dy = output_grad_of(step, row);

    if (factor == 0) { /* either may hold NaN, which would spread to the other rows */
        memset(input_of(step, row), 0, nn_shape_size(step->node.in) * sizeof(float));
        memset(dy, 0, outputs * sizeof *dy);
        return;
    }
    for (size_t i = 0; i < outputs; i++) {
        const float scaled = dy[i] * factor;
        dy[i] = fabsf(scaled) < FLT_MIN ? 0 : scaled; /* a denormal may have been rounded far up */
    }
}

static void clip_rows(void *context, int part, int parts)
{
    const job *j = context;
    const lane own = lane_at(j, part);
    const nn_range rows = nn_share(j->plan->pass.batch.rows, part, parts);
    nn_pass one_row = j->plan->pass;

    one_row.runtime = nn_runtime_alone(one_row.runtime);
    one_row.scratch += (size_t)part * one_row.scratch_stride;
    one_row.batch.rows = 1;
    one_row.accumulate = false;
    memset(own.total, 0, j->floats * sizeof(float));
    for (size_t row = rows.first; row < rows.end; row++) {
        const float factor = factor_for(measure_row(j, own.row, &one_row, row), j->clip);
        const nn_operation scaling = {
            .pixels = 1, .channels = j->floats, .a = {own.row, 0}, .factor = factor};

        if (factor > 0)
            j->kernels->operate(&scaling, own.total, 0, true);
        for (size_t i = 0; factor < 1 && i < j->plan->step_count; i++)
            if (has_outer_product(&j->plan->steps[i]))
                scale_outer_product(&j->plan->steps[i], row, factor);
    }
}

/* ---- The batch ---- */

static void take_total(const job *j, const float *total, bool add)
{
    for (size_t i = 0; i < j->plan->step_count; i++) {
        const nn_step *step = &j->plan->steps[i];
        if (weight_floats(step))
            nn_copy_or_add(j->kernels, step->weight->grad, total, weight_floats(step), add);
        total += weight_floats(step);
        if (bias_floats(step))
            nn_copy_or_add(j->kernels, step->bias->grad, total, bias_floats(step), add);
        total += bias_floats(step);
    }
}

void nn_clip_backward(nn_plan *plan, double clip)
{
    nn_pass *pass = &plan->pass;
    job j = {plan, nn_runtime_kernels(pass->runtime), row_floats(plan), clip};
    const int parts = nn_parts(pass->runtime, pass->batch.rows, j.floats + 64 * plan->step_count);

    for (size_t i = plan->step_count; i-- > 0;) {
        if (plan->steps[i].runs_backward) {
            find_input_gradients(plan, i);
            nn_plan_notify(plan, i, true);
        }
    }
    nn_parallel(pass->runtime, parts, clip_rows, &j);
    for (int part = 0; part < parts; part++)
        take_total(&j, lane_at(&j, part).total, pass->accumulate || part > 0);
    for (size_t i = 0; i < plan->step_count; i++) {
        if (has_outer_product(&plan->steps[i])) {
            const nn_step step = for_weights_alone(&plan->steps[i]);
            step.node.op->backward(&step, pass);
        }
    }
}
