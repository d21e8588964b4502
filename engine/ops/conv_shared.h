/* What every form of convolution shares: cutting the batch into parts, and joining their gradients. */
#ifndef NN_OPS_CONV_SHARED_H
#define NN_OPS_CONV_SHARED_H

#include "engine/ops/tail.h"

/* Work is counted in lines: of output, or of tiles. A backward pass that scatters into the input's gradient
 * gives each part whole images, as neighbouring lines overlap there. */
int nn_conv_parts(const nn_step *step, const nn_pass *pass, size_t image_lines, bool scatters);
nn_range nn_conv_lines(const nn_part *part, size_t image_lines, bool scatters);

/* A part's share of the weights' gradient. It must be carved first from the part's scratch. */
typedef struct {
    float *values;
    bool started; /* whether to add to it */
} nn_weight_grad;

nn_weight_grad nn_carve_weight_grad(const nn_step *step, nn_carver *carver);
/* The first part has the real gradient for its share. */
nn_weight_grad nn_part_weight_grad(const nn_part *part);
void nn_join_weight_grads(const nn_step *step, const nn_pass *pass, int parts);

/* Writes the transpose of the weights: for each group and each `run` of its rows, a matrix in panels with a
 * row per output. */
void nn_transpose_weights(const nn_step *step, float *to, size_t run);

#endif
