/* Tables over binary arrays: what IDX, .npy and safetensors share. Each function says why if it fails. */
#ifndef SN_CLIENT_CLI_DATA_ARRAY_H
#define SN_CLIENT_CLI_DATA_ARRAY_H

#include "client/cli/data/store.h"
#include "proto/body.h"

/* Where an array lies in a store, row after row. One with no rows is absent. */
typedef struct {
    size_t offset, rows, bytes;
    row_shape shape;
    sn_dtype dtype;
    bool is_big_endian;
} array;

/* Sets the rows, shape and bytes of an array that has its `dtype`. */
bool array_set_sizes(array *self, const size_t *sizes, size_t rank, const char *path);
/* The store of a file that must end where its one array does. */
bool array_store(store *out, data_source *source, const array *values);

typedef struct {
    array inputs, answers;
    bool answers_are_targets;
} array_set;

/* Checks every value and fills the table, which takes over `bytes` in any case. */
bool array_table(table *out, store *bytes, const array_set *arrays);
/* The same for a file of one array, which holds inputs or answers as `options` say. */
bool array_table_of_one(table *out, store *bytes, const array *values, const table_options *options);

#endif
