/* sealnet dataset: what goes up, what readers are told, and what an unfinished upload leaves. */
#include <stdlib.h>
#include <string.h>

#include "tests/client/shell.h"

#define CREATE "sealnet dataset create "
#define PETS "--data pets.csv --label pet "

static int setup(void **state)
{
    shell_setup(state);
    run("printf 'age,weight,pet\\n1,30,dog\\n3,4,cat\\n5,2,axolotl\\n' >pets.csv\n"
        /* 3 rows of 3 MiB, so each is a piece */
        "(printf '\\0\\0\\10\\2\\0\\0\\0\\3\\0\\60\\0\\0'; head -c 9M /dev/zero) >wide.idx; seq 3 >wide.txt");
    return 0;
}

static int delete_datasets(void **state)
{
    (void)state;
    run("sealnet dataset list | cut -d' ' -f1 | xargs -rn1 sealnet dataset delete");
    return 0;
}

static void expect_no_dataset(const char *command, const char *message)
{
    expect_refusal(command, message);
    assert_string_equal(run("sealnet dataset")->out, "");
}

static void an_upload_is_closed_listed_and_deleted(void **state)
{
    (void)state;
    run("id=$(" CREATE SAMPLE_DATA "--title 'four pixels'); sealnet dataset show $id --json |\n"
        "jq -e '.rows == 100 and .closed and .shape == [2, 2] and .dtype == \"U8\" and .budget == null'\n"
        "sealnet dataset | grep \"^$id .*four pixels\"; sealnet dataset delete $id; test -z \"$(sealnet "
        "dataset)\"");
    run(CREATE "--data <(gzip <wide.idx) --labels wide.txt --json | jq -e '.rows == 3 and .closed'");
    expect_refusal("sealnet dataset show 0123", "0123: ");
    expect_misuse("sealnet dataset delete ../sessions", "must be an id");
}

static void nothing_found_in_the_rows_is_published_unasked(void **state)
{
    (void)state;
    expect_no_dataset(CREATE PETS "--epsilon 1", "--classes");
    expect_misuse(CREATE PETS "--epsilon 1 --classes dog,cat,axolotl --standardize", "--publish");
    expect_no_dataset(CREATE PETS "--epsilon 1 --classes dog,cat", "pets.csv:4");
    expect_misuse(CREATE PETS "--epsilon 1 --classes dog,dog", "none twice");
    expect_no_dataset(CREATE SAMPLE_DATA "--epsilon 1 --classes a,b", "only classes 0 to 1");
    expect_no_dataset(CREATE SAMPLE_DATA "--shape 5", "the dataset takes [5]");
    expect_misuse(CREATE PETS "--readers abc", "needs a budget");
    expect_misuse(CREATE SAMPLE_DATA "--epsilon 1 --readers abc:0", "--readers must be");
    assert_contains(expect_exit(2, CREATE PETS "--epsilon nan")->err, "from 0.001 to");
    assert_contains(expect_exit(2, CREATE PETS "--epsilon 1 --delta 1")->err, "from 1e-30 to 0.5");
    assert_contains(run(CREATE SAMPLE_DATA "--epsilon 1 --delta 0.01")->err, "published whole");
    assert_null(strstr(run(CREATE SAMPLE_DATA "--epsilon 1 --delta 0.009")->err, "published whole"));

    run(CREATE PETS
        "--epsilon 1 --classes dog,cat,newt,axolotl --json | jq -e '.about == {classes: [\"dog\", "
        "\"cat\", \"newt\", \"axolotl\"], data: {format: 1, columns: [\"age\", \"weight\"], label: "
        "\"pet\"}}'");
    run(CREATE SAMPLE_DATA "--epsilon 1 --json | jq -e '.about == {data: {format: 1}}'");
    run("cut -d, -f1,2 pets.csv | " CREATE
        "--data /dev/stdin --label weight --regression --epsilon 1 --json |\n"
        "jq -e '.about.data.target_scaling == {mean: [0], std: [1]}'");
    const outcome *result = run(CREATE PETS "--epsilon 1 --publish --standardize");
    assert_contains(result->err, "[\"axolotl\", \"cat\", \"dog\"]");
    assert_contains(result->err, "\"mean\": [3.0, 12.0]");
}

