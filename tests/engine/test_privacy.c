/* DP-SGD: clipping against one plain pass for each row, rows that try to break the bound, and the noise. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/engine/subject.h"

static net_spec with_privacy(net_spec spec, double clip, double noise)
{
    spec.network.settings.privacy = (nn_privacy){clip, noise};
    spec.network.settings.optimizer = (nn_optimizer){.type = NN_SGD, .lr = 1, .eps = 1e-8};
    spec.no_input_gradients = true;
    return spec;
}

/* One array of all trainable tensors, end to end. */
typedef struct {
    float *values;
    size_t count;
} vector;

static vector vector_of(const nn_model *model, nn_slot slot)
{
    vector v = {0};

    for (size_t i = 0; i < nn_tensor_count(model); i++)
        v.count += nn_tensor_describe(model, i)->trainable ? nn_tensor_describe(model, i)->count : 0;
    v.values = check_alloc(v.count, sizeof(float));
    for (size_t i = 0, at = 0; i < nn_tensor_count(model); i++) {
        if (nn_tensor_describe(model, i)->trainable) {
            nn_tensor_read(model, i, slot, v.values + at);
            at += nn_tensor_describe(model, i)->count;
        }
    }
    return v;
}

static double norm_of(vector v)
{
    double squares = 0;

    for (size_t i = 0; i < v.count; i++)
        squares += (double)v.values[i] * v.values[i];
    return sqrt(squares);
}

static nn_batch rows_of(const net_spec *spec, const sample *data, size_t first, size_t count)
{
    return (nn_batch){.rows = count,
                      .input = data->input + first * nn_shape_size(spec->network.input),
                      .labels = data->labels + first};
}

/* ---- Clipping ---- */

static vector plain_gradient(nn_model *model, nn_batch row)
{
    nn_model_forget_rows(model);
    accumulate(model, &(sample){.batch = row});
    return vector_of(model, NN_GRADIENT);
}

/* The clip is the rows' mean norm, so some are clipped and some are not. */
static vector clipped_sum(double *clip, const net_spec *spec, nn_model *plain, const sample *data)
{
    vector rows[16] = {0}, sum;

    *clip = 0;
    for (size_t row = 0; row < data->batch.rows; row++) {
        rows[row] = plain_gradient(plain, rows_of(spec, data, row, 1));
        *clip += norm_of(rows[row]) / (double)data->batch.rows;
    }
    sum = (vector){check_alloc(rows[0].count, sizeof(float)), rows[0].count};
    for (size_t row = 0; row < data->batch.rows; row++) {
        const double factor = fmin(1, *clip / norm_of(rows[row]));
        for (size_t i = 0; i < sum.count; i++)
            sum.values[i] += (float)(rows[row].values[i] * factor);
        free(rows[row].values);
    }
    return sum;
}

static void assert_clips_each_row(net_spec spec)
{
    nn_model *plain = model_of(&spec, runtimes[0]);
    sample data = sample_of(&spec, plain, (size_t)spec.network.settings.batch + 2, 5);
    double clip;
    vector want = clipped_sum(&clip, &spec, plain, &data);
    const nn_batch pieces[] = {rows_of(&spec, &data, 0, 2), rows_of(&spec, &data, 2, data.batch.rows - 2)};

    spec = with_privacy(spec, clip, 0);
    for (size_t i = 0; i < runtime_count; i++) {
        nn_model *model = model_of(&spec, runtimes[i]);
        accumulate(model, &(sample){.batch = pieces[0]});
        assert_ok(nn_private_add(model, &pieces[1], &engine_error));
        vector got = vector_of(model, NN_GRADIENT);
        for (size_t at = 0; at < got.count; at++)
            got.values[at] -= want.values[at];
        if (!(norm_of(got) < 1e-3 * clip)) {
            spec_print(&spec);
            check_fail("runtime %zu is off by %g of the clip", i, norm_of(got) / clip);
        }
        free(got.values);
        nn_model_free(model);
    }
    free(want.values);
    sample_free(&data);
    nn_model_free(plain);
}

