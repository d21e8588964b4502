/* Storing sessions that have changed, and taking the workers of those that are idle. */
#include "server/common/clock.h"
#include "server/keeper/seat.h"

enum {
    MOST_TENDERS = 4,
    PARKING_TRIES = 4,
    PASS_GRACE_MS = 30000, /* how long a session in mid-step is safe from being parked to make room */
};

/* With the table's lock held. */
static bool is_free(const sn_seat *seat)
{
    return seat->users == 0 && seat->worker;
}

/* With the table's lock held. The seat has no users, so this does not wait. */
static sn_seat *occupy(sn_seat *seat)
{
    if (!seat || pthread_mutex_trylock(&seat->taken) != 0)
        return NULL;
    seat->users++;
    return seat;
}

/* A session that cannot be stored keeps its worker, and goes to the back of the queue. */
static sn_status park(sn_seat *seat, sn_error *error)
{
    sn_status status = sn_worker_detach(seat->worker, error);

    if (status == SN_OK)
        status = sn_seat_store(seat, error);
    if (status == SN_OK)
        sn_seat_replace_worker(seat, NULL);
    else
        seat->worker->touched = sn_now_ms();
    return status;
}

static sn_seat *least_recently_used(const sn_sessions *sessions)
{
    sn_seat *found = NULL;
    const int64_t now = sn_now_ms();
    int64_t earliest = INT64_MAX;

    for (sn_seat *seat = sessions->seats; seat; seat = seat->next) {
        const int64_t used = is_free(seat) ? sn_worker_last_used(seat->worker) : INT64_MAX;
        if (used < earliest && (used < now - PASS_GRACE_MS || !sn_worker_holds_pass(seat->worker))) {
            earliest = used;
            found = seat;
        }
    }
    return found;
}

/* The room passes straight from the parked session to the other, or a third could take it first. */
static sn_status take_room_of(sn_seat *victim, sn_seat *seat, sn_error *error)
{
    const sn_status status = park(victim, error);

    if (status == SN_OK) {
        pthread_mutex_lock(&seat->sessions->lock);
        victim->has_room = false;
        seat->has_room = true;
        pthread_mutex_unlock(&seat->sessions->lock);
    }
    sn_seat_vacate(victim);
    return status;
}

sn_status sn_seat_make_room(sn_seat *seat, sn_error *error)
{
    sn_sessions *sessions = seat->sessions;
    sn_status status = SN_UNAVAILABLE;

    for (int try = 0; status != SN_OK && try < PARKING_TRIES; try++) {
        pthread_mutex_lock(&sessions->lock);
        if (!seat->has_room && sessions->live < sessions->upkeep.live_sessions) {
            seat->has_room = true;
            sessions->live++;
        }
        const bool has_room = seat->has_room;
        sn_seat *victim = has_room ? NULL : occupy(least_recently_used(sessions));
        pthread_mutex_unlock(&sessions->lock);

        if (has_room)
            return SN_OK;
        if (!victim)
            return sn_fail(error, SN_UNAVAILABLE, "too_many_sessions", NULL,
                           "all %d sessions that the daemon runs at once are busy; try again",
                           sessions->upkeep.live_sessions);
        status = take_room_of(victim, seat, error);
    }
    return status;
}

/* Occupies the next free seat that has a chore. With none, the calling thread is no longer a tender. */
static sn_seat *take_chore(sn_sessions *sessions, sn_chore *chore)
{
    pthread_mutex_lock(&sessions->lock);
    sn_seat *seat = sessions->seats;
    while (seat && !(seat->chore != SN_CHORE_NONE && is_free(seat)))
        seat = seat->next;
    if ((seat = occupy(seat))) {
        *chore = seat->chore;
        seat->chore = SN_CHORE_NONE;
    } else {
        sessions->tenders--;
    }
    pthread_mutex_unlock(&sessions->lock);
    return seat;
}

static void do_chores(void *sessions, int unused)
{
    sn_chore chore;
    sn_error error; /* a failure has been logged, and the next round tries again */

    (void)unused;
    for (sn_seat *seat; (seat = take_chore(sessions, &chore)); sn_seat_vacate(seat))
        (void)!(chore == SN_CHORE_PARK ? park(seat, &error) : sn_seat_store(seat, &error));
}

/* With the table's lock held. */
static void assign_chores(sn_sessions *sessions, sn_pool *pool, int64_t idle_since, bool store)
{
    int chores = 0;

    for (sn_seat *seat = sessions->seats; seat; seat = seat->next) {
        if (!is_free(seat))
            continue;
        if (sn_worker_last_used(seat->worker) <= idle_since)
            seat->chore = SN_CHORE_PARK;
        else
            seat->chore = (store || seat->chore) && sn_worker_has_changed(seat->worker) ? SN_CHORE_STORE
                                                                                        : SN_CHORE_NONE;
        chores += seat->chore != SN_CHORE_NONE;
    }
    for (; chores > 0 && sessions->tenders < MOST_TENDERS && sn_pool_submit(pool, do_chores, sessions, 0);
         chores--)
        sessions->tenders++;
}

void sn_sessions_tend(sn_sessions *sessions, sn_pool *pool, bool store)
{
    pthread_mutex_lock(&sessions->lock);
    assign_chores(sessions, pool, sn_now_ms() - sessions->upkeep.idle_seconds * INT64_C(1000), store);
    pthread_mutex_unlock(&sessions->lock);
}

void sn_sessions_park_all(sn_sessions *sessions, sn_pool *pool)
{
    pthread_mutex_lock(&sessions->lock);
    assign_chores(sessions, pool, INT64_MAX, true);
    pthread_mutex_unlock(&sessions->lock);
}
