/* Input rows with their labels, cut into requests for one model. Each function says why if it fails. */
#ifndef SN_CLIENT_CLI_DATA_DATASET_H
#define SN_CLIENT_CLI_DATA_DATASET_H

#include <stdint.h>

#include "client/cli/data/table.h"

/* What a model takes and gives. */
typedef struct {
    row_shape input;
    size_t classes, batch;
} model_form;

/* All zeros is a closed one. */
typedef struct {
    table inputs;
    const char *labels_path;
    int32_t *labels; /* NULL for none */
    size_t *order;   /* NULL for the file's own */

    model_form form;
    sealnet_request *request; /* the batch that was last loaded */
    uint8_t *batch_inputs;
    int32_t *batch_labels;
} dataset;

/* `labels_path` may be NULL. Close it in any case. */
bool dataset_open(dataset *data, const char *inputs_path, const char *labels_path);
/* Refuses rows or labels that the model cannot take, and prepares for batches. */
bool dataset_bind(dataset *data, const model_form *form);
/* Orders the rows by `seed` and `epoch` alone, the same on every machine. */
bool dataset_shuffle(dataset *data, uint64_t seed, uint64_t epoch);
/* Loads `data->request` with the batch that starts at position `first`. Returns its rows: 0 on failure. */
size_t dataset_load_batch(dataset *data, size_t first);
void dataset_close(dataset *data);

#endif