static void every_trainable_layer_is_clipped_by_row(void **state)
{
    (void)state;
    const nn_layer tanh_conv = activated(conv(5, 3), NN_TANH);
    assert_clips_each_row(SPEC(flat(70), 9, activated(dense(33), NN_GELU), dense(4), softmax()));
    assert_clips_each_row(SPEC(image(2, 9, 7), 5, strided(tanh_conv, 2), maxpool(2), dense(3), softmax()));
    assert_clips_each_row(
        SPEC(image(16, 12, 12), 6, activated(conv(24, 3), NN_SILU), conv(16, 5), avgpool(0), cost(NN_SSE)));
    assert_clips_each_row(SPEC(image(4, 6, 6), 5, grouped(conv(6, 3), 2), separable(5, 3),
                               strided(deconv(3, 3), 2), avgpool(0), softmax()));
    assert_clips_each_row(SPEC(image(3, 8, 8), 5, xnor(conv(32, 1)), binarized(conv(32, 3)),
                               binarized(depthwise_conv(32, 2)), xnor(conv(3, 1)), dense(3), softmax()));
    assert_clips_each_row(SPEC(image(3, 6, 6), 7, conv(4, 1),
                               residual(LAYERS(groupnorm(2), conv(4, 3)), NO_LAYERS),
                               activated(groupnorm(4), NN_TANH), CONCAT(0, 2), dense(3), cost(NN_L1)));
}

static void frozen_and_unused_layers_add_nothing_to_the_norm(void **state)
{
    (void)state;
    assert_clips_each_row(SPEC(image(2, 5, 5), 4, conv(4, 3), frozen(normalised(conv(4, 3))), dense(9),
                               CONCAT(1), frozen(dense(6)), dense(3), softmax()));
}

static void set_all(nn_model *model, const char *name, float value)
{
    const size_t index = tensor_index(model, name);

    assert_ok(nn_tensors_prepare(model, false, &engine_error));
    float *values = tensor_copy(model, index, NN_VALUES);
    for (size_t i = 0; i < nn_tensor_describe(model, index)->count; i++)
        values[i] = i % 3 ? value : -value;
    nn_tensor_write(model, index, NN_VALUES, values);
    free(values);
}

static void no_scale_of_row_or_weights_passes_the_clip(void **state)
{
    (void)state;
    static const double clips[] = {NN_LEAST_CLIP, 1, NN_MOST_CLIP};
    test_rng rng = {11};
    size_t at_the_clip = 0;

    for (int trial = 0; trial < 300; trial++) {
        const double clip = RNG_PICK(&rng, clips);
        nn_layer first = trial % 2 ? dense(6) : conv(3, 3);
        first.bias = rng_int(&rng, 0, 1);
        const net_spec spec =
            with_privacy(SPEC(image(2, 4, 4), 1, first, frozen(dense(2)), cost(NN_SSE)), clip, 0);
        nn_model *model = model_of(&spec, runtimes[(size_t)trial / 2 % runtime_count]);
        sample data = sample_of(&spec, model, 1, (uint64_t)trial);
        const float scale = powf(10, rng_float(&rng, -40, 38));

        for (size_t i = 0; i < nn_shape_size(spec.network.input); i++)
            data.input[i] *= scale;
        set_all(model, "1.weight", powf(10, rng_float(&rng, -30, 30)));
        assert_ok(nn_private_add(model, &data.batch, &engine_error));
        const vector got = vector_of(model, NN_GRADIENT);
        if (!(norm_of(got) <= clip))
            check_fail("trial %d adds %g times the clip", trial, norm_of(got) / clip);
        at_the_clip += norm_of(got) > 0.999 * clip;
        free(got.values);
        sample_free(&data);
        nn_model_free(model);
    }
    assert_in_range(at_the_clip, 50, 300);
}

