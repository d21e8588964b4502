/* The inside of a seat, which sessions.c, parking.c and reserving.c share. */
#ifndef SN_KEEPER_SEAT_H
#define SN_KEEPER_SEAT_H

#include "server/keeper/sessions.h"

typedef enum { SN_CHORE_NONE, SN_CHORE_STORE, SN_CHORE_PARK } sn_chore;

struct sn_seat {
    sn_sessions *sessions;
    sn_session_record record;

    /* Under the table's lock. */
    sn_seat *next;
    size_t users;    /* the thread in the seat, and those that wait for it */
    bool has_room;   /* it counts among the live */
    bool is_evicted; /* its session is deleted, so its worker's end is no fault */
    sn_chore chore;
    bool is_reserved; /* for a job, which counts as a user. Changes under both locks */

    /* Guards what follows, which is free to the table's lock while there are no users. */
    pthread_mutex_t taken;
    sn_worker *worker; /* changes under both locks */
    bool worker_died;  /* and no caller has been told yet */
    pthread_cond_t vacated;
};

/* With the table's lock held. Where the session's seat is in the list, or else the list's end. */
sn_seat **sn_seat_place(sn_sessions *sessions, const char *id);
/* Stops a worker whose channel has broken, and returns whether there was one. */
bool sn_seat_bury_if_dead(sn_seat *seat);
/* Gives the job that has reserved the seat a moment to start its worker. Fails if it has none by then. */
SN_MUST_USE sn_status sn_seat_await_job(sn_seat *seat, sn_error *error);

#endif
