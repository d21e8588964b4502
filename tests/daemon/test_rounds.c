/* What a round makes of honest contributions: the mean, its options, its statement, and what it survives. */
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/common/sanitizers.h"
#include "server/common/system.h"
#include "tests/daemon/jobs.h"
#include "tests/daemon/rounds.h"

#define FIXTURE "tests/fixtures/state-4/"

enum { TRAVELLING_VALUES = 5 * 4 + 4 + 4 * 4 + 4 * 3 + 3 }; /* of MIXED_MODEL */

static const char *const travelling[] = {"2.weight",       "2.bias",        "3.weight", "3.bias",
                                         "3.running_mean", "3.running_var", "4.weight", "4.bias"};
static const char *const frozen[] = {"0.weight", "0.bias",         "1.weight",
                                     "1.bias",   "1.running_mean", "1.running_var"};

typedef struct {
    double at[TRAVELLING_VALUES];
} point;

static point point_of(const opened_file *file)
{
    point values;
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(travelling); i++) {
        const sn_tensor *tensor = opened_tensor(file, travelling[i]);
        assert_true(count + tensor->count <= TRAVELLING_VALUES);
        for (size_t k = 0; k < tensor->count; k++)
            values.at[count++] = sn_tensor_real_at(tensor, k);
    }
    assert_int_equal(count, TRAVELLING_VALUES);
    return values;
}

static point point_at(const test_session *session)
{
    opened_file model = open_model(session);
    const point values = point_of(&model);

    opened_free(&model);
    return values;
}

static void expect_point(const test_session *session, const point *wanted)
{
    const point got = point_at(session);

    for (size_t k = 0; k < TRAVELLING_VALUES; k++)
        assert_close(got.at[k], wanted->at[k], 1e-7);
}

static point blend(const point *a, const point *b, double share_of_a)
{
    point mean;

    for (size_t k = 0; k < TRAVELLING_VALUES; k++)
        mean.at[k] = share_of_a * a->at[k] + (1 - share_of_a) * b->at[k];
    return mean;
}

/* ---- The mean ---- */

static void the_mean_goes_by_rows_and_takes_in_live_statistics(void **state)
{
    const test_session hub = federated_session(federation.hub, "\"profile\": \"strict\"", "", MIXED_MODEL);

    (void)state;
    for (int round = 1; round <= 3; round++) {
        const test_session one = session_copy(federation.sites[0], &hub),
                           two = session_copy(federation.sites[1], &hub);
        for (int step = 0; step < 6; step++)
            site_step(&one, 5, (uint64_t)step);
        site_step(&two, 7, 8);
        site_step(&two, 3, 9);
        expect_round(&one, round - 1, 30, 0);

        const point first = point_at(&one), second = point_at(&two), mean = blend(&first, &second, 0.75);
        hub_take(&hub, site_contribution(&one));
        hub_take(&hub, site_contribution(&two));
        expect_round(&hub, round - 1, 0, 2);
        assert_int_equal(reply_integer(session_expect(&hub, 200, "POST", "/average", ""), "sites"), 2);
        expect_round(&hub, round, 0, 0);
        expect_point(&hub, &mean);
        assert_int_equal(session_figure(&hub, "step"), 5 * round); /* 0.75 * 6 + 0.25 * 2 */
    }
}

static void frozen_tensors_and_moments_stay_behind(void **state)
{
    const test_session hub = federated_session(federation.hub, "", "\"min_sites\": 1", MIXED_MODEL);

    (void)state;
    site_step(&hub, 4, 1);
    opened_file before = open_model(&hub), contribution = opened_round(0, &hub, 1);
    assert_non_null(sn_body_find(&before.content.body, "opt.m.4.bias"));
    assert_int_equal(contribution.content.body.tensor_count, COUNT_OF(travelling));
    assert_null(json_object_get(contribution.content.manifest, "random_key"));

    hub_take(&hub, opened_seal(&contribution, NULL));
    hub_average(&hub);
    opened_file after = open_model(&hub);
    assert_int_equal(after.content.body.tensor_count, COUNT_OF(travelling) + COUNT_OF(frozen));
    for (size_t i = 0; i < COUNT_OF(frozen); i++) {
        const sn_bytes was = sn_tensor_bytes(opened_tensor(&before, frozen[i]));
        assert_memory_equal(opened_tensor(&after, frozen[i])->data, was.data, was.size);
    }
    expect_round(&hub, 1, 0, 0);
    opened_free(&before);
    opened_free(&contribution);
    opened_free(&after);
}

