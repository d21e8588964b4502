/* Rotating the daemon's keys, backing its state up and restoring it, and the states of earlier builds. */
#include <poll.h>

#include "proto/sealed.h"
#include "server/common/system.h"
#include "tests/daemon/audit_log.h"
#include "tests/daemon/dataset_calls.h"
#include "tests/daemon/jobs.h"

#define BACKUP "\"$D\" --state-dir \"$S\" --backup \"$T/backup\""
#define RESTORE "\"$D\" --state-dir \"$S\" --restore \"$T/backup\""
#define COUNTED_SESSION "{\"policy\": {\"max_rows\": 1000}, " TINY_MODEL "}"

typedef struct {
    char recipient[SN_AGE_RECIPIENT_TEXT_SIZE], signer[SN_SIGNER_TEXT_SIZE];
} public_keys;

static public_keys keys_in(const http_reply *reply)
{
    public_keys keys;

    snprintf(keys.recipient, sizeof keys.recipient, "%s", member_text(reply->json, "recipient"));
    snprintf(keys.signer, sizeof keys.signer, "%s", member_text(reply->json, "signer"));
    return keys;
}

static public_keys rotate(const test_daemon *daemon)
{
    return keys_in(call_as(daemon, daemon->token, 200, "POST", "/v1/rotate", ""));
}

/* Has the real `age` try a file with only the identity in `keys` that belongs to this recipient. */
static void expect_age(const test_daemon *daemon, const char *path, const public_keys *keys, int status)
{
    shell_expect(
        daemon,
        textf("for key in $(grep -o 'AGE-SECRET-KEY-[0-9A-Z]*' \"$S/keys\"); do"
              " if [ $(echo $key | age-keygen -y) = %s ]; then echo $key | age -d -i - -o \"$T/plain\" %s;"
              " exit; fi; done; exit 9",
              keys->recipient, path),
        status, "");
}

