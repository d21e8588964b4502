#include "server/front/worker_links.h"

#include <poll.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "server/common/system.h"

enum {
    MAX_QUEUE = 128,
    MAX_DELIVERIES = 8,
    WARM_BYTES = 1 << 20, /* of a slot stay in memory however long it is idle */
};

struct sn_line {
    sn_channel channel;
    size_t holders; /* its link, and visits */
    bool slot_taken[SN_SLOT_COUNT];
    uint8_t warmth[SN_SLOT_COUNT]; /* rounds of sn_links_cool until a slot's pages past WARM_BYTES go */
    bool answers_quickly;          /* for the holder of the turn */
};

struct sn_link {
    sn_link *next;
    char session[SN_MAX_ID];
    size_t visits;
    uint64_t next_ticket, serving;
    pthread_cond_t turn_passed;
    sn_line *lines[SN_ROLE_COUNT];
};

/* ---- With the lock held ---- */

static sn_link **place_of(sn_links *links, const char *session)
{
    sn_link **place = &links->buckets[sn_table_bucket(session)];

    while (*place && strcmp((*place)->session, session) != 0)
        place = &(*place)->next;
    return place;
}

static sn_line *hold(sn_line *line)
{
    if (line)
        line->holders++;
    return line;
}

static void let_go(sn_line **held)
{
    sn_line *line = *held;

    *held = NULL;
    if (line && --line->holders == 0) {
        sn_channel_close(&line->channel);
        free(line);
    }
}

/* Returns whether it did. */
static bool remove_if_unused(sn_link **place)
{
    sn_link *link = *place;

    if (!link || link->visits > 0)
        return false;
    for (int role = 0; role < SN_ROLE_COUNT; role++)
        if (link->lines[role])
            return false;
    *place = link->next;
    pthread_cond_destroy(&link->turn_passed);
    free(link);
    return true;
}

static sn_line **line_for(const sn_visit *visit)
{
    return &visit->link->lines[sn_role_index(visit->role)];
}

static sn_slot take_slot(sn_line *line)
{
    for (size_t i = 0; line && i < SN_SLOT_COUNT; i++) {
        if (line->slot_taken[i])
            continue;
        line->slot_taken[i] = true;
        return (sn_slot){.line = hold(line), .data = line->channel.window.data + i * SN_SLOT_SIZE};
    }
    return (sn_slot){0};
}

static size_t offset_of(const sn_slot *slot)
{
    return slot->data - slot->line->channel.window.data;
}

static sn_status check_queue(const sn_visit *visit, sn_error *error)
{
    if (visit->link->next_ticket - visit->link->serving < visit->links->queue_limit)
        return SN_OK;
    return sn_fail(error, SN_TOO_MANY, "session_busy", NULL,
                   "%zu calls are already queued at this session; try again", visit->links->queue_limit);
}

/* ---- Visits ---- */

sn_status sn_visit_begin(sn_visit *out, sn_links *links, const char *session, sn_role role, bool wants_slot,
                         sn_error *error)
{
    pthread_mutex_lock(&links->lock);
    sn_link **place = place_of(links, session);
    if (!*place && (*place = malloc(sizeof **place))) {
        **place = (sn_link){.turn_passed = PTHREAD_COND_INITIALIZER};
        snprintf((*place)->session, SN_MAX_ID, "%s", session);
    }
    *out = (sn_visit){.links = links, .link = *place, .role = role};
    if (out->link) {
        out->link->visits++;
        out->slot = take_slot(wants_slot ? *line_for(out) : NULL);
    }
    sn_status status = out->link ? check_queue(out, error) : sn_fail_memory(error);
    pthread_mutex_unlock(&links->lock);
    return status;
}

sn_status sn_visit_take_turn(sn_visit *visit, sn_error *error)
{
    sn_link *link = visit->link;

    pthread_mutex_lock(&visit->links->lock);
    sn_status status = check_queue(visit, error);
    if (status == SN_OK)
        for (uint64_t ticket = link->next_ticket++; link->serving != ticket;)
            pthread_cond_wait(&link->turn_passed, &visit->links->lock);
    pthread_mutex_unlock(&visit->links->lock);
    return status;
}

