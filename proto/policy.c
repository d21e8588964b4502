#include "proto/policy.h"

#include <ctype.h>
#include <string.h>

#include "proto/age.h"
#include "proto/fields.h"

_Static_assert((int)SN_POLICY_RECIPIENT_SIZE == (int)SN_AGE_RECIPIENT_TEXT_SIZE, "recipients are age's");

static const char *const profile_names[] = {"open", "split", "private", "strict", "infer", NULL};
static const char *const output_names[] = {"label", "top", "scores", NULL};
static const char *const loss_names[] = {"none", "coarse", "exact", NULL};

sn_policy sn_policy_profile(sn_profile profile)
{
    bool shares = profile == SN_PROFILE_OPEN || profile == SN_PROFILE_SPLIT;
    sn_loss_policy sealed_loss = profile == SN_PROFILE_PRIVATE ? SN_LOSS_COARSE : SN_LOSS_NONE;

    return (sn_policy){
        .output = shares ? SN_OUTPUT_SCORES : SN_OUTPUT_LABEL,
        .loss = shares ? SN_LOSS_EXACT : sealed_loss,
        .gradients = shares,
        .train = profile != SN_PROFILE_INFER,
        .tune = shares,
        .plain_weights = profile == SN_PROFILE_OPEN,
    };
}

static bool lists_recipient(const sn_policy *policy, const char *recipient)
{
    for (size_t i = 0; i < policy->recipient_count; i++)
        if (strcmp(policy->recipients[i], recipient) == 0)
            return true;
    return false;
}

/* The error never quotes the text, which may be a secret key given by mistake. */
static sn_status add_recipient(sn_policy *policy, const json_t *value, sn_error *error)
{
    char text[SN_POLICY_RECIPIENT_SIZE] = "";
    sn_age_recipient key;

    if (json_string_length(value) == sizeof text - 1)
        for (size_t i = 0; i < sizeof text - 1; i++)
            text[i] = (char)tolower((unsigned char)json_string_value(value)[i]);
    if (!sn_age_recipient_parse(&key, text))
        return sn_fail(error, SN_INVALID, "invalid_value", NULL,
                       "a recipient must be an age public key, \"age1...\", as `age-keygen -y` prints it");
    if (!lists_recipient(policy, text))
        memcpy(policy->recipients[policy->recipient_count++], text, sizeof text);
    return SN_OK;
}

static sn_status read_recipients(sn_policy *policy, const json_t *object, sn_error *error)
{
    json_t *list = NULL;
    sn_status status = sn_field_list(&list, object, "recipients", 0, SN_MAX_POLICY_RECIPIENTS, error);

    for (size_t i = 0; status == SN_OK && i < json_array_size(list); i++)
        if ((status = add_recipient(policy, json_array_get(list, i), error)) != SN_OK)
            sn_error_within(error, "recipients[%zu]", i);
    return status;
}

static sn_status read_object(sn_policy *policy, const json_t *object, sn_error *error)
{
    int profile = SN_PROFILE_PRIVATE;
    sn_status status = sn_fields_known(
        object,
        SN_NAMES("profile", "output", "loss", "gradients", "train", "tune", "plain_weights", "recipients"),
        error);

    if (status != SN_OK ||
        (status = sn_field_enum(&profile, object, "profile", profile_names, error)) != SN_OK)
        return status;
    *policy = sn_policy_profile(profile);
    int output = policy->output, loss = policy->loss;
    if ((status = sn_field_enum(&output, object, "output", output_names, error)) != SN_OK ||
        (status = sn_field_enum(&loss, object, "loss", loss_names, error)) != SN_OK ||
        (status = sn_field_bool(&policy->gradients, object, "gradients", error)) != SN_OK ||
        (status = sn_field_bool(&policy->train, object, "train", error)) != SN_OK ||
        (status = sn_field_bool(&policy->tune, object, "tune", error)) != SN_OK ||
        (status = sn_field_bool(&policy->plain_weights, object, "plain_weights", error)) != SN_OK)
        return status;
    policy->output = output;
    policy->loss = loss;
    return read_recipients(policy, object, error);
}

sn_status sn_policy_from_json(sn_policy *out, const json_t *json, sn_error *error)
{
    int profile = SN_PROFILE_PRIVATE;
    sn_policy policy = sn_policy_profile(profile);
    sn_status status = SN_OK;

    if (json_is_object(json)) {
        if ((status = read_object(&policy, json, error)) != SN_OK)
            sn_error_within(error, "policy");
    } else if (json) {
        status = sn_value_enum(&profile, json, "policy", profile_names, error);
        policy = sn_policy_profile(profile);
    }
    *out = status == SN_OK ? policy : (sn_policy){0};
    return status;
}

json_t *sn_policy_to_json(const sn_policy *policy)
{
    json_t *recipients = json_array();

    for (size_t i = 0; i < policy->recipient_count; i++) {
        if (json_array_append_new(recipients, json_string(policy->recipients[i])) != 0) {
            json_decref(recipients);
            return NULL;
        }
    }
    return json_pack("{ss ss sb sb sb sb so}", "output", output_names[policy->output], "loss",
                     loss_names[policy->loss], "gradients", policy->gradients, "train", policy->train, "tune",
                     policy->tune, "plain_weights", policy->plain_weights, "recipients", recipients);
}

sn_policy sn_policy_merge(const sn_policy *session, const sn_policy *file)
{
    if (!session)
        return file ? *file : sn_policy_profile(SN_PROFILE_PRIVATE);
    if (!file)
        return *session;

    sn_policy merged = {
        .output = session->output < file->output ? session->output : file->output,
        .loss = session->loss < file->loss ? session->loss : file->loss,
        .gradients = session->gradients && file->gradients,
        .train = session->train && file->train,
        .tune = session->tune && file->tune,
        .plain_weights = session->plain_weights && file->plain_weights,
    };
    for (size_t i = 0; i < file->recipient_count; i++)
        if (lists_recipient(session, file->recipients[i]))
            memcpy(merged.recipients[merged.recipient_count++], file->recipients[i],
                   SN_POLICY_RECIPIENT_SIZE);
    return merged;
}
