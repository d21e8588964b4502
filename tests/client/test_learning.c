/* Training on tables: names, scaling, held-out rows, resuming, and what evaluate and predict make of them. */
#include <string.h>

#include "tests/client/shell.h"

#define TRAIN_PETS "sealnet train --network pets.json --data pets.csv --label kind --standardize "
#define TRAIN_PRICES                                                                                         \
    "sealnet train --network line.json --data prices.csv --label price --regression --standardize "
/* describe MODEL FILTER */
#define DESCRIBE                                                                                             \
    HELPERS "describe() { id=$(load $1); api /$id >shown.json; api /$id -X DELETE >/dev/null; jq -e \"$2\" " \
            "shown.json; }\n"

/* 60 pets, told apart by a small spread around a large weight, and 64 prices on a line. */
static int setup(void **state)
{
    shell_setup(state);
    run("kinds=(cat dog '=1+1'); echo weight,kind,age >pets.csv; echo area,price >prices.csv\n"
        "for i in {0..59}; do echo $((5000 + i %% 3 * 20 + i %% 4)),${kinds[i %% 3]},$((i %% 7)); done "
        ">>pets.csv\n"
        "for i in {0..63}; do echo $i,$((200000 + 1000 * i)); done >>prices.csv\n"
        "jq -n '{policy: \"open\", network: {batch: 10, optimizer: {type: \"adam\", lr: 0.1}},\n"
        "  layers: [{type: \"dense\", outputs: 3}, {type: \"softmax\"}]}' >pets.json\n"
        "jq -n '{network: {batch: 16, optimizer: {lr: 0.1, momentum: 0}},\n"
        "  layers: [{type: \"dense\", outputs: 1}, {type: \"cost\", loss: \"sse\"}]}' >line.json");
    return 0;
}

static void names_and_scaling_travel_in_the_model(void **state)
{
    (void)state;
    run(DESCRIBE TRAIN_PETS
        "--epochs 20 --seed 1 --out m.age\n"
        "describe m.age '.network | .input == [2] and (.mean[0] - 5021.5 | fabs) < 1e-6'\n"
        "cut -d, -f1,3 pets.csv >new.csv; tail -n +2 pets.csv | cut -d, -f2 >kinds\n"
        "sealnet predict --model m.age --data new.csv | diff - kinds\n"
        "sealnet predict --model m.age --data pets.csv --json | jq -r .name | diff - kinds");
    assert_string_equal(run("sealnet predict --model m.age --data new.csv --out p.csv; head -n 4 p.csv")->out,
                        "row,class\n0,\"cat\"\n1,\"dog\"\n2,\"'=1+1\"\n");
    run("grep -v cat pets.csv >some.csv; sealnet evaluate --model m.age --data some.csv --json | jq -e "
        "'.correct == 40 and ([.per_class[].name] | sort) == [\"=1+1\", \"dog\"]'");
    assert_nothing_left_behind();
}

/* U+009B starts a control sequence, and U+202E turns text round. */
static void no_name_acts_on_a_terminal(void **state)
{
    (void)state;
    run("sed 's/cat/c\\xc2\\x9b\\xe2\\x80\\xae\\xc3\\xa4t/' pets.csv >odd.csv\n"
        "sealnet train --network pets.json --data odd.csv --label kind --standardize --epochs 20 --seed 1 "
        "--out odd.age\n"
        "sealnet predict --model odd.age --data odd.csv --csv | grep -xF '0,\"c??\xc3\xa4t\"'");
}

static void a_regression_answers_in_the_targets_units(void **state)
{
    (void)state;
    expect_refusal(
        "jq '.layers[0].activation = \"relu\"' line.json >bent.json; sealnet train --network bent.json "
        "--data prices.csv --label price --regression --policy open --out refused",
        "ends in relu");
    expect_refusal(TRAIN_PRICES "--out refused", "--policy '{\"output\": \"scores\"}'");
    run(TRAIN_PRICES "--policy '{\"output\": \"scores\"}' --epochs 20 --out r.age\n"
                     "printf 'area\\n100\\n' >one.csv\n"
                     "sealnet predict --model r.age --data one.csv | jq -e '(. - 300000 | fabs) < 10'\n"
                     "sed 's/^0,200000/0,200800/' prices.csv >off.csv\n"
                     "sealnet evaluate --model r.age --data off.csv --json | jq -e "
                     "'(.rmse - 100 | fabs) < 1 and (.mae - 12.5 | fabs) < 1'");
}

