/* The threads that serve the front's calls. The pool grows until every call has a thread, so a slow call
 * delays no other. Threads then stay, since a worker dies with the thread that started it. */
#ifndef SN_KEEPER_POOL_H
#define SN_KEEPER_POOL_H

#include "proto/error.h"

typedef struct sn_pool sn_pool;

/* `serve` runs on a thread of the pool, and closes `fd`. */
SN_MUST_USE sn_status sn_pool_new(sn_pool **out, void (*serve)(void *context, int fd), void *context,
                                  sn_error *error);
/* Takes over `fd`, and just closes it if no thread can be had. */
void sn_pool_submit(sn_pool *pool, int fd);
/* Waits until no call is under way. Both accept NULL. */
void sn_pool_drain(sn_pool *pool);
void sn_pool_free(sn_pool *pool);

#endif
