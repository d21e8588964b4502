/* POST S/quantize: what it changes, who may call it, and how the result is kept. */
#include <string.h>

#include "tests/api/calls.h"

static void calibrate(sealnet_session *session, int rows)
{
    assert_field(api_ok(session, "POST /quantize", "{'dtype': 'int8', %s}", api_inputs(rows, 6, 1)), "dtype",
                 "'int8'");
}

static const char *scores(sealnet_session *session)
{
    return api_body(api_ok(session, "POST /predict", "{%s}", api_inputs(8, 6, 2)));
}

#define assert_described(session, path, json) assert_field(api_ok(session, "GET", "{}"), path, json)

static void each_type_runs_and_f32_comes_back_exactly(void **state)
{
    sealnet_session *session = api_tiny("'open'");
    const char *full = scores(session), *weights = api_weights(session);

    (void)state;
    api_ok(session, "POST /quantize", "{'dtype': 'bf16'}");
    assert_string_not_equal(scores(session), full);
    assert_described(session, "privacy.other_training", "false");
    calibrate(session, 8);
    assert_string_not_equal(scores(session), full);
    assert_described(session, "privacy.other_training", "true");
    assert_non_null(strstr(api_body(api_ok(session, "GET /plan", "{}")), "\"int8\""));
    assert_string_equal(api_weights(session), weights);
    api_ok(session, "POST /quantize", "{'dtype': 'f32'}");
    assert_string_equal(scores(session), full);
}

static void calibration_does_not_depend_on_the_batch(void **state)
{
    sealnet_session *pieces = api_tiny("'open'"), *whole = api_tiny("'open'"), *first = api_tiny("'open'");

    (void)state;
    api_ok(whole, "PUT /network", "{'batch': 64}");
    calibrate(pieces, 43);
    calibrate(whole, 43);
    calibrate(first, 8);
    assert_string_equal(scores(pieces), scores(whole));
    assert_string_not_equal(scores(pieces), scores(first));
}

static void changed_weights_return_to_f32(void **state)
{
    sealnet_session *session = api_tiny("'open'");

    (void)state;
    calibrate(session, 8);
    api_ok(session, "POST /step", "{%s}", api_rows(8, 6, 0));
    assert_described(session, "dtype", "'f32'");
    calibrate(session, 8);
    api_ok(session, "PUT /weights", "{'1.bias': [0, 0, 0, 0, 0, 0, 1]}");
    assert_described(session, "dtype", "'f32'");
    calibrate(session, 8);
    api_ok(session, "PUT /layers", "{'from': 1, 'layers': [{'type': 'dense', 'outputs': 2}]}");
    assert_described(session, "dtype", "'f32'");
}

static void a_refusal_changes_nothing_and_costs_no_rows(void **state)
{
    sealnet_session *session = api_tiny("{'profile': 'open', 'max_rows': 50}");

    (void)state;
    calibrate(session, 20);
    const char *before = scores(session);
    api_refused(session, 400, "dtype", "POST /quantize", "{}");
    api_refused(session, 400, "dtype", "POST /quantize", "{'dtype': 'int4'}");
    api_refused(session, 400, "input", "POST /quantize", "{'dtype': 'int8'}");
    api_refused(session, 400, "input", "POST /quantize", "{'dtype': 'int8', 'input': []}");
    api_refused(session, 400, "input", "POST /quantize", "{'dtype': 'int8', 'input': [[1, 2]]}");
    api_refused(session, 400, "input", "POST /quantize", "{'dtype': 'bf16', %s}", api_inputs(1, 6, 0));
    api_refused(session, 403, NULL, "POST /quantize", "{'dtype': 'int8', %s}", api_inputs(23, 6, 0));
    assert_described(session, "rows_left", "22");
    assert_string_equal(scores(session), before);
}

static void rows_that_overflow_or_never_vary_give_no_nan(void **state)
{
    sealnet_session *session = api_session(
        "{'policy': {'profile': 'open', 'max_rows': 9}, 'network': {'input': [2]}, 'layers': [{'type': "
        "'dense', 'outputs': 1}]}");

    (void)state;
    api_ok(session, "PUT /weights", "{'0.weight': [[2, 2]], '0.bias': [0]}");
    api_refused(session, 422, NULL, "POST /quantize", "{'dtype': 'int8', 'input': [[3e38, 3e38]]}");
    assert_described(session, "dtype", "'f32'");
    assert_described(session, "state", "'ready'");
    assert_described(session, "rows_left", "8");
    api_ok(session, "POST /quantize", "{'dtype': 'int8', 'input': [[0, 0]]}");
    size_t count = 0;
    const float *values =
        sealnet_reply_floats(api_ok(session, "POST /predict", "{'input': [[0, 0]]}"), "scores", &count);
    assert_true(count == 1 && values[0] == 0);
}

static void a_model_that_cannot_train_keeps_its_type_but_takes_no_calibration(void **state)
{
    sealnet_session *source = api_tiny("'open'");

    (void)state;
    calibrate(source, 8);
    sealnet_session *locked = api_copy(api_session("{'policy': 'infer'}"), source);
    api_refused(locked, 403, "dtype", "POST /quantize", "{'dtype': 'int8', %s}", api_inputs(8, 6, 0));
    assert_described(locked, "dtype", "'int8'");
    assert_null(strstr(api_body(api_ok(locked, "GET", "{}")), "spans"));
    assert_null(strstr(api_body(api_ok(locked, "GET /plan", "{}")), "spans"));
    api_ok(locked, "POST /quantize", "{'dtype': 'bf16'}");
}

static void the_type_travels_in_files_and_checkpoints(void **state)
{
    sealnet_session *sessions[] = {api_tiny("'open'"), api_tiny("'open'")};

    (void)state;
    calibrate(sessions[0], 20);
    api_ok(sessions[1], "POST /quantize", "{'dtype': 'bf16'}");
    for (size_t i = 0; i < COUNT_OF(sessions); i++) {
        const char *expected = scores(sessions[i]);
        assert_string_equal(scores(api_copy(api_tiny("'open'"), sessions[i])), expected);
        api_ok(sessions[i], "POST /checkpoint", "{}");
        api_restart(true);
        assert_string_equal(scores(sessions[i]), expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        api_test(each_type_runs_and_f32_comes_back_exactly),
        api_test(calibration_does_not_depend_on_the_batch),
        api_test(changed_weights_return_to_f32),
        api_test(a_refusal_changes_nothing_and_costs_no_rows),
        api_test(rows_that_overflow_or_never_vary_give_no_nan),
        api_test(a_model_that_cannot_train_keeps_its_type_but_takes_no_calibration),
        api_test(the_type_travels_in_files_and_checkpoints),
    };

    return cmocka_run_group_tests(tests, api_start, api_stop);
}
