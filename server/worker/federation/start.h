/* The model that a round starts from, and the part of it that a round can change. */
#ifndef SN_WORKER_FEDERATION_START_H
#define SN_WORKER_FEDERATION_START_H

#include "proto/sealed.h"
#include "server/worker/model.h"

/* Whether a contribution holds it. Training leaves the other tensors as the aggregator has them. */
static inline bool sn_tensor_travels(const nn_tensor_info *info)
{
    return info->trainable || info->is_live_statistic;
}

/* Of its input, layers and every tensor's values and moments, but not of the settings, which a site may
 * choose. */
SN_MUST_USE sn_status sn_model_digest(sn_digest *out, const sn_model *model, sn_error *error);

#endif
