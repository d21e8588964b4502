/* Each layer but convolution against the reference. */
#include "tests/engine/lockstep.h"

#include <string.h>

static const int WIDTHS[] = {1, 3, 8, 15, 16, 17, 33, 65, 130};

static void dense_sizes(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(WIDTHS); i++)
        for (size_t o = 0; o < COUNT_OF(WIDTHS); o++) {
            nn_layer layer = dense(WIDTHS[o]);
            layer.bias = (i + o) % 3 > 0;
            assert_matches_reference(SPEC(flat(WIDTHS[i]), 1 + (i * 9 + o) * 5 % 19, layer));
        }
    assert_matches_reference(SPEC(flat(1100), 70, dense(50)));
    assert_matches_reference(SPEC(flat(20), 300, dense(530)));
}

static void dense_flattens_channels_first(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(WIDTHS); i++) {
        assert_matches_reference(SPEC(image(WIDTHS[i], 3, 2), 3, dense(7)));
        assert_matches_reference(SPEC(image(2, 3, 5), 3, conv(WIDTHS[i], 3), dense(10)));
    }
}

static void random_pools(void **state)
{
    test_rng rng = {2};
    (void)state;
    for (int i = 0; i < 80; i++) {
        nn_layer layer = i % 2 ? maxpool(1) : avgpool(1);
        int extent[2];
        for (int axis = 0; axis < 2; axis++) {
            int size = layer.window.size[axis] = rng_int(&rng, 1, 4);
            layer.window.stride[axis] = rng_int(&rng, 1, 4);
            layer.window.padding[2 * axis] = rng_int(&rng, 0, size / 2);
            layer.window.padding[2 * axis + 1] = rng_int(&rng, 0, size - 1);
            extent[axis] = rng_int(&rng, size, 9);
        }
        assert_matches_reference(SPEC(image(RNG_PICK(&rng, WIDTHS) % 100, extent[0], extent[1]), 2, layer));
    }
}

static void usual_pools(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(WIDTHS); i++) {
        assert_matches_reference(SPEC(image(WIDTHS[i], 4 + i % 2, 6 + i / 2 % 2), 3, maxpool(2)));
        assert_matches_reference(SPEC(image(WIDTHS[i], 5, 4), 3, avgpool(2)));
        assert_matches_reference(SPEC(image(WIDTHS[i], 1 + i, 7), 3, avgpool(0)));
    }
    /* More taps than a byte can number. */
    assert_matches_reference(SPEC(image(5, 17, 34), 2, maxpool(17)));
}

static void maxpool_ties_go_to_the_first_and_padding_never_wins(void **state)
{
    const nn_layer layers[] = {maxpool(2), padded(strided(maxpool(3), 1), 1)};
    float input[2 * 17 * 4 * 6];
    (void)state;
    for (size_t k = 0; k < COUNT_OF(layers); k++) {
        net_spec spec = SPEC(image(17, 4, 6), 2, layers[k]);
        lockstep *run = lockstep_new(&spec, k);
        for (size_t i = 0; i < COUNT_OF(input); i++)
            input[i] = rng_int(&run->rng, -2, -1);
        lockstep_forward_on(run, input, NULL, 2, true);
        lockstep_backward(run);
        lockstep_free(run);
    }
}

static void fused_batchnorm(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(WIDTHS); i++) {
        nn_layer layer = normalised(conv(WIDTHS[i], 3));
        layer.batchnorm.eps = i % 2 ? 1e-5 : 0.1;
        layer.batchnorm.momentum = i / 8.0;
        assert_matches_reference(SPEC(image(3, 5, 3 + i), 3, layer));
        assert_matches_reference(SPEC(flat(9), 12 + i, normalised(dense(WIDTHS[i]))));
    }
}

static void frozen_batchnorm_uses_its_running_figures(void **state)
{
    nn_layer figures_only = normalised(conv(17, 3));
    (void)state;
    figures_only.batchnorm.frozen = true;
    assert_matches_reference(SPEC(image(3, 5, 4), 3, activated(figures_only, NN_RELU)));
    assert_matches_reference(SPEC(image(3, 5, 4), 3, conv(4, 1), frozen(normalised(conv(17, 3))), dense(3)));
    assert_matches_reference(SPEC(flat(6), 1, frozen(normalised(dense(9))), dense(3)));
}

