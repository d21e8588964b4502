/* The vector types of a back end, which defines LANES first. Its file in vectors/ then supplies what
 * C's operators cannot say:
 *
 *     v_fma(a, b, c)            a * b + c
 *     v_if_less(a, b, x, y)     a < b ? x : y, so y where either is NaN
 *     v_max(a, b), v_min(a, b)  b where either is NaN
 *     v_if_same(i, j, x, y)     i == j ? x : y, on integers
 *     v_sqrt(a)
 *     v_zip_low, v_zip_high     the first or second halves of two vectors, interleaved
 *     v_load_part, v_store_part the first n < LANES lanes; the others load as 0
 *
 * The templates are written on those. */
#ifndef NN_KERNELS_VECTOR_H
#define NN_KERNELS_VECTOR_H

#include <math.h>
#include <string.h>

#include "engine/kernels/kernels.h"

typedef float vf __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t vu __attribute__((vector_size(LANES * sizeof(float))));

/* Kernels are written once with their sizes as arguments, and inlined where those are constants. Sanitizers
 * make that slow to compile, and need no speed from it. */
#ifdef __has_feature /* clang's way to say so */
#define NN_CLANG_SANITIZES (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define NN_CLANG_SANITIZES 0
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || NN_CLANG_SANITIZES
#define INLINE static inline
#define NN_UNROLL
#define NN_UNROLL_TWICE
#else
#define INLINE static inline __attribute__((always_inline))
#define NN_UNROLL _Pragma("GCC unroll 16")
#define NN_UNROLL_TWICE _Pragma("GCC unroll 2")
#endif

/* Fetches as much as memory can deliver in about `cycles`, but not so much that the requests must queue. */
INLINE void look_ahead(nn_lookahead *ahead, size_t cycles)
{
    enum { LINE = 64, CYCLES_PER_LINE = 12, MOST_LINES = 32 };

    if (!ahead || ahead->count == 0)
        return;
    const size_t lines = cycles / CYCLES_PER_LINE + 1,
                 most = (lines < MOST_LINES ? lines : MOST_LINES) * LINE;
    const char **at = &ahead->regions[ahead->count - 1].at, *first = *at;
    const size_t left = (size_t)(ahead->regions[ahead->count - 1].end - first),
                 bytes = left < most ? left : most;

    for (size_t i = 0; i < bytes; i += LINE)
        __builtin_prefetch(first + i, 0, 2);
    *at += bytes;
    ahead->count -= bytes == left;
}

/* Runs `statement` for each vector of `count` floats, with `at` its offset and `n` its lanes. */
#define EACH_VECTOR(count, statement)                                                                        \
    do {                                                                                                     \
        const size_t end_ = (count);                                                                         \
        size_t at = 0;                                                                                       \
        for (; at + LANES <= end_; at += LANES) {                                                            \
            const size_t n = LANES;                                                                          \
            statement;                                                                                       \
        }                                                                                                    \
        if (at < end_) {                                                                                     \
            const size_t n = (end_ - at) % LANES;                                                            \
            statement;                                                                                       \
        }                                                                                                    \
    } while (0)

#endif
