/* The .weights file, in and out. */
#include <math.h>
#include <string.h>

#include "tests/darknet/files.h"

/* Its layers have 12, 9, 9 and 14 floats. */
#define MIXED                                                                                                \
    "[net]|inputs=2|[conv]|filters=2|batch_normalize=1|flipped=1|[deconv]|filters=3|[batchnorm]|"            \
    "[conn]|output=2|batch_normalize=1"
enum { FLOATS = 12 + 9 + 9 + 14 };

static void expect_tensor(sealnet_session *session, const char *name, const char *values)
{
    size_t count;
    const float *floats = sealnet_reply_floats(API_CALL(sealnet_get_weights, session), name, &count);
    const char *text = "";

    for (size_t i = 0; i < count; i++)
        text = api_text("%s%s%g", text, i ? " " : "", floats[i]);
    assert_string_equal(text, values);
}

static sealnet_session *load(sealnet_session *session, weights_file file)
{
    API_CALL(sealnet_put_darknet_weights, session, file.bytes, file.size);
    return session;
}

static weights_file current_file(void)
{
    return counting_file(0, 2, 20, FLOATS, 1);
}

static void tensors_stand_in_darknets_order(void **state)
{
    static const char *const tensors[][2] = {
        {"0.bn.bias", "1 2"},
        {"0.bn.weight", "3 4"},
        {"0.bn.running_var", "7 8"},
        {"0.weight", "9 11 10 12"},
        {"1.bias", "13 14 15"},
        {"1.weight", "16 17 18 19 20 21"},
        {"2.weight", "22 23 24"},
        {"2.bias", "0 0 0"},
        {"2.running_var", "28 29 30"},
        {"3.bn.bias", "31 32"},
        {"3.weight", "33 34 35 36 37 38"},
        {"3.bn.running_mean", "41 42"},
    };
    const weights_file file = current_file();
    sealnet_session *session = load(cfg_session(MIXED, ""), file);
    size_t size;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(tensors); i++)
        expect_tensor(session, tensors[i][0], tensors[i][1]);
    sealnet_reply *saved = API_CALL(sealnet_get_darknet_weights, session);
    assert_memory_equal(sealnet_reply_bytes(saved, &size), file.bytes, file.size);
    assert_int_equal(size, file.size);
    assert_string_equal(sealnet_reply_header(saved, "Content-Type"), SEALNET_DARKNET_WEIGHTS);
}

static void older_headers_are_read(void **state)
{
    const int32_t float_bits = 0x3F666666; /* 0.9 */

    (void)state;
    expect_tensor(load(cfg_session(MIXED, ""), counting_file(0, 1, 16, FLOATS, 1)), "3.weight",
                  "33 34 35 36 37 38");
    expect_tensor(load(cfg_session(MIXED, ""), counting_file(float_bits, float_bits, 16, FLOATS, 1)),
                  "3.weight", "33 35 37 34 36 38");
}

static void a_bad_file_changes_nothing(void **state)
{
    sealnet_session *session = cfg_session(MIXED, "");
    const char *before = api_weights(session);
    weights_file file = current_file();

    (void)state;
    for (const size_t *size = (const size_t[]){0, 10, 192, 200, 1}; *size != 1; size++) {
        file.size = *size;
        expect_error(weights_send(session, &file), 400,
                     api_text("has %zu bytes, but the network needs 196", *size));
    }
    file = current_file();
    for (const float *bad = (const float[]){NAN, INFINITY, -1, 0}; *bad != 0; bad++) {
        memcpy(file.bytes + file.size - sizeof *bad, bad, sizeof *bad);
        expect_error(weights_send(session, &file), 400, "3.bn.running_var");
    }
    assert_string_equal(api_weights(session), before);
}

static void a_range_takes_the_whole_file_for_good(void **state)
{
    sealnet_session *first = cfg_session(MIXED, ", 'range': [0, 0]"),
                    *middle = cfg_session(MIXED, ", 'range': [1, 2]");
    const weights_file own = counting_file(0, 2, 20, 18, 1);
    size_t size;

    (void)state;
    api_ok(middle, "PUT /network", "{'batch': 5}");
    api_restart(false);
    expect_error(weights_send(middle, &own), 400, "the whole cfg needs 196");
    load(middle, current_file());
    api_restart(false);
    expect_tensor(middle, "1.weight", "22 23 24");
    expect_tensor(load(api_copy(api_session("{}"), first), current_file()), "0.weight", "9 11 10 12");
    sealnet_reply_bytes(API_CALL(sealnet_get_darknet_weights, middle), &size);
    assert_int_equal(size, own.size);
}

static void the_policy_binds_this_format_too(void **state)
{
    static const char *const accepts[] = {SEALNET_DARKNET_WEIGHTS, SEALNET_DARKNET_WEIGHTS ", */*;q=0.1",
                                          "*/*"};
    const weights_file file = current_file();
    sealnet_session *session = load(api_session("{'policy': 'split', %s}", cfg_field(MIXED)), file);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(accepts); i++)
        expect_error(weights_fetch(session, accepts[i]), 403, "plain_weights");
    api_ok(session, "POST /workspace", "{}");
    expect_error(weights_send(session, &file), 403, "plain_weights");
}

static void what_the_format_cannot_hold_is_refused(void **state)
{
    static const char *const layers[] = {"{'type': 'groupnorm', 'groups': 1}",
                                         "{'type': 'separable', 'filters': 2, 'size': 1}",
                                         "{'type': 'deconv', 'filters': 2, 'size': 1, 'groups': 2}",
                                         "{'type': 'residual', 'layers': [{'type': 'dense', 'outputs': 2}]}"};
    const weights_file file = current_file();
    sealnet_session *session;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        session = api_session(
            "{'policy': 'open', 'network': {'input': [2]}, 'layers': [{'type': 'dropout'}, %s]}", layers[i]);
        expect_error(weights_fetch(session, SEALNET_DARKNET_WEIGHTS), 409, "layer 1");
        expect_error(weights_send(session, &file), 409, "layer 1");
    }
    session = cfg_session(MIXED, "");
    api_ok(session, "PUT /weights", "{'2.bias': [0, 1, 0]}");
    expect_error(weights_fetch(session, SEALNET_DARKNET_WEIGHTS), 409, "layer 2");
    expect_tensor(load(session, file), "2.bias", "0 0 0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        api_test(tensors_stand_in_darknets_order),  api_test(older_headers_are_read),
        api_test(a_bad_file_changes_nothing),       api_test(a_range_takes_the_whole_file_for_good),
        api_test(the_policy_binds_this_format_too), api_test(what_the_format_cannot_hold_is_refused),
    };

    return cmocka_run_group_tests(tests, api_start, api_stop);
}
