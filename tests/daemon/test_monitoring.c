/* Metrics, the log, request ids and readiness. */
#include <fcntl.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/common/counters.h"
#include "server/common/sanitizers.h"
#include "tests/daemon/operating.h"

/* For the caller to free. */
static char *scrape(const test_daemon *daemon)
{
    const http_reply *reply = admin_get(daemon, "/metrics");

    assert_non_null(strstr(reply->head, "text/plain; version=0.0.4"));
    return strndup((const char *)reply->body.data, reply->body.size);
}

static long long metric(const test_daemon *daemon, const char *series)
{
    char *page = scrape(daemon);
    const char *line = strstr(page, textf("\nsealnet_%s ", series));

    if (!line)
        check_fail("there is no %s in:\n%s", series, page);
    const long long value = strtoll(strchr(line, ' '), NULL, 10);
    free(page);
    return value;
}

static bool log_holds(const test_daemon *daemon, const char *text)
{
    char *log = test_daemon_log(daemon);
    const bool found = strstr(log, text) != NULL;

    free(log);
    return found;
}

static void await_in_log(const test_daemon *daemon, const char *text)
{
    for (int round = 0; !log_holds(daemon, text); round++)
        keep_waiting(round);
}

/* ---- Metrics ---- */

static void metrics_follow_what_happens(void **state)
{
    test_daemon *daemon = *state;
    test_session first = session_create(daemon, OPEN_SESSION);

    session_step(&first);
    session_expect(&first, 200, "POST", "/predict", "{\"input\": [1, 2, 3, 4, 5, 6]}");
    test_session second = session_create(daemon, "{\"policy\": \"private\", " TINY_MODEL "}");
    session_step(&second);
    session_expect(&second, 403, "GET", "/weights", "");
    call_as(daemon, NULL, 401, "GET", "/metrics", "");
    call_as(daemon, NULL, 404, "GET", "/planted", "");

    assert_int_equal(metric(daemon, "requests_total{route=\"step\",outcome=\"answered\"}"), 2);
    assert_int_equal(metric(daemon, "requests_total{route=\"none\",outcome=\"refused\"}"), 1);
    assert_int_equal(metric(daemon, "request_duration_seconds_bucket{route=\"step\",le=\"+Inf\"}"), 2);
    assert_int_equal(metric(daemon, "refusals_total{reason=\"forbidden_by_policy\"}"), 1);
    assert_int_equal(metric(daemon, "refusals_total{reason=\"unauthorized\"}"), 1);
    assert_int_equal(metric(daemon, "sessions{state=\"live\"}"), 1);
    assert_int_equal(metric(daemon, "sessions{state=\"parked\"}"), 1);
    assert_true(metric(daemon, "worker_memory_bytes") > 0);
    assert_true(metric(daemon, "resident_memory_bytes{process=\"front\"}") > 0);
    assert_int_equal(metric(daemon, "worker_deaths_total"), 0);
    const http_reply *page = admin_get(daemon, "/metrics");
    assert_false(reply_holds(page, "planted") || reply_holds(page, session_id(&first)));

    kill_only_child(daemon, "worker");
    session_expect(&second, 503, "POST", "/predict", ONE_INPUT);
    kill_only_child(daemon, "front");
    assert_int_equal(metric(daemon, "worker_deaths_total"), 1);
    assert_int_equal(metric(daemon, "front_starts_total"), 2);
    assert_int_equal(metric(daemon, "requests_total{route=\"predict\",outcome=\"failed\"}"), 1);
    assert_int_equal(metric(daemon, "rows_total"), 5);
}

/* Some of these take seconds of waiting, or several daemons, so they go straight to the counters. */
static void limits_and_federations_refuse_under_their_own_names(void **state)
{
    static const sn_request_record records[] = {
        {.status = 429, .code = "session_quota"},      {.status = 429, .code = "dataset_quota"},
        {.status = 503, .code = "too_many_sessions"},  {.status = 503, .code = "body_memory_full"},
        {.status = 503, .code = "accountant_busy"},    {.status = 503, .code = "job_waiting"},
        {.status = 403, .code = "model_not_accepted"}, {.status = 403, .code = "no_federation"},
        {.status = 403, .code = "not_a_site"},         {.status = 403, .code = "not_the_aggregator"},
    };
    static sn_counters counters;
    const size_t count = sizeof records / sizeof *records, other = SN_REASON_COUNT - 1;

    (void)state;
    for (size_t i = 0; i < count; i++)
        sn_counters_add(&counters, &records[i]);
    assert_int_equal(counters.routes[0].endings[SN_REFUSED], count);
    assert_string_equal(sn_reason_names[other], "other");
    assert_int_equal(counters.refusals[other], 0);
}

