/* The matrix product on words, with a tile of sums in registers. Its includer defines MULTIPLIER, the name of
 * the table to make, its FORM, and DOT(sums, a, b). It may be included again with others. */

#ifndef JOIN
#define JOINED(a, b) a##b
#define JOIN(a, b) JOINED(a, b)
#define OWN(name) JOIN(MULTIPLIER, _##name)
enum { TILE_ROWS = 6 };

/* These two take the first `count` words, or all. AVX2's masks are slower than a copy on some CPUs. */
#ifdef HAS_AVX512_MASKS
INLINE vu load_words(const float *from, size_t count)
{
    return (vu)_mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
}

INLINE void store_words(float *to, vu words, size_t count)
{
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), (vf)words);
}
#else
INLINE vu load_words(const float *from, size_t count)
{
    vu words = {0};

    if (count < LANES)
        memcpy(&words, from, count * sizeof *from);
    else
        memcpy(&words, from, sizeof words);
    return words;
}

INLINE void store_words(float *to, vu words, size_t count)
{
    if (count < LANES)
        memcpy(to, &words, count * sizeof *to);
    else
        memcpy(to, &words, sizeof words);
}
#endif

INLINE vu spread_word(const float *from)
{
    uint32_t word;

    memcpy(&word, from, sizeof word);
    return (vu){0} + word;
}

INLINE float *row_of_c(const nn_product *p, size_t row)
{
    return p->c + (p->c_rows ? p->c_rows[row] : row * p->c_stride);
}
#endif

/* `rows` and `vectors` are constants, and so is `last` if it is LANES. */
INLINE void OWN(tile)(const nn_product *p, size_t first, int rows, int vectors, size_t last)
{
    vu sums[TILE_ROWS][TILE_VECTORS];
    const float *a[TILE_ROWS], *b = p->b;
    const size_t *column = p->a_columns, *end = column + p->k;
    const size_t b_stride = p->b_stride ? p->b_stride : (size_t)vectors * LANES;

    look_ahead(p->ahead, (size_t)(rows * vectors) * p->k);
    NN_UNROLL
    for (int i = 0; i < rows; i++) {
        a[i] = p->a + (p->a_rows ? p->a_rows[first + i] : (first + i) * p->a_stride);
        NN_UNROLL
        for (int j = 0; j < vectors; j++)
            sums[i][j] = p->accumulate
                             ? load_words(row_of_c(p, first + i) + j * LANES, j + 1 < vectors ? LANES : last)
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
    NN_UNROLL
    for (int i = 0; i < rows; i++) {
        float *const c = row_of_c(p, first + i);
        NN_UNROLL
        for (int j = 0; j < vectors; j++)
            store_words(c + j * LANES, sums[i][j], j + 1 < vectors ? LANES : last);
    }
}

INLINE void OWN(rows)(const nn_product *p, int vectors)
{
    const size_t last = p->n - (size_t)(vectors - 1) * LANES;
    size_t i = 0;

    for (; last == LANES && i + TILE_ROWS <= p->m; i += TILE_ROWS)
        OWN(tile)(p, i, TILE_ROWS, vectors, LANES);
    /* With one vector, half as many sums would wait on each other. */
    for (; vectors == 1 && i + TILE_ROWS <= p->m; i += TILE_ROWS)
        OWN(tile)(p, i, TILE_ROWS, 1, last);
    for (; i + TILE_ROWS / 2 <= p->m; i += TILE_ROWS / 2)
        OWN(tile)(p, i, TILE_ROWS / 2, vectors, last);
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
