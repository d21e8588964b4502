/* A job's life: starting, being seen, stopping, and outliving its worker and its daemon. */
#include <sys/stat.h>
#include <unistd.h>

#include "server/keeper/state_dir.h"
#include "tests/daemon/jobs.h"

typedef struct {
    test_daemon *daemon;
    test_item data, job;
    test_session session;
} scene;

static scene set_scene(test_daemon *daemon)
{
    return (scene){.daemon = daemon,
                   .data = job_data(daemon, daemon->token, "{}"),
                   .session = job_session(daemon, OPEN_SESSION)};
}

static scene start_endless_job(test_daemon *daemon)
{
    scene s = set_scene(daemon);

    s.job = job_start(&s.session, &s.data, ENDLESS_JOB);
    job_await_step(&s.session, &s.job, 0);
    return s;
}

static void expect_running_jobs(const test_daemon *daemon, int count)
{
    assert_true(reply_holds(admin_get(daemon, "/metrics"), textf("\nsealnet_running_jobs %d\n", count)));
}

static void a_job_is_stored_before_it_is_done(void **state)
{
    scene s = set_scene(*state);

    session_step(&s.session);
    const http_reply *done = job_run(&s.session, &s.data, "\"epochs\": 3, \"batch\": 30");
    assert_int_equal(reply_integer(done, "steps"), 12);
    assert_int_equal(reply_integer(done, "step"), 12);
    assert_null(json_object_get(done->json, "epsilon"));
    crash_and_restart(s.daemon);
    assert_int_equal(session_step(&s.session), 14);
    assert_true(json_is_true(json_object_get(admin_get(s.daemon, s.data.path)->json, "closed")));

    done = job_run(&s.session, &s.data, "\"epochs\": 3.2, \"dp\": {\"clip\": 1, \"noise\": 5}");
    assert_int_equal(reply_integer(done, "batch"), 64);
    assert_int_equal(reply_integer(done, "steps"), 5);
}

static void a_working_session_only_describes_itself(void **state)
{
    const char *const calls[][3] = {{"GET", "/model", ""},       {"PUT", "/model", "x"},
                                    {"POST", "/checkpoint", ""}, {"GET", "/weights", ""},
                                    {"POST", "/step", ONE_ROW},  {"POST", "/predict", ONE_INPUT}};
    scene s = start_endless_job(*state);

    for (size_t i = 0; i < COUNT_OF(calls); i++)
        assert_string_equal(
            reply_text(session_expect(&s.session, 409, calls[i][0], calls[i][1], calls[i][2]), "code"),
            "job_running");
    job_refused(&s.session, &s.data, SHORT_JOB, 409, "job_running");
    session_expect(&s.session, 200, "GET", "", "");
    expect_running_jobs(s.daemon, 1);

    const int64_t step = reply_integer(job_cancel(&s.session, &s.job), "step");
    assert_true(step > 0);
    expect_running_jobs(s.daemon, 0);
    crash_and_restart(s.daemon);
    assert_int_equal(reply_integer(job_cancel(&s.session, &s.job), "step"), step);
    assert_int_equal(session_step(&s.session), step + 1);
}

static void a_repeated_key_gives_the_same_job(void **state)
{
    scene s = set_scene(*state);
    const char *members = SHORT_DP_JOB ", \"key\": \"it's \\\"once\\\"; --\"";
    int calls[4];

    for (size_t i = 0; i < COUNT_OF(calls); i++)
        calls[i] = session_begin(&s.session, "POST", "/jobs", job_request(&s.data, members));
    s.job = job_start(&s.session, &s.data, members);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        assert_string_equal(reply_text(http_finish(calls[i], 202), "id"), s.job.id);
    const double epsilon = job_number(job_await(&s.session, &s.job, "done")->json, "epsilon");

    test_daemon_restart(s.daemon);
    const test_item again = job_start(&s.session, &s.data, members);
    assert_string_equal(again.id, s.job.id);
    job_refused(&s.session, &s.data, SHORT_JOB ", \"key\": \"it's \\\"once\\\"; --\"", 409, "key_reused");
    assert_close(job_data_spent(s.daemon, &s.data), epsilon, 1e-12);
    assert_int_equal(session_figure(&s.session, "step"), 5);
}

