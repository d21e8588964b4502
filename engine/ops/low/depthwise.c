/* Depthwise convolution in int8. No instruction sums across taps that lie apart, so it runs on whole numbers
 * held as floats, which is exact for the windows that the plan gives it. */
#include "engine/ops/conv_shared.h"
#include "engine/ops/low/operands.h"
#include "engine/ops/low/requantize.h"

typedef struct {
    nn_patches patches;
    size_t *tap_offsets;
    float *sums;
} workspace;

static float *carve_weights(const nn_step *step, nn_requantizer *requantizer, nn_carver *carver)
{
    *requantizer = nn_carve_requantizer(step, carver);
    return nn_carve_floats(carver, step->weight->info.count);
}

static workspace carve_workspace(const nn_step *view, nn_carver *carver)
{
    workspace w = {.patches = nn_carve_patches(view, nn_output_grid(view), carver)};

    w.tap_offsets = nn_carve(carver, view->weight->packing.taps, sizeof *w.tap_offsets);
    w.sums = nn_carve_floats(carver,
                             w.patches.grid.most_lines * w.patches.grid.columns * (size_t)view->node.out.c);
    return w;
}

static nn_needs depthwise_needs(const nn_step *step)
{
    const nn_step view = nn_step_on_words(step, NN_FLOATS);
    nn_carver cache = {0}, part = {0};

    carve_weights(step, &(nn_requantizer){0}, &cache);
    carve_workspace(&view, &part);
    return (nn_needs){.cache = cache.used, .part = part.used};
}

static void depthwise_prepare(nn_step *step, const nn_pass *pass)
{
    const size_t channels = (size_t)step->node.out.c;
    nn_requantizer r;
    float *weights = carve_weights(step, &r, &(nn_carver){.base = step->cache});

    for (size_t c = 0; step->cached_version != pass->weights_version && c < channels; c++) {
        const nn_filter filter = nn_filter_of(step->weight, c);
        const double peak = nn_filter_peak(filter);
        for (size_t tap = 0; tap < filter.count; tap++)
            weights[tap * channels + c] = (float)nn_filter_quantized(filter, tap, peak);
        r.gain[c] = peak / 127;
        r.offset[c] = 0;
    }
    nn_requantizer_prepare(step);
}

static void forward_lines(const nn_part *part)
{
    const nn_step *step = part->step, view = nn_step_on_words(step, NN_FLOATS);
    const nn_range share = nn_conv_lines(part, (size_t)step->node.out.h, false);
    const float *weights = carve_weights(step, &(nn_requantizer){0}, &(nn_carver){.base = step->cache});
    nn_carver carver = nn_part_scratch(part->pass, part->index);
    workspace w = carve_workspace(&view, &carver);
    nn_taps taps = {.taps = step->weight->packing.taps,
                    .channels = (size_t)step->node.out.c,
                    .pixel_offsets = w.patches.offsets,
                    .tap_offsets = w.tap_offsets};

    for (size_t tap = 0; tap < taps.taps; tap++)
        w.tap_offsets[tap] = nn_tap_offset(&w.patches, tap);
    while (nn_next_chunk(&w.patches, share)) {
        taps.pixels = w.patches.count;
        part->kernels->depthwise(&taps, w.sums, nn_patches_read(&w.patches), weights);
        step->precision.kernels->floats_to_sums(w.sums, taps.pixels * taps.channels);
        nn_requantize(step, (const int32_t *)w.sums, w.patches.first, taps.pixels);
    }
}

static void depthwise_forward(const nn_step *step, nn_pass *pass)
{
    nn_run_parts(step, pass, nn_conv_parts(step, pass, (size_t)step->node.out.h, false), forward_lines);
}

const nn_op nn_op_int8_depthwise = {.name = "depthwise",
                                    .has_tail = true,
                                    .needs = depthwise_needs,
                                    .prepare = depthwise_prepare,
                                    .forward = depthwise_forward};
