#include "server/front/http.h"

#include <stdlib.h>
#include <time.h>

#include "server/front/headers.h"
#include "server/front/linger.h"
#include "server/front/respond.h"

/* For the headers, and then half of it for each read of the body. It is zeroed after every request. */
enum { CONNECTION_MEMORY = 128 << 10 };

/* What lasts from one request to the next. */
typedef struct {
    sn_connection *connection;
    bool has_called;
    time_t certificate_expiry;
} peer;

typedef struct {
    sn_connection *connection;
    sn_status status; /* the first failure, which waits until a response can be queued */
    sn_error error;
    bool left_body_unread;
    uint64_t discarded;
    size_t stretch; /* bytes since the deadline was last put off */
    sn_request request;
} exchange;

static const char *header(struct MHD_Connection *http, const char *name)
{
    return MHD_lookup_connection_value(http, MHD_HEADER_KIND, name);
}

static int socket_of(struct MHD_Connection *http)
{
    return MHD_get_connection_info(http, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static peer *peer_of(struct MHD_Connection *http)
{
    return MHD_get_connection_info(http, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static enum MHD_Result reply(exchange *self, struct MHD_Connection *http)
{
    enum MHD_Result result = self->status == SN_OK ? sn_respond(http, &self->request)
                                                   : sn_respond_error(http, &self->request, &self->error);

    return sn_connection_enter(self->connection, SN_PHASE_REPLYING) ? result : MHD_NO;
}

static sn_status admit(exchange *self, sn_front *front, const sn_request_head *head)
{
    sn_status status = sn_request_admit(&self->request, front, head, &self->error);
    sn_status seating = sn_connection_seat(self->connection, sn_request_key(&self->request),
                                           status == SN_OK ? &self->error : &(sn_error){0});

    return status == SN_OK ? seating : status;
}

static enum MHD_Result on_headers(exchange *self, sn_front *front, struct MHD_Connection *http,
                                  const char *method, const char *path)
{
    const char *length = header(http, MHD_HTTP_HEADER_CONTENT_LENGTH);
    sn_request_head head = {
        .method = method,
        .path = path,
        .token = sn_bearer_token(header(http, MHD_HTTP_HEADER_AUTHORIZATION)),
        .length = length ? strtoull(length, NULL, 10) : 0,
        .content_type = header(http, MHD_HTTP_HEADER_CONTENT_TYPE),
        .accept = header(http, MHD_HTTP_HEADER_ACCEPT),
        .content_encoding = header(http, MHD_HTTP_HEADER_CONTENT_ENCODING),
        .json_size = header(http, SN_KSERVE_LENGTH_HEADER),
    };

    sn_trace_begin(&self->request.trace, header(http, SN_HEADER_REQUEST_ID), head.token);
    if (!sn_connection_enter(self->connection, SN_PHASE_SERVING))
        return MHD_NO;
    self->status = admit(self, front, &head);
    if (self->status != SN_OK) {
        sn_request_clear(&self->request);
        /* A response queued now skips the body, at the price of the connection. */
        self->left_body_unread = head.length > 0 || header(http, MHD_HTTP_HEADER_TRANSFER_ENCODING);
    }
    if (self->left_body_unread)
        return reply(self, http);
    return sn_connection_enter(self->connection, SN_PHASE_RECEIVING) ? MHD_YES : MHD_NO;
}

/* No response can be queued in mid-body. So after a failure the rest is discarded, if it ends soon enough. */
static enum MHD_Result on_piece(exchange *self, sn_bytes piece)
{
    self->stretch += piece.size;
    if (self->stretch >= SN_SLOW_BYTES && !sn_connection_enter(self->connection, SN_PHASE_RECEIVING))
        return MHD_NO;
    self->stretch %= SN_SLOW_BYTES;

    if (self->status == SN_OK)
        self->status = sn_request_receive(&self->request, piece, &self->error);
    if (self->status == SN_OK)
        return MHD_YES;
    sn_request_clear(&self->request);
    self->discarded += piece.size;
    return self->discarded <= SN_MAX_ROWS_BODY ? MHD_YES : MHD_NO;
}

static enum MHD_Result on_end(exchange *self, struct MHD_Connection *http)
{
    if (!sn_connection_enter(self->connection, SN_PHASE_SERVING))
        return MHD_NO;
    if (self->status == SN_OK)
        self->status = sn_request_run(&self->request, &self->error);
    return reply(self, http);
}

/* The handshake has checked it, but a connection may outlive its certificate. */
static bool has_good_certificate(peer *caller, struct MHD_Connection *http)
{
    if (!caller->certificate_expiry)
        caller->certificate_expiry = sn_tls_client_expiry(http);
    return caller->certificate_expiry >= time(NULL);
}

static exchange *begin_exchange(const sn_front *front, struct MHD_Connection *http)
{
    peer *caller = peer_of(http);

    if (!caller || (front->tls.checks_clients && !has_good_certificate(caller, http)))
        return NULL;
    exchange *self = calloc(1, sizeof *self);
    if (self)
        self->connection = caller->connection;
    return self;
}

static enum MHD_Result handle(void *front, struct MHD_Connection *http, const char *path, const char *method,
                              const char *version, const char *data, size_t *size, void **context)
{
    exchange *self = *context;

    (void)version;
    if (!self) {
        *context = self = begin_exchange(front, http);
        return self ? on_headers(self, front, http, method, path) : MHD_NO;
    }
    if (*size == 0)
        return on_end(self, http);
    sn_bytes piece = {(const uint8_t *)data, *size};
    *size = 0;
    return on_piece(self, piece);
}

/* The first sign of a further request. The first request's deadline has run since the connection opened. */
static void *on_request_line(void *unused, const char *target, struct MHD_Connection *http)
{
    peer *caller = peer_of(http);

    (void)unused;
    (void)target;
    if (caller && caller->has_called)
        sn_connection_enter(caller->connection, SN_PHASE_RECEIVING);
    if (caller)
        caller->has_called = true;
    return NULL;
}

/* Runs after the response has gone, so the wiping adds nothing to a call's latency. */
static void complete(void *unused, struct MHD_Connection *http, void **context,
                     enum MHD_RequestTerminationCode reason)
{
    exchange *self = *context;

    (void)unused;
    if (!self)
        return;
    sn_trace_end(&self->request.trace, &self->request.route, &self->request.grant.grant);
    sn_request_clear(&self->request);
    if (self->left_body_unread) {
        /* A connection that is only being drained needs no seat. */
        if (sn_connection_seat(self->connection, NULL, &self->error) == SN_OK &&
            reason == MHD_REQUEST_TERMINATED_COMPLETED_OK)
            sn_linger(socket_of(http));
    }
    sn_connection_enter(self->connection, SN_PHASE_IDLE);
    free(self);
    *context = NULL;
}

static peer *open_peer(sn_front *front, struct MHD_Connection *http)
{
    peer *caller = calloc(1, sizeof *caller);

    if (front->tls.checks_clients)
        sn_tls_require_certificate(http);
    if (caller && (caller->connection = sn_connection_open(&front->connections, socket_of(http))))
        return caller;
    shutdown(socket_of(http), SHUT_RDWR);
    free(caller);
    return NULL;
}

static void on_connection(void *front, struct MHD_Connection *http, void **context,
                          enum MHD_ConnectionNotificationCode event)
{
    peer *caller = *context;

    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *context = open_peer(front, http);
    } else if (caller) {
        sn_connection_close(caller->connection);
        free(caller);
        *context = NULL;
    }
}

/* Routes are matched as sent: decoding would let "%2F" and "%00" change a path. */
static size_t keep_escapes(void *unused, struct MHD_Connection *http, char *text)
{
    (void)unused;
    (void)http;
    return strlen(text);
}

sn_status sn_http_start(struct MHD_Daemon **out, sn_front *front, int listener, sn_error *error)
{
    /* Past this libmicrohttpd closes in silence, so it leaves room for ended connections to wind down. */
    unsigned backstop = 4 * (front->connections.lobby.limit + front->connections.seats.limit);

    /* clang-format off */
    *out = MHD_start_daemon(
        MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL | MHD_USE_ITC |
            (front->tls.on ? MHD_USE_TLS : 0),
        0, NULL, NULL, handle, front,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, backstop,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, front,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, complete, NULL,
        MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_ARRAY, front->tls.options,
        MHD_OPTION_END);
    /* clang-format on */
    return *out ? SN_OK
                : sn_fail(error, SN_UNAVAILABLE, "system_error", NULL, "cannot start the HTTP server");
}
