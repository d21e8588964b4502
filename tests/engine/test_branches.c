/* Values with several readers, and layers that stand alone: where fusing or sharing a buffer can go wrong. */
#include "tests/engine/lockstep.h"

#define CHECK(...) assert_both_ways(SPEC(image(5, 4, 6), 3, __VA_ARGS__))

static void batchnorm_anywhere(void **state)
{
    nn_layer tuned = batchnorm();
    (void)state;
    tuned.batchnorm.eps = 0.1;
    tuned.batchnorm.momentum = 0.7;
    CHECK(batchnorm());
    CHECK(tuned, conv(4, 3));
    CHECK(activated(batchnorm(), NN_RELU), maxpool(2));
    CHECK(conv(17, 3), batchnorm(), activation(NN_RELU), conv(4, 3));
    CHECK(conv(17, 3), frozen(batchnorm()), maxpool(2));
    CHECK(activated(conv(8, 3), NN_LEAKY), batchnorm(), depthwise_conv(8, 1));
    CHECK(conv(8, 3), maxpool(2), batchnorm(), conv(4, 1));
    CHECK(avgpool(2), activated(batchnorm(), NN_GELU), dense(3));
    CHECK(normalised(conv(8, 1)), tuned, frozen(batchnorm()));
    assert_both_ways(
        SPEC(flat(19), 12, batchnorm(), dense(33), activated(batchnorm(), NN_TANH), dense(3), softmax()));
}

static void every_activation_alone_and_after_an_add(void **state)
{
    (void)state;
    for (nn_activation a = 0; a < NN_ACTIVATION_COUNT; a++) {
        CHECK(activation(a), conv(3, 1), activation(a));
        CHECK(conv(3, 1), conv(3, 3), activated(add(0), a), conv(2, 1));
        CHECK(activated(residual(LAYERS(normalised(conv(5, 3))), NO_LAYERS), a), maxpool(2));
        CHECK(conv(3, 1), activation(a), add(0), activation(NN_TANH), activation(NN_SILU));
    }
}

static void values_with_several_readers(void **state)
{
    const nn_layer plain = conv(17, 1), gated = activated(plain, NN_SILU);
    const nn_layer sources[] = {plain, gated, block(plain), normalised(plain), frozen(block(plain))};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        CHECK(sources[i], add(-1));
        CHECK(sources[i], activated(add(0), NN_GELU), add(0), add(-1));
        CHECK(sources[i], plain, add(0), gated, add(0), add(1));
        CHECK(sources[i], batchnorm(), add(0));
        CHECK(sources[i], activation(NN_TANH), add(-2), add(1));
        CHECK(sources[i], dropout(0), add(0), plain, dropout(0), add(1));
        CHECK(sources[i], padded(strided(maxpool(3), 1), 1), add(0));
        CHECK(sources[i], depthwise_conv(17, 1), add(0), batchnorm(), add(1));
    }
    CHECK(dense(7), activated(dense(7), NN_RELU), add(0), softmax());
    CHECK(dense(7), softmax(), add(0), cost(NN_SSE));
}

static void residuals(void **state)
{
    const nn_layer same = conv(5, 3), down = strided(conv(16, 3), 2), project = strided(conv(16, 1), 2);
    const nn_layer inner = residual(LAYERS(block(same), normalised(same)), NO_LAYERS);
    const nn_layer layers[] = {
        residual(LAYERS(same), NO_LAYERS),
        residual(LAYERS(same), LAYERS(same)),
        residual(LAYERS(activation(NN_TANH)), NO_LAYERS),
        residual(LAYERS(dropout(0)), LAYERS(activation(NN_LINEAR))),
        residual(LAYERS(batchnorm()), LAYERS(batchnorm())),
        residual(LAYERS(activated(batchnorm(), NN_RELU), same), NO_LAYERS),
        activated(inner, NN_RELU),
        activated(residual(LAYERS(block(down), normalised(conv(16, 3))), LAYERS(normalised(project))),
                  NN_RELU),
        residual(LAYERS(frozen(block(down))), LAYERS(project)),
        residual(LAYERS(block(down)), LAYERS(frozen(normalised(project)))),
        residual(LAYERS(maxpool(2)), LAYERS(avgpool(2))),
        residual(LAYERS(same, same, add(0)), LAYERS(same, add(-1))),
        residual(LAYERS(inner), NO_LAYERS),
        activated(residual(LAYERS(inner, frozen(inner)), LAYERS(activated(inner, NN_GELU))), NN_SILU),
        residual(LAYERS(block(separable(5, 3))), NO_LAYERS),
        residual(LAYERS(dense(4)), LAYERS(avgpool(0), dense(4))),
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        CHECK(layers[i]);
        CHECK(block(same), layers[i], dense(3), softmax());
        CHECK(same, frozen(layers[i]));
        CHECK(frozen(layers[i]), dense(3));
    }
}

static void separables(void **state)
{
    (void)state;
    for (int stride = 1; stride <= 2; stride++)
        for (int size = 1; size <= 5; size += 2) {
            const nn_layer layer = strided(separable(17, size), stride);
            CHECK(layer);
            CHECK(block(layer), activated(separable(4, 3), NN_GELU));
            CHECK(conv(33, 1), frozen(block(layer)));
        }
    CHECK(padded(separable(3, 3), 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(batchnorm_anywhere),
        cmocka_unit_test(every_activation_alone_and_after_an_add),
        cmocka_unit_test(values_with_several_readers),
        cmocka_unit_test(residuals),
        cmocka_unit_test(separables),
    };
    return cmocka_run_group_tests(tests, runtimes_start, runtimes_stop);
}
