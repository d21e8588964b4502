#include "server/front/http.h"

#include <poll.h>
#include <stdlib.h>
#include <time.h>

#include "proto/codec.h"
#include "server/front/headers.h"
#include "server/front/respond.h"

enum {
    IDLE_SECONDS = 600,
    LINGER_SECONDS = 5,
    LINGER_QUIET_MS = 500,
    /* For the headers, and then half of it for each read of the body. It is zeroed after every request. */
    CONNECTION_MEMORY = 128 << 10,
};

typedef struct {
    sn_status status; /* the first failure, which waits until a response can be queued */
    sn_error error;
    bool left_body_unread;
    uint64_t discarded;
    sn_request request;
} exchange;

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static enum MHD_Result on_headers(exchange *self, sn_front *front, struct MHD_Connection *connection,
                                  const char *method, const char *path)
{
    const char *length = header(connection, MHD_HTTP_HEADER_CONTENT_LENGTH);
    sn_request_head head = {
        .method = method,
        .path = path,
        .token = sn_bearer_token(header(connection, MHD_HTTP_HEADER_AUTHORIZATION)),
        .length = length ? strtoull(length, NULL, 10) : 0,
        .is_safetensors =
            sn_is_media_type(header(connection, MHD_HTTP_HEADER_CONTENT_TYPE), SN_MEDIA_SAFETENSORS),
    };

    if (front->tls.checks_clients && sn_tls_client_expiry(connection) < time(NULL))
        return MHD_NO;
    self->status = sn_request_admit(&self->request, front, &head, &self->error);
    /* A response queued now skips the body, at the price of the connection. */
    self->left_body_unread =
        self->status != SN_OK && (head.length > 0 || header(connection, MHD_HTTP_HEADER_TRANSFER_ENCODING));
    return self->left_body_unread ? sn_respond_error(connection, &self->request, &self->error) : MHD_YES;
}

/* No response can be queued in mid-body. So after a failure the rest is discarded, if it ends soon enough. */
static enum MHD_Result on_piece(exchange *self, sn_bytes piece)
{
    if (self->status == SN_OK)
        self->status = sn_request_receive(&self->request, piece, &self->error);
    if (self->status == SN_OK)
        return MHD_YES;
    sn_request_clear(&self->request);
    self->discarded += piece.size;
    return self->discarded <= SN_MAX_ROWS_BODY ? MHD_YES : MHD_NO;
}

static enum MHD_Result on_end(exchange *self, struct MHD_Connection *connection)
{
    if (self->status == SN_OK)
        self->status = sn_request_run(&self->request, &self->error);
    if (self->status != SN_OK)
        return sn_respond_error(connection, &self->request, &self->error);
    return sn_respond(connection, &self->request);
}

static enum MHD_Result handle(void *front, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *data, size_t *size,
                              void **context)
{
    exchange *self = *context;

    (void)version;
    if (!self) {
        if (!(*context = self = calloc(1, sizeof *self)))
            return MHD_NO;
        return on_headers(self, front, connection, method, path);
    }
    if (*size == 0)
        return on_end(self, connection);
    sn_bytes piece = {(const uint8_t *)data, *size};
    *size = 0;
    return on_piece(self, piece);
}

/* Closing on unread bytes resets the connection, and a caller who is still sending would never see the
 * refusal. */
static void linger(struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    time_t deadline = time(NULL) + LINGER_SECONDS;

    while (info && time(NULL) < deadline &&
           poll(&(struct pollfd){.fd = info->connect_fd, .events = POLLIN}, 1, LINGER_QUIET_MS) > 0)
        if (recv(info->connect_fd, NULL, INT32_MAX, MSG_TRUNC | MSG_DONTWAIT) <= 0)
            break;
}

/* Runs after the response has gone, so the wiping adds nothing to a call's latency. */
static void complete(void *unused, struct MHD_Connection *connection, void **context,
                     enum MHD_RequestTerminationCode reason)
{
    exchange *self = *context;

    (void)unused;
    if (!self)
        return;
    sn_request_clear(&self->request);
    if (self->left_body_unread && reason == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        linger(connection);
    free(self);
    *context = NULL;
}

static void on_connection(void *front, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode event)
{
    (void)context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED && ((sn_front *)front)->tls.checks_clients)
        sn_tls_require_certificate(connection);
}

/* Routes are matched as sent: decoding would let "%2F" and "%00" change a path. */
static size_t keep_escapes(void *unused, struct MHD_Connection *connection, char *text)
{
    (void)unused;
    (void)connection;
    return strlen(text);
}

sn_status sn_http_start(struct MHD_Daemon **out, sn_front *front, int listener, sn_error *error)
{
    /* clang-format off */
    *out = MHD_start_daemon(
        MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL | MHD_USE_ITC |
            (front->tls.on ? MHD_USE_TLS : 0),
        0, NULL, NULL, handle, front,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)SN_MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
        MHD_OPTION_NOTIFY_COMPLETED, complete, NULL,
        MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, front,
        MHD_OPTION_ARRAY, front->tls.options,
        MHD_OPTION_END);
    /* clang-format on */
    return *out ? SN_OK
                : sn_fail(error, SN_UNAVAILABLE, "system_error", NULL, "cannot start the HTTP server");
}
