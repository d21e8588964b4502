/* The backward pass of convolutions and dense layers in bf16. */
#ifndef NN_OPS_LOW_BACKWARD_H
#define NN_OPS_LOW_BACKWARD_H

#include "engine/ops/op.h"

nn_needs nn_bf16_backward_needs(const nn_step *step);
void nn_bf16_backward(const nn_step *step, nn_pass *pass);

#endif
