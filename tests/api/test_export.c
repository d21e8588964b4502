/* TinyMaix files out of a session. */
#include <math.h>
#include <string.h>

#include "server/worker/tinymaix/format.h"
#include "tests/api/calls.h"

#define PLAIN "'input': [2, 6, 5], 'batch': 16, 'seed': 1"
#define SHIFTED PLAIN ", 'mean': [0.3, 0.6], 'std': [0.5, 0.25]"
#define CONV "{'type': 'conv', 'filters': 4, 'size': 3, 'padding': 1"
#define HEAD "{'type': 'dense', 'outputs': 6}, {'type': 'softmax'}"

enum { ROWS = 16, ROW_SIZE = 2 * 6 * 5, CLASSES = 6, TYPE_AT = 4, TYPE_INT8 = 0, TYPE_FP32 = 2 };

static const char *pixels(void)
{
    const char *rows = "";
    uint32_t state = 1;

    for (int row = 0; row < ROWS; row++) {
        const char *values = "";
        for (int i = 0; i < ROW_SIZE; i++) {
            state = state * 1664525 + 1013904223;
            values = api_text("%s%s%.6f", values, i ? "," : "", (state >> 24) / 255.0);
        }
        rows = api_text("%s%s[%s]", rows, row ? "," : "", values);
    }
    return api_text("'input': [%s]", rows);
}

static sealnet_session *open_session(const char *network, const char *layers)
{
    return api_session("{'policy': 'open', 'network': {%s}, 'layers': [%s]}", network, layers);
}

/* Returns the session that has imported the file. */
static sealnet_session *expect_round_trip(sealnet_session *session, const char *rows, int type,
                                          double tolerance)
{
    sealnet_session *copy = api_session("{'policy': 'open'}");
    sealnet_reply *file = API_CALL(sealnet_get_tinymaix, session);
    size_t size;

    assert_string_equal(sealnet_reply_header(file, "Content-Type"), SEALNET_TINYMAIX);
    assert_int_equal(((const uint8_t *)sealnet_reply_bytes(file, &size))[TYPE_AT], type);
    assert_int_equal(api_load(copy, file), SEALNET_OK);

    const float *ours = sealnet_reply_floats(api_ok(session, "POST /predict", "{%s}", rows), "scores", NULL);
    const float *theirs = sealnet_reply_floats(api_ok(copy, "POST /predict", "{%s}", rows), "scores", &size);
    assert_int_equal(size, ROWS * CLASSES);
    for (size_t i = 0; i < size; i++)
        if (!(fabsf(ours[i] - theirs[i]) <= tolerance))
            check_fail("score %zu of type %d is %g, not %g", i, type, theirs[i], ours[i]);
    return copy;
}

static void a_file_computes_what_its_session_does(void **state)
{
    static const char *const cases[][2] = {
        {SHIFTED, "{'type': 'dense', 'outputs': 9, 'batchnorm': true, 'activation': 'relu'}, " HEAD},
        {SHIFTED, CONV ", 'batchnorm': true, 'activation': 'relu6'}, {'type': 'avgpool', 'size': 2}, " HEAD},
        {SHIFTED, "{'type': 'separable', 'filters': 3, 'size': [3, 2], 'stride': [1, 2], 'batchnorm': true}, "
                  "{'type': 'dropout'}, {'type': 'batchnorm'}, " HEAD},
        {PLAIN, "{'type': 'conv', 'filters': 4, 'groups': 2, 'size': 1}, {'type': 'batchnorm'}, "
                "{'type': 'activation', 'activation': 'relu'}, "
                "{'type': 'conv', 'filters': 5, 'size': 1, 'padding': 1}, {'type': 'avgpool'}, " HEAD},
        {PLAIN, CONV "}, {'type': 'activation', 'activation': 'relu'}, {'type': 'add', 'from': 0}, " HEAD},
        {PLAIN,
         CONV "}, {'type': 'residual', 'activation': 'relu', 'layers': [" CONV "}, " CONV "}]}, " HEAD},
        {SHIFTED, "{'type': 'residual', 'layers': [" CONV "}], 'shortcut': [" CONV "}]}, " HEAD},
        {PLAIN,
         CONV "}, {'type': 'activation', 'activation': 'relu'}, {'type': 'concat', 'from': [-2]}, " CONV
              "}, {'type': 'add', 'from': 1}, " HEAD},
        {PLAIN,
         HEAD ", {'type': 'dense', 'outputs': 2}, {'type': 'concat', 'from': [1]}, {'type': 'softmax'}"},
        {PLAIN, CONV "}, {'type': 'dense', 'outputs': 6}, {'type': 'concat', 'from': [0]}, "
                     "{'type': 'dense', 'outputs': 6}, {'type': 'add', 'from': 1}, {'type': 'softmax'}"},
        {PLAIN, "{'type': 'dropout'}, {'type': 'dense', 'outputs': 2}, {'type': 'concat', 'from': [0]}, "
                "{'type': 'avgpool'}, {'type': 'add', 'from': 1}, " HEAD},
    };
    const char *rows = pixels();

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sealnet_session *session = open_session(cases[i][0], cases[i][1]);
        for (int step = 0; step < 5; step++) /* so that biases and statistics are not their defaults */
            api_ok(session, "POST /step", "{%s, 'labels': [0,1,2,3,4,5,0,1,2,3,4,5,0,1,2,3]}", rows);
        expect_round_trip(expect_round_trip(session, rows, TYPE_FP32, 1e-4), rows, TYPE_FP32, 1e-4);
        api_ok(session, "POST /quantize", "{'dtype': 'int8', %s}", rows);
        expect_round_trip(expect_round_trip(session, rows, TYPE_INT8, 0.06), rows, TYPE_INT8, 0.06);
    }
}

