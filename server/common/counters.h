/* What the front counts for /metrics. It lies on the board, so that it outlasts a front and the keeper can
 * read it, and it holds only numbers, so that no caller's text can become a label. */
#ifndef SN_COMMON_COUNTERS_H
#define SN_COMMON_COUNTERS_H

#include <stdatomic.h>

#include "proto/command.h"

typedef enum {
    SN_ANSWERED, /* a success, or a verdict that weights or data could have turned into one */
    SN_REFUSED,
    SN_FAILED,
    SN_ABANDONED, /* the connection ended before there was a reply */
    SN_ENDING_COUNT
} sn_ending;

enum {
    SN_NO_ROUTE = SN_CMD_COUNT, /* stands for a command, for a request that matched none */
    SN_LATENCY_BOUNDS = 14,
    SN_REASON_COUNT = 30,
};

typedef struct {
    atomic_uint_fast64_t endings[SN_ENDING_COUNT];
    atomic_uint_fast64_t latencies[SN_LATENCY_BOUNDS + 1], microseconds; /* each bucket on its own */
} sn_route_counters;

typedef struct {
    sn_route_counters routes[SN_NO_ROUTE + 1];
    atomic_uint_fast64_t refusals[SN_REASON_COUNT];
} sn_counters;

extern const char *const sn_ending_names[SN_ENDING_COUNT];
extern const char *const sn_reason_names[SN_REASON_COUNT];
extern const int64_t sn_latency_bounds[SN_LATENCY_BOUNDS]; /* in microseconds */

/* One request that is over. */
typedef struct {
    int route;     /* an sn_command, or SN_NO_ROUTE */
    int status;    /* of its reply, or 0 */
    char code[32]; /* of its error, or "" */
    int64_t microseconds;
} sn_request_record;

const char *sn_route_name(int route);
sn_ending sn_ending_of(const sn_request_record *record);
/* Takes no lock and makes no system call. */
void sn_counters_add(sn_counters *counters, const sn_request_record *record);

#endif
