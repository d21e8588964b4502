/* Attempts on a round by whoever carries its files, by a listed site, and by a caller of the aggregator. */
#include <math.h>

#include "tests/daemon/audit_log.h"
#include "tests/daemon/jobs.h"
#include "tests/daemon/rounds.h"

#define ZEROS "\"0000000000000000000000000000000000000000000000000000000000000000\""

static const sn_signing_key *const listed = &federation.forged[0];

static test_session new_hub(const char *policy, const char *terms)
{
    return federated_session(federation.hub, policy, terms, MIXED_MODEL);
}

static void refuses_amended(const test_session *hub, const sn_buffer *good, int status, const char *code,
                            const char *members)
{
    opened_file file = open_contribution(good);

    opened_amend(&file, members);
    hub_refuses(hub, status, code, opened_seal(&file, listed));
    opened_free(&file);
}

/* The round holds `good` alone. With a twin of it from the site that has been refused so far, the mean must
 * be `good` to the bit, so no refusal has left anything in the sum. */
static void expect_unspoilt(const test_session *hub, sn_buffer good)
{
    opened_file file = open_contribution(&good);

    assert_int_equal(hub_take(hub, opened_seal(&file, listed)), 2);
    hub_average(hub);
    opened_file mean = open_model(hub);
    for (size_t i = 0; i < file.content.body.tensor_count; i++) {
        const sn_tensor *given = &file.content.body.tensors[i];
        assert_memory_equal(opened_tensor(&mean, given->name)->data, given->data,
                            sn_tensor_bytes(given).size);
    }
    opened_free(&mean);
    opened_free(&file);
    sn_buffer_free(&good);
}

/* ---- What the aggregator refuses ---- */

static void stale_foreign_and_repeated_ones_change_nothing(void **state)
{
    const test_session hub = new_hub("", ""), twin = new_hub("", ""); /* the same weights, by their seed */
    const sn_buffer stale = site_round(1, &hub, 3);

    (void)state;
    hub_refuses(&hub, 409, "wrong_model", site_round(0, &twin, 4));
    hub_take(&hub, site_round(0, &hub, 4));
    hub_take(&hub, buffer_copy(&stale));
    hub_average(&hub);

    const sn_buffer good = site_round(0, &hub, 4);
    hub_take(&hub, buffer_copy(&good));
    hub_refuses(&hub, 409, "wrong_round", stale);
    hub_refuses(&hub, 409, "already_contributed", buffer_copy(&good));
    hub_refuses(&hub, 409, "already_contributed", site_round(0, &hub, 9));
    refuses_amended(&hub, &good, 409, "wrong_round", "\"round\": 3");
    refuses_amended(&hub, &good, 409, "wrong_model", "\"lineage\": " ZEROS);
    refuses_amended(&hub, &good, 409, "wrong_model", "\"policy_digest\": " ZEROS);
    refuses_amended(&hub, &good, 409, "wrong_model", "\"work\": {\"start\": " ZEROS "}");

    /* A site that trains, saves and reloads has not begun where the others did. */
    const test_session site = session_copy(federation.sites[1], &hub);
    site_step(&site, 4, 1);
    hub_refuses(&hub, 409, "wrong_model", site_round(1, &site, 4));
    expect_unspoilt(&hub, good);
}

