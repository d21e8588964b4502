/* What a session keeps through a stop, a crash and parking. */
#include <sys/stat.h>
#include <unistd.h>

#include "tests/daemon/operating.h"

#define RICH_SESSION                                                                                         \
    "{\"policy\": \"open\", \"network\": {\"input\": [2], \"batch\": 4, \"seed\": 5, \"optimizer\": "        \
    "{\"type\": \"adam\"},"                                                                                  \
    " \"schedule\": {\"type\": \"poly\", \"power\": 2, \"steps\": 50}}, \"layers\": [{\"type\": \"dense\", " \
    "\"outputs\": 8,"                                                                                        \
    " \"batchnorm\": true}, {\"type\": \"dropout\"}, {\"type\": \"dense\", \"outputs\": 3}, {\"type\": "     \
    "\"softmax\"}]}"
#define ROWS "\"input\": [[1, 2], [-3, 0.5], [0, 4]]"
#define LABELS "\"labels\": [0, 2, 1]"

/* A daemon that nothing disturbs, for twins to compare with. */
static test_daemon *steady;

static const char *state_of(const test_session *session)
{
    return reply_text(session_expect(session, 200, "GET", "", ""), "state");
}

static void both(const test_session pair[2], const char *route, const char *json)
{
    expect_same_reply(&pair[0], &pair[1], "POST", route, json);
}

static void train_through(test_daemon *daemon, void (*interrupt)(test_daemon *))
{
    test_session pair[] = {session_create(daemon, RICH_SESSION), session_create(steady, RICH_SESSION)};

    interrupt(daemon);
    both(pair, "/step", "{" ROWS ", " LABELS "}");
    both(pair, "/loss", "");
    for (int pass = 0; pass < 2; pass++) {
        both(pair, "/forward", "{" ROWS ", " LABELS ", \"train\": true}");
        both(pair, "/backward", "");
        expect_same_reply(&pair[0], &pair[1], "GET", "/input-grad", "");
        interrupt(daemon);
    }
    both(pair, "/update", "");
    interrupt(daemon);
    both(pair, "/loss", "");
    interrupt(daemon);
    session_expect(&pair[0], 409, "POST", "/loss", "");
    both(pair, "/step", "{" ROWS ", " LABELS "}");
    both(pair, "/loss", "");
    expect_same_reply(&pair[0], &pair[1], "GET", "/weights", "");
}

/* Under --live-sessions=1. */
static void park_by_crowding(test_daemon *daemon)
{
    test_session newcomer = session_create(daemon, "{}");

    session_expect(&newcomer, 200, "DELETE", "", "");
    assert_false(reply_holds(admin_get(daemon, "/v1/sessions"), "true"));
}

static void training_goes_on_bit_for_bit_after_sigterm(void **state)
{
    train_through(*state, test_daemon_restart);
}

static void training_goes_on_bit_for_bit_after_parking(void **state)
{
    train_through(*state, park_by_crowding);
}

/* Another tenant's call can park a session between any two of its own. */
static void parking_in_the_middle_of_a_step_loses_nothing(void **state)
{
    test_session pair[] = {session_create(*state, RICH_SESSION), session_create(steady, RICH_SESSION)};

    both(pair, "/truth", "{" LABELS "}");
    park_by_crowding(*state);
    both(pair, "/forward", "{" ROWS ", \"train\": true}");
    http_expect(*state, 503,
                (http_request){.method = "POST", .path = "/v1/sessions", .token = pair[0].daemon->token});
    expect_same_reply(&pair[0], &pair[1], "GET", "/output", "");
    both(pair, "/backward", "");
    expect_same_reply(&pair[0], &pair[1], "GET", "/input-grad", "");
    park_by_crowding(*state);
    both(pair, "/update", "");
    expect_same_reply(&pair[0], &pair[1], "GET", "/weights", "");
}

static void a_session_is_built_across_restarts(void **state)
{
    test_session pair[] = {session_create(*state, "{\"policy\": \"open\"}"),
                           session_create(steady, "{\"policy\": \"open\"}")};
    const char *calls[][3] = {
        {"PUT", "/network", "{\"input\": [2], \"seed\": 3}"},
        {"POST", "/layers", "{\"type\": \"dense\", \"outputs\": 3}"},
        {"PUT", "/weights", "{\"0.bias\": [1, 2, 3]}"},
        {"POST", "/layers", "{\"type\": \"dense\", \"outputs\": 2}"},
        {"POST", "/layers", "{\"type\": \"softmax\"}"},
    };

    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        test_daemon_restart(*state);
        assert_string_equal(state_of(&pair[0]), "building");
        for (size_t j = 0; j < COUNT_OF(pair); j++)
            session_expect(&pair[j], strcmp(calls[i][0], "POST") == 0 ? 201 : 200, calls[i][0], calls[i][1],
                           calls[i][2]);
    }
    session_expect(&pair[0], 200, "POST", "/checkpoint", "");
    assert_string_equal(state_of(&pair[0]), "building");
    crash_and_restart(*state);
    both(pair, "/step", ONE_ROW);
    expect_same_reply(&pair[0], &pair[1], "GET", "/weights", "");
}

