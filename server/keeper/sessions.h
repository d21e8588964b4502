/* The sessions that are in use. A session is a record in the store; its seat here holds its worker, if one is
 * running, and lets one of the keeper's threads at a time talk to it. */
#ifndef SN_KEEPER_SESSIONS_H
#define SN_KEEPER_SESSIONS_H

#include <pthread.h>

#include "server/keeper/worker.h"

typedef struct sn_seat sn_seat;

typedef struct {
    pthread_mutex_t lock; /* never held while waiting for a live worker */
    sn_seat *seats;
    sn_worker_kind workers;
    sn_store *store;
} sn_sessions;

/* Waits for the session's seat. Fails with 404 if the session has been deleted meanwhile. */
SN_MUST_USE sn_status sn_sessions_enter(sn_sessions *sessions, sn_seat **out, const sn_session_record *record,
                                        sn_error *error);
/* Gives the seat up, and passes on the status of the work done there, which it words if the worker has died.
 */
SN_MUST_USE sn_status sn_seat_leave(sn_seat *seat, sn_status status, sn_error *error);

/* The session's worker, started if none is running. The first call after a worker's death fails with 503. */
SN_MUST_USE sn_status sn_seat_worker(sn_seat *seat, sn_worker **out, sn_error *error);
/* Switches the session over, and stops the worker that it had. `worker` may be NULL. */
void sn_seat_replace_worker(sn_seat *seat, sn_worker *worker);

/* Stops the worker of a session whose record has been deleted, even in the middle of a call. */
void sn_sessions_evict(sn_sessions *sessions, const char *id);
/* Collects the workers that have died. */
void sn_sessions_reap(sn_sessions *sessions);
/* Makes every wait for a session's worker fail now. */
void sn_sessions_interrupt(sn_sessions *sessions);
/* Stops every worker. No other thread may be using a seat. */
void sn_sessions_close(sn_sessions *sessions);

#endif
