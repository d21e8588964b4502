/* Trains a session's model on a dataset (docs/jobs.md). From sn_job_begin until it is freed, the session only
 * describes itself, and its checkpoints hold the model as of its last update and nothing else of the rows.
 *
 * sn_job_run has a thread to itself. Meanwhile one other may execute commands, take checkpoints between
 * sn_job_hold and sn_job_release, and call sn_job_stop. */
#ifndef SN_WORKER_JOB_H
#define SN_WORKER_JOB_H

#include "server/common/protocol.h"
#include "server/worker/session.h"

typedef struct sn_job sn_job;

/* Refuses what sn_job_begin would, but for a damaged file, and changes nothing. Gives the network's batch,
 * which is all that is asked while the order has no steps. */
SN_MUST_USE sn_status sn_job_check(uint64_t *network_batch, const sn_session *session,
                                   const sn_job_order *order, sn_error *error);

/* Borrows the session, the dataset's file and `pulse`, in which it publishes its progress. If the session
 * came from a checkpoint of this same job, it carries on from there. After a failure, free the session. */
SN_MUST_USE sn_status sn_job_begin(sn_job **out, sn_session *session, const sn_job_order *order, int fd,
                                   sn_pulse *pulse, sn_error *error);
/* Takes the steps that are left. However that ends, it then wipes the rows and all that came of them but the
 * updates. */
SN_MUST_USE sn_status sn_job_run(sn_job *job, sn_error *error);
/* Once this returns, no update is made. sn_job_run fails with the code "stopped" after the piece in hand. */
void sn_job_stop(sn_job *job);

/* Keeps updates from being made. It waits for one that is under way, but never for a step's passes. */
void sn_job_hold(sn_job *job);
void sn_job_release(sn_job *job);

/* Not while it runs. Accepts NULL. */
void sn_job_free(sn_job *job);

#endif
