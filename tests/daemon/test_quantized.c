/* A quantised session among the daemon's limits, parking and jobs. */
#include <sodium.h>

#include "tests/daemon/jobs.h"

#define CALIBRATION "{\"dtype\": \"int8\", \"input\": [[1, 2], [-3, 0.7]]}"
#define TO_BF16 "{\"dtype\": \"bf16\"}"
#define UNEVEN_INPUT "{\"input\": [[0.123, 1.789]]}"

static void expect_dtype(const test_session *session, const char *dtype)
{
    assert_string_equal(reply_text(session_expect(session, 200, "GET", "", ""), "dtype"), dtype);
}

static double first_score(const test_session *session)
{
    const json_t *reply = session_expect(session, 200, "POST", "/predict", UNEVEN_INPUT)->json;

    return json_number_value(json_array_get(json_array_get(json_object_get(reply, "scores"), 0), 0));
}

static void parking_keeps_the_type_and_the_answers(void **state)
{
    const char *const cases[][2] = {{CALIBRATION, "int8"}, {TO_BF16, "bf16"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const test_session session = session_create(*state, OPEN_SESSION),
                           other = session_create(*state, OPEN_SESSION);
        const double full = first_score(&session);
        /* So that the type is all that has changed since it was stored. */
        session_expect(&session, 200, "POST", "/checkpoint", "");
        session_expect(&session, 200, "POST", "/quantize", cases[i][0]);
        const double low = first_score(&session);
        assert_true(low != full);
        session_step(&other);
        assert_false(session_is_live(&session));
        assert_true(first_score(&session) == low);
        expect_dtype(&session, cases[i][1]);
    }
}

static void a_job_refuses_quantizing_and_leaves_f32(void **state)
{
    test_daemon *daemon = *state;
    const test_item data = job_data(daemon, daemon->token, "{}");
    const test_session session = job_session(daemon, OPEN_SESSION);

    session_expect(&session, 200, "POST", "/quantize", CALIBRATION);
    const test_item job = job_start(&session, &data, ENDLESS_JOB);
    job_await_step(&session, &job, 0);
    assert_string_equal(reply_text(session_expect(&session, 409, "POST", "/quantize", CALIBRATION), "code"),
                        "job_running");
    session_expect(&session, 409, "POST", "/quantize", TO_BF16);
    expect_dtype(&session, "f32");
    job_cancel(&session, &job);
    expect_dtype(&session, "f32");
    session_expect(&session, 200, "POST", "/quantize", CALIBRATION);
    expect_dtype(&session, "int8");
}

static void a_calibration_refused_for_memory_costs_no_rows(void **state)
{
    const test_session session = session_create(
        *state,
        "{\"policy\": {\"profile\": \"open\", \"max_rows\": 9}, \"network\": {\"input\": [2], \"batch\": "
        "4096},"
        " \"layers\": [{\"type\": \"dense\", \"outputs\": 1024}, {\"type\": \"dense\", \"outputs\": 2}]}");

    session_expect(&session, 413, "POST", "/quantize", CALIBRATION);
    assert_int_equal(session_figure(&session, "rows_left"), 9);
    expect_dtype(&session, "f32");
    session_expect(&session, 200, "PUT", "/network", "{\"batch\": 1}");
    session_expect(&session, 200, "POST", "/quantize", CALIBRATION);
    assert_int_equal(session_figure(&session, "rows_left"), 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(parking_keeps_the_type_and_the_answers, "--live-sessions=1"),
        DAEMON_TEST(a_job_refuses_quantizing_and_leaves_f32, NULL),
        DAEMON_TEST(a_calibration_refused_for_memory_costs_no_rows, "--session-memory=4M"),
    };

    return sodium_init() < 0 ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
