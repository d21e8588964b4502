/* The policy of a model that is new, or was plain. */
#ifndef SN_CLIENT_CLI_OWNER_NEW_POLICY_H
#define SN_CLIENT_CLI_OWNER_NEW_POLICY_H

#include "client/cli/options.h"
#include "client/cli/owner/owner_key.h"
#include "proto/policy.h"

/* Refuses options that contradict each other. */
bool new_policy_check_options(const arguments *args);
/* --policy, or else `fallback`, with the user among its recipients unless they opt out. *out is new, and
 * `key` gets the user's. Says why if it fails. */
bool new_policy_choose(json_t **out, owner_key *key, const arguments *args, json_t *fallback);
/* Refuses a policy that no federation could train under, and calls it `place`. Clear `keys` in any case. */
bool new_policy_parse_federated(sn_policy *out, sn_policy_keys *keys, const json_t *json, const char *place);

#endif
