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
        api_test(weights_go_in_while_building_under_any_policy),
        api_test(a_stricter_session_binds_a_lax_file),
    };

    return cmocka_run_group_tests(tests, api_start, api_stop);
}
