/* int8 against a plain integer reference, to the bit; bf16 against f32 on rounded values; and the plans of
 * both. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/engine/subject.h"

enum { MOST_SPANS = 64 };

typedef struct {
    nn_span of[MOST_SPANS];
} spans;

static spans calibrated(nn_model *model, const nn_batch *batch)
{
    spans found;

    assert_in_range(nn_span_count(model), 1, MOST_SPANS);
    for (size_t i = 0; i < MOST_SPANS; i++)
        found.of[i] = NN_UNKNOWN_SPAN;
    assert_ok(nn_calibrate(model, batch, found.of, &engine_error));
    return found;
}

static size_t output_count(const nn_model *model, const nn_batch *batch)
{
    return batch->rows * nn_shape_size(nn_model_output_shape(model));
}

/* For `free`. */
static float *infer(nn_model *model, const nn_batch *batch)
{
    float *output = check_alloc(output_count(model, batch), sizeof *output);

    assert_ok(nn_forward(model, batch, false, NULL, &engine_error));
    return memcpy(output, nn_output(model), output_count(model, batch) * sizeof *output);
}

/* Gives the vectors, which start as zeros or ones, values of their own. With `extreme`, all weights are alike
 * in size. */
static nn_model *varied_model(const net_spec *spec, nn_runtime *runtime, bool extreme)
{
    nn_model *model = model_of(spec, runtime);
    test_rng rng = {9};

    assert_ok(nn_tensors_prepare(model, false, &engine_error));
    for (size_t i = 0; i < nn_tensor_count(model); i++) {
        const nn_tensor_info *info = nn_tensor_describe(model, i);
        float *values = tensor_copy(model, i, NN_VALUES);
        for (size_t at = 0; at < info->count; at++) {
            if (info->rank == 1)
                values[at] += rng_float(&rng, -0.3F, 0.3F);
            else if (extreme)
                values[at] = at * info->shape[0] / info->count % 2 ? -0.125F : 0.125F;
        }
        nn_tensor_write(model, i, NN_VALUES, values);
        free(values);
    }
    return model;
}

/* ---- The integer reference, for one row of a chain of convolutions, dense layers and pools ---- */

typedef struct {
    nn_shape shape;
    nn_quantization quantization;
    float *values; /* whole numbers q - zero, but for the last layer's */
} activations;

static float rounded(float value, nn_quantization q)
{
    return (float)(fmin(fmax(rint((double)value + q.zero), 0), 255) - q.zero);
}

static nn_window window_of(const nn_layer *layer, nn_shape in)
{
    if (layer->type == NN_LAYER_DENSE || layer->window.size[0] == 0)
        return (nn_window){.size = {in.h, in.w}, .stride = {1, 1}, .dilation = {1, 1}};
    nn_window w = layer->window;
    for (int axis = 0; axis < 2; axis++) {
        w.stride[axis] = w.stride[axis] ? w.stride[axis] : w.size[axis];
        w.dilation[axis] = w.dilation[axis] ? w.dilation[axis] : 1;
    }
    return w;
}

/* The sum or the maximum under one window, over `channels` from `first`. Without a filter each weight is 1.
 */
static int32_t under_window(const activations *in, nn_window w, int first, int channels, int y, int x,
                            const int *filter, bool is_max)
{
    int32_t result = is_max ? INT32_MIN : 0;

    for (int i = 0; i < channels * w.size[0] * w.size[1]; i++) {
        const int row = y * w.stride[0] + i / w.size[1] % w.size[0] * w.dilation[0] - w.padding[0];
        const int column = x * w.stride[1] + i % w.size[1] * w.dilation[1] - w.padding[2];
        if (row < 0 || row >= in->shape.h || column < 0 || column >= in->shape.w)
            continue;
        const int32_t q =
            (int32_t)in
                ->values[((first + i / (w.size[0] * w.size[1])) * in->shape.h + row) * in->shape.w + column];
        result = is_max ? (q > result ? q : result) : result + q * (filter ? filter[i] : 1);
    }
    return result;
}

/* Returns what one unit is worth. */
static double quantize_filter(int *filter, const float *weights, int count)
{
    double peak = 0;

    for (int i = 0; i < count; i++)
        peak = fmax(peak, fabsf(weights[i]));
    for (int i = 0; i < count; i++)
        filter[i] = (int)lrint(weights[i] * 127.0 / peak);
    return peak / 127;
}

static float *tensor_of(const nn_model *model, size_t layer, const char *part)
{
    char name[NN_MAX_NAME];

    snprintf(name, sizeof name, "%zu.%s", layer, part);
    return tensor_copy(model, tensor_index(model, name), NN_VALUES);
}

