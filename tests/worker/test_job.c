/* A job trains as a caller's steps would, can be stored or stopped at any moment, and obeys the policy. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/worker/job_rig.h"

#define ONE_ROW "'input': [[1, 2, 3, 4]], 'labels': [1]"

enum { WEIGHTS = RIG_CLASSES * RIG_WIDTH };

/* Has `interrupt` called after each node of each pass. */
static void observe(job_rig *rig, void (*interrupt)(void *, size_t, bool))
{
    nn_model_observe(rig->session->model->engine, (nn_observer){interrupt, rig});
}

static void feed_by_hand(job_rig *rig, const rig_row *row)
{
    char json[256];

    snprintf(json, sizeof json, "{'train': true, 'input': [[%.9g, %.9g, %.9g, %.9g]], 'labels': [%d]}",
             row->input[0], row->input[1], row->input[2], row->input[3], row->label);
    rig_call(rig, SN_CMD_FORWARD, json, SN_OK);
    rig_call(rig, SN_CMD_BACKWARD, "{}", SN_OK);
}

static void a_job_in_pieces_matches_steps_fed_by_hand_under_the_schedule(void **state)
{
    static const char schedule[] = "{'schedule': {'type': 'exp', 'gamma': 0.5}}";
    rig_row rows[RIG_ROWS];
    float got[WEIGHTS], wanted[WEIGHTS];
    job_rig rig;

    (void)state;
    rig_fill(rows);
    rig_open(&rig, RIG_HEAD, rows);
    rig_call(&rig, SN_CMD_NETWORK, schedule, SN_OK);
    for (int step = 0; step < 3; step++) {
        for (int i = 0; i < RIG_ROWS; i++)
            feed_by_hand(&rig, &rows[i]);
        rig_call(&rig, SN_CMD_UPDATE, "{}", SN_OK);
    }
    rig_read_weights(&rig, wanted);
    rig_close(&rig);

    for (int is_private = 0; is_private < 2; is_private++) {
        rig_open(&rig, RIG_HEAD, rows);
        rig_call(&rig, SN_CMD_NETWORK, schedule, SN_OK);
        rig.order.steps = 3;
        rig.order.clip = is_private ? NN_MOST_CLIP : 0;
        assert_ok(rig_run(&rig));
        rig_read_weights(&rig, got);
        assert_floats_close(got, wanted, WEIGHTS, 1e-5);
        assert_int_equal(rig.pulse.job_step, 3);
        assert_int_equal(sn_session_read_history(rig.session).trained_openly, !is_private);
        rig_close(&rig);
    }
}

static sn_buffer checkpoints[256];
static size_t checkpoint_count;

static void take_checkpoint(void *context, size_t node, bool backward)
{
    job_rig *rig = context;

    (void)node, (void)backward;
    assert_true(checkpoint_count < COUNT_OF(checkpoints));
    sn_job_hold(rig->job);
    checkpoints[checkpoint_count++] = story_file(rig->session, SN_SNAPSHOT_CHECKPOINT);
    sn_job_release(rig->job);
}

static void a_plain_job_resumes_bit_for_bit_from_within_any_pass(void **state)
{
    job_rig rig;

    (void)state;
    rig_open(&rig, RIG_BATCHNORM, NULL);
    rig_call(&rig, SN_CMD_NETWORK, "{'optimizer': {'type': 'adam'}}", SN_OK);
    rig.order.steps = 4;
    rig.order.batch = 5;
    observe(&rig, take_checkpoint);
    assert_ok(rig_run(&rig));
    sn_buffer ending = story_file(rig.session, SN_SNAPSHOT_CHECKPOINT);

    assert_true(checkpoint_count > 50);
    for (size_t i = 0; i < checkpoint_count; i++) {
        rig_resume(&rig, &checkpoints[i]);
        rig_begin(&rig);
        assert_int_equal(rig.pulse.job_step, i * 4 / checkpoint_count);
        assert_ok(sn_job_run(rig.job, &rig.error));
        story_assert_same(story_file(rig.session, SN_SNAPSHOT_CHECKPOINT), &ending);
        sn_buffer_free(&checkpoints[i]);
    }

    rig_resume(&rig, &ending);
    rig.order.id[1] = '2';
    assert_ok(rig_run(&rig));
    assert_int_equal(sn_session_step(rig.session), 8);
    sn_buffer_free(&ending);
    rig_close(&rig);
}

