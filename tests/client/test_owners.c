/* Owners' keys and files, through the command line and the real `age`. */
#include <string.h>

#include "tests/client/shell.h"

#define DEFAULT_KEY "config/sealnet/owner.key"
#define TO_DAEMON " --to $(sealnet info --json | jq -r .recipient) "
#define MANIFEST                                                                                             \
    "manifest() { head -c $((8 + $(od -An -N8 -tu8 $1))) $1 | tail -c +9 | jq '.__metadata__.sealnet | "     \
    "fromjson'; }\n"

static int setup(void **state)
{
    shell_setup(state);
    const outcome *result = run(TRAIN_SAMPLE "--seed 987654321 --epochs 5 --out m.age");
    assert_contains(result->err, "made your owner key");
    run("age -d -i " DEFAULT_KEY " m.age >plain; age-keygen -o other.key");
    return 0;
}

static void a_key_is_private_and_never_overwritten(void **state)
{
    (void)state;
    run("umask 0; sealnet keygen --out new.key --json >made; test $(jq -r .recipient made) = $(age-keygen -y "
        "new.key)\n"
        "test $(stat -c %%a new.key " DEFAULT_KEY
        " config/sealnet | tr -d '\\n') = 600600700; cp new.key copy; ln -s nowhere dangling");
    expect_refusal("sealnet keygen --out new.key", "never overwritten");
    expect_refusal("sealnet keygen --out dangling", "never overwritten");
    expect_refusal("sealnet keygen", "never overwritten");
    expect_refusal(TRAIN_SAMPLE "--out " DEFAULT_KEY, "one of the inputs");
    expect_refusal("sealnet unseal m.age --out " DEFAULT_KEY, "one of the inputs");
    expect_refusal("sealnet seal --model plain --owner new.key --out new.key" TO_DAEMON, "one of the inputs");
    run("cmp new.key copy; test ! -e nowhere; sed 's/$/\\r/' new.key | iconv -t UTF-16 >windows.key\n"
        "cmp <(sealnet whoami --owner windows.key | tail -n 2) <(sealnet whoami --owner new.key | tail -n "
        "2)");
    expect_refusal("sed '$s/.$//' new.key >cut.key; sealnet whoami --owner cut.key",
                   "sealnet: cut.key:4: this is not an age identity (AGE-SECRET-KEY-1...)\n");
}

static void a_stored_key_keeps_its_signer(void **state)
{
    (void)state;
    run("key=root/tests/fixtures/owner-format-1.key; sealnet whoami --owner $key --json | jq -r .signer | "
        "cmp - <(sed -n 's/^# signer: //p' $key)");
}

static void training_makes_and_keeps_owners(void **state)
{
    (void)state;
    const outcome *result =
        run("sealnet train --model m.age" SAMPLE_DATA "--out more.age; age -d -i " DEFAULT_KEY
            " more.age >/dev/null\n"
            "sealnet train --model plain" SAMPLE_DATA "--out more.age; sealnet verify more.age\n" TRAIN_SAMPLE
            "--owner other.key --out theirs.age; age -d -i other.key theirs.age >/dev/null\n"
            "XDG_CONFIG_HOME=$PWD/unused " TRAIN_SAMPLE "--no-owner --out none.age; test ! -e unused");
    assert_null(strstr(result->err, "made your owner key"));
    expect_refusal("sealnet unseal theirs.age --out refused", "not to the key");
    expect_refusal("sealnet unseal none.age --out refused", "not to the key");
    expect_refusal("sealnet train --model m.age --owner other.key" SAMPLE_DATA "--out refused",
                   "only its owners can add one");
}

static void files_go_both_ways_with_age(void **state)
{
    (void)state;
    run("echo old >out; chmod 644 out; sealnet unseal m.age --out out; cmp out plain; test $(stat -c %%a "
        "out) = 600\n"
        "age -r $(age-keygen -y other.key) plain >by-age; sealnet unseal by-age --owner other.key --out out; "
        "cmp out plain\n"
        "age-keygen -o second.key; sealnet seal --model plain --owner other.key --to $(age-keygen -y "
        "second.key) --out ours.age" TO_DAEMON "\n"
        "cmp <(age -d -i second.key ours.age) <(age -d -i other.key ours.age)\n"
        "sealnet verify ours.age --owner second.key --signer $(sealnet whoami --owner other.key --json | jq "
        "-r .signer)\n"
        "sealnet evaluate --model ours.age --json" SAMPLE_DATA "| jq -e '.correct == 100'");
}

