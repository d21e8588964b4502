#include "tests/proofs/proof.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static atomic_int faults;

long knob(const char *name, long full, long brief)
{
    const char *text = getenv(name), *is_short = getenv("SHORT");
    if (!text || !*text)
        return is_short && *is_short ? brief : full;
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < 0)
        check_fail("%s must be a whole number, not \"%s\"", name, text);
    return value;
}

test_rng seeded_rng(uint64_t stream)
{
    test_rng parent = {(uint64_t)knob("SEED", 1, 1) << 32 | stream};
    return (test_rng){rng_next(&parent)};
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void report_fault(const char *format, ...)
{
    enum { MOST_SHOWN = 10 };
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (faults++ < MOST_SHOWN)
        (void)fprintf(stderr, "fault: %s\n", text);
}

void report_failed_call(const sealnet_client *client, const char *call, sealnet_status status)
{
    report_fault("%s gave %d %s: %s", call, status, sealnet_error_code(client),
                 sealnet_error_message(client));
}

bool any_fault(void)
{
    return faults > 0;
}

void require_no_fault(void)
{
    int count = atomic_exchange(&faults, 0);
    if (count > 0)
        check_fail("%d faults", count);
}

void must_succeed(const sealnet_client *client, const char *call, sealnet_status status)
{
    if (status == SEALNET_OK)
        return;
    report_failed_call(client, call, status);
    require_no_fault();
}

sealnet_client *connect_to(const test_daemon *daemon)
{
    sealnet_client *client = sealnet_client_new();
    assert_non_null(client);
    MUST(client, sealnet_client_set(client, SEALNET_OPT_RETRIES, "0"));
    MUST(client, sealnet_client_set(client, SEALNET_OPT_TIMEOUT_MS, "120000"));
    MUST(client, sealnet_client_set(client, SEALNET_OPT_TOKEN, daemon->token));
    reconnect(client, daemon);
    return client;
}

void reconnect(sealnet_client *client, const test_daemon *daemon)
{
    MUST(client, sealnet_client_set(client, SEALNET_OPT_URL, daemon->url));
}

double session_figure(sealnet_client *client, sealnet_session *session, const char *name)
{
    sealnet_reply *reply;
    MUST(client, sealnet_session_describe(session, &reply));
    double figure = sealnet_reply_number(reply, name);
    sealnet_reply_free(reply);
    if (!(figure >= 0))
        check_fail("the session has no %s", name);
    return figure;
}

sealnet_status create_small(sealnet_client *client, const char *policy, int seed, sealnet_session **session)
{
    char json[512];
    (void)snprintf(
        json, sizeof json,
        "{\"policy\":%s,\"network\":{\"input\":[%d],\"batch\":%d,\"seed\":%d,"
        "\"optimizer\":{\"type\":\"adam\"}},"
        "\"layers\":[{\"type\":\"dense\",\"outputs\":32,\"batchnorm\":true,\"activation\":\"relu\"},"
        "{\"type\":\"dropout\"},{\"type\":\"dense\",\"outputs\":%d},{\"type\":\"softmax\"}]}",
        policy, SMALL_INPUTS, SMALL_ROWS, seed, SMALL_CLASSES);
    return sealnet_session_create(client, json, session, NULL);
}

static sealnet_request *random_input(float input[SMALL_ROWS * SMALL_INPUTS], test_rng *rng)
{
    sealnet_request *request = sealnet_request_new();
    rng_floats(rng, input, (size_t)SMALL_ROWS * SMALL_INPUTS, -1, 1);
    sealnet_request_tensor(request, "input", SEALNET_F32, 2, (size_t[]){SMALL_ROWS, SMALL_INPUTS}, input);
    return request;
}

sealnet_status step_small(sealnet_session *session, int seed, long step)
{
    test_rng rng = {(uint64_t)seed << 32 | (uint64_t)step};
    float input[SMALL_ROWS * SMALL_INPUTS];
    int32_t labels[SMALL_ROWS];
    char fields[64];
    sealnet_request *request = random_input(input, &rng);
    for (int row = 0; row < SMALL_ROWS; row++)
        labels[row] = rng_int(&rng, 0, SMALL_CLASSES - 1);
    sealnet_request_labels(request, labels, SMALL_ROWS);
    (void)snprintf(fields, sizeof fields, "{\"expect_step\":%ld}", step);
    sealnet_request_fields(request, fields);
    sealnet_status status = sealnet_step(session, request, NULL);
    sealnet_request_free(request);
    return status;
}

sealnet_status predict_small(sealnet_session *session)
{
    float input[SMALL_ROWS * SMALL_INPUTS];
    sealnet_request *request = random_input(input, &(test_rng){0});
    sealnet_status status = sealnet_predict(session, request, NULL);
    sealnet_request_free(request);
    return status;
}
