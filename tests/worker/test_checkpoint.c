/* A checkpoint holds the whole session, and the session knows when it needs one. */
#include <stdio.h>

#include "proto/fields.h"
#include "tests/worker/story.h"

/* The story's session before `story_fullest`. */
#define FIXTURE "tests/fixtures/checkpoint-format-1.safetensors"

static sn_error error;

static void run(sn_session *session, sn_command command, const char *json, sn_status status)
{
    story_run(session, &(story_call){json, command, .status = status}, NULL);
}

/* Takes over `session`. */
static sn_session *resumed(sn_session *session)
{
    sn_buffer file = story_file(session, SN_SNAPSHOT_CHECKPOINT);
    sn_session *fresh = story_resume(&file);

    story_assert_same(story_file(fresh, SN_SNAPSHOT_CHECKPOINT), &file);
    sn_buffer_free(&file);
    sn_session_free(session);
    return fresh;
}

static void a_session_resumes_bit_for_bit_from_any_point(void **state)
{
    (void)state;
    for (size_t i = 0; i < story_length; i++) {
        if (story[i].needs_the_pass)
            continue;
        sn_session *original = story_until(i), *copy = resumed(story_until(i));
        sn_buffer ending = story_finish(original, i);
        story_assert_same(story_finish(copy, i), &ending);
        sn_buffer_free(&ending);
        sn_session_free(original);
        sn_session_free(copy);
    }
}

static void every_change_is_counted_and_no_reading_is(void **state)
{
    sn_session *session = story_new_session();

    (void)state;
    for (size_t i = 0; i < story_length; i++) {
        sn_buffer before = story_file(session, SN_SNAPSHOT_CHECKPOINT);
        sn_session_history was = sn_session_read_history(session);
        story_run(session, &story[i], NULL);
        sn_buffer after = story_file(session, SN_SNAPSHOT_CHECKPOINT);
        sn_session_history is = sn_session_read_history(session);
        bool differs = before.size != after.size || memcmp(before.data, after.data, after.size) != 0;
        bool is_first_pass = story[i].command == SN_CMD_STEP && was.milestones == 0;
        assert_int_equal(is.changes != was.changes, differs);
        assert_int_equal(is.milestones != was.milestones,
                         is_first_pass || story[i].command == SN_CMD_LAYERS_PUT);
        sn_buffer_free(&before);
        sn_buffer_free(&after);
    }
    sn_session_free(session);
}

static void a_building_session_stores_only_what_it_was_given(void **state)
{
    sn_session *session = story_new_session();

    (void)state;
    run(session, SN_CMD_CREATE,
        "{'network': {'input': [1000]}, 'layers': [{'type': 'dense', 'outputs': 999}, {'type': 'dense', "
        "'outputs': 2}]}",
        SN_OK);
    run(session, SN_CMD_WEIGHTS_PUT, "{'1.bias': [1, 2]}", SN_OK);
    sn_buffer small = story_file(session, SN_SNAPSHOT_CHECKPOINT),
              whole = story_file(session, SN_SNAPSHOT_MODEL);
    assert_in_range(small.size, 1, 2000);
    session = resumed(session);
    story_assert_same(story_file(session, SN_SNAPSHOT_MODEL), &whole);
    sn_buffer_free(&small);
    sn_buffer_free(&whole);
    sn_session_free(session);
}

static void overflowed_gradients_and_a_huge_loss_resume(void **state)
{
    sn_session *session = story_new_session();

    (void)state;
    run(session, SN_CMD_CREATE,
        "{'network': {'input': [1]}, 'layers': [{'type': 'dense', 'outputs': 1}, {'type': 'cost', 'loss': "
        "'sse'}]}",
        SN_OK);
    run(session, SN_CMD_WEIGHTS_PUT, "{'0.weight': [1]}", SN_OK);
    run(session, SN_CMD_FORWARD, "{'input': [1e30], 'truth': [0], 'train': true}", SN_OK);
    run(session, SN_CMD_BACKWARD, "{}", SN_OK);
    session = resumed(session);
    run(session, SN_CMD_UPDATE, "{}", SN_DIVERGED);
    sn_session_free(session);
}

