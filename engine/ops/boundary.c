/* The graph's two ends, where values change between the wire's order and channels last.
 * Inside, gradients are those of the rows' summed loss; on the wire, of their mean. */
#include <string.h>

#include "engine/ops/op.h"

static nn_needs one_row_needs(const nn_step *step)
{
    return (nn_needs){.part = nn_shape_size(step->node.out) * sizeof(float)};
}

static float *row_scratch(const nn_part *part)
{
    return (float *)nn_part_scratch(part->pass, part->index).base;
}

static void run_rows(const nn_step *step, const nn_pass *pass, void (*task)(const nn_part *))
{
    nn_run_spread(step, pass, pass->batch.rows, nn_shape_size(step->node.out), task);
}

static void widen_row(float *restrict to, const nn_batch *batch, size_t row, size_t size)
{
    const uint8_t *restrict bytes = batch->input;

    if (!batch->input_is_bytes)
        memcpy(to, bytes + row * size * sizeof *to, size * sizeof *to);
    else
        for (size_t i = 0; i < size; i++)
            to[i] = (float)bytes[row * size + i] / 255;
}

/* Per channel of a row in the wire's order: (x - mean) * scale * factor. Either array may be NULL. */
static void normalise(float *x, nn_shape shape, const float *mean, const float *scale, float factor)
{
    const size_t pixels = nn_pixels(shape);

    for (int c = 0; c < shape.c; c++, x += pixels) {
        const float center = mean ? mean[c] : 0, gain = scale ? scale[c] * factor : factor;
        for (size_t i = 0; i < pixels; i++)
            x[i] = (x[i] - center) * gain;
    }
}

/* Whether the caller's rows can be reordered from where they lie. */
static bool reads_in_place(const nn_pass *pass)
{
    return !pass->batch.input_is_bytes && !pass->mean && (uintptr_t)pass->batch.input % sizeof(float) == 0;
}

static void import_rows(const nn_part *part)
{
    const nn_pass *pass = part->pass;
    const nn_shape shape = part->step->node.out;
    const size_t size = nn_shape_size(shape);
    const bool same_order = shape.c == 1 || nn_pixels(shape) == 1;
    const nn_range rows = nn_part_share(part, pass->batch.rows);

    for (size_t row = rows.first; row < rows.end; row++) {
        float *y = part->step->y + row * size, *wire = same_order ? y : row_scratch(part);
        if (!same_order && reads_in_place(pass)) {
            nn_channels_last(part->kernels, y, (const float *)pass->batch.input + row * size, shape);
            continue;
        }
        widen_row(wire, &pass->batch, row, size);
        if (pass->mean)
            normalise(wire, shape, pass->mean, pass->inverse_std, 1);
        if (!same_order)
            nn_channels_last(part->kernels, y, wire, shape);
    }
}

static void input_forward(const nn_step *step, nn_pass *pass)
{
    run_rows(step, pass, import_rows);
}

static void export_grad_rows(const nn_part *part)
{
    const nn_pass *pass = part->pass;
    const nn_shape shape = part->step->node.out;
    const size_t size = nn_shape_size(shape);
    const nn_range rows = nn_part_share(part, pass->batch.rows);

    for (size_t row = rows.first; row < rows.end; row++) {
        float *grad = pass->input_grad + row * size;
        nn_channels_first(part->kernels, grad, part->step->dy + row * size, shape);
        normalise(grad, shape, NULL, pass->inverse_std, 1 / (float)pass->batch.rows);
    }
}

static void input_backward(const nn_step *step, nn_pass *pass)
{
    run_rows(step, pass, export_grad_rows);
}

static void export_rows(const nn_part *part)
{
    const nn_shape shape = part->step->node.out;
    const size_t size = nn_shape_size(shape);
    const nn_range rows = nn_part_share(part, part->pass->batch.rows);

    for (size_t row = rows.first; row < rows.end; row++)
        nn_channels_first(part->kernels, part->pass->output + row * size, part->step->x[0] + row * size,
                          shape);
}

static void output_forward(const nn_step *step, nn_pass *pass)
{
    run_rows(step, pass, export_rows);
}

static void import_grad_rows(const nn_part *part)
{
    const nn_step *step = part->step;
    const size_t size = nn_shape_size(step->node.out);
    const nn_range rows = nn_part_share(part, part->pass->batch.rows);
    const float count = (float)part->pass->batch.rows;
    float *grad = row_scratch(part);

    for (size_t row = rows.first; row < rows.end; row++) {
        nn_channels_last(part->kernels, grad, part->pass->output_grad + row * size, step->node.out);
        for (size_t i = 0; i < size; i++)
            grad[i] *= count;
        nn_copy_or_add(part->kernels, step->dx[0] + row * size, grad, size, step->adds_to_dx[0]);
    }
}

static void output_backward(const nn_step *step, nn_pass *pass)
{
    run_rows(step, pass, import_grad_rows);
}

const nn_op nn_op_input = {
    .name = "input", .needs = one_row_needs, .forward = input_forward, .backward = input_backward};
const nn_op nn_op_output = {
    .name = "output", .needs = one_row_needs, .forward = output_forward, .backward = output_backward};