static void tampered_and_re_signed_ones_change_nothing(void **state)
{
    const test_session hub = new_hub("", "");
    const sn_buffer good = site_round(0, &hub, 4);
    sn_buffer other = site_round(1, &hub, 3);
    opened_file file = open_contribution(&other);
    sn_signing_key stranger;

    (void)state;
    hub_take(&hub, buffer_copy(&good));
    for (size_t at = 0; at < other.size; at += other.size / 7) {
        sn_buffer flipped = buffer_copy(&other), cut = buffer_copy(&other);
        flipped.data[at] ^= 1;
        cut.size = at;
        hub_refuses(&hub, 400, "bad_contribution", flipped);
        hub_refuses(&hub, 400, "bad_contribution", cut);
    }
    hub_refuses(&hub, 400, "bad_contribution", buffer_copy(&file.plain));
    sn_signing_key_generate(&stranger);
    hub_refuses(&hub, 403, "not_a_site", opened_seal(&file, &stranger));

    opened_amend(&file, "\"work\": {\"rows\": 3000}");
    hub_refuses(&hub, 400, "bad_contribution", opened_seal(&file, NULL));
    opened_amend(&file, "\"work\": {\"rows\": 3}");
    sn_buffer untouched = opened_seal(&file, NULL);
    tensor_set(opened_tensor(&file, "4.bias"), 0, 7);
    hub_refuses(&hub, 400, "bad_contribution", opened_seal(&file, NULL));
    file.content.is_signed = false;
    hub_refuses(&hub, 400, "bad_contribution", opened_seal(&file, NULL));

    /* Sealing it again was not what made those fail. */
    const test_session second_hub = session_copy(federation.hub, &hub);
    assert_int_equal(hub_take(&second_hub, untouched), 1);
    expect_unspoilt(&hub, good);
    opened_free(&file);
    sn_buffer_free(&other);
}

enum {
    DROPPED,
    RENAMED,
    ADDED,
    FROZEN,
    SHORT,
    TRANSPOSED,
    FLAT,
    INTEGERS,
    NOT_A_NUMBER,
    INFINITE,
    NEGATIVE,
    FLAWS
};

/* Most are in the last tensor, by which time a careless sum would hold the others. */
static void spoil(opened_file *file, int flaw)
{
    static const float zeros[5];
    sn_tensor *weight = opened_tensor(file, "4.weight"), *bias = opened_tensor(file, "4.bias");
    sn_body *body = &file->content.body;
    sn_error error;

    if (flaw == DROPPED || flaw == FROZEN)
        body->tensor_count--;
    if (flaw == RENAMED)
        strcpy(bias->name, "SECRET");
    if (flaw == ADDED || flaw == FROZEN)
        assert_int_equal(sn_body_borrow(body, "0.bias", SN_F32, 1, (size_t[]){5}, zeros, &error), SN_OK);
    if (flaw == SHORT)
        bias->shape[0] = bias->count = 2;
    if (flaw == TRANSPOSED)
        memcpy(weight->shape, (size_t[]){4, 3}, 2 * sizeof(size_t));
    if (flaw == FLAT) {
        weight->rank = 1;
        weight->shape[0] = weight->count;
    }
    if (flaw == INTEGERS)
        bias->dtype = SN_I32;
    if (flaw == NOT_A_NUMBER || flaw == INFINITE)
        tensor_set(bias, 2, flaw == INFINITE ? -INFINITY : NAN);
    if (flaw == NEGATIVE)
        tensor_set(opened_tensor(file, "3.running_var"), 3, -1e-9F);
}

static void misshapen_and_non_finite_ones_change_nothing(void **state)
{
    const test_session hub = new_hub("", "");
    const sn_buffer good = site_round(0, &hub, 4);

    (void)state;
    hub_take(&hub, buffer_copy(&good));
    for (int flaw = 0; flaw < FLAWS; flaw++) {
        opened_file file = open_contribution(&good);
        spoil(&file, flaw);
        sn_buffer sealed = opened_seal(&file, listed);
        assert_false(reply_holds(hub_send(&hub, 400, sn_buffer_bytes(&sealed)), "SECRET"));
        hub_refuses(&hub, 400, "bad_contribution", sealed);
        opened_free(&file);
    }
    expect_unspoilt(&hub, good);
}

