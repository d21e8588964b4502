/* What libsealnet sends again, and what it never does, counted at a scripted peer. */
#include <string.h>
#include <time.h>

#include "tests/client/peer.h"
#include "tests/client/shell.h"

#define REFUSAL(status, code, headers)                                                                       \
    CLOSING_REPLY(status, headers, "{\"error\": \"no\", \"code\": \"" code "\"}")
#define BUSY REFUSAL("503 Unavailable", "body_memory_full", "Retry-After: 0\r\n")
#define DIED REFUSAL("503 Unavailable", "worker_died", "Retry-After: 0\r\n")
#define PROXY_DOWN REPLY("503 Unavailable", "text/html", "<>")

typedef enum {
    READ,
    STEP,
    GUARDED_STEP,
    UPDATE,
    GUARDED_UPDATE,
    PREDICT,
    REPLACE,
    DELETE,
    RAW,
    JOB,
    KEYED_JOB,
    CONTRIBUTION,
    ADD_CONTRIBUTION,
    AVERAGE
} call;

static sealnet_status call_route(sealnet_client *client, sealnet_session *session, sealnet_request *request,
                                 call kind)
{
    const char *fields = kind == GUARDED_STEP || kind == GUARDED_UPDATE ? "{\"expect_step\": 3}" : "{}";
    sealnet_request_fields(request, fields);
    switch (kind) {
    case READ:
        return sealnet_session_describe(session, NULL);
    case STEP:
    case GUARDED_STEP:
        return sealnet_step(session, request, NULL);
    case UPDATE:
    case GUARDED_UPDATE:
        return sealnet_update(session, fields, NULL);
    case PREDICT:
        return sealnet_predict(session, request, NULL);
    case REPLACE:
        return sealnet_replace_layers(session, fields, NULL);
    case DELETE:
        return sealnet_session_delete(session);
    case JOB:
    case KEYED_JOB:
        return sealnet_job_start(session, kind == JOB ? "{}" : "{\"key\": \"k\"}", NULL);
    case CONTRIBUTION:
        return sealnet_contribution(session, NULL);
    case ADD_CONTRIBUTION:
        return sealnet_add_contribution(session, "file", 4, NULL);
    case AVERAGE:
        return sealnet_average(session, NULL);
    case RAW:
        break;
    }
    return sealnet_call(client, "GET", "/v1/info", NULL, 0, NULL, NULL, NULL);
}

static sealnet_status make_call(sealnet_client *client, call kind)
{
    sealnet_request *request = sealnet_request_new();
    sealnet_session *session;
    assert_int_equal(sealnet_session_attach(client, "abc", &session), SEALNET_OK);
    sealnet_status status = call_route(client, session, request, kind);
    sealnet_session_free(session);
    sealnet_request_free(request);
    return status;
}

#define MISMATCH REFUSAL("409 Conflict", "row_count_mismatch", "")
#define HOLDS(rows) CLOSING_REPLY("200 OK", "", "{\"rows\": " #rows "}")

static void an_append_counts_as_done_only_if_its_own_copy_may_have_landed(void **state)
{
    (void)state;
    static const struct {
        const char *script[4];
        sealnet_status status;
    } cases[] = {
        {{HANG_UP, MISMATCH, HOLDS(12)}, SEALNET_OK},
        {{HANG_UP, MISMATCH, HOLDS(13)}, SEALNET_CONFLICT},
        {{MISMATCH, HOLDS(12)}, SEALNET_CONFLICT},
    };
    static peer daemon;
    sealnet_request *request = sealnet_request_new();
    sealnet_request_tensor(request, "input", SEALNET_U8, 2, (size_t[]){2, 1}, "ab");
    sealnet_request_fields(request, "{\"expect_rows\": 10}");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        peer_start(&daemon, cases[i].script);
        sealnet_status status = sealnet_dataset_append(daemon.client, "abc", request, NULL);
        peer_stop(&daemon);
        assert_int_equal(status, cases[i].status);
    }
    sealnet_request_free(request);
}

