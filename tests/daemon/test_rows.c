/* max_rows, counted over a whole lineage, and which signers a session accepts. */
#include <sodium.h>

#include "tests/daemon/forgery.h"

static test_forger forger;
static char owner_recipient[SN_AGE_RECIPIENT_TEXT_SIZE];

static test_session limited_session(const test_daemon *daemon, int max_rows)
{
    return session_create(daemon,
                          textf("{\"policy\": {\"max_rows\": %d, \"recipients\": [\"%s\"]}, " TINY_MODEL "}",
                                max_rows, owner_recipient));
}

static test_session session_from(const test_daemon *daemon, const char *json, const sn_buffer *file)
{
    test_session session = session_create(daemon, json);

    session_load(&session, 200, sn_buffer_bytes(file));
    return session;
}

static const char *input_of(int rows)
{
    char values[512] = "";

    for (int i = 0; i < rows; i++)
        snprintf(values + strlen(values), sizeof values - strlen(values), "%s[1,2]", i ? "," : "");
    return textf("{\"input\": [%s]}", values);
}

static void spend(const test_session *session, int status, int rows)
{
    session_as(session, session->daemon->token, status, "POST", "/predict", input_of(rows));
}

static void expect_left(const test_session *session, int rows)
{
    assert_int_equal(session_figure(session, "rows_left"), rows);
}

static void copies_and_old_files_share_one_count(void **state)
{
    test_session first = limited_session(*state, 20), unrelated = limited_session(*state, 20);
    sn_buffer old = session_save(&first);
    test_session copy = session_from(*state, "{}", &old);
    sn_buffer descendant = session_save(&copy);

    spend(&first, 200, 5);
    spend(&copy, 200, 5);
    session_load(&first, 200, sn_buffer_bytes(&old));
    expect_left(&first, 10);
    session_expect(&first, 200, "DELETE", "", "");
    session_expect(&copy, 200, "DELETE", "", "");
    test_daemon_restart(*state);

    test_session laxer = session_from(*state, "{\"policy\": {\"max_rows\": 1000}}", &descendant);
    test_session stricter = session_from(*state, "{\"policy\": {\"max_rows\": 12}}", &old);
    spend(&stricter, 403, 3);
    spend(&stricter, 200, 2);
    spend(&laxer, 403, 9);
    spend(&laxer, 200, 8);
    spend(&laxer, 403, 1);
    expect_left(&stricter, 0);
    expect_left(&unrelated, 20);
    sn_buffer_free(&old);
    sn_buffer_free(&descendant);
}

static void copies_that_race_get_exactly_the_limit(void **state)
{
    enum { LIMIT = 500, ROWS = 7, COPIES = 4 };
    test_session copies[COPIES] = {limited_session(*state, LIMIT)};
    sn_buffer file = session_save(&copies[0]);
    int served = 0;

    for (int i = 1; i < COPIES; i++)
        copies[i] = session_from(*state, "{}", &file);
    sn_buffer_free(&file);
    for (int round = 0; round < 12; round++) {
        int calls[2 * COPIES];
        for (size_t i = 0; i < COUNT_OF(calls); i++)
            calls[i] = session_begin(&copies[i % COPIES], "POST", "/predict", input_of(ROWS));
        for (size_t i = 0; i < COUNT_OF(calls); i++) {
            int status = reply_of(calls[i])->status;
            assert_true(status == 200 || status == 403);
            served += status == 200 ? ROWS : 0;
        }
    }
    assert_int_equal(served, LIMIT - LIMIT % ROWS);
    expect_left(&copies[0], LIMIT % ROWS);
}

static void parking_and_sigterm_give_unused_rows_back(void **state)
{
    test_session session = limited_session(*state, 10000), other = session_create(*state, OPEN_SESSION);

    spend(&session, 200, 3);
    test_daemon_restart(*state);
    expect_left(&session, 9997);
    spend(&session, 200, 4);
    session_step(&other);
    assert_false(session_is_live(&session));
    expect_left(&session, 9993);
    spend(&session, 200, 5);
    session_step(&other);
    crash_and_restart(*state);
    expect_left(&session, 9988);
}

static void a_crash_forfeits_at_most_a_block(void **state)
{
    enum { LIMIT = 2000, BLOCK = LIMIT / 100 };
    test_session session = limited_session(*state, LIMIT);
    test_rng rng = {5};

    for (int round = 0, left = LIMIT; round < 6; round++) {
        for (int calls = rng_int(&rng, 1, 4); calls > 0; calls--) {
            int rows = rng_int(&rng, 1, round % 2 ? 64 : 5);
            spend(&session, 200, rows);
            left -= rows;
        }
        crash_and_restart(*state);
        int64_t found = session_figure(&session, "rows_left");
        assert_in_range(found, left - BLOCK, left);
        left = (int)found;
    }
}

