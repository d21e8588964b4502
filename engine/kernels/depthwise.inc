/* Depthwise convolution: a vector of channels at a time, over a few pixels that share each tap's weights. */

enum { DEPTHWISE_PIXELS = 8 };

/* Runs `statement` for each vector of each `count` pixels from `pixel`, where `count` is a constant. */
#define EACH_PIXEL_GROUP(t, statement)                                                                       \
    do {                                                                                                     \
        size_t pixel = 0;                                                                                    \
        for (const int count = DEPTHWISE_PIXELS; pixel + count <= (t).pixels; pixel += count)                \
            EACH_VECTOR((t).channels, statement);                                                            \
        for (const int count = 1; pixel < (t).pixels; pixel++)                                               \
            EACH_VECTOR((t).channels, statement);                                                            \
    } while (0)

INLINE void depthwise_group(const nn_taps *t, float *y, const float *image, const float *weights,
                            size_t pixel, int count, size_t at, size_t n)
{
    vf sums[DEPTHWISE_PIXELS] = {0};

    look_ahead(t->ahead, 3 * t->taps * (size_t)count);
    for (size_t tap = 0; tap < t->taps; tap++) {
        const vf weight = v_load(weights + tap * t->channels, n);
        const float *shifted = image + t->tap_offsets[tap];
        NN_UNROLL
        for (int p = 0; p < count; p++)
            sums[p] = v_fma(v_load(shifted + t->pixel_offsets[pixel + p], n), weight, sums[p]);
    }
    NN_UNROLL
    for (int p = 0; p < count; p++) {
        float *to = y + (pixel + p) * t->channels;
        v_store(to, t->finish.scale ? finished(&t->finish, sums[p], to, at, n) : sums[p], n);
    }
}

static void depthwise(const nn_taps *taps, float *y, const float *image, const float *weights)
{
    const nn_taps t = *taps;
    EACH_PIXEL_GROUP(t, depthwise_group(&t, y + at, image + at, weights + at, pixel, count, at, n));
}

INLINE void load_pixels(vf *to, const nn_taps *t, const float *from, size_t pixel, int count, size_t n)
{
    NN_UNROLL
    for (int p = 0; p < count; p++)
        to[p] = v_load(from + (pixel + p) * t->channels, n);
}

INLINE void depthwise_input_group(const nn_taps *t, float *image, const float *dy, const float *weights,
                                  size_t pixel, int count, size_t n)
{
    vf grads[DEPTHWISE_PIXELS];

    look_ahead(t->ahead, 3 * t->taps * (size_t)count);
    load_pixels(grads, t, dy, pixel, count, n);
    for (size_t tap = 0; tap < t->taps; tap++) {
        const vf weight = v_load(weights + tap * t->channels, n);
        float *shifted = image + t->tap_offsets[tap];
        NN_UNROLL
        for (int p = 0; p < count; p++) {
            float *to = shifted + t->pixel_offsets[pixel + p];
            v_store(to, v_fma(grads[p], weight, v_load(to, n)), n);
        }
    }
}

static void depthwise_input_grad(const nn_taps *taps, float *image, const float *dy, const float *weights)
{
    const nn_taps t = *taps;
    EACH_PIXEL_GROUP(t, depthwise_input_group(&t, image + at, dy + at, weights + at, pixel, count, n));
}

INLINE void depthwise_weight_group(const nn_taps *t, float *weights, const float *dy, const float *image,
                                   size_t pixel, int count, size_t n)
{
    vf grads[DEPTHWISE_PIXELS];

    look_ahead(t->ahead, 3 * t->taps * (size_t)count);
    load_pixels(grads, t, dy, pixel, count, n);
    for (size_t tap = 0; tap < t->taps; tap++) {
        const float *shifted = image + t->tap_offsets[tap];
        vf sum = ZERO;
        NN_UNROLL
        for (int p = 0; p < count; p++)
            sum = v_fma(v_load(shifted + t->pixel_offsets[pixel + p], n), grads[p], sum);
        v_add_to(weights + tap * t->channels, sum, n);
    }
}

static void depthwise_weight_grad(const nn_taps *taps, float *weights, const float *dy, const float *image)
{
    const nn_taps t = *taps;
    EACH_PIXEL_GROUP(t, depthwise_weight_group(&t, weights + at, dy + at, image + at, pixel, count, n));
}
