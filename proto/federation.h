/* `policy.federation`: who trains a model together, and who may average their work. */
#ifndef SN_PROTO_FEDERATION_H
#define SN_PROTO_FEDERATION_H

#include "proto/key_list.h"

#define SN_MAX_PROXIMAL 1e6

/* Plain data, in which a digest stands for the sites. Whoever needs them keeps the sn_key_list beside it. All
 * zeros is no federation. */
typedef struct {
    sn_age_recipient aggregator;
    sn_digest sites_digest;
    int site_count, min_sites;
    /* Each is 0 if it was not given. */
    int64_t max_site_rows;  /* the most rows that one site's weight counts for */
    double max_update_norm; /* of one site's whole change */
    double proximal;        /* FedProx's mu */
} sn_federation;

static inline bool sn_federation_exists(const sn_federation *federation)
{
    return federation->site_count > 0;
}

/* NULL and null are no federation, with NULL for `*sites`. Errors name "federation.FIELD". */
SN_MUST_USE sn_status sn_federation_from_json(sn_federation *out, sn_key_list **sites, const json_t *json,
                                              sn_error *error);
/* null for no federation; NULL if memory runs out. */
json_t *sn_federation_to_json(const sn_federation *federation, const sn_key_list *sites);

/* Neither minds the order of the sites. */
sn_digest sn_federation_digest(const sn_federation *federation);
bool sn_federation_equal(const sn_federation *a, const sn_federation *b);

#endif
