/* What a model keeps: what training moves, exact repeats and resumption, dropout's masks, and divergence. */
#include "tests/engine/subject.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 16 };

static net_spec every_kind_of_layer(nn_optimizer_type type)
{
    net_spec spec =
        SPEC(image(3, 10, 10), BATCH, activated(normalised(conv(16, 3)), NN_RELU),
             activated(conv(17, 3), NN_LEAKY), maxpool(2), activated(grouped(conv(17, 3), 17), NN_TANH),
             activated(conv(8, 1), NN_ELU), avgpool(2), dropout(0.3),
             activated(normalised(dense(20)), NN_GELU), dense(5), softmax());
    spec.network.settings.optimizer.type = type;
    spec.network.settings.optimizer.lr = 0.01;
    spec.network.settings.schedule.type = NN_SCHEDULE_COSINE;
    spec.network.settings.schedule.steps = 100;
    return spec;
}

/* Each step's batch depends on its number alone. */
static void train(const net_spec *spec, nn_model *model, int steps)
{
    while (steps-- > 0) {
        int64_t step = nn_model_progress(model).step;
        sample data = sample_of(spec, model, BATCH - step % 2, step);
        train_step(model, &data);
        sample_free(&data);
    }
}

static void every_tensor_moves_unless_frozen(void **state)
{
    (void)state;
    for (size_t still = 0; still < every_kind_of_layer(NN_SGD).count; still++) {
        net_spec spec = every_kind_of_layer(still % NN_OPTIMIZER_COUNT);
        spec.layers[still].frozen = true;
        spec.no_input_gradients = true;
        nn_model *fresh = model_of(&spec, runtimes[0]),
                 *trained = model_of(&spec, runtimes[still % runtime_count]);
        assert_ok(nn_tensors_prepare(fresh, false, &engine_error));
        train(&spec, trained, 2);
        for (size_t t = 0; t < nn_tensor_count(fresh); t++) {
            const nn_tensor_info *info = nn_tensor_describe(fresh, t);
            float *before = tensor_copy(fresh, t, NN_VALUES), *after = tensor_copy(trained, t, NN_VALUES);
            bool moved = memcmp(before, after, info->count * sizeof(float)) != 0;
            if (moved == (strtoul(info->name, NULL, 10) == still))
                check_fail("with layer %zu frozen, %s %s", still, info->name,
                           moved ? "moved" : "did not move");
            free(before);
            free(after);
        }
        nn_model_free(fresh);
        nn_model_free(trained);
    }
}

static void fresh_weights_can_learn_a_batch(void **state)
{
    net_spec spec = every_kind_of_layer(NN_ADAM);
    nn_model *model = model_of(&spec, runtimes[0]);
    sample data = sample_of(&spec, model, BATCH, 1);
    double first = train_step(model, &data), last = first;
    (void)state;
    for (int step = 0; step < 60; step++)
        last = train_step(model, &data);
    assert_true(first > 1 && first < 4);
    assert_true(last < first / 5);
    sample_free(&data);
    nn_model_free(model);
}

static void training_repeats_to_the_bit_whatever_inference_comes_between(void **state)
{
    net_spec spec = every_kind_of_layer(NN_ADAM);
    (void)state;
    for (size_t r = 0; r < runtime_count; r++) {
        nn_model *first = model_of(&spec, runtimes[r]), *second = model_of(&spec, runtimes[r]);
        sample other = sample_of(&spec, second, 7, 99);
        train(&spec, first, 3);
        for (int step = 0; step < 3; step++) {
            double loss;
            assert_ok(nn_forward(second, &other.batch, false, &loss, &engine_error));
            train(&spec, second, 1);
        }
        assert_same_state(first, second);
        sample_free(&other);
        nn_model_free(first);
        nn_model_free(second);
    }
}

static void training_resumes_to_the_bit_in_a_new_model(void **state)
{
    (void)state;
    for (size_t r = 0; r < runtime_count; r++) {
        net_spec spec = every_kind_of_layer((r + r / MOST_THREADS) % NN_OPTIMIZER_COUNT);
        nn_model *original = model_of(&spec, runtimes[r]), *resumed = model_of(&spec, runtimes[r]);
        assert_int_equal(nn_moment_count(original), 0);
        train(&spec, original, 2);
        assert_int_equal(nn_moment_count(original), spec.network.settings.optimizer.type == NN_SGD ? 1 : 2);
        snapshot saved = snapshot_of(original);
        snapshot_restore(&saved, resumed);
        assert_state_is(resumed, &saved);
        train(&spec, original, 2);
        train(&spec, resumed, 2);
        assert_same_state(original, resumed);
        free(saved.floats);
        nn_model_free(original);
        nn_model_free(resumed);
    }
}

