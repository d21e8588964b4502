/* The Gaussian noise of DP-SGD.
 *
 * Noise that is simply added in floating point gives itself away: which sums can occur at all depends on the
 * value beneath. So, as in Mironov's snapping mechanism (2012), each sum is made in a far finer precision and
 * then rounded to a power of two, here about a thousandth of the deviation. Every value can then reach every
 * multiple of it. */
#ifndef NN_TRAIN_NOISE_H
#define NN_TRAIN_NOISE_H

#include "engine/core/params.h"

/* Adds it to the gradient of every trainable tensor, from the host's `secret_random`. */
void nn_noise_add(nn_params *params, double deviation, const nn_host *host);

#endif
