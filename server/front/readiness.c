#include "server/front/readiness.h"

#include <poll.h>

#include "server/common/clock.h"

enum { PATIENCE_MS = 2000, SHARED_MS = 250 };

static sn_status fail_silent(sn_error *error)
{
    return sn_fail(error, SN_UNAVAILABLE, "keeper_silent", NULL,
                   "the keeper, or its store, has not answered within %d ms", PATIENCE_MS);
}

static bool becomes(const sn_channel *channel, short event)
{
    return poll(&(struct pollfd){.fd = channel->fd, .events = event}, 1, PATIENCE_MS) > 0;
}

static sn_status probe(sn_keeper_link *keeper, sn_error *error)
{
    sn_message reply = {0};
    sn_channel channel;

    if (!becomes(&keeper->channel, POLLOUT))
        return fail_silent(error);
    sn_status status = sn_keeper_open(keeper, &channel, error);
    if (status == SN_OK)
        status = sn_send(&channel, &(sn_outgoing){.kind = SN_MSG_PROBE}, error);
    if (status == SN_OK)
        status = becomes(&channel, POLLIN) ? sn_receive_reply(&channel, &reply, error) : fail_silent(error);
    sn_message_clear(&reply);
    sn_channel_close(&channel);
    return status;
}

sn_status sn_readiness_check(sn_readiness *readiness, sn_keeper_link *keeper, sn_error *error)
{
    const struct timespec deadline = sn_wall_clock_after(PATIENCE_MS * (SN_SECOND / 1000));

    if (atomic_load(&((sn_board *)keeper->board.data)->is_stopping))
        return sn_fail(error, SN_UNAVAILABLE, "stopping", NULL, "the daemon is stopping");
    if (pthread_mutex_timedlock(&readiness->lock, &deadline) != 0)
        return fail_silent(error);
    if (sn_now_ms() >= readiness->good_until) {
        readiness->verdict.status = probe(keeper, &readiness->verdict) == SN_OK ? SN_OK : SN_UNAVAILABLE;
        readiness->good_until = sn_now_ms() + SHARED_MS;
    }
    *error = readiness->verdict;
    pthread_mutex_unlock(&readiness->lock);
    return error->status;
}