static void a_job_carries_on_after_a_restart(void **state)
{
    scene s = start_endless_job(*state);

    test_daemon_stop(s.daemon);
    store_edit(s.daemon, "UPDATE jobs SET plan = json_set(plan, '$.steps', step + 7) WHERE step > 0");
    test_daemon_restart(s.daemon);
    const int64_t steps = reply_integer(job_await(&s.session, &s.job, "done"), "steps");
    assert_int_equal(session_figure(&s.session, "step"), steps);
}

/* A folder in the place of its draft makes every checkpoint fail. */
static void a_job_waits_for_a_disk_that_fails(void **state)
{
    scene s = set_scene(*state);
    char draft[256];

    snprintf(draft, sizeof draft, "%s" SN_DRAFT_SUFFIX, checkpoint_path(&s.session));
    assert_int_equal(mkdir(draft, 0700), 0);
    job_refused(&s.session, &s.data, SHORT_DP_JOB, 503, NULL);
    assert_true(job_data_spent(s.daemon, &s.data) == 0);
    assert_int_equal(rmdir(draft), 0);

    s.job = job_start(&s.session, &s.data, ENDLESS_JOB);
    test_daemon_crash(s.daemon);
    store_edit(s.daemon, "UPDATE jobs SET plan = json_set(plan, '$.steps', 7)");
    assert_int_equal(mkdir(draft, 0700), 0);
    test_daemon_restart(s.daemon);
    job_await_step(&s.session, &s.job, 6);
    usleep(100000);
    session_expect(&s.session, 409, "GET", "/weights", "");
    assert_string_equal(reply_text(job_show(&s.session, &s.job), "state"), "running");
    assert_int_equal(rmdir(draft), 0);
    job_await(&s.session, &s.job, "done");
    assert_int_equal(session_step(&s.session), 8);
}

static void a_long_history_is_listed_from_its_end(void **state)
{
    scene s = start_endless_job(*state);

    test_daemon_stop(s.daemon);
    store_edit(s.daemon,
               "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1200)"
               " INSERT INTO jobs (id, key, session, dataset, request, plan, state)"
               " SELECT 'j' || i, key, session, dataset, '', plan, 'cancelled' FROM jobs, n ORDER BY i");
    test_daemon_restart(s.daemon);
    const http_reply *list = admin_get(s.daemon, "/v1/jobs");
    assert_int_equal(reply_count(list, "jobs"), 1000);
    assert_true(reply_item(list, "jobs", s.job.id) && reply_item(list, "jobs", "j1200"));
    assert_null(reply_item(list, "jobs", "j201"));
    admin_get(s.daemon, "/v1/jobs/j201");
}

static void a_job_is_checkpointed_and_never_parked(void **state)
{
    scene s = start_endless_job(*state);
    const int64_t seen = job_await_step(&s.session, &s.job, 0);

    usleep(2100000);
    assert_true(session_is_live(&s.session));
    call_as(s.daemon, s.daemon->token, 503, "POST", "/v1/sessions", OPEN_SESSION);
    crash_and_restart(s.daemon);
    session_expect(&s.session, 409, "GET", "/weights", "");
    assert_true(session_figure(&s.session, "step") >= seen);
    test_daemon_crash(s.daemon);
    store_edit(s.daemon, textf("UPDATE jobs SET step = step WHERE step >= %lld", (long long)seen));
    test_daemon_restart(s.daemon);
}

