/* Direct convolution of any shape. With P the matrix of patches, which is never built:
 *
 *     y = P W        dW = P' dy        dP = dy W', added back to where each patch came from */
#include <string.h>

#include "engine/ops/conv_shared.h"
#include "engine/ops/gemm.h"
#include "engine/ops/patches.h"

typedef struct {
    const nn_packing *packing;
    size_t depth; /* values in one group's patch */
    nn_patches patches;
    nn_lookahead ahead;
    size_t *patch_offsets, *counting;
    float *dy_panel;
} workspace;

static workspace carve_workspace(const nn_step *step, nn_carver *carver)
{
    workspace w = {.packing = &step->weight->packing};

    nn_carve_weight_grad(step, carver);
    w.depth = w.packing->taps * w.packing->inputs;
    w.patches = nn_carve_patches(step, nn_output_grid(step), carver);
    w.patch_offsets = nn_carve(carver, w.depth, sizeof *w.patch_offsets);
    if (step->runs_backward) {
        w.counting = nn_carve(carver, w.packing->outputs, sizeof *w.counting);
        w.dy_panel =
            nn_carve_floats(carver, w.patches.grid.most_lines * w.patches.grid.columns * w.packing->panel);
    }
    return w;
}

static nn_needs conv_needs(const nn_step *step)
{
    nn_carver carver = {0};

    carve_workspace(step, &carver);
    return (nn_needs){.part = carver.used,
                      .backward = step->wants_dx[0] ? step->weight->info.count * sizeof(float) : 0};
}

static workspace open_workspace(const nn_part *part)
{
    nn_carver carver = nn_part_scratch(part->pass, part->index);
    const workspace w = carve_workspace(part->step, &carver);

    nn_patch_offsets(&w.patches, w.patch_offsets, w.packing->inputs);
    return w;
}

static void forward_lines(const nn_part *part)
{
    const nn_step *step = part->step;
    const size_t channels = (size_t)step->node.out.c;
    const nn_range share = nn_conv_lines(part, (size_t)step->node.out.h, false);
    const nn_finish finish = nn_tail_finish(step);
    workspace w = open_workspace(part);

    while (nn_next_output_chunk(&w.patches, &w.ahead, share, false)) {
        const float *image = nn_patches_read(&w.patches);
        for (size_t group = 0; group < w.packing->groups; group++) {
            const size_t first_output = group * w.packing->outputs;
            nn_multiply_by_panels(part->kernels,
                                  &(nn_product){.m = w.patches.count,
                                                .n = w.packing->outputs,
                                                .k = w.depth,
                                                .a = image + group * w.packing->inputs,
                                                .a_rows = w.patches.offsets,
                                                .a_columns = w.patch_offsets,
                                                .b = nn_step_weights(step) + first_output * w.depth,
                                                .c = step->raw + w.patches.first * channels + first_output,
                                                .c_stride = channels,
                                                .finish = nn_finish_from(finish, first_output),
                                                .ahead = &w.ahead});
        }
        if (!finish.scale)
            nn_tail_forward(part, w.patches.first, w.patches.count);
    }
}

static void conv_forward(const nn_step *step, nn_pass *pass)
{
    nn_run_parts(step, pass, nn_conv_parts(step, pass, (size_t)step->node.out.h, false), forward_lines);
}

/* Points the product at its columns of dy, copied together if they are a small part of each pixel, or if
 * its last vector would reach into pixels that another thread is writing. */
static void take_dy_panel(nn_product *p, const workspace *w, const float *dy, size_t channels, size_t lanes)
{
    p->b = dy;
    p->b_stride = channels;
    if (channels > 2 * w->packing->panel || p->n % lanes != 0) {
        for (size_t pixel = 0; pixel < p->k; pixel++)
            memcpy(w->dy_panel + pixel * p->n, dy + pixel * channels, p->n * sizeof *dy);
        p->b = w->dy_panel;
        p->b_stride = p->n;
    }
}

