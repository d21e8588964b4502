/* Binary convolutions are the ordinary ops on derived weights: see nn_step_weights. Those ops write the
 * gradient to the real weights' tensor, which is all that training straight through takes. */
#ifndef NN_OPS_BINARY_H
#define NN_OPS_BINARY_H

#include "engine/ops/op.h"

/* Fills the step's `binary_weights` with each filter's signs times its mean magnitude. */
void nn_binarize_weights(const nn_step *step, const nn_pass *pass);

#endif
