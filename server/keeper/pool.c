#include "server/keeper/pool.h"

#include <pthread.h>
#include <stdlib.h>

#include "server/common/protocol.h"

/* A connection makes one call at a time. The rest is for calls that outlast a front. */
enum { MAX_THREADS = 2 * SN_MAX_CONNECTIONS };

typedef struct {
    void (*run)(void *context, int number);
    void *context;
    int number;
} job;

struct sn_pool {
    pthread_mutex_t lock;
    pthread_cond_t work, idle;
    bool closing;
    size_t thread_count, waiting_count;
    size_t call_count; /* waiting or being served; never above thread_count */
    job waiting[MAX_THREADS];
    pthread_t threads[MAX_THREADS];
};

static void *run(void *argument)
{
    sn_pool *pool = argument;

    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        if (pool->waiting_count == 0) {
            pthread_cond_wait(&pool->work, &pool->lock);
            continue;
        }
        const job next = pool->waiting[--pool->waiting_count];
        pthread_mutex_unlock(&pool->lock);
        next.run(next.context, next.number);
        pthread_mutex_lock(&pool->lock);
        if (--pool->call_count == 0)
            pthread_cond_signal(&pool->idle);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

sn_status sn_pool_new(sn_pool **out, sn_error *error)
{
    sn_pool *pool = *out = calloc(1, sizeof *pool);

    if (!pool)
        return sn_fail_memory(error);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work, NULL);
    pthread_cond_init(&pool->idle, NULL);
    return SN_OK;
}

bool sn_pool_submit(sn_pool *pool, void (*task)(void *context, int number), void *context, int number)
{
    pthread_mutex_lock(&pool->lock);
    if (pool->call_count == pool->thread_count && pool->thread_count < MAX_THREADS &&
        pthread_create(&pool->threads[pool->thread_count], NULL, run, pool) == 0)
        pool->thread_count++;
    const bool accepted = pool->call_count < pool->thread_count;
    if (accepted) {
        pool->call_count++;
        pool->waiting[pool->waiting_count++] = (job){task, context, number};
        pthread_cond_signal(&pool->work);
    }
    pthread_mutex_unlock(&pool->lock);
    return accepted;
}

void sn_pool_drain(sn_pool *pool, int64_t deadline)
{
    const struct timespec until = {deadline / 1000, deadline % 1000 * 1000000};

    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    for (int result = 0; pool->call_count > 0 && result == 0;)
        result = pthread_cond_clockwait(&pool->idle, &pool->lock, CLOCK_MONOTONIC, &until);
    pthread_mutex_unlock(&pool->lock);
}

void sn_pool_free(sn_pool *pool)
{
    if (!pool)
        return;
    sn_pool_drain(pool, INT64_MAX);
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->work);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    free(pool);
}
