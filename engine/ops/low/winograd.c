/* Convolution in int8 by Winograd's F(2x2, 3x3), on NN_SHORT_PAIRS. The weights' transform is doubled
 * along each axis so that it stays whole, and the result is exactly four times the direct sum. Transformed
 * inputs reach 4 * 255 and weights 9 * 127, so both fit in 16 bits.
 *
 * A 5x5 filter is padded with zeros to 6x6, and summed as four 3x3 pieces. */
#include <string.h>

#include "engine/ops/conv_shared.h"
#include "engine/ops/low/filters.h"
#include "engine/ops/low/requantize.h"
#include "engine/ops/low/staging.h"

enum {
    PLANES = 16,
    LEAST_TILES = 24,  /* in a chunk */
    LINES_ABREAST = 3, /* so that the product's rows come in whole registers' worth */
    PLANE_GAP = 16,    /* words, or the planes would share the cache's sets */
};

/* Each plane has its own panels, with a row for each word of each piece that reaches it. */
typedef struct {
    const nn_multiplier *multiplier;
    size_t inputs, words, outputs, padded_outputs;
    size_t side, pieces, depth; /* of the filter; the most rows of a panel */
    nn_requantizer requantizer;
    float *panels;
} layout;

typedef struct {
    nn_patches patches;
    nn_planes in, out;
    size_t piece_words;   /* from one piece's tiles to the next one's, in a plane */
    size_t *word_offsets; /* for each plane */
    int32_t *sums;
} workspace;

static size_t weight_words(const layout *l)
{
    return nn_times(PLANES * l->padded_outputs, l->depth);
}

static layout carve_layout(const nn_step *step, nn_carver *carver)
{
    layout l = {.multiplier = step->precision.kernels->int8,
                .inputs = (size_t)step->node.in.c,
                .outputs = (size_t)step->node.out.c,
                .requantizer = nn_carve_requantizer(step, carver)};

    l.words = nn_divide_up(l.inputs, 2);
    l.side = (size_t)step->node.window.size[0];
    l.pieces = l.side == 3 ? 1 : 4;
    l.depth = l.pieces * l.words;
    l.padded_outputs = nn_divide_up(l.outputs, l.multiplier->lanes) * l.multiplier->lanes;
    l.panels = nn_carve_floats(carver, weight_words(&l));
    return l;
}

static layout layout_of(const nn_step *step)
{
    return carve_layout(step, &(nn_carver){.base = step->cache});
}

/* The last row or column of planes is made of a piece's last taps alone, which may be the padding. */
static bool reaches(size_t piece, size_t plane)
{
    return !(piece / 2 && plane / 4 == 3) && !(piece % 2 && plane % 4 == 3);
}

/* The rows that the first `pieces` take in a plane's panels. */
static size_t rows_of(const layout *l, size_t plane, size_t pieces)
{
    size_t rows = 0;

    for (size_t piece = 0; piece < pieces; piece++)
        rows += reaches(piece, plane) ? l->words : 0;
    return rows;
}

static size_t tile_lines(const nn_step *step)
{
    return nn_divide_up((size_t)step->node.out.h, 2);
}

static nn_grid tile_grid(const nn_step *step)
{
    nn_grid grid = {step->node.window, tile_lines(step), nn_divide_up((size_t)step->node.out.w, 2), 0};
    const int spare_taps = grid.window.size[0] == 5;

    grid.window.size[0] = grid.window.size[1] = grid.window.size[0] + spare_taps + 1;
    grid.window.stride[0] = grid.window.stride[1] = 2;
    grid.window.padding[1] += spare_taps + step->node.out.h % 2;
    grid.window.padding[3] += spare_taps + step->node.out.w % 2;
    grid.most_lines = LINES_ABREAST * nn_divide_up(LEAST_TILES, LINES_ABREAST * grid.columns);
    return grid;
}

static nn_planes carve_planes(nn_carver *carver, size_t tiles, size_t words)
{
    const size_t stride = nn_times(tiles, words) + PLANE_GAP;

    return (nn_planes){nn_carve_floats(carver, nn_times(PLANES, stride)), stride, words};
}

static workspace carve_workspace(const nn_step *view, const layout *l, nn_carver *carver)
{
    workspace w = {.patches = nn_carve_patches(view, tile_grid(view), carver)};
    const size_t tiles = w.patches.grid.most_lines * w.patches.grid.columns;

    w.in = carve_planes(carver, l->pieces * tiles, l->words);
    w.piece_words = tiles * l->words;
    w.out = carve_planes(carver, tiles, l->outputs);
    w.word_offsets = nn_carve(carver, PLANES * l->depth, sizeof *w.word_offsets);
    w.sums = nn_carve(carver, nn_times(4 * tiles, l->outputs), sizeof *w.sums);
    return w;
}

static nn_needs winograd_needs(const nn_step *step)
{
    nn_carver cache = {0}, part = {0};
    const layout l = carve_layout(step, &cache);
    const nn_step view = nn_step_on_words(step, NN_SHORT_PAIRS);

    carve_workspace(&view, &l, &part);
    return (nn_needs){.cache = cache.used, .part = part.used};
}

/* ---- The weights ---- */

static float *panel_at(const layout *l, size_t plane, size_t column)
{
    return l->panels + (plane * l->padded_outputs + column) * l->depth;
}

