/* The two sides of a low-precision product: the input, converted a chunk at a time as it is staged, and the
 * weights, converted once. */
#ifndef NN_OPS_LOW_OPERANDS_H
#define NN_OPS_LOW_OPERANDS_H

#include "engine/ops/patches.h"

/* A dense layer becomes a 1x1 convolution of one pixel. */
nn_step nn_step_as_conv(const nn_step *step);
/* The step as patches.h should see it: each pixel of its input is a number of words that hold operands of
 * this form. */
nn_step nn_step_on_words(const nn_step *step, nn_operands form);

/* One output's weights, `stride` apart, with a row for each tap and input. */
typedef struct {
    const float *values;
    size_t stride, count;
} nn_filter;

nn_filter nn_filter_of(const nn_param *weight, size_t output);
/* How many outputs, from that one on, have their weights side by side and share a panel of `panel` columns.
 */
size_t nn_filters_abreast(const nn_param *weight, size_t output, size_t panel);
/* Its largest magnitude, which becomes 127. */
double nn_filter_peak(nn_filter filter);
int nn_filter_quantized(nn_filter filter, size_t row, double peak);
/* Writes a weight as operand `index` of a word of integers. */
void nn_put_operand(float *word, size_t index, nn_operands form, int weight);

#endif
