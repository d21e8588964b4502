/* The files that the command line reads and writes: as people save them, and broken. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/client/shell.h"

#define TRAIN_EDITED "sealnet train --network edited.json" SAMPLE_DATA
#define LAST_LOSS " --seed 1 --out m.age --json | jq -se '.[-1].loss'"
#define FASHION "/usr/share/datasets/fashion-mnist/t10k-"

/* Each saves standard input in another way. */
static const char *const savers[] = {
    "cat",
    "printf '\\357\\273\\277'; cat",
    "sed 's/$/\\r/'",
    "tr '\\n' '\\r'",
    "printf '\\377\\376'; sed 's/$/\\r/' | iconv -t UTF-16LE",
    "printf '\\376\\377'; iconv -t UTF-16BE",
    "iconv -t UTF-32",
};

static void a_network_reads_alike_however_it_is_saved(void **state)
{
    (void)state;
    char clean[64];
    snprintf(clean, sizeof clean, "%.60s", run(TRAIN_SAMPLE LAST_LOSS)->out);
    for (size_t i = 0; i < COUNT_OF(savers); i++) {
        assert_string_equal(run("(%s) <net.json >edited.json; " TRAIN_EDITED LAST_LOSS, savers[i])->out,
                            clean);
        run("sed 's/\"outputs\": 4/\"outputs\": -4/' net.json | (%s) >edited.json", savers[i]);
        expect_refusal(TRAIN_EDITED "--out refused", "edited.json:9: ");
    }
}

static void a_broken_network_is_refused_by_line_and_cause(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        /* a sed script, the place, the cause */
        {"s/\"softmax\"}/&,/", "edited.json:11:", "not valid JSON"},
        {"s/\"batch\": 16/&, \"batch\": 8/", "edited.json:4:", "duplicate"},
        {"s/adam/\\xc3\\xa1d\\xe1m/", "edited.json:5:", "not UTF-8"},
        {"s/adam/ad\\x00m/", "edited.json:5:", "not UTF-8"},
        {"s/softmax/sofmax/", "edited.json:10:", "layers[1].type"},
        {"s/\"outputs\": 4/&, \"colour\": 1/", "edited.json:9:", "colour"},
        {"s/0.1/\"fast\"/", "edited.json:5:", "lr"},
        {"s/16/0/", "edited.json:4:", "batch"},
        {"s/open/ajar/", "edited.json:2:", "policy"},
        {"s/\"network\"/\"net\"/", "edited.json:1:", "must look like"},
        {"d", "edited.json", "is empty"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        run("sed '%s' net.json >edited.json", cases[i][0]);
        expect_refusal(TRAIN_EDITED "--out refused", cases[i][1]);
        assert_contains(expect_exit(1, TRAIN_EDITED "--out refused")->err, cases[i][2]);
    }
    expect_refusal("sealnet train --network /dev/zero" SAMPLE_DATA "--out refused", "limit of 1 MiB");
}

/* A lone dropout layer, outside training, gives its input back as scores. */
static void every_idx_type_gives_its_values(void **state)
{
    (void)state;
    static const struct {
        uint8_t type;
        double values[2];
        const char *scores;
    } cases[] = {
        {0x08, {255, 0}, "[1,0]\n"},
        {0x09, {-128, 127}, "[-128,127]\n"},
        {0x0B, {-32768, 258}, "[-32768,258]\n"},
        {0x0C, {-70000, 66051}, "[-70000,66051]\n"},
        {0x0D, {-1.5, 0.25}, "[-1.5,0.25]\n"},
        {0x0E, {-2.5, 1024.125}, "[-2.5,1024.125]\n"},
    };
    run("curl -fsS -H \"Authorization: Bearer $(cat state/admin.token)\" $(cat state/endpoint)/v1/sessions "
        "-d "
        "'{\"policy\": \"open\", \"network\": {\"input\": [2]}, \"layers\": [{\"type\": \"dropout\"}]}' | jq "
        "-r .id >id");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_idx("typed.idx", cases[i].type, 2, (uint32_t[]){1, 2}, cases[i].values);
        write_idx("label.idx", cases[i].type, 1, (uint32_t[]){1}, (double[]){i ? 1 : 0});
        assert_string_equal(
            run("gzip <typed.idx | sealnet predict --session $(<id) --data /dev/stdin --json | jq -c .scores")
                ->out,
            cases[i].scores);
        assert_contains(run("sealnet evaluate --session $(<id) --data typed.idx --labels label.idx")->out,
                        "(1 of 1)");
    }
    run("sealnet sessions delete $(<id)");
}

