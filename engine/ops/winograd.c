/* 3x3 and 5x5 convolution at stride 1 by Winograd's minimal filtering, with a quarter or a third of the
 * products.
 *
 * Tiles of input become 36 planes V and the weights 36 matrices U. Each plane's M = V U then folds back into
 * tiles of output. The backward pass is the adjoint of each of those steps: dU = V' dM and dV = dM U'. */
#include "engine/ops/conv_shared.h"
#include "engine/ops/gemm.h"

enum {
    PLANES = NN_WINOGRAD_PLANES,
    CHUNK_FLOATS = 49152, /* of V and M together */
    LEAST_TILES = 48,     /* or each pass over U does too little */
    LEAST_CHANNELS = 8,
    MOST_FILTER_PAIRS = 512 * 512, /* U is up to four times the weights */
};

typedef struct {
    int filter, side; /* of the weights, and of a tile of output */
    size_t inputs, outputs;
    size_t image_lines, line_tiles, most_lines;
    size_t v_stride, m_stride, u_stride; /* between planes */
} geometry;

typedef struct {
    geometry g;
    float *v, *m, *du;
    size_t *counting, *v_rows;
    nn_range lines; /* the chunk: lines of tiles of the whole batch */
    size_t tiles;
} workspace;

/* An odd number of cache lines, so that the planes do not compete for the same sets. */
static size_t plane_stride(size_t floats)
{
    const size_t line = NN_ALIGNMENT / sizeof(float);
    return (nn_divide_up(floats, line) | 1) * line;
}

static geometry geometry_of(const nn_step *step)
{
    const nn_node *node = &step->node;
    geometry g = {
        .filter = node->window.size[0], .inputs = (size_t)node->in.c, .outputs = (size_t)node->out.c};

    g.side = NN_WINOGRAD_SIDE + 1 - g.filter;
    g.image_lines = nn_divide_up((size_t)node->out.h, (size_t)g.side);
    g.line_tiles = nn_divide_up((size_t)node->out.w, (size_t)g.side);
    const size_t tiles = nn_max(LEAST_TILES, CHUNK_FLOATS / (PLANES * (g.inputs + g.outputs)));
    g.most_lines = nn_min(nn_divide_up(tiles, g.line_tiles), step->batch * g.image_lines);
    g.v_stride = plane_stride(g.most_lines * g.line_tiles * g.inputs);
    g.m_stride = plane_stride(g.most_lines * g.line_tiles * g.outputs);
    g.u_stride = plane_stride(g.inputs * g.outputs);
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
                 tiles = (double)(step->batch * g.image_lines * g.line_tiles);
    const double direct = (double)(step->batch * nn_pixels(step->node.out)) * g.filter * g.filter * pairs;
    return tiles * (PLANES * pairs + tile_transform * (in_vectors + out_vectors)) + filter_traffic * pairs <
           0.85 * direct;
}

static workspace carve_workspace(const nn_step *step, nn_carver *carver)
{
    workspace w = {.g = geometry_of(step)};

    nn_carve_weight_grad(step, carver);
    w.v = nn_carve_floats(carver, PLANES * w.g.v_stride);
    w.m = nn_carve_floats(carver, PLANES * w.g.m_stride);
    w.counting = nn_carve(carver, nn_max(w.g.inputs, w.g.outputs), sizeof *w.counting);
    if (step->runs_backward && nn_is_trained(step->weight)) {
        w.du = nn_carve_floats(carver, PLANES * w.g.u_stride);
        w.v_rows = nn_carve(carver, w.g.most_lines * w.g.line_tiles, sizeof *w.v_rows);
    }
    return w;
}

/* Inference keeps U until the weights change. Training makes it afresh, and backward from their transpose. */
static nn_needs winograd_needs(const nn_step *step)
{
    nn_carver carver = {0};
    const size_t u_bytes = PLANES * carve_workspace(step, &carver).g.u_stride * sizeof(float);

    return (nn_needs){.part = carver.used,
                      .cache = step->train ? 0 : u_bytes,
                      .forward = step->train ? u_bytes : 0,
                      .backward = step->wants_dx[0] ? u_bytes + step->weight->info.count * sizeof(float) : 0};
}

