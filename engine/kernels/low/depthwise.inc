/* Depthwise sums of int8. They follow product.inc, whose loads they use. */

enum { WORD_BITS = 32 };
#define WORD_OPERANDS nn_operands_per_word(INT8_FORM)

INLINE void zip_vector(float *words, const uint8_t *top, size_t row_step, size_t rows, size_t count)
{
    vu zipped = {0};

    NN_UNROLL
    for (size_t y = 0; y < rows; y++) {
        uint8_t few[LANES] = {0};
        const uint8_t *row = count < LANES ? memcpy(few, top + y * row_step, count) : top + y * row_step;
        zipped |= widen_bytes(row) << (uint32_t)(y * (WORD_BITS / WORD_OPERANDS));
    }
    store_words(words, INT8_FORM == NN_SIGNED_QUADS ? zipped ^ 0x80808080U : zipped, count);
}

INLINE void zip_so_many(float *words, const uint8_t *top, size_t row_step, size_t rows, size_t count)
{
    EACH_VECTOR(count, zip_vector(words + at, top + at, row_step, rows, n));
}

static void zip_rows(float *words, const uint8_t *top, size_t row_step, size_t rows, size_t count)
{
    if (rows == 1)
        zip_so_many(words, top, row_step, 1, count);
    else if (rows == 2 || WORD_OPERANDS == 2)
        zip_so_many(words, top, row_step, 2, count);
    else if (rows == 3)
        zip_so_many(words, top, row_step, 3, count);
    else
        zip_so_many(words, top, row_step, 4, count);
}

/* One vector of channels along a line. Where `taps` is a constant, the weights stay in registers. */
INLINE void sum_taps(const nn_word_taps *t, size_t taps, float *restrict sums, const float *restrict words,
                     const float *restrict weights)
{
    const size_t *restrict offsets = t->tap_offsets;
    const size_t channels = t->channels, weight_row = (channels + LANES - 1) / LANES * LANES;
    const size_t pixel_step = t->pixel_step;

    for (size_t left = t->pixels; left > 0; left--, sums += channels, words += pixel_step) {
        vu sum = {0};
        NN_UNROLL
        for (size_t tap = 0; tap < taps; tap++)
            sum = dot_int8(sum, load_words(words + offsets[tap], LANES),
                           load_words(weights + tap * weight_row, LANES));
        store_words(sums, sum, LANES);
    }
}

/* The last channels go first, so that what their vector writes past a pixel is overwritten. */
static void depthwise(const nn_word_taps *t, int32_t *sums, const float *words)
{
    const size_t taps_of_3x3 = WORD_OPERANDS == 2 ? 6 : 3;

    for (size_t vector = (t->channels + LANES - 1) / LANES; vector-- > 0;) {
        const size_t at = vector * LANES;
        if (t->taps == taps_of_3x3)
            sum_taps(t, taps_of_3x3, (float *)sums + at, words + at, t->weights + at);
        else
            sum_taps(t, t->taps, (float *)sums + at, words + at, t->weights + at);
    }
}
