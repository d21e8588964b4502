/* 3x3 and 5x5 convolution at stride 1 by Winograd's minimal filtering, with a quarter or a third of the
 * products.
 *
 * Tiles of input become 36 planes V and the weights 36 matrices U. Each plane's M = V U then folds back into
 * tiles of output. The backward pass is the adjoint of each of those steps: dU = V' dM and dV = dM U'. */
#include "engine/ops/conv_shared.h"
#include "engine/ops/gemm.h"
#include "engine/ops/low/planes.h"
#include "engine/ops/patches.h"

enum {
    PLANES = NN_WINOGRAD_PLANES,
    CHUNK_FLOATS = 24576, /* of V or M */
    LEAST_TILES = 48,     /* or each pass over U does too little */
    LEAST_CHANNELS = 8,
    MOST_FILTER_PAIRS = 512 * 512, /* U is up to four times the weights */
};

typedef struct {
    int filter, side; /* of the weights, and of a tile of output */
    size_t inputs, outputs;
    nn_grid grid;                  /* of the tiles */
    size_t tile_pairs;             /* in a chunk, at the most */
    size_t plane_stride, u_stride; /* between the planes of V or M, and of U */
} geometry;

typedef struct {
    geometry g;
    nn_patches tiles;
    float *v, *m, *du;
    size_t *counting, *v_rows;
    nn_lookahead ahead;
} workspace;

static bool is_bf16(const nn_step *step)
{
    return step->precision.dtype == NN_BF16;
}

/* An odd number of cache lines, so that the planes do not compete for the same sets. */
static size_t stride_for(size_t floats)
{
    const size_t line = NN_ALIGNMENT / sizeof(float);
    return (nn_divide_up(floats, line) | 1) * line;
}

/* The padding grows at the bottom and the right until the last tile is whole. */
static nn_grid tile_grid(const nn_node *node, int side, size_t chunk_tiles)
{
    nn_grid grid = {node->window, nn_divide_up((size_t)node->out.h, (size_t)side),
                    nn_divide_up((size_t)node->out.w, (size_t)side), 0};

    grid.window.size[0] = grid.window.size[1] = NN_WINOGRAD_SIDE;
    grid.window.stride[0] = grid.window.stride[1] = side;
    grid.window.padding[1] += (int)grid.lines * side - node->out.h;
    grid.window.padding[3] += (int)grid.columns * side - node->out.w;
    grid.most_lines = nn_divide_up(chunk_tiles, grid.columns);
    return grid;
}

static geometry geometry_of(const nn_step *step)
{
    const nn_node *node = &step->node;
    geometry g = {
        .filter = node->window.size[0], .inputs = (size_t)node->in.c, .outputs = (size_t)node->out.c};
    const size_t widest = nn_max(g.inputs, g.outputs);

    g.side = NN_WINOGRAD_SIDE + 1 - g.filter;
    g.grid = tile_grid(node, g.side, nn_max(LEAST_TILES, CHUNK_FLOATS / (PLANES * widest)));
    g.grid.most_lines = nn_min(g.grid.most_lines, step->batch * g.grid.lines);
    g.tile_pairs = nn_divide_up(g.grid.most_lines * g.grid.columns, 2);
    g.plane_stride = stride_for(2 * g.tile_pairs * widest);
    g.u_stride = stride_for(g.inputs * g.outputs);
    return g;
}

bool nn_winograd_pays(const nn_step *step)
{
    /* In cycles, for a vector of channels. */
    const double tile_transform = 200, filter_traffic = step->train ? 8 * PLANES : 3 * PLANES;
    const nn_window *w = &step->node.window;

    if (step->node.groups != 1 || w->size[0] != w->size[1] || (w->size[0] != 3 && w->size[0] != 5) ||
        w->stride[0] != 1 || w->stride[1] != 1 || w->dilation[0] != 1 || w->dilation[1] != 1)
        return false;
    const geometry g = geometry_of(step);
    if (g.inputs < LEAST_CHANNELS || g.inputs * g.outputs > MOST_FILTER_PAIRS)
        return false;

    const double in_vectors = (double)nn_divide_up(g.inputs, step->kernels->lanes);
    const double out_vectors = (double)nn_divide_up(g.outputs, step->kernels->lanes);
    const double pairs = (double)g.inputs * out_vectors,
                 tiles = (double)(step->batch * g.grid.lines * g.grid.columns);
    const double direct = (double)(step->batch * nn_pixels(step->node.out)) * g.filter * g.filter * pairs;
    return tiles * (PLANES * pairs + tile_transform * (in_vectors + out_vectors)) + filter_traffic * pairs <
           0.85 * direct;
}

/* M has one plane of its own before V's. Forward, each of its planes takes the place of the one of V that was
 * just used, which halves what must stay in the cache. Backward needs both whole. */
