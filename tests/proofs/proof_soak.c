/* Many clients mix all kinds of call while the daemon parks their sessions. Each call gets the right answer
 * or a 503, and the keeper and the front do not grow. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "server/common/sanitizers.h"
#include "tests/proofs/census.h"
#include "tests/proofs/proof.h"

enum { QUARTER = 15, SAMPLES = 4 * QUARTER };

typedef struct {
    pthread_t thread;
    test_rng rng;
    sealnet_client *client, *guest; /* the guest holds a scoped token */
    sealnet_session *session;
    sealnet_reply *saved;
    long step, saved_step;
} caller;

static atomic_bool time_is_up;
static atomic_long unavailable;

static sealnet_status create(caller *self)
{
    const char *policy = rng_int(&self->rng, 0, 1) ? "\"private\"" : "{\"max_rows\":1000000}";
    self->step = 0;
    sealnet_reply_free(self->saved); /* a new policy might not admit it */
    self->saved = NULL;
    return create_small(self->client, policy, 1, &self->session);
}

/* A step that parking lost or ran twice shows as a 409 on the next. */
static sealnet_status step(caller *self)
{
    sealnet_status status = step_small(self->session, 1, self->step);
    self->step += status == SEALNET_OK;
    return status;
}

static sealnet_status predict(caller *self)
{
    return predict_small(self->session);
}

static sealnet_status save(caller *self)
{
    sealnet_reply_free(self->saved);
    self->saved_step = self->step;
    return sealnet_save_model(self->session, &self->saved);
}

static sealnet_status load(caller *self)
{
    size_t size;
    sealnet_status status = self->saved ? SEALNET_OK : save(self);
    if (status != SEALNET_OK)
        return status;
    const void *file = sealnet_reply_bytes(self->saved, &size);
    if ((status = sealnet_load_model(self->session, file, size, NULL)) == SEALNET_OK)
        self->step = self->saved_step;
    return status;
}

static sealnet_status checkpoint(caller *self)
{
    return sealnet_checkpoint(self->session, NULL);
}

static void predict_as_guest(caller *self, sealnet_status wanted)
{
    sealnet_session *borrowed;
    sealnet_status status = sealnet_session_attach(self->guest, sealnet_session_id(self->session), &borrowed);
    if (status == SEALNET_OK)
        status = predict_small(borrowed);
    unavailable += status == SEALNET_UNAVAILABLE;
    if (status != wanted && status != SEALNET_UNAVAILABLE)
        report_failed_call(self->guest, wanted == SEALNET_OK ? "a new token" : "a revoked token", status);
    sealnet_session_free(borrowed);
}

static sealnet_status lend_a_token(caller *self)
{
    sealnet_reply *token;
    sealnet_status status = sealnet_token_create(self->session, "{\"scope\":\"predict\"}", &token);
    if (status == SEALNET_OK)
        status = sealnet_client_set(self->guest, SEALNET_OPT_TOKEN, sealnet_reply_string(token, "token"));
    if (status == SEALNET_OK) {
        predict_as_guest(self, SEALNET_OK);
        status = sealnet_token_revoke(self->session, sealnet_reply_string(token, "id"));
    }
    if (status == SEALNET_OK)
        predict_as_guest(self, SEALNET_UNAUTHORIZED);
    sealnet_reply_free(token);
    return status;
}

static sealnet_status delete_session(caller *self)
{
    sealnet_status status = sealnet_session_delete(self->session);
    if (status == SEALNET_OK) {
        sealnet_session_free(self->session);
        self->session = NULL;
    }
    return status;
}

/* A caller with no session takes the first. */
static struct {
    const char *name;
    sealnet_status (*run)(caller *);
    int percent;
    atomic_long done;
} actions[] = {
    {"create", create, 0, 0},      {"step", step, 50, 0},
    {"predict", predict, 25, 0},   {"save", save, 5, 0},
    {"load", load, 5, 0},          {"checkpoint", checkpoint, 5, 0},
    {"token", lend_a_token, 5, 0}, {"delete", delete_session, 5, 0},
};

static void *keep_calling(void *context)
{
    caller *self = context;
    while (!time_is_up && !any_fault()) {
        size_t chosen = 0;
        for (int roll = self->session ? rng_int(&self->rng, 1, 100) : 0; roll > actions[chosen].percent;)
            roll -= actions[chosen++].percent;
        sealnet_status status = actions[chosen].run(self);
        if (status == SEALNET_OK) {
            actions[chosen].done++;
        } else if (status == SEALNET_UNAVAILABLE &&
                   strcmp(sealnet_error_code(self->client), "worker_died") != 0) {
            unavailable++;
            usleep(100000);
        } else {
            report_failed_call(self->client, actions[chosen].name, status);
        }
    }
    return NULL;
}

static void dismiss(caller *self)
{
    sealnet_status status = self->session ? sealnet_session_delete(self->session) : SEALNET_OK;
    if (status != SEALNET_OK)
        report_failed_call(self->client, "the last delete", status);
    sealnet_session_free(self->session);
    sealnet_reply_free(self->saved);
    sealnet_client_free(self->client);
    sealnet_client_free(self->guest);
}

