#include "server/keeper/ledger.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "server/common/channel.h"
#include "server/common/log.h"
#include "server/common/system.h"

enum { BLOCKS_PER_LIMIT = 100, MOST_BLOCK_ROWS = 1 << 20, STOP = 0 /* the event that is no lease's */ };

/* Workers can write the meter, so the keeper believes `used` only between two figures of its own. */
typedef struct {
    sn_account_name name;
    sn_region meter;
    uint64_t seen, durable;
    size_t leases;
} account;

struct sn_lease {
    sn_lease *next;
    sn_ledger *ledger;
    account *account;
    uint64_t serial, max_rows;
    sn_channel channel;
};

struct sn_ledger {
    sn_store *store;
    pthread_mutex_t lock;
    pthread_t thread;
    int epoll_fd, stop_fd;
    sn_lease *leases;
    uint64_t serials;
};

static sn_meter *meter_of(const account *a)
{
    return (sn_meter *)a->meter.data;
}

static void read_meter(account *a)
{
    const uint64_t used = atomic_load(&meter_of(a)->used);

    if (used > a->seen)
        a->seen = used < a->durable ? used : a->durable;
}

static sn_status raise_ceiling(const sn_lease *lease, uint64_t wanted, sn_error *error)
{
    account *a = lease->account;
    const uint64_t share = lease->max_rows / BLOCKS_PER_LIMIT;

    if (wanted > lease->max_rows)
        return sn_fail_message(error);
    read_meter(a);
    if (wanted <= a->durable)
        return SN_OK;

    uint64_t ceiling = a->seen + (share < MOST_BLOCK_ROWS ? share : MOST_BLOCK_ROWS);
    ceiling = ceiling < wanted ? wanted : ceiling > lease->max_rows ? lease->max_rows : ceiling;
    sn_status status = sn_store_set_rows(lease->ledger->store, a->name.text, ceiling, error);
    if (status == SN_OK)
        atomic_store(&meter_of(a)->durable, a->durable = ceiling);
    return status;
}

static void answer(sn_lease *lease)
{
    sn_message request;
    sn_error error;
    uint64_t wanted = 0;
    sn_status status = sn_receive(&lease->channel, &request, &error);

    if (status == SN_OK)
        status = request.kind == SN_MSG_LEASE ? sn_message_note(&wanted, sizeof wanted, &request, &error)
                                              : sn_fail_message(&error);
    if (status == SN_OK)
        status = raise_ceiling(lease, wanted, &error);
    sn_message_clear(&request);
    if (!lease->channel.broken)
        sn_answer(&lease->channel, status, (sn_outgoing){0}, &error);
    if (lease->channel.broken)
        epoll_ctl(lease->ledger->epoll_fd, EPOLL_CTL_DEL, lease->channel.fd, NULL);
}

static void *serve(void *argument)
{
    sn_ledger *ledger = argument;

    for (;;) {
        struct epoll_event event;
        if (epoll_wait(ledger->epoll_fd, &event, 1, -1) < 1)
            continue;
        if (event.data.u64 == STOP)
            return NULL;
        pthread_mutex_lock(&ledger->lock);
        for (sn_lease *lease = ledger->leases; lease; lease = lease->next)
            if (lease->serial == event.data.u64)
                answer(lease);
        pthread_mutex_unlock(&ledger->lock);
    }
}

static bool watch(const sn_ledger *ledger, int fd, uint64_t serial)
{
    return epoll_ctl(ledger->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.u64 = serial}}) ==
           0;
}

static void release(sn_ledger *ledger)
{
    sn_fd_close(&ledger->epoll_fd);
    sn_fd_close(&ledger->stop_fd);
    free(ledger);
}

sn_status sn_ledger_new(sn_ledger **out, sn_store *store, sn_error *error)
{
    sn_ledger *ledger = malloc(sizeof *ledger);

    *out = NULL;
    if (!ledger)
        return sn_fail_memory(error);
    *ledger = (sn_ledger){.store = store,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
                          .stop_fd = eventfd(0, EFD_CLOEXEC)};
    if (!watch(ledger, ledger->stop_fd, STOP) ||
        (errno = pthread_create(&ledger->thread, NULL, serve, ledger))) {
        const sn_status status = sn_fail_system(error, "start counting rows");
        release(ledger);
        return status;
    }
    *out = ledger;
    return SN_OK;
}

