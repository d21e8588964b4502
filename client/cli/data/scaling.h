/* Standardisation. A scaling is an object with the lists `mean` and `std`, as a network has them. */
#ifndef SN_CLIENT_CLI_DATA_SCALING_H
#define SN_CLIENT_CLI_DATA_SCALING_H

#include "client/cli/data/dataset.h"

/* Each measures the rows in `data->used` alone, and gives a new value, or NULL having said why. What never
 * varies gets a `std` of 1. */
json_t *scaling_of_inputs(const dataset *data, size_t channels);
json_t *scaling_of_targets(const dataset *data);

/* A NULL scaling changes nothing. */
double scaling_apply(const json_t *scaling, size_t column, double value);
double scaling_undo(const json_t *scaling, size_t column, double value);

#endif
