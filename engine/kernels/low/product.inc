/* The matrix product on words, with a tile of sums in registers. Its includer defines MULTIPLIER, the name of
 * the table to make, its FORM, DOT(sums, a, b), and STORE_TILE with the arguments of store_tile. It may be
 * included again with others. */

#ifndef JOIN
#define JOINED(a, b) a##b
#define JOIN(a, b) JOINED(a, b)
#define OWN(name) JOIN(MULTIPLIER, _##name)
enum { WIDE_TILE_ROWS = 6, NARROW_TILE_ROWS = 8 }; /* each row of A takes an address register */

INLINE size_t row_of_c(const nn_product *p, size_t row)
{
    return p->c_rows ? p->c_rows[row] : row * p->c_stride;
}

/* Runs `statement` on each `sum` of a tile, which has `n` lanes from column `at`, and lies at `index` in C.
 */
#define EACH_SUM(statement)                                                                                  \
    NN_UNROLL                                                                                                \
    for (int i = 0; i < rows; i++) {                                                                         \
        const size_t row = row_of_c(&p, first + i);                                                          \
        NN_UNROLL                                                                                            \
        for (int j = 0; j < vectors; j++) {                                                                  \
            const size_t n = j + 1 < vectors ? LANES : last, at = (size_t)j * LANES, index = row + at;       \
            const vu sum = sums[i][j];                                                                       \
            statement;                                                                                       \
        }                                                                                                    \
    }

INLINE void store_tile(const nn_product *product, vu sums[][TILE_VECTORS], size_t first, int rows,
                       int vectors, size_t last)
{
    const nn_product p = *product; /* a copy, which the stores cannot alias */
    EACH_SUM(store_words(p.c + index, sum, n))
}

INLINE void finish_tile(const nn_product *product, vu sums[][TILE_VECTORS], size_t first, int rows,
                        int vectors, size_t last)
{
    const nn_product p = *product;

    if (!p.finish.scale)
        store_tile(product, sums, first, rows, vectors, last);
    else
        EACH_SUM(store_words(p.c + index, (vu)finished(&p.finish, (vf)sum, p.c + index, at, n), n))
}

#ifdef INT8_FORM
INLINE void requantize_tile(const nn_product *product, vu sums[][TILE_VECTORS], size_t first, int rows,
                            int vectors, size_t last)
{
    const nn_product p = *product;

    if (!p.requantization) {
        store_tile(product, sums, first, rows, vectors, last);
        return;
    }
    const nn_requantization r = *p.requantization;
    NN_UNROLL
    for (int j = 0; j < vectors; j++) {
        const size_t n = j + 1 < vectors ? LANES : last, at = (size_t)j * LANES;
        const channel_figures figures = figures_at(&r, at, n);
        NN_UNROLL
        for (int i = 0; i < rows; i++)
            requantize_vector(&r, figures, sums[i][j], (first + i) * p.c_stride + at, n);
    }
}
#endif
#endif

/* `rows` and `vectors` are constants, and so is `last` if it is LANES. */
INLINE void OWN(tile)(const nn_product *p, size_t first, int rows, int vectors, size_t last)
{
    vu sums[NARROW_TILE_ROWS][TILE_VECTORS];
    const float *a[NARROW_TILE_ROWS], *b = p->b;
    const size_t *column = p->a_columns, *end = column + p->k;
    const size_t b_stride = p->b_stride ? p->b_stride : (size_t)vectors * LANES;

    /* The same memory must arrive in fewer cycles than under floats. */
    look_ahead(p->ahead, (size_t)(rows * vectors) * p->k * nn_operands_per_word(FORM));
    NN_UNROLL
    for (int i = 0; i < rows; i++) {
        a[i] = p->a + (p->a_rows ? p->a_rows[first + i] : (first + i) * p->a_stride);
        OPAQUE(a[i]);
        NN_UNROLL
        for (int j = 0; j < vectors; j++)
            sums[i][j] = p->accumulate ? load_words(p->c + row_of_c(p, first + i) + j * LANES,
                                                    j + 1 < vectors ? LANES : last)
                                       : (vu){0};
    }
    for (; column < end; column++, b += b_stride) {
        const size_t offset = *column;
        vu row[TILE_VECTORS];
        NN_UNROLL
        for (int j = 0; j < vectors; j++)
            row[j] = load_words(b + j * LANES, LANES);
        NN_UNROLL
        for (int i = 0; i < rows; i++) {
            const vu word = spread_word(a[i] + offset);
            NN_UNROLL
            for (int j = 0; j < vectors; j++)
                sums[i][j] = DOT(sums[i][j], word, row[j]);
        }
    }
    STORE_TILE(p, sums, first, rows, vectors, last);
}

INLINE void OWN(rows)(const nn_product *p, int vectors)
{
    const int rows = vectors == TILE_VECTORS ? WIDE_TILE_ROWS : NARROW_TILE_ROWS;
    const size_t last = p->n - (size_t)(vectors - 1) * LANES;
    size_t i = 0;

    for (; last == LANES && i + rows <= p->m; i += rows)
        OWN(tile)(p, i, rows, vectors, LANES);
    /* With one vector, half as many sums would wait on each other. */
    for (; vectors == 1 && i + rows <= p->m; i += rows)
        OWN(tile)(p, i, rows, 1, last);
    for (; i + rows / 2 <= p->m; i += rows / 2)
        OWN(tile)(p, i, rows / 2, vectors, last);
    for (; i < p->m; i++)
        OWN(tile)(p, i, 1, vectors, last);
}

static void OWN(multiply)(const nn_product *product)
{
    switch ((product->n + LANES - 1) / LANES) {
    case 1:
        OWN(rows)(product, 1);
        break;
#if TILE_VECTORS == 4
    case 2:
        OWN(rows)(product, 2);
        break;
    case 3:
        OWN(rows)(product, 3);
        break;
#endif
    default:
        OWN(rows)(product, TILE_VECTORS);
    }
}

static const nn_multiplier MULTIPLIER = {FORM, LANES, TILE_VECTORS *LANES, OWN(multiply)};

#undef MULTIPLIER
#undef FORM
#undef DOT
#undef STORE_TILE