static void try_everything_and_stop(void *context, size_t node, bool backward)
{
    job_rig *rig = context;
    sn_snapshot snapshot;
    uint64_t batch;

    (void)node;
    if (rig->pulse.job_step < 2 || !backward)
        return;
    for (size_t i = 0; i < story_length; i++)
        rig_call(rig, story[i].command, "{}", story[i].command == SN_CMD_DESCRIBE ? SN_OK : SN_CONFLICT);
    rig_call(rig, SN_CMD_DESCRIBE, "{}", SN_OK);
    assert_int_equal(sn_snapshot_take(&snapshot, rig->session, SN_SNAPSHOT_MODEL, &rig->error), SN_CONFLICT);
    sn_snapshot_clear(&snapshot);
    assert_int_equal(sn_job_check(&batch, rig->session, &rig->order, &rig->error), SN_CONFLICT);
    assert_string_equal(rig->error.code, "job_running");
    sn_job_stop(rig->job);
}

static void within_a_step_the_session_only_describes_itself_and_a_stop_drops_the_step(void **state)
{
    job_rig stopped, shorter;

    (void)state;
    rig_open(&shorter, RIG_BATCHNORM, NULL);
    shorter.order.steps = 2;
    assert_ok(rig_run(&shorter));
    sn_buffer wanted = story_file(shorter.session, SN_SNAPSHOT_CHECKPOINT);

    rig_open(&stopped, RIG_BATCHNORM, NULL);
    stopped.order.steps = 100;
    observe(&stopped, try_everything_and_stop);
    assert_int_equal(rig_run(&stopped), SN_CONFLICT);
    assert_string_equal(stopped.error.code, "stopped");
    story_assert_same(story_file(stopped.session, SN_SNAPSHOT_CHECKPOINT), &wanted);
    sn_buffer_free(&wanted);
    rig_close(&stopped);
    rig_close(&shorter);
}

static void nothing_that_a_caller_left_reaches_a_job_or_outlasts_it(void **state)
{
    job_rig clean, used;

    (void)state;
    rig_open(&clean, RIG_HEAD, NULL);
    rig_open(&used, RIG_HEAD, NULL);
    rig_call(&used, SN_CMD_FORWARD, "{'train': true, " ONE_ROW "}", SN_OK);
    rig_call(&used, SN_CMD_BACKWARD, "{}", SN_OK);
    rig_call(&used, SN_CMD_TRUTH, "{'labels': [2]}", SN_OK);
    clean.order.clip = used.order.clip = 1;
    assert_ok(rig_run(&clean));
    assert_ok(rig_run(&used));
    sn_buffer wanted = story_file(clean.session, SN_SNAPSHOT_CHECKPOINT);
    story_assert_same(story_file(used.session, SN_SNAPSHOT_CHECKPOINT), &wanted);

    rig_resume(&used, NULL);
    static const sn_command readers[] = {SN_CMD_LOSS, SN_CMD_OUTPUT, SN_CMD_INPUT_GRAD, SN_CMD_BACKWARD,
                                         SN_CMD_UPDATE};
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        rig_call(&used, readers[i], "{}", SN_CONFLICT);
    sn_buffer_free(&wanted);
    rig_close(&used);
    rig_close(&clean);
}

