/* From a step's integer sums to its output: the scales of the input and the weights, the tail, and the
 * output's own scale, in one pass. */
#ifndef NN_OPS_LOW_REQUANTIZE_H
#define NN_OPS_LOW_REQUANTIZE_H

#include "engine/ops/op.h"

/* Whether that pass can apply it. Curves could differ in their last bit between back ends. */
bool nn_requantizes(nn_activation activation);

/* Per channel. */
typedef struct {
    double *gain; /* what one unit of a sum is worth, in units of the input */
    int32_t *offset;
    float *scale, *shift;
} nn_requantizer;

/* It must be carved first from the step's cache. */
nn_requantizer nn_carve_requantizer(const nn_step *step, nn_carver *carver);
/* Before each pass, once the op has set each channel's gain and offset. */
void nn_requantizer_prepare(const nn_step *step, const nn_pass *pass);
/* For a kernel that requantises its own sums, from the output's first value on. */
nn_requantization nn_requantization_of(const nn_step *step);
/* The same from a later value, which is in that channel. */
nn_requantization nn_requantization_from(const nn_requantization *whole, size_t index, size_t channel);
void nn_requantize(const nn_step *step, const int32_t *sums, size_t first, size_t pixels);

#endif
