/* What one stranger, key or session can take, and that the others are still served. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "tests/daemon/operating.h"

#define WAITS "Expect: 100-continue\r\n"
#define TENANT "{\"name\": \"tenant\"}"

enum { KIB = 1 << 10, MIB = 1 << 20, LOBBY = 256 };

static void expect_refusal(int fd, int status, const char *code)
{
    const http_reply *reply = http_finish(fd, status);

    assert_string_equal(reply_text(reply, "code"), code);
    assert_int_equal(strstr(reply->head, "Retry-After: 1\r\n") != NULL, status == 429 || status == 503);
}

static int begin_info(const test_daemon *daemon, const char *token)
{
    return http_begin(daemon, &(http_request){.method = "GET", .path = "/v1/info", .token = token});
}

/* Sends the headers of a prediction with a body of `size` bytes, and asks whether to go on. */
static int announce(const test_session *session, const char *headers, size_t size)
{
    http_request request = session_request(session, "POST", "/predict", (sn_bytes){NULL, size});
    int fd = http_connect(session->daemon);

    request.token = session->token;
    request.headers = textf(WAITS "%s", headers);
    http_write_head(fd, &request);
    return fd;
}

/* The same, returning once the daemon has admitted the call. Room that has just been given up is waited for.
 */
static int admitted(const test_session *session, const char *headers, size_t size)
{
    for (int round = 0;; keep_waiting(round++)) {
        int fd = announce(session, headers, size);
        if (http_read(fd)->status == 100)
            return fd;
        close(fd);
    }
}

static bool is_readable(int fd, int milliseconds)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds) > 0;
}

static test_session tenant_session(const test_daemon *daemon)
{
    return session_create_as(daemon, key_create(daemon, TENANT).token, OPEN_SESSION);
}

static pid_t only_child(const test_daemon *daemon, const char *name)
{
    pid_t children[2];

    assert_int_equal(test_daemon_children(children, COUNT_OF(children), daemon, name), 1);
    return children[0];
}

static long process_figure(pid_t pid, const char *name)
{
    FILE *status = fopen(textf("/proc/%d/status", pid), "re");
    long figure = -1;

    if (!status)
        check_fail("process %d has gone", pid);
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, name, strlen(name)) == 0)
            figure = strtol(line + strlen(name), NULL, 10);
    fclose(status);
    assert_true(figure >= 0);
    return figure;
}

/* ---- Rate ---- */

static void all_tokens_of_a_key_share_its_rate(void **state)
{
    enum { RATE = 4, CALLS = 60 };
    test_credential slow = key_create(*state, "{\"name\": \"slow\", \"quota\": {\"rate\": 4}}");
    test_session session = session_create_as(*state, slow.token, OPEN_SESSION);
    struct timespec start, end;
    int served = 0;

    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < CALLS; i++) {
        const http_reply *reply = reply_of(begin_info(*state, i % 2 ? slow.token : session.token));
        served += reply->status == 200;
        assert_true(reply->status == 200 || (reply->status == 429 && reply_holds(reply, "rate_limited") &&
                                             strstr(reply->head, "Retry-After: 1\r\n")));
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    long milliseconds = (end.tv_sec - start.tv_sec) * 1000 + (end.tv_nsec - start.tv_nsec) / 1000000 + 1;
    assert_in_range(served, RATE - 1, RATE + milliseconds * RATE / 1000);

    admin_get(*state, "/v1/info");
    for (int round = 0; reply_of(begin_info(*state, slow.token))->status != 200; round++)
        keep_waiting(round);
}

static void unknown_tokens_wait_in_the_front(void **state)
{
    const test_daemon *daemon = *state;
    test_session session = session_create(daemon, OPEN_SESSION);
    int strangers[100];

    session_step(&session);
    long threads = process_figure(daemon->pid, "Threads:");
    assert_int_equal(kill(daemon->pid, SIGSTOP), 0);
    for (size_t i = 0; i < COUNT_OF(strangers); i++)
        strangers[i] = begin_info(daemon, textf("sn_%064zu", i));
    int known = session_begin(&session, "POST", "/step", ONE_ROW);
    bool served = is_readable(known, 10000);
    assert_int_equal(kill(daemon->pid, SIGCONT), 0);

    assert_true(served);
    http_finish(known, 200);
    for (size_t i = 0; i < COUNT_OF(strangers); i++) {
        http_finish(strangers[i], 401);
        assert_in_range(process_figure(daemon->pid, "Threads:"), 1, threads + 8);
    }
}

