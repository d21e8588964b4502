/* Every profile on every channel through which a model could leak: as created, and again after a save and a
 * load into a session that asks for `open`. */
#include <stdlib.h>
#include <string.h>

#include "tests/api/calls.h"

typedef struct {
    const char *policy;
    const char *output; /* what a reply shows beside `labels`, or "" */
    enum { NONE, COARSE, EXACT } loss;
    bool gradients, train, tune, plain_weights;
} rights;

static const rights profiles[] = {
    {"'open'", "scores", EXACT, true, true, true, true},
    {"'split'", "scores", EXACT, true, true, true, false},
    {"'private'", "", COARSE, false, true, false, false},
    {"'strict'", "", NONE, false, true, false, false},
    {"'infer'", "", NONE, false, false, false, false},
    {"{'profile': 'split', 'output': 'top', 'loss': 'none', 'tune': false}", "top", NONE, true, true, false,
     false},
};

static void on_every_profile(void (*try_channel)(sealnet_session *, const rights *))
{
    for (const rights *may = profiles; may < profiles + COUNT_OF(profiles); may++) {
        sealnet_session *created = api_tiny(may->policy);
        sealnet_session *loaded = api_copy(api_session("{'policy': 'open'}"), created);
        try_channel(created, may);
        try_channel(loaded, may);
    }
}

/* The reply if the call is allowed; otherwise NULL, after checking for 403. */
static sealnet_reply *call_if(bool allowed, sealnet_session *session, const char *route, const char *json)
{
    if (allowed)
        return api_ok(session, route, "%s", json);
    api_refused(session, 403, NULL, route, "%s", json);
    return NULL;
}

static const char *rows_and(const char *fields)
{
    return api_text("{%s%s}", api_rows(8, 6, 0), fields);
}

static void accumulate(sealnet_session *session)
{
    api_ok(session, "POST /forward", "%s", rows_and(", 'train': true"));
    api_ok(session, "POST /backward", "{}");
}

static void check_output(sealnet_reply *reply, const rights *may)
{
    assert_true(api_has(reply, "labels"));
    assert_int_equal(api_has(reply, "scores"), strcmp(may->output, "scores") == 0);
    assert_int_equal(api_has(reply, "top"), strcmp(may->output, "top") == 0);
}

static void try_output(sealnet_session *session, const rights *may)
{
    check_output(api_ok(session, "POST /predict", "{%s}", api_inputs(8, 6, 0)), may);
    check_output(api_ok(session, "POST /forward", "%s", rows_and(", 'want': ['output']")), may);
    check_output(api_ok(session, "GET /output", "{}"), may);
    assert_int_equal(sealnet_reply_floats(API_CALL(sealnet_output, session), "scores", NULL) != NULL,
                     strcmp(may->output, "scores") == 0);
    if (!may->train)
        return;
    check_output(api_ok(session, "POST /step", "%s", rows_and(", 'want': ['output']")), may);
    check_output(api_ok(session, "POST /forward", "%s", rows_and(", 'train': true, 'want': ['output']")),
                 may);
    check_output(api_ok(session, "POST /backward", "{'want': ['output']}"), may);
}

static void check_loss(sealnet_reply *reply, const char *name, const rights *may)
{
    double loss = sealnet_reply_number(reply, name);

    assert_int_equal(api_has(reply, name), may->loss != NONE);
    if (may->loss != NONE)
        assert_int_equal(loss == strtod(api_text("%.2g", loss), NULL), may->loss == COARSE);
}

static void try_loss(sealnet_session *session, const rights *may)
{
    check_loss(api_ok(session, "POST /evaluate", "%s", rows_and("")), "loss", may);
    assert_field(api_ok(session, "POST /forward", "%s", rows_and("")), "", "{'rows':8}");
    for (int round = 0; round < 2; round++) {
        if (may->train)
            check_loss(api_ok(session, "POST /step", "%s", rows_and("")), "loss", may);
        sealnet_reply *reply = call_if(may->loss != NONE, session, "POST /loss", "{}");
        if (reply) {
            check_loss(reply, "loss", may);
            check_loss(reply, "avg_loss", may);
        }
    }
}

