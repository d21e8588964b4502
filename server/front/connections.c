#include "server/front/connections.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "server/common/clock.h"
#include "server/common/system.h"

#define NEVER INT64_MAX
#define MILLISECOND (SN_SECOND / 1000)
#define IDLE_TIME (600 * SN_SECOND)
#define SCAN_INTERVAL (SN_SECOND / 8) /* the least, however many connections are due */

enum { MIN_LOBBY = 256 };

struct sn_connection {
    TAILQ_ENTRY(sn_connection) entry;
    sn_connections *all;
    sn_connection_list *list; /* NULL once it has been ended */
    int fd;
    sn_phase phase;
    int64_t since, deadline;
    uint64_t delivered;  /* bytes, when a reply's deadline was last put off */
    char key[SN_MAX_ID]; /* that earned the seat */
};

typedef struct {
    const char *status, *body;
} farewell;

static const farewell too_slow = {"408 Request Timeout",
                                  "{\"error\":\"the request came too slowly\",\"code\":\"request_timeout\"}"};
static const farewell crowded_out = {
    "503 Service Unavailable\r\nRetry-After: 1",
    "{\"error\":\"too many connections are open; try again\",\"code\":\"too_many_connections\"}"};

/* ---- With the lock held ---- */

static void move_to(sn_connection *connection, sn_connection_list *list)
{
    if (connection->list) {
        TAILQ_REMOVE(&connection->list->members, connection, entry);
        connection->list->count--;
    }
    connection->list = list;
    if (list) {
        TAILQ_INSERT_TAIL(&list->members, connection, entry);
        list->count++;
    }
}