static void a_crash_goes_back_to_the_checkpoint_asked_for(void **state)
{
    test_session pair[] = {session_create(*state, OPEN_SESSION), session_create(steady, OPEN_SESSION)};

    both(pair, "/step", ONE_ROW);
    both(pair, "/step", ONE_ROW);
    assert_int_equal(reply_integer(session_expect(&pair[0], 200, "POST", "/checkpoint", ""), "step"), 2);
    session_step(&pair[0]);
    crash_and_restart(*state);
    assert_int_equal(reply_integer(session_expect(&pair[0], 200, "POST", "/checkpoint", ""), "step"), 2);
    both(pair, "/step", ONE_ROW);
    expect_same_reply(&pair[0], &pair[1], "GET", "/weights", "");
}

static int64_t checkpoint_time(const test_session *session)
{
    struct stat file;

    assert_int_equal(stat(checkpoint_path(session), &file), 0);
    return file.st_mtim.tv_sec * 1000000000 + file.st_mtim.tv_nsec;
}

static void periodic_checkpoints_follow_changes(void **state)
{
    test_session busy = session_create(*state, OPEN_SESSION), still = session_create(*state, OPEN_SESSION);
    int64_t untouched = checkpoint_time(&still), step = session_step(&busy), saved_step = 0;

    /* The second checkpoint began after the first was seen, so it holds the steps up to then. */
    for (int checkpoints = 0; checkpoints < 2; checkpoints++) {
        int64_t before = checkpoint_time(&busy);
        saved_step = step;
        for (int round = 0; checkpoint_time(&busy) == before; round++, keep_waiting(round))
            step = session_step(&busy);
    }
    crash_and_restart(*state);
    assert_in_range(session_figure(&busy, "step"), saved_step, step);
    assert_int_equal(checkpoint_time(&still), untouched);
}

/* Otherwise a caller could append layers to a model whose weights are hidden. */
static void a_crash_never_reopens_building(void **state)
{
    const char *calls[][3] = {{"POST", "/workspace", ""},      {"POST", "/predict", ONE_INPUT},
                              {"POST", "/forward", ONE_INPUT}, {"POST", "/evaluate", ONE_ROW},
                              {"POST", "/step", ONE_ROW},      {"GET", "/model", ""},
                              {"GET", "/weights", ""}};

    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        test_session session = session_create(*state, OPEN_SESSION);
        session_expect(&session, 200, calls[i][0], calls[i][1], calls[i][2]);
        crash_and_restart(*state);
        if (strcmp(state_of(&session), "ready") != 0)
            check_fail("%s %s was undone", calls[i][0], calls[i][1]);
    }
}

static void a_crash_never_undoes_a_load_or_new_layers(void **state)
{
    test_session source = session_create(*state, "{\"policy\": \"strict\", " TINY_MODEL "}");
    test_session target = session_create(*state, RICH_SESSION),
                 refitted = session_create(*state, OPEN_SESSION);

    session_step(&source);
    sn_buffer file = session_save(&source);
    for (int i = 0; i < 3; i++)
        session_step(&target);
    session_expect(&target, 200, "POST", "/checkpoint", "");
    session_load(&target, 200, sn_buffer_bytes(&file));
    sn_buffer_free(&file);
    const char *signer = textf("%s", member_text(admin_get(*state, target.path)->json, "signer"));
    session_step(&refitted);
    session_expect(&refitted, 200, "PUT", "/layers",
                   "{\"from\": 0, \"layers\": [{\"type\": \"dense\", \"outputs\": 5}]}");
    crash_and_restart(*state);

    assert_string_equal(member_text(admin_get(*state, target.path)->json, "signer"), signer);
    assert_int_equal(session_figure(&target, "step"), 1);
    assert_int_equal(session_figure(&target, "parameters"), 9);
    session_expect(&target, 403, "GET", "/weights", "");
    assert_int_equal(session_figure(&refitted, "parameters"), 15);
}

static void an_idle_session_is_parked_and_comes_back(void **state)
{
    test_session session = session_create(*state, OPEN_SESSION);

    session_step(&session);
    session_step(&session);
    for (int round = 0; session_is_live(&session); round++)
        keep_waiting(round);
    assert_int_equal(
        reply_integer(session_as(&session, session.token, 200, "POST", "/step", ONE_ROW), "step"), 3);
    assert_true(session_is_live(&session));
    crash_and_restart(*state);
    assert_in_range(session_figure(&session, "step"), 2, 3);
}

