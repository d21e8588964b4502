/* The keeper's half of saving and loading, for model files, checkpoints and contributions. It deals in keys,
 * manifests and digests, and never in tensors. */
#ifndef SN_KEEPER_SEALING_H
#define SN_KEEPER_SEALING_H

#include "server/keeper/keys.h"
#include "server/keeper/worker.h"

/* A model file may travel, and opens for the policy's recipients. A checkpoint is the whole of one session,
 * and opens for this daemon alone. A contribution opens for its aggregator alone, and is never loaded. */
typedef enum { SN_FILE_MODEL, SN_FILE_CHECKPOINT, SN_FILE_CONTRIBUTION } sn_file_kind;

/* Streams the worker's model to `output`, sealed, and gives its step. After a failure, discard what was
 * written. */
SN_MUST_USE sn_status sn_seal(sn_sink output, int64_t *step, sn_file_kind kind, sn_worker *worker,
                              sn_key_source *keys, sn_error *error);
/* Tells the worker that its latest file was not kept. sn_seal does so itself when it fails. */
void sn_seal_cancel(sn_worker *worker);

/* Starts a fresh worker on a frozen file. A model file, sealed or plain, gets the policy that it and the
 * session's conditions leave; a checkpoint gets its own back. No other worker is touched. */
SN_MUST_USE sn_status sn_unseal(sn_worker **out, const sn_region *file, sn_file_kind kind,
                                const sn_session_record *record, const sn_session_conditions *conditions,
                                const sn_worker_kind *workers, sn_key_source *keys, sn_error *error);

/* Has a worker that holds no model open a contribution, and verifies it. Gives its manifest, its signer, and
 * the key that opens it, which is for the caller to wipe. */
SN_MUST_USE sn_status sn_inspect_contribution(json_t **manifest, sn_signer *signer, sn_age_file_key *key,
                                              const sn_region *file, const sn_session_record *record,
                                              const sn_worker_kind *workers, sn_key_source *keys,
                                              sn_error *error);

#endif