static void zero_rows_and_malformed_manifests_change_nothing(void **state)
{
    static const char *const malformed[] = {
        "\"work\": {\"rows\": 0}",
        "\"work\": {\"rows\": 0, \"steps\": 0}",
        "\"work\": {\"rows\": -4}",
        "\"work\": {\"rows\": 0.5}",
        "\"work\": {\"rows\": 9007199254740993}",
        "\"work\": {\"steps\": 5}",
        "\"work\": {\"passes\": -1}",
        "\"work\": {\"start\": \"00\"}",
        "\"work\": null",
        "\"round\": 0",
        "\"round\": \"1\"",
        "\"lineage\": 7",
        "\"policy_digest\": []",
        "\"privacy\": {\"jobs\": [{}]}",
    };
    const test_session hub = new_hub("", "");
    const sn_buffer good = site_round(0, &hub, 4);

    (void)state;
    hub_take(&hub, buffer_copy(&good));
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        refuses_amended(&hub, &good, 400, "bad_contribution", malformed[i]);
    refuses_amended(&hub, &good, 400, "newer_format", "\"format\": 2");
    expect_unspoilt(&hub, good);
}

static void the_largest_figures_leave_a_model_that_loads(void **state)
{
    const test_session hub = new_hub("", "\"min_sites\": 1");

    (void)state;
    for (int round = 1; round <= 2; round++) {
        opened_file file = opened_round(0, &hub, 4);
        opened_amend(&file, "\"work\": {\"rows\": 9007199254740992, \"steps\": 9007199254740992,"
                            " \"passes\": 9007199254740992}");
        tensor_set(opened_tensor(&file, "3.running_var"), 0, 3.4028234e38F);
        hub_take(&hub, opened_seal(&file, listed));
        assert_int_equal(hub_average(&hub), round);
        opened_free(&file);
    }
    const test_session copy = session_copy(federation.hub, &hub);
    assert_int_equal(session_figure(&copy, "step"), INT64_C(1) << 53);
}

/* ---- What a contribution cannot be made to give away ---- */

static void only_the_aggregator_can_open_one(void **state)
{
    const test_session hub = new_hub(OPEN, "");
    sn_buffer contribution = site_round(0, &hub, 4), plain = {0};
    const sn_age_identity recipients[] = {federation.owner, daemon_identity(federation.sites[0]),
                                          daemon_identity(federation.sites[1])};
    sn_error error;

    (void)state;
    assert_int_equal(
        sn_age_decrypt(&plain, sn_buffer_bytes(&contribution), recipients, COUNT_OF(recipients), &error),
        SN_INVALID);
    assert_string_equal(error.code, "not_a_recipient");

    const test_session site = session_copy(federation.sites[0], &hub);
    hub_refuses(&site, 403, "not_the_aggregator", contribution);
    expect_refusal(&site, 403, "not_the_aggregator", "POST", "/average");
}

static void no_file_passes_for_another_kind(void **state)
{
    const test_session hub = new_hub(OPEN, "\"min_sites\": 1"), empty = session_create(federation.hub, "{}");
    const test_session site = session_copy(federation.sites[0], &hub);

    (void)state;
    site_step(&site, 4, 1);
    sn_buffer contribution = site_contribution(&site);
    assert_string_equal(reply_text(session_load(&empty, 400, sn_buffer_bytes(&contribution)), "code"),
                        "wrong_kind");
    assert_string_equal(reply_text(session_load(&hub, 400, sn_buffer_bytes(&contribution)), "code"),
                        "wrong_kind");
    hub_refuses(&hub, 400, "bad_contribution",
                session_save(&site)); /* a listed site's, and the hub opens it */
    hub_refuses(&hub, 400, "bad_contribution", file_read(checkpoint_path(&hub)));

    test_daemon_stop(federation.hub);
    file_write(checkpoint_path(&empty), sn_buffer_bytes(&contribution));
    test_daemon_restart(federation.hub);
    expect_refusal(&empty, 409, "bad_checkpoint", "GET", "");
    assert_int_equal(hub_take(&hub, contribution), 1);
}

