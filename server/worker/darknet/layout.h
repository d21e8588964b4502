/* What a cfg tells of its .weights file that the layers do not. It is stored with the model. */
#ifndef SN_WORKER_DARKNET_LAYOUT_H
#define SN_WORKER_DARKNET_LAYOUT_H

#include <jansson.h>

#include "engine/engine.h"
#include "proto/error.h"

/* All zeros is a file of just the model's layers, none of them flipped. */
typedef struct {
    int64_t before, after;       /* floats of the cfg's layers outside the model's range */
    bool flipped[NN_MAX_LAYERS]; /* by the model's layers */
} sn_darknet_layout;

/* Adds the layout to a manifest's fields, unless it is all zeros. */
SN_MUST_USE sn_status sn_darknet_layout_store(json_t *manifest, const sn_darknet_layout *layout,
                                              sn_error *error);
SN_MUST_USE sn_status sn_darknet_layout_restore(sn_darknet_layout *out, const json_t *manifest,
                                                sn_error *error);

#endif