/* Moves every value by up to `reach`, and keeps the variances from going below 0. */
static void scatter(opened_file *file, const opened_file *start, float reach, test_rng *rng)
{
    for (size_t i = 0; i < COUNT_OF(travelling); i++) {
        const sn_tensor *from = opened_tensor(start, travelling[i]);
        for (size_t k = 0; k < from->count; k++) {
            const float value = (float)sn_tensor_real_at(from, k) + rng_float(rng, -reach, reach);
            tensor_set(opened_tensor(file, travelling[i]), k,
                       strstr(travelling[i], "var") ? fabsf(value) : value);
        }
    }
}

static double distance(const point *a, const point *b)
{
    double length = 0;

    for (size_t k = 0; k < TRAVELLING_VALUES; k++)
        length = hypot(length, a->at[k] - b->at[k]);
    return length;
}

/* A cap of 0 is none. The reference keeps a running mean of the changes, where the daemon sums the values. */
static void average_random_sites(test_rng *rng, int64_t most_rows, double most_norm)
{
    static const int64_t rows_of[] = {1, 2, 77, 1000, 60000, INT64_C(1) << 40};
    static const float reaches[] = {0, 1e-4F, 0.05F, 1, 1000};
    const test_session hub = federated_session(
        federation.hub, "",
        textf("\"min_sites\": 1%s%s", most_rows ? textf(", \"max_site_rows\": %ld", (long)most_rows) : "",
              most_norm > 0 ? textf(", \"max_update_norm\": %g", most_norm) : ""),
        MIXED_MODEL);
    opened_file model = open_model(&hub), file = opened_round(0, &hub, 1);
    const point start = point_of(&model);
    const int sites = rng_int(rng, 1, 7), first = rng_int(rng, 0, FORGED_SITES - sites);
    point mean = start;
    double total = 0;

    for (int site = 0; site < sites; site++) {
        const int64_t rows = RNG_PICK(rng, rows_of);
        scatter(&file, &model, RNG_PICK(rng, reaches), rng);
        opened_amend(&file, textf("\"work\": {\"rows\": %ld}", (long)rows));
        assert_int_equal(hub_take(&hub, opened_seal(&file, &federation.forged[first + site])), site + 1);

        const point theirs = point_of(&file);
        const point capped =
            blend(&theirs, &start, most_norm > 0 ? fmin(1, most_norm / distance(&theirs, &start)) : 1);
        const double weight = most_rows ? fmin((double)rows, (double)most_rows) : (double)rows;
        total += weight;
        mean = blend(&capped, &mean, weight / total);
    }
    hub_average(&hub);
    expect_point(&hub, &mean);
    session_expect(&hub, 200, "DELETE", "", "");
    opened_free(&model);
    opened_free(&file);
}

static void random_rounds_agree_with_double_precision(void **state)
{
    test_rng rng = {9};

    (void)state;
    for (int trial = 0; trial < 8; trial++)
        average_random_sites(&rng, trial & 1 ? 100 : 0, trial & 2 ? 0.5 : 0);
}

/* ---- What a round survives ---- */

