/* Attempts to shed or forge a model's privacy statement. */
#include <sodium.h>

#include "tests/daemon/forgery.h"
#include "tests/daemon/jobs.h"

#define CLAIM(members)                                                                                       \
    "{\"job\": \"ab\", \"dataset\": \"cd\", \"epsilon\": 0.1, \"delta\": 1e-9, \"steps\": 1, \"noise\": 9,"  \
    " \"sample_rate\": 0.1" members "}"

static test_forger forger;
static char recipient[SN_AGE_RECIPIENT_TEXT_SIZE];

static test_session new_session(const test_daemon *daemon)
{
    return job_session(
        daemon,
        textf("{\"policy\": {\"replace_from\": 0, \"recipients\": [\"%s\"]}, " TINY_MODEL "}", recipient));
}

static test_session trained_session(const test_daemon *daemon)
{
    const test_item data = job_data(daemon, daemon->token, BUDGET_OF(9));
    const test_session session = new_session(daemon);

    job_run(&session, &data, SHORT_DP_JOB);
    return session;
}

static test_session session_from(const test_daemon *daemon, sn_buffer file)
{
    const test_session session = job_session(
        daemon, textf("{\"policy\": {\"replace_from\": 0, \"recipients\": [\"%s\"]}}", recipient));

    session_load(&session, 200, sn_buffer_bytes(&file));
    sn_buffer_free(&file);
    return session;
}

/* Checks what the session signs, and that it shows the same. Gives the last job, until the next call. */
static const json_t *expect_statement(const test_session *session, size_t jobs, bool other_training)
{
    sn_buffer plain = model_decrypt(session, &forger.identity);
    const json_t *shown = json_object_get(session_expect(session, 200, "GET", "", "")->json, "privacy");
    sn_sealed file;
    sn_error error;

    assert_int_equal(sn_sealed_open(&file, sn_buffer_bytes(&plain), "model", &error), SN_OK);
    assert_true(file.is_signed && json_equal(shown, json_object_get(file.manifest, "privacy")));
    sn_sealed_clear(&file);
    sn_buffer_free(&plain);
    assert_int_equal(json_array_size(json_object_get(shown, "jobs")), jobs);
    assert_ptr_equal(json_object_get(shown, "other_training"), json_boolean(other_training));
    return json_array_get(json_object_get(shown, "jobs"), jobs - 1);
}

static void each_job_is_stated_once_and_in_full(void **state)
{
    test_daemon *daemon = *state;
    const test_item data = job_data(daemon, daemon->token, BUDGET_OF(9));
    const test_session session = new_session(daemon);

    expect_statement(&session, 0, false);
    job_run(&session, &data, SHORT_DP_JOB);
    const test_item job = job_start(&session, &data, ENDLESS_DP_JOB);
    job_await_step(&session, &job, 0);
    test_daemon_restart(daemon);
    session_expect(&session, 200, "GET", "", "");
    const double epsilon = job_number(job_cancel(&session, &job)->json, "epsilon");

    const json_t *stated = expect_statement(&session, 2, false);
    assert_string_equal(member_text(stated, "job"), job.id);
    assert_string_equal(member_text(stated, "dataset"), data.id);
    assert_int_equal(member_integer(stated, "steps"), 100000000);
    assert_close(job_number(stated, "epsilon"), epsilon, 0);
    assert_true(job_number(stated, "delta") == 1e-5);
}

static void it_survives_copies_new_keys_and_new_layers(void **state)
{
    test_daemon *daemon = *state;
    const test_session session = trained_session(daemon);
    const sn_buffer file = session_save(&session);

    call_as(daemon, daemon->token, 200, "POST", "/v1/rotate", "");
    const test_session copy = session_from(daemon, file);
    session_expect(&copy, 200, "POST", "/predict", ONE_INPUT);
    assert_null(json_object_get(expect_statement(&copy, 1, false), "stated_by"));

    session_step(&copy);
    session_expect(
        &copy, 200, "PUT", "/layers",
        "{\"from\": 0, \"layers\": [{\"type\": \"dense\", \"outputs\": 3}, {\"type\": \"softmax\"}]}");
    crash_and_restart(daemon);
    expect_statement(&copy, 1, true);
    const test_session second_copy = session_from(daemon, session_save(&copy));
    expect_statement(&second_copy, 1, true);
}

