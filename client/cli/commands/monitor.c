/* The commands that watch a daemon. */
#include <stdio.h>

#include "client/cli/commands/commands.h"
#include "client/cli/remote.h"
#include "client/cli/report.h"

#define PROBE_TIMEOUT_MS "5000"

/* It sends no token, so that it works where it may read none, and asks only once. */
static bool probe(const arguments *args, sealnet_status (*route)(sealnet_client *), const char *verdict)
{
    remote daemon;
    bool ok = remote_connect(&daemon, args);
    if (ok && (sealnet_client_set(daemon.client, SEALNET_OPT_TOKEN, "") != SEALNET_OK ||
               sealnet_client_set(daemon.client, SEALNET_OPT_RETRIES, "0") != SEALNET_OK ||
               sealnet_client_set(daemon.client, SEALNET_OPT_TIMEOUT_MS, PROBE_TIMEOUT_MS) != SEALNET_OK))
        ok = fail_memory();
    ok = ok && remote_ok(&daemon, route(daemon.client), "unhealthy");
    if (ok)
        print_result(args->text[OPT_JSON], json_pack("{ss}", "status", verdict), print_fields);
    remote_close(&daemon);
    return ok;
}

static bool check_ready(const arguments *args)
{
    return probe(args, sealnet_ready, "ready");
}

static bool check_live(const arguments *args)
{
    return probe(args, sealnet_health, "ok");
}

static void print_page(json_t *fields)
{
    fputs(json_string_value(json_object_get(fields, "metrics")), stdout);
}

static bool metrics(const arguments *args)
{
    remote daemon;
    sealnet_reply *reply = NULL;
    bool ok = remote_connect(&daemon, args) &&
              remote_ok(&daemon, sealnet_metrics(daemon.client, &reply), "refused");
    json_t *fields = ok ? json_pack("{ss}", "metrics", (const char *)sealnet_reply_bytes(reply, NULL)) : NULL;
    if (fields)
        print_result(args->text[OPT_JSON], fields, print_page);
    else if (ok)
        ok = fail("the daemon's metrics are not text");
    sealnet_reply_free(reply);
    remote_close(&daemon);
    return ok;
}

const command health_ready_command = {
    .name = "health ready",
    .optional = DAEMON_OPTIONS,
    .run = check_ready,
    .summary = "Exit with 0 if the daemon can take work",
    .details = "'sealnet health' is the same. It needs no token, asks once, and waits 5 seconds at most.\n",
};

const command health_live_command = {
    .name = "health live",
    .optional = DAEMON_OPTIONS,
    .run = check_live,
    .summary = "Exit with 0 if the daemon answers at all",
};

const command metrics_command = {
    .name = "metrics",
    .optional = DAEMON_OPTIONS,
    .run = metrics,
    .summary = "Print the daemon's metrics, in Prometheus's text format",
};
