#include "server/worker/job_thread.h"

#include "server/common/system.h"

enum { STACK_BYTES = 512 << 10 };

static void *await_job(void *argument)
{
    sn_job_thread *self = argument;
    sn_error error;

    while (sem_wait(&self->woken) != 0)
        continue;
    if (!self->job)
        return NULL;
    const sn_status status = sn_job_run(self->job, &error);
    sn_fd_close(&self->dataset);
    sn_answer(&self->ending, status, (sn_outgoing){0}, &error);
    return NULL;
}

sn_status sn_job_thread_start(sn_job_thread *out, sn_error *error)
{
    pthread_attr_t attributes;

    *out = (sn_job_thread){0};
    sem_init(&out->woken, 0, 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    const int result = pthread_create(&out->thread, &attributes, await_job, out);
    pthread_attr_destroy(&attributes);
    out->is_started = result == 0;
    errno = result;
    return out->is_started ? SN_OK : sn_fail_system(error, "start a thread");
}

void sn_job_thread_give(sn_job_thread *self, sn_job *job, int dataset, int ending)
{
    self->job = job;
    self->dataset = dataset;
    self->ending.fd = ending;
    sem_post(&self->woken);
}

void sn_job_thread_end(sn_job_thread *self)
{
    if (!self->is_started)
        return;
    if (self->job)
        sn_job_stop(self->job);
    else
        sem_post(&self->woken);
    pthread_join(self->thread, NULL);
    sn_job_free(self->job);
    sn_channel_close(&self->ending);
    sem_destroy(&self->woken);
    *self = (sn_job_thread){0};
}
