/* API keys, their quotas, and sessions' tokens. */
#include <time.h>
#include <unistd.h>

#include "proto/command.h"
#include "tests/daemon/operating.h"

#define ALICE "{\"name\": \"alice\"}"
#define BOB "{\"name\": \"bob\"}"

static const char *quota_of(const char *members)
{
    return textf("{\"name\": \"limited\", \"quota\": {%s}}", members);
}

static void revoke_key(const test_daemon *daemon, int status, const char *id)
{
    call_as(daemon, daemon->token, status, "DELETE", textf("/v1/keys/%s", id), "");
}

static void keys_are_listed_without_their_tokens(void **state)
{
    test_daemon *daemon = *state;
    test_credential alice = key_create(daemon, ALICE);
    test_credential limited =
        key_create(daemon, quota_of("\"sessions\": 3, \"memory\": 5000000000, \"rate\": 900"));
    test_session session = session_create_as(daemon, limited.token, OPEN_SESSION);

    for (int run = 0; run < 2; run++, crash_and_restart(daemon)) {
        const http_reply *list = admin_get(daemon, "/v1/keys");
        const json_t *item = reply_item(list, "keys", limited.id), *quota = json_object_get(item, "quota");
        assert_int_equal(reply_count(list, "keys"), 2);
        assert_string_equal(member_text(reply_item(list, "keys", alice.id), "name"), "alice");
        assert_int_equal(member_integer(reply_item(list, "keys", alice.id), "sessions"), 0);
        assert_int_equal(member_integer(item, "sessions"), 1);
        assert_int_equal(strlen(member_text(item, "created")), strlen("2000-01-01T00:00:00Z"));
        assert_int_equal(member_integer(quota, "sessions"), 3);
        assert_int_equal(member_integer(quota, "memory"), 5000000000);
        assert_int_equal(member_integer(quota, "rate"), 900);
        assert_false(reply_holds(list, alice.token) || reply_holds(list, limited.token));

        assert_int_equal(reply_count(admin_get(daemon, "/v1/sessions"), "sessions"), 0);
        assert_int_equal(
            reply_count(call_as(daemon, alice.token, 200, "GET", "/v1/sessions", ""), "sessions"), 0);
        list = call_as(daemon, limited.token, 200, "GET", "/v1/sessions", "");
        assert_non_null(reply_item(list, "sessions", session_id(&session)));
    }
}

static void odd_names_stay_text(void **state)
{
    test_daemon *daemon = *state;
    const char *names[] = {"'); DROP TABLE keys; --",
                           "a\r\nforged: line",
                           "%s%n",
                           "\"\\",
                           "007",
                           "admin",
                           "admin",
                           " ",
                           "../keys",
                           "Zoë 鍵 🔑",
                           "\x1b[2J"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        json_t *request = json_pack("{ss}", "name", names[i]);
        char json[128] = "";
        json_dumpb(request, json, sizeof json - 1, 0);
        json_decref(request);
        test_credential key = key_create(daemon, json);
        assert_string_equal(member_text(reply_item(admin_get(daemon, "/v1/keys"), "keys", key.id), "name"),
                            names[i]);
        call_as(daemon, key.token, 403, "GET", "/v1/keys", "");
    }
    test_daemon_restart(daemon);
    assert_int_equal(reply_count(admin_get(daemon, "/v1/keys"), "keys"), COUNT_OF(names));
    shell_expect(daemon, "grep ^forged \"$T/daemon.log\"", 1, "");
}

static void expect_field(const http_reply *reply, const char *field)
{
    assert_string_equal(reply_text(reply, "field"), field);
}

