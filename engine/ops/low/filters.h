/* The weights of a low-precision product, which are converted once. */
#ifndef NN_OPS_LOW_FILTERS_H
#define NN_OPS_LOW_FILTERS_H

#include "engine/ops/op.h"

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
