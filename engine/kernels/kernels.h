/* The inner loops, built once per instruction set from the templates beside this file.
 * A kernel runs on one thread, allocates nothing and cannot fail. Images are channels last. */
#ifndef NN_KERNELS_KERNELS_H
#define NN_KERNELS_KERNELS_H

#include "engine/engine.h"

enum {
    NN_SLACK = 64,        /* bytes past its end that a product may read of B, and ignore */
    NN_WINOGRAD_SIDE = 6, /* of a tile of input */
    NN_WINOGRAD_PLANES = NN_WINOGRAD_SIDE * NN_WINOGRAD_SIDE,
};

/* Memory that will be needed soon. A kernel that is bound by arithmetic fetches a little of it with each
 * tile, the last region first, so that the passes over memory around it find their data in the cache. */
typedef struct {
    int count;
    struct {
        const char *at, *end;
    } regions[16];
} nn_lookahead;

static inline void nn_look_ahead_at(nn_lookahead *ahead, const float *first, size_t count)
{
    if (count > 0 && (size_t)ahead->count < sizeof ahead->regions / sizeof *ahead->regions) {
        ahead->regions[ahead->count].at = (const char *)first;
        ahead->regions[ahead->count++].end = (const char *)(first + count);
    }
}

/* Rectifiers are x above 0 and slope * x below. They are inlined, and the other activations cost a call. */
static inline bool nn_is_rectifier(nn_activation activation)
{
    return activation == NN_LINEAR || activation == NN_RELU || activation == NN_LEAKY ||
           activation == NN_RELIE;
}

static inline float nn_rectifier_slope(nn_activation activation)
{
    return activation == NN_LINEAR ? 1 : activation == NN_LEAKY ? 0.1F : activation == NN_RELIE ? 0.01F : 0;
}

/* What a kernel does to each sum on its way from a register: rectify(sum * scale + shift + addend). */
typedef struct {
    const float *scale, *shift; /* from the first channel that it writes. Without a scale, it does nothing */
    const float *addend, *output; /* NULL, or laid out as the output that starts there */
    float slope;
} nn_finish;

static inline nn_finish nn_finish_from(nn_finish finish, size_t channel)
{
    if (finish.scale) {
        finish.scale += channel;
        finish.shift += channel;
    }
    return finish;
}

/* C (+)= A B, where A(i, j) is a[row i's offset + a_columns[j]]. With the right two tables, A is a matrix,
 * its transpose, or the patches of an image, so this one kernel serves GEMM and every direction of
 * convolution without a copy. */
typedef struct {
    size_t m, n, k; /* n is at most the table's `panel` */
    const float *a;
    const size_t *a_rows; /* NULL for i * a_stride */
    size_t a_stride;
    const size_t *a_columns;
    const float *b;
    size_t b_stride;
    float *c;
    const size_t *c_rows; /* NULL for i * c_stride. Rows may overlap if `accumulate` */
    size_t c_stride;
    bool accumulate;
    nn_finish finish;
    const struct nn_requantization *requantization; /* NULL, or what takes the place of `finish` in int8 */
    nn_lookahead *ahead;                            /* may be NULL */
} nn_product;

/* Tap t of pixel p is the `channels` values at image[pixel_offsets[p] + tap_offsets[t]]. */
typedef struct {
    size_t pixels, taps, channels;
    const size_t *pixel_offsets, *tap_offsets;
    nn_finish finish; /* forward */
    nn_lookahead *ahead;
} nn_taps;

/* y = activation(x * scale + shift + addend), with a scale and a shift per channel. */
typedef struct {
    size_t pixels, channels;
    nn_activation activation;
    const float *scale, *shift;
} nn_affine;

/* What the activation's derivative is read from: its `output` or, if that is NULL, `raw` before the affine.
 */
typedef struct {
    const float *output, *raw;
    const float *mean;    /* NULL, or per channel: also find `sum_times_raw` */
    float *sum;           /* += the gradient, per channel */
    float *sum_times_raw; /* += the gradient times (raw - mean) */
} nn_slope;

/* An image whose pixels are `stride` apart. With 0, one pixel stands for all. */
typedef struct {
    const float *values;
    size_t stride;
} nn_operand;

/* factor * (a op b), or factor * a if b has no values. */
typedef struct {
    size_t pixels, channels;
    nn_operand a, b;
    nn_arithmetic op;
    float factor;
} nn_operation;

