#include <ctype.h>
#include <sodium.h>
#include <string.h>

#include "proto/age.h"
#include "proto/policy.h"
#include "proto/sealed.h"
#include "tests/support/check.h"

static char keys[SN_MAX_RECIPIENTS + 1][SN_AGE_RECIPIENT_TEXT_SIZE];

static int make_keys(void **state)
{
    (void)state;
    if (sodium_init() < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        sn_age_identity identity;
        sn_age_recipient recipient;
        sn_age_identity_generate(&identity);
        sn_age_identity_recipient(&recipient, &identity);
        sn_age_recipient_format(keys[i], &recipient);
    }
    return 0;
}

/* The lists of the policy that was parsed last. */
static sn_policy_keys lists;

static int free_lists(void **state)
{
    (void)state;
    sn_policy_keys_clear(&lists);
    return 0;
}

/* These three take over `json`. */
static sn_policy parsed(json_t *json)
{
    sn_policy policy;
    sn_error error;

    sn_policy_keys_clear(&lists);
    if (sn_policy_from_json(&policy, &lists, json, &error) != SN_OK)
        check_fail("refused: %s", error.message);
    json_decref(json);
    return policy;
}

static sn_error refusal(json_t *json)
{
    sn_policy policy;
    sn_error error;

    assert_non_null(json);
    assert_int_equal(sn_policy_from_json(&policy, NULL, json, &error), SN_INVALID);
    json_decref(json);
    return error;
}

static void assert_written_as(sn_policy policy, json_t *json)
{
    json_t *written = sn_policy_to_json(&policy, &lists);

    assert_true(json_equal(written, json));
    json_decref(written);
    json_decref(json);
}

static void assert_same(sn_policy a, sn_policy b)
{
    assert_written_as(a, sn_policy_to_json(&b, &lists));
}

static json_t *site(uint8_t number)
{
    return sn_key_to_json((uint8_t[SN_PUBLIC_KEY_SIZE]){number}, SN_KEY_SIGNER);
}

/* A policy with a federation of three sites, in which the fields of this JSON stand in. */
static json_t *federated(const char *changes)
{
    json_t *federation = json_pack("{ss s[ooo] si}", "aggregator", keys[0], "sites", site(9), site(1),
                                   site(5), "min_sites", 2);

    assert_int_equal(json_object_update_new(federation, json_loads(changes, 0, NULL)), 0);
    return json_pack("{so}", "federation", federation);
}

static json_t *every_field(const char *output, const char *loss, int gradients, int train, int tune,
                           int plain)
{
    return json_pack("{ss ss sb sb sb sb s[] sn sn sn sn sn}", "output", output, "loss", loss, "gradients",
                     gradients, "train", train, "tune", tune, "plain_weights", plain, "recipients",
                     "max_rows", "expires", "replace_from", "federation", "signers");
}

static void profiles_are_as_documented(void **state)
{
    (void)state;
    assert_written_as(parsed(json_string("open")), every_field("scores", "exact", 1, 1, 1, 1));
    assert_written_as(parsed(json_string("split")), every_field("scores", "exact", 1, 1, 1, 0));
    assert_written_as(parsed(json_string("private")), every_field("label", "coarse", 0, 1, 0, 0));
    assert_written_as(parsed(json_string("strict")), every_field("label", "none", 0, 1, 0, 0));
    assert_written_as(parsed(json_string("infer")), every_field("label", "none", 0, 0, 0, 0));
    assert_same(parsed(NULL), sn_policy_profile(SN_PROFILE_PRIVATE));
    assert_same(parsed(json_object()), sn_policy_profile(SN_PROFILE_PRIVATE));
}

static void fields_override_a_profile(void **state)
{
    (void)state;
    assert_written_as(parsed(json_pack("{ss sb ss}", "output", "top", "tune", 0, "profile", "split")),
                      every_field("top", "exact", 1, 1, 0, 0));
}