static void a_round_survives_crashes_of_aggregator_and_site(void **state)
{
    const test_session hub = federated_session(federation.hub, "", "", MIXED_MODEL);
    sn_buffer model = session_save(&hub), first = site_round(0, &hub, 6);
    /* Its session narrows the policy, and must still sign the file's after the crash. */
    const test_session site = federated_session(federation.sites[1], "\"profile\": \"strict\"", "", "");
    opened_file opened = open_contribution(&first);

    (void)state;
    session_load(&site, 200, sn_buffer_bytes(&model));
    site_step(&site, 3, 1);
    session_expect(&site, 200, "POST", "/checkpoint", "");
    site_step(&site, 9, 2); /* lost, and its rows with it */
    crash_and_restart(federation.sites[1]);
    expect_round(&site, 0, 3, 0);
    site_step(&site, 1, 3);
    test_daemon_restart(federation.sites[1]);

    const point one = point_of(&opened), two = point_at(&site), mean = blend(&one, &two, 0.6);
    hub_take(&hub, buffer_copy(&first));
    crash_and_restart(federation.hub);
    expect_round(&hub, 0, 0, 1);
    hub_refuses(&hub, 409, "already_contributed", first);
    hub_take(&hub, site_contribution(&site));
    crash_and_restart(federation.hub);
    assert_int_equal(hub_average(&hub), 1);
    crash_and_restart(federation.hub);
    expect_round(&hub, 1, 0, 0);
    expect_point(&hub, &mean);
    sn_buffer_free(&model);
    opened_free(&opened);
}

static void what_cannot_be_stored_is_not_done(void **state)
{
    const test_session hub = federated_session(federation.hub, "", "\"min_sites\": 1", MIXED_MODEL);
    sn_buffer contribution = site_round(0, &hub, 4);
    opened_file opened = open_contribution(&contribution);
    const point start = point_at(&hub), mean = point_of(&opened);
    char draft[PATH_MAX];

    (void)state;
    snprintf(draft, sizeof draft, "%s.new", checkpoint_path(&hub));
    assert_int_equal(mkdir(draft, 0700), 0);
    hub_send(&hub, 503, sn_buffer_bytes(&contribution));
    expect_round(&hub, 0, 0, 0);
    assert_int_equal(rmdir(draft), 0);
    assert_int_equal(hub_take(&hub, contribution), 1);

    assert_int_equal(mkdir(draft, 0700), 0);
    session_expect(&hub, 503, "POST", "/average", "");
    expect_round(&hub, 0, 0, 1);
    expect_point(&hub, &start);
    assert_int_equal(rmdir(draft), 0);
    assert_int_equal(hub_average(&hub), 1);
    expect_point(&hub, &mean);
    opened_free(&opened);
}

/* Where the mean of the session's tally waits for the round's record. */
static const char *waiting_path(char out[PATH_MAX], const test_session *hub)
{
    opened_file stored = open_checkpoint(hub);

    snprintf(out, PATH_MAX, "%s/checkpoints/%s.mean-%s", hub->daemon->state_dir, session_id(hub),
             member_text(json_object_get(stored.content.manifest, "tally"), "mark"));
    opened_free(&stored);
    return out;
}

/* A folder stands in the way of each of the mean's three names in turn, the last after the record. */
static void a_mean_that_cannot_be_stored_leaves_its_round_open(void **state)
{
    test_session hub = federated_session(federation.hub, "", "\"min_sites\": 1", MIXED_MODEL);
    char paths[3][PATH_MAX];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        const test_session other = session_copy(federation.hub, &hub),
                           late = session_copy(federation.hub, &hub);
        hub_take(&hub, site_round(0, &hub, 4));
        hub_take(&late, site_round(0, &hub, 5));
        snprintf(paths[0], PATH_MAX, "%s.new", checkpoint_path(&hub));
        waiting_path(paths[1], &hub);
        snprintf(paths[2], PATH_MAX, "%s", checkpoint_path(&hub));

        unlink(paths[i]);
        assert_int_equal(mkdir(paths[i], 0700), 0);
        session_expect(&hub, 503, "POST", "/average", "");
        assert_int_equal(rmdir(paths[i]), 0);
        assert_int_equal(access(paths[1], F_OK), -1);
        session_expect(&hub, 200, "DELETE", "", "");

        hub = other;
        hub_take(&hub, site_round(1, &hub, 4));
        assert_int_equal(hub_average(&hub), i + 1);
        expect_refusal(&late, 409, "round_averaged", "POST", "/average");
    }
}

/* Leaves the daemon stopped, with the files of a crash while the mean was waiting. */
static void put_mean_back(const test_session *hub, const char *waiting, const sn_buffer *before)
{
    test_daemon_stop(federation.hub);
    assert_int_equal(rename(checkpoint_path(hub), waiting), 0);
    file_write(checkpoint_path(hub), sn_buffer_bytes(before));
}