static void the_metrics_token_reads_nothing_else(void **state)
{
    test_daemon *daemon = *state;
    test_session session = session_create(daemon, OPEN_SESSION);
    sn_buffer file = file_read(textf("%s/metrics.token", daemon->state_dir));
    char *token = strndup((const char *)file.data, file.size - 1);

    call_as(daemon, token, 200, "GET", "/metrics", "");
    call_as(daemon, key_create(daemon, "{\"name\": \"a\"}").token, 403, "GET", "/metrics", "");
    call_as(daemon, token, 403, "GET", "/v1/info", "");
    call_as(daemon, token, 403, "GET", "/v1/audit", "");
    call_as(daemon, token, 403, "POST", "/v1/sessions", "{}");
    call_as(daemon, token, 403, "POST", "/v1/keys", "{\"name\": \"b\"}");
    session_as(&session, token, 404, "GET", "/weights", "");
    assert_int_equal(reply_count(admin_get(daemon, "/v1/keys"), "keys"), 1);

    shell_expect(daemon, "rm \"$S/metrics.token\"", 0, "");
    test_daemon_restart(daemon);
    call_as(daemon, token, 401, "GET", "/metrics", "");
    free(token);
    sn_buffer_free(&file);
}

typedef struct {
    const char *weight, *input;
    int label, status; /* of its first step */
} story;

