/* sealnet federation, and its page of the manual. The aggregator is the default daemon. */
#include <stdio.h>
#include <string.h>

#include "tests/client/shell.h"

#define MEMBERS " --aggregator hub.json north.json south.json west.json "
#define CONTRIBUTE(site)                                                                                     \
    "sealnet federation contribute --state-dir " site " --accepts accepts.json --data " site                 \
    ".csv --label outcome "
#define AVERAGE "sealnet federation average "

static const char *const site_names[] = {"north", "south", "west"};
static test_daemon *sites[COUNT_OF(site_names)];

/* Fever tells the outcome. North has 160 rows, south 40 and west 20, and only north has seen anyone well. */
static int setup(void **state)
{
    shell_setup(state);
    for (size_t i = 0; i < COUNT_OF(sites); i++) {
        sites[i] = test_daemon_start(NULL);
        run("ln -s %s %s", sites[i]->state_dir, site_names[i]);
    }
    run("ln -s state hub\n"
        "rows() { awk -v n=$1 -v mixed=$2 'BEGIN { print \"pulse,fever,outcome\"; for (i = 0; i < n; i++)\n"
        "  print sin(i) \",\" (mixed && i %% 2 ? \"-1,well\" : \"1,ill\") }'; }\n"
        "rows 160 1 >north.csv; rows 40 0 >south.csv; rows 20 0 >west.csv\n"
        "printf 'pulse,fever\\n0,1\\n0,-1\\n' >patients.csv\n"
        "jq -n '{network: {input: [2], batch: 10, classes: [\"well\", \"ill\"], optimizer: {lr: 0.5},\n"
        "  data: {columns: [\"pulse\", \"fever\"], label: \"outcome\"}},\n"
        "  layers: [{type: \"dense\", outputs: 2}, {type: \"softmax\"}]}' >net.json");
    save_example("federation-setup.sh");
    return 0;
}

static int teardown(void **state)
{
    for (size_t i = 0; i < COUNT_OF(sites); i++)
        test_daemon_free(sites[i]);
    return test_daemon_teardown(state);
}

/* A new lineage in round0.age, to which each site has contributed. */
static int new_round(void **state)
{
    (void)state;
    run("source federation-setup.sh; sealnet federation accepts policy.json --out accepts.json\n"
        "for site in north south west; do " CONTRIBUTE("$site") "--model round0.age --out $site.age; done");
    return 0;
}

static void assert_sites_are_clean(void)
{
    assert_string_equal(run("for site in north south west; do sealnet sessions --state-dir $site; done")->out,
                        "");
}

static void the_page_runs_as_it_is_printed(void **state)
{
    (void)state;
    save_example("federation-rounds.sh");
    save_example("federation-curl.sh");
    save_example("federation-private.sh");
    const outcome *result = run("source federation-setup.sh; source federation-rounds.sh");
    assert_contains(result->out, "round2.age\nill\nwell\n");
    assert_null(strstr(result->err, "warning"));
    assert_nothing_left_behind();
    assert_string_equal(run("source federation-curl.sh; sealnet sessions delete ${hub#/} >/dev/null")->out,
                        "{\"round\":3,\"sites\":3}\n");

    run("source federation-private.sh\n"
        "for site in south west; do " CONTRIBUTE(
            "$site") "--model round3.age --out $site.age; done\n" AVERAGE
                     "--model round3.age north.age south.age west.age --out round4.age\n"
                     "sealnet inspect round4.age --json | jq -e --slurpfile north north.json '.round == 4 "
                     "and\n"
                     "  .privacy.other_training and [.privacy.jobs[].stated_by] == [$north[0].signer]'");
    assert_sites_are_clean();
}