/* ---- Dropout ---- */

enum { MASK_ROW = 17 * 9 * 7, MASK = BATCH * MASK_ROW };

/* Checks one training pass of a lone dropout layer, and notes which values it kept. */
static void check_mask(nn_model *model, const sample *data, double probability, bool *kept)
{
    size_t survivors = 0;
    accumulate(model, data);
    const float *output = nn_output(model), *input_grad = nn_input_grad(model);
    for (size_t i = 0; i < MASK; i++) {
        kept[i] = output[i] != 0;
        survivors += kept[i];
        assert_close(output[i], kept[i] * data->input[i] / (1 - probability), 1e-4);
        assert_close(input_grad[i], kept[i] * data->grad[i] / (1 - probability), 1e-4);
    }
    assert_close((double)survivors / MASK, 1 - probability, 0.02);
}

static double agreement(const bool *a, const bool *b, size_t count)
{
    size_t same = 0;
    for (size_t i = 0; i < count; i++)
        same += a[i] == b[i];
    return (double)same / count;
}

static void dropout_masks_are_fair_and_fresh(void **state)
{
    static bool first[MASK], second[MASK];
    const double probabilities[] = {0, 0.1, 0.5, 0.9};
    (void)state;
    for (size_t k = 0; k < runtime_count * COUNT_OF(probabilities); k++) {
        double p = probabilities[k / runtime_count], by_chance = p * p + (1 - p) * (1 - p), loss;
        net_spec spec = SPEC(image(17, 9, 7), BATCH, dropout(p));
        nn_model *model = model_of(&spec, runtimes[k % runtime_count]);
        sample data = sample_of(&spec, model, BATCH, 1);
        check_mask(model, &data, p, first);
        check_mask(model, &data, p, second);
        assert_close(agreement(first, second, MASK), by_chance, 0.02);
        assert_close(agreement(first, first + MASK_ROW, MASK - MASK_ROW), by_chance, 0.02);
        assert_close(agreement(first, first + MASK / 2, MASK / 2), by_chance, 0.03);
        assert_ok(nn_forward(model, &data.batch, false, &loss, &engine_error));
        assert_floats_close(nn_output(model), data.input, MASK, 0);
        sample_free(&data);
        nn_model_free(model);
    }
}

static void dropout_layers_draw_their_own_masks(void **state)
{
    static bool kept[MASK];
    net_spec spec = SPEC(image(17, 9, 7), BATCH, dropout(0.5), dropout(0.5));
    nn_model *model = model_of(&spec, runtimes[0]);
    sample data = sample_of(&spec, model, BATCH, 1);
    (void)state;
    check_mask(model, &data, 0.75, kept);
    sample_free(&data);
    nn_model_free(model);
}

/* ---- Divergence ---- */

/* Each makes a call diverge, in a model that already holds gradients and has moved its running figures. */
typedef void upset(nn_model *model, sample *data);

static void overflow_forward(nn_model *model, sample *data)
{
    double loss;
    for (size_t i = 0; i < 40; i++)
        data->input[i] = FLT_MAX;
    assert_status(nn_forward(model, &data->batch, true, &loss, &engine_error), NN_DIVERGED);
}

/* The weights' gradients may be checked as late as the update. */
static void overflow_backward(nn_model *model, sample *data)
{
    double loss;
    for (size_t i = 0; i < BATCH * nn_shape_size(nn_model_output_shape(model)); i++)
        data->grad[i] = FLT_MAX;
    assert_ok(nn_forward(model, &data->batch, true, &loss, &engine_error));
    nn_status status = nn_backward(model, data->grad, &engine_error);
    assert_status(status == NN_OK ? nn_update(model, NULL, &engine_error) : status, NN_DIVERGED);
}

/* Every gradient is finite: only the step overflows. */
static void overflow_update(nn_model *model, sample *data)
{
    nn_optimizer figures = nn_settings_defaults().optimizer;
    (void)data;
    figures.lr = 1e15;
    figures.decay = 1e30;
    assert_status(nn_update(model, &figures, &engine_error), NN_DIVERGED);
}

