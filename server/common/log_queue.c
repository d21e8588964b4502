#include "server/common/log_queue.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/common/clock.h"
#include "server/common/system.h"

enum { CAPACITY = 64 << 10 };

static struct {
    pthread_mutex_t lock; /* never held while writing */
    pthread_cond_t filled, drained;
    bool has_writer, is_writing;
    size_t size;
    char lines[CAPACITY];
    atomic_uint_fast64_t losses;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER,
           .filled = PTHREAD_COND_INITIALIZER,
           .drained = PTHREAD_COND_INITIALIZER};

void sn_log_queue_add_losses(uint64_t lines)
{
    atomic_fetch_add(&queue.losses, lines);
}

uint64_t sn_log_queue_take_losses(void)
{
    return atomic_exchange(&queue.losses, 0);
}

static bool write_line(const char *line, size_t size)
{
    sn_error ignored;

    return sn_fd_write(STDERR_FILENO, (sn_bytes){(const uint8_t *)line, size}, &ignored) == SN_OK;
}

static size_t take_batch(char batch[CAPACITY])
{
    pthread_mutex_lock(&queue.lock);
    queue.is_writing = false;
    pthread_cond_broadcast(&queue.drained);
    while (queue.size == 0)
        pthread_cond_wait(&queue.filled, &queue.lock);
    const size_t size = queue.size;
    memcpy(batch, queue.lines, size);
    queue.size = 0;
    queue.is_writing = true;
    pthread_mutex_unlock(&queue.lock);
    return size;
}

static void *write_forever(void *unused)
{
    static char batch[CAPACITY];

    for (;;) {
        const char *end = batch + take_batch(batch);
        for (const char *line = batch, *next; line < end; line = next) {
            next = (const char *)memchr(line, '\n', end - line) + 1;
            if (!write_line(line, next - line))
                sn_log_queue_add_losses(1);
        }
    }
    return unused;
}

void sn_log_queue_start(void)
{
    sigset_t all, before;
    pthread_t writer;

    /* The writer inherits the mask, and must take no signal that the process means to wait for. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    queue.has_writer = pthread_create(&writer, NULL, write_forever, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (queue.has_writer) {
        pthread_detach(writer);
        atexit(sn_log_queue_flush);
    }
}

bool sn_log_queue_push(const char *line, size_t size)
{
    if (!queue.has_writer)
        return write_line(line, size);
    pthread_mutex_lock(&queue.lock);
    const bool fits = size <= CAPACITY - queue.size;
    if (fits) {
        memcpy(queue.lines + queue.size, line, size);
        queue.size += size;
        pthread_cond_signal(&queue.filled);
    }
    pthread_mutex_unlock(&queue.lock);
    return fits;
}

void sn_log_queue_flush(void)
{
    const struct timespec deadline = sn_wall_clock_after(SN_SECOND / 2);

    pthread_mutex_lock(&queue.lock);
    while ((queue.size > 0 || queue.is_writing) &&
           pthread_cond_timedwait(&queue.drained, &queue.lock, &deadline) == 0)
        continue;
    pthread_mutex_unlock(&queue.lock);
}
