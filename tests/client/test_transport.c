/* What libsealnet puts on the wire, and how it meets a peer that misbehaves, which a real daemon will not do.
 */
#include <stdlib.h>
#include <string.h>

#include "tests/client/peer.h"
#include "tests/client/shell.h"

static void loopback_calls_share_one_direct_connection(void **state)
{
    (void)state;
    static const char large[2 << 20];
    static peer daemon, proxy;
    peer_start(&proxy, (const char *[]){GOOD, GOOD, GOOD, NULL});
    peer_start(&daemon, (const char *[]){GOOD, GOOD, GOOD, NULL});
    setenv("http_proxy", proxy.url, 1);
    setenv("no_proxy", "", 1);
    unsetenv("NO_PROXY");

    assert_int_equal(sealnet_health(daemon.client), SEALNET_OK);
    assert_int_equal(sealnet_call(daemon.client, "POST", "/a/../b", large, sizeof large, NULL, NULL, NULL),
                     SEALNET_OK);
    assert_int_equal(sealnet_info(daemon.client, NULL), SEALNET_OK);
    peer_stop(&daemon);
    peer_stop(&proxy);
    unsetenv("http_proxy");

    assert_int_equal(daemon.connections, 1);
    assert_int_equal(proxy.connections, 0);
    assert_contains(daemon.heads, "POST /a/../b HTTP/1.1\r\n");
    assert_contains(daemon.heads, "Authorization: Bearer secret\r\n");
    assert_null(strstr(daemon.heads, "Expect"));
}

static void a_post_is_never_sent_twice(void **state)
{
    (void)state;
    static peer daemon;
    sealnet_session *session;
    peer_start(&daemon, (const char *[]){GOOD, HANG_UP, GOOD, NULL});
    assert_int_equal(sealnet_health(daemon.client), SEALNET_OK);
    assert_int_equal(sealnet_session_attach(daemon.client, "abc", &session), SEALNET_OK);
    assert_int_equal(sealnet_update(session, NULL, NULL), SEALNET_TRANSPORT);
    sealnet_session_free(session);
    peer_stop(&daemon);
    assert_int_equal(daemon.requests, 2);
}

static void strange_replies_become_errors(void **state)
{
    (void)state;
    static peer daemon;
    sealnet_session *session;
    peer_start(&daemon, (const char *[]){REPLY("200 OK", SEALNET_JSON, "{,"),
                                         REPLY("200 OK", SEALNET_SAFETENSORS, "xx"),
                                         REPLY("502 Bad Gateway", "text/html", "<>"), GOOD, NULL});
    assert_int_equal(sealnet_info(daemon.client, NULL), SEALNET_BAD_REPLY);
    assert_int_equal(sealnet_info(daemon.client, NULL), SEALNET_BAD_REPLY);
    assert_int_equal(sealnet_info(daemon.client, NULL), 502);
    assert_contains(sealnet_error_message(daemon.client), "HTTP status 502");
    assert_int_equal(sealnet_session_create(daemon.client, NULL, &session, NULL), SEALNET_BAD_REPLY);
    assert_null(session);

    assert_int_equal(sealnet_client_set(daemon.client, SEALNET_OPT_TIMEOUT_MS, "50"), SEALNET_OK);
    assert_int_equal(sealnet_info(daemon.client, NULL), SEALNET_TRANSPORT);
    assert_string_equal(sealnet_error_code(daemon.client), "timeout");
    peer_stop(&daemon);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loopback_calls_share_one_direct_connection),
        cmocka_unit_test(a_post_is_never_sent_twice),
        cmocka_unit_test(strange_replies_become_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