static void rotation_seals_with_new_keys_and_opens_with_all(void **state)
{
    test_daemon *daemon = *state;
    test_session session = session_create(daemon, COUNTED_SESSION),
                 parked = session_create(daemon, OPEN_SESSION);
    test_session reader = session_create(daemon, "{}");
    public_keys keys[3] = {keys_in(admin_get(daemon, "/v1/info"))};
    sn_buffer files[COUNT_OF(keys)] = {session_save(&session)};

    session_step(&parked);
    test_daemon_restart(daemon);
    for (size_t i = 1; i < COUNT_OF(keys); i++) {
        keys[i] = rotate(daemon);
        assert_string_not_equal(keys[i].recipient, keys[i - 1].recipient);
        assert_string_not_equal(keys[i].signer, keys[i - 1].signer);
        session_step(&session);
        session_expect(&session, 200, "POST", "/checkpoint", "");
        files[i] = session_save(&session);
        file_write(textf("%s/model.age", daemon->folder), sn_buffer_bytes(&files[i]));
        expect_age(daemon, "\"$T/model.age\"", &keys[i], 0);
        expect_age(daemon, "\"$T/model.age\"", &keys[i - 1], 1);
        expect_age(daemon, checkpoint_path(&session), &keys[i], 0);
        expect_age(daemon, checkpoint_path(&session), &keys[i - 1], 1);
    }
    for (int run = 0; run < 2; run++, crash_and_restart(daemon)) {
        assert_string_equal(keys_in(admin_get(daemon, "/v1/info")).recipient, keys[2].recipient);
        assert_string_equal(keys_in(admin_get(daemon, "/v1/info")).signer, keys[2].signer);
        assert_int_equal(session_figure(&parked, "step"), 1);
        assert_int_equal(session_figure(&session, "step"), 2);
        for (size_t i = 0; i < COUNT_OF(keys); i++) {
            session_load(&reader, 200, sn_buffer_bytes(&files[i]));
            assert_string_equal(reply_text(admin_get(daemon, reader.path), "signer"), keys[i].signer);
            assert_in_range(session_figure(&reader, "rows_left"), 988, 998);
        }
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        sn_buffer_free(&files[i]);
}

static void checkpoints_that_race_rotation_open(void **state)
{
    test_session session = session_create(*state, LARGE_SESSION);

    for (int round = 1; round <= 4; round++) {
        session_step(&session);
        int checkpoint = session_begin(&session, "POST", "/checkpoint", "");
        rotate(*state);
        http_finish(checkpoint, 200);
        crash_and_restart(*state);
        assert_int_equal(session_figure(&session, "step"), round);
    }
}

static void a_retired_generation_opens_nothing(void **state)
{
    test_session moved = session_create(*state, OPEN_SESSION),
                 forgotten = session_create(*state, OPEN_SESSION);

    session_step(&moved);
    sn_buffer old = session_save(&moved);
    test_daemon_restart(*state);
    rotate(*state);
    session_expect(&moved, 200, "POST", "/checkpoint", "");
    test_daemon_stop(*state);
    shell_expect(*state, "sed -i 2,3d \"$S/keys\"", 0, "");
    test_daemon_restart(*state);
    assert_int_equal(session_step(&moved), 2);
    assert_string_equal(reply_text(session_expect(&forgotten, 409, "GET", "", ""), "code"), "bad_checkpoint");
    assert_string_equal(reply_text(session_load(&moved, 400, sn_buffer_bytes(&old)), "code"),
                        "not_a_recipient");
    sn_buffer_free(&old);
}

static void restore(test_daemon *daemon)
{
    test_daemon_stop(daemon);
    shell_expect(daemon, "rm -r \"$S\" && " RESTORE, 0, "");
    shell_expect(daemon, "find \"$S\" \"$T/backup\" -perm /077 | grep .", 1, "");
    test_daemon_restart(daemon);
}

static void a_backup_under_load_restores_whole(void **state)
{
    test_daemon *daemon = *state, before = *daemon;
    test_credential key = key_create(daemon, "{\"name\": \"alice\"}");
    test_session hers = session_create_as(daemon, key.token, OPEN_SESSION);
    test_session busy = session_create(daemon, LARGE_SESSION),
                 counted = session_create(daemon, COUNTED_SESSION);
    test_credential scoped = token_create(&hers, key.token, "predict");
    sn_buffer file = session_save(&counted);
    public_keys keys = rotate(daemon);

    session_step(&counted);
    session_step(&busy);
    session_expect(&busy, 200, "POST", "/checkpoint", "");
    FILE *backup = shell_begin(daemon, BACKUP);
    int64_t step;
    do {
        test_session passing = session_create(daemon, OPEN_SESSION);
        step = session_step(&busy);
        session_expect(&busy, 200, "POST", "/checkpoint", "");
        session_expect(&passing, 200, "DELETE", "", "");
    } while (poll(&(struct pollfd){.fd = fileno(backup), .events = POLLIN}, 1, 0) == 0);
    shell_finish(backup, 0, "");
    test_session later = session_create(daemon, OPEN_SESSION);

    restore(daemon);
    assert_string_equal(daemon->token, before.token);
    assert_string_equal(keys_in(admin_get(daemon, "/v1/info")).recipient, keys.recipient);
    assert_in_range(session_figure(&busy, "step"), 1, step);
    session_as(&hers, scoped.token, 200, "POST", "/predict", ONE_INPUT);
    session_load(&counted, 200, sn_buffer_bytes(&file));
    sn_buffer_free(&file);
    assert_in_range(session_figure(&counted, "rows_left"), 989, 999);
    session_expect(&later, 404, "GET", "", "");
    json_t *list = json_incref(json_object_get(admin_get(daemon, "/v1/sessions")->json, "sessions"));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *path = textf("/v1/sessions/%s", member_text(json_array_get(list, i), "id"));
        assert_true(reply_integer(admin_get(daemon, path), "parameters") > 0);
    }
    json_decref(list);
    assert_int_equal(audit_first_break(daemon), 0);
}

static void a_crashed_daemon_can_be_backed_up(void **state)
{
    test_session session = session_create(*state, OPEN_SESSION);

    session_step(&session);
    session_step(&session);
    session_expect(&session, 200, "POST", "/checkpoint", "");
    test_daemon_crash(*state);
    shell_expect(*state, BACKUP " && cd \"$T/backup\" && sha256sum --quiet -c SHA256SUMS", 0, "");
    restore(*state);
    assert_int_equal(session_step(&session), 3);
}

