#include "server/keeper/seat.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "server/common/log.h"
#include "server/common/system.h"

sn_seat **sn_seat_place(sn_sessions *sessions, const char *id)
{
    sn_seat **place = &sessions->seats;

    while (*place && strcmp((*place)->record.id, id) != 0)
        place = &(*place)->next;
    return place;
}

sn_status sn_sessions_enter_new(sn_sessions *sessions, sn_seat **out, const sn_session_record *record,
                                sn_error *error)
{
    pthread_mutex_lock(&sessions->lock);
    sn_seat **place = sn_seat_place(sessions, record->id);
    if (!*place && (*place = malloc(sizeof **place)))
        **place = (sn_seat){.sessions = sessions,
                            .record = *record,
                            .taken = PTHREAD_MUTEX_INITIALIZER,
                            .vacated = PTHREAD_COND_INITIALIZER};
    sn_seat *seat = *out = *place;
    if (seat)
        seat->users++;
    pthread_mutex_unlock(&sessions->lock);
    if (!seat)
        return sn_fail_memory(error);
    pthread_mutex_lock(&seat->taken);
    return SN_OK;
}

sn_status sn_sessions_enter(sn_sessions *sessions, sn_seat **out, const sn_session_record *record,
                            sn_error *error)
{
    sn_session_record current;
    sn_status status = sn_sessions_enter_new(sessions, out, record, error);

    if (status != SN_OK)
        return status;
    /* A deletion from here on finds the seat, and evicts whatever worker it gets. */
    if ((status = sn_store_find_session(sessions->store, &current, record->id, record->key, error)) !=
        SN_OK) {
        sn_seat_vacate(*out);
        *out = NULL;
    }
    return status;
}

/* With the table's lock held. */
static void give_up_room(sn_seat *seat)
{
    seat->sessions->live -= seat->has_room;
    seat->has_room = false;
}

/* With the table's lock held. Gives the worker, to be stopped. */
static sn_worker *take_dead_worker(sn_seat *seat)
{
    sn_worker *worker = seat->worker;

    if (!seat->is_evicted) {
        sn_log_event(SN_LOG_ERROR, "a session has lost its worker",
                     (const char *const[]){"session", seat->record.id, NULL});
        seat->sessions->deaths++;
    }
    seat->sessions->lost_changes |= sn_worker_has_changed(worker);
    seat->sessions->past_rows += sn_worker_rows(worker);
    seat->worker = NULL;
    seat->worker_died = true;
    return worker;
}

bool sn_seat_bury_if_dead(sn_seat *seat)
{
    if (!seat->worker || !seat->worker->process.channel.broken)
        return false;
    pthread_mutex_lock(&seat->sessions->lock);
    sn_worker *dead = take_dead_worker(seat);
    pthread_mutex_unlock(&seat->sessions->lock);
    sn_worker_stop(dead);
    return true;
}

void sn_seat_vacate(sn_seat *seat)
{
    sn_sessions *sessions = seat->sessions;

    sn_seat_bury_if_dead(seat);
    pthread_mutex_lock(&sessions->lock);
    if (!seat->worker && !seat->is_reserved)
        give_up_room(seat);
    const bool needless = --seat->users == 0 && !seat->worker && !seat->worker_died;
    if (needless)
        *sn_seat_place(sessions, seat->record.id) = seat->next;
    pthread_cond_broadcast(&seat->vacated);
    pthread_mutex_unlock(&seat->taken);
    pthread_mutex_unlock(&sessions->lock);
    if (needless)
        free(seat);
}

static sn_status tell_of_death(sn_seat *seat, sn_error *error)
{
    seat->worker_died = false;
    return sn_fail(
        error, SN_UNAVAILABLE, "worker_died", NULL,
        "the session's worker died. The next call resumes from its last checkpoint: read its `step` "
        "before training on");
}

sn_status sn_seat_leave(sn_seat *seat, sn_status status, sn_error *error)
{
    sn_session_record current;

    /* Deleting a session kills its worker too. */
    if (status != SN_OK && sn_seat_bury_if_dead(seat) &&
        (status = sn_store_find_session(seat->sessions->store, &current, seat->record.id, NULL, error)) ==
            SN_OK)
        status = tell_of_death(seat, error);
    sn_seat_vacate(seat);
    return status;
}

sn_status sn_seat_resume(sn_seat *seat, sn_worker **out, sn_error *error)
{
    sn_sessions *sessions = seat->sessions;
    sn_session_conditions conditions;
    sn_status status;

    if ((status = sn_store_read_conditions(sessions->store, &conditions, seat->record.id, error)) == SN_OK &&
        (status = sn_seat_make_room(seat, error)) == SN_OK &&
        (status = sn_checkpoint_resume(out, &sessions->checkpoints, &seat->record, &conditions,
                                       &sessions->workers, error)) == SN_OK)
        sn_seat_replace_worker(seat, *out);
    sn_conditions_clear(&conditions);
    return status;
}