static void a_poisoned_row_adds_nothing_and_spoils_no_other(void **state)
{
    (void)state;
    const net_spec spec = with_privacy(
        SPEC(image(8, 8, 8), 5, conv(16, 3), groupnorm(2), maxpool(2), dense(7), dense(3), softmax()), 0.5,
        0);
    const size_t size = nn_shape_size(spec.network.input);

    for (size_t i = 0; i < runtime_count; i++) {
        nn_model *model = model_of(&spec, runtimes[i]), *clean = model_of(&spec, runtimes[i]);
        sample data = sample_of(&spec, model, 5, 3);
        const nn_batch sound = rows_of(&spec, &data, 3, 2);

        data.labels[0] = 3;
        data.labels[1] = INT32_MIN;
        for (size_t at = 2 * size; at < 3 * size; at++)
            data.input[at] = 3e38F;
        assert_ok(nn_private_add(model, &data.batch, &engine_error));
        assert_ok(nn_private_add(clean, &sound, &engine_error));
        assert_int_equal(nn_output_rows(model) + nn_pending_rows(model) + nn_model_progress(model).passes, 0);
        const vector got = vector_of(model, NN_GRADIENT), want = vector_of(clean, NN_GRADIENT);
        assert_true(norm_of(want) > 0.1);
        assert_floats_close(got.values, want.values, got.count, 1e-6);
        free(got.values);
        free(want.values);
        sample_free(&data);
        nn_model_free(model);
        nn_model_free(clean);
    }
}

static void truth_that_is_no_probability_adds_nothing(void **state)
{
    (void)state;
    static const float input[] = {1, 2}, truths[][2] = {{0.25F, 1}, {0, 1.5F}, {-0.5F, 1}};
    const net_spec spec = with_privacy(SPEC(flat(2), 1, dense(2), softmax()), 1, 0);
    nn_model *model = model_of(&spec, runtimes[0]);

    for (size_t i = 0; i < COUNT_OF(truths); i++) {
        nn_model_forget_rows(model);
        assert_ok(
            nn_private_add(model, &(nn_batch){.rows = 1, .input = input, .truth = truths[i]}, &engine_error));
        const vector got = vector_of(model, NN_GRADIENT);
        assert_int_equal(norm_of(got) > 0, i == 0);
        free(got.values);
    }
    nn_model_free(model);
}

/* The other rows have unusable labels, and some overflow, so they only take up room. */
static vector gradient_among(nn_model *model, const net_spec *spec, size_t place, size_t rows)
{
    const size_t size = nn_shape_size(spec->network.input);
    sample data = sample_of(spec, model, rows, 1), own = sample_of(spec, model, 1, 2);

    memset(data.labels, -1, rows * sizeof *data.labels);
    for (size_t at = 0; at < rows * size; at++)
        data.input[at] *= at / size % 3 ? 3e38F : 1;
    data.labels[place] = 0;
    memcpy(data.input + place * size, own.input, size * sizeof(float));
    const nn_batch batch = rows_of(spec, &data, 0, rows);
    nn_model_forget_rows(model);
    assert_ok(nn_private_add(model, &batch, &engine_error));
    sample_free(&data);
    sample_free(&own);
    return vector_of(model, NN_GRADIENT);
}

static void assert_company_changes_no_bit(net_spec spec)
{
    const size_t batch = (size_t)spec.network.settings.batch;

    spec = with_privacy(spec, 0.01, 0);
    for (size_t i = 0; i < runtime_count; i++) {
        nn_model *model = model_of(&spec, runtimes[i]);
        const vector alone = gradient_among(model, &spec, 0, 1);
        assert_true(norm_of(alone) > 0);
        for (size_t place = 0; place < batch; place++) {
            const size_t rows = place % 2 ? place + 1 : batch;
            const vector got = gradient_among(model, &spec, place, rows);
            for (size_t at = 0; at < got.count; at++)
                if (got.values[at] != alone.values[at])
                    check_fail("runtime %zu rounds row %zu of %zu in another way", i, place, rows);
            free(got.values);
        }
        free(alone.values);
        nn_model_free(model);
    }
}

