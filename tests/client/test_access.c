/* Sessions that stay, tokens, API keys, rotation and the audit log, through the command line. */
#include <stdio.h>
#include <string.h>

#include "tests/client/peer.h"
#include "tests/client/shell.h"

static int setup(void **state)
{
    shell_setup(state);
    run(TRAIN_SAMPLE "--out m.age");
    return 0;
}

static void a_token_works_until_it_is_revoked(void **state)
{
    (void)state;
    run("sealnet sessions load m.age >id; sealnet tokens create --session $(<id) --scope predict --json "
        ">token\n"
        "SEALNET_TOKEN=$(jq -r .token token) sealnet predict --session $(<id) --data x.idx\n"
        "sealnet tokens --session $(<id) | grep \"^$(jq -r .id token)  scope predict\"");
    expect_exit(1, "SEALNET_TOKEN=$(jq -r .token token) sealnet sessions save $(<id) --out refused");
    run("sealnet tokens revoke $(jq -r .id token) --session $(<id)");
    const outcome *result =
        expect_exit(1, "SEALNET_TOKEN=$(jq -r .token token) sealnet predict --session $(<id) --data x.idx");
    assert_contains(result->err, "set SEALNET_TOKEN");
    run("sealnet sessions delete $(<id)");
    expect_misuse("sealnet keys revoke ../sessions", "must be an id");
}

static void a_train_token_trains_a_session_but_does_not_save_it(void **state)
{
    (void)state;
    run("sealnet sessions load m.age >id\n"
        "sealnet tokens create --session $(<id) --scope train --json | jq -r .token >token");
    const outcome *result =
        expect_exit(1, "SEALNET_TOKEN=$(<token) sealnet train --session $(<id)" SAMPLE_DATA "--out refused");
    assert_contains(result->err, "leave out --out");
    run("SEALNET_TOKEN=$(<token) sealnet train --session $(<id)" SAMPLE_DATA "--seed 1 --json |\n"
        "  jq -se '.[-1] | .step == 14 and .model == null'");
    test_daemon_crash(*state);
    test_daemon_restart(*state);
    run(HELPERS "sealnet train --session $(<id)" SAMPLE_DATA "--seed 1 --out in-place.age\n"
                "sealnet train --model m.age" SAMPLE_DATA "--seed 1 --epochs 2 --out loaded.age\n"
                "weights in-place.age >a; weights loaded.age >b; cmp a b; sealnet sessions delete $(<id)");
    assert_contains(expect_exit(2, "sealnet train --model m.age" SAMPLE_DATA)->err, "needs --out");
    assert_nothing_left_behind();
}

static void a_tenants_token_wins_over_the_state_folders(void **state)
{
    (void)state;
    run("sealnet keys create tenant --json >key");
    expect_exit(1, "SEALNET_TOKEN=$(jq -r .token key) sealnet keys --state-dir state");
    run("SEALNET_TOKEN=$(jq -r .token key) sealnet info --state-dir state; sealnet keys revoke $(jq -r .id "
        "key)");
    expect_refusal("SEALNET_TOKEN=$(jq -r .token key) sealnet info --state-dir state",
                   "only while it is unset");
}

static void a_run_that_max_rows_would_cut_short_spends_none(void **state)
{
    (void)state;
    run("limit() { jq \".policy = {profile: \\\"open\\\", max_rows: $1}\" net.json; }\n"
        "limit 199 >199.json; limit 200 >200.json\n"
        "sealnet train --network 199.json" SAMPLE_DATA "--out 99.age\n"
        "sealnet train --network 200.json" SAMPLE_DATA "--out 100.age");
    static const char *const commands[] = {"sealnet predict --model 99.age --data x.idx",
                                           "sealnet evaluate --model 99.age" SAMPLE_DATA,
                                           "sealnet train --model 99.age" SAMPLE_DATA "--out refused",
                                           "sealnet predict --model 99.age --data x.idx --out refused"};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        expect_refusal(commands[i], "needs 100 rows, but the model's max_rows leaves 99;");
    expect_refusal("sealnet train --network 199.json" SAMPLE_DATA "--epochs 2 --out refused",
                   "needs 200 rows, but the model's max_rows leaves 199;");
    run("sealnet train --model 100.age" SAMPLE_DATA "--out 0.age");
    /* Only the steps before the schedule's end count. */
    run("jq '.network.schedule = {type: \"cosine\", steps: 13}' 199.json >short.json\n"
        "sealnet train --network short.json" SAMPLE_DATA
        "--epochs 9 --out 3.age --json | jq -se '.[-1].rows == 196'");
}

static void whoami_without_a_key_suggests_keygen(void **state)
{
    (void)state;
    expect_refusal("XDG_CONFIG_HOME=$PWD/empty sealnet whoami", "sealnet keygen");
}

static void replaced_layers_survive_a_crash_after_a_checkpoint(void **state)
{
    run("sealnet sessions load m.age >id; echo '[{\"type\": \"dense\", \"outputs\": 3}, {\"type\": "
        "\"softmax\"}]' >head.json\n"
        "sealnet sessions replace $(<id) --from 1 --layers head.json --freeze\n"
        "sealnet sessions checkpoint $(<id) --json | jq -e 'has(\"step\")'");
    test_daemon_crash(*state);
    test_daemon_restart(*state);
    run("sealnet sessions save $(<id) --out new.age; sealnet sessions delete $(<id)\n"
        "sealnet inspect new.age --json | jq -e '.layers[1].outputs == 3 and .layers[0].frozen'");
}