static void only_safe_calls_are_repeated(void **state)
{
    (void)state;
    static const struct {
        const char *first_reply;
        call kind;
        sealnet_status status;
    } cases[] = {
        {HANG_UP, READ, SEALNET_OK},
        {HANG_UP, GUARDED_STEP, SEALNET_OK},
        {HANG_UP, GUARDED_UPDATE, SEALNET_OK},
        {HANG_UP, KEYED_JOB, SEALNET_OK},
        {HANG_UP, JOB, SEALNET_TRANSPORT},
        {HANG_UP, STEP, SEALNET_TRANSPORT},
        {HANG_UP, UPDATE, SEALNET_TRANSPORT},
        {HANG_UP, PREDICT, SEALNET_TRANSPORT},
        {HANG_UP, REPLACE, SEALNET_TRANSPORT},
        {HANG_UP, DELETE, SEALNET_TRANSPORT},
        {HANG_UP, CONTRIBUTION, SEALNET_OK},
        {HANG_UP, ADD_CONTRIBUTION, SEALNET_TRANSPORT},
        {HANG_UP, AVERAGE, SEALNET_TRANSPORT},
        {PROXY_DOWN, ADD_CONTRIBUTION, SEALNET_UNAVAILABLE},
        {PROXY_DOWN, AVERAGE, SEALNET_UNAVAILABLE},
        {BUSY, ADD_CONTRIBUTION, SEALNET_OK},
        {BUSY, STEP, SEALNET_OK},
        {REFUSAL("429 Too Many", "rate", ""), UPDATE, SEALNET_OK},
        {REFUSAL("429 Too Many", "rate", "Retry-After: 99999999999999999999\r\n"), READ, SEALNET_TOO_MANY},
        {REFUSAL("429 Too Many", "rate", "Retry-After: Fri, 01 Jan 2100 00:00:00 GMT\r\n"), READ,
         SEALNET_TOO_MANY},
        {REFUSAL("429 Too Many", "session_quota", "Retry-After: 0\r\n"), READ, SEALNET_TOO_MANY},
        {REFUSAL("429 Too Many", "too_many_tokens", "Retry-After: 0\r\n"), READ, SEALNET_TOO_MANY},
        {BUSY, RAW, SEALNET_UNAVAILABLE},
        {DIED, GUARDED_STEP, SEALNET_UNAVAILABLE},
        {DIED, READ, SEALNET_UNAVAILABLE},
        {REFUSAL("503 Unavailable", "store_failed", ""), REPLACE, SEALNET_UNAVAILABLE},
        {PROXY_DOWN, READ, SEALNET_OK},
        {PROXY_DOWN, STEP, SEALNET_UNAVAILABLE},
        {REFUSAL("500 Internal", "internal", ""), READ, SEALNET_INTERNAL},
    };
    static peer daemon;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        /* The first call leaves a connection open, on which libcurl would repeat a request by itself. */
        peer_start(&daemon, (const char *[]){GOOD, cases[i].first_reply, GOOD, NULL});
        assert_int_equal(sealnet_health(daemon.client), SEALNET_OK);
        sealnet_status status = make_call(daemon.client, cases[i].kind);
        peer_stop(&daemon);
        if (status != cases[i].status || daemon.requests != (status == SEALNET_OK ? 3 : 2))
            check_fail("case %zu: status %d after %d requests", i, status, daemon.requests - 1);
    }
}

static void a_client_outlives_a_daemon_that_went_away_in_mid_call(void **state)
{
    (void)state;
    static peer old, fresh;
    peer_start(&old, (const char *[]){GOOD, GO_AWAY, NULL});
    peer_start(&fresh, (const char *[]){GOOD, NULL});
    assert_int_equal(sealnet_health(old.client), SEALNET_OK);
    assert_int_equal(make_call(old.client, STEP), SEALNET_TRANSPORT);
    assert_int_equal(sealnet_client_set(old.client, SEALNET_OPT_URL, fresh.url), SEALNET_OK);
    assert_int_equal(make_call(old.client, STEP), SEALNET_OK);
    peer_stop(&old);
    peer_stop(&fresh);
    assert_int_equal(fresh.requests, 1);
}

static void retries_are_bounded(void **state)
{
    (void)state;
    static const struct {
        const char *value;
        sealnet_option option;
        int requests;
    } cases[] = {{"0", SEALNET_OPT_RETRIES, 1},
                 {"2", SEALNET_OPT_RETRIES, 3},
                 {"299", SEALNET_OPT_RETRY_WAIT_MS, 2},
                 {"-1", SEALNET_OPT_RETRIES, 0}};
    static peer daemon;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        peer_start(&daemon, (const char *[]){BUSY, BUSY, BUSY, GOOD, NULL});
        assert_int_equal(sealnet_client_set(daemon.client, cases[i].option, cases[i].value), SEALNET_OK);
        assert_int_equal(make_call(daemon.client, READ),
                         cases[i].requests ? SEALNET_UNAVAILABLE : SEALNET_NOT_CONFIGURED);
        peer_stop(&daemon);
        assert_int_equal(daemon.requests, cases[i].requests);
    }
}

static void retry_after_is_the_least_pause(void **state)
{
    (void)state;
    static peer daemon;
    struct timespec start, end;
    peer_start(&daemon, (const char *[]){REFUSAL("429 Too Many", "rate", "Retry-After: 1\r\n"), GOOD, NULL});
    clock_gettime(CLOCK_MONOTONIC, &start);
    assert_int_equal(make_call(daemon.client, STEP), SEALNET_OK);
    clock_gettime(CLOCK_MONOTONIC, &end);
    assert_string_equal(sealnet_error_code(daemon.client), "");
    peer_stop(&daemon);
    assert_true((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec >= 1000000000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_append_counts_as_done_only_if_its_own_copy_may_have_landed),
        cmocka_unit_test(only_safe_calls_are_repeated),
        cmocka_unit_test(a_client_outlives_a_daemon_that_went_away_in_mid_call),
        cmocka_unit_test(retries_are_bounded),
        cmocka_unit_test(retry_after_is_the_least_pause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
