/* Loads, stores and elementary functions. Each function keeps a NaN, so that divergence shows. */

#define ZERO ((vf){0})

INLINE vf v_set(float value)
{
    return value - ZERO; /* exact even for -0, so it compiles to a bare broadcast */
}

INLINE vf v_load(const void *from, size_t n)
{
    vf value;
    if (n < LANES)
        return v_load_part(from, n);
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void v_store(void *to, vf value, size_t n)
{
    if (n < LANES)
        v_store_part(to, value, n);
    else
        memcpy(to, &value, sizeof value);
}

INLINE void v_add_to(float *to, vf value, size_t n)
{
    v_store(to, v_load(to, n) + value, n);
}

/* Hides a pointer's value, or the compiler works out every address that follows from it ahead of a loop, and
 * keeps them all on the stack. */
#define OPAQUE(pointer) __asm__("" : "+r"(pointer))

/* scale * a + b */
INLINE vf v_axpy(float scale, vf a, vf b)
{
    return v_fma(v_set(scale), a, b);
}

INLINE vf v_abs(vf a)
{
    return (vf)((vu)a & 0x7fffffffU);
}

INLINE float v_sum(vf a)
{
    float sum = 0;
    for (int i = 0; i < LANES; i++)
        sum += a[i];
    return sum;
}

INLINE vf v_clamp(vf a, float low, float high)
{
    return v_if_less(a, v_set(low), v_set(low), v_if_less(v_set(high), a, v_set(high), a));
}

/* `inside` where low < a < high, else `outside`. */
INLINE vf v_if_between(vf a, float low, float high, float inside, float outside)
{
    return v_if_less(v_set(low), a, v_if_less(a, v_set(high), v_set(inside), v_set(outside)), v_set(outside));
}

INLINE vf v_floor(vf a)
{
    const vf all_whole = v_set(0x1p23F); /* from here on a float has no fraction, so adding it rounds */
    const vf signed_whole = v_if_less(a, ZERO, -all_whole, all_whole);
    const vf nearest = v_if_less(v_abs(a), all_whole, (a + signed_whole) - signed_whole, a);
    return v_if_less(a, nearest, nearest - 1, nearest);
}

/* Splits exp(a) into power * (1 + fraction), with `power` a power of two. Saturates near 1e-38 and 1e38. */
INLINE vf exp_fraction(vf a, vf *power)
{
    const float round = 0x1.8p23F, ln2_high = 0x1.62e4p-1F, ln2_low = 0x1.7f7d1cp-20F;
    const vf x = v_clamp(a, -87, 88);
    const vf shifted = v_axpy((float)M_LOG2E, x, v_set(round)), n = shifted - round;
    const vf r = v_axpy(-ln2_low, n, v_axpy(-ln2_high, n, x));
    vf series = v_axpy(1.0F / 5040, r, v_set(1.0F / 720));

    series = v_fma(series, r, v_set(1.0F / 120));
    series = v_fma(series, r, v_set(1.0F / 24));
    series = v_fma(series, r, v_set(1.0F / 6));
    series = v_fma(series, r, v_set(0.5F));
    *power = (vf)(((vu)shifted + 127) << 23);
    return v_fma(series, r * r, r);
}

INLINE vf v_exp(vf a)
{
    vf power;
    const vf fraction = exp_fraction(a, &power);
    return v_if_less(a, v_set(-87), ZERO, v_fma(power, fraction, power));
}

INLINE vf v_expm1(vf a)
{
    vf power;
    const vf fraction = exp_fraction(a, &power);
    return v_fma(power, fraction, power - 1);
}

INLINE vf v_tanh(vf a)
{
    const vf e = v_expm1(a + a);
    return e / (e + 2);
}

INLINE vf v_sigmoid(vf a)
{
    const vf e = v_exp(-v_abs(a));
    return v_if_less(a, ZERO, e, v_set(1)) / (1 + e);
}

/* The normal distribution function, to 1e-7 (Abramowitz and Stegun, 7.1.26). */
INLINE vf v_normal_cdf(vf a)
{
    const vf t = 1 / v_axpy(0.3275911F * (float)M_SQRT1_2, v_abs(a), v_set(1));
    vf series = v_axpy(1.061405429F, t, v_set(-1.453152027F));

    series = v_fma(series, t, v_set(1.421413741F));
    series = v_fma(series, t, v_set(-0.284496736F));
    series = v_fma(series, t, v_set(0.254829592F));
    const vf tail = 0.5F * series * t * v_exp(-0.5F * a * a);
    return v_if_less(a, ZERO, tail, 1 - tail);
}