static void broken_data_is_refused_before_training(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        /* what makes the data, and the message */
        {"true", "bad is empty"},
        {"cat net.json", "bad is not in a data format"},
        {"head -c 9 x.idx", "cut short within its IDX header"},
        {"head -c -1 x.idx", "promises 400 bytes of values, and 399 follow"},
        {"cat x.idx; echo", "runs on past the 400 bytes"},
        {"gzip <x.idx | head -c -3", "gzip data is cut short"},
        {"gzip <x.idx | head -c -8; echo 1234567", "gzip data is damaged"},
        {"printf '\\0\\0\\10\\0'", "1 to 8 dimensions, not 0"},
        {"printf '\\0\\0\\10\\1\\0\\0\\0\\0'", "holds no rows"},
        {"printf '\\0\\0\\10\\1\\377\\377\\377\\377'", "promises 4294967295 bytes of values, and 0 follow"},
        {"printf '\\0\\0\\16\\3'; printf '\\377%.0s' {1..12}", "more values than a file can hold"},
        {"cat y.idx", "bad has rows of [1], but the network takes [1, 2, 2]"},
        {"cat " FASHION "images-idx3-ubyte.gz", "bad has 10000 rows, but y.idx has 100 labels"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        run("(%s) >bad", cases[i][0]);
        expect_refusal("sealnet train --network net.json --data bad --labels y.idx --out refused",
                       cases[i][1]);
    }
    write_idx("bad", 0x0E, 2, (uint32_t[]){2, 1}, (double[]){0, 1e39});
    expect_refusal("sealnet train --network net.json --data bad --out refused",
                   "bad: row 1 holds NaN, infinity or");
    expect_refusal("sealnet predict --model net.json --data x.idx",
                   "net.json: this is JSON, not a saved model");
    expect_refusal("iconv -t UTF-16 net.json >wide; sealnet predict --model wide --data x.idx",
                   "this is JSON");
    expect_refusal("sealnet predict --model gone --data x.idx", "cannot read gone: No such file");
}

static void bad_labels_are_refused_by_row(void **state)
{
    (void)state;
    static const struct {
        double label;
        const char *message;
    } cases[] = {{4, "bad: row 99 has the label 4, but the network has only classes 0 to 3"},
                 {-1, "bad: row 99 has the label -1"},
                 {0.5, "bad: row 99 has the label 0.5"},
                 {NAN, "bad: row 99 holds NaN"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_idx("bad", 0x0D, 1, (uint32_t[]){SAMPLE_ROWS}, (double[SAMPLE_ROWS]){[99] = cases[i].label});
        expect_refusal("sealnet train --network net.json --data x.idx --labels bad --out refused",
                       cases[i].message);
    }
    expect_refusal("sealnet train --network net.json --data y.idx --labels x.idx --out refused",
                   "is it the input data?");
}

static void channels_last_rows_are_not_taken_for_channels_first(void **state)
{
    (void)state;
    write_idx("hwc.idx", 0x08, 4, (uint32_t[]){SAMPLE_ROWS, 2, 2, 3}, (double[12 * SAMPLE_ROWS]){0});
    write_idx("flat.idx", 0x08, 2, (uint32_t[]){SAMPLE_ROWS, 12}, (double[12 * SAMPLE_ROWS]){0});
    run("jq '.network.input = [3, 2, 2]' net.json >edited.json\n"
        "sealnet train --network edited.json --data flat.idx --labels y.idx --out m.age");
    expect_refusal("sealnet predict --model m.age --data hwc.idx",
                   "rows of [2, 2, 3], but the network takes [3, 2, 2]");
}

static void an_unwritable_output_is_refused_before_training(void **state)
{
    (void)state;
    expect_refusal(TRAIN_SAMPLE "--out gone/m.age", "cannot write gone/m.age: No such file");
    expect_refusal(TRAIN_SAMPLE "--out x.idx/m.age", "Not a directory");
    expect_refusal(TRAIN_SAMPLE "--out state", "it is a folder");
    expect_refusal("mkfifo pipe; " TRAIN_SAMPLE "--out pipe", "not a regular file");
    expect_refusal(TRAIN_SAMPLE "--out ./x.idx", "one of the inputs");
}

static void an_output_is_replaced_whole_or_not_at_all(void **state)
{
    (void)state;
    run("echo old >kept; chmod 640 kept; ln -s kept link; jq '.network.optimizer = {lr: 1e38}' net.json "
        ">edited.json\n"
        "jq '.layers = [{type: \"dense\", outputs: 99}] + .layers' net.json >wide.json\n"
        "jq '.layers = [{type: \"dense\", outputs: 9}] + .layers' edited.json >diverges.json");
    expect_exit(1, "sealnet train --network diverges.json" SAMPLE_DATA "--epochs 9 --out link");
    assert_nothing_left_behind();

    /* When the disk refuses the model, the session is all that holds it. */
    const outcome *result =
        expect_exit(1, "ulimit -f 2; sealnet train --network wide.json" SAMPLE_DATA "--out link");
    assert_contains(result->err, "cannot write link: File too large");
    assert_contains(result->err, "stays on the daemon");
    assert_string_equal(run("cat kept")->out, "old\n");
    run("sealnet sessions delete $(sealnet sessions | cut -d' ' -f1)");

    run(TRAIN_SAMPLE
        "--out link; test -L link; test $(stat -c %%a kept) = 640; grep -aq age-encryption kept");
    expect_refusal("sealnet predict --model kept --data x.idx >/dev/full", "No space left");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_network_reads_alike_however_it_is_saved),
        cmocka_unit_test(a_broken_network_is_refused_by_line_and_cause),
        cmocka_unit_test(every_idx_type_gives_its_values),
        cmocka_unit_test(broken_data_is_refused_before_training),
        cmocka_unit_test(bad_labels_are_refused_by_row),
        cmocka_unit_test(channels_last_rows_are_not_taken_for_channels_first),
        cmocka_unit_test(an_unwritable_output_is_refused_before_training),
        cmocka_unit_test(an_output_is_replaced_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, shell_setup, test_daemon_teardown);
}
