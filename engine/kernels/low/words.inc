/* Loads and stores of words, and what the f32 templates have to share. */

#include "engine/kernels/math.inc"

#include "engine/kernels/finish.inc"

/* These two take the first `count` words, or all. AVX2's masks are slower than a copy on some CPUs. */
#ifdef HAS_AVX512_MASKS
INLINE vu load_words(const void *from, size_t count)
{
    return (vu)_mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
}

INLINE void store_words(float *to, vu words, size_t count)
{
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), (vf)words);
}
#else
INLINE vu load_words(const void *from, size_t count)
{
    vu words = {0};

    if (count < LANES)
        memcpy(&words, from, count * sizeof(float));
    else
        memcpy(&words, from, sizeof words);
    return words;
}

INLINE void store_words(float *to, vu words, size_t count)
{
    if (count < LANES)
        memcpy(to, &words, count * sizeof *to);
    else
        memcpy(to, &words, sizeof words);
}
#endif

INLINE vu spread_word(const float *from)
{
    uint32_t word;

    memcpy(&word, from, sizeof word);
    return (vu){0} + word;
}
