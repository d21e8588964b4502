/* What happens when a process of the daemon dies or hangs. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/daemon/http.h"

enum { MAX_CHILDREN = 8, PATIENCE_MS = 20000 };

static pid_t only_child(const test_daemon *daemon, const char *name)
{
    pid_t children[MAX_CHILDREN];

    if (test_daemon_children(children, MAX_CHILDREN, daemon, name) != 1)
        check_fail("there should be one %s", name);
    return children[0];
}

/* Returns once the keeper has reaped it. */
static void await_end(pid_t pid)
{
    for (int ms = 0; kill(pid, 0) == 0; ms++, usleep(1000))
        assert_true(ms < PATIENCE_MS);
}

static int64_t step(const test_session *session)
{
    return reply_integer(session_expect(session, 200, "POST", "/step", ONE_ROW), "step");
}

static void expect_worker_died(const http_reply *reply)
{
    assert_string_equal(reply_text(reply, "code"), "worker_died");
    assert_non_null(strstr(reply->head, "Retry-After: "));
}

static void a_dead_worker_harms_no_other_session(void **state)
{
    test_session victim = session_classifier(*state, 2, 3, 4);
    pid_t worker = only_child(*state, "sealnet-worker");
    test_session bystander = session_classifier(*state, 2, 3, 4);

    assert_int_equal(step(&victim), 1);
    assert_int_equal(step(&bystander), 1);
    sn_buffer saved = session_save(&victim);
    kill(worker, SIGKILL);
    await_end(worker);

    assert_int_equal(step(&bystander), 2);
    expect_worker_died(session_expect(&victim, 503, "POST", "/step", ONE_ROW));
    assert_string_equal(reply_text(session_expect(&victim, 200, "GET", "", ""), "state"), "ready");
    session_load(&victim, 200, sn_buffer_bytes(&saved));
    assert_int_equal(step(&victim), 2);
    sn_buffer_free(&saved);
}

/* Freezes a new session's worker, and leaves a call waiting on it. Meanwhile, all else must work. */
static int begin_stuck_call(test_session *session, pid_t *worker, const test_daemon *daemon,
                            const char *route)
{
    *session = session_classifier(daemon, 2, 3, 4);
    *worker = only_child(daemon, "sealnet-worker");
    assert_int_equal(step(session), 1);
    kill(*worker, SIGSTOP);
    http_request request = session_request(session, "GET", route, (sn_bytes){0});
    int fd = http_begin(daemon, &request);

    test_session other = session_classifier(daemon, 2, 3, 4);
    sn_buffer saved = session_save(&other);
    session_load(&other, 200, sn_buffer_bytes(&saved));
    assert_int_equal(step(&other), 1);
    session_expect(&other, 200, "DELETE", "", "");
    sn_buffer_free(&saved);
    return fd;
}

static void a_worker_that_dies_in_mid_call_gives_one_503(void **state)
{
    const char *routes[] = {"/weights", "/model"};

    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        test_session session;
        pid_t worker;
        int stuck = begin_stuck_call(&session, &worker, *state, routes[i]);

        kill(worker, SIGKILL);
        expect_worker_died(http_finish(stuck, 503));
        session_expect(&session, 200, "GET", "", "");
        session_expect(&session, 200, "DELETE", "", "");
    }
}

static void deletion_ends_a_hung_worker(void **state)
{
    test_session session;
    pid_t worker;
    int stuck = begin_stuck_call(&session, &worker, *state, "/weights");

    session_expect(&session, 200, "DELETE", "", "");
    http_finish(stuck, 404);
    await_end(worker);
}

static void sigterm_does_not_wait_for_a_hung_save(void **state)
{
    test_daemon *daemon = test_daemon_start((const char *[]){"--stop-seconds", "1", NULL});
    test_session session;
    pid_t worker;
    int stuck = begin_stuck_call(&session, &worker, daemon, "/model");

    (void)state;
    test_daemon_free(daemon);
    close(stuck);
}

static void sessions_outlive_the_front(void **state)
{
    test_session session = session_classifier(*state, 2, 3, 4);

    for (int round = 1; round <= 3; round++) {
        assert_int_equal(step(&session), round);
        pid_t front = only_child(*state, "sealnet-front");
        kill(front, SIGKILL);
        await_end(front);
    }
    assert_int_equal(step(&session), 4);
}

static void loading_takes_a_fresh_worker_only_on_success(void **state)
{
    test_session session = session_classifier(*state, 2, 3, 4);
    pid_t first = only_child(*state, "sealnet-worker");
    sn_buffer saved = session_save(&session);

    session_load(&session, 400, (sn_bytes){saved.data, saved.size - 1});
    assert_int_equal(only_child(*state, "sealnet-worker"), first);
    session_load(&session, 200, sn_buffer_bytes(&saved));
    assert_int_not_equal(only_child(*state, "sealnet-worker"), first);
    sn_buffer_free(&saved);
}

static void children_die_with_the_keeper(void **state)
{
    test_daemon *daemon = *state;
    pid_t children[MAX_CHILDREN];

    session_classifier(daemon, 2, 3, 4);
    /* Frozen, it cannot notice that its channel has closed: only the kernel can end it. */
    kill(only_child(daemon, "sealnet-worker"), SIGSTOP);
    size_t count = test_daemon_children(children, MAX_CHILDREN, daemon, "sealnet-");
    assert_int_equal(count, 2);
    kill(daemon->pid, SIGKILL);
    for (size_t i = 0; i < count; i++)
        for (int ms = 0; waitpid(children[i], NULL, WNOHANG) != children[i]; ms++, usleep(1000))
            assert_true(ms < PATIENCE_MS);
    test_daemon_crash(daemon);
}

#define WITH_DAEMON(test) cmocka_unit_test_setup_teardown(test, test_daemon_setup, test_daemon_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_DAEMON(a_dead_worker_harms_no_other_session),
        WITH_DAEMON(a_worker_that_dies_in_mid_call_gives_one_503),
        WITH_DAEMON(deletion_ends_a_hung_worker),
        cmocka_unit_test(sigterm_does_not_wait_for_a_hung_save),
        WITH_DAEMON(sessions_outlive_the_front),
        WITH_DAEMON(loading_takes_a_fresh_worker_only_on_success),
        WITH_DAEMON(children_die_with_the_keeper),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
