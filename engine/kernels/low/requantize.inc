/* From integer sums to outputs: see nn_requantization. */

/* NaN becomes `low`. */
INLINE vf bounded(vf value, float low, float high)
{
    return v_min(v_max(value, v_set(low)), v_set(high));
}

/* Adding 1.5 * 2^23 leaves the nearest whole number in a float's low bits. */
INLINE vu nearest_bytes(vf value, float zero)
{
    return (vu)(value + (0x1.8p23F + zero));
}

INLINE vf floats_of(vu words)
{
    return __builtin_convertvector((vi)words, vf);
}

/* For `n` channels. A kernel keeps them in registers over several pixels. */
typedef struct {
    vu offset;
    vf scale, shift;
} channel_figures;

INLINE channel_figures figures_at(const nn_requantization *r, size_t channel, size_t n)
{
    return (channel_figures){load_words(r->offset + channel, n), (vf)load_words(r->scale + channel, n),
                             (vf)load_words(r->shift + channel, n)};
}

/* `n` sums become the output's values from `index`. */
INLINE void requantize_vector(const nn_requantization *r, channel_figures figures, vu sums, size_t index,
                              size_t n)
{
    vf value = floats_of(sums + figures.offset) * figures.scale + figures.shift;

    if (r->addend)
        value +=
            r->addend_scale * (r->adds_bytes ? floats_of(load_bytes((const uint8_t *)r->addend + index, n))
                                             : (vf)load_words((const float *)r->addend + index, n));
    if (r->is_sloped)
        value = v_max(value, value * r->slope);
    value = bounded(value, r->low, r->high);
    if (r->writes_bytes)
        store_bytes((uint8_t *)r->y + index, nearest_bytes(value, r->zero), n);
    else
        store_words((float *)r->y + index, (vu)value, n);
}

static void requantize(const nn_requantization *requantization, const int32_t *sums, size_t pixels,
                       size_t channels)
{
    const nn_requantization r = *requantization; /* a copy, which the stores cannot alias */

    for (size_t first = 0; first < pixels * channels; first += channels)
        EACH_VECTOR(channels, requantize_vector(&r, figures_at(&r, at, n), load_words(sums + first + at, n),
                                                first + at, n));
}
