/* A federation in a model's policy: where it may come from, what a site accepts, and how large it may be. */
#include "proto/policy.h"
#include "server/common/system.h"
#include "tests/daemon/forgery.h"

static test_forger forger;
static char owner[SN_AGE_RECIPIENT_TEXT_SIZE], hub[SN_AGE_RECIPIENT_TEXT_SIZE],
    stranger[SN_AGE_RECIPIENT_TEXT_SIZE];

static json_t *sites(int first, int count)
{
    json_t *list = json_array();

    for (int i = first; i < first + count; i++)
        json_array_append_new(
            list,
            sn_key_to_json((uint8_t[SN_PUBLIC_KEY_SIZE]){(uint8_t)i, (uint8_t)(i >> 8)}, SN_KEY_SIGNER));
    return list;
}

static json_t *federation(void)
{
    return json_pack("{ss so si}", "aggregator", hub, "sites", sites(0, 3), "min_sites", 2);
}

static json_t *agreed_policy(void)
{
    return json_pack("{ss s[s] so}", "profile", "strict", "recipients", owner, "federation", federation());
}

static json_t *accepts(void)
{
    return json_pack("{ss s[s] so si sb}", "aggregator", hub, "recipients", owner, "sites", sites(0, 4),
                     "min_sites", 2, "plain_weights", false);
}

/* These take over their JSON. */

static json_t *with(json_t *object, const char *name, json_t *value)
{
    assert_int_equal(json_object_set_new(object, name, value), 0);
    return object;
}

static json_t *with_federation(const char *name, json_t *value)
{
    return with(agreed_policy(), "federation", with(federation(), name, value));
}

static test_session create(const test_daemon *daemon, json_t *fields)
{
    char *text = json_dumps(fields, JSON_INDENT(2));
    const test_session session = session_create(daemon, text);

    free(text);
    json_decref(fields);
    return session;
}

static test_session build_under(const test_daemon *daemon, json_t *policy)
{
    return create(daemon, with(json_loads("{" TINY_MODEL "}", 0, NULL), "policy", policy));
}

static sn_buffer model_under(const test_daemon *daemon, json_t *policy)
{
    const test_session session = build_under(daemon, policy);
    const sn_buffer file = session_save(&session);

    session_expect(&session, 200, "DELETE", "", "");
    return file;
}

static const http_reply *load(const test_session *session, int status, sn_buffer file)
{
    const http_reply *reply = session_load(session, status, sn_buffer_bytes(&file));

    sn_buffer_free(&file);
    return reply;
}

static const json_t *described(const test_session *session, const char *field)
{
    return json_object_get(session_expect(session, 200, "GET", "", "")->json, field);
}

static void expect_json(const json_t *got, json_t *want)
{
    assert_true(json_equal(got, want));
    json_decref(want);
}

static void expect_federation(const test_session *session, json_t *want)
{
    expect_json(json_object_get(described(session, "policy"), "federation"), want);
}

static void expect_not_accepted(const http_reply *reply, const char *field)
{
    assert_string_equal(reply_text(reply, "code"), "model_not_accepted");
    assert_string_equal(reply_text(reply, "field"), field);
    assert_false(reply_holds(reply, "age1") || reply_holds(reply, "sealnetsigner1"));
}

static void a_federation_comes_from_the_file_alone(void **state)
{
    const struct {
        json_t *session, *file;
        bool is_kept, warns;
    } cases[] = {
        {NULL, agreed_policy(), true, false},
        {agreed_policy(), agreed_policy(), true, false},
        {agreed_policy(), json_pack("{s[s]}", "recipients", owner), false, true},
        {with(agreed_policy(), "federation", json_null()), agreed_policy(), false, true},
        {with_federation("aggregator", json_string(stranger)), agreed_policy(), false, true},
        {with_federation("min_sites", json_integer(1)), agreed_policy(), false, true},
        {with_federation("sites", sites(0, 4)), agreed_policy(), false, true},
        {agreed_policy(), with_federation("max_update_norm", json_real(1)), false, true},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const test_session session = create(*state, json_pack("{so*}", "policy", cases[i].session)),
                           next = session_create(*state, "{}");

        assert_int_equal(reply_holds(load(&session, 200, model_under(*state, cases[i].file)), "federation"),
                         cases[i].warns);
        expect_federation(&session, cases[i].is_kept ? federation() : json_null());
        load(&next, 200, session_save(&session));
        expect_federation(&next, cases[i].is_kept ? federation() : json_null());
    }
}

static void a_plain_file_brings_no_federation(void **state)
{
    const test_session source = build_under(*state, agreed_policy()), session = session_create(*state, "{}");

    load(&session, 200, model_decrypt(&source, &forger.identity));
    expect_federation(&session, json_null());
}

