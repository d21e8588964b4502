#include "server/front/keeper_link.h"

#include <sodium.h>

#include "server/common/system.h"

sn_status sn_keeper_call(sn_keeper_link *keeper, const sn_caller *caller, sn_outgoing request,
                         sn_message *reply, sn_error *error)
{
    sn_outgoing opening = {.kind = SN_MSG_CALL};
    sn_channel channel;

    request.note = SN_NOTE(*caller);
    sn_status status = sn_channel_pair(&channel, &opening.socket, error);
    if (status == SN_OK)
        status = sn_send(&keeper->channel, &opening, error);
    sn_fd_close(&opening.socket);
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
    if (out->revocations == fresh.revocations &&
        sodium_memcmp(out->caller_hash, fresh.caller_hash, sizeof fresh.caller_hash) == 0)
        return SN_OK;

    sn_status status = ask(keeper, &fresh.grant, caller, error);
    *out = fresh;
    if (status != SN_OK)
        return status;
    pthread_mutex_lock(&keeper->lock);
    *cached = fresh;
    pthread_mutex_unlock(&keeper->lock);
    return SN_OK;
}