static void the_least_recently_used_is_parked_first(void **state)
{
    test_session first = session_create(*state, OPEN_SESSION), second = session_create(*state, OPEN_SESSION);

    session_step(&second);
    usleep(20000); /* calls are timed in milliseconds */
    session_step(&first);
    usleep(20000);
    test_session third = session_create(*state, OPEN_SESSION);
    assert_true(session_is_live(&first) && !session_is_live(&second) && session_is_live(&third));
    assert_int_equal(session_step(&second), 2);
    assert_true(!session_is_live(&first) && session_is_live(&second) && session_is_live(&third));
}

static void calls_that_race_parking_run_exactly_once(void **state)
{
    enum { SESSIONS = 4, AT_ONCE = 6, ROUNDS = 25 };
    test_session sessions[SESSIONS];
    int served[SESSIONS] = {0}, total = 0;
    test_rng rng = {11};

    for (int i = 0; i < SESSIONS; i++)
        sessions[i] = session_create(*state, OPEN_SESSION);
    for (int round = 0; round < ROUNDS; round++) {
        int calls[AT_ONCE], chosen[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++) {
            chosen[i] = rng_int(&rng, 0, SESSIONS - 1);
            calls[i] = session_begin(&sessions[chosen[i]], "POST", "/step", ONE_ROW);
        }
        for (int i = 0; i < AT_ONCE; i++) {
            const http_reply *reply = reply_of(calls[i]);
            if (reply->status != 200 && (reply->status != 503 || reply_holds(reply, "worker_died")))
                check_fail("%d: %s", reply->status, reply_text(reply, "error"));
            served[chosen[i]] += reply->status == 200;
            total += reply->status == 200;
        }
    }
    for (int i = 0; i < SESSIONS; i++)
        assert_int_equal(session_figure(&sessions[i], "step"), served[i]);
    assert_true(total >= ROUNDS);
}

static void a_dead_worker_goes_back_alone_and_a_dead_front_loses_nothing(void **state)
{
    test_session victim = session_create(*state, OPEN_SESSION);

    session_step(&victim);
    session_expect(&victim, 200, "POST", "/checkpoint", "");
    session_step(&victim);
    kill_only_child(*state, "sealnet-worker");
    test_session bystander = session_create(*state, OPEN_SESSION);
    session_step(&bystander);
    assert_string_equal(reply_text(session_expect(&victim, 503, "POST", "/step", ONE_ROW), "code"),
                        "worker_died");
    assert_int_equal(session_step(&victim), 2);
    assert_int_equal(session_step(&bystander), 2);

    kill_only_child(*state, "sealnet-front");
    assert_int_equal(session_step(&victim), 3);
    assert_int_equal(session_step(&bystander), 3);
    test_daemon_restart(*state);
    assert_int_equal(session_figure(&victim, "step"), 3);
}

static void a_second_daemon_is_refused_and_disturbs_nothing(void **state)
{
    test_session session = session_create(*state, OPEN_SESSION);

    session_step(&session);
    shell_expect(*state, "cp \"$S/endpoint\" \"$T\" && timeout 20 \"$D\" --state-dir \"$S\"", 1,
                 "another sealnetd");
    shell_expect(*state, "cmp \"$S/endpoint\" \"$T/endpoint\"", 0, "");
    assert_int_equal(session_step(&session), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(training_goes_on_bit_for_bit_after_sigterm, NULL),
        DAEMON_TEST(training_goes_on_bit_for_bit_after_parking, "--live-sessions=1"),
        DAEMON_TEST(parking_in_the_middle_of_a_step_loses_nothing, "--live-sessions=1"),
        DAEMON_TEST(a_session_is_built_across_restarts, NULL),
        DAEMON_TEST(a_crash_goes_back_to_the_checkpoint_asked_for, NULL),
        DAEMON_TEST(periodic_checkpoints_follow_changes, "--checkpoint-seconds=1"),
        DAEMON_TEST(a_crash_never_reopens_building, NULL),
        DAEMON_TEST(a_crash_never_undoes_a_load_or_new_layers, NULL),
        DAEMON_TEST(an_idle_session_is_parked_and_comes_back, "--idle-seconds=1"),
        DAEMON_TEST(the_least_recently_used_is_parked_first, "--live-sessions=2"),
        DAEMON_TEST(calls_that_race_parking_run_exactly_once, "--live-sessions=2"),
        DAEMON_TEST(a_dead_worker_goes_back_alone_and_a_dead_front_loses_nothing, NULL),
        DAEMON_TEST(a_second_daemon_is_refused_and_disturbs_nothing, NULL),
    };
    steady = test_daemon_start(NULL);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    test_daemon_free(steady);
    return failures;
}
