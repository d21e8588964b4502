/* Every path of convolution against the reference, below, at and past each tile. */
#include "tests/engine/lockstep.h"

static const int WIDTHS[] = {1, 3, 7, 8, 15, 16, 17, 24, 31, 32, 33, 48, 64, 65, 80, 130};

static void check_conv(nn_shape input, int batch, nn_layer layer)
{
    assert_matches_reference(SPEC(input, batch, layer));
}

/* Every width serves as channels and as filters, with a partner that shifts from size to size. */
static void channel_and_filter_counts(void **state)
{
    (void)state;
    for (int size = 1; size <= 3; size++)
        for (size_t i = 0; i < COUNT_OF(WIDTHS); i++)
            check_conv(image(WIDTHS[i], 4, 5), 2, conv(WIDTHS[(7 * i + 5 * size) % COUNT_OF(WIDTHS)], size));
}

static void few_channels(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(WIDTHS); i++) {
        net_spec spec =
            SPEC(image(1 + i % 4, 9, 11), 3, strided(conv(WIDTHS[i], 3 + i % 3 * 2), 1 + i / 2 % 2));
        spec.no_input_gradients = i % 3 == 0;
        assert_matches_reference(spec);
    }
}

static void image_sizes(void **state)
{
    (void)state;
    for (int w = 1; w <= 33; w++)
        check_conv(image(5, 1 + w * 7 % 20, w), 2, conv(w % 2 ? 9 : 17, 3));
}

static void window_sizes(void **state)
{
    (void)state;
    for (int h = 1; h <= 7; h++)
        for (int w = 1; w <= 7; w++) {
            nn_layer layer = padded(conv(10, h), (h + w) % 3);
            layer.window.size[1] = w;
            check_conv(image((h + w) % 2 ? 3 : 9, 7, 8), 2, layer);
        }
}

static void pointwise(void **state)
{
    (void)state;
    check_conv(image(64, 14, 14), 4, conv(65, 1));
    check_conv(image(17, 20, 33), 2, conv(24, 1));
    check_conv(image(32, 7, 7), 3, strided(conv(48, 1), 2));
    check_conv(image(16, 5, 6), 3, padded(conv(16, 1), 1));
    check_conv(image(16, 5, 6), 3, strided(padded(conv(7, 1), 2), 3));
    check_conv(image(48, 3, 3), 3, grouped(conv(24, 1), 3));
    check_conv(flat(33), 5, conv(17, 1));
    check_conv(flat(8), 5, conv(8, 3));
}

static void depthwise(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(WIDTHS); i++) {
        int c = WIDTHS[i];
        check_conv(image(c, 6, 9), 2, strided(grouped(conv(c, 3), c), 1 + i % 2));
        check_conv(image(c, 7, 5), 2, strided(grouped(conv(c, 1 + i % 7), c), 1 + i % 3));
        check_conv(image(c, 5, 4), 2, grouped(conv(c * (2 + i % 2), 3), c));
    }
    check_conv(image(32, 20, 33), 3, grouped(conv(32, 3), 32));
}

/* Stride 1, 16 channels or more and many tiles. Odd extents leave tiles hanging over the edge. */
static void winograd(void **state)
{
    static const struct {
        int channels, filters, h, w, size, padding, batch;
    } cases[] = {
        {16, 16, 8, 8, 3, 1, 32},  {16, 17, 20, 33, 3, 1, 4}, {17, 31, 7, 7, 3, 1, 24},
        {32, 32, 14, 14, 3, 1, 8}, {33, 16, 9, 6, 3, 0, 24},  {24, 48, 5, 10, 3, 2, 9},
        {64, 65, 4, 4, 3, 1, 32},  {130, 16, 6, 5, 3, 1, 16}, {16, 80, 3, 2, 3, 1, 70},
        {16, 16, 1, 1, 3, 1, 130}, {16, 16, 14, 14, 5, 2, 8}, {17, 24, 7, 9, 5, 2, 17},
        {32, 33, 12, 12, 5, 0, 9}, {16, 32, 6, 5, 5, 4, 8},   {48, 16, 3, 3, 5, 2, 64},
        {16, 16, 6, 6, 3, 3, 16},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_conv(image(cases[i].channels, cases[i].h, cases[i].w), cases[i].batch,
                   padded(conv(cases[i].filters, cases[i].size), cases[i].padding));
    for (int size = 3; size <= 5; size += 2) {
        nn_layer uneven = conv(16, size);
        uneven.window.padding[0] = uneven.window.padding[3] = 0;
        check_conv(image(16, 9, 10), 16, uneven);
    }
    check_conv(image(32, 8, 8), 16, grouped(conv(32, 3), 2));
}

/* A short pass must not see what a longer one left in the buffers. */
static void rows_change_between_calls(void **state)
{
    const nn_layer layers[] = {conv(16, 3), conv(17, 1), strided(conv(8, 3), 2), grouped(conv(16, 3), 16)};
    const size_t rows[] = {3, 24, 1, 17, 2};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        net_spec spec = SPEC(image(16, 7, 6), 24, layers[i]);
        lockstep *run = lockstep_new(&spec, i);
        for (size_t k = 0; k < COUNT_OF(rows); k++) {
            lockstep_step(run, rows[k]);
            lockstep_forward(run, rows[COUNT_OF(rows) - 1 - k], false);
        }
        lockstep_free(run);
    }
}

static nn_window random_window(test_rng *rng)
{
    nn_window window;
    for (int axis = 0; axis < 2; axis++) {
        window.size[axis] = rng_int(rng, 1, rng_int(rng, 3, 7));
        window.stride[axis] = rng_int(rng, 1, rng_int(rng, 1, 4));
        window.dilation[axis] = rng_int(rng, 1, rng_int(rng, 1, 3));
        window.padding[2 * axis] = rng_int(rng, 0, 3);
        window.padding[2 * axis + 1] = rng_int(rng, 0, 3);
    }
    return window;
}

static void random_geometry(void **state)
{
    static const int GROUPS[] = {1, 1, 1, 2, 3, 8, 17};
    test_rng rng = {1};
    (void)state;
    for (int done = 0; done < 120;) {
        int groups = RNG_PICK(&rng, GROUPS), batch = rng_int(&rng, 1, 5);
        int channels = groups > 3 ? 1 : RNG_PICK(&rng, WIDTHS);
        int filters = groups > 3 ? rng_int(&rng, 1, 2) : RNG_PICK(&rng, WIDTHS);
        nn_layer layer = grouped(conv(groups * filters, 1), groups);
        nn_window *window = &layer.window;
        *window = random_window(&rng);
        layer.bias = rng_int(&rng, 0, 3) > 0;
        nn_shape input = image(groups * channels, 1, 1);
        input.h = rng_int(&rng, 1, 20);
        input.w = rng_int(&rng, 1, 33);
        double work = (double)window_positions(window, 0, input.h) * window_positions(window, 1, input.w) *
                      window->size[0] * window->size[1] * channels * layer.outputs * batch;
        if (work > 0 && work < 1e6) {
            check_conv(input, batch, layer);
            done++;
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(channel_and_filter_counts),
        cmocka_unit_test(few_channels),
        cmocka_unit_test(image_sizes),
        cmocka_unit_test(window_sizes),
        cmocka_unit_test(pointwise),
        cmocka_unit_test(depthwise),
        cmocka_unit_test(winograd),
        cmocka_unit_test(rows_change_between_calls),
        cmocka_unit_test(random_geometry),
    };
    return cmocka_run_group_tests(tests, runtimes_start, runtimes_stop);
}
