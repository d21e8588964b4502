/* Deconv, groupnorm, concat, elementwise, the partial add and crop, against the reference. */
#include "tests/engine/lockstep.h"

#include <math.h>

#define CHECK(...) assert_both_ways(SPEC(image(6, 4, 6), 3, __VA_ARGS__))

static nn_layer random_deconv(test_rng *rng, int groups)
{
    nn_layer layer = grouped(deconv(groups * rng_int(rng, 1, 18), 1), groups);
    nn_window *w = &layer.window;
    for (int axis = 0; axis < 2; axis++) {
        w->size[axis] = rng_int(rng, 1, 4);
        w->stride[axis] = rng_int(rng, 1, 3);
        w->dilation[axis] = rng_int(rng, 1, 2);
        w->padding[2 * axis] = rng_int(rng, 0, w->size[axis] - 1);
        w->padding[2 * axis + 1] = rng_int(rng, 0, 1);
        layer.output_padding[axis] =
            rng_int(rng, 0, (w->stride[axis] > 1 ? w->stride : w->dilation)[axis] - 1);
    }
    layer.bias = rng_int(rng, 0, 1);
    return layer;
}

static void deconv_windows_and_groups(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 40; seed++) {
        test_rng rng = {seed};
        const int groups = rng_int(&rng, 1, 3), channels = groups * rng_int(&rng, 1, 18);
        assert_matches_reference(SPEC(image(channels, 2, 3), 3, random_deconv(&rng, groups)));
    }
}

static void deconv_among_other_layers(void **state)
{
    const nn_layer up = strided(deconv(5, 2), 2), same = padded(deconv(6, 3), 1);
    (void)state;
    CHECK(block(up), maxpool(2));
    CHECK(conv(4, 1), frozen(block(up)), dense(3), softmax());
    CHECK(frozen(up), conv(3, 3));
    CHECK(normalised(conv(6, 1)), same, activated(add(0), NN_GELU));
    CHECK(grouped(same, 6), grouped(deconv(6, 1), 6));
    CHECK(dense(7), activated(deconv(3, 4), NN_TANH));
    CHECK(residual(LAYERS(maxpool(2), strided(deconv(6, 2), 2)), NO_LAYERS));
}

static void groupnorm_widths_and_neighbours(void **state)
{
    static const int widths[][2] = {{1, 1}, {3, 3}, {16, 1}, {16, 4}, {17, 17}, {34, 2}, {66, 3}};
    nn_layer tuned = groupnorm(6);
    (void)state;
    for (size_t i = 0; i < COUNT_OF(widths); i++)
        assert_both_ways(SPEC(image(widths[i][0], 3, 5), 4, groupnorm(widths[i][1])));
    tuned.batchnorm.eps = 0.3;
    CHECK(tuned, batchnorm());
    CHECK(conv(8, 3), activated(groupnorm(2), NN_RELU), maxpool(2));
    CHECK(conv(8, 3), frozen(activated(groupnorm(4), NN_SILU)), conv(3, 1));
    CHECK(frozen(groupnorm(2)), conv(3, 1));
    CHECK(block(conv(8, 1)), groupnorm(1), activated(add(0), NN_TANH));
    CHECK(dense(18), groupnorm(2), dense(3), softmax());
    CHECK(avgpool(0), tuned); /* groups of one value */
}

static void concat_of_any_layers(void **state)
{
    const nn_layer sources[] = {conv(3, 1), activated(conv(16, 3), NN_SILU), block(conv(17, 1)),
                                frozen(normalised(conv(5, 1))), dropout(0)};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        CHECK(sources[i], CONCAT(0));
        CHECK(sources[i], CONCAT(-1, 0), conv(2, 1));
        CHECK(sources[i], conv(4, 3), CONCAT(1, 0, -1), batchnorm());
        CHECK(sources[i], CONCAT(0), activation(NN_TANH), add(0), add(1));
        CHECK(sources[i], activation(NN_TANH), CONCAT(0), batchnorm(), CONCAT(1, 3));
    }
    CHECK(dense(3), dense(4), CONCAT(0, 1), softmax());
    CHECK(dense(3), conv(4, 1), CONCAT(0, 1));
    CHECK(residual(LAYERS(conv(2, 1), conv(4, 3), CONCAT(0, 1)), NO_LAYERS));
}

