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
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(an_open_model_is_exported_and_a_guarded_one_is_not)};

    return cmocka_run_group_tests(tests, shell_setup, test_daemon_teardown);
}