static void a_site_refuses_any_model_beyond_what_it_accepts(void **state)
{
    const test_session site = create(*state, json_pack("{so}", "accepts", accepts()));
    const struct {
        json_t *policy;
        const char *field;
    } cases[] = {
        {with(agreed_policy(), "federation", json_null()), "accepts"},
        {with_federation("aggregator", json_string(stranger)), "accepts.aggregator"},
        {with(agreed_policy(), "recipients", json_pack("[ss]", owner, stranger)), "accepts.recipients"},
        {with_federation("sites", sites(2, 3)), "accepts.sites"},
        {with_federation("min_sites", json_integer(1)), "accepts.min_sites"},
        {with(agreed_policy(), "plain_weights", json_true()), "accepts.plain_weights"},
    };

    load(&site, 200, model_under(*state, agreed_policy()));
    session_step(&site);
    test_daemon_restart(*state);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_not_accepted(load(&site, 403, model_under(*state, cases[i].policy)), cases[i].field);
    assert_int_equal(session_figure(&site, "step"), 1);
    expect_federation(&site, federation());
    expect_json(described(&site, "accepts"), accepts());
    load(
        &site, 200,
        model_under(*state, with(with_federation("min_sites", json_integer(3)), "recipients", json_array())));
}

/* With its defaults, worded with no worker's help. */
static json_t *in_full(json_t *given)
{
    sn_policy policy;
    sn_policy_keys keys = {0};
    sn_error error;

    assert_int_equal(sn_policy_from_json(&policy, &keys, given, &error), SN_OK);
    json_t *full = sn_policy_to_json(&policy, &keys);
    sn_policy_keys_clear(&keys);
    json_decref(given);
    return full;
}

/* A description, less the fields that the gate lets through. */
static json_t *added_after_the_gate(const test_session *session)
{
    static const char *const gated[] = {"state",    "network", "layers",    "shapes", "parameters",
                                        "warnings", "dtype",   "rows_left", "step",   "lr"};
    json_t *added = json_deep_copy(session_expect(session, 200, "GET", "", "")->json);

    for (size_t i = 0; i < COUNT_OF(gated); i++)
        json_object_del(added, gated[i]);
    json_object_del(json_object_get(added, "federation"), "rows");
    json_object_del(json_object_get(added, "federation"), "sites");
    return added;
}

static void only_the_keepers_terms_are_added_after_the_gate(void **state)
{
    const test_session site = create(*state, json_pack("{so}", "accepts", accepts()));

    load(&site, 200, model_under(*state, agreed_policy()));
    for (int steps = 0; steps < 3; steps++, session_step(&site)) {
        json_t *terms = json_pack("{ss so so s{si} s{s[] sb} ss}", "id", session_id(&site), "policy",
                                  in_full(agreed_policy()), "accepts", accepts(), "federation", "round", 0,
                                  "privacy", "jobs", "other_training", steps > 0, "signer",
                                  reply_text(admin_get(*state, "/v1/info"), "signer"));
        json_t *added = added_after_the_gate(&site);
        expect_json(added, terms);
        json_decref(added);
    }
}

static void what_accepts_leaves_out_is_any_site_but_no_plain_weights(void **state)
{
    const test_session wary =
        create(*state, json_pack("{s{ss s[s]}}", "accepts", "aggregator", hub, "recipients", owner));
    const test_session trusting =
        create(*state, json_pack("{so}", "accepts", with(accepts(), "plain_weights", json_true())));

    expect_json(described(&wary, "accepts"),
                with(with(accepts(), "sites", json_null()), "min_sites", json_integer(1)));
    load(&wary, 200, model_under(*state, with_federation("sites", sites(50, 2))));
    load(&wary, 403, model_under(*state, with(agreed_policy(), "profile", json_string("open"))));
    load(&trusting, 200, model_under(*state, with(agreed_policy(), "profile", json_string("open"))));
}

/* The stranger would be dropped here, but would still open the average. */
static void a_sessions_own_policy_does_not_excuse_the_files(void **state)
{
    const test_session site =
        create(*state, json_pack("{so so}", "accepts", accepts(), "policy", agreed_policy()));
    const test_session source = build_under(*state, agreed_policy());

    expect_not_accepted(
        load(&site, 403,
             model_forge(&forger, &source, textf("{\"policy\": {\"recipients\": [\"%s\"]}}", owner), false)),
        "accepts");
    expect_not_accepted(
        load(&site, 403,
             model_under(*state, with(agreed_policy(), "recipients", json_pack("[s]", stranger)))),
        "accepts.recipients");
    expect_not_accepted(load(&site, 403, model_decrypt(&source, &forger.identity)), "accepts");
}

static void a_site_builds_no_model_of_its_own(void **state)
{
    const test_daemon *daemon = *state;
    const char *const models[] = {TINY_MODEL, "\"cfg\": \"[net]\\ninputs=2\\n[connected]\\noutput=2\\n\""};
    const test_session site = create(daemon, json_pack("{so}", "accepts", accepts()));

    for (size_t i = 0; i < COUNT_OF(models); i++)
        expect_not_accepted(
            call_as(daemon, daemon->token, 403, "POST", "/v1/sessions",
                    textf("{\"accepts\": {\"aggregator\": \"%s\", \"recipients\": []}, %s}", hub, models[i])),
            "accepts");
    assert_int_equal(reply_count(admin_get(daemon, "/v1/sessions"), "sessions"), 1);
    for (int run = 0; run < 2; run++, crash_and_restart(*state)) {
        expect_not_accepted(session_expect(&site, 403, "PUT", "/network", "{\"input\": [2]}"), "accepts");
        session_expect(&site, 409, "POST", "/layers", "{\"type\": \"softmax\"}");
    }
    load(&site, 200, model_under(daemon, agreed_policy()));
    session_expect(&site, 200, "PUT", "/network", "{\"batch\": 8}");
}

