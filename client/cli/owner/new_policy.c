#include "client/cli/owner/new_policy.h"

#include "client/cli/report.h"

bool new_policy_check_options(const arguments *args)
{
    return !args->text[OPT_OWNER] || !args->text[OPT_NO_OWNER] ||
           fail_usage("--owner and --no-owner exclude each other");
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

bool new_policy_parse_federated(sn_policy *out, sn_policy_keys *keys, const json_t *json, const char *place)
{
    sn_error error;
    if (sn_policy_from_json(out, keys, json, &error) != SN_OK)
        return fail("%s: %s: %s", place, error.field, error.message);
    if (!sn_federation_exists(&out->federation))
        return fail("%s has no federation; 'sealnet federation policy' makes a policy that has", place);
    return out->train || fail("%s forbids training, so no site could contribute", place);
}
