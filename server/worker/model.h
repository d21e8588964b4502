/* An engine model, with what the engine does not keep: its description and the key of its randomness. */
#ifndef SN_WORKER_MODEL_H
#define SN_WORKER_MODEL_H

#include "engine/engine.h"
#include "server/worker/network_json.h"
#include "server/worker/rows.h"

enum { SN_RANDOM_KEY_SIZE = 32 };

typedef struct {
    nn_model *engine;
    sn_network network;
    json_t *layers; /* each with every default written out */
    json_t *given;  /* an object whose keys are the tensors that a caller has set */
    /* Gives the initial weights and every dropout mask, so it is as secret as the weights. */
    uint8_t random_key[SN_RANDOM_KEY_SIZE];
} sn_model;

/* Takes over `network`, even on failure. Without a `random_key`, one comes from the network's seed or else
 * from the system. The random source in `host` is ignored. */
SN_MUST_USE sn_status sn_model_new(sn_model **out, sn_network *network, const uint8_t *random_key,
                                   const nn_host *host, sn_error *error);
/* The same from JSON, with layers, which may be NULL. Errors name "network.FIELD" or "layers[i].FIELD". */
SN_MUST_USE sn_status sn_model_build(sn_model **out, const json_t *network, const json_t *layers,
                                     const uint8_t *random_key, const nn_host *host, sn_error *error);
/* Accepts NULL. */
void sn_model_free(sn_model *model);

SN_MUST_USE sn_status sn_model_add_layer(sn_model *model, const json_t *layer, sn_error *error);
/* Adds a list, or nothing for NULL. Errors name "layers[i]", and leave the layers before that one added. */
SN_MUST_USE sn_status sn_model_add_layers(sn_model *model, const json_t *layers, sn_error *error);

/* Copies a tensor's values between two models whose layers agree up to it. 409 if its shapes differ. */
SN_MUST_USE sn_status sn_model_carry_tensor(sn_model *fresh, const sn_model *old, size_t index,
                                            sn_scratch *scratch, sn_error *error);

/* A new object that maps each tensor's name to its index. NULL if memory runs out. */
json_t *sn_model_index_tensors(const sn_model *model);

/* The result of an engine call as a status, filling `error` from `cause` if it failed. */
SN_MUST_USE sn_status sn_from_engine(nn_status status, const nn_error *cause, sn_error *error);

#endif