/* Chosen weights can magnify a last bit to the whole clip. So if rounding depended on a row's place in its
 * piece, or on the piece's size, one more row could change what many others add. */
static void a_row_adds_the_same_bits_in_any_company(void **state)
{
    (void)state;
    const nn_layer first = activated(conv(4, 1), NN_TANH), wide = conv(32, 1);
    assert_company_changes_no_bit(SPEC(flat(300), 14, activated(dense(33), NN_GELU), dense(4), softmax()));
    assert_company_changes_no_bit(SPEC(image(2, 5, 5), 9, first, separable(5, 3), avgpool(0), softmax()));
    assert_company_changes_no_bit(SPEC(image(2, 13, 11), 9, first, conv(5, 3), avgpool(0), softmax()));
    assert_company_changes_no_bit(
        SPEC(image(2, 31, 29), 4, first, padded(conv(5, 3), 0), separable(3, 3), avgpool(0), softmax()));
    assert_company_changes_no_bit(
        SPEC(image(2, 22, 18), 6, wide, activated(conv(32, 3), NN_SILU), avgpool(0), softmax()));
    assert_company_changes_no_bit(SPEC(image(2, 9, 7), 9, first, strided(grouped(conv(6, 3), 2), 2),
                                       strided(deconv(3, 3), 2), strided(maxpool(3), 1),
                                       strided(avgpool(2), 1), dense(3), softmax()));
    assert_company_changes_no_bit(SPEC(image(3, 5, 5), 9, first, frozen(normalised(conv(4, 3))),
                                       residual(LAYERS(groupnorm(2), conv(4, 3)), NO_LAYERS),
                                       activated(groupnorm(4), NN_TANH), CONCAT(0, 2), dense(3), softmax()));
}

static void dropout_ignores_the_seed(void **state)
{
    (void)state;
    const net_spec spec = with_privacy(SPEC(flat(200), 1, dropout(0.5), dense(2), softmax()), 1, 0);
    vector grads[2];

    for (int i = 0; i < 2; i++) {
        nn_model *model = model_of(&spec, runtimes[0]);
        sample data = sample_of(&spec, model, 1, 1);
        accumulate(model, &data);
        grads[i] = vector_of(model, NN_GRADIENT);
        sample_free(&data);
        nn_model_free(model);
    }
    assert_memory_not_equal(grads[0].values, grads[1].values, grads[0].count * sizeof(float));
    free(grads[0].values);
    free(grads[1].values);
}

static void wrong_settings_are_refused(void **state)
{
    (void)state;
    const net_spec spec = SPEC(flat(4), 2, dense(3), normalised(dense(3)), softmax());
    nn_model *model = model_of(&spec, runtimes[0]);
    nn_settings settings = with_privacy(spec, 1, 1).network.settings;

    assert_refused(nn_model_configure(model, &settings, &engine_error), NN_INVALID, "optimizer.dp");
    assert_refused(nn_model_check_privacy(model, &(nn_privacy){1e-7, 1}, &engine_error), NN_INVALID, "clip");
    assert_refused(nn_model_check_privacy(model, &(nn_privacy){1, NAN}, &engine_error), NN_INVALID, "noise");
    assert_status(nn_private_update(model, 1, &engine_error), NN_WRONG_ORDER);
    nn_model_free(model);

    const net_spec plain = SPEC(flat(4), 2, dense(3), softmax());
    model = model_of(&plain, runtimes[0]);
    sample data = sample_of(&plain, model, 2, 1);
    accumulate(model, &data);
    assert_status(nn_model_configure(model, &settings, &engine_error), NN_WRONG_ORDER);
    nn_model_forget_rows(model);
    assert_ok(nn_model_configure(model, &settings, &engine_error));
    sample_free(&data);
    nn_model_free(model);
}

/* ---- Noise ---- */

