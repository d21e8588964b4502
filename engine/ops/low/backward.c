/* The two products of conv.c's backward pass, on words. A word's operands must be terms of one sum:
 *
 *     dP = dy W'    sums over outputs, so a word holds neighbouring outputs
 *     dW = P' dy    sums over the batch, so a word holds the same value of two rows
 *
 * For the second, the batch's later half is stacked on its earlier half. That makes a shorter batch of images
 * of the same shape, whose patches lie where those of floats would. */
#include "engine/ops/low/backward.h"

#include "engine/ops/conv_shared.h"
#include "engine/ops/low/operands.h"

/* Of one group, as a convolution sees it. */
typedef struct {
    const nn_low_kernels *kernels;
    const nn_multiplier *multiplier;
    size_t groups, taps, inputs, outputs;
    size_t words; /* that a pixel's outputs fill */
} sizes;

static sizes sizes_of(const nn_step *view)
{
    const nn_low_kernels *kernels = view->precision.kernels;
    const nn_packing *p = &view->weight->packing;
    const size_t inputs = (size_t)view->node.in.c / p->groups;

    return (sizes){.kernels = kernels,
                   .multiplier = kernels->bf16,
                   .groups = p->groups,
                   .taps = p->taps * p->inputs / inputs,
                   .inputs = inputs,
                   .outputs = p->outputs,
                   .words = nn_divide_up(p->outputs, nn_operands_per_word(kernels->bf16->form))};
}

static size_t in_whole_vectors(const sizes *s, size_t columns)
{
    return nn_divide_up(columns, s->multiplier->lanes) * s->multiplier->lanes;
}

static size_t most_pixels(const nn_patches *patches)
{
    return patches->grid.most_lines * patches->grid.columns;
}

/* ---- The input's gradient ---- */

/* Rounds `rows` of `count` values, which start `stride` apart, and starts a word with each. */
static void round_rows(const sizes *s, float *to, const float *from, size_t rows, size_t count, size_t stride)
{
    const nn_operands form = s->multiplier->form;
    const size_t words = nn_divide_up(count, nn_operands_per_word(form));

    if (stride == words * nn_operands_per_word(form) && stride == count) {
        s->kernels->floats_to_bf16(to, from, rows * count, form);
        return;
    }
    for (size_t row = 0; row < rows; row++, to += words) {
        to[words - 1] = 0;
        s->kernels->floats_to_bf16(to, from + row * stride, count, form);
    }
}

/* W' is kept in the backward scratch. Each tap of each group has panels of inputs, with a row for each word.
 */
static float *transposed_panel(const nn_step *step, const sizes *s, size_t group, size_t tap, size_t input)
{
    const size_t column = (group * s->taps + tap) * in_whole_vectors(s, s->inputs) + input;
    return (float *)step->backward_scratch + column * s->words;
}

static float *carve_weight_block(const nn_step *step, const sizes *s, nn_carver *carver)
{
    return nn_carve_floats(carver, s->multiplier->panel * step->weight->packing.panel);
}

static void transpose_panel(const nn_part *part, const sizes *s, size_t group, size_t tap, size_t input)
{
    const nn_step *step = part->step;
    const size_t inputs = nn_min(s->multiplier->panel, s->inputs - input),
                 width = in_whole_vectors(s, inputs);
    nn_carver carver = nn_part_scratch(part->pass, part->index);
    float *block = carve_weight_block(step, s, &carver), *to = transposed_panel(step, s, group, tap, input);

    for (size_t output = 0; output < s->outputs; output += step->weight->packing.panel) {
        const nn_filter filter = nn_filter_of(step->weight, group * s->outputs + output);
        const size_t words = nn_divide_up(filter.stride, nn_operands_per_word(s->multiplier->form));
        round_rows(s, block, filter.values + (tap * s->inputs + input) * filter.stride, inputs, filter.stride,
                   filter.stride);
        part->kernels->transpose(to, width, block, words, inputs, words);
        to += words * width;
    }
}

static size_t panels_per_tap(const sizes *s)
{
    return nn_divide_up(s->inputs, s->multiplier->panel);
}

static void transpose_share(const nn_part *part)
{
    const sizes s = sizes_of(part->step);
    const size_t panels = panels_per_tap(&s);
    const nn_range share = nn_part_share(part, s.groups * s.taps * panels);

    for (size_t i = share.first; i < share.end; i++)
        transpose_panel(part, &s, i / panels / s.taps, i / panels % s.taps, i % panels * s.multiplier->panel);
}

typedef struct {
    nn_patches patches;
    float *dy; /* one group's, in words */
    size_t *counting;
} input_workspace;