static void try_gradients(sealnet_session *session, const rights *may)
{
    call_if(may->gradients, session, "POST /step", rows_and(", 'want': ['output', 'input_grad']"));
    assert_field(api_ok(session, "GET", "{}"), "step", may->gradients ? "1" : "0");
    if (may->train)
        api_ok(session, "POST /forward", "%s", rows_and(", 'train': true"));
    call_if(may->gradients, session, "POST /backward", "{'want': ['input_grad']}");
    api_refused(session, may->gradients ? 409 : 403, NULL, "POST /backward", "{'grad': [1]}");
    if (may->train)
        accumulate(session);
    call_if(may->gradients, session, "GET /input-grad", "{}");
}

static void try_training(sealnet_session *session, const rights *may)
{
    call_if(may->train, session, "POST /truth", "{'labels': [1]}");
    call_if(may->train, session, "POST /forward", rows_and(", 'train': true"));
    call_if(may->train, session, "POST /backward", "{}");
    call_if(may->train, session, "POST /update", "{}");
    call_if(may->train, session, "POST /step", rows_and(""));
}

static void try_tuning(sealnet_session *session, const rights *may)
{
    static const char *const overrides[] = {"{'lr': 0.11}", "{'decay': 0.5}", "{'lr': 0.01, 'momentum': 0}",
                                            "{'clip_norm': 1}"};

    for (size_t i = 0; may->train && i < COUNT_OF(overrides); i++) {
        accumulate(session);
        call_if(may->tune, session, "POST /update", overrides[i]);
        accumulate(session);
        api_ok(session, "POST /update", "{'lr': 0.1}");
    }
    api_ok(session, "PUT /network", "%s", sealnet_reply_json(api_ok(session, "GET", "{}"), "network"));
    api_ok(session, "PUT /network", "{'batch': 16}");
    call_if(may->tune, session, "PUT /network", "{'optimizer': {'lr': 100}}");
    call_if(may->tune, session, "PUT /network", "{'optimizer': {'type': 'adam'}}");
    call_if(may->tune, session, "PUT /network", "{'schedule': {'type': 'exp', 'gamma': 0.5}}");
}

static void try_weights(sealnet_session *session, const rights *may)
{
    sealnet_reply *description = api_ok(session, "GET", "{}");

    assert_int_equal(api_has(description, "network.seed"), may->plain_weights);
    assert_null(strstr(api_body(description), "random_key"));
    call_if(may->plain_weights, session, "GET /weights", "{}");
    assert_int_equal(sealnet_get_weights(session, NULL), may->plain_weights ? SEALNET_OK : SEALNET_FORBIDDEN);
    call_if(may->plain_weights, session, "PUT /weights", "{'1.bias': [0, 0, 0, 0, 0, 0, 0]}");
    api_refused(session, 409, NULL, "POST /layers", "{'type': 'cost', 'loss': 'sse'}");
    if (may->plain_weights)
        return;
    /* The right seed is ignored just as a wrong one is. */
    const char *right = api_body(api_send(session, "PUT /network", "{'seed': 1}"));
    assert_string_equal(right, api_body(api_send(session, "PUT /network", "{'seed': 2}")));
    assert_null(strstr(right, "error"));
}

static void try_exports(sealnet_session *session, const rights *may)
{
    static const char *const types[] = {"application/x-darknet-weights", "application/x-tinymaix", "*/*"};
    const char *path = api_text("/v1/sessions/%s/weights", sealnet_session_id(session));

    for (size_t i = 0; i < COUNT_OF(types); i++)
        assert_int_equal(sealnet_call(api_client(), "GET", path, "", 0, NULL, types[i], NULL) ==
                             SEALNET_FORBIDDEN,
                         !may->plain_weights);
    call_if(may->plain_weights, session, "PUT /layers", "{'from': 2, 'layers': [{'type': 'softmax'}]}");
}

