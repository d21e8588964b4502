/* Runs the walk-throughs as they are printed, and holds the manual and the built libraries to the header. */
#include <string.h>

#include "tests/client/shell.h"

#ifndef TEST_CC
#define TEST_CC "cc"
#endif

#define STRICT_CC "cc() { command " TEST_CC " -Wall -Wextra -Werror \"$@\"; }\n"
#define DECLARED "grep -v '^ *[/]\\?[*]' client/lib/sealnet.h | grep -o 'sealnet_[a-z_]*(' | tr -d '(' | sort"

static void the_curl_walk_through_prints_what_the_quick_start_says(void **state)
{
    (void)state;
    save_example("walk.sh");
    save_example("walk.out");
    run("bash -eo pipefail walk.sh | diff - walk.out");
    assert_nothing_left_behind();
    const outcome *result =
        expect_exit(1, "source <(sed '/^}$/q' walk.sh); api sessions -d '{\"polcy\": 1}' | jq .id");
    assert_contains(result->err, "polcy");
}

static void the_owners_page_prints_what_it_says(void **state)
{
    (void)state;
    save_example("own.sh");
    save_example("hand.sh");
    save_example("again.sh");
    save_example("hand.out");
    run("source own.sh >/dev/null; source hand.sh >printed; source again.sh >/dev/null; diff printed "
        "hand.out");
    assert_nothing_left_behind();
}

static void the_c_example_prints_what_the_quick_start_says(void **state)
{
    (void)state;
    save_example("xor.c");
    save_example("xor.sh");
    save_example("xor.out");
    run(STRICT_CC "source xor.sh | diff - xor.out");
    assert_contains(run("readelf -d xor")->out, "[libsealnet.so.0]");
    assert_contains(expect_exit(1, "SEALNET_TOKEN=wrong LD_LIBRARY_PATH=build ./xor")->err, "xor: ");

    run(STRICT_CC
        "cc -std=c99 -pedantic xor.c -Iclient/lib build/libsealnet.a -lcurl -ljansson -lsodium -lm -pthread "
        "-o static; ./static | diff - xor.out");
    assert_nothing_left_behind();
}

static void both_libraries_export_the_header_and_nothing_else(void **state)
{
    (void)state;
    run(DECLARED
        " >declared; grep -qx sealnet_step declared\n"
        "names() { nm --defined-only \"$@\" | sed -n 's/^[0-9a-f]* [B-Z] \\([^@]*\\).*/\\1/p' | sort; }\n"
        "names -D build/libsealnet.so | diff - declared; names -g build/libsealnet.a | diff - declared");
}

static void the_manual_names_every_function_and_option(void **state)
{
    (void)state;
    run("for name in $(" DECLARED
        "); do grep -qw $name docs/c-client.md || echo $name; done | diff - /dev/null");
    run("sealnet --help | sed -n 's/^  \\([a-z]*\\( [a-z][a-z]*\\)\\?\\)  .*/\\1/p' >commands; grep -qx "
        "'keys revoke' commands\n"
        "while read -r command; do echo $command; sealnet $command --help | grep -o '^  --[a-z-]*'; done "
        "<commands |\n"
        "while read -r word; do grep -q \"\\`$word\" docs/cli.md || echo $word; done | diff - /dev/null");
}

/* The demo's own network and script, on a sliver of its data: far too little to pass. */
static void the_demo_fails_below_its_bar(void **state)
{
    (void)state;
    const outcome *result =
        expect_exit(1, "mkdir sliver tmp; for set in train t10k; do\n"
                       "  from=/usr/share/datasets/fashion-mnist/t10k; set +o pipefail\n"
                       "  (printf '\\0\\0\\10\\3\\0\\0\\0\\40'; zcat $from-images* | tail -c +9 | head -c "
                       "$((8 + 32 * 784))) >sliver/$set-images-idx3-ubyte.gz\n"
                       "  (printf '\\0\\0\\10\\1\\0\\0\\0\\40'; zcat $from-labels* | tail -c +9 | head -c "
                       "32) >sliver/$set-labels-idx1-ubyte.gz\n"
                       "done; TMPDIR=$PWD/tmp BUILD=build FASHION_MNIST=sliver bash examples/demo.sh");
    assert_contains(result->out, " of 32)\nTraining time: ");
    assert_contains(result->err, "below 90%");
    run("rmdir tmp");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_curl_walk_through_prints_what_the_quick_start_says),
        cmocka_unit_test(the_owners_page_prints_what_it_says),
        cmocka_unit_test(the_c_example_prints_what_the_quick_start_says),
        cmocka_unit_test(both_libraries_export_the_header_and_nothing_else),
        cmocka_unit_test(the_manual_names_every_function_and_option),
        cmocka_unit_test(the_demo_fails_below_its_bar),
    };
    return cmocka_run_group_tests(tests, shell_setup, test_daemon_teardown);
}
