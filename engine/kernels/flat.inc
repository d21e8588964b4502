/* Passes over plain arrays: sums, dropout and the optimisers. */

static void add(float *y, const float *x, size_t count)
{
    EACH_VECTOR(count, v_add_to(y + at, v_load(x + at, n), n));
}

INLINE vf operate_vector(const nn_operation *o, size_t pixel, size_t at, size_t n)
{
    const vf a = v_load(o->a.values + pixel * o->a.stride + at, n);

    if (!o->b.values)
        return a;
    const vf b = v_load(o->b.values + pixel * o->b.stride + at, n);
    return o->op == NN_ADD ? a + b : o->op == NN_SUB ? a - b : o->op == NN_MUL ? a * b : a / b;
}

static void operate(const nn_operation *operation, float *y, size_t y_stride, bool accumulate)
{
    const nn_operation o = *operation;

    for (size_t pixel = 0; pixel < o.pixels; pixel++, y += y_stride)
        EACH_VECTOR(o.channels, v_store(y + at,
                                        v_axpy(o.factor, operate_vector(&o, pixel, at, n),
                                               accumulate ? v_load(y + at, n) : ZERO),
                                        n));
}

static void exponentiate(float *x, size_t count)
{
    EACH_VECTOR(count, v_store(x + at, v_exp(v_load(x + at, n)), n));
}

INLINE vf add_square(vf sum, vf value)
{
    return v_fma(value, value, sum);
}

static double sum_squares(const void *floats, size_t count)
{
    enum { CHAINS = 4, BLOCK = 64 * CHAINS * LANES }; /* short enough to sum in single precision */
    const char *bytes = floats;
    double total = 0;
    vf rest = ZERO;

    for (; count >= BLOCK; count -= BLOCK) {
        vf sums[CHAINS] = {0};
        for (size_t i = 0; i < BLOCK; i += CHAINS * LANES) {
            NN_UNROLL
            for (int chain = 0; chain < CHAINS; chain++, bytes += sizeof(vf))
                sums[chain] = add_square(sums[chain], v_load(bytes, LANES));
        }
        total += v_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
    EACH_VECTOR(count, rest = add_square(rest, v_load(bytes + at * sizeof(float), n)));
    return total + v_sum(rest);
}

/* A uniform number in [0, 1) for each index: a keyed hash, so that the backward pass can draw it again. */
INLINE vf uniform_at(vu index, uint64_t key)
{
    vu bits = (index + (uint32_t)key) * 0x9e3779b1U;

    bits = (bits ^ bits >> 16 ^ (uint32_t)(key >> 32)) * 0x85ebca6bU;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35U;
    bits ^= bits >> 16;
    return (vf)(bits >> 9 | 0x3f800000U) - 1;
}

static void dropout(float *y, const float *x, size_t count, uint64_t key, float probability, bool accumulate)
{
    const vf kept = v_set(probability < 1 ? 1 / (1 - probability) : 0);
    vu lanes = {0};

    for (int i = 0; i < LANES; i++)
        lanes[i] = (uint32_t)i;
    EACH_VECTOR(count, {
        const vf factor = v_if_less(uniform_at(lanes + (uint32_t)at, key), v_set(probability), ZERO, kept);
        v_store(y + at, v_fma(v_load(x + at, n), factor, accumulate ? v_load(y + at, n) : ZERO), n);
    });
}

INLINE vf sgd_vector(const nn_descent *d, float *w, float *velocity, const float *g, size_t n)
{
    const vf old = v_load(w, n), grad = v_axpy(d->decay, old, d->grad_scale * v_load(g, n));
    const vf speed = v_axpy(d->momentum, v_load(velocity, n), grad), fresh = v_axpy(-d->lr, speed, old);

    v_store(velocity, speed, n);
    v_store(w, fresh, n);
    return v_abs(speed) + v_abs(fresh);
}

static float sgd(const nn_descent *descent, float *w, float *velocity, const float *g, size_t count)
{
    const nn_descent d = *descent;
    vf magnitude = ZERO;

    EACH_VECTOR(count, magnitude += sgd_vector(&d, w + at, velocity + at, g + at, n));
    return v_sum(magnitude);
}

INLINE vf adam_vector(const nn_descent *d, float *w, float *m, float *v, const float *g, size_t n)
{
    const vf old = v_load(w, n), grad = v_axpy(d->decay, old, d->grad_scale * v_load(g, n));
    const vf first = v_axpy(d->momentum, v_load(m, n), d->rest1 * grad);
    const vf second = v_axpy(d->beta2, v_load(v, n), d->rest2 * grad * grad);
    const vf direction = first / v_axpy(d->root_correction, v_sqrt(second), v_set(d->eps));
    const vf fresh = v_axpy(-d->lr, direction, d->keep * old);

    v_store(m, first, n);
    v_store(v, second, n);
    v_store(w, fresh, n);
    return v_abs(first) + second + v_abs(fresh);
}

static float adam(const nn_descent *descent, float *w, float *m, float *v, const float *g, size_t count)
{
    const nn_descent d = *descent;
    vf magnitude = ZERO;

    EACH_VECTOR(count, magnitude += adam_vector(&d, w + at, m + at, v + at, g + at, n));
    return v_sum(magnitude);
}
