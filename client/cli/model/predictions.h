/* Writes what a model made of each row: as plain lines, JSON lines or CSV. */
#ifndef SN_CLIENT_CLI_MODEL_PREDICTIONS_H
#define SN_CLIENT_CLI_MODEL_PREDICTIONS_H

#include <stdio.h>

#include "client/cli/data/dataset.h"

typedef enum { PREDICTIONS_PLAIN, PREDICTIONS_JSON, PREDICTIONS_CSV } predictions_format;

typedef struct {
    FILE *out;
    predictions_format format;
    const dataset *data;
    const json_t *classes, *targets; /* names, or NULL */
    size_t written;                  /* rows */
} predictions;

/* Adds the `rows` rows of a reply to `predict`. Says why if it fails, except that whoever closes `out`
 * reports a failed write. */
bool predictions_add(predictions *self, sealnet_reply *reply, size_t rows);

#endif
