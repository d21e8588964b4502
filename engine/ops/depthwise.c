/* Convolution with one filter for each channel. Its weights are one panel: a row per tap, a column per
 * channel. */
#include <string.h>

#include "engine/ops/conv_shared.h"
#include "engine/ops/patches.h"

typedef struct {
    nn_patches patches;
    nn_lookahead ahead;
    size_t *tap_offsets;
} workspace;

static workspace carve_workspace(const nn_step *step, nn_carver *carver)
{
    workspace w = {0};

    nn_carve_weight_grad(step, carver);
    w.patches = nn_carve_patches(step, nn_output_grid(step), carver);
    if (step->isolates_rows) /* the kernel groups pixels from the chunk's start */
        w.patches.most_images = 1;
    w.tap_offsets = nn_carve(carver, step->weight->packing.taps, sizeof *w.tap_offsets);
    return w;
}

static nn_needs depthwise_needs(const nn_step *step)
{
    nn_carver carver = {0};

    carve_workspace(step, &carver);
    return (nn_needs){.part = carver.used};
}

static workspace open_workspace(const nn_part *part, nn_taps *taps)
{
    nn_carver carver = nn_part_scratch(part->pass, part->index);
    const workspace w = carve_workspace(part->step, &carver);

    *taps = (nn_taps){.taps = part->step->weight->packing.taps,
                      .channels = (size_t)part->step->node.out.c,
                      .pixel_offsets = w.patches.offsets,
                      .tap_offsets = w.tap_offsets};
    for (size_t tap = 0; tap < taps->taps; tap++)
        w.tap_offsets[tap] = nn_tap_offset(&w.patches, tap);
    return w;
}

static void forward_lines(const nn_part *part)
{
    const nn_step *step = part->step;
    const nn_range share = nn_conv_lines(part, (size_t)step->node.out.h, false);
    nn_taps taps;
    workspace w = open_workspace(part, &taps);

    taps.ahead = &w.ahead;
    taps.finish = nn_tail_finish(step);
    while (nn_next_output_chunk(&w.patches, &w.ahead, share, false)) {
        taps.pixels = w.patches.count;
        part->kernels->depthwise(&taps, step->raw + w.patches.first * taps.channels,
                                 nn_patches_read(&w.patches), nn_step_weights(step));
        if (!taps.finish.scale)
            nn_tail_forward(part, w.patches.first, w.patches.count);
    }
}

static void depthwise_forward(const nn_step *step, nn_pass *pass)
{
    nn_run_parts(step, pass, nn_conv_parts(step, pass, (size_t)step->node.out.h, false), forward_lines);
}

static void backward_lines(const nn_part *part)
{
    const nn_step *step = part->step;
    const nn_range share = nn_conv_lines(part, (size_t)step->node.out.h, step->wants_dx[0]);
    const nn_weight_grad grad = nn_part_weight_grad(part);
    nn_taps taps;
    workspace w = open_workspace(part, &taps);

    taps.ahead = &w.ahead;
    if (nn_is_trained(step->weight) && !grad.started)
        memset(grad.values, 0, step->weight->info.count * sizeof(float));
    while (nn_next_output_chunk(&w.patches, &w.ahead, share, true)) {
        const float *dy = step->dy + w.patches.first * taps.channels;
        taps.pixels = w.patches.count;
        nn_tail_backward(part, w.patches.first, w.patches.count);
        if (nn_is_trained(step->weight))
            part->kernels->depthwise_weight_grad(&taps, grad.values, dy, nn_patches_read(&w.patches));
        if (step->wants_dx[0]) {
            part->kernels->depthwise_input_grad(&taps, nn_patches_begin_add(&w.patches, false), dy,
                                                nn_step_weights(step));
            nn_patches_end_add(&w.patches, part);
        }
    }
}

static void depthwise_backward(const nn_step *step, nn_pass *pass)
{
    const int parts = nn_conv_parts(step, pass, (size_t)step->node.out.h, step->wants_dx[0]);

    nn_run_parts(step, pass, parts, backward_lines);
    nn_join_weight_grads(step, pass, parts);
}

const nn_op nn_op_depthwise = {.name = "depthwise",
                               .has_tail = true,
                               .finishes_source = true,
                               .backward_reads_input = true,
                               .needs = depthwise_needs,
                               .forward = depthwise_forward,
                               .backward = depthwise_backward};
