/* Tells a CSV file's header from the titles above it and the data below. */
#ifndef SN_CLIENT_CLI_DATA_CSV_HEADER_H
#define SN_CLIENT_CLI_DATA_CSV_HEADER_H

#include "client/cli/data/csv/columns.h"

/* Sets all of `out` but its lists. A row that holds one of `expected`, a list of names, is a header. Says why
 * if it fails. */
bool csv_header_read(csv_columns *out, csv_scanner *scanner, const json_t *expected,
                     const table_options *options);

#endif
