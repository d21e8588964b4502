/* sealnet export */
#include <string.h>

#include "tests/client/shell.h"

static void an_open_model_is_exported_and_a_guarded_one_is_not(void **state)
{
    (void)state;
    run("jq '.policy = \"open\"' net.json >open.json\n"
        "sealnet train --network open.json" SAMPLE_DATA "--out open.sealed\n"
        "sealnet export --model open.sealed --out m.tmdl --json >result\n"
        "[[ $(head -c4 m.tmdl) == MAIX && $(jq .bytes result) == $(wc -c <m.tmdl) ]]");
    expect_refusal("sealnet export --model open.sealed --out open.sealed", "open.sealed");
    run("jq 'del(.policy)' net.json >guarded.json\n"
        "sealnet train --network guarded.json" SAMPLE_DATA "--out guarded.sealed");
    expect_refusal("sealnet export --model guarded.sealed --out refused", "plain_weights");
    run("mv guarded.sealed model.age");
    save_example("export.sh");
    run("bash -e export.sh && [[ $(head -c4 model.tmdl) == MAIX ]]");
}

static void a_file_past_the_runtimes_limits_comes_with_a_warning(void **state)
{
    (void)state;
    run("jq '.policy = \"open\" | .layers = [{type: \"conv\", filters: 1, size: 7, padding: 3}] + .layers' "
        "net.json >wide.json\n"
        "sealnet train --network wide.json" SAMPLE_DATA "--out wide.sealed");
    const outcome *result = run("sealnet export --model wide.sealed --out wide.tmdl --json");
    assert_contains(result->err, "TM_MAX_KSIZE to 49 for layer 0");
    assert_contains(result->out, "TM_MAX_KSIZE to 49 for layer 0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_open_model_is_exported_and_a_guarded_one_is_not),
        cmocka_unit_test(a_file_past_the_runtimes_limits_comes_with_a_warning),
    };

    return cmocka_run_group_tests(tests, shell_setup, test_daemon_teardown);
}
