/* a + b, a - b, a * b or a / b, where either may be one pixel that spreads over the other's. */
#include <string.h>

#include "engine/ops/op.h"

/* One row of an input. */
typedef struct {
    nn_operand value;
    float *grad; /* or NULL */
} side;

static side side_of(const nn_step *step, int input, size_t row)
{
    const nn_shape shape = input ? step->node.other : step->node.in;
    const size_t at = row * nn_shape_size(shape);

    return (side){{step->x[input] + at, nn_pixels(shape) == 1 ? 0 : (size_t)shape.c},
                  step->wants_dx[input] ? step->dx[input] + at : NULL};
}

static nn_operation operation_of(const nn_step *step, nn_arithmetic op, nn_operand a, nn_operand b)
{
    return (nn_operation){.op = op,
                          .pixels = nn_pixels(step->node.out),
                          .channels = (size_t)step->node.out.c,
                          .a = a,
                          .b = b,
                          .factor = 1};
}

static void forward_rows(const nn_part *part)
{
    const nn_step *step = part->step;
    const nn_range rows = nn_part_share(part, part->pass->batch.rows);

    for (size_t row = rows.first; row < rows.end; row++) {
        const nn_operation o = operation_of(step, step->node.arithmetic, side_of(step, 0, row).value,
                                            side_of(step, 1, row).value);
        part->kernels->operate(&o, step->y + row * nn_shape_size(step->node.out), o.channels, false);
    }
}

static void arithmetic_forward(const nn_step *step, nn_pass *pass)
{
    nn_run_spread(step, pass, pass->batch.rows, nn_shape_size(step->node.out), forward_rows);
}

/* The input's gradient += factor * (dy op other), or just factor * dy if `other` has no values. */
static void add_grad(const nn_part *part, const side *input, float factor, nn_operand dy, nn_arithmetic op,
                     nn_operand other)
{
    nn_operation o = operation_of(part->step, op, dy, other);

    o.factor = factor;
    if (input->grad)
        part->kernels->operate(&o, input->grad, input->value.stride, true);
}

static void backward_row(const nn_part *part, size_t row)
{
    const nn_step *step = part->step;
    const nn_arithmetic op = step->node.arithmetic;
    const size_t at = row * nn_shape_size(step->node.out), channels = (size_t)step->node.out.c;
    const side a = side_of(step, 0, row), b = side_of(step, 1, row);
    const nn_operand dy = {step->dy + at, channels}, none = {0};

    if (a.grad && !step->adds_to_dx[0])
        memset(a.grad, 0, nn_shape_size(step->node.in) * sizeof(float));
    if (b.grad && !step->adds_to_dx[1])
        memset(b.grad, 0, nn_shape_size(step->node.other) * sizeof(float));
    add_grad(part, &a, 1, dy, op, op == NN_MUL || op == NN_DIV ? b.value : none);
    if (op == NN_DIV && b.grad) { /* -dy * y / b */
        const nn_operation times_output =
            operation_of(step, NN_MUL, dy, (nn_operand){step->y + at, channels});
        part->kernels->operate(&times_output, step->dy + at, channels, false);
    }
    add_grad(part, &b, op == NN_SUB || op == NN_DIV ? -1 : 1, dy, op,
             op == NN_MUL   ? a.value
             : op == NN_DIV ? b.value
                            : none);
}

static void backward_rows(const nn_part *part)
{
    const nn_range rows = nn_part_share(part, part->pass->batch.rows);

    for (size_t row = rows.first; row < rows.end; row++)
        backward_row(part, row);
}

static void arithmetic_backward(const nn_step *step, nn_pass *pass)
{
    nn_run_spread(step, pass, pass->batch.rows, 2 * nn_shape_size(step->node.out), backward_rows);
}

const nn_op nn_op_arithmetic = {.name = "elementwise",
                                .backward_reads_input = true,
                                .backward_reads_output = true,
                                .forward = arithmetic_forward,
                                .backward = arithmetic_backward};