static workspace open_workspace(const nn_part *part)
{
    nn_carver carver = nn_part_scratch(part->pass, part->index);
    const workspace w = carve_workspace(part->step, &carver);

    nn_offsets(w.counting, nn_max(w.g.inputs, w.g.outputs), 1);
    return w;
}

static bool next_chunk(workspace *w, nn_range share)
{
    const size_t first = nn_max(w->lines.end, share.first);

    w->lines = (nn_range){first, nn_min(first + w->g.most_lines, share.end)};
    w->tiles = (w->lines.end - first) * w->g.line_tiles;
    return first < share.end;
}

/* The first pixel of output under a line of tiles. */
static size_t first_pixel(const nn_step *step, const geometry *g, size_t line)
{
    return line / g->image_lines * nn_pixels(step->node.out) +
           line % g->image_lines * (size_t)g->side * (size_t)step->node.out.w;
}

/* Filters as a tile whose pixels are `tap_floats` apart. */
static nn_tile filter_tile(const geometry *g, size_t tap_floats, size_t channels)
{
    return (nn_tile){.channels = channels,
                     .plane_stride = g->u_stride,
                     .pixel_stride = (ptrdiff_t)tap_floats,
                     .row_stride = (ptrdiff_t)tap_floats * g->filter,
                     .bottom = g->filter,
                     .right = g->filter};
}

typedef enum { X_TO_V, V_TO_DX, DY_TO_M, M_TO_Y } transform;

static void transform_tile(const nn_part *part, const workspace *w, transform kind, const nn_tile *tile,
                           size_t index)
{
    const nn_step *step = part->step;

    if (kind == X_TO_V)
        part->kernels->winograd_input(tile, w->v + index * tile->channels, step->x[0]);
    else if (kind == V_TO_DX)
        part->kernels->winograd_input_adjoint(tile, step->dx[0], w->v + index * tile->channels);
    else if (kind == DY_TO_M)
        part->kernels->winograd_expand(tile, w->g.side, w->m + index * tile->channels, step->dy);
    else
        part->kernels->winograd_reduce(tile, w->g.side, step->raw, w->m + index * tile->channels, false);
}

static void transform_chunk(const nn_part *part, const workspace *w, transform kind)
{
    const nn_node *node = &part->step->node;
    const bool input = kind == X_TO_V || kind == V_TO_DX;
    const nn_shape shape = input ? node->in : node->out;
    nn_tile tile = {.channels = (size_t)shape.c,
                    .plane_stride = input ? w->g.v_stride : w->g.m_stride,
                    .pixel_stride = shape.c,
                    .row_stride = (ptrdiff_t)shape.w * shape.c};
    size_t index = 0;

    for (size_t line = w->lines.first; line < w->lines.end; line++) {
        const ptrdiff_t image = (ptrdiff_t)(line / w->g.image_lines * nn_shape_size(shape));
        const int row = (int)(line % w->g.image_lines) * w->g.side - (input ? node->window.padding[0] : 0);
        tile.top = -row;
        tile.bottom = shape.h - row;
        for (size_t i = 0; i < w->g.line_tiles; i++) {
            const int column = (int)i * w->g.side - (input ? node->window.padding[2] : 0);
            tile.left = -column;
            tile.right = shape.w - column;
            tile.origin = image + row * tile.row_stride + column * tile.pixel_stride;
            transform_tile(part, w, kind, &tile, index++);
        }
    }
}

