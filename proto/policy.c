#include "proto/policy.h"

#include <ctype.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "proto/fields.h"

#define MICROSECONDS INT64_C(1000000)
/* The years 0000 to 9999, which are all that RFC 3339 can write. */
#define EARLIEST_TIME (INT64_C(-62167219200) * MICROSECONDS)
#define LATEST_TIME (INT64_C(253402300800) * MICROSECONDS - 1)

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

void sn_policy_keys_clear(sn_policy_keys *keys)
{
    sn_key_list_free(keys->recipients);
    sn_key_list_free(keys->sites);
    *keys = (sn_policy_keys){0};
}

static bool lists_signer(const sn_policy *policy, const char *signer)
{
    for (size_t i = 0; i < policy->signer_count; i++)
        if (strcmp(policy->signers[i], signer) == 0)
            return true;
    return false;
}

static bool is_given(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);

    return value && !json_is_null(value);
}

static sn_status add_signer(sn_policy *policy, const json_t *value, sn_error *error)
{
    char text[SN_SIGNER_TEXT_SIZE];
    sn_signer key;
    const sn_status status = sn_key_from_json(key.bytes, SN_KEY_SIGNER, value, error);

    if (status != SN_OK)
        return status;
    sn_signer_format(text, &key);
    if (lists_signer(policy, text))
        return SN_OK;
    if (policy->signer_count == SN_MAX_POLICY_SIGNERS)
        return sn_fail(error, SN_INVALID, "invalid_value", NULL, "a session takes at most %d signers",
                       SN_MAX_POLICY_SIGNERS);
    memcpy(policy->signers[policy->signer_count++], text, sizeof text);
    return SN_OK;
}

/* An empty list is refused: it could be meant to accept every file, or none. */
sn_status sn_policy_read_signers(sn_policy *policy, const json_t *object, sn_error *error)
{
    json_t *list = NULL;

    if (!is_given(object, "signers"))
        return SN_OK;
    sn_status status = sn_field_list(&list, object, "signers", 1, SN_MAX_POLICY_SIGNERS, error);
    for (size_t i = 0; status == SN_OK && i < json_array_size(list); i++)
        if ((status = add_signer(policy, json_array_get(list, i), error)) != SN_OK)
            sn_error_within(error, "signers[%zu]", i);
    return status;
}

/* Consumes exactly `digits` digits, which must give at most `max`. */
static bool take_number(int *out, const char **at, int digits, int max)
{
    for (*out = 0; digits > 0; digits--, ++*at) {
        if (!isdigit((unsigned char)**at))
            return false;
        *out = *out * 10 + (**at - '0');
    }
    return *out <= max;
}

static bool take_one_of(const char **at, const char *characters)
{
    bool found = **at && strchr(characters, **at);

    *at += found;
    return found;
}

static bool take_date(int64_t *seconds, const char **at)
{
    int year, month, day;

    if (!take_number(&year, at, 4, 9999) || !take_one_of(at, "-") || !take_number(&month, at, 2, 12) ||
        !take_one_of(at, "-") || !take_number(&day, at, 2, 31))
        return false;
    struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *seconds = timegm(&date); /* moves a day that does not exist into another month */
    return date.tm_mon == month - 1;
}

static bool take_hours_and_minutes(int64_t *seconds, const char **at)
{
    int hour, minute;

    if (!take_number(&hour, at, 2, 23) || !take_one_of(at, ":") || !take_number(&minute, at, 2, 59))
        return false;
    *seconds = hour * 3600 + minute * 60;
    return true;
}

/* Digits past the sixth are dropped, which errs on the early side. */
static bool take_fraction(int64_t *microseconds, const char **at)
{
    *microseconds = 0;
    if (!take_one_of(at, "."))
        return true;
    const char *first = *at;
    for (int64_t unit = MICROSECONDS / 10; isdigit((unsigned char)**at); unit /= 10, ++*at)
        *microseconds += (**at - '0') * unit;
    return *at > first;
}