static workspace carve_workspace(const nn_step *step, bool backward, nn_carver *carver)
{
    workspace w = {.g = geometry_of(step)};
    const size_t m_planes = backward ? PLANES : 1;

    nn_carve_weight_grad(step, carver);
    w.tiles = nn_carve_patches(step, w.g.grid, carver);
    w.m = nn_carve_floats(carver, (m_planes + PLANES) * w.g.plane_stride);
    w.v = w.m ? w.m + m_planes * w.g.plane_stride : NULL;
    w.counting = nn_carve(carver, nn_max(w.g.inputs, w.g.outputs), sizeof *w.counting);
    if (backward && nn_is_trained(step->weight)) {
        w.du = nn_carve_floats(carver, PLANES * w.g.u_stride);
        w.v_rows = nn_carve(carver, w.g.grid.most_lines * w.g.grid.columns, sizeof *w.v_rows);
    }
    return w;
}

/* Inference keeps U until the weights change. Training makes it afresh, and backward from their transpose. */
static nn_needs winograd_needs(const nn_step *step)
{
    nn_carver carver = {0};
    const size_t u_bytes =
        PLANES * carve_workspace(step, step->runs_backward, &carver).g.u_stride * sizeof(float);

    return (nn_needs){.part = carver.used,
                      .cache = step->train ? 0 : u_bytes,
                      .forward = step->train ? u_bytes : 0,
                      .backward = step->wants_dx[0] ? u_bytes + step->weight->info.count * sizeof(float) : 0};
}

static workspace open_workspace(const nn_part *part, bool backward)
{
    nn_carver carver = nn_part_scratch(part->pass, part->index);
    const workspace w = carve_workspace(part->step, backward, &carver);

    nn_offsets(w.counting, nn_max(w.g.inputs, w.g.outputs), 1);
    return w;
}

/* The pixels of output under lines of tiles. */
static nn_range pixels_under(const nn_step *step, const geometry *g, nn_range lines)
{
    const size_t image = nn_pixels(step->node.out), line = (size_t)g->side * (size_t)step->node.out.w;

    return (nn_range){lines.first / g->grid.lines * image + lines.first % g->grid.lines * line,
                      lines.end / g->grid.lines * image + lines.end % g->grid.lines * line};
}

static bool next_chunk(workspace *w, nn_range share, bool backward)
{
    if (!nn_next_chunk(&w->tiles, share))
        return false;
    w->ahead.count = 0;
    nn_look_past_chunk(&w->ahead, &w->tiles, w->tiles.step,
                       pixels_under(w->tiles.step, &w->g, w->tiles.next_lines), backward);
    return true;
}

/* ---- The transforms ---- */

static nn_tile input_tile(const workspace *w)
{
    return (nn_tile){.channels = w->g.inputs,
                     .plane_stride = w->g.plane_stride,
                     .pixel_stride = w->g.inputs,
                     .row_stride = w->tiles.row_floats};
}

/* In bf16, each plane of dM is there twice: paired for dV, and then stacked for dU. */
static nn_rounded_planes rounded_dm(const workspace *w)
{
    return (nn_rounded_planes){.paired = w->m, .stacked = w->m + w->g.tile_pairs * w->g.outputs};
}

static void x_to_v(const nn_part *part, const workspace *w, bool backward)
{
    const nn_rounded_planes rounded = {.paired = backward ? NULL : w->v, .stacked = backward ? w->v : NULL};
    const nn_tile tile = input_tile(w);
    const float *image = nn_patches_read(&w->tiles);

    for (size_t i = 0; i < w->tiles.count; i++) {
        if (is_bf16(part->step))
            part->step->precision.kernels->round_input(&tile, rounded, i, image + w->tiles.offsets[i]);
        else
            part->kernels->winograd_input(&tile, w->v + i * tile.channels, image + w->tiles.offsets[i]);
    }
}

static void v_to_dx(const nn_part *part, workspace *w)
{
    const nn_tile tile = input_tile(w);
    float *image = nn_patches_begin_add(&w->tiles, false);

    for (size_t i = 0; i < w->tiles.count; i++)
        part->kernels->winograd_input_adjoint(&tile, image + w->tiles.offsets[i], w->v + i * tile.channels);
    nn_patches_end_add(&w->tiles, part);
}

