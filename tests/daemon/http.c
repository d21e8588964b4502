#include "tests/daemon/http.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/codec.h"

enum { PATIENCE_SECONDS = 30 };

int http_connect(const test_daemon *daemon)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(strtol(strrchr(daemon->url, ':') + 1, NULL, 10)),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience), 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

void http_write(int fd, sn_bytes bytes)
{
    if (bytes.size > 0)
        assert_int_equal(send(fd, bytes.data, bytes.size, MSG_NOSIGNAL), bytes.size);
}

void http_write_head(int fd, const http_request *request)
{
    const char *headers = request->headers ? request->headers : "";
    char head[2048];
    int size = snprintf(head, sizeof head, "%s %s HTTP/1.1\r\nHost: localhost\r\n%s", request->method,
                        request->path, headers);

    if (request->token)
        size += snprintf(head + size, sizeof head - size, "Authorization: Bearer %s\r\n", request->token);
    if (!strstr(headers, CHUNKED))
        size += snprintf(head + size, sizeof head - size, "Content-Length: %zu\r\n", request->body.size);
    snprintf(head + size, sizeof head - size, "\r\n");
    http_write(fd, sn_text_bytes(head));
}

void http_write_chunk(int fd, sn_bytes bytes)
{
    char size[32];

    snprintf(size, sizeof size, "%zx\r\n", bytes.size);
    http_write(fd, sn_text_bytes(size));
    http_write(fd, bytes);
    http_write(fd, sn_text_bytes("\r\n"));
}

int http_begin(const test_daemon *daemon, const http_request *request)
{
    int fd = http_connect(daemon);

    http_write_head(fd, request);
    http_write(fd, request->body);
    return fd;
}

const http_reply *http_read(int fd)
{
    static http_reply reply;

    sn_buffer_free(&reply.body);
    json_decref(reply.json);
    reply = (http_reply){0};
    for (size_t size = 0; !strstr(reply.head, "\r\n\r\n"); size++)
        if (size == sizeof reply.head - 1 || recv(fd, reply.head + size, 1, 0) != 1)
            check_fail("no reply, after \"%s\"", reply.head);
    reply.status = (int)strtol(reply.head + strlen("HTTP/1.1 "), NULL, 10);

    const char *length = strstr(reply.head, "Content-Length:");
    size_t size = length ? strtoull(strchr(length, ':') + 1, NULL, 10) : 0;
    if (size > 0)
        assert_int_equal(recv(fd, sn_buffer_reserve(&reply.body, size), size, MSG_WAITALL), size);
    reply.body.size = size;
    reply.json = size ? json_loadb((const char *)reply.body.data, size, 0, NULL) : NULL;
    return &reply;
}

const http_reply *http_finish(int fd, int status)
{
    const http_reply *reply = http_read(fd);

    close(fd);
    if (reply->status != status)
        check_fail("status %d, not %d: %s", reply->status, status, reply_text(reply, "error"));
    if (status >= 400)
        assert_true(*reply_text(reply, "error") && *reply_text(reply, "code"));
    return reply;
}

const http_reply *http_expect(const test_daemon *daemon, int status, http_request request)
{
    return http_finish(http_begin(daemon, &request), status);
}

const char *reply_text(const http_reply *reply, const char *field)
{
    const char *text = json_string_value(json_object_get(reply->json, field));

    return text ? text : "";
}

int64_t reply_integer(const http_reply *reply, const char *field)
{
    assert_true(json_is_integer(json_object_get(reply->json, field)));
    return json_integer_value(json_object_get(reply->json, field));
}

test_session session_create(const test_daemon *daemon, const char *json)
{
    const http_reply *reply = http_expect(
        daemon, 201, (http_request){"POST", "/v1/sessions", daemon->token, NULL, sn_text_bytes(json)});
    test_session session = {.daemon = daemon};

    snprintf(session.path, sizeof session.path, "/v1/sessions/%s", reply_text(reply, "id"));
    snprintf(session.token, sizeof session.token, "%s", reply_text(reply, "token"));
    return session;
}

test_session session_classifier(const test_daemon *daemon, int inputs, int classes, int batch)
{
    char json[256];

    snprintf(json, sizeof json,
             "{\"policy\": \"open\", \"network\": {\"input\": [%d], \"batch\": %d, \"seed\": 1},"
             " \"layers\": [{\"type\": \"dense\", \"outputs\": %d}, {\"type\": \"softmax\"}]}",
             inputs, batch, classes);
    return session_create(daemon, json);
}

http_request session_request(const test_session *session, const char *method, const char *route,
                             sn_bytes body)
{
    static char path[256];

    snprintf(path, sizeof path, "%s%s", session->path, route);
    return (http_request){method, path, session->daemon->token, NULL, body};
}

const http_reply *session_expect(const test_session *session, int status, const char *method,
                                 const char *route, const char *json)
{
    return http_expect(session->daemon, status, session_request(session, method, route, sn_text_bytes(json)));
}

sn_buffer session_save(const test_session *session)
{
    const http_reply *reply = session_expect(session, 200, "GET", "/model", "");
    sn_buffer file = {0};

    sn_buffer_append(&file, reply->body.data, reply->body.size);
    return file;
}

const http_reply *session_load(const test_session *session, int status, sn_bytes file)
{
    return http_expect(session->daemon, status, session_request(session, "PUT", "/model", file));
}

sn_buffer binary_input(const float *values, size_t rows, size_t features)
{
    sn_body body = {0};
    sn_buffer bytes = {0};
    sn_error error;

    assert_int_equal(sn_body_borrow(&body, "input", SN_F32, 2, (size_t[]){rows, features}, values, &error),
                     SN_OK);
    assert_int_equal(sn_body_encode_safetensors(&bytes, &body, &error), SN_OK);
    sn_body_clear(&body);
    return bytes;
}
