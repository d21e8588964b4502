/* Routes, tokens, limits and the ways that a body can arrive. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/codec.h"
#include "server/common/protocol.h"
#include "tests/daemon/http.h"
#include "tests/daemon/operating.h"

static void unknown_routes_and_methods(void **state)
{
    const test_daemon *daemon = *state;
    test_session session = session_classifier(daemon, 2, 3, 4);
    const char *unknown[] = {"/", "/v1", "/v1/sessions/", "/v1/sessions/none", "/v1%2Finfo", "/v1/info%00x"};

    for (size_t i = 0; i < COUNT_OF(unknown); i++)
        http_expect(daemon, 404, (http_request){.method = "GET", .path = unknown[i], .token = daemon->token});
    session_expect(&session, 404, "GET", "/nothing", "");
    assert_non_null(strstr(session_expect(&session, 405, "POST", "/model", "")->head, "Allow: GET, PUT\r\n"));
    assert_string_equal(reply_text(session_expect(&session, 400, "DELETE", "", "{\"force\": 1}"), "field"),
                        "force");
}

/* A path of the table, with `value` for the first name in braces that it may have. */
static const char *filled(const char *path, const char *value)
{
    const char *end = strchr(path, '}');

    return end ? textf("%.*s%s%s", (int)strcspn(path, "{"), path, value, end + 1) : path;
}

/* The request that follows on the connection shows that the reply to HEAD had no body. */
static const char *ask_head(int fd, const char *path, const char *token)
{
    static char head[2048];

    memset(head, 0, sizeof head);
    http_write_head(fd, &(http_request){.method = "HEAD", .path = path, .token = token});
    for (size_t size = 0; !strstr(head, "\r\n\r\n"); size++)
        assert_true(size < sizeof head - 1 && read(fd, head + size, 1) == 1);
    http_write_head(fd, &(http_request){.method = "GET", .path = "/healthz"});
    assert_int_equal(http_read(fd)->status, 200);
    return head;
}

static void only_probes_answer_head(void **state)
{
    const test_daemon *daemon = *state;
    const test_session session = session_classifier(daemon, 2, 3, 4);
    const char *probes[] = {"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"};
    int fd = http_connect(daemon);

    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        const size_t size =
            http_expect(daemon, 200, (http_request){.method = "GET", .path = probes[i]})->body.size;
        const char *head = ask_head(fd, probes[i], NULL);
        assert_non_null(strstr(head, "HTTP/1.1 200 "));
        assert_non_null(strstr(head, textf("Content-Length: %zu\r\n", size)));
        assert_non_null(
            strstr(http_expect(daemon, 405, (http_request){.method = "POST", .path = probes[i]})->head,
                   "Allow: GET, HEAD\r\n"));
    }
    assert_non_null(
        strstr(ask_head(fd, textf("%s/model", session.path), daemon->token), "Allow: GET, PUT\r\n"));
    close(fd);
}

/* Walks the table of commands, so that a new route is covered by being there. */
static void every_route_checks_its_caller(void **state)
{
    const test_daemon *daemon = *state;
    test_session session = session_classifier(daemon, 2, 3, 4), other = session_classifier(daemon, 2, 3, 4);

    for (sn_command command = 0; command < SN_CMD_COUNT; command++) {
        const sn_command_info *info = sn_command_describe(command);
        http_request request = {.method = info->method, .path = filled(info->path, "1")};

        if (sn_command_has_session(command)) {
            request.path = filled(filled(info->path, session_id(&session)), "1");
            request.token = other.token;
            http_expect(daemon, 404, request);
        }
        request.token = NULL;
        http_expect(daemon, info->roles & SN_ROLE_STRANGER ? 200 : 401, request);
        request.token = "sn_0000000000000000000000000000000000000000000000000000000000000000";
        http_expect(daemon, info->roles & SN_ROLE_STRANGER ? 200 : 401, request);
        request.token = session.token;
        if (!(info->roles & SN_ROLE_SESSION))
            http_expect(daemon, 403, request);
    }
}

