/* Input rows with their labels or targets, matched to one model. Each function says why if it fails. */
#ifndef SN_CLIENT_CLI_DATA_DATASET_H
#define SN_CLIENT_CLI_DATA_DATASET_H

#include "client/cli/data/table.h"
#include "client/cli/options.h"

enum { RECORD_FORMAT = 1 }; /* of what the command line keeps in a network's `data` */

/* What a model takes and gives. */
typedef struct {
    row_shape input;
    size_t outputs, batch;
} model_form;

/* Some of a dataset's rows, by number. */
typedef struct {
    size_t *rows, count;
} row_list;

typedef enum { DATA_TO_TRAIN, DATA_TO_EVALUATE, DATA_TO_PREDICT } data_purpose;

/* All zeros is a closed one. */
typedef struct {
    table inputs, labels_file;
    const table *answers; /* whichever of the two has the labels or targets; NULL to predict */
    size_t *answer_rows;  /* for each input row; NULL if they are in the same order */
    row_list used, held_out;
    model_form form;
    const json_t *target_scaling; /* of the model that it is bound to; NULL if that classifies */
} dataset;

/* Opens --data and --labels. `first` and `last` are the network objects at the model's two ends, which say
 * how its data is read. Close it in any case. */
bool dataset_open(dataset *data, const arguments *args, data_purpose purpose, const json_t *first,
                  const json_t *last);
/* Refuses a record, a network's `data`, of a newer format. */
bool dataset_check_record(const json_t *record);
/* Moves rows from `used` to `held_out`. Which ones depends on the share and the number of rows alone. */
bool dataset_hold_out(dataset *data, double share);
/* Refuses rows or answers that the model cannot take. Borrows `record`, the network's `data`. */
bool dataset_bind(dataset *data, const model_form *form, const json_t *record);
/* The row of `answers` for a row of `inputs`. */
size_t dataset_answer_row(const dataset *data, size_t row);
void dataset_close(dataset *data);

/* Fills `out` with the rows in an order that `seed` and `epoch` alone give, the same on every machine. */
void row_list_shuffle(size_t *out, const row_list *list, uint64_t seed, uint64_t epoch);
/* Of rank 0 if `sizes` is not a list. */
row_shape shape_from_json(const json_t *sizes);
/* The `input` of a network that takes such rows, as a new value. */
json_t *shape_to_input(const row_shape *shape);

#endif
