/* Attempts to spend more privacy than a dataset's budget allows. */
#include "server/keeper/privacy/accountant.h"
#include "tests/daemon/jobs.h"

/* Two of these do not fit in a budget of 2. */
#define DEAR_JOB "\"steps\": 20, \"batch\": 10, \"dp\": {\"clip\": 1, \"epsilon\": 1.9}"

static double epsilon_of(const sn_dp_run *runs, size_t count)
{
    double epsilon;
    sn_error error;

    assert_int_equal(sn_dp_epsilon(&epsilon, runs, count, 1e-5, &error), SN_OK);
    return epsilon;
}

static void refusals_charge_nothing_and_leave_the_dataset_open(void **state)
{
    static const struct {
        const char *session, *members;
        int status;
        const char *hint;
    } cases[] = {
        {NULL, SHORT_JOB, 403, "needs `dp`"},
        {NULL, SHORT_JOB ", \"dp\": {\"clip\": 1, \"noise\": 0}", 403, "noise above 0"},
        {NULL, SHORT_JOB ", \"dp\": {\"clip\": 1, \"noise\": 0.3}", 403, "more noise"},
        {NULL, SHORT_JOB ", \"dp\": {\"clip\": 1, \"epsilon\": 2.5}", 403, "smaller epsilon"},
        {NULL, SHORT_JOB ", \"dp\": {\"clip\": 1, \"epsilon\": 1, \"delta\": 0.1}", 403, "budget"},
        {NULL, SHORT_JOB ", \"dp\": {\"clip\": 1, \"noise\": 1e-300}", 400, "dp.noise"},
        {NULL, SHORT_JOB ", \"dp\": {\"clip\": 1, \"epsilon\": 0}", 400, "dp.epsilon"},
        {NULL, SHORT_JOB ", \"dp\": {\"clip\": 1, \"epsilon\": 1, \"delta\": 1}", 400, "dp.delta"},
        {NULL, SHORT_JOB ", \"dp\": {\"clip\": 1, \"epsilon\": 1, \"noise\": 9}", 400, "not both"},
        {NULL, SHORT_JOB ", \"dp\": {\"clip\": 0, \"noise\": 9}", 400, "dp.clip"},
        {NULL, SHORT_DP_JOB ", \"epochs\": 1", 400, "not both"},
        {NULL, "\"steps\": 1, \"batch\": 101, \"dp\": {\"clip\": 1, \"noise\": 9}", 400, "100 rows"},
        {NULL, "\"epochs\": 1e9, \"batch\": 1, \"dp\": {\"clip\": 1, \"noise\": 9}", 400, "fewer epochs"},
        {"{}", SHORT_DP_JOB, 409, "network"},
        {"{\"policy\": \"infer\", " TINY_MODEL "}", SHORT_DP_JOB, 403, "train"},
        {"{\"policy\": {\"max_rows\": 49}, " TINY_MODEL "}", SHORT_DP_JOB, 403, "max_rows"},
        {"{\"network\": {\"input\": [3]}, \"layers\": [{\"type\": \"dense\", \"outputs\": 3}, {\"type\": "
         "\"softmax\"}]}",
         SHORT_DP_JOB, 400, "dataset"},
        {"{\"network\": {\"input\": [2]}, \"layers\": [{\"type\": \"dense\", \"outputs\": 3, \"batchnorm\": "
         "true},"
         " {\"type\": \"softmax\"}]}",
         SHORT_DP_JOB, 400, "frozen"},
    };
    test_daemon *daemon = *state;
    const test_item data = job_data(daemon, daemon->token, BUDGET_OF(2));
    const test_session usual = job_session(daemon, OPEN_SESSION);

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const test_session session = cases[i].session ? job_session(daemon, cases[i].session) : usual;
        const http_reply *reply = job_refused(&session, &data, cases[i].members, cases[i].status, NULL);
        if (!reply_holds(reply, cases[i].hint))
            check_fail("case %zu does not say `%s`: %s", i, cases[i].hint, reply_text(reply, "error"));
    }
    assert_true(job_data_spent(daemon, &data) == 0);
    assert_true(json_is_false(json_object_get(admin_get(daemon, data.path)->json, "closed")));
    assert_int_equal(reply_count(admin_get(daemon, "/v1/jobs"), "jobs"), 0);
    job_run(&usual, &data,
            SHORT_JOB ", \"dp\": {\"clip\": 1, \"epsilon\": 2}"); /* all of it, to the last digit */
    assert_close(job_data_spent(daemon, &data), 2, 0.01);
}

