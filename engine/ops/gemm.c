#include "engine/ops/gemm.h"

#include <string.h>

#include "engine/core/util.h"

enum {
    DEPTH = 256,            /* rows of a panel of B that stay in the cache; a multiple of every panel */
    A_FLOATS = 384 * DEPTH, /* of A that stay in the second-level cache, while every panel passes over them */
    A_GAP = 16,             /* between the rows of its copy, so that they do not compete for the same sets */
    ROW_GRAIN = 24,         /* a multiple of every tile's rows */
    STRIP = 128,            /* columns of B in rows that are copied at once; a multiple of every panel */
    MANY_PANELS = 16,       /* for each part: enough that one more or less hardly shows */
};

typedef struct {
    const nn_kernels *kernels;
    const nn_gemm *gemm;
    char *scratch;
    size_t scratch_stride;
} job;

typedef struct {
    size_t *a_columns;
    float *panel, *a_block;
} workspace;

static workspace carve_workspace(const nn_kernels *kernels, nn_carver *carver)
{
    workspace w;

    w.a_columns = nn_carve(carver, DEPTH, sizeof *w.a_columns);
    w.panel = nn_carve_floats(carver, DEPTH * nn_max(kernels->panel, STRIP));
    w.a_block = nn_carve_floats(carver, A_FLOATS);
    return w;
}

size_t nn_gemm_scratch_bytes(const nn_kernels *kernels)
{
    nn_carver carver = {0};

    carve_workspace(kernels, &carver);
    return carver.used;
}

void nn_transpose_panels(const nn_kernels *kernels, float *to, const float *panels, size_t height,
                         size_t width, nn_range rows, nn_range columns)
{
    const size_t count = rows.end - rows.first;

    for (size_t first = columns.first; first < columns.end; first += kernels->panel) {
        const size_t stride = nn_min(kernels->panel, width - first);
        kernels->transpose(to + (first - columns.first) * count, count,
                           panels + first * height + rows.first * stride, stride, count, stride);
    }
}

/* A narrow panel alone would use too little of each far row to pay for fetching it. */
static void copy_strip(const job *j, float *panels, nn_range rows, nn_range columns)
{
    enum { ROWS_AHEAD = 4, LINE_FLOATS = NN_ALIGNMENT / sizeof(float) };
    const nn_gemm *g = j->gemm;
    const size_t depth = rows.end - rows.first;

    for (size_t i = 0; i < depth; i++) {
        const float *row = g->b + (rows.first + i) * g->b_stride;
        for (size_t at = columns.first; i + ROWS_AHEAD < depth && at < columns.end; at += LINE_FLOATS)
            __builtin_prefetch(row + ROWS_AHEAD * g->b_stride + at);
        for (size_t column = columns.first, width; column < columns.end; column += width) {
            width = nn_min(j->kernels->panel, columns.end - column);
            memcpy(panels + (column - columns.first) * depth + i * width, row + column, width * sizeof *row);
        }
    }
}

/* Those rows and columns of B as one panel, copied to `panel` unless B is kept so. The panels of `all` come
 * in order. */
static const float *panel_of_b(const job *j, float *panel, nn_range rows, nn_range columns, nn_range all)
{
    const nn_gemm *g = j->gemm;
    const size_t width = columns.end - columns.first, depth = rows.end - rows.first;
    const size_t in_strip = (columns.first - all.first) % STRIP;

    switch (g->b_layout) {
    case NN_PANELS:
        return g->b + columns.first * g->k + rows.first * width;
    case NN_PANELS_TRANSPOSED:
        nn_transpose_panels(j->kernels, panel, g->b, g->n, g->k, columns, rows);
        break;
    case NN_TRANSPOSED:
        j->kernels->transpose(panel, width, g->b + columns.first * g->b_stride + rows.first, g->b_stride,
                              width, depth);
        break;
    case NN_ROW_MAJOR:
        if (in_strip == 0)
            copy_strip(j, panel, rows, (nn_range){columns.first, nn_min(columns.first + STRIP, all.end)});
        return panel + in_strip * depth;
    }
    return panel;
}

/* What a part works on at one time: those rows of C, to that depth, across its columns. */
typedef struct {
    nn_range rows, depth, columns;
} block;

/* The weights, and their gradient, that the panel at `column` will use. Past the last, the next block's
 * first. */
static nn_lookahead ahead_of(const job *j, block b, size_t column)
{
    const nn_gemm *g = j->gemm;
    const size_t panel = j->kernels->panel;
    nn_lookahead ahead = {0};

    if (column >= b.columns.end) {
        column = b.columns.first;
        b.depth = (nn_range){b.depth.end, nn_min(b.depth.end + DEPTH, g->k)};
    }
    const size_t width = nn_min(panel, g->n - column), depth = b.depth.end - b.depth.first;
    if (g->b_layout == NN_PANELS)
        nn_look_ahead_at(&ahead, g->b + column * g->k + b.depth.first * width, depth * width);
    for (size_t i = b.depth.first; g->b_layout == NN_PANELS_TRANSPOSED && i < b.depth.end; i += panel) {
        const size_t stride = nn_min(panel, g->k - i);
        nn_look_ahead_at(&ahead, g->b + i * g->n + column * stride, width * stride);
    }
    if (g->c_layout == NN_PANELS && depth > 0)
        nn_look_ahead_at(&ahead, g->c + column * g->m + b.rows.first * width,
                         (b.rows.end - b.rows.first) * width);
    return ahead;
}

