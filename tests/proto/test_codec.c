#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/codec.h"
#include "proto/fields.h"
#include "tests/proto/expect.h"

static const sn_schema schema = {.floats = SN_NAMES("input", "truth"), .integers = SN_NAMES("labels")};

static sn_status decode_text(sn_body *body, const char *text)
{
    return sn_body_decode_json(body, sn_text_bytes(text), &schema, &last_error);
}

static void json_is_read_as_people_write_it(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"", "{}"},
        {"\xEF\xBB\xBF \r\n", "{}"},
        {"{\"input\": []}", "{\"input\":[]}"},
        {"\xEF\xBB\xBF{\r\n\t\"\\u0069nput\" : [ [ 1 , 2.5 ] ,[-3e0,0.1]] ,\"labels\":[1.0, "
         "0],\"a\":{\"input\":\"]\"}}\n",
         "{\"a\":{\"input\":\"]\"},\"input\":[[1.0,2.5],[-3.0,0.1]],\"labels\":[1,0]}"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sn_body body = {0};
        sn_buffer out = {0};
        expect_ok(decode_text(&body, cases[i][0]));
        expect_ok(sn_body_encode_json(&out, &body, &last_error));
        expect_bytes(sn_buffer_bytes(&out), sn_text_bytes(cases[i][1]));
        sn_buffer_free(&out);
        sn_body_clear(&body);
    }
}

