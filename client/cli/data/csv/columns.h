/* Finds the header of a CSV file, and what each column is for. */
#ifndef SN_CLIENT_CLI_DATA_CSV_COLUMNS_H
#define SN_CLIENT_CLI_DATA_CSV_COLUMNS_H

#include "client/cli/data/csv/scanner.h"

typedef struct {
    size_t *columns, count;
} column_list;

/* All zeros is an empty one. */
typedef struct {
    const char *path;
    size_t line, width;
    bool has_header, is_regression;
    csv_record header;
    json_t *names; /* of each column; with no header, "1", "2" and so on */
    column_list inputs, answers;
} csv_columns;

/* Leaves the scanner before the first row of data. Says why if it fails. Free it in any case. */
bool csv_columns_find(csv_columns *out, csv_scanner *scanner, const table_options *options);
const char *csv_column_name(const csv_columns *self, size_t column);
/* In a file of images' answers, the column that names the images, judged by a row; `width` if there is none.
 */
size_t csv_image_column(const csv_columns *self, const csv_record *row);
/* What a model must remember to read such files again, or NULL if memory runs out. */
json_t *csv_columns_record(const csv_columns *self);
void csv_columns_free(csv_columns *self);

#endif
