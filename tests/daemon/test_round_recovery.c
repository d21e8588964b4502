/* What a round survives: crashes, failed writes, changes to its model, new keys and an upgrade. */
#include <sys/stat.h>
#include <unistd.h>

#include "tests/daemon/points.h"

#define FIXTURE "tests/fixtures/state-4/"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_round_survives_crashes_of_aggregator_and_site),
        cmocka_unit_test(what_cannot_be_stored_is_not_done),
        cmocka_unit_test(a_mean_that_cannot_be_stored_leaves_its_round_open),
        WITH_OWN_HUB(after_a_crash_the_mean_stands_only_if_its_round_is_recorded),
        cmocka_unit_test(a_tally_goes_with_the_weights_that_it_began_from),
        WITH_OWN_HUB(an_aggregator_may_rotate_its_keys_and_narrow_the_policy),
        WITH_OWN_HUB(a_site_that_rotates_its_keys_keeps_one_place),
        WITH_OWN_HUB(a_round_of_format_4_still_ends),
    };

    return cmocka_run_group_tests(tests, federation_start, federation_stop);
}