static void the_policy_lists_each_member_and_keeps_its_options(void **state)
{
    (void)state;
    const outcome *result = run(
        "sealnet federation policy" MEMBERS "--min-sites 2 --no-owner --out two.json --policy "
        "'{\"profile\": \"open\", \"federation\": {\"proximal\": 0.01}}'\n"
        "jq -se '.[4] as $p | [.[:4][].recipient] == $p.recipients and $p.plain_weights and $p.federation "
        "==\n"
        "  {aggregator: .[0].recipient, sites: [.[1:4][].signer], min_sites: 2, proximal: 0.01}' "
        "hub.json north.json south.json west.json two.json\n"
        "jq -e --arg me $(sealnet whoami --json | jq -r .recipient) '.recipients | index($me)' policy.json");
    assert_contains(result->err, "every site can read each round's weights");
    assert_contains(result->err, "may work out another's update");

    static const char *const cases[][2] = {
        {MEMBERS "./north.json", "north.json and ./north.json name the same daemon"},
        {MEMBERS "net.json", "net.json must hold a daemon's recipient and signer"},
        {MEMBERS "--policy infer", "forbids training"},
        {MEMBERS "--policy '{\"federation\": {\"proximal\": -1}}'", "policy.federation.proximal"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char command[256];
        snprintf(command, sizeof command, "sealnet federation policy --out refused %s", cases[i][0]);
        expect_refusal(command, cases[i][1]);
    }
    expect_refusal("echo '{\"recipients\": 1}' >odd.json; sealnet federation policy --out refused " MEMBERS
                   "--policy odd.json",
                   "recipients are a list");
    expect_refusal("sealnet federation policy" MEMBERS "--out west.json", "one of the inputs");
    expect_refusal("echo {} >none.json; sealnet federation accepts none.json --out refused", "no federation");
    expect_refusal("sealnet federation start --network net.json --policy open --out refused",
                   "no federation");
    expect_exit(2, "sealnet federation policy --aggregator hub.json --out refused");
}

/* Each of these models would hand the site's update to someone else. */
static void a_site_trains_only_what_it_accepts(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"--aggregator south.json north.json south.json west.json", "accepts.aggregator"},
        {MEMBERS "--owner thief.key", "accepts.recipients"},
        {MEMBERS "hub.json", "accepts.sites"},
        {MEMBERS "--min-sites 1", "accepts.min_sites"},
        {MEMBERS "--policy open", "accepts.plain_weights"},
    };
    run("sealnet keygen --out thief.key");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        run("sealnet federation policy %s --out other.json\n"
            "sealnet federation start --network net.json --policy other.json --out other.age",
            cases[i][0]);
        expect_refusal(CONTRIBUTE("north") "--model other.age --out refused", cases[i][1]);
    }
    expect_refusal("sealnet sessions load other.age --accepts accepts.json", "does not accept");
    expect_refusal(CONTRIBUTE("north") "--model round0.age --signer $(jq -r .signer west.json) --out refused",
                   "signer");
    assert_sites_are_clean();
}

static void a_run_that_could_not_contribute_is_refused_before_it_trains(void **state)
{
    (void)state;
    run("cp north.csv hub.csv; jq 'del(.network.classes)' net.json >nameless.json\n"
        "sealnet federation start --network nameless.json --policy policy.json --out nameless.age");
    expect_refusal(CONTRIBUTE("hub") "--model round0.age --out refused", "federation.sites");
    expect_refusal(CONTRIBUTE("north") "--model nameless.age --out refused", "could number them differently");
    expect_refusal(CONTRIBUTE("north") "--model round0.age --out round0.age", "one of the inputs");
    expect_refusal(CONTRIBUTE("north") "--model round0.age --out accepts.json", "one of the inputs");
    assert_sites_are_clean();
}

static void a_sites_columns_are_found_by_name_or_refused(void **state)
{
    (void)state;
#define AT_SITES "sealnet federation contribute --accepts accepts.json --label outcome "
    run("awk -F, -v OFS=, '{ print $3, $2, $1 }' north.csv >turned.csv\n"
        "for site in north south west; do\n"
        "  " AT_SITES "--state-dir $site --model round0.age --data turned.csv --out $site.age; done\n" AVERAGE
        "--model round0.age north.age south.age west.age --out next.age\n"
        "sealnet evaluate --model next.age --data north.csv --json | jq -e '.accuracy == 1'\n"
        "jq 'del(.network.data)' net.json >unnamed.json\n"
        "sealnet federation start --network unnamed.json --policy policy.json --out unnamed.age");
#define UNNAMED "--state-dir north --model unnamed.age --out refused "
    expect_refusal(AT_SITES UNNAMED "--data turned.csv", "{\"columns\":[\"fever\",\"pulse\"]}");
    run("sealnet dataset create --state-dir north --data turned.csv --label outcome --classes well,ill >id");
#define ON_DATASET "sealnet federation contribute --accepts accepts.json --dataset $(cat id) "
    expect_refusal(ON_DATASET UNNAMED, "the dataset has its own data.columns");
    expect_refusal("sealnet train --state-dir north --network net.json --dataset $(cat id) --out refused",
                   "the dataset's data.columns: [\"fever\",\"pulse\"]");
    expect_refusal(ON_DATASET "--state-dir north --model next.age --out refused", "cannot be rearranged");
    assert_sites_are_clean();
}