#define CHANNEL(name)                                                                                        \
    static void policy_governs_##name(void **state)                                                          \
    {                                                                                                        \
        (void)state;                                                                                         \
        on_every_profile(try_##name);                                                                        \
    }

CHANNEL(output)
CHANNEL(loss)
CHANNEL(gradients)
CHANNEL(training)
CHANNEL(tuning)
CHANNEL(weights)
CHANNEL(exports)

/* The difference of two saves would otherwise be one row's gradient. */
static void two_saves_have_nothing_in_common(void **state)
{
    enum { AGE_HEADER = 200, PIECE = 8 };
    sealnet_session *session = api_tiny("'split'");
    size_t size, other_size;
    const char *one = sealnet_reply_bytes(API_CALL(sealnet_save_model, session), &size);
    const char *other = sealnet_reply_bytes(API_CALL(sealnet_save_model, session), &other_size);

    (void)state;
    assert_true(size > AGE_HEADER + 900);
    for (size_t at = AGE_HEADER; at + PIECE <= size; at++)
        assert_null(memmem(other, other_size, one + at, PIECE));
}

static void a_short_batch_shows_nothing_of_an_earlier_one(void **state)
{
    sealnet_session *used = api_tiny("'split'"), *fresh = api_tiny("'split'");
    const char *const calls[][2] = {{"POST /forward", api_text("{%s, 'train': true}", api_rows(1, 6, 9))},
                                    {"POST /backward", "{}"},
                                    {"GET /input-grad", "{}"},
                                    {"GET /output", "{}"},
                                    {"POST /predict", api_text("{%s}", api_inputs(1, 6, 9))}};

    (void)state;
    accumulate(used);
    api_ok(used, "POST /predict", "{%s}", api_inputs(8, 6, 0));
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        assert_string_equal(api_body(api_ok(used, calls[i][0], "%s", calls[i][1])),
                            api_body(api_ok(fresh, calls[i][0], "%s", calls[i][1])));
}

static void a_divergence_tells_no_value(void **state)
{
    const char *replies[2];

    (void)state;
    for (int i = 0; i < 2; i++) {
        sealnet_session *session = api_session(
            "{'policy': 'infer', 'network': {'input': [1]}, 'layers': [{'type': 'dense', 'outputs': 2}]}");
        api_ok(session, "PUT /weights", "{'0.weight': %s}", i ? "[1e30, 2]" : "[3, -4e30]");
        sealnet_reply *reply = api_send(session, "POST /predict", "{'input': [1e30]}");
        assert_field(reply, "code", "'diverged'");
        replies[i] = api_body(reply);
    }
    assert_string_equal(replies[0], replies[1]);
}

static void weights_go_in_while_building_under_any_policy(void **state)
{
    sealnet_session *session = api_tiny("'infer'");

    (void)state;
    api_ok(session, "PUT /weights", "{'1.bias': [0, 0, 0, 0, 0, 0, 1000]}");
    assert_field(api_ok(session, "POST /predict", "{%s}", api_inputs(2, 6, 0)), "", "{'labels':[6,6]}");
}

static void a_stricter_session_binds_a_lax_file(void **state)
{
    sealnet_session *session = api_copy(api_session("{'policy': 'infer'}"), api_tiny("'open'"));

    (void)state;
    try_output(session, &profiles[4]);
    try_training(session, &profiles[4]);
    try_weights(session, &profiles[4]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        api_test(policy_governs_output),
        api_test(policy_governs_loss),
        api_test(policy_governs_gradients),
        api_test(policy_governs_training),
        api_test(policy_governs_tuning),
        api_test(policy_governs_weights),
        api_test(policy_governs_exports),
        api_test(two_saves_have_nothing_in_common),
        api_test(a_short_batch_shows_nothing_of_an_earlier_one),
        api_test(a_divergence_tells_no_value),
        api_test(weights_go_in_while_building_under_any_policy),
        api_test(a_stricter_session_binds_a_lax_file),
    };

    return cmocka_run_group_tests(tests, api_start, api_stop);
}