static void a_backup_keeps_averaged_rounds_and_what_a_site_accepts(void **state)
{
    const public_keys keys = keys_in(admin_get(*state, "/v1/info"));
    test_session hub = session_create(
        *state, textf("{\"policy\": {\"federation\": {\"aggregator\": \"%s\", \"sites\": [\"%s\"],"
                      " \"min_sites\": 1}}, " TINY_MODEL "}",
                      keys.recipient, keys.signer));
    test_session site = session_create(
        *state, textf("{\"accepts\": {\"aggregator\": \"%s\", \"recipients\": []}}", keys.recipient));
    test_session other = session_create(*state, OPEN_SESSION);
    sn_buffer model = session_save(&hub), unfederated = session_save(&other);

    session_load(&site, 200, sn_buffer_bytes(&model));
    session_step(&site);
    sn_buffer work = reply_copy(session_expect(&site, 200, "GET", "/contribution", ""));
    http_expect(*state, 200, session_request(&hub, "POST", "/contributions", sn_buffer_bytes(&work)));
    session_expect(&hub, 200, "POST", "/average", "");
    shell_expect(*state, BACKUP, 0, "");
    restore(*state);

    session_load(&site, 403, sn_buffer_bytes(&unfederated));
    session_load(&hub, 200, sn_buffer_bytes(&model));
    const http_reply *reply =
        http_expect(*state, 409, session_request(&hub, "POST", "/contributions", sn_buffer_bytes(&work)));
    assert_string_equal(reply_text(reply, "code"), "round_averaged");
    sn_buffer_free(&model);
    sn_buffer_free(&unfederated);
    sn_buffer_free(&work);
}

static void a_damaged_backup_is_refused_and_nothing_is_written(void **state)
{
#define SPOIL(file, at) "printf XXXXXXXX | dd of=\"$(ls " file ")\" bs=1 conv=notrunc status=none seek=" at
    const char *damage[][2] = {
        {"rm keys", "keys"},
        {"rm sealnet.db", "sealnet.db"},
        {"rm checkpoints/*", ".age"},
        {"truncate -s -9 keys", "keys"},
        {"truncate -s 5000 sealnet.db", "sealnet.db"},
        {"truncate -s 0 sealnet.db", "sealnet.db"},
        {"truncate -s -9 checkpoints/*", ".age"},
        {SPOIL("sealnet.db", "4096"), "sealnet.db"},
        {SPOIL("checkpoints/*", "600"), ".age"},
        {"rm -r ./*", "backup"},
    };
    test_session session = session_create(*state, OPEN_SESSION);

    test_daemon_stop(*state);
    shell_expect(*state, BACKUP " && mv \"$T/backup\" \"$T/good\" && rm -r \"$S\"", 0, "");
    for (size_t i = 0; i < COUNT_OF(damage); i++) {
        shell_expect(
            *state, textf("cd \"$T\" && rm -rf backup && cp -a good backup && cd backup && %s", damage[i][0]),
            0, "");
        shell_expect(*state, RESTORE, 1, damage[i][1]);
        shell_expect(*state, "ls -A \"$S\" 2>/dev/null | grep .", 1, "");
    }
    shell_expect(*state, "mkdir -p \"$S\" && rm -r \"$T/backup\" && mv \"$T/good\" \"$T/backup\" && " RESTORE,
                 0, "");
    test_daemon_restart(*state);
    assert_int_equal(session_step(&session), 1);
}

static void neither_command_overwrites_anything(void **state)
{
    shell_expect(*state, BACKUP, 0, "");
    test_session session = session_create(*state, OPEN_SESSION);

    shell_expect(*state, "cp -a \"$T/backup\" \"$T/first\" && " BACKUP, 1, "backup");
    shell_expect(*state, RESTORE, 1, "state");
    test_daemon_stop(*state);
    shell_expect(*state, RESTORE, 1, "empty");
    shell_expect(*state, "diff -r \"$T/backup\" \"$T/first\"", 0, "");
    shell_expect(*state, "\"$D\" --state-dir \"$T/typo\" --backup \"$T/new\"", 1, "typo");
    shell_expect(*state, "test -e \"$T/typo\" || test -e \"$T/new\"", 1, "");
    shell_expect(*state, BACKUP " --restore \"$T/first\"", 2, "--");
    test_daemon_restart(*state);
    assert_int_equal(session_step(&session), 1);
}