sn_status sn_seat_worker(sn_seat *seat, sn_worker **out, sn_error *error)
{
    const sn_status status = sn_seat_await_job(seat, error);

    *out = seat->worker;
    if (status != SN_OK)
        return status;
    if (seat->worker_died)
        return tell_of_death(seat, error);
    return *out ? SN_OK : sn_seat_resume(seat, out, error);
}

void sn_seat_replace_worker(sn_seat *seat, sn_worker *worker)
{
    sn_worker *old = seat->worker;

    pthread_mutex_lock(&seat->sessions->lock);
    seat->sessions->past_rows += sn_worker_rows(old);
    seat->worker = worker;
    seat->worker_died = false;
    seat->chore = SN_CHORE_NONE;
    pthread_mutex_unlock(&seat->sessions->lock);
    sn_worker_stop(old);
}

sn_status sn_seat_store(sn_seat *seat, sn_error *error)
{
    if (!seat->worker || !sn_worker_has_changed(seat->worker))
        return SN_OK;
    return sn_checkpoint_write(&seat->sessions->checkpoints, seat->worker, error);
}

sn_status sn_seat_settle(sn_seat *seat, sn_error *error)
{
    if (seat->worker_died)
        return tell_of_death(seat, error);
    return seat->worker ? sn_checkpoint_write(&seat->sessions->checkpoints, seat->worker, error) : SN_OK;
}

sn_status sn_sessions_mark_live(sn_sessions *sessions, json_t *list, sn_error *error)
{
    json_t *live = json_object();
    bool failed = !live;

    pthread_mutex_lock(&sessions->lock);
    for (const sn_seat *seat = sessions->seats; seat && !failed; seat = seat->next)
        failed = seat->worker && json_object_set_new(live, seat->record.id, json_true()) != 0;
    pthread_mutex_unlock(&sessions->lock);
    for (size_t i = 0; i < json_array_size(list) && !failed; i++) {
        json_t *session = json_array_get(list, i);
        const char *id = json_string_value(json_object_get(session, "id"));
        failed = json_object_set_new(session, "live", json_boolean(json_object_get(live, id))) != 0;
    }
    json_decref(live);
    return failed ? sn_fail_memory(error) : SN_OK;
}

sn_worker_census sn_sessions_census(sn_sessions *sessions)
{
    pthread_mutex_lock(&sessions->lock);
    sn_worker_census census = {.deaths = sessions->deaths, .rows = sessions->past_rows};
    for (const sn_seat *seat = sessions->seats; seat; seat = seat->next) {
        if (seat->worker) {
            census.live++;
            census.rows += sn_worker_rows(seat->worker);
            census.memory += sn_process_memory(seat->worker->process.pid, SN_MEMORY_RESERVED);
        }
    }
    pthread_mutex_unlock(&sessions->lock);
    return census;
}

/* With the table's lock held, so the process has not been reaped and its number is still its own. A job
 * that has only reserved the seat is waiting for nothing there. */
static void interrupt(const sn_seat *seat)
{
    if (seat->users > (seat->is_reserved ? 1 : 0) && seat->worker)
        kill(seat->worker->process.pid, SIGKILL);
}

void sn_sessions_evict(sn_sessions *sessions, const char *id)
{
    pthread_mutex_lock(&sessions->lock);
    sn_seat *seat = *sn_seat_place(sessions, id);
    if (seat) {
        interrupt(seat);
        seat->is_evicted = true;
        seat->users++;
    }
    pthread_mutex_unlock(&sessions->lock);
    if (seat) {
        pthread_mutex_lock(&seat->taken);
        sn_seat_replace_worker(seat, NULL);
        sn_seat_vacate(seat);
    }
    sn_checkpoint_remove(&sessions->checkpoints, id);
}

void sn_sessions_reap(sn_sessions *sessions)
{
    siginfo_t ended = {0};

    /* Most signals are of workers that were stopped on purpose, and have been collected. */
    if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid == 0)
        return;
    pthread_mutex_lock(&sessions->lock);
    for (sn_seat *seat = sessions->seats; seat; seat = seat->next) {
        if (seat->users == 0 && seat->worker && sn_child_has_ended(&seat->worker->process)) {
            sn_worker_stop(take_dead_worker(seat));
            give_up_room(seat);
        }
    }
    pthread_mutex_unlock(&sessions->lock);
}

void sn_sessions_interrupt(sn_sessions *sessions)
{
    pthread_mutex_lock(&sessions->lock);
    for (sn_seat *seat = sessions->seats; seat; seat = seat->next) {
        seat->chore = SN_CHORE_NONE;
        interrupt(seat);
    }
    pthread_mutex_unlock(&sessions->lock);
}

bool sn_sessions_close(sn_sessions *sessions)
{
    for (const sn_seat *seat = sessions->seats; seat; seat = seat->next)
        if (seat->worker)
            sn_child_dismiss(&seat->worker->process);
    while (sessions->seats) {
        sn_seat *seat = sessions->seats;
        sessions->seats = seat->next;
        sessions->lost_changes |= seat->worker && sn_worker_has_changed(seat->worker);
        sn_worker_stop(seat->worker);
        free(seat);
    }
    return !sessions->lost_changes;
}