static void bad_fields_are_named_and_change_nothing(void **state)
{
    test_daemon *daemon = *state;
    test_session session = session_create(daemon, OPEN_SESSION);
    const char *keys[][2] = {{"{}", "name"},
                             {"{\"name\": \"\"}", "name"},
                             {"{\"name\": 7}", "name"},
                             {"{\"name\": \"a\", \"role\": \"admin\"}", "role"},
                             {"{\"name\": \"a\", \"quota\": 3}", "quota"}};
    const char *quotas[] = {"sessions", "memory", "rate"}, *figures[] = {"-1", "0", "1.5", "\"2\"", "1e30"};
    const char *tokens[][2] = {{"{}", "scope"},
                               {"{\"scope\": \"session\"}", "scope"},
                               {"{\"scope\": \"admin\"}", "scope"},
                               {"{\"scope\": 1}", "scope"},
                               {"{\"scope\": \"train\", \"ttl\": 1}", "ttl"}};

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        expect_field(call_as(daemon, daemon->token, 400, "POST", "/v1/keys", keys[i][0]), keys[i][1]);
    for (size_t i = 0; i < COUNT_OF(quotas); i++)
        for (size_t j = 0; j < COUNT_OF(figures); j++) {
            const char *json = quota_of(textf("\"%s\": %s", quotas[i], figures[j]));
            expect_field(call_as(daemon, daemon->token, 400, "POST", "/v1/keys", json),
                         textf("quota.%s", quotas[i]));
        }
    expect_field(call_as(daemon, daemon->token, 400, "POST", "/v1/keys", quota_of("\"rows\": 1")),
                 "quota.rows");
    expect_field(call_as(daemon, daemon->token, 400, "POST", "/v1/keys", textf("{\"name\": \"%0201d\"}", 0)),
                 "name");
    call_as(daemon, daemon->token, 400, "POST", "/v1/keys", "{\"name\": \"a\\u0000b\"}");
    assert_int_equal(reply_count(admin_get(daemon, "/v1/keys"), "keys"), 0);
    key_create(daemon, textf("{\"name\": \"%0200d\"}", 0));

    for (size_t i = 0; i < COUNT_OF(tokens); i++)
        expect_field(session_expect(&session, 400, "POST", "/tokens", tokens[i][0]), tokens[i][1]);
    assert_int_equal(reply_count(session_expect(&session, 200, "GET", "/tokens", ""), "tokens"), 1);
    expect_field(session_expect(&session, 400, "POST", "/checkpoint", "{\"sync\": true}"), "sync");
    expect_field(call_as(daemon, daemon->token, 400, "POST", "/v1/rotate", "{\"drop\": true}"), "drop");
}

static int predict_on(int fd, const test_session *session, const char *token)
{
    http_request request = session_request(session, "POST", "/predict", sn_text_bytes(ONE_INPUT));

    request.token = token;
    http_write_head(fd, &request);
    http_write(fd, request.body);
    return http_read(fd)->status;
}

static int open_used_connection(const test_session *session, const char *token)
{
    int fd = http_connect(session->daemon);

    assert_int_equal(predict_on(fd, session, token), 200);
    assert_int_equal(predict_on(fd, session, token), 200);
    return fd;
}

static void a_revoked_key_ends_at_once_with_all_that_it_made(void **state)
{
    test_daemon *daemon = *state;
    test_credential alice = key_create(daemon, ALICE), bob = key_create(daemon, BOB);
    test_session hers = session_create_as(daemon, alice.token, OPEN_SESSION);
    test_session his = session_create_as(daemon, bob.token, OPEN_SESSION);
    test_credential scoped = token_create(&hers, alice.token, "predict");
    const char *tokens[] = {alice.token, hers.token, scoped.token};
    int connections[COUNT_OF(tokens)];

    for (size_t i = 0; i < COUNT_OF(tokens); i++)
        connections[i] = open_used_connection(&hers, tokens[i]);
    revoke_key(daemon, 200, alice.id);
    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        assert_int_equal(predict_on(connections[i], &hers, tokens[i]), 401);
        close(connections[i]);
    }
    assert_int_equal(access(checkpoint_path(&hers), F_OK), -1);
    revoke_key(daemon, 404, alice.id);
    revoke_key(daemon, 404, "admin");
    kill_only_child(daemon, "sealnet-worker"); /* his: hers is gone */

    crash_and_restart(daemon);
    for (size_t i = 0; i < COUNT_OF(tokens); i++)
        call_as(daemon, tokens[i], 401, "GET", "/v1/info", "");
    session_as(&his, his.token, 200, "POST", "/step", ONE_ROW);
    assert_int_equal(reply_count(admin_get(daemon, "/v1/keys"), "keys"), 1);
}

