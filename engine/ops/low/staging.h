/* The input of a low-precision product, which is converted a chunk at a time as patches.h stages it. */
#ifndef NN_OPS_LOW_STAGING_H
#define NN_OPS_LOW_STAGING_H

#include "engine/ops/patches.h"

/* A dense layer becomes a 1x1 convolution of one pixel. */
nn_step nn_step_as_conv(const nn_step *step);
/* The step as patches.h should see it: each pixel of its input is a number of words that hold operands of
 * this form. */
nn_step nn_step_on_words(const nn_step *step, nn_operands form);
/* The same, but a picture's few channels would leave much of each word empty. Then the view's window is one
 * column wide, and each of its pixels holds a whole row of the real window. */
nn_step nn_step_on_full_words(const nn_step *step, nn_operands form);

#endif
