#include "bench/native/subject.h"

#include <err.h>
#include <sodium.h>
#include <stdlib.h>

#include "bench/native/measure.h"

void bench_require(nn_status status, const nn_error *error)
{
    if (status != NN_OK)
        errx(1, "%s%s%s", error->field, *error->field ? ": " : "", error->message);
}

static sn_model *read_model(const bench_setup *setup, nn_runtime *runtime)
{
    const nn_host host = {.runtime = runtime, .input_gradients = setup->input_gradients};
    json_error_t syntax;
    sn_error error;
    sn_model *model;
    json_t *file = json_load_file(setup->path, 0, &syntax);

    if (!file)
        errx(1, "%s: %s", setup->path, syntax.text);
    json_t *network = json_object_get(file, "network");
    json_object_del(network, "schedule"); /* it costs no time, and may leave its length to `sealnet train` */
    if (setup->rows > json_integer_value(json_object_get(network, "batch")))
        json_object_set_new(network, "batch", json_integer(setup->rows));
    if (setup->train && setup->dtype != NN_F32)
        json_object_set_new(network, "precision", json_string(nn_dtype_names[setup->dtype]));
    if (sn_model_build(&model, network, json_object_get(file, "layers"), NULL, &host, &error) != SN_OK)
        errx(1, "%s: %s: %s", setup->path, error.field, error.message);
    json_decref(file);
    return model;
}

static void make_targets(bench_subject *subject)
{
    const nn_model *engine = subject->model->engine;
    const size_t rows = subject->batch.rows, outputs = nn_shape_size(nn_model_output_shape(engine));

    if (!nn_model_has_loss(engine)) {
        subject->grad = bench_random_floats(rows * outputs);
        return;
    }
    int32_t *labels = bench_allocate(rows, sizeof *labels);
    for (size_t row = 0; row < rows; row++)
        labels[row] = (int32_t)(row % outputs);
    subject->batch.labels = labels;
}

static void quantize(const bench_subject *subject, nn_dtype dtype)
{
    nn_model *engine = subject->model->engine;
    nn_span *spans = bench_allocate(nn_span_count(engine), sizeof *spans);
    nn_error error;

    for (size_t i = 0; i < nn_span_count(engine); i++)
        spans[i] = NN_UNKNOWN_SPAN;
    if (dtype == NN_INT8)
        bench_require(nn_calibrate(engine, &subject->batch, spans, &error), &error);
    bench_require(nn_model_quantize(engine, dtype, spans, &error), &error);
    free(spans);
}

void bench_subject_open(bench_subject *out, const bench_setup *setup)
{
    nn_error error;

    *out = (bench_subject){.train = setup->train};
    if (sodium_init() < 0)
        errx(1, "libsodium does not start");
    bench_require(nn_runtime_new(&out->runtime, setup->threads, setup->backend, &error), &error);
    out->model = read_model(setup, out->runtime);

    const nn_network *network = &out->model->network.values;
    out->batch.rows = (size_t)(setup->rows ? setup->rows : network->settings.batch);
    out->batch.input = bench_random_floats(out->batch.rows * nn_shape_size(network->input));
    if (setup->train)
        make_targets(out);
    bench_require(nn_batch_check(out->model->engine, &out->batch, &error), &error);
    if (!setup->train)
        quantize(out, setup->dtype);
}

void bench_subject_close(bench_subject *subject)
{
    sn_model_free(subject->model);
    nn_runtime_free(subject->runtime);
    free((void *)subject->batch.input);
    free((void *)subject->batch.labels);
    free(subject->grad);
}

void bench_subject_step(void *subject)
{
    const bench_subject *self = subject;
    nn_model *engine = self->model->engine;
    nn_error error;
    double loss;

    bench_require(nn_forward(engine, &self->batch, self->train, &loss, &error), &error);
    if (!self->train)
        return;
    bench_require(nn_backward(engine, self->grad, &error), &error);
    bench_require(nn_update(engine, NULL, &error), &error);
}
