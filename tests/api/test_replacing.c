/* PUT S/layers: what it keeps, where its new weights come from, and what it must not get round. */
#include <string.h>

#include "tests/api/calls.h"

#define HEAD "'layers': [{'type': 'dense', 'outputs': 6}, {'type': 'softmax'}]"

static const char *tensor(sealnet_session *session, const char *name)
{
    size_t count;
    const float *values = sealnet_reply_floats(API_CALL(sealnet_get_weights, session), name, &count);
    const char *text = "";

    assert_non_null(values);
    for (size_t i = 0; i < count; i++)
        text = api_text("%s %a", text, values[i]);
    return text;
}

static void step(sealnet_session *session)
{
    api_ok(session, "POST /step", "{%s}", api_rows(8, 6, 0));
}

static void kept_layers_keep_their_weights_and_may_freeze(void **state)
{
    sealnet_session *session = api_tiny("'open'");

    (void)state;
    step(session);
    const char *body = tensor(session, "0.weight");
    api_ok(session, "PUT /layers", "{'from': 1, " HEAD "}");
    assert_string_equal(tensor(session, "0.weight"), body);
    sealnet_reply *description = api_ok(session, "GET", "{}");
    assert_field(description, "shapes", "[[16],[6],[6]]");
    assert_field(description, "state", "'ready'");
    assert_field(description, "step", "1");
    step(session);
    assert_string_not_equal(tensor(session, "0.weight"), body);

    body = tensor(session, "0.weight");
    api_ok(session, "PUT /layers", "{'from': 1, 'freeze': true, " HEAD "}");
    api_ok(session, "PUT /layers", "{'from': 1, 'freeze': false, " HEAD "}");
    const char *head = tensor(session, "1.weight");
    step(session);
    assert_string_equal(tensor(session, "0.weight"), body);
    assert_string_not_equal(tensor(session, "1.weight"), head);
}

static void fresh_layers_owe_nothing_to_a_seed_or_a_file(void **state)
{
    sealnet_session *seeded = api_tiny("'open'");
    sealnet_session *sessions[] = {api_tiny("'open'"),
                                   api_tiny("'open'"),
                                   api_copy(api_session("{}"), seeded),
                                   api_copy(api_session("{}"), seeded),
                                   seeded,
                                   seeded};
    const char *heads[COUNT_OF(sessions)];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(sessions); i++) {
        api_ok(sessions[i], "PUT /layers", "{'from': 1, " HEAD "}");
        api_ok(sessions[i], "PUT /network", "{'seed': 1}");
        heads[i] = tensor(sessions[i], "1.weight");
        for (size_t j = 0; j < i; j++)
            assert_string_not_equal(heads[i], heads[j]);
    }
    assert_string_equal(api_weights(api_copy(api_session("{}"), seeded)), api_weights(seeded));
}

static void nothing_of_the_old_head_remains(void **state)
{
    sealnet_session *session = api_tiny("'open'");

    (void)state;
    api_ok(session, "POST /forward", "{%s, 'train': true}", api_rows(8, 6, 0));
    api_ok(session, "POST /backward", "{}");
    api_ok(session, "POST /truth", "{'labels': [6]}");
    api_ok(session, "PUT /layers", "{'from': 1, " HEAD "}");
    api_refused(session, 409, NULL, "GET /output", "{}");
    api_refused(session, 409, NULL, "POST /update", "{}");
    api_refused(session, 409, NULL, "POST /loss", "{}");
    api_refused(session, 400, "labels", "POST /step", "{%s}", api_inputs(1, 6, 0));
}

static void a_refused_replacement_changes_nothing(void **state)
{
    static const struct {
        int status;
        const char *field, *json;
    } cases[] = {
        {400, "from", "{" HEAD "}"},
        {400, "from", "{'from': 4, " HEAD "}"},
        {400, "layers", "{'from': 1, 'layers': []}"},
        {400, "seed", "{'from': 1, 'seed': 1, " HEAD "}"},
        {400, "layers[1].outputs",
         "{'from': 1, 'freeze': true, 'layers': [{'type': 'dropout'}, {'type': 'dense'}]}"},
        {413, NULL, "{'from': 1, 'layers': [{'type': 'dense', 'outputs': 2000000000}]}"},
        {403, "from", "{'from': 0, " HEAD "}"},
        {403, "layers", "{'from': 1, 'layers': [{'type': 'dropout'}]}"},
        {403, "layers", "{'from': 3, 'layers': [{'type': 'cost', 'loss': 'sse', 'scale': 1000}]}"},
        {403, "layers", "{'from': 2, 'layers': [{'type': 'softmax', 'temperature': 0.001}]}"},
    };
    const char *policy = "{'profile': 'split', 'tune': false, 'replace_from': 1}";
    sealnet_session *tried = api_tiny(policy), *untouched = api_tiny(policy);
    const char *rows = api_text("{%s, 'want': ['output']}", api_rows(8, 6, 0));

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        api_refused(tried, cases[i].status, cases[i].field, "PUT /layers", "%s", cases[i].json);
        assert_string_equal(api_body(api_ok(tried, "POST /step", "%s", rows)),
                            api_body(api_ok(untouched, "POST /step", "%s", rows)));
    }
}