static void images_need_a_declared_size(void **state)
{
    (void)state;
    run("mkdir -p photos/{day,night}; for class in day night; do\n"
        "  echo 'digraph { a }' | dot -Tpng -o photos/$class/a.png; done");
    expect_no_dataset(CREATE "--data photos --classes night,day --epsilon 1", "--shape");
    run(CREATE "--data photos --classes night,day --shape 3,8,6 --epsilon 1 --json |\n"
               "jq -e '.rows == 2 and .shape == [3, 8, 6] and .about.classes == [\"night\", \"day\"]'");
}

static void further_files_are_read_as_the_first(void **state)
{
    (void)state;
    run(CREATE PETS "--keep-open >id; printf 'pet,weight,age\\ncat,5,2\\n' >more.csv\n"
                    "sealnet dataset append $(cat id) --data more.csv --json | jq -e '.rows == 4'");
    expect_refusal("sed s/cat/emu/ more.csv | sealnet dataset append $(cat id) --data /dev/stdin", "emu");
    expect_refusal("sealnet dataset append $(cat id)" SAMPLE_DATA, "the dataset takes [2]");
    expect_refusal("sealnet train --network net.json --dataset $(cat id) --out refused", "still open");
    run("sealnet dataset close $(cat id) --json | jq -e '.closed and .rows == 4'");
    expect_refusal("sealnet dataset append $(cat id) --data more.csv", "is closed");
    run("printf 'age,weight,pet\\n1,2,0\\n' | " CREATE "--data /dev/stdin --label pet --keep-open >id");
    expect_refusal("sealnet dataset append $(cat id) " PETS, "only their numbers");
}

#define AS_TENANT "export SEALNET_TOKEN=$(jq -r .token key.json); "
#define WIDE " --data wide.idx --labels wide.txt "
#define APPEND "sealnet dataset append $(cat id)" WIDE

/* The quota has room for 7 of the wide rows, so it lets one piece in and refuses the next. */
static void an_unfinished_upload_is_deleted_or_can_be_finished(void **state)
{
    (void)state;
    run("sealnet keys create small --max-datasets 3 --max-data 22M --json >key.json\n"
        "sealnet keys --json | jq -e '.keys[-1].quota | .datasets == 3 and .dataset_bytes == "
        "23068672'\n" AS_TENANT CREATE WIDE "--keep-open >id; " CREATE WIDE ">other");
    expect_refusal(AS_TENANT CREATE WIDE, "its dataset is deleted");
    run(AS_TENANT "test $(sealnet dataset | wc -l) = 2");

    expect_refusal(AS_TENANT APPEND, "only 1 of the 3 rows are known to be in the dataset; --at 3");
    expect_refusal(AS_TENANT APPEND "--at 0", "does not fit");
    run(AS_TENANT "sealnet dataset delete $(cat other); " APPEND "--at 3; " APPEND "--at 3\n"
                  "sealnet dataset show $(cat id) --json | jq -e '.rows == 6'");
    run("sealnet keys revoke $(jq -r .id key.json)");
}

static void readers_and_their_caps_are_replaced(void **state)
{
    (void)state;
    run("key() { sealnet keys create $1 --json | jq -r .id; }; a=$(key a) b=$(key b)\n"
        "id=$(" CREATE SAMPLE_DATA "--epsilon 2 --delta 1e-6 --readers $a)\n"
        "sealnet dataset readers $id --readers $a:0.5,$b --json | jq -e --arg a $a --arg b $b '\n"
        "  .budget == {epsilon: 2, delta: 1e-6} and (.readers | map({(.key): .epsilon}) | add) == {($a): "
        "0.5, ($b): null}'\n"
        "sealnet dataset readers $id --readers none --json | jq -e '.readers == []'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(an_upload_is_closed_listed_and_deleted, delete_datasets),
        cmocka_unit_test_teardown(nothing_found_in_the_rows_is_published_unasked, delete_datasets),
        cmocka_unit_test_teardown(images_need_a_declared_size, delete_datasets),
        cmocka_unit_test_teardown(further_files_are_read_as_the_first, delete_datasets),
        cmocka_unit_test_teardown(an_unfinished_upload_is_deleted_or_can_be_finished, delete_datasets),
        cmocka_unit_test_teardown(readers_and_their_caps_are_replaced, delete_datasets),
    };
    return cmocka_run_group_tests(tests, setup, test_daemon_teardown);
}
