/* sealnet import */
#include "tests/client/shell.h"
#include "tests/support/tinymaix_sample.h"

static void a_file_becomes_a_model_that_its_owner_opens(void **state)
{
    const tm_sample file = tm_sample_file(TMDL_INT8);

    (void)state;
    write_bytes("model.tmdl", file.bytes, file.size);
    save_example("import.sh");
    assert_contains(run("bash -e import.sh")->out, "int8");
    run("sealnet unseal model.age --out plain.safetensors\n"
        "sealnet plan --model model.tmdl --inference --json | jq -e '.nodes[-1].shape == [3]'\n"
        "sealnet import model.tmdl --policy open --no-owner --out open.age --json | jq -e '.layers == 6'");
    expect_refusal("sealnet unseal open.age --out refused", "not to the key");
    expect_refusal("sealnet import model.age --out refused", "sealed already");
    expect_refusal("sealnet import model.tmdl --out model.tmdl", "model.tmdl");
    run("echo 'const uint8_t mdl_data[4]={0x4d, 0x41, 0x49, 0x58};' >model.h");
    expect_refusal("sealnet import model.h --out refused", "is a C header");
    write_bytes("cut.tmdl", file.bytes, file.starts[TM_DENSE] + 8);
    expect_refusal("sealnet import cut.tmdl --out refused",
                   "layer 4 of the TinyMaix file: the file is cut short");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_file_becomes_a_model_that_its_owner_opens)};

    return cmocka_run_group_tests(tests, shell_setup, test_daemon_teardown);
}