static input_workspace carve_input_workspace(const nn_step *view, const sizes *s, nn_carver *carver)
{
    input_workspace w = {.patches = nn_carve_patches(view, nn_output_grid(view), carver)};

    w.dy = nn_carve_floats(carver, nn_times(most_pixels(&w.patches), s->words));
    w.counting = nn_carve(carver, s->words, sizeof *w.counting);
    return w;
}

static void add_input_grad(const nn_part *part, const sizes *s, input_workspace *w)
{
    const nn_step *step = part->step;
    const size_t channels = (size_t)step->node.out.c;
    nn_product p = {.m = w->patches.count,
                    .k = s->words,
                    .a = w->dy,
                    .a_stride = s->words,
                    .a_columns = w->counting,
                    .c_rows = w->patches.offsets,
                    .accumulate = step->adds_to_dx[0] || !nn_patches_are_pixels(&w->patches)};
    float *image = nn_patches_begin_add(&w->patches, !p.accumulate);

    for (size_t group = 0; group < s->groups; group++) {
        round_rows(s, w->dy, step->dy + w->patches.first * channels + group * s->outputs, p.m, s->outputs,
                   channels);
        for (size_t tap = 0; tap < s->taps; tap++) {
            for (size_t input = 0; input < s->inputs; input += p.n) {
                p.n = nn_min(s->multiplier->panel, s->inputs - input);
                p.b = transposed_panel(step, s, group, tap, input);
                p.c = image + nn_tap_offset(&w->patches, tap) + group * s->inputs + input;
                s->multiplier->multiply(&p);
            }
        }
    }
    nn_patches_end_add(&w->patches, part);
}

static void input_grad_share(const nn_part *part)
{
    const sizes s = sizes_of(part->step);
    const nn_range share = nn_conv_lines(part, (size_t)part->step->node.out.h, true);
    nn_carver carver = nn_part_scratch(part->pass, part->index);
    input_workspace w = carve_input_workspace(part->step, &s, &carver);

    nn_offsets(w.counting, s.words, 1);
    while (nn_next_chunk(&w.patches, share))
        add_input_grad(part, &s, &w);
}

static void find_input_grad(const nn_step *view, const nn_pass *pass)
{
    const sizes s = sizes_of(view);

    nn_run_spread(view, pass, s.groups * s.taps * panels_per_tap(&s), 4 * s.multiplier->panel * s.outputs,
                  transpose_share);
    nn_run_parts(view, pass, nn_conv_parts(view, pass, (size_t)view->node.out.h, true), input_grad_share);
}

/* ---- The weights' gradient ---- */

static size_t stacked_rows(const nn_step *view)
{
    return nn_divide_up(view->batch, nn_operands_per_word(view->precision.kernels->bf16->form));
}

/* The stacked batch's words from `first` on, given the real one's `values` and their shape. */
static void stack(const nn_step *view, float *to, const float *values, nn_shape shape, size_t first,
                  size_t count)
{
    const nn_low_kernels *kernels = view->precision.kernels;
    const size_t half = stacked_rows(view) * nn_shape_size(shape);
    const size_t later = view->batch * nn_shape_size(shape) - half;
    const size_t pairs = first < later ? nn_min(count, later - first) : 0;

    if (pairs > 0)
        kernels->zip_to_bf16(to, values + first, values + first + half, pairs, kernels->bf16->form);
    if (pairs < count)
        kernels->zip_to_bf16(to + pairs, values + first + pairs, NULL, count - pairs, kernels->bf16->form);
}

static void stage_stacked(const nn_step *view, float *to, size_t first, size_t pixels)
{
    const size_t channels = (size_t)view->node.in.c;
    stack(view, to, view->x[0], view->node.in, first * channels, pixels * channels);
}

/* Its batch is the pass's real rows. */
static nn_step stacked_view(const nn_step *step, size_t rows)
{
    nn_step view = nn_step_as_conv(step);

    view.batch = rows;
    view.stage_input = stage_stacked;
    return view;
}

/* A dense layer has many weights for its rows, so its parts take outputs, and have no gradients to join. */
static bool splits_outputs(const nn_step *view)
{
    return view->node.op == &nn_op_low_dense;
}

typedef struct {
    nn_weight_grad grad;
    nn_patches patches;
    size_t *patch_offsets;
    float *dy_panel;
} weight_workspace;

static weight_workspace carve_weight_workspace(const nn_step *view, const sizes *s, nn_carver *carver)
{
    weight_workspace w = {0};

    if (!splits_outputs(view))
        nn_carve_weight_grad(view, carver);
    w.patches = nn_carve_patches(view, nn_output_grid(view), carver);
    w.patch_offsets = nn_carve(carver, s->taps * s->inputs, sizeof *w.patch_offsets);
    w.dy_panel = nn_carve_floats(carver, most_pixels(&w.patches) * s->multiplier->panel);
    return w;
}

