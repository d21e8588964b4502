/* The network's `precision`: what it changes, who may change it, and how it is kept. */
#include <string.h>

#include "tests/api/calls.h"

static sealnet_session *mixed_session(const char *policy)
{
    sealnet_session *session = api_tiny(policy);

    api_ok(session, "PUT /network", "{'precision': 'bf16'}");
    return session;
}

static double step(sealnet_session *session)
{
    return sealnet_reply_number(api_ok(session, "POST /step", "{%s}", api_rows(7, 6, 0)), "loss");
}

static bool plans_bf16(sealnet_session *session)
{
    return strstr(api_body(api_ok(session, "GET /plan", "{}")), "\"bf16\"") != NULL;
}

static void it_learns_as_f32_does_but_not_to_the_bit(void **state)
{
    sealnet_session *mixed = mixed_session("'open'"), *plain = api_tiny("'open'");
    const double first = step(mixed);
    double loss = first, plain_loss = step(plain);

    (void)state;
    for (int i = 0; i < 30; i++) {
        loss = step(mixed);
        plain_loss = step(plain);
    }
    assert_true(loss < first / 4);
    assert_true(loss > plain_loss - 0.01 && loss < plain_loss + 0.01);
    assert_string_not_equal(api_weights(mixed), api_weights(plain));
    assert_true(plans_bf16(mixed));
    assert_field(api_ok(mixed, "GET", "{}"), "dtype", "'f32'");
    assert_false(api_has(api_ok(plain, "GET", "{}"), "network.precision"));
}

static void files_and_checkpoints_keep_it(void **state)
{
    sealnet_session *session = mixed_session("'open'");

    (void)state;
    step(session);
    sealnet_session *copy = api_copy(api_session("{'policy': 'open'}"), session);
    assert_field(api_ok(copy, "GET", "{}"), "network.precision", "'bf16'");
    api_ok(session, "POST /checkpoint", "{}");
    api_restart(true);
    assert_field(api_ok(session, "GET", "{}"), "network.precision", "'bf16'");
    step(session);
    step(copy);
    assert_string_equal(api_weights(copy), api_weights(session));
}

static void once_ready_a_change_needs_tune(void **state)
{
    sealnet_session *open = mixed_session("'open'"),
                    *fixed = mixed_session("{'profile': 'open', 'tune': false}");

    (void)state;
    step(open);
    api_ok(open, "PUT /network", "{'precision': 'f32'}");
    assert_false(plans_bf16(open));
    assert_false(api_has(api_ok(open, "GET", "{}"), "network.precision"));
    step(fixed);
    api_refused(fixed, 403, "precision", "PUT /network", "{'precision': 'f32'}");
    api_ok(fixed, "PUT /network", "{'precision': 'bf16', 'batch': 9}");
    assert_true(plans_bf16(fixed));
}

static void other_types_are_refused_by_name(void **state)
{
    sealnet_session *session = mixed_session("'open'");

    (void)state;
    api_refused(session, 400, "precision", "PUT /network", "{'precision': 'int8'}");
    api_refused(session, 400, "precision", "PUT /network", "{'precision': 16}");
    api_refused(NULL, 400, "network.precision", "POST /v1/sessions",
                "{'network': {'input': [2], 'precision': 'fp16'}}");
    assert_true(plans_bf16(session));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        api_test(it_learns_as_f32_does_but_not_to_the_bit),
        api_test(files_and_checkpoints_keep_it),
        api_test(once_ready_a_change_needs_tune),
        api_test(other_types_are_refused_by_name),
    };

    return cmocka_run_group_tests(tests, api_start, api_stop);
}
