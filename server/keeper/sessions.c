#include "server/keeper/sessions.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "server/common/log.h"

struct sn_seat {
    sn_sessions *sessions;
    sn_seat *next;
    sn_session_record record;
    size_t users; /* the thread in the seat, and those that wait for it */
    pthread_mutex_t
        taken;         /* guards what follows, which is free to the table's lock while there are no users */
    sn_worker *worker; /* changes under both locks */
    bool worker_died;  /* and no caller has been told yet */
};

static sn_seat **place_of(sn_sessions *sessions, const char *id)
{
    sn_seat **place = &sessions->seats;

    while (*place && strcmp((*place)->record.id, id) != 0)
        place = &(*place)->next;
    return place;
}

static sn_status fail_worker_died(sn_error *error)
{
    return sn_fail(
        error, SN_UNAVAILABLE, "worker_died", NULL,
        "the session's worker died, and its model with it. The session is empty again: load a saved "
        "model into it, or build a new one");
}

sn_status sn_sessions_enter(sn_sessions *sessions, sn_seat **out, const sn_session_record *record,
                            sn_error *error)
{
    sn_session_record current;

    pthread_mutex_lock(&sessions->lock);
    sn_seat **place = place_of(sessions, record->id);
    if (!*place && (*place = malloc(sizeof **place)))
        **place = (sn_seat){.sessions = sessions, .record = *record, .taken = PTHREAD_MUTEX_INITIALIZER};
    sn_seat *seat = *out = *place;
    if (seat)
        seat->users++;
    pthread_mutex_unlock(&sessions->lock);
    if (!seat)
        return sn_fail_memory(error);

    pthread_mutex_lock(&seat->taken);
    /* A deletion from here on finds the seat, and evicts whatever worker it gets. */
    sn_status status = sn_store_find_session(sessions->store, &current, record->id, record->key, error);
    if (status == SN_OK)
        return SN_OK;
    *out = NULL;
    return sn_seat_leave(seat, status, error);
}

static void vacate(sn_seat *seat)
{
    sn_sessions *sessions = seat->sessions;

    pthread_mutex_lock(&sessions->lock);
    bool needless = --seat->users == 0 && !seat->worker && !seat->worker_died;
    if (needless)
        *place_of(sessions, seat->record.id) = seat->next;
    pthread_mutex_unlock(&seat->taken);
    pthread_mutex_unlock(&sessions->lock);
    if (needless)
        free(seat);
}

sn_status sn_seat_leave(sn_seat *seat, sn_status status, sn_error *error)
{
    if (seat->worker && seat->worker->process.channel.broken) {
        sn_log("session %s has lost its worker", seat->record.id);
        sn_seat_replace_worker(seat, NULL);
        status = fail_worker_died(error);
    }
    vacate(seat);
    return status;
}

/* Gives a session that has no worker the model that it should resume from: an empty one. */
static sn_status revive(sn_seat *seat, sn_error *error)
{
    sn_worker *worker;
    sn_status status = sn_worker_start(&worker, &seat->sessions->workers, &seat->record, error);

    if (status == SN_OK)
        status = sn_worker_begin(worker, NULL, NULL, error);
    if (status == SN_OK)
        sn_seat_replace_worker(seat, worker);
    else
        sn_worker_stop(worker);
    return status;
}

sn_status sn_seat_worker(sn_seat *seat, sn_worker **out, sn_error *error)
{
    sn_status status = SN_OK;

    if (seat->worker_died)
        status = fail_worker_died(error);
    else if (!seat->worker)
        status = revive(seat, error);
    seat->worker_died = false;
    *out = seat->worker;
    return status;
}

void sn_seat_replace_worker(sn_seat *seat, sn_worker *worker)
{
    sn_worker *old = seat->worker;

    pthread_mutex_lock(&seat->sessions->lock);
    seat->worker = worker;
    seat->worker_died = false;
    pthread_mutex_unlock(&seat->sessions->lock);
    sn_worker_stop(old);
}

static void interrupt(const sn_seat *seat)
{
    if (seat->users > 0 && seat->worker)
        shutdown(seat->worker->process.channel.fd, SHUT_RDWR);
}

void sn_sessions_evict(sn_sessions *sessions, const char *id)
{
    pthread_mutex_lock(&sessions->lock);
    sn_seat *seat = *place_of(sessions, id);
    if (seat) {
        interrupt(seat);
        seat->users++;
    }
    pthread_mutex_unlock(&sessions->lock);
    if (!seat)
        return;
    pthread_mutex_lock(&seat->taken);
    sn_seat_replace_worker(seat, NULL);
    vacate(seat);
}

void sn_sessions_reap(sn_sessions *sessions)
{
    pthread_mutex_lock(&sessions->lock);
    for (sn_seat *seat = sessions->seats; seat; seat = seat->next) {
        if (seat->users > 0 || !seat->worker || !sn_child_has_ended(&seat->worker->process))
            continue;
        sn_log("session %s has lost its worker", seat->record.id);
        sn_worker_stop(seat->worker);
        seat->worker = NULL;
        seat->worker_died = true;
    }
    pthread_mutex_unlock(&sessions->lock);
}

void sn_sessions_interrupt(sn_sessions *sessions)
{
    pthread_mutex_lock(&sessions->lock);
    for (const sn_seat *seat = sessions->seats; seat; seat = seat->next)
        interrupt(seat);
    pthread_mutex_unlock(&sessions->lock);
}

void sn_sessions_close(sn_sessions *sessions)
{
    for (const sn_seat *seat = sessions->seats; seat; seat = seat->next)
        if (seat->worker)
            sn_child_dismiss(&seat->worker->process);
    while (sessions->seats) {
        sn_seat *seat = sessions->seats;
        sessions->seats = seat->next;
        sn_worker_stop(seat->worker);
        free(seat);
    }
}
