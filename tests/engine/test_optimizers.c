/* Whole trajectories of training against the reference. */
#include "tests/engine/lockstep.h"

enum { BATCH = 8 };

static net_spec small_network(nn_optimizer_type type)
{
    net_spec spec = SPEC(image(2, 4, 3), BATCH, activated(normalised(conv(5, 3)), NN_TANH),
                         activated(dense(19), NN_SILU), dense(3), softmax());
    nn_optimizer *optimizer = &spec.network.settings.optimizer;
    optimizer->type = type;
    optimizer->lr = 0.02;
    /* With less, Adam turns the rounding of a gradient near 0 into a whole step. */
    optimizer->eps = 1e-4;
    return spec;
}

static void follow(const net_spec *spec, int steps)
{
    lockstep *run = lockstep_new(spec, 1);
    for (int step = 0; step < steps; step++)
        lockstep_step(run, BATCH - step % 3);
    lockstep_forward(run, BATCH, false);
    lockstep_free(run);
}

static void defaults_are_as_documented(void **state)
{
    nn_settings settings = nn_settings_defaults();
    const nn_optimizer *o = &settings.optimizer;
    nn_layer layer = nn_layer_defaults(NN_LAYER_CONV);
    (void)state;
    assert_true(settings.batch == 64 && settings.schedule.type == NN_SCHEDULE_CONSTANT);
    assert_true(settings.schedule.power == 4 && settings.schedule.burn_in == 0);
    assert_true(o->type == NN_SGD && o->lr == 0.001 && o->momentum == 0.9 && o->decay == 0);
    assert_true(o->beta1 == 0.9 && o->beta2 == 0.999 && o->eps == 1e-8 && o->clip_norm == 0);
    assert_true(layer.bias && !layer.has_batchnorm && layer.groups == 1 && layer.activation == NN_LINEAR);
    assert_true(layer.batchnorm.eps == 1e-5 && layer.batchnorm.momentum == 0.1);
    assert_true(nn_layer_defaults(NN_LAYER_DROPOUT).probability == 0.5);
}

static void optimizers_with_decay_and_clipping(void **state)
{
    const double clip_norms[] = {0, 0.1, 1000};
    (void)state;
    for (nn_optimizer_type type = 0; type < NN_OPTIMIZER_COUNT; type++)
        for (size_t i = 0; i < COUNT_OF(clip_norms); i++) {
            net_spec spec = small_network(type);
            nn_optimizer *optimizer = &spec.network.settings.optimizer;
            optimizer->clip_norm = clip_norms[i];
            follow(&spec, 6);
            optimizer->decay = 0.3;
            optimizer->momentum = 0.3 * i;
            optimizer->beta1 = 0.4 * i;
            optimizer->beta2 = 0.9;
            /* A frozen layer neither decays nor counts in the norm. */
            spec.layers[1].frozen = i == 1;
            follow(&spec, 6);
        }
}

static void the_anchor_pulls_until_weights_are_written(void **state)
{
    (void)state;
    for (nn_optimizer_type type = 0; type < NN_OPTIMIZER_COUNT; type++) {
        net_spec spec = small_network(type);
        spec.proximal = 3;
        spec.network.settings.optimizer.decay = 0.1;
        spec.network.settings.optimizer.clip_norm = type == NN_ADAM ? 0.1 : 0;
        spec.layers[1].frozen = type == NN_ADAMW;
        lockstep *run = lockstep_new(&spec, 1);
        for (int round = 0; round < 2; round++) {
            for (int step = 0; step < 4; step++)
                lockstep_step(run, BATCH - step % 3);
            lockstep_forward(run, BATCH, true);
            lockstep_backward(run);
            lockstep_step(run, 3);
            lockstep_copy_tensors(run);
        }
        lockstep_free(run);
    }
}

/* Only decay and the anchor move the second layer, which nothing reads. */
static void the_pull_on_an_unused_tensor_does_not_pile_up(void **state)
{
    net_spec spec = SPEC(flat(301), BATCH, dense(259), dense(7), CONCAT(0), dense(3));
    (void)state;
    spec.proximal = 2;
    spec.network.settings.optimizer.lr = 0.02;
    spec.network.settings.optimizer.decay = 0.5;
    follow(&spec, 5);
}

static void large_tensors_are_updated_throughout(void **state)
{
    (void)state;
    for (nn_optimizer_type type = 0; type < NN_OPTIMIZER_COUNT; type++) {
        net_spec spec = SPEC(flat(301), BATCH, dense(259), dense(3));
        spec.network.settings = small_network(type).network.settings;
        spec.network.settings.optimizer.decay = 0.01;
        spec.network.settings.optimizer.clip_norm = 0.5;
        follow(&spec, 2);
    }
}

static void schedules(void **state)
{
    (void)state;
    for (nn_schedule_type type = 0; type < NN_SCHEDULE_COUNT; type++)
        for (int burn_in = 0; burn_in <= 3; burn_in += 3) {
            net_spec spec = small_network(NN_SGD);
            spec.network.settings.schedule = (nn_schedule){.type = type,
                                                           .burn_in = burn_in,
                                                           .step = 3,
                                                           .steps = 7,
                                                           .power = 2,
                                                           .scale = 0.5,
                                                           .gamma = 0.8,
                                                           .count = 2,
                                                           .milestones = {2, 5},
                                                           .scales = {2, 0.1}};
            follow(&spec, 9);
        }
}