static void a_wrong_file_of_terms_is_named(void **state)
{
    (void)state;
    expect_refusal("sealnet federation accepts accepts.json --out refused",
                   "accepts.json: policy.aggregator");
    expect_refusal("sealnet sessions load round0.age --accepts policy.json", "that is a policy");
    expect_refusal("jq '.sites[1] += \" x\"' accepts.json >pasted.json\n"
                   "sealnet sessions load round0.age --accepts pasted.json",
                   "pasted.json: accepts.sites[1]");
    expect_refusal("jq '.federation.sites[1] += \" x\"' policy.json >pasted.json\n"
                   "sealnet federation start --network net.json --policy pasted.json --out refused",
                   "pasted.json: policy.federation.sites[1]");
    expect_refusal("jq '.signer |= ascii_upcase' north.json >upper.json\n"
                   "sealnet federation policy" MEMBERS "upper.json --out refused",
                   "north.json and upper.json name the same daemon");
}

static void pasted_keys_are_read_like_clean_ones(void **state)
{
    (void)state;
    run("soil() { printf '\\xef\\xbb\\xbf'; jq '(.. | strings | select(test(\"^(age1|sealnetsigner1)\"))) "
        "|=\n"
        "  \"\\ufeff \\t\\(.)\\u00a0 \\r\\n\"' $1 | sed 's/$/\\r/'; }\n"
        "key() { printf '\\xef\\xbb\\xbf %%s \\r' $(jq -r .$1 hub.json); }\n"
        "for name in hub north policy accepts; do soil $name.json >$name.txt; done\n"
        "sealnet federation policy --aggregator hub.txt north.txt south.json west.json --out again.json\n"
        "cmp again.json policy.json\n"
        "sealnet federation accepts policy.txt --out again.json; cmp again.json accepts.json\n"
        "sealnet federation start --network net.json --policy policy.txt --out first.age\n"
        "sealnet federation contribute --state-dir west --model first.age --accepts accepts.txt --signer "
        "\"$(key signer)\" \\\n"
        "  --data west.csv --label outcome --out west.age\n"
        "sealnet verify first.age --signer \"$(key signer)\"\n"
        "sealnet seal --model first.age --to \"$(key recipient)\" --out second.age\n"
        "jq --slurpfile p policy.json '.policy = $p[0]' net.json | soil >net.txt\n"
        "sealnet train --network net.txt --data west.csv --label outcome --out third.age");
    expect_exit(2, "sealnet verify first.age --signer ' '");
}

static void a_contribution_given_as_a_model_is_pointed_to_its_command(void **state)
{
    (void)state;
#define HINT "give it to 'sealnet federation average'"
    expect_refusal(AVERAGE "--model north.age south.age west.age --out refused", HINT);
    expect_refusal(CONTRIBUTE("north") "--model north.age --out refused", HINT);
    expect_refusal("sealnet predict --state-dir south --model north.age --data patients.csv", HINT);
    const outcome *other = expect_exit(
        1,
        "sealnet seal --model round0.age --policy private --to $(jq -r .recipient hub.json) --out other.age\n"
        "sealnet predict --state-dir south --model other.age --data patients.csv");
    assert_contains(other->err, "is not sealed to this daemon");
    assert_null(strstr(other->err, "contribution"));
}

static void a_bad_file_leaves_the_round_open(void **state)
{
    (void)state;
#define FROM_START AVERAGE "--model round0.age north.age south.age "
    expect_refusal(FROM_START "--out refused", "2 of the 3");
    expect_refusal(FROM_START "north.age --out refused", "north.age: that site has contributed");
    expect_refusal("head -c -1 west.age >cut.age; " FROM_START "cut.age --out refused", "cut.age: ");
    expect_refusal(FROM_START "missing.age --out refused", "nothing was averaged");
    expect_refusal(FROM_START "west.age --out west.age", "one of the inputs");
    expect_refusal(FROM_START "west.age --out nowhere/refused", "nowhere");
    run(FROM_START "west.age --out next.age --json | jq -e '. == {round: 1, sites: 3, model: \"next.age\"}'");
    expect_refusal(FROM_START "west.age --out refused", "has averaged");
    expect_refusal(AVERAGE "--model next.age north.age --out refused", "an earlier one");
}

