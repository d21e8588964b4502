/* What a model tells of its plans. */
#include "tests/engine/subject.h"

#include <stdlib.h>
#include <string.h>

static nn_plan_info describe(const nn_model *model, bool train)
{
    nn_plan_info plan;
    assert_ok(nn_model_describe_plan(model, train, &plan, &engine_error));
    return plan;
}

static nn_plan_info plan_of(net_spec spec, bool train)
{
    nn_model *model = model_of(&spec, runtimes[0]);
    nn_plan_info plan = describe(model, train);
    nn_model_free(model);
    return plan;
}

static const nn_node_info *node_of(const nn_plan_info *plan, const char *layer)
{
    for (size_t i = 0; i < plan->count; i++)
        if (strcmp(plan->nodes[i].layer, layer) == 0)
            return &plan->nodes[i];
    check_fail("no node came from layer %s", layer);
}

static bool fuses(const nn_node_info *node, const char *name)
{
    for (size_t i = 0; node->fused[i]; i++)
        if (strcmp(node->fused[i], name) == 0)
            return true;
    return false;
}

static net_spec classifier(int batch)
{
    return SPEC(image(3, 16, 16), batch, block(conv(16, 3)), block(separable(16, 3)), add(0), maxpool(2),
                dense(10), softmax());
}

static void neighbours_are_fused(void **state)
{
    const net_spec spec =
        SPEC(image(4, 8, 6), 2, conv(5, 3), activation(NN_TANH),
             activated(residual(LAYERS(block(conv(5, 3)), normalised(conv(5, 1))), NO_LAYERS), NN_RELU));
    (void)state;
    for (int train = 0; train < 2; train++) {
        nn_plan_info plan = plan_of(spec, train);
        const nn_node_info *first = node_of(&plan, "0"), *last = node_of(&plan, "2.layers.1");
        assert_true(fuses(first, "bias") && fuses(first, "tanh") && !fuses(first, "add"));
        assert_true(fuses(last, "batchnorm") && fuses(last, "add") && fuses(last, "relu"));
        assert_int_equal(last->inputs[0], node_of(&plan, "2.layers.0") - plan.nodes);
        assert_int_equal(last->inputs[1], first - plan.nodes);
        assert_int_equal(nn_shape_size(first->shape), 5 * 8 * 6);
        assert_close(first->flops, 2 * 4 * 9 * 5 * 8 * 6, 0);
        free(plan.nodes);
    }
}

static void a_value_with_two_readers_keeps_its_node(void **state)
{
    nn_plan_info plan = plan_of(SPEC(image(4, 8, 6), 2, conv(5, 3), activation(NN_TANH), add(0)), false);
    (void)state;
    assert_false(fuses(node_of(&plan, "0"), "tanh"));
    free(plan.nodes);
}

static void gradients_go_only_where_needed(void **state)
{
    net_spec spec = SPEC(flat(8), 2, frozen(dense(4)), dense(4), frozen(dense(4)));
    (void)state;
    for (int wanted = 0; wanted < 2; wanted++) {
        spec.no_input_gradients = !wanted;
        nn_plan_info plan = plan_of(spec, true);
        assert_int_equal(node_of(&plan, "0")->backward, wanted);
        assert_true(node_of(&plan, "1")->backward && node_of(&plan, "2")->backward);
        free(plan.nodes);
    }
}

/* The limit has room for the weights once, but not twice. */
static void inference_keeps_nothing_for_training(void **state)
{
    const size_t weights = sizeof(float) * 1024 * 1024;
    net_spec spec = SPEC(flat(1024), 1, dense(1024), softmax());
    nn_workspace workspace;
    (void)state;
    spec.memory_limit = weights * 3 / 2;
    nn_model *model = model_of(&spec, runtimes[0]);
    nn_plan_info inference = describe(model, false), training = describe(model, true);
    for (size_t i = 0; i < inference.count; i++)
        assert_false(inference.nodes[i].backward);
    assert_in_range(inference.tensor_bytes, weights, weights * 11 / 10);
    assert_true(training.tensor_bytes >= 2 * weights);
    assert_ok(nn_model_reserve(model, false, &workspace, &engine_error));
    assert_int_equal(workspace.nodes, inference.count);
    assert_status(nn_model_reserve(model, true, &workspace, &engine_error), NN_TOO_LARGE);
    free(inference.nodes);
    free(training.nodes);
    nn_model_free(model);
}

/* Scratch space is the same for any batch, and inference may reuse its buffers from row to row. */
static void bytes_grow_linearly_with_the_batch(void **state)
{
    (void)state;
    for (int train = 0; train < 2; train++) {
        nn_plan_info usual = plan_of(classifier(256), train), large = plan_of(classifier(2560), train);
        assert_in_range(large.arena_bytes, usual.arena_bytes * (train ? 5 : 1), usual.arena_bytes * 10);
        assert_int_equal(large.tensor_bytes, usual.tensor_bytes);
        free(usual.nodes);
        free(large.nodes);
    }
}

enum { MOST_NODES = 32 };

static void count_visit(void *context, size_t node, bool backward)
{
    assert_true(node < MOST_NODES);
    ((int(*)[2])context)[node][backward]++;
}

static void an_observer_sees_each_node_until_stopped(void **state)
{
    net_spec spec = classifier(2);
    nn_model *model = model_of(&spec, runtimes[0]);
    nn_plan_info plan = describe(model, true);
    sample data = sample_of(&spec, model, 2, 1);
    int visits[MOST_NODES][2] = {0};
    (void)state;
    nn_model_observe(model, (nn_observer){count_visit, visits});
    accumulate(model, &data);
    nn_model_observe(model, (nn_observer){0});
    accumulate(model, &data);
    for (size_t i = 0; i < plan.count; i++)
        if (plan.nodes[i].layer[0]) {
            assert_int_equal(visits[i][0], 1);
            assert_int_equal(visits[i][1], plan.nodes[i].backward);
        }
    free(plan.nodes);
    sample_free(&data);
    nn_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(neighbours_are_fused),
        cmocka_unit_test(a_value_with_two_readers_keeps_its_node),
        cmocka_unit_test(gradients_go_only_where_needed),
        cmocka_unit_test(inference_keeps_nothing_for_training),
        cmocka_unit_test(bytes_grow_linearly_with_the_batch),
        cmocka_unit_test(an_observer_sees_each_node_until_stopped),
    };
    return cmocka_run_group_tests(tests, runtimes_start, runtimes_stop);
}
