/* Matrix products of any size, blocked for the cache and cut into parts. */
#ifndef NN_OPS_GEMM_H
#define NN_OPS_GEMM_H

#include "engine/core/runtime.h"

typedef enum {
    NN_ROW_MAJOR,
    NN_TRANSPOSED,
    NN_PANELS,            /* as weights are kept (nn_packing); B and C only */
    NN_PANELS_TRANSPOSED, /* B only: its transpose is in panels */
} nn_layout;

/* C (+)= A B, where A is m by k and B is k by n. A stride is that of the rows as stored; panels have none.
 * B in panels is followed by NN_SLACK readable bytes. */
typedef struct {
    size_t m, n, k;
    const float *a, *b;
    float *c;
    nn_layout a_layout, b_layout, c_layout;
    size_t a_stride, b_stride, c_stride;
    bool accumulate;
} nn_gemm;

size_t nn_gemm_scratch_bytes(const nn_kernels *kernels);
/* `scratch` has that many bytes for each thread, `scratch_stride` apart. */
void nn_gemm_run(nn_runtime *runtime, const nn_gemm *gemm, char *scratch, size_t scratch_stride);

/* Runs a product of any depth and width, whose `b` is a matrix in panels. Ignores `b_stride`. */
void nn_multiply_by_panels(const nn_kernels *kernels, const nn_product *product);

/* Writes the transpose of a block of a `height` by `width` matrix in panels. Its columns start at a panel's.
 */
void nn_transpose_panels(const nn_kernels *kernels, float *to, const float *panels, size_t height,
                         size_t width, nn_range rows, nn_range columns);

#endif