void sn_visit_pass_turn(sn_visit *visit)
{
    pthread_mutex_lock(&visit->links->lock);
    visit->link->serving++;
    pthread_cond_broadcast(&visit->link->turn_passed);
    pthread_mutex_unlock(&visit->links->lock);
}

/* With the lock held. */
static void cool_later(sn_links *links)
{
    if (!links->cooling)
        timerfd_settime(links->timer_fd, 0, &(struct itimerspec){.it_value.tv_sec = 1}, NULL);
    links->cooling = true;
}

/* With the lock held. Returns whether it must be looked at again. */
static bool cool(sn_line *line)
{
    bool swollen = false;

    for (size_t i = 0; line && i < SN_SLOT_COUNT; i++) {
        if (line->warmth[i] > 0 && !line->slot_taken[i] && --line->warmth[i] == 0)
            madvise(line->channel.window.data + i * SN_SLOT_SIZE + WARM_BYTES, SN_SLOT_SIZE - WARM_BYTES,
                    MADV_REMOVE);
        swollen |= line->warmth[i] > 0;
    }
    return swollen;
}

void sn_links_cool(sn_links *links)
{
    uint64_t expiries;

    pthread_mutex_lock(&links->lock);
    (void)!read(links->timer_fd, &expiries, sizeof expiries);
    links->cooling = false;
    for (size_t bucket = 0; bucket < SN_TABLE_BUCKETS; bucket++)
        for (const sn_link *link = links->buckets[bucket]; link; link = link->next)
            for (int role = 0; role < SN_ROLE_COUNT; role++)
                if (cool(link->lines[role]))
                    cool_later(links);
    pthread_mutex_unlock(&links->lock);
}

/* With the lock held. */
static void give_back(const sn_slot *slot, sn_links *links)
{
    const size_t index = offset_of(slot) / SN_SLOT_SIZE;

    slot->line->slot_taken[index] = false;
    if (slot->used > WARM_BYTES) {
        slot->line->warmth[index] = 2; /* the first round may come at once */
        cool_later(links);
    }
}

void sn_visit_end(sn_visit *visit)
{
    sn_slot *slot = &visit->slot;

    if (!visit->link)
        return;
    if (slot->line)
        sodium_memzero(slot->data, slot->used);
    pthread_mutex_lock(&visit->links->lock);
    if (slot->line)
        give_back(slot, visit->links);
    let_go(&slot->line);
    let_go(&visit->line);
    visit->link->visits--;
    remove_if_unused(place_of(visit->links, visit->link->session));
    pthread_mutex_unlock(&visit->links->lock);
    *visit = (sn_visit){0};
}

/* ---- Calling the worker ---- */

static sn_status open_line(sn_line **out, sn_links *links, const sn_caller *caller, sn_error *error)
{
    sn_message reply = {0};
    sn_line *line = calloc(1, sizeof *line);

    *out = NULL;
    if (!line)
        return sn_fail_memory(error);
    sn_status status =
        sn_keeper_call(links->keeper, caller, (sn_outgoing){.kind = SN_MSG_CONNECT}, &reply, error);
    if (status == SN_OK)
        status = sn_channel_adopt(&line->channel, &reply, error);
    sn_message_clear(&reply);
    if (status == SN_OK)
        *out = line;
    else
        free(line);
    return status;
}

/* Puts a new line in the place of the session's old one, and of the visit's. */
static sn_status reconnect(sn_visit *visit, const sn_caller *caller, sn_error *error)
{
    struct epoll_event hang_up = {.events = EPOLLONESHOT, .data.u32 = sn_table_bucket(visit->link->session)};
    sn_line *line;
    sn_status status = open_line(&line, visit->links, caller, error);

    pthread_mutex_lock(&visit->links->lock);
    let_go(&visit->line);
    let_go(line_for(visit));
    *line_for(visit) = hold(line);
    visit->line = hold(line);
    /* If this fails, a dead line stays only until the next call or sweep. */
    if (line)
        epoll_ctl(visit->links->epoll_fd, EPOLL_CTL_ADD, line->channel.fd, &hang_up);
    pthread_mutex_unlock(&visit->links->lock);
    return status;
}