/* One layer whose weight is the identity, so that what follows the product sees the very input. */
static lockstep *identity_run(nn_shape input, int batch, nn_layer layer)
{
    layer.bias = false;
    net_spec spec = SPEC(input, batch, layer);
    lockstep *run = lockstep_new(&spec, 3);
    ref_tensor *weight = ref_find(run->reference, "0.weight");
    for (size_t i = 0; i < weight->info.count; i++)
        weight->slot[NN_VALUES][i] = i % (input.c + 1) == 0;
    lockstep_copy_tensors(run);
    return run;
}

/* Here E[x^2] - E[x]^2 in single precision has no right digit. Rounding the mean alone costs 1e-4. */
static void batchnorm_of_a_large_mean_and_a_small_variance(void **state)
{
    nn_layer layer = normalised(conv(17, 1));
    (void)state;
    layer.batchnorm.momentum = 1;
    lockstep *run = identity_run(image(17, 12, 12), 16, layer);
    run->input_low = 999.5f;
    run->input_high = 1000.5f;
    run->tolerance = 1e-3;
    lockstep_forward(run, 16, true);
    lockstep_forward(run, 16, false);
    lockstep_backward(run);
    lockstep_free(run);
}

static void batchnorm_of_a_constant(void **state)
{
    const float input[] = {2, 0, 2, 0, 2, 0, 2, 0};
    lockstep *run = identity_run(flat(2), 4, normalised(dense(2)));
    (void)state;
    run->tolerance = 1e-3;
    lockstep_forward_on(run, input, NULL, 4, true);
    lockstep_backward(run);
    lockstep_free(run);
}

static void activations(void **state)
{
    (void)state;
    for (nn_activation a = 0; a < NN_ACTIVATION_COUNT; a++) {
        lockstep *run = identity_run(flat(37), 20, activated(dense(37), a));
        run->input_low = -8;
        run->input_high = 8;
        run->tolerance = 3e-6;
        lockstep_forward(run, 20, false);
        lockstep_step(run, 20);
        lockstep_free(run);
        assert_matches_reference(SPEC(image(3, 4, 5), 2, activated(conv(19, 3), a)));
    }
}

/* Each value has a pass of its own, or the largest would set the tolerance for all. */
static void activations_at_extremes(void **state)
{
    const float magnitudes[] = {1e-30f, 1e-6f,  10.5f,  20.5f, 44.5f, 87.5f,
                                89.5f,  104.5f, 400.5f, 3e9f,  1e20f};
    (void)state;
    for (nn_activation a = 0; a < NN_ACTIVATION_COUNT; a++) {
        lockstep *run = identity_run(flat(1), 1, activated(dense(1), a));
        /* Just below 0, stair rounds to the whole number 0, where its slope is defined as 0. */
        for (size_t i = a == NN_STAIR ? 2 : 0; i < 2 * COUNT_OF(magnitudes); i++) {
            float x = i % 2 ? -magnitudes[i / 2] : magnitudes[i / 2];
            lockstep_forward_on(run, &x, NULL, 1, false);
            lockstep_forward_on(run, &x, NULL, 1, true);
            lockstep_backward(run);
        }
        lockstep_free(run);
    }
}

static void activations_on_their_kinks(void **state)
{
    const float kinks[] = {-4, -1, 0, 1, 4, 6};
    (void)state;
    for (nn_activation a = 0; a < NN_ACTIVATION_COUNT; a++) {
        lockstep *run = identity_run(flat(COUNT_OF(kinks)), 1, activated(dense(COUNT_OF(kinks)), a));
        lockstep_forward_on(run, kinks, NULL, 1, true);
        lockstep_backward(run);
        lockstep_free(run);
    }
}

static void check_with_labels(net_spec spec)
{
    lockstep *run = lockstep_new(&spec, 4);
    run->use_labels = true;
    lockstep_step(run, spec.network.settings.batch);
    lockstep_forward(run, 2, false);
    lockstep_free(run);
}

static void softmaxes(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(WIDTHS); i++) {
        nn_layer warm = grouped(softmax(), 3);
        warm.temperature = 0.5 + i;
        assert_matches_reference(SPEC(flat(5), 4, dense(WIDTHS[i] + 1), softmax()));
        assert_matches_reference(SPEC(flat(5), 4, dense(3 * WIDTHS[i] + 3), warm));
        assert_matches_reference(SPEC(image(2, 3, 2), 3, conv(WIDTHS[i], 3), warm));
        assert_matches_reference(SPEC(image(2, 3, 2), 3, conv(WIDTHS[i], 3), warm, conv(2, 1)));
        check_with_labels(SPEC(flat(5), 4, dense(WIDTHS[i] + 1), softmax()));
        check_with_labels(SPEC(image(2, 3, 2), 3, conv(WIDTHS[i], 1), warm));
    }
}