static void a_session_cannot_name_its_own_aggregator(void **state)
{
    sn_age_identity thief;
    const char *terms = textf("\"aggregator\": \"%s\", \"min_sites\": 1", owner_create(&thief));
    const test_session greedy = federated_session(federation.sites[0], OPEN, terms, "");
    const test_session owners[] = {
        session_create(federation.sites[0], "{\"policy\": \"strict\", " TINY_MODEL "}"),
        new_hub("\"profile\": \"strict\"", "")};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(owners); i++) {
        sn_buffer model = session_save(&owners[i]);
        session_load(&greedy, 200, sn_buffer_bytes(&model));
        site_step(&greedy, 4, 1);
        expect_refusal(&greedy, 403, "no_federation", "GET", "/contribution");
        expect_refusal(&greedy, 403, "no_federation", "POST", "/average");
        assert_null(json_object_get(session_expect(&greedy, 200, "GET", "", "")->json, "federation"));
        sn_buffer_free(&model);
    }
}

/* A recipient knows the lineage and the weights, and can sign a model that has them under any policy. */
static void a_laxer_copy_of_the_model_takes_no_contribution(void **state)
{
    static const char *const laxer[] = {"\"policy\": {\"federation\": {\"min_sites\": 1}}",
                                        "\"policy\": {\"plain_weights\": true}"};
    const test_session hub = new_hub("", ""), lax = session_create(federation.hub, "{}");

    (void)state;
    for (size_t i = 0; i < COUNT_OF(laxer); i++) {
        opened_file model = open_model(&hub);
        opened_amend(&model, laxer[i]);
        sn_buffer forged = opened_seal(&model, listed);
        session_load(&lax, 200, sn_buffer_bytes(&forged));
        hub_refuses(&lax, 409, "wrong_model", site_round(0, &hub, 4));
        sn_buffer_free(&forged);
        opened_free(&model);
    }
}

static void a_round_has_one_mean_whichever_session_asks(void **state)
{
    const test_session hub = new_hub(OPEN, "");
    const test_session same = session_copy(federation.hub, &hub), more = session_copy(federation.hub, &hub);
    const test_session *const sessions[] = {&hub, &same, &more};
    sn_buffer model = session_save(&hub), first = site_round(0, &hub, 4), second = site_round(1, &hub, 2);
    opened_file third = opened_round(1, &hub, 5);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(sessions); i++) {
        hub_take(sessions[i], buffer_copy(&first));
        expect_refusal(sessions[i], 409, "too_few_sites", "POST", "/average");
        hub_take(sessions[i], buffer_copy(&second));
    }
    hub_take(&more, opened_seal(&third, listed));
    assert_int_equal(hub_average(&hub), 1);
    expect_refusal(&hub, 409, "too_few_sites", "POST", "/average");
    crash_and_restart(federation.hub);
    expect_refusal(&same, 409, "round_averaged", "POST", "/average");
    expect_refusal(&more, 409, "round_averaged", "POST", "/average");
    expect_same_reply(&same, &more, "GET", "/weights", "");

    session_load(&hub, 200, sn_buffer_bytes(&model));
    hub_refuses(&hub, 409, "round_averaged", first);
    sn_buffer_free(&model);
    sn_buffer_free(&second);
    opened_free(&third);
}

static void of_racing_sessions_one_averages(void **state)
{
    const test_session hub = new_hub("", "\"min_sites\": 1");
    test_session racers[4];
    int calls[COUNT_OF(racers)], winners = 0;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(racers); i++) {
        racers[i] = session_copy(federation.hub, &hub);
        hub_take(&racers[i], site_round((int)i % SITE_DAEMONS, &hub, 2 + (int)i));
    }
    for (size_t i = 0; i < COUNT_OF(racers); i++)
        calls[i] = session_begin(&racers[i], "POST", "/average", "");
    for (size_t i = 0; i < COUNT_OF(racers); i++)
        winners += reply_of(calls[i])->status == 200;
    assert_int_equal(winners, 1);
}