static void a_network_and_its_weights_are_sealed_under_a_policy(void **state)
{
    (void)state;
    run(HELPERS "id=$(load m.age); api /$id/weights -H 'Accept: application/x-safetensors' >weights; sealnet "
                "sessions delete $id\n"
                "echo '{\"profile\": \"infer\", \"max_rows\": 500}' >policy.json\n"
                "sealnet seal --network net.json --weights weights --policy policy.json --no-owner --out "
                "v.age" TO_DAEMON "\n"
                "id=$(load v.age); sealnet evaluate --session $id --json" SAMPLE_DATA
                "| jq -e '.correct == 100 and .loss == null'\n"
                "sealnet sessions show $id --json | jq -e '.policy | .max_rows == 500 and .recipients == [] "
                "and (.train | not)'\n"
                "sealnet sessions delete $id");
    expect_refusal("sealnet inspect v.age", "not to the key");

#define SEAL_EDITED(filter)                                                                                  \
    "jq '" filter                                                                                            \
    "' net.json >edited.json; sealnet seal --network edited.json --weights weights --out refused" TO_DAEMON
    expect_refusal(SEAL_EDITED(".polcy = 1"), "no field 'polcy'");
    expect_misuse(SEAL_EDITED(".") "--policy secret", "policy");
    expect_refusal(SEAL_EDITED(".") "--schedule cosine", "network.schedule.steps");
    expect_misuse(SEAL_EDITED(".") "--to age1short", "--to must be");
    expect_refusal(SEAL_EDITED(".policy = {expires: \"2001-01-01T00:00:00Z\"}"), "has passed");
    expect_refusal("truncate -s -4 weights; printf '\\0\\0\\300\\177' >>weights; " SEAL_EDITED("."),
                   "NaN or infinity");
}

static void sealing_starts_a_lineage_and_drops_the_seed(void **state)
{
    (void)state;
    run(MANIFEST "s() { sealnet seal --model plain --out s.age" TO_DAEMON
                 "\"$@\" >/dev/null; sealnet unseal s.age --out s >/dev/null; manifest s; }\n"
                 "manifest plain | jq -e '.network.seed == 987654321 and has(\"random_key\")'\n"
                 "(manifest plain; s; s) | jq -se '(map(.lineage) | unique | length == 3) and (.[1] | .step "
                 "== 35 and .random_key == null and .network.seed == null)'\n"
                 "grep -aqF opt.m.0.weight s\n"
                 "s --optimizer '{\"type\": \"sgd\", \"lr\": 0.5}' | jq -e '.step == null and "
                 ".network.optimizer.lr == 0.5'\n"
                 "test $(grep -acF opt.m s) = 0; sealnet train --model s.age" SAMPLE_DATA "--out s.age");
}

static void inspect_shows_no_secret(void **state)
{
    (void)state;
    run(MANIFEST
        "manifest plain | jq -r '.lineage, .random_key, .network.seed' >secrets; test $(grep -c "
        "'^[0-9a-f]*$' secrets) = 3\n"
        "for file in m.age plain; do sealnet inspect $file; sealnet inspect $file --json; done >shown\n"
        "test $(grep -cFf secrets shown) = 0\n"
        "sealnet inspect m.age --json | jq -e '.sealed and .parameters == 20 and .step == 35 and (.tensors | "
        "all(keys == [\"dtype\", \"name\", \"shape\"]))'");
}

static void verify_fails_on_any_change_or_another_signer(void **state)
{
    (void)state;
    run("sealnet verify m.age --signer $(sealnet info --json | jq -r .signer)");
    expect_refusal("sealnet verify m.age --signer $(sealnet whoami --json | jq -r .signer)", "is signed by");
    expect_misuse("sealnet verify m.age --signer me", "--signer must be");
    expect_refusal("(head -c -4 plain; printf AAAA) >changed; sealnet verify changed", "signature");
    expect_refusal("age -r $(age-keygen -y " DEFAULT_KEY
                   ") changed >forged; sealnet unseal forged --out refused",
                   "signature");
    expect_refusal("LC_ALL=C sed 's/sealnet[.]sign/ignored.sign/g' plain >unsigned; sealnet verify unsigned",
                   "is not signed");
    expect_refusal("head -c -1 m.age >cut; sealnet verify cut", "cut: ");
}

static void another_daemons_model_is_told_from_damage(void **state)
{
    (void)state;
    expect_refusal("sealnet seal --model plain --to $(age-keygen -y other.key) --out away.age >/dev/null\n"
                   "sealnet predict --model away.age --data x.idx",
                   "most likely another daemon");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_is_private_and_never_overwritten),
        cmocka_unit_test(a_stored_key_keeps_its_signer),
        cmocka_unit_test(training_makes_and_keeps_owners),
        cmocka_unit_test(files_go_both_ways_with_age),
        cmocka_unit_test(a_network_and_its_weights_are_sealed_under_a_policy),
        cmocka_unit_test(sealing_starts_a_lineage_and_drops_the_seed),
        cmocka_unit_test(inspect_shows_no_secret),
        cmocka_unit_test(verify_fails_on_any_change_or_another_signer),
        cmocka_unit_test(another_daemons_model_is_told_from_damage),
    };
    return cmocka_run_group_tests(tests, setup, test_daemon_teardown);
}