/* The label's probability underflows to 0, so only the logits can give this loss. */
static void cross_entropy_of_extreme_logits(void **state)
{
    const float logits[] = {5000, -5000, 0}, scores[] = {1, 0, 0}, gradient[] = {1, -1, 0};
    const sample data = {.batch = {.rows = 1, .input = logits, .labels = (int32_t[]){1}}};
    net_spec spec = SPEC(flat(3), 1, softmax());
    (void)state;
    for (size_t r = 0; r < runtime_count; r++) {
        nn_model *model = model_of(&spec, runtimes[r]);
        assert_close(accumulate(model, &data), 10000, 1e-6);
        assert_floats_close(nn_output(model), scores, 3, 1e-6);
        assert_floats_close(nn_input_grad(model), gradient, 3, 1e-6);
        nn_model_free(model);
    }
}

static void costs(void **state)
{
    (void)state;
    for (nn_loss loss = 0; loss < NN_LOSS_COUNT; loss++) {
        nn_layer scaled = cost(loss);
        scaled.scale = 0.3;
        assert_matches_reference(SPEC(flat(5), 4, dense(19), softmax(), scaled));
        check_with_labels(SPEC(flat(5), 4, dense(7), softmax(), cost(loss)));
        if (loss == NN_CROSS_ENTROPY)
            continue;
        assert_matches_reference(SPEC(flat(5), 4, dense(19), cost(loss)));
        assert_matches_reference(SPEC(image(2, 3, 4), 3, conv(5, 3), scaled));
    }
}

static void input_is_normalised_per_channel(void **state)
{
    const net_spec specs[] = {SPEC(image(3, 4, 5), 3, conv(8, 3)), SPEC(flat(3), 3, dense(4)),
                              SPEC(image(3, 4, 4), 3, maxpool(2))};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        net_spec spec = specs[i];
        spec.network.mean = (const float[]){0.5f, -0.25f, 0};
        spec.network.std = (const float[]){0.3f, 2, 1};
        assert_matches_reference(spec);
    }
}

static void input_as_bytes_or_unaligned_floats(void **state)
{
    enum { ROWS = 3, VALUES = ROWS * 3 * 5 * 7 };
    uint8_t bytes[VALUES];
    float floats[VALUES];
    _Alignas(float) char shifted[1 + sizeof floats];
    net_spec spec = SPEC(image(3, 5, 7), ROWS, conv(4, 3));
    lockstep *run = lockstep_new(&spec, 5);
    (void)state;
    rng_bytes(&run->rng, bytes, sizeof bytes);
    for (size_t i = 0; i < VALUES; i++)
        floats[i] = bytes[i] / 255.0f;
    memcpy(shifted + 1, floats, sizeof floats);
    lockstep_forward_on(run, floats, NULL, ROWS, false);

    const nn_batch batches[] = {{.rows = ROWS, .input = bytes, .input_is_bytes = true},
                                {.rows = ROWS, .input = shifted + 1}};
    for (size_t r = 0; r < runtime_count; r++) {
        float want[ROWS * 4 * 5 * 7];
        double loss;
        memcpy(want, nn_output(run->models[r]), sizeof want);
        for (size_t i = 0; i < COUNT_OF(batches); i++) {
            assert_ok(nn_forward(run->models[r], &batches[i], false, &loss, &engine_error));
            assert_floats_close(nn_output(run->models[r]), want, COUNT_OF(want), 1e-6);
        }
    }
    lockstep_free(run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dense_sizes),
        cmocka_unit_test(dense_flattens_channels_first),
        cmocka_unit_test(random_pools),
        cmocka_unit_test(usual_pools),
        cmocka_unit_test(maxpool_ties_go_to_the_first_and_padding_never_wins),
        cmocka_unit_test(fused_batchnorm),
        cmocka_unit_test(frozen_batchnorm_uses_its_running_figures),
        cmocka_unit_test(batchnorm_of_a_large_mean_and_a_small_variance),
        cmocka_unit_test(batchnorm_of_a_constant),
        cmocka_unit_test(activations),
        cmocka_unit_test(activations_at_extremes),
        cmocka_unit_test(activations_on_their_kinks),
        cmocka_unit_test(softmaxes),
        cmocka_unit_test(cross_entropy_of_extreme_logits),
        cmocka_unit_test(costs),
        cmocka_unit_test(input_is_normalised_per_channel),
        cmocka_unit_test(input_as_bytes_or_unaligned_floats),
    };
    return cmocka_run_group_tests(tests, runtimes_start, runtimes_stop);
}
