/* Two inputs side by side, along the channels. More are a chain of these. */
#include "engine/ops/op.h"

static size_t pixels_of(const nn_step *step, const nn_pass *pass)
{
    return pass->batch.rows * nn_pixels(step->node.out);
}

static void forward_pixels(const nn_part *part)
{
    const nn_step *step = part->step;
    const size_t first = (size_t)step->node.in.c, both = (size_t)step->node.out.c, second = both - first;
    const nn_range pixels = nn_part_share(part, pixels_of(step, part->pass));

    for (size_t i = pixels.first; i < pixels.end; i++) {
        nn_copy_or_add(part->kernels, step->y + i * both, step->x[0] + i * first, first, false);
        nn_copy_or_add(part->kernels, step->y + i * both + first, step->x[1] + i * second, second, false);
    }
}

static void concat_forward(const nn_step *step, nn_pass *pass)
{
    nn_run_spread(step, pass, pixels_of(step, pass), (size_t)step->node.out.c, forward_pixels);
}

/* The second input goes first, as the plan expects when both are the same node. */
static void backward_pixels(const nn_part *part)
{
    const nn_step *step = part->step;
    const size_t first = (size_t)step->node.in.c, both = (size_t)step->node.out.c, second = both - first;
    const nn_range pixels = nn_part_share(part, pixels_of(step, part->pass));

    for (size_t i = pixels.first; i < pixels.end; i++) {
        if (step->wants_dx[1])
            nn_copy_or_add(part->kernels, step->dx[1] + i * second, step->dy + i * both + first, second,
                           step->adds_to_dx[1]);
        if (step->wants_dx[0])
            nn_copy_or_add(part->kernels, step->dx[0] + i * first, step->dy + i * both, first,
                           step->adds_to_dx[0]);
    }
}

static void concat_backward(const nn_step *step, nn_pass *pass)
{
    nn_run_spread(step, pass, pixels_of(step, pass), (size_t)step->node.out.c, backward_pixels);
}

const nn_op nn_op_concat = {.name = "concat", .forward = concat_forward, .backward = concat_backward};
