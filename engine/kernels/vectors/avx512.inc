/* The primitives that vector.h lists, for AVX-512 F and DQ. */

INLINE vf v_fma(vf a, vf b, vf c)
{
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vf v_if_less(vf a, vf b, vf x, vf y)
{
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), y, x);
}

INLINE vf v_max(vf a, vf b)
{
    return _mm512_max_ps(a, b);
}

INLINE vf v_min(vf a, vf b)
{
    return _mm512_min_ps(a, b);
}

INLINE vf v_if_same(vu i, vu j, vf x, vf y)
{
    return _mm512_mask_blend_ps(_mm512_cmpeq_epi32_mask((__m512i)i, (__m512i)j), y, x);
}

INLINE vf v_sqrt(vf a)
{
    return _mm512_sqrt_ps(a);
}

INLINE vf v_zip_low(vf a, vf b)
{
    return _mm512_permutex2var_ps(a, (__m512i)(vu){0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23},
                                  b);
}

INLINE vf v_zip_high(vf a, vf b)
{
    const vu order = {8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31};
    return _mm512_permutex2var_ps(a, (__m512i)order, b);
}

INLINE vf v_load_part(const void *from, size_t n)
{
    return _mm512_maskz_loadu_ps((__mmask16)((1U << n) - 1), from);
}

INLINE void v_store_part(void *to, vf value, size_t n)
{
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << n) - 1), value);
}
