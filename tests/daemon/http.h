/* HTTP by hand, for tests that must control each byte and each pause. A failure fails the running test. */
#ifndef TESTS_DAEMON_HTTP_H
#define TESTS_DAEMON_HTTP_H

#include "proto/buffer.h"
#include "tests/support/check.h"
#include "tests/support/daemon.h"

#define BINARY "Content-Type: application/x-safetensors\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"
#define ONE_ROW "{\"input\": [[1, 2]], \"labels\": [0]}"

typedef struct {
    const char *method, *path;
    const char *token;   /* or NULL */
    const char *headers; /* further lines, or NULL */
    sn_bytes body;
} http_request;

/* Valid until the next reply is read. */
typedef struct {
    int status;
    char head[2048];
    sn_buffer body;
    json_t *json; /* NULL unless the body is JSON */
} http_reply;

int http_connect(const test_daemon *daemon);
void http_write(int fd, sn_bytes bytes);
/* Gives the body's size as Content-Length, unless the request is chunked. */
void http_write_head(int fd, const http_request *request);
/* An empty chunk ends the body. */
void http_write_chunk(int fd, sn_bytes bytes);
/* Connects, and sends the whole request. */
int http_begin(const test_daemon *daemon, const http_request *request);
const http_reply *http_read(int fd);
/* Reads the reply, checks its status, and closes the connection. */
const http_reply *http_finish(int fd, int status);
const http_reply *http_expect(const test_daemon *daemon, int status, http_request request);

const char *reply_text(const http_reply *reply, const char *field);
int64_t reply_integer(const http_reply *reply, const char *field);

typedef struct {
    const test_daemon *daemon;
    char path[80], token[128];
} test_session;

test_session session_create(const test_daemon *daemon, const char *json);
/* An `open` classifier of `inputs` features, with fixed initial weights. */
test_session session_classifier(const test_daemon *daemon, int inputs, int classes, int batch);
/* A request under the session's path, with the admin token. Its path is valid until the next such request. */
http_request session_request(const test_session *session, const char *method, const char *route,
                             sn_bytes body);
const http_reply *session_expect(const test_session *session, int status, const char *method,
                                 const char *route, const char *json);
/* The sealed model, for the caller to free. */
sn_buffer session_save(const test_session *session);
const http_reply *session_load(const test_session *session, int status, sn_bytes file);

/* A safetensors body with this `input`, for the caller to free. */
sn_buffer binary_input(const float *values, size_t rows, size_t features);

#endif
