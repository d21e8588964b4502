/* The network object (input, batch, seed, optimiser, schedule, precision and notes) to and from its JSON. */
#ifndef SN_WORKER_NETWORK_JSON_H
#define SN_WORKER_NETWORK_JSON_H

#include <jansson.h>

#include "engine/engine.h"
#include "proto/error.h"

/* All zeros is an empty one, which is also what a failed call leaves. */
typedef struct {
    nn_network values; /* owns `mean` and `std` */
    bool has_seed;
    int64_t seed;
    json_t *json; /* the same, with every default written out; it holds the seed */
} sn_network;

SN_MUST_USE sn_status sn_network_from_json(sn_network *out, const json_t *json, sn_error *error);
/* `base`, with the fields of `changes` in place of its own. An optimiser or schedule that names no `type` is
 * itself amended, and one that does starts from the defaults. */
SN_MUST_USE sn_status sn_network_amend(sn_network *out, const sn_network *base, const json_t *changes,
                                       sn_error *error);
void sn_network_clear(sn_network *network);

/* Whether a field is equal in both, or absent from both. */
bool sn_networks_agree(const sn_network *a, const sn_network *b, const char *field);

json_t *sn_shape_to_json(nn_shape shape);

/* Overrides figures of `optimizer` from an object, which may also hold the fields in `others`. */
SN_MUST_USE sn_status sn_optimizer_override(nn_optimizer *optimizer, const json_t *object,
                                            const char *const *others, sn_error *error);
/* Whether any optimiser has a figure of this name. */
bool sn_optimizer_has_figure(const char *name);

#endif
