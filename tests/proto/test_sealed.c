#include <sodium.h>
#include <stdlib.h>

#include "proto/sealed.h"
#include "tests/proto/expect.h"

#define MANIFEST "{\"format\":1,\"kind\":\"sample\",\"note\":\"secret\"}"

/* The keys and tensors of tests/fixtures/sealed-format-1.age. */
static const sn_signing_key signing_key = {{1}};
static const sn_age_identity identity = {{0, 2}};
static sn_tensor tensors[] = {
    {"secret.weight", SN_F32, 2, {2, 2}, 4, (const float[]){1, -2, 0.5F, 4}, false},
    {"opt.step", SN_I64, 0, {0}, 1, (const int64_t[]){7}, false},
};

static int set_up(void **state)
{
    (void)state;
    return sodium_init() < 0 ? -1 : 0;
}

static sn_signature sign_sample(void)
{
    sn_digest digest;
    sn_signature signature;
    expect_ok(sn_sealed_digest(&digest, tensors, COUNT_OF(tensors), &last_error));
    sn_sealed_sign(&signature, sn_text_bytes(MANIFEST), &digest, &signing_key);
    return signature;
}

static void expect_sample(const sn_sealed *sealed)
{
    sn_signer signer;
    sn_signing_key_signer(&signer, &signing_key);
    assert_true(sealed->is_signed);
    assert_memory_equal(&sealed->signature.signer, &signer, sizeof signer);
    expect_bytes(sealed->manifest_text, sn_text_bytes(MANIFEST));
    expect_same_tensors(&sealed->body, &(sn_body){.tensors = tensors, .tensor_count = COUNT_OF(tensors)});
}

static void expect_file_is_sample(sn_buffer *file)
{
    sn_buffer plain = {0};
    sn_sealed sealed;
    expect_ok(sn_age_decrypt(&plain, sn_buffer_bytes(file), &identity, 1, &last_error));
    expect_ok(sn_sealed_open(&sealed, sn_buffer_bytes(&plain), "sample", &last_error));
    expect_sample(&sealed);
    sn_sealed_clear(&sealed);
    sn_buffer_free(&plain);
    sn_buffer_free(file);
}

/* The fixture was built from docs/formats.md with Python's hashlib, openssl and age: none of this code. */
static void format_1_still_opens(void **state)
{
    (void)state;
    sn_buffer file = read_whole_file("tests/fixtures/sealed-format-1.age");
    expect_file_is_sample(&file);
}

static void a_file_sealed_in_pieces_opens(void **state)
{
    (void)state;
    sn_buffer manifest = {0}, file = {0};
    json_t *fields = json_pack("{s:s, s:i}", "note", "secret", "format", 9);
    expect_ok(sn_manifest_encode(&manifest, "sample", fields, &last_error));
    sn_signature signature = sign_sample();
    sn_sealed_parts parts = {sn_buffer_bytes(&manifest), &signature, tensors, COUNT_OF(tensors)};
    sn_age_recipient recipient;
    sn_age_file_key key;
    size_t size;
    sn_age_identity_recipient(&recipient, &identity);
    expect_ok(sn_age_header_make(&file, &key, &recipient, 1, &last_error));
    expect_ok(sn_sealed_size(&size, &parts, &last_error));
    size = file.size + sn_age_payload_size(size);
    expect_ok(sn_sealed_write(sn_buffer_sink(&file), &parts, &key, &last_error));
    assert_int_equal(file.size, size);
    assert_null(memmem(file.data, file.size, "secret", 6));
    expect_file_is_sample(&file);
    sn_buffer_free(&manifest);
    json_decref(fields);
}

static sn_status reopen(const char *manifest, const sn_signature *signature, const sn_tensor *list,
                        size_t count)
{
    sn_buffer plain = {0};
    sn_sealed sealed;
    sn_sealed_parts parts = {sn_text_bytes(manifest), signature, list, count};
    expect_ok(sn_sealed_write(sn_buffer_sink(&plain), &parts, NULL, &last_error));
    sn_status status = sn_sealed_open(&sealed, sn_buffer_bytes(&plain), "sample", &last_error);
    assert_int_equal(sealed.is_signed, status == SN_OK && signature);
    assert_true(status == SN_OK || !strstr(last_error.message, "secret"));
    sn_sealed_clear(&sealed);
    sn_buffer_free(&plain);
    return status;
}

static void the_signature_covers_all_but_the_order(void **state)
{
    (void)state;
    sn_signature signature = sign_sample();
    expect_ok(reopen(MANIFEST, &signature, (sn_tensor[]){tensors[1], tensors[0]}, 2));
    expect_error(reopen(MANIFEST " ", &signature, tensors, 2), "bad_signature", "does not match");
    expect_error(reopen(MANIFEST, &signature, tensors, 1), "bad_signature", "does not match");
    sn_tensor changed[] = {tensors[0], tensors[0], tensors[0], tensors[0]};
    changed[0].name[0] = 'S';
    changed[1].dtype = SN_I32;
    changed[2].shape[0] = 1, changed[2].shape[1] = 4;
    changed[3].data = (const float[]){1, -2, 0.5F, 5};
    for (size_t i = 0; i < COUNT_OF(changed); i++)
        expect_error(reopen(MANIFEST, &signature, (sn_tensor[]){changed[i], tensors[1]}, 2), "bad_signature",
                     "match");
    sn_signing_key_signer(&signature.signer, &(sn_signing_key){{3}});
    expect_error(reopen(MANIFEST, &signature, tensors, 2), "bad_signature", "does not match");
}