static void a_dead_worker_is_replaced_but_not_for_ever(void **state)
{
    scene s = start_endless_job(*state);

    for (int death = 0; death < 3; death++) {
        job_await_step(&s.session, &s.job, 0);
        session_expect(&s.session, 409, "GET", "/model", "");
        kill_only_child(s.daemon, "worker");
    }
    const http_reply *failed = job_await(&s.session, &s.job, "failed");
    assert_string_equal(member_text(json_object_get(failed->json, "error"), "code"), "worker_died");
    assert_int_equal(reply_integer(failed, "step"), 0);
    assert_int_equal(session_step(&s.session), 1);
}

static void a_failure_gives_its_cause_and_frees_the_session(void **state)
{
    scene s = set_scene(*state);

    s.session = job_session(s.daemon, "{\"network\": {\"input\": [2]}, \"layers\": [{\"type\": \"dense\","
                                      " \"outputs\": 2}, {\"type\": \"softmax\"}]}");
    s.job = job_start(&s.session, &s.data, "\"epochs\": 1"); /* some labels are 2 */
    const http_reply *failed = job_await(&s.session, &s.job, "failed");
    const int64_t step = reply_integer(failed, "step");
    assert_non_null(strstr(member_text(json_object_get(failed->json, "error"), "message"), "label"));
    assert_int_equal(session_step(&s.session), step + 1);
}

static void deleting_what_a_job_needs_cancels_it(void **state)
{
    scene s = start_endless_job(*state);
    pid_t worker;

    session_expect(&s.session, 200, "DELETE", "", "");
    assert_string_equal(reply_text(admin_get(s.daemon, s.job.path), "state"), "cancelled");
    assert_int_not_equal(access(checkpoint_path(&s.session), F_OK), 0);
    assert_false(daemon_files_hold(s.daemon, sn_text_bytes("level=error")));

    s = start_endless_job(*state);
    call_as(s.daemon, s.daemon->token, 200, "DELETE", s.data.path, "");
    assert_int_equal(test_daemon_children(&worker, 1, s.daemon, "worker"), 0);
    const http_reply *shown = job_show(&s.session, &s.job);
    const int64_t step = reply_integer(shown, "step");
    assert_string_equal(reply_text(shown, "state"), "cancelled");
    assert_int_equal(session_step(&s.session), step + 1);
}

static void a_job_is_seen_by_its_key_and_the_datasets_owner(void **state)
{
    test_daemon *daemon = *state;
    const test_credential owner = key_create(daemon, "{\"name\": \"owner\"}"),
                          reader = key_create(daemon, "{\"name\": \"reader\"}"),
                          other = key_create(daemon, "{\"name\": \"other reader\"}");
    const test_item data =
        job_data(daemon, owner.token,
                 textf("{\"budget\": {\"epsilon\": 9, \"delta\": 1e-5}, \"readers\": [\"%s\", \"%s\"]}",
                       reader.id, other.id));
    const test_session session = job_session_as(daemon, reader.token, OPEN_SESSION);

    job_refused(&session, &data, SHORT_DP_JOB, 409, "dataset_open");
    call_as(daemon, owner.token, 200, "POST", textf("%s/close", data.path), "");
    test_item job = job_start(&session, &data, ENDLESS_DP_JOB);
    const char *const outsiders[] = {other.token, daemon->token};
    for (size_t i = 0; i < COUNT_OF(outsiders); i++) {
        call_as(daemon, outsiders[i], 404, "GET", job.path, "");
        call_as(daemon, outsiders[i], 404, "DELETE", job.path, "");
        assert_int_equal(reply_count(call_as(daemon, outsiders[i], 200, "GET", "/v1/jobs", ""), "jobs"), 0);
    }
    assert_int_equal(
        reply_count(call_as(daemon, other.token, 200, "GET", textf("%s/jobs", data.path), ""), "jobs"), 0);
    assert_non_null(reply_item(call_as(daemon, reader.token, 200, "GET", "/v1/jobs", ""), "jobs", job.id));
    assert_non_null(reply_item(call_as(daemon, owner.token, 200, "GET", textf("%s/jobs", data.path), ""),
                               "jobs", job.id));
    assert_string_equal(reply_text(call_as(daemon, owner.token, 200, "DELETE", job.path, ""), "state"),
                        "cancelled");

    job = job_start(&session, &data, ENDLESS_DP_JOB);
    call_as(daemon, daemon->token, 200, "DELETE", textf("/v1/keys/%s", reader.id), "");
    assert_string_equal(reply_text(call_as(daemon, owner.token, 200, "GET", job.path, ""), "state"),
                        "cancelled");

    const test_session last = job_session_as(daemon, other.token, OPEN_SESSION);
    job = job_start(&last, &data, ENDLESS_DP_JOB);
    call_as(daemon, daemon->token, 200, "DELETE", textf("/v1/keys/%s", owner.id), "");
    assert_string_equal(reply_text(job_show(&last, &job), "state"), "cancelled");
}

