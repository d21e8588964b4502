/* Jobs at a federation's sites, and the privacy statement of the mean. */
#include "tests/daemon/jobs.h"
#include "tests/daemon/rounds.h"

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
        cmocka_unit_test(sites_train_by_jobs_under_their_budgets),
        cmocka_unit_test(any_other_training_at_a_site_marks_the_mean),
        cmocka_unit_test(training_hidden_in_the_moments_is_another_start),
        cmocka_unit_test(a_site_may_leave_the_models_optimiser_for_another),
        cmocka_unit_test(what_the_sites_jobs_do_not_cover_marks_the_mean),
    };

    return cmocka_run_group_tests(tests, federation_start, federation_stop);
}