/* A slot in an earlier worker's window is no room for this one; what was received there is copied. */
static sn_status send_request(sn_visit *visit, sn_outgoing *request, sn_error *error)
{
    const sn_slot *slot = &visit->slot;
    size_t start = (slot->used + 63) / 64 * 64;

    request->room =
        slot->line == visit->line ? (sn_room){offset_of(slot) + start, SN_SLOT_SIZE - start} : (sn_room){0};
    visit->line->channel.room_used = 0;
    return sn_send(&visit->line->channel, request, error);
}

/* A request that no worker has received can safely go to the session's next one, and that one too may be
 * parked before it is reached. */
static sn_status deliver(sn_visit *visit, const sn_caller *caller, sn_outgoing *request, sn_error *error)
{
    sn_status status = SN_OK;

    pthread_mutex_lock(&visit->links->lock);
    visit->line = hold(*line_for(visit));
    pthread_mutex_unlock(&visit->links->lock);

    for (int tries = 0; tries < MAX_DELIVERIES; tries++) {
        if ((!visit->line || visit->line->channel.broken) &&
            (status = reconnect(visit, caller, error)) != SN_OK)
            break;
        status = send_request(visit, request, error);
        if (status == SN_OK || !visit->line->channel.broken)
            break;
    }
    return status;
}

sn_status sn_visit_call(sn_visit *visit, const sn_caller *caller, sn_outgoing request, sn_message *reply,
                        sn_error *error)
{
    sn_error cause;
    sn_status status = deliver(visit, caller, &request, error);

    if (status == SN_OK) {
        sn_line *line = visit->line;
        sn_poll_eagerly(&(struct pollfd){.fd = line->channel.fd, .events = POLLIN}, 1,
                        &line->answers_quickly);
        status = sn_receive_reply(&line->channel, reply, error);
    }
    if (!visit->line)
        return status;

    size_t room_used = visit->line->channel.room_used;
    if (room_used > 0 && request.room.size > 0)
        visit->slot.used = SN_SLOT_SIZE - (room_used < request.room.size ? request.room.size - room_used : 0);
    /* The keeper knows why a worker went in mid-call: it died, or its session was deleted. */
    if (visit->line->channel.broken && reconnect(visit, caller, &cause) != SN_OK) {
        *error = cause;
        status = cause.status;
    }
    return status;
}

static bool has_hung_up(const sn_line *line)
{
    return poll(&(struct pollfd){.fd = line->channel.fd}, 1, 0) > 0;
}

void sn_links_sweep(sn_links *links, size_t bucket)
{
    pthread_mutex_lock(&links->lock);
    for (sn_link **place = &links->buckets[bucket]; *place;) {
        sn_line **lines = (*place)->lines;
        for (int role = 0; role < SN_ROLE_COUNT; role++)
            if (lines[role] && has_hung_up(lines[role]))
                let_go(&lines[role]);
        if (!remove_if_unused(place))
            place = &(*place)->next;
    }
    pthread_mutex_unlock(&links->lock);
}

sn_status sn_links_start(sn_links *out, sn_keeper_link *keeper, int connections, sn_error *error)
{
    int half = connections / 2 + 1;

    *out = (sn_links){.lock = PTHREAD_MUTEX_INITIALIZER,
                      .keeper = keeper,
                      .queue_limit = half < MAX_QUEUE ? half : MAX_QUEUE,
                      .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
                      .timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
    struct epoll_event expiry = {.events = EPOLLIN, .data.u32 = SN_LINKS_COOL};
    return epoll_ctl(out->epoll_fd, EPOLL_CTL_ADD, out->timer_fd, &expiry) == 0
               ? SN_OK
               : sn_fail_system(error, "watch the workers");
}
