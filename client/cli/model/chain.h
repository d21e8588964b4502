/* A model as the commands see it: one session, or a sealed range with open sessions before and after it.
 * Each function that gives a bool says why if it fails. */
#ifndef SN_CLIENT_CLI_MODEL_CHAIN_H
#define SN_CLIENT_CLI_MODEL_CHAIN_H

#include "client/cli/data/feeder.h"
#include "client/cli/remote.h"

enum { PART_BEFORE, PART_SEALED, PART_AFTER, PART_COUNT };

/* All zeros is a closed one. A whole model is the sealed part alone. */
typedef struct {
    remote parts[PART_COUNT];
    int first, last;                           /* the parts in use */
    const remote *asked;                       /* the one that was called last, and so holds any error */
    int64_t cfg_subdivisions, cfg_max_batches; /* what a cfg asks of the trainer, or 0 */
} chain;

/* ---- Opening and saving ---- */

/* Connects the sealed part, which the caller then gives a session. Close the chain in any case. */
bool chain_connect(chain *model, const arguments *args);
/* Connects PART_BEFORE or PART_AFTER, in the same way. */
remote *chain_extend(chain *model, int part, const arguments *args);
/* Loads a model into the sealed part, and any open parts from the files beside it. */
bool chain_load(chain *model, const arguments *args, const model_file *file, const json_t *plain_policy);
/* Builds the parts from --cfg, --weights and --partition. They stay `building`. */
bool chain_from_cfg(chain *model, const arguments *args, const json_t *policy, bool will_save);
/* Connects, and opens what --model, --session or --cfg names. */
bool chain_open(chain *model, const arguments *args);
/* The same, and binds --data to it for one pass. */
bool chain_open_with_data(chain *model, dataset *data, const arguments *args, data_purpose purpose);
/* What follows the model's path in the name of a part's file. */
const char *chain_suffix(int part);
/* Seals every part before it writes any. */
bool chain_save(const chain *model, const char *path);
void chain_close(chain *model);

/* ---- What it is ---- */

/* A field of a part's description, such as "network" or "policy". */
json_t *chain_field(const chain *model, int part, const char *name);
/* How many of a part's layers compute something: all but a closing `cost`. */
size_t chain_layers_before_cost(const chain *model, int part);
/* The command line's own record, the network's `data`, or NULL. */
json_t *chain_record(const chain *model);
/* The model's class names, or else the data's, or NULL. */
json_t *chain_classes(const chain *model, const dataset *data);
bool chain_shows_scores(const chain *model, int part);
/* The batches whose mean gradient makes one update. */
size_t chain_subdivisions(const chain *model);
bool chain_open_data(const chain *model, dataset *data, const arguments *args, data_purpose purpose);
/* Refuses data that the model cannot take, and a policy that cannot work at the sealed range's place. */
bool chain_bind(const chain *model, dataset *data, data_purpose purpose);

/* ---- Passes ---- */

/* Some part is not at the expected step. No call of the library gives this status. */
#define CHAIN_LOST_STEPS SEALNET_STATUS_MAX

/* Makes update `step` + 1. *loss is NaN where the policy hides it. */
sealnet_status chain_train(chain *model, const batch *rows, uint64_t step, double *loss);
/* Calls sealnet_predict or sealnet_evaluate on the last part, with what the others make of the rows. */
bool chain_predict(chain *model, const batch *rows, sealnet_reply **reply);
bool chain_evaluate(chain *model, const batch *rows, sealnet_reply **reply);

#endif
