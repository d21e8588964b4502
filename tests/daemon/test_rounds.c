/* What a round makes of honest contributions: the mean, its options, and the memory that it takes. */
#include <math.h>
#include <sys/stat.h>

#include "server/common/sanitizers.h"
#include "server/common/system.h"
#include "tests/daemon/points.h"

static const char *const frozen[] = {"0.weight", "0.bias",         "1.weight",
                                     "1.bias",   "1.running_mean", "1.running_var"};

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_mean_goes_by_rows_and_takes_in_live_statistics),
        cmocka_unit_test(frozen_tensors_and_moments_stay_behind),
        cmocka_unit_test(random_rounds_agree_with_double_precision),
        WITH_OWN_HUB(memory_does_not_grow_with_the_sites),
        cmocka_unit_test(a_sum_past_the_memory_limit_is_refused),
    };

    return cmocka_run_group_tests(tests, federation_start, federation_stop);
}
