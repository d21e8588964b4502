/* Bad layers that hold or name other layers: each names its field, and leaves the model as it was. */
#include "tests/engine/subject.h"

/* The model must then take more layers, and train exactly as one that never saw the bad layer. */
static void check_refusal(nn_layer bad, nn_status status, const char *field)
{
    net_spec spec = SPEC(image(4, 6, 6), 2, conv(3, 1), conv(4, 1));
    nn_model *model = model_of(&spec, runtimes[0]);
    assert_refused(nn_model_add(model, &bad, &engine_error), status, field);
    assert_int_equal(nn_model_layer_count(model), spec.count);
    for (int i = 0; i < 2; i++) {
        spec_add(&spec, i ? add(1) : block(conv(4, 3)));
        assert_ok(nn_model_add(model, &spec.layers[spec.count - 1], &engine_error));
    }
    nn_model *calm = model_of(&spec, runtimes[0]);
    sample data = sample_of(&spec, model, 2, 1);
    train_step(model, &data);
    train_step(calm, &data);
    assert_same_state(model, calm);
    sample_free(&data);
    nn_model_free(model);
    nn_model_free(calm);
}

static void bad_plain_layers(void **state)
{
    nn_layer norm = batchnorm(), both = normalised(separable(4, 3));
    (void)state;
    norm.batchnorm.eps = -1;
    both.batchnorm.momentum = 2;
    check_refusal(norm, NN_INVALID, "eps");
    check_refusal(both, NN_INVALID, "batchnorm.momentum");
    check_refusal(activated(batchnorm(), NN_ACTIVATION_COUNT), NN_INVALID, "activation");
    check_refusal(activation(NN_ACTIVATION_COUNT), NN_INVALID, "activation");
    check_refusal(separable(0, 3), NN_INVALID, "filters");
    check_refusal(padded(separable(4, 7), 0), NN_INVALID, "size");
    check_refusal(strided(separable(4, 3), 0), NN_INVALID, "stride");
}

static void bad_adds(void **state)
{
    const int sources[] = {0 /* has another shape */, 2, -3, INT32_MAX, INT32_MIN};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        check_refusal(add(sources[i]), NN_INVALID, "from");
}

static void bad_residuals(void **state)
{
    const nn_layer good = block(conv(4, 3)), inner = residual(LAYERS(good), LAYERS(conv(0, 1)));
    (void)state;
    check_refusal(residual(LAYERS(good, conv(4, 0)), NO_LAYERS), NN_INVALID, "layers[1].size");
    check_refusal(inner, NN_INVALID, "shortcut[0].filters");
    check_refusal(residual(LAYERS(good, inner), NO_LAYERS), NN_INVALID, "layers[1].shortcut[0].filters");
    check_refusal(residual(LAYERS(add(-1)), NO_LAYERS), NN_INVALID, "layers[0].from");
    check_refusal(residual(LAYERS(good), LAYERS(good, add(1))), NN_INVALID, "shortcut[1].from");
    check_refusal(residual(LAYERS(good, cost(NN_SSE)), NO_LAYERS), NN_INVALID, "layers[1].type");
    check_refusal(residual(LAYERS(conv(5, 3)), NO_LAYERS), NN_INVALID, "shortcut");
    check_refusal(residual(LAYERS(good), LAYERS(maxpool(2))), NN_INVALID, "shortcut");
    check_refusal(activated(residual(LAYERS(good), NO_LAYERS), NN_ACTIVATION_COUNT), NN_INVALID,
                  "activation");
}

static void nesting_is_limited(void **state)
{
    nn_layer levels[NN_MAX_NESTING + 2] = {block(separable(4, 3))};
    (void)state;
    for (size_t i = 1; i < COUNT_OF(levels); i++)
        levels[i] = residual((nn_layer_list){&levels[i - 1], 1}, NO_LAYERS);
    nn_model_free(model_of((net_spec[]){SPEC(image(4, 6, 6), 2, levels[NN_MAX_NESTING])}, runtimes[0]));
    check_refusal(levels[NN_MAX_NESTING + 1], NN_TOO_LARGE, NULL);
}

static void inner_layers_count_towards_the_limit(void **state)
{
    static nn_layer many[NN_MAX_LAYERS];
    (void)state;
    for (size_t i = 0; i < COUNT_OF(many); i++)
        many[i] = activation(NN_RELU);
    check_refusal(residual((nn_layer_list){many, COUNT_OF(many)}, NO_LAYERS), NN_TOO_LARGE, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_plain_layers),
        cmocka_unit_test(bad_adds),
        cmocka_unit_test(bad_residuals),
        cmocka_unit_test(nesting_is_limited),
        cmocka_unit_test(inner_layers_count_towards_the_limit),
    };
    return cmocka_run_group_tests(tests, runtimes_start, runtimes_stop);
}
