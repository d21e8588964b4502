/* AVX-512 with VNNI. */
#include "engine/kernels/low/low.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define LANES 16
#define TILE_VECTORS 4
#define HAS_AVX512_MASKS
#define KERNELS nn_low_vnni
#define INT8_FORM NN_UNSIGNED_QUADS
#include "engine/kernels/low/words.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,avx512vnni,fma"))),   \
                             apply_to = function)
#else
#pragma GCC target("avx512f,avx512dq,avx512bw,avx512vl,avx512vnni,fma")
#endif

#include "engine/kernels/vectors/avx512.inc"

INLINE vu dot_int8(vu sums, vu a, vu b)
{
    return (vu)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
}

INLINE vu load_bytes(const uint8_t *from, size_t count)
{
    return (vu)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8((__mmask16)((1U << count) - 1), from));
}

INLINE void store_bytes(uint8_t *to, vu words, size_t count)
{
    _mm_mask_storeu_epi8(to, (__mmask16)((1U << count) - 1), _mm512_cvtepi32_epi8((__m512i)words));
}

#include "engine/kernels/low/template.inc"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
