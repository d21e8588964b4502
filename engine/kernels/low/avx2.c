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

#include "engine/kernels/vectors/avx2.inc"

INLINE vu dot_int8(vu sums, vu a, vu b)
{
    sums += (vu)_mm256_madd_epi16((__m256i)a, (__m256i)b);
    __asm__("" : "+x"(sums)); /* or the compiler makes all the products first, and runs out of registers */
    return sums;
}

INLINE vu load_bytes(const uint8_t *from, size_t count)
{
    long long bytes = 0;

    memcpy(&bytes, from, count);
    return (vu)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bytes));
}

INLINE void store_bytes(uint8_t *to, vu words, size_t count)
{
    const __m256i halves = _mm256_shuffle_epi8((__m256i)words, _mm256_set1_epi32(0x0c080400));
    const long long bytes = _mm_cvtsi128_si64(
        _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));

    memcpy(to, &bytes, count);
}

#include "engine/kernels/low/template.inc"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
