/* What the engine refuses: each refusal names its field, and changes nothing. */
#include "tests/engine/subject.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

static const nn_shape INPUT = {4, 6, 6, false};

static net_spec classifier(void)
{
    return SPEC(INPUT, 4, normalised(conv(4, 3)), dense(3), softmax());
}

/* Adds a layer to a model that has only `before`, and reports the status. */
static nn_status try_layer(net_spec before, const nn_layer *layer)
{
    nn_model *model = model_of(&before, runtimes[0]);
    size_t tensors = nn_tensor_count(model);
    nn_status status = nn_model_add(model, layer, &engine_error);
    if (status != NN_OK) {
        assert_int_equal(nn_model_layer_count(model), before.count);
        assert_int_equal(nn_tensor_count(model), tensors);
    }
    nn_model_free(model);
    return status;
}

#define assert_bad_layer(base, member, value, field)                                                         \
    do {                                                                                                     \
        nn_layer changed = base;                                                                             \
        changed.member = value;                                                                              \
        assert_refused(try_layer(SPEC(INPUT, 4, conv(4, 1)), &changed), NN_INVALID, field);                  \
    } while (0)

static void bad_convolutions(void **state)
{
    (void)state;
    assert_bad_layer(conv(4, 3), outputs, 0, "filters");
    assert_bad_layer(conv(4, 3), outputs, -1, "filters");
    assert_bad_layer(conv(4, 3), window.size[0], 0, "size");
    assert_bad_layer(conv(4, 3), window.size[1], 9, "size");
    assert_bad_layer(conv(4, 3), window.stride[1], 0, "stride");
    assert_bad_layer(conv(4, 3), window.dilation[0], 0, "dilation");
    assert_bad_layer(conv(4, 3), window.padding[3], -1, "padding");
    assert_bad_layer(conv(4, 3), groups, 0, "groups");
    assert_bad_layer(conv(6, 3), groups, 3, "groups");
    assert_bad_layer(conv(6, 3), groups, 4, "groups");
    assert_bad_layer(conv(4, 3), activation, NN_ACTIVATION_COUNT, "activation");
    assert_bad_layer(normalised(conv(4, 3)), batchnorm.eps, -1, "batchnorm.eps");
    assert_bad_layer(normalised(conv(4, 3)), batchnorm.eps, NAN, "batchnorm.eps");
    assert_bad_layer(normalised(conv(4, 3)), batchnorm.momentum, 1.5, "batchnorm.momentum");
}

static void other_bad_layers(void **state)
{
    (void)state;
    assert_bad_layer(dense(3), outputs, 0, "outputs");
    assert_bad_layer(dense(3), type, NN_LAYER_COUNT, "type");
    assert_bad_layer(maxpool(2), window.size[0], 7, "size");
    assert_bad_layer(maxpool(0), window.size[0], 0, "size");
    assert_bad_layer(maxpool(2), window.stride[0], -1, "stride");
    assert_bad_layer(maxpool(2), window.padding[0], 2, "padding");
    assert_bad_layer(avgpool(2), window.size[1], -2, "size");
    assert_bad_layer(dropout(0), probability, 1.5, "probability");
    assert_bad_layer(dropout(0), probability, -0.1, "probability");
    assert_bad_layer(dropout(0), probability, NAN, "probability");
    assert_bad_layer(softmax(), groups, 5, "groups");
    assert_bad_layer(softmax(), groups, 0, "groups");
    assert_bad_layer(softmax(), temperature, 0, "temperature");
    assert_bad_layer(softmax(), temperature, INFINITY, "temperature");
    assert_bad_layer(cost(NN_SSE), scale, NAN, "scale");
    assert_bad_layer(cost(NN_SSE), loss, NN_LOSS_COUNT, "loss");
    /* It has no softmax before it. */
    assert_bad_layer(cost(NN_SSE), loss, NN_CROSS_ENTROPY, "loss");
}

