#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/float_text.h"
#include "tests/proto/expect.h"

static float random_float(test_rng *rng)
{
    float value;
    do
        rng_bytes(rng, &value, sizeof value);
    while (!isfinite(value));
    return value;
}

static void expect_as_strtof(const char *text)
{
    float got, want = strtof(text, NULL);
    if (sn_float_parse(&got, text, strlen(text)) != strlen(text) || got != want ||
        !signbit(got) != !signbit(want))
        check_fail("%s reads as %a, not %a", text, got, want);
}

static void expect_round_trip(float value)
{
    char text[SN_FLOAT_TEXT_SIZE];
    text[sn_float_format(text, value)] = '\0';
    if (strtof(text, NULL) != value || (float)strtod(text, NULL) != value)
        check_fail("%a is written as %s", value, text);
    expect_as_strtof(text);
}

static void floats_round_trip(void **state)
{
    (void)state;
    test_rng rng = {1};
    for (int i = 0; i < 200000; i++)
        expect_round_trip(random_float(&rng));
    for (int exponent = -149; exponent < 128; exponent++) {
        expect_round_trip(ldexpf(1, exponent));
        expect_round_trip(nextafterf(ldexpf(1, exponent), 0));
    }
}

static void floats_are_written_briefly(void **state)
{
    (void)state;
    const char *cases[] = {"0.0",     "-0.0",   "0.1",     "1.0",           "-2.5",       "100000000.0",
                           "1.0e+09", "0.0001", "1.0e-05", "3.4028235e+38", "0.33333334", "16777216.0"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[SN_FLOAT_TEXT_SIZE];
        text[sn_float_format(text, strtof(cases[i], NULL))] = '\0';
        assert_string_equal(text, cases[i]);
    }
}

static void halfway_points_round_correctly(void **state)
{
    (void)state;
    test_rng rng = {2};
    for (int i = 0; i < 20000; i++) {
        char text[256];
        float value = random_float(&rng);
        double halfway = ((double)value + nextafterf(value, 0)) / 2;
        (void)snprintf(text, sizeof text, "%.*e", rng_int(&rng, 0, 25), halfway);
        expect_as_strtof(text);
        (void)snprintf(text, sizeof text, "%.170f", halfway);
        expect_as_strtof(text);
        text[strlen(text) - 1] = '1';
        expect_as_strtof(text);
    }
}

static void extremes_and_bad_syntax(void **state)
{
    (void)state;
    const char *good[] = {"1e39",
                          "-1E+400",
                          "1e-46",
                          "7.1e-46",
                          "0e999999999999999999999999",
                          "1e-99999999999999999999",
                          "340282356779733661637539395458142568448",
                          "340282356779733661637539395458142568447",
                          "9999999999999999999e-65",
                          "-0"};
    const char *bad[] = {"", "-", "+1", ".5", "1.", "1.e3", "01", "1e", "1e+", "NaN", "Infinity", "-inf"};
    float value;
    for (size_t i = 0; i < COUNT_OF(good); i++)
        expect_as_strtof(good[i]);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(sn_float_parse(&value, bad[i], strlen(bad[i])), 0);
}

static void integers_must_be_whole(void **state)
{
    (void)state;
    const struct {
        const char *text;
        int64_t value;
    } good[] = {{"2", 2},
                {"2.0", 2},
                {"-3e2", -300},
                {"250e-1", 25},
                {"0.0e9", 0},
                {"7.00000000000000000000000", 7},
                {"9223372036854775807", INT64_MAX},
                {"-9223372036854775808", INT64_MIN}};
    const char *bad[] = {
        "2.5", "1e-1", "1e19", "9223372036854775808", "1.00000000000000000000001", "18446744073709551616"};
    int64_t value;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_int_equal(sn_integer_parse(&value, good[i].text, strlen(good[i].text)), strlen(good[i].text));
        assert_int_equal(value, good[i].value);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(sn_integer_parse(&value, bad[i], strlen(bad[i])), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats_round_trip),
        cmocka_unit_test(floats_are_written_briefly),
        cmocka_unit_test(halfway_points_round_correctly),
        cmocka_unit_test(extremes_and_bad_syntax),
        cmocka_unit_test(integers_must_be_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
