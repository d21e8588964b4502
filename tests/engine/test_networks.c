/* Chains of layers, whose neighbours the planner fuses: against the reference, and against finite
 * differences. */
#include "tests/engine/lockstep.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void conv_batchnorm_activation_and_pool(void **state)
{
    (void)state;
    for (nn_activation a = 0; a < NN_ACTIVATION_COUNT; a++) {
        nn_layer layer = activated(conv(5, 3), a);
        assert_matches_reference(SPEC(image(2, 4, 4), 2, layer, maxpool(2)));
        assert_matches_reference(SPEC(image(2, 5, 4), 2, normalised(layer), maxpool(2)));
        assert_matches_reference(SPEC(flat(6), 12, normalised(activated(dense(17), a)), dense(3)));
    }
}

static void blocks_before_every_kind_of_pool(void **state)
{
    nn_layer keeps_size = strided(maxpool(2), 1), rounds_up = maxpool(2);
    (void)state;
    keeps_size.window.padding[1] = keeps_size.window.padding[3] = 1;
    rounds_up.window.padding[1] = rounds_up.window.padding[3] = 1;
    const nn_layer pools[] = {maxpool(2),
                              maxpool(3),
                              padded(strided(maxpool(3), 2), 1),
                              strided(maxpool(2), 3),
                              keeps_size,
                              rounds_up,
                              avgpool(2),
                              avgpool(0)};
    for (size_t i = 0; i < COUNT_OF(pools); i++) {
        assert_matches_reference(SPEC(image(3, 7, 6), 2, block(conv(33, 3)), pools[i], conv(4, 3)));
        assert_matches_reference(
            SPEC(image(3, 6, 7), 2, activated(conv(16, 3), NN_LEAKY), pools[i], dense(4)));
        assert_matches_reference(SPEC(image(3, 5, 5), 2, conv(3, 1), frozen(block(conv(8, 3))), pools[i]));
    }
}

static void classic_networks(void **state)
{
    const nn_layer hidden = activated(dense(40), NN_RELU);
    const net_spec specs[] = {
        SPEC(image(1, 6, 6), 16, hidden, dropout(0), hidden, dense(10), softmax()),
        SPEC(image(1, 12, 12), 6, activated(conv(16, 5), NN_RELU), maxpool(2),
             activated(conv(24, 5), NN_RELU), maxpool(2), hidden, dense(10), softmax()),
        SPEC(image(3, 8, 8), 8, block(conv(16, 3)), block(conv(16, 3)), maxpool(2), block(conv(32, 3)),
             maxpool(2), dense(10), softmax(), cost(NN_CROSS_ENTROPY)),
        SPEC(image(3, 9, 9), 6, block(strided(conv(16, 3), 2)), block(grouped(conv(16, 3), 16)),
             block(conv(24, 1)), block(strided(grouped(conv(24, 3), 24), 2)), block(conv(33, 1)), avgpool(0),
             conv(10, 1), softmax()),
    };
    (void)state;
    for (size_t i = 0; i < 2 * COUNT_OF(specs); i++) {
        net_spec spec = specs[i / 2];
        spec.no_input_gradients = i % 2;
        assert_matches_reference(spec);
    }
}

/* Enough rows for Winograd and for every thread to have a share; too many to stay clear of kinks. */
static void large_smooth_blocks(void **state)
{
    nn_layer layer = activated(conv(16, 3), NN_TANH);
    (void)state;
    assert_matches_reference(SPEC(image(3, 14, 14), 16, normalised(layer), normalised(layer), layer,
                                  avgpool(2), activated(conv(17, 5), NN_SILU), dense(10), softmax()));
}

static void gradients_pass_through_frozen_layers(void **state)
{
    const net_spec whole =
        SPEC(image(2, 6, 6), 4, block(conv(8, 3)), maxpool(2), activated(conv(9, 3), NN_LEAKY),
             activated(dense(7), NN_TANH), dense(4), softmax());
    const size_t weighted[] = {0, 2, 3, 4};
    (void)state;
    for (unsigned mask = 1; mask < 32; mask++) {
        net_spec spec = whole;
        for (size_t i = 0; i < COUNT_OF(weighted); i++)
            spec.layers[weighted[i]].frozen = mask >> i & 1;
        spec.no_input_gradients = mask & 16;
        assert_matches_reference(spec);
    }
}

/* ---- Random networks ---- */

