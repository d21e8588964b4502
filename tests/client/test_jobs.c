/* sealnet train --dataset, jobs and privacy, and the statement that verify shows. */
#include <stdlib.h>
#include <string.h>

#include "tests/client/shell.h"

#define NEW_DATASET(options) "sealnet dataset create" SAMPLE_DATA options " >id\n"
#define TRAIN "sealnet train --network net.json --dataset $(cat id) "
#define SHOW_DATASET "sealnet dataset show $(cat id) --json | jq -e "
#define SIGNER "$(sealnet info --json | jq -r .signer)"

/* Starts a run that would last for minutes, and returns once it has made a step. Its status goes to `ended`.
 */
static void start_long_run(const char *options)
{
    run(NEW_DATASET("") "rm -f m.age ended log; touch log\n"
                        "(" TRAIN "--epochs 1000000 --batch 4 %s --json >log 2>notes & echo $! >pid; wait $! "
                        "&& s=0 || s=$?; echo $s >ended) &\n"
                        "timeout 60 bash -c 'until grep -q progress log; do sleep 0.02; done'\n"
                        "sealnet jobs --dataset $(cat id) --json | jq -r '.jobs[0].id' >job",
        options);
}

static void await_status(int status)
{
    run("timeout 60 bash -c 'until test -s ended; do sleep 0.02; done'; cat notes >&2; test $(cat ended) = "
        "%d",
        status);
}

static void the_walk_through_learns_and_states_its_privacy(void **state)
{
    (void)state;
    save_example("private.sh");
    run("awk 'BEGIN { print \"pulse,fever,outcome\"; for (i = 0; i < 2000; i++)\n"
        "  print sin(i) \",\" (i %% 2 ? 1 : -1) \",\" (i %% 2 ? \"ill\" : \"well\") }' >visits.csv\n"
        "printf 'fever,pulse\\n1,0\\n-1,0\\n' >patients.csv");
    const outcome *result = run("source private.sh; echo $dataset >id");
    assert_contains(result->err, "epoch 5/5 100%  epsilon 1.50");
    assert_contains(result->out, " at delta 1e-05, in 50 steps on dataset ");
    assert_contains(result->out, "no other training\nill\nwell\n");
    expect_refusal(
        "SEALNET_TOKEN=$(jq -r .token analyst.json) sealnet train --model visits.age --dataset $(cat id) "
        "--epsilon 1.9 --out refused",
        "nothing was charged");
    run(SHOW_DATASET "'.spent > 1.49 and .spent <= 1.5'");
    result = run("SEALNET_TOKEN=$(jq -r .token analyst.json) sealnet privacy --dataset $(cat id) --batch 200 "
                 "--epsilon 2.5 --json | jq -e '.readers[0] | .epsilon == 2 and .spent > 1.49'");
    assert_contains(result->err, "would pass the cap of 2 on the reader ");
}

static void a_plan_is_what_the_job_is_charged(void **state)
{
    (void)state;
    run(NEW_DATASET(
        "--epsilon 9 --delta 1e-4") "sealnet privacy --dataset $(cat id) --batch 30 --epochs 2 --noise 2 "
                                    "--json >plan\n"
                                    "jq -e '.steps == 7 and .sample_rate == 0.3 and .delta == 1e-4 and "
                                    ".epsilon < .epsilon_rdp and .spent == 0' plan\n"
                                    "sealnet privacy --rows 100 --batch 30 --epochs 2 --delta 1e-4 --epsilon "
                                    "$(jq .epsilon plan) --json |\n"
                                    "  jq -e '.noise - 2 | fabs < 0.02'\n"
                                    "jq '.network.schedule = {type: \"cosine\"}' net.json >cosine.json\n"
                                    "sealnet train --network cosine.json --dataset $(cat id) --batch 30 "
                                    "--epochs 2 --noise 2 --out m.age --json |\n"
                                    "  jq -se --slurpfile plan plan '.[-1] | .event == \"done\" and .step == "
                                    "7 and .epoch == 2 and .epsilon == $plan[0].epsilon'\n"
                                    "sealnet inspect m.age --json | jq -e '.network.schedule.steps == 7 and "
                                    ".privacy.jobs[0].steps == 7'");
    expect_misuse("sealnet privacy --rows 10 --batch 11 --noise 1", "more than the 10 rows");
    assert_contains(expect_exit(2, "sealnet privacy --rows 10 --batch 1")->err, "--epsilon X and --noise X");
}

