/* What each subcommand does with good input, and how it meets a wrong command line. */
#include <stdlib.h>
#include <string.h>

#include "tests/client/shell.h"

#define WITH_SCHEDULE(schedule) "jq '.network.schedule = " schedule "' net.json >scheduled.json\n"
#define TRAIN_SCHEDULED "sealnet train --network scheduled.json" SAMPLE_DATA

static void a_trained_model_evaluates_and_predicts(void **state)
{
    (void)state;
    const outcome *result = run(TRAIN_SAMPLE "--epochs 5 --seed 1 --out m.age");
    assert_contains(result->out, "trained 35 steps (500 rows)");
    assert_contains(result->err, "epoch 5/5 100%  loss ");
    assert_contains(result->err, " rows/s  0:00 left\n");
    assert_null(strpbrk(result->err, "\r\033"));

    assert_string_equal(run("head -n 1 m.age")->out, "age-encryption.org/v1\n");
    assert_contains(run("sealnet evaluate --model m.age" SAMPLE_DATA)->out,
                    "accuracy 100.00% (100 of 100)  loss ");
    run("sealnet predict --model m.age --data x.idx | cmp - <(for i in {0..99}; do echo $((i %% 4)); done)");
    run("sealnet predict --model m.age --data x.idx --out p.txt | cmp - /dev/null; test $(wc -l <p.txt) = "
        "100");
    assert_nothing_left_behind();
}

static void json_lines_carry_the_same_figures(void **state)
{
    (void)state;
    run(TRAIN_SAMPLE "--epochs 5 --seed 1 --out m.age --json | jq -se '(.[0].event == \"progress\") and "
                     "(.[0].loss > .[-1].loss) and (.[-1] | [.event, .step, .rows, .model] == [\"done\", 35, "
                     "500, \"m.age\"])'");
    run("sealnet evaluate --json --model m.age" SAMPLE_DATA
        "| jq -e '.correct == 100 and .accuracy == 1 and .loss > 0'");
    run("sealnet predict --json --model m.age --data x.idx | jq -se 'length == 100 and "
        "all(.label == .row %% 4 and .scores[.label] == (.scores | max))'");
}

static void output_follows_the_policy(void **state)
{
    (void)state;
    run("jq '.policy = \"strict\"' net.json >strict.json");
    assert_null(strstr(run("sealnet train --network strict.json" SAMPLE_DATA "--out s.age")->err, "  loss "));
    run("sealnet evaluate --json --model s.age" SAMPLE_DATA "| jq -e '.loss == null and .rows == 100'");
    run("sealnet predict --json --model s.age --data x.idx | jq -se 'all(keys == [\"label\", \"row\"])'");
}

static void the_seed_fixes_weights_and_order(void **state)
{
    (void)state;
    run(HELPERS
        "t() { " TRAIN_SAMPLE "--out m.age \"$@\" >/dev/null; weights m.age | cksum; }\n"
        "first=$(t --seed 1); test \"$first\" = \"$(t --seed 1)\"; test \"$first\" != \"$(t --seed 2)\"\n"
        "test \"$first\" != \"$(t --seed 1 --no-shuffle)\"; test \"$(t)\" != \"$(t)\"");
}

/* With no learning, one epoch's losses must add up to the whole data's, whatever the order. */
static void a_shuffled_epoch_takes_each_row_once(void **state)
{
    (void)state;
    run("jq '.network += {batch: 100, optimizer: {lr: 1e-12}}' net.json >still.json\n"
        "seen=$(sealnet train --network still.json" SAMPLE_DATA "--out m.age --json | jq -s '.[-1].loss')\n"
        "sealnet evaluate --json --model m.age" SAMPLE_DATA "| jq -e \"(.loss - $seen | fabs) < 1e-5\"");
}

static void two_runs_equal_one_long_run(void **state)
{
    (void)state;
    run(HELPERS TRAIN_SAMPLE
        "--seed 3 --epochs 2 --out long.age\n" TRAIN_SAMPLE "--seed 3 --out m.age\n"
        "sealnet train --model m.age" SAMPLE_DATA "--seed 3 --out m.age\n"
        "weights m.age >a.json; weights long.age >b.json; test -s a.json; cmp a.json b.json");
}

static void a_schedule_without_steps_gets_the_runs_length(void **state)
{
    (void)state;
    static const char *const types[] = {"cosine", "poly"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        run(HELPERS WITH_SCHEDULE("{type: \"%s\"}") TRAIN_SCHEDULED
            "--epochs 3 --out m.age; id=$(load m.age)\n"
            "sealnet sessions show $id --json | jq -e '.network.schedule.steps == 21 and .step == 21'\n"
            "sealnet sessions delete $id",
            types[i]);
        expect_refusal("sealnet train --model m.age" SAMPLE_DATA "--out refused",
                       "schedule ended at step 21");
    }
    /* The refusal's own commands mend it. */
    run("sealnet train --model m.age" SAMPLE_DATA "--out refused 2>advice || true\n"
        "sed -n \"s/^sealnet:   //; s/RECIPIENT/$(sealnet info --json | jq -r .recipient)/; /^sealnet /p\" "
        "advice | bash -e\n"
        "sealnet train --model fresh.age" SAMPLE_DATA "--out m.age --json | jq -se '.[-1].step == 7'");
    const outcome *result =
        run(WITH_SCHEDULE("{type: \"cosine\", steps: 10}") TRAIN_SCHEDULED "--epochs 3 --out m.age");
    assert_contains(result->err, "the schedule ends at step 10");
    assert_contains(result->out, "trained 10 steps");
}

