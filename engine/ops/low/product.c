/* Convolutions and dense layers in int8 or bf16: y = P W as in conv.c, on words of several operands. */
#include <string.h>

#include "engine/ops/conv_shared.h"
#include "engine/ops/low/backward.h"
#include "engine/ops/low/filters.h"
#include "engine/ops/low/requantize.h"
#include "engine/ops/low/staging.h"

enum { BLOCK_WORDS = 16384 }; /* of a panel, that stay in the cache while a chunk passes over them */

/* Each group's weights are panels with a row for each tap and word of input, padded to whole vectors. */
typedef struct {
    const nn_multiplier *multiplier;
    size_t groups, taps, inputs, outputs; /* of one group */
    size_t words, depth, padded_outputs;  /* for a tap; for all taps */
    nn_requantizer requantizer;
    float *panels;
} layout;

typedef struct {
    nn_patches patches;
    size_t *word_offsets;
    int32_t *sums; /* between the blocks of an int8 product */
    nn_lookahead ahead;
    nn_finish finish;
    nn_requantization requantization;
} workspace;

static bool is_int8(const nn_step *step)
{
    return step->precision.dtype == NN_INT8;
}

static const nn_multiplier *multiplier_of(const nn_step *step)
{
    return is_int8(step) ? step->precision.kernels->int8 : step->precision.kernels->bf16;
}

static nn_step view_of(const nn_step *step)
{
    return nn_step_on_full_words(step, multiplier_of(step)->form);
}

/* The taps are the view's, so each may have several of the real ones as its inputs. */
static layout carve_layout(const nn_step *step, nn_carver *carver)
{
    const nn_packing *p = &step->weight->packing;
    const nn_window window = view_of(step).node.window;
    layout l = {.multiplier = multiplier_of(step),
                .groups = p->groups,
                .taps = (size_t)window.size[0] * (size_t)window.size[1],
                .outputs = p->outputs};

    l.inputs = p->taps * p->inputs / l.taps;
    l.words = nn_divide_up(l.inputs, nn_operands_per_word(l.multiplier->form));
    l.depth = l.taps * l.words;
    l.padded_outputs = nn_divide_up(l.outputs, l.multiplier->lanes) * l.multiplier->lanes;
    if (is_int8(step))
        l.requantizer = nn_carve_requantizer(step, carver);
    l.panels = nn_carve_floats(carver, nn_times(l.groups * l.padded_outputs, l.depth));
    return l;
}

static layout layout_of(const nn_step *step)
{
    return carve_layout(step, &(nn_carver){.base = step->cache});
}

static workspace carve_workspace(const nn_step *view, const layout *l, nn_carver *carver)
{
    workspace w = {.patches = nn_carve_patches(view, nn_output_grid(view), carver)};
    const size_t pixels = w.patches.grid.most_lines * w.patches.grid.columns;

    w.word_offsets = nn_carve(carver, l->depth, sizeof *w.word_offsets);
    w.sums = nn_carve(carver, is_int8(view) ? pixels * (size_t)view->node.out.c : 0, sizeof *w.sums);
    return w;
}

static nn_needs product_needs(const nn_step *step)
{
    nn_carver cache = {0}, part = {0};
    const layout l = carve_layout(step, &cache);
    const nn_step view = view_of(step);

    carve_workspace(&view, &l, &part);
    const nn_needs backward = step->runs_backward ? nn_bf16_backward_needs(step) : (nn_needs){0};
    return (nn_needs){
        .cache = cache.used, .backward = backward.backward, .part = nn_max(part.used, backward.part)};
}

/* ---- The weights ---- */

static size_t panel_width(const layout *l, size_t column)
{
    return nn_min(l->multiplier->panel, l->padded_outputs - column);
}

static float *panel_at(const layout *l, size_t group, size_t column)
{
    return l->panels + (group * l->padded_outputs + column) * l->depth;
}

static void pack_int8_filter(const nn_step *step, const layout *l, size_t output)
{
    const nn_operands form = l->multiplier->form;
    const nn_filter filter = nn_filter_of(step->weight, output);
    const size_t column = output % l->outputs, in_panel = column % l->multiplier->panel;
    const size_t width = panel_width(l, column - in_panel), per_word = nn_operands_per_word(form);
    const double peak = nn_filter_peak(filter);
    float *words = panel_at(l, output / l->outputs, column - in_panel) + in_panel;
    int32_t sum = 0;

    for (size_t tap = 0; tap < l->taps; tap++) {
        for (size_t i = 0; i < l->inputs; i++) {
            const int weight = nn_filter_quantized(filter, tap * l->inputs + i, peak);
            nn_put_operand(words + (tap * l->words + i / per_word) * width, i % per_word, form, weight);
            sum += weight;
        }
    }
    const int zero = step->precision.in[0].zero;
    l->requantizer.gain[output] = peak / 127;
    l->requantizer.offset[output] = sum * (form == NN_SHORT_PAIRS    ? 0
                                           : form == NN_SIGNED_QUADS ? 128 - zero
                                                                     : -zero);
}