static void after_a_crash_the_mean_stands_only_if_its_round_is_recorded(void **state)
{
    const test_session hub = federated_session(*state, "", "\"min_sites\": 1", MIXED_MODEL);
    char waiting[PATH_MAX];

    hub_take(&hub, site_round(0, &hub, 4));
    waiting_path(waiting, &hub);
    sn_buffer before = file_read(checkpoint_path(&hub));
    const point start = point_at(&hub);
    hub_average(&hub);
    const point mean = point_at(&hub);

    put_mean_back(&hub, waiting, &before);
    test_daemon_restart(*state);
    expect_round(&hub, 1, 0, 0);
    expect_point(&hub, &mean);

    put_mean_back(&hub, waiting, &before);
    shell_expect(*state,
                 "\"$D\" --state-dir \"$S\" --backup \"$T/backup\" && rm -r \"$S\" && "
                 "\"$D\" --state-dir \"$S\" --restore \"$T/backup\"",
                 0, "");
    test_daemon_restart(*state);
    expect_round(&hub, 1, 0, 0);
    expect_point(&hub, &mean);

    put_mean_back(&hub, waiting, &before);
    store_edit(*state, "UPDATE rounds SET tally = 'of another session'");
    test_daemon_restart(*state);
    assert_int_equal(access(waiting, F_OK), -1);
    expect_point(&hub, &start);
    expect_refusal(&hub, 409, "round_averaged", "POST", "/average");
    sn_buffer_free(&before);
}

static void a_tally_goes_with_the_weights_that_it_began_from(void **state)
{
    const test_session hub = federated_session(federation.hub, OPEN, "\"min_sites\": 1", MIXED_MODEL);
    const sn_buffer early = site_round(1, &hub, 4);

    (void)state;
    hub_take(&hub, site_round(0, &hub, 4));
    site_step(&hub, 4, 1);
    expect_refusal(&hub, 409, "wrong_model", "POST", "/average");
    hub_refuses(&hub, 409, "wrong_model", early);

    opened_file fresh = opened_round(0, &hub, 1);
    const point mean = point_of(&fresh);
    assert_int_equal(hub_take(&hub, opened_seal(&fresh, NULL)), 1);
    hub_average(&hub);
    expect_point(&hub, &mean);

    hub_take(&hub, site_round(0, &hub, 4));
    session_expect(
        &hub, 200, "PUT", "/layers",
        "{\"from\": 2, \"layers\": [{\"type\": \"dense\", \"outputs\": 3}, {\"type\": \"softmax\"}]}");
    crash_and_restart(federation.hub);
    expect_round(&hub, 1, 0, 0);
    hub_take(&hub, site_round(0, &hub, 4));
    assert_int_equal(hub_average(&hub), 2);
    opened_free(&fresh);
}

static void an_aggregator_may_rotate_its_keys_and_narrow_the_policy(void **state)
{
    const test_session first = federated_session(*state, OPEN, "", MIXED_MODEL);
    const test_session hub = federated_session(*state, "\"profile\": \"strict\"", "", "");

    sn_buffer model = session_save(&first);
    session_load(&hub, 200, sn_buffer_bytes(&model));
    call_as(*state, hub.token, 200, "POST", "/v1/rotate", "");
    hub_take(&hub, site_round(0, &first, 4));
    hub_take(&hub, site_round(1, &hub, 4));
    assert_int_equal(hub_average(&hub), 1);
    sn_buffer_free(&model);
}

/* The aggregator's daemon is the site, and is listed both before and after its first rotation. */
static void a_site_that_rotates_its_keys_keeps_one_place(void **state)
{
    const test_daemon *daemon = *state;
    char old[SN_SIGNER_TEXT_SIZE];

    snprintf(old, sizeof old, "%s", reply_text(admin_get(daemon, "/v1/info"), "signer"));
    const char *fresh = reply_text(call_as(daemon, daemon->token, 200, "POST", "/v1/rotate", ""), "signer");
    const test_session hub =
        federated_session(daemon, "", textf("\"sites\": [\"%s\", \"%s\"]", old, fresh), TINY_MODEL);
    const test_session site = session_copy(daemon, &hub);

    site_step(&site, 4, 1);
    const sn_buffer before = site_contribution(&site);
    call_as(daemon, daemon->token, 200, "POST", "/v1/rotate", "");
    assert_int_equal(hub_take(&hub, site_contribution(&site)), 1);
    hub_refuses(&hub, 409, "already_contributed", before);
}

