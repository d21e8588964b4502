/* What the audit log records, what it leaves out, and how tampering shows. */
#include <inttypes.h>

#include "tests/daemon/audit_log.h"

/* The front may report a call just after it has answered. */
static void expect_entry(const test_daemon *daemon, const char *actor, const char *action, const char *target,
                         int status)
{
    for (int round = 0; audit_count(daemon, actor, action, target, status) == 0; round++, keep_waiting(0))
        if (round == 300)
            check_fail("no entry: %s %s %s %d", actor, action, target ? target : "*", status);
}

static void it_tells_who_did_what(void **state)
{
    test_daemon *daemon = *state;
    test_credential key = key_create(daemon, "{\"name\": \"alice\"}");
    test_session session = session_create_as(daemon, key.token, OPEN_SESSION);
    test_credential scoped = token_create(&session, key.token, "train");
    const char *id = session_id(&session);
    char trainer[160];

    snprintf(trainer, sizeof trainer, "%s/%s", key.id, scoped.id);
    session_as(&session, key.token, 200, "PUT", "/network", "{\"batch\": 8}");
    session_as(&session, key.token, 200, "PUT", "/weights", "{\"0.bias\": [1, 2, 3]}");
    session_as(&session, key.token, 200, "GET", "/weights", "");
    session_as(&session, key.token, 200, "GET", "/model", "");
    session_as(&session, key.token, 400, "PUT", "/model", "not a model");
    session_as(&session, scoped.token, 200, "POST", "/step", ONE_ROW);
    session_as(&session, scoped.token, 200, "POST", "/checkpoint", "");
    session_as(&session, key.token, 200, "DELETE", textf("/tokens/%s", scoped.id), "");
    session_as(&session, key.token, 200, "DELETE", "", "");
    call_as(daemon, daemon->token, 200, "POST", "/v1/rotate", "");
    call_as(daemon, daemon->token, 200, "DELETE", textf("/v1/keys/%s", key.id), "");
    crash_and_restart(daemon);
    test_daemon_restart(daemon);

    const char *actions[] = {"create", "network", "weights_put", "weights_get", "model_get", "delete"};
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        expect_entry(daemon, key.id, actions[i], id, 0);
    expect_entry(daemon, key.id, "model_put", id, 400);
    expect_entry(daemon, key.id, "token_create", textf("%s/%s", id, scoped.id), 0);
    expect_entry(daemon, key.id, "token_revoke", textf("%s/%s", id, scoped.id), 0);
    expect_entry(daemon, trainer, "connect", id, 0);
    expect_entry(daemon, trainer, "checkpoint", id, 0);
    expect_entry(daemon, "admin", "key_create", key.id, 0);
    expect_entry(daemon, "admin", "key_revoke", key.id, 0);
    expect_entry(daemon, "admin", "rotate", NULL, 0);
    assert_int_equal(audit_count(daemon, "daemon", "start", NULL, 0), 3);
    assert_int_equal(audit_count(daemon, "daemon", "stop", NULL, 0), 1);
    assert_int_equal(audit_count(daemon, NULL, "step", NULL, 0), 0);
    assert_int_equal(audit_first_break(daemon), 0);
}

static void each_token_that_uses_a_worker_is_named(void **state)
{
    test_daemon *daemon = *state;
    test_session session = session_create(daemon, OPEN_SESSION);

    for (int i = 0; i < 3; i++) {
        test_credential scoped = token_create(&session, daemon->token, "predict");
        session_as(&session, scoped.token, 200, "POST", "/predict", ONE_INPUT);
        expect_entry(daemon, textf("admin/%s", scoped.id), "connect", session_id(&session), 0);
    }
}

static void refusals_are_recorded_but_cannot_flood_it(void **state)
{
    test_daemon *daemon = *state;
    test_credential key = key_create(daemon, "{\"name\": \"alice\"}");
    test_session session = session_create_as(daemon, key.token, "{\"policy\": \"infer\", " TINY_MODEL "}");
    test_credential scoped = token_create(&session, key.token, "predict");
    const char *id = session_id(&session);

    for (int i = 0; i < 10; i++) {
        session_as(&session, key.token, 403, "POST", "/step", ONE_ROW);
        session_as(&session, key.token, 403, "GET", "/weights", "");
        session_as(&session, scoped.token, 403, "GET", "/model", "");
        call_as(daemon, key.token, 403, "POST", "/v1/rotate", "");
        call_as(daemon, key.token, 403, "DELETE", textf("/v1/keys/k%d", i), "");
        call_as(daemon, "unknown", 401, "POST", "/v1/sessions", "");
    }
    expect_entry(daemon, key.id, "step", id, 403);
    expect_entry(daemon, key.id, "weights_get", id, 403);
    expect_entry(daemon, textf("%s/%s", key.id, scoped.id), "model_get", id, 403);
    expect_entry(daemon, key.id, "rotate", NULL, 403);
    assert_int_equal(audit_count(daemon, key.id, "step", id, 403), 1);
    assert_int_equal(audit_count(daemon, key.id, "rotate", NULL, 403), 1);
    assert_int_equal(audit_count(daemon, NULL, NULL, NULL, 401), 0);
    assert_int_equal(audit_count(daemon, key.id, "key_revoke", NULL, 403), 1);
}

