/* The kernels of AVX-512 BF16, which some CPUs with VNNI lack. */
#include "engine/kernels/low/low.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define LANES 16
#define TILE_VECTORS 4
#define HAS_AVX512_MASKS
#include "engine/kernels/low/words.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,avx512bf16,fma"))),   \
                             apply_to = function)
#else
#pragma GCC target("avx512f,avx512dq,avx512bw,avx512vl,avx512bf16,fma")
#endif

#include "engine/kernels/vectors/avx512.inc"

#include "engine/kernels/low/words.inc"

/* With the intrinsic, gcc keeps each sum both as floats and as words, and runs out of registers. */
INLINE vu dot_bf16(vu sums, vu a, vu b)
{
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}

#define MULTIPLIER pairs
#define FORM NN_BF16_PAIRS
#define DOT dot_bf16
#define STORE_TILE finish_tile
#include "engine/kernels/low/product.inc"

#define COUNTING ((vu){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})

/* It rounds as the template does, but takes a denormal for 0, as the product would. */
INLINE __m512i rounded(vu low, vu high)
{
    return (__m512i)_mm512_cvtne2ps_pbh((vf)high, (vf)low);
}

static void floats_to_pairs(void *operands, const float *x, size_t count, nn_operands form)
{
    uint16_t *to = operands;

    (void)form;
    for (; count >= 2 * (size_t)LANES;
         count -= 2 * (size_t)LANES, x += 2 * (size_t)LANES, to += 2 * (size_t)LANES)
        _mm512_storeu_si512(to, rounded(load_words(x, LANES), load_words(x + LANES, LANES)));
    EACH_VECTOR(count,
                _mm512_mask_storeu_epi16(to + at, (1U << n) - 1, rounded(load_words(x + at, n), (vu){0})));
}

static void zip_to_pairs(float *words, const float *first, const float *second, size_t count,
                         nn_operands form)
{
    const __m512i zip = (__m512i)(COUNTING | (COUNTING + LANES) << 16);

    (void)form;
    EACH_VECTOR(count, {
        const __m512i halves =
            rounded(load_words(first + at, n), second ? load_words(second + at, n) : (vu){0});
        store_words(words + at, (vu)_mm512_permutexvar_epi16(zip, halves), n);
    });
}

INLINE void store_paired(float *to, vf values)
{
    _mm256_storeu_si256((__m256i_u *)to, (__m256i)_mm512_cvtneps_pbh(values));
}

INLINE void store_stacked(float *to, vf values, bool upper)
{
    const __m512i halves = _mm512_castsi256_si512((__m256i)_mm512_cvtneps_pbh(values));
    const __m512i twice = (__m512i)(COUNTING | COUNTING << 16);
    const __mmask32 own = upper ? 0xaaaaaaaaU : 0x55555555U;

    _mm512_mask_storeu_epi16(to, own | 0xaaaaaaaaU, _mm512_maskz_permutexvar_epi16(own, twice, halves));
}

#include "engine/kernels/low/planes.inc"

void nn_low_use_avx512_bf16(nn_low_kernels *low)
{
    low->bf16 = &pairs;
    low->floats_to_bf16 = floats_to_pairs;
    low->zip_to_bf16 = zip_to_pairs;
    low->round_input = round_input;
    low->round_output_grad = round_output_grad;
}

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