static void sessions_are_listed_shown_used_and_deleted(void **state)
{
    (void)state;
    const outcome *result =
        run(HELPERS TRAIN_SAMPLE "--out m.age; id=$(load m.age)\n"
                                 "sealnet evaluate --session $id" SAMPLE_DATA "\n"
                                 "test \"$(sealnet sessions | cut -d' ' -f1)\" = $id\n"
                                 "sealnet sessions list --json | grep $id\n"
                                 "sealnet sessions show $id; sealnet sessions delete $id");
    assert_contains(result->out, "state        ready\n");
    assert_contains(result->out, "layers[1]    {");
    assert_contains(result->out, "deleted ");
    expect_refusal("sealnet sessions delete 0123456789abcdef", "sealnet: 0123456789abcdef: ");
    expect_misuse("sealnet sessions show ../info", "must be an id");
}

static void the_daemon_is_found_in_each_way(void **state)
{
    const test_daemon *daemon = *state;
    assert_contains(run("sealnet info")->out, "recipient    age1");
    run("unset SEALNET_STATE_DIR; sealnet info --state-dir state --json | jq -e .version");
    run("unset SEALNET_STATE_DIR; SEALNET_TOKEN=%s sealnet info --url %s/", daemon->token, daemon->url);
    run("SEALNET_URL=wrong SEALNET_TOKEN= sealnet info --state-dir state");
    expect_refusal("SEALNET_TOKEN=wrong sealnet info --state-dir state", "only while it is unset");
    expect_refusal("SEALNET_TOKEN=wrong sealnet info", "set SEALNET_TOKEN");
    expect_refusal("unset SEALNET_STATE_DIR; sealnet info", "no daemon is named");
    expect_refusal("SEALNET_RETRIES=0 sealnet info --state-dir nowhere", "cannot read nowhere/endpoint");
}

static void a_command_waits_for_a_starting_daemon(void **state)
{
    (void)state;
    run("(sleep 0.2; cp -r state/admin.token late.token; mkdir late; mv late.token late/admin.token\n"
        " cp state/endpoint late.url; mv late.url late/endpoint) & sealnet info --state-dir late; wait $!");
}

static void a_closed_pipe_ends_predict_by_sigpipe(void **state)
{
    (void)state;
    const outcome *result =
        run(TRAIN_SAMPLE "--out m.age >/dev/null 2>&1; exec 3> >(true); wait $!\n"
                         "sealnet predict --json --model m.age --data x.idx >&3 || echo $?");
    assert_string_equal(result->out, "141\n");
    assert_string_equal(result->err, "");
    assert_nothing_left_behind();
}

static void a_wrong_command_line_exits_with_2(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "Usage: sealnet COMMAND"},
        {"trian", "no command 'trian'"},
        {"sessions remove x", "no command 'sessions remove'"},
        {"sessions show", "needs its ID"},
        {"info extra", "does not expect 'extra'"},
        {"info --epochs=2", "info has no option --epochs"},
        {"info --json=1", "--json takes no value"},
        {"info --url", "--url needs a value"},
        {"info --url --json", "--url needs a value"},
        {"info --json --json", "given twice"},
        {"train --network a --model b", "exactly one of --network FILE and --model FILE"},
        {"train --network a --data b", "needs --out FILE"},
        {"train --holdout 1", "--holdout must be a share between 0 and 1"},
        {"train --holdout 0,2", "not '0,2'"},
        {"train --partition 4", "such as 4:10, not '4'"},
        {"train --partition 5:4", "not '5:4'"},
        {"train --decimal comma", "--decimal must be"},
        {"train --epochs 0", "--epochs must be a whole number from 1"},
        {"train --epochs 1.5", "not '1.5'"},
        {"train --seed 99999999999999999999", "--seed must be a whole number"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(expect_exit(2, "sealnet %s", cases[i][0])->err, cases[i][1]);
    assert_contains(run("sealnet --help")->out, "sessions delete");
    assert_contains(run("sealnet help predict")->out,
                    "(--model FILE | --session ID | --cfg FILE) --data FILE");
    assert_contains(run("sealnet train -h")->out, "--epochs N");
    assert_string_equal(run("sealnet --version")->out, "sealnet " SN_VERSION "\n");
}

#define TRAIN "train --network a --data b --out c "
#define JOB "train --network a --dataset d --out c "
#define SEAL "seal --model a --to $(sealnet info --json | jq -r .recipient) --out c "
#define PLAN "privacy --rows 9 --batch 1 "
#define CREATE "dataset create --data a "