static float finish(int32_t sum, double gain, float bias, nn_activation activation, double unit)
{
    const float scaled = (float)sum * (float)(gain / unit);
    const float value = scaled + (float)(bias / unit);

    if (activation == NN_LEAKY)
        return value < 0 ? value * 0.1F : value;
    return activation == NN_LINEAR
               ? value
               : fminf(fmaxf(value, 0), activation == NN_RELU6 ? (float)(6 / unit) : INFINITY);
}

static activations reference_layer(const activations *in, const nn_model *model, const net_spec *spec,
                                   size_t index)
{
    const nn_layer *layer = &spec->layers[index];
    const bool has_weights = layer->type == NN_LAYER_CONV || layer->type == NN_LAYER_DENSE;
    const bool is_max = layer->type == NN_LAYER_MAXPOOL, is_last = index + 1 == spec->count;
    const nn_window w = window_of(layer, in->shape);
    activations out = {nn_model_layer_shape(model, index), in->quantization, NULL};
    const int groups = layer->type == NN_LAYER_CONV ? layer->groups : has_weights ? 1 : in->shape.c;
    const int channels = in->shape.c / groups, terms = channels * w.size[0] * w.size[1],
              pixels = out.shape.h * out.shape.w;
    float *weights = has_weights ? tensor_of(model, index, "weight") : NULL;
    float *bias = has_weights ? tensor_of(model, index, "bias") : NULL;
    int *filter = has_weights ? check_alloc((size_t)terms, sizeof *filter) : NULL;

    if (!is_max)
        out.quantization = nn_span_quantization(nn_model_spans(model)[nn_layer_span(model, index)]);
    out.values = check_alloc(nn_shape_size(out.shape), sizeof(float));
    for (int c = 0; c < out.shape.c; c++) {
        const double gain = has_weights ? quantize_filter(filter, weights + c * terms, terms) : 1.0 / terms;
        for (int pixel = 0; pixel < pixels; pixel++) {
            const int32_t sum = under_window(in, w, c / (out.shape.c / groups) * channels, channels,
                                             pixel / out.shape.w, pixel % out.shape.w, filter, is_max);
            const float value = finish(sum, gain * in->quantization.scale, has_weights ? bias[c] : 0,
                                       layer->activation, is_last ? 1 : out.quantization.scale);
            out.values[c * pixels + pixel] = is_max    ? (float)sum
                                             : is_last ? value
                                                       : rounded(value, out.quantization);
        }
    }
    free(weights);
    free(bias);
    free(filter);
    return out;
}

static float *reference_row(const nn_model *model, const net_spec *spec, const float *input)
{
    const size_t size = nn_shape_size(spec->network.input);
    activations now = {spec->network.input, nn_span_quantization(nn_model_spans(model)[0]),
                       check_alloc(size, sizeof(float))};

    for (size_t i = 0; i < size; i++)
        now.values[i] = rounded(input[i] * (1 / now.quantization.scale), now.quantization);
    for (size_t i = 0; i < spec->count; i++) {
        const activations next = reference_layer(&now, model, spec, i);
        free(now.values);
        now = next;
    }
    return now.values;
}

/* The first row alone calibrates, so the others saturate. */
static void assert_exact(net_spec spec, bool extreme)
{
    const size_t rows = (size_t)spec.network.settings.batch, size = nn_shape_size(spec.network.input);
    nn_model *first = varied_model(&spec, runtimes[0], extreme);
    sample data = sample_of(&spec, first, rows, 4);
    const size_t outputs = nn_shape_size(nn_model_output_shape(first));

    for (size_t row = 0; extreme && row < rows; row++)
        for (size_t i = row * size; i < (row + 1) * size; i++)
            data.input[i] = row == 0 ? fabsf(data.input[i]) : row % 2 ? 3e38F : -3e38F;
    const spans found = calibrated(first, &(nn_batch){.rows = 1, .input = data.input});
    assert_ok(nn_model_quantize(first, NN_INT8, found.of, &engine_error));
    float *want = check_alloc(rows * outputs, sizeof *want);
    for (size_t row = 0; row < rows; row++) {
        float *one = reference_row(first, &spec, data.input + row * size);
        memcpy(want + row * outputs, one, outputs * sizeof *one);
        free(one);
    }
    for (size_t i = 0; i < runtime_count; i++) {
        nn_model *model = varied_model(&spec, runtimes[i], extreme);
        assert_ok(nn_model_quantize(model, NN_INT8, found.of, &engine_error));
        float *got = infer(model, &data.batch);
        assert_floats_close(got, want, rows * outputs, 0);
        free(got);
        nn_model_free(model);
    }
    free(want);
    sample_free(&data);
    nn_model_free(first);
}