static void a_session_collects_contributions_over_several_runs(void **state)
{
    (void)state;
    run("sealnet sessions load round0.age >id");
    assert_contains(expect_exit(1, AVERAGE "--session $(cat id) north.age south.age")->err, "2 of the 3");
    test_daemon_restart(*state);
    const outcome *result =
        run("export SEALNET_STATE_DIR=west; id=$(sealnet sessions load round0.age --accepts accepts.json)\n"
            "sealnet train --session $id --data west.csv --label outcome\n"
            "sealnet sessions contribute $id --out late.age; sealnet sessions delete $id\n" AVERAGE
            "--state-dir hub --session $(cat id) south.age late.age --json | jq -e '.sites == 3'");
    assert_contains(result->err, "south.age is passed over");
    run("sealnet sessions show $(cat id) --json | jq -e '.federation.round == 1'; sealnet sessions delete "
        "$(cat id)");
}

/* The limit on a file's size stands in for a disk that fills up once the work is done. */
static void work_that_cannot_be_written_stays_on_the_daemon(void **state)
{
    (void)state;
#define NO_ROOM(command) "(trap '' XFSZ; ulimit -f 1; " command ") 2>&1 | tee notes || true\n"
    run(NO_ROOM(CONTRIBUTE(
        "west") "--model round0.age --out west.age") "id=$(sealnet sessions --state-dir west | cut -d' ' "
                                                     "-f1); grep \"sessions contribute $id\" notes\n"
                                                     "sealnet sessions contribute $id --state-dir west --out "
                                                     "west.age; sealnet sessions delete $id --state-dir "
                                                     "west\n" NO_ROOM(
                                                         AVERAGE
                                                         "--model round0.age north.age south.age west.age "
                                                         "--out refused") "id=$(sealnet sessions | cut -d' ' "
                                                                          "-f1); grep \"sessions save $id\" "
                                                                          "notes\n"
                                                                          "sealnet sessions save $id --out "
                                                                          "next.age; sealnet sessions delete "
                                                                          "$id\n"
                                                                          "sealnet inspect next.age --json | "
                                                                          "jq -e '.round == 1'");
    assert_nothing_left_behind();
}

static void only_the_aggregators_key_inspects_a_contribution(void **state)
{
    (void)state;
    expect_refusal("sealnet inspect north.age", "as a contribution is to its aggregator");
    run("sealnet whoami --json >me.json\n"
        "sealnet federation policy --aggregator me.json north.json --out mine.json\n"
        "sealnet federation accepts mine.json --out accepts.json\n"
        "sealnet federation start --network net.json --policy mine.json --out mine.age\n" CONTRIBUTE(
            "north") "--model mine.age --epochs 2 --out north.age --json | jq -se '.[-1].contribution == "
                     "\"north.age\"'\n"
                     "sealnet inspect north.age --json | jq -e --slurpfile north north.json '.kind == "
                     "\"contribution\" and\n"
                     "  .signer == $north[0].signer and .round == 1 and .rows == 320 and .steps == 32 and "
                     ".parameters == 6'");
    expect_refusal("sealnet unseal north.age --out refused", "north.age: ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_page_runs_as_it_is_printed),
        cmocka_unit_test_setup(the_policy_lists_each_member_and_keeps_its_options, new_round),
        cmocka_unit_test_setup(a_site_trains_only_what_it_accepts, new_round),
        cmocka_unit_test_setup(a_run_that_could_not_contribute_is_refused_before_it_trains, new_round),
        cmocka_unit_test_setup(a_sites_columns_are_found_by_name_or_refused, new_round),
        cmocka_unit_test_setup(a_wrong_file_of_terms_is_named, new_round),
        cmocka_unit_test_setup(pasted_keys_are_read_like_clean_ones, new_round),
        cmocka_unit_test_setup(a_contribution_given_as_a_model_is_pointed_to_its_command, new_round),
        cmocka_unit_test_setup(a_bad_file_leaves_the_round_open, new_round),
        cmocka_unit_test_setup(a_session_collects_contributions_over_several_runs, new_round),
        cmocka_unit_test_setup(work_that_cannot_be_written_stays_on_the_daemon, new_round),
        cmocka_unit_test_setup(only_the_aggregators_key_inspects_a_contribution, new_round),
    };
    return cmocka_run_group_tests(tests, setup, teardown);
}