static void add_weight_grad(const nn_part *part, workspace *w, const float *dy, nn_weight_grad *grad)
{
    const nn_packing *packing = w->packing;
    const float *image = nn_patches_read(&w->patches);
    nn_product p = {.m = w->depth,
                    .k = w->patches.count,
                    .a_rows = w->patch_offsets,
                    .a_columns = w->patches.offsets,
                    .accumulate = grad->started,
                    .ahead = &w->ahead};

    for (size_t group = 0; group < packing->groups; group++) {
        p.a = image + group * packing->inputs;
        for (size_t column = 0; column < packing->outputs; column += packing->panel) {
            const size_t output = group * packing->outputs + column;
            p.n = p.c_stride = nn_min(packing->panel, packing->outputs - column);
            p.c = grad->values + output * w->depth;
            take_dy_panel(&p, w, dy + output, (size_t)part->step->node.out.c, part->kernels->lanes);
            part->kernels->multiply(&p);
        }
    }
    grad->started = true;
}

/* Values of a patch that lie side by side, so one product can scatter them. Few channels fill more lanes if a
 * whole row of the window goes at once. */
static size_t run_length(const nn_step *step)
{
    const nn_packing *packing = &step->weight->packing;
    const nn_window *window = &step->node.window;
    const bool whole_row =
        packing->groups == 1 && window->dilation[1] == 1 && packing->inputs < step->kernels->lanes;

    return packing->inputs * (whole_row ? (size_t)window->size[1] : 1);
}

static void add_input_grad(const nn_part *part, workspace *w, const float *dy)
{
    const nn_step *step = part->step;
    const nn_packing *packing = w->packing;
    nn_product p = {.m = w->patches.count,
                    .n = run_length(step),
                    .k = packing->outputs,
                    .a_stride = (size_t)step->node.out.c,
                    .a_columns = w->counting,
                    .c_rows = w->patches.offsets,
                    .accumulate = step->adds_to_dx[0] || !nn_patches_are_pixels(&w->patches),
                    .ahead = &w->ahead};

    float *image = nn_patches_begin_add(&w->patches, !p.accumulate);
    for (size_t group = 0; group < packing->groups; group++) {
        p.a = dy + group * packing->outputs;
        for (size_t row = 0; row < w->depth; row += p.n) {
            p.b = (const float *)step->backward_scratch + (group * w->depth + row) * packing->outputs;
            p.c = image + w->patch_offsets[row] + group * packing->inputs;
            nn_multiply_by_panels(part->kernels, &p);
        }
    }
    nn_patches_end_add(&w->patches, part);
}

static void backward_lines(const nn_part *part)
{
    const nn_step *step = part->step;
    const nn_range share = nn_conv_lines(part, (size_t)step->node.out.h, step->wants_dx[0]);
    nn_weight_grad grad = nn_part_weight_grad(part);
    workspace w = open_workspace(part);

    nn_offsets(w.counting, w.packing->outputs, 1);
    while (nn_next_output_chunk(&w.patches, &w.ahead, share, true)) {
        const float *dy = step->dy + w.patches.first * (size_t)step->node.out.c;
        nn_tail_backward(part, w.patches.first, w.patches.count);
        if (nn_is_trained(step->weight))
            add_weight_grad(part, &w, dy, &grad);
        if (step->wants_dx[0])
            add_input_grad(part, &w, dy);
    }
}

static void conv_backward(const nn_step *step, nn_pass *pass)
{
    const int parts = nn_conv_parts(step, pass, (size_t)step->node.out.h, step->wants_dx[0]);

    if (step->wants_dx[0])
        nn_transpose_weights(step, step->backward_scratch, run_length(step));
    nn_run_parts(step, pass, parts, backward_lines);
    nn_join_weight_grads(step, pass, parts);
}

const nn_op nn_op_conv = {.name = "conv",
                          .has_tail = true,
                          .finishes_source = true,
                          .backward_reads_input = true,
                          .needs = conv_needs,
                          .forward = conv_forward,
                          .backward = conv_backward};