static void a_key_has_its_quota_and_its_name_stays_text(void **state)
{
    (void)state;
    const outcome *result =
        run("name=$(jq -nr '\"\\u00e9\\u001b[2J\\n\\u009b\\u202e\\\"x\"')\n"
            "sealnet keys create \"$name\" --max-sessions 1 --max-memory 64M --max-rate 500 --json >key\n"
            "sealnet keys --json | jq -e --arg name \"$name\" '.keys[0] | .name == $name and .quota == "
            "{sessions: 1, memory: 67108864, rate: 500, datasets: null, dataset_bytes: null}'\n"
            "sealnet keys");
    assert_contains(result->out, "name \xC3\xA9?[2J???\"x  ");
    result = expect_exit(1, "export SEALNET_TOKEN=$(jq -r .token key) SEALNET_RETRIES=0; sealnet sessions "
                            "load m.age; sealnet sessions load m.age");
    assert_contains(result->err, "cannot create a session");
    assert_int_equal(strcspn(result->out, "\n") + 1, strlen(result->out));
    run("sealnet keys revoke $(jq -r .id key); sealnet keys | cmp - /dev/null");
    expect_misuse("sealnet keys create $'\\xff'", "must be UTF-8");
    expect_exit(2, "sealnet keys create big --max-memory 99999999999999G");
}

static void a_rate_limit_only_slows_a_command(void **state)
{
    (void)state;
    run("token=$(sealnet keys create slow --max-rate 6 --json | jq -r .token)\n"
        "SEALNET_TOKEN=$token " TRAIN_SAMPLE "--out slow.age --json | jq -se '.[-1].step == 7'");
}

static void old_files_open_after_a_rotation(void **state)
{
    (void)state;
    run("old=$(sealnet info --json | jq -r .recipient); test $(sealnet rotate --json | jq -r .recipient) != "
        "$old\n"
        "sealnet predict --model m.age --data x.idx");
}

static void the_daemons_log_verifies(void **state)
{
    (void)state;
    run("sealnet audit >log; grep -q '^1 .* daemon  start' log; head=$(tail -n 1 log | sed 's/.* //')\n"
        "sealnet rotate; sealnet audit --head $head --json | jq -se '.[-2].action == \"rotate\" and "
        ".[-1].verified == length - 1'");
    expect_misuse("sealnet audit --head 12", "--head must be");
}

/* Serves the real log of `log.json` in pages of two entries, after `filter` has changed its first four. */
static const outcome *audit_changed(int status, const char *filter, const char *flags)
{
    static char pages[3][4096];
    static peer daemon;
    for (size_t i = 0; i < COUNT_OF(pages); i++)
        snprintf(pages[i], sizeof pages[i], CLOSING_REPLY("200 OK", "", "%.3000s"),
                 run("jq -sc '.[:4] | %s | {entries: .[%zu:%zu], head: (.[-1] | {seq, hash})}' log.json",
                     filter, 2 * i, 2 * i + 2)
                     ->out);
    peer_start(&daemon, (const char *[]){pages[0], pages[1], pages[2], NULL});
    const outcome *result =
        expect_exit(status, "SEALNET_TOKEN=any sealnet audit --url %s %s", daemon.url, flags);
    peer_stop(&daemon);
    if (status == 0)
        assert_contains(daemon.heads, "GET /v1/audit/3 ");
    return result;
}

static void the_first_bad_entry_is_named(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {".[2].actor = \"other\"", "", "entry 3 does not match its hash"},
        {".[1].status = 403", "", "entry 2 does not match its hash"},
        {"del(.[1])", "", "entry 2 is missing"},
        {".[2].target = \"a\\nb\"", "", "entry 3 is malformed"},
        {".[:3]", "--head $(jq -sr '.[3] | \"4:\" + .hash' log.json)",
         "entry 4 is missing: the log ends before"},
        {".", "--head $(jq -sr '.[3] | \"2:\" + .hash' log.json)", "entry 2 is not the one in --head"},
    };
    run("sealnet audit --json >log.json");
    const outcome *result = audit_changed(0, ".", "");
    assert_contains(result->out, "verified 4 entries");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        result = audit_changed(1, cases[i][0], cases[i][1]);
        assert_contains(result->err, cases[i][2]);
        assert_null(strstr(result->out, "verified"));
        assert_int_equal(strstr(result->err, "a restore from a backup") != NULL, *cases[i][1] != '\0');
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_token_works_until_it_is_revoked),
        cmocka_unit_test(a_train_token_trains_a_session_but_does_not_save_it),
        cmocka_unit_test(a_tenants_token_wins_over_the_state_folders),
        cmocka_unit_test(a_run_that_max_rows_would_cut_short_spends_none),
        cmocka_unit_test(whoami_without_a_key_suggests_keygen),
        cmocka_unit_test(replaced_layers_survive_a_crash_after_a_checkpoint),
        cmocka_unit_test(a_key_has_its_quota_and_its_name_stays_text),
        cmocka_unit_test(a_rate_limit_only_slows_a_command),
        cmocka_unit_test(old_files_open_after_a_rotation),
        cmocka_unit_test(the_daemons_log_verifies),
        cmocka_unit_test(the_first_bad_entry_is_named),
    };
    return cmocka_run_group_tests(tests, setup, test_daemon_teardown);
}