static void stack_dy_panel(const nn_step *view, const sizes *s, const weight_workspace *w, size_t output,
                           size_t count)
{
    const size_t channels = (size_t)view->node.out.c, width = in_whole_vectors(s, count);
    const size_t first = w->patches.first * channels + output, pixels = w->patches.count;

    if (count == channels && count == width)
        stack(view, w->dy_panel, view->dy, view->node.out, first, pixels * count);
    else
        for (size_t i = 0; i < pixels; i++)
            stack(view, w->dy_panel + i * width, view->dy, view->node.out, first + i * channels, count);
}

static void add_weight_grad(const nn_step *view, const sizes *s, weight_workspace *w, nn_range outputs)
{
    const float *image = nn_patches_read(&w->patches);
    nn_product p = {.m = s->taps * s->inputs,
                    .k = w->patches.count,
                    .a_rows = w->patch_offsets,
                    .a_columns = w->patches.offsets,
                    .b = w->dy_panel,
                    .accumulate = w->grad.started};

    for (size_t output = outputs.first; output < outputs.end; output += p.n) {
        const nn_filter filter = nn_filter_of(view->weight, output);
        p.n = nn_min(outputs.end - output, nn_filters_abreast(view->weight, output, s->multiplier->panel));
        p.a = image + output / s->outputs * s->inputs;
        p.c = w->grad.values + (filter.values - view->weight->values);
        p.c_stride = filter.stride;
        stack_dy_panel(view, s, w, output, p.n);
        s->multiplier->multiply(&p);
    }
    w->grad.started = true;
}

static size_t stacked_lines(const nn_step *view)
{
    return stacked_rows(view) * (size_t)view->node.out.h;
}

static void weight_grad_share(const nn_part *part)
{
    const nn_step *view = part->step;
    const sizes s = sizes_of(view);
    nn_range lines = {0, stacked_lines(view)}, outputs = {0, s.groups * s.outputs};
    nn_carver carver = nn_part_scratch(part->pass, part->index);
    weight_workspace w = carve_weight_workspace(view, &s, &carver);

    if (splits_outputs(view)) {
        const size_t lanes = s.multiplier->lanes;
        const nn_range vectors = nn_part_share(part, nn_divide_up(s.outputs, lanes));
        outputs = (nn_range){vectors.first * lanes, nn_min(vectors.end * lanes, s.outputs)};
        w.grad = (nn_weight_grad){view->weight->grad, part->pass->accumulate};
    } else {
        lines = nn_part_share(part, lines.end);
        w.grad = nn_part_weight_grad(part);
    }
    nn_patch_offsets(&w.patches, w.patch_offsets, s.inputs);
    while (nn_next_chunk(&w.patches, lines))
        add_weight_grad(view, &s, &w, outputs);
}

static void find_weight_grad(const nn_step *view, const nn_pass *pass)
{
    const sizes s = sizes_of(view);
    const size_t vectors = nn_divide_up(s.groups * s.outputs, s.multiplier->lanes),
                 lines = stacked_lines(view);
    const size_t cycles = (size_t)view->node.out.w * s.taps * s.inputs; /* for a line and a vector */
    const int parts = splits_outputs(view) ? nn_parts(pass->runtime, vectors, lines * cycles)
                                           : nn_parts(pass->runtime, lines, vectors * cycles);

    nn_run_parts(view, pass, parts, weight_grad_share);
    if (!splits_outputs(view))
        nn_join_weight_grads(view, pass, parts);
}

/* ---- Both ---- */

nn_needs nn_bf16_backward_needs(const nn_step *step)
{
    const nn_step view = nn_step_as_conv(step), stacked = stacked_view(step, step->batch);
    const sizes s = sizes_of(&view);
    nn_carver transposed = {0}, block = {0}, input = {0}, weights = {0};

    if (step->wants_dx[0]) {
        nn_carve_floats(&transposed, nn_times(s.groups * s.taps * in_whole_vectors(&s, s.inputs), s.words));
        carve_weight_block(&view, &s, &block);
        carve_input_workspace(&view, &s, &input);
    }
    if (nn_is_trained(step->weight))
        carve_weight_workspace(&stacked, &s, &weights);
    return (nn_needs){.backward = transposed.used,
                      .part = nn_max(block.used, nn_max(input.used, weights.used))};
}

void nn_bf16_backward(const nn_step *step, nn_pass *pass)
{
    const nn_step view = nn_step_as_conv(step), stacked = stacked_view(step, pass->batch.rows);

    nn_tail_backward_all(step, pass);
    if (step->wants_dx[0])
        find_input_grad(&view, pass);
    if (nn_is_trained(step->weight))
        find_weight_grad(&stacked, pass);
}
