/* What the keeper tells those who watch it: its readiness, and the metrics in Prometheus's text format. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "server/common/system.h"
#include "server/keeper/handlers.h"

static sn_status check_store(sn_keeper *keeper, sn_error *error)
{
    const sn_state_dir *dir = keeper->sessions.checkpoints.dir;
    struct statvfs disk;

    /* SQLite would go on writing to a file that no restart could find. */
    if (!sn_state_dir_has(dir, SN_FILE_STORE))
        return sn_fail(error, SN_UNAVAILABLE, "store_failed", NULL, SN_FILE_STORE " has been removed");
    if (fstatvfs(dir->fd, &disk) == 0 && disk.f_blocks > 0 && disk.f_bavail == 0)
        return sn_fail_disk_full(error);
    return sn_store_check(keeper->store, error);
}

sn_status sn_answer_probe(sn_keeper_request *call, sn_error *error)
{
    /* The front gives up on a slow probe, and its later ones must not pile up behind it. */
    if (atomic_exchange(&call->keeper->is_probing, true))
        return sn_fail(error, SN_UNAVAILABLE, "store_failed", NULL, "the daemon's store does not answer");
    const sn_status status = check_store(call->keeper, error);
    atomic_store(&call->keeper->is_probing, false);
    return status;
}

static void print_family(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP %s %s.\n# TYPE %s %s\n", name, help, name, type);
}

static void print_sample(FILE *out, const char *name, const char *label, const char *value, uint64_t number)
{
    fprintf(out, "%s{%s=\"%s\"} %" PRIu64 "\n", name, label, value, number);
}

static void print_requests(FILE *out, const sn_counters *counters)
{
    const char *name = "sealnet_requests_total";

    print_family(out, name, "counter", "Requests, by how they ended");
    for (int route = 0; route <= SN_NO_ROUTE; route++)
        for (int ending = 0; ending < SN_ENDING_COUNT; ending++)
            fprintf(out, "%s{route=\"%s\",outcome=\"%s\"} %" PRIu64 "\n", name, sn_route_name(route),
                    sn_ending_names[ending], (uint64_t)counters->routes[route].endings[ending]);

    name = "sealnet_refusals_total";
    print_family(out, name, "counter", "Refused requests, by the error's code");
    for (int reason = 0; reason < SN_REASON_COUNT; reason++)
        print_sample(out, name, "reason", sn_reason_names[reason], counters->refusals[reason]);
}

/* Nothing for a route that has had no request: its buckets would be most of the page. */
static void print_latency(FILE *out, const char *name, const char *route, const sn_route_counters *counters)
{
    uint64_t within[SN_LATENCY_BOUNDS + 1], count = 0;

    for (int i = 0; i <= SN_LATENCY_BOUNDS; i++)
        within[i] = count += counters->latencies[i];
    if (count == 0)
        return;
    for (int i = 0; i < SN_LATENCY_BOUNDS; i++)
        fprintf(out, "%s_bucket{route=\"%s\",le=\"%g\"} %" PRIu64 "\n", name, route,
                (double)sn_latency_bounds[i] / 1e6, within[i]);
    fprintf(out, "%s_bucket{route=\"%s\",le=\"+Inf\"} %" PRIu64 "\n", name, route, count);
    fprintf(out, "%s_sum{route=\"%s\"} %.6f\n", name, route, (double)counters->microseconds / 1e6);
    fprintf(out, "%s_count{route=\"%s\"} %" PRIu64 "\n", name, route, count);
}

static void print_latencies(FILE *out, const sn_counters *counters)
{
    const char *name = "sealnet_request_duration_seconds";

    print_family(out, name, "histogram", "From a request's headers until its reply is ready to send");
    for (int route = 0; route <= SN_NO_ROUTE; route++)
        print_latency(out, name, sn_route_name(route), &counters->routes[route]);
}

static void print_single(FILE *out, const char *name, const char *type, const char *help, uint64_t number)
{
    print_family(out, name, type, help);
    fprintf(out, "%s %" PRIu64 "\n", name, number);
}

static void print_sessions(FILE *out, sn_keeper *keeper, uint64_t stored)
{
    const sn_worker_census workers = sn_sessions_census(&keeper->sessions);
    const char *name = "sealnet_sessions";

    print_family(out, name, "gauge", "Sessions with a worker, and without");
    print_sample(out, name, "state", "live", workers.live);
    print_sample(out, name, "state", "parked", stored > workers.live ? stored - workers.live : 0);
    print_single(out, "sealnet_rows_total", "counter", "Rows of input sent to models", workers.rows);
    print_single(out, "sealnet_live_sessions_limit", "gauge", "The most sessions that may have a worker",
                 keeper->options->upkeep.live_sessions);
    print_single(out, "sealnet_worker_memory_bytes", "gauge", "Private memory that all workers have reserved",
                 workers.memory);
    print_single(out, "sealnet_worker_deaths_total", "counter", "Workers that died while they held a session",
                 workers.deaths);
}

static void print_daemon(FILE *out, const sn_keeper *keeper)
{
    const char *name = "sealnet_resident_memory_bytes";

    print_family(out, name, "gauge", "Resident memory of the processes that hold no model");
    print_sample(out, name, "process", "keeper", sn_process_memory(getpid(), SN_MEMORY_RESIDENT));
    print_sample(out, name, "process", "front", sn_process_memory(keeper->front_pid, SN_MEMORY_RESIDENT));
    print_single(out, "sealnet_front_starts_total", "counter", "Starts of the front; past 1, it has died",
                 keeper->front_starts);
    print_single(out, "sealnet_start_time_seconds", "gauge", "When the daemon started, in Unix time",
                 keeper->start_time);
    print_family(out, "sealnet_build_info", "gauge", "Always 1, with the version and back end as labels");
    fprintf(out, "sealnet_build_info{version=\"%s\",backend=\"%s\"} 1\n", SN_VERSION,
            keeper->sessions.workers.setup.backend);
}

static sn_status reply_with_text(sn_keeper_request *call, const char *text, sn_error *error)
{
    sn_status status = sn_region_new_file(&call->file, error);

    if (status == SN_OK)
        status = sn_fd_write(call->file.fd, sn_text_bytes(text), error);
    return status == SN_OK ? sn_region_freeze(&call->file, error) : status;
}

sn_status sn_show_metrics(sn_keeper_request *call, sn_error *error)
{
    const sn_counters *counters = &((const sn_board *)call->keeper->board.data)->counters;
    int64_t sessions = 0, jobs = 0;
    char *text = NULL;
    size_t size;
    sn_status status = sn_store_count_sessions(call->keeper->store, &sessions, error);

    if (status != SN_OK || (status = sn_store_count_running_jobs(call->keeper->store, &jobs, error)) != SN_OK)
        return status;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return sn_fail_memory(error);
    print_requests(out, counters);
    print_latencies(out, counters);
    print_sessions(out, call->keeper, sessions);
    print_single(out, "sealnet_running_jobs", "gauge", "Jobs that have not ended", jobs);
    print_daemon(out, call->keeper);
    const bool is_whole = !ferror(out);
    status = fclose(out) == 0 && is_whole ? reply_with_text(call, text, error) : sn_fail_memory(error);
    free(text);
    return status;
}
