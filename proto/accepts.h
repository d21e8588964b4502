/* A session's `accepts`: the federated models that a site is willing to train on. */
#ifndef SN_PROTO_ACCEPTS_H
#define SN_PROTO_ACCEPTS_H

#include "proto/policy.h"

typedef struct {
    sn_age_recipient aggregator;
    sn_key_list *recipients;
    sn_key_list *sites; /* NULL accepts any */
    int min_sites;
    bool plain_weights;
} sn_accepts;

/* Errors name "accepts.FIELD". Clear `out` afterwards, whatever the result. */
SN_MUST_USE sn_status sn_accepts_from_json(sn_accepts *out, const json_t *json, sn_error *error);
/* Every field. NULL if memory runs out. */
json_t *sn_accepts_to_json(const sn_accepts *accepts);
void sn_accepts_clear(sn_accepts *accepts);

/* Refuses, with 403, a file's policy that goes beyond them. The error quotes nothing of the policy. */
SN_MUST_USE sn_status sn_accepts_check(const sn_accepts *accepts, const sn_policy *policy,
                                       const sn_policy_keys *keys, sn_error *error);
/* The refusal of a model that comes by any other way than a sealed file. */
sn_status sn_accepts_refuse_unsealed(sn_error *error);

#endif
