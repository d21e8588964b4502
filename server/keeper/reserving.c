/* Seats that are set aside for a job. */
#include "server/common/clock.h"
#include "server/keeper/seat.h"

enum { PATIENCE_SECONDS = 5 };

static void set_reserved(sn_seat *seat, bool is_reserved)
{
    const bool loses_changes = seat->worker && sn_worker_has_changed(seat->worker);

    sn_seat_replace_worker(seat, NULL);
    pthread_mutex_lock(&seat->sessions->lock);
    seat->sessions->lost_changes |= loses_changes;
    seat->is_reserved = is_reserved;
    seat->users = is_reserved ? seat->users + 1 : seat->users - 1;
    pthread_mutex_unlock(&seat->sessions->lock);
}

void sn_seat_reserve(sn_seat *seat)
{
    set_reserved(seat, true);
}

void sn_seat_release(sn_seat *seat)
{
    set_reserved(seat, false);
}

sn_worker *sn_seat_return(sn_seat *seat)
{
    pthread_mutex_lock(&seat->sessions->lock);
    seat->users++;
    pthread_mutex_unlock(&seat->sessions->lock);
    pthread_mutex_lock(&seat->taken);
    sn_seat_bury_if_dead(seat);
    return seat->worker;
}

sn_status sn_seat_await_job(sn_seat *seat, sn_error *error)
{
    const struct timespec deadline = sn_wall_clock_after(PATIENCE_SECONDS * SN_SECOND);
    sn_session_record current;

    if (!seat->is_reserved || seat->worker)
        return SN_OK;
    while (seat->is_reserved && !seat->worker)
        if (pthread_cond_timedwait(&seat->vacated, &seat->taken, &deadline) != 0)
            return sn_fail(error, SN_UNAVAILABLE, "job_waiting", NULL,
                           "the session's job is waiting for a worker; try again");
    /* Others have had the seat meanwhile, and may have deleted the session. */
    return sn_store_find_session(seat->sessions->store, &current, seat->record.id, NULL, error);
}

uint64_t sn_sessions_job_step(sn_sessions *sessions, const char *id)
{
    pthread_mutex_lock(&sessions->lock);
    const sn_seat *seat = *sn_seat_place(sessions, id);
    const uint64_t step = seat && seat->is_reserved && seat->worker ? sn_worker_job_step(seat->worker) : 0;
    pthread_mutex_unlock(&sessions->lock);
    return step;
}
