#include <math.h>

#include "tests/proto/expect.h"

static sn_tensor vector(sn_dtype dtype, const void *data, size_t count)
{
    sn_tensor tensor;
    expect_ok(sn_tensor_describe(&tensor, "x", dtype, 1, &count, &last_error));
    tensor.data = data;
    return tensor;
}

static sn_status to_floats(float *out, sn_dtype dtype, const void *data, size_t count)
{
    sn_tensor tensor = vector(dtype, data, count);
    return sn_tensor_to_floats(out, &tensor, &last_error);
}

static sn_status to_label(int32_t *out, sn_dtype dtype, int64_t bits)
{
    sn_tensor tensor = vector(dtype, &bits, 1);
    return sn_tensor_to_labels(out, &tensor, 300, &last_error);
}

static void every_input_type_converts(void **state)
{
    (void)state;
    const float want[] = {1, -0x1p-24F, 49152};
    float got[255];
    expect_ok(to_floats(got, SN_F16, (uint16_t[]){0x3C00, 0x8001, 0x7A00}, 3));
    assert_floats_close(got, want, 3, 0);
    expect_ok(to_floats(got, SN_BF16, (uint16_t[]){0x3F80, 0xB380, 0x4740}, 3));
    assert_floats_close(got, want, 3, 0);
    expect_ok(to_floats(got, SN_F64, (double[]){1, -0x1p-24, 49152}, 3));
    assert_floats_close(got, want, 3, 0);
    uint8_t pixels[255];
    for (int i = 0; i < 255; i++)
        pixels[i] = i + 1;
    expect_ok(to_floats(got, SN_U8, pixels, 255));
    for (int i = 0; i < 255; i++)
        assert_true(got[i] == (float)((i + 1) / 255.0));
    expect_error(to_floats(got, SN_I32, pixels, 1), "wrong_dtype", "x is I32");
}

static void nan_and_infinity_are_found_anywhere(void **state)
{
    (void)state;
    float got[150];
    for (int i = 0; i < 150; i++) {
        float values[150] = {0};
        values[i] = i % 2 ? NAN : -INFINITY;
        expect_error(to_floats(got, SN_F32, values, 150), "not_finite", "index");
    }
    expect_error(to_floats(got, SN_F64, (double[]){0, 1e39}, 2), "not_finite", "index 1");
    expect_error(to_floats(got, SN_F16, (uint16_t[]){0x7C00}, 1), "not_finite", "index 0");
}

static void labels_keep_their_range(void **state)
{
    (void)state;
    int32_t label;
    expect_ok(to_label(&label, SN_U8, 255));
    assert_int_equal(label, 255);
    expect_error(to_label(&label, SN_I8, 255), "label_out_of_range", "x[0]");
    expect_error(to_label(&label, SN_I16, 300), "label_out_of_range", "300");
    expect_error(to_label(&label, SN_I64, INT64_C(1) << 32), "label_out_of_range", "x[0]");
    expect_error(to_label(&label, SN_U64, INT64_MIN), "label_out_of_range", "x[0]");
    expect_error(to_label(&label, SN_F32, 0), "wrong_dtype", "integer");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_input_type_converts),
        cmocka_unit_test(nan_and_infinity_are_found_anywhere),
        cmocka_unit_test(labels_keep_their_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
