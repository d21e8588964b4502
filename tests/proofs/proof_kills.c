/* kill -9 at random moments under load loses no acknowledged checkpoint and no counted row.
 *
 * Training is deterministic, so each session has a twin on a daemon that is never killed. Whatever step a
 * session comes back at, its weights must be the twin's at that step. */
#include <pthread.h>
#include <signal.h>
#include <sodium.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/proofs/census.h"
#include "tests/proofs/proof.h"

/* A lease is 1% of MAX_ROWS. With fewer live sessions than clients, each call of the slow first one parks
 * another. */
enum { CLIENTS = 4, MAX_ROWS = 40000, WHOLE_DAEMON = PROCESS_KINDS, MOST_CALLS_A_ROUND = 200 };
#define LIVE_SESSIONS "3"

typedef struct {
    uint8_t bytes[crypto_generichash_BYTES];
} fingerprint;

typedef struct {
    pthread_t thread;
    test_rng rng;
    sealnet_client *client;
    sealnet_session *session, *twin;
    sealnet_session *created; /* in this round, and acknowledged */
    int seed;
    fingerprint *twin_weights; /* by step */
    long twin_steps;
    long step, durable_step;
    long rows_left;     /* as last seen, less the rows acknowledged since */
    long doubtful_rows; /* sent since then, with no acknowledgement */
} trainer;

static trainer trainers[CLIENTS];
static test_daemon *subject, *reference;
static sealnet_client *reference_client;
static atomic_bool killing, round_over;
static atomic_long calls, checkpoints, rows, creations;
static long rollbacks;

/* ---- Load ---- */

static sealnet_status count_rows(trainer *self, sealnet_status status)
{
    if (status == SEALNET_OK) {
        self->rows_left -= SMALL_ROWS;
        rows += SMALL_ROWS;
    } else {
        self->doubtful_rows += SMALL_ROWS;
    }
    return status;
}

static sealnet_status checkpoint(trainer *self)
{
    sealnet_reply *reply;
    sealnet_status status = sealnet_checkpoint(self->session, &reply);
    if (status != SEALNET_OK)
        return status;
    if (sealnet_reply_number(reply, "step") != (double)self->step)
        report_fault("a checkpoint at step %ld says step %g", self->step,
                     sealnet_reply_number(reply, "step"));
    self->durable_step = self->step;
    checkpoints++;
    sealnet_reply_free(reply);
    return SEALNET_OK;
}

static sealnet_status make_one_call(trainer *self)
{
    int choice = rng_int(&self->rng, 0, 99);
    if (choice < 2 && !self->created)
        return create_small(self->client, "\"private\"", self->seed, &self->created);
    if (choice < 15)
        return checkpoint(self);
    if (choice < 30)
        return count_rows(self, predict_small(self->session));
    sealnet_status status = count_rows(self, step_small(self->session, self->seed, self->step));
    self->step += status == SEALNET_OK;
    return status;
}

static void *train(void *context)
{
    trainer *self = context;
    while (!round_over && self->rows_left > MAX_ROWS / 10) {
        if (self == trainers)
            usleep(rng_int(&self->rng, 0, 40000));
        sealnet_status status = make_one_call(self);
        calls++;
        if (status == SEALNET_OK || (status == SEALNET_UNAVAILABLE && !killing))
            continue;
        if (!killing || (status != SEALNET_UNAVAILABLE && status != SEALNET_TRANSPORT))
            report_failed_call(self->client, "a call under load", status);
        break;
    }
    return NULL;
}

/* ---- Checking ---- */

static fingerprint weights_of(sealnet_client *client, sealnet_session *session)
{
    fingerprint print;
    sealnet_reply *reply;
    size_t size;
    MUST(client, sealnet_get_weights(session, &reply));
    const void *bytes = sealnet_reply_bytes(reply, &size);
    crypto_generichash(print.bytes, sizeof print.bytes, bytes, size, NULL, 0);
    sealnet_reply_free(reply);
    return print;
}

