/* One update of all trainable tensors: whole, or not at all if any result would not be finite. */
#ifndef NN_TRAIN_OPTIMIZER_H
#define NN_TRAIN_OPTIMIZER_H

#include "engine/core/params.h"

static inline int nn_optimizer_moments(nn_optimizer_type type)
{
    return type == NN_SGD ? 1 : 2;
}

typedef struct {
    nn_optimizer figures; /* with this update's rate */
    int64_t number;       /* of this update since the moments were cleared, from 1 */
    size_t rows;          /* behind the summed gradients */
    double proximal;      /* unless it is 0, the anchors pull on the gradients, in place */
} nn_update_request;

/* `bound` is at least the magnitude of every weight and moment, or infinite if that is not known; it is kept
 * so. Returns false, with no weight or moment changed, if the update would diverge. */
bool nn_optimizer_apply(nn_runtime *runtime, nn_params *params, const nn_update_request *request,
                        double *bound);

#endif