static int16_t transformed_weight(const int taps[9], size_t plane)
{
    static const int doubled[4][3] = {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
    int sum = 0;

    for (size_t tap = 0; tap < 9; tap++)
        sum += doubled[plane / 4][tap / 3] * doubled[plane % 4][tap % 3] * taps[tap];
    return (int16_t)sum;
}

static void put_piece(const layout *l, const int taps[9], size_t piece, size_t input, size_t output)
{
    const size_t in_panel = output % l->multiplier->panel, column = output - in_panel;
    const size_t width = nn_min(l->multiplier->panel, l->padded_outputs - column);

    for (size_t plane = 0; plane < PLANES; plane++) {
        if (!reaches(piece, plane))
            continue;
        float *word = panel_at(l, plane, column) + (rows_of(l, plane, piece) + input / 2) * width + in_panel;
        nn_put_operand(word, input % 2, NN_SHORT_PAIRS, transformed_weight(taps, plane));
    }
}

static void pack_filter(const nn_step *step, const layout *l, size_t output)
{
    const nn_filter filter = nn_filter_of(step->weight, output);
    const double peak = nn_filter_peak(filter);

    for (size_t piece = 0; piece < l->pieces; piece++) {
        for (size_t i = 0; i < l->inputs; i++) {
            int taps[9] = {0};
            for (size_t tap = 0; tap < 9; tap++) {
                const size_t y = piece / 2 * 3 + tap / 3, x = piece % 2 * 3 + tap % 3;
                if (y < l->side && x < l->side)
                    taps[tap] = nn_filter_quantized(filter, (y * l->side + x) * l->inputs + i, peak);
            }
            put_piece(l, taps, piece, i, output);
        }
    }
    l->requantizer.gain[output] = peak / 127;
    l->requantizer.offset[output] = 0;
}

static void pack_share(const nn_part *part)
{
    const layout l = layout_of(part->step);
    const nn_range outputs = nn_part_share(part, l.outputs);

    for (size_t output = outputs.first; output < outputs.end; output++)
        pack_filter(part->step, &l, output);
}

static void winograd_prepare(nn_step *step, const nn_pass *pass)
{
    if (step->cached_version != pass->weights_version) {
        const layout l = layout_of(step);
        memset(l.panels, 0, weight_words(&l) * sizeof *l.panels);
        nn_run_spread(step, pass, l.outputs, 32 * l.depth * PLANES, pack_share);
    }
    nn_requantizer_prepare(step, pass);
}

/* ---- Forward ---- */

static void find_offsets(const layout *l, const workspace *w)
{
    for (size_t plane = 0; plane < PLANES; plane++) {
        size_t *offset = w->word_offsets + plane * l->depth;
        for (size_t piece = 0; piece < l->pieces; piece++)
            for (size_t i = 0; reaches(piece, plane) && i < l->words; i++)
                *offset++ = piece * w->piece_words + i;
    }
}

static void transform_chunk(const nn_step *step, const layout *l, const workspace *w)
{
    const nn_patches *p = &w->patches;
    const float *image = nn_patches_read(p);
    nn_planes in = w->in;

    for (size_t piece = 0; piece < l->pieces; piece++, in.values += w->piece_words)
        step->precision.kernels->tiles_to_planes(
            in, image + 3 * (piece / 2 * p->row_floats + piece % 2 * l->words), p->offsets, p->count,
            p->row_floats);
}

static void multiply_planes(const layout *l, const workspace *w)
{
    nn_product p = {.m = w->patches.count, .a_stride = l->words, .c_stride = l->outputs};

    for (size_t plane = 0; plane < PLANES; plane++) {
        p.k = rows_of(l, plane, l->pieces);
        p.a_columns = w->word_offsets + plane * l->depth;
        p.a = w->in.values + plane * w->in.stride;
        for (size_t column = 0; column < l->outputs; column += l->multiplier->panel) {
            p.n = nn_min(l->multiplier->panel, l->outputs - column);
            p.b = panel_at(l, plane, column);
            p.c = w->out.values + plane * w->out.stride + column;
            l->multiplier->multiply(&p);
        }
    }
}

/* Where a line of tiles starts, in the pixels of the batch. */
static size_t first_pixel(const nn_step *step, size_t line)
{
    const size_t lines = tile_lines(step);

    return (line / lines * (size_t)step->node.out.h + line % lines * 2) * (size_t)step->node.out.w;
}

/* The spare row below an image of odd height is overwritten by the next image, or left unread. */
static void finish_chunk(const nn_step *step, const workspace *w)
{
    const nn_range lines = w->patches.lines;
    const size_t first = first_pixel(step, lines.first);
    nn_planes out = w->out;

    for (size_t line = lines.first; line < lines.end; line++) {
        step->precision.kernels->planes_to_sums(w->sums + (first_pixel(step, line) - first) * out.words, out,
                                                (size_t)step->node.out.w);
        out.values += w->patches.grid.columns * out.words;
    }
    nn_requantize(step, w->sums, first, first_pixel(step, lines.end) - first);
}

static void forward_lines(const nn_part *part)
{
    const nn_step *step = part->step, view = nn_step_on_words(step, NN_SHORT_PAIRS);
    const layout l = layout_of(step);
    const nn_range share = nn_conv_lines(part, tile_lines(step), false);
    nn_carver carver = nn_part_scratch(part->pass, part->index);
    workspace w = carve_workspace(&view, &l, &carver);

    find_offsets(&l, &w);
    while (nn_next_chunk(&w.patches, share)) {
        transform_chunk(step, &l, &w);
        multiply_planes(&l, &w);
        finish_chunk(step, &w);
    }
}

static void winograd_forward(const nn_step *step, nn_pass *pass)
{
    nn_run_parts(step, pass, nn_conv_parts(step, pass, tile_lines(step), false), forward_lines);
}

/* It bears the direct form's name, as their results are the same and only some back ends have it. */
const nn_op nn_op_int8_winograd = {.name = "conv",
                                   .has_tail = true,
                                   .needs = winograd_needs,
                                   .prepare = winograd_prepare,
                                   .forward = winograd_forward};
