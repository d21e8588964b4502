#include "engine/ops/gemm.h"

#include <string.h>

#include "engine/core/util.h"

enum {
    DEPTH = 512,    /* rows of a panel of B that stay in the second-level cache; a multiple of every panel */
    ROW_GRAIN = 24, /* a multiple of every tile's rows */
    MANY_PANELS = 16, /* for each part: enough that one more or less hardly shows */
};

typedef struct {
    const nn_kernels *kernels;
    const nn_gemm *gemm;
    char *scratch;
    size_t scratch_stride;
} job;

typedef struct {
    size_t *a_columns;
    float *panel;
} workspace;

static workspace carve_workspace(const nn_kernels *kernels, nn_carver *carver)
{
    workspace w;

    w.a_columns = nn_carve(carver, DEPTH, sizeof *w.a_columns);
    w.panel = nn_carve_floats(carver, DEPTH * kernels->panel);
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

/* Those rows and columns of B as one panel, copied to `panel` unless B is kept so. */
static const float *panel_of_b(const job *j, float *panel, nn_range rows, nn_range columns)
{
    const nn_gemm *g = j->gemm;
    const size_t width = columns.end - columns.first, depth = rows.end - rows.first;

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
        for (size_t i = 0; i < depth; i++)
            memcpy(panel + i * width, g->b + (rows.first + i) * g->b_stride + columns.first,
                   width * sizeof *panel);
        break;
    }
    return panel;
}

/* The block of weights after one that ends at that row, in the order in which they are used. */
static nn_lookahead weights_after(const job *j, size_t row, nn_range columns)
{
    const nn_gemm *g = j->gemm;
    const size_t panel = j->kernels->panel, column = row < g->k ? columns.first : columns.end;
    const size_t first = row < g->k ? row : 0, end = nn_min(first + DEPTH, g->k),
                 width = nn_min(panel, g->n - column);
    nn_lookahead ahead = {0};

    if (g->b_layout == NN_PANELS)
        nn_look_ahead_at(&ahead, g->b + column * g->k + first * width, (end - first) * width);
    for (size_t i = first; g->b_layout == NN_PANELS_TRANSPOSED && i < end; i += panel) {
        const size_t stride = nn_min(panel, g->k - i);
        nn_look_ahead_at(&ahead, g->b + i * g->n + column * stride, width * stride);
    }
    return ahead;
}

static void multiply_block(const job *j, const workspace *w, nn_range rows, nn_range columns)
{
    const nn_gemm *g = j->gemm;
    const size_t row_step = g->a_layout == NN_TRANSPOSED ? 1 : g->a_stride;
    const size_t column_step = g->a_layout == NN_TRANSPOSED ? g->a_stride : 1;
    nn_product p = {.m = rows.end - rows.first, .n = columns.end - columns.first, .a_stride = row_step};

    nn_lookahead ahead;

    p.ahead = &ahead;
    p.a_columns = w->a_columns;
    p.b_stride = p.n;
    p.c_stride = g->c_layout == NN_PANELS ? p.n : g->c_stride;
    p.c = g->c + rows.first * p.c_stride + columns.first * (g->c_layout == NN_PANELS ? g->m : 1);
    for (size_t first = 0; first < g->k; first += DEPTH) {
        p.k = nn_min(DEPTH, g->k - first);
        p.a = g->a + rows.first * row_step + first * column_step;
        p.b = panel_of_b(j, w->panel, (nn_range){first, first + p.k}, columns);
        p.accumulate = g->accumulate || first > 0;
        ahead = weights_after(j, first + p.k, columns);
        if (g->c_layout == NN_PANELS && columns.end < g->n) /* a gradient, which is as cold as weights are */
            nn_look_ahead_at(&ahead, p.c + g->m * p.n, p.m * nn_min(p.n, g->n - columns.end));
        j->kernels->multiply(&p);
    }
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
    for (size_t i = 0; i < nn_min(DEPTH, g->k); i++)
        w.a_columns[i] = g->a_layout == NN_TRANSPOSED ? i * g->a_stride : i;
    for (size_t i = panels.first; i < panels.end && rows.first < rows.end; i++)
        multiply_block(j, &w, rows, (nn_range){i * panel, nn_min(g->n, (i + 1) * panel)});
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
    const size_t blocks = nn_divide_up(product->k, 2 * DEPTH), depth = nn_divide_up(product->k, blocks);
    nn_product p = *product;

    for (size_t column = 0; column < product->n; column += kernels->panel) {
        p.n = p.b_stride = nn_min(kernels->panel, product->n - column);
        p.c = product->c + column;
        for (size_t first = 0; first < product->k; first += depth) {
            p.k = nn_min(depth, product->k - first);
            p.a_columns = product->a_columns + first;
            p.b = product->b + column * product->k + first * p.n;
            p.accumulate = product->accumulate || first > 0;
            kernels->multiply(&p);
        }
    }
}