static bool parse_time(int64_t *out, const char *at)
{
    int64_t date, clock, fraction, offset = 0;
    int second;

    if (!take_date(&date, &at) || !take_one_of(&at, "Tt ") || !take_hours_and_minutes(&clock, &at) ||
        !take_one_of(&at, ":") || !take_number(&second, &at, 2, 60) || !take_fraction(&fraction, &at))
        return false;
    bool is_behind_utc = *at == '-';
    if (!take_one_of(&at, "Zz") && !(take_one_of(&at, "+-") && take_hours_and_minutes(&offset, &at)))
        return false;
    int64_t time = (date + clock + second + (is_behind_utc ? offset : -offset)) * MICROSECONDS + fraction;
    *out = time < EARLIEST_TIME ? EARLIEST_TIME : time > LATEST_TIME ? LATEST_TIME : time;
    return *at == '\0';
}

static json_t *time_to_json(int64_t time)
{
    int64_t fraction = (time - EARLIEST_TIME) % MICROSECONDS;
    time_t seconds = (time - fraction) / MICROSECONDS;
    char decimals[16] = "", text[96];
    struct tm utc;

    gmtime_r(&seconds, &utc);
    if (fraction)
        snprintf(decimals, sizeof decimals, ".%06d", (int)fraction);
    snprintf(text, sizeof text, "%04d-%02d-%02dT%02d:%02d:%02d%sZ", utc.tm_year + 1900, utc.tm_mon + 1,
             utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec, decimals);
    return json_string(text);
}

static sn_status read_limits(sn_policy *policy, const json_t *object, sn_error *error)
{
    const char *expires = json_string_value(json_object_get(object, "expires"));
    int64_t max_rows = 0;
    sn_status status = SN_OK;

    policy->has_max_rows = is_given(object, "max_rows");
    policy->has_expires = is_given(object, "expires");
    policy->has_replace_from = is_given(object, "replace_from");
    if (policy->has_expires && !(expires && parse_time(&policy->expires, expires)))
        return sn_fail(error, SN_INVALID, "invalid_value", "expires",
                       "expires must be an RFC 3339 time with a zone, such as 2030-01-31T12:00:00Z");
    if (policy->has_max_rows)
        status = sn_field_integer(&max_rows, object, "max_rows", 0, INT64_MAX, error);
    policy->max_rows = (uint64_t)max_rows;
    if (status == SN_OK && policy->has_replace_from)
        status = sn_field_int(&policy->replace_from, object, "replace_from", 0, INT_MAX, error);
    return status;
}

static sn_status read_keys(sn_policy *policy, sn_policy_keys *keys, const json_t *object, sn_error *error)
{
    const sn_status status =
        sn_key_list_read(&keys->recipients, SN_KEY_RECIPIENT, object, "recipients", 0, error);

    policy->recipient_count = sn_key_list_count(keys->recipients);
    if (status != SN_OK)
        return status;
    return sn_federation_from_json(&policy->federation, &keys->sites, json_object_get(object, "federation"),
                                   error);
}

static sn_status read_object(sn_policy *policy, sn_policy_keys *keys, const json_t *object, sn_error *error)
{
    int profile = SN_PROFILE_PRIVATE;
    sn_status status = sn_fields_known(object,
                                       SN_NAMES("profile", "output", "loss", "gradients", "train", "tune",
                                                "plain_weights", "recipients", "max_rows", "expires",
                                                "replace_from", "federation", "signers"),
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
        (status = sn_field_bool(&policy->plain_weights, object, "plain_weights", error)) != SN_OK ||
        (status = read_limits(policy, object, error)) != SN_OK ||
        (status = sn_policy_read_signers(policy, object, error)) != SN_OK)
        return status;
    policy->output = output;
    policy->loss = loss;
    return read_keys(policy, keys, object, error);
}

sn_status sn_policy_from_json(sn_policy *out, sn_policy_keys *keys, const json_t *json, sn_error *error)
{
    int profile = SN_PROFILE_PRIVATE;
    sn_policy policy = sn_policy_profile(profile);
    sn_policy_keys lists = {0};
    sn_status status = SN_OK;

    if (json_is_object(json)) {
        if ((status = read_object(&policy, &lists, json, error)) != SN_OK)
            sn_error_within(error, "policy");
    } else if (json) {
        status = sn_value_enum(&profile, json, "policy", profile_names, error);
        policy = sn_policy_profile(profile);
    }
    *out = status == SN_OK ? policy : (sn_policy){0};
    if (status != SN_OK || !keys)
        sn_policy_keys_clear(&lists);
    if (keys)
        *keys = lists;
    return status;
}