static void a_dead_worker_returns_no_rows(void **state)
{
    test_session session = limited_session(*state, 10000);

    spend(&session, 200, 1);
    spend(&session, 200, 30);
    kill_only_child(*state, "sealnet-worker");
    spend(&session, 503, 1);
    assert_in_range(session_figure(&session, "rows_left"), 9969 - 100, 9969);
}

/* ---- Signers ---- */

static void a_forged_manifest_leaves_anothers_count_alone(void **state)
{
    test_session victim = limited_session(*state, 20), own = limited_session(*state, 20),
                 target = session_create(*state, "{}");
    sn_buffer guessed = model_forge(
        &forger, &own,
        textf("{\"lineage\": \"%s%0*d\"}", session_id(&victim), 64 - (int)strlen(session_id(&victim)), 0),
        false);
    sn_buffer impostor = model_forge(&forger, &victim, "{\"policy\": {\"max_rows\": 1000}}", true);

    spend(&victim, 200, 5);
    assert_string_equal(reply_text(session_load(&target, 400, sn_buffer_bytes(&impostor)), "code"),
                        "bad_signature");
    session_load(&target, 200, sn_buffer_bytes(&guessed));
    spend(&target, 200, 20);
    test_daemon_restart(*state);
    expect_left(&victim, 15);
    sn_buffer_free(&guessed);
    sn_buffer_free(&impostor);
}

/* Only a recipient can do this, since the lineage is a secret inside the file. */
static void signing_a_lineage_anew_does_not_reset_it(void **state)
{
    const char *changes[] = {"{}", "{\"policy\": \"open\"}", "{\"policy\": {\"max_rows\": 1}}",
                             "{\"policy\": {\"max_rows\": 100000}}"};
    test_session victim = limited_session(*state, 20);

    spend(&victim, 200, 15);
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        sn_buffer file = model_forge(&forger, &victim, changes[i], false);
        test_session copy = session_from(*state, "{}", &file);
        sn_buffer_free(&file);
        session_expect(&copy, 200, "DELETE", "", "");
        test_daemon_restart(*state);
        expect_left(&victim, 5);
    }
}

static void signers_admit_only_their_own_files(void **state)
{
    test_session source = limited_session(*state, 20);
    sn_buffer daemons = session_save(&source), strangers = model_forge(&forger, &source, "{}", false);
    sn_buffer plain = model_decrypt(&source, &forger.identity),
              impostor = model_forge(&forger, &source, "{}", true);
    char signer_text[SN_SIGNER_TEXT_SIZE];
    sn_signer signer;

    sn_signing_key_signer(&signer, &forger.key);
    sn_signer_format(signer_text, &signer);
    test_session beside = session_create(*state, textf("{\"signers\": [\"%s\"]}", signer_text));
    test_session inside = session_create(*state, textf("{\"policy\": {\"signers\": [\"%s\"]}}",
                                                       reply_text(admin_get(*state, "/v1/info"), "signer")));
    for (int run = 0; run < 2; run++, crash_and_restart(*state)) {
        session_load(&beside, 403, sn_buffer_bytes(&daemons));
        session_load(&beside, 403, sn_buffer_bytes(&plain));
        session_load(&beside, 200, sn_buffer_bytes(&strangers));
        session_load(&inside, 403, sn_buffer_bytes(&strangers));
        session_load(&inside, 403, sn_buffer_bytes(&plain));
        session_load(&inside, 400, sn_buffer_bytes(&impostor));
        session_load(&inside, 200, sn_buffer_bytes(&daemons));
    }
    assert_string_equal(reply_text(admin_get(*state, beside.path), "signer"), signer_text);
    const http_reply *reply =
        call_as(*state, source.daemon->token, 400, "POST", "/v1/sessions", "{\"signers\": [\"x\"]}");
    assert_non_null(strstr(reply_text(reply, "field"), "signers"));
    sn_buffer_free(&daemons);
    sn_buffer_free(&strangers);
    sn_buffer_free(&plain);
    sn_buffer_free(&impostor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(copies_and_old_files_share_one_count, NULL),
        DAEMON_TEST(copies_that_race_get_exactly_the_limit, NULL),
        DAEMON_TEST(parking_and_sigterm_give_unused_rows_back, "--live-sessions=1"),
        DAEMON_TEST(a_crash_forfeits_at_most_a_block, NULL),
        DAEMON_TEST(a_dead_worker_returns_no_rows, NULL),
        DAEMON_TEST(a_forged_manifest_leaves_anothers_count_alone, NULL),
        DAEMON_TEST(signing_a_lineage_anew_does_not_reset_it, NULL),
        DAEMON_TEST(signers_admit_only_their_own_files, NULL),
    };
    if (sodium_init() < 0)
        return 1;
    snprintf(owner_recipient, sizeof owner_recipient, "%s", owner_create(&forger.identity));
    sn_signing_key_generate(&forger.key);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
