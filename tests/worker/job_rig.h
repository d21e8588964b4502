/* A session, a row file and a job on them, all in this process and on this thread. */
#ifndef TESTS_WORKER_JOB_RIG_H
#define TESTS_WORKER_JOB_RIG_H

#include "server/worker/job.h"
#include "server/worker/state.h"
#include "tests/worker/story.h"

enum { RIG_ROWS = 12, RIG_WIDTH = 4, RIG_CLASSES = 3 };

#define RIG_HEAD "{'type': 'dense', 'outputs': 3}, {'type': 'softmax'}"
#define RIG_DROPOUT "{'type': 'dense', 'outputs': 5, 'activation': 'tanh'}, {'type': 'dropout'}, " RIG_HEAD
#define RIG_BATCHNORM "{'type': 'batchnorm'}, " RIG_DROPOUT

typedef struct {
    float input[RIG_WIDTH];
    int32_t label;
} rig_row;

typedef struct {
    sn_session *session;
    sn_job_order order; /* plain, of one step on all the rows, until the test changes it */
    int file;
    sn_pulse pulse;
    sn_job *job;
    sn_error error;
} job_rig;

/* The story's fixture, but with the system's randomness. Stop with story_stop. */
int rig_start(void **state);

/* The same rows each time. */
void rig_fill(rig_row rows[RIG_ROWS]);
/* A seeded network that takes two rows at a time, with plain SGD at lr 1. NULL `rows` are rig_fill's. */
void rig_open(job_rig *rig, const char *layers, const rig_row *rows);
void rig_close(job_rig *rig);

void rig_call(job_rig *rig, sn_command command, const char *json, sn_status status);
void rig_begin(job_rig *rig);
/* Begins the job, and runs it. */
sn_status rig_run(job_rig *rig);
/* Replaces the session with one from that checkpoint, or from its own for NULL, as the keeper would. */
void rig_resume(job_rig *rig, const sn_buffer *checkpoint);
void rig_damage(job_rig *rig, uint64_t row);
/* The first tensor, which for RIG_HEAD alone is this large. */
void rig_read_weights(const job_rig *rig, float out[RIG_CLASSES * RIG_WIDTH]);

#endif
