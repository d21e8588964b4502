/* Checks tensors that are to become a model's state. */
#ifndef SN_WORKER_WEIGHTS_H
#define SN_WORKER_WEIGHTS_H

#include "server/worker/rows.h"

/* Copies `tensor` into `scratch` as floats, if it can stand in that slot of the tensor described: it has the
 * shape or is flat, its values are finite, and variances are not negative. */
SN_MUST_USE sn_status sn_weights_convert(sn_scratch *scratch, const sn_tensor *tensor,
                                         const nn_tensor_info *info, nn_slot slot, sn_error *error);

#endif
