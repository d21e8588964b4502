/* The policy of a model that is new, or was plain. */
#ifndef SN_CLIENT_CLI_OWNER_NEW_POLICY_H
#define SN_CLIENT_CLI_OWNER_NEW_POLICY_H

#include "client/cli/options.h"
#include "client/cli/owner/owner_key.h"

/* Refuses options that contradict each other. */
bool new_policy_check_options(const arguments *args);
/* --policy, or else `fallback`, with the user among its recipients unless they opt out. *out is new, and
 * `key` gets the user's. Says why if it fails. */
bool new_policy_choose(json_t **out, owner_key *key, const arguments *args, json_t *fallback);

#endif