static void restore_checkpoint(const test_session *hub, sn_buffer checkpoint)
{
    test_daemon_crash(federation.hub);
    file_write(checkpoint_path(hub), sn_buffer_bytes(&checkpoint));
    test_daemon_restart(federation.hub);
    sn_buffer_free(&checkpoint);
}

/* The later checkpoint is what a crash leaves between the store's record and the mean's checkpoint. */
static void an_old_checkpoint_gives_the_same_mean_or_none(void **state)
{
    const test_session hub = new_hub(OPEN, "\"min_sites\": 1");
    opened_file late = opened_round(1, &hub, 5);

    (void)state;
    hub_take(&hub, site_round(0, &hub, 4));
    const sn_buffer of_one = file_read(checkpoint_path(&hub));
    hub_take(&hub, site_round(1, &hub, 2));
    const sn_buffer of_two = file_read(checkpoint_path(&hub));
    hub_average(&hub);
    const test_session mean = session_copy(federation.hub, &hub);

    restore_checkpoint(&hub, of_one);
    expect_refusal(&hub, 409, "round_averaged", "POST", "/average");
    restore_checkpoint(&hub, of_two);
    hub_refuses(&hub, 409, "round_averaged", opened_seal(&late, listed));
    assert_int_equal(hub_average(&hub), 1);
    expect_same_reply(&hub, &mean, "GET", "/weights", "");
    opened_free(&late);
}

/* ---- Who may ask ---- */

static void rows_count_only_once_an_update_has_used_them(void **state)
{
    const test_session hub = new_hub(OPEN, ""), site = session_copy(federation.sites[0], &hub);

    (void)state;
    session_expect(&site, 200, "POST", "/predict", ONE_INPUT);
    session_expect(&site, 200, "POST", "/evaluate", textf("{%s}", random_rows(9, 1)));
    session_expect(&site, 409, "POST", "/update", "");
    session_expect(&site, 409, "POST", "/step", textf("{%s, \"expect_step\": 7}", random_rows(9, 1)));
    session_expect(&site, 422, "POST", "/step",
                   "{\"input\": [[3e38, 3e38], [-3e38, -3e38]], \"labels\": [0, 1]}");
    for (int rows = 2; rows <= 4; rows++) {
        session_expect(&site, 200, "POST", "/forward", textf("{%s, \"train\": true}", random_rows(rows, 1)));
        if (rows != 3)
            session_expect(&site, 200, "POST", "/backward", "");
    }
    expect_round(&site, 0, 0, 0);
    expect_refusal(&site, 409, "nothing_trained", "GET", "/contribution");

    session_expect(&site, 200, "POST", "/update", "");
    session_expect(&site, 409, "POST", "/update", "");
    expect_round(&site, 0, 2 + 4, 0);

    /* A pass since the update leaves no trace, even in the running statistics. */
    sn_buffer at_update = site_contribution(&site);
    session_expect(&site, 200, "POST", "/forward", textf("{%s, \"train\": true}", random_rows(9, 2)));
    session_expect(&site, 200, "POST", "/backward", "");
    sn_buffer later = site_contribution(&site);
    opened_file one = open_contribution(&at_update), other = open_contribution(&later);
    assert_int_equal(member_integer(json_object_get(other.content.manifest, "work"), "rows"), 2 + 4);
    assert_int_equal(one.plain.size, other.plain.size);
    assert_memory_equal(one.plain.data, other.plain.data, one.plain.size);

    sn_buffer model = session_save(&site);
    session_load(&site, 200, sn_buffer_bytes(&model));
    expect_refusal(&site, 409, "nothing_trained", "GET", "/contribution");
    opened_free(&one);
    opened_free(&other);
    sn_buffer_free(&at_update);
    sn_buffer_free(&later);
    sn_buffer_free(&model);
}

