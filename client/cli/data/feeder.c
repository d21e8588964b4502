#include "client/cli/data/feeder.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/data/scaling.h"
#include "client/cli/report.h"

enum { SLOTS = 2 }; /* the batch in use, and the one being read */

struct feeder {
    feed_plan plan;
    size_t *order; /* this epoch's, if shuffled */
    batch slots[SLOTS];
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    uint64_t filled, taken, released;
    bool ended;
};

uint64_t batches_in(size_t rows, size_t batch_rows)
{
    return (rows + batch_rows - 1) / batch_rows;
}

feed_plan one_pass(const dataset *data, const row_list *rows)
{
    return (feed_plan){
        .rows = rows, .batch_rows = data->form.batch, .count = batches_in(rows->count, data->form.batch)};
}

batch batch_slice(const batch *whole, size_t first, size_t rows)
{
    const dataset *data = whole->data;
    return (batch){.data = data,
                   .rows = rows < whole->rows - first ? rows : whole->rows - first,
                   .inputs = whole->inputs + first * table_row_bytes(&data->inputs),
                   .labels = whole->labels ? whole->labels + first : NULL,
                   .truth = whole->truth ? whole->truth + first * data->form.outputs : NULL};
}

void batch_put_inputs(sealnet_request *request, const batch *rows)
{
    const row_shape *input = &rows->data->form.input;
    size_t shape[1 + TABLE_MAX_RANK] = {rows->rows};
    memcpy(shape + 1, input->sizes, sizeof input->sizes);
    sealnet_request_tensor(request, "input", rows->data->inputs.dtype, 1 + input->rank, shape, rows->inputs);
}

void batch_put_answers(sealnet_request *request, const batch *rows)
{
    if (rows->labels)
        sealnet_request_labels(request, rows->labels, rows->rows);
    if (rows->truth)
        sealnet_request_tensor(request, "truth", SEALNET_F32, 2,
                               (size_t[]){rows->rows, rows->data->form.outputs}, rows->truth);
}

static bool read_row(batch out, size_t row)
{
    const dataset *data = out.data;
    size_t answer = dataset_answer_row(data, row);
    if (out.labels)
        *out.labels = data->answers->labels[answer];
    if (out.truth && !data->answers->read_targets(data->answers, answer, out.truth))
        return false;
    for (size_t i = 0; out.truth && i < data->form.outputs; i++)
        out.truth[i] = (float)scaling_apply(data->target_scaling, i, out.truth[i]);
    return data->inputs.read_row(&data->inputs, row, out.inputs);
}

static bool fill(feeder *self, uint64_t index)
{
    const feed_plan *plan = &self->plan;
    batch *out = &self->slots[index % SLOTS];
    uint64_t number = plan->first + index, per_epoch = batches_in(plan->rows->count, plan->batch_rows);
    size_t first = number % per_epoch * plan->batch_rows, left = plan->rows->count - first;
    if (plan->shuffled && (index == 0 || first == 0))
        row_list_shuffle(self->order, plan->rows, plan->seed, number / per_epoch);

    const size_t *rows = (plan->shuffled ? self->order : plan->rows->rows) + first;
    out->rows = left < plan->batch_rows ? left : plan->batch_rows;
    for (size_t i = 0; i < out->rows; i++)
        if (!read_row(batch_slice(out, i, 1), rows[i]))
            return false;
    return true;
}

static bool wait_for_slot(feeder *self)
{
    pthread_mutex_lock(&self->lock);
    while (!self->ended && self->filled - self->released == SLOTS)
        pthread_cond_wait(&self->changed, &self->lock);
    bool has_slot = !self->ended;
    pthread_mutex_unlock(&self->lock);
    return has_slot;
}

/* Tells the other thread of one more batch, or else of the end. */
static void announce(feeder *self, bool is_batch)
{
    pthread_mutex_lock(&self->lock);
    self->filled += is_batch;
    self->ended |= !is_batch;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

static void *feed(void *context)
{
    feeder *self = context;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL); /* Ctrl-C must not fail a read */
    for (uint64_t index = 0; index < self->plan.count && wait_for_slot(self) && fill(self, index); index++)
        announce(self, true);
    announce(self, false);
    return NULL;
}

static bool allocate(batch *slot, const dataset *data, size_t rows)
{
    *slot = (batch){.data = data, .inputs = calloc(rows, table_row_bytes(&data->inputs))};
    if (data->answers && data->answers->target_count)
        slot->truth = calloc(rows, data->form.outputs * sizeof *slot->truth);
    else if (data->answers)
        slot->labels = calloc(rows, sizeof *slot->labels);
    return slot->inputs && (!data->answers || slot->truth || slot->labels);
}

feeder *feeder_start(const dataset *data, feed_plan plan)
{
    size_t rows = plan.rows->count < plan.batch_rows ? plan.rows->count : plan.batch_rows;
    feeder *self = malloc(sizeof *self);
    if (!self) {
        note("out of memory");
        return NULL;
    }
    *self = (feeder){.plan = plan, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    bool ok = !plan.shuffled || (self->order = calloc(plan.rows->count, sizeof *self->order));
    for (size_t i = 0; ok && i < SLOTS; i++)
        ok = allocate(&self->slots[i], data, rows);
    if (ok && pthread_create(&self->thread, NULL, feed, self) == 0) {
        self->has_thread = true;
        return self;
    }
    note("%s", ok ? "cannot start a thread to read the data" : "out of memory");
    feeder_stop(self);
    return NULL;
}

const batch *feeder_next(feeder *self)
{
    pthread_mutex_lock(&self->lock);
    self->released = self->taken;
    pthread_cond_signal(&self->changed);
    while (!self->ended && self->taken == self->filled)
        pthread_cond_wait(&self->changed, &self->lock);
    const batch *next = self->taken < self->filled ? &self->slots[self->taken++ % SLOTS] : NULL;
    pthread_mutex_unlock(&self->lock);
    return next;
}

void feeder_stop(feeder *self)
{
    if (!self)
        return;
    if (self->has_thread) {
        announce(self, false);
        pthread_join(self->thread, NULL);
    }
    for (size_t i = 0; i < SLOTS; i++) {
        free(self->slots[i].inputs);
        free(self->slots[i].labels);
        free(self->slots[i].truth);
    }
    free(self->order);
    free(self);
}
