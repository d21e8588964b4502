/* Whether the daemon can take work: it is not stopping, its keeper answers, and its store works. */
#ifndef SN_FRONT_READINESS_H
#define SN_FRONT_READINESS_H

#include "server/front/keeper_link.h"

/* Anyone may ask, so the keeper's answer is shared for a moment. Starts as zeros, with its lock readied. */
typedef struct {
    pthread_mutex_t lock; /* held while the keeper is asked */
    int64_t good_until;
    sn_error verdict; /* its status is SN_OK if ready */
} sn_readiness;

/* Fails with 503 and the reason. It waits for a silent keeper for a few seconds at most. */
SN_MUST_USE sn_status sn_readiness_check(sn_readiness *readiness, sn_keeper_link *keeper, sn_error *error);

#endif