static nn_layer randomly_activated(nn_layer layer, test_rng *rng, bool smooth)
{
    static const nn_activation smooth_kinds[] = {NN_LINEAR, NN_TANH, NN_SILU, NN_GELU, NN_LOGGY};
    static const nn_activation kinked_kinds[] = {NN_LINEAR, NN_RELU, NN_LEAKY, NN_ELU, NN_RAMP, NN_RELU6};
    layer.activation = smooth ? RNG_PICK(rng, smooth_kinds) : RNG_PICK(rng, kinked_kinds);
    return layer;
}

static nn_layer random_spatial_layer(test_rng *rng, nn_shape in, bool smooth, bool first)
{
    int kind = rng_int(rng, 0, 5), size = rng_int(rng, 1, 3);
    if (kind == 0 && in.h > 3 && in.w > 3)
        return strided(smooth || size == 1 ? avgpool(2) : maxpool(size), rng_int(rng, 1, 2));
    nn_layer layer = kind == 1 ? grouped(conv(in.c, 3), in.c) : conv(rng_int(rng, 2, 18), size);
    /* Deeper in, a narrow filter may see too little variance for a batchnorm to be well conditioned. */
    layer.has_batchnorm = kind > 3 && (first || in.c * size * size > 16);
    return randomly_activated(strided(layer, kind == 2 && in.h > 4 ? 2 : 1), rng, smooth);
}

static nn_shape output_of(const net_spec *spec)
{
    nn_model *model = model_of(spec, runtimes[0]);
    nn_shape shape = spec->count ? nn_model_output_shape(model) : spec->network.input;
    nn_model_free(model);
    return shape;
}

static net_spec random_network(uint64_t seed, bool smooth)
{
    test_rng rng = {seed};
    nn_shape input = image(rng_int(&rng, 2, 5), 1, 1);
    input.h = rng_int(&rng, 4, 8);
    input.w = rng_int(&rng, 4, 8);
    net_spec spec = spec_of(input, rng_int(&rng, 3, 6), NULL, 0);
    for (int depth = rng_int(&rng, 1, 4); depth > 0; depth--)
        spec_add(&spec, random_spatial_layer(&rng, output_of(&spec), smooth, spec.count == 0));
    if (rng_int(&rng, 0, 3) == 0)
        spec_add(&spec, avgpool(0));
    if (rng_int(&rng, 0, 1))
        spec_add(&spec, randomly_activated(dense(rng_int(&rng, 4, 20)), &rng, smooth));
    spec_add(&spec, dense(rng_int(&rng, 2, 6)));
    spec_add(&spec, rng_int(&rng, 0, 1) ? softmax() : cost(NN_SSE));
    return spec;
}

/* Holds the lists of one network's residual layers. */
typedef struct {
    test_rng rng;
    bool smooth;
    int channels;
    nn_layer layers[64];
    size_t used;
} grower;

static nn_layer_list random_list(grower *g, int count, int depth);

/* It keeps the shape, so that any earlier layer of its list can be added to it. */
static nn_layer random_level_layer(grower *g, int index, int depth)
{
    int kind = rng_int(&g->rng, 0, 9);
    nn_layer layer = conv(g->channels, kind % 2 ? 3 : 1);
    if (kind <= 2 && index > 0) {
        layer = add(rng_int(&g->rng, -index, index - 1));
    } else if (kind <= 4 && depth < 2) {
        nn_layer_list body = random_list(g, rng_int(&g->rng, 1, 2), depth + 1);
        layer = residual(body, random_list(g, rng_int(&g->rng, 0, 1), depth + 1));
    } else if (kind == 5) {
        layer = batchnorm();
    } else if (kind == 6) {
        layer = activation(NN_LINEAR);
    } else {
        layer = kind == 7 ? separable(g->channels, 3) : layer;
        layer.has_batchnorm = rng_int(&g->rng, 0, 1);
    }
    layer.frozen = rng_int(&g->rng, 0, 5) == 0;
    /* Kinks upon kinks crowd values around 0, so the deepest lists have none. */
    return rng_int(&g->rng, 0, 2) ? randomly_activated(layer, &g->rng, g->smooth || depth == 2) : layer;
}

static nn_layer_list random_list(grower *g, int count, int depth)
{
    nn_layer *items = g->layers + g->used;
    g->used += count;
    assert_true(g->used <= COUNT_OF(g->layers));
    for (int i = 0; i < count; i++)
        items[i] = random_level_layer(g, i, depth);
    return (nn_layer_list){items, count};
}

static net_spec random_branching_network(grower *g, uint64_t seed, bool smooth)
{
    static const int widths[] = {3, 4, 8, 17};
    *g = (grower){.rng = {seed}, .smooth = smooth};
    g->channels = RNG_PICK(&g->rng, widths);
    nn_layer_list list = random_list(g, rng_int(&g->rng, 2, 5), 0);
    net_spec spec = spec_of(image(g->channels, 4, 5), 3, list.items, list.count);
    if (rng_int(&g->rng, 0, 1))
        spec_add(&spec, smooth ? avgpool(2) : maxpool(2));
    spec_add(&spec, dense(3));
    spec_add(&spec, softmax());
    return spec;
}