static void bad_shaping_layers(void **state)
{
    const nn_layer joins[] = {CONCAT(0, 1), elementwise(NN_MUL, 0), add(0)};
    (void)state;
    assert_bad_layer(deconv(4, 3), outputs, 0, "filters");
    assert_bad_layer(deconv(6, 3), groups, 3, "groups");
    assert_bad_layer(deconv(4, 3), window.stride[0], 0, "stride");
    assert_bad_layer(deconv(4, 3), window.padding[2], 8, "padding");
    assert_bad_layer(deconv(4, 3), output_padding[1], 1, "output_padding");
    assert_bad_layer(deconv(4, 3), output_padding[0], -1, "output_padding");
    assert_bad_layer(groupnorm(2), groups, 3, "groups");
    assert_bad_layer(groupnorm(2), groups, 0, "groups");
    assert_bad_layer(groupnorm(2), batchnorm.eps, 0, "eps");
    assert_bad_layer(CONCAT(0), source_count, 0, "from");
    assert_bad_layer(CONCAT(0), source_count, NN_MAX_SOURCES + 1, "from");
    assert_bad_layer(CONCAT(0, 0), sources[1], 1, "from");
    assert_bad_layer(CONCAT(0), sources[0], INT_MIN, "from");
    assert_bad_layer(elementwise(NN_MUL, 0), op, NN_ARITHMETIC_COUNT, "op");
    assert_bad_layer(elementwise(NN_MUL, 0), from, -2, "from");
    assert_bad_layer(partial_add(0), from, 1, "from");
    assert_bad_layer(crop(2, 2), window.size[1], 7, "size");
    assert_bad_layer(crop(2, 2), window.size[0], 0, "size");
    assert_bad_layer(crop(2, 2), window.padding[0], -1, "padding");
    for (size_t i = 0; i < COUNT_OF(joins); i++) {
        assert_refused(try_layer(SPEC(INPUT, 4, conv(4, 1), maxpool(2)), &joins[i]), NN_INVALID, "from");
        assert_refused(try_layer(SPEC(INPUT, 4, conv(4, 1), dense(3)), &joins[i]), NN_INVALID, "from");
    }
}

static void nothing_follows_a_cost(void **state)
{
    nn_layer layer = dense(2);
    (void)state;
    assert_int_not_equal(try_layer(SPEC(INPUT, 4, dense(3), cost(NN_SSE)), &layer), NN_OK);
}

static void sizes_that_overflow(void **state)
{
    nn_layer dilated = conv(4, 3);
    dilated.window.dilation[0] = dilated.window.dilation[1] = INT_MAX;
    const nn_layer layers[] = {conv(INT_MAX, 5),
                               conv(4, INT_MAX),
                               padded(conv(4, 3), INT_MAX),
                               padded(conv(4, 3), 1 << 30),
                               dense(INT_MAX),
                               deconv(INT_MAX, 5),
                               deconv(4, 16384),
                               strided(deconv(4, 1), 16384),
                               padded(crop(16384, 16384), 16384),
                               maxpool(INT_MAX),
                               dilated};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        nn_status status = try_layer(SPEC(INPUT, 4, conv(4, 1)), &layers[i]);
        if (status != NN_INVALID && status != NN_TOO_LARGE)
            check_fail("layer %zu gave status %d", i, (int)status);
    }
}

static void layers_are_limited(void **state)
{
    net_spec spec = spec_of(flat(1), 1, NULL, 0);
    nn_model *model = model_of(&spec, runtimes[0]);
    nn_layer layer = dense(1);
    (void)state;
    for (int i = 0; i < NN_MAX_LAYERS; i++)
        assert_ok(nn_model_add(model, &layer, &engine_error));
    assert_status(nn_model_add(model, &layer, &engine_error), NN_TOO_LARGE);
    nn_model_free(model);
}

/* ---- Networks, settings and runtimes ---- */

static nn_status try_network(const net_spec *spec)
{
    nn_model *model = NULL;
    nn_host host = host_of(spec, runtimes[0]);
    nn_status status = nn_model_new(&model, &spec->network, &host, &engine_error);
    assert_int_equal(model != NULL, status == NN_OK);
    nn_model_free(model);
    return status;
}

/* Checks that a new model and an existing one answer alike. */
static nn_status try_settings(const nn_settings *settings)
{
    net_spec spec = classifier();
    nn_model *model = model_of(&spec, runtimes[0]);
    double rate = nn_next_rate(model);
    spec.network.settings = *settings;
    nn_status status = try_network(&spec);
    assert_int_equal(nn_model_configure(model, settings, &engine_error), status);
    assert_close(nn_next_rate(model), rate, 0);
    nn_model_free(model);
    return status;
}

#define assert_bad_setting(schedule_type, member, value, field)                                              \
    do {                                                                                                     \
        nn_settings changed = scheduled(schedule_type);                                                      \
        changed.member = value;                                                                              \
        assert_refused(try_settings(&changed), NN_INVALID, field);                                           \
    } while (0)