static void bad_json_is_refused_with_its_place(void **state)
{
    (void)state;
    const char *cases[][3] = {{"{\"input\": [[1, 2], [3]]}", "ragged_tensor",
                               "input[1] has 1 elements, but those before it have 2"},
                              {"{\"input\": [[], [3]]}", "ragged_tensor", "input[1]"},
                              {"{\"input\": [[1], 2]}", "ragged_tensor", "input[1]"},
                              {"{\"input\": [1, [2]]}", "ragged_tensor", "input[1]"},
                              {"{\"input\": [[0, 1e39]]}", "not_finite", "input[0][1]"},
                              {"{\"input\": [NaN]}", "wrong_type", "input[0]"},
                              {"{\"input\": [\"1\"]}", "wrong_type", "input[0]"},
                              {"{\"input\": [1,]}", "wrong_type", "input[1]"},
                              {"{\"input\": 1}", "wrong_type", "input must be an array"},
                              {"{\"labels\": [0, 2.5]}", "wrong_type", "labels[1]"},
                              {"{\"input\": [[[[[[[[[1]]]]]]]]]}", "invalid_tensor", "deep"},
                              {"{\"input\": [1], \"input\": [1]}", "duplicate_field", "input"},
                              {"{\"a\": 1, \"a\": 1}", "duplicate_field", "a"},
                              {"{\"input\": [1,", "invalid_json", "too soon"},
                              {"{\"input\": [1\n 2]}", "invalid_json", "line 2, column 2"},
                              {"{\"a\": 1,}", "invalid_json", "column 9"},
                              {"{\"a\": }", "invalid_json", "column 7"},
                              {"{}{}", "invalid_json", "column 3"},
                              {"[]", "invalid_json", "an object"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sn_body body = {0};
        expect_error(decode_text(&body, cases[i][0]), cases[i][1], cases[i][2]);
        assert_true(!body.fields && !body.tensors);
    }
}

#define ENTRY(name, dtype, shape, offsets)                                                                   \
    "'" name "':{'dtype':'" dtype "','shape':" shape ",'data_offsets':" offsets "}"
#define INPUT ENTRY("input", "F32", "[2]", "[0,8]")

static void safetensors_headers_are_checked(void **state)
{
    (void)state;
    const char *cases[][3] = {
        {INPUT ",'__metadata__':null", NULL, NULL},
        {INPUT ",'__metadata__':{'format':'pt','fields':'{\\'labels\\':[1]}'}", NULL, NULL},
        {ENTRY("truth", "U8", "[0]", "[0,0]") "," ENTRY("input", "F64", "[]", "[0,8]"), NULL, NULL},
        {INPUT ",'__metadata__':{'fields':'{\\'input\\':[1]}'}", "duplicate_field", "input"},
        {INPUT ",'__metadata__':{'fields':'{'}", "invalid_json", "__metadata__.fields"},
        {INPUT ",'__metadata__':{'fields':{}}", "invalid_safetensors", "strings"},
        {INPUT "," INPUT, "invalid_json", "twice"},
        {INPUT "," ENTRY("truth", "F32", "[1]", "[4,8]"), "invalid_safetensors", "overlaps"},
        {ENTRY("inptu", "F32", "[2]", "[0,8]"), "unknown_field", "inptu"},
        {ENTRY("input", "F32", "[1]", "[4,8]"), "invalid_safetensors", "gap"},
        {ENTRY("input", "F32", "[1]", "[0,4]"), "invalid_safetensors", "after its last"},
        {ENTRY("input", "F32", "[3]", "[0,12]"), "invalid_safetensors", "cut short"},
        {ENTRY("input", "F32", "[3]", "[0,8]"), "invalid_safetensors", "need 12"},
        {ENTRY("input", "F32", "[2]", "[8,0]"), "invalid_safetensors", "data_offsets"},
        {ENTRY("input", "F32", "[2.0]", "[0,8]"), "invalid_safetensors", "shape"},
        {ENTRY("input", "F32", "[-1,-2]", "[0,8]"), "invalid_safetensors", "shape"},
        {ENTRY("input", "F32", "[4611686018427387906]", "[0,8]"), "invalid_tensor", "large"},
        {ENTRY("input", "C64", "[1]", "[0,8]"), "invalid_tensor", "dtype"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char file[512] = {0};
        uint64_t size = snprintf(file + 8, sizeof file - 16, "{%s}", cases[i][0]);
        for (char *quote; (quote = strchr(file + 8, '\''));)
            *quote = '"';
        memcpy(file, &size, sizeof size);
        sn_body body = {0};
        sn_status status =
            sn_body_decode_safetensors(&body, (sn_bytes){(uint8_t *)file, size + 16}, &schema, &last_error);
        expect_error(status, cases[i][1], cases[i][2]);
        if (status == SN_OK)
            assert_ptr_equal(sn_body_find(&body, "input")->data, file + 8 + size);
        sn_body_clear(&body);
    }
}

static sn_body random_body(test_rng *rng)
{
    sn_body body = {
        .fields = json_pack("{s:b, s:[s,f]}", "train", 1, "want", "a\"b", (double)rng_float(rng, 0, 1))};
    size_t shape[4];
    void *data;
    for (int i = 0; i < 4; i++)
        shape[i] = rng_int(rng, 1, 3);
    expect_ok(sn_body_allocate(&body, &data, "input", SN_F32, rng_int(rng, 1, 4), shape, &last_error));
    rng_floats(rng, data, body.tensors[0].count, -10, 10);
    expect_ok(sn_body_allocate(&body, &data, "labels", SN_I64, 1, shape, &last_error));
    rng_bytes(rng, data, shape[0] * sizeof(int64_t));
    return body;
}

static const struct {
    sn_status (*encode)(sn_buffer *, const sn_body *, sn_error *);
    sn_status (*decode)(sn_body *, sn_bytes, const sn_schema *, sn_error *);
} codecs[] = {{sn_body_encode_json, sn_body_decode_json},
              {sn_body_encode_safetensors, sn_body_decode_safetensors}};

static void bodies_round_trip(void **state)
{
    (void)state;
    test_rng rng = {3};
    for (int i = 0; i < 1000; i++) {
        sn_body body = random_body(&rng), back = {0};
        sn_buffer bytes = {0};
        expect_ok(codecs[i % 2].encode(&bytes, &body, &last_error));
        expect_ok(codecs[i % 2].decode(&back, sn_buffer_bytes(&bytes), &schema, &last_error));
        expect_same_tensors(&back, &body);
        assert_true(json_equal(back.fields, body.fields));
        sn_body_clear(&back);
        sn_body_clear(&body);
        sn_buffer_free(&bytes);
    }
}

/* jansson is the judge of syntax: with no tensors the two agree, and with them we accept no more. */
static void expect_as_jansson(sn_bytes text, bool accepted)
{
    sn_body body = {0};
    json_t *want = json_loadb((const char *)text.data, text.size, JSON_REJECT_DUPLICATES, NULL);
    json_t *lenient = json_loadb((const char *)text.data, text.size, JSON_DECODE_INT_AS_REAL, NULL);
    assert_true(!accepted || lenient || text.size < 4);
    sn_status status = sn_body_decode_json(&body, text, NULL, &last_error);
    if (json_is_object(want) && !memchr(text.data, '\0', text.size))
        assert_true(json_equal(want, body.fields));
    else
        assert_true(status != SN_OK || text.size < 4);
    json_decref(want);
    json_decref(lenient);
    sn_body_clear(&body);
}

static void damaged_bodies_are_read_or_refused(void **state)
{
    (void)state;
    test_rng rng = {4};
    for (int i = 0; i < 8000; i++) {
        sn_body body = random_body(&rng);
        sn_buffer bytes = {0};
        expect_ok(codecs[i % 2].encode(&bytes, &body, &last_error));
        sn_body_clear(&body);
        sn_bytes damaged = mutate(&rng, sn_buffer_bytes(&bytes));
        sn_status status = codecs[i % 2].decode(&body, damaged, &schema, &last_error);
        assert_true(status == SN_OK || (status == SN_INVALID && !body.tensors && !body.fields));
        if (i % 2 == 0)
            expect_as_jansson(damaged, status == SN_OK);
        sn_body_clear(&body);
        sn_buffer_free(&bytes);
        free((void *)damaged.data);
    }
}

static void json_replies_carry_every_type_but_no_nan(void **state)
{
    (void)state;
    const float nan = NAN;
    const double tenth = 0.1;
    const uint64_t ones = UINT64_MAX;
    const size_t one = 1;
    sn_body body = {0};
    sn_buffer out = {0};
    expect_ok(sn_body_borrow(&body, "a", SN_F64, 0, NULL, &tenth, &last_error));
    expect_ok(sn_body_borrow(&body, "b", SN_U64, 1, &one, &ones, &last_error));
    expect_ok(sn_body_borrow(&body, "c", SN_I8, 1, &one, &ones, &last_error));
    expect_error(sn_body_borrow(&body, "c", SN_I8, 1, &one, &ones, &last_error), "duplicate_field", "c");
    expect_ok(sn_body_encode_json(&out, &body, &last_error));
    expect_ok(sn_body_borrow(&body, "d", SN_F32, 1, &one, &nan, &last_error));
    expect_error(sn_body_encode_json(&out, &body, &last_error), "diverged", "d holds NaN");
    expect_bytes(sn_buffer_bytes(&out), sn_text_bytes("{\"a\":0.1,\"b\":[18446744073709551615],\"c\":[-1]}"));
    sn_buffer_free(&out);
    sn_body_clear(&body);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_is_read_as_people_write_it),
        cmocka_unit_test(bad_json_is_refused_with_its_place),
        cmocka_unit_test(safetensors_headers_are_checked),
        cmocka_unit_test(bodies_round_trip),
        cmocka_unit_test(damaged_bodies_are_read_or_refused),
        cmocka_unit_test(json_replies_carry_every_type_but_no_nan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
