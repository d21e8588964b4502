#include "server/common/counters.h"

#include <string.h>

const char *const sn_ending_names[] = {"answered", "refused", "failed", "abandoned"};

/* Errors' codes. The last stands for all the rest. A 503 that is not listed counts as a failure. */
const char *const sn_reason_names[] = {"unauthorized",      "forbidden",        "forbidden_by_policy",
                                       "expired",           "rows_exhausted",   "signer_not_accepted",
                                       "budget_spent",      "needs_dp",         "model_not_accepted",
                                       "no_federation",     "not_a_site",       "not_the_aggregator",
                                       "no_such_route",     "wrong_method",     "no_such_session",
                                       "body_too_large",    "too_large",        "too_many_rows",
                                       "rate_limited",      "session_busy",     "session_quota",
                                       "dataset_quota",     "too_many_tokens",  "too_many_connections",
                                       "too_many_sessions", "body_memory_full", "accountant_busy",
                                       "job_waiting",       "stopping",         "other"};

const int64_t sn_latency_bounds[] = {250,   500,    1000,   2500,   5000,    10000,   25000,
                                     50000, 100000, 250000, 500000, 1000000, 5000000, 30000000};

const char *sn_route_name(int route)
{
    return route == SN_NO_ROUTE ? "none" : sn_command_describe(route)->name;
}

static size_t reason_of(const char *code)
{
    size_t reason = 0;

    while (reason < SN_REASON_COUNT - 1 && strcmp(sn_reason_names[reason], code) != 0)
        reason++;
    return reason;
}

sn_ending sn_ending_of(const sn_request_record *record)
{
    const int status = record->status;

    if (status == 0)
        return SN_ABANDONED;
    /* A 422 comes of the numbers, a 400 may (NaN, a label out of range), and a 409 may follow either. */
    if (status <= SN_INVALID || status == SN_CONFLICT || status == SN_DIVERGED)
        return SN_ANSWERED;
    return status < SN_INTERNAL || reason_of(record->code) < SN_REASON_COUNT - 1 ? SN_REFUSED : SN_FAILED;
}

static void add(atomic_uint_fast64_t *counter, uint64_t amount)
{
    atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

void sn_counters_add(sn_counters *counters, const sn_request_record *record)
{
    sn_route_counters *route = &counters->routes[record->route];
    const sn_ending ending = sn_ending_of(record);
    size_t bucket = 0;

    while (bucket < SN_LATENCY_BOUNDS && record->microseconds > sn_latency_bounds[bucket])
        bucket++;
    add(&route->endings[ending], 1);
    add(&route->latencies[bucket], 1);
    add(&route->microseconds, (uint64_t)record->microseconds);
    if (ending == SN_REFUSED)
        add(&counters->refusals[reason_of(record->code)], 1);
}