static void mistakes_cost_nothing(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {TRAIN "--out refused", "give --epsilon or --noise"},
        {TRAIN "--epsilon 1 --out nowhere/refused", "nowhere"},
        {TRAIN "--epsilon 3 --out refused", "nothing was charged"},
        {TRAIN "--epsilon 1 --batch 101 --out refused", "nothing was charged"},
#define TRAIN_CHANGED(change)                                                                                \
    "jq '" change "' net.json >changed.json; sealnet train --network changed.json --dataset $(cat id) "      \
    "--epsilon 1 --out refused"
        {TRAIN_CHANGED(".network.input = [5]"), "the network takes [5]"},
        {TRAIN_CHANGED(".layers[0].batchnorm = true"), "batchnorm"},
        {TRAIN_CHANGED(".network.classes = [\"b\", \"a\", \"c\", \"d\"]"),
         "the model's classes: [\"b\",\"a\","},
    };
    run(NEW_DATASET("--epsilon 2 --classes a,b,c,d"));
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(cases[i][0], cases[i][1]);
    expect_misuse(TRAIN "--clip 1 --out refused", "--clip goes with --epsilon");
    expect_misuse(TRAIN "--epsilon 1 --holdout 0.1 --out refused", "--holdout goes with --data");
    run(SHOW_DATASET "'.spent == 0'");
}

static void plain_jobs_learn_classes_and_numbers(void **state)
{
    (void)state;
    run(NEW_DATASET("") TRAIN
        "--epochs 10 --out m.age --json | jq -se '.[-1] | .step == 70 and .rows == 1000'\n"
        "sealnet evaluate --model m.age" SAMPLE_DATA "--json | jq -e '.accuracy == 1'");
    run("printf '[net]\\nbatch=8\\nsubdivisions=2\\nwidth=2\\nheight=2\\nchannels=1\\nmax_batches=5\\n"
        "[connected]\\noutput=4\\nactivation=linear\\n[softmax]\\n' >net.cfg\n"
        "sealnet train --cfg net.cfg --dataset $(cat id) --out cfg.age --json | jq -se '.[-1] | .step == 5 "
        "and .rows == 40'");
    assert_contains(run("sealnet verify m.age")->out, "outside any private job");
    run("awk 'BEGIN { print \"x,price\"; for (i = 0; i < 64; i++) print 100 + i \",\" 5000 + 10 * i }' "
        ">line.csv\n"
        "jq '.network = {optimizer: {lr: 0.1}} | .layers = [{type: \"dense\", outputs: 1}, {type: \"cost\", "
        "loss: \"sse\"}]' net.json >line.json\n"
        "id=$(sealnet dataset create --data line.csv --label price --regression --standardize)\n"
        "sealnet train --network line.json --dataset $id --epochs 200 --out line.age\n"
        "sealnet evaluate --model line.age --data line.csv --json | jq -e '.rmse < 1'\n"
        "for blank in null [] {} 1; do\n"
        "jq --argjson x $blank '.network.data = {columns: $x, target_scaling: $x}' line.json >blank.json\n"
        "sealnet train --network blank.json --dataset $id --out blank.age\n"
        "sealnet inspect blank.age --json | jq -e '.network.data | .columns == [\"x\"] and "
        ".target_scaling.mean[0] > 5000'\n"
        "done");
    assert_nothing_left_behind();
}

static void a_session_is_trained_in_place_and_its_jobs_add_up(void **state)
{
    (void)state;
    run(NEW_DATASET("--epsilon 2") TRAIN
        "--epsilon 0.5 --out m.age; id=$(sealnet sessions load m.age)\n"
        "sealnet train --session $id --dataset $(cat id) --epsilon 1 --json | jq -se '.[-1] | .step == 12 "
        "and .model == null'\n"
        "sealnet sessions save $id --out m.age; sealnet sessions delete $id\n"
        "sealnet verify m.age | grep -E '2 jobs together: at most epsilon 1.(49|5)[0-9]* at delta 2e-05'");
}