static void random_branching_networks_match_the_reference(void **state)
{
    grower g;
    (void)state;
    for (uint64_t seed = 0; seed < 150; seed++) {
        net_spec spec = random_branching_network(&g, seed, seed % 4 == 0);
        spec.network.settings.optimizer.lr = 0.01;
        spec.no_input_gradients = seed % 3 == 0;
        assert_matches_reference(spec);
    }
}

/* A layer that may change the shape, or join layers of different shapes. */
static nn_layer random_shaping_layer(test_rng *rng, const net_spec *spec)
{
    const nn_shape in = output_of(spec);
    const int from = rng_int(rng, 0, (int)spec->count - 1);
    net_spec before = *spec;
    before.count = (size_t)from + 1;
    const nn_shape other = output_of(&before);
    const bool level = in.h == other.h && in.w == other.w;

    switch (rng_int(rng, 0, 5)) {
    case 0:
        return strided(deconv(rng_int(rng, 2, 9), 2), in.h < 4 ? 2 : 1);
    case 1:
        return groupnorm(in.c % 2 || in.h < 3 ? 1 : 2);
    case 2:
        return level && in.c < 20 ? CONCAT(from, -1) : CONCAT(from);
    case 3:
        return elementwise(rng_int(rng, 0, 2) ? NN_MUL : NN_ADD, level && in.c == other.c ? from : -1);
    case 4:
        return strided(conv(rng_int(rng, 2, 17), 3), in.h > 3 ? 2 : 1);
    default:
        return partial_add(from);
    }
}

static net_spec random_shaping_network(uint64_t seed)
{
    test_rng rng = {seed};
    net_spec spec = SPEC(image(3, 4, 5), 3, activated(conv(4, 3), NN_TANH));
    for (int depth = rng_int(&rng, 2, 6); depth > 0; depth--) {
        nn_layer layer = random_shaping_layer(&rng, &spec);
        layer.frozen = rng_int(&rng, 0, 4) == 0;
        spec_add(&spec, layer.type == NN_LAYER_CONCAT ? layer : randomly_activated(layer, &rng, true));
    }
    spec_add(&spec, dense(3));
    spec_add(&spec, softmax());
    return spec;
}

static void random_shaping_networks_match_the_reference(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 50; seed++)
        assert_both_ways(random_shaping_network(seed));
}

static void random_networks_match_the_reference(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 60; seed++) {
        net_spec spec = random_network(seed, seed % 4 == 0);
        spec.network.settings.optimizer.lr = 0.01;
        spec.no_input_gradients = seed % 3 == 0;
        assert_matches_reference(spec);
    }
}

/* ---- Finite differences, which owe nothing to the reference ---- */

typedef struct {
    const net_spec *spec;
    nn_model *model;
    sample data;
    test_rng rng;
} probe;

enum { THE_INPUT = -1 };

/* Rewinding the count of passes repeats dropout's mask. */
static double loss_with(probe *p, int tensor, const float *values)
{
    nn_batch batch = p->data.batch;
    double loss = 0;
    if (tensor == THE_INPUT)
        batch.input = values;
    else
        nn_tensor_write(p->model, tensor, NN_VALUES, values);
    nn_model_set_progress(p->model, (nn_progress){.step = 1, .optimizer_step = 1});
    assert_ok(nn_forward(p->model, &batch, true, &loss, &engine_error));
    return loss;
}

/* Compares slopes along a random direction of length 1. */
static void check_slope(probe *p, int tensor, const float *values, const float *gradient, size_t count)
{
    const double distance = 0.01;
    float *ahead = check_alloc(count, sizeof(float)), *behind = check_alloc(count, sizeof(float));
    double claimed = 0;
    for (size_t i = 0; i < count; i++) {
        double direction = (rng_int(&p->rng, 0, 1) ? 1 : -1) / sqrt(count);
        ahead[i] = values[i] + distance * direction;
        behind[i] = values[i] - distance * direction;
        claimed += gradient[i] * direction;
    }
    double high = loss_with(p, tensor, ahead), low = loss_with(p, tensor, behind);
    double measured = (high - low) / (2 * distance), rounding = 3e-7 * (1 + high) / distance;
    if (!(fabs(claimed - measured) <= 0.01 * fabs(measured) + rounding)) {
        spec_print(p->spec);
        check_fail("the slope along %s is %g, but its gradient says %g",
                   tensor == THE_INPUT ? "the input" : nn_tensor_describe(p->model, tensor)->name, measured,
                   claimed);
    }
    loss_with(p, tensor, values);
    free(ahead);
    free(behind);
}