static void jobs_that_race_get_just_what_fits(void **state)
{
    enum { RACERS = 8, FITTING = 3 };
    test_daemon *daemon = *state;
    const double fits = epsilon_of(&(sn_dp_run){2, 0.1, INT64_C(5) * FITTING}, 1);
    const test_item data = job_data(
        daemon, daemon->token, textf("{\"budget\": {\"epsilon\": %.17g, \"delta\": 1e-5}}", fits * 1.01));
    test_session sessions[RACERS];
    int calls[RACERS], accepted = 0;

    for (int i = 0; i < RACERS; i++)
        sessions[i] = job_session(daemon, OPEN_SESSION);
    for (int i = 0; i < RACERS; i++)
        calls[i] = session_begin(&sessions[i], "POST", "/jobs", job_request(&data, SHORT_DP_JOB));
    for (int i = 0; i < RACERS; i++) {
        const int status = reply_of(calls[i])->status;
        assert_true(status == 202 || status == 403);
        accepted += status == 202;
    }
    assert_int_equal(accepted, FITTING);
    assert_close(job_data_spent(daemon, &data), fits, 1e-12);
}

static void jobs_of_different_figures_compose(void **state)
{
    test_daemon *daemon = *state;
    const test_item data = job_data(daemon, daemon->token, BUDGET_OF(100));
    const test_session session = job_session(daemon, OPEN_SESSION);
    test_rng rng = {5};
    sn_dp_run runs[4];

    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        const int batch = rng_int(&rng, 1, JOB_ROWS);
        runs[i] = (sn_dp_run){rng_float(&rng, 2, 6), (double)batch / JOB_ROWS, rng_int(&rng, 1, 30)};
        const http_reply *done =
            job_run(&session, &data,
                    textf("\"steps\": %d, \"batch\": %d, \"dp\": {\"clip\": 1, \"noise\": %.17g}",
                          (int)runs[i].steps, batch, runs[i].noise));
        assert_close(job_number(done->json, "epsilon"), epsilon_of(&runs[i], 1), 1e-12);
        assert_close(job_number(done->json, "epsilon_so_far"), epsilon_of(&runs[i], 1), 1e-12);
        assert_close(job_data_spent(daemon, &data), epsilon_of(runs, i + 1), 1e-12);
    }
}

static void nothing_is_refunded(void **state)
{
    test_daemon *daemon = *state;
    const test_item data = job_data(daemon, daemon->token, BUDGET_OF(2));
    const test_session session = job_session(daemon, OPEN_SESSION), other = job_session(daemon, OPEN_SESSION);
    const test_item job = job_start(&session, &data, ENDLESS_DP_JOB);

    crash_and_restart(daemon);
    job_await_step(&session, &job, 0);
    const json_t *cancelled = job_cancel(&session, &job)->json;
    const double charged = job_number(cancelled, "epsilon");
    assert_true(job_number(cancelled, "epsilon_so_far") < charged / 2);
    session_expect(&session, 200, "DELETE", "", "");
    crash_and_restart(daemon);
    assert_close(job_data_spent(daemon, &data), charged, 1e-12);
    job_refused(&other, &data, DEAR_JOB, 403, "budget_spent");
}

