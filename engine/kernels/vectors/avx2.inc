/* The primitives that vector.h lists, for AVX2 and FMA. */

INLINE vf v_fma(vf a, vf b, vf c)
{
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vf v_if_less(vf a, vf b, vf x, vf y)
{
    return _mm256_blendv_ps(y, x, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}

INLINE vf v_max(vf a, vf b)
{
    return _mm256_max_ps(a, b);
}

INLINE vf v_min(vf a, vf b)
{
    return _mm256_min_ps(a, b);
}

INLINE vf v_if_same(vu i, vu j, vf x, vf y)
{
    return _mm256_blendv_ps(y, x, (vf)(i == j));
}

INLINE vf v_sqrt(vf a)
{
    return _mm256_sqrt_ps(a);
}

INLINE vf v_zip_low(vf a, vf b)
{
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x20);
}

INLINE vf v_zip_high(vf a, vf b)
{
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x31);
}

INLINE __m256i first_lanes(size_t n)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)n), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE vf v_load_part(const void *from, size_t n)
{
    return _mm256_maskload_ps(from, first_lanes(n));
}

INLINE void v_store_part(void *to, vf value, size_t n)
{
    _mm256_maskstore_ps(to, first_lanes(n), value);
}
