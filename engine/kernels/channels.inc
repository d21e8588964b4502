/* Passes over an image with figures per channel: bias, batchnorm and activation.
 * Each takes a few pixels at a time, which keeps a channel's figures in registers and memory in order. */

enum { PIXEL_RUN = 8 };

/* A run's vectors are not in the order of memory, which hides from the CPU what to fetch next. */
INLINE vf v_stream(const float *from, size_t n)
{
    __builtin_prefetch(
        (const void *)((uintptr_t)from + 4096)); /* NOLINT(performance-no-int-to-ptr): may be past the end */
    return v_load(from, n);
}

/* Runs `statement` for each vector of each run of pixels: `run` pixels from element `first`, at channel `at`.
 */
#define EACH_RUN(pixels, channels, statement)                                                                \
    for (size_t pixel = 0; pixel < (pixels); pixel += PIXEL_RUN) {                                           \
        const size_t first = pixel * (channels);                                                             \
        const size_t run = (pixels)-pixel < PIXEL_RUN ? (pixels)-pixel : PIXEL_RUN;                          \
        EACH_VECTOR(channels, statement);                                                                    \
    }

INLINE void activate_run(const nn_affine *a, bool rectifier, float *y, const float *x, const float *addend,
                         size_t first, size_t run, size_t at, size_t n)
{
    const vf scale = v_load(a->scale + at, n), shift = v_load(a->shift + at, n);
    const vf slope = v_set(nn_rectifier_slope(a->activation));

    for (size_t p = 0, i = first + at; p < run; p++, i += a->channels) {
        vf value = v_fma(v_stream(x + i, n), scale, shift);
        if (addend)
            value += v_stream(addend + i, n);
        v_store(y + i, rectifier ? rectify(value, slope) : curve(a->activation, value), n);
    }
}

static void activate(const nn_affine *affine, float *y, const float *x, const float *addend)
{
    const nn_affine a = *affine; /* a copy, which the stores cannot alias */

    if (nn_is_rectifier(a.activation)) {
        EACH_RUN(a.pixels, a.channels, activate_run(&a, true, y, x, addend, first, run, at, n))
    } else {
        EACH_RUN(a.pixels, a.channels, activate_run(&a, false, y, x, addend, first, run, at, n))
    }
}

INLINE void activate_grad_run(const nn_affine *a, bool rectifier, float *grad, const nn_slope *s,
                              size_t first, size_t run, size_t at, size_t n)
{
    const vf scale = v_load(a->scale + at, n), shift = v_load(a->shift + at, n);
    const vf mean = s->mean ? v_load(s->mean + at, n) : ZERO,
             slope = v_set(nn_rectifier_slope(a->activation));
    vf sum = ZERO, sum_times_raw = ZERO;

    for (size_t p = 0, i = first + at; p < run; p++, i += a->channels) {
        const vf raw = s->raw ? v_stream(s->raw + i, n) : ZERO;
        const vf point = s->output ? v_stream(s->output + i, n) : v_fma(raw, scale, shift);
        vf g = v_stream(grad + i, n);

        if (rectifier)
            g = v_if_less(ZERO, point, g, g * slope);
        else
            g *= s->output ? curve_slope_at_output(a->activation, point)
                           : curve_slope_at_input(a->activation, point);
        v_store(grad + i, g, n);
        sum += g;
        sum_times_raw = v_fma(g, raw - mean, sum_times_raw);
    }
    v_add_to(s->sum + at, sum, n);
    if (s->mean)
        v_add_to(s->sum_times_raw + at, sum_times_raw, n);
}

static void activate_grad(const nn_affine *affine, float *grad, const nn_slope *slope)
{
    const nn_affine a = *affine;
    const nn_slope s = *slope;

    if (nn_is_rectifier(a.activation)) {
        EACH_RUN(a.pixels, a.channels, activate_grad_run(&a, true, grad, &s, first, run, at, n))
    } else {
        EACH_RUN(a.pixels, a.channels, activate_grad_run(&a, false, grad, &s, first, run, at, n))
    }
}

INLINE void moments_run(float *sum, float *squares, const float *x, vf center, size_t run, size_t channels,
                        size_t n)
{
    vf run_sum = ZERO, run_squares = ZERO;

    for (size_t p = 0; p < run; p++) {
        const vf distance = v_load(x + p * channels, n) - center;
        run_sum += distance;
        run_squares = v_fma(distance, distance, run_squares);
    }
    v_add_to(sum, run_sum, n);
    v_add_to(squares, run_squares, n);
}

static void moments(float *sum, float *squares, const float *x, const float *center, size_t pixels,
                    size_t channels){
    EACH_RUN(pixels, channels,
             moments_run(sum + at, squares + at, x + first + at, v_load(center + at, n), run, channels, n))}

INLINE void normalize_grad_run(const nn_affine *a, float *grad, const float *raw, vf mean, vf tilt,
                               size_t run, size_t at, size_t n)
{
    const vf scale = v_load(a->scale + at, n), shift = v_load(a->shift + at, n);

    for (size_t p = 0, i = at; p < run; p++, i += a->channels)
        v_store(grad + i,
                v_fma(v_stream(grad + i, n), scale, v_fma(v_stream(raw + i, n) - mean, tilt, shift)), n);
}

static void normalize_grad(const nn_affine *affine, float *grad, const float *raw, const float *mean,
                           const float *tilt)
{
    const nn_affine a = *affine;

    EACH_RUN(a.pixels, a.channels,
             normalize_grad_run(&a, grad + first, raw + first, v_load(mean + at, n), v_load(tilt + at, n),
                                run, at, n))
}