/* Closes the rig. */
static void assert_refused(job_rig *rig, sn_status status, const char *code, const char *mention)
{
    sn_buffer before = story_file(rig->session, SN_SNAPSHOT_CHECKPOINT);
    uint64_t batch;

    assert_int_equal(sn_job_check(&batch, rig->session, &rig->order, &rig->error), status);
    assert_string_equal(rig->error.code, code);
    assert_non_null(strstr(rig->error.message, mention));
    assert_int_equal(sn_job_begin(&rig->job, rig->session, &rig->order, rig->file, &rig->pulse, &rig->error),
                     status);
    story_assert_same(story_file(rig->session, SN_SNAPSHOT_CHECKPOINT), &before);
    sn_buffer_free(&before);
    rig_close(rig);
}

static void a_job_that_cannot_run_is_refused_and_changes_nothing(void **state)
{
    job_rig rig;

    (void)state;
    rig_open(&rig, RIG_BATCHNORM, NULL);
    rig.order.clip = rig.order.noise = 1;
    assert_refused(&rig, SN_INVALID, "invalid_value", "frozen");

    rig_open(&rig, "{'type': 'dense', 'outputs': 3}", NULL);
    assert_refused(&rig, SN_CONFLICT, "no_loss", "softmax");

    rig_open(&rig, RIG_HEAD, NULL);
    rig.order.dataset.layout.input.shape[0] = 5;
    assert_refused(&rig, SN_INVALID, "wrong_shape", "[5], but the network needs [4]");

    rig_open(&rig, RIG_HEAD, NULL);
    rig.order.dataset.layout.truth = (sn_row_part){.rank = 1, .shape = {2}};
    assert_refused(&rig, SN_INVALID, "wrong_shape", "truth");

    rig_open(&rig, RIG_HEAD, NULL);
    rig.order.dataset.layout.truth = (sn_row_part){1, {RIG_CLASSES}, .is_bytes = true};
    assert_refused(&rig, SN_INVALID, "wrong_dtype", "U8");

    rig_open(&rig, RIG_HEAD, NULL);
    rig.order.clip = 1;
    rig.order.batch = RIG_ROWS + 1;
    assert_refused(&rig, SN_INVALID, "invalid_value", "12 rows");

    rig_open(&rig, "{'type': 'dense', 'outputs': 4096}, " RIG_HEAD, NULL);
    rig_call(&rig, SN_CMD_NETWORK, "{'batch': 65536}", SN_OK);
    assert_refused(&rig, SN_TOO_LARGE, "too_large", "batch of 65536");
}

static void the_policy_refuses_a_job_before_it_starts(void **state)
{
    job_rig rig;

    (void)state;
    rig_open(&rig, RIG_HEAD, NULL);
    rig.session->policy.train = false;
    assert_refused(&rig, SN_FORBIDDEN, "forbidden_by_policy", "train");

    rig_open(&rig, RIG_HEAD, NULL);
    rig.session->policy.has_expires = true;
    assert_refused(&rig, SN_FORBIDDEN, "expired", "expired");

    rig_open(&rig, RIG_HEAD, NULL);
    rig.session->policy.max_rows = story_rows_counted() + RIG_ROWS - 1;
    assert_refused(&rig, SN_FORBIDDEN, "rows_exhausted", "leaves 11 rows");

    rig_open(&rig, RIG_HEAD, NULL);
    rig.session->policy.plain_weights = false;
    rig.order.clip = 1;
    assert_refused(&rig, SN_FORBIDDEN, "forbidden_by_policy", "plain_weights");

    rig_open(&rig, RIG_HEAD, NULL);
    rig_call(&rig, SN_CMD_NETWORK, "{'optimizer': {'dp': {'clip': 1, 'noise': 0}}}", SN_OK);
    rig.session->policy.plain_weights = false;
    assert_refused(&rig, SN_FORBIDDEN, "forbidden_by_policy", "plain_weights");
}

