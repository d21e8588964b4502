/* Depthwise sums of int8. */

enum { WORD_BITS = 32 };
#define WORD_OPERANDS nn_operands_per_word(INT8_FORM)

INLINE void zip_vector(float *words, const uint8_t *top, size_t row_step, size_t rows, size_t count)
{
    vu zipped = {0};

    NN_UNROLL
    for (size_t y = 0; y < rows; y++)
        zipped |= load_bytes(top + y * row_step, count) << (uint32_t)(y * (WORD_BITS / WORD_OPERANDS));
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

/* NOLINTNEXTLINE(misc-redundant-expression): INT8_FORM differs between the back ends */
enum { TAPS_OF_3X3 = INT8_FORM == NN_SHORT_PAIRS ? 6 : 3 };

/* One vector of channels along a line. A 3x3 window's weights stay in registers. */
INLINE void sum_taps(const nn_word_taps *t, bool is_3x3, const nn_requantization *r, const float *words,
                     size_t channel, size_t n)
{
    const size_t weight_row = (t->channels + LANES - 1) / LANES * LANES,
                 taps = is_3x3 ? TAPS_OF_3X3 : t->taps;
    const channel_figures figures = figures_at(r, channel, n);
    vu weights[TAPS_OF_3X3];
    size_t offsets[TAPS_OF_3X3];

    for (size_t tap = 0; is_3x3 && tap < taps; tap++) {
        weights[tap] = load_words(t->weights + tap * weight_row + channel, LANES);
        offsets[tap] = t->tap_offsets[tap];
    }
    words += channel;
    for (size_t pixel = 0; pixel < t->pixels; pixel++, words += t->pixel_step) {
        vu sum = {0};
        for (size_t tap = 0; tap < taps; tap++)
            sum =
                dot_int8(sum, load_words(words + (is_3x3 ? offsets[tap] : t->tap_offsets[tap]), LANES),
                         is_3x3 ? weights[tap] : load_words(t->weights + tap * weight_row + channel, LANES));
        requantize_vector(r, figures, sum, pixel * t->channels + channel, n);
    }
}

static void depthwise(const nn_word_taps *taps, const nn_requantization *requantization, const float *words)
{
    const nn_word_taps t = *taps; /* copies, which the stores cannot alias */
    const nn_requantization r = *requantization;

    if (t.taps == TAPS_OF_3X3)
        EACH_VECTOR(t.channels, sum_taps(&t, true, &r, words, at, n));
    else
        EACH_VECTOR(t.channels, sum_taps(&t, false, &r, words, at, n));
}
