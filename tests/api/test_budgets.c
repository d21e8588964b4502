/* max_rows and expires, on every route that they govern. */
#include <time.h>
#include <unistd.h>

#include "tests/api/calls.h"

static void assert_rows_left(sealnet_session *session, int rows)
{
    assert_field(api_ok(session, "GET", "{}"), "rows_left", api_text("%d", rows));
}

static void every_route_that_runs_the_model_counts_its_rows(void **state)
{
    const char *const calls[][2] = {
        {"POST /predict", api_inputs(3, 6, 0)},
        {"POST /evaluate", api_rows(3, 6, 0)},
        {"POST /step", api_rows(3, 6, 0)},
        {"POST /forward", api_inputs(3, 6, 0)},
        {"POST /forward", api_text("%s, 'train': true", api_rows(3, 6, 0))},
    };
    sealnet_session *session = api_tiny("{'max_rows': 17}");

    (void)state;
    for (int i = 0; i < (int)COUNT_OF(calls); i++) {
        api_ok(session, calls[i][0], "{%s}", calls[i][1]);
        assert_rows_left(session, 14 - 3 * i);
    }
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        api_refused(session, 403, "input", calls[i][0], "{%s}", calls[i][1]);
    api_ok(session, "POST /backward", "{}");
    api_ok(session, "POST /predict", "{%s}", api_inputs(2, 6, 0));
    assert_rows_left(session, 0);
    assert_field(api_ok(api_tiny("'open'"), "GET", "{}"), "rows_left", "null");
}

static void diverged_rows_count_and_refused_ones_do_not(void **state)
{
    sealnet_session *session =
        api_session("{'policy': {'max_rows': 9}, 'network': {'input': [1], 'batch': 2}, 'layers': [{'type': "
                    "'dense', 'outputs': 2}, {'type': 'softmax'}]}");

    (void)state;
    api_ok(session, "PUT /weights", "{'0.weight': [1e30, 1e30]}");
    api_refused(session, 400, NULL, "POST /predict", "{'input': [1e39]}");
    api_refused(session, 413, NULL, "POST /predict", "{'input': [1, 2, 3]}");
    api_refused(session, 400, NULL, "POST /step", "{'input': [1], 'labels': [2]}");
    api_refused(session, 400, NULL, "POST /step", "{'input': [1], 'truth': [2, 0]}");
    api_refused(session, 409, NULL, "POST /step", "{'input': [1], 'labels': [0], 'expect_step': 4}");
    assert_rows_left(session, 9);
    api_refused(session, 422, NULL, "POST /predict", "{'input': [1e30, 1]}");
    api_refused(session, 422, NULL, "POST /step", "{'input': [1e30], 'labels': [0]}");
    assert_rows_left(session, 6);
}

static void a_pass_past_the_limit_does_not_end_building(void **state)
{
    sealnet_session *session = api_tiny("{'max_rows': 0}");

    (void)state;
    api_refused(session, 403, NULL, "POST /predict", "{%s}", api_inputs(1, 6, 0));
    api_ok(session, "POST /layers", "{'type': 'cost', 'loss': 'sse'}");
}

static void no_copy_reload_or_replacement_brings_rows_back(void **state)
{
    sealnet_session *session = api_tiny("{'max_rows': 10, 'replace_from': 2}");
    sealnet_reply *unused = API_CALL(sealnet_save_model, session);
    sealnet_session *lax = api_session("{'policy': {'max_rows': 1000}}"),
                    *tight = api_session("{'policy': {'max_rows': 4}}");

    (void)state;
    api_ok(session, "POST /predict", "{%s}", api_inputs(6, 6, 0));
    assert_int_equal(api_load(session, unused), SEALNET_OK);
    api_ok(session, "PUT /layers", "{'from': 2, 'layers': [{'type': 'softmax'}]}");
    assert_rows_left(session, 4);
    assert_rows_left(api_copy(tight, session), 0);
    api_ok(api_copy(lax, session), "POST /predict", "{%s}", api_inputs(4, 6, 0));
    api_refused(session, 403, NULL, "POST /predict", "{%s}", api_inputs(1, 6, 0));
}

static void an_expired_model_can_only_be_described_stored_and_deleted(void **state)
{
    static const char *const routes[] = {
        "POST /predict", "POST /evaluate", "POST /step",   "POST /forward",   "POST /backward",
        "POST /update",  "POST /truth",    "POST /loss",   "GET /output",     "GET /input-grad",
        "GET /weights",  "PUT /weights",   "PUT /network", "POST /workspace", "PUT /layers",
    };
    sealnet_session *expired = api_tiny("{'profile': 'open', 'expires': '2001-01-01T00:00:00+01:00'}");
    sealnet_session *later =
        api_session("{'policy': {'profile': 'open', 'expires': '9999-01-01T00:00:00Z'}}");

    (void)state;
    api_copy(later, expired);
    for (size_t i = 0; i < 2 * COUNT_OF(routes); i++)
        assert_field(api_send(i % 2 ? later : expired, routes[i / 2], "{}"), "code", "'expired'");
    assert_field(api_ok(later, "GET", "{}"), "policy.expires", "'2000-12-31T23:00:00Z'");
    api_ok(expired, "POST /checkpoint", "{}");
    api_ok(expired, "DELETE", "{}");
}

static void a_model_expires_while_it_runs(void **state)
{
    sealnet_session *lasting = api_tiny("{'expires': '9999-01-01T00:00:00Z'}");
    time_t end = time(NULL) + 1;
    struct tm utc;
    char text[32];

    (void)state;
    assert_true(strftime(text, sizeof text, "%FT%TZ", gmtime_r(&end, &utc)) > 0);
    sealnet_session *brief = api_tiny(api_text("{'expires': '%s'}", text));
    while (time(NULL) < end)
        usleep(20000);
    api_refused(brief, 403, NULL, "POST /predict", "{%s}", api_inputs(1, 6, 0));
    api_ok(lasting, "POST /predict", "{%s}", api_inputs(1, 6, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        api_test(every_route_that_runs_the_model_counts_its_rows),
        api_test(diverged_rows_count_and_refused_ones_do_not),
        api_test(a_pass_past_the_limit_does_not_end_building),
        api_test(no_copy_reload_or_replacement_brings_rows_back),
        api_test(an_expired_model_can_only_be_described_stored_and_deleted),
        api_test(a_model_expires_while_it_runs),
    };

    return cmocka_run_group_tests(tests, api_start, api_stop);
}