/* ---- Memory for bodies: 4 MiB, so 2 MiB for a key ---- */

static void one_key_gets_half_of_the_body_memory(void **state)
{
    test_session first = tenant_session(*state), second = tenant_session(*state);
    test_session third = tenant_session(*state);
    const size_t half = 2 * (size_t)MIB;

    expect_refusal(announce(&first, BINARY, half + 1), 413, "body_too_large");
    int held = admitted(&first, BINARY, half);
    expect_refusal(announce(&first, BINARY, MIB), 503, "body_memory_full");
    int also_held = admitted(&second, BINARY, half);
    expect_refusal(announce(&third, BINARY, MIB), 503, "body_memory_full");
    session_as(&first, first.token, 200, "POST", "/predict", ONE_INPUT);

    /* A chunked body is charged as it comes. */
    int chunked = admitted(&third, BINARY CHUNKED, 0);
    uint8_t *zeros = check_alloc(MIB, 1);
    http_write_chunk(chunked, (sn_bytes){zeros, MIB});
    http_write_chunk(chunked, (sn_bytes){0});
    expect_refusal(chunked, 503, "body_memory_full");
    free(zeros);

    close(held);
    close(admitted(&third, BINARY, half));
    close(also_held);
}

static void json_is_charged_for_what_it_decodes_to(void **state)
{
    test_session session = session_create(*state, OPEN_SESSION);
    sn_buffer objects = {0}, spaces = {0};

    sn_buffer_append_text(&objects, "{\"input\": [[1, 2]], \"x\": [{}");
    sn_buffer_append_text(&spaces, ONE_INPUT);
    for (int i = 0; i < 20000; i++) {
        sn_buffer_append_text(&objects, ",{}");
        sn_buffer_append_text(&spaces, "   ");
    }
    sn_buffer_append_text(&objects, "]}");
    http_expect(*state, 413, session_request(&session, "POST", "/predict", sn_buffer_bytes(&objects)));
    http_expect(*state, 200, session_request(&session, "POST", "/predict", sn_buffer_bytes(&spaces)));
    http_expect(*state, 413, (http_request){"GET", "/healthz", NULL, NULL, sn_buffer_bytes(&spaces)});
    sn_buffer_free(&objects);
    sn_buffer_free(&spaces);
}

/* ---- Connections ---- */

static void callers_past_the_limit_are_told(void **state)
{
    test_session greedy = tenant_session(*state), other = tenant_session(*state);
    int held[4];

    for (size_t i = 0; i < COUNT_OF(held); i++)
        held[i] = admitted(&greedy, "", strlen(ONE_INPUT));
    expect_refusal(announce(&greedy, "", 1), 503, "too_many_connections");
    call_as(*state, NULL, 200, "GET", "/healthz", "");

    /* The key that holds them all gives one up to another key. */
    session_as(&other, other.token, 200, "POST", "/predict", ONE_INPUT);
    expect_refusal(held[0], 503, "too_many_connections");
    for (size_t i = 1; i < COUNT_OF(held); i++) {
        http_write(held[i], sn_text_bytes(ONE_INPUT));
        http_finish(held[i], 200);
    }
}

static void strangers_lock_no_one_out(void **state)
{
    test_session session = session_create(*state, OPEN_SESSION);
    int before = admitted(&session, "", strlen(ONE_INPUT)), strangers[LOBBY + 40];

    for (size_t i = 0; i < COUNT_OF(strangers); i++) {
        strangers[i] = http_connect(*state);
        if (i % 2)
            http_write(strangers[i], sn_text_bytes("GET /v1/info HTTP/1.1\r\nAuthoriz"));
    }
    session_step(&session);
    http_write(before, sn_text_bytes(ONE_INPUT));
    http_finish(before, 200);
    expect_refusal(strangers[0], 503, "too_many_connections");
    assert_false(is_readable(strangers[LOBBY], 0));
    for (size_t i = 1; i < COUNT_OF(strangers); i++)
        close(strangers[i]);
}

