/* What the keeper states of a model's rounds in its manifests: how many have been averaged and, in a
 * checkpoint, the privacy statement of the contributions taken since. */
#ifndef SN_KEEPER_FEDERATION_ROUND_H
#define SN_KEEPER_FEDERATION_ROUND_H

#include "server/keeper/worker.h"

/* Sets or removes `round` and `tally_privacy`, whatever the worker has offered for them. */
SN_MUST_USE sn_status sn_round_write(json_t *fields, const sn_worker *worker, bool is_checkpoint,
                                     sn_error *error);
/* Takes them over from a verified manifest. */
SN_MUST_USE sn_status sn_round_inherit(sn_worker *worker, const json_t *manifest, bool is_checkpoint,
                                       sn_error *error);

#endif
