/* What a kernel does to a sum on its way from a register: see nn_finish. */

INLINE vf rectify(vf x, vf slope)
{
    return v_if_less(ZERO, x, x, v_fma(slope, x, ZERO));
}

/* The value to store at `to`, which is in that channel. */
INLINE vf finished(const nn_finish *f, vf value, const float *to, size_t channel, size_t n)
{
    value = v_fma(value, v_load(f->scale + channel, n), v_load(f->shift + channel, n));
    if (f->addend)
        value += v_load(f->addend + (to - f->output), n);
    return rectify(value, v_set(f->slope));
}
