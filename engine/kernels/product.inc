/* The matrix product, on a tile of C held in registers; and the transpose that packs its operands. */

enum { WIDE_TILE_ROWS = 6, NARROW_TILE_ROWS = 8 }; /* each row of A takes an address register */
enum { LONG_TILE = 128 };                          /* deep enough to hide the wait for its own part of C */

INLINE void store_tile(const nn_product *p, vf sums[][TILE_VECTORS], size_t first, int rows, int vectors,
                       size_t last, bool finishes)
{
    float *const c = p->c; /* copies, which the stores cannot alias */
    const size_t *const c_rows = p->c_rows, c_stride = p->c_stride;
    const bool accumulate = p->accumulate;
    const nn_finish finish = p->finish;

    NN_UNROLL
    for (int i = 0; i < rows; i++) {
        float *row = c + (c_rows ? c_rows[first + i] : (first + i) * c_stride);
        NN_UNROLL
        for (int j = 0; j < vectors; j++) {
            const size_t n = j + 1 < vectors ? LANES : last, at = (size_t)j * LANES;
            const vf sum = accumulate ? sums[i][j] + v_load(row + at, n) : sums[i][j];
            v_store(row + at, finishes ? finished(&finish, sum, row + at, at, n) : sum, n);
        }
    }
}

/* `rows` and `vectors` are constants. `last` is how many lanes of the last vector belong to C. */
INLINE void multiply_tile(const nn_product *p, size_t first, int rows, int vectors, size_t last)
{
    vf sums[NARROW_TILE_ROWS][TILE_VECTORS];
    const float *a[NARROW_TILE_ROWS], *b = p->b;
    const size_t b_stride = p->b_stride, *column = p->a_columns, *end = column + p->k;

    look_ahead(p->ahead, (size_t)(rows * vectors) * p->k);
    NN_UNROLL
    for (int i = 0; i < rows; i++) {
        a[i] = p->a + (p->a_rows ? p->a_rows[first + i] : (first + i) * p->a_stride);
        OPAQUE(a[i]);
        NN_UNROLL
        for (int j = 0; j < vectors; j++)
            sums[i][j] = ZERO;
    }
    for (int i = 0; p->k >= LONG_TILE && !p->c_rows && i < rows; i++)
        for (int j = 0; j < vectors * LANES; j += 16)
            __builtin_prefetch(p->c + (first + i) * p->c_stride + j, 1);
    NN_UNROLL_TWICE
    for (; column < end; column++) {
        const size_t offset = *column;
        vf row[TILE_VECTORS];
        NN_UNROLL
        for (int j = 0; j < vectors; j++)
            row[j] = v_load(b + j * LANES, LANES);
        NN_UNROLL
        for (int i = 0; i < rows; i++) {
            const vf value = v_set(a[i][offset]);
            NN_UNROLL
            for (int j = 0; j < vectors; j++)
                sums[i][j] = v_fma(value, row[j], sums[i][j]);
        }
        b += b_stride;
    }

    if (p->finish.scale)
        store_tile(p, sums, first, rows, vectors, last, true);
    else
        store_tile(p, sums, first, rows, vectors, last, false);
}

INLINE void multiply_rows(const nn_product *p, int vectors)
{
    const int rows = vectors == TILE_VECTORS ? WIDE_TILE_ROWS : NARROW_TILE_ROWS;
    const size_t last = p->n - (size_t)(vectors - 1) * LANES, m = p->m;
    size_t i = 0;

    /* Two tiles of four rows run at full speed, where one of six and one of two would not. */
    for (; i + rows <= m && (rows == NARROW_TILE_ROWS || m - i != 8); i += rows)
        multiply_tile(p, i, rows, vectors, last);
    for (; i + 4 <= m; i += 4)
        multiply_tile(p, i, 4, vectors, last);
    for (; i + 2 <= m; i += 2)
        multiply_tile(p, i, 2, vectors, last);
    if (i < m)
        multiply_tile(p, i, 1, vectors, last);
}

static void multiply(const nn_product *product)
{
    switch ((product->n + LANES - 1) / LANES) {
    case 1:
        multiply_rows(product, 1);
        break;
#if TILE_VECTORS == 4
    case 2:
        multiply_rows(product, 2);
        break;
    case 3:
        multiply_rows(product, 3);
        break;
#endif
    default:
        multiply_rows(product, TILE_VECTORS);
    }
}

/* Up to LANES by LANES values. Interleaving the two halves, log2(LANES) times over, is a transpose. */
INLINE void transpose_block(float *to, size_t to_stride, const float *from, size_t from_stride, size_t rows,
                            size_t columns)
{
    vf block[LANES], zipped[LANES];

    NN_UNROLL
    for (size_t i = 0; i < LANES; i++)
        block[i] = i < rows ? v_load(from + i * from_stride, columns) : ZERO;
    NN_UNROLL
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        NN_UNROLL
        for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = v_zip_low(block[i], block[i + LANES / 2]);
            zipped[2 * i + 1] = v_zip_high(block[i], block[i + LANES / 2]);
        }
        NN_UNROLL
        for (int i = 0; i < LANES; i++)
            block[i] = zipped[i];
    }
    NN_UNROLL
    for (size_t i = 0; i < LANES; i++)
        if (i < columns)
            v_store(to + i * to_stride, block[i], rows);
}

/* The colours of a picture would leave most of a block empty. Compilers make a few shuffles of this. */
static void interleave_three(float *restrict to, const float *restrict from, size_t from_stride,
                             size_t columns)
{
    for (size_t j = 0; j < columns; j++) {
        to[3 * j] = from[j];
        to[3 * j + 1] = from[from_stride + j];
        to[3 * j + 2] = from[2 * from_stride + j];
    }
}

static void transpose(float *to, size_t to_stride, const float *from, size_t from_stride, size_t rows,
                      size_t columns)
{
    if (rows == 3 && to_stride == 3) {
        interleave_three(to, from, from_stride, columns);
        return;
    }
    for (size_t i = 0; i < rows; i += LANES) {
        for (size_t j = 0; j < columns; j += LANES) {
            float *target = to + j * to_stride + i;
            const float *source = from + i * from_stride + j;
            if (i + LANES <= rows && j + LANES <= columns)
                transpose_block(target, to_stride, source, from_stride, LANES, LANES);
            else
                transpose_block(target, to_stride, source, from_stride, rows - i, columns - j);
        }
    }
}
