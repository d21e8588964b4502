/* A model's policy: what may leave its worker. It is fixed at creation and travels in every sealed file. */
#ifndef SN_PROTO_POLICY_H
#define SN_PROTO_POLICY_H

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/federation.h"

enum {
    SN_TOP_COUNT = 5, /* the labels that `top` ranks */
    SN_MAX_POLICY_SIGNERS = 16,
};

/* Each runs from the strictest up. */
typedef enum { SN_OUTPUT_LABEL, SN_OUTPUT_TOP, SN_OUTPUT_SCORES } sn_output_policy;
typedef enum { SN_LOSS_NONE, SN_LOSS_COARSE, SN_LOSS_EXACT } sn_loss_policy;

typedef enum {
    SN_PROFILE_OPEN,
    SN_PROFILE_SPLIT,
    SN_PROFILE_PRIVATE,
    SN_PROFILE_STRICT,
    SN_PROFILE_INFER,
    SN_PROFILE_COUNT
} sn_profile;

/* Plain data, which may be copied. All zeros allows the least, but sets no limit. */
typedef struct {
    sn_output_policy output;
    sn_loss_policy loss;
    bool gradients;     /* gradients may cross the boundary, in or out */
    bool train;         /* the model may change by training */
    bool tune;          /* the optimiser may be overridden or replaced */
    bool plain_weights; /* weights may be read and written in plain */

    bool has_max_rows, has_expires, has_replace_from;
    uint64_t max_rows; /* that may pass through the model's whole lineage on one daemon */
    int64_t expires;   /* in microseconds since 1970, UTC */
    int replace_from;  /* the first layer that may be replaced by fresh ones */

    size_t recipient_count;
    sn_federation federation;

    /* Whose files the session loads, or none for any file. They belong to the session, not to its model. */
    size_t signer_count;
    char signers[SN_MAX_POLICY_SIGNERS][SN_SIGNER_TEXT_SIZE];
} sn_policy;

/* A policy's long lists, which are held beside it by whoever needs them. All zeros is two empty ones. */
typedef struct {
    sn_key_list *recipients; /* whom a sealed file is encrypted to, beside the daemon */
    sn_key_list *sites;      /* of its federation */
} sn_policy_keys;

void sn_policy_keys_clear(sn_policy_keys *keys);

sn_policy sn_policy_profile(sn_profile profile);

/* Reads a profile's name, or an object that overrides fields of its `profile`. NULL, like an object that
 * names no profile, starts from `private`. Errors name "policy" or "policy.FIELD", and may quote the input.
 * `keys` may be NULL; a failure leaves it empty. */
SN_MUST_USE sn_status sn_policy_from_json(sn_policy *out, sn_policy_keys *keys, const json_t *json,
                                          sn_error *error);
/* Adds the field `signers` of `object`, if it has one. */
SN_MUST_USE sn_status sn_policy_read_signers(sn_policy *policy, const json_t *object, sn_error *error);
/* Every field, in a form that sn_policy_from_json reads back; an absent limit is null. NULL if memory runs
 * out. */
json_t *sn_policy_to_json(const sn_policy *policy, const sn_policy_keys *keys);
/* Of all that a model file's policy says, in whatever order and words (docs/formats.md). */
sn_digest sn_policy_digest(const sn_policy *policy, const sn_policy_keys *keys);

/* `signer` is a verified file's, or NULL for a plain file. */
bool sn_policy_accepts_signer(const sn_policy *policy, const char *signer);
/* By the system's clock. */
bool sn_policy_has_expired(const sn_policy *policy);

/* Takes from a sealed file's policy whatever that of the session which loads it does not allow. The stricter
 * of each field wins, so a grant (`recipients`, `replace_from`, `federation`) lasts only as far as both make
 * it. `signers` are left alone. */
void sn_policy_narrow(sn_policy *policy, sn_policy_keys *keys, const sn_policy *session,
                      const sn_policy_keys *session_keys);

#endif