static nn_settings scheduled(nn_schedule_type type)
{
    nn_settings settings = nn_settings_defaults();
    settings.schedule = (nn_schedule){.type = type,
                                      .step = 1,
                                      .steps = 10,
                                      .power = 4,
                                      .scale = 1,
                                      .gamma = 1,
                                      .count = 2,
                                      .milestones = {3, 6},
                                      .scales = {0.5, 0.5}};
    return settings;
}

static void bad_optimizers(void **state)
{
    const nn_schedule_type any = NN_SCHEDULE_CONSTANT;
    (void)state;
    assert_bad_setting(any, batch, 0, "batch");
    assert_bad_setting(any, optimizer.type, NN_OPTIMIZER_COUNT, "optimizer.type");
    assert_bad_setting(any, optimizer.lr, -0.1, "optimizer.lr");
    assert_bad_setting(any, optimizer.lr, NAN, "optimizer.lr");
    assert_bad_setting(any, optimizer.lr, INFINITY, "optimizer.lr");
    assert_bad_setting(any, optimizer.momentum, -1, "optimizer.momentum");
    assert_bad_setting(any, optimizer.decay, -1, "optimizer.decay");
    assert_bad_setting(any, optimizer.beta1, 1, "optimizer.beta1");
    assert_bad_setting(any, optimizer.beta2, 1, "optimizer.beta2");
    assert_bad_setting(any, optimizer.eps, -1, "optimizer.eps");
    assert_bad_setting(any, optimizer.clip_norm, -1, "optimizer.clip_norm");
}

static void bad_schedules(void **state)
{
    (void)state;
    assert_bad_setting(NN_SCHEDULE_CONSTANT, schedule.type, NN_SCHEDULE_COUNT, "schedule.type");
    assert_bad_setting(NN_SCHEDULE_CONSTANT, schedule.burn_in, -1, "schedule.burn_in");
    assert_bad_setting(NN_SCHEDULE_STEP, schedule.step, 0, "schedule.step");
    assert_bad_setting(NN_SCHEDULE_STEP, schedule.scale, -1, "schedule.scale");
    assert_bad_setting(NN_SCHEDULE_STEPS, schedule.milestones[1], 2, "schedule.steps");
    assert_bad_setting(NN_SCHEDULE_STEPS, schedule.count, NN_MAX_SCHEDULE_STEPS + 1, "schedule.steps");
    assert_bad_setting(NN_SCHEDULE_STEPS, schedule.scales[0], NAN, "schedule.scales");
    assert_bad_setting(NN_SCHEDULE_EXP, schedule.gamma, NAN, "schedule.gamma");
    assert_bad_setting(NN_SCHEDULE_POLY, schedule.steps, 0, "schedule.steps");
    assert_bad_setting(NN_SCHEDULE_POLY, schedule.power, NAN, "schedule.power");
    assert_bad_setting(NN_SCHEDULE_COSINE, schedule.steps, 0, "schedule.steps");
}

static void bad_networks(void **state)
{
    net_spec spec = classifier();
    (void)state;
    spec.network.settings.batch = NN_MAX_BATCH + 1;
    assert_int_not_equal(try_network(&spec), NN_OK);
    assert_string_equal(engine_error.field, "batch");
    spec = classifier();
    spec.network.input = image(3, 0, 5);
    assert_refused(try_network(&spec), NN_INVALID, "input");
    spec.network.input = image(INT_MAX, INT_MAX, INT_MAX);
    assert_refused(try_network(&spec), NN_TOO_LARGE, "input");
    spec.network.input = flat(2);
    spec.network.std = (const float[]){1, 0};
    assert_refused(try_network(&spec), NN_INVALID, "std");
    spec.network.std = NULL;
    spec.network.mean = (const float[]){0, NAN};
    assert_refused(try_network(&spec), NN_INVALID, "mean");
}

static void bad_runtimes(void **state)
{
    nn_runtime *runtime = NULL;
    (void)state;
    assert_status(nn_runtime_new(&runtime, 0, NULL, &engine_error), NN_INVALID);
    assert_status(nn_runtime_new(&runtime, NN_MAX_THREADS + 1, NULL, &engine_error), NN_INVALID);
    assert_status(nn_runtime_new(&runtime, 1, "abacus", &engine_error), NN_INVALID);
    assert_null(runtime);
    size_t last = 0;
    while (nn_backend_name(last + 1))
        last++;
    assert_string_equal(nn_backend_name(last), "portable");
}

