/* Which connections may stay, and for how long (docs/limits.md). Any thread may call it.
 *
 * A connection starts in the lobby, where a newcomer pushes out the oldest, and a valid token earns it one of
 * the seats. So strangers never hold what a caller needs. */
#ifndef SN_FRONT_CONNECTIONS_H
#define SN_FRONT_CONNECTIONS_H

#include <pthread.h>
#include <sys/queue.h>

#include "server/common/protocol.h"

/* Each but SN_PHASE_SERVING has a deadline, which starts when the phase is entered. */
typedef enum {
    SN_PHASE_IDLE,      /* between requests */
    SN_PHASE_RECEIVING, /* the handshake and headers, or a stretch of the body */
    SN_PHASE_SERVING,   /* the caller waits for the daemon */
    SN_PHASE_REPLYING,
} sn_phase;

typedef struct sn_connection sn_connection;

typedef struct {
    TAILQ_HEAD(, sn_connection) members; /* oldest first */
    size_t count, limit;
} sn_connection_list;

typedef struct {
    pthread_mutex_t lock;
    sn_connection_list lobby, seats;
    bool plain;       /* without TLS, a reason can be written to a socket from outside its thread */
    int64_t patience; /* --request-seconds, on the scale of sn_clock_now */
    int64_t wake_at;  /* no deadline is earlier */
    int wake_fd;      /* readable once `wake_at` has moved forward: then call sn_connections_expire */
} sn_connections;

SN_MUST_USE sn_status sn_connections_start(sn_connections *out, const sn_front_setup *setup, bool plain,
                                           sn_error *error);
/* Ends the connections that are late. Gives the milliseconds until it is due again, or -1 for never. */
int sn_connections_expire(sn_connections *connections);

/* NULL if memory is short. Close it before `fd`, which it borrows. */
sn_connection *sn_connection_open(sn_connections *connections, int fd);
void sn_connection_close(sn_connection *connection);
/* False if the connection has been ended: its request must then not run. */
bool sn_connection_enter(sn_connection *connection, sn_phase phase);
/* Gives it a seat for this API key, or fails with 503. A NULL key sends it back to the lobby. */
SN_MUST_USE sn_status sn_connection_seat(sn_connection *connection, const char *key, sn_error *error);

#endif
