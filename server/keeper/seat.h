/* The inside of a seat, which sessions.c and parking.c share. */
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

    /* Guards what follows, which is free to the table's lock while there are no users. */
    pthread_mutex_t taken;
    sn_worker *worker; /* changes under both locks */
    bool worker_died;  /* and no caller has been told yet */
};

/* Leaves a seat with no caller to tell if its worker has died. */
void sn_seat_vacate(sn_seat *seat);

#endif
