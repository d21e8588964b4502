#include "server/keeper/admission.h"

#include "proto/accepts.h"

/* ---- At creation ---- */

/* `signers` may stand beside the policy, so that a session can pin them and still take its policy from a
 * file. */
static sn_status read_signers_beside(sn_policy *policy, json_t *fields, sn_error *error)
{
    if (!json_object_get(fields, "signers"))
        return SN_OK;
    if (policy->signer_count > 0)
        return sn_fail(error, SN_INVALID, "invalid_value", "signers",
                       "give signers beside the policy or in it, not both");

    const sn_status status = sn_policy_read_signers(policy, fields, error);
    json_object_del(fields, "signers");
    return status;
}

static sn_status read_policy(sn_session_conditions *conditions, json_t *fields, sn_error *error)
{
    const json_t *given = json_object_get(fields, "policy");
    sn_policy policy;
    sn_policy_keys keys;
    sn_status status = sn_policy_from_json(&policy, &keys, given, error);

    conditions->has_policy = given != NULL;
    if (status == SN_OK && (status = read_signers_beside(&policy, fields, error)) == SN_OK &&
        !(conditions->policy = sn_policy_to_json(&policy, &keys)))
        status = sn_fail_memory(error);
    sn_policy_keys_clear(&keys);
    return status;
}

static sn_status read_accepts(sn_session_conditions *conditions, const json_t *given, sn_error *error)
{
    sn_accepts accepts;

    if (!given || json_is_null(given))
        return SN_OK;
    sn_status status = sn_accepts_from_json(&accepts, given, error);
    if (status == SN_OK && !(conditions->accepts = sn_accepts_to_json(&accepts)))
        status = sn_fail_memory(error);
    sn_accepts_clear(&accepts);
    return status;
}

sn_status sn_conditions_read(sn_session_conditions *out, json_t *fields, sn_error *error)
{
    *out = (sn_session_conditions){0};

    const sn_status status = read_policy(out, fields, error);
    return status == SN_OK ? read_accepts(out, json_object_get(fields, "accepts"), error) : status;
}

/* ---- For each model ---- */

/* The conditions were valid when they were stored, so a fault in them is not the caller's. */
static sn_status as_stored(sn_status status, sn_error *error)
{
    return status == SN_INVALID ? sn_fail_damaged_conditions(error) : status;
}

static sn_status check_signer(const sn_policy *policy, const char *signer, sn_error *error)
{
    if (sn_policy_accepts_signer(policy, signer))
        return SN_OK;
    return sn_fail(error, SN_FORBIDDEN, "signer_not_accepted", NULL,
                   "the session takes only sealed files from its `signers`, and this one is %s",
                   signer ? "from another" : "plain");
}

/* The file's own policy is judged, not what the session leaves of it: the averaged model goes on under that.
 */
static sn_status check_accepts(const sn_worker *worker, const json_t *stored, sn_error *error)
{
    sn_accepts accepts;

    if (!stored)
        return SN_OK;
    sn_status status = as_stored(sn_accepts_from_json(&accepts, stored, error), error);
    if (status == SN_OK)
        status = sn_accepts_check(&accepts, &worker->terms.policy, &worker->policy_keys, error);
    sn_accepts_clear(&accepts);
    return status;
}

sn_status sn_admit_new(sn_worker *worker, const sn_session_conditions *conditions, sn_error *error)
{
    const sn_status status =
        sn_policy_from_json(&worker->terms.policy, &worker->policy_keys, conditions->policy, error);

    worker->file_policy = sn_policy_digest(&worker->terms.policy, &worker->policy_keys);
    return as_stored(status, error);
}

sn_status sn_admit_plain_file(sn_worker *worker, const sn_session_conditions *conditions, sn_error *error)
{
    sn_status status = sn_admit_new(worker, conditions, error);

    worker->privacy.other_training = true; /* nobody vouches for it */
    if (status == SN_OK)
        status = check_signer(&worker->terms.policy, NULL, error);
    return status == SN_OK && conditions->accepts ? sn_accepts_refuse_unsealed(error) : status;
}

static void narrow(sn_worker *worker, const sn_policy *own, const sn_policy_keys *own_keys)
{
    sn_policy *policy = &worker->terms.policy;
    const size_t recipients = policy->recipient_count;

    worker->lost_federation = !sn_federation_equal(&policy->federation, &own->federation);
    sn_policy_narrow(policy, &worker->policy_keys, own, own_keys);
    worker->lost_recipients = policy->recipient_count < recipients;
}

sn_status sn_admit_sealed_file(sn_worker *worker, const sn_session_conditions *conditions, sn_error *error)
{
    sn_policy own, *policy = &worker->terms.policy;
    sn_policy_keys own_keys;
    sn_status status = as_stored(sn_policy_from_json(&own, &own_keys, conditions->policy, error), error);

    worker->file_policy = sn_policy_digest(policy, &worker->policy_keys);
    if (status == SN_OK && (status = check_signer(&own, worker->terms.signer, error)) == SN_OK)
        status = check_accepts(worker, conditions->accepts, error);
    if (conditions->has_policy)
        narrow(worker, &own, &own_keys);
    policy->signer_count = own.signer_count; /* it may have them and no policy */
    memcpy(policy->signers, own.signers, sizeof own.signers);
    sn_policy_keys_clear(&own_keys);
    return status;
}
