/* What sessions cost while nobody calls them, and how a call's cost grows with its body and its model. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/proofs/census.h"
#include "tests/proofs/proof.h"

enum { PIXELS = 784, CLASSES = 10, USUAL_ROWS = 64, MOST_IDLE_KIB = 4000000 / 1024 };

static sealnet_session *create_dense(sealnet_client *client, long hidden, long batch)
{
    char json[256];
    sealnet_session *session;
    (void)snprintf(
        json, sizeof json,
        "{\"network\":{\"input\":[%d],\"batch\":%ld},\"layers\":[{\"type\":\"dense\",\"outputs\":%ld},"
        "{\"type\":\"dense\",\"outputs\":%d},{\"type\":\"softmax\"}]}",
        PIXELS, batch, hidden, CLASSES);
    MUST(client, sealnet_session_create(client, json, &session, NULL));
    return session;
}

static void step_binary(sealnet_client *client, sealnet_session *session, size_t rows)
{
    float *input = check_alloc(rows * PIXELS, sizeof *input);
    int32_t *labels = check_alloc(rows, sizeof *labels);
    sealnet_request *request = sealnet_request_new();
    sealnet_request_tensor(request, "input", SEALNET_F32, 2, (size_t[]){rows, PIXELS}, input);
    sealnet_request_labels(request, labels, rows);
    MUST(client, sealnet_step(session, request, NULL));
    sealnet_request_free(request);
    free(input);
    free(labels);
}

/* ---- Many sessions ---- */

