/* A session as the manifest fields and tensors of a file (docs/api.md). All of it is secret, and may leave
 * the worker only sealed. restore.c is the way back. */
#ifndef SN_WORKER_SNAPSHOT_H
#define SN_WORKER_SNAPSHOT_H

#include "proto/buffer.h"
#include "server/worker/rows.h"
#include "server/worker/session.h"

typedef enum {
    SN_SNAPSHOT_MODEL,        /* the model and its optimiser */
    SN_SNAPSHOT_CHECKPOINT,   /* the whole session, in whatever state */
    SN_SNAPSHOT_CONTRIBUTION, /* what training has changed, for the aggregator alone */
} sn_snapshot_kind;

/* One of the engine's arrays. */
typedef struct {
    size_t tensor;
    nn_slot slot;
} sn_array;

/* It holds no values, but reads them from the session, so it lasts only until the next command. */
typedef struct {
    sn_body parts; /* the fields, and the tensors described: the engine's arrays, then any stash and tally */
    sn_array *arrays; /* where each of the former is */
    size_t array_count;
    const sn_session *session;
    sn_scratch scratch; /* for the largest */
    sn_snapshot_kind kind;
} sn_snapshot;

/* Changes nothing that a caller can see. Clear `out` afterwards, whatever the result. */
SN_MUST_USE sn_status sn_snapshot_take(sn_snapshot *out, sn_session *session, sn_snapshot_kind kind,
                                       sn_error *error);
/* Gives the tensors' data, one tensor at a time. */
sn_tensor_source sn_snapshot_source(sn_snapshot *snapshot);
void sn_snapshot_clear(sn_snapshot *snapshot);

/* ---- Shared with restore.c ---- */

/* Only the arrays and their descriptions: what a file of that kind must hold for the session as it is. */
SN_MUST_USE sn_status sn_snapshot_list_arrays(sn_snapshot *out, const sn_session *session,
                                              sn_snapshot_kind kind, sn_error *error);

#define SN_MOMENT_PREFIX "opt."
#define SN_ANCHOR_PREFIX "anchor."

#endif
