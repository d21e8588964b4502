/* Repeats a call, within bounds, where that can do no harm and hide nothing. */
#include <limits.h>
#include <stdlib.h>
#include <time.h>

#include "client/lib/internal.h"

enum { DEFAULT_RETRIES = 5, DEFAULT_WAIT_MS = 10000, FIRST_PAUSE_MS = 100, LONGEST_PAUSE_MS = 2000 };

/* Sets *answer whenever the daemon has answered. */
static sealnet_status attempt(sealnet_client *client, const sn_exchange *exchange, sealnet_reply **answer)
{
    client->error = (sn_error){0};
    client->miss = SN_MISS_FINAL;
    *answer = NULL;
    sealnet_status status = sn_endpoint_resolve(client);
    if (status != SEALNET_OK)
        return status;
    sealnet_reply *reply = calloc(1, sizeof *reply);
    if (!reply)
        return sn_client_fail_memory(client);
    if ((status = sn_http_exchange(client, exchange, reply)) == SEALNET_OK) {
        *answer = reply;
        return sn_reply_interpret(client, reply);
    }
    sealnet_reply_free(reply);
    sn_endpoint_clear(&client->endpoint); /* a restarted daemon may have written another URL */
    return status;
}

static bool is_one_of(const char *code, const char *const *codes)
{
    while (*codes && strcmp(code, *codes) != 0)
        codes++;
    return *codes != NULL;
}

static bool may_repeat(const sealnet_client *client, const sn_exchange *exchange, const sealnet_reply *answer)
{
    /* The daemon tells of a worker's death only once, so even a read must pass it on: after it, the session
     * is back at its checkpoint. A full disk does not mend itself. */
    static const char *const must_reach_caller[] = {"worker_died", "process_ended", "disk_full", NULL};
    /* Waiting frees no session, dataset or token. */
    static const char *const full_quotas[] = {"session_quota", "dataset_quota", "too_many_tokens", NULL};
    /* Any other 503, a proxy's above all, may have come after the work was done. */
    static const char *const before_any_work[] = {"too_many_connections", "too_many_sessions",
                                                  "body_memory_full", NULL};

    if (!answer)
        return client->miss == SN_MISS_UNSENT || (client->miss == SN_MISS_LOST && exchange->is_repeatable);
    if (exchange->is_raw)
        return false;
    if (answer->http_status != SEALNET_UNAVAILABLE)
        return answer->http_status == SEALNET_TOO_MANY && !is_one_of(client->error.code, full_quotas);
    return !is_one_of(client->error.code, must_reach_caller) &&
           (exchange->is_repeatable || is_one_of(client->error.code, before_any_work));
}

/* Retry-After, which is seconds or a date, in milliseconds. 0 if there is none. */
static int64_t requested_pause(const sealnet_reply *answer)
{
    const char *text = sealnet_reply_header(answer, "Retry-After");
    if (!text)
        return 0;
    char *end;
    int64_t seconds = strtoll(text, &end, 10);
    if (*end)
        seconds = curl_getdate(text, NULL) - time(NULL);
    return seconds < 0 ? 0 : 1000 * (seconds > INT_MAX ? INT_MAX : seconds);
}

/* False if a signal cut it short: the program then has something else to do. */
static bool pause_for(int64_t milliseconds)
{
    return nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000}, NULL) == 0;
}

sealnet_status sn_transact(sealnet_client *client, const sn_exchange *exchange, sealnet_reply **out)
{
    long retries = DEFAULT_RETRIES, wait_left = DEFAULT_WAIT_MS;
    sealnet_reply *answer = NULL;
    sealnet_status status;

    if ((status = sn_setting_number(client, &retries, SEALNET_OPT_RETRIES, "SEALNET_RETRIES")) ||
        (status = sn_setting_number(client, &wait_left, SEALNET_OPT_RETRY_WAIT_MS, "SEALNET_RETRY_WAIT_MS")))
        return status;
    client->may_have_run = false;
    for (int64_t backoff = FIRST_PAUSE_MS;;
         backoff = 2 * backoff < LONGEST_PAUSE_MS ? 2 * backoff : LONGEST_PAUSE_MS) {
        status = attempt(client, exchange, &answer);
        if (status == SEALNET_OK || retries-- == 0 || !may_repeat(client, exchange, answer))
            break;
        int64_t requested = requested_pause(answer), pause = requested > backoff ? requested : backoff;
        if (pause > wait_left || !pause_for(pause))
            break;
        wait_left -= pause;
        client->may_have_run |= client->miss == SN_MISS_LOST || status == SEALNET_UNAVAILABLE;
        sealnet_reply_free(answer);
    }
    if (out)
        *out = answer;
    else
        sealnet_reply_free(answer);
    return status;
}