static void gradients_accumulate_over_unequal_batches(void **state)
{
    const size_t rows[] = {1, 8, 3, 2};
    net_spec with_loss = small_network(NN_SGD), without = with_loss;
    (void)state;
    without.count--;
    for (int k = 0; k < 2; k++) {
        lockstep *run = lockstep_new(k ? &with_loss : &without, 2);
        for (size_t i = 0; i < 2 * COUNT_OF(rows); i++) {
            lockstep_forward(run, rows[i % COUNT_OF(rows)], true);
            lockstep_backward(run);
            if (i % COUNT_OF(rows) == COUNT_OF(rows) - 1)
                lockstep_update(run, NULL);
        }
        lockstep_free(run);
    }
}

static void inference_may_come_before_backward(void **state)
{
    net_spec spec = SPEC(image(16, 6, 6), BATCH, activated(normalised(conv(16, 3)), NN_RELU), maxpool(2),
                         activated(dense(9), NN_GELU), dense(3), softmax());
    lockstep *run = lockstep_new(&spec, 3);
    (void)state;
    for (int step = 0; step < 3; step++) {
        lockstep_forward(run, 5, true);
        lockstep_forward(run, BATCH - 3 * step, false);
        lockstep_backward(run);
        lockstep_forward(run, 2, false);
        lockstep_update(run, NULL);
        lockstep_forward(run, 2, false);
    }
    lockstep_free(run);
}

static void a_pass_without_backward_adds_no_gradient(void **state)
{
    net_spec spec = small_network(NN_SGD);
    lockstep *run = lockstep_new(&spec, 4);
    (void)state;
    lockstep_forward(run, BATCH, true);
    lockstep_step(run, 3);
    lockstep_free(run);
}

static void figures_stand_in_for_one_update(void **state)
{
    const nn_optimizer figures = {.lr = 0.05,
                                  .momentum = 0.5,
                                  .decay = 0.1,
                                  .beta1 = 0.9,
                                  .beta2 = 0.999,
                                  .eps = 1e-3,
                                  .clip_norm = 0.5};
    (void)state;
    for (nn_optimizer_type type = 0; type < NN_OPTIMIZER_COUNT; type++) {
        net_spec spec = small_network(type);
        spec.network.settings.schedule.type = NN_SCHEDULE_EXP;
        spec.network.settings.schedule.gamma = 0.5;
        lockstep *run = lockstep_new(&spec, 5);
        for (int step = 0; step < 3; step++) {
            lockstep_forward(run, BATCH, true);
            lockstep_backward(run);
            lockstep_update(run, step == 1 ? &figures : NULL);
        }
        lockstep_free(run);
    }
}

/* Each change comes while gradients wait, and those must survive it. */
static void settings_change_during_training(void **state)
{
    const nn_optimizer_type types[] = {NN_SGD, NN_ADAM, NN_ADAMW, NN_SGD, NN_ADAM};
    const int batches[] = {20, 3, 3, 40, 2};
    net_spec spec = small_network(NN_SGD);
    nn_settings settings = spec.network.settings;
    lockstep *run = lockstep_new(&spec, 6);
    (void)state;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        lockstep_forward(run, settings.batch, true);
        lockstep_backward(run);
        settings.batch = batches[i];
        settings.optimizer.type = types[i];
        lockstep_configure(run, &settings);
        lockstep_step(run, settings.batch);
        lockstep_forward(run, settings.batch, false);
    }
    lockstep_free(run);
}

/* Packed and folded copies of the weights must not outlive a write. */
static void written_tensors_take_effect(void **state)
{
    net_spec spec = SPEC(image(16, 8, 8), 16, normalised(conv(16, 3)), conv(4, 1), dense(3));
    lockstep *run = lockstep_new(&spec, 7);
    (void)state;
    for (int round = 0; round < 2; round++) {
        lockstep_forward(run, 16, false);
        lockstep_forward(run, 16, true);
        for (size_t t = 0; t < run->reference->tensor_count; t++)
            run->reference->tensors[t].slot[NN_VALUES][0] = 0.75 + round;
        lockstep_copy_tensors(run);
    }
    lockstep_free(run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_as_documented),
        cmocka_unit_test(optimizers_with_decay_and_clipping),
        cmocka_unit_test(the_anchor_pulls_until_weights_are_written),
        cmocka_unit_test(the_pull_on_an_unused_tensor_does_not_pile_up),
        cmocka_unit_test(large_tensors_are_updated_throughout),
        cmocka_unit_test(schedules),
        cmocka_unit_test(gradients_accumulate_over_unequal_batches),
        cmocka_unit_test(inference_may_come_before_backward),
        cmocka_unit_test(a_pass_without_backward_adds_no_gradient),
        cmocka_unit_test(figures_stand_in_for_one_update),
        cmocka_unit_test(settings_change_during_training),
        cmocka_unit_test(written_tensors_take_effect),
    };
    return cmocka_run_group_tests(tests, runtimes_start, runtimes_stop);
}