/* Rounds `count` filters that lie abreast, a row of words at a time. */
static void pack_bf16_filters(const nn_step *step, const layout *l, size_t output, size_t count)
{
    const nn_operands form = l->multiplier->form;
    const nn_filter filter = nn_filter_of(step->weight, output);
    const size_t column = output % l->outputs, in_panel = column % l->multiplier->panel;
    const size_t width = panel_width(l, column - in_panel), per_word = nn_operands_per_word(form);
    float *words = panel_at(l, output / l->outputs, column - in_panel) + in_panel;

    for (size_t tap = 0; tap < l->taps; tap++) {
        for (size_t i = 0; i < l->inputs; i += per_word, words += width) {
            const float *row = filter.values + (tap * l->inputs + i) * filter.stride;
            step->precision.kernels->zip_to_bf16(words, row, i + 1 < l->inputs ? row + filter.stride : NULL,
                                                 count, form);
        }
    }
}

static void pack_share(const nn_part *part)
{
    const nn_step *step = part->step;
    const layout l = layout_of(step);
    const nn_range outputs = nn_part_share(part, l.groups * l.outputs);

    for (size_t output = outputs.first; output < outputs.end;) {
        if (is_int8(step)) {
            pack_int8_filter(step, &l, output++);
        } else {
            const size_t abreast = nn_filters_abreast(step->weight, output, l.multiplier->panel);
            pack_bf16_filters(step, &l, output, nn_min(abreast, outputs.end - output));
            output += abreast;
        }
    }
}

static void product_prepare(nn_step *step, const nn_pass *pass)
{
    if (step->cached_version != pass->weights_version) {
        const layout l = layout_of(step);
        if (step->cached_version == 0) /* the padding, which no packing touches */
            memset(l.panels, 0, l.groups * l.padded_outputs * l.depth * sizeof *l.panels);
        nn_run_spread(step, pass, l.groups * l.outputs, (is_int8(step) ? 32 : 4) * l.depth, pack_share);
    }
    if (is_int8(step))
        nn_requantizer_prepare(step, pass);
}

/* ---- Forward ---- */

/* `p` has the chunk's patches. The last block of the sum also applies the tail. */
static void multiply_panel(const nn_step *step, const layout *l, const workspace *w, nn_product *p,
                           size_t output)
{
    const size_t block = nn_divide_up(l->depth, 1 + l->depth * l->multiplier->panel / BLOCK_WORDS);
    const size_t column = output % l->outputs, index = w->patches.first * p->c_stride + output;
    const nn_requantization r =
        is_int8(step) ? nn_requantization_from(&w->requantization, index, output) : w->requantization;

    p->n = nn_min(l->multiplier->panel, l->outputs - column);
    p->c = is_int8(step) ? (float *)w->sums : step->raw + index;
    for (size_t first = 0; first < l->depth; first += block) {
        const bool is_last = first + block >= l->depth;
        p->k = nn_min(block, l->depth - first);
        p->a_columns = w->word_offsets + first;
        p->b = panel_at(l, output / l->outputs, column) + first * panel_width(l, column);
        p->accumulate = first > 0;
        p->finish = is_last ? nn_finish_from(w->finish, output) : (nn_finish){0};
        p->requantization = is_last && is_int8(step) ? &r : NULL;
        l->multiplier->multiply(p);
    }
}

static void multiply_chunk(const nn_part *part, const layout *l, workspace *w)
{
    const nn_step *step = part->step;
    const float *image = nn_patches_read(&w->patches);
    nn_product p = {.m = w->patches.count,
                    .a_rows = w->patches.offsets,
                    .c_stride = (size_t)step->node.out.c,
                    .ahead = &w->ahead};

    w->ahead.count = 0;
    if (!is_int8(step))
        nn_look_past_chunk(&w->ahead, &w->patches, step, nn_next_pixels(&w->patches), false);
    for (size_t output = 0; output < l->groups * l->outputs; output += p.n) {
        p.a = image + output / l->outputs * l->words;
        multiply_panel(step, l, w, &p, output);
    }
    if (!is_int8(step) && !w->finish.scale)
        nn_tail_forward(part, w->patches.first, w->patches.count);
}

static void forward_lines(const nn_part *part)
{
    const nn_step *step = part->step;
    const layout l = layout_of(step);
    const nn_step view = view_of(step);
    const nn_range share = nn_conv_lines(part, (size_t)view.node.out.h, false);
    nn_carver carver = nn_part_scratch(part->pass, part->index);
    workspace w = carve_workspace(&view, &l, &carver);

    if (is_int8(step))
        w.requantization = nn_requantization_of(step);
    else
        w.finish = nn_tail_finish(step);
    nn_patch_offsets(&w.patches, w.word_offsets, l.words);
    while (nn_next_chunk(&w.patches, share))
        multiply_chunk(part, &l, &w);
}

static void product_forward(const nn_step *step, nn_pass *pass)
{
    nn_run_parts(step, pass, nn_conv_parts(step, pass, (size_t)step->node.out.h, false), forward_lines);
}

const nn_op nn_op_low_conv = {.name = "conv",
                              .has_tail = true,
                              .finishes_source = true,
                              .backward_reads_input = true,
                              .needs = product_needs,
                              .prepare = product_prepare,
                              .forward = product_forward,
                              .backward = nn_bf16_backward};
const nn_op nn_op_low_dense = {.name = "dense",
                               .has_tail = true,
                               .backward_reads_input = true,
                               .needs = product_needs,
                               .prepare = product_prepare,
                               .forward = product_forward,
                               .backward = nn_bf16_backward};
