/* One job's life: starting its worker, checkpointing it, starting another if it dies, and recording its end.
 */
#ifndef SN_KEEPER_JOBS_SUPERVISOR_H
#define SN_KEEPER_JOBS_SUPERVISOR_H

#include "server/keeper/jobs/jobs.h"

/* A later one overrules an earlier. */
typedef enum { SN_WISH_RUN, SN_WISH_PAUSE, SN_WISH_CANCEL } sn_job_wish;

struct sn_supervisor {
    sn_jobs *jobs;
    sn_seat *seat; /* reserved */
    sn_job job;    /* as it was taken up */
    int wake;      /* an eventfd, written when the wish changes */
    _Atomic sn_job_wish wish;

    /* Under the lock of `jobs`. */
    sn_supervisor *next;
    int64_t accounted_step; /* the latest for which ε is known */
    double accounted_epsilon;
};

/* Returns once the job has ended or is paused, and its seat is released. */
void sn_supervise(sn_supervisor *supervisor);
/* What a worker needs to know of a job, but for its dataset. */
sn_job_order sn_job_order_of(const sn_job *job);

#endif