static void manifests_are_checked_even_unsigned(void **state)
{
    (void)state;
    expect_ok(reopen(MANIFEST, NULL, tensors, 2));
    expect_error(reopen("{\"format\":2}", NULL, tensors, 2), "newer_format", "upgrade");
    expect_error(reopen("{\"format\":1,\"kind\":\"secret\"}", NULL, tensors, 2), "wrong_kind", "sample");
    expect_error(reopen("{\"kind\":\"sample\"}", NULL, tensors, 2), "invalid_file", "format");
    expect_error(reopen("{secret", NULL, tensors, 2), "invalid_file", "JSON");
}

static void damage_is_refused_without_quoting(void **state)
{
    (void)state;
    test_rng rng = {8};
    sn_buffer plain = {0};
    sn_signature signature = sign_sample();
    sn_sealed_parts parts = {sn_text_bytes(MANIFEST), &signature, tensors, COUNT_OF(tensors)};
    expect_ok(sn_sealed_write(sn_buffer_sink(&plain), &parts, NULL, &last_error));
    for (int i = 0; i < 5000; i++) {
        sn_sealed sealed;
        sn_bytes damaged = mutate(&rng, sn_buffer_bytes(&plain));
        if (sn_sealed_open(&sealed, damaged, "sample", &last_error) != SN_OK)
            assert_true(last_error.status == SN_INVALID && !last_error.field[0] &&
                        !strstr(last_error.message, "secret") && !strstr(last_error.message, "opt."));
        else if (sealed.is_signed)
            expect_sample(&sealed);
        sn_sealed_clear(&sealed);
        free((void *)damaged.data);
    }
    sn_buffer_free(&plain);
}

/* Gives the sample's data a byte at a time, with `*surplus` bytes more or fewer than is right. */
static sn_status trickle(void *surplus, size_t index, sn_sink sink, sn_error *error)
{
    sn_bytes data = sn_tensor_bytes(&tensors[index]);
    sn_status status = SN_OK;
    for (size_t i = 0; status == SN_OK && i < data.size + *(int *)surplus; i++)
        status = sn_sink_write(sink, (sn_bytes){data.data + i % data.size, 1}, error);
    return status;
}

static void streaming_gives_the_same_bytes(void **state)
{
    (void)state;
    int surplus = 0;
    sn_tensor_source source = {trickle, &surplus};
    sn_tensor described[] = {tensors[0], tensors[1]};
    described[0].data = described[1].data = NULL;
    sn_signature signature = sign_sample();
    sn_sealed_parts parts = {sn_text_bytes(MANIFEST), &signature, tensors, COUNT_OF(tensors)};
    sn_buffer whole = {0}, streamed = {0};
    sn_digest digest;
    expect_ok(sn_sealed_write(sn_buffer_sink(&whole), &parts, NULL, &last_error));
    parts.tensors = described;
    expect_ok(sn_sealed_write_from(sn_buffer_sink(&streamed), &parts, source, NULL, &last_error));
    expect_bytes(sn_buffer_bytes(&streamed), sn_buffer_bytes(&whole));
    expect_ok(sn_sealed_digest_from(&digest, described, 2, source, &last_error));
    expect_ok(sn_sealed_verify(&signature, parts.manifest_text, &digest, &last_error));
    for (surplus = -1; surplus <= 1; surplus += 2) {
        assert_int_equal(sn_sealed_digest_from(&digest, described, 2, source, &last_error), SN_INTERNAL);
        assert_int_equal(sn_sealed_write_from(sn_buffer_sink(&streamed), &parts, source, NULL, &last_error),
                         SN_INTERNAL);
    }
    sn_buffer_free(&whole);
    sn_buffer_free(&streamed);
}

/* 2048 separable layers with batchnorm, Adam's moments and gradients have 57,344 tensors. */
static void the_most_tensors_with_the_longest_names_fit(void **state)
{
    (void)state;
    _Static_assert(SN_MAX_TENSORS >= 2048 * 2 * (3 * 4 + 2), "the deepest network can be saved");
    sn_tensor *list = check_alloc(SN_MAX_TENSORS + 1, sizeof *list);
    for (int i = 0; i <= SN_MAX_TENSORS; i++) {
        list[i] = (sn_tensor){"", SN_F32, 4, {1, 1, 1, 1}, 1, tensors[0].data, false};
        snprintf(list[i].name, sizeof list[i].name, "%0*d", SN_MAX_TENSOR_NAME - 1, i);
    }
    expect_ok(reopen(MANIFEST, NULL, list, SN_MAX_TENSORS));
    size_t size;
    sn_sealed_parts parts = {sn_text_bytes(MANIFEST), NULL, list, SN_MAX_TENSORS + 1};
    expect_error(sn_sealed_size(&size, &parts, &last_error), "too_large", "at most");
    free(list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(format_1_still_opens),
        cmocka_unit_test(a_file_sealed_in_pieces_opens),
        cmocka_unit_test(streaming_gives_the_same_bytes),
        cmocka_unit_test(the_most_tensors_with_the_longest_names_fit),
        cmocka_unit_test(the_signature_covers_all_but_the_order),
        cmocka_unit_test(manifests_are_checked_even_unsigned),
        cmocka_unit_test(damage_is_refused_without_quoting),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
