/* Of all that a DP job leaves, only the noised weights depend on the rows or on which were drawn. */
#include <float.h>
#include <math.h>

#include "tests/worker/job_rig.h"

#define LINEAR "{'type': 'dense', 'outputs': 3, 'bias': false}, {'type': 'cost', 'loss': 'sse'}"

enum { WEIGHTS = RIG_CLASSES * RIG_WIDTH, POISONED = 4 };

static void open_private(job_rig *rig, const char *layers, const rig_row *rows, uint64_t batch, double noise)
{
    rig_open(rig, layers, rows);
    rig->order.batch = batch;
    rig->order.clip = 1e-3;
    rig->order.noise = noise;
}

/* The job's counters, the session's description, and a checkpoint but for its tensors' values. */
static sn_buffer all_but_weights(const rig_row *rows)
{
    const uint64_t counted = story_rows_counted();
    sn_buffer seen = {0};
    sn_snapshot snapshot;
    job_rig rig;

    open_private(&rig, RIG_DROPOUT, rows, 5, 1);
    rig.order.steps = 30;
    assert_ok(rig_run(&rig));
    const uint64_t counters[] = {rig.pulse.changes, rig.pulse.rows, rig.pulse.job_step,
                                 story_rows_counted() - counted};
    assert_int_equal(counters[1], 150);
    assert_int_equal(counters[3], 150);
    assert_ok(sn_sink_write(sn_buffer_sink(&seen), (sn_bytes){(const void *)counters, sizeof counters},
                            &rig.error));
    story_run(rig.session, &(story_call){"{}", SN_CMD_DESCRIBE, .status = SN_OK}, &seen);
    assert_ok(sn_snapshot_take(&snapshot, rig.session, SN_SNAPSHOT_CHECKPOINT, &rig.error));
    assert_ok(sn_manifest_encode(&seen, SN_KIND_CHECKPOINT, snapshot.parts.fields, &rig.error));
    for (size_t i = 0; i < snapshot.parts.tensor_count; i++)
        assert_ok(
            sn_sink_write(sn_buffer_sink(&seen), sn_text_bytes(snapshot.parts.tensors[i].name), &rig.error));
    sn_snapshot_clear(&snapshot);
    rig_close(&rig);
    return seen;
}

static const rig_row poisons[] = {
    {{1, 1, 1, 1}, RIG_CLASSES},
    {{1, 1, 1, 1}, INT32_MAX},
    {{FLT_MAX, -FLT_MAX, FLT_MAX, -FLT_MAX}, 0},
    {{FLT_MAX, FLT_MAX, FLT_MAX, FLT_MAX}, 1},
    {{1e20F, 0, FLT_TRUE_MIN, 0}, 2},
};

static void neither_a_poisoned_row_nor_the_draws_show(void **state)
{
    sn_buffer usual = all_but_weights(NULL);
    rig_row rows[RIG_ROWS];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(poisons); i++) {
        rig_fill(rows);
        rows[POISONED] = poisons[i];
        story_assert_same(all_but_weights(rows), &usual);
    }
    for (int i = 0; i < RIG_ROWS; i++)
        rows[i] = poisons[0];
    story_assert_same(all_but_weights(rows), &usual);
    sn_buffer_free(&usual);
}

static void step_on_all(float weights[WEIGHTS], const rig_row *odd_one)
{
    rig_row rows[RIG_ROWS];
    job_rig rig;

    rig_fill(rows);
    rows[POISONED] = *odd_one;
    open_private(&rig, LINEAR, rows, RIG_ROWS, 0);
    rig.order.clip = 0.5;
    assert_ok(rig_run(&rig));
    rig_read_weights(&rig, weights);
    rig_close(&rig);
}

static void no_row_moves_the_weights_by_more_than_the_clip(void **state)
{
    float without[WEIGHTS], with[WEIGHTS];

    (void)state;
    step_on_all(without, &(rig_row){0});
    for (size_t i = 0; i < COUNT_OF(poisons); i++) {
        double squares = 0;
        step_on_all(with, &poisons[i]);
        for (int w = 0; w < WEIGHTS; w++)
            squares += pow(with[w] - without[w], 2);
        assert_true(sqrt(squares) * RIG_ROWS <= (poisons[i].label < RIG_CLASSES ? 0.5001 : 1e-5));
    }
}

