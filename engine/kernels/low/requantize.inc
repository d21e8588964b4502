/* From integer sums to outputs: see nn_requantization. */

/* Adding this leaves the nearest whole number in a float's low bits. */
#define ROUNDER 0x1.8p23F

INLINE vf floats_of(vu words)
{
    return __builtin_convertvector((vi)words, vf);
}

/* `n` sums from that channel, which become the output's values from `index`. */
INLINE void requantize_vector(const nn_requantization *r, vu sums, size_t channel, size_t index, size_t n)
{
    const vf product = floats_of(sums + load_words(r->offset + channel, n)) * (vf)load_words(r->scale + channel, n);
    vf value = product + (vf)load_words(r->shift + channel, n);

    if (r->addend)
        value += r->addend_scale * (r->adds_bytes ? floats_of(load_bytes((const uint8_t *)r->addend + index, n))
                                                  : (vf)load_words((const float *)r->addend + index, n));
    if (r->is_sloped)
        value = v_max(value, value * r->slope);
    value = v_min(v_max(value, v_set(r->low)), v_set(r->high));
    if (r->writes_bytes)
        store_bytes((uint8_t *)r->y + index, (vu)(value + (ROUNDER + r->zero)), n);
    else
        store_words((float *)r->y + index, (vu)value, n);
}

static void requantize(const nn_requantization *requantization, const int32_t *sums, size_t pixels,
                       size_t channels)
{
    const nn_requantization r = *requantization; /* a copy, which the stores cannot alias */

    for (size_t first = 0; first < pixels * channels; first += channels)
        EACH_VECTOR(channels, requantize_vector(&r, load_words(sums + first + at, n), at, first + at, n));
}
