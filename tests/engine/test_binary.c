/* Binary and xnor convolutions: every op that serves them, and every way their weights can go stale. */
#include <stdlib.h>

#include "tests/engine/lockstep.h"

static void every_form_matches_the_reference(void **state)
{
    (void)state;
    nn_layer (*const kinds[])(nn_layer) = {binarized, xnor};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        assert_both_ways(SPEC(image(3, 5, 6), 3, kinds[i](strided(conv(70, 3), 2))));
        assert_both_ways(SPEC(image(6, 4, 4), 2, kinds[i](grouped(conv(34, 1), 2))));
        assert_both_ways(SPEC(image(19, 4, 4), 2, kinds[i](depthwise_conv(19, 1))));
        assert_both_ways(SPEC(image(2, 4, 4), 3, normalised(conv(4, 3)), kinds[i](normalised(conv(5, 3))),
                              frozen(kinds[i](conv(3, 1)))));
        assert_both_ways(
            SPEC(image(2, 4, 4), 3, conv(4, 1), kinds[i](conv(4, 3)), add(0), dense(3), softmax()));
    }
}

static void winograd_serves_them_too(void **state)
{
    const net_spec spec = SPEC(image(32, 12, 12), 4, binarized(conv(32, 3)));
    nn_model *model = model_of(&spec, runtimes[0]);
    nn_plan_info plan;

    (void)state;
    assert_ok(nn_model_describe_plan(model, true, &plan, &engine_error));
    assert_string_equal(plan.nodes[1].op, "winograd");
    free(plan.nodes);
    nn_model_free(model);
    assert_matches_reference(spec);
}

static void streamed_inference_follows_the_weights(void **state)
{
    const net_spec spec = SPEC(image(2, 36, 36), 13, xnor(conv(16, 1)), avgpool(6), binarized(conv(3, 3)));
    lockstep *run = lockstep_new(&spec, 7);

    (void)state;
    lockstep_forward(run, 13, false);
    run->reference->tensors[0].slot[NN_VALUES][0] *= -3;
    run->reference->tensors[0].slot[NN_VALUES][2] = 0;
    lockstep_copy_tensors(run);
    lockstep_forward(run, 13, false);
    run->clear_margin = 0; /* the only sign is of the input, which is exact */
    lockstep_step(run, 1);
    lockstep_forward(run, 5, false);
    for (size_t i = 0; i < runtime_count; i++)
        nn_model_forget_rows(run->models[i]);
    lockstep_forward(run, 5, false);
    lockstep_free(run);
}

static void zero_is_negative_and_one_passes_no_gradient(void **state)
{
    static const float input[] = {0, 1, -1, 0.999F, -0.999F, 2, 1e-20F, -0.0F};
    const net_spec spec = SPEC(image(2, 2, 2), 1, xnor(conv(3, 1)));
    lockstep *run = lockstep_new(&spec, 3);

    (void)state;
    lockstep_forward_on(run, input, NULL, 1, true);
    lockstep_backward(run);
    lockstep_free(run);
}

static void low_precision_leaves_them_in_f32(void **state)
{
    const net_spec spec =
        SPEC(image(4, 6, 6), 3, xnor(conv(8, 3)), binarized(depthwise_conv(8, 1)), binarized(conv(4, 1)));
    const nn_span span = {-4, 4}, spans[] = {span, span, span, span, span};
    lockstep *run = lockstep_new(&spec, 5);

    (void)state;
    assert_int_equal(nn_span_count(run->models[0]), COUNT_OF(spans));
    for (nn_dtype dtype = 0; dtype < NN_DTYPE_COUNT; dtype++) {
        for (size_t i = 0; i < runtime_count; i++)
            assert_ok(nn_model_quantize(run->models[i], dtype, spans, &engine_error));
        lockstep_forward(run, 3, false);
    }
    lockstep_free(run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_matches_the_reference),
        cmocka_unit_test(winograd_serves_them_too),
        cmocka_unit_test(streamed_inference_follows_the_weights),
        cmocka_unit_test(zero_is_negative_and_one_passes_no_gradient),
        cmocka_unit_test(low_precision_leaves_them_in_f32),
    };
    return cmocka_run_group_tests(tests, runtimes_start, runtimes_stop);
}
