#include "server/keeper/pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/common/protocol.h"

/* A connection makes one call at a time. The rest is for calls that outlast a front. */
enum { MAX_THREADS = 2 * SN_MAX_CONNECTIONS };

struct sn_pool {
    void (*serve)(void *context, int fd);
    void *context;
    pthread_mutex_t lock;
    pthread_cond_t work, idle;
    bool closing;
    size_t thread_count, waiting_count;
    size_t call_count; /* waiting or being served; never above thread_count */
    int waiting[MAX_THREADS];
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
        int fd = pool->waiting[--pool->waiting_count];
        pthread_mutex_unlock(&pool->lock);
        pool->serve(pool->context, fd);
        pthread_mutex_lock(&pool->lock);
        if (--pool->call_count == 0)
            pthread_cond_signal(&pool->idle);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

sn_status sn_pool_new(sn_pool **out, void (*serve)(void *context, int fd), void *context, sn_error *error)
{
    sn_pool *pool = *out = calloc(1, sizeof *pool);

    if (!pool)
        return sn_fail_memory(error);
    pool->serve = serve;
    pool->context = context;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work, NULL);
    pthread_cond_init(&pool->idle, NULL);
    return SN_OK;
}

void sn_pool_submit(sn_pool *pool, int fd)
{
    pthread_mutex_lock(&pool->lock);
    if (pool->call_count == pool->thread_count && pool->thread_count < MAX_THREADS &&
        pthread_create(&pool->threads[pool->thread_count], NULL, run, pool) == 0)
        pool->thread_count++;
    if (pool->call_count < pool->thread_count) {
        pool->call_count++;
        pool->waiting[pool->waiting_count++] = fd;
        pthread_cond_signal(&pool->work);
    } else {
        close(fd);
    }
    pthread_mutex_unlock(&pool->lock);
}

void sn_pool_drain(sn_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    while (pool->call_count > 0)
        pthread_cond_wait(&pool->idle, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

void sn_pool_free(sn_pool *pool)
{
    if (!pool)
        return;
    sn_pool_drain(pool);
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->work);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    free(pool);
}