/* Each row's value is its own power of two, so the mean tells which rows were measured. */
static void held_out_rows_are_scored_but_never_measured(void **state)
{
    (void)state;
    run(DESCRIBE
        "(echo x,kind; for i in {0..9}; do echo $((1 << i)),k$((i %% 3)); done) >bits.csv\n"
        "sealnet train --network pets.json --data bits.csv --label kind --standardize --holdout 30%% "
        "--epochs 2 --plot c.svg --out m.age --json | jq -se '.[-1].rows == 14 and "
        "map(select(.event == \"holdout\") | [.epoch, .rows]) == [[1, 3], [2, 3]]'\n"
        "sum=$(describe m.age '.network.mean[0] * 7 | round'); ones=0\n"
        "for i in {0..10}; do ones=$((ones + (sum >> i & 1))); done; test $ones = 7; grep -q '<svg' c.svg");
    expect_refusal(TRAIN_PETS "--holdout 0.001 --out refused", "leaves none to score");
    expect_refusal(TRAIN_PETS "--plot pets.csv --out refused", "pets.csv");
}

static void a_resumed_run_equals_an_unbroken_one(void **state)
{
    (void)state;
    run(HELPERS TRAIN_PETS
        "--seed 3 --holdout 0.25 --epochs 3 --out long.age\n" TRAIN_PETS
        "--seed 3 --holdout 0.25 --out m.age\n"
        "sealnet train --resume m.age --data pets.csv --epochs 3\n"
        "weights m.age >a.json; weights long.age >b.json; test -s a.json; cmp a.json b.json");
    expect_refusal("sealnet train --resume long.age --data pets.csv", "has finished its run, at step 15");
    expect_refusal("sealnet train --resume m.age --data pets.csv --holdout 0.5", "held-out share of 0.25");
    expect_refusal("head -n 31 pets.csv >half.csv; sealnet train --resume m.age --data half.csv",
                   "was trained on 60 rows, but half.csv has 30");
}

static void a_hidden_seed_stays_out_of_the_record(void **state)
{
    (void)state;
    run(DESCRIBE TRAIN_PETS
        "--policy private --seed 987654321 --out m.age\n"
        "describe m.age '.network.data.run.steps == 6 and (tostring | test(\"987654321\") | not)'");
}

static void the_confusion_matrix_spends_each_row_once(void **state)
{
    (void)state;
    run(TRAIN_PETS
        "--policy '{\"max_rows\": 1260}' --epochs 20 --seed 1 --out m.age\n"
        "sed '2s/cat/dog/' pets.csv >wrong.csv\n"
        "sealnet evaluate --model m.age --data wrong.csv --json | jq -e '.correct == 59 and .loss > 0 and "
        "(.confusion | map(select(.true != .predicted) | .rows)) == [1]'");
    expect_refusal("sealnet evaluate --model m.age --data pets.csv", "max_rows leaves 0");
}

static void data_that_does_not_fit_is_refused(void **state)
{
    (void)state;
    expect_refusal("sealnet train --network net.json --data x.idx --out refused", "--labels");
    run(TRAIN_PETS "--out m.age");
    expect_misuse("sealnet train --model m.age --data pets.csv --standardize --out refused",
                  "for a new network");
    expect_refusal("sed 's/dog/emu/' pets.csv >emu.csv; sealnet evaluate --model m.age --data emu.csv",
                   "emu");
}

/* Each run goes on to release the names that it has listed, which the sanitizers watch. */
static void a_stray_label_is_traced_to_the_table(void **state)
{
    (void)state;
#define ON_STRAY " --data stray.csv --label kind --out refused"
#define TRACE "the classes come from stray.csv: [\"=1+1\",\"cat\",\"cta\",\"dog\"]"
    run("sed '2s/cat/cta/' pets.csv >stray.csv; jq '.network.subclasses = 1' pets.json >misspelt.json\n"
        "printf '[net]\\ninputs=2\\nbatch=10\\n[connected]\\noutput=3\\n[softmax]\\n' >pets.cfg");
    expect_refusal("sealnet train --network pets.json" ON_STRAY, TRACE);
    expect_refusal("sealnet train --cfg pets.cfg" ON_STRAY, TRACE);

    const outcome *other = expect_exit(1, "sealnet train --network misspelt.json" ON_STRAY);
    assert_contains(other->err, "subclasses");
    assert_null(strstr(other->err, "come from"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_and_scaling_travel_in_the_model),
        cmocka_unit_test(no_name_acts_on_a_terminal),
        cmocka_unit_test(a_regression_answers_in_the_targets_units),
        cmocka_unit_test(held_out_rows_are_scored_but_never_measured),
        cmocka_unit_test(a_resumed_run_equals_an_unbroken_one),
        cmocka_unit_test(a_hidden_seed_stays_out_of_the_record),
        cmocka_unit_test(the_confusion_matrix_spends_each_row_once),
        cmocka_unit_test(a_stray_label_is_traced_to_the_table),
        cmocka_unit_test(data_that_does_not_fit_is_refused),
    };
    return cmocka_run_group_tests(tests, setup, test_daemon_teardown);
}
