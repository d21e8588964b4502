/* The two products of conv.c's backward pass, on words. A word's operands must be terms of one sum:
 *
 *     dP = dy W'    sums over outputs, so a word holds neighbouring outputs
 *     dW = P' dy    sums over the batch, so a word holds the same value of two rows
 *
 * For the second, the batch's later half is stacked on its earlier half. That makes a shorter batch of images
 * of the same shape, whose patches lie where those of floats would. */
#include "engine/ops/low/backward.h"

#include "engine/ops/conv_shared.h"
#include "engine/ops/low/filters.h"
#include "engine/ops/low/staging.h"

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

static void add_input_grad(const nn_part *part, const sizes *s, input_workspace *w, nn_lookahead *ahead)
{
    const nn_step *step = part->step;
    const size_t channels = (size_t)step->node.out.c;
    nn_product p = {.m = w->patches.count,
                    .k = s->words,
                    .a = w->dy,
                    .a_stride = s->words,
                    .a_columns = w->counting,
                    .c_rows = w->patches.offsets,
                    .accumulate = step->adds_to_dx[0] || !nn_patches_are_pixels(&w->patches),
                    .ahead = ahead};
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

static void transpose_weights(const nn_step *view, const nn_pass *pass)
{
    const sizes s = sizes_of(view);

    nn_run_spread(view, pass, s.groups * s.taps * panels_per_tap(&s), 4 * s.multiplier->panel * s.outputs,
                  transpose_share);
}

/* ---- The weights' gradient ---- */

static size_t stacked_rows(const nn_step *view)
{
    return nn_divide_up(view->batch, nn_operands_per_word(view->precision.kernels->bf16->form));
}

/* Writes the stacked batch's words from `first` on: of the input, or of dy. */
static void stack(const nn_step *view, float *to, bool of_input, size_t first, size_t count)
{
    const nn_low_kernels *kernels = view->precision.kernels;
    const size_t size = nn_shape_size(of_input ? view->node.in : view->node.out);
    const size_t half = stacked_rows(view) * size, later = view->batch * size - half;
    float scratch[2][NN_INPUT_PIECE];

    for (size_t at = first, piece; at < first + count; at += piece) {
        const float *halves[2] = {0};
        piece = (at < later ? nn_min(first + count, later) : first + count) - at;
        for (size_t i = 0; i < (at < later ? 2 : 1); i++)
            halves[i] =
                of_input ? nn_read_values(view, scratch[i], at + i * half, &piece) : view->dy + at + i * half;
        kernels->zip_to_bf16(to + at - first, halves[0], halves[1], piece, kernels->bf16->form);
    }
}

static void stage_stacked(const nn_step *view, float *to, size_t first, size_t pixels)
{
    const size_t channels = (size_t)view->node.in.c;
    stack(view, to, true, first * channels, pixels * channels);
}

/* Its batch is the pass's real rows. */
static nn_step stacked_view(const nn_step *step, size_t rows)
{
    nn_step view = nn_step_as_conv(step);

    view.batch = rows;
    view.stage_input = stage_stacked;
    return view;
}

static bool is_dense(const nn_step *step)
{
    return step->node.op == &nn_op_low_dense;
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

    if (!is_dense(view))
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
        stack(view, w->dy_panel, false, first, pixels * count);
    else
        for (size_t i = 0; i < pixels; i++)
            stack(view, w->dy_panel + i * width, false, first + i * channels, count);
}

static void add_weight_grad(const nn_step *view, const sizes *s, weight_workspace *w, nn_range outputs,
                            nn_lookahead *ahead)
{
    const float *image = nn_patches_read(&w->patches);
    nn_product p = {.m = s->taps * s->inputs,
                    .k = w->patches.count,
                    .a_rows = w->patch_offsets,
                    .a_columns = w->patches.offsets,
                    .b = w->dy_panel,
                    .accumulate = w->grad.started,
                    .ahead = ahead};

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

/* ---- A dense layer has many weights for its rows, so each product has a pass and a split of its own ---- */

static void dense_input_share(const nn_part *part)
{
    const sizes s = sizes_of(part->step);
    nn_carver carver = nn_part_scratch(part->pass, part->index);
    input_workspace w = carve_input_workspace(part->step, &s, &carver);

    nn_offsets(w.counting, s.words, 1);
    while (nn_next_chunk(&w.patches, nn_part_share(part, part->pass->batch.rows)))
        add_input_grad(part, &s, &w, NULL);
}

/* Parts take outputs, and so have no gradients to join. */
static void dense_weight_share(const nn_part *part)
{
    const nn_step *stacked = part->step;
    const sizes s = sizes_of(stacked);
    const size_t lanes = s.multiplier->lanes;
    const nn_range vectors = nn_part_share(part, nn_divide_up(s.outputs, lanes));
    const nn_range outputs = {vectors.first * lanes, nn_min(vectors.end * lanes, s.outputs)};
    nn_carver carver = nn_part_scratch(part->pass, part->index);
    weight_workspace w = carve_weight_workspace(stacked, &s, &carver);

    w.grad = (nn_weight_grad){stacked->weight->grad, part->pass->accumulate};
    nn_patch_offsets(&w.patches, w.patch_offsets, s.inputs);
    while (nn_next_chunk(&w.patches, (nn_range){0, stacked_rows(stacked)}))
        add_weight_grad(stacked, &s, &w, outputs, NULL);
}

static void dense_backward(const nn_step *step, nn_pass *pass)
{
    const nn_step view = nn_step_as_conv(step), stacked = stacked_view(step, pass->batch.rows);
    const sizes s = sizes_of(&view);
    const size_t vectors = nn_divide_up(s.outputs, s.multiplier->lanes);

    nn_tail_backward_all(step, pass);
    if (step->wants_dx[0]) {
        transpose_weights(&view, pass);
        nn_run_parts(&view, pass, nn_conv_parts(&view, pass, 1, true), dense_input_share);
    }
    if (nn_is_trained(step->weight))
        nn_run_parts(&stacked, pass, nn_parts(pass->runtime, vectors, stacked_rows(&stacked) * s.inputs),
                     dense_weight_share);
}

/* ---- A convolution makes one pass. A chunk of the stacked batch is the same chunk of each half ---- */

/* As nn_conv_lines has it, parts take whole images if they scatter into the input's gradient. */
static size_t lines_per_unit(const nn_step *step)
{
    return step->wants_dx[0] ? (size_t)step->node.out.h : 1;
}

static size_t stacked_units(const nn_step *stacked)
{
    return stacked_lines(stacked) / lines_per_unit(stacked);
}

/* The half's next chunk goes back through the tail, and on to the input. */
static void take_half(const nn_part *part, const sizes *s, input_workspace *w, nn_range lines,
                      nn_lookahead *ahead)
{
    if (!nn_next_chunk(&w->patches, lines))
        return;
    nn_look_past_chunk(ahead, &w->patches, part->step, nn_next_pixels(&w->patches), true);
    nn_tail_backward(part, w->patches.first, w->patches.count);
    if (part->step->wants_dx[0])
        add_input_grad(part, s, w, ahead);
}

static void conv_share(const nn_part *part)
{
    const nn_step *step = part->step, stacked = stacked_view(step, part->pass->batch.rows);
    const sizes s = sizes_of(step);
    const nn_range units = nn_part_share(part, stacked_units(&stacked));
    const nn_range lines = {units.first * lines_per_unit(step), units.end * lines_per_unit(step)};
    const size_t half = stacked_lines(&stacked), all = stacked.batch * (size_t)step->node.out.h;
    const nn_range later_lines = {lines.first + half, nn_min(lines.end + half, all)};
    nn_carver carver = nn_part_scratch(part->pass, part->index);
    weight_workspace w = carve_weight_workspace(&stacked, &s, &carver);
    /* They take turns in the same memory. */
    input_workspace earlier = carve_input_workspace(step, &s, &carver), later = earlier;

    w.grad = nn_part_weight_grad(part);
    nn_patch_offsets(&w.patches, w.patch_offsets, s.inputs);
    nn_offsets(earlier.counting, s.words, 1);
    while (nn_next_chunk(&w.patches, lines)) {
        nn_lookahead ahead = {0};
        take_half(part, &s, &earlier, lines, &ahead);
        take_half(part, &s, &later, later_lines, &ahead);
        if (nn_is_trained(step->weight))
            add_weight_grad(&stacked, &s, &w, (nn_range){0, s.groups * s.outputs}, &ahead);
    }
}

static void conv_backward(const nn_step *step, nn_pass *pass)
{
    const nn_step stacked = stacked_view(step, pass->batch.rows);
    const size_t vectors = nn_divide_up(step->weight->info.count, step->kernels->lanes);
    const int parts = nn_parts(pass->runtime, stacked_units(&stacked),
                               lines_per_unit(step) * (size_t)step->node.out.w * vectors);

    if (step->wants_dx[0])
        transpose_weights(step, pass);
    nn_run_parts(step, pass, parts, conv_share);
    nn_join_weight_grads(step, pass, parts);
}

/* ---- Both ---- */

nn_needs nn_bf16_backward_needs(const nn_step *step)
{
    const nn_step view = nn_step_as_conv(step), stacked = stacked_view(step, step->batch);
    const sizes s = sizes_of(&view);
    nn_carver transposed = {0}, block = {0}, products = {0};

    if (step->wants_dx[0]) {
        nn_carve_floats(&transposed, nn_times(s.groups * s.taps * in_whole_vectors(&s, s.inputs), s.words));
        carve_weight_block(&view, &s, &block);
    }
    carve_weight_workspace(&stacked, &s, &products);
    carve_input_workspace(&view, &s, &products);
    return (nn_needs){.backward = transposed.used, .part = nn_max(block.used, products.used)};
}

void nn_bf16_backward(const nn_step *step, nn_pass *pass)
{
    (is_dense(step) ? dense_backward : conv_backward)(step, pass);
}
