#include "client/cli/owner/new_policy.h"

#include "client/cli/report.h"

bool new_policy_check_options(const arguments *args)
{
    return !args->text[OPT_OWNER] || !args->text[OPT_NO_OWNER] ||
           fail("--owner and --no-owner exclude each other");
}

bool new_policy_choose(json_t **out, owner_key *key, const arguments *args, json_t *fallback)
{
    const char *const *given = args->text;
    json_t *policy =
        given[OPT_POLICY] ? read_spec(given[OPT_POLICY], "policy", "profile") : json_incref(fallback);
    if (given[OPT_POLICY] && !policy)
        return false;
    if (given[OPT_NO_OWNER]) {
        *out = policy;
        return true;
    }
    bool ok = owner_key_obtain(key, given[OPT_OWNER]) &&
              ((*out = policy_with_recipient(policy, key->recipient, true)) || fail_memory());
    json_decref(policy);
    return ok;
}
