/* Turns a column of text into classes. */
#ifndef SN_CLIENT_CLI_DATA_CSV_LABELS_H
#define SN_CLIENT_CLI_DATA_CSV_LABELS_H

#include "client/cli/data/table.h"
#include "proto/buffer.h"

typedef struct {
    json_t *places; /* each name's, in the order of the model's classes or else of the file */
    bool is_closed; /* the model has named its classes */
    sn_buffer rows; /* an int32_t place for each */
} label_set;

/* `classes` may be NULL. Says why if it fails. Free it in any case. */
bool label_set_start(label_set *out, const json_t *classes);
/* Adds a row. Gives NULL, or what is wrong with the cell. */
const char *label_set_add(label_set *self, const char *cell);
/* Gives the table its `labels` and `classes`. Says why if it fails. */
bool label_set_finish(label_set *self, table *out, const table_options *options);
void label_set_free(label_set *self);

#endif