/* One line of a pool's output. Its image starts at the first of the `rows` that its windows cover. */
typedef struct {
    int channels, width, out_width, rows;
    int size, stride, padding; /* along the width */
    float scale;               /* avgpool's divisor, inverted */
    bool accumulate;           /* into the gradient; without, the windows must cover each pixel once */
} nn_pool_line;

/* A square of pixels, and the 36 planes that hold its transform. */
typedef struct {
    size_t channels, plane_stride, row_stride, pixel_stride;
    int rows, columns; /* that exist, if fewer than a side of output has */
    nn_finish finish;  /* of a tile of output */
} nn_tile;

/* The gradient is g * grad_scale + decay * w. */
typedef struct {
    float grad_scale, decay, lr;
    float momentum;                   /* Adam's beta1 */
    float beta2, rest1, rest2;        /* Adam: the rests are 1 - beta */
    float eps, root_correction, keep; /* Adam: w = keep * w - lr * m / (sqrt(v) * root_correction + eps) */
} nn_descent;

typedef struct {
    const char *name;
    size_t lanes; /* floats in a vector */
    size_t panel; /* the widest B that `multiply` takes */

    void (*multiply)(const nn_product *product);
    void (*transpose)(float *to, size_t to_stride, const float *from, size_t from_stride, size_t rows,
                      size_t columns);

    /* Weights are [tap][channel]. Both gradients are added to what is there. */
    void (*depthwise)(const nn_taps *taps, float *y, const float *image, const float *weights);
    void (*depthwise_input_grad)(const nn_taps *taps, float *image, const float *dy, const float *weights);
    void (*depthwise_weight_grad)(const nn_taps *taps, float *weights, const float *dy, const float *image);

    /* Winograd's transforms in adjoint pairs. The `input` pair works on whole tiles, and its adjoint adds.
     * The others work on `side` pixels a side: 4 or 2 for outputs, 3 or 5 for whole filters. */
    void (*winograd_input)(const nn_tile *tile, float *planes, const float *image);
    void (*winograd_input_adjoint)(const nn_tile *tile, float *image, const float *planes);
    void (*winograd_expand)(const nn_tile *tile, int side, float *planes, const float *image);
    void (*winograd_reduce)(const nn_tile *tile, int side, float *image, const float *planes,
                            bool accumulate);

    /* `addend` may be NULL, and `y` may be `x`. */
    void (*activate)(const nn_affine *affine, float *y, const float *x, const float *addend);
    /* Multiplies `grad` by the activation's derivative. */
    void (*activate_grad)(const nn_affine *affine, float *grad, const nn_slope *slope);
    /* Adds each channel's sums of (x - center) and of its square. */
    void (*moments)(float *sum, float *squares, const float *x, const float *center, size_t pixels,
                    size_t channels);
    /* grad = grad * scale + (raw - mean) * tilt + shift, per channel. */
    void (*normalize_grad)(const nn_affine *affine, float *grad, const float *raw, const float *mean,
                           const float *tilt);

    /* `winners` gets the index in the image of each maximum, and may be NULL. */
    void (*maxpool)(const nn_pool_line *line, float *y, int32_t *winners, const float *image);
    void (*maxpool_grad)(const nn_pool_line *line, float *image, const float *dy, const int32_t *winners);
    void (*avgpool)(const nn_pool_line *line, float *y, const float *image);
    void (*avgpool_grad)(const nn_pool_line *line, float *image, const float *dy);

    /* y (+)= x, with values dropped as `key` decides and the rest scaled up. */
    void (*dropout)(float *y, const float *x, size_t count, uint64_t key, float probability, bool accumulate);
    /* With a `y_stride` of 0 and `accumulate`, it sums over the pixels. */
    void (*operate)(const nn_operation *operation, float *y, size_t y_stride, bool accumulate);
    void (*add)(float *y, const float *x, size_t count);
    /* x = exp(x) */
    void (*exponentiate)(float *x, size_t count);
    /* Not finite if a value is not, or is past 1e19. The floats need not be aligned. */
    double (*sum_squares)(const void *floats, size_t count);

    /* Each returns the sum of the magnitudes of all that it wrote. */
    float (*sgd)(const nn_descent *descent, float *w, float *velocity, const float *g, size_t count);
    float (*adam)(const nn_descent *descent, float *w, float *m, float *v, const float *g, size_t count);
} nn_kernels;

extern const nn_kernels nn_kernels_avx512, nn_kernels_avx2, nn_kernels_neon, nn_kernels_portable;

/* The tables that this CPU can run, fastest first; NULL past the last. */
const nn_kernels *nn_kernels_available(size_t index);

#endif