/* ---- Deadlines: one second ---- */

/* A byte at a time, so that the connection is never idle for long. */
static void trickle_until_refused(const int *fds, size_t count)
{
    for (size_t done = 0, round = 0; done < count; round++) {
        assert_in_range(round, 0, 200);
        for (size_t i = done; i < count; i++)
            send(fds[i], "x", 1, MSG_NOSIGNAL);
        while (done < count && is_readable(fds[done], 100))
            expect_refusal(fds[done++], 408, "request_timeout");
    }
}

static void slow_senders_are_cut_off(void **state)
{
    test_session session = session_create(*state, OPEN_SESSION);
    const char *half_a_head = "GET /v1/info HTTP/1.1\r\nX: ";
    int resting = session_begin(&session, "GET", "", ""), silent = http_connect(*state);
    int slow[] = {http_connect(*state), session_begin(&session, "GET", "", ""), admitted(&session, "", KIB)};

    assert_int_equal(http_read(resting)->status, 200);
    assert_int_equal(http_read(slow[1])->status, 200);
    http_write(slow[0], sn_text_bytes(half_a_head));
    http_write(slow[1], sn_text_bytes(half_a_head));
    trickle_until_refused(slow, COUNT_OF(slow));
    expect_refusal(silent, 408, "request_timeout");

    http_write_head(resting, &(http_request){.method = "GET", .path = session.path, .token = session.token});
    http_finish(resting, 200);
}

static void a_steady_sender_outlasts_the_deadline(void **state)
{
    enum { PIECE = 256 * KIB, PIECES = 15 };
    test_session session = session_create(*state, OPEN_SESSION);
    uint8_t *spaces = memset(check_alloc(PIECE, 1), ' ', PIECE);
    int fd = admitted(&session, "", (size_t)PIECES * PIECE + strlen(ONE_INPUT));

    for (int i = 0; i < PIECES; i++) {
        http_write(fd, (sn_bytes){spaces, PIECE});
        assert_false(is_readable(fd, 100));
    }
    http_write(fd, sn_text_bytes(ONE_INPUT));
    http_finish(fd, 200);
    free(spaces);
}

/* The model is too large for the sockets' buffers, and takes all of the key's memory while it is on its way.
 */
static void a_slow_reader_is_cut_off_and_a_steady_one_is_not(void **state)
{
    enum { MODEL = 24 * MIB };
    test_session session = session_classifier(*state, 6 * KIB, KIB, 1);
    int stalled = session_begin(&session, "GET", "/model", "");

    assert_true(is_readable(stalled, 20000));
    expect_refusal(announce(&session, BINARY, MIB), 503, "body_memory_full");
    close(admitted(&session, BINARY, MIB));
    size_t received = 0;
    for (ssize_t size; (size = recv(stalled, NULL, MIB, MSG_TRUNC)) > 0;)
        received += size;
    assert_in_range(received, 1, MODEL - 1);
    close(stalled);

    int steady = session_begin(&session, "GET", "/model", "");
    for (received = 0; received < MODEL; received += MIB) {
        assert_int_equal(recv(steady, NULL, MIB, MSG_TRUNC | MSG_WAITALL), MIB);
        usleep(100000);
    }
    close(steady);
}

static void an_idle_front_sleeps(void **state)
{
    pid_t front = only_child(*state, "front");
    int resting = begin_info(*state, ((test_daemon *)*state)->token), silent = http_connect(*state);

    assert_int_equal(http_read(resting)->status, 200);
    expect_refusal(silent, 408, "request_timeout");
    long wakings = process_figure(front, "voluntary_ctxt_switches:");
    assert_false(is_readable(resting, 1500));
    assert_in_range(process_figure(front, "voluntary_ctxt_switches:"), wakings, wakings + 3);
    close(resting);
}

/* ---- Sessions ---- */