/* ---- Measuring ---- */

typedef struct {
    pid_t pid;
    long idle_descriptors, memory[SAMPLES], descriptors[SAMPLES];
} history;

static int ascending(const void *left, const void *right)
{
    return (*(const long *)left > *(const long *)right) - (*(const long *)left < *(const long *)right);
}

static long median_of_quarter(long *samples, int quarter)
{
    long *first = samples + (ptrdiff_t)quarter * QUARTER;
    qsort(first, QUARTER, sizeof *first, ascending);
    return first[QUARTER / 2];
}

/* The first quarter is for warming up. The last may pass the second by a tenth, and by `slack`. */
static void judge_flat(const char *process, const char *what, long *samples, long slack)
{
    printf("%s, %s by quarter:", process, what);
    for (int quarter = 0; quarter < 4; quarter++)
        printf(" %ld", median_of_quarter(samples, quarter));
    printf("\n");
    long early = median_of_quarter(samples, 1), late = median_of_quarter(samples, 3);
    if (late > early + early / 10 + slack)
        report_fault("the %s's %s grew from %ld to %ld", process, what, early, late);
}

static void judge(history *past, const char *process, long clients)
{
    if (!SN_SANITIZED) /* a sanitizer holds freed memory back */
        judge_flat(process, "own memory in KiB", past->memory, knob("SOAK_SLACK_KIB", 1024, 4096));
    judge_flat(process, "descriptors", past->descriptors, clients);
    for (double deadline = seconds_now() + 15; seconds_now() < deadline; usleep(10000))
        if (process_usage(past->pid).descriptors <= past->idle_descriptors)
            break;
    usage last = process_usage(past->pid);
    printf("%s, descriptors when idle: %ld before, %ld after\n", process, past->idle_descriptors,
           last.descriptors);
    if (last.rss == 0)
        report_fault("the %s has ended", process);
    if (last.descriptors > past->idle_descriptors)
        report_fault("the %s keeps descriptors when every session and connection is gone", process);
}

static void begin_history(history *past, const test_daemon *daemon, process_kind kind)
{
    pid_t pids[MOST_PROCESSES];
    sealnet_client *client = connect_to(daemon);
    MUST(client, sealnet_info(client, NULL)); /* once this is answered, both have finished starting */
    sealnet_client_free(client);
    usleep(100000);
    assert_int_equal(find_processes(pids, daemon, kind), 1);
    past->pid = pids[0];
    past->idle_descriptors = process_usage(past->pid).descriptors;
}

static void take_samples(history pasts[2], long seconds)
{
    double start = seconds_now();
    for (int sample = 0; sample < SAMPLES && !any_fault(); sample++) {
        while (seconds_now() < start + (double)seconds * (sample + 1) / SAMPLES)
            usleep(10000);
        for (int kind = KEEPER; kind <= FRONT; kind++) {
            usage now = process_usage(pasts[kind].pid);
            pasts[kind].memory[sample] = now.own;
            pasts[kind].descriptors[sample] = now.descriptors;
        }
    }
}

static void judge_calls(long clients, long seconds)
{
    long total = 0;
    printf("%ld clients for %ld s:", clients, seconds);
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        printf(" %ld %s,", (long)actions[i].done, actions[i].name);
        total += actions[i].done;
        if (actions[i].done == 0)
            report_fault("no %s succeeded", actions[i].name);
    }
    printf(" %ld answers of 503\n", (long)unavailable);
    if (unavailable > total)
        report_fault("most calls were turned away");
}

static void a_long_mixed_load_leaves_no_mark(void **state)
{
    long clients = knob("SOAK_CLIENTS", 64, 16), seconds = knob("SOAK_SECONDS", 600, 12);
    char live[24];
    history pasts[2] = {0};
    (void)snprintf(live, sizeof live, "%ld", knob("SOAK_LIVE", clients - clients / 4, clients - clients / 4));
    test_daemon *daemon = *state =
        test_daemon_start((const char *[]){"--live-sessions", live, "--checkpoint-seconds", "1", NULL});
    caller *callers = check_alloc(clients, sizeof *callers);
    for (int kind = KEEPER; kind <= FRONT; kind++)
        begin_history(&pasts[kind], daemon, kind);
    for (long i = 0; i < clients; i++) {
        callers[i] =
            (caller){.rng = seeded_rng(i), .client = connect_to(daemon), .guest = connect_to(daemon)};
        assert_int_equal(pthread_create(&callers[i].thread, NULL, keep_calling, &callers[i]), 0);
    }
    take_samples(pasts, seconds);
    time_is_up = true;
    for (long i = 0; i < clients; i++)
        pthread_join(callers[i].thread, NULL);
    for (long i = 0; i < clients; i++)
        dismiss(&callers[i]);
    free(callers);
    require_no_fault();

    judge_calls(clients, seconds);
    for (int kind = KEEPER; kind <= FRONT; kind++)
        judge(&pasts[kind], process_names[kind], clients);
    require_no_fault();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_long_mixed_load_leaves_no_mark, test_daemon_teardown)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