static void a_round_of_format_4_still_ends(void **state)
{
    json_t *facts = json_load_file(FIXTURE "facts.json", 0, NULL);
    test_daemon *daemon = *state;
    test_session hub = {.daemon = daemon}, site = hub;

    test_daemon_stop(daemon);
    shell_expect(daemon, "rm -r \"$S\" && cp -r " FIXTURE " \"$S\"", 0, "");
    test_daemon_restart(daemon);
    snprintf(hub.path, sizeof hub.path, "/v1/sessions/%s", member_text(facts, "hub"));
    snprintf(site.path, sizeof site.path, "/v1/sessions/%s", member_text(facts, "site"));
    snprintf(daemon->token, sizeof daemon->token, "%s", member_text(facts, "key"));

    expect_round(&hub, 1, 0, 1);
    hub_refuses(&hub, 409, "already_contributed", file_read(FIXTURE "taken.age"));
    assert_int_equal(hub_take(&hub, file_read(FIXTURE "contribution.age")), 2);
    expect_round(&site, 1, 3, 0);
    session_expect(&site, 200, "POST", "/step",
                   "{\"input\": [[1, 2], [3, -1], [0, 5], [-2, 2]], \"labels\": [0, 1, 2, 1]}");
    assert_int_equal(hub_take(&hub, site_contribution(&site)), 3);
    assert_int_equal(hub_average(&hub), 2);
    const json_t *bias = json_object_get(session_expect(&hub, 200, "GET", "/weights", "")->json, "1.bias");
    for (size_t i = 0; i < 3; i++)
        assert_close(json_number_value(json_array_get(bias, i)),
                     json_number_value(json_array_get(json_object_get(facts, "mean_bias"), i)), 1e-6);
    const json_t *privacy = json_object_get(session_expect(&hub, 200, "GET", "", "")->json, "privacy");
    assert_int_equal(json_array_size(json_object_get(privacy, "jobs")), 1); /* from the one that was taken */
    json_decref(facts);
}

/* ---- Memory ---- */

#define WIDE_MODEL(outputs)                                                                                  \
    "\"network\": {\"input\": [2], \"batch\": 1}, \"layers\": [{\"type\": \"dense\", \"outputs\": " #outputs \
    "}, {\"type\": \"dense\", \"outputs\": " #outputs "}, {\"type\": \"softmax\"}]"

static size_t file_size(const char *path)
{
    struct stat facts;

    assert_int_equal(stat(path, &facts), 0);
    return (size_t)facts.st_size;
}

static void memory_does_not_grow_with_the_sites(void **state)
{
    enum { SETTLED = 4, CONTRIBUTION_BYTES = 4 * 250 * 250 };
    test_daemon *daemon = *state;
    size_t memory = 0, stored = 0;
    pid_t worker;

    const test_session hub = federated_session(daemon, "", "", WIDE_MODEL(250));
    opened_file file = opened_round(0, &hub, 1);
    for (int site = 0; site < FORGED_SITES; site++) {
        hub_take(&hub, opened_seal(&file, &federation.forged[site]));
        assert_int_equal(test_daemon_children(&worker, 1, daemon, "worker"), 1);
        if (site == SETTLED) {
            memory = sn_process_memory(worker, SN_MEMORY_RESIDENT);
            stored = file_size(checkpoint_path(&hub));
        }
    }
    opened_free(&file);

    assert_in_range(file_size(checkpoint_path(&hub)), stored - 16,
                    stored + 16); /* the digits of its counts */
    if (!SN_SANITIZED)            /* which holds on to what is freed */
        assert_in_range(sn_process_memory(worker, SN_MEMORY_RESIDENT), CONTRIBUTION_BYTES,
                        memory + 2 * CONTRIBUTION_BYTES);
}

