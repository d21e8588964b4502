#include "tests/engine/lockstep.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double TOLERANCE = 5e-5, CLEAR_MARGIN = 5e-5;
enum { MOST_DRAWS = 300 };

static double largest(const double *values, size_t count)
{
    double top = 0;
    for (size_t i = 0; i < count; i++)
        top = fabs(values[i]) > top ? fabs(values[i]) : top;
    return top;
}

/* `least` stands in for the magnitude of an array whose true values cancel to almost nothing. */
static void compare(const lockstep *run, size_t runtime, const char *what, const float *got,
                    const double *want, size_t count, double least)
{
    double allowed = run->tolerance * fmax(largest(want, count), least);
    for (size_t i = 0; i < count; i++)
        if (!(fabs(got[i] - want[i]) <= allowed) || !isfinite(want[i])) {
            spec_print(&run->reference->spec);
            check_fail("%s, %d threads, %s of %zu training rows, step %d: %s[%zu] of %zu is %.9g, not %.9g "
                       "within %.2g",
                       nn_runtime_backend(runtimes[runtime]), runtime_threads(runtime), run->stage,
                       run->training.rows, (int)run->reference->step, what, i, count, got[i], want[i],
                       allowed);
        }
}

static void expect_ok(const lockstep *run, nn_status status)
{
    if (status != NN_OK)
        spec_print(&run->reference->spec);
    assert_ok(status);
}

static void compare_structure(ref_model *reference, const nn_model *model)
{
    for (size_t i = 0; i < reference->spec.count; i++) {
        nn_shape got = nn_model_layer_shape(model, i), want = reference->layer_shapes[i];
        if (got.c != want.c || got.h != want.h || got.w != want.w || got.flat != want.flat) {
            spec_print(&reference->spec);
            check_fail("layer %zu gives %dx%dx%d (flat %d), not %dx%dx%d (flat %d)", i, got.c, got.h, got.w,
                       got.flat, want.c, want.h, want.w, want.flat);
        }
    }
    assert_int_equal(nn_model_has_loss(model), reference->has_loss);
    assert_int_equal(nn_tensor_count(model), reference->tensor_count);
    for (size_t i = 0; i < reference->tensor_count; i++) {
        const nn_tensor_info *got = nn_tensor_describe(model, i),
                             *want = &ref_find(reference, got->name)->info;
        assert_int_equal(got->rank, want->rank);
        assert_memory_equal(got->shape, want->shape, want->rank * sizeof want->shape[0]);
        assert_int_equal(got->count, want->count);
        assert_int_equal(got->trainable, want->trainable);
    }
}

lockstep *lockstep_new(const net_spec *spec, uint64_t seed)
{
    lockstep *run = check_alloc(1, sizeof *run);
    *run = (lockstep){.rng = {seed},
                      .input_low = -1,
                      .input_high = 1,
                      .tolerance = TOLERANCE,
                      .clear_margin = CLEAR_MARGIN};
    run->reference = ref_new(spec, &run->rng);
    for (size_t r = 0; r < runtime_count; r++) {
        run->models[r] = model_of(spec, runtimes[r]);
        compare_structure(run->reference, run->models[r]);
        expect_ok(run, nn_tensors_prepare(run->models[r], false, &engine_error));
    }
    lockstep_copy_tensors(run);
    return run;
}

void lockstep_free(lockstep *run)
{
    for (size_t r = 0; r < runtime_count; r++)
        nn_model_free(run->models[r]);
    ref_pass_clear(&run->training);
    ref_pass_clear(&run->inference);
    ref_free(run->reference);
    free(run);
}

void lockstep_copy_tensors(lockstep *run)
{
    for (size_t t = 0; t < run->reference->tensor_count; t++) {
        ref_tensor *tensor = &run->reference->tensors[t];
        float *values = check_alloc(tensor->info.count, sizeof(float));
        for (size_t i = 0; i < tensor->info.count; i++)
            values[i] = (float)tensor->slot[NN_VALUES][i];
        for (size_t r = 0; r < runtime_count; r++)
            nn_tensor_write(run->models[r], tensor_index(run->models[r], tensor->info.name), NN_VALUES,
                            values);
        free(values);
        free(tensor->anchor);
        tensor->anchor = NULL;
    }
}

