/* A network on the engine, with one batch of random rows. */
#ifndef BENCH_SUBJECT_H
#define BENCH_SUBJECT_H

#include "server/worker/model.h"

typedef struct {
    const char *path;    /* of a JSON file with `network` and `layers` */
    const char *backend; /* NULL is the fastest */
    int threads;
    int rows;       /* 0 is the network's batch */
    nn_dtype dtype; /* of the mode; int8 is calibrated on the batch itself */
    bool train, input_gradients;
} bench_setup;

typedef struct {
    nn_runtime *runtime;
    sn_model *model;
    nn_batch batch;
    float *grad; /* at the output, for a network with no loss */
    bool train;
} bench_subject;

void bench_subject_open(bench_subject *out, const bench_setup *setup);
void bench_subject_close(bench_subject *subject);

/* A bench_task: a forward pass and, in training, the backward pass and the update. */
void bench_subject_step(void *subject);

/* Exits unless the engine's call succeeded. */
void bench_require(nn_status status, const nn_error *error);

#endif