static void a_revoked_token_ends_at_once_and_alone(void **state)
{
    test_daemon *daemon = *state;
    test_session session = session_create(daemon, OPEN_SESSION), other = session_create(daemon, OPEN_SESSION);
    test_credential doomed = token_create(&session, daemon->token, "predict");
    test_credential kept = token_create(&session, daemon->token, "predict");
    int fd = open_used_connection(&session, doomed.token);

    session_expect(&other, 404, "DELETE", textf("/tokens/%s", doomed.id), "");
    assert_int_equal(predict_on(fd, &session, doomed.token), 200);
    session_expect(&session, 200, "DELETE", textf("/tokens/%s", doomed.id), "");
    assert_int_equal(predict_on(fd, &session, doomed.token), 401);
    close(fd);
    session_expect(&session, 404, "DELETE", textf("/tokens/%s", doomed.id), "");

    crash_and_restart(daemon);
    session_as(&session, doomed.token, 401, "POST", "/predict", ONE_INPUT);
    const http_reply *list = session_expect(&session, 200, "GET", "/tokens", "");
    const json_t *own = json_array_get(json_object_get(list->json, "tokens"), 0);
    assert_int_equal(reply_count(list, "tokens"), 2);
    assert_string_equal(member_text(reply_item(list, "tokens", kept.id), "scope"), "predict");
    assert_string_equal(member_text(own, "scope"), "session");
    assert_false(reply_holds(list, kept.token) || reply_holds(list, session.token));

    session_expect(&session, 200, "DELETE", textf("/tokens/%s", member_text(own, "id")), "");
    session_as(&session, session.token, 401, "GET", "", "");
    session_as(&session, kept.token, 200, "POST", "/predict", ONE_INPUT);
    session_expect(&session, 200, "DELETE", "", "");
    call_as(daemon, kept.token, 401, "GET", "/v1/info", "");
}

static void a_session_has_at_most_256_tokens(void **state)
{
    test_daemon *daemon = *state;
    test_session session = session_create(daemon, OPEN_SESSION);
    test_credential last;

    for (int count = 1; count < 256; count++)
        last = token_create(&session, daemon->token, "train");
    session_expect(&session, 429, "POST", "/tokens", "{\"scope\": \"train\"}");
    session_expect(&session, 200, "DELETE", textf("/tokens/%s", last.id), "");
    token_create(&session, daemon->token, "train");
}

/* The command's path, for this session and an item that does not exist. */
static const char *path_of(sn_command command, const test_session *session)
{
    const char *path = sn_command_describe(command)->path;

    if (sn_command_has_session(command))
        path = textf("%.*s%s%s", (int)strcspn(path, "{"), path, session_id(session), strchr(path, '}') + 1);
    return strchr(path, '{') ? textf("%.*s999999%s", (int)strcspn(path, "{"), path, strchr(path, '}') + 1)
                             : path;
}

static const http_reply *try_command(sn_command command, const test_session *session, const char *token)
{
    http_request request = {
        .method = sn_command_describe(command)->method, .path = path_of(command, session), .token = token};

    return reply_of(http_begin(session->daemon, &request));
}

static void anothers_session_looks_like_none_on_every_route(void **state)
{
    test_daemon *daemon = *state;
    test_credential alice = key_create(daemon, ALICE), bob = key_create(daemon, BOB);
    test_session hers = session_create_as(daemon, alice.token, OPEN_SESSION), none = hers;
    test_session sibling = session_create_as(daemon, alice.token, OPEN_SESSION);
    test_credential scoped = token_create(&sibling, alice.token, "train");
    const char *outsiders[] = {bob.token, daemon->token, sibling.token, scoped.token};

    memset(strrchr(none.path, '/') + 1, '0', strlen(session_id(&none)));
    session_as(&hers, alice.token, 200, "POST", "/step", ONE_ROW);
    session_as(&sibling, sibling.token, 200, "POST", "/step", ONE_ROW);
    for (sn_command command = 0; command < SN_CMD_COUNT; command++)
        for (size_t i = 0; sn_command_has_session(command) && i < COUNT_OF(outsiders); i++) {
            const http_reply *reply = try_command(command, &none, outsiders[i]);
            const char *absent = textf("%d %s", reply->status, reply_text(reply, "error"));
            reply = try_command(command, &hers, outsiders[i]);
            assert_string_equal(textf("%d %s", reply->status, reply_text(reply, "error")), absent);
            assert_true(reply->status == 404 || (i >= 2 && reply->status == 403));
        }
    assert_int_equal(reply_integer(session_as(&hers, alice.token, 200, "GET", "", ""), "step"), 1);
}