static void expire(void *context, size_t node, bool backward)
{
    (void)node, (void)backward;
    ((job_rig *)context)->session->policy.has_expires = true;
}

static void spend_rows_elsewhere(void *context, size_t node, bool backward)
{
    const sn_session *session = ((job_rig *)context)->session;

    (void)node, (void)backward;
    session->meter.shared->used = session->policy.max_rows - 1;
}

static void the_policy_ends_a_job_that_outlives_it(void **state)
{
    job_rig rig;

    (void)state;
    for (int expires = 0; expires < 2; expires++) {
        rig_open(&rig, RIG_HEAD, NULL);
        rig.order.steps = 5;
        rig.session->policy.max_rows = story_rows_counted() + 1000;
        observe(&rig, expires ? expire : spend_rows_elsewhere);
        assert_int_equal(rig_run(&rig), SN_FORBIDDEN);
        assert_string_equal(rig.error.code, expires ? "expired" : "rows_exhausted");
        assert_int_equal(rig.pulse.job_step, 1);
        rig_close(&rig);
    }
}

static void a_plain_job_names_the_row_with_a_bad_label(void **state)
{
    rig_row rows[RIG_ROWS];
    char place[48];
    job_rig rig;

    (void)state;
    for (int bad = 0; bad < RIG_ROWS; bad++) {
        rig_fill(rows);
        rows[bad].label = RIG_CLASSES;
        rig_open(&rig, RIG_HEAD, rows);
        assert_int_equal(rig_run(&rig), SN_INVALID);
        snprintf(place, sizeof place, "row %d is not from 0 to 2", bad);
        assert_non_null(strstr(rig.error.message, place));
        assert_int_equal(rig.pulse.job_step, 0);
        rig_close(&rig);
    }
}

static bool marks_after(const char *layers, sn_command command, const char *json)
{
    job_rig rig;

    rig_open(&rig, layers, NULL);
    rig_call(&rig, SN_CMD_WORKSPACE, "{}", SN_OK);
    rig_call(&rig, command, json, SN_OK);
    const bool is_marked = sn_session_read_history(rig.session).trained_openly;
    rig_close(&rig);
    return is_marked;
}

static void whatever_else_moves_the_model_leaves_a_mark(void **state)
{
    (void)state;
    assert_true(marks_after(RIG_HEAD, SN_CMD_STEP, "{" ONE_ROW "}"));
    assert_true(marks_after(RIG_HEAD, SN_CMD_WEIGHTS_PUT, "{'0.bias': [1, 2, 3]}"));
    assert_true(marks_after(RIG_BATCHNORM, SN_CMD_FORWARD,
                            "{'train': true, 'input': [[1, 2, 3, 4], [4, 3, 2, 1]], 'labels': [1, 2]}"));
    assert_false(marks_after(RIG_HEAD, SN_CMD_FORWARD, "{'train': true, " ONE_ROW "}"));
    assert_false(marks_after(RIG_BATCHNORM, SN_CMD_EVALUATE, "{" ONE_ROW "}"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_in_pieces_matches_steps_fed_by_hand_under_the_schedule),
        cmocka_unit_test(a_plain_job_resumes_bit_for_bit_from_within_any_pass),
        cmocka_unit_test(within_a_step_the_session_only_describes_itself_and_a_stop_drops_the_step),
        cmocka_unit_test(nothing_that_a_caller_left_reaches_a_job_or_outlasts_it),
        cmocka_unit_test(a_job_that_cannot_run_is_refused_and_changes_nothing),
        cmocka_unit_test(the_policy_refuses_a_job_before_it_starts),
        cmocka_unit_test(the_policy_ends_a_job_that_outlives_it),
        cmocka_unit_test(a_plain_job_names_the_row_with_a_bad_label),
        cmocka_unit_test(whatever_else_moves_the_model_leaves_a_mark),
    };

    return cmocka_run_group_tests(tests, rig_start, story_stop);
}