static long occurrences(const char *text, const char *part)
{
    long count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static void require_sessions(sealnet_client *client, long parked, long live)
{
    sealnet_reply *reply;
    MUST(client, sealnet_sessions(client, &reply));
    const char *list = sealnet_reply_json(reply, "sessions");
    assert_int_equal(occurrences(list, "\"live\":false"), parked);
    assert_int_equal(occurrences(list, "\"live\":true"), live);
    sealnet_reply_free(reply);
}

/* Each trains and is stored first, so that it has touched all that a working session touches. Returns the KiB
 * of one model: its weights, gradients and momentum. */
static long create_live(sealnet_client *client, long count)
{
    double parameters = 0;
    for (long i = 0; i < count; i++) {
        sealnet_session *session = create_dense(client, 32, USUAL_ROWS);
        step_binary(client, session, USUAL_ROWS);
        MUST(client, sealnet_checkpoint(session, NULL));
        parameters = session_figure(client, session, "parameters");
        sealnet_session_free(session);
    }
    return (long)parameters * 3 * (long)sizeof(float) / 1024;
}

static void judge_idle_memory(const test_daemon *daemon, long live, long model)
{
    pid_t pids[MOST_PROCESSES];
    long most = 0;
    assert_int_equal(find_processes(pids, daemon, WORKER), live);
    for (long i = 0; i < live; i++) {
        long own = process_usage(pids[i]).own;
        most = own > most ? own : most;
    }
    for (int kind = 0; kind < PROCESS_KINDS; kind++) {
        usage total = total_usage(daemon, kind);
        long count = kind == WORKER ? live : 1;
        printf("%s%s: own memory %ld KiB, RSS %ld KiB, PSS %ld KiB\n", kind == WORKER ? "mean " : "",
               process_names[kind], total.own / count, total.rss / count, total.pss / count);
    }
    printf("largest idle worker: %ld KiB beyond its model of %ld KiB\n", most - model, model);
    if (most - model >= MOST_IDLE_KIB)
        report_fault("an idle worker has 4 MB or more beyond its model");
}

/* The keeper's timers may wake it for a moment. Anything that polls or spins takes far more than a
 * thousandth. */
static void judge_idle_cpu(const test_daemon *daemon)
{
    long seconds = knob("SCALE_IDLE_SECONDS", 30, 3);
    double before[PROCESS_KINDS];
    for (int kind = 0; kind < PROCESS_KINDS; kind++)
        before[kind] = total_usage(daemon, kind).cpu_seconds;
    sleep(seconds);
    for (int kind = 0; kind < PROCESS_KINDS; kind++) {
        double spent = total_usage(daemon, kind).cpu_seconds - before[kind];
        printf("CPU time in %ld idle seconds, %s%s: %.3f ms\n", seconds, process_names[kind],
               kind == WORKER ? "s together" : "", spent * 1e3);
        if (spent > (double)seconds / 1000)
            report_fault("the %s works while nobody calls", process_names[kind]);
    }
}

static void time_restart(test_daemon *daemon, sealnet_client *client, sealnet_session *oldest)
{
    double start = seconds_now();
    test_daemon_stop(daemon);
    double stopped = seconds_now();
    test_daemon_restart(daemon);
    reconnect(client, daemon);
    MUST(client, sealnet_health(client));
    double started = seconds_now();
    MUST(client, step_small(oldest, 1, 1));
    printf("stop %.3f s, start %.3f s, first step of a parked session %.3f s\n", stopped - start,
           started - stopped, seconds_now() - started);
}

static void idle_sessions_cost_little(void **state)
{
    long parked = knob("SCALE_PARKED", 10000, 200), live = knob("SCALE_LIVE", 200, 20);
    char live_text[24];
    assert_true(parked > 0 && live > 0 && live < MOST_PROCESSES);
    (void)snprintf(live_text, sizeof live_text, "%ld", live);
    test_daemon *daemon = *state = test_daemon_start((const char *[]){"--live-sessions", live_text, NULL});
    sealnet_client *client = connect_to(daemon);
    sealnet_session *oldest, *session;
    double start = seconds_now();
    MUST(client, create_small(client, "\"private\"", 1, &oldest));
    MUST(client, step_small(oldest, 1, 0));
    for (long i = 1; i < parked; i++) {
        MUST(client, create_small(client, "\"private\"", 1, &session));
        sealnet_session_free(session);
    }
    long model = create_live(client, live);
    printf("%ld parked and %ld live sessions, made in %.1f s\n", parked, live, seconds_now() - start);
    sleep(2); /* the last parked workers exit, and the thread pools fall asleep */
    require_sessions(client, parked, live);
    judge_idle_cpu(daemon);
    judge_idle_memory(daemon, live, model);
    time_restart(daemon, client, oldest);
    require_sessions(client, parked + live - 1, 1);
    sealnet_session_free(oldest);
    sealnet_client_free(client);
    require_no_fault();
}

/* ---- Ten times the size ---- */

static void predict_json(sealnet_client *client, sealnet_session *session, size_t rows)
{
    char path[128], *json = check_alloc(rows * PIXELS + 4, sizeof "0.123456,");
    char *end = stpcpy(json, "{\"input\":[");
    for (size_t i = 0; i < rows * PIXELS; i++)
        end = stpcpy(end, "0.123456,");
    end = stpcpy(end - 1, "]}");
    (void)snprintf(path, sizeof path, "/v1/sessions/%s/predict", sealnet_session_id(session));
    MUST(client, sealnet_call(client, "POST", path, json, end - json, SEALNET_JSON, NULL, NULL));
    free(json);
}

static void store(sealnet_client *client, sealnet_session *session, size_t rows)
{
    step_binary(client, session, rows);
    MUST(client, sealnet_checkpoint(session, NULL));
}

static void save(sealnet_client *client, sealnet_session *session, size_t rows)
{
    (void)rows;
    MUST(client, sealnet_save_model(session, NULL));
}

static void save_and_load(sealnet_client *client, sealnet_session *session, size_t rows)
{
    sealnet_reply *reply;
    size_t size;
    (void)rows;
    MUST(client, sealnet_save_model(session, &reply));
    const void *file = sealnet_reply_bytes(reply, &size);
    MUST(client, sealnet_load_model(session, file, size, NULL));
    sealnet_reply_free(reply);
}

typedef struct {
    const char *name;
    void (*run)(sealnet_client *, sealnet_session *, size_t rows);
    bool grows_model; /* or else the body */
} workload;

typedef struct {
    double seconds, peak_kib;
} cost;

/* On a fresh daemon: the best time of a few, and the sum of its processes' peak RSS. Size 0 is next to
 * nothing. */
static cost measure(void **state, const workload *work, long size)
{
    long rows = work->grows_model || !size ? 1 : size * knob("SCALE_ROWS", 512, 256);
    long hidden = !work->grows_model || !size ? 8 : size * knob("SCALE_HIDDEN", 2048, 512);
    test_daemon *daemon = *state = test_daemon_start(NULL);
    sealnet_client *client = connect_to(daemon);
    sealnet_session *session = create_dense(client, hidden, rows);
    cost result = {INFINITY, 0};
    for (long repeat = knob("SCALE_REPEATS", 7, 3); repeat > 0; repeat--) {
        double start = seconds_now();
        work->run(client, session, rows);
        result.seconds = fmin(result.seconds, seconds_now() - start);
    }
    for (int kind = 0; kind < PROCESS_KINDS; kind++)
        result.peak_kib += (double)total_usage(daemon, kind).peak_rss;
    sealnet_session_free(session);
    sealnet_client_free(client);
    test_daemon_teardown(state);
    return result;
}

/* The limits leave room for page sizes and caches. A cost that grew with the square would show as 100. */
static void costs_grow_in_proportion(void **state)
{
    enum { MOST_MEMORY_RATIO = 12, MOST_TIME_RATIO = 20, NOISE_KIB = 512 };
    static const workload workloads[] = {
        {"step, binary body", step_binary, false},     {"predict, JSON body", predict_json, false},
        {"step and checkpoint, model", store, true},   {"save, model", save, true},
        {"save and load, model", save_and_load, true},
    };
    for (const workload *work = workloads; work < workloads + COUNT_OF(workloads); work++) {
        cost none = measure(state, work, 0), usual = measure(state, work, 1),
             tenfold = measure(state, work, 10);
        double small = usual.peak_kib - none.peak_kib, large = tenfold.peak_kib - none.peak_kib;
        printf("%s x10: time %.1f to %.1f ms (x%.1f), added peak memory %.0f to %.0f KiB (x%.1f)\n",
               work->name, usual.seconds * 1e3, tenfold.seconds * 1e3, tenfold.seconds / usual.seconds, small,
               large, large / small);
        if (large > MOST_MEMORY_RATIO * (small + NOISE_KIB))
            report_fault("%s: memory grows out of proportion", work->name);
        if (knob("SCALE_JUDGE_TIME", 1, 0) && tenfold.seconds > MOST_TIME_RATIO * usual.seconds)
            report_fault("%s: time grows out of proportion", work->name);
    }
    require_no_fault();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(idle_sessions_cost_little, test_daemon_teardown),
        cmocka_unit_test_teardown(costs_grow_in_proportion, test_daemon_teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
