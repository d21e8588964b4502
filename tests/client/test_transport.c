/* What libsealnet puts on the wire, and how it meets a peer that misbehaves, which a real daemon will not do.
 */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/lib/sealnet.h"
#include "tests/client/shell.h"

#define REPLY(status, type, body)                                                                            \
    "HTTP/1.1 " status "\r\nContent-Type: " type "\r\nContent-Length: 2\r\n\r\n" body
#define GOOD REPLY("200 OK", SEALNET_JSON, "{}")
#define HANG_UP ""

/* Gives each request the next reply of its script; past the script's end, it says nothing. */
typedef struct {
    const char *const *script;
    int listener, connections, requests;
    char url[64], heads[8192];
    pthread_t thread;
    sealnet_client *client;
} peer;

static bool read_request(peer *self, FILE *stream)
{
    char line[512];
    long length = 0;
    do {
        if (!fgets(line, sizeof line, stream))
            return false;
        strncat(self->heads, line, sizeof self->heads - strlen(self->heads) - 1);
        if (strncmp(line, "Content-Length:", 15) == 0)
            length = strtol(line + 15, NULL, 10);
    } while (strcmp(line, "\r\n") != 0);
    while (length > 0 && getc(stream) != EOF)
        length--;
    self->requests++;
    return true;
}

static void *serve(void *context)
{
    peer *self = context;
    for (int connection; (connection = accept(self->listener, NULL, NULL)) >= 0;) {
        FILE *stream = fdopen(connection, "r");
        self->connections++;
        while (read_request(self, stream)) {
            const char *reply = *self->script ? *self->script++ : NULL;
            if (reply && send(connection, reply, strlen(reply), MSG_NOSIGNAL) <= 0)
                break;
        }
        fclose(stream);
    }
    return NULL;
}

static void peer_start(peer *self, const char *const *script)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    *self =
        (peer){.script = script, .listener = socket(AF_INET, SOCK_STREAM, 0), .client = sealnet_client_new()};
    assert_int_equal(bind(self->listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(self->listener, 1), 0);
    assert_int_equal(getsockname(self->listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}),
                     0);
    snprintf(self->url, sizeof self->url, "http://127.0.0.1:%d", ntohs(address.sin_port));
    assert_int_equal(sealnet_client_set(self->client, SEALNET_OPT_URL, self->url), SEALNET_OK);
    assert_int_equal(sealnet_client_set(self->client, SEALNET_OPT_TOKEN, "secret\r\n"), SEALNET_OK);
    assert_int_equal(pthread_create(&self->thread, NULL, serve, self), 0);
}

static void peer_stop(peer *self)
{
    sealnet_client_free(self->client);
    shutdown(self->listener, SHUT_RDWR);
    pthread_join(self->thread, NULL);
    close(self->listener);
}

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
