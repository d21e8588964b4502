/* A darknet network, whole or cut into a sealed range and open sessions. */
#include <string.h>

#include "tests/client/shell.h"

#define FROM_CFG " --cfg net.cfg --weights net.weights "
/* `learn MODEL OPTIONS...` trains on the sample; `agree A B` compares two models' scores. */
#define COMPARE                                                                                              \
    "learn() { sealnet train --weights net.weights --seed 1 --out \"$@\"" SAMPLE_DATA "; }\n"                \
    "scores() { sealnet predict --json --data x.idx \"$@\" | jq -s 'map(.scores[])'; }\n"                    \
    "near() { jq -se 'transpose | length == 400 and all(.[0] - .[1] | fabs < 1e-4)' \"$@\"; }\n"             \
    "agree() { scores --model $1 >a.json; scores --model $2 >b.json; near a.json b.json; }\n"

static const char cfg[] = "[net]\nbatch=20\nsubdivisions=1\nchannels=1\nheight=2\nwidth=2\n"
                          "learning_rate=0.1\nmax_batches=12\n"
                          "[convolutional]\nfilters=2\nsize=1\nactivation=tanh\n"
                          "[connected]\noutput=5\nactivation=tanh\n"
                          "[connected]\noutput=4\nactivation=linear\n"
                          "[softmax]\n[cost]\ntype=sse\n";

static int setup(void **state)
{
    struct {
        int32_t header[5];
        float values[(2 + 2) + (5 + 40) + (4 + 20)];
    } weights = {.header = {0, 2, 0}};
    for (size_t i = 0; i < COUNT_OF(weights.values); i++)
        weights.values[i] = (float)(i * 37 % 23) / 23 - 0.5F;
    shell_setup(state);
    write_bytes("net.cfg", cfg, strlen(cfg));
    write_bytes("net.weights", &weights, sizeof weights);
    run(COMPARE "learn whole.age --cfg net.cfg --policy split --json | jq -se '.[-1].step == 12'\n"
                "scores" FROM_CFG "--policy split >start.json; scores --model whole.age >end.json\n"
                "if near start.json end.json; then exit 1; fi");
    return 0;
}

static void every_partition_equals_the_whole_network(void **state)
{
    (void)state;
    static const char *const ranges[] = {"0:0", "1:1", "1:2", "2:3", "2:4", "0:4"};
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        run(COMPARE "scores" FROM_CFG "--partition %s --policy split >cut.json; near start.json cut.json\n"
                    "learn cut.age --cfg net.cfg --partition %s --policy split; agree whole.age cut.age",
            ranges[i], ranges[i]);
    assert_nothing_left_behind();
}

static void subdivisions_make_the_same_updates(void **state)
{
    (void)state;
    run(COMPARE "sed 's/subdivisions=1/subdivisions = 4 # of 5 rows/' net.cfg >pieces.cfg\n"
                "learn m.age --cfg pieces.cfg --policy split; agree whole.age m.age\n"
                "learn m.age --cfg pieces.cfg --policy split --partition 1:1 --epochs 1\n"
                "sealnet train --resume m.age --seed 1 --epochs 2" SAMPLE_DATA "\n"
                "learn two.age --cfg net.cfg --policy split --epochs 2; agree two.age m.age");
}

static void a_split_model_is_saved_sealed_and_stays_together(void **state)
{
    (void)state;
    run(HELPERS COMPARE
        "for name in a b; do learn $name.age --cfg net.cfg --partition 1:1 --policy split; done\n"
        "test $(head -qn 1 a.age a.age.before a.age.after | grep -c age-encryption) = 3\n"
        "weights a.age.before | jq -e 'keys == [\"0.bias\", \"0.weight\"]'\n"
        "id=$(load a.age); if api /$id/weights; then exit 1; fi; api /$id -X DELETE\n"
        "sealnet evaluate --model a.age" SAMPLE_DATA);
    expect_refusal("cp b.age.after a.age.after; sealnet predict --model a.age --data x.idx",
                   "a.age and a.age.after were not saved together");
    expect_refusal("rm a.age.before; sealnet predict --model a.age --data x.idx",
                   "needs a.age.before beside it");
}