/* ---- Batches ---- */

static nn_status try_forward(nn_model *model, nn_batch batch, bool train)
{
    double loss;
    nn_status status = nn_batch_check(model, &batch, &engine_error);
    return status == NN_OK ? nn_forward(model, &batch, train, &loss, &engine_error) : status;
}

static void offer_bad_batches(nn_model *model, sample *data, bool train)
{
    float *last_input = &data->input[4 * nn_shape_size(INPUT) - 1], truth[4 * 3] = {[11] = INFINITY};
    nn_batch batch = data->batch;
    batch.rows = 0;
    assert_refused(try_forward(model, batch, train), NN_INVALID, "input");
    batch.rows = 5;
    assert_int_not_equal(try_forward(model, batch, train), NN_OK);
    assert_string_equal(engine_error.field, "input");
    batch = (nn_batch){.rows = 4, .input = data->input, .truth = truth};
    assert_refused(try_forward(model, batch, train), NN_INVALID, "truth");
    for (int i = 0; i < 2; i++) {
        *last_input = i ? NAN : -INFINITY;
        assert_refused(try_forward(model, data->batch, train), NN_INVALID, "input");
        *last_input = 0;
        data->labels[3] = i ? -1 : 3;
        assert_refused(try_forward(model, data->batch, train), NN_INVALID, "labels");
        data->labels[3] = 0;
    }
}

static void bad_batches_leave_the_waiting_pass_alone(void **state)
{
    net_spec spec = classifier();
    (void)state;
    for (size_t r = 0; r < runtime_count; r++) {
        nn_model *calm = model_of(&spec, runtimes[r]), *model = model_of(&spec, runtimes[r]);
        sample good = sample_of(&spec, model, 3, 1), bad = sample_of(&spec, model, 4, 2);
        train_step(calm, &good);
        assert_ok(try_forward(model, good.batch, true));
        offer_bad_batches(model, &bad, true);
        offer_bad_batches(model, &bad, false);
        assert_int_equal(nn_pending_rows(model), 3);
        assert_ok(nn_backward(model, NULL, &engine_error));
        nn_optimizer figures = spec.network.settings.optimizer;
        figures.lr = -1;
        assert_refused(nn_optimizer_check(&figures, &engine_error), NN_INVALID, "lr");
        assert_refused(nn_update(model, &figures, &engine_error), NN_INVALID, "lr");
        assert_ok(nn_update(model, NULL, &engine_error));
        assert_same_state(model, calm);
        sample_free(&good);
        sample_free(&bad);
        nn_model_free(calm);
        nn_model_free(model);
    }
}

static void bad_gradients(void **state)
{
    net_spec spec = SPEC(flat(2), 1, dense(2));
    nn_model *model = model_of(&spec, runtimes[0]);
    const float values[] = {1, 2};
    (void)state;
    assert_ok(try_forward(model, (nn_batch){.rows = 1, .input = values}, true));
    assert_refused(nn_backward(model, NULL, &engine_error), NN_INVALID, "grad");
    assert_refused(nn_backward(model, (const float[]){0, NAN}, &engine_error), NN_INVALID, "grad");
    assert_ok(nn_backward(model, values, &engine_error));
    nn_model_free(model);

    spec_add(&spec, softmax());
    model = model_of(&spec, runtimes[0]);
    assert_refused(try_forward(model, (nn_batch){.rows = 1, .input = values, .truth = values}, true),
                   NN_INVALID, "truth");
    assert_ok(
        try_forward(model, (nn_batch){.rows = 1, .input = values, .truth = (const float[]){0, 1}}, true));
    assert_refused(nn_backward(model, values, &engine_error), NN_INVALID, "grad");
    nn_model_free(model);
}

/* ---- Order of calls ---- */