static void deletion_ends_a_cached_token_and_a_call_under_way(void **state)
{
    test_session session = session_classifier(*state, 2, 3, 4);
    http_request step = session_request(&session, "POST", "/step", sn_text_bytes(ONE_ROW));

    step.token = session.token;
    http_expect(*state, 200, step);
    int slow = http_connect(*state);
    step.headers = "Expect: 100-continue\r\n";
    http_write_head(slow, &step);
    assert_int_equal(http_read(slow)->status, 100);

    session_expect(&session, 200, "DELETE", "", "");
    http_write(slow, step.body);
    http_finish(slow, 401);
    http_expect(*state, 401, (http_request){.method = "GET", .path = session.path, .token = session.token});
    session_expect(&session, 404, "GET", "", "");
}

static void bodies_past_the_limit(void **state)
{
    const test_daemon *daemon = *state;
    size_t size = 16 * SN_MAX_CONTROL_BODY;
    uint8_t *spaces = memset(check_alloc(size, 1), ' ', size);
    http_request request = {"POST", "/v1/sessions", daemon->token, NULL, {spaces, size}};

    /* Refused on the headers alone; and a caller who sends it all still gets to read why. */
    int fd = http_connect(daemon);
    http_write_head(fd, &request);
    http_finish(fd, 413);
    http_expect(daemon, 413, request);

    request.headers = CHUNKED;
    http_write_head(fd = http_connect(daemon), &request);
    http_write_chunk(fd, (sn_bytes){spaces, SN_MAX_CONTROL_BODY + 1});
    http_write_chunk(fd, (sn_bytes){0});
    http_finish(fd, 413);

    spaces[0] = '{', spaces[1] = '}';
    http_expect(daemon, 201,
                (http_request){"POST", "/v1/sessions", daemon->token, NULL, {spaces, SN_MAX_CONTROL_BODY}});
    free(spaces);
}

/* A network that returns its input, so that a reply shows exactly what its worker received. */
static test_session echo_session(const test_daemon *daemon, size_t features)
{
    char json[256];

    snprintf(json, sizeof json,
             "{\"policy\": \"open\", \"network\": {\"input\": [%zu], \"batch\": 1},"
             " \"layers\": [{\"type\": \"dropout\"}]}",
             features);
    test_session session = session_create(daemon, json);
    session_expect(&session, 200, "GET", "", "");
    return session;
}

typedef struct {
    float *values;
    size_t count;
    sn_buffer body;
    int fd;
} echo_call;

static echo_call echo_begin(const test_session *session, size_t count, bool chunked, test_rng *rng)
{
    echo_call call = {
        .values = check_alloc(count, sizeof(float)), .count = count, .fd = http_connect(session->daemon)};

    rng_floats(rng, call.values, count, -1, 1);
    call.body = binary_input(call.values, 1, count);
    http_request request = session_request(session, "POST", "/predict", sn_buffer_bytes(&call.body));
    request.headers = chunked ? BINARY CHUNKED "Accept: text/html, " SN_MEDIA_SAFETENSORS ";q=0.9\r\n"
                              : BINARY "Accept: " SN_MEDIA_SAFETENSORS "\r\n";
    http_write_head(call.fd, &request);
    return call;
}

static void echo_finish(echo_call *call)
{
    const http_reply *reply = http_finish(call->fd, 200);
    sn_body body = {0};
    sn_error error;

    assert_int_equal(sn_body_decode_safetensors(&body, sn_buffer_bytes(&reply->body),
                                                &(sn_schema){.any_binary = true}, &error),
                     SN_OK);
    const sn_tensor *scores = sn_body_find(&body, "scores");
    if (!scores || scores->count != call->count)
        check_fail("the reply lacks its scores");
    assert_true(memcmp(scores->data, call->values, call->count * sizeof(float)) == 0);
    sn_body_clear(&body);
    sn_buffer_free(&call->body);
    free(call->values);
}

