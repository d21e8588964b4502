/* The manual's short examples, run as they are printed on small stand-ins for the files that they name. */
#include <string.h>

#include "tests/client/pictures.h"
#include "tests/client/shell.h"

#define CALLER "export SEALNET_URL=$(cat state/endpoint) SEALNET_TOKEN=$(cat state/admin.token)\n"
#define DELETE_SESSIONS                                                                                      \
    "for id in $(sealnet sessions | cut -d ' ' -f 1); do sealnet sessions delete $id; done"

static void the_readme_trains_with_curl(void **state)
{
    (void)state;
    save_example("curl.sh");
    run("source curl.sh | jq -se '.[4].step == 5 and .[5].labels == [0, 1] and .[5].scores == null and "
        "(.[6].error | contains(\"plain_weights\"))'; " DELETE_SESSIONS);
}

static void the_quick_start_trains_lenet(void **state)
{
    (void)state;
    save_example("lenet.sh");
    const outcome *result =
        run("mkdir sliver; for set in train t10k; do cp y.idx sliver/$set-labels-idx1-ubyte.gz\n"
            "  (printf '\\0\\0\\10\\3\\0\\0\\0\\144\\0\\0\\0\\34\\0\\0\\0\\34'; head -c 78400 /dev/zero) "
            ">sliver/$set-images-idx3-ubyte.gz\n"
            "done; sed 's/^data=.*/data=sliver/' lenet.sh | bash -e");
    assert_contains(result->out, " of 100)");
    assert_contains(result->out, "sealnetsigner1");
}

static void the_command_line_page_trains_on_a_table_and_draws_a_plan(void **state)
{
    (void)state;
    save_example("table.sh");
    save_example("plan.sh");
    const outcome *result = run(
        "(echo a,b,c,d,species; for i in $(seq 10); do echo $i,1,2,3,low; echo 9$i,2,3,4,high; done) "
        ">iris.csv\n"
        "printf 'a,b,c,d\\n95,2,3,4\\n5,1,2,3\\n' >new.csv; jq 'del(.network.input)' net.json >flat.json\n"
        "sed s/net.json/flat.json/ table.sh | bash -e | tail -n 2");
    assert_string_equal(result->out, "high\nlow\n");
    run("source plan.sh; grep -q maxpool lenet.svg");
}

static void the_networks_page_holds_sound_layers(void **state)
{
    (void)state;
    save_example("network.json");
    save_example("residual.json");
    save_example("gate.json");
    run("sealnet plan --network network.json\n"
        "jq -s '.[0].layers = [.[1]] + .[2] | .[0]' network.json residual.json gate.json >block.json\n"
        "sealnet plan --network block.json --json | jq -e '.nodes[-1].shape == [32, 14, 14]'");
}

static void the_darknet_pages_load_and_split_a_cfg(void **state)
{
    (void)state;
    save_example("cfg.sh");
    save_example("partition.sh");
    run("(printf '[net]\\nbatch=2\\nchannels=1\\nheight=2\\nwidth=2\\nmax_batches=2\\n'\n"
        " for i in $(seq 9); do printf '[connected]\\noutput=4\\nactivation=linear\\n'; done\n"
        " printf '[softmax]\\n[cost]\\n') | tee mnist_lenet.cfg >lenet.cfg\n"
        "(printf '\\0\\0\\0\\0\\2'; head -c $((15 + 9 * 20 * 4)) /dev/zero) >lenet.weights\n" CALLER
        "source cfg.sh | jq -e '.error == null'; " DELETE_SESSIONS);
    write_png("digit.png", (picture){.width = 2, .height = 2, .samples = (uint8_t[4]){0}});
    const outcome *result =
        run("printf 'c%%s\\n' 0 1 2 3 >labels.list; for i in 0 1 2 3; do cp digit.png t_c$i.png; done\n"
            "ls t_c*.png >train.list; printf 'classes=4\\ntrain=train.list\\nlabels=labels.list\\n' "
            ">mnist.dataset\n"
            "source partition.sh; test -s lenet.age.before");
    assert_contains(result->out, "digit.png\tc");
}

static void the_operators_pages_make_a_key_and_a_backup(void **state)
{
    (void)state;
    save_example("key.sh");
    save_example("chain.sh");
    save_example("backup.sh");
    run("STATE=state; source key.sh | jq -e '.token'; sealnet keys list | grep -q lab");
    run("read -r time hash < <(sealnet audit --json | jq -sr '.[0] | .time + \" \" + .hash')\n"
        "test \"$(sed \"s/2030[^ ]*/$time/\" chain.sh | bash)\" = \"$hash  -\"");
    run("mkdir backups; STATE=state NEW_STATE=restored; source backup.sh; cmp state/keys restored/keys");
}

/* On loopback and a free port, where TLS has to be asked for. */
static void the_tls_page_pins_a_daemon(void **state)
{
    (void)state;
    save_example("own-certificate.sh");
    const outcome *result =
        run("mkdir host; cd host; unset SEALNET_STATE_DIR; trap 'kill $!; wait' EXIT\n"
            "source <(sed 's/0.0.0.0:7878/127.0.0.1:0 --tls on/; s|https://HOST:7878|$(cat state/endpoint)|' "
            "../own-certificate.sh); echo $SEALNET_URL");
    assert_contains(result->out, "age1");
    assert_contains(result->out, "https://127.0.0.1:");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_readme_trains_with_curl),
        cmocka_unit_test(the_quick_start_trains_lenet),
        cmocka_unit_test(the_command_line_page_trains_on_a_table_and_draws_a_plan),
        cmocka_unit_test(the_networks_page_holds_sound_layers),
        cmocka_unit_test(the_darknet_pages_load_and_split_a_cfg),
        cmocka_unit_test(the_operators_pages_make_a_key_and_a_backup),
        cmocka_unit_test(the_tls_page_pins_a_daemon),
    };
    return cmocka_run_group_tests(tests, shell_setup, test_daemon_teardown);
}