static const fingerprint *twin_weights_at(trainer *self, long step)
{
    for (; self->twin_steps <= step; self->twin_steps++) {
        self->twin_weights = reallocarray(self->twin_weights, self->twin_steps + 1, sizeof(fingerprint));
        if (!self->twin_weights)
            abort();
        self->twin_weights[self->twin_steps] = weights_of(reference_client, self->twin);
        MUST(reference_client, step_small(self->twin, self->seed, self->twin_steps));
    }
    return &self->twin_weights[step];
}

/* A dead worker is told of once, and a new front takes a moment to start. */
static void await_session(sealnet_client *client, sealnet_session *session)
{
    sealnet_status status;
    for (double deadline = seconds_now() + 30; seconds_now() < deadline; usleep(2000))
        if ((status = sealnet_session_describe(session, NULL)) != SEALNET_UNAVAILABLE &&
            status != SEALNET_TRANSPORT)
            break;
    MUST(client, sealnet_session_describe(session, NULL));
}

static void discard(sealnet_client *client, sealnet_session **session)
{
    if (!*session)
        return;
    await_session(client, *session);
    MUST(client, sealnet_session_delete(*session));
    sealnet_session_free(*session);
    *session = NULL;
}

static void begin_session(trainer *self)
{
    char policy[64];
    (void)snprintf(policy, sizeof policy, "{\"profile\":\"open\",\"max_rows\":%d}", MAX_ROWS);
    discard(self->client, &self->session);
    discard(reference_client, &self->twin);
    self->seed = rng_int(&self->rng, 1, 1 << 30);
    MUST(self->client, create_small(self->client, policy, self->seed, &self->session));
    MUST(reference_client, create_small(reference_client, "\"open\"", self->seed, &self->twin));
    self->twin_steps = self->step = self->durable_step = self->doubtful_rows = 0;
    self->rows_left = MAX_ROWS;
}

/* Returns whether the session went back to a checkpoint. */
static bool verify(trainer *self)
{
    reconnect(self->client, subject);
    await_session(self->client, self->session);
    long step = (long)session_figure(self->client, self->session, "step");
    long rows_left = (long)session_figure(self->client, self->session, "rows_left");
    if (step < self->durable_step || step > self->step + 1)
        check_fail("the session is at step %ld, after a checkpoint at %ld and %ld steps", step,
                   self->durable_step, self->step);
    if (rows_left > self->rows_left || rows_left < self->rows_left - self->doubtful_rows - MAX_ROWS / 100)
        check_fail("rows_left is %ld; it should be %ld, less at most a lease and %ld unanswered rows",
                   rows_left, self->rows_left, self->doubtful_rows);
    fingerprint found = weights_of(self->client, self->session);
    if (memcmp(&found, twin_weights_at(self, step), sizeof found) != 0)
        check_fail("the weights at step %ld are not those of an undisturbed run", step);
    bool went_back = step < self->step;
    self->step = step;
    self->rows_left = rows_left;
    self->doubtful_rows = 0;
    creations += self->created != NULL;
    discard(self->client, &self->created);
    if (rows_left < MAX_ROWS / 2)
        begin_session(self);
    return went_back;
}

/* ---- Killing ---- */

static void kill_one(process_kind kind, test_rng *rng)
{
    pid_t pids[MOST_PROCESSES], victim = 0;
    for (double deadline = seconds_now() + 30; !victim && seconds_now() < deadline;) {
        size_t count = find_processes(pids, subject, kind);
        pid_t chosen = count ? pids[rng_next(rng) % count] : 0;
        victim = chosen && kill(chosen, SIGKILL) == 0 ? chosen : 0;
    }
    if (!victim)
        report_fault("there was no %s to kill", process_names[kind]);
}