static void old_checkpoints_and_copies_buy_no_second_run(void **state)
{
    test_daemon *daemon = *state;
    const test_item data = job_data(daemon, daemon->token, BUDGET_OF(2));
    const test_session session = job_session(daemon, OPEN_SESSION), copy = job_session(daemon, "{}");
    sn_buffer untrained = session_save(&session);
    const test_item job = job_start(&session, &data, ENDLESS_DP_JOB);

    job_await_step(&session, &job, 0);
    test_daemon_stop(daemon);
    sn_buffer in_mid_job = file_read(checkpoint_path(&session));
    test_daemon_restart(daemon);
    job_cancel(&session, &job);
    test_daemon_stop(daemon);
    file_write(checkpoint_path(&session), sn_buffer_bytes(&in_mid_job));
    test_daemon_restart(daemon);

    job_await(&session, &job, "cancelled");
    const int64_t step = session_figure(&session, "step");
    assert_int_equal(session_step(&session), step + 1);
    job_refused(&session, &data, DEAR_JOB, 403, "budget_spent");
    session_load(&session, 200, sn_buffer_bytes(&untrained));
    session_load(&copy, 200, sn_buffer_bytes(&untrained));
    job_refused(&session, &data, DEAR_JOB, 403, "budget_spent");
    job_refused(&copy, &data, DEAR_JOB, 403, "budget_spent");
    sn_buffer_free(&untrained);
    sn_buffer_free(&in_mid_job);
}

static void a_readers_spending_outlasts_its_place_and_its_key(void **state)
{
    test_daemon *daemon = *state;
    const test_credential reader = key_create(daemon, "{\"name\": \"reader\"}");
    const test_item data = job_data(daemon, daemon->token, BUDGET_OF(2.9));
    const test_session own = job_session(daemon, OPEN_SESSION),
                       theirs = job_session_as(daemon, reader.token, OPEN_SESSION);
    char readers[128], capped[128];

    snprintf(readers, sizeof readers, "%s/readers", data.path);
    snprintf(capped, sizeof capped, "{\"readers\": [{\"key\": \"%s\", \"epsilon\": 2}]}", reader.id);
    job_run(&own, &data, DEAR_JOB); /* which is not held against the reader */
    job_refused(&theirs, &data, DEAR_JOB, 404, NULL);
    call_as(daemon, daemon->token, 200, "PUT", readers, capped);
    job_run(&theirs, &data, DEAR_JOB);

    call_as(daemon, daemon->token, 200, "PUT", readers, "{\"readers\": []}");
    call_as(daemon, daemon->token, 200, "PUT", readers, capped);
    assert_true(reply_holds(
        job_refused(&theirs, &data, SHORT_JOB ", \"dp\": {\"clip\": 1, \"epsilon\": 1}", 403, "budget_spent"),
        "cap"));
    call_as(daemon, daemon->token, 200, "DELETE", textf("/v1/keys/%s", reader.id), "");
    job_run(&own, &data, SHORT_JOB ", \"dp\": {\"clip\": 1, \"noise\": 100}");
    job_refused(&own, &data, DEAR_JOB, 403, "budget_spent");
}

/* Gives a job `count` ended copies, each with the plan that the SQL expression makes of `plan` and `n`. They
 * ended long ago, in the order of their ids: the job's, a dash, and `n`. */
static void copy_job(test_daemon *daemon, const char *id, int count, const char *plan)
{
    char sql[1024];

    snprintf(sql, sizeof sql,
             "WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < %d)"
             " INSERT INTO jobs (id, key, session, dataset, request, plan, spent, key_spent, state, ended)"
             " SELECT id || '-' || n, key, session, dataset, request, %s, spent, key_spent, 'done',"
             " '2000-01-01T00:00:00Z' FROM jobs, counter WHERE id = '%s' ORDER BY n",
             count, plan, id);
    test_daemon_stop(daemon);
    store_edit(daemon, sql);
    test_daemon_restart(daemon);
}

static test_item finished_job(const test_session *session, const test_item *data, const char *members)
{
    const test_item job = job_start(session, data, members);

    job_await(session, &job, "done");
    return job;
}

static void expect_copy(const test_daemon *daemon, const test_item *job, int n, int status)
{
    call_as(daemon, daemon->token, status, "GET", textf("%s-%d", job->path, n), "");
}