/* Spelled out, not read from the table's roles, so that a slip there fails here. */
#define ANYONE_MAY " health ready kserve_live kserve_ready "
#define KSERVE_MAY                                                                                           \
    "kserve_server kserve_model kserve_version kserve_model_ready kserve_version_ready kserve_infer "        \
    "kserve_version_infer "
#define PREDICT_MAY ANYONE_MAY KSERVE_MAY "info openapi describe plan forward predict evaluate "
#define TRAIN_MAY                                                                                            \
    PREDICT_MAY "workspace truth output backward input_grad update loss step checkpoint "                    \
                "privacy "
#define SESSION_MAY TRAIN_MAY "weights_get model_get quantize "
#define KEY_MAY                                                                                              \
    SESSION_MAY "list create delete network layer layers_put weights_put model_put token_create token_list " \
                "token_revoke dataset_create dataset_list dataset_show dataset_delete dataset_append "       \
                "dataset_close dataset_readers dataset_jobs "                                                \
                "job_create job_list job_show job_cancel "

static void expect_reach(const test_session *session, const char *token, const char *allowed, int refusal)
{
    for (sn_command command = 0; command < SN_CMD_COUNT; command++) {
        const char *name = sn_command_describe(command)->name;
        bool may = strstr(allowed, textf(" %s ", name)) != NULL;
        if (may && command == SN_CMD_DELETE)
            continue;
        int status = try_command(command, session, token)->status;
        if (may ? status == 401 || status == 403 || status >= 500 : status != refusal)
            check_fail("%s gave %d to a caller who may call:%s", name, status, allowed);
    }
}

static void each_token_reaches_just_its_routes(void **state)
{
    test_daemon *daemon = *state;
    test_credential key = key_create(daemon, ALICE);
    test_session session = session_create_as(daemon, key.token, OPEN_SESSION);
    test_credential predict = token_create(&session, key.token, "predict");
    test_credential train = token_create(&session, key.token, "train");

    for (int run = 0; run < 2; run++, test_daemon_restart(daemon)) {
        expect_reach(&session, key.token, KEY_MAY, 403);
        expect_reach(&session, session.token, SESSION_MAY, 403);
        expect_reach(&session, train.token, TRAIN_MAY, 403);
        expect_reach(&session, predict.token, PREDICT_MAY, 403);
        expect_reach(&session, predict.id, ANYONE_MAY, 401);
        session_as(&session, predict.token, 403, "POST", "/forward",
                   "{\"input\": [[1, 2]], \"labels\": [0], \"train\": true}");
        session_as(&session, predict.token, 200, "POST", "/predict", ONE_INPUT);
        session_as(&session, train.token, 200, "POST", "/step", ONE_ROW);
    }
}

static void tokens_are_stored_only_hashed(void **state)
{
    test_daemon *daemon = *state;
    test_credential key = key_create(daemon, ALICE);
    test_session session = session_create_as(daemon, key.token, OPEN_SESSION);
    test_credential scoped = token_create(&session, key.token, "train");
    const char *tokens[] = {key.token, session.token, scoped.token};

    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        session_as(&session, tokens[i], 200, "POST", "/step", ONE_ROW);
        call_as(daemon, tokens[i], 403, "GET", "/v1/audit", "");
    }
    test_daemon_crash(daemon);
    assert_true(daemon_files_hold(daemon, sn_text_bytes(scoped.id)));
    for (size_t i = 0; i < COUNT_OF(tokens); i++)
        assert_false(daemon_files_hold(daemon, sn_text_bytes(tokens[i] + strlen(tokens[i]) - 16)));
}

