/* The product alone, since some CPUs with VNNI lack it. */
#include "engine/kernels/low/low.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define LANES 16
#define TILE_VECTORS 4
#define HAS_AVX512_MASKS
#include "engine/kernels/low/words.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx512bf16"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512bw,avx512bf16")
#endif

INLINE vu dot_bf16(vu sums, vu a, vu b)
{
    return (vu)_mm512_dpbf16_ps((vf)sums, (__m512bh)a, (__m512bh)b);
}

#define MULTIPLIER_STORAGE
#define MULTIPLIER nn_multiplier_avx512_bf16
#define FORM NN_BF16_PAIRS
#define DOT dot_bf16
#include "engine/kernels/low/product.inc"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
