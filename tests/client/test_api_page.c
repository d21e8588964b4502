/* Runs the examples of the pages on the HTTP API, on datasets and on OpenAPI, as they are printed. */
#include "tests/client/shell.h"

static int setup(void **state)
{
    const int status = shell_setup(state);

    save_example("api-call.sh");
    return status;
}

static void the_error_is_the_one_shown(void **state)
{
    (void)state;
    save_example("api-error.sh");
    save_example("api-error.json");
    run("source api-call.sh; source api-error.sh | jq . | diff - <(jq . api-error.json)");
}

static void the_replacement_freezes_the_kept_layers(void **state)
{
    (void)state;
    save_example("api-replace.json");
    const outcome *result =
        run("source api-call.sh\n"
            "S=sessions/$(jq -n '{policy: {replace_from: 4}, network: {input: [2]},"
            " layers: [range(5) | {type: \"dense\", outputs: 2}]}' | api sessions -d @- | jq -r .id)\n"
            "api $S/layers -f -T api-replace.json >/dev/null\n"
            "api $S | jq -c '[.layers[].frozen], .shapes[-1]'; api $S -X DELETE >/dev/null");
    assert_string_equal(result->out, "[true,true,true,true,false,false]\n[3]\n");
}

static void the_split_session_learns_from_the_callers_loss(void **state)
{
    (void)state;
    save_example("api-split.sh");
    assert_string_equal(run("source api-call.sh; source api-split.sh")->out, "100\n");
    assert_nothing_left_behind();
}

static void the_dataset_is_filled_as_its_page_says(void **state)
{
    (void)state;
    save_example("dataset.sh");
    save_example("dataset.out");
    run("source api-call.sh; source dataset.sh | diff - dataset.out");
}

static void the_command_line_prints_the_served_document(void **state)
{
    (void)state;
    save_example("openapi.sh");
    save_example("openapi.out");
    run("source openapi.sh | diff - openapi.out\n"
        "source api-call.sh; api openapi.json | jq . | diff - <(jq . openapi.json)");
    expect_exit(1, "SEALNET_TOKEN=wrong sealnet openapi");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_error_is_the_one_shown),
        cmocka_unit_test(the_replacement_freezes_the_kept_layers),
        cmocka_unit_test(the_split_session_learns_from_the_callers_loss),
        cmocka_unit_test(the_dataset_is_filled_as_its_page_says),
        cmocka_unit_test(the_command_line_prints_the_served_document),
    };
    return cmocka_run_group_tests(tests, setup, test_daemon_teardown);
}