static json_t *signers_to_json(const sn_policy *policy)
{
    json_t *list = policy->signer_count ? json_array() : json_null();

    for (size_t i = 0; i < policy->signer_count; i++) {
        if (json_array_append_new(list, json_string(policy->signers[i])) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

json_t *sn_policy_to_json(const sn_policy *policy, const sn_policy_keys *keys)
{
    return json_pack(
        "{ss ss sb sb sb sb so so so so so so}", "output", output_names[policy->output], "loss",
        loss_names[policy->loss], "gradients", policy->gradients, "train", policy->train, "tune",
        policy->tune, "plain_weights", policy->plain_weights, "recipients",
        sn_key_list_to_json(keys->recipients), "max_rows",
        policy->has_max_rows ? json_integer((json_int_t)policy->max_rows) : json_null(), "expires",
        policy->has_expires ? time_to_json(policy->expires) : json_null(), "replace_from",
        policy->has_replace_from ? json_integer(policy->replace_from) : json_null(), "federation",
        sn_federation_to_json(&policy->federation, keys->sites), "signers", signers_to_json(policy));
}

sn_digest sn_policy_digest(const sn_policy *policy, const sn_policy_keys *keys)
{
    const struct {
        int64_t output, loss, gradients, train, tune, plain_weights, max_rows, expires, replace_from;
        sn_digest recipients, federation;
    } fields = {policy->output,
                policy->loss,
                policy->gradients,
                policy->train,
                policy->tune,
                policy->plain_weights,
                policy->has_max_rows ? (int64_t)policy->max_rows : INT64_MIN,
                policy->has_expires ? policy->expires : INT64_MIN,
                policy->has_replace_from ? policy->replace_from : INT64_MIN,
                sn_key_list_digest(keys->recipients),
                sn_federation_digest(&policy->federation)};
    sn_digest digest;

    _Static_assert(sizeof fields == 136, "no padding is hashed");
    crypto_generichash(digest.bytes, sizeof digest.bytes, (const uint8_t *)&fields, sizeof fields, NULL, 0);
    return digest;
}

bool sn_policy_accepts_signer(const sn_policy *policy, const char *signer)
{
    return policy->signer_count == 0 || (signer && lists_signer(policy, signer));
}

bool sn_policy_has_expired(const sn_policy *policy)
{
    struct timespec now;

    return policy->has_expires && (clock_gettime(CLOCK_REALTIME, &now) != 0 ||
                                   now.tv_sec * MICROSECONDS + now.tv_nsec / 1000 >= policy->expires);
}

void sn_policy_narrow(sn_policy *policy, sn_policy_keys *keys, const sn_policy *session,
                      const sn_policy_keys *session_keys)
{
    if (session->output < policy->output)
        policy->output = session->output;
    if (session->loss < policy->loss)
        policy->loss = session->loss;
    policy->gradients &= session->gradients;
    policy->train &= session->train;
    policy->tune &= session->tune;
    policy->plain_weights &= session->plain_weights;

    if (session->has_max_rows && (!policy->has_max_rows || session->max_rows < policy->max_rows))
        policy->max_rows = session->max_rows;
    policy->has_max_rows |= session->has_max_rows;
    if (session->has_expires && (!policy->has_expires || session->expires < policy->expires))
        policy->expires = session->expires;
    policy->has_expires |= session->has_expires;

    policy->has_replace_from &= session->has_replace_from;
    if (session->replace_from > policy->replace_from)
        policy->replace_from = session->replace_from;

    sn_key_list_intersect(keys->recipients, session_keys->recipients);
    policy->recipient_count = sn_key_list_count(keys->recipients);
    if (!sn_federation_equal(&policy->federation, &session->federation)) {
        policy->federation = (sn_federation){0};
        sn_key_list_free(keys->sites);
        keys->sites = NULL;
    }
}
