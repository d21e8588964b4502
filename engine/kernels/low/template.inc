/* Every low-precision kernel, for a file that has defined dot_int8 on its INT8_FORM, load_bytes and
 * store_bytes. Those in this file are plain loops, which the compiler vectorises for that file's instruction
 * set. */

#ifdef __clang__
#pragma STDC FP_CONTRACT OFF /* gcc fuses nothing under -std=c11 */
#endif

#include "engine/kernels/low/words.inc"

#include "engine/kernels/low/requantize.inc"

INLINE vu dot_floats(vu sums, vu a, vu b)
{
    return (vu)v_fma((vf)a, (vf)b, (vf)sums);
}

#define MULTIPLIER int8
#define FORM INT8_FORM
#define DOT dot_int8
#define STORE_TILE requantize_tile
#include "engine/kernels/low/product.inc"

#define MULTIPLIER floats
#define FORM NN_FLOATS
#define DOT dot_floats
#define STORE_TILE finish_tile
#include "engine/kernels/low/product.inc"

#include "engine/kernels/low/depthwise.inc"
#include "engine/kernels/low/winograd.inc"

/* ---- Conversions ---- */

INLINE uint32_t bits_of(float value)
{
    uint32_t bits;

    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* NaN becomes 0. */
static void quantize(uint8_t *q, const float *x, size_t count, nn_quantization quantization)
{
    const float inverse = 1 / quantization.scale, zero = (float)quantization.zero;

    EACH_VECTOR(count, {
        const vf value = bounded((vf)load_words(x + at, n) * inverse, -zero, 255 - zero);
        store_bytes(q + at, nearest_bytes(value, zero), n);
    });
}

static void bytes_to_operands(void *restrict operands, const uint8_t *restrict q, size_t count,
                              nn_operands form, int zero)
{
    if (form == NN_UNSIGNED_QUADS)
        memcpy(operands, q, count);
    for (size_t i = 0; form == NN_SIGNED_QUADS && i < count; i++)
        ((uint8_t *)operands)[i] = q[i] ^ 0x80U;
    for (size_t i = 0; form == NN_SHORT_PAIRS && i < count; i++)
        memcpy((int16_t *)operands + i, &(int16_t){(int16_t)(q[i] - zero)}, sizeof(int16_t));
}

/* To the nearest even. Infinity and NaN stay so, or divergence would be hidden. */
INLINE uint32_t bf16_of(float value)
{
    const uint32_t bits = bits_of(value);
    return (bits & 0x7fffffffU) > 0x7f800000U ? 0x7fc0U : (bits + 0x7fffU + (bits >> 16 & 1)) >> 16;
}

static void floats_to_bf16(void *restrict operands, const float *restrict x, size_t count, nn_operands form)
{
    for (size_t i = 0; form == NN_BF16_PAIRS && i < count; i++)
        memcpy((uint16_t *)operands + i, &(uint16_t){(uint16_t)bf16_of(x[i])}, sizeof(uint16_t));
    for (size_t i = 0; form == NN_FLOATS && i < count; i++)
        memcpy((uint32_t *)operands + i, &(uint32_t){bf16_of(x[i]) << 16}, sizeof(uint32_t));
}

static void zip_to_bf16(float *restrict words, const float *restrict first, const float *restrict second,
                        size_t count, nn_operands form)
{
    if (form == NN_FLOATS)
        floats_to_bf16(words, first, count, form);
    else
        for (size_t i = 0; i < count; i++)
            memcpy(words + i, &(uint32_t){bf16_of(first[i]) | (second ? bf16_of(second[i]) << 16 : 0)},
                   sizeof *words);
}

/* ---- Pools ---- */

enum { POOL_CHANNELS = 16 }; /* at a time, so that their results stay in registers */

/* Runs `statement` on each `pixel` under the window of a column, from channel `at`. */
#define EACH_PIXEL(line, column, statement)                                                                  \
    for (int row = 0, left = (column) * (line)->stride - (line)->padding; row < (line)->rows; row++)         \
        for (int x = left < 0 ? 0 : left; x < left + (line)->size && x < (line)->width; x++) {               \
            const uint8_t *pixel = image + ((size_t)row * (line)->width + x) * (line)->channels;             \
            statement;                                                                                       \
        }

typedef uint8_t pool_bytes __attribute__((vector_size(POOL_CHANNELS)));

INLINE pool_bytes greater_of(pool_bytes best, const uint8_t *pixel, int count)
{
    pool_bytes value = {0};

    memcpy(&value, pixel, (size_t)count);
    const pool_bytes wins = (pool_bytes)(value > best);
    return (wins & value) | (~wins & best);
}

INLINE void max_of_window(const nn_pool_line *line, int column, uint8_t *y, const uint8_t *image, int count)
{
    pool_bytes best = {0};

    EACH_PIXEL(line, column, best = greater_of(best, pixel, count))
    memcpy(y, &best, (size_t)count);
}

static void maxpool(const nn_pool_line *line, uint8_t *y, const uint8_t *image)
{
    const nn_pool_line l = *line;

    for (int column = 0; column < l.out_width; column++, y += l.channels) {
        int at = 0;
        for (; at + POOL_CHANNELS <= l.channels; at += POOL_CHANNELS)
            max_of_window(&l, column, y + at, image + at, POOL_CHANNELS);
        if (at < l.channels)
            max_of_window(&l, column, y + at, image + at, (l.channels - at) % POOL_CHANNELS);
    }
}

static void sum_windows(const nn_pool_line *line, int32_t *restrict sums, const uint8_t *restrict image,
                        int zero)
{
    const nn_pool_line l = *line;

    memset(sums, 0, (size_t)l.out_width * (size_t)l.channels * sizeof *sums);
    for (int column = 0; column < l.out_width; column++, sums += l.channels)
        EACH_PIXEL(&l, column, for (int c = 0; c < l.channels; c++) sums[c] += pixel[c] - zero)
}

const nn_low_kernels KERNELS = {
    .int8 = &int8,
    .bf16 = &floats,
    .quantize = quantize,
    .bytes_to_operands = bytes_to_operands,
    .floats_to_bf16 = floats_to_bf16,
    .zip_to_bf16 = zip_to_bf16,
    .requantize = requantize,
    .zip_rows = zip_rows,
    .depthwise = depthwise,
    .tiles_to_planes = tiles_to_planes,
    .planes_to_sums = planes_to_sums,
    .maxpool = maxpool,
    .sum_windows = sum_windows,
};
