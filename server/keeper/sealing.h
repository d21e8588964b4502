/* The keeper's half of saving and loading. It deals in keys, manifests and digests, and never in tensors. */
#ifndef SN_KEEPER_SEALING_H
#define SN_KEEPER_SEALING_H

#include "server/keeper/keys.h"
#include "server/keeper/worker.h"

/* Appends the worker's model to `output`, as a sealed file. After a failure, discard what was written. */
SN_MUST_USE sn_status sn_seal_model(int output, sn_worker *worker, const sn_key_source *keys,
                                    sn_error *error);

/* Starts a fresh worker on a frozen model file, sealed or plain, under the policy that the file and the
 * session's record leave. No other worker is touched. */
SN_MUST_USE sn_status sn_load_model(sn_worker **out, const sn_region *file, const sn_session_record *record,
                                    sn_worker_kind *kind, const sn_key_source *keys, sn_error *error);

#endif
