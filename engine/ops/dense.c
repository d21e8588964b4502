/* y = x W. The weights' rows are in channels-last order, so an image needs no flattening. */
#include "engine/ops/gemm.h"
#include "engine/ops/tail.h"

static nn_needs dense_needs(const nn_step *step)
{
    return (nn_needs){.part = nn_gemm_scratch_bytes(step->kernels)};
}

static void run(const nn_pass *pass, const nn_gemm *gemm)
{
    nn_gemm_run(pass->runtime, gemm, nn_part_scratch(pass, 0).base, pass->scratch_stride);
}

static void dense_forward(const nn_step *step, nn_pass *pass)
{
    const size_t inputs = nn_shape_size(step->node.in), outputs = (size_t)step->node.out.c;

    run(pass, &(nn_gemm){.m = pass->batch.rows,
                         .n = outputs,
                         .k = inputs,
                         .a = step->x[0],
                         .a_stride = inputs,
                         .b = step->weight->values,
                         .b_layout = NN_PANELS,
                         .c = step->raw,
                         .c_stride = outputs});
    nn_tail_forward_all(step, pass);
}

static void dense_backward(const nn_step *step, nn_pass *pass)
{
    const size_t inputs = nn_shape_size(step->node.in), outputs = (size_t)step->node.out.c;

    nn_tail_backward_all(step, pass);
    if (step->wants_dx[0])
        run(pass, &(nn_gemm){.m = pass->batch.rows,
                             .n = inputs,
                             .k = outputs,
                             .a = step->dy,
                             .a_stride = outputs,
                             .b = step->weight->values,
                             .b_layout = NN_PANELS_TRANSPOSED,
                             .c = step->dx[0],
                             .c_stride = inputs,
                             .accumulate = step->adds_to_dx[0]});
    if (nn_is_trained(step->weight))
        run(pass, &(nn_gemm){.m = inputs,
                             .n = outputs,
                             .k = pass->batch.rows,
                             .a = step->x[0],
                             .a_layout = NN_TRANSPOSED,
                             .a_stride = inputs,
                             .b = step->dy,
                             .b_stride = outputs,
                             .c = step->weight->grad,
                             .c_layout = NN_PANELS,
                             .accumulate = pass->accumulate});
}

const nn_op nn_op_dense = {.name = "dense",
                           .has_tail = true,
                           .backward_reads_input = true,
                           .needs = dense_needs,
                           .forward = dense_forward,
                           .backward = dense_backward};