/* Row k's gradient is all on weight k, so after one step the weights show the draw, in clips over batch. */
static void step_on_canaries(float shares[WEIGHTS], uint64_t batch, double noise)
{
    rig_row rows[RIG_ROWS] = {0};
    job_rig rig;

    for (int i = 0; i < RIG_ROWS; i++) {
        rows[i].input[i % RIG_WIDTH] = 1;
        rows[i].label = i / RIG_WIDTH;
    }
    open_private(&rig, LINEAR, rows, batch, noise);
    rig_call(&rig, SN_CMD_WEIGHTS_PUT, "{'0.weight': [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]}", SN_OK);
    assert_ok(rig_run(&rig));
    assert_int_equal(sn_session_step(rig.session), 1);
    rig_read_weights(&rig, shares);
    for (int i = 0; i < WEIGHTS; i++)
        shares[i] *= (float)((double)batch / rig.order.clip);
    rig_close(&rig);
}

/* Every session here has the same seed, so draws that came from it would all be alike. */
static void each_row_is_drawn_by_chance_and_divided_by_batch(void **state)
{
    enum { RUNS = 400, BATCH = 3 };
    int draws[RIG_ROWS] = {0}, sizes[RIG_ROWS + 1] = {0};
    float shares[WEIGHTS];

    (void)state;
    for (int run = 0; run < RUNS; run++) {
        int size = 0;
        step_on_canaries(shares, BATCH, 0);
        for (int i = 0; i < RIG_ROWS; i++) {
            assert_close(shares[i], shares[i] > 0.5, 1e-3);
            draws[i] += shares[i] > 0.5;
            size += shares[i] > 0.5;
        }
        sizes[size]++;
    }
    for (int i = 0; i < RIG_ROWS; i++)
        assert_in_range(draws[i], 45, 160); /* 100, give or take 8.7 */
    assert_in_range(sizes[BATCH], 45, 165); /* 103 */
}

/* A third of these draws are empty. */
static void an_empty_draw_is_noised_like_any_other(void **state)
{
    enum { RUNS = 200, NOISE = 1000 };
    float shares[WEIGHTS];
    double total = 0;

    (void)state;
    for (int run = 0; run < RUNS; run++) {
        double squares = 0;
        step_on_canaries(shares, 1, NOISE);
        for (int i = 0; i < WEIGHTS; i++)
            squares += pow(shares[i] / NOISE, 2);
        assert_true(squares > 0.01);
        total += squares;
    }
    assert_close(total / RUNS / WEIGHTS, 1, 0.2);
}

/* The job is 10 epochs of 6 steps, and row 7 is the patrol's at step 3 of the first and of the last. */
static void check_damage(bool comes_later, uint64_t failing_step)
{
    job_rig rig;

    open_private(&rig, RIG_HEAD, NULL, 2, 1);
    if (comes_later) {
        rig.order.steps = 10;
        assert_ok(rig_run(&rig));
        rig_resume(&rig, NULL);
    }
    rig.order.steps = 60;
    rig_damage(&rig, 7);
    assert_int_equal(rig_run(&rig), SN_CONFLICT);
    assert_string_equal(rig.error.code, "damaged_dataset");
    assert_int_equal(rig.pulse.job_step, failing_step);
    rig_close(&rig);
}

static void damage_fails_a_job_at_the_same_step_whatever_was_drawn(void **state)
{
    (void)state;
    for (int run = 0; run < 30; run++) {
        check_damage(false, 3);
        check_damage(true, 57);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(neither_a_poisoned_row_nor_the_draws_show),
        cmocka_unit_test(no_row_moves_the_weights_by_more_than_the_clip),
        cmocka_unit_test(each_row_is_drawn_by_chance_and_divided_by_batch),
        cmocka_unit_test(an_empty_draw_is_noised_like_any_other),
        cmocka_unit_test(damage_fails_a_job_at_the_same_step_whatever_was_drawn),
    };

    return cmocka_run_group_tests(tests, rig_start, story_stop);
}
