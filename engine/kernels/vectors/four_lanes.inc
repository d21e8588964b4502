/* What the compiler does well by itself, for back ends of four lanes. */

INLINE vf blend(vu mask, vf x, vf y)
{
    return (vf)((mask & (vu)x) | (~mask & (vu)y));
}

INLINE vf v_if_less(vf a, vf b, vf x, vf y)
{
    return blend((vu)(a < b), x, y);
}

INLINE vf v_max(vf a, vf b)
{
    return v_if_less(b, a, a, b);
}

INLINE vf v_min(vf a, vf b)
{
    return v_if_less(a, b, a, b);
}

INLINE vf v_if_same(vu i, vu j, vf x, vf y)
{
    return blend((vu)(i == j), x, y);
}

INLINE vf v_zip_low(vf a, vf b)
{
    return (vf){a[0], b[0], a[1], b[1]};
}

INLINE vf v_zip_high(vf a, vf b)
{
    return (vf){a[2], b[2], a[3], b[3]};
}

INLINE vf v_load_part(const void *from, size_t n)
{
    vf value = {0};
    memcpy(&value, from, n * sizeof(float));
    return value;
}

INLINE void v_store_part(void *to, vf value, size_t n)
{
    memcpy(to, &value, n * sizeof(float));
}
