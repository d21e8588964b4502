/* Datasets that are on the daemon. Each function says why if it fails.
 *
 * A dataset's `about` is the part of a network that says what its rows mean: `classes`, `data`, `mean` and
 * `std`. Its readers see it, and no privacy budget covers it. */
#ifndef SN_CLIENT_CLI_RESIDENT_RESIDENT_H
#define SN_CLIENT_CLI_RESIDENT_RESIDENT_H

#include "client/cli/data/dataset.h"
#include "client/cli/remote.h"

#define DEFAULT_DELTA 1e-5

/* ---- describe.c ---- */

/* The daemon's description, for the caller to release, or NULL. */
json_t *resident_describe(const remote *daemon, const char *id);
uint64_t resident_rows(const json_t *description);
/* Makes `out` stand for those rows, with none to read. It borrows the description. Close it in any case. */
bool resident_outline(dataset *out, const json_t *description);
/* If only one of the two names them, since the daemon can then compare nothing. */
void resident_warn_of_unnamed_classes(const dataset *outline, const json_t *network);
/* Prints both sides of the `field` that the daemon has refused as `dataset_mismatch`. */
void resident_show_mismatch(const json_t *description, const json_t *network, const char *field);

/* Whether --epsilon or --noise is given. */
bool resident_is_private(const arguments *args);
/* If it is too large to protect that many rows. */
void resident_warn_of_delta(double delta, uint64_t rows);
/* The steps of a job that takes --epochs. */
uint64_t resident_steps(const arguments *args, uint64_t rows, uint64_t batch_rows);

/* ---- about.c ---- */

/* Opens --data for a new dataset, and gives its `about` for the caller to release, or NULL. Beside a budget,
 * only --publish lets it hold anything that was found in the rows. Close `data` in any case. */
json_t *resident_open_first(dataset *data, const arguments *args);
/* Opens --data as the dataset's first file was. */
bool resident_open_further(dataset *data, const arguments *args, const json_t *description);

/* ---- upload.c ---- */

/* Sends the rows of `data` from *sent on, in pieces, to a dataset that had `before` rows ahead of the first.
 * *sent counts those that are known to be there, also when it fails or is interrupted. */
bool resident_upload(const remote *daemon, const char *id, const dataset *data, uint64_t before,
                     uint64_t *sent);

#endif
