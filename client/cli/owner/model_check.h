/* What can be told of a model without building its network, which only a daemon does. */
#ifndef SN_CLIENT_CLI_OWNER_MODEL_CHECK_H
#define SN_CLIENT_CLI_OWNER_MODEL_CHECK_H

#include "proto/body.h"

/* Checks the outline of a manifest, and the tensors' names, types and values. Only an error in the manifest
 * has a field. */
SN_MUST_USE sn_status model_check(const json_t *manifest, const sn_body *tensors, sn_error *error);
bool is_optimizer_state(const sn_tensor *tensor);
/* The network's schedule, if it is of a kind whose rate falls to 0 at `steps`. */
json_t *finite_schedule(const json_t *network);

#endif