static void check_recovery(upset *cause, size_t index, int steps_before)
{
    nn_optimizer_type type = (index + index / MOST_THREADS) % NN_OPTIMIZER_COUNT;
    net_spec spec = SPEC(image(2, 4, 5), BATCH, activated(normalised(conv(17, 3)), NN_RELU), dense(6));
    spec.network.settings.optimizer.type = type;
    spec.no_input_gradients = index % 2;
    nn_model *calm = model_of(&spec, runtimes[index]), *upset_model = model_of(&spec, runtimes[index]);
    sample data = sample_of(&spec, calm, BATCH, 50);
    train(&spec, calm, steps_before);
    train(&spec, upset_model, steps_before);

    accumulate(upset_model, &data);
    cause(upset_model, &data);
    assert_same_state(upset_model, calm);
    assert_int_equal(nn_pending_rows(upset_model), 0);
    assert_status(nn_update(upset_model, NULL, &engine_error), NN_WRONG_ORDER);

    train(&spec, calm, 2);
    train(&spec, upset_model, 2);
    assert_same_state(upset_model, calm);
    sample_free(&data);
    nn_model_free(calm);
    nn_model_free(upset_model);
}

static void check_recovery_everywhere(upset *cause, int steps_before)
{
    for (size_t r = 0; r < runtime_count; r++)
        check_recovery(cause, r, steps_before);
}

static void divergence_in_forward_is_undone(void **state)
{
    (void)state;
    check_recovery_everywhere(overflow_forward, 2);
}

static void divergence_in_backward_is_undone(void **state)
{
    (void)state;
    check_recovery_everywhere(overflow_backward, 2);
}

static void divergence_in_the_update_is_undone(void **state)
{
    (void)state;
    check_recovery_everywhere(overflow_update, 2);
}

static void divergence_before_any_update_is_undone(void **state)
{
    (void)state;
    check_recovery_everywhere(overflow_forward, 0);
    check_recovery_everywhere(overflow_backward, 0);
    check_recovery_everywhere(overflow_update, 0);
}

/* The weights would stay finite here, but a model with an infinite moment could never be loaded again. */
static void a_second_moment_may_not_overflow(void **state)
{
    const float one = 1;
    net_spec spec = SPEC(flat(1), 1, dense(1));
    sample data = {.batch = {.rows = 1, .input = &one}, .grad = &(float){1}};
    (void)state;
    spec.network.settings.optimizer.type = NN_ADAM;
    for (size_t r = 0; r < runtime_count; r++) {
        nn_model *model = model_of(&spec, runtimes[r]);
        *data.grad = 1;
        train_step(model, &data);
        snapshot saved = snapshot_of(model);
        *data.grad = 1e30f;
        accumulate(model, &data);
        assert_status(nn_update(model, NULL, &engine_error), NN_DIVERGED);
        assert_state_is(model, &saved);
        free(saved.floats);
        nn_model_free(model);
    }
}

static void divergence_in_inference_keeps_the_gradients(void **state)
{
    net_spec spec = SPEC(flat(40), BATCH, dense(30), dense(3), softmax());
    nn_model *calm = model_of(&spec, runtimes[0]), *upset_model = model_of(&spec, runtimes[0]);
    sample data = sample_of(&spec, calm, BATCH, 1);
    double loss;
    (void)state;
    train_step(calm, &data);
    accumulate(upset_model, &data);
    for (size_t i = 0; i < BATCH * 40; i++)
        data.input[i] = data.input[i] > 0 ? FLT_MAX : -FLT_MAX;
    assert_status(nn_forward(upset_model, &data.batch, false, &loss, &engine_error), NN_DIVERGED);
    assert_ok(nn_update(upset_model, NULL, &engine_error));
    assert_same_state(upset_model, calm);
    sample_free(&data);
    nn_model_free(calm);
    nn_model_free(upset_model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tensor_moves_unless_frozen),
        cmocka_unit_test(fresh_weights_can_learn_a_batch),
        cmocka_unit_test(training_repeats_to_the_bit_whatever_inference_comes_between),
        cmocka_unit_test(training_resumes_to_the_bit_in_a_new_model),
        cmocka_unit_test(dropout_masks_are_fair_and_fresh),
        cmocka_unit_test(dropout_layers_draw_their_own_masks),
        cmocka_unit_test(divergence_in_forward_is_undone),
        cmocka_unit_test(divergence_in_backward_is_undone),
        cmocka_unit_test(divergence_in_the_update_is_undone),
        cmocka_unit_test(divergence_before_any_update_is_undone),
        cmocka_unit_test(a_second_moment_may_not_overflow),
        cmocka_unit_test(divergence_in_inference_keeps_the_gradients),
    };
    return cmocka_run_group_tests(tests, runtimes_start, runtimes_stop);
}