/* ---- Fixtures ---- */

static void start_from(test_daemon *daemon, const char *fixture)
{
    test_daemon_stop(daemon);
    shell_expect(daemon, textf("rm -r \"$S\" && cp -r tests/fixtures/%s \"$S\"", fixture), 0, "");
    test_daemon_restart(daemon);
}

static void a_session_of_format_1_gains_durability(void **state)
{
    test_daemon *daemon = *state;
    test_session session = {.daemon = daemon};

    start_from(daemon, "state-1");
    const json_t *item =
        json_array_get(json_object_get(admin_get(daemon, "/v1/sessions")->json, "sessions"), 0);
    snprintf(session.path, sizeof session.path, "/v1/sessions/%s", member_text(item, "id"));
    session_expect(&session, 409, "GET", "", ""); /* that format stored no model */
    assert_int_equal(reply_count(session_expect(&session, 200, "GET", "/tokens", ""), "tokens"), 1);

    rotate(daemon);
    sn_buffer model = file_read("tests/fixtures/state-1/model.age");
    session_load(&session, 200, sn_buffer_bytes(&model));
    sn_buffer_free(&model);
    shell_expect(daemon, BACKUP, 0, "");
    restore(daemon);
    session_expect(&session, 200, "GET", "/weights", "");
    assert_int_equal(audit_first_break(daemon), 0);
}

static void format_2_still_opens(void **state)
{
    test_daemon *daemon = *state;
    test_session session = {.daemon = daemon};
    json_t *facts = json_load_file("tests/fixtures/state-2/facts.json", 0, NULL);
    const char *key_token = member_text(facts, "key_token"), *predictor = member_text(facts, "predict_token");

    start_from(daemon, "state-2");
    snprintf(session.path, sizeof session.path, "/v1/sessions/%s", member_text(facts, "session"));
    assert_string_equal(keys_in(admin_get(daemon, "/v1/info")).recipient, member_text(facts, "recipient"));
    const json_t *key = reply_item(admin_get(daemon, "/v1/keys"), "keys", member_text(facts, "key"));
    assert_int_equal(member_integer(json_object_get(key, "quota"), "sessions"), 2);
    assert_int_equal(audit_count(daemon, member_text(facts, "key"), "create", session_id(&session), 0), 1);
    assert_int_equal(audit_first_break(daemon), 0);

    const http_reply *reply = session_as(&session, member_text(facts, "session_token"), 200, "GET", "", "");
    assert_int_equal(reply_integer(reply, "step"), 2);
    assert_int_equal(reply_integer(reply, "rows_left"), 997);
    session_as(&session, predictor, 403, "POST", "/update", "");
    session_as(&session, member_text(facts, "revoked_token"), 401, "GET", "", "");
    /* The checkpoint holds one pass's gradients, which this update applies. */
    session_as(&session, key_token, 200, "POST", "/update", "");
    assert_int_equal(reply_integer(session_as(&session, key_token, 200, "POST", "/loss", ""), "rows"), 3);
    reply = session_as(&session, predictor, 200, "POST", "/predict", ONE_INPUT);
    const json_t *scores = json_array_get(json_object_get(reply->json, "scores"), 0);
    assert_close(json_number_value(json_array_get(scores, 0)),
                 json_real_value(json_object_get(facts, "score")), 1e-5);

    sn_buffer model = file_read("tests/fixtures/state-2/model.age");
    http_expect(
        daemon, 200,
        (http_request){"PUT", textf("%s/model", session.path), key_token, NULL, sn_buffer_bytes(&model)});
    assert_int_equal(reply_integer(session_as(&session, predictor, 200, "GET", "", ""), "rows_left"), 996);
    sn_buffer_free(&model);
    json_decref(facts);
}

static test_dataset dataset_in(const json_t *facts, const char *name, const test_daemon *daemon)
{
    test_dataset dataset = {.daemon = daemon};

    snprintf(dataset.id, sizeof dataset.id, "%s", member_text(facts, name));
    snprintf(dataset.token, sizeof dataset.token, "%s", member_text(facts, "owner_token"));
    return dataset;
}