static void calls_out_of_order(void **state)
{
    net_spec spec = classifier();
    nn_model *model = model_of(&spec, runtimes[0]);
    sample data = sample_of(&spec, model, 4, 1);
    (void)state;
    assert_int_equal(nn_output_rows(model) + nn_pending_rows(model) + nn_input_grad_rows(model), 0);
    assert_status(nn_backward(model, NULL, &engine_error), NN_WRONG_ORDER);
    assert_status(nn_update(model, NULL, &engine_error), NN_WRONG_ORDER);

    assert_ok(try_forward(model, data.batch, false));
    assert_status(nn_backward(model, NULL, &engine_error), NN_WRONG_ORDER);
    assert_status(nn_model_add(model, &spec.layers[1], &engine_error), NN_WRONG_ORDER);

    assert_ok(try_forward(model, data.batch, true));
    assert_status(nn_update(model, NULL, &engine_error), NN_WRONG_ORDER);
    assert_ok(nn_backward(model, NULL, &engine_error));
    assert_status(nn_backward(model, NULL, &engine_error), NN_WRONG_ORDER);
    assert_int_equal(nn_input_grad_rows(model), 4);

    assert_ok(try_forward(model, data.batch, true));
    assert_int_equal(nn_input_grad_rows(model), 0);
    assert_ok(nn_update(model, NULL, &engine_error));
    assert_status(nn_backward(model, NULL, &engine_error), NN_WRONG_ORDER);
    assert_status(nn_update(model, NULL, &engine_error), NN_WRONG_ORDER);
    assert_int_equal(nn_model_progress(model).step, 1);
    sample_free(&data);
    nn_model_free(model);
}

static void a_write_or_a_new_batch_drops_the_waiting_pass(void **state)
{
    net_spec spec = classifier();
    nn_model *model = model_of(&spec, runtimes[0]);
    sample data = sample_of(&spec, model, 4, 1);
    (void)state;
    assert_ok(try_forward(model, data.batch, true));
    nn_tensor_write(model, tensor_index(model, "1.bias"), NN_VALUES, (const float[]){1, 2, 3});
    assert_status(nn_backward(model, NULL, &engine_error), NN_WRONG_ORDER);

    assert_ok(try_forward(model, data.batch, true));
    spec.network.settings.batch = 8;
    assert_ok(nn_model_configure(model, &spec.network.settings, &engine_error));
    assert_status(nn_backward(model, NULL, &engine_error), NN_WRONG_ORDER);
    sample_free(&data);
    nn_model_free(model);
}

/* ---- Memory ---- */

static void weights_past_the_memory_limit(void **state)
{
    net_spec spec = SPEC(flat(1000), 1, dense(10));
    nn_model *model;
    nn_layer wide = dense(1000000);
    (void)state;
    spec.memory_limit = 8 << 20;
    model = model_of(&spec, runtimes[0]);
    nn_status status = nn_model_add(model, &wide, &engine_error);
    assert_status(status == NN_OK ? nn_tensors_prepare(model, false, &engine_error) : status, NN_TOO_LARGE);
    nn_model_free(model);
}

static void activations_past_the_memory_limit(void **state)
{
    net_spec spec = SPEC(image(1, 32, 32), 4096, conv(16, 3), avgpool(0), softmax());
    nn_workspace workspace;
    (void)state;
    spec.memory_limit = 8 << 20;
    nn_model *model = model_of(&spec, runtimes[0]);
    sample data = sample_of(&spec, model, 2, 1);
    assert_status(nn_model_reserve(model, true, &workspace, &engine_error), NN_TOO_LARGE);
    assert_status(try_forward(model, data.batch, true), NN_TOO_LARGE);

    spec.network.settings.batch = 2;
    assert_ok(nn_model_configure(model, &spec.network.settings, &engine_error));
    assert_ok(nn_model_reserve(model, true, &workspace, &engine_error));
    assert_in_range(workspace.bytes, 2 * 16 * 32 * 32 * sizeof(float), spec.memory_limit);
    train_step(model, &data);
    sample_free(&data);
    nn_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_convolutions),
        cmocka_unit_test(other_bad_layers),
        cmocka_unit_test(bad_shaping_layers),
        cmocka_unit_test(nothing_follows_a_cost),
        cmocka_unit_test(sizes_that_overflow),
        cmocka_unit_test(layers_are_limited),
        cmocka_unit_test(bad_optimizers),
        cmocka_unit_test(bad_schedules),
        cmocka_unit_test(bad_networks),
        cmocka_unit_test(bad_runtimes),
        cmocka_unit_test(bad_batches_leave_the_waiting_pass_alone),
        cmocka_unit_test(bad_gradients),
        cmocka_unit_test(calls_out_of_order),
        cmocka_unit_test(a_write_or_a_new_batch_drops_the_waiting_pass),
        cmocka_unit_test(weights_past_the_memory_limit),
        cmocka_unit_test(activations_past_the_memory_limit),
    };
    return cmocka_run_group_tests(tests, runtimes_start, runtimes_stop);
}
