/* Checkpoints as files: sealed, damaged, swapped, deleted, and on a full disk. */
#include <sched.h>
#include <sodium.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/daemon/dataset_calls.h"

static void nothing_rests_in_plain(void **state)
{
    const float bias[] = {1234.5f, -6789.25f, 4321.75f};
    test_session session = session_create(*state, OPEN_SESSION);

    session_expect(&session, 200, "PUT", "/weights", "{\"0.bias\": [1234.5, -6789.25, 4321.75]}");
    session_expect(&session, 200, "POST", "/checkpoint", "");
    session_expect(&session, 200, "GET", "/model", "");
    crash_and_restart(*state);
    assert_true(reply_holds(session_expect(&session, 200, "GET", "/weights", ""), "-6789.25"));
    test_daemon_stop(*state);
    assert_true(daemon_files_hold(*state, sn_text_bytes("age-encryption.org/v1")));
    assert_false(daemon_files_hold(*state, (sn_bytes){(const uint8_t *)bias, 2 * sizeof *bias}));
    assert_false(daemon_files_hold(*state, sn_text_bytes("6789.25")));
    assert_false(daemon_files_hold(*state, sn_text_bytes("0.bias")));
    shell_expect(*state, "find \"$S\" -perm /077 | grep .", 1, "");
}

static void a_checkpoint_is_for_the_daemon_alone(void **state)
{
    sn_age_identity owner;
    test_session session = session_create(
        *state, textf("{\"policy\": {\"recipients\": [\"%s\"]}, " TINY_MODEL "}", owner_create(&owner)));
    test_session other = session_create(*state, "{\"policy\": \"open\"}");
    sn_buffer model = session_save(&session), checkpoint = file_read(checkpoint_path(&session)), plain = {0};
    sn_error error;

    assert_int_equal(sn_age_decrypt(&plain, sn_buffer_bytes(&checkpoint), &owner, 1, &error), SN_INVALID);
    assert_string_equal(error.code, "not_a_recipient");
    assert_int_equal(sn_age_decrypt(&plain, sn_buffer_bytes(&model), &owner, 1, &error), SN_OK);
    assert_string_equal(reply_text(session_load(&other, 400, sn_buffer_bytes(&checkpoint)), "code"),
                        "wrong_kind");
    assert_string_equal(reply_text(session_load(&session, 400, sn_buffer_bytes(&checkpoint)), "code"),
                        "wrong_kind");
    sn_buffer_free(&model);
    sn_buffer_free(&checkpoint);
    sn_buffer_free(&plain);
}

static void expect_unusable(const test_session *session)
{
    const char *calls[][2] = {{"GET", ""}, {"GET", "/weights"}, {"GET", "/model"}, {"POST", "/checkpoint"}};

    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        const http_reply *reply = reply_of(session_begin(session, calls[i][0], calls[i][1], ""));
        if (reply->status < 409 || !strstr(reply_text(reply, "error"), "checkpoint"))
            check_fail("%s S%s gave %d: %s", calls[i][0], calls[i][1], reply->status,
                       reply_text(reply, "error"));
    }
}

static void a_bad_checkpoint_is_named_and_can_be_replaced(void **state)
{
    test_session session = session_create(*state, OPEN_SESSION), other = session_create(*state, OPEN_SESSION);

    session_step(&session);
    sn_buffer model = session_save(&session), foreign = file_read(checkpoint_path(&other));
    sn_buffer own = file_read(checkpoint_path(&session)), flipped = file_read(checkpoint_path(&session));
    flipped.data[flipped.size - 20] ^= 1;
    const sn_bytes substitutes[] = {
        sn_buffer_bytes(&flipped), {own.data, own.size / 2},  {own.data, 0},
        sn_text_bytes("text"),     sn_buffer_bytes(&foreign), sn_buffer_bytes(&model)};

    for (size_t i = 0; i < COUNT_OF(substitutes); i++) {
        test_daemon_stop(*state);
        file_write(checkpoint_path(&session), substitutes[i]);
        test_daemon_restart(*state);
        expect_unusable(&session);
        assert_int_equal(session_step(&other), i + 1);
        session_load(&session, 200, sn_buffer_bytes(&model));
        assert_int_equal(session_step(&session), 2);
    }
    test_daemon_stop(*state);
    file_write(checkpoint_path(&session), sn_buffer_bytes(&flipped));
    test_daemon_restart(*state);
    expect_unusable(&session);
    session_expect(&session, 200, "DELETE", "", "");
    sn_buffer_free(&model);
    sn_buffer_free(&foreign);
    sn_buffer_free(&own);
    sn_buffer_free(&flipped);
}

static void a_missing_checkpoint_is_not_an_empty_session(void **state)
{
    test_session session = session_create(*state, OPEN_SESSION);

    session_step(&session);
    test_daemon_restart(*state);
    shell_expect(*state, "mv \"$S\"/checkpoints/*.age \"$T\"", 0, "");
    expect_unusable(&session);
    shell_expect(*state, "mv \"$T\"/*.age \"$S/checkpoints\"", 0, "");
    assert_int_equal(session_step(&session), 2);
}

