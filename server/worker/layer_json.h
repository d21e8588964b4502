/* A layer to and from its JSON. */
#ifndef SN_WORKER_LAYER_JSON_H
#define SN_WORKER_LAYER_JSON_H

#include <jansson.h>

#include "engine/engine.h"
#include "proto/error.h"

/* On success, `out` owns its nested layers until sn_layer_clear. */
SN_MUST_USE sn_status sn_layer_from_json(nn_layer *out, const json_t *json, sn_error *error);
/* Writes every default out, so that a stored layer does not depend on them. NULL if memory runs out. */
json_t *sn_layer_to_json(const nn_layer *layer);
void sn_layer_clear(nn_layer *layer);

typedef struct {
    size_t count;
    ptrdiff_t places[NN_MAX_SOURCES]; /* in the same list; -1 is its input */
} sn_sources;

/* The layers that `layer`, at `index` in its list, reads. It must be from the description of a model. */
sn_sources sn_layer_sources(const json_t *layer, size_t index);

#endif
