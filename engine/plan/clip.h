/* A backward pass that clips each row's gradient before it sums them, for DP-SGD.
 *
 * The pass first finds only the gradients of the activations, and keeps them. Then each thread takes a row at
 * a time. A dense layer's gradient for one row is an outer product, so its norm follows from the two factors,
 * and the batch's clipped sum is one more product. Every other tensor's gradient is written out for that row
 * alone. What is measured is then what is added, however the sums inside a convolution round or cancel. */
#ifndef NN_PLAN_CLIP_H
#define NN_PLAN_CLIP_H

#include "engine/plan/plan.h"

/* Whether the step's input, saved values and output gradient are read after the last backward step. */
bool nn_clip_reads(const nn_step *step);
/* That each thread needs. */
size_t nn_clip_lane_bytes(const nn_plan *plan);

/* In place of nn_plan_backward. A row whose gradient is not finite adds nothing. */
void nn_clip_backward(nn_plan *plan, double clip);

#endif
