/* Rows of numbers, whatever file they come from. Each function says why if it fails. */
#ifndef SN_CLIENT_CLI_DATA_TABLE_H
#define SN_CLIENT_CLI_DATA_TABLE_H

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "client/lib/sealnet.h"

enum { TABLE_MAX_RANK = 7, TABLE_MAX_LABEL = (1 << 24) - 1 }; /* beyond that, floats skip whole numbers */

typedef struct {
    size_t rank, sizes[TABLE_MAX_RANK];
} row_shape;

/* What the file is read for. */
typedef enum {
    TABLE_LABELLED,   /* to train or evaluate: its own labels or targets are read, if it has any */
    TABLE_UNLABELLED, /* to predict, or beside a file of labels: its own are skipped unread */
    TABLE_ANSWERS,    /* it is that file of labels: every column is a label or target, and none an input */
} table_use;

/* All zeros is the default. Everything is borrowed, until table_open returns. */
typedef struct {
    table_use use;
    const char *label_column; /* by name; with `regression`, several with commas between */
    bool regression;          /* the answers are numbers to fit, not classes */
    bool answers_images;      /* with TABLE_ANSWERS: the inputs are files, which a column may name */
    char decimal_mark;        /* '.' or ',', or 0 to tell it from the file */
    row_shape input;          /* what the network takes, which images are fitted to; rank 0 if unknown */
    /* The model's class names, or NULL. Labels become places in this list, and any other is refused. */
    const json_t *classes;
    /* The model's `data`, or NULL. It stands in for the options above that are not given. */
    const json_t *record;
} table_options;

/* All zeros is a closed table. table_close frees `labels`, `classes`, `record` and `row_of_image`. */
typedef struct table {
    const char *path;
    size_t rows;
    row_shape shape;
    sealnet_dtype dtype; /* SEALNET_U8 or SEALNET_F32 */

    int32_t *labels;     /* a class for each row, or NULL */
    json_t *classes;     /* the names that `labels` index, or NULL if the labels are bare numbers */
    size_t target_count; /* regression targets in a row, or 0 */
    /* An object to merge into the network's `data`, or NULL. Readers own the keys `columns` (the inputs'
     * names), `label` (the label column's), `targets` (the target columns') and `image`. */
    json_t *record;
    json_t *row_of_image; /* by the name that the row gives it; NULL if the rows name none */

    /* The reader's own. Rows are asked for in any order, from several threads at once. */
    bool (*read_row)(const struct table *self, size_t row, void *out);
    bool (*read_targets)(const struct table *self, size_t row, float *out); /* if target_count > 0 */
    const char *(*row_name)(const struct table *self, size_t row);          /* NULL if rows have none */
    void (*close)(struct table *self);
    void *state;
} table;

/* Opens a file, pipe or folder, and tells its format by content, not by name. With TABLE_ANSWERS, the table
 * has `labels` or targets, and its rows are not to be read. Close the table in any case. */
bool table_open(table *out, const char *path, const table_options *options);
void table_close(table *self);
size_t table_row_bytes(const table *self);

size_t shape_count(const row_shape *shape);
/* Whether rows of one can stand for the other: the same but for sizes of 1, or one of them flat. */
bool shapes_agree(const row_shape *a, const row_shape *b);

typedef struct {
    char text[TABLE_MAX_RANK * 22 + 3];
} shape_text;

shape_text shape_format(const row_shape *shape); /* "[1, 28, 28]" */

#endif