static void a_sum_past_the_memory_limit_is_refused(void **state)
{
    const test_credential key =
        key_create(federation.hub, "{\"name\": \"small\", \"quota\": {\"memory\": 20971520}}");
    test_daemon tenant = *federation.hub;

    (void)state;
    snprintf(tenant.token, sizeof tenant.token, "%s", key.token);
    const test_session hub = federated_session(&tenant, "", "", WIDE_MODEL(1400));
    hub_refuses(&hub, 413, "too_large", site_round(0, &hub, 1));
}

/* ---- Jobs and the privacy statement ---- */

static const json_t *expect_statement(const test_session *session, size_t jobs, bool other_training)
{
    opened_file model = open_model(session);
    const json_t *shown = json_object_get(session_expect(session, 200, "GET", "", "")->json, "privacy");

    assert_true(json_equal(shown, json_object_get(model.content.manifest, "privacy")));
    assert_null(json_object_get(model.content.manifest, "tally_privacy"));
    opened_free(&model);
    assert_int_equal(json_array_size(json_object_get(shown, "jobs")), jobs);
    assert_ptr_equal(json_object_get(shown, "other_training"), json_boolean(other_training));
    return json_array_get(json_object_get(shown, "jobs"), jobs - 1);
}

static void sites_train_by_jobs_under_their_budgets(void **state)
{
    const test_session hub = federated_session(federation.hub, "", "", TINY_MODEL);
    test_item data[SITE_DAEMONS];
    char last_site[SN_SIGNER_TEXT_SIZE];

    (void)state;
    for (int i = 0; i < SITE_DAEMONS; i++) {
        data[i] = job_data(federation.sites[i], federation.sites[i]->token, BUDGET_OF(2));
        snprintf(last_site, sizeof last_site, "%s",
                 reply_text(admin_get(federation.sites[i], "/v1/info"), "signer"));
    }
    for (size_t round = 1; round <= 2; round++) {
        for (int i = 0; i < SITE_DAEMONS; i++) {
            const test_session site = session_copy(federation.sites[i], &hub);
            job_refused(&site, &data[i], SHORT_JOB, 403, NULL);
            job_refused(&site, &data[i], SHORT_JOB ", \"dp\": {\"clip\": 1, \"noise\": 0.4}", 403, NULL);
            job_run(&site, &data[i], SHORT_DP_JOB);
            expect_round(&site, (int64_t)round - 1, 5 * 10, 0); /* whatever it drew */
            hub_take(&hub, site_contribution(&site));
        }
        crash_and_restart(federation.hub);
        expect_statement(&hub, 2 * round - 2, false);
        hub_average(&hub);
        assert_string_equal(member_text(expect_statement(&hub, 2 * round, false), "stated_by"), last_site);
    }
    crash_and_restart(federation.hub);
    expect_statement(&hub, 4, false);
}

static test_session session_naming(const test_daemon *daemon, bool is_federated, const char *members)
{
    const char *model = textf("\"network\": {\"input\": [2], %s}, \"layers\": [{\"type\": \"dense\", "
                              "\"outputs\": 3}, {\"type\": \"softmax\"}]",
                              members);

    return is_federated ? federated_session(daemon, "", "", model)
                        : job_session(daemon, textf("{%s}", model));
}

