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

/* The daemon tells of a worker's death only once, so even a read must pass it on: after it, the session is
 * back at its checkpoint. A full disk does not mend itself. */
static bool must_reach_caller(const char *code)
{
    return strcmp(code, "worker_died") == 0 || strcmp(code, "process_ended") == 0 ||
           strcmp(code, "disk_full") == 0;
}

static bool may_repeat(const sealnet_client *client, const sn_exchange *exchange, const sealnet_reply *answer)
{
    if (!answer)
        return client->miss == SN_MISS_UNSENT || (client->miss == SN_MISS_LOST && exchange->is_repeatable);
    if (exchange->is_raw ||
        (answer->http_status != SEALNET_TOO_MANY && answer->http_status != SEALNET_UNAVAILABLE))
        return false;
    /* The daemon's own refusals change nothing. A proxy's 503, which has no code, promises no such thing. */
    const char *code = sealnet_reply_string(answer, "code");
    return code ? !must_reach_caller(code)
                : exchange->is_repeatable || answer->http_status == SEALNET_TOO_MANY;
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
    for (int64_t backoff = FIRST_PAUSE_MS;;
         backoff = 2 * backoff < LONGEST_PAUSE_MS ? 2 * backoff : LONGEST_PAUSE_MS) {
        status = attempt(client, exchange, &answer);
        if (status == SEALNET_OK || retries-- == 0 || !may_repeat(client, exchange, answer))
            break;
        int64_t requested = requested_pause(answer), pause = requested > backoff ? requested : backoff;
        if (pause > wait_left || !pause_for(pause))
            break;
        wait_left -= pause;
        sealnet_reply_free(answer);
    }
    if (out)
        *out = answer;
    else
        sealnet_reply_free(answer);
    return status;
}