/* Points the product at the block's A, or at a compact copy in rows. */
static void take_a(nn_product *p, const job *j, const workspace *w, block b, bool copy)
{
    const nn_gemm *g = j->gemm;
    const bool transposed = g->a_layout == NN_TRANSPOSED;
    size_t column_step = transposed ? g->a_stride : 1;

    p->a_stride = transposed ? 1 : g->a_stride;
    p->a = g->a + b.rows.first * p->a_stride + b.depth.first * column_step;
    if (copy) {
        const size_t stride = p->k + A_GAP;
        if (transposed)
            j->kernels->transpose(w->a_block, stride, p->a, g->a_stride, p->k, p->m);
        for (size_t i = 0; !transposed && i < p->m; i++)
            memcpy(w->a_block + i * stride, p->a + i * g->a_stride, p->k * sizeof(float));
        p->a = w->a_block;
        p->a_stride = stride;
        column_step = 1;
    }
    for (size_t i = 0; i < p->k; i++)
        w->a_columns[i] = i * column_step;
    p->a_columns = w->a_columns;
}

static void multiply_block(const job *j, const workspace *w, block b, bool copy_a)
{
    const nn_gemm *g = j->gemm;
    nn_lookahead ahead;
    nn_product p = {.m = b.rows.end - b.rows.first,
                    .k = b.depth.end - b.depth.first,
                    .accumulate = g->accumulate || b.depth.first > 0,
                    .ahead = &ahead};

    take_a(&p, j, w, b, copy_a);
    for (size_t column = b.columns.first; column < b.columns.end; column += p.n) {
        p.n = p.b_stride = nn_min(j->kernels->panel, g->n - column);
        p.b = panel_of_b(j, w->panel, b.depth, (nn_range){column, column + p.n}, b.columns);
        p.c_stride = g->c_layout == NN_PANELS ? p.n : g->c_stride;
        p.c = g->c + b.rows.first * p.c_stride + column * (g->c_layout == NN_PANELS ? g->m : 1);
        ahead = ahead_of(j, b, column + p.n);
        j->kernels->multiply(&p);
    }
}

static void multiply_share(const job *j, const workspace *w, nn_range rows, nn_range columns)
{
    const size_t k = j->gemm->k, count = rows.end - rows.first;
    const size_t fit = A_FLOATS / (nn_min(k, DEPTH) + A_GAP) / ROW_GRAIN * ROW_GRAIN;
    const bool copy_a = count > 2 * fit && columns.end - columns.first > 2 * j->kernels->panel;
    const size_t step = copy_a ? fit : count;

    for (size_t row = rows.first; row < rows.end; row += step)
        for (size_t depth = 0; depth < k; depth += DEPTH)
            multiply_block(
                j, w,
                (block){{row, nn_min(row + step, rows.end)}, {depth, nn_min(depth + DEPTH, k)}, columns},
                copy_a);
}

/* Parts take whole panels where those come out even, so that each reads only its own weights. */
static bool splits_by_panels(size_t n, size_t panel, size_t m, int parts)
{
    const size_t panels = nn_divide_up(n, panel);

    if (n % (panel * (size_t)parts) == 0 || panels >= (size_t)parts * MANY_PANELS)
        return true;
    return m < (size_t)parts * ROW_GRAIN && panels > 1;
}

static void run_part(void *context, int part, int parts)
{
    const job *j = context;
    const nn_gemm *g = j->gemm;
    const size_t panel = j->kernels->panel;
    const workspace w =
        carve_workspace(j->kernels, &(nn_carver){j->scratch + (size_t)part * j->scratch_stride, 0});
    nn_range panels = {0, nn_divide_up(g->n, panel)}, rows = {0, g->m};

    if (splits_by_panels(g->n, panel, g->m, parts))
        panels = nn_share(panels.end, part, parts);
    else
        rows = nn_share(g->m, part, parts);
    if (panels.first < panels.end)
        multiply_share(j, &w, rows, (nn_range){panels.first * panel, nn_min(g->n, panels.end * panel)});
}

void nn_gemm_run(nn_runtime *runtime, const nn_gemm *gemm, char *scratch, size_t scratch_stride)
{
    enum { MEMORY_BOUND_ROWS = 4 }; /* fewer take as long, as B must still be read */
    job j = {nn_runtime_kernels(runtime), gemm, scratch, scratch_stride};
    const size_t vectors = nn_max(gemm->m, MEMORY_BOUND_ROWS) * nn_divide_up(gemm->n, j.kernels->lanes);

    nn_parallel(runtime, nn_parts(runtime, vectors, gemm->k), run_part, &j);
}

void nn_multiply_by_panels(const nn_kernels *kernels, const nn_product *product)
{
    const size_t blocks = nn_divide_up(product->k, 4 * DEPTH), depth = nn_divide_up(product->k, blocks);
    nn_product p = *product;

    for (size_t column = 0; column < product->n; column += kernels->panel) {
        p.n = p.b_stride = nn_min(kernels->panel, product->n - column);
        p.c = product->c + column;
        for (size_t first = 0; first < product->k; first += depth) {
            p.k = nn_min(depth, product->k - first);
            p.a_columns = product->a_columns + first;
            p.b = product->b + column * product->k + first * p.n;
            p.accumulate = product->accumulate || first > 0;
            p.finish = first + p.k == product->k ? nn_finish_from(product->finish, column) : (nn_finish){0};
            kernels->multiply(&p);
        }
    }
}