static void bad_accepts_are_named(void **state)
{
    const test_daemon *daemon = *state;
    const struct {
        json_t *accepts;
        const char *field;
    } cases[] = {
        {json_true(), "accepts"},
        {json_pack("{s[]}", "recipients"), "accepts.aggregator"},
        {json_pack("{ss}", "aggregator", hub), "accepts.recipients"},
        {with(accepts(), "aggregator", json_string("age1")), "accepts.aggregator"},
        {with(accepts(), "recipients", sites(0, 1)), "accepts.recipients[0]"},
        {with(accepts(), "sites", json_array()), "accepts.sites"},
        {with(accepts(), "min_sites", json_integer(5)), "accepts.min_sites"},
        {with(accepts(), "plain_weights", json_integer(1)), "accepts.plain_weights"},
        {with(accepts(), "site", json_array()), "accepts.site"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *text = json_dumps(cases[i].accepts, JSON_ENCODE_ANY);
        assert_string_equal(reply_text(call_as(daemon, daemon->token, 400, "POST", "/v1/sessions",
                                               textf("{\"accepts\": %s}", text)),
                                       "field"),
                            cases[i].field);
        free(text);
        json_decref(cases[i].accepts);
    }
}

static json_t *recipients(int count)
{
    json_t *list = json_pack("[s]", owner);
    sn_age_identity identity;

    for (int i = 1; i < count; i++)
        json_array_append_new(list, json_string(owner_create(&identity)));
    return list;
}

static void the_largest_policy_lasts_and_travels(void **state)
{
    test_daemon *daemon = *state;
    json_t *everyone = recipients(SN_MAX_RECIPIENTS);
    json_t *policy =
        with(with_federation("sites", sites(0, SN_MAX_SITES)), "recipients", json_incref(everyone));
    const test_session source = build_under(daemon, json_incref(policy));
    const test_session site = create(daemon, json_pack("{so}", "accepts",
                                                       with(with(accepts(), "sites", sites(0, SN_MAX_SITES)),
                                                            "recipients", json_incref(everyone))));
    char identity[SN_AGE_IDENTITY_TEXT_SIZE];

    load(&site, 200, session_save(&source)); /* each call parks the other session */
    session_step(&site);
    test_daemon_restart(daemon);
    expect_federation(&site, json_incref(json_object_get(policy, "federation")));
    expect_json(json_object_get(described(&site, "policy"), "recipients"), everyone);
    assert_int_equal(json_array_size(json_object_get(described(&site, "accepts"), "sites")), SN_MAX_SITES);

    sn_buffer file = session_save(&site);
    file_write(textf("%s/model.age", daemon->folder), sn_buffer_bytes(&file));
    sn_age_identity_format(identity, &forger.identity);
    shell_expect(daemon, "grep -ac '^-> X25519' \"$T/model.age\"", 0, "1024");
    shell_expect(
        daemon,
        textf("echo %s | age -d -i - -o \"$T/plain\" \"$T/model.age\" && grep -ac 0.weight \"$T/plain\"",
              identity),
        0, "1");
    load(&source, 200, file);
    assert_int_equal(session_figure(&source, "step"), 1);

    json_array_extend(json_object_get(json_object_get(policy, "federation"), "sites"),
                      everyone = sites(SN_MAX_SITES, 1));
    json_decref(everyone);
    policy = json_pack("{so}", "policy", policy);
    char *text = json_dumps(policy, 0);
    assert_string_equal(
        reply_text(call_as(daemon, daemon->token, 400, "POST", "/v1/sessions", text), "field"),
        "policy.federation.sites");
    free(text);
    json_decref(policy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(a_federation_comes_from_the_file_alone, NULL),
        DAEMON_TEST(a_plain_file_brings_no_federation, NULL),
        DAEMON_TEST(a_site_refuses_any_model_beyond_what_it_accepts, NULL),
        DAEMON_TEST(only_the_keepers_terms_are_added_after_the_gate, NULL),
        DAEMON_TEST(what_accepts_leaves_out_is_any_site_but_no_plain_weights, NULL),
        DAEMON_TEST(a_sessions_own_policy_does_not_excuse_the_files, NULL),
        DAEMON_TEST(a_site_builds_no_model_of_its_own, NULL),
        DAEMON_TEST(bad_accepts_are_named, NULL),
        DAEMON_TEST(the_largest_policy_lasts_and_travels, "--live-sessions", "1"),
    };
    sn_age_identity unused;

    if (!sn_process_start("test"))
        return 1;
    snprintf(owner, sizeof owner, "%s", owner_create(&forger.identity));
    snprintf(hub, sizeof hub, "%s", owner_create(&unused));
    snprintf(stranger, sizeof stranger, "%s", owner_create(&unused));
    sn_signing_key_generate(&forger.key);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
