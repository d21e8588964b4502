/* What an earlier build's command line saved, opened by a daemon that is restored from that build's backup.
 */
#include "tests/client/shell.h"

#define TRAINED "root/tests/fixtures/trained-1/"

static int setup(void **state)
{
    shell_setup(state);
    test_daemon_stop(*state);
    run("rm -r state; sealnetd --restore root/tests/fixtures/backup-2");
    test_daemon_restart(*state);
    return 0;
}

static void expect_stored_predictions(const char *model)
{
    run("sealnet predict --json --model " TRAINED "%s.age --data " TRAINED "rows.csv >now.json\n"
        "jq -ne --slurpfile now now.json --slurpfile old " TRAINED "%s.json '"
        "($now | map(.name)) == ($old | map(.name)) and "
        "([$now, $old | map((.scores // .values)[])] | transpose | all(.[0] - .[1] | fabs < 1e-5))'",
        model, model);
}

static void a_split_model_keeps_its_parts_and_class_names(void **state)
{
    (void)state;
    expect_stored_predictions("split");
}

static void a_regression_keeps_its_columns_and_scaling(void **state)
{
    (void)state;
    expect_stored_predictions("regression");
}

static void a_range_keeps_its_place_in_the_darknet_file(void **state)
{
    (void)state;
    run("sealnet sessions save $(sealnet sessions load " TRAINED "split.age) --out again.age\n"
        "age -d -i <(grep -o 'AGE-SECRET-KEY-[0-9A-Z]*' state/keys) -o again again.age\n"
        "tr -d '\\\\' <again | grep -aF '\"darknet\":{\"before\":20,\"after\":6,\"flipped\":[0]}' "
        ">/dev/null");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_split_model_keeps_its_parts_and_class_names),
        cmocka_unit_test(a_regression_keeps_its_columns_and_scaling),
        cmocka_unit_test(a_range_keeps_its_place_in_the_darknet_file),
    };
    return cmocka_run_group_tests(tests, setup, test_daemon_teardown);
}
