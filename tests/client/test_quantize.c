/* sealnet quantize, and the other commands on the files that it makes. */
#include <stdlib.h>
#include <string.h>

#include "tests/client/shell.h"

/* Conv with batchnorm, a residual block and dense, trained and then calibrated on the sample rows. */
#define FIXTURE "tests/fixtures/model-int8-1.safetensors"
#define QUANTIZE "sealnet quantize" SAMPLE_DATA

static int setup(void **state)
{
    char fixture[PATH_MAX];

    if (!realpath(FIXTURE, fixture) || shell_setup(state) != 0)
        return -1;
    run("cp '%s' fixture; " TRAIN_SAMPLE "--epochs 10 --seed 1 --out model.age", fixture);
    return 0;
}

static void it_reports_and_saves(void **state)
{
    (void)state;
    run(QUANTIZE "--model model.age --out int8.age --json >report\n"
                 "jq -e '.before.dtype == \"f32\" and .after.dtype == \"int8\" and .after.accuracy > 0.9 and"
                 " .before.weight_bytes == 4 * .after.weight_bytes' report\n"
                 "sealnet inspect int8.age --json | jq -e '.dtype == \"int8\"'\n"
                 "sealnet plan --model int8.age --inference | grep ' dense .* int8 '\n"
                 "sealnet evaluate --model int8.age" SAMPLE_DATA
                 "--json | jq -e --slurpfile r report '.loss == $r[0].after.loss'\n" QUANTIZE
                 "--model int8.age --dtype bf16 --out bf16.age | grep '^after  *bf16 .* accuracy'");
    assert_nothing_left_behind();
}

static void bf16_needs_no_data(void **state)
{
    (void)state;
    run("sealnet quantize --model model.age --dtype bf16 --out bf16.age --json |\n"
        "  jq -e '.after == {dtype: \"bf16\", weight_bytes: (.before.weight_bytes / 2)}'\n"
        "sealnet quantize --model bf16.age --dtype f32 --out f32.age | grep '^before  bf16 .* weights$'");
    expect_misuse("sealnet quantize --model model.age --out no.age", "give --data");
    expect_misuse("sealnet quantize --model model.age --dtype bf16 --labels y.idx --out no.age",
                  "--labels goes with --data");
}

static void bad_options_are_refused(void **state)
{
    (void)state;
    expect_misuse(QUANTIZE "--model model.age --dtype int4 --out no.age", "--dtype must be");
    expect_misuse(QUANTIZE "--model model.age --dtype bf16 --rows 5 --out no.age", "--rows");
}

static void the_fixture_runs_in_int8_even_after_sealing(void **state)
{
    (void)state;
    run("sealnet seal --model fixture --policy infer --to $(sealnet info --json | jq -r .recipient) --out "
        "locked.age\n"
        "sealnet inspect locked.age --json >facts; jq -e '.dtype == \"int8\"' facts; test -z \"$(grep spans "
        "facts)\"\n"
        "sealnet plan --model locked.age --inference --json |\n"
        "  jq -e '[.nodes[] | select(.flops > 0) | .dtype] == [\"int8\", \"int8\", \"int8\"]'\n"
        "sealnet evaluate --model locked.age" SAMPLE_DATA "--json | jq -e '.accuracy > 0.9'");
    expect_refusal(QUANTIZE "--model locked.age --out no.age", "train is false");
}

/* Each edit keeps the header's length. */
static void a_damaged_or_newer_quantization_is_refused(void **state)
{
    (void)state;
    run("LC_ALL=C sed 's/int8/int4/' fixture >newer; LC_ALL=C sed 's/1.layers.0\\\\\":/9.layers.0\\\\\":/' "
        "fixture >stray");
    expect_refusal("sealnet plan --model newer", "quantization is invalid, or needs a newer sealnet");
    expect_refusal("sealnet plan --model stray", "quantization is invalid");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_reports_and_saves),
        cmocka_unit_test(bf16_needs_no_data),
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(the_fixture_runs_in_int8_even_after_sealing),
        cmocka_unit_test(a_damaged_or_newer_quantization_is_refused),
    };
    return cmocka_run_group_tests(tests, setup, test_daemon_teardown);
}
