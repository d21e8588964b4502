/* What one caller of a session can see of another's rows, and what another key can see of the session. */
#include "tests/api/calls.h"

static const char *new_token(sealnet_session *session, const char *scope)
{
    return sealnet_reply_string(api_ok(session, "POST /tokens", "{'scope': '%s'}", scope), "token");
}

static void the_predict_scope_only_infers(void **state)
{
    sealnet_session *session = api_tiny("'open'");

    (void)state;
    api_use_token(new_token(session, "predict"));
    api_refused(session, 403, "train", "POST /forward", "{%s, 'train': true}", api_rows(2, 6, 0));
    assert_true(
        api_has(api_ok(session, "POST /forward", "{%s, 'want': ['output']}", api_inputs(2, 6, 0)), "labels"));
    api_refused(session, 403, NULL, "GET /output", "{}");
    assert_false(api_has(api_ok(session, "GET", "{}"), "network.seed"));
    api_use_token(NULL);
    api_refused(session, 409, NULL, "GET /output", "{}"); /* the key could take those rows for its own */
}

static void the_train_scope_reads_only_its_own_passes(void **state)
{
    sealnet_session *session = api_tiny("'open'");
    const char *trainer = new_token(session, "train"), *colleague = new_token(session, "train");
    const char *const others[][2] = {{new_token(session, "predict"), "POST /forward"},
                                     {NULL, "POST /forward"},
                                     {colleague, "POST /predict"}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        api_use_token(others[i][0]);
        api_ok(session, others[i][1], "{%s}", api_inputs(2, 6, 0));
        api_use_token(trainer);
        api_refused(session, 403, NULL, "GET /output", "{}");
    }

    api_use_token(NULL);
    api_ok(session, "POST /forward", "{%s, 'train': true}", api_rows(2, 6, 0));
    api_use_token(trainer);
    api_ok(session, "POST /forward", "{%s}", api_inputs(2, 6, 1));
    api_refused(session, 403, NULL, "POST /backward", "{'want': ['output']}");
    api_refused(session, 403, NULL, "POST /backward", "{'want': ['input_grad']}");
    api_ok(session, "POST /backward", "{}");
    api_refused(session, 403, NULL, "GET /output", "{}");
    api_refused(session, 403, NULL, "GET /input-grad", "{}");

    api_ok(session, "POST /forward", "{%s, 'train': true}", api_rows(2, 6, 1));
    api_ok(session, "POST /backward", "{'want': ['output']}");
    api_ok(session, "GET /output", "{}");
    api_ok(session, "GET /input-grad", "{}");
}

static void another_keys_session_looks_like_none(void **state)
{
    static const char *const routes[] = {"GET",          "GET /output",   "GET /model",
                                         "GET /weights", "POST /predict", "DELETE"};
    sealnet_session *session = api_tiny("'open'");

    (void)state;
    api_use_token(sealnet_reply_string(api_ok(NULL, "POST /v1/keys", "{'name': 'other'}"), "token"));
    const char *none = api_body(api_send(NULL, "GET /v1/sessions/0123456789abcdef0123456789abcdef", "{}"));
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        api_refused(session, 404, NULL, routes[i], "{}");
        assert_string_equal(api_body(api_send(session, routes[i], "{}")), none);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        api_test(the_predict_scope_only_infers),
        api_test(the_train_scope_reads_only_its_own_passes),
        api_test(another_keys_session_looks_like_none),
    };

    return cmocka_run_group_tests(tests, api_start, api_stop);
}
