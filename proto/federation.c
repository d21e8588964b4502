#include "proto/federation.h"

#include <float.h>
#include <sodium.h>

#include "proto/fields.h"

/* A cap of 0 could be meant as none or as the strictest, so it is refused. */
static sn_status read_options(sn_federation *federation, const json_t *json, sn_error *error)
{
    sn_status status =
        sn_field_integer(&federation->max_site_rows, json, "max_site_rows", 1, INT64_MAX, error);

    if (status == SN_OK)
        status = sn_field_number(&federation->max_update_norm, json, "max_update_norm", 0, FLT_MAX, error);
    if (status == SN_OK && federation->max_update_norm == 0 && json_object_get(json, "max_update_norm"))
        return sn_fail(error, SN_INVALID, "out_of_range", "max_update_norm",
                       "max_update_norm must be above 0; leave it out for no limit");
    if (status == SN_OK)
        status = sn_field_number(&federation->proximal, json, "proximal", 0, SN_MAX_PROXIMAL, error);
    if (federation->proximal == 0)
        federation->proximal = 0; /* or -0 would change the digest */
    return status;
}

static sn_status read_object(sn_federation *federation, sn_key_list **sites, const json_t *json,
                             sn_error *error)
{
    sn_status status = sn_fields_known(
        json, SN_NAMES("aggregator", "sites", "min_sites", "max_site_rows", "max_update_norm", "proximal"),
        error);

    if (status != SN_OK ||
        (status = sn_fields_require(json, SN_NAMES("aggregator", "sites", "min_sites"), error)) != SN_OK ||
        (status = sn_field_recipient(&federation->aggregator, json, "aggregator", error)) != SN_OK ||
        (status = sn_key_list_read(sites, SN_KEY_SIGNER, json, "sites", 1, error)) != SN_OK)
        return status;
    federation->site_count = (int)sn_key_list_count(*sites);
    federation->sites_digest = sn_key_list_digest(*sites);
    status = sn_field_int(&federation->min_sites, json, "min_sites", 1, federation->site_count, error);
    return status == SN_OK ? read_options(federation, json, error) : status;
}

sn_status sn_federation_from_json(sn_federation *out, sn_key_list **sites, const json_t *json,
                                  sn_error *error)
{
    *out = (sn_federation){0};
    *sites = NULL;
    if (!json || json_is_null(json))
        return SN_OK;

    const sn_status status = read_object(out, sites, json, error);
    if (status != SN_OK) {
        sn_error_within(error, "federation");
        sn_key_list_free(*sites);
        *sites = NULL;
        *out = (sn_federation){0};
    }
    return status;
}

json_t *sn_federation_to_json(const sn_federation *federation, const sn_key_list *sites)
{
    if (!sn_federation_exists(federation))
        return json_null();

    json_t *json =
        json_pack("{so so si}", "aggregator", sn_key_to_json(federation->aggregator.bytes, SN_KEY_RECIPIENT),
                  "sites", sn_key_list_to_json(sites), "min_sites", federation->min_sites);
    if ((federation->max_site_rows > 0 &&
         json_object_set_new(json, "max_site_rows", json_integer(federation->max_site_rows)) != 0) ||
        (federation->max_update_norm > 0 &&
         json_object_set_new(json, "max_update_norm", json_real(federation->max_update_norm)) != 0) ||
        (federation->proximal > 0 &&
         json_object_set_new(json, "proximal", json_real(federation->proximal)) != 0)) {
        json_decref(json);
        return NULL;
    }
    return json;
}

sn_digest sn_federation_digest(const sn_federation *federation)
{
    const struct {
        sn_age_recipient aggregator;
        sn_digest sites;
        int64_t min_sites, max_site_rows;
        double max_update_norm, proximal;
    } fields = {federation->aggregator,    federation->sites_digest,    federation->min_sites,
                federation->max_site_rows, federation->max_update_norm, federation->proximal};
    sn_digest digest;

    _Static_assert(sizeof fields == 96, "no padding is hashed");
    crypto_generichash(digest.bytes, sizeof digest.bytes, (const uint8_t *)&fields, sizeof fields, NULL, 0);
    return digest;
}

bool sn_federation_equal(const sn_federation *a, const sn_federation *b)
{
    const sn_digest first = sn_federation_digest(a), second = sn_federation_digest(b);

    return sn_digest_equal(&first, &second);
}
