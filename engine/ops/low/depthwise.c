/* Depthwise convolution in int8. The product's instruction sums within a word, so for each line of output the
 * rows under it are zipped: a word holds one channel of one column, from two or four rows of the window. */
#include <string.h>

#include "engine/ops/conv_shared.h"
#include "engine/ops/low/filters.h"
#include "engine/ops/low/requantize.h"
#include "engine/ops/low/staging.h"

/* The window's rows go in bands, one word deep. The weights have a row for each column of each band. */
typedef struct {
    const nn_multiplier *multiplier;
    size_t height, width, band_rows, bands;
    size_t channels, padded_channels;
    nn_requantizer requantizer;
    float *weights;
} layout;

typedef struct {
    nn_patches patches;
    size_t band_words; /* as many as a row of the input has bytes */
    float *bands;
    size_t *tap_offsets;
} workspace;

static size_t weight_words(const layout *l)
{
    return nn_times(l->bands * l->width, l->padded_channels);
}

static layout carve_layout(const nn_step *step, nn_carver *carver)
{
    layout l = {.multiplier = step->precision.kernels->int8,
                .height = (size_t)step->node.window.size[0],
                .width = (size_t)step->node.window.size[1],
                .channels = (size_t)step->node.out.c,
                .requantizer = nn_carve_requantizer(step, carver)};

    l.band_rows = nn_operands_per_word(l.multiplier->form);
    l.bands = nn_divide_up(l.height, l.band_rows);
    l.padded_channels = nn_divide_up(l.channels, l.multiplier->lanes) * l.multiplier->lanes;
    l.weights = nn_carve_floats(carver, weight_words(&l));
    return l;
}

static layout layout_of(const nn_step *step)
{
    return carve_layout(step, &(nn_carver){.base = step->cache});
}

/* The input is staged as plain bytes on every back end. */
static nn_step byte_view(const nn_step *step)
{
    return nn_step_on_words(step, NN_UNSIGNED_QUADS);
}

static workspace carve_workspace(const nn_step *view, const layout *l, nn_carver *carver)
{
    workspace w = {.patches = nn_carve_patches(view, nn_output_grid(view), carver)};

    w.band_words = w.patches.row_floats * sizeof(float);
    w.bands = nn_carve_floats(carver, nn_times(l->bands, w.band_words + l->multiplier->lanes));
    w.tap_offsets = nn_carve(carver, l->bands * l->width, sizeof *w.tap_offsets);
    return w;
}

static nn_needs depthwise_needs(const nn_step *step)
{
    nn_carver cache = {0}, part = {0};
    const layout l = carve_layout(step, &cache);
    const nn_step view = byte_view(step);

    carve_workspace(&view, &l, &part);
    return (nn_needs){.cache = cache.used, .part = part.used};
}

static void pack_filter(const nn_step *step, const layout *l, size_t channel)
{
    const nn_operands form = l->multiplier->form;
    const nn_filter filter = nn_filter_of(step->weight, channel);
    const double peak = nn_filter_peak(filter);
    int32_t sum = 0;

    for (size_t tap = 0; tap < filter.count; tap++) {
        const size_t y = tap / l->width, row = y / l->band_rows * l->width + tap % l->width;
        const int weight = nn_filter_quantized(filter, tap, peak);
        nn_put_operand(l->weights + row * l->padded_channels + channel, y % l->band_rows, form, weight);
        sum += weight;
    }
    l->requantizer.gain[channel] = peak / 127;
    l->requantizer.offset[channel] = sum * ((form == NN_SIGNED_QUADS ? 128 : 0) - step->precision.in[0].zero);
}

static void depthwise_prepare(nn_step *step, const nn_pass *pass)
{
    if (step->cached_version != pass->weights_version) {
        const layout l = layout_of(step);
        memset(l.weights, 0, weight_words(&l) * sizeof *l.weights);
        for (size_t channel = 0; channel < l.channels; channel++)
            pack_filter(step, &l, channel);
    }
    nn_requantizer_prepare(step, pass);
}

static nn_word_taps find_taps(const nn_step *view, const layout *l, const workspace *w)
{
    const nn_window *window = &view->node.window;
    const size_t pixel = (size_t)view->node.in.c * sizeof(float);

    for (size_t tap = 0; tap < l->bands * l->width; tap++)
        w->tap_offsets[tap] =
            tap / l->width * w->band_words + tap % l->width * (size_t)window->dilation[1] * pixel;
    return (nn_word_taps){.taps = l->bands * l->width,
                          .tap_offsets = w->tap_offsets,
                          .weights = l->weights,
                          .channels = l->channels,
                          .pixels = w->patches.grid.columns,
                          .pixel_step = (size_t)window->stride[1] * pixel};
}

/* `top` is the first row under a line of output. */
static void zip_bands(const nn_step *step, const layout *l, const workspace *w, const uint8_t *top)
{
    const size_t row_step = (size_t)step->node.window.dilation[0] * w->band_words;

    for (size_t band = 0, y = 0; band < l->bands; band++, y += l->band_rows)
        step->precision.kernels->zip_rows(w->bands + band * w->band_words, top + y * row_step, row_step,
                                          nn_min(l->band_rows, l->height - y), w->band_words);
}

static void forward_lines(const nn_part *part)
{
    const nn_step *step = part->step, view = byte_view(step);
    const layout l = layout_of(step);
    const nn_range share = nn_conv_lines(part, (size_t)step->node.out.h, false);
    nn_carver carver = nn_part_scratch(part->pass, part->index);
    workspace w = carve_workspace(&view, &l, &carver);
    const nn_word_taps taps = find_taps(&view, &l, &w);
    const nn_requantization whole = nn_requantization_of(step);

    while (nn_next_chunk(&w.patches, share)) {
        const float *image = nn_patches_read(&w.patches);
        for (size_t at = 0; at < w.patches.count; at += taps.pixels) {
            const nn_requantization line =
                nn_requantization_from(&whole, (w.patches.first + at) * l.channels, 0);
            zip_bands(step, &l, &w, (const uint8_t *)(image + w.patches.offsets[at]));
            step->precision.kernels->depthwise(&taps, &line, w.bands);
        }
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
