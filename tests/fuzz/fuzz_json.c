/* JSON bodies. What we accept, jansson accepts; each number is the one that strtof or strtold reads; and the
 * body comes back the same from our encoder. */
#include <math.h>
#include <stdlib.h>

#include "proto/codec.h"
#include "proto/fields.h"
#include "tests/fuzz/fuzz.h"

static const sn_schema schemas[] = {
    {.floats = SN_NAMES("input", "truth"), .integers = SN_NAMES("labels")},
    {.all_floats = true},
};

void fuzz_seeds(void)
{
    sn_body body = fuzz_sample_body(SN_F32);
    sn_buffer text = {0};
    REQUIRE_OK(sn_body_encode_json(&text, &body, &fuzz_error));
    fuzz_seed(sn_buffer_bytes(&text));
    text.size = 0;
    json_object_clear(body.fields);
    REQUIRE_OK(sn_body_encode_json(&text, &body, &fuzz_error));
    fuzz_seed(sn_buffer_bytes(&text));
    /* Halfway between two floats, where a digit far along decides. */
    fuzz_seed(sn_text_bytes("{\"input\":[1.000000059604644775390625,16777217,7.00649232162408535e-46,"
                            "3.4028235677973366e38],\"labels\":[2.0,12e2,9223372036854775807]}"));
    sn_buffer_free(&text);
    text = fuzz_read_file("examples/lenet.json");
    fuzz_seed(sn_buffer_bytes(&text));
    sn_buffer_free(&text);
    sn_body_clear(&body);
}

/* `at` is where the tensor's array starts, in text that ends in NUL. */
static void compare_with_libc(const sn_tensor *tensor, char *at)
{
    for (size_t i = 0; i < tensor->count; i++) {
        at += strspn(at, "[], \t\r\n");
        if (tensor->dtype == SN_I64) {
            REQUIRE(strtold(at, &at) == (long double)sn_tensor_integer_at(tensor, i));
        } else {
            float want = strtof(at, &at), got = (float)sn_tensor_real_at(tensor, i);
            REQUIRE(isfinite(got) && got == want && !signbit(got) == !signbit(want));
        }
    }
    at += strspn(at, "[], \t\r\n");
    REQUIRE(*at == '"' || *at == '}');
}

/* Gives the value at `*at`, and moves past it and the white space behind. */
static json_t *take_value(char **at)
{
    json_error_t place;
    json_t *value =
        json_loads(*at, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, &place);
    REQUIRE(value);
    *at += place.position;
    *at += strspn(*at, " \t\r\n");
    return value;
}

/* Walks the top-level members with jansson alone. */
static void compare_with_jansson(const sn_body *body, sn_bytes input)
{
    REQUIRE(input.size == 0 || !memchr(input.data, '\0', input.size));
    char *text = strndup((const char *)input.data, input.size), *at = strchr(text, '{');
    json_t *whole =
        at ? json_loads(at, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL) : json_object();
    REQUIRE(whole && json_object_size(whole) == json_object_size(body->fields) + body->tensor_count);
    for (size_t left = json_object_size(whole); at && left > 0; left--) {
        at++;
        json_t *name = take_value(&at);
        const sn_tensor *tensor = sn_body_find(body, json_string_value(name));
        REQUIRE(*at++ == ':');
        if (tensor)
            compare_with_libc(tensor, at);
        else
            REQUIRE(json_object_get(body->fields, json_string_value(name)));
        json_decref(take_value(&at));
        json_decref(name);
    }
    json_decref(whole);
    free(text);
}

static void try_body(sn_bytes input, const sn_schema *schema)
{
    sn_body body = {0}, again = {0};
    sn_buffer text = {0};
    if (!fuzz_accepted(sn_body_decode_json(&body, input, schema, &fuzz_error))) {
        REQUIRE(!body.fields && !body.tensors);
        return;
    }
    compare_with_jansson(&body, input);
    REQUIRE_OK(sn_body_encode_json(&text, &body, &fuzz_error));
    REQUIRE_OK(sn_body_decode_json(&again, sn_buffer_bytes(&text), schema, &fuzz_error));
    fuzz_require_same_body(&body, &again);
    sn_body_clear(&body);
    sn_body_clear(&again);
    sn_buffer_free(&text);
}

void fuzz_one(sn_bytes input)
{
    json_t *object;
    for (size_t i = 0; i < sizeof schemas / sizeof *schemas; i++)
        try_body(input, &schemas[i]);
    if (fuzz_accepted(sn_json_parse(&object, input, &fuzz_error)))
        compare_with_jansson(&(sn_body){.fields = object}, input);
    json_decref(object);
}
