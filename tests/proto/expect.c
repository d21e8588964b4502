#include "tests/proto/expect.h"

#include <stdio.h>

sn_error last_error;

void expect_at(const char *file, int line, sn_status status, const char *code, const char *text)
{
    if (status == SN_OK && code)
        check_fail_at(file, line, "succeeded, but should fail with %s: %s", code, text);
    if (status != SN_OK && (!code || status != last_error.status || strcmp(code, last_error.code) != 0 ||
                            !strstr(last_error.message, text)))
        check_fail_at(file, line, "wanted %s (%s), got %s: %s", code ? code : "success", text ? text : "",
                      last_error.code, last_error.message);
}

void expect_bytes(sn_bytes got, sn_bytes want)
{
    if (got.size != want.size || (got.size > 0 && memcmp(got.data, want.data, got.size) != 0))
        check_fail("the bytes differ; got %zu of %zu: %.*s", got.size, want.size,
                   (int)(got.size < 300 ? got.size : 300), got.size ? (const char *)got.data : "");
}

void expect_same_tensors(const sn_body *got, const sn_body *want)
{
    assert_int_equal(got->tensor_count, want->tensor_count);
    for (size_t i = 0; i < want->tensor_count; i++) {
        const sn_tensor *wanted = &want->tensors[i], *found = sn_body_find(got, wanted->name);
        if (!found)
            check_fail("%s is missing", wanted->name);
        assert_int_equal(found->dtype, wanted->dtype);
        assert_int_equal(found->rank, wanted->rank);
        assert_memory_equal(found->shape, wanted->shape, sizeof found->shape);
        expect_bytes(sn_tensor_bytes(found), sn_tensor_bytes(wanted));
    }
}

sn_bytes mutate(test_rng *rng, sn_bytes original)
{
    static const char likely[] = "[]{}\",:\\-.e019 \n";
    int size = rng_int(rng, 0, 3) ? (int)original.size : rng_int(rng, 1, (int)original.size);
    uint8_t *copy = check_alloc(size, 1);
    memcpy(copy, original.data, size);
    for (int changes = rng_int(rng, 1, 3); changes > 0; changes--)
        copy[rng_int(rng, 0, size - 1)] = rng_int(rng, 0, 3) ? RNG_PICK(rng, likely) : rng_int(rng, 0, 255);
    return (sn_bytes){copy, size};
}

sn_buffer read_whole_file(const char *path)
{
    sn_buffer contents = {0};
    FILE *file = fopen(path, "rb");
    if (!file)
        check_fail("cannot open %s; run the tests from the repository's root", path);
    char block[4096];
    for (size_t size; (size = fread(block, 1, sizeof block, file)) > 0;)
        sn_buffer_append(&contents, block, size);
    assert_int_equal(fclose(file), 0);
    return contents;
}