static void await_orphans(void)
{
    pid_t pids[MOST_PROCESSES];
    double deadline = seconds_now() + 30;
    while (find_processes(pids, subject, FRONT) + find_processes(pids, subject, WORKER) > 0) {
        if (seconds_now() > deadline) {
            report_fault("a process outlived its keeper");
            return;
        }
        usleep(2000);
    }
}

/* Counting calls in place of time gives a slow machine the same load. */
static void await_calls(long count)
{
    double deadline = seconds_now() + 60;
    for (count += calls; calls < count && !any_fault(); usleep(1000))
        if (seconds_now() > deadline)
            report_fault("the daemon has stopped answering");
}

static void run_round(int victim, test_rng *rng)
{
    killing = round_over = false;
    for (int i = 0; i < CLIENTS; i++)
        assert_int_equal(pthread_create(&trainers[i].thread, NULL, train, &trainers[i]), 0);
    await_calls(rng_int(rng, 0, MOST_CALLS_A_ROUND));
    killing = true;
    if (victim == WHOLE_DAEMON)
        kill(-subject->pid, SIGKILL);
    else
        kill_one(victim, rng);
    usleep(20000); /* the load also meets the recovery */
    round_over = true;
    for (int i = 0; i < CLIENTS; i++)
        pthread_join(trainers[i].thread, NULL);
    if (victim == WHOLE_DAEMON || victim == KEEPER) {
        await_orphans();
        test_daemon_crash(subject);
        test_daemon_restart(subject);
    }
    require_no_fault();

    int went_back = 0;
    for (int i = 0; i < CLIENTS; i++)
        went_back += verify(&trainers[i]);
    if ((victim == WORKER && went_back > 1) || (victim == FRONT && went_back > 0))
        check_fail("killing a %s set back %d sessions", process_names[victim], went_back);
    rollbacks += went_back;
}

static void kills_lose_nothing_acknowledged(void **state)
{
    (void)state;
    long kills = knob("KILLS", 200, 16), by_victim[WHOLE_DAEMON + 1] = {0};
    test_rng rng = seeded_rng(CLIENTS);
    subject = test_daemon_start((const char *[]){"--threads", "1", "--live-sessions", LIVE_SESSIONS,
                                                 "--checkpoint-seconds", "1", NULL});
    reference = test_daemon_start((const char *[]){"--threads", "1", NULL});
    reference_client = connect_to(reference);
    for (int i = 0; i < CLIENTS; i++) {
        trainers[i] = (trainer){.rng = seeded_rng(i), .client = connect_to(subject)};
        begin_session(&trainers[i]);
    }
    for (long round = 0; round < kills; round++) {
        int victim = round <= WHOLE_DAEMON ? (int)round : rng_int(&rng, 0, WHOLE_DAEMON);
        by_victim[victim]++;
        run_round(victim, &rng);
    }
    printf("%ld kills: %ld of the whole daemon, %ld of the keeper, %ld of the front, %ld of a worker\n",
           kills, by_victim[WHOLE_DAEMON], by_victim[KEEPER], by_victim[FRONT], by_victim[WORKER]);
    printf("none lost of %ld checkpoints, %ld new sessions and %ld rows; %ld times a session went back to a "
           "checkpoint\n",
           (long)checkpoints, (long)creations, (long)rows, rollbacks);
    assert_true(checkpoints > 0 && rows > 0);
}

static int clean_up(void **state)
{
    (void)state;
    for (int i = 0; i < CLIENTS; i++) {
        sealnet_session_free(trainers[i].session);
        sealnet_session_free(trainers[i].twin);
        sealnet_session_free(trainers[i].created);
        sealnet_client_free(trainers[i].client);
        free(trainers[i].twin_weights);
    }
    sealnet_client_free(reference_client);
    test_daemon_free(reference);
    test_daemon_free(subject);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test_teardown(kills_lose_nothing_acknowledged, clean_up)};
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
