/* What one request leaves behind: its id, its part in the metrics, and perhaps a line of the log. */
#ifndef SN_FRONT_TRACE_H
#define SN_FRONT_TRACE_H

#include "server/common/protocol.h"

typedef struct {
    char id[SN_MAX_REQUEST_ID];
    int64_t started;
    bool is_counted;
    sn_request_record record;
} sn_trace;

/* Call it before any thread starts. */
void sn_traces_start(sn_counters *counters);

/* Keeps the id that the caller has `offered` if it is sane, and else makes one. Both texts may be NULL. */
void sn_trace_begin(sn_trace *out, const char *offered, const char *token);
/* Counts the request, before its reply leaves, so that its caller finds it in the metrics. */
void sn_trace_reply(sn_trace *trace, int status);
/* Logs it. `grant` is all zeros unless its token was found valid. */
void sn_trace_end(sn_trace *trace, const sn_route *route, const sn_grant *grant);

#endif