/* The sizes put request and reply in a packet, in a slot, at a slot's end, and in files of their own. */
static void bodies_of_every_size_arrive_whole(void **state)
{
    const size_t slot = SN_SLOT_SIZE / sizeof(float), counts[] = {1, 5000, slot / 2, slot - 24, slot + 1};
    test_rng rng = {1};

    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        test_session session = echo_session(*state, counts[i]);
        echo_call call = echo_begin(&session, counts[i], false, &rng);
        http_write(call.fd, sn_buffer_bytes(&call.body));
        echo_finish(&call);

        call = echo_begin(&session, counts[i], true, &rng);
        sn_reader rest = sn_reader_of(sn_buffer_bytes(&call.body));
        for (sn_bytes piece; rest.left > 0; http_write_chunk(call.fd, piece))
            assert_true(sn_take(&rest, rng_int(&rng, 1, (int)rest.left), &piece));
        http_write_chunk(call.fd, (sn_bytes){0});
        echo_finish(&call);
        session_expect(&session, 200, "DELETE", "", "");
    }
}

/* More senders stall than there are slots. The last of them outlasts the worker whose slot it holds. */
static void slow_senders_hold_up_no_one(void **state)
{
    enum { COUNT = 3000, HALF = COUNT * 2 };
    test_session session = echo_session(*state, COUNT);
    echo_call calls[SN_SLOT_COUNT + 2];
    test_rng rng = {2};

    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        calls[i] = echo_begin(&session, COUNT, false, &rng);
        http_write(calls[i].fd, (sn_bytes){calls[i].body.data, HALF});
    }
    sn_buffer model = session_save(&session);
    for (size_t i = COUNT_OF(calls); i-- > 0;) {
        if (i == 0)
            session_load(&session, 200, sn_buffer_bytes(&model));
        http_write(calls[i].fd, (sn_bytes){calls[i].body.data + HALF, calls[i].body.size - HALF});
        echo_finish(&calls[i]);
    }
    sn_buffer_free(&model);
}

static void calls_to_one_session_are_served_in_turn(void **state)
{
    enum { CALLERS = 24 };
    test_session sessions[2] = {session_classifier(*state, 2, 3, 4), session_classifier(*state, 2, 3, 4)};
    bool seen[2][CALLERS + 1] = {{false}};
    int fds[2 * CALLERS];

    for (int i = 0; i < 2 * CALLERS; i++) {
        http_request request = session_request(&sessions[i % 2], "POST", "/step", sn_text_bytes(ONE_ROW));
        request.token = i % 3 ? request.token : sessions[i % 2].token;
        fds[i] = http_begin(*state, &request);
    }
    for (int i = 0; i < 2 * CALLERS; i++) {
        int64_t step = reply_integer(http_finish(fds[i], 200), "step");
        assert_in_range(step, 1, CALLERS);
        assert_false(seen[i % 2][step]);
        seen[i % 2][step] = true;
    }
}

static void a_connection_outlasts_a_refusal(void **state)
{
    test_session session = session_classifier(*state, 2, 3, 4);
    const struct {
        const char *route, *body;
        int status;
    } calls[] = {{"/nothing", "", 404}, {"/step", "{", 400}, {"/step", ONE_ROW, 200}};
    int fd = http_connect(*state);

    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        http_request request =
            session_request(&session, "POST", calls[i].route, sn_text_bytes(calls[i].body));
        http_write_head(fd, &request);
        http_write(fd, request.body);
        assert_int_equal(http_read(fd)->status, calls[i].status);
    }
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unknown_routes_and_methods),
        cmocka_unit_test(only_probes_answer_head),
        cmocka_unit_test(every_route_checks_its_caller),
        cmocka_unit_test(deletion_ends_a_cached_token_and_a_call_under_way),
        cmocka_unit_test(bodies_past_the_limit),
        cmocka_unit_test(bodies_of_every_size_arrive_whole),
        cmocka_unit_test(slow_senders_hold_up_no_one),
        cmocka_unit_test(calls_to_one_session_are_served_in_turn),
        cmocka_unit_test(a_connection_outlasts_a_refusal),
    };
    return cmocka_run_group_tests(tests, test_daemon_setup, test_daemon_teardown);
}