/* Makes the same calls whatever they answer, and gives the metrics but for the clocks and resident memory. */
static char *metrics_after(test_daemon *daemon, story numbers, bool with_memory)
{
    test_daemon_restart(daemon);
    test_session session = session_create(daemon, OPEN_SESSION);
    const char *w = numbers.weight;
    char rows[128], *kept = NULL, *rest;
    size_t size;

    session_expect(&session, 200, "PUT", "/weights",
                   textf("{\"0.weight\": [[%s, %s], [%s, 0], [0, -%s]]}", w, w, w, w));
    snprintf(rows, sizeof rows, "\"input\": [%s, %s], \"labels\": [%d]", numbers.input, numbers.input,
             numbers.label);
    session_expect(&session, numbers.status, "POST", "/step", textf("{%s}", rows));
    reply_of(session_begin(&session, "POST", "/step", textf("{%s, \"expect_step\": 1}", rows)));
    reply_of(session_begin(&session, "POST", "/forward", textf("{%s, \"train\": true}", rows)));
    reply_of(session_begin(&session, "GET", "/output", ""));
    reply_of(session_begin(&session, "POST", "/backward", ""));
    reply_of(session_begin(&session, "POST", "/update", ""));
    reply_of(session_begin(&session, "POST", "/loss", ""));
    reply_of(session_begin(&session, "POST", "/evaluate", textf("{%s}", rows)));
    reply_of(session_begin(&session, "POST", "/predict", textf("{\"input\": [%s, 1]}", numbers.input)));
    reply_of(session_begin(&session, "GET", "/weights", ""));

    char *page = scrape(daemon);
    FILE *out = open_memstream(&kept, &size);
    for (char *line = strtok_r(page, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        if (!strstr(line, "_bucket{") && !strstr(line, "_sum{") && !strstr(line, "start_time") &&
            !strstr(line, "resident") && (with_memory || !strstr(line, "worker_memory")))
            fprintf(out, "%s\n", line);
    fclose(out);
    free(page);
    session_expect(&session, 200, "DELETE", "", "");
    return kept;
}

static void no_counter_depends_on_weights_or_data(void **state)
{
    const story others[] = {
        {"0.123456789", "-7.654321", 2, 200}, /* longer bodies and replies, and another class */
        {"3e38", "2", 0, 422},                /* weights that diverge */
        {"1", "3e38", 0, 422},                /* data that does */
        {"1", "2", 99, 400},                  /* a label out of range */
    };

    for (size_t i = 0; i < COUNT_OF(others); i++) {
        /* Malformed rows reserve no memory. A sanitizer's allocator keeps what has been freed. */
        const bool with_memory = others[i].status != 400 && !SN_SANITIZED;
        char *plain = metrics_after(*state, (story){"0", "0", 0, 200}, with_memory);
        char *other = metrics_after(*state, others[i], with_memory), *a = plain, *b = other;
        assert_non_null(strstr(plain, "\nsealnet_rows_total 5\n"));
        while (*a && *a == *b)
            a++, b++;
        if (*a || *b)
            check_fail("story %zu shows in the metrics:\n%.100s\nagainst\n%.100s", i, a - 60, b - 60);
        free(other);
        free(plain);
    }
}

/* ---- The log ---- */

/* The id that comes back, as a text of textf. */
static const char *id_for(const test_daemon *daemon, const char *offered)
{
    const http_request request = {
        "GET", "/v1/info", daemon->token, textf("X-Request-Id: %s\r\n", offered), {0}};
    const char *id = strstr(http_expect(daemon, 200, request)->head, "X-Request-Id: ");

    assert_non_null(id);
    id = strchr(id, ' ') + 1;
    return textf("%.*s", (int)strcspn(id, "\r"), id);
}

static void each_request_has_a_line_with_no_secret(void **state)
{
    const test_daemon *daemon = *state;
    const char *wild[] = {"",
                          "planted level=error",
                          "planted\"",
                          "planted\x1b[2J",
                          "planted\xff",
                          daemon->token,
                          "planted-89-123456789-123456789-123456789-123456789-123456789-12345"};
    test_session session = session_create(daemon, OPEN_SESSION);
    char previous[80] = "";

    for (size_t i = 0; i < COUNT_OF(wild); i++) {
        const char *id = id_for(daemon, wild[i]);
        assert_int_equal(strspn(id, "0123456789abcdef"), 16);
        assert_string_not_equal(id, previous);
        snprintf(previous, sizeof previous, "%s", id);
    }
    session_as(&session, session.token, 200, "POST", "/predict", "{\"input\": [8675.309, 1]}");
    session_expect(&session, 400, "POST", "/predict", "{\"planted\": 1}");
    call_as(daemon, daemon->token, 404, "GET", "/v1/sessions/planted", "");
    call_as(daemon, "planted", 404, "PLANTED", "/planted?planted", "");
    assert_string_equal(id_for(daemon, "job-7.step_2"), "job-7.step_2");

    await_in_log(daemon,
                 "level=debug process=front msg=request request_id=job-7.step_2 route=info status=200 ");
    await_in_log(daemon, textf(" key=admin session=%s\n", session_id(&session)));
    await_in_log(daemon, "route=none status=404 code=no_such_route");
    test_daemon_stop(*state);
    const char *secrets[] = {"planted", "PLANTED", "8675.3", daemon->token, session.token};
    for (size_t i = 0; i < COUNT_OF(secrets); i++)
        assert_false(log_holds(daemon, secrets[i]));
}

static void levels_choose_the_lines_and_text_stays_text(void **state)
{
    test_daemon *daemon = *state;

    call_as(daemon, NULL, 401, "GET", "/v1/info", "");
    admin_get(daemon, "/v1/info");
    call_as(daemon, daemon->token, 400, "POST", "/v1/keys", "{}");
    await_in_log(daemon, "route=key_create status=400");
    assert_false(log_holds(daemon, "route=info"));

    shell_expect(daemon, "SEALNET_LOG_LEVEL=loud $D --state-dir \"$S\"", 2, "SEALNET_LOG_LEVEL: must be");
    shell_expect(daemon, "echo \"<$($D --state-dir \"$S\" --backup \"$T/a\" --log-level error 2>&1)>\"", 0,
                 "<>");
    shell_expect(daemon, "$D --state-dir \"$S\" --backup \"$T/b\\\"\\\\\nlevel=error\"", 0,
                 "/b\\\"\\\\\\u000alevel=error, which");
}

static int log_pipe[2];

static void log_to_the_pipe(void)
{
    dup2(log_pipe[1], 9);
}

static void a_blocked_log_holds_up_nothing(void **state)
{
    test_daemon *daemon = *state = test_daemon_new((const char *[]){"--log-level", "debug", NULL});
    const char *wrapper = textf("%s/wrapper", daemon->folder);
    sn_buffer seen = {0};
    char piece[4096];

    file_write(wrapper, sn_text_bytes(textf("#!/bin/sh\nexec %s \"$@\" 2>&9 9>&-\n", daemon->program)));
    assert_int_equal(chmod(wrapper, 0700), 0);
    snprintf(daemon->program, sizeof daemon->program, "%s", wrapper);
    assert_int_equal(pipe2(log_pipe, O_CLOEXEC), 0);
    fcntl(log_pipe[0], F_SETPIPE_SZ, 4096);
    fcntl(log_pipe[0], F_SETFL, O_NONBLOCK);
    daemon->before_exec = log_to_the_pipe;
    assert_true(test_daemon_launch(daemon));

    const int fd = http_connect(daemon);
    for (int i = 0; i < 2000; i++) { /* more than the pipe and the queue hold */
        http_write_head(fd, &(http_request){.method = "GET", .path = "/healthz"});
        assert_int_equal(http_read(fd)->status, 200);
    }
    close(fd);
    test_session session = session_create(daemon, OPEN_SESSION);
    kill_only_child(daemon, "worker"); /* which the keeper logs */
    session_expect(&session, 503, "GET", "", "");
    assert_int_equal(session_step(&session), 1);

    const char *notice = "msg=\"log lines were dropped\" lines=";
    for (int round = 0; !seen.size || !memmem(seen.data, seen.size, notice, strlen(notice)); round++) {
        admin_get(daemon, "/healthz");
        for (ssize_t size; (size = read(log_pipe[0], piece, sizeof piece)) > 0;)
            sn_buffer_append(&seen, piece, size);
        keep_waiting(round);
    }
    sn_buffer_free(&seen);
    close(log_pipe[0]); /* nor does a reader who has gone */
    close(log_pipe[1]);
    assert_int_equal(session_step(&session), 2);
}

/* ---- Readiness ---- */

/* `code` is NULL for ready. It is alive either way. */
static void await_readiness(const test_daemon *daemon, const char *code)
{
    for (int round = 0;; round++) {
        const http_reply *reply =
            reply_of(http_begin(daemon, &(http_request){.method = "GET", .path = "/readyz"}));
        if (code ? reply->status == 503 && reply_holds(reply, code) : reply->status == 200)
            break;
        keep_waiting(round);
    }
    call_as(daemon, NULL, 200, "GET", "/healthz", "");
}

static void readiness_follows_the_keeper_and_the_store(void **state)
{
    const test_daemon *daemon = *state;
    sqlite3 *rival;

    assert_string_equal(reply_text(call_as(daemon, NULL, 200, "GET", "/readyz", ""), "status"), "ready");
    assert_int_equal(sqlite3_open(textf("%s/sealnet.db", daemon->state_dir), &rival), SQLITE_OK);
    assert_int_equal(sqlite3_exec(rival, "PRAGMA busy_timeout = 5000; BEGIN IMMEDIATE", NULL, NULL, NULL),
                     SQLITE_OK);
    await_readiness(daemon, "keeper_silent");
    await_readiness(daemon, "store_failed");
    sqlite3_close(rival);
    await_readiness(daemon, NULL);
}

static void a_draining_daemon_serves_but_is_not_ready(void **state)
{
    test_daemon *daemon = *state;
    test_session session = session_create(daemon, OPEN_SESSION);

    kill(daemon->pid, SIGTERM);
    await_readiness(daemon, "stopping");
    call_as(daemon, NULL, 503, "GET", "/v2/health/ready", "");
    call_as(daemon, NULL, 200, "GET", "/v2/health/live", "");
    assert_int_equal(session_step(&session), 1);
    test_daemon_restart(daemon); /* a second signal cuts the wait short */
    assert_int_equal(session_figure(&session, "step"), 1);
    kill(daemon->pid, SIGTERM);
    await_readiness(daemon, "stopping");
}

static void draining_ends_by_itself(void **state)
{
    const test_daemon *daemon = *state;

    kill(daemon->pid, SIGTERM);
    for (int round = 0; access(textf("%s/endpoint", daemon->state_dir), F_OK) == 0; round++)
        keep_waiting(round);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(metrics_follow_what_happens, "--live-sessions", "1"),
        cmocka_unit_test(limits_and_federations_refuse_under_their_own_names),
        DAEMON_TEST(the_metrics_token_reads_nothing_else, NULL),
        DAEMON_TEST(no_counter_depends_on_weights_or_data, "--threads", "1"),
        DAEMON_TEST(each_request_has_a_line_with_no_secret, "--log-level", "debug"),
        DAEMON_TEST(levels_choose_the_lines_and_text_stays_text, NULL),
        cmocka_unit_test_teardown(a_blocked_log_holds_up_nothing, test_daemon_teardown),
        DAEMON_TEST(readiness_follows_the_keeper_and_the_store, NULL),
        DAEMON_TEST(a_draining_daemon_serves_but_is_not_ready, "--drain-seconds", "600"),
        DAEMON_TEST(draining_ends_by_itself, "--drain-seconds", "1"),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
