/* CSV, .npy and safetensors data: as people save them, and broken. */
#include <stdio.h>
#include <string.h>

#include "tests/client/shell.h"

#define TRAIN_TABLE "sealnet train --network net.json --label kind --seed 1 "
#define LAST_LOSS " --out m.age --json | jq -se '.[-1].loss'"

/* `shown` prints the rows as the daemon gets them: a lone dropout layer gives its input back as scores.
 * `npy TYPE ORDER SHAPE BYTES` prints a file. */
#define TOOLS                                                                                                \
    "shown() { sealnet predict --session $(<id) --data /dev/stdin --json \"$@\" | jq -jc .scores; }\n"       \
    "npy() { printf '\\223NUMPY\\1\\0\\166\\0%%-117s\\n' "                                                   \
    "\"{'descr': '$1', 'fortran_order': $2, 'shape': $3, }\"; printf \"$4\"; }\n"

static void write_flowers(void)
{
    run("(echo a,b,c,d,kind; for i in {1..8}; do printf '%%s\\n' 1.5,0,0,0,rose 0,1.5,0,0,iris "
        "0,0,1.5,0,lily "
        "0,0,0,1.5,œillet; done) >t.csv");
}

static void a_table_reads_alike_however_it_is_saved(void **state)
{
    (void)state;
    static const char *const savers[] = {
        "printf '\\357\\273\\277'; sed 's/$/\\r/'",
        "iconv -t UTF-16",
        "iconv -t Windows-1252",
        "gzip",
        "tr , '\\t'",
        "tr ,. ';,'",
        "echo 'sep=;'; tr , ';'",
        "sed 's/[^,]*/\"&\"/g'",
        "sed 's/,/ , /g; s/$/,/; G'",
        "echo 'Flowers, spring'; echo ,,,,; cat",
        "awk '{print (NR > 1 ? NR : \"\") \",\" $0}'",
    };
    char clean[64];
    write_flowers();
    snprintf(clean, sizeof clean, "%.60s", run(TRAIN_TABLE "--data t.csv" LAST_LOSS)->out);
    for (size_t i = 0; i < COUNT_OF(savers); i++)
        assert_string_equal(run("(%s) <t.csv >saved; " TRAIN_TABLE "--data saved" LAST_LOSS, savers[i])->out,
                            clean);
}

static void columns_are_found_by_name_when_predicting(void **state)
{
    (void)state;
    write_flowers();
    run("iconv -t Windows-1252 t.csv >saved; " TRAIN_TABLE "--data saved --epochs 20 --out m.age");
    run("printf '%%s\\n' note,D,c,b,a x,1.5,0,0,0 y,0,0,0,1.5 >new.csv");
    assert_string_equal(run("sealnet predict --model m.age --data new.csv")->out, "œillet\nrose\n");
    expect_refusal("sed s/,c/,e/ new.csv >bad; sealnet predict --model m.age --data bad",
                   "bad:1: there is no column \"c\"");
    expect_refusal("sed 3s/iris/weed/ t.csv >bad; sealnet evaluate --model m.age --data bad",
                   "bad:3: column 5 (kind): \"weed\" is not one of the model's classes");
}

static void a_broken_table_is_refused_by_line_and_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"7s/^0//", "bad:7: column 1 (a): \"\" is empty"},
        {"7s/^0/nan/", "bad:7: column 1 (a): \"nan\" is not a number"},
        {"7s/^0/1e39/", "too large for a float"},
        {"7s/^0,//", "bad:7: this row has 4 values, but line 1 has 5"},
        {"7s/^0/\"0/", "bad:7: column 1 opens a quote"},
        {"7s/^0/\"0,5\"/", "bad:7: column 1 (a): \"0,5\" has a decimal comma"},
        {"7s/iris//", "leaves the label missing"},
        {"7s/iris/2.5/", "--regression"},
        {"s/,/;/g; s/1.5/1.500/",
         "bad:2: column 1 (a): \"1.500\" may have a decimal mark or a thousands mark"},
        {"7s/iris/ir\\x00is/", "bad:7: this is not UTF-8 text"},
        {"1s/b/a/", "two columns are named \"a\""},
        {"$a1,1,1,1,Total", "bad:34: this last row looks like a total"},
        {"2,$d", "no rows below this header"},
    };
    write_flowers();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        run("sed '%s' t.csv >bad", cases[i][0]);
        expect_refusal(TRAIN_TABLE "--data bad --out refused", cases[i][1]);
    }
}

/* Several MiB, so that quotes, characters and line ends fall across the pieces in which it is read. */
static void lines_are_counted_through_a_long_file(void **state)
{
    (void)state;
    run("awk 'BEGIN { print \"a,b,c,d,kind\"; for (i = 0; i < 150000; i++) print i \",0,0,0,\\\"é\\né\\\"\"; "
        "print \"0,x,0,0,y\" }' | sed 's/$/\\r/' >bad");
    expect_refusal(TRAIN_TABLE "--data bad --out refused", "bad:300002: column 2 (b)");
}

static void each_format_gives_its_values(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"printf 'a;b\\n1.234;-2.000,5\\n' | shown", "[1234,-2000.5]"},
        {"printf 'a;b\\n1.250;TRUE\\n' | shown --decimal .", "[1.25,1]"},
        {"printf '1.5 2e1\\n3 4' | shown", "[1.5,20][3,4]"},
        {"npy '<i2' False '(2, 2)' '\\1\\0\\2\\0\\3\\0\\377\\377' | shown", "[1,2][3,-1]"},
        {"npy '>u2' True '(2, 2)' '\\0\\1\\0\\2\\0\\3\\1\\0' | shown", "[1,3][2,256]"},
        {"npy '<f2' False '(1, 2)' '\\0\\74\\0\\300' | gzip | shown", "[1,-2]"},
        {"npy '|b1' False '(1, 2)' '\\0\\1' | shown", "[0,1]"},
        {"printf '\\100\\0\\0\\0\\0\\0\\0\\0%-64s\\7\\377' "
         "'{\"input\":{\"dtype\":\"I8\",\"shape\":[1,2],\"data_offsets\":[0,2]}}' | shown",
         "[7,-1]"},
    };
    run(HELPERS "api '' -d '{\"policy\": \"open\", \"network\": {\"input\": [2]}, \"layers\": [{\"type\": "
                "\"dropout\"}]}' | jq -r .id >id");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(run(TOOLS "%s", cases[i][0])->out, cases[i][1]);
    assert_contains(expect_exit(1, TOOLS "npy '|O' False '(1,)' x | shown")->err, "pickled");
    assert_contains(expect_exit(1, TOOLS "npy '<f4' False '(1, 2)' x | shown")->err, "cut short");
    run("sealnet sessions delete $(<id)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_reads_alike_however_it_is_saved),
        cmocka_unit_test(columns_are_found_by_name_when_predicting),
        cmocka_unit_test(a_broken_table_is_refused_by_line_and_cause),
        cmocka_unit_test(lines_are_counted_through_a_long_file),
        cmocka_unit_test(each_format_gives_its_values),
    };
    return cmocka_run_group_tests(tests, shell_setup, test_daemon_teardown);
}
