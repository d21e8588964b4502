/* The running jobs. Each has a supervisor, on a thread of the pool. The store says whether a job is running;
 * all here is rebuilt from that at a start. */
#ifndef SN_KEEPER_JOBS_JOBS_H
#define SN_KEEPER_JOBS_JOBS_H

#include "server/keeper/datasets/datasets.h"
#include "server/keeper/sessions.h"

typedef struct sn_supervisor sn_supervisor;
typedef struct sn_charge_turn sn_charge_turn;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed; /* a supervisor has ended, or a turn has */
    sn_supervisor *supervisors;
    sn_charge_turn *turns; /* budget.c's */
    atomic_bool is_stopping;
    sn_sessions *sessions;
    sn_datasets *datasets;
    sn_pool *pool;
} sn_jobs;

/* Takes up a job that the store holds as running. The caller is in its session's seat, and has stored
 * the worker there, which this stops. */
SN_MUST_USE sn_status sn_jobs_supervise(sn_jobs *jobs, sn_seat *seat, const sn_job *job, sn_error *error);
/* The same for all of them. Call it before the front starts, or it could reach a model in mid-job. */
SN_MUST_USE sn_status sn_jobs_resume_all(sn_jobs *jobs, sn_error *error);

/* Cancels the job with this id, or those of the session, dataset or key that has it, and waits a while for
 * them to end. The caller must not be in a seat. */
void sn_jobs_cancel(sn_jobs *jobs, const char *id);
/* Has each job checkpointed and its thread ended, to carry on at the next start. It does not wait. */
void sn_jobs_pause_all(sn_jobs *jobs);

/* Brings the `step` of a running job up to date. */
void sn_jobs_read_progress(sn_jobs *jobs, sn_job *job);
/* A bound on what the first `step` steps of a job with noise spend. */
SN_MUST_USE sn_status sn_jobs_epsilon_so_far(double *out, sn_jobs *jobs, const sn_job *job, sn_error *error);

#endif
