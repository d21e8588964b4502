#include "server/front/keeper_link.h"

#include <sodium.h>

#include "server/common/system.h"

enum { MAX_INQUIRIES = 2 };

sn_status sn_keeper_link_start(sn_keeper_link *keeper, int board_fd, sn_error *error)
{
    pthread_mutex_init(&keeper->lock, NULL);
    sem_init(&keeper->inquiries, 0, MAX_INQUIRIES);
    return sn_region_map_window(&keeper->board, board_fd, error);
}

sn_status sn_keeper_open(sn_keeper_link *keeper, sn_channel *out, sn_error *error)
{
    sn_outgoing opening = {.kind = SN_MSG_CALL};
    sn_status status = sn_channel_pair(out, &opening.socket, error);

    if (status == SN_OK)
        status = sn_send(&keeper->channel, &opening, error);
    sn_fd_close(&opening.socket);
    return status;
}

sn_status sn_keeper_call(sn_keeper_link *keeper, const sn_caller *caller, sn_outgoing request,
                         sn_message *reply, sn_error *error)
{
    sn_channel channel;

    request.note = SN_NOTE(*caller);
    sn_status status = sn_keeper_open(keeper, &channel, error);
    if (status == SN_OK)
        status = sn_call(&channel, &request, reply, error);
    sn_channel_close(&channel);
    return status;
}

static uint64_t revocations(const sn_keeper_link *keeper)
{
    return atomic_load(&((sn_board *)keeper->board.data)->revocations);
}

bool sn_grant_is_current(const sn_keeper_link *keeper, const sn_cached_grant *grant)
{
    return grant->revocations == revocations(keeper);
}

static sn_status ask(sn_keeper_link *keeper, sn_grant *out, const sn_caller *caller, sn_error *error)
{
    sn_message reply = {0};
    sn_status status = sn_keeper_call(keeper, caller, (sn_outgoing){.kind = SN_MSG_AUTHORIZE}, &reply, error);

    if (status == SN_OK)
        status = sn_message_note(out, sizeof *out, &reply, error);
    sn_message_clear(&reply);
    return status;
}

/* Anyone can make up tokens, so those that were never granted wait here rather than in the keeper. */
static sn_status inquire(sn_keeper_link *keeper, sn_grant *out, const sn_caller *caller, sn_error *error)
{
    while (sem_wait(&keeper->inquiries) != 0)
        continue;
    sn_status status = ask(keeper, out, caller, error);
    sem_post(&keeper->inquiries);
    return status;
}

sn_status sn_keeper_authorize(sn_keeper_link *keeper, sn_cached_grant *out, const sn_caller *caller,
                              sn_error *error)
{
    sn_cached_grant fresh = {.revocations = revocations(keeper)};

    crypto_generichash(fresh.caller_hash, sizeof fresh.caller_hash, (const uint8_t *)caller,
                       offsetof(sn_caller, item), NULL, 0);
    sn_cached_grant *cached =
        &keeper->grants[(fresh.caller_hash[0] << 8 | fresh.caller_hash[1]) % SN_GRANT_CACHE_SIZE];

    pthread_mutex_lock(&keeper->lock);
    *out = *cached;
    pthread_mutex_unlock(&keeper->lock);
    bool is_known = sodium_memcmp(out->caller_hash, fresh.caller_hash, sizeof fresh.caller_hash) == 0;
    if (is_known && out->revocations == fresh.revocations)
        return SN_OK;

    sn_status status = (is_known ? ask : inquire)(keeper, &fresh.grant, caller, error);
    *out = fresh;
    if (status != SN_OK && !is_known)
        return status;
    /* A revoked token becomes unknown again. */
    pthread_mutex_lock(&keeper->lock);
    *cached = status == SN_OK ? fresh : (sn_cached_grant){0};
    pthread_mutex_unlock(&keeper->lock);
    return status;
}
