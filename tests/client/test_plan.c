/* sealnet plan, and network files with nested layers. */
#include <string.h>

#include "tests/client/shell.h"

static const char residual_network[] =
    "{\"network\": {\"input\": [1, 2, 2], \"batch\": 16},\n"
    " \"layers\": [\n"
    "  {\"type\": \"conv\", \"filters\": 4, \"size\": 1, \"activation\": \"relu\"},\n"
    "  {\"type\": \"residual\",\n"
    "   \"layers\": [{\"type\": \"conv\", \"filters\": 8, \"size\": 1}],\n"
    "   \"shortcut\": [\n"
    "    {\"type\": \"conv\", \"filters\": 8,\n"
    "     \"size\": 1 }]},\n"
    "  {\"type\": \"dense\", \"outputs\": 4}, {\"type\": \"softmax\"}]}\n";

static int setup(void **state)
{
    shell_setup(state);
    write_bytes("res.json", residual_network, strlen(residual_network));
    return 0;
}

static void the_table_has_every_node_and_the_totals(void **state)
{
    (void)state;
    run("sealnet plan --network res.json >table; sealnet plan --network res.json --json >plan\n"
        "test $(wc -l <table) = $(jq '.nodes | length + 2' plan)\n"
        "grep -E '^ +1  0 +conv +[a-z+]*relu +0 +4x2x2 .* yes$' table; grep ' 1.shortcut.0 ' table\n"
        "jq -r '\"total: \\(.nodes | length) nodes, \\([.nodes[].flops] | add | floor) flops a row, "
        "\\(.arena_bytes) bytes of arena, \\(.tensor_bytes) bytes of tensors\"' plan | grep -xFf - table\n"
        "sealnet plan --network res.json --inference --json |\n"
        "  jq -e --slurpfile train plan '.arena_bytes < $train[0].arena_bytes and all(.nodes[]; .backward | "
        "not)'");
    assert_nothing_left_behind();
}

static void the_plan_is_the_same_from_any_source_and_for_any_weights(void **state)
{
    (void)state;
    run("sealnet plan --network res.json >fresh; sealnet train --network res.json" SAMPLE_DATA
        "--out res.age\n"
        "sealnet plan --model res.age | cmp - fresh; id=$(sealnet sessions load res.age)\n"
        "sealnet plan --session $id | cmp - fresh; sealnet sessions delete $id");
    assert_nothing_left_behind();
}

static void the_graph_has_every_edge_and_replaces_no_input(void **state)
{
    (void)state;
    run("sealnet plan --network res.json --dot res.dot --json >plan\n"
        "jq -r '.nodes | to_entries[] | \"  n\\(.value.inputs[]) -> n\\(.key);\"' plan >edges\n"
        "grep -e '->' res.dot | cmp - edges; test $(grep -c label= res.dot) = $(jq '.nodes | length' plan)\n"
        "cp res.dot old.dot; cp res.json old.json");
    expect_refusal("sealnet plan --network res.json --dot res.json", "res.json");
    expect_refusal("sealnet plan --model x.idx --dot res.dot", "x.idx");
    run("cmp res.dot old.dot; cmp res.json old.json");
}

static void a_darknet_cfg_needs_no_weights(void **state)
{
    (void)state;
    run("printf '[net]\\nbatch=4\\ninputs=4\\n[connected]\\noutput=3\\nactivation=linear\\n[softmax]\\n' "
        ">net.cfg\n"
        "sealnet plan --cfg net.cfg | grep -E ' dense .* 3 .* 24  yes$'");
    expect_refusal("sealnet plan --cfg net.cfg --dot net.cfg", "net.cfg");
}

static void only_a_cfg_that_is_saved_warns_of_having_no_owner(void **state)
{
    (void)state;
    run("printf '[net]\\ninputs=2\\n[connected]\\noutput=2\\n[softmax]\\n' >two.cfg\n"
        "printf 'a,b,label\\n1,2,0\\n2,1,1\\n' >two.csv");
    assert_string_equal(run("sealnet plan --cfg two.cfg")->err, "");
    assert_contains(run("sealnet train --cfg two.cfg --data two.csv --no-owner --out two.age")->err,
                    "policy.recipients");
}

static void a_schedule_needs_no_length(void **state)
{
    (void)state;
    const outcome *result = run("sealnet plan --network examples/lenet.json");
    assert_contains(result->out, "total: ");
    assert_string_equal(result->err, "");
}

static void a_model_that_cannot_train_has_only_the_plan_for_inference(void **state)
{
    (void)state;
    run("jq '.policy = {train: false}' res.json >fixed.json; sealnet plan --network fixed.json --inference");
    expect_refusal("sealnet plan --network fixed.json --dot refused", "give --inference");
}

static void an_error_names_the_line_of_a_nested_field(void **state)
{
    (void)state;
    run("sed 's/\"size\": 1 }/\"size\": 0}/' res.json >bad.json");
    expect_refusal("sealnet plan --network bad.json", "bad.json:8: ");
    expect_refusal("sealnet train --network bad.json" SAMPLE_DATA "--out refused",
                   "layers[1].shortcut[0].size");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_has_every_node_and_the_totals),
        cmocka_unit_test(the_plan_is_the_same_from_any_source_and_for_any_weights),
        cmocka_unit_test(the_graph_has_every_edge_and_replaces_no_input),
        cmocka_unit_test(a_darknet_cfg_needs_no_weights),
        cmocka_unit_test(only_a_cfg_that_is_saved_warns_of_having_no_owner),
        cmocka_unit_test(a_schedule_needs_no_length),
        cmocka_unit_test(a_model_that_cannot_train_has_only_the_plan_for_inference),
        cmocka_unit_test(an_error_names_the_line_of_a_nested_field),
    };
    return cmocka_run_group_tests(tests, setup, test_daemon_teardown);
}