static void the_session_quota_holds_against_a_rush(void **state)
{
    test_daemon *daemon = *state;
    test_credential key = key_create(daemon, quota_of("\"sessions\": 3"));
    http_request create = {"POST", "/v1/sessions", key.token, NULL, sn_text_bytes(OPEN_SESSION)};
    test_session first = session_create_as(daemon, key.token, OPEN_SESSION);
    int calls[8], made = 1;

    call_as(daemon, key.token, 400, "POST", "/v1/sessions", "{\"layers\": 1}");
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        calls[i] = http_begin(daemon, &create);
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        int status = reply_of(calls[i])->status;
        assert_true(status == 201 || status == 429);
        made += status == 201;
    }
    assert_int_equal(made, 3);
    shell_expect(daemon, "test $(ls \"$S/checkpoints\" | wc -l) = 3", 0, "");

    test_daemon_restart(daemon);
    assert_non_null(strstr(http_expect(daemon, 429, create)->head, "Retry-After: "));
    session_create(daemon, OPEN_SESSION);
    session_as(&first, key.token, 200, "DELETE", "", "");
    http_expect(daemon, 201, create);
}

static void the_memory_quota_binds_building_and_loading(void **state)
{
    test_daemon *daemon = *state;
    test_credential key = key_create(daemon, quota_of("\"memory\": 500000"));
    test_session large = session_create(daemon, LARGE_SESSION);
    test_session small =
        session_create_as(daemon, key.token, "{\"network\": {\"input\": [1000], \"batch\": 1}}");
    sn_buffer file = session_save(&large);

    for (int run = 0; run < 2; run++, test_daemon_restart(daemon)) {
        call_as(daemon, key.token, 413, "POST", "/v1/sessions", LARGE_SESSION);
        session_as(&small, key.token, 413, "POST", "/layers", "{\"type\": \"dense\", \"outputs\": 1000}");
        http_expect(
            daemon, 413,
            (http_request){"PUT", textf("%s/model", small.path), key.token, NULL, sn_buffer_bytes(&file)});
    }
    session_as(&small, key.token, 201, "POST", "/layers", "{\"type\": \"dense\", \"outputs\": 2}");
    sn_buffer_free(&file);
}

static void a_quota_cannot_raise_the_daemons_limit(void **state)
{
    test_credential key = key_create(*state, quota_of("\"memory\": 5000000000"));

    call_as(*state, key.token, 413, "POST", "/v1/sessions", LARGE_SESSION);
}

static void the_rate_is_shared_by_a_keys_tokens(void **state)
{
    enum { RATE = 2, CALLS = 40 };
    test_daemon *daemon = *state;
    test_credential key = key_create(daemon, quota_of(textf("\"rate\": %d", RATE))),
                    bob = key_create(daemon, BOB);
    test_session session = session_create_as(daemon, key.token, OPEN_SESSION);

    test_daemon_restart(daemon);
    time_t start = time(NULL);
    int served = 0;
    for (int i = 0; i < CALLS; i++) {
        const http_reply *reply = try_command(i % 2 ? SN_CMD_INFO : SN_CMD_DESCRIBE, &session,
                                              i % 4 < 2 ? key.token : session.token);
        served += reply->status == 200;
        assert_true(reply->status == 200 || (reply->status == 429 && strstr(reply->head, "Retry-After: ")));
        call_as(daemon, bob.token, 200, "GET", "/v1/info", "");
    }
    assert_in_range(served, 1, RATE * (time(NULL) - start + 2));
    for (int round = 0; try_command(SN_CMD_DESCRIBE, &session, session.token)->status != 200; round++)
        keep_waiting(round);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(keys_are_listed_without_their_tokens, NULL),
        DAEMON_TEST(odd_names_stay_text, NULL),
        DAEMON_TEST(bad_fields_are_named_and_change_nothing, NULL),
        DAEMON_TEST(a_revoked_key_ends_at_once_with_all_that_it_made, NULL),
        DAEMON_TEST(a_revoked_token_ends_at_once_and_alone, NULL),
        DAEMON_TEST(a_session_has_at_most_256_tokens, NULL),
        DAEMON_TEST(anothers_session_looks_like_none_on_every_route, NULL),
        DAEMON_TEST(each_token_reaches_just_its_routes, NULL),
        DAEMON_TEST(tokens_are_stored_only_hashed, NULL),
        DAEMON_TEST(the_session_quota_holds_against_a_rush, NULL),
        DAEMON_TEST(the_memory_quota_binds_building_and_loading, NULL),
        DAEMON_TEST(a_quota_cannot_raise_the_daemons_limit, "--session-memory=500K"),
        DAEMON_TEST(the_rate_is_shared_by_a_keys_tokens, NULL),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