static void a_missing_store_costs_no_checkpoint(void **state)
{
    test_session session = session_create(*state, OPEN_SESSION);

    session_step(&session);
    test_daemon_stop(*state);
    shell_expect(*state, "mv \"$S/sealnet.db\" \"$T\"", 0, "");
    if (test_daemon_launch(*state))
        test_daemon_stop(*state);
    shell_expect(*state, "mv \"$T/sealnet.db\" \"$S\"", 0, "");
    test_daemon_restart(*state);
    assert_int_equal(session_figure(&session, "step"), 1);
}

static void deletion_leaves_no_file_even_amid_checkpoints(void **state)
{
    test_session parked = session_create(*state, OPEN_SESSION);

    test_daemon_restart(*state);
    session_expect(&parked, 200, "DELETE", "", "");
    for (int round = 0; round < 10; round++) {
        test_session session = session_create(*state, LARGE_SESSION);
        session_step(&session);
        int checkpoint = session_begin(&session, "POST", "/checkpoint", "");
        usleep(round * 1000);
        session_expect(&session, 200, "DELETE", "", "");
        const http_reply *reply = reply_of(checkpoint);
        if (reply->status != 200 && reply->status != 404)
            check_fail("%d: %s", reply->status, reply_text(reply, "error"));
    }
    call_as(*state, ((test_daemon *)*state)->token, 400, "POST", "/v1/sessions", "{\"layers\": 1}");
    shell_expect(*state, "ls -A \"$S/checkpoints\" | grep .", 1, "");
}

/* ---- A full disk ---- */

typedef void disk_setter(const test_daemon *daemon, bool full);

static void expect_disk_full(const http_reply *reply)
{
    assert_string_equal(reply_text(reply, "code"), "disk_full");
}

static void outlast_a_full_disk(test_daemon *daemon, disk_setter *set_full)
{
    test_session session = session_create(daemon, LARGE_SESSION);

    session_step(&session);
    session_expect(&session, 200, "POST", "/checkpoint", "");
    for (int crash = 1; crash >= 0; crash--) {
        assert_int_equal(session_step(&session), 2);
        set_full(daemon, true);
        expect_disk_full(session_expect(&session, 503, "POST", "/checkpoint", ""));
        shell_expect(daemon, "test $(ls -A \"$S/checkpoints\" | wc -l) = 1", 0, "");
        assert_int_equal(session_step(&session), 3);
        set_full(daemon, false);
        if (crash)
            crash_and_restart(daemon);
    }
    session_expect(&session, 200, "POST", "/checkpoint", "");
    crash_and_restart(daemon);
    assert_int_equal(session_figure(&session, "step"), 3);
}

static void limit_file_size(const test_daemon *daemon, bool full)
{
    struct rlimit limit;

    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    if (full)
        limit.rlim_cur = 900000;
    assert_int_equal(prlimit(daemon->pid, RLIMIT_FSIZE, &limit, NULL), 0);
}

static void a_file_size_limit_loses_nothing(void **state)
{
    outlast_a_full_disk(*state, limit_file_size);
}

static void fill_disk(const test_daemon *daemon, bool full)
{
    if (full)
        shell_expect(daemon, "LC_ALL=C head -c 32M /dev/zero >> \"$S/filler\"", 1, "No space");
    else
        shell_expect(daemon, "rm \"$S/filler\"", 0, "");
}

/* Moves the state folder to a tmpfs that only this process and its children see, or skips the test. */
static void use_small_disk(test_daemon *daemon)
{
    test_daemon_stop(daemon);
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("tmpfs", daemon->state_dir, "tmpfs", 0, "size=12m,mode=0700") != 0)
        skip();
    test_daemon_restart(daemon);
}

static int small_disk_teardown(void **state)
{
    test_daemon *daemon = *state;

    test_daemon_crash(daemon); /* a clean stop would fail if a test has left the disk full */
    umount2(daemon->state_dir, MNT_DETACH);
    return test_daemon_teardown(state);
}

static void a_full_disk_loses_nothing(void **state)
{
    use_small_disk(*state);
    outlast_a_full_disk(*state, fill_disk);
}

static void deleting_a_dataset_frees_a_full_disk(void **state)
{
    test_daemon *daemon = *state;

    use_small_disk(daemon);
    const test_dataset dataset = dataset_create(daemon, daemon->token, "");
    http_finish(dataset_begin_pattern(&dataset, 0, 1000), 200);
    fill_disk(daemon, true);
    expect_disk_full(http_finish(dataset_begin_pattern(&dataset, 1000, 10), 503));
    expect_disk_full(dataset_as(&dataset, dataset.token, 503, "POST", "/close", ""));
    assert_int_equal(reply_integer(dataset_show(&dataset), "bytes"), dataset_file_size(&dataset));
    dataset_as(&dataset, dataset.token, 200, "DELETE", "", "");
    dataset_create(daemon, daemon->token, "");
}

