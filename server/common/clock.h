#ifndef SN_COMMON_CLOCK_H
#define SN_COMMON_CLOCK_H

#include <stdint.h>
#include <time.h>

#define SN_SECOND ((int64_t)1000000000)

/* Nanoseconds on a clock that never goes back. */
static inline int64_t sn_clock_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SN_SECOND + now.tv_nsec;
}

static inline int64_t sn_now_ms(void)
{
    return sn_clock_now() / (SN_SECOND / 1000);
}

/* A deadline as pthread's timed waits take it. */
static inline struct timespec sn_wall_clock_after(int64_t nanoseconds)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    nanoseconds += now.tv_nsec;
    return (struct timespec){now.tv_sec + nanoseconds / SN_SECOND, nanoseconds % SN_SECOND};
}

#endif