void lockstep_configure(lockstep *run, const nn_settings *settings)
{
    ref_configure(run->reference, settings);
    for (size_t r = 0; r < runtime_count; r++)
        expect_ok(run, nn_model_configure(run->models[r], settings, &engine_error));
}

static size_t output_size(const lockstep *run)
{
    return nn_shape_size(ref_output_shape(run->reference));
}

static size_t input_size(const lockstep *run)
{
    return nn_shape_size(run->reference->shapes[0]);
}

/* Runs the engine on the batch that the reference has just run. */
static void follow_forward(lockstep *run, ref_pass *pass, const nn_batch *batch)
{
    run->stage = pass->train ? "forward" : "inference after a pass";
    if (pass->train)
        ref_track(run->reference, pass);
    for (size_t r = 0; r < runtime_count; r++) {
        double loss = NAN;
        expect_ok(run, nn_forward(run->models[r], batch, pass->train, &loss, &engine_error));
        assert_int_equal(nn_output_rows(run->models[r]), batch->rows);
        compare(run, r, "output", nn_output(run->models[r]), pass->values[run->reference->node_count],
                batch->rows * output_size(run), 0.1);
        compare(run, r, "loss", &(float){(float)loss}, &pass->loss, 1, 1);
    }
}

void lockstep_forward_on(lockstep *run, const float *input, const float *truth, size_t rows, bool train)
{
    ref_pass *pass = train ? &run->training : &run->inference;
    ref_forward(pass, run->reference, input, truth, rows, train);
    follow_forward(run, pass, &(nn_batch){.rows = rows, .input = input, .truth = truth});
}

/* Dense truth for cross-entropy does not sum to 1, which the usual shortcut p - t would assume. */
static void draw_targets(lockstep *run, size_t rows, float *truth, int32_t *labels)
{
    size_t size = output_size(run);
    nn_loss loss = run->reference->loss;
    if (run->use_labels) {
        memset(truth, 0, rows * size * sizeof *truth);
        for (size_t row = 0; row < rows; row++) {
            labels[row] = rng_int(&run->rng, 0, (int)size - 1);
            truth[row * size + labels[row]] = 1;
        }
        return;
    }
    for (size_t i = 0; i < rows * size; i++) {
        truth[i] = loss == NN_CROSS_ENTROPY ? rng_float(&run->rng, 0, size < 3 ? 1 : 3.0f / size)
                                            : rng_float(&run->rng, -2, 2);
        if (loss == NN_MASKED && rng_int(&run->rng, 0, 2) == 0)
            truth[i] = -1234;
    }
}

static void repeat_rows(lockstep *run, float *input, size_t rows)
{
    size_t size = input_size(run);
    for (size_t row = run->distinct_rows; row < rows; row++)
        memcpy(input + row * size, input + rng_next(&run->rng) % run->distinct_rows * size,
               size * sizeof *input);
}

void lockstep_forward(lockstep *run, size_t rows, bool train)
{
    ref_pass *pass = train ? &run->training : &run->inference;
    float *input = check_alloc(rows * input_size(run), sizeof(float));
    float *truth = check_alloc(rows * output_size(run), sizeof(float));
    int32_t *labels = check_alloc(rows, sizeof(int32_t));
    int draws = 0;
    do {
        if (++draws > MOST_DRAWS) {
            spec_print(&run->reference->spec);
            check_fail("no batch stays clear of every kink: make this case smaller or smoother");
        }
        rng_floats(&run->rng, input, rows * input_size(run), run->input_low, run->input_high);
        if (train && run->distinct_rows)
            repeat_rows(run, input, rows);
        draw_targets(run, rows, truth, labels);
        ref_forward(pass, run->reference, input, truth, rows, train);
    } while (train && pass->margin < run->clear_margin);

    nn_batch batch = {.rows = rows, .input = input};
    if (run->reference->has_loss) {
        batch.labels = run->use_labels ? labels : NULL;
        batch.truth = run->use_labels ? NULL : truth;
    }
    follow_forward(run, pass, &batch);
    free(input);
    free(truth);
    free(labels);
}