/* From M to the output, or from its gradient to M. */
static void transform_output(const nn_part *part, const workspace *w, bool backward)
{
    const nn_step *step = part->step;
    const int side = w->g.side;
    nn_tile tile = {.channels = w->g.outputs,
                    .plane_stride = w->g.plane_stride,
                    .pixel_stride = w->g.outputs,
                    .row_stride = (size_t)step->node.out.w * w->g.outputs,
                    .finish = nn_tail_finish(step)};
    size_t i = 0;

    for (size_t line = w->tiles.lines.first; line < w->tiles.lines.end; line++) {
        size_t at = pixels_under(step, &w->g, (nn_range){line, line}).first * tile.channels;
        tile.rows = step->node.out.h - (int)(line % w->g.grid.lines) * side;
        for (tile.columns = step->node.out.w; tile.columns > 0; tile.columns -= side, i++) {
            float *planes = w->m + i * tile.channels;
            if (!backward)
                part->kernels->winograd_reduce(&tile, side, step->raw + at, planes, false);
            else if (is_bf16(step))
                step->precision.kernels->round_output_grad(&tile, side, rounded_dm(w), i, step->dy + at);
            else
                part->kernels->winograd_expand(&tile, side, planes, step->dy + at);
            at += (size_t)side * tile.channels;
        }
    }
}

/* Filters as a tile whose pixels are `tap_floats` apart. */
static nn_tile filter_tile(const geometry *g, size_t tap_floats, size_t channels)
{
    return (nn_tile){.channels = channels,
                     .plane_stride = g->u_stride,
                     .pixel_stride = tap_floats,
                     .row_stride = tap_floats * (size_t)g->filter,
                     .rows = g->filter,
                     .columns = g->filter};
}

/* M = V U for one plane, or dV = dM U'. */
static void multiply_plane(const nn_part *part, workspace *w, size_t plane, const float *u, bool backward)
{
    const geometry *g = &w->g;
    float *v = w->v + plane * g->plane_stride, *m = w->m + plane * g->plane_stride;
    nn_product p = {.m = w->tiles.count,
                    .a = backward ? m : v,
                    .a_columns = w->counting,
                    .b = u + plane * g->u_stride,
                    .c = backward ? v : m,
                    .ahead = &w->ahead};

    p.k = p.a_stride = backward ? g->outputs : g->inputs;
    p.n = p.c_stride = backward ? g->inputs : g->outputs;
    if (is_bf16(part->step))
        nn_multiply_by_rounded_panels(part->step, &p);
    else
        nn_multiply_by_panels(part->kernels, &p);
}

/* Rounds a part's share of U, or of U', to bf16. */
static void round_planes(const nn_part *part, float *u, bool backward)
{
    const geometry g = geometry_of(part->step);
    const size_t height = backward ? g.outputs : g.inputs, width = backward ? g.inputs : g.outputs;
    const nn_range planes = nn_part_share(part, PLANES);

    for (size_t plane = planes.first; plane < planes.end; plane++)
        nn_round_panels(part->step, u + plane * g.u_stride, height, width);
}

/* ---- Forward ---- */

static float *forward_filters(const nn_step *step)
{
    return step->train ? step->forward_scratch : step->cache;
}

static void expand_filters(const nn_part *part)
{
    const geometry g = geometry_of(part->step);
    const size_t panel = part->kernels->panel, taps = (size_t)g.filter * (size_t)g.filter;
    const nn_range inputs = nn_part_share(part, g.inputs);

    for (size_t column = 0; column < g.outputs; column += panel) {
        const size_t width = nn_min(panel, g.outputs - column), start = inputs.first * width;
        const nn_tile tile = filter_tile(&g, g.inputs * width, (inputs.end - inputs.first) * width);
        part->kernels->winograd_expand(&tile, g.filter,
                                       forward_filters(part->step) + column * g.inputs + start,
                                       nn_step_weights(part->step) + column * g.inputs * taps + start);
    }
}

static void round_filters(const nn_part *part)
{
    round_planes(part, forward_filters(part->step), false);
}

static void forward_lines(const nn_part *part)
{
    workspace w = open_workspace(part, false);
    const nn_range share = nn_conv_lines(part, w.g.grid.lines, false);

    while (next_chunk(&w, share, false)) {
        const nn_range pixels = pixels_under(part->step, &w.g, w.tiles.lines);
        x_to_v(part, &w, false);
        for (size_t plane = 0; plane < PLANES; plane++)
            multiply_plane(part, &w, plane, forward_filters(part->step), false);
        transform_output(part, &w, false);
        if (!nn_tail_finish(part->step).scale)
            nn_tail_forward(part, pixels.first, pixels.end - pixels.first);
    }
}

static void winograd_prepare(nn_step *step, const nn_pass *pass)
{
    const geometry g = geometry_of(step);

    if (!step->train && step->cached_version == pass->weights_version)
        return;
    nn_run_spread(step, pass, g.inputs, 2 * PLANES * g.outputs, expand_filters);
    if (is_bf16(step))
        nn_run_spread(step, pass, PLANES, g.u_stride, round_filters);
}

static void winograd_forward(const nn_step *step, nn_pass *pass)
{
    nn_run_parts(step, pass, nn_conv_parts(step, pass, geometry_of(step).grid.lines, false), forward_lines);
}