/* With 16 connections, a session's queue holds 9 calls. */
static void a_busy_session_starves_no_other(void **state)
{
    enum { QUEUE = 9 };
    test_session busy = session_create(*state, OPEN_SESSION);
    pid_t worker = only_child(*state, "worker");
    test_session other = session_create(*state, OPEN_SESSION);
    struct pollfd calls[QUEUE + 1];

    session_step(&busy);
    assert_int_equal(kill(worker, SIGSTOP), 0);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        calls[i] = (struct pollfd){session_begin(&busy, "POST", "/step", ONE_ROW), POLLIN, 0};
    int answered = poll(calls, COUNT_OF(calls), 10000);
    int late = announce(&busy, "", MIB), elsewhere = session_begin(&other, "POST", "/step", ONE_ROW);
    bool both_answered = is_readable(late, 10000) && is_readable(elsewhere, 10000);
    assert_int_equal(kill(worker, SIGCONT), 0);

    assert_int_equal(answered, 1);
    assert_true(both_answered);
    expect_refusal(late, 429, "session_busy");
    http_finish(elsewhere, 200);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        http_finish(calls[i].fd, calls[i].revents ? 429 : 200);
    assert_int_equal(session_figure(&busy, "step"), 1 + QUEUE);
}

/* More sessions are called at once than may be live, so calls keep meeting workers that are being parked. */
static void parking_neither_loses_nor_repeats_a_call(void **state)
{
    enum { SESSIONS = 3, CALLS = 4 * SESSIONS, ROUNDS = 12 };
    test_session sessions[SESSIONS];
    int served[SESSIONS] = {0};

    for (int i = 0; i < SESSIONS; i++)
        sessions[i] = session_create(*state, OPEN_SESSION);
    for (int round = 0; round < ROUNDS; round++) {
        int fds[CALLS];
        for (int i = 0; i < CALLS; i++)
            fds[i] = session_begin(&sessions[i % SESSIONS], "POST", "/step", ONE_ROW);
        for (int i = 0; i < CALLS; i++) {
            const http_reply *reply = reply_of(fds[i]);
            served[i % SESSIONS] += reply->status == 200;
            assert_true(reply->status == 200 || reply_holds(reply, "busy"));
        }
    }
    for (int i = 0; i < SESSIONS; i++) {
        assert_true(served[i] > 0);
        assert_int_equal(session_figure(&sessions[i], "step"), served[i]);
    }
}

static void a_large_body_does_not_leave_the_front_large(void **state)
{
    enum { FEATURES = 3 * MIB / 2 };
    test_session session = session_classifier(*state, FEATURES, 2, 1);
    pid_t front = only_child(*state, "front");
    float *zeros = check_alloc(FEATURES, sizeof *zeros);
    sn_buffer body = binary_input(zeros, 1, FEATURES);
    http_request request = session_request(&session, "POST", "/predict", sn_buffer_bytes(&body));

    request.headers = BINARY;
    for (int i = 0; i < 2; i++) /* the first call brings the window, and the second uses it */
        http_expect(*state, 200, request);
    for (int round = 0; process_figure(front, "RssShmem:") > 3L * KIB; round++)
        keep_waiting(round);
    sn_buffer_free(&body);
    free(zeros);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(all_tokens_of_a_key_share_its_rate, NULL),
        DAEMON_TEST(unknown_tokens_wait_in_the_front, NULL),
        DAEMON_TEST(one_key_gets_half_of_the_body_memory, "--body-memory", "4M"),
        DAEMON_TEST(json_is_charged_for_what_it_decodes_to, "--body-memory", "4M"),
        DAEMON_TEST(callers_past_the_limit_are_told, "--connections", "4"),
        DAEMON_TEST(strangers_lock_no_one_out, "--connections", "4"),
        DAEMON_TEST(slow_senders_are_cut_off, "--request-seconds", "1"),
        DAEMON_TEST(a_steady_sender_outlasts_the_deadline, "--request-seconds", "1"),
        DAEMON_TEST(a_slow_reader_is_cut_off_and_a_steady_one_is_not, "--request-seconds", "1",
                    "--body-memory", "4M"),
        DAEMON_TEST(an_idle_front_sleeps, "--request-seconds", "1"),
        DAEMON_TEST(a_busy_session_starves_no_other, "--connections", "16"),
        DAEMON_TEST(parking_neither_loses_nor_repeats_a_call, "--live-sessions", "2"),
        DAEMON_TEST(a_large_body_does_not_leave_the_front_large, NULL),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