/* Each model first has a job cut short, so that its count of steps alone gives nothing away. */
static void any_other_training_leaves_the_mark(void **state)
{
    test_daemon *daemon = *state;
    const test_item data = job_data(daemon, daemon->token, "{}");

    for (int way = 0; way < 3; way++) {
        const test_session session = new_session(daemon);
        const test_item job = job_start(&session, &data, ENDLESS_DP_JOB);
        job_await_step(&session, &job, 0);
        job_cancel(&session, &job);
        if (way == 0) {
            job_run(&session, &data, SHORT_JOB);
        } else if (way == 1) {
            session_step(&session);
        } else {
            session_expect(&session, 200, "POST", "/forward",
                           "{\"input\": [[1, 2]], \"labels\": [0], \"train\": true}");
            session_expect(&session, 200, "POST", "/backward", "");
            session_expect(&session, 200, "POST", "/update", "");
        }
        job_run(&session, &data, SHORT_DP_JOB);
        expect_statement(&session, 2, true);
    }
}

/* They could be those of a model that has learnt the same rows by heart. */
static void weights_from_the_caller_leave_the_mark(void **state)
{
    test_daemon *daemon = *state;
    const test_item data = job_data(daemon, daemon->token, BUDGET_OF(9));
    const test_session session = new_session(daemon);

    session_expect(&session, 200, "PUT", "/weights", "{\"0.bias\": [1, 2, 3]}");
    job_run(&session, &data, SHORT_DP_JOB);
    expect_statement(&session, 1, true);
}

static void the_daemon_does_not_put_its_name_to_a_strangers_claim(void **state)
{
    test_daemon *daemon = *state;
    const test_session session = new_session(daemon);
    char stranger[SN_SIGNER_TEXT_SIZE], members[512];
    sn_signer signer;

    sn_signing_key_signer(&signer, &forger.key);
    sn_signer_format(stranger, &signer);
    snprintf(members, sizeof members,
             "{\"privacy\": {\"other_training\": false, \"jobs\": [" CLAIM(", \"stated_by\": \"%s\"") "]}}",
             reply_text(admin_get(daemon, "/v1/info"), "signer"));
    session_step(&session);

    sn_buffer impostor = model_forge(&forger, &session, members, true);
    assert_string_equal(reply_text(session_load(&session, 400, sn_buffer_bytes(&impostor)), "code"),
                        "bad_signature");
    sn_buffer_free(&impostor);

    const test_session loaded = session_from(daemon, model_forge(&forger, &session, members, false));
    const test_session laundered = session_from(daemon, session_save(&loaded));
    assert_string_equal(member_text(expect_statement(&laundered, 1, false), "stated_by"), stranger);
}

static void a_model_stripped_of_its_statement_gets_the_mark(void **state)
{
    const char *const stripped[] = {"{\"privacy\": null}", "{\"privacy\": null, \"step\": 0}",
                                    "{\"privacy\": {\"jobs\": [], \"other_training\": false}}"};
    const test_session session = trained_session(*state);

    for (size_t i = 0; i < COUNT_OF(stripped); i++) {
        const test_session copy = session_from(*state, model_forge(&forger, &session, stripped[i], false));
        expect_statement(&copy, 0, true);
    }
    const test_session plain = session_from(*state, model_decrypt(&session, &forger.identity));
    expect_statement(&plain, 0, true);
}

static void a_malformed_statement_is_refused(void **state)
{
    const char *const statements[] = {
        "7", "{\"jobs\": []}", "{\"jobs\": {}, \"other_training\": false}",
        "{\"jobs\": [{}], \"other_training\": false}",
        "{\"jobs\": [" CLAIM(", \"stated_by\": 1") "], \"other_training\": false}"};
    const test_session session = trained_session(*state);

    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        sn_buffer file = model_forge(&forger, &session, textf("{\"privacy\": %s}", statements[i]), false);
        assert_string_equal(reply_text(session_load(&session, 400, sn_buffer_bytes(&file)), "code"),
                            "bad_manifest");
        sn_buffer_free(&file);
    }
    expect_statement(&session, 1, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(each_job_is_stated_once_and_in_full, "--threads", "1"),
        DAEMON_TEST(it_survives_copies_new_keys_and_new_layers, "--threads", "1"),
        DAEMON_TEST(any_other_training_leaves_the_mark, "--threads", "1"),
        DAEMON_TEST(weights_from_the_caller_leave_the_mark, "--threads", "1"),
        DAEMON_TEST(the_daemon_does_not_put_its_name_to_a_strangers_claim, "--threads", "1"),
        DAEMON_TEST(a_model_stripped_of_its_statement_gets_the_mark, "--threads", "1"),
        DAEMON_TEST(a_malformed_statement_is_refused, "--threads", "1"),
    };

    if (sodium_init() < 0)
        return 1;
    snprintf(recipient, sizeof recipient, "%s", owner_create(&forger.identity));
    sn_signing_key_generate(&forger.key);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
