/* The inner loops of int8 and bf16, built once per instruction set from the templates beside this
 * file.
 *
 * A quantised value is a byte q that stands for scale * (q - zero). Sums are exact, and the floating-point
 * steps after them are single IEEE operations, never fused, so every back end gives the same bits. */
#ifndef NN_KERNELS_LOW_LOW_H
#define NN_KERNELS_LOW_LOW_H

#include "engine/kernels/kernels.h"

/* One instruction multiplies the operands that share a 32-bit word, and adds their products to one sum. */
typedef enum {
    NN_UNSIGNED_QUADS, /* q, against int8 weights */
    NN_SIGNED_QUADS,   /* q - 128, likewise */
    NN_SHORT_PAIRS,    /* q - zero and the weights, both as int16 */
    NN_BF16_PAIRS,
    NN_FLOATS, /* one to a word: bf16 where the CPU has no such instruction */
} nn_operands;

static inline size_t nn_operands_per_word(nn_operands form)
{
    return form == NN_FLOATS ? 1 : form == NN_SHORT_PAIRS || form == NN_BF16_PAIRS ? 2 : 4;
}

/* `multiply` takes a product whose floats are such words, and writes sums of int32 or f32. B's rows are whole
 * vectors, end to end if `b_stride` is 0. Rows of C must not overlap. With a `requantization`, the sums go
 * there and not to C, whose rows must be evenly spaced. */
typedef struct {
    nn_operands form;
    size_t lanes, panel;
    void (*multiply)(const nn_product *product);
} nn_multiplier;

/* v = (sum + offset) * scale + shift + addend * addend_scale, times `slope` if negative, kept from `low` to
 * `high`. A byte is v + zero, rounded to the nearest even. */
typedef struct nn_requantization {
    const int32_t *offset; /* these three for each channel */
    const float *scale, *shift;
    void *y;            /* laid out as the sums */
    const void *addend; /* likewise, or NULL */
    float addend_scale, slope, low, high, zero;
    bool is_sloped;                /* or `slope` is not used */
    bool adds_bytes, writes_bytes; /* or else floats */
} nn_requantization;

/* A line of depthwise sums. Each tap's weights are padded to whole vectors, and a vector may be read past the
 * last word. */
typedef struct {
    size_t taps, channels, pixels;
    size_t pixel_step; /* in words, like the offsets */
    const size_t *tap_offsets;
    const float *weights;
} nn_word_taps;

/* Winograd's 16 matrices, `stride` words apart, each with a row of `words` for every tile. */
typedef struct {
    float *values;
    size_t stride, words;
} nn_planes;

/* The first of the 36 planes of f32's Winograd, rounded to NN_BF16_PAIRS. A word's operands must be terms of
 * one sum, so there is a form for each kind of product. */
typedef struct {
    float *paired; /* a row for each tile, and a word for two neighbouring channels */
    float
        *stacked; /* a row for two tiles, the last of them 0 if it is missing, and a word for each channel */
} nn_rounded_planes;

typedef struct {
    const nn_multiplier *int8, *bf16;

    void (*quantize)(uint8_t *q, const float *x, size_t count, nn_quantization quantization);
    void (*bytes_to_operands)(void *operands, const uint8_t *q, size_t count, nn_operands form, int zero);
    void (*floats_to_bf16)(void *operands, const float *x, size_t count, nn_operands form);
    /* A word of each `first[i]`, and in NN_BF16_PAIRS of `second[i]` too: 0 if that is NULL. */
    void (*zip_to_bf16)(float *words, const float *first, const float *second, size_t count,
                        nn_operands form);
    /* Where `bf16` takes pairs: winograd_input and winograd_expand for tile `index`, with channels in whole
     * vectors and the tiles in order. The first writes the one form that is not NULL, and the second both. */
    void (*round_input)(const nn_tile *tile, nn_rounded_planes planes, size_t index, const float *image);
    void (*round_output_grad)(const nn_tile *tile, int side, nn_rounded_planes planes, size_t index,
                              const float *image);

    void (*requantize)(const nn_requantization *r, const int32_t *sums, size_t pixels, size_t channels);

    /* A word for each of `count` bytes, with the bytes below it as its other operands. They are q, or q - 128
     * where `int8` takes NN_SIGNED_QUADS. */
    void (*zip_rows)(float *words, const uint8_t *top, size_t row_step, size_t rows, size_t count);
    void (*depthwise)(const nn_word_taps *taps, const nn_requantization *r, const float *words);

    /* From 4x4 tiles of NN_SHORT_PAIRS, in an image whose rows are `row` words apart. */
    void (*tiles_to_planes)(nn_planes planes, const float *image, const size_t *offsets, size_t tiles,
                            size_t row);
    /* From one line of tiles to two rows of `width` pixels. */
    void (*planes_to_sums)(int32_t *sums, nn_planes planes, size_t width);

    void (*maxpool)(const nn_pool_line *line, uint8_t *y, const uint8_t *image);
    /* Each window's sum of q - zero. */
    void (*sum_windows)(const nn_pool_line *line, int32_t *sums, const uint8_t *image, int zero);
} nn_low_kernels;

extern const nn_low_kernels nn_low_vnni, nn_low_avx2, nn_low_neon, nn_low_portable;
void nn_low_use_avx512_bf16(nn_low_kernels *low);

/* The fastest that this CPU runs within that back end's instruction set. */
nn_low_kernels nn_low_kernels_for(const nn_kernels *kernels);

#endif
