#include "server/front/trace.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "server/common/clock.h"
#include "server/common/log.h"
#include "server/common/log_queue.h"

enum { LINES_A_SECOND = 100 };

static struct {
    sn_counters *counters;
    uint8_t id_key[crypto_shorthash_KEYBYTES];
    atomic_uint_fast64_t ids_made;
    atomic_int_fast64_t second[SN_LOG_DEBUG], lines[SN_LOG_DEBUG]; /* by level */
} traces;

void sn_traces_start(sn_counters *counters)
{
    traces.counters = counters;
    crypto_shorthash_keygen(traces.id_key);
}

/* A keyed hash of a count: it needs no system call, and tells no tenant how many calls the others make. */
static void make_id(char id[SN_MAX_REQUEST_ID])
{
    const uint64_t serial = atomic_fetch_add_explicit(&traces.ids_made, 1, memory_order_relaxed);
    uint8_t hash[crypto_shorthash_BYTES];

    crypto_shorthash(hash, (const uint8_t *)&serial, sizeof serial, traces.id_key);
    sodium_bin2hex(id, SN_MAX_REQUEST_ID, hash, sizeof hash);
}

void sn_trace_begin(sn_trace *out, const char *offered, const char *token)
{
    *out = (sn_trace){.started = sn_clock_now(), .record.route = SN_NO_ROUTE};
    if (sn_is_request_id(offered) && !(token && *token && strstr(offered, token)))
        memcpy(out->id, offered, strlen(offered));
    else
        make_id(out->id);
}

void sn_trace_reply(sn_trace *trace, int status)
{
    if (trace->is_counted)
        return;
    trace->is_counted = true;
    trace->record.status = status;
    trace->record.microseconds = (sn_clock_now() - trace->started) / 1000;
    sn_counters_add(traces.counters, &trace->record);
}

/* Strangers can cause refusals at will, so theirs must not fill the log. */
static sn_log_level level_of(const sn_request_record *record, const sn_grant *grant)
{
    if (sn_ending_of(record) == SN_FAILED)
        return SN_LOG_ERROR;
    return grant->role && record->status / 100 != 2 ? SN_LOG_INFO : SN_LOG_DEBUG;
}

/* Threads that race at the turn of a second may let a few more lines through. */
static bool is_within_rate(sn_log_level level)
{
    if (level == SN_LOG_DEBUG || sn_log_wants(SN_LOG_DEBUG))
        return true;

    const int64_t second = sn_clock_now() / SN_SECOND;
    if (atomic_exchange(&traces.second[level], second) != second)
        atomic_store(&traces.lines[level], 0);
    return atomic_fetch_add(&traces.lines[level], 1) < LINES_A_SECOND;
}

void sn_trace_end(sn_trace *trace, const sn_route *route, const sn_grant *grant)
{
    const sn_request_record *record = &trace->record;
    char status[16], milliseconds[32];

    sn_trace_reply(trace, 0);
    const sn_log_level level = level_of(record, grant);
    if (!sn_log_wants(level))
        return;
    if (!is_within_rate(level)) {
        sn_log_queue_add_losses(1);
        return;
    }
    snprintf(status, sizeof status, "%d", record->status);
    snprintf(milliseconds, sizeof milliseconds, "%.3f", (double)record->microseconds / 1000);
    /* The path's id is the caller's own text until the keeper has found that session. */
    sn_log_event(level, "request",
                 (const char *const[]){"request_id", trace->id, "route", sn_route_name(record->route),
                                       "status", status, "code", record->code, "duration_ms", milliseconds,
                                       "key", grant->key, "session", grant->role ? route->id : "", NULL});
}