/* None of these files exists, and that is not what is reported. */
static void a_wrong_value_or_mix_of_options_exits_with_2(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"tokens create --session s --scope all", "--scope must be one of predict, train"},
        {"quantize --session s --dtype int4", "--dtype must be"},
        {"info --url localhost:1", "--url must look like"},
        {"audit --head 7", "--head must be"},
        {"plan --session a/b", "--session must be an id"},
        {"jobs list --dataset ..", "--dataset must be an id"},
        {"jobs show 'a b'", "ID must be an id"},
        {"verify a --signer me", "--signer must be"},
        {"sessions load a --signer me", "--signer must be"},
        {"seal --model a --to me --out c", "--to must be"},
        {SEAL "--optimizer adan", "--optimizer: type must be one of"},
        {SEAL "--schedule '{\"type\": 1}'", "--schedule: type must be one of"},
        {TRAIN "--policy secret", "policy.profile"},
        {TRAIN "--policy '{\"max_rows\": -1}'", "policy.max_rows"},
        {TRAIN "--policy '{'", "not valid JSON"},
        {PLAN "--epsilon 1e-4", "from 0.001 to 1000000"},
        {PLAN "--noise 2e6", "from 0.01 to 1000000"},
        {PLAN "--noise 1 --delta 0.6", "from 1e-30 to 0.5"},
        {JOB "--noise 1 --clip 1e-7", "from 1e-06 to 1000000"},
        {"keys create k --max-rate 1000000001", "--max-rate must be"},
        {"keys create k --max-memory 1048577G", "--max-memory must be"},
        {"keys create k --max-data 1048577G", "--max-data must be"},
        {"keys create ''", "NAME must be"},
        {CREATE "--title $(printf %0201d 0)", "1 to 200 bytes"},
        {CREATE "--classes a,a", "--classes must"},
        {CREATE "--classes '[1'", "not valid JSON"},
        {CREATE "--shape 1,0", "--shape must"},
        {CREATE "--epsilon 1 --readers k:0.0001", "--readers must"},
        {"dataset readers d --readers 'k 1'", "--readers must"},
        {"federation policy a b --aggregator c --min-sites 3 --out d", "--min-sites must be from 1 to 2"},
        {"privacy --rows 9 --batch 10 --noise 1", "more than the 9 rows"},
        {"predict --model a --data b --csv --json", "exclude each other"},
        {"predict --model a --data b --policy open", "--policy goes with --cfg"},
        {"predict --cfg a --data b", "--cfg needs --weights"},
        {"quantize --session s", "give --data"},
        {SEAL "--weights w", "go together"},
        {TRAIN "--owner k --no-owner", "exclude each other"},
        {TRAIN "--epsilon 1", "goes with --dataset"},
        {TRAIN "--partition 1:2", "go with --cfg"},
        {TRAIN "--plot c", "both name"},
        {JOB "--epsilon 1 --noise 1", "exclude each other"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(expect_exit(2, "sealnet %s", cases[i][0])->err, cases[i][1]);
    expect_exit(1, "sealnet " TRAIN "--policy missing.json");
    expect_exit(1, "sealnet jobs show none");
}

static void every_type_of_the_daemons_passes_as_an_option(void **state)
{
    (void)state;
    for (const char *const *name = (const char *const[]){"Optimizer", "Schedule", NULL}; *name; name++) {
        const outcome *result = run("name=%s key=$(sealnet info --json | jq -r .recipient)\n"
                                    "types=$(sealnet openapi | jq -r --arg name $name '.components.schemas "
                                    "as $all | $all[$name].anyOf[]"
                                    " | if has(\"$ref\") then $all[.[\"$ref\"] | split(\"/\")[-1]] else . "
                                    "end | .properties.type.enum[]')\n"
                                    "for type in $types; do sealnet seal --model a --to $key --out c "
                                    "--${name,} $type || echo $?; done | sort -u",
                                    *name);
        assert_string_equal(result->out, "1\n"); /* for the missing model */
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_trained_model_evaluates_and_predicts),
        cmocka_unit_test(json_lines_carry_the_same_figures),
        cmocka_unit_test(output_follows_the_policy),
        cmocka_unit_test(the_seed_fixes_weights_and_order),
        cmocka_unit_test(a_shuffled_epoch_takes_each_row_once),
        cmocka_unit_test(two_runs_equal_one_long_run),
        cmocka_unit_test(a_schedule_without_steps_gets_the_runs_length),
        cmocka_unit_test(sessions_are_listed_shown_used_and_deleted),
        cmocka_unit_test(the_daemon_is_found_in_each_way),
        cmocka_unit_test(a_command_waits_for_a_starting_daemon),
        cmocka_unit_test(a_closed_pipe_ends_predict_by_sigpipe),
        cmocka_unit_test(a_wrong_command_line_exits_with_2),
        cmocka_unit_test(a_wrong_value_or_mix_of_options_exits_with_2),
        cmocka_unit_test(every_type_of_the_daemons_passes_as_an_option),
    };
    return cmocka_run_group_tests(tests, shell_setup, test_daemon_teardown);
}