static void int8_products_equal_the_integer_reference(void **state)
{
    static const int channels[] = {1, 2, 3, 4, 5, 16, 19, 40, 64, 67};
    static const nn_activation kinds[] = {NN_LINEAR, NN_RELU, NN_LEAKY, NN_RELU6};
    test_rng rng = {3};

    (void)state;
    for (int trial = 0; trial < 24; trial++) {
        nn_layer layers[2];
        for (int i = 0; i < 2; i++) {
            layers[i] =
                strided(conv(RNG_PICK(&rng, channels), 1 + 2 * rng_int(&rng, 0, 1)), rng_int(&rng, 1, 2));
            layers[i].window.padding[1] += rng_int(&rng, 0, 1);
            layers[i].activation = RNG_PICK(&rng, kinds);
        }
        const nn_shape input = image(RNG_PICK(&rng, channels), rng_int(&rng, 1, 7), rng_int(&rng, 1, 7));
        assert_exact(SPEC(input, rng_int(&rng, 2, 5), layers[0], layers[1], dense(RNG_PICK(&rng, channels))),
                     false);
    }
}

/* A window's row then shares its words. Some rows are too long for that, and some images for one piece. */
static void int8_equals_it_on_few_channels_under_any_window(void **state)
{
    test_rng rng = {17};

    (void)state;
    for (int trial = 0; trial < 40; trial++) {
        nn_layer layers[2];
        for (int i = 0; i < 2; i++) {
            layers[i] = conv(rng_int(&rng, 2, 7), 1);
            nn_window *w = &layers[i].window;
            for (int axis = 0; axis < 2; axis++) {
                w->size[axis] = rng_int(&rng, 1, axis == 1 && i == 0 ? 12 : 2);
                w->stride[axis] = rng_int(&rng, 1, i == 0 ? 4 : 1);
            }
            for (int side = 0; side < 4 && trial % 3; side++)
                w->padding[side] = rng_int(&rng, 0, 3);
        }
        const nn_shape input = image(rng_int(&rng, 1, 7), 6, trial % 8 ? rng_int(&rng, 16, 21) : 2100);
        assert_exact(SPEC(input, 2, layers[0], layers[1]), trial >= 36);
    }
}

static void int8_depthwise_groups_and_pools_equal_it_too(void **state)
{
    (void)state;
    assert_exact(SPEC(image(3, 11, 9), 3, activated(conv(24, 3), NN_RELU), padded(maxpool(3), 1),
                      grouped(conv(24, 3), 24), grouped(conv(10, 1), 2), padded(avgpool(2), 1), conv(5, 1),
                      avgpool(0)),
                 false);
    assert_exact(SPEC(image(5, 6, 6), 2, strided(grouped(conv(5, 5), 5), 2), maxpool(2), dense(3)), false);
    assert_exact(SPEC(image(2, 36, 36), 13, activated(conv(16, 3), NN_RELU), maxpool(6), dense(4)),
                 false); /* streams */
}

/* Windows of one to two words' depth, with any stride, dilation and padding, on floats and on bytes. */
static void int8_depthwise_equals_it_for_any_window(void **state)
{
    static const int channels[] = {2, 3, 8, 16, 19, 40};
    test_rng rng = {11};

    (void)state;
    for (int trial = 0; trial < 24; trial++) {
        const int count = RNG_PICK(&rng, channels);
        nn_layer layers[2];
        for (int i = 0; i < 2; i++) {
            layers[i] = padded(grouped(conv(count, 3), count), 0);
            nn_window *w = &layers[i].window;
            for (int axis = 0; axis < 2; axis++) {
                w->size[axis] = rng_int(&rng, 1, i == 0 ? 6 : 3);
                w->stride[axis] = rng_int(&rng, 1, 2);
                w->dilation[axis] = i == 0 ? rng_int(&rng, 1, 2) : 1;
            }
            for (int side = 0; side < 4 && trial % 3; side++)
                w->padding[side] = rng_int(&rng, 0, 2);
        }
        const nn_shape input = image(count, rng_int(&rng, 15, 19), rng_int(&rng, 15, 19));
        assert_exact(SPEC(input, rng_int(&rng, 2, 3), layers[0], layers[1], dense(3)), trial >= 20);
    }
}

