/* GEMM in every layout against three plain loops, at sizes below, at and past each back end's tile. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/core/util.h"
#include "engine/ops/gemm.h"
#include "tests/support/check.h"

enum { THREADS = 3, GAP = 3 /* floats between rows, which a product must leave alone */ };

typedef struct {
    size_t rows, columns, stride, panel, size;
    nn_layout layout;
    float *values;
} matrix;

static size_t in_panels(size_t height, size_t width, size_t panel, size_t row, size_t column)
{
    const size_t first = column / panel * panel;
    return first * height + row * nn_min(panel, width - first) + column - first;
}

static float *cell(const matrix *m, size_t row, size_t column)
{
    switch (m->layout) {
    case NN_ROW_MAJOR:
        return m->values + row * m->stride + column;
    case NN_TRANSPOSED:
        return m->values + column * m->stride + row;
    case NN_PANELS:
        return m->values + in_panels(m->rows, m->columns, m->panel, row, column);
    default:
        return m->values + in_panels(m->columns, m->rows, m->panel, column, row);
    }
}

/* Whatever is not a cell is NaN, so that reading it into a result shows. */
static matrix random_matrix(test_rng *rng, size_t rows, size_t columns, nn_layout layout, size_t panel)
{
    matrix m = {rows, columns, (layout == NN_TRANSPOSED ? rows : columns) + GAP, panel, 0, layout, NULL};

    m.size = (rows + GAP) * (columns + GAP) + NN_SLACK / sizeof(float);
    m.values = check_alloc(m.size, sizeof(float));
    for (size_t i = 0; i < m.size; i++)
        m.values[i] = NAN;
    for (size_t i = 0; i < rows * columns; i++)
        *cell(&m, i / columns, i % columns) = rng_float(rng, -1, 1);
    return m;
}

static float *plain_product(const matrix *a, const matrix *b, const matrix *c, bool accumulate)
{
    float *want = check_alloc(c->rows * c->columns, sizeof *want);

    for (size_t i = 0; i < c->rows; i++) {
        for (size_t j = 0; j < c->columns; j++) {
            double sum = accumulate ? *cell(c, i, j) : 0;
            for (size_t k = 0; k < a->columns; k++)
                sum += (double)*cell(a, i, k) * *cell(b, k, j);
            want[i * c->columns + j] = (float)sum;
        }
    }
    return want;
}

static void check_product(nn_runtime *runtime, test_rng *rng, nn_gemm g)
{
    const nn_kernels *kernels = nn_runtime_kernels(runtime);
    const matrix a = random_matrix(rng, g.m, g.k, g.a_layout, kernels->panel);
    const matrix b = random_matrix(rng, g.k, g.n, g.b_layout, kernels->panel);
    const matrix c = random_matrix(rng, g.m, g.n, g.c_layout, kernels->panel);
    float *want = plain_product(&a, &b, &c, g.accumulate);
    char *scratch = check_alloc(THREADS, nn_gemm_scratch_bytes(kernels));
    size_t written = 0;

    g.a = a.values, g.b = b.values, g.c = c.values;
    g.a_stride = a.stride, g.b_stride = b.stride, g.c_stride = c.stride;
    nn_gemm_run(runtime, &g, scratch, nn_gemm_scratch_bytes(kernels));
    for (size_t i = 0; i < g.m * g.n; i++)
        if (!is_close(*cell(&c, i / g.n, i % g.n), want[i], 1e-4))
            check_fail("%s, %zu x %zu x %zu, layouts %d %d %d: cell %zu is wrong", kernels->name, g.m, g.n,
                       g.k, g.a_layout, g.b_layout, g.c_layout, i);
    for (size_t i = 0; i < c.size; i++)
        written += !isnan(c.values[i]);
    assert_int_equal(written, g.m * g.n);
    free(a.values), free(b.values), free(c.values), free(want), free(scratch);
}

static void check_every_layout(nn_runtime *runtime, test_rng *rng, size_t m, size_t n, size_t k)
{
    for (nn_layout a = NN_ROW_MAJOR; a <= NN_TRANSPOSED; a++)
        for (nn_layout b = NN_ROW_MAJOR; b <= NN_PANELS_TRANSPOSED; b++)
            check_product(runtime, rng,
                          (nn_gemm){.m = m,
                                    .n = n,
                                    .k = k,
                                    .a_layout = a,
                                    .b_layout = b,
                                    .c_layout = rng_int(rng, 0, 1) ? NN_PANELS : NN_ROW_MAJOR,
                                    .accumulate = rng_int(rng, 0, 1)});
}

static void on_every_backend(void (*sweep)(nn_runtime *, test_rng *))
{
    for (size_t i = 0; nn_backend_name(i); i++) {
        nn_runtime *runtime;
        nn_error error;
        assert_int_equal(nn_runtime_new(&runtime, THREADS, nn_backend_name(i), &error), NN_OK);
        sweep(runtime, &(test_rng){i});
        nn_runtime_free(runtime);
    }
}

static void sweep_tiles(nn_runtime *runtime, test_rng *rng)
{
    const nn_kernels *kernels = nn_runtime_kernels(runtime);

    for (size_t m = 1; m <= 17; m++)
        for (size_t edge = kernels->lanes; edge <= kernels->panel + kernels->lanes; edge += kernels->lanes)
            for (size_t n = edge - 1; n <= edge + 1; n++)
                check_every_layout(runtime, rng, m, n, (size_t)rng_int(rng, 1, 19));
}

static void sweep_blocks(nn_runtime *runtime, test_rng *rng)
{
    static const size_t sizes[][3] = {{1, 1, 1},    {1, 131, 1031}, {7, 1, 511},  {13, 67, 512},
                                      {5, 33, 513}, {97, 70, 65},   {3, 192, 90}, {80, 5, 1025}};

    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        check_every_layout(runtime, rng, sizes[i][0], sizes[i][1], sizes[i][2]);
    for (nn_layout a = NN_ROW_MAJOR; a <= NN_TRANSPOSED; a++) /* so tall that A is copied in blocks */
        check_product(
            runtime, rng,
            (nn_gemm){.m = 2200, .n = 2 * nn_runtime_kernels(runtime)->panel + 1, .k = 259, .a_layout = a});
}

static void every_edge_of_the_tile(void **state)
{
    (void)state;
    on_every_backend(sweep_tiles);
}

static void blocks_and_parts(void **state)
{
    (void)state;
    on_every_backend(sweep_blocks);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_edge_of_the_tile),
                                       cmocka_unit_test(blocks_and_parts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
