/* Datasets through their routes, and what the state folder then holds. A failure fails the running test. */
#ifndef TESTS_DAEMON_DATASET_CALLS_H
#define TESTS_DAEMON_DATASET_CALLS_H

#include "tests/daemon/operating.h"

#define TWO_ROWS "{\"input\": [[1, 2], [3, 4]], \"labels\": [0, 1]}"
#define BUDGET "\"budget\": {\"epsilon\": 2, \"delta\": 1e-5}"

typedef struct {
    const test_daemon *daemon;
    char id[64], token[256]; /* of the owner */
} test_dataset;

test_dataset dataset_create(const test_daemon *daemon, const char *token, const char *json);
const http_reply *dataset_as(const test_dataset *dataset, const char *token, int status, const char *method,
                             const char *route, const char *json);
const http_reply *dataset_show(const test_dataset *dataset);
const http_reply *dataset_append(const test_dataset *dataset, int status, const char *json);
/* Sends the two tensors as safetensors, and leaves the reply to be read. */
int dataset_begin_append(const test_dataset *dataset, sn_tensor input, sn_tensor targets);
#define TENSOR(name, dtype, data, ...)                                                                       \
    tensor_of(name, dtype, data, (const size_t[]){__VA_ARGS__}, COUNT_OF(((const size_t[]){__VA_ARGS__})))
sn_tensor tensor_of(const char *name, sn_dtype dtype, const void *data, const size_t *shape, int rank);

/* Rows of PATTERN_WIDTH bytes and a label, which follow from their number. */
enum { PATTERN_WIDTH = 1000 };
int dataset_begin_pattern(const test_dataset *dataset, size_t first, size_t count);
/* The dataset must hold just the first `count` of them. */
void dataset_expect_pattern(const test_dataset *dataset, size_t count);

/* Decrypts every row with the daemon's own keys, as a job does, and appends its input and its target. Gives
 * the failure's code, or "". */
const char *dataset_decrypt(sn_buffer *rows, const test_dataset *dataset);
void dataset_expect_rows(const test_dataset *dataset, const void *wanted, size_t size);
const char *dataset_file(const test_dataset *dataset);
/* -1 if there is none. */
int64_t dataset_file_size(const test_dataset *dataset);

#endif
