/* One model under one policy: serves the commands of a session, which snapshot.h turns into the parts of a
 * file and back. It knows nothing of processes, encryption or signatures. One thread at a time; call
 * sodium_init first. */
#ifndef SN_WORKER_SESSION_H
#define SN_WORKER_SESSION_H

#include "engine/engine.h"
#include "proto/body.h"
#include "proto/command.h"
#include "proto/policy.h"
#include "server/worker/meter.h"

typedef struct sn_session sn_session;

/* An empty session, in the state `building`. Copies `policy`; `runtime` must outlive it. `memory_limit` is in
 * bytes, and 0 is none. */
SN_MUST_USE sn_status sn_session_new(sn_session **out, const sn_policy *policy, nn_runtime *runtime,
                                     size_t memory_limit, sn_error *error);
/* Wipes the model. Accepts NULL. */
void sn_session_free(sn_session *session);

/* A policy with max_rows needs one. What it points at must outlive the session. */
void sn_session_set_meter(sn_session *session, sn_row_meter meter);
/* For a session with `accepts`: it may have no model but one from a file. */
void sn_session_forbid_building(sn_session *session);

/* Counts that only go up. */
typedef struct {
    uint64_t changes;    /* to anything that a checkpoint holds */
    uint64_t milestones; /* changes that a crash must not undo: the end of building, and replacements */
    uint64_t rows;       /* of input that a handler was given, whatever came of them */
    bool trained_openly; /* weights, running statistics or spans have been set, other than by a DP job */
} sn_session_history;

sn_session_history sn_session_read_history(const sn_session *session);
/* Whether, just after this command, its caller is likely to come back for a pass that no checkpoint holds. */
bool sn_session_holds_pass(const sn_session *session, sn_command latest);

/* Serves creation (`network?`, and `layers?` or `cfg?` with `range?`, giving `warnings`, and in `layers` how
 * many the cfg has; `policy` and `accepts` are passed over), description and every model command but saving
 * and loading. Request and reply both pass the policy gate.
 *
 * `reply` starts empty, and is left empty on failure. Its tensors may borrow the session's memory, so send it
 * before the next call. The request's F32 and U8 `input` is read in place; all else is copied before use. */
SN_MUST_USE sn_status sn_session_execute_as(sn_session *session, sn_role role, sn_command command,
                                            const sn_body *request, sn_body *reply, sn_error *error);
/* The same for the session's owner. */
SN_MUST_USE sn_status sn_session_execute(sn_session *session, sn_command command, const sn_body *request,
                                         sn_body *reply, sn_error *error);

/* Refuses, with 409, a session that has begun a job (job.h). */
SN_MUST_USE sn_status sn_session_require_no_job(const sn_session *session, sn_error *error);

/* Makes the session `ready`, as whatever shows something of its weights must. */
void sn_session_end_building(sn_session *session);

/* Each fills a session fresh from sn_session_new, from the parts of a file (snapshot.h). It reads its own
 * fields of `manifest` and passes over the others; `tensors` must hold its tensors and no more. It keeps no
 * pointer into either, and its errors quote nothing of them. After a failure the session can only be freed.
 */

/* From a model file, which makes the session `ready`. */
SN_MUST_USE sn_status sn_session_import(sn_session *session, const json_t *manifest, const sn_body *tensors,
                                        sn_error *error);
/* From a checkpoint. */
SN_MUST_USE sn_status sn_session_resume(sn_session *session, const json_t *manifest, const sn_body *tensors,
                                        sn_error *error);

#endif
