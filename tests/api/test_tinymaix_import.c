/* TinyMaix files through PUT S/model. */
#include <math.h>

#include "tests/api/calls.h"
#include "tests/support/tinymaix_sample.h"

enum { H = 3, W = 4, C = 2, CLASSES = 3 };

static sealnet_session *import(enum tmdl_model_type type, const char *policy)
{
    const tm_sample file = tm_sample_file(type);
    sealnet_session *session = api_session("{'policy': '%s'}", policy);

    API_CALL(sealnet_load_model, session, file.bytes, file.size);
    return session;
}

static int pixel(int y, int x, int c)
{
    return (y * 83 + x * x * 47 + c * 131) % 256;
}

static const char *input_field(void)
{
    const char *text = "";

    for (int i = 0; i < C * H * W; i++)
        text = api_text("%s%s%.9g", text, i ? "," : "", pixel(i / W % H, i % W, i / (H * W)) / 255.0);
    return api_text("'input': [[%s]]", text);
}

/* ---- The sample network, in the file's own order of values ---- */

typedef struct {
    bool int8, skips_add;
} variant;

static double input_at(variant v, int y, int x, int c)
{
    if (y >= H || x < 0 || x >= W)
        return 0;
    return v.int8 ? (pixel(y, x, c) - 108) / 128.0 : pixel(y, x, c) / 255.0;
}

static double sum_at(variant v, int y, int x, int o)
{
    double sum = tm_bias((size_t)o);

    for (int i = 0; i < 12; i++)
        sum += tm_weight((size_t)o * 12 + (size_t)i) * input_at(v, y + i / 3 % 2, x - 1 + i % 3, i / 6);
    return fmin(fmax(sum / TM_UNIT, 0), 6) + (v.skips_add ? 0 : input_at(v, y, x, o));
}

static double depthwise_at(variant v, int y, int x, int o)
{
    double sum = tm_bias((size_t)o);

    for (int i = 0; i < 4; i++)
        sum += tm_weight((size_t)o * 4 + (size_t)i) * sum_at(v, y + i / 2, 2 * x + i % 2, o / 2);
    return fmax(sum / TM_UNIT, 0);
}

static void expect_reference_scores(sealnet_session *session, variant v)
{
    double powers[CLASSES], total = 0;
    size_t count;
    const float *scores =
        sealnet_reply_floats(api_ok(session, "POST /predict", "{%s}", input_field()), "scores", &count);

    for (size_t o = 0; o < CLASSES; o++) {
        double sum = tm_bias(o);
        for (int i = 0; i < 16; i++)
            sum += tm_weight(o * 16 + (size_t)i) * depthwise_at(v, i / 8, i / 4 % 2, i % 4);
        total += powers[o] = exp(sum / TM_UNIT);
    }
    assert_int_equal(count, CLASSES);
    for (size_t o = 0; o < CLASSES; o++)
        assert_true(fabs(scores[o] - powers[o] / total) < (v.int8 ? 0.01 : 1e-5));
}

/* ---- Tests ---- */

static void each_type_gives_the_reference_scores(void **state)
{
    static const enum tmdl_model_type types[] = {TMDL_FP32, TMDL_FP16, TMDL_INT8};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        sealnet_session *session = import(types[i], "open");
        assert_field(api_ok(session, "GET", " "), "dtype", types[i] == TMDL_INT8 ? "'int8'" : "'f32'");
        expect_reference_scores(session, (variant){.int8 = types[i] == TMDL_INT8});
    }
    assert_string_equal(api_weights(import(TMDL_INT8, "open")), api_weights(import(TMDL_FP32, "open")));
}

static void a_layer_may_read_an_earlier_one(void **state)
{
    tm_sample file = tm_sample_file(TMDL_INT8);
    sealnet_session *session = api_session("{'policy': 'open'}");

    (void)state;
    memcpy(file.bytes + file.starts[TM_DEPTHWISE] + offsetof(tmdl_layer, in_at),
           file.bytes + file.starts[TM_CONV] + offsetof(tmdl_layer, out_at), sizeof(uint32_t));
    API_CALL(sealnet_load_model, session, file.bytes, file.size);
    expect_reference_scores(session, (variant){.int8 = true, .skips_add = true});
}

static void an_import_is_sealed_and_trained_like_any_model(void **state)
{
    sealnet_session *copy = api_copy(api_session("{'policy': 'open'}"), import(TMDL_INT8, "open"));
    const char *before = api_weights(copy);

    (void)state;
    assert_field(api_ok(copy, "GET", " "), "dtype", "'int8'");
    assert_field(api_ok(copy, "GET", " "), "privacy.other_training", "true");
    expect_reference_scores(copy, (variant){.int8 = true});
    api_ok(copy, "POST /step", "{%s, 'labels': [1]}", input_field());
    assert_string_not_equal(api_weights(copy), before);
    assert_field(api_ok(copy, "GET", " "), "dtype", "'f32'");
    api_refused(import(TMDL_FP32, "private"), 403, NULL, "GET /weights", " ");
}