/* Odd and even sides, uneven padding or none, part vectors, and chunks that span images. */
static void int8_winograd_equals_it_too(void **state)
{
    static const int channels[] = {16, 17, 24, 35};
    test_rng rng = {5};

    (void)state;
    for (int trial = 0; trial < 12; trial++) {
        nn_layer layers[2];
        for (int i = 0; i < 2; i++) {
            layers[i] = padded(conv(RNG_PICK(&rng, channels), trial % 2 == i ? 5 : 3), 0);
            for (int side = 0; side < 4 && trial % 3; side++)
                layers[i].window.padding[side] = rng_int(&rng, 0, 2);
        }
        const nn_shape input = image(RNG_PICK(&rng, channels), rng_int(&rng, 8, 13), rng_int(&rng, 8, 13));
        assert_exact(SPEC(input, rng_int(&rng, 2, 4), layers[0], layers[1], dense(5)), trial >= 10);
    }
}

static void the_largest_sums_neither_saturate_nor_wrap(void **state)
{
    (void)state;
    assert_exact(SPEC(flat(66311), 3, dense(2)), true);
    for (int inputs = 1841; inputs <= 1842; inputs++) /* the last that Winograd's form holds, and the next */
        assert_exact(SPEC(image(inputs, 3, 3), 3, conv(2, 3), dense(2)), true);
    for (int inputs = 663; inputs <= 664; inputs++)
        assert_exact(SPEC(image(inputs, 5, 5), 3, conv(2, 5), dense(2)), true);
    assert_exact(SPEC(image(2, 25, 25), 3, padded(grouped(conv(2, 25), 2), 0), dense(2)), true);
    assert_exact(SPEC(image(64, 4, 4), 3, conv(18, 3), grouped(conv(18, 3), 18), dense(2)), true);
}

/* ---- Whole networks ---- */

/* The dtypes of the nodes with this op, end to end. */
static void assert_runs_in(const nn_model *model, const char *op, const char *want)
{
    char got[128] = "";
    nn_plan_info plan;

    assert_ok(nn_model_describe_plan(model, false, &plan, &engine_error));
    for (size_t i = 0; i < plan.count; i++)
        if (strcmp(plan.nodes[i].op, op) == 0)
            snprintf(got + strlen(got), sizeof got - strlen(got), "%s%s", *got ? " " : "",
                     nn_dtype_names[plan.nodes[i].dtype]);
    free(plan.nodes);
    assert_string_equal(got, want);
}

static double relative_distance(const float *got, const float *want, size_t count)
{
    double off = 0, size = 0;

    for (size_t i = 0; i < count; i++) {
        off += ((double)got[i] - want[i]) * ((double)got[i] - want[i]);
        size += (double)want[i] * want[i];
    }
    return sqrt(off / size);
}

#define BRANCHING                                                                                            \
    SPEC(image(3, 8, 8), 4, block(conv(12, 3)),                                                              \
         residual(LAYERS(block(conv(12, 3)), normalised(conv(12, 1))), NO_LAYERS), activation(NN_HARDTAN),   \
         batchnorm(), add(0), dropout(0.5), block(separable(12, 3)), groupnorm(3), conv(12, 1), add(7),      \
         dense(9))

static void shortcuts_and_norms_stay_near_f32_on_every_back_end(void **state)
{
    const net_spec spec = BRANCHING;
    nn_model *first = varied_model(&spec, runtimes[0], false);
    sample data = sample_of(&spec, first, 4, 1);
    const size_t count = output_count(first, &data.batch);
    float *exact = infer(first, &data.batch);
    const spans found = calibrated(first, &data.batch);

    (void)state;
    for (size_t i = 0; i < runtime_count; i++) {
        nn_model *model = varied_model(&spec, runtimes[i], false);
        for (nn_dtype dtype = NN_BF16; dtype <= NN_INT8; dtype++) {
            assert_ok(nn_model_quantize(model, dtype, found.of, &engine_error));
            float *got = infer(model, &data.batch);
            const double distance = relative_distance(got, exact, count);
            if (!(distance > 1e-4 && distance < (dtype == NN_INT8 ? 0.06 : 0.02)))
                check_fail("%s on runtime %zu is off by %g", nn_dtype_names[dtype], i, distance);
            free(got);
        }
        assert_runs_in(model, "pointwise", "int8");
        assert_runs_in(model, "groupnorm", "f32");
        assert_runs_in(model, "conv", "int8 int8 int8 int8 int8");
        nn_model_free(model);
    }
    free(exact);
    sample_free(&data);
    nn_model_free(first);
}