static void bad_policies_are_named(void **state)
{
    static const char *const cases[][2] = {
        {"\"opne\"", "policy"},
        {"null", "policy"},
        {"[]", "policy"},
        {"{\"profile\": \"none\"}", "policy.profile"},
        {"{\"output\": \"labels\"}", "policy.output"},
        {"{\"loss\": false}", "policy.loss"},
        {"{\"train\": 0}", "policy.train"},
        {"{\"plain_weights\": \"false\"}", "policy.plain_weights"},
        {"{\"gradient\": false}", "policy.gradient"},
        {"{\"max_rows\": -1}", "policy.max_rows"},
        {"{\"max_rows\": 1.5}", "policy.max_rows"},
        {"{\"expires\": 1900000000}", "policy.expires"},
        {"{\"replace_from\": -1}", "policy.replace_from"},
        {"{\"signers\": []}", "policy.signers"},
        {"{\"signers\": [\"sealnetsigner1\"]}", "policy.signers[0]"},
        {"{\"recipients\": \"age1\"}", "policy.recipients"},
        {"{\"recipients\": [7]}", "policy.recipients[0]"},
        {"{\"recipients\": [\"age1short\"]}", "policy.recipients[0]"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(refusal(json_loads(cases[i][0], JSON_DECODE_ANY, NULL)).field, cases[i][1]);
}

static void recipients_are_checked_and_kept_once(void **state)
{
    char other[SN_AGE_RECIPIENT_TEXT_SIZE];
    json_t *too_many = json_array();

    (void)state;
    for (size_t i = 0; i < sizeof other; i++)
        other[i] = (char)toupper(keys[0][i]);
    sn_policy policy = parsed(json_pack("{s[sss]}", "recipients", other, keys[1], keys[0]));
    assert_int_equal(policy.recipient_count, 2);
    assert_written_as(policy, json_pack("{ss ss sb sb sb sb s[ss] sn sn sn sn sn}", "output", "label", "loss",
                                        "coarse", "gradients", 0, "train", 1, "tune", 0, "plain_weights", 0,
                                        "recipients", keys[0], keys[1], "max_rows", "expires", "replace_from",
                                        "federation", "signers"));

    other[20] = other[20] == 'Q' ? 'P' : 'Q';
    assert_string_equal(refusal(json_pack("{s[ss]}", "recipients", keys[1], other)).field,
                        "policy.recipients[1]");
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        json_array_append_new(too_many, json_string(keys[i]));
    assert_string_equal(refusal(json_pack("{so}", "recipients", too_many)).field, "policy.recipients");
}

static void a_secret_key_given_by_mistake_is_not_quoted(void **state)
{
    char text[SN_AGE_IDENTITY_TEXT_SIZE];
    sn_age_identity identity;

    (void)state;
    sn_age_identity_generate(&identity);
    sn_age_identity_format(text, &identity);
    sn_error error = refusal(json_pack("{s[s]}", "recipients", text));
    assert_null(strstr(error.message, "SECRET"));
}

static void times_are_read_as_rfc_3339(void **state)
{
    static const char *const good[][2] = {
        {"2030-01-31T12:00:00Z", "2030-01-31T12:00:00Z"},
        {"2030-01-01t01:30:00.25+02:00", "2029-12-31T23:30:00.250000Z"},
        {"2028-02-29 23:00:00.123456789-01:30", "2028-03-01T00:30:00.123456Z"},
        {"2016-12-31T23:59:60z", "2017-01-01T00:00:00Z"},
        {"1969-12-31T23:59:59.5Z", "1969-12-31T23:59:59.500000Z"},
        {"9999-12-31T23:59:59-05:00", "9999-12-31T23:59:59.999999Z"},
        {"0000-01-01T00:00:00+05:00", "0000-01-01T00:00:00Z"},
    };
    static const char *const bad[] = {"",
                                      "2030-01-31",
                                      "2030-01-31T12:00:00",
                                      "2030-02-29T12:00:00Z",
                                      "2030-00-10T12:00:00Z",
                                      "2030-01-00T12:00:00Z",
                                      "2030-01-31T24:00:00Z",
                                      "2030-01-31T12:00:00.Z",
                                      "2030-01-31T12:00:00+0100",
                                      "2030-01-31T12:00:00Z ",
                                      "2030-1-31T12:00:00Z"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        sn_policy policy = parsed(json_pack("{ss}", "expires", good[i][0]));
        json_t *written = sn_policy_to_json(&policy, &lists);
        assert_string_equal(json_string_value(json_object_get(written, "expires")), good[i][1]);
        assert_true(parsed(written).expires == policy.expires);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_string_equal(refusal(json_pack("{ss}", "expires", bad[i])).field, "policy.expires");
    assert_int_equal(parsed(json_pack("{ss}", "expires", "2001-09-09T01:46:40Z")).expires, 1000000000000000);
}

static void signers_pin_the_files_that_a_session_loads(void **state)
{
    char one[SN_SIGNER_TEXT_SIZE], other[SN_SIGNER_TEXT_SIZE];

    (void)state;
    sn_signer_format(one, &(sn_signer){{1}});
    sn_signer_format(other, &(sn_signer){{2}});
    sn_policy unpinned = parsed(NULL), pinned = parsed(json_pack("{s[s]}", "signers", one));
    assert_true(sn_policy_accepts_signer(&pinned, one));
    assert_false(sn_policy_accepts_signer(&pinned, other));
    assert_false(sn_policy_accepts_signer(&pinned, NULL));
    assert_true(sn_policy_accepts_signer(&unpinned, one));
    assert_true(sn_policy_accepts_signer(&unpinned, NULL));
    assert_int_equal(parsed(sn_policy_to_json(&pinned, &lists)).signer_count, 1);
}

static void a_federation_is_echoed_as_it_was_given(void **state)
{
    (void)state;
    for (int with_options = 0; with_options < 2; with_options++) {
        json_t *given = federated(
            with_options ? "{\"max_site_rows\": 7, \"max_update_norm\": 0.1, \"proximal\": 0.3}" : "{}");
        sn_policy policy = parsed(json_incref(given));
        json_t *written = sn_policy_to_json(&policy, &lists);

        assert_true(json_equal(json_object_get(written, "federation"), json_object_get(given, "federation")));
        assert_int_equal(sn_key_list_find(lists.sites, (uint8_t[SN_PUBLIC_KEY_SIZE]){9}), 2);
        assert_int_equal(sn_key_list_find(lists.sites, (uint8_t[SN_PUBLIC_KEY_SIZE]){2}), -1);
        json_decref(written);
        json_decref(given);
    }
}

static void bad_federations_are_named(void **state)
{
    static const char *const cases[][2] = {
        {"{\"aggregator\": \"age1\"}", "aggregator"},
        {"{\"aggregator\": null}", "aggregator"},
        {"{\"sites\": []}", "sites"},
        {"{\"sites\": [7]}", "sites[0]"},
        {"{\"min_sites\": 0}", "min_sites"},
        {"{\"min_sites\": 4}", "min_sites"},
        {"{\"max_site_rows\": 0}", "max_site_rows"},
        {"{\"max_update_norm\": 0}", "max_update_norm"},
        {"{\"max_update_norm\": 1e300}", "max_update_norm"},
        {"{\"proximal\": -1}", "proximal"},
        {"{\"rounds\": 3}", "rounds"},
    };
    json_t *repeated = federated("{}"), *incomplete = federated("{}");

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const sn_error error = refusal(federated(cases[i][0]));
        assert_memory_equal(error.field, "policy.federation.", strlen("policy.federation."));
        assert_string_equal(error.field + strlen("policy.federation."), cases[i][1]);
    }
    json_array_append_new(json_object_get(json_object_get(repeated, "federation"), "sites"), site(1));
    assert_string_equal(refusal(repeated).field, "policy.federation.sites[3]");
    json_object_del(json_object_get(incomplete, "federation"), "min_sites");
    assert_string_equal(refusal(incomplete).field, "policy.federation.min_sites");
    assert_string_equal(refusal(json_pack("{sb}", "federation", 1)).field, "policy.federation");
}

static bool same_digest(json_t *one, json_t *other)
{
    sn_policy policy = parsed(one);
    const sn_digest first = sn_policy_digest(&policy, &lists);

    policy = parsed(other);
    return memcmp(first.bytes, sn_policy_digest(&policy, &lists).bytes, sizeof first.bytes) == 0;
}

static void a_digest_goes_by_meaning(void **state)
{
    static const char *const changes[] = {
        "{\"output\": \"top\"}", "{\"loss\": \"none\"}",  "{\"gradients\": true}",
        "{\"train\": false}",    "{\"tune\": true}",      "{\"plain_weights\": true}",
        "{\"max_rows\": 0}",     "{\"replace_from\": 0}", "{\"expires\": \"1970-01-01T00:00:00Z\"}"};
    static const char *const options[] = {"{\"min_sites\": 3}", "{\"max_site_rows\": 1}",
                                          "{\"max_update_norm\": 1}", "{\"proximal\": 1}"};
    json_t *reordered = federated("{\"proximal\": -0.0}"), *replaced = federated("{}"),
           *moved = federated("{}");

    (void)state;
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        assert_false(same_digest(NULL, json_loads(changes[i], 0, NULL)));
    for (size_t i = 0; i < COUNT_OF(options); i++)
        assert_false(same_digest(federated("{}"), federated(options[i])));
    assert_false(same_digest(NULL, json_pack("{s[s]}", "recipients", keys[0])));
    json_object_set_new(json_object_get(replaced, "federation"), "sites",
                        json_pack("[ooo]", site(9), site(1), site(6)));
    assert_false(same_digest(federated("{}"), replaced));
    json_object_set_new(json_object_get(moved, "federation"), "aggregator", json_string(keys[1]));
    assert_false(same_digest(federated("{}"), moved));

    json_object_set_new(json_object_get(reordered, "federation"), "sites",
                        json_pack("[ooo]", site(1), site(5), site(9)));
    assert_true(same_digest(federated("{}"), reordered));
    assert_true(same_digest(json_string("private"), json_pack("{s[o]}", "signers", site(1))));
}

/* Daemons of different versions must agree on it. The figure was worked out from docs/formats.md alone. */
static void a_digest_is_as_documented(void **state)
{
    json_t *json = federated("{\"max_site_rows\": 7, \"max_update_norm\": 0.5, \"proximal\": 0.25}");
    char text[2 * sizeof(sn_digest) + 1];

    (void)state;
    json_object_set_new(json, "max_rows", json_integer(10));
    json_object_set_new(json_object_get(json, "federation"), "aggregator",
                        sn_key_to_json((uint8_t[SN_PUBLIC_KEY_SIZE]){9}, SN_KEY_RECIPIENT));
    const sn_policy policy = parsed(json);
    assert_string_equal(
        sodium_bin2hex(text, sizeof text, sn_policy_digest(&policy, &lists).bytes, sizeof(sn_digest)),
        "84acd08a194ab0d3d5d562f02e1c54e4778887e6f9a4697094d10b4ecff10f11");
}

enum { SOME_KEYS = 4 };

static sn_policy random_policy(test_rng *rng, sn_policy_keys *out)
{
    static const char *const federations[] = {"{}", "{\"min_sites\": 1}"};
    json_t *json = rng_int(rng, 0, 2) ? federated(RNG_PICK(rng, federations)) : json_object(),
           *listed = json_array();

    for (size_t i = 0; i < SOME_KEYS; i++)
        if (rng_int(rng, 0, 1))
            json_array_append_new(listed, json_string(keys[i]));
    json_object_set_new(json, "recipients", listed);
    sn_policy policy = parsed(json);
    bool *flags[] = {&policy.gradients,       &policy.train,        &policy.tune,
                     &policy.plain_weights,   &policy.has_max_rows, &policy.has_expires,
                     &policy.has_replace_from};

    policy.output = rng_int(rng, 0, 2);
    policy.loss = rng_int(rng, 0, 2);
    policy.max_rows = (uint64_t)rng_int(rng, 0, 3);
    policy.expires = rng_int(rng, 0, 3);
    policy.replace_from = rng_int(rng, 0, 3);
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        *flags[i] = rng_int(rng, 0, 1);
    *out = lists;
    lists = (sn_policy_keys){0};
    return policy;
}

/* One bit for each thing that a policy allows. */
static uint64_t rights(const sn_policy *policy, const sn_policy_keys *its)
{
    uint64_t bits = ((1U << policy->output) - 1) | ((1U << policy->loss) - 1) << 2 | policy->gradients << 4 |
                    policy->train << 5 | policy->tune << 6 | policy->plain_weights << 7;

    for (size_t i = 0; i < policy->recipient_count; i++) {
        char text[SN_AGE_RECIPIENT_TEXT_SIZE];
        sn_age_recipient_format(text, (const sn_age_recipient *)sn_key_list_at(its->recipients, i));
        for (size_t key = 0; key < SOME_KEYS; key++)
            bits |= (unsigned)(strcmp(text, keys[key]) == 0) << (8 + key);
    }
    assert_int_equal(sn_key_list_count(its->sites), policy->federation.site_count);
    if (sn_federation_exists(&policy->federation))
        bits |= 1U << (16 + policy->federation.min_sites);
    for (int n = 0; n < 5; n++) {
        bits |= (uint64_t)(!policy->has_max_rows || (uint64_t)n <= policy->max_rows) << (32 + n);
        bits |= (uint64_t)(!policy->has_expires || n < policy->expires) << (40 + n);
        bits |= (uint64_t)(policy->has_replace_from && n >= policy->replace_from) << (48 + n);
    }
    return bits;
}

static void narrowing_allows_just_what_both_allow(void **state)
{
    test_rng rng = {3};

    (void)state;
    for (int round = 0; round < 500; round++) {
        sn_policy_keys session_keys, file_keys;
        sn_policy session = random_policy(&rng, &session_keys), file = random_policy(&rng, &file_keys);
        const uint64_t both = rights(&session, &session_keys) & rights(&file, &file_keys);

        sn_policy_narrow(&file, &file_keys, &session, &session_keys);
        assert_int_equal(rights(&file, &file_keys), both);
        sn_policy read_back = parsed(sn_policy_to_json(&file, &file_keys));
        assert_int_equal(rights(&read_back, &lists), both);
        sn_policy_keys_clear(&session_keys);
        sn_policy_keys_clear(&file_keys);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(profiles_are_as_documented),
        cmocka_unit_test(fields_override_a_profile),
        cmocka_unit_test(bad_policies_are_named),
        cmocka_unit_test(recipients_are_checked_and_kept_once),
        cmocka_unit_test(a_secret_key_given_by_mistake_is_not_quoted),
        cmocka_unit_test(times_are_read_as_rfc_3339),
        cmocka_unit_test(signers_pin_the_files_that_a_session_loads),
        cmocka_unit_test(a_federation_is_echoed_as_it_was_given),
        cmocka_unit_test(bad_federations_are_named),
        cmocka_unit_test(a_digest_goes_by_meaning),
        cmocka_unit_test(a_digest_is_as_documented),
        cmocka_unit_test(narrowing_allows_just_what_both_allow),
    };

    return cmocka_run_group_tests(tests, make_keys, free_lists);
}