static void expect_refused(sealnet_session *session, const tm_sample *file, const char *words)
{
    assert_int_equal(sealnet_load_model(session, file->bytes, file->size, NULL), 400);
    if (!strstr(sealnet_error_message(api_client()), words))
        check_fail("\"%s\" is not in: %s", words, sealnet_error_message(api_client()));
}

static void a_bad_file_is_named_and_changes_nothing(void **state)
{
    enum { HEADER = -1 };
    static const struct {
        int layer;
        uint32_t offset, size, value;
        const char *words;
    } faults[] = {
        {HEADER, offsetof(tmdl_header, inputs), 2, 256, "big-endian"},
        {HEADER, offsetof(tmdl_header, type), 1, TMDL_FP8_143, "type is fp8"},
        {HEADER, offsetof(tmdl_header, out.c), 2, 4, "layer 5 of the TinyMaix file: its output's shape"},
        {TM_CONV, offsetof(tmdl_layer, out_at), 4, UINT32_MAX, "outside the arena"},
        {TM_CONV, offsetof(tmdl_layer, out_at), 4, 8, "layer 1 of the TinyMaix file: it reads"},
        {TM_CONV, offsetof(tmdl_layer, in_quant.scale), 4, 0x7FC00000, "finite and above 0"},
        {TM_CONV, offsetof(tmdl_conv, stride_h), 1, 0, "stride is 0"},
        {TM_CONV, offsetof(tmdl_conv, pad_top), 1, 1, "give 4 x 4"},
        {TM_CONV, offsetof(tmdl_conv, activation), 2, 4, "activation"},
        {TM_CONV, sizeof(tmdl_conv), 4, 0, "scale of its output 0"},
        {TM_ADD, offsetof(tmdl_layer, type), 2, 7, "type, 7, is unknown"},
        {TM_ADD, offsetof(tmdl_layer, size), 4, 48, "too small"},
        {TM_DEPTHWISE, offsetof(tmdl_conv, depth_multiplier), 4, 0x80000002, "depth multiplier"},
        {TM_DEPTHWISE, offsetof(tmdl_layer, in_quant.zero), 4, 5, "not those that it was written with"},
        {TM_DENSE, offsetof(tmdl_dense, arrays.bias), 4, UINT32_MAX, "biases lie outside"},
        {TM_DENSE, offsetof(tmdl_layer, is_output), 2, 1, "marked as the output"},
    };
    sealnet_session *session = import(TMDL_FP32, "open");
    tm_sample file;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        file = tm_sample_file(TMDL_INT8);
        const size_t start = faults[i].layer == HEADER ? 0 : file.starts[faults[i].layer];
        memcpy(file.bytes + start + faults[i].offset, &faults[i].value, faults[i].size);
        expect_refused(session, &file, faults[i].words);
    }
    file = tm_sample_file(TMDL_FP32);
    file.size++;
    expect_refused(session, &file, "bytes follow it");
    for (file.size -= 2; file.size > 64; file.size -= 61)
        expect_refused(session, &file, "cut short");
    file = tm_sample_file(TMDL_FP32);
    memcpy(file.bytes + file.starts[TM_DENSE] + sizeof(tmdl_dense), &(float){NAN}, sizeof(float));
    expect_refused(session, &file, "layer 4 of the TinyMaix file: a weight or bias is NaN");
    expect_reference_scores(session, (variant){0});
}

/* The file would see one pixel where the engine sees sixteen, and so hold too few weights. */
static void only_a_dense_layer_reads_a_flattened_image_of_one_channel(void **state)
{
    const tmdl_dims image = {3, 4, 4, 1}, flat = {1, 1, 1, 16};
    const tmdl_quant none = {1, 0};
    const tmdl_header header = {{'M', 'A', 'I', 'X'}, TMDL_FP32, 1, 1, 1, 2, 512, 0, image, flat, {0}};
    const tmdl_layer layers[] = {{TMDL_RESHAPE, 0, 48, 0, 0, image, flat, none, none},
                                 {TMDL_GLOBAL_AVERAGE, 1, 48, 0, 256, flat, flat, none, none}};
    tm_sample file = {0};

    (void)state;
    tm_append(&file, &header, sizeof header);
    tm_append(&file, layers, sizeof layers);
    expect_refused(api_session("{}"), &file, "layer 1 of the TinyMaix file: it reads a flattened image");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        api_test(each_type_gives_the_reference_scores),
        api_test(a_layer_may_read_an_earlier_one),
        api_test(an_import_is_sealed_and_trained_like_any_model),
        api_test(a_bad_file_is_named_and_changes_nothing),
        api_test(only_a_dense_layer_reads_a_flattened_image_of_one_channel),
    };

    return cmocka_run_group_tests(tests, api_start, api_stop);
}