static void the_open_parts_do_not_tell_the_sealed_ranges_seed(void **state)
{
    (void)state;
    run(HELPERS
        "for name in a b; do sealnet train --cfg net.cfg --partition 1:1 --policy split --seed 987654321"
        " --out $name.age" SAMPLE_DATA "; done\n"
        "for part in before after; do\n"
        "  id=$(load a.age.$part); api /$id >shown.json; api /$id -X DELETE\n"
        "  jq -e '.network.seed and (tostring | test(\"987654321\") | not)' shown.json\n"
        "  weights a.age.$part >a.json; weights b.age.$part >b.json; cmp a.json b.json; done");
}

static void a_data_file_gives_each_command_its_list_and_names(void **state)
{
    (void)state;
    run("mkdir d; for name in 1_ant 2_bee 3_cow 4_doe 5_bee; do\n"
        "  base64 -d "
        "<<<iVBORw0KGgoAAAANSUhEUgAAAAIAAAACCAAAAABX3VL4AAAADklEQVR4nGP4z8DAoAEABSkBKF/LqSsAAAAASUVORK5CYII= "
        ">d/$name.png; done\n"
        "ls d/[1-4]* >train.list; ls d/5* >valid.list; printf '%%s\\n' ant bee cow doe >labels.list\n"
        "printf 'classes = 4\\ntrain = train.list\\nvalid = valid.list\\nlabels = labels.list\\n' >job.data\n"
        "sealnet train" FROM_CFG
        "--data job.data --partition 1:1 --policy split --epochs 1 --out m.age --json | "
        "jq -se '.[-1].rows == 4'\n"
        "sealnet evaluate --model m.age --data job.data --json | jq -e '[.per_class[].name] == [\"bee\"]'\n"
        "for how in '--model m.age --data d/5_bee.png' '" FROM_CFG "--data job.data' '" FROM_CFG
        "--names job.data --data d/5_bee.png'; do\n"
        "  sealnet predict $how | grep -P '5_bee.png\\t(ant|bee|cow|doe)$'; done");
}

static void what_cannot_work_is_refused_with_the_remedy(void **state)
{
    (void)state;
    run("sealnet predict" FROM_CFG "--data x.idx --partition 2:4 --policy infer");
    run("sealnet train" FROM_CFG SAMPLE_DATA "--partition 2:4 --policy '{\"gradients\": true}' --out m.age");
    expect_refusal("sealnet predict" FROM_CFG "--data x.idx --partition 1:1", "--policy split");
    expect_refusal("sealnet train" FROM_CFG SAMPLE_DATA "--partition 2:4 --out refused",
                   "\"gradients\": true");
    expect_refusal("sealnet predict" FROM_CFG "--data x.idx --partition 2:9", "net.cfg");
    expect_refusal("sealnet predict" FROM_CFG "--data x.idx --partition 4:4 --policy split", "only the cost");
    expect_misuse("sealnet predict --cfg net.cfg --data x.idx", "needs --weights");
    expect_refusal("sealnet predict --cfg net.cfg --weights y.idx --data x.idx", "y.idx");
    expect_misuse("sealnet predict --model whole.age --partition 1:1 --data x.idx", "go with --cfg");
}

static void every_command_warns_of_a_misspelt_key(void **state)
{
    (void)state;
    run("sed s/activation=linear/activaton=linear/ net.cfg >typo.cfg\n"
        "typo() { sealnet \"$@\" --cfg typo.cfg --weights net.weights 2>said; test $(grep -c activaton said) "
        "= 1; }\n"
        "typo predict --data x.idx; typo evaluate" SAMPLE_DATA "--partition 1:1 --policy split\n"
        "typo train --out typo.age" SAMPLE_DATA);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_partition_equals_the_whole_network),
        cmocka_unit_test(subdivisions_make_the_same_updates),
        cmocka_unit_test(a_split_model_is_saved_sealed_and_stays_together),
        cmocka_unit_test(the_open_parts_do_not_tell_the_sealed_ranges_seed),
        cmocka_unit_test(a_data_file_gives_each_command_its_list_and_names),
        cmocka_unit_test(every_command_warns_of_a_misspelt_key),
        cmocka_unit_test(what_cannot_work_is_refused_with_the_remedy),
    };
    return cmocka_run_group_tests(tests, setup, test_daemon_teardown);
}