static void the_datasets_of_format_3_still_open(void **state)
{
    json_t *facts = json_load_file("tests/fixtures/state-3/facts.json", 0, NULL);
    const test_dataset shared = dataset_in(facts, "dataset", *state),
                       pixels = dataset_in(facts, "pixels", *state);
    const struct {
        uint8_t input[4];
        float truth[2];
    } image = {{1, 2, 3, 4}, {1, 0}};
    struct {
        float input[2];
        int32_t label;
    } rows[20];

    for (int i = 0; i < (int)COUNT_OF(rows); i++) {
        rows[i].input[0] = (float)i;
        rows[i].input[1] = (float)-i;
        rows[i].label = i % 3;
    }
    start_from(*state, "state-3");
    dataset_expect_rows(&shared, rows, sizeof rows);
    dataset_expect_rows(&pixels, &image, sizeof image);
    assert_close(job_number(dataset_show(&shared)->json, "spent"), job_number(facts, "spent"), 1e-12);
    dataset_append(&shared, 409, TWO_ROWS);
    http_finish(dataset_begin_append(&pixels, TENSOR("input", SN_U8, image.input, 4),
                                     TENSOR("truth", SN_U8, image.input, 2)),
                200);
    call_as(*state, shared.token, 429, "POST", "/v1/datasets", "");
    json_decref(facts);
}

static size_t count_stated_jobs(const test_session *session)
{
    const json_t *privacy =
        json_object_get(session_as(session, session->token, 200, "GET", "", "")->json, "privacy");

    assert_true(json_is_false(json_object_get(privacy, "other_training")));
    return json_array_size(json_object_get(privacy, "jobs"));
}

static void the_jobs_of_format_3_carry_on(void **state)
{
    json_t *facts = json_load_file("tests/fixtures/state-3/facts.json", 0, NULL);
    test_session session = {.daemon = *state};
    test_item data, done, running;

    snprintf(session.path, sizeof session.path, "/v1/sessions/%s", member_text(facts, "session"));
    snprintf(session.token, sizeof session.token, "%s", member_text(facts, "reader_token"));
    snprintf(data.id, sizeof data.id, "%s", member_text(facts, "dataset"));
    snprintf(done.path, sizeof done.path, "/v1/jobs/%s", member_text(facts, "done_job"));
    snprintf(running.path, sizeof running.path, "/v1/jobs/%s", member_text(facts, "running_job"));
    start_from(*state, "state-3");
    assert_int_equal(reply_integer(job_await(&session, &done, "done"), "step"), 5);
    job_await_step(&session, &running, job_await_step(&session, &running, 0));
    job_cancel(&session, &running);
    assert_int_equal(count_stated_jobs(&session), 2);
    job_refused(&session, &data, "\"steps\": 5, \"batch\": 2, \"dp\": {\"clip\": 1, \"epsilon\": 2.9}", 403,
                "budget_spent");

    sn_buffer model = file_read("tests/fixtures/state-3/model.age");
    http_expect(
        *state, 200,
        (http_request){"PUT", textf("%s/model", session.path), session.token, NULL, sn_buffer_bytes(&model)});
    assert_int_equal(count_stated_jobs(&session), 1);
    sn_buffer_free(&model);
    json_decref(facts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(rotation_seals_with_new_keys_and_opens_with_all, NULL),
        DAEMON_TEST(checkpoints_that_race_rotation_open, NULL),
        DAEMON_TEST(a_retired_generation_opens_nothing, NULL),
        DAEMON_TEST(a_backup_under_load_restores_whole, NULL),
        DAEMON_TEST(a_crashed_daemon_can_be_backed_up, NULL),
        DAEMON_TEST(a_backup_keeps_averaged_rounds_and_what_a_site_accepts, NULL),
        DAEMON_TEST(a_damaged_backup_is_refused_and_nothing_is_written, NULL),
        DAEMON_TEST(neither_command_overwrites_anything, NULL),
        DAEMON_TEST(a_session_of_format_1_gains_durability, NULL),
        DAEMON_TEST(format_2_still_opens, NULL),
        DAEMON_TEST(the_datasets_of_format_3_still_open, NULL),
        DAEMON_TEST(the_jobs_of_format_3_carry_on, NULL),
    };
    return sn_process_start("test") ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
