/* A tail with no op before it: what is left of a batchnorm, sum or activation that could not be fused.
 * The plan points `raw` at the input. */
#include "engine/ops/tail.h"

static void pointwise_forward(const nn_step *step, nn_pass *pass)
{
    nn_tail_forward_all(step, pass);
}

static void backward_rows(const nn_part *part)
{
    const nn_step *step = part->step;
    const size_t pixels = nn_pixels(step->node.out), size = nn_shape_size(step->node.out);
    const nn_range rows = nn_part_share(part, part->pass->batch.rows);

    for (size_t row = rows.first; row < rows.end; row++) {
        nn_tail_backward(part, row * pixels, pixels);
        if (step->wants_dx[0])
            nn_copy_or_add(part->kernels, step->dx[0] + row * size, step->dy + row * size, size,
                           step->adds_to_dx[0]);
    }
}

static void pointwise_backward(const nn_step *step, nn_pass *pass)
{
    nn_run_spread(step, pass, pass->batch.rows, nn_shape_size(step->node.out), backward_rows);
}

const nn_op nn_op_pointwise = {
    .name = "pointwise", .has_tail = true, .forward = pointwise_forward, .backward = pointwise_backward};
