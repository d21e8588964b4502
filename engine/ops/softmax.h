#ifndef NN_OPS_SOFTMAX_H
#define NN_OPS_SOFTMAX_H

#include "engine/ops/op.h"

/* ln p[i] is (logits[i] - peak) / temperature - log_sum. */
typedef struct {
    double peak, log_sum;
} nn_softmax_scale;

/* `p` may be `logits`. */
nn_softmax_scale nn_softmax(const nn_kernels *kernels, float *p, const float *logits, size_t count,
                            double temperature);

#endif
