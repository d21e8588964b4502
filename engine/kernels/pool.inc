/* Max and average pooling, one line of output at a time. */

/* The part of a window that lies in the image. */
typedef struct {
    int rows, left, right, width;
    bool accumulate;
    size_t channels;
} pool_window;

INLINE pool_window window_at(const nn_pool_line *line, int column)
{
    const int left = column * line->stride - line->padding, right = left + line->size;
    return (pool_window){.rows = line->rows,
                         .accumulate = line->accumulate,
                         .left = left < 0 ? 0 : left,
                         .right = right > line->width ? line->width : right,
                         .width = line->width,
                         .channels = (size_t)line->channels};
}

/* Runs `statement` for each vector of each window `w`, whose output is at element `out`. */
#define EACH_WINDOW(line, statement)                                                                         \
    for (int column = 0; column < (line).out_width; column++) {                                              \
        const pool_window w = window_at(&(line), column);                                                    \
        const size_t out = (size_t)column * w.channels;                                                      \
        EACH_VECTOR(w.channels, statement);                                                                  \
    }

#define EACH_PIXEL(w, pixel)                                                                                 \
    for (int row = 0; row < (w).rows; row++)                                                                 \
        for (int(pixel) = row * (w).width + (w).left; (pixel) < row * (w).width + (w).right; (pixel)++)

INLINE void maxpool_window(pool_window w, float *y, int32_t *winners, const float *image, size_t n)
{
    vf best = v_set(-INFINITY), poison = ZERO;
    vf winner = (vf)((vu){0} + (uint32_t)w.left);

    EACH_PIXEL(w, pixel)
    {
        const vf value = v_load(image + (size_t)pixel * w.channels, n);
        winner = v_if_less(best, value, (vf)((vu){0} + (uint32_t)pixel), winner);
        best = v_if_less(best, value, value, best);
        poison = v_fma(value, ZERO, poison); /* a NaN loses every comparison, but must not vanish */
    }
    v_store(y, best + poison, n);
    if (winners)
        v_store(winners, winner, n);
}

static void maxpool(const nn_pool_line *line, float *y, int32_t *winners, const float *image)
{
    const nn_pool_line l = *line;
    EACH_WINDOW(l, maxpool_window(w, y + out + at, winners ? winners + out + at : NULL, image + at, n))
}

INLINE void put_grad(pool_window w, float *image, int pixel, vf value, size_t n)
{
    float *to = image + (size_t)pixel * w.channels;
    v_store(to, w.accumulate ? value + v_load(to, n) : value, n);
}

INLINE void maxpool_window_grad(pool_window w, float *image, vf grad, vu winner, size_t n)
{
    EACH_PIXEL(w, pixel)
    {
        put_grad(w, image, pixel, v_if_same(winner, (vu){0} + (uint32_t)pixel, grad, ZERO), n);
    }
}

static void maxpool_grad(const nn_pool_line *line, float *image, const float *dy, const int32_t *winners)
{
    const nn_pool_line l = *line;
    EACH_WINDOW(
        l, maxpool_window_grad(w, image + at, v_load(dy + out + at, n), (vu)v_load(winners + out + at, n), n))
}

INLINE vf window_sum(pool_window w, const float *image, size_t n)
{
    vf sum = ZERO;

    EACH_PIXEL(w, pixel)
    {
        sum += v_load(image + (size_t)pixel * w.channels, n);
    }
    return sum;
}

static void avgpool(const nn_pool_line *line, float *y, const float *image)
{
    const nn_pool_line l = *line;
    EACH_WINDOW(l, v_store(y + out + at, l.scale * window_sum(w, image + at, n), n))
}

INLINE void window_add(pool_window w, float *image, vf value, size_t n)
{
    EACH_PIXEL(w, pixel)
    {
        put_grad(w, image, pixel, value, n);
    }
}

static void avgpool_grad(const nn_pool_line *line, float *image, const float *dy)
{
    const nn_pool_line l = *line;
    EACH_WINDOW(l, window_add(w, image + at, l.scale * v_load(dy + out + at, n), n))
}
