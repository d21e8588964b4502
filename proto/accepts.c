#include "proto/accepts.h"

#include <string.h>

#include "proto/fields.h"

static sn_status read_object(sn_accepts *accepts, const json_t *json, sn_error *error)
{
    sn_status status = sn_fields_known(
        json, SN_NAMES("aggregator", "recipients", "sites", "min_sites", "plain_weights"), error);

    if (status != SN_OK ||
        (status = sn_fields_require(json, SN_NAMES("aggregator", "recipients"), error)) != SN_OK ||
        (status = sn_field_recipient(&accepts->aggregator, json, "aggregator", error)) != SN_OK ||
        (status = sn_key_list_read(&accepts->recipients, SN_KEY_RECIPIENT, json, "recipients", 0, error)) !=
            SN_OK ||
        (!json_is_null(json_object_get(json, "sites")) &&
         (status = sn_key_list_read(&accepts->sites, SN_KEY_SIGNER, json, "sites", 1, error)) != SN_OK) ||
        (status = sn_field_bool(&accepts->plain_weights, json, "plain_weights", error)) != SN_OK)
        return status;
    return sn_field_int(&accepts->min_sites, json, "min_sites", 1,
                        accepts->sites ? (int)sn_key_list_count(accepts->sites) : SN_MAX_SITES, error);
}

sn_status sn_accepts_from_json(sn_accepts *out, const json_t *json, sn_error *error)
{
    *out = (sn_accepts){.min_sites = 1};

    const sn_status status = read_object(out, json, error);
    if (status != SN_OK)
        sn_error_within(error, "accepts");
    return status;
}

json_t *sn_accepts_to_json(const sn_accepts *accepts)
{
    return json_pack("{so so so si sb}", "aggregator",
                     sn_key_to_json(accepts->aggregator.bytes, SN_KEY_RECIPIENT), "recipients",
                     sn_key_list_to_json(accepts->recipients), "sites",
                     accepts->sites ? sn_key_list_to_json(accepts->sites) : json_null(), "min_sites",
                     accepts->min_sites, "plain_weights", accepts->plain_weights);
}

void sn_accepts_clear(sn_accepts *accepts)
{
    sn_key_list_free(accepts->recipients);
    sn_key_list_free(accepts->sites);
    *accepts = (sn_accepts){0};
}

static sn_status refuse(const char *field, const char *reason, sn_error *error)
{
    return sn_fail(error, SN_FORBIDDEN, "model_not_accepted", field,
                   "the session does not accept this model: %s", reason);
}

sn_status sn_accepts_check(const sn_accepts *accepts, const sn_policy *policy, const sn_policy_keys *keys,
                           sn_error *error)
{
    const sn_federation *federation = &policy->federation;

    if (!sn_federation_exists(federation))
        return refuse("accepts", "its policy has no federation", error);
    if (memcmp(federation->aggregator.bytes, accepts->aggregator.bytes, SN_PUBLIC_KEY_SIZE) != 0)
        return refuse("accepts.aggregator", "its aggregator is not accepts.aggregator", error);
    if (!sn_key_list_covers(accepts->recipients, keys->recipients))
        return refuse("accepts.recipients", "it has a recipient that accepts.recipients does not list",
                      error);
    if (accepts->sites && !sn_key_list_covers(accepts->sites, keys->sites))
        return refuse("accepts.sites", "it has a site that accepts.sites does not list", error);
    if (federation->min_sites < accepts->min_sites)
        return refuse("accepts.min_sites", "its min_sites is below accepts.min_sites", error);
    if (policy->plain_weights && !accepts->plain_weights)
        return refuse("accepts.plain_weights", "its policy allows plain_weights, and accepts does not",
                      error);
    return SN_OK;
}

sn_status sn_accepts_refuse_unsealed(sn_error *error)
{
    return refuse("accepts", "with `accepts` it takes only a sealed file that has a federation", error);
}
