/* Sizes, errors and memory, for the engine's own use. */
#ifndef NN_CORE_UTIL_H
#define NN_CORE_UTIL_H

#include "engine/engine.h"

enum { NN_ALIGNMENT = 64 };

static inline size_t nn_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t nn_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t nn_divide_up(size_t a, size_t b)
{
    return (a + b - 1) / b;
}

/* Sums and products of sizes stop at SIZE_MAX, which no limit admits. */
static inline size_t nn_plus(size_t a, size_t b)
{
    size_t sum;
    return __builtin_add_overflow(a, b, &sum) ? SIZE_MAX : sum;
}

static inline size_t nn_times(size_t a, size_t b)
{
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

static inline size_t nn_pixels(nn_shape shape)
{
    return (size_t)shape.h * (size_t)shape.w;
}

void nn_error_set(nn_error *error, const char *field, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define nn_fail(error, status, ...) (nn_error_set(error, __VA_ARGS__), (status))
#define nn_fail_memory(error) nn_fail(error, NN_NO_MEMORY, "", "out of memory")
/* Turns the field "lr" into "optimizer.lr". */
void nn_error_within(nn_error *error, const char *outer);

/* Each refuses NaN, and names the field and the range. */
NN_MUST_USE nn_status nn_check_range(double value, double low, double high, const char *field,
                                     nn_error *error);

/* Aligned and not cleared; large blocks ask for huge pages. Release with free(). */
void *nn_allocate(size_t bytes);

/* Cuts arrays out of one block. With no base it only counts, so one function both sizes and lays out. */
typedef struct {
    char *base;
    size_t used;
} nn_carver;

/* What an array takes in a block: aligned, and with the slack that a product may read. */
size_t nn_padded(size_t bytes);
void *nn_carve(nn_carver *carver, size_t count, size_t size);

static inline float *nn_carve_floats(nn_carver *carver, size_t count)
{
    return nn_carve(carver, count, sizeof(float));
}

#endif
