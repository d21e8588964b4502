/* Saving and loading: exact resumption, owners with the real `age`, damage, and a file from format 1. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/api/calls.h"

/* As `age -d` gave it: conv with batchnorm, dense and softmax, under `split`, after three steps of Adam. */
#define FIXTURE "tests/fixtures/model-format-1.safetensors"

enum { MAX_OUTPUT = 1 << 16 };

typedef struct {
    char data[MAX_OUTPUT];
    size_t size;
} output;

/* Runs a shell command, and gives whether it succeeded. */
static bool run(output *out, const char *command)
{
    FILE *pipe = popen(command, "r");

    assert_non_null(pipe);
    out->size = fread(out->data, 1, sizeof out->data - 1, pipe);
    out->data[out->size] = '\0';
    return pclose(pipe) == 0;
}

static const char *scratch_path(const char *name)
{
    return api_text("%s/%s", api_daemon()->folder, name);
}

/* Makes an age key in the file of this name, and gives its recipient. */
static const char *new_owner(const char *name)
{
    static output out;
    const char *path = scratch_path(name);

    assert_true(run(&out, api_text("age-keygen -o '%s' 2>/dev/null && age-keygen -y '%s'", path, path)));
    return api_text("%.62s", out.data);
}

static const char *scratch_file(const void *bytes, size_t size)
{
    const char *path = scratch_path("model");
    FILE *file = fopen(path, "wb");

    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return path;
}

static bool owner_opens(output *plain, const char *name, sealnet_session *session)
{
    size_t size;
    const void *sealed = sealnet_reply_bytes(API_CALL(sealnet_save_model, session), &size);
    const char *path = scratch_file(sealed, size);

    return run(plain, api_text("age -d -i '%s' '%s' 2>/dev/null", scratch_path(name), path));
}

static const char *train(sealnet_session *session, int first, int steps)
{
    const char *replies = "";

    for (int step = first; step < first + steps; step++)
        replies =
            api_text("%s%s", replies, api_body(api_ok(session, "POST /step", "{%s}", api_rows(8, 9, step))));
    return replies;
}

static void training_resumes_bit_for_bit(void **state)
{
    static const char *const optimizers[] = {"sgd", "adam", "adamw"};

    (void)state;
    for (size_t i = 0; i < 2 * COUNT_OF(optimizers); i++) {
        int steps = i % 2 ? 3 : 0; /* a file from before the first update has no optimiser state */
        sealnet_session *original = api_session(
            "{'policy': 'open', 'network': {'input': [1, 3, 3], 'mean': [0.1], 'std': [0.7], 'optimizer': "
            "{'type': "
            "'%s', 'lr': 0.03, 'decay': 0.01}, 'schedule': {'type': 'cosine', 'steps': 9}}, "
            "'layers': [{'type': 'conv', 'filters': 3, 'size': 2, 'batchnorm': true, 'activation': 'relu'}, "
            "{'type': 'dropout'}, {'type': 'dense', 'outputs': 6}, {'type': 'softmax'}]}",
            optimizers[i / 2]);
        train(original, 0, steps);
        sealnet_session *resumed = api_copy(api_tiny("'open'"), original);
        assert_field(api_ok(resumed, "GET", "{}"), "state", "'ready'");
        assert_string_equal(train(resumed, steps, 3), train(original, steps, 3));
        assert_string_equal(api_weights(resumed), api_weights(original));
    }
}

static void a_load_leaves_nothing_of_the_old_model(void **state)
{
    sealnet_session *session = api_tiny("'open'");

    (void)state;
    api_ok(session, "POST /forward", "{%s, 'train': true}", api_rows(8, 6, 0));
    api_ok(session, "POST /backward", "{}");
    api_ok(session, "POST /truth", "{'labels': [0]}");
    api_copy(session, api_tiny("'open'"));
    api_refused(session, 409, NULL, "GET /output", "{}");
    api_refused(session, 409, NULL, "POST /update", "{}");
    api_refused(session, 409, NULL, "POST /loss", "{}");
    api_refused(session, 400, "labels", "POST /step", "{%s}", api_inputs(1, 6, 0));
}

static void a_damaged_file_changes_nothing(void **state)
{
    static char copy[MAX_OUTPUT];
    sealnet_session *session = api_tiny("'open'");
    test_rng rng = {5};
    size_t size;
    const char *sealed = sealnet_reply_bytes(API_CALL(sealnet_save_model, session), &size);

    (void)state;
    assert_in_range(size, 1, sizeof copy - 1);
    api_ok(session, "POST /step", "{%s}", api_rows(8, 6, 0));
    const char *weights = api_weights(session);
    for (int round = 0; round < 12; round++) {
        size_t at = (size_t)rng_int(&rng, 0, round % 2 ? 200 : (int)size - 1);
        memcpy(copy, sealed, size);
        assert_int_equal(sealnet_load_model(session, copy, at, NULL), SEALNET_INVALID);
        copy[at] ^= 1;
        assert_int_equal(sealnet_load_model(session, copy, size, NULL), SEALNET_INVALID);
    }
    assert_string_equal(api_weights(session), weights);
}