/* The connection's own thread wakes to a dead socket, and cleans up. */
static void end(sn_connection *connection, const farewell *reason)
{
    if (connection->all->plain && connection->phase == SN_PHASE_RECEIVING) {
        char text[512];
        int size = snprintf(text, sizeof text,
                            "HTTP/1.1 %s\r\nConnection: close\r\nContent-Type: application/json\r\n"
                            "Content-Length: %zu\r\n\r\n%s",
                            reason->status, strlen(reason->body), reason->body);
        send(connection->fd, text, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    shutdown(connection->fd, SHUT_RDWR);
    move_to(connection, NULL);
}

static void join_lobby(sn_connection *connection)
{
    sn_connection_list *lobby = &connection->all->lobby;

    if (lobby->count == lobby->limit)
        end(TAILQ_FIRST(&lobby->members), &crowded_out);
    move_to(connection, lobby);
}

/* A new deadline is rarely the earliest, so a busy connection makes no system call here. */
static void set_phase(sn_connection *connection, sn_phase phase, int64_t now)
{
    sn_connections *all = connection->all;
    bool may_rest = phase == SN_PHASE_IDLE && connection->list == &all->seats;

    connection->phase = phase;
    connection->since = now;
    connection->deadline = phase == SN_PHASE_SERVING ? NEVER : now + (may_rest ? IDLE_TIME : all->patience);
    if (connection->deadline < all->wake_at) {
        all->wake_at = connection->deadline;
        eventfd_write(all->wake_fd, 1);
    }
}

/* The API key that holds more than half of the seats, or NULL: a majority vote, and then a count. */
static const char *greedy_key(const sn_connection_list *seats)
{
    const sn_connection *seated;
    const char *key = "";
    size_t lead = 0, count = 0;

    TAILQ_FOREACH(seated, &seats->members, entry)
    {
        if (lead == 0)
            key = seated->key;
        lead = strcmp(seated->key, key) == 0 ? lead + 1 : lead - 1;
    }
    TAILQ_FOREACH(seated, &seats->members, entry)
    count += strcmp(seated->key, key) == 0;
    return count > seats->limit / 2 ? key : NULL;
}

/* One that has long been idle, or else a greedy key's. A call that has begun to run keeps its seat. */
static sn_connection *seat_to_free(const sn_connections *all, const char *for_key)
{
    const char *greedy = greedy_key(&all->seats);
    int64_t long_ago = sn_clock_now() - all->patience;
    sn_connection *seated, *choice = NULL;

    if (greedy && strcmp(greedy, for_key) == 0)
        greedy = NULL;
    TAILQ_FOREACH(seated, &all->seats.members, entry)
    {
        bool is_idle = seated->phase == SN_PHASE_IDLE;
        if (is_idle && seated->since < long_ago)
            return seated;
        if (greedy && (is_idle || (!choice && seated->phase == SN_PHASE_RECEIVING)) &&
            strcmp(seated->key, greedy) == 0)
            choice = seated;
    }
    return choice;
}

/* Only the kernel knows how much of a reply the caller has taken. */
static bool is_being_read(sn_connection *connection)
{
    struct tcp_info info = {0};

    if (getsockopt(connection->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) != 0 ||
        info.tcpi_bytes_acked < connection->delivered + SN_SLOW_BYTES)
        return false;
    connection->delivered = info.tcpi_bytes_acked;
    return true;
}

/* Gives the earliest deadline that is left, if that is before `earliest`. */
static int64_t expire_list(sn_connection_list *list, int64_t now, int64_t earliest)
{
    for (sn_connection *next, *connection = TAILQ_FIRST(&list->members); connection; connection = next) {
        next = TAILQ_NEXT(connection, entry);
        if (connection->deadline <= now && connection->phase == SN_PHASE_REPLYING &&
            is_being_read(connection))
            connection->deadline = now + connection->all->patience;
        if (connection->deadline <= now)
            end(connection, &too_slow);
        else if (connection->deadline < earliest)
            earliest = connection->deadline;
    }
    return earliest;
}

/* ---- All connections ---- */

sn_status sn_connections_start(sn_connections *out, const sn_front_setup *setup, bool plain, sn_error *error)
{
    *out = (sn_connections){.lock = PTHREAD_MUTEX_INITIALIZER,
                            .lobby.limit = setup->connections > MIN_LOBBY ? setup->connections : MIN_LOBBY,
                            .seats.limit = setup->connections,
                            .plain = plain,
                            .patience = setup->request_seconds * SN_SECOND,
                            .wake_at = NEVER,
                            .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    TAILQ_INIT(&out->lobby.members);
    TAILQ_INIT(&out->seats.members);
    return out->wake_fd >= 0 ? SN_OK : sn_fail_system(error, "watch the deadlines");
}

int sn_connections_expire(sn_connections *connections)
{
    int64_t now = sn_clock_now();

    eventfd_read(connections->wake_fd, &(eventfd_t){0});
    pthread_mutex_lock(&connections->lock);
    if (connections->wake_at <= now) {
        int64_t next = expire_list(&connections->seats, now, expire_list(&connections->lobby, now, NEVER));
        connections->wake_at = next > now + SCAN_INTERVAL ? next : now + SCAN_INTERVAL;
    }
    int64_t wake_at = connections->wake_at;
    pthread_mutex_unlock(&connections->lock);

    if (wake_at == NEVER)
        return -1;
    return (int)((wake_at - now < IDLE_TIME ? wake_at - now : IDLE_TIME) / MILLISECOND) + 1;
}

/* ---- One connection ---- */

sn_connection *sn_connection_open(sn_connections *connections, int fd)
{
    sn_connection *connection = malloc(sizeof *connection);

    if (!connection)
        return NULL;
    *connection = (sn_connection){.all = connections, .fd = fd};
    pthread_mutex_lock(&connections->lock);
    join_lobby(connection);
    set_phase(connection, SN_PHASE_RECEIVING, sn_clock_now());
    pthread_mutex_unlock(&connections->lock);
    return connection;
}

void sn_connection_close(sn_connection *connection)
{
    pthread_mutex_lock(&connection->all->lock);
    move_to(connection, NULL);
    pthread_mutex_unlock(&connection->all->lock);
    free(connection);
}

bool sn_connection_enter(sn_connection *connection, sn_phase phase)
{
    int64_t now = sn_clock_now();

    pthread_mutex_lock(&connection->all->lock);
    bool is_open = connection->list != NULL;
    if (is_open)
        set_phase(connection, phase, now);
    pthread_mutex_unlock(&connection->all->lock);
    return is_open;
}

sn_status sn_connection_seat(sn_connection *connection, const char *key, sn_error *error)
{
    sn_connections *all = connection->all;

    pthread_mutex_lock(&all->lock);
    if (!key && connection->list == &all->seats)
        join_lobby(connection);
    if (key && connection->list == &all->lobby) {
        sn_connection *other = all->seats.count == all->seats.limit ? seat_to_free(all, key) : NULL;
        if (other)
            end(other, &crowded_out);
        if (all->seats.count < all->seats.limit)
            move_to(connection, &all->seats);
        snprintf(connection->key, sizeof connection->key, "%s", key);
    }
    bool refused = key && connection->list != &all->seats;
    pthread_mutex_unlock(&all->lock);

    if (refused)
        return sn_fail(error, SN_UNAVAILABLE, "too_many_connections", NULL,
                       "all %zu connections are in use; try again, or raise --connections", all->seats.limit);
    return SN_OK;
}