static void layers_that_nothing_reads(void **state)
{
    (void)state;
    CHECK(conv(3, 1), conv(4, 3), CONCAT(0));
    CHECK(conv(3, 1), activation(NN_TANH), CONCAT(0));
    CHECK(conv(3, 1), maxpool(2), dense(4), CONCAT(0, 0), conv(2, 1));
    CHECK(conv(3, 1), normalised(conv(4, 3)), CONCAT(0), dense(3), softmax());
    CHECK(dense(3), softmax(), dense(4), CONCAT(1), cost(NN_SSE));
    CHECK(dense(3), softmax(), dense(4), CONCAT(1), cost(NN_CROSS_ENTROPY));
    CHECK(dense(3), dense(4), softmax(), CONCAT(0));
}

/* Operands are positive, which keeps a divisor away from 0. */
static void elementwise_ops_and_spreading(void **state)
{
    (void)state;
    for (nn_arithmetic op = 0; op < NN_ARITHMETIC_COUNT; op++)
        for (int channels = 3; channels < 40; channels += 15) {
            const nn_layer map = activated(conv(channels, 1), NN_LOGISTIC),
                           vector = activated(dense(channels), NN_LOGISTIC);
            CHECK(map, map, elementwise(op, 0));
            CHECK(map, elementwise(op, -1), add(0));
            CHECK(map, vector, activated(elementwise(op, 0), NN_TANH));
            CHECK(map, vector, CONCAT(0), elementwise(op, 1), conv(2, 1));
            CHECK(vector, vector, elementwise(op, 0), softmax());
            CHECK(vector, map, elementwise(op, 0));
            CHECK(frozen(map), map, elementwise(op, 0), elementwise(NN_MUL, 1));
        }
    CHECK(block(conv(8, 3)), avgpool(0), activated(dense(8), NN_LOGISTIC), elementwise(NN_MUL, 0),
          maxpool(2));
}

static void partial_adds_in_each_direction(void **state)
{
    nn_layer rows_only = conv(1, 1), crossed = deconv(1, 1);
    (void)state;
    rows_only.window.stride[0] = 2;
    crossed.window.stride[0] = 3;
    crossed.window.padding[2] = 3;
    const nn_layer resizers[] = {conv(1, 3),
                                 strided(conv(1, 3), 2),
                                 strided(conv(1, 3), 3),
                                 padded(conv(1, 3), 0),
                                 strided(deconv(1, 2), 2),
                                 strided(deconv(1, 3), 2),
                                 rows_only,
                                 crossed,
                                 dense(1)};
    for (size_t i = 0; i < COUNT_OF(resizers); i++)
        for (int channels = 3; channels < 12; channels += 4) {
            nn_layer layer = resizers[i];
            layer.outputs = channels;
            CHECK(conv(7, 1), layer, activated(partial_add(0), NN_TANH));
        }
    CHECK(block(conv(4, 1)), normalised(strided(conv(17, 3), 2)), activated(partial_add(-2), NN_LEAKY),
          partial_add(0));
    CHECK(dense(5), deconv(7, 3), partial_add(0));
}

/* ---- Crops ---- */

static void inference_crops_the_centre(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 30; seed++) {
        test_rng rng = {seed};
        nn_layer layer = flipped(crop(1 + seed % 5, 1 + seed % 6));
        for (int side = 0; side < 4; side++)
            layer.window.padding[side] = rng_int(&rng, 0, 3);
        layer.rescale = seed % 2;
        const net_spec spec = SPEC(image(rng_int(&rng, 1, 18), 5, 6), 3, layer);
        lockstep *run = lockstep_new(&spec, seed);
        lockstep_forward(run, 3, false);
        lockstep_free(run);
    }
}