void sn_ledger_free(sn_ledger *ledger)
{
    if (!ledger)
        return;
    eventfd_write(ledger->stop_fd, 1);
    pthread_join(ledger->thread, NULL);
    release(ledger);
}

static sn_status open_account(account **out, const sn_ledger *ledger, const char *lineage, sn_error *error)
{
    account fresh = {.name = sn_account_name_of(lineage)};

    for (const sn_lease *lease = ledger->leases; lease; lease = lease->next) {
        if (strcmp(lease->account->name.text, fresh.name.text) == 0) {
            (*out = lease->account)->leases++;
            return SN_OK;
        }
    }

    sn_status status = sn_store_get_rows(ledger->store, &fresh.durable, fresh.name.text, error);
    if (status != SN_OK || (status = sn_region_new_window(&fresh.meter, sizeof(sn_meter), error)) != SN_OK)
        return status;
    if (!(*out = malloc(sizeof fresh))) {
        sn_region_free(&fresh.meter);
        return sn_fail_memory(error);
    }
    fresh.leases = 1;
    fresh.seen = fresh.durable;
    atomic_store(&meter_of(&fresh)->used, fresh.durable);
    atomic_store(&meter_of(&fresh)->durable, fresh.durable);
    **out = fresh;
    return SN_OK;
}

static void close_account(account *a, const sn_ledger *ledger)
{
    sn_error error;

    if (!a || --a->leases > 0)
        return;
    read_meter(a);
    if (a->seen < a->durable && sn_store_set_rows(ledger->store, a->name.text, a->seen, &error) != SN_OK)
        sn_log_warning("unused rows stay counted: %s", error.message);
    sn_region_free(&a->meter);
    free(a);
}

static void discard(sn_lease *lease)
{
    if (lease->channel.fd)
        epoll_ctl(lease->ledger->epoll_fd, EPOLL_CTL_DEL, lease->channel.fd, NULL);
    sn_channel_close(&lease->channel);
    close_account(lease->account, lease->ledger);
    free(lease);
}

/* A worker that does not read its answers must not hold up the others. */
static bool never_waits_to_send(int fd)
{
    return setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_usec = 1}, sizeof(struct timeval)) ==
           0;
}

sn_status sn_lease_begin(sn_lease **out, int *socket, int *meter, sn_ledger *ledger, const char *lineage,
                         uint64_t max_rows, sn_error *error)
{
    sn_lease *lease = malloc(sizeof *lease);

    *out = NULL;
    if (!lease)
        return sn_fail_memory(error);
    pthread_mutex_lock(&ledger->lock);
    *lease = (sn_lease){
        .next = ledger->leases, .ledger = ledger, .serial = ++ledger->serials, .max_rows = max_rows};
    sn_status status = open_account(&lease->account, ledger, lineage, error);
    if (status == SN_OK)
        status = sn_channel_pair(&lease->channel, socket, error);
    if (status == SN_OK &&
        !(never_waits_to_send(lease->channel.fd) && watch(ledger, lease->channel.fd, lease->serial)))
        status = sn_fail_system(error, "watch a worker");
    if (status == SN_OK) {
        *meter = lease->account->meter.fd;
        *out = ledger->leases = lease;
    } else {
        discard(lease);
    }
    pthread_mutex_unlock(&ledger->lock);
    return status;
}

void sn_lease_end(sn_lease *lease)
{
    if (!lease)
        return;
    sn_ledger *ledger = lease->ledger;
    pthread_mutex_lock(&ledger->lock);
    sn_lease **place = &ledger->leases;
    while (*place != lease)
        place = &(*place)->next;
    *place = lease->next;
    discard(lease);
    pthread_mutex_unlock(&ledger->lock);
}
