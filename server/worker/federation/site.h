/* A site's part in a round: what it started from, and how much it has trained since. */
#ifndef SN_WORKER_FEDERATION_SITE_H
#define SN_WORKER_FEDERATION_SITE_H

#include "server/common/work_report.h"
#include "server/worker/session.h"

/* All zeros is a round that has not begun. */
typedef struct {
    sn_digest start;
    _Atomic int64_t rows; /* behind the updates made; a job counts them while the session describes itself */
    int64_t steps, passes;
    bool has_begun;
    bool trained_openly; /* in ways that the session's history does not show */
} sn_site_work;

/* Notes what a federated model is, unless its round has begun. Call it before anything changes a tensor. */
SN_MUST_USE sn_status sn_site_begin(sn_session *session, sn_error *error);
/* Counts an update that has been made. */
void sn_site_count(sn_site_work *work, nn_backlog update);

/* Refuses a session that may not contribute, or has nothing to. */
SN_MUST_USE sn_status sn_site_check(const sn_session *session, sn_error *error);

/* Sets the field `work` of a checkpoint or contribution, if the round has begun. */
SN_MUST_USE sn_status sn_site_store(json_t *fields, const sn_session *session, sn_error *error);
SN_MUST_USE bool sn_site_restore(sn_site_work *work, const json_t *manifest);

#endif
