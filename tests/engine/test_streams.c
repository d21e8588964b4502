/* Inference that takes a few rows at a time through its first steps. */
#include "tests/engine/lockstep.h"

#include <stdlib.h>
#include <string.h>

/* One row of the first convolution's output is a third of a group, so batches past 3 rows a thread stream. */
#define WIDE image(2, 36, 36)
enum { FILTERS = 16, BATCH = 13 };

static size_t arena_bytes(net_spec spec, int batch)
{
    nn_plan_info plan;

    spec.network.settings.batch = batch;
    nn_model *model = model_of(&spec, runtimes[0]);
    assert_ok(nn_model_describe_plan(model, false, &plan, &engine_error));
    free(plan.nodes);
    nn_model_free(model);
    return plan.arena_bytes;
}

static void assert_streams_rightly(net_spec spec)
{
    static const size_t row_counts[] = {BATCH, 1, 6, 5};
    lockstep *run = lockstep_new(&spec, 7);

    for (size_t i = 0; i < sizeof row_counts / sizeof *row_counts; i++)
        lockstep_forward(run, row_counts[i], false);
    lockstep_free(run);
}

static void every_kind_of_step_matches_the_reference(void **state)
{
    (void)state;
    assert_streams_rightly(SPEC(WIDE, BATCH, block(conv(FILTERS, 1)), maxpool(3),
                                residual(LAYERS(block(conv(FILTERS, 3))), NO_LAYERS), separable(4, 3),
                                groupnorm(2), CONCAT(3, 4), dense(3), softmax()));
    assert_streams_rightly(SPEC(WIDE, BATCH, conv(FILTERS, 1), crop(6, 6), activation(NN_TANH),
                                elementwise(NN_MUL, 1), deconv(3, 2), dropout(0.5), avgpool(2)));
}

static void outputs_may_outlive_the_stream(void **state)
{
    (void)state;
    assert_streams_rightly(SPEC(WIDE, BATCH, conv(FILTERS, 1), maxpool(6), activation(NN_TANH), avgpool(0),
                                dense(FILTERS), elementwise(NN_ADD, 3), CONCAT(3, 5)));
}

static void a_row_gives_the_same_bits_in_any_company(void **state)
{
    const net_spec spec = SPEC(WIDE, BATCH, block(conv(FILTERS, 3)), block(conv(FILTERS, 3)), avgpool(12));
    const size_t inputs = nn_shape_size(WIDE), outputs = (size_t)FILTERS * 3 * 3;
    (void)state;
    for (size_t i = 0; i < runtime_count; i++) {
        nn_model *model = model_of(&spec, runtimes[i]);
        sample data = sample_of(&spec, model, BATCH, 3);
        float together[FILTERS * 3 * 3];

        assert_ok(nn_forward(model, &data.batch, false, NULL, &engine_error));
        memcpy(together, nn_output(model) + (BATCH - 2) * outputs, sizeof together);
        const nn_batch alone = {.rows = 1, .input = data.input + (BATCH - 2) * inputs};
        assert_ok(nn_forward(model, &alone, false, NULL, &engine_error));
        assert_memory_equal(nn_output(model), together, sizeof together);
        sample_free(&data);
        nn_model_free(model);
    }
}

static void only_what_leaves_the_stream_grows_with_the_batch(void **state)
{
    const net_spec spec = SPEC(WIDE, BATCH, conv(FILTERS, 3), conv(FILTERS, 3), avgpool(0), dense(2));
    const size_t one_image = sizeof(float) * FILTERS * nn_shape_size(WIDE) / 2;
    (void)state;
    assert_in_range(arena_bytes(spec, 1000) - arena_bytes(spec, BATCH), 1, 2 * one_image);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_step_matches_the_reference),
        cmocka_unit_test(outputs_may_outlive_the_stream),
        cmocka_unit_test(a_row_gives_the_same_bits_in_any_company),
        cmocka_unit_test(only_what_leaves_the_stream_grows_with_the_batch),
    };
    return cmocka_run_group_tests(tests, runtimes_start, runtimes_stop);
}
