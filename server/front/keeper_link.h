/* The front's way to the keeper, and its memory of what the keeper has granted. Any thread may call it. */
#ifndef SN_FRONT_KEEPER_LINK_H
#define SN_FRONT_KEEPER_LINK_H

#include <pthread.h>
#include <semaphore.h>

#include "server/common/channel.h"

enum { SN_GRANT_CACHE_SIZE = 16384 };

typedef struct {
    uint8_t caller_hash[32];
    uint64_t revocations; /* as the board stood before the keeper was asked */
    sn_grant grant;
} sn_cached_grant;

typedef struct {
    sn_channel channel;
    sn_region board; /* an sn_board */
    sem_t inquiries; /* how many more unknown tokens may be put to the keeper now */
    pthread_mutex_t lock;
    sn_cached_grant grants[SN_GRANT_CACHE_SIZE];
} sn_keeper_link;

/* Readies all but the channel. Takes over `board_fd`. */
SN_MUST_USE sn_status sn_keeper_link_start(sn_keeper_link *keeper, int board_fd, sn_error *error);

/* A channel for one call. Close it whatever the result. */
SN_MUST_USE sn_status sn_keeper_open(sn_keeper_link *keeper, sn_channel *out, sn_error *error);
/* Sends `request` with the caller as its note. `reply` is NULL, or starts empty and is cleared afterwards. */
SN_MUST_USE sn_status sn_keeper_call(sn_keeper_link *keeper, const sn_caller *caller, sn_outgoing request,
                                     sn_message *reply, sn_error *error);

/* What the token may do with the session. Asks the keeper only the first time, and after any revocation. */
SN_MUST_USE sn_status sn_keeper_authorize(sn_keeper_link *keeper, sn_cached_grant *out,
                                          const sn_caller *caller, sn_error *error);
/* Whether nothing has been revoked since. */
bool sn_grant_is_current(const sn_keeper_link *keeper, const sn_cached_grant *grant);

#endif
