/* What no caller can reach through the daemon: the gate's default, and model files with impossible contents.
 */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "server/worker/gate.h"
#include "tests/worker/story.h"

/* Stands for decrypted text, which no error may quote. */
#define SECRET "hunter2"

static sn_error error;

static void the_gate_withholds_what_it_does_not_know(void **state)
{
    sn_policy open = sn_policy_profile(SN_PROFILE_OPEN);
    sn_body reply = {
        .fields = json_pack("{si si s{si si}}", "rows", 1, "novel", 2, "network", "batch", 3, "key", 4)};
    json_t *wanted = json_pack("{si s{si}}", "rows", 1, "network", "batch", 3);
    void *data;

    (void)state;
    assert_ok(sn_body_allocate(&reply, &data, "0.weight", SN_F32, 1, (size_t[]){1}, &error));
    assert_ok(sn_body_allocate(&reply, &data, "scores", SN_F32, 1, (size_t[]){1}, &error));
    sn_gate_reply(&open, SN_ROLE_KEY, SN_CMD_PREDICT, &reply);
    assert_true(json_equal(reply.fields, wanted));
    assert_int_equal(reply.tensor_count, 1);
    assert_non_null(sn_body_find(&reply, "scores"));

    /* It does not count on handlers to leave out what the policy hides. */
    sn_policy strict = sn_policy_profile(SN_PROFILE_STRICT);
    assert_ok(sn_body_allocate(&reply, &data, "input_grad", SN_F32, 1, (size_t[]){1}, &error));
    assert_ok(sn_body_allocate(&reply, &data, "top", SN_I64, 1, (size_t[]){1}, &error));
    sn_gate_reply(&strict, SN_ROLE_KEY, SN_CMD_PREDICT, &reply);
    assert_int_equal(reply.tensor_count, 0);
    sn_body_clear(&reply);
    json_decref(wanted);
}

static void no_handler_can_speak_for_the_keeper(void **state)
{
    sn_policy open = sn_policy_profile(SN_PROFILE_OPEN);
    sn_body reply = {.fields = json_pack("{si si si si si s{si si si}}", "id", 1, "policy", 2, "accepts", 3,
                                         "signer", 4, "privacy", 5, "federation", "round", 6, "sum", 7,
                                         "sites", 8)};
    json_t *wanted = json_pack("{s{si}}", "federation", "sites", 8);

    (void)state;
    sn_gate_reply(&open, SN_ROLE_KEY, SN_CMD_DESCRIBE, &reply);
    assert_true(json_equal(reply.fields, wanted));
    sn_body_clear(&reply);
    json_decref(wanted);
}

/* A dense layer of one weight and no bias under SGD: `fields` is the manifest. */
static sn_body small_file(const float *weight)
{
    sn_body file = {.fields = json_pack("{s{s[i]} s[{ss si sb}]}", "network", "input", 1, "layers", "type",
                                        "dense", "outputs", 1, "bias", 0)};

    assert_ok(sn_body_borrow(&file, "0.weight", SN_F32, 2, (size_t[]){1, 1}, weight, &error));
    return file;
}

/* Takes over the file. */
static void assert_import(sn_body file, sn_status wanted)
{
    sn_session *session = story_new_session();

    assert_int_equal(sn_session_import(session, file.fields, &file, &error), wanted);
    if (wanted != SN_OK) {
        assert_null(strstr(error.message, SECRET));
        assert_null(strstr(error.message, "31337"));
        assert_string_equal(error.field, "");
    }
    sn_session_free(session);
    sn_body_clear(&file);
}

static void impossible_manifests_are_refused_unquoted(void **state)
{
    static const struct {
        const char *fields;
        sn_status status;
    } cases[] = {
        {"{}", SN_OK},
        {"{\"network\": {\"input\": [1], \"" SECRET "\": 1}}", SN_INVALID},
        {"{\"network\": {\"input\": [31337]}}", SN_INVALID},
        {"{\"network\": null}", SN_INVALID},
        {"{\"layers\": []}", SN_INVALID},
        {"{\"layers\": [{\"type\": \"" SECRET "\"}]}", SN_INVALID},
        {"{\"layers\": [{\"type\": \"maxpool\", \"size\": 31337}]}", SN_INVALID},
        {"{\"network\": {\"input\": [31337]}, \"layers\": [{\"type\": \"dense\", \"outputs\": 31337}]}",
         SN_TOO_LARGE},
        {"{\"random_key\": \"" SECRET "\"}", SN_INVALID},
        {"{\"step\": -31337}", SN_INVALID},
        {"{\"progress\": {\"" SECRET "\": 1}}", SN_INVALID},
        {"{\"progress\": {\"passes\": 9223372036854775807}}", SN_INVALID},
    };
    static const float weight = 1;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sn_body file = small_file(&weight);
        assert_int_equal(json_object_update_new(file.fields, json_loads(cases[i].fields, 0, NULL)), 0);
        assert_import(file, cases[i].status);
    }
}

static void impossible_tensors_are_refused_unquoted(void **state)
{
    static const struct {
        const char *name;
        float value;
        sn_status status;
    } extras[] = {
        {"opt.m.0.weight", -1, SN_OK},     {"opt.m.0.weight", NAN, SN_INVALID},
        {"opt.v.0.weight", 1, SN_INVALID}, {"opt.m." SECRET, 1, SN_INVALID},
        {SECRET, 1, SN_INVALID},
    };
    static const float weight = 1, infinite = INFINITY;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(extras); i++) {
        sn_body file = small_file(&weight);
        assert_ok(sn_body_borrow(&file, extras[i].name, SN_F32, 1, (size_t[]){1}, &extras[i].value, &error));
        assert_import(file, extras[i].status);
    }
    assert_import(small_file(&infinite), SN_INVALID);

    sn_body renamed = small_file(&weight), empty = small_file(&weight);
    snprintf(renamed.tensors[0].name, sizeof renamed.tensors[0].name, SECRET);
    assert_import(renamed, SN_INVALID);
    empty.tensor_count = 0;
    assert_import(empty, SN_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_gate_withholds_what_it_does_not_know),
        cmocka_unit_test(no_handler_can_speak_for_the_keeper),
        cmocka_unit_test(impossible_manifests_are_refused_unquoted),
        cmocka_unit_test(impossible_tensors_are_refused_unquoted),
    };

    return cmocka_run_group_tests(tests, story_start, story_stop);
}