static void check_gradients(net_spec spec, nn_runtime *runtime, uint64_t seed)
{
    size_t rows = spec.network.settings.batch;
    /* The update then moves nothing, and leaves the gradient in the velocity. */
    spec.network.settings.optimizer.lr = 0;
    probe p = {.spec = &spec, .model = model_of(&spec, runtime), .rng = {seed}};
    p.data = sample_of(&spec, p.model, rows, seed);
    accumulate(p.model, &p.data);

    size_t inputs = rows * nn_shape_size(spec.network.input);
    float *input_grad = check_alloc(inputs, sizeof(float));
    memcpy(input_grad, nn_input_grad(p.model), inputs * sizeof(float));
    assert_ok(nn_update(p.model, NULL, &engine_error));
    check_slope(&p, THE_INPUT, p.data.input, input_grad, inputs);
    for (size_t t = 0; t < nn_tensor_count(p.model); t++) {
        if (!nn_tensor_describe(p.model, t)->trainable)
            continue;
        float *values = tensor_copy(p.model, t, NN_VALUES), *gradient = tensor_copy(p.model, t, NN_MOMENT1);
        check_slope(&p, (int)t, values, gradient, nn_tensor_describe(p.model, t)->count);
        free(values);
        free(gradient);
    }
    free(input_grad);
    sample_free(&p.data);
    nn_model_free(p.model);
}

static void gradients_match_finite_differences(void **state)
{
    (void)state;
    for (uint64_t seed = 100; seed < 160; seed++)
        check_gradients(random_network(seed, true), runtimes[seed % runtime_count], seed);
}

static void gradients_of_branches_match_finite_differences(void **state)
{
    grower g;
    (void)state;
    for (uint64_t seed = 200; seed < 260; seed++)
        if (!thinned_out())
            check_gradients(random_branching_network(&g, seed, true), runtimes[seed % runtime_count], seed);
}

static void gradients_of_shaping_layers_match_finite_differences(void **state)
{
    const nn_layer map = activated(conv(5, 3), NN_LOGISTIC);
    const net_spec cropping = SPEC(
        image(2, 5, 5), 4, flipped(padded(crop(5, 4), 1)), map, rescaled(flipped(crop(3, 3))), partial_add(1),
        map, elementwise(NN_DIV, -1), add(-2), elementwise(NN_SUB, 2), dense(4), softmax());
    (void)state;
    for (size_t r = 0; r < runtime_count; r++)
        check_gradients(cropping, runtimes[r], r);
    for (uint64_t seed = 300; seed < 340; seed++)
        check_gradients(random_shaping_network(seed), runtimes[seed % runtime_count], seed);
}

static void gradients_through_dropout_match_finite_differences(void **state)
{
    net_spec spec = SPEC(image(2, 5, 5), 4, dropout(0.2), activated(conv(17, 3), NN_TANH), dropout(0.5),
                         activated(dense(20), NN_SILU), dropout(0.3), dense(4), softmax());
    net_spec branching =
        SPEC(image(2, 4, 4), 4, activated(conv(5, 3), NN_TANH), dropout(0.4), add(0), dropout(0.3),
             activated(add(1), NN_SILU), residual(LAYERS(conv(5, 1), dropout(0.5)), LAYERS(dropout(0.2))),
             dense(4), softmax());
    (void)state;
    for (size_t r = 0; r < runtime_count; r++) {
        check_gradients(spec, runtimes[r], r);
        check_gradients(branching, runtimes[r], r);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(conv_batchnorm_activation_and_pool),
        cmocka_unit_test(blocks_before_every_kind_of_pool),
        cmocka_unit_test(classic_networks),
        cmocka_unit_test(large_smooth_blocks),
        cmocka_unit_test(gradients_pass_through_frozen_layers),
        cmocka_unit_test(random_networks_match_the_reference),
        cmocka_unit_test(random_branching_networks_match_the_reference),
        cmocka_unit_test(gradients_of_branches_match_finite_differences),
        cmocka_unit_test(random_shaping_networks_match_the_reference),
        cmocka_unit_test(gradients_of_shaping_layers_match_finite_differences),
        cmocka_unit_test(gradients_match_finite_differences),
        cmocka_unit_test(gradients_through_dropout_match_finite_differences),
    };
    return cmocka_run_group_tests(tests, runtimes_start, runtimes_stop);
}