/* For each plane, `to` = `from` times that plane of `u`. */
static void multiply_planes(const nn_part *part, const workspace *w, const float *u, bool backward)
{
    const geometry *g = &w->g;
    nn_product p = {.m = w->tiles, .a_columns = w->counting};

    p.k = p.a_stride = backward ? g->outputs : g->inputs;
    p.n = p.c_stride = backward ? g->inputs : g->outputs;
    for (size_t plane = 0; plane < PLANES; plane++) {
        float *v = w->v + plane * g->v_stride, *m = w->m + plane * g->m_stride;
        p.a = backward ? m : v;
        p.b = u + plane * g->u_stride;
        p.c = backward ? v : m;
        nn_multiply_by_panels(part->kernels, &p);
    }
}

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
                                       part->step->weight->values + column * g.inputs * taps + start);
    }
}

static void forward_lines(const nn_part *part)
{
    workspace w = open_workspace(part);
    const nn_range share = nn_conv_lines(part, w.g.image_lines, false);

    while (next_chunk(&w, share)) {
        const size_t first = first_pixel(part->step, &w.g, w.lines.first);
        transform_chunk(part, &w, X_TO_V);
        multiply_planes(part, &w, forward_filters(part->step), false);
        transform_chunk(part, &w, M_TO_Y);
        nn_tail_forward(part, first, first_pixel(part->step, &w.g, w.lines.end) - first);
    }
}

static void winograd_forward(nn_step *step, nn_pass *pass)
{
    const geometry g = geometry_of(step);

    if (step->train || step->cached_version != pass->weights_version)
        nn_run_spread(step, pass, g.inputs, 2 * PLANES * g.outputs, expand_filters);
    step->cached_version = pass->weights_version;
    nn_run_parts(step, pass, nn_conv_parts(step, pass, g.image_lines, false), forward_lines);
}

static void add_filter_grads(const nn_part *part, const workspace *w, bool started)
{
    const geometry *g = &w->g;
    nn_product p = {
        .m = g->inputs, .k = w->tiles, .a_stride = 1, .b_stride = g->outputs, .accumulate = started};

    p.a_columns = nn_offsets(w->v_rows, w->tiles, g->inputs);
    for (size_t plane = 0; plane < PLANES; plane++) {
        p.a = w->v + plane * g->v_stride;
        for (size_t column = 0; column < g->outputs; column += part->kernels->panel) {
            p.n = p.c_stride = nn_min(part->kernels->panel, g->outputs - column);
            p.b = w->m + plane * g->m_stride + column;
            p.c = w->du + plane * g->u_stride + column * g->inputs;
            part->kernels->multiply(&p);
        }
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

static void backward_lines(const nn_part *part)
{
    const nn_step *step = part->step;
    workspace w = open_workspace(part);
    const nn_range share = nn_conv_lines(part, w.g.image_lines, step->wants_dx[0]);

    while (next_chunk(&w, share)) {
        const size_t first = first_pixel(step, &w.g, w.lines.first);
        nn_tail_backward(part, first, first_pixel(step, &w.g, w.lines.end) - first);
        transform_chunk(part, &w, DY_TO_M);
        if (w.du) {
            transform_chunk(part, &w, X_TO_V);
            add_filter_grads(part, &w, w.lines.first > share.first);
        }
        if (step->wants_dx[0]) {
            multiply_planes(part, &w, step->backward_scratch, true);
            nn_clear_input_grad(step, w.g.image_lines, w.lines);
            transform_chunk(part, &w, V_TO_DX);
        }
    }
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

static void winograd_backward(const nn_step *step, nn_pass *pass)
{
    const geometry g = geometry_of(step);
    const int parts = nn_conv_parts(step, pass, g.image_lines, step->wants_dx[0]);

    if (step->wants_dx[0]) {
        nn_transpose_weights(step, transposed_weights(step, &g), g.inputs);
        nn_run_spread(step, pass, g.inputs, 2 * PLANES * g.outputs, expand_transposed_filters);
    }
    nn_run_parts(step, pass, parts, backward_lines);
    nn_join_weight_grads(step, pass, parts);
}

const nn_op nn_op_winograd = {.name = "winograd",
                              .has_tail = true,
                              .backward_reads_input = true,
                              .needs = winograd_needs,
                              .forward = winograd_forward,
                              .backward = winograd_backward};
