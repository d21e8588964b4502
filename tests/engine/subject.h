/* The engine as a test subject: runtimes, models built from a spec, batches, and copies of a model's state.
 */
#ifndef TESTS_ENGINE_SUBJECT_H
#define TESTS_ENGINE_SUBJECT_H

#include "tests/engine/spec.h"

/* The `error` argument for calls under these macros. */
extern nn_error engine_error;
#define assert_ok(call) assert_status(call, NN_OK)
#define assert_status(call, status) check_status_at(__FILE__, __LINE__, call, status, NULL)
#define assert_refused(call, status, field) check_status_at(__FILE__, __LINE__, call, status, field)
void check_status_at(const char *file, int line, nn_status got, nn_status want, const char *field);

/* Every back end of this CPU on 1, 2 and 3 threads. They start and stop as cmocka group fixtures.
 * TEST_BACKEND keeps only one. */
enum { MAX_RUNTIMES = 24, MOST_THREADS = 3 };
extern nn_runtime *runtimes[MAX_RUNTIMES];
extern size_t runtime_count;
int runtimes_start(void **state);
int runtimes_stop(void **state);
int runtime_threads(size_t index);

/* Every model draws the same random streams. */
nn_host host_of(const net_spec *spec, nn_runtime *runtime);
nn_model *model_of(const net_spec *spec, nn_runtime *runtime);
size_t tensor_index(const nn_model *model, const char *name);
/* For `free`. */
float *tensor_copy(const nn_model *model, size_t index, nn_slot slot);

/* Inputs in [-1, 1], and for the way back either class labels or a gradient. */
typedef struct {
    nn_batch batch;
    float *input, *grad;
    int32_t *labels;
} sample;

sample sample_of(const net_spec *spec, const nn_model *model, size_t rows, uint64_t seed);
void sample_free(sample *data);
/* Forward and backward on a sample; and those with an update. Each returns the loss. */
double accumulate(nn_model *model, const sample *data);
double train_step(nn_model *model, const sample *data);

/* Every tensor followed by its moments, and the progress. */
typedef struct {
    float *floats;
    size_t count;
    nn_progress progress;
} snapshot;

snapshot snapshot_of(nn_model *model);
/* The snapshot must have been made after an update. */
void snapshot_restore(const snapshot *saved, nn_model *model);
/* To the bit, leaving out the count of passes. */
void assert_state_is(nn_model *model, const snapshot *saved);
void assert_same_state(nn_model *model, nn_model *other);

#endif