static void the_policy_the_scope_and_a_job_each_bar_the_routes(void **state)
{
    const test_session hub = new_hub("", "\"min_sites\": 1"), unlisted = session_copy(federation.hub, &hub);
    const test_session site = session_copy(federation.sites[0], &hub);
    const test_credential trainer = token_create(&site, site.token, "train");
    const test_session idle = federated_session(federation.hub, "\"train\": false", "\"min_sites\": 1", "");
    const test_session expired =
        federated_session(federation.hub, "\"expires\": \"2001-01-01T00:00:00Z\"", "\"min_sites\": 1", "");
    sn_buffer model = session_save(&hub);

    (void)state;
    site_step(&unlisted, 4, 1);
    expect_refusal(&unlisted, 403, "not_a_site", "GET", "/contribution");
    site_step(&site, 4, 1);
    session_as(&site, trainer.token, 403, "GET", "/contribution", "");

    session_load(&idle, 200, sn_buffer_bytes(&model));
    hub_refuses(&idle, 403, "forbidden_by_policy", site_contribution(&site));
    expect_refusal(&idle, 403, "forbidden_by_policy", "POST", "/average");
    session_load(&expired, 200, sn_buffer_bytes(&model));
    hub_refuses(&expired, 403, "expired", site_contribution(&site));

    const test_item data = job_data(federation.hub, hub.token, "{}"),
                    job = job_start(&hub, &data, ENDLESS_JOB);
    expect_refusal(&hub, 409, "job_running", "GET", "/contribution");
    expect_refusal(&hub, 409, "job_running", "POST", "/contributions");
    expect_refusal(&hub, 409, "job_running", "POST", "/average");
    job_cancel(&hub, &job);
    sn_buffer_free(&model);
}

static void the_audit_log_has_each_call_with_its_round_and_site(void **state)
{
    const test_session hub = new_hub("", "\"min_sites\": 1");
    const sn_buffer contribution = site_round(0, &hub, 4);

    hub_take(&hub, buffer_copy(&contribution));
    hub_refuses(&hub, 409, "already_contributed", contribution);
    hub_average(&hub);

    const char *signer = textf("%s", reply_text(admin_get(federation.sites[0], "/v1/info"), "signer"));
    const char *id = session_id(&hub);
    assert_int_equal(
        audit_count(*state, NULL, "contribution_add", textf("%s/round-1-%s", id, signer + 60), SN_OK), 1);
    assert_int_equal(audit_count(*state, NULL, "contribution_add", id, 409), 1);
    assert_int_equal(audit_count(*state, NULL, "average", textf("%s/round-1", id), SN_OK), 1);
    assert_true(audit_count(federation.sites[0], NULL, "contribution", NULL, SN_OK) > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stale_foreign_and_repeated_ones_change_nothing),
        cmocka_unit_test(tampered_and_re_signed_ones_change_nothing),
        cmocka_unit_test(misshapen_and_non_finite_ones_change_nothing),
        cmocka_unit_test(zero_rows_and_malformed_manifests_change_nothing),
        cmocka_unit_test(the_largest_figures_leave_a_model_that_loads),
        cmocka_unit_test(only_the_aggregator_can_open_one),
        cmocka_unit_test(no_file_passes_for_another_kind),
        cmocka_unit_test(a_session_cannot_name_its_own_aggregator),
        cmocka_unit_test(a_laxer_copy_of_the_model_takes_no_contribution),
        cmocka_unit_test(a_round_has_one_mean_whichever_session_asks),
        cmocka_unit_test(of_racing_sessions_one_averages),
        cmocka_unit_test(an_old_checkpoint_gives_the_same_mean_or_none),
        cmocka_unit_test(rows_count_only_once_an_update_has_used_them),
        cmocka_unit_test(the_policy_the_scope_and_a_job_each_bar_the_routes),
        WITH_OWN_HUB(the_audit_log_has_each_call_with_its_round_and_site),
    };

    return cmocka_run_group_tests(tests, federation_start, federation_stop);
}
