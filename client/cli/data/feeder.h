/* Reads and decodes batches on a thread of its own, one ahead of their use. */
#ifndef SN_CLIENT_CLI_DATA_FEEDER_H
#define SN_CLIENT_CLI_DATA_FEEDER_H

#include "client/cli/data/dataset.h"

typedef struct {
    const dataset *data;
    size_t rows;
    uint8_t *inputs;
    int32_t *labels; /* at most one of these two is set */
    float *truth;    /* scaled, as the model sees it */
} batch;

/* Batches are numbered across epochs, and each epoch's last one may be short. */
typedef struct {
    const row_list *rows;
    size_t batch_rows;
    uint64_t first, count;
    bool shuffled;
    uint64_t seed;
} feed_plan;

typedef struct feeder feeder;

uint64_t batches_in(size_t rows, size_t batch_rows);
/* Once through the rows, in order, in the model's batches. */
feed_plan one_pass(const dataset *data, const row_list *rows);

/* `data` must be bound. Says why if it gives NULL. */
feeder *feeder_start(const dataset *data, feed_plan plan);
/* The next batch, which lasts until the next call. NULL past the plan's end, or if a reader has failed and
 * said why. */
const batch *feeder_next(feeder *self);
/* Accepts NULL. */
void feeder_stop(feeder *self);

/* Up to `rows` rows from `first` on, in the same memory. */
batch batch_slice(const batch *whole, size_t first, size_t rows);
/* Each lends the request a part of the batch: `input`, and any `labels` or `truth`. */
void batch_put_inputs(sealnet_request *request, const batch *rows);
void batch_put_answers(sealnet_request *request, const batch *rows);

#endif