static void old_records_go_unless_they_are_charges(void **state)
{
    test_daemon *daemon = *state;
    const test_item plain = job_data(daemon, daemon->token, "{}"),
                    dear = job_data(daemon, daemon->token, BUDGET_OF(9));
    const test_session session = job_session(daemon, OPEN_SESSION);
    const test_item charged = finished_job(&session, &dear, SHORT_DP_JOB),
                    uncharged = finished_job(&session, &plain, SHORT_JOB);

    copy_job(daemon, charged.id, 1, "plan");
    copy_job(daemon, uncharged.id, 1001, "plan");
    job_run(&session, &plain, SHORT_JOB);
    expect_copy(daemon, &uncharged, 2, 404);
    expect_copy(daemon, &uncharged, 3, 200);
    expect_copy(daemon, &charged, 1, 200);
    job_show(&session, &uncharged); /* begun before its copies, but ended after them */

    call_as(daemon, daemon->token, 200, "DELETE", dear.path, "");
    job_run(&session, &plain, SHORT_JOB);
    expect_copy(daemon, &charged, 1, 404);
}

static void a_key_holds_only_so_many_charges(void **state)
{
    test_daemon *daemon = *state;
    const test_credential other = key_create(daemon, "{\"name\": \"other\"}");
    const test_item full = job_data(daemon, daemon->token, "{}"),
                    data = job_data(daemon, daemon->token, "{}"),
                    their_data = job_data(daemon, other.token, "{}");
    const test_session session = job_session(daemon, OPEN_SESSION),
                       theirs = job_session_as(daemon, other.token, OPEN_SESSION);

    copy_job(daemon, finished_job(&session, &full, SHORT_DP_JOB).id, 9998, "plan");
    job_run(&session, &data, SHORT_DP_JOB);
    const double spent = job_data_spent(daemon, &data);
    assert_true(reply_holds(job_refused(&session, &data, SHORT_DP_JOB, 409, "too_many_jobs"), "10000"));
    assert_true(job_data_spent(daemon, &data) == spent);
    job_run(&session, &data, SHORT_JOB);
    job_run(&theirs, &their_data, SHORT_DP_JOB);
    call_as(daemon, daemon->token, 200, "DELETE", full.path, "");
    job_run(&session, &data, SHORT_DP_JOB);
}

#define JOB_WITH_NOISE(noise) "\"steps\": 1, \"batch\": 100, \"dp\": {\"clip\": 1, \"noise\": " #noise "}"

static void a_reader_cannot_use_up_the_pairs_of_noise_and_batch(void **state)
{
    test_daemon *daemon = *state;
    const test_credential reader = key_create(daemon, "{\"name\": \"reader\"}");
    const test_item data = job_data(daemon, daemon->token, BUDGET_OF(9));
    const test_session own = job_session(daemon, OPEN_SESSION),
                       theirs = job_session_as(daemon, reader.token, OPEN_SESSION);

    call_as(daemon, daemon->token, 200, "PUT", textf("%s/readers", data.path),
            textf("{\"readers\": [\"%s\"]}", reader.id));
    call_as(daemon, daemon->token, 200, "POST", textf("%s/close", data.path), "");
    copy_job(daemon, finished_job(&theirs, &data, JOB_WITH_NOISE(1000)).id, 99,
             "json_set(plan, '$.noise', 1000 + n)");
    assert_true(reply_holds(job_refused(&theirs, &data, JOB_WITH_NOISE(50), 409, "too_many_jobs"), "reader"));
    job_run(&own, &data, JOB_WITH_NOISE(50));
    job_run(&theirs, &data, JOB_WITH_NOISE(50)); /* now it takes no further pair */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(refusals_charge_nothing_and_leave_the_dataset_open, "--threads", "1"),
        DAEMON_TEST(jobs_that_race_get_just_what_fits, "--threads", "1"),
        DAEMON_TEST(jobs_of_different_figures_compose, "--threads", "1"),
        DAEMON_TEST(nothing_is_refunded, "--threads", "1"),
        DAEMON_TEST(old_checkpoints_and_copies_buy_no_second_run, "--threads", "1"),
        DAEMON_TEST(a_readers_spending_outlasts_its_place_and_its_key, "--threads", "1"),
        DAEMON_TEST(old_records_go_unless_they_are_charges, "--threads", "1"),
        DAEMON_TEST(a_key_holds_only_so_many_charges, "--threads", "1"),
        DAEMON_TEST(a_reader_cannot_use_up_the_pairs_of_noise_and_batch, "--threads", "1"),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