static void a_crop_with_one_window_passes_gradients(void **state)
{
    (void)state;
    CHECK(crop(4, 6));
    CHECK(rescaled(padded(crop(6, 8), 1)), conv(3, 3));
    CHECK(block(conv(17, 1)), rescaled(crop(4, 6)), add(0), rescaled(crop(4, 6)), add(-2));
}

enum { SIDE = 3, WINDOW = 4, PADDING = 1, PLACES = 2, DRAWS = 2 * PLACES * PLACES, CROP_ROWS = 400 };

/* The input pixel that output pixel i shows under one draw of place and mirror, or -1. */
static int shown_by(int draw, int i)
{
    const int column = draw % 2 ? WINDOW - 1 - i % WINDOW : i % WINDOW;
    const int y = i / WINDOW + draw / 2 / PLACES - PADDING, x = column + draw / 2 % PLACES - PADDING;
    return y < 0 || y >= SIDE || x < 0 || x >= SIDE ? -1 : y * SIDE + x;
}

static bool row_follows(int draw, const nn_model *model, const sample *data, int row)
{
    const float *x = data->input + row * SIDE * SIDE, *y = nn_output(model) + row * WINDOW * WINDOW;
    const float *dx = nn_input_grad(model) + row * SIDE * SIDE, *dy = data->grad + row * WINDOW * WINDOW;
    for (int i = 0; i < WINDOW * WINDOW; i++) {
        const int source = shown_by(draw, i);
        if (source < 0 ? y[i] != -1
                       : fabsf(y[i] - (2 * x[source] - 1)) + fabsf(dx[source] - 2 * dy[i]) > 1e-5F)
            return false;
    }
    return true;
}

static void count_draws(int counts[DRAWS], const nn_model *model, const sample *data)
{
    for (int row = 0; row < CROP_ROWS; row++) {
        int draw = 0;
        while (!row_follows(draw, model, data, row))
            if (++draw == DRAWS)
                check_fail("row %d is no window of its input, or its gradient took another", row);
        counts[draw]++;
    }
}

static void training_draws_a_window_and_mirror_per_row(void **state)
{
    (void)state;
    for (size_t r = 0; r < 2 * runtime_count; r++) {
        nn_layer layer = rescaled(padded(crop(WINDOW, WINDOW), PADDING));
        layer.flip = r % 2;
        const net_spec spec = SPEC(image(1, SIDE, SIDE), CROP_ROWS, layer);
        nn_model *model = model_of(&spec, runtimes[r / 2]);
        sample data = sample_of(&spec, model, CROP_ROWS, 1);
        int counts[2][DRAWS] = {{0}};
        for (int pass = 0; pass < 2; pass++) {
            accumulate(model, &data);
            count_draws(counts[pass], model, &data);
        }
        assert_memory_not_equal(counts[0], counts[1], sizeof counts[0]);
        for (int draw = 0; draw < DRAWS; draw++) {
            const int expected = layer.flip ? CROP_ROWS / DRAWS : draw % 2 ? 0 : 2 * CROP_ROWS / DRAWS;
            assert_in_range(counts[0][draw], expected / 2, expected * 3 / 2);
        }
        sample_free(&data);
        nn_model_free(model);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(deconv_windows_and_groups),
        cmocka_unit_test(deconv_among_other_layers),
        cmocka_unit_test(groupnorm_widths_and_neighbours),
        cmocka_unit_test(concat_of_any_layers),
        cmocka_unit_test(layers_that_nothing_reads),
        cmocka_unit_test(elementwise_ops_and_spreading),
        cmocka_unit_test(partial_adds_in_each_direction),
        cmocka_unit_test(inference_crops_the_centre),
        cmocka_unit_test(a_crop_with_one_window_passes_gradients),
        cmocka_unit_test(training_draws_a_window_and_mirror_per_row),
    };
    return cmocka_run_group_tests(tests, runtimes_start, runtimes_stop);
}
