/* The threads that serve the front's calls and tend sessions. The pool grows until every task has a thread,
 * so a slow one delays no other. Threads then stay, since a worker dies with the thread that started it. */
#ifndef SN_KEEPER_POOL_H
#define SN_KEEPER_POOL_H

#include <stdbool.h>
#include <stdint.h>

#include "proto/error.h"

typedef struct sn_pool sn_pool;

SN_MUST_USE sn_status sn_pool_new(sn_pool **out, sn_error *error);
/* Runs `task` on a thread of the pool. False if none can be had. */
SN_MUST_USE bool sn_pool_submit(sn_pool *pool, void (*task)(void *context, int number), void *context,
                                int number);
/* Waits until no task is under way, or until that time of sn_now_ms. Both accept NULL. */
void sn_pool_drain(sn_pool *pool, int64_t deadline);
void sn_pool_free(sn_pool *pool);

#endif