static void it_holds_no_token_and_no_value(void **state)
{
    test_daemon *daemon = *state;
    test_credential key = key_create(daemon, "{\"name\": \"alice\"}");
    test_session session = session_create_as(daemon, key.token, OPEN_SESSION);
    test_credential scoped = token_create(&session, key.token, "train");
    const char *secrets[] = {daemon->token, key.token, session.token, scoped.token, "1234.5", "MARKER"};

    session_as(&session, key.token, 200, "PUT", "/weights", "{\"0.bias\": [1234.5, 0, 0]}");
    session_as(&session, key.token, 400, "PUT", "/network", "{\"MARKER\": 1234.5}");
    session_as(&session, scoped.token, 403, "PUT", "/weights", "{\"0.bias\": [1234.5, 0, 0]}");
    session_as(&session, session.token, 200, "GET", "/weights", "");
    /* The slip of giving a token where its id belongs. */
    session_as(&session, key.token, 404, "DELETE", textf("/tokens/%s", scoped.token), "");
    call_as(daemon, daemon->token, 404, "DELETE", textf("/v1/keys/%s", key.token), "");
    expect_entry(daemon, NULL, "weights_get", NULL, 0);
    for (size_t i = 0; i < COUNT_OF(secrets); i++)
        assert_false(reply_holds(admin_get(daemon, "/v1/audit"), secrets[i]));
}

static void pages_join_into_one_chain(void **state)
{
    test_daemon *daemon = *state;
    test_session session = session_create(daemon, OPEN_SESSION);
    int calls[8];

    for (int round = 0; round < 126; round++) {
        for (size_t i = 0; i < COUNT_OF(calls); i++)
            calls[i] = session_begin(&session, "GET", "/weights", "");
        for (size_t i = 0; i < COUNT_OF(calls); i++)
            http_finish(calls[i], 200);
    }
    test_daemon_restart(daemon);
    const http_reply *page = admin_get(daemon, "/v1/audit");
    int64_t head = member_integer(json_object_get(page->json, "head"), "seq");
    assert_int_equal(reply_count(page, "entries"), 1000);
    assert_in_range(head, 126 * COUNT_OF(calls), 1100);
    assert_int_equal(reply_count(admin_get(daemon, "/v1/audit/1001"), "entries"), head - 1000);
    assert_int_equal(reply_count(admin_get(daemon, textf("/v1/audit/%" PRId64, head)), "entries"), 1);
    assert_int_equal(audit_first_break(daemon), 0);

    const char *bad[] = {"x", "1x", "-1"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        call_as(daemon, daemon->token, 400, "GET", textf("/v1/audit/%s", bad[i]), "");
}

static void an_edited_or_removed_entry_breaks_the_chain(void **state)
{
    test_daemon *daemon = *state;
    const char *edits[] = {"UPDATE audit SET time = '2001-01-01T00:00:00Z'",
                           "UPDATE audit SET actor = 'other'",
                           "UPDATE audit SET action = 'info'",
                           "UPDATE audit SET target = 'other'",
                           "UPDATE audit SET status = 403",
                           "UPDATE audit SET hash = upper(hash)",
                           "DELETE FROM audit"};

    for (size_t i = 0; i < COUNT_OF(edits); i++)
        key_create(daemon, "{\"name\": \"alice\"}");
    assert_int_equal(audit_first_break(daemon), 0);
    /* Backwards, so that each edit makes the first break. */
    for (size_t i = 0, seq = COUNT_OF(edits) + 1; i < COUNT_OF(edits); i++, seq--) {
        test_daemon_stop(daemon);
        store_edit(daemon, textf("%s WHERE seq = %zu", edits[i], seq));
        test_daemon_restart(daemon);
        assert_int_equal(audit_first_break(daemon), seq);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(it_tells_who_did_what, NULL),
        DAEMON_TEST(each_token_that_uses_a_worker_is_named, NULL),
        DAEMON_TEST(refusals_are_recorded_but_cannot_flood_it, NULL),
        DAEMON_TEST(it_holds_no_token_and_no_value, NULL),
        DAEMON_TEST(pages_join_into_one_chain, NULL),
        DAEMON_TEST(an_edited_or_removed_entry_breaks_the_chain, NULL),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
