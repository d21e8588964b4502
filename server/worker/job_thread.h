/* The thread that runs a worker's one job, so that the worker answers messages however long a step takes. It
 * is started in advance, because the sandbox allows no new thread. */
#ifndef SN_WORKER_JOB_THREAD_H
#define SN_WORKER_JOB_THREAD_H

#include <pthread.h>
#include <semaphore.h>

#include "server/common/channel.h"
#include "server/worker/job.h"

/* All zeros is none. It must not move once started. */
typedef struct {
    bool is_started;
    pthread_t thread;
    sem_t woken;
    sn_job *job; /* NULL until it is given one */
    int dataset;
    sn_channel ending;
} sn_job_thread;

SN_MUST_USE sn_status sn_job_thread_start(sn_job_thread *out, sn_error *error);
/* Takes over the job, its dataset's file, and a socket on which to report how the job ended. */
void sn_job_thread_give(sn_job_thread *self, sn_job *job, int dataset, int ending);
/* Stops and frees the job, if there is one, and ends the thread. */
void sn_job_thread_end(sn_job_thread *self);

#endif