static void repeated_replacing_cannot_bare_the_kept_layers(void **state)
{
    sealnet_session *session = api_tiny("{'replace_from': 1}");

    (void)state;
    api_ok(session, "PUT /layers",
           "{'from': 1, 'layers': [{'type': 'dropout'}, {'type': 'dense', 'outputs': 2}]}");
    api_refused(session, 403, "layers", "PUT /layers", "{'from': 2, 'layers': [{'type': 'dropout'}]}");
    api_refused(session, 403, NULL, "PUT /weights", "{'2.bias': [0, 0]}");
    api_restart(true);
    api_refused(session, 403, NULL, "PUT /weights", "{'2.bias': [0, 0]}");
    assert_field(api_ok(session, "GET", "{}"), "shapes", "[[16],[16],[2]]");
}

static void only_the_file_grants_replacing(void **state)
{
    sealnet_session *granting = api_tiny("{'replace_from': 1}"),
                    *eager = api_session("{'policy': {'replace_from': 0}}");

    (void)state;
    api_refused(api_copy(eager, api_tiny("'private'")), 403, NULL, "PUT /layers", "{'from': 1, " HEAD "}");
    api_refused(api_copy(eager, granting), 403, "from", "PUT /layers", "{'from': 0, " HEAD "}");
    api_ok(eager, "PUT /layers", "{'from': 1, " HEAD "}");
    api_ok(api_copy(api_session("{}"), granting), "PUT /layers", "{'from': 1, " HEAD "}");
}

static void a_small_scale_cannot_be_dropped(void **state)
{
    sealnet_session *session = api_session(
        "{'policy': {'profile': 'strict', 'replace_from': 1}, 'network': {'input': [2]}, "
        "'layers': [{'type': 'dense', 'outputs': 1}, {'type': 'cost', 'loss': 'sse', 'scale': 0.001}]}");

    (void)state;
    api_refused(session, 403, "layers", "PUT /layers",
                "{'from': 1, 'layers': [{'type': 'cost', 'loss': 'sse'}]}");
    api_ok(session, "PUT /layers", "{'from': 1, 'layers': [{'type': 'cost', 'loss': 'l1', 'scale': 0.001}]}");
}

static void sums_of_sums_cannot_raise_the_rate(void **state)
{
    const char *head =
        "{'from': 1, 'layers': [{'type': 'dense', 'outputs': 7}, {'type': 'dense', 'outputs': 7}, "
        "{'type': 'add', 'from': -2}, %s{'type': 'softmax'}]}";
    sealnet_session *session = api_tiny("{'replace_from': 1}");

    (void)state;
    api_refused(session, 403, "layers", "PUT /layers", "%s", api_text(head, "{'type': 'add', 'from': -2}, "));
    api_ok(session, "PUT /layers", "%s", api_text(head, ""));
}

static void a_load_warns_of_lost_owners_and_expiry(void **state)
{
    const char *owned = "{'recipients': ['age1zvkyg2lqzraa2lnjvqej32nkuu0ues2s82hzrye869xeexvn73equnujwj']}";
    const char *const cases[][3] = {
        {owned, "{}", "[]"},
        {owned, "{'policy': 'strict'}", "recipients"},
        {"{'profile': 'open', 'expires': '2001-01-01T00:00:00Z'}", "{}", "expired"}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t size;
        const void *file = sealnet_reply_bytes(api_ok(api_tiny(cases[i][0]), "GET /model", "{}"), &size);
        assert_non_null(strstr(
            api_body(API_CALL(sealnet_load_model, api_session("%s", cases[i][1]), file, size)), cases[i][2]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        api_test(a_small_scale_cannot_be_dropped),
        api_test(sums_of_sums_cannot_raise_the_rate),
        api_test(a_load_warns_of_lost_owners_and_expiry),
        api_test(kept_layers_keep_their_weights_and_may_freeze),
        api_test(fresh_layers_owe_nothing_to_a_seed_or_a_file),
        api_test(nothing_of_the_old_head_remains),
        api_test(a_refused_replacement_changes_nothing),
        api_test(repeated_replacing_cannot_bare_the_kept_layers),
        api_test(only_the_file_grants_replacing),
    };

    return cmocka_run_group_tests(tests, api_start, api_stop);
}