static void the_deepest_network_can_be_stored(void **state)
{
    sn_session *session = story_new_session();

    (void)state;
    run(session, SN_CMD_CREATE, "{'network': {'input': [1], 'batch': 2, 'optimizer': {'type': 'adam'}}}",
        SN_OK);
    for (int i = 0; i < NN_MAX_LAYERS; i++)
        run(session, SN_CMD_LAYER, "{'type': 'dense', 'outputs': 1, 'batchnorm': true}", SN_OK);
    for (int i = 0; i < 2; i++) {
        run(session, SN_CMD_UPDATE, "{}", i ? SN_OK : SN_CONFLICT);
        run(session, SN_CMD_FORWARD, "{'input': [1, 2], 'train': true}", SN_OK);
        run(session, SN_CMD_BACKWARD, "{'grad': [0, 0]}", SN_OK);
    }
    sn_session_free(resumed(session));
}

/* Runs the story on to its next reading of the loss, to which all of a checkpoint contributes. */
static double next_average_loss(sn_session *session)
{
    sn_buffer text = {0};
    json_t *reply;

    for (size_t i = story_fullest; text.size == 0; i++)
        story_run(session, &story[i], story[i].command == SN_CMD_LOSS ? &text : NULL);
    assert_ok(sn_json_parse(&reply, sn_buffer_bytes(&text), &error));
    double loss = json_real_value(json_object_get(reply, "avg_loss"));
    assert_true(loss > 0);
    json_decref(reply);
    sn_buffer_free(&text);
    sn_session_free(session);
    return loss;
}

static void a_format_1_checkpoint_still_resumes(void **state)
{
    static uint8_t bytes[1 << 14];
    FILE *stream = fopen(FIXTURE, "rb");

    (void)state;
    if (!stream)
        check_fail("cannot open " FIXTURE);
    sn_buffer file = {.data = bytes, .size = fread(bytes, 1, sizeof bytes, stream)};
    assert_int_equal(fclose(stream), 0);
    assert_close(next_average_loss(story_resume(&file)), next_average_loss(story_until(story_fullest)), 1e-5);
}

static void impossible_checkpoints_are_refused(void **state)
{
    static const char *const changes[] = {
        "{\"ready\": 1}",
        "{\"ready\": false}",
        "{\"backlog\": {\"passes\": 1000, \"gradient_rows\": 3}}",
        "{\"backlog\": {\"gradient_rows\": 0}}",
        "{\"loss\": {\"rows\": 9223372036854775807}}",
        "{\"layers\": []}",
    };
    sn_session *session = story_until(story_fullest);
    sn_buffer file = story_file(session, SN_SNAPSHOT_CHECKPOINT);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        sn_sealed parsed;
        sn_session_free(session);
        session = story_new_session();
        assert_ok(sn_sealed_parse(&parsed, sn_buffer_bytes(&file), NULL, &error));
        assert_int_equal(json_object_update_new(parsed.manifest, json_loads(changes[i], 0, NULL)), 0);
        assert_int_equal(sn_session_resume(session, parsed.manifest, &parsed.body, &error), SN_INVALID);
        sn_sealed_clear(&parsed);
    }
    sn_session_free(session);
    sn_buffer_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_session_resumes_bit_for_bit_from_any_point),
        cmocka_unit_test(every_change_is_counted_and_no_reading_is),
        cmocka_unit_test(a_building_session_stores_only_what_it_was_given),
        cmocka_unit_test(overflowed_gradients_and_a_huge_loss_resume),
        cmocka_unit_test(the_deepest_network_can_be_stored),
        cmocka_unit_test(a_format_1_checkpoint_still_resumes),
        cmocka_unit_test(impossible_checkpoints_are_refused),
    };

    return cmocka_run_group_tests(tests, story_start, story_stop);
}
