#ifndef SN_KEEPER_CLOCK_H
#define SN_KEEPER_CLOCK_H

#include <stdint.h>
#include <time.h>

/* The clock of sn_pulse. */
static inline int64_t sn_now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

#endif
