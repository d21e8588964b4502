/* Rows of numbers, whatever file they come from. Each function says why if it fails. */
#ifndef SN_CLIENT_CLI_DATA_TABLE_H
#define SN_CLIENT_CLI_DATA_TABLE_H

#include <stdbool.h>
#include <stddef.h>

#include "client/lib/sealnet.h"

enum { TABLE_MAX_RANK = 7 };

typedef struct {
    size_t rank, sizes[TABLE_MAX_RANK];
} row_shape;

/* All zeros is a closed table. */
typedef struct table {
    const char *path;
    size_t rows;
    row_shape shape;
    sealnet_dtype dtype; /* SEALNET_U8 or SEALNET_F32 */

    /* The reader's own. Rows are asked for in any order. */
    bool (*read_row)(const struct table *self, size_t row, void *out);
    void (*close)(struct table *self);
    void *state;
} table;

/* Tells the format by content, not by name. Close the table in any case. */
bool table_open(table *out, const char *path);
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
