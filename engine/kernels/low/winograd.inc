/* The transforms of Winograd's F(2x2, 3x3) on whole numbers. */

typedef int16_t vs __attribute__((vector_size(sizeof(vu))));

/* `count` words of each pixel of one tile. */
INLINE void transform_words(float *planes, size_t plane, const float *tile, size_t row, size_t pixel,
                            size_t count)
{
    vs d[4][4];

    NN_UNROLL
    for (size_t x = 0; x < 4; x++) {
        vs column[4];
        NN_UNROLL
        for (size_t y = 0; y < 4; y++)
            column[y] = (vs)load_words(tile + y * row + x * pixel, count);
        d[0][x] = column[0] - column[2];
        d[1][x] = column[1] + column[2];
        d[2][x] = column[2] - column[1];
        d[3][x] = column[1] - column[3];
    }
    NN_UNROLL
    for (size_t y = 0; y < 4; y++, planes += 4 * plane) {
        store_words(planes, (vu)(d[y][0] - d[y][2]), count);
        store_words(planes + plane, (vu)(d[y][1] + d[y][2]), count);
        store_words(planes + 2 * plane, (vu)(d[y][2] - d[y][1]), count);
        store_words(planes + 3 * plane, (vu)(d[y][1] - d[y][3]), count);
    }
}

static void tiles_to_planes(nn_planes planes, const float *image, const size_t *offsets, size_t tiles,
                            size_t row)
{
    const size_t words = planes.words;

    for (size_t i = 0; i < tiles; i++) {
        float *to = planes.values + i * words;
        const float *tile = image + offsets[i];
        size_t at = 0;
        for (; at + LANES <= words; at += LANES)
            transform_words(to + at, planes.stride, tile + at, row, words, LANES);
        if (at < words)
            transform_words(to + at, planes.stride, tile + at, row, words, (words - at) % LANES);
    }
}

INLINE vu quarter(vu sums)
{
    return (vu)((vi)sums >> 2);
}

/* `count` sums of each pixel of one tile. The steps on the way may wrap, as long as the result does not. */
INLINE void restore_sums(float *tile, size_t row, size_t pixel, bool is_whole, const float *planes,
                         size_t plane, size_t count)
{
    vu s[2][4];

    NN_UNROLL
    for (size_t x = 0; x < 4; x++) {
        vu column[4];
        NN_UNROLL
        for (size_t y = 0; y < 4; y++)
            column[y] = load_words(planes + (4 * y + x) * plane, count);
        s[0][x] = column[0] + column[1] + column[2];
        s[1][x] = column[1] - column[2] - column[3];
    }
    NN_UNROLL
    for (size_t y = 0; y < 2; y++, tile += row) {
        store_words(tile, quarter(s[y][0] + s[y][1] + s[y][2]), count);
        if (is_whole)
            store_words(tile + pixel, quarter(s[y][1] - s[y][2] - s[y][3]), count);
    }
}

static void planes_to_sums(int32_t *sums, nn_planes planes, size_t width)
{
    const size_t words = planes.words, row = width * words;

    for (size_t x = 0; x < width; x += 2) {
        float *tile = (float *)sums + x * words;
        const float *from = planes.values + x / 2 * words;
        size_t at = 0;
        for (; at + LANES <= words; at += LANES)
            restore_sums(tile + at, row, words, x + 1 < width, from + at, planes.stride, LANES);
        if (at < words)
            restore_sums(tile + at, row, words, x + 1 < width, from + at, planes.stride,
                         (words - at) % LANES);
    }
}
