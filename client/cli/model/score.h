/* How well a model does on labelled rows. */
#ifndef SN_CLIENT_CLI_MODEL_SCORE_H
#define SN_CLIENT_CLI_MODEL_SCORE_H

#include "client/cli/confusion.h"
#include "client/cli/model/chain.h"

typedef struct {
    bool is_regression;
    size_t rows, correct;
    double loss;       /* NaN if the policy hides it */
    double rmse, mae;  /* of a regression, in the targets' own units; NaN if the output is hidden */
    confusion *matrix; /* if asked for, and the predictions could be had; the caller frees it */
} score;

/* Each row is spent once from the policy's max_rows. Says why if it fails. */
bool score_rows(score *out, chain *model, const dataset *data, const row_list *rows, bool with_matrix);
double score_accuracy(const score *result); /* NaN for a regression */
json_t *score_to_json(const score *result);
void score_print(const score *result, FILE *out); /* one line */

#endif
