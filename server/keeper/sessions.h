/* The sessions that are in use. A session is a record in the store and a checkpoint; a worker is its cache.
 * Its seat here holds that worker, if one is running, and lets one of the keeper's threads at a time talk to
 * it. */
#ifndef SN_KEEPER_SESSIONS_H
#define SN_KEEPER_SESSIONS_H

#include <pthread.h>

#include "server/keeper/checkpoints.h"
#include "server/keeper/options.h"
#include "server/keeper/pool.h"

typedef struct sn_seat sn_seat;

typedef struct {
    pthread_mutex_t lock; /* never held while waiting for a live worker */
    sn_seat *seats;
    int live, tenders;  /* seats with room for a worker; threads that do the seats' chores */
    bool lost_changes;  /* a worker has ended with changes that were not stored */
    uint64_t deaths;    /* of workers that held a session */
    uint64_t past_rows; /* sent to the workers that have left their seats */
    sn_upkeep upkeep;
    sn_worker_kind workers;
    sn_checkpoints checkpoints;
    sn_store *store;
} sn_sessions;

/* Waits for the session's seat. Fails with 404 if the session has been deleted meanwhile. */
SN_MUST_USE sn_status sn_sessions_enter(sn_sessions *sessions, sn_seat **out, const sn_session_record *record,
                                        sn_error *error);
/* The same for one that is not in the store yet. */
SN_MUST_USE sn_status sn_sessions_enter_new(sn_sessions *sessions, sn_seat **out,
                                            const sn_session_record *record, sn_error *error);
/* Gives the seat up, and passes on the status of the work done there, which it words if the worker has died.
 */
SN_MUST_USE sn_status sn_seat_leave(sn_seat *seat, sn_status status, sn_error *error);
/* The same with no caller to tell. */
void sn_seat_vacate(sn_seat *seat);

/* Makes room for a worker, parking another session if need be. */
SN_MUST_USE sn_status sn_seat_make_room(sn_seat *seat, sn_error *error);
/* The session's worker, resumed if none is running. The first call after a worker's death fails with 503. */
SN_MUST_USE sn_status sn_seat_worker(sn_seat *seat, sn_worker **out, sn_error *error);
/* Gives it a fresh worker, from its checkpoint. */
SN_MUST_USE sn_status sn_seat_resume(sn_seat *seat, sn_worker **out, sn_error *error);
/* Switches the session over, and stops the worker that it had. `worker` may be NULL. */
void sn_seat_replace_worker(sn_seat *seat, sn_worker *worker);
/* Checkpoints its worker, if it has one that has changed. */
SN_MUST_USE sn_status sn_seat_store(sn_seat *seat, sn_error *error);
/* The same whatever its pulse says, but fails if its worker has died. A parked session is stored already. */
SN_MUST_USE sn_status sn_seat_settle(sn_seat *seat, sn_error *error);

/* Sets the seat aside for a job, and stops its worker. Until its release the seat keeps its room, and only
 * the job starts, checkpoints or parks a worker there. Both are called from within the seat. */
void sn_seat_reserve(sn_seat *seat);
void sn_seat_release(sn_seat *seat);
/* How the job enters the seat again. Gives its worker, or NULL if it has none that lives. */
sn_worker *sn_seat_return(sn_seat *seat);
/* The steps that the worker of a reserved seat has done, or 0. */
uint64_t sn_sessions_job_step(sn_sessions *sessions, const char *id);

/* Sets `live` in each object of a list of sessions. */
SN_MUST_USE sn_status sn_sessions_mark_live(sn_sessions *sessions, json_t *list, sn_error *error);
typedef struct {
    uint64_t live, deaths, rows;
    uint64_t memory; /* reserved: which pages a worker has touched may depend on its numbers */
} sn_worker_census;

sn_worker_census sn_sessions_census(sn_sessions *sessions);
/* Stops the worker of a session whose record has been deleted, even in mid-call, and removes its checkpoint.
 */
void sn_sessions_evict(sn_sessions *sessions, const char *id);
/* Collects the workers that have died. */
void sn_sessions_reap(sn_sessions *sessions);

/* Has the pool park the sessions that are idle and, with `store`, checkpoint those that have changed. */
void sn_sessions_tend(sn_sessions *sessions, sn_pool *pool, bool store);
/* Has it park every session that no thread is using. */
void sn_sessions_park_all(sn_sessions *sessions, sn_pool *pool);
/* Makes every wait for a session's worker fail now. */
void sn_sessions_interrupt(sn_sessions *sessions);
/* Stops every worker. No other thread may be using a seat. Returns !lost_changes. */
bool sn_sessions_close(sn_sessions *sessions);

#endif