static void only_listed_owners_open_a_model(void **state)
{
    static output plain;
    const char *owner = new_owner("owner.key"), *thief = new_owner("thief.key");
    sealnet_session *model = api_tiny(api_text("{'profile': 'strict', 'recipients': ['%s']}", owner));
    sealnet_session *stolen =
        api_copy(api_session("{'policy': {'profile': 'open', 'recipients': ['%s']}}", thief), model);

    (void)state;
    assert_false(owner_opens(&plain, "thief.key", model));
    assert_false(owner_opens(&plain, "thief.key", stolen));
    assert_true(owner_opens(&plain, "owner.key", api_copy(api_session("{}"), model)));

    /* Whoever holds it in plain owns it. */
    sealnet_session *recovered = api_session("{'policy': 'open'}");
    API_CALL(sealnet_load_model, recovered, plain.data, plain.size);
    assert_string_equal(api_weights(recovered), api_weights(api_tiny("'open'")));
}

/* Anyone can encrypt to the daemon. */
static sealnet_status load_encrypted(sealnet_session *session, const output *plain)
{
    static output sealed;
    const char *daemon = sealnet_reply_string(API_CALL(sealnet_info, api_client()), "recipient");

    assert_true(run(&sealed, api_text("age -r %s %s", daemon, scratch_file(plain->data, plain->size))));
    return sealnet_load_model(session, sealed.data, sealed.size, NULL);
}

static void a_forged_manifest_or_tensor_is_refused_unquoted(void **state)
{
    static const char *const edits[][2] = {
        {"plain_weights\\\":false", "plain_weights\\\":true "},
        {"max_rows\\\":11", "max_rows\\\":99"},
        {"\\\"model\\\"", "\\\"zebra\\\""},
        {"1.bias", "zebras"},
    };
    static output plain, forged;
    sealnet_session *target = api_session("{}");

    (void)state;
    const char *policy = api_text("{'max_rows': 11, 'recipients': ['%s']}", new_owner("forger.key"));
    assert_true(owner_opens(&plain, "forger.key", api_tiny(policy)));
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        forged = plain;
        char *place = memmem(forged.data, forged.size, edits[i][0], strlen(edits[i][0]));
        if (!place)
            check_fail("the file lacks %s", edits[i][0]);
        memmove(place, edits[i][1], strlen(edits[i][0]));
        assert_int_equal(load_encrypted(target, &forged), SEALNET_INVALID);
        assert_null(strstr(sealnet_error_message(api_client()), "zebra"));
    }
    forged = plain;
    forged.data[forged.size - 4] ^= 1;
    assert_int_equal(load_encrypted(target, &forged), SEALNET_INVALID);
    assert_int_equal(load_encrypted(target, &plain), SEALNET_OK);
}

static void signers_pin_whose_files_load(void **state)
{
    static output foreign;
    const char *signer = sealnet_reply_json(API_CALL(sealnet_info, api_client()), "signer");
    sealnet_session *pinned = api_session("{'policy': {'signers': [%s]}}", signer);

    (void)state;
    assert_true(run(&foreign, "cat " FIXTURE));
    assert_field(api_ok(api_copy(pinned, api_tiny("'strict'")), "GET", "{}"), "signer", signer);
    assert_int_equal(load_encrypted(pinned, &foreign), SEALNET_FORBIDDEN);
    assert_int_equal(sealnet_load_model(pinned, foreign.data, foreign.size, NULL), SEALNET_FORBIDDEN);

    /* They do not travel with the model. */
    assert_int_equal(load_encrypted(api_copy(api_session("{}"), pinned), &foreign), SEALNET_OK);
}

/* The second loss depends on the stored moments and counts. */
static void assert_is_the_fixture(sealnet_session *session)
{
    static const double losses[] = {1.979023, 1.784671};

    assert_field(api_ok(session, "GET", "{}"), "step", "3");
    sealnet_reply *scored = api_ok(session, "POST /evaluate", "{%s}", api_rows(8, 9, 0));
    assert_close(sealnet_reply_number(scored, "loss"), 1.831040, 1e-4);
    for (int i = 0; i < 2; i++) {
        sealnet_reply *reply = api_ok(session, "POST /step", "{%s}", api_rows(8, 9, 3 + i));
        assert_close(sealnet_reply_number(reply, "loss"), losses[i], 1e-4);
    }
}

static void a_format_1_model_still_loads(void **state)
{
    static output file;
    sealnet_session *plain = api_session("{'policy': 'open'}"), *sealed = api_session("{'policy': 'open'}");

    (void)state;
    assert_true(run(&file, "cat " FIXTURE));
    API_CALL(sealnet_load_model, plain, file.data, file.size);
    assert_is_the_fixture(plain);

    assert_int_equal(load_encrypted(sealed, &file), SEALNET_OK);
    assert_is_the_fixture(sealed);
    api_refused(sealed, 403, NULL, "GET /weights", "{}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        api_test(training_resumes_bit_for_bit),
        api_test(a_load_leaves_nothing_of_the_old_model),
        api_test(a_damaged_file_changes_nothing),
        api_test(only_listed_owners_open_a_model),
        api_test(a_forged_manifest_or_tensor_is_refused_unquoted),
        api_test(signers_pin_whose_files_load),
        api_test(a_format_1_model_still_loads),
    };

    return cmocka_run_group_tests(tests, api_start, api_stop);
}