/* ---- Backward ---- */

static void add_filter_grad(const nn_part *part, workspace *w, size_t plane, bool started)
{
    const geometry *g = &w->g;
    nn_product p = {.m = g->inputs,
                    .k = w->tiles.count,
                    .a = w->v + plane * g->plane_stride,
                    .a_stride = 1,
                    .a_columns = w->v_rows,
                    .b_stride = g->outputs,
                    .accumulate = started,
                    .ahead = &w->ahead};
    const float *dm = w->m + plane * g->plane_stride;
    void (*multiply)(const nn_product *) = part->kernels->multiply;

    if (is_bf16(part->step)) {
        p.k = nn_divide_up(p.k, 2);
        dm = rounded_dm(w).stacked + plane * g->plane_stride;
        multiply = part->step->precision.kernels->bf16->multiply;
    }
    for (size_t column = 0; column < g->outputs; column += part->kernels->panel) {
        p.n = p.c_stride = nn_min(part->kernels->panel, g->outputs - column);
        p.b = dm + column;
        p.c = w->du + plane * g->u_stride + column * g->inputs;
        multiply(&p);
    }
}

static void reduce_filter_grads(const nn_part *part, const workspace *w)
{
    const geometry *g = &w->g;
    const nn_weight_grad grad = nn_part_weight_grad(part);
    const size_t taps = (size_t)g->filter * (size_t)g->filter;

    for (size_t column = 0; column < g->outputs; column += part->kernels->panel) {
        const size_t floats = g->inputs * nn_min(part->kernels->panel, g->outputs - column);
        const nn_tile tile = filter_tile(g, floats, floats);
        part->kernels->winograd_reduce(&tile, g->filter, grad.values + column * g->inputs * taps,
                                       w->du + column * g->inputs, grad.started);
    }
}

static void backward_chunk(const nn_part *part, workspace *w, bool started)
{
    const nn_step *step = part->step;
    const nn_range pixels = pixels_under(step, &w->g, w->tiles.lines);

    nn_tail_backward(part, pixels.first, pixels.end - pixels.first);
    transform_output(part, w, true);
    if (w->du)
        x_to_v(part, w, true);
    for (size_t plane = 0; plane < PLANES; plane++) {
        if (w->du)
            add_filter_grad(part, w, plane, started);
        if (step->wants_dx[0])
            multiply_plane(part, w, plane, step->backward_scratch, true);
    }
    if (step->wants_dx[0])
        v_to_dx(part, w);
}

static void backward_lines(const nn_part *part)
{
    workspace w = open_workspace(part, true);
    const nn_range share = nn_conv_lines(part, w.g.grid.lines, part->step->wants_dx[0]);

    if (w.du)
        nn_offsets(w.v_rows, w.g.grid.most_lines * w.g.grid.columns, w.g.inputs);
    while (next_chunk(&w, share, true))
        backward_chunk(part, &w, w.tiles.lines.first > share.first);
    if (w.du)
        reduce_filter_grads(part, &w);
}

static float *transposed_weights(const nn_step *step, const geometry *g)
{
    return (float *)step->backward_scratch + PLANES * g->u_stride;
}

static void expand_transposed_filters(const nn_part *part)
{
    const geometry g = geometry_of(part->step);
    const nn_range inputs = nn_part_share(part, g.inputs);
    const nn_tile tile = filter_tile(&g, g.inputs * g.outputs, (inputs.end - inputs.first) * g.outputs);
    const size_t start = inputs.first * g.outputs;

    part->kernels->winograd_expand(&tile, g.filter, (float *)part->step->backward_scratch + start,
                                   transposed_weights(part->step, &g) + start);
}

static void round_transposed_filters(const nn_part *part)
{
    round_planes(part, part->step->backward_scratch, true);
}

static void winograd_backward(const nn_step *step, nn_pass *pass)
{
    const geometry g = geometry_of(step);
    const int parts = nn_conv_parts(step, pass, g.grid.lines, step->wants_dx[0]);

    if (step->wants_dx[0]) {
        nn_transpose_weights(step, transposed_weights(step, &g), g.inputs);
        nn_run_spread(step, pass, g.inputs, 2 * PLANES * g.outputs, expand_transposed_filters);
        if (is_bf16(step))
            nn_run_spread(step, pass, PLANES, g.u_stride, round_transposed_filters);
    }
    nn_run_parts(step, pass, parts, backward_lines);
    nn_join_weight_grads(step, pass, parts);
}

const nn_op nn_op_winograd = {.name = "winograd",
                              .has_tail = true,
                              .finishes_source = true,
                              .backward_reads_input = true,
                              .needs = winograd_needs,
                              .prepare = winograd_prepare,
                              .forward = winograd_forward,
                              .backward = winograd_backward};