static void a_job_on_rows_of_another_meaning_is_refused_before_its_charge(void **state)
{
#define CLASSES(names) "\"classes\": [" names "]"
#define DATA(key, value) "\"data\": {\"" key "\": " value "}"
#define A_B "\"a\", \"b\""
#define B_A "\"b\", \"a\""
#define NOTHING "\"batch\": 8"
    enum { ALONE, AT_SITE, AT_HUB };
    static const struct {
        int place;
        const char *about, *network, *field; /* NULL if the job runs */
    } cases[] = {
        {ALONE, CLASSES(A_B), CLASSES(B_A), "classes"},
        {ALONE, CLASSES(A_B), CLASSES(A_B ", \"c\""), "classes"},
        {ALONE, DATA("columns", "[" A_B "]"), DATA("columns", "[" B_A "]"), "data.columns"},
        {ALONE, DATA("targets", "[\"a\"]"), DATA("targets", "[\"b\"]"), "data.targets"},
        {ALONE, DATA("target_scaling", "{\"std\": [2]}"), DATA("target_scaling", "{\"std\": [3]}"),
         "data.target_scaling"},
        {ALONE, DATA("target_scaling", "{\"std\": [2]}"), DATA("target_scaling", "{\"std\": [2.0]}"), NULL},
        {ALONE, "\"classes\": 3, \"data\": \"visits\"", CLASSES(A_B), NULL},
        {ALONE, CLASSES(A_B), NOTHING, NULL},
        {AT_HUB, CLASSES(A_B), NOTHING, NULL},
        {AT_SITE, CLASSES("\"a\""), NOTHING, "classes"},
        {AT_SITE, DATA("columns", "[" A_B "]"), NOTHING, "data.columns"},
        {AT_SITE, DATA("targets", "[\"a\"]"), CLASSES(A_B), NULL},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const test_daemon *daemon = cases[i].place == AT_HUB ? federation.hub : federation.sites[0];
        const test_item data = job_data(
            daemon, daemon->token,
            textf("{\"budget\": {\"epsilon\": 9, \"delta\": 1e-5}, \"about\": {%s}}", cases[i].about));
        const test_session session = session_naming(daemon, cases[i].place != ALONE, cases[i].network);
        if (!cases[i].field) {
            job_run(&session, &data, SHORT_DP_JOB);
            continue;
        }
        assert_string_equal(
            reply_text(job_refused(&session, &data, SHORT_DP_JOB, 400, "dataset_mismatch"), "field"),
            cases[i].field);
        assert_true(job_data_spent(daemon, &data) == 0);
    }
}

enum { BY_STEP, BY_PLAIN_JOB, BY_NOISELESS_JOB, BY_WEIGHTS, WAYS };

/* Each site also has a DP job cut short, so that its count of steps gives nothing away. */
static void any_other_training_at_a_site_marks_the_mean(void **state)
{
    test_daemon *daemon = federation.sites[0];
    const test_item data = job_data(daemon, daemon->token, "{}");

    (void)state;
    for (int way = 0; way < WAYS; way++) {
        const test_session hub = federated_session(federation.hub, OPEN, "\"min_sites\": 1", TINY_MODEL);
        const test_session site = session_copy(daemon, &hub);
        if (way == BY_STEP)
            site_step(&site, 4, 1);
        else if (way == BY_WEIGHTS)
            session_expect(&site, 200, "PUT", "/weights", "{\"0.bias\": [1, 2, 3]}");
        else
            job_run(&site, &data,
                    way == BY_PLAIN_JOB ? SHORT_JOB : SHORT_JOB ", \"dp\": {\"clip\": 1, \"noise\": 0}");
        expect_round(&site, 0, way == BY_STEP ? 4 : way == BY_WEIGHTS ? 0 : 5 * 10, 0);

        const test_item job = job_start(&site, &data, ENDLESS_DP_JOB);
        job_await_step(&site, &job, 0);
        job_cancel(&site, &job);
        hub_take(&hub, site_contribution(&site));
        hub_average(&hub);
        expect_statement(&hub, 1, true);
    }
}

static void training_hidden_in_the_moments_is_another_start(void **state)
{
    const test_session hub = federated_session(federation.hub, "", "", TINY_MODEL);
    const test_session first = session_copy(federation.sites[0], &hub);
    const test_item data = job_data(federation.sites[0], federation.sites[0]->token, "{}");

    (void)state;
    session_expect(&first, 200, "POST", "/forward",
                   "{\"input\": [[1, 2]], \"labels\": [1], \"train\": true}");
    session_expect(&first, 200, "POST", "/backward", "");
    session_expect(&first, 200, "POST", "/update", "{\"lr\": 0}");
    const test_session second = session_copy(federation.sites[0], &first);
    job_run(&second, &data, SHORT_DP_JOB);
    hub_refuses(&hub, 409, "wrong_model", site_contribution(&second));
}