static void round_to_bf16(float *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int exponent;
        const float fraction = frexpf(values[i], &exponent);
        values[i] = ldexpf(rintf(fraction * 256), exponent - 8);
    }
}

static void bf16_is_f32_on_rounded_inputs_and_weights(void **state)
{
    const net_spec specs[] = {SPEC(image(3, 7, 6), 3, block(strided(conv(21, 3), 2))),
                              SPEC(image(8, 3, 3), 7, grouped(conv(70, 1), 2)),
                              SPEC(image(5, 9, 15), 2, activated(dense(33), NN_TANH))};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(specs) * runtime_count; i++) {
        const net_spec *spec = &specs[i / runtime_count];
        nn_model *model = varied_model(spec, runtimes[i % runtime_count], false);
        sample data = sample_of(spec, model, (size_t)spec->network.settings.batch, 2);
        data.input[0] = 0x1.01p0F; /* ties, down and up */
        data.input[1] = 0x1.03p0F;
        assert_ok(nn_model_quantize(model, NN_BF16, NULL, &engine_error));
        float *got = infer(model, &data.batch), *weights = tensor_copy(model, 0, NN_VALUES);

        round_to_bf16(weights, nn_tensor_describe(model, 0)->count);
        round_to_bf16(data.input, data.batch.rows * nn_shape_size(spec->network.input));
        nn_tensor_write(model, 0, NN_VALUES, weights);
        assert_int_equal(nn_model_dtype(model), NN_F32);
        float *want = infer(model, &data.batch);
        assert_floats_close(got, want, output_count(model, &data.batch), 1e-5);
        free(got);
        free(want);
        free(weights);
        sample_free(&data);
        nn_model_free(model);
    }
}

static void constant_rows_give_sound_scales_and_an_update_ends_int8(void **state)
{
    const net_spec spec = SPEC(flat(4), 2, activated(dense(5), NN_TANH), dense(3), softmax());
    nn_model *model = model_of(&spec, runtimes[0]);
    sample data = sample_of(&spec, model, 2, 1);
    spans found = calibrated(model, &(nn_batch){.rows = 1, .input = (float[4]){0}});

    (void)state;
    assert_ok(nn_model_quantize(model, NN_INT8, found.of, &engine_error));
    free(infer(model, &data.batch));
    assert_runs_in(model, "pointwise", "f32");
    found.of[0] = NN_UNKNOWN_SPAN;
    assert_ok(nn_model_quantize(model, NN_INT8, found.of, &engine_error));
    assert_runs_in(model, "dense", "f32 int8");
    found.of[0] = (nn_span){0, INFINITY};
    assert_status(nn_model_quantize(model, NN_INT8, found.of, &engine_error), NN_INVALID);

    accumulate(model, &data);
    assert_int_equal(nn_model_dtype(model), NN_INT8);
    assert_ok(nn_update(model, NULL, &engine_error));
    assert_runs_in(model, "dense", "f32 f32");
    sample_free(&data);
    nn_model_free(model);
}

/* Files store spans under these. */
static void spans_keep_their_names(void **state)
{
    const net_spec spec = SPEC(image(2, 4, 4), 1, block(conv(2, 1)),
                               activated(residual(LAYERS(conv(2, 1)), NO_LAYERS), NN_RELU));
    static const char *const names[] = {"input", "0#0", "0#1", "0", "1.layers.0", "1#0", "1"};
    nn_model *model = model_of(&spec, runtimes[0]);
    char name[NN_MAX_SPAN_NAME];

    (void)state;
    assert_int_equal(nn_span_count(model), COUNT_OF(names));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        nn_span_name(model, i, name);
        assert_string_equal(name, names[i]);
    }
    nn_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(int8_products_equal_the_integer_reference),
        cmocka_unit_test(int8_equals_it_on_few_channels_under_any_window),
        cmocka_unit_test(int8_depthwise_groups_and_pools_equal_it_too),
        cmocka_unit_test(int8_depthwise_equals_it_for_any_window),
        cmocka_unit_test(int8_winograd_equals_it_too),
        cmocka_unit_test(the_largest_sums_neither_saturate_nor_wrap),
        cmocka_unit_test(shortcuts_and_norms_stay_near_f32_on_every_back_end),
        cmocka_unit_test(bf16_is_f32_on_rounded_inputs_and_weights),
        cmocka_unit_test(constant_rows_give_sound_scales_and_an_update_ends_int8),
        cmocka_unit_test(spans_keep_their_names),
    };
    return cmocka_run_group_tests(tests, runtimes_start, runtimes_stop);
}
