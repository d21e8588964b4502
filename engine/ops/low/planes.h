/* The products of winograd.c in bf16, where the CPU multiplies pairs. The transforms stay in f32, and their
 * results are rounded. Every width is a whole number of vectors. */
#ifndef NN_OPS_LOW_PLANES_H
#define NN_OPS_LOW_PLANES_H

#include "engine/ops/op.h"

/* Rounds a `height` by `width` matrix in panels. Each panel shrinks into the first half of its place. */
void nn_round_panels(const nn_step *step, float *panels, size_t height, size_t width);

/* As nn_multiply_by_panels, for such a B and a paired plane A. Sizes count values, not words. It uses up
 * `product`. */
void nn_multiply_by_rounded_panels(const nn_step *step, nn_product *product);

#endif