static void a_full_disk_refuses_what_it_cannot_keep(void **state)
{
    test_daemon *daemon = *state;

    use_small_disk(daemon);
    test_session session = session_create(daemon, OPEN_SESSION);
    test_session counted = session_create(daemon, "{\"policy\": {\"max_rows\": 10}, " TINY_MODEL "}");
    sn_buffer file = session_save(&counted);
    session_step(&session);
    session_step(&session);

    fill_disk(daemon, true);
    expect_disk_full(session_load(&session, 503, sn_buffer_bytes(&file)));
    expect_disk_full(call_as(daemon, daemon->token, 503, "POST", "/v1/sessions", OPEN_SESSION));
    expect_disk_full(call_as(daemon, daemon->token, 503, "POST", "/v1/keys", "{\"name\": \"alice\"}"));
    expect_disk_full(call_as(daemon, daemon->token, 503, "POST", "/v1/rotate", ""));
    expect_disk_full(session_expect(&counted, 503, "POST", "/predict", ONE_INPUT));
    assert_int_equal(session_step(&session), 3);
    session_expect(&session, 200, "GET", "/model", "");
    shell_expect(daemon, "grep 'not audited: admin model_get' \"$T/daemon.log\"", 0, "");
    assert_int_equal(reply_count(admin_get(daemon, "/v1/sessions"), "sessions"), 2);

    fill_disk(daemon, false);
    assert_int_equal(session_figure(&counted, "rows_left"), 10);
    session_expect(&counted, 200, "POST", "/predict", ONE_INPUT);
    session_load(&session, 200, sn_buffer_bytes(&file));
    sn_buffer_free(&file);
}

static void no_answer_comes_from_a_model_that_a_crash_would_reopen(void **state)
{
    use_small_disk(*state);
    test_session session = session_create(*state, OPEN_SESSION);

    fill_disk(*state, true);
    for (int attempt = 0; attempt < 2; attempt++)
        expect_disk_full(session_expect(&session, 503, "POST", "/predict", ONE_INPUT));
    fill_disk(*state, false);
    session_expect(&session, 200, "POST", "/predict", ONE_INPUT);
    crash_and_restart(*state);
    assert_string_equal(reply_text(admin_get(*state, session.path), "state"), "ready");
}

static void deletion_on_a_full_disk_is_all_or_nothing(void **state)
{
    use_small_disk(*state);
    test_session small = session_create(*state, OPEN_SESSION), large = session_create(*state, LARGE_SESSION);

    session_step(&small);
    fill_disk(*state, true);
    if (reply_of(session_begin(&small, "DELETE", "", ""))->status == 200)
        session_expect(&small, 404, "GET", "", "");
    else
        assert_int_equal(session_figure(&small, "step"), 1);
    fill_disk(*state, false);
    assert_int_equal(session_step(&large), 1);
}

static void a_session_that_cannot_be_stored_is_not_parked(void **state)
{
    test_daemon *daemon = *state;

    use_small_disk(daemon);
    test_session parked = session_create(daemon, OPEN_SESSION), live = session_create(daemon, OPEN_SESSION);
    session_step(&live);
    session_step(&live);
    fill_disk(daemon, true);
    expect_disk_full(session_expect(&parked, 503, "GET", "", ""));
    assert_int_equal(session_step(&live), 3);
    fill_disk(daemon, false);
    assert_int_equal(session_step(&parked), 1);
    assert_int_equal(session_step(&live), 4);
}

#define SMALL_DISK_TEST(test, flag)                                                                          \
    cmocka_unit_test_prestate_setup_teardown(test, flagged_daemon_setup, small_disk_teardown,                \
                                             ((const char *[]){flag, NULL}))

int main(void)
{
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(nothing_rests_in_plain, NULL),
        DAEMON_TEST(a_checkpoint_is_for_the_daemon_alone, NULL),
        DAEMON_TEST(a_bad_checkpoint_is_named_and_can_be_replaced, NULL),
        DAEMON_TEST(a_missing_checkpoint_is_not_an_empty_session, NULL),
        DAEMON_TEST(a_missing_store_costs_no_checkpoint, NULL),
        DAEMON_TEST(deletion_leaves_no_file_even_amid_checkpoints, NULL),
        DAEMON_TEST(a_file_size_limit_loses_nothing, NULL),
        SMALL_DISK_TEST(a_full_disk_loses_nothing, NULL),
        SMALL_DISK_TEST(deleting_a_dataset_frees_a_full_disk, NULL),
        SMALL_DISK_TEST(a_full_disk_refuses_what_it_cannot_keep, NULL),
        SMALL_DISK_TEST(no_answer_comes_from_a_model_that_a_crash_would_reopen, NULL),
        SMALL_DISK_TEST(deletion_on_a_full_disk_is_all_or_nothing, NULL),
        SMALL_DISK_TEST(a_session_that_cannot_be_stored_is_not_parked, "--live-sessions=1"),
    };
    return sodium_init() < 0 ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