static void an_owner_cannot_pass_the_statement_off_as_the_daemons(void **state)
{
    (void)state;
    run(NEW_DATASET("--epsilon 2") TRAIN
        "--epsilon 1 --out m.age; sealnet unseal m.age --out plain\n"
        "sealnet verify plain --signer " SIGNER
        " --json | jq -e '.privacy | (.jobs | length) == 1 and .other_training == false'\n"
        "sealnet train --model m.age" SAMPLE_DATA
        "--out more.age; sealnet verify more.age | grep 'ALSO trained'");
    expect_refusal("LC_ALL=C sed 's/other_training/other_trainin_/' plain >edited; sealnet verify edited",
                   "signature");
    run("LC_ALL=C sed 's/sealnet[.]sign/ignored.sign/g' plain >unsigned\n"
        "sealnet inspect unsigned --json | jq -e '.privacy == null'\n"
        "for source in m.age plain unsigned; do\n"
        "  sealnet seal --model $source --fresh --to $(sealnet info --json | jq -r .recipient) --out "
        "again.age\n"
        "  id=$(sealnet sessions load again.age); sealnet sessions save $id --out washed.age; sealnet "
        "sessions delete $id\n"
        "  sealnet verify washed.age --signer " SIGNER
        " --json | jq -e '.privacy == {jobs: [], other_training: true}'\n"
        "done");
}

static void a_signal_cancels_and_saves_even_after_a_crash(void **state)
{
    start_long_run("--out m.age");
    test_daemon_crash(*state);
    run("timeout 60 bash -c 'until grep -q Waiting notes; do sleep 0.02; done'");
    test_daemon_restart(*state);
    run("timeout 60 bash -c 'until sealnet jobs show $(cat job) --json | jq -e \".step > 0\"; do sleep 0.02; "
        "done'\n"
        "lines=$(wc -l <log); timeout 60 bash -c \"until test \\$(wc -l <log) -gt $lines; do sleep 0.02; "
        "done\"\n"
        "kill $(cat pid)");
    await_status(143);
    run("step=$(sealnet jobs show $(cat job) --json | jq -e 'select(.state == \"cancelled\") | .step')\n"
        "tail -1 log | jq -e \".event == \\\"interrupted\\\" and .step == $step\"\n"
        "sealnet inspect m.age --json | jq -e \".step == $step\"");
    assert_nothing_left_behind();
}

static void a_job_that_another_cancels_is_saved_and_fails(void **state)
{
    (void)state;
    start_long_run("--out m.age");
    run("sealnet jobs cancel $(cat job) | grep cancelled");
    await_status(1);
    run("grep 'was cancelled' notes; sealnet inspect m.age --json | jq -e '.step > 0'");
    assert_nothing_left_behind();
}

static void a_result_that_cannot_be_saved_stays_on_the_daemon(void **state)
{
    (void)state;
    run("mkdir gone");
    start_long_run("--out gone/m.age");
    run("rmdir gone; kill $(cat pid)");
    await_status(143);
    run("id=$(sealnet jobs show $(cat job) --json | jq -r .session); grep \"sessions save $id\" notes\n"
        "sealnet sessions save $id --out m.age; sealnet sessions delete $id\n"
        "sealnet inspect m.age --json | jq -e '.step > 0'");
}

static int setup(void **state)
{
    shell_setup(state);
    return setenv("SEALNET_RETRIES", "0", 1); /* so that only `train` itself can outlast a restart */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_walk_through_learns_and_states_its_privacy),
        cmocka_unit_test(a_plan_is_what_the_job_is_charged),
        cmocka_unit_test(mistakes_cost_nothing),
        cmocka_unit_test(plain_jobs_learn_classes_and_numbers),
        cmocka_unit_test(a_session_is_trained_in_place_and_its_jobs_add_up),
        cmocka_unit_test(an_owner_cannot_pass_the_statement_off_as_the_daemons),
        cmocka_unit_test(a_signal_cancels_and_saves_even_after_a_crash),
        cmocka_unit_test(a_job_that_another_cancels_is_saved_and_fails),
        cmocka_unit_test(a_result_that_cannot_be_saved_stays_on_the_daemon),
    };
    return cmocka_run_group_tests(tests, setup, test_daemon_teardown);
}
