/* An owner's key: an age identity file. The signing key is derived from its first identity, so a file from
 * age-keygen serves as it is. Each function says why if it fails. */
#ifndef SN_CLIENT_CLI_OWNER_OWNER_KEY_H
#define SN_CLIENT_CLI_OWNER_OWNER_KEY_H

#include <limits.h>

#include "client/cli/options.h"
#include "proto/sealed.h"

enum { OWNER_MAX_IDENTITIES = 64 };

/* Wipe it after use, whatever the outcome. */
typedef struct {
    char path[PATH_MAX];
    sn_age_identity identities[OWNER_MAX_IDENTITIES];
    size_t identity_count;
    sn_signing_key signing_key;
    char recipient[SN_AGE_RECIPIENT_TEXT_SIZE], signer[SN_SIGNER_TEXT_SIZE];
} owner_key;

/* Sets only `path`, to `given` or else the default key's. False, in silence, if no home folder is known. */
bool owner_key_locate(owner_key *key, const char *given);
/* Each takes the file's path, or NULL for the default key. */
bool owner_key_read(owner_key *key, const char *given);
bool owner_key_create(owner_key *key, const char *given); /* never replaces a file */
/* Reads the key. Only the default one is made if it is missing. */
bool owner_key_obtain(owner_key *key, const char *given);
void owner_key_wipe(owner_key *key);

/* Makes `recipient` one of a policy's recipients, or takes it out. A profile's name, or NULL, becomes an
 * object. Gives a new value, or NULL if memory runs out. A malformed policy is left for its reader to refuse.
 */
json_t *policy_with_recipient(const json_t *policy, const char *recipient, bool listed);
bool policy_lists_recipient(const json_t *policy, const char *recipient);

#endif