static void a_final_branch_chooses_the_output(void **state)
{
    (void)state;
    expect_round_trip(open_session(PLAIN, "{'type': 'dense', 'outputs': 6}, {'type': 'dense', 'outputs': 2}, "
                                          "{'type': 'concat', 'from': [0]}"),
                      pixels(), TYPE_FP32, 1e-4);
}

/* TinyMaix's float builds would run it as relu. */
static void an_f32_file_clamps_without_naming_relu6(void **state)
{
    sealnet_session *session = open_session(PLAIN, "{'type': 'dense', 'outputs': 6, 'activation': 'relu6'}");
    size_t size, convs = 0;

    (void)state;
    api_ok(session, "PUT /weights", "{'0.bias': [-20, 0, 3, 5.5, 6, 20]}");
    expect_round_trip(session, pixels(), TYPE_FP32, 1e-4);
    const uint8_t *file = sealnet_reply_bytes(API_CALL(sealnet_get_tinymaix, session), &size);
    for (size_t at = sizeof(tmdl_header); at < size;) {
        tmdl_conv conv;
        memcpy(&conv, file + at, sizeof conv); /* the file ends with one */
        if (conv.layer.type == TMDL_CONV || conv.layer.type == TMDL_DEPTHWISE) {
            assert_int_equal(conv.activation, TMDL_RELU);
            convs++;
        }
        at += conv.layer.size;
    }
    assert_int_equal(convs, 2);
}

/* What the warning asks to raise, or "". */
static const char *limits_to_raise(sealnet_session *session)
{
    const char *warning =
        sealnet_reply_header(API_CALL(sealnet_get_tinymaix, session), SEALNET_WARNING_HEADER);

    return warning ? strstr(warning, "TM_") : "";
}

static void a_warning_names_each_default_limit_that_is_passed(void **state)
{
#define WIDEN(filters) "{'type': 'conv', 'size': 1, 'filters': " #filters "}"
    static const char *const cases[][3] = {
        /* layers, and the warnings in f32 and in int8 */
        {"{'type': 'conv', 'filters': 1, 'size': 5}", "", ""},
        {WIDEN(256) ", " CONV "}", "", ""},
        {WIDEN(1000), "", ""},
        {"{'type': 'dense', 'outputs': 1001}", "", ""},
        {"{'type': 'dense', 'outputs': 1001, 'activation': 'relu'}", "", "TM_MAX_CSIZE to 1001 for layer 0"},
        {WIDEN(2305) ", " WIDEN(1), "", "TM_MAX_CSIZE to 2305 for layer 0"},
        {WIDEN(257) ", " CONV "}", "TM_MAX_KCSIZE to 2313 for layer 1", "TM_MAX_KCSIZE to 2313 for layer 1"},
        {WIDEN(77) ", {'type': 'avgpool', 'size': [6, 5]}",
         "TM_MAX_KSIZE to 30 for layer 1, TM_MAX_KCSIZE to 2310 for layer 1",
         "TM_MAX_KSIZE to 30 for layer 1, TM_MAX_KCSIZE to 2310 for layer 1"},
    };
    const char *rows = pixels();

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sealnet_session *session = open_session(PLAIN, cases[i][0]);
        assert_string_equal(limits_to_raise(session), cases[i][1]);
        api_ok(session, "POST /quantize", "{'dtype': 'int8', %s}", rows);
        assert_string_equal(limits_to_raise(session), cases[i][2]);
    }
}

static void what_the_format_cannot_hold_is_refused_by_layer(void **state)
{
    static const char *const cases[][2] = {
        {"{'type': 'maxpool', 'size': 2}", "layer 1, as the format has no maxpool"},
        {CONV ", 'activation': 'tanh'}", "layer 1, as the format has no tanh"},
        {CONV ", 'dilation': 2}", "no dilation"},
        {CONV ", 'groups': 2}", "no groups"},
        {CONV ", 'binary': true}", "no binary"},
        {CONV ", 'xnor': true}", "no binary"},
        {CONV ", 'stride': 256}", "past 255"},
        {"{'type': 'concat', 'from': [0, 0]}", "several sources"},
        {"{'type': 'softmax'}", "several pixels"},
        {"{'type': 'residual', 'layers': [{'type': 'groupnorm', 'groups': 1}]}", "layer 1.layers.0"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sealnet_session *session = open_session(PLAIN, api_text(CONV "}, %s", cases[i][0]));
        const char *path = api_text("/v1/sessions/%s/weights", sealnet_session_id(session));
        sealnet_reply **reply = api_reply_slot();
        (void)sealnet_call(api_client(), "GET", path, NULL, 0, NULL, SEALNET_TINYMAIX, reply);
        assert_int_equal(sealnet_reply_http_status(*reply), 409);
        assert_field(*reply, "field", "'layers[1]'");
        assert_non_null(strstr(sealnet_reply_string(*reply, "error"), cases[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        api_test(a_file_computes_what_its_session_does),
        api_test(a_final_branch_chooses_the_output),
        api_test(an_f32_file_clamps_without_naming_relu6),
        api_test(a_warning_names_each_default_limit_that_is_passed),
        api_test(what_the_format_cannot_hold_is_refused_by_layer),
    };

    return cmocka_run_group_tests(tests, api_start, api_stop);
}
