/* Thin networks on images and batches large enough to be cut into strips, chunks and threads' shares.
 * A third of the reference's batchnorm weights are negative. */
#include "tests/engine/lockstep.h"

/* So many values cannot all stay far from a kink: training repeats a few inputs, and accepts a thin margin.
 * Every row still has a gradient of its own, and in inference an input of its own. */
static void check_rows(net_spec spec, nn_shape input, int rows, bool input_gradients)
{
    if (thinned_out())
        return;
    spec.network.input = input;
    spec.network.settings.batch = rows;
    spec.network.settings.optimizer.lr = 0.01;
    spec.no_input_gradients = !input_gradients;
    lockstep *run = lockstep_new(&spec, rows);
    run->clear_margin = 3e-6;
    run->distinct_rows = 3;
    lockstep_step(run, rows);
    lockstep_forward(run, rows, false);
    lockstep_forward(run, rows / 8 + 1, false);
    lockstep_free(run);
}

static void check(net_spec spec)
{
    int channels = spec.network.input.c;
    check_rows(spec, image(channels, 48, 48), 1, true);
    check_rows(spec, image(channels, 37, 53), 5, false);
    check_rows(spec, image(channels, 14, 19), 33, true);
}

#define THIN(channels, ...) SPEC(image(channels, 1, 1), 1, __VA_ARGS__)

static void first_layers_and_pools(void **state)
{
    (void)state;
    check(THIN(1, activated(conv(6, 5), NN_RELU), maxpool(2), activated(conv(4, 3), NN_RELU), maxpool(2)));
    check(THIN(3, block(conv(5, 3)), maxpool(2), block(conv(4, 3)), avgpool(2)));
    check(THIN(3, block(strided(conv(17, 3), 2)), conv(2, 1)));
    check(THIN(2, frozen(normalised(conv(4, 3))), maxpool(2), activation(NN_LEAKY)));
}

/* The largest value going in is not the largest coming out, so the pool cannot go first. */
static void falling_functions_before_a_max_pool(void **state)
{
    static const nn_activation dipping[] = {NN_SILU, NN_GELU};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(dipping); i++) {
        const nn_layer layer = activated(conv(17, 3), dipping[i]);
        check_rows(THIN(1, layer, maxpool(2)), image(1, 13, 18), 5, true);
        check_rows(THIN(1, normalised(layer), maxpool(2)), image(1, 12, 12), 33, false);
        check_rows(THIN(3, activation(dipping[i]), maxpool(2)), image(3, 37, 53), 1, true);
    }
    check(THIN(3, batchnorm(), maxpool(2), batchnorm(), maxpool(2)));
}

static void depthwise_and_pointwise(void **state)
{
    (void)state;
    for (int stride = 1; stride <= 2; stride++) {
        check(THIN(17, depthwise_conv(17, stride)));
        check(THIN(3, block(conv(4, 1)), block(strided(separable(5, 3), stride)), avgpool(0)));
        check_rows(THIN(32, padded(depthwise_conv(32, stride), 0)), image(32, 37, 53), 1, true);
    }
}

/* Padding must read as 0, not as what the batchnorm before it makes of 0. */
static void every_reader_of_a_batchnorm(void **state)
{
    const nn_layer readers[] = {conv(16, 3),
                                strided(conv(3, 3), 2),
                                padded(conv(3, 1), 1),
                                conv(17, 1),
                                depthwise_conv(16, 1),
                                depthwise_conv(16, 2),
                                padded(avgpool(2), 1),
                                padded(maxpool(2), 1),
                                avgpool(0),
                                dense(3),
                                add(0)};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        check_rows(THIN(2, block(conv(16, 3)), readers[i]), image(2, 7, 10), 33, i % 2);
        check_rows(THIN(2, normalised(conv(16, 1)), readers[i]), image(2, 21, 18), 1, i % 2 == 0);
    }
}

static void whole_networks(void **state)
{
    const nn_layer level = residual(LAYERS(block(conv(3, 3)), normalised(conv(3, 3))), NO_LAYERS);
    const nn_layer down =
        residual(LAYERS(block(strided(separable(6, 3), 2))), LAYERS(normalised(strided(conv(6, 1), 2))));
    const net_spec spec =
        THIN(1, block(conv(4, 3)), maxpool(2), block(separable(8, 3)), maxpool(2), dense(5), softmax());
    (void)state;
    check(THIN(3, activated(level, NN_RELU), activated(down, NN_SILU), avgpool(0), dense(4), softmax()));
    check_rows(spec, image(1, 48, 48), 33, false);
    check_rows(spec, image(1, 37, 53), 33, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(first_layers_and_pools),  cmocka_unit_test(falling_functions_before_a_max_pool),
        cmocka_unit_test(depthwise_and_pointwise), cmocka_unit_test(every_reader_of_a_batchnorm),
        cmocka_unit_test(whole_networks),
    };
    return cmocka_run_group_tests(tests, runtimes_start, runtimes_stop);
}