/* What an empty draw subtracts from zero weights: the noise over the expected rows. */
static vector empty_step(nn_model *model, size_t expected_rows)
{
    set_all(model, "0.weight", 0);
    set_all(model, "0.bias", 0);
    assert_ok(nn_private_update(model, expected_rows, &engine_error));
    return vector_of(model, NN_VALUES);
}

static void the_noise_is_gaussian_into_its_tails(void **state)
{
    (void)state;
    enum { BINS = 38, STEPS = 8 }; /* a quarter of a deviation wide; the outer two are open */
    const net_spec spec = with_privacy(SPEC(flat(999), 1, dense(500), softmax()), 0.5, 6);
    nn_model *model = model_of(&spec, runtimes[runtime_count > 1]);
    double counts[BINS] = {0}, total = 0, neighbours = 0, chi_square = 0;

    for (int step = 0; step < STEPS; step++) {
        const vector noise = empty_step(model, 4);
        for (size_t i = 0; i < noise.count; i++) {
            /* Half a grid's step puts each bin's edge between two values that can occur. */
            const double z = (noise.values[i] * 4 + 0x1p-10) / 3;
            counts[(int)fmin(fmax(z * 4 + BINS / 2.0, 0), BINS - 1)]++;
            neighbours += i ? z * noise.values[i - 1] * 4 / 3 : 0;
        }
        total += (double)noise.count;
        free(noise.values);
    }
    for (int bin = 0; bin < BINS; bin++) {
        const double low = bin ? (bin - BINS / 2.0) / 4 : -INFINITY;
        const double high = bin < BINS - 1 ? (bin + 1 - BINS / 2.0) / 4 : INFINITY;
        const double expected = total * (erf(high / M_SQRT2) - erf(low / M_SQRT2)) / 2;
        chi_square += (counts[bin] - expected) * (counts[bin] - expected) / expected;
    }
    assert_in_range(chi_square, 5, 115); /* chance leaves this range once in a billion runs */
    assert_true(fabs(neighbours) < 6 * sqrt(total));
    nn_model_free(model);
}

/* Were its low bits kept, a sum would tell which gradient lay beneath it. */
static void a_noised_sum_lies_on_one_grid_whatever_the_rows(void **state)
{
    (void)state;
    const net_spec spec = with_privacy(SPEC(flat(50), 3, dense(20), softmax()), 1, 1.5);
    nn_model *model = model_of(&spec, runtimes[0]);
    sample data = sample_of(&spec, model, 3, 2);
    size_t odd = 0;

    set_all(model, "0.weight", 0);
    assert_ok(nn_private_add(model, &data.batch, &engine_error));
    assert_ok(nn_private_update(model, 1, &engine_error));
    const vector sums = vector_of(model, NN_VALUES);
    for (size_t i = 0; i < sums.count; i++) {
        assert_true(fmodf(sums.values[i], 0x1p-10F) == 0);
        odd += fmodf(sums.values[i], 0x1p-9F) != 0;
    }
    assert_in_range(odd, sums.count / 3, 2 * sums.count / 3);
    free(sums.values);
    sample_free(&data);
    nn_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_trainable_layer_is_clipped_by_row),
        cmocka_unit_test(frozen_and_unused_layers_add_nothing_to_the_norm),
        cmocka_unit_test(no_scale_of_row_or_weights_passes_the_clip),
        cmocka_unit_test(a_poisoned_row_adds_nothing_and_spoils_no_other),
        cmocka_unit_test(truth_that_is_no_probability_adds_nothing),
        cmocka_unit_test(a_row_adds_the_same_bits_in_any_company),
        cmocka_unit_test(dropout_ignores_the_seed),
        cmocka_unit_test(wrong_settings_are_refused),
        cmocka_unit_test(the_noise_is_gaussian_into_its_tails),
        cmocka_unit_test(a_noised_sum_lies_on_one_grid_whatever_the_rows),
    };
    return cmocka_run_group_tests(tests, runtimes_start, runtimes_stop);
}
