#include "tests/engine/subject.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

nn_error engine_error;
nn_runtime *runtimes[MAX_RUNTIMES];
size_t runtime_count;

void check_status_at(const char *file, int line, nn_status got, nn_status want, const char *field)
{
    nn_error error = engine_error;
    engine_error = (nn_error){0};
    if (got != want || (field && strcmp(error.field, field) != 0))
        check_fail_at(file, line, "status %d, field \"%s\" (%s); expected status %d, field \"%s\"", (int)got,
                      error.field, error.message, (int)want, field ? field : "");
    if (got != NN_OK && !error.message[0])
        check_fail_at(file, line, "status %d came with no message", (int)got);
}

int runtime_threads(size_t index)
{
    return 1 + (int)(index % MOST_THREADS);
}

int runtimes_start(void **state)
{
    (void)state;
    const char *only = getenv("TEST_BACKEND");
    for (size_t i = 0; i < MAX_RUNTIMES && nn_backend_name(i / MOST_THREADS); i++) {
        const char *backend = nn_backend_name(i / MOST_THREADS);
        if (!only || strcmp(only, backend) == 0)
            assert_ok(nn_runtime_new(&runtimes[runtime_count++], runtime_threads(i), backend, &engine_error));
    }
    return runtime_count == 0;
}

int runtimes_stop(void **state)
{
    (void)state;
    while (runtime_count > 0)
        nn_runtime_free(runtimes[--runtime_count]);
    return 0;
}

static void seeded_stream(void *context, uint64_t stream, void *out, size_t size)
{
    (void)context;
    test_rng mixer = {stream}, rng = {rng_next(&mixer)};
    rng_bytes(&rng, out, size);
}

static void fresh_stream(void *out, size_t size)
{
    static atomic_uint_fast64_t calls;
    seeded_stream(NULL, UINT64_MAX - calls++, out, size);
}

nn_host host_of(const net_spec *spec, nn_runtime *runtime)
{
    return (nn_host){.runtime = runtime,
                     .memory_limit = spec->memory_limit,
                     .proximal = spec->proximal,
                     .input_gradients = !spec->no_input_gradients,
                     .random = seeded_stream,
                     .secret_random = fresh_stream};
}

nn_model *model_of(const net_spec *spec, nn_runtime *runtime)
{
    nn_model *model = NULL;
    nn_host host = host_of(spec, runtime);
    assert_ok(nn_model_new(&model, &spec->network, &host, &engine_error));
    for (size_t i = 0; i < spec->count; i++)
        if (nn_model_add(model, &spec->layers[i], &engine_error) != NN_OK) {
            spec_print(spec);
            check_fail("layer %zu was refused: %s", i, engine_error.message);
        }
    return model;
}

size_t tensor_index(const nn_model *model, const char *name)
{
    for (size_t i = 0; i < nn_tensor_count(model); i++)
        if (strcmp(nn_tensor_describe(model, i)->name, name) == 0)
            return i;
    check_fail("the model has no tensor %s", name);
}

float *tensor_copy(const nn_model *model, size_t index, nn_slot slot)
{
    float *values = check_alloc(nn_tensor_describe(model, index)->count, sizeof(float));
    nn_tensor_read(model, index, slot, values);
    return values;
}

sample sample_of(const net_spec *spec, const nn_model *model, size_t rows, uint64_t seed)
{
    test_rng rng = {seed};
    size_t inputs = rows * nn_shape_size(spec->network.input);
    size_t classes = nn_shape_size(nn_model_output_shape(model));
    sample data = {.input = check_alloc(inputs, sizeof(float))};
    rng_floats(&rng, data.input, inputs, -1, 1);
    if (nn_model_has_loss(model)) {
        data.labels = check_alloc(rows, sizeof(int32_t));
        for (size_t row = 0; row < rows; row++)
            data.labels[row] = rng_int(&rng, 0, (int)classes - 1);
    } else {
        data.grad = check_alloc(rows * classes, sizeof(float));
        rng_floats(&rng, data.grad, rows * classes, -1, 1);
    }
    data.batch = (nn_batch){.rows = rows, .input = data.input, .labels = data.labels};
    return data;
}

void sample_free(sample *data)
{
    free(data->input);
    free(data->grad);
    free(data->labels);
}

double accumulate(nn_model *model, const sample *data)
{
    double loss = 0;
    assert_ok(nn_forward(model, &data->batch, true, &loss, &engine_error));
    assert_ok(nn_backward(model, data->grad, &engine_error));
    return loss;
}

double train_step(nn_model *model, const sample *data)
{
    double loss = accumulate(model, data);
    assert_ok(nn_update(model, NULL, &engine_error));
    return loss;
}

typedef enum { MEASURE, READ, WRITE } transfer;

static size_t transfer_state(nn_model *model, float *floats, transfer direction)
{
    size_t at = 0;
    for (size_t i = 0; i < nn_tensor_count(model); i++) {
        const nn_tensor_info *info = nn_tensor_describe(model, i);
        for (int slot = 0; slot <= (info->trainable ? nn_moment_count(model) : 0); slot++, at += info->count)
            if (direction == READ)
                nn_tensor_read(model, i, slot, floats + at);
            else if (direction == WRITE)
                nn_tensor_write(model, i, slot, floats + at);
    }
    return at;
}

snapshot snapshot_of(nn_model *model)
{
    assert_ok(nn_tensors_prepare(model, false, &engine_error));
    snapshot saved = {.count = transfer_state(model, NULL, MEASURE), .progress = nn_model_progress(model)};
    saved.floats = check_alloc(saved.count, sizeof(float));
    transfer_state(model, saved.floats, READ);
    return saved;
}

void snapshot_restore(const snapshot *saved, nn_model *model)
{
    assert_ok(nn_tensors_prepare(model, true, &engine_error));
    nn_model_set_progress(model, saved->progress);
    assert_int_equal(transfer_state(model, NULL, MEASURE), saved->count);
    transfer_state(model, saved->floats, WRITE);
}

void assert_state_is(nn_model *model, const snapshot *saved)
{
    snapshot now = snapshot_of(model);
    if (now.count != saved->count)
        check_fail("the state has %zu floats, not %zu: it has %d moments a tensor", now.count, saved->count,
                   nn_moment_count(model));
    assert_floats_close(now.floats, saved->floats, now.count, 0);
    assert_int_equal(now.progress.step, saved->progress.step);
    assert_int_equal(now.progress.optimizer_step, saved->progress.optimizer_step);
    free(now.floats);
}

void assert_same_state(nn_model *model, nn_model *other)
{
    snapshot saved = snapshot_of(other);
    assert_state_is(model, &saved);
    free(saved.floats);
}