static void a_restored_backup_does_not_run_its_jobs_again(void **state)
{
    scene s = start_endless_job(*state);

    shell_expect(s.daemon, "$D --state-dir $S --backup $T/backup", 0, "backed up");
    test_daemon_stop(s.daemon);
    shell_expect(s.daemon, "rm -r $S && $D --state-dir $S --restore $T/backup", 0, "restored");
    test_daemon_restart(s.daemon);
    job_await(&s.session, &s.job, "cancelled");
    assert_int_equal(session_step(&s.session), 1);
}

/* Whatever ends them, and whenever, the session has just the steps that its jobs report. */
static void steps_add_up_under_random_interruptions(void **state)
{
    scene s = set_scene(*state);
    test_rng rng = {11};
    int64_t total = 0;

    for (int round = 0; round < 12; round++) {
        s.job = job_start(&s.session, &s.data, textf("\"steps\": %d, \"batch\": 10", rng_int(&rng, 1, 3000)));
        usleep(rng_int(&rng, 0, 20000));
        if (round % 4 == 1)
            crash_and_restart(s.daemon);
        if (round % 4 == 2)
            test_daemon_restart(s.daemon);
        const http_reply *ended = rng_int(&rng, 0, 1)
                                      ? job_await(&s.session, &s.job, "done")
                                      : call_as(s.daemon, s.daemon->token, 200, "DELETE", s.job.path, "");
        total += reply_integer(ended, "step");
        assert_int_equal(session_step(&s.session), ++total);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(a_job_is_stored_before_it_is_done, "--threads", "1"),
        DAEMON_TEST(a_working_session_only_describes_itself, "--threads", "1"),
        DAEMON_TEST(a_repeated_key_gives_the_same_job, "--threads", "1"),
        DAEMON_TEST(a_job_carries_on_after_a_restart, "--threads", "1"),
        DAEMON_TEST(a_job_waits_for_a_disk_that_fails, "--threads", "1"),
        DAEMON_TEST(a_long_history_is_listed_from_its_end, "--threads", "1"),
        DAEMON_TEST(a_job_is_checkpointed_and_never_parked, "--threads", "1", "--idle-seconds", "1",
                    "--checkpoint-seconds", "1", "--live-sessions", "1"),
        DAEMON_TEST(a_dead_worker_is_replaced_but_not_for_ever, "--threads", "1"),
        DAEMON_TEST(a_failure_gives_its_cause_and_frees_the_session, "--threads", "1"),
        DAEMON_TEST(deleting_what_a_job_needs_cancels_it, "--threads", "1"),
        DAEMON_TEST(a_job_is_seen_by_its_key_and_the_datasets_owner, "--threads", "1"),
        DAEMON_TEST(a_restored_backup_does_not_run_its_jobs_again, "--threads", "1"),
        DAEMON_TEST(steps_add_up_under_random_interruptions, "--threads", "1"),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
