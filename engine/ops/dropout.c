/* Dropout keeps no mask: each row's comes from a key, and the backward pass draws it again. */
#include "engine/ops/op.h"

static void drop_rows(const nn_part *part, float *to, const float *from, bool accumulate)
{
    const nn_step *step = part->step;
    const nn_range rows = nn_part_share(part, part->pass->batch.rows);
    const size_t size = nn_shape_size(step->node.out);

    for (size_t row = rows.first; row < rows.end; row++)
        part->kernels->dropout(to + row * size, from + row * size, size, nn_row_key(part, row),
                               (float)step->node.probability, accumulate);
}

static void forward_rows(const nn_part *part)
{
    drop_rows(part, part->step->y, part->step->x[0], false);
}

static void dropout_forward(const nn_step *step, nn_pass *pass)
{
    nn_run_spread(step, pass, pass->batch.rows, 2 * nn_shape_size(step->node.out), forward_rows);
}

static void backward_rows(const nn_part *part)
{
    drop_rows(part, part->step->dx[0], part->step->dy, part->step->adds_to_dx[0]);
}

static void dropout_backward(const nn_step *step, nn_pass *pass)
{
    nn_run_spread(step, pass, pass->batch.rows, 2 * nn_shape_size(step->node.out), backward_rows);
}

const nn_op nn_op_dropout = {
    .name = "dropout", .only_in_training = true, .forward = dropout_forward, .backward = dropout_backward};
