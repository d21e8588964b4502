/* One model under one policy: serves the commands of a session, and turns it into the parts of a model file
 * and back. It knows nothing of processes, encryption or signatures. One thread at a time; call sodium_init
 * first. */
#ifndef SN_WORKER_SESSION_H
#define SN_WORKER_SESSION_H

#include "engine/engine.h"
#include "proto/body.h"
#include "proto/command.h"
#include "proto/policy.h"

typedef struct sn_session sn_session;

/* An empty session, in the state `building`. Copies `policy`; `runtime` must outlive it. `memory_limit` is in
 * bytes, and 0 is none. */
SN_MUST_USE sn_status sn_session_new(sn_session **out, const sn_policy *policy, nn_runtime *runtime,
                                     size_t memory_limit, sn_error *error);
/* Wipes the model. Accepts NULL. */
void sn_session_free(sn_session *session);

/* Serves creation (`network?`, `layers?`, giving `warnings`; a `policy` field is passed over), description
 * and every model command but saving and loading. Request and reply both pass the policy gate.
 *
 * `reply` starts empty, and is left empty on failure. Its tensors may borrow the session's memory, so send it
 * before the next call. The request's F32 and U8 `input` is read in place; all else is copied before use. */
SN_MUST_USE sn_status sn_session_execute(sn_session *session, sn_command command, const sn_body *request,
                                         sn_body *reply, sn_error *error);

/* ---- Saving and loading. What these carry is secret, and may leave the worker only sealed. ---- */

/* Makes the session `ready`. Gives the manifest's model fields as a new object (`network`, `layers`, `step`,
 * `progress`, `random_key`), and the number of tensors, the optimiser's under "opt." included. */
SN_MUST_USE sn_status sn_session_export(sn_session *session, json_t **manifest, size_t *tensor_count,
                                        sn_error *error);
/* After sn_session_export, and until the next command: a tensor's name, type (F32) and shape, with no data.
 */
sn_tensor sn_session_export_describe(const sn_session *session, size_t index);
/* Likewise its values: `count` floats, into memory that need not be aligned. */
void sn_session_export_read(const sn_session *session, size_t index, void *out);

/* Fills a session fresh from sn_session_new, and makes it `ready`. Reads the model fields of `manifest` and
 * passes over the others; `tensors` must hold the model's tensors and no more. Keeps no pointer into either.
 * Errors quote nothing of them. After a failure the session can only be freed. */
SN_MUST_USE sn_status sn_session_import(sn_session *session, const json_t *manifest, const sn_body *tensors,
                                        sn_error *error);

#endif
