/* AVX2's product of bytes saturates, so operands are widened to 16 bits, where it is exact. */
#include "engine/kernels/low/low.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define LANES 8
#define TILE_VECTORS 2
#define KERNELS nn_low_avx2
#define INT8_FORM NN_SHORT_PAIRS
#include "engine/kernels/low/words.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

INLINE vu dot_int8(vu sums, vu a, vu b)
{
    sums += (vu)_mm256_madd_epi16((__m256i)a, (__m256i)b);
    __asm__("" : "+x"(sums)); /* or the compiler makes all the products first, and runs out of registers */
    return sums;
}

INLINE vu dot_floats(vu sums, vu a, vu b)
{
    return (vu)_mm256_fmadd_ps((vf)a, (vf)b, (vf)sums);
}

INLINE vu widen_bytes(const uint8_t *bytes)
{
    return (vu)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i_u *)bytes));
}

#include "engine/kernels/low/template.inc"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