static void a_site_may_leave_the_models_optimiser_for_another(void **state)
{
    const test_session hub = federated_session(federation.hub, OPEN, "", TINY_MODEL);

    (void)state;
    site_step(&hub, 4, 1);
    const test_session site = session_copy(federation.sites[0], &hub);
    session_expect(&site, 200, "PUT", "/network", "{\"optimizer\": {\"type\": \"adam\"}}");
    site_step(&site, 4, 2);
    assert_int_equal(hub_take(&hub, site_contribution(&site)), 1);
}

static void state_jobs(opened_file *file, int count, int steps)
{
    json_t *jobs = json_array();

    for (int i = 0; i < count; i++)
        json_array_append_new(jobs, json_pack("{ss ss sf sf si sf sf}", "job", textf("%x", i), "dataset", "d",
                                              "epsilon", 0.1, "delta", 1e-9, "steps", 1, "noise", 9.0,
                                              "sample_rate", 0.1));
    json_object_set_new(file->content.manifest, "privacy",
                        json_pack("{so sb}", "jobs", jobs, "other_training", false));
    opened_amend(file, textf("\"work\": {\"trained_openly\": false, \"rows\": 100, \"steps\": %d}", steps));
}

static void what_the_sites_jobs_do_not_cover_marks_the_mean(void **state)
{
    static const struct {
        int jobs, steps, stated;
        bool other_training;
    } cases[] = {
        {1, 1, 2, false}, {0, 1, 0, true}, {1, 2, 2, true}, {450, 1, 900, false}, {1000, 1, 900, true}};
    const test_item data = job_data(federation.sites[0], federation.sites[0]->token, "{}");

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const test_session hub = federated_session(federation.hub, "", "", TINY_MODEL);
        opened_file file = opened_round(0, &hub, 1);
        for (int site = 0; site < 2; site++) {
            state_jobs(&file, cases[i].jobs, cases[i].steps);
            hub_take(&hub, opened_seal(&file, &federation.forged[site]));
        }
        hub_average(&hub);
        expect_statement(&hub, (size_t)cases[i].stated, cases[i].other_training);
        opened_free(&file);
        if (i + 1 == COUNT_OF(cases)) {
            const test_session site = session_copy(federation.sites[0], &hub);
            job_run(&site, &data, SHORT_DP_JOB); /* the fullest statement still has room for it */
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_mean_goes_by_rows_and_takes_in_live_statistics),
        cmocka_unit_test(frozen_tensors_and_moments_stay_behind),
        cmocka_unit_test(random_rounds_agree_with_double_precision),
        cmocka_unit_test(a_round_survives_crashes_of_aggregator_and_site),
        cmocka_unit_test(what_cannot_be_stored_is_not_done),
        cmocka_unit_test(a_mean_that_cannot_be_stored_leaves_its_round_open),
        WITH_OWN_HUB(after_a_crash_the_mean_stands_only_if_its_round_is_recorded),
        cmocka_unit_test(a_tally_goes_with_the_weights_that_it_began_from),
        WITH_OWN_HUB(an_aggregator_may_rotate_its_keys_and_narrow_the_policy),
        WITH_OWN_HUB(a_site_that_rotates_its_keys_keeps_one_place),
        WITH_OWN_HUB(a_round_of_format_4_still_ends),
        WITH_OWN_HUB(memory_does_not_grow_with_the_sites),
        cmocka_unit_test(a_sum_past_the_memory_limit_is_refused),
        cmocka_unit_test(sites_train_by_jobs_under_their_budgets),
        cmocka_unit_test(a_job_on_rows_of_another_meaning_is_refused_before_its_charge),
        cmocka_unit_test(any_other_training_at_a_site_marks_the_mean),
        cmocka_unit_test(training_hidden_in_the_moments_is_another_start),
        cmocka_unit_test(a_site_may_leave_the_models_optimiser_for_another),
        cmocka_unit_test(what_the_sites_jobs_do_not_cover_marks_the_mean),
    };

    return cmocka_run_group_tests(tests, federation_start, federation_stop);
}