void lockstep_backward(lockstep *run)
{
    size_t rows = run->training.rows, count = rows * output_size(run);
    bool wanted = !run->reference->spec.no_input_gradients;
    float *grad = NULL;
    if (!run->reference->has_loss) {
        /* Of a size that keeps the weights' gradients near 1, so that training stays tame. */
        float reach = 1 / sqrtf(count);
        grad = check_alloc(count, sizeof(float));
        rng_floats(&run->rng, grad, count, -reach, reach);
    }
    run->stage = "backward";
    ref_backward(run->reference, &run->training, grad);
    for (size_t r = 0; r < runtime_count; r++) {
        expect_ok(run, nn_backward(run->models[r], grad, &engine_error));
        assert_int_equal(nn_input_grad_rows(run->models[r]), wanted ? rows : 0);
        if (wanted)
            compare(run, r, "input gradient", nn_input_grad(run->models[r]), run->training.grads[0],
                    rows * input_size(run), 0.003);
    }
    free(grad);
}

/* A bias in front of a batchnorm has a gradient of 0, so its error is set against the other tensors'. */
static void compare_slot(lockstep *run, nn_slot slot)
{
    static const char *const stages[] = {"values after the update", "first moments", "second moments"};
    const ref_model *reference = run->reference;
    double top = 0;
    run->stage = stages[slot];
    for (size_t t = 0; t < reference->tensor_count; t++)
        top = fmax(top, largest(reference->tensors[t].slot[slot], reference->tensors[t].info.count));
    for (size_t t = 0; t < reference->tensor_count; t++) {
        const ref_tensor *tensor = &reference->tensors[t];
        for (size_t r = 0; r < runtime_count && (slot == NN_VALUES || tensor->info.trainable); r++) {
            float *got = tensor_copy(run->models[r], tensor_index(run->models[r], tensor->info.name), slot);
            compare(run, r, tensor->info.name, got, tensor->slot[slot], tensor->info.count, top / 10);
            free(got);
        }
    }
}

void lockstep_update(lockstep *run, const nn_optimizer *figures)
{
    const nn_settings *settings = &run->reference->spec.network.settings;
    ref_update(run->reference, figures);
    for (size_t r = 0; r < runtime_count; r++) {
        assert_close(nn_next_rate(run->models[r]), ref_rate(settings, run->reference->step), 1e-12);
        expect_ok(run, nn_update(run->models[r], figures, &engine_error));
        assert_int_equal(nn_model_progress(run->models[r]).step, run->reference->step);
    }
    compare_slot(run, NN_MOMENT1);
    if (settings->optimizer.type != NN_SGD)
        compare_slot(run, NN_MOMENT2);
    compare_slot(run, NN_VALUES);
}

void lockstep_step(lockstep *run, size_t rows)
{
    lockstep_forward(run, rows, true);
    lockstep_backward(run);
    lockstep_update(run, NULL);
}

bool thinned_out(void)
{
    static long asked;
    const char *text = getenv("TEST_THIN");
    long every = text ? strtol(text, NULL, 10) : 1;
    return every > 1 && asked++ % every != 0;
}

void assert_matches_reference(net_spec spec)
{
    if (thinned_out())
        return;
    size_t batch = spec.network.settings.batch;
    lockstep *run = lockstep_new(&spec, nn_shape_size(spec.network.input) + spec.layers[0].outputs);
    lockstep_forward(run, batch, true);
    lockstep_backward(run);
    lockstep_step(run, (batch + 1) / 2);
    lockstep_forward(run, batch, false);
    lockstep_forward(run, 1, false);
    lockstep_free(run);
}

void assert_both_ways(net_spec spec)
{
    spec.network.settings.optimizer.lr = 0.01;
    assert_matches_reference(spec);
    spec.no_input_gradients = true;
    assert_matches_reference(spec);
}
