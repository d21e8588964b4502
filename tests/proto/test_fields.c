#include "proto/fields.h"
#include "tests/proto/expect.h"

static json_t *parse(const char *text)
{
    json_t *object;
    expect_ok(sn_json_parse(&object, sn_text_bytes(text), &last_error));
    return object;
}

static void numbers_are_strict(void **state)
{
    (void)state;
    json_t *object = parse("{\"two\": 2.0, \"half\": 2.5, \"text\": \"2\", \"huge\": 1e30, \"none\": null}");
    int whole = 7;
    double real = 0;
    expect_ok(sn_field_int(&whole, object, "absent", 0, 1, &last_error));
    assert_int_equal(whole, 7);
    expect_ok(sn_field_int(&whole, object, "two", 2, 2, &last_error));
    expect_error(sn_field_int(&whole, object, "half", 0, 9, &last_error), "wrong_type",
                 "half must be a whole");
    expect_error(sn_field_int(&whole, object, "text", 0, 9, &last_error), "wrong_type", "text");
    expect_error(sn_field_int(&whole, object, "none", 0, 9, &last_error), "wrong_type", "none");
    expect_error(sn_field_int(&whole, object, "huge", 0, 9, &last_error), "out_of_range", "from 0 to 9");
    expect_error(sn_field_int(&whole, object, "two", 3, 9, &last_error), "out_of_range", "from 3 to 9");
    assert_string_equal(last_error.field, "two");
    assert_int_equal(whole, 2);
    expect_ok(sn_field_number(&real, object, "half", 0, 2.5, &last_error));
    expect_error(sn_field_number(&real, object, "huge", 0, 1, &last_error), "out_of_range", "huge");
    expect_error(sn_field_number(&real, object, "text", 0, 9, &last_error), "wrong_type", "text");
    assert_true(real == 2.5);
    json_decref(object);
}

static void other_types_are_strict(void **state)
{
    (void)state;
    json_t *object = parse("{\"type\": \"adam\", \"on\": true, \"list\": [1, 2]}"), *part = NULL;
    int choice = 0;
    bool flag = false;
    const char *text = NULL;
    expect_ok(sn_fields_known(object, SN_NAMES("type", "on", "list"), &last_error));
    expect_error(sn_fields_known(object, SN_NAMES("type", "list"), &last_error), "unknown_field",
                 "type, list");
    assert_string_equal(last_error.field, "on");
    expect_error(sn_fields_require(object, SN_NAMES("on", "lr"), &last_error), "missing_field", "lr");
    expect_ok(sn_field_enum(&choice, object, "type", SN_NAMES("sgd", "adam"), &last_error));
    expect_error(sn_field_enum(&choice, object, "type", SN_NAMES("a", "b"), &last_error), "unknown_choice",
                 "a, b");
    expect_ok(sn_field_bool(&flag, object, "on", &last_error));
    expect_error(sn_field_bool(&flag, object, "list", &last_error), "wrong_type", "true or false");
    expect_error(sn_field_string(&text, object, "type", 3, &last_error), "out_of_range", "3 bytes");
    expect_error(sn_field_list(&part, object, "list", 3, 4, &last_error), "out_of_range", "3 to 4");
    expect_error(sn_field_object(&part, object, "list", &last_error), "wrong_type", "an object");
    expect_ok(sn_field_list(&part, object, "list", 2, 2, &last_error));
    assert_true(choice == 1 && flag && json_array_size(part) == 2);
    json_decref(object);
}

static void syntax_errors_give_the_place_and_quote_nothing(void **state)
{
    (void)state;
    const char *cases[][2] = {{"{\n  \"a\": [1,\n 2,, \"secret\"]}", "line 3, column 4"},
                              {"{\"a\": secret}", "line 1"},
                              {"{\"secret\": 1, \"secret\": 2}", "twice"},
                              {"{\"secret\": \"\\u0000\"}", "NUL"},
                              {"{\"secret\": \"\xC0\"}", "UTF-8"},
                              {"{\"secret\": 1e999}", "too large"},
                              {"{\"secret\": ", "too soon"},
                              {"{} secret", "more text"},
                              {"{}, secret", "more text"},
                              {"[\"secret\"]", "an object"},
                              {"\xFF\xFE{", "UTF-16"},
                              {"{\"secret\": [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "too deeply"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *object;
        expect_error(sn_json_parse(&object, sn_text_bytes(cases[i][0]), &last_error), "invalid_json",
                     cases[i][1]);
        assert_null(object);
        assert_null(strstr(last_error.message, "secret"));
    }
}

static void large_texts_are_refused(void **state)
{
    (void)state;
    const char *fillers[] = {"{},", "                                "};
    for (size_t i = 0; i < COUNT_OF(fillers); i++) {
        sn_buffer text = {0};
        json_t *object;
        sn_buffer_append_text(&text, "{\"a\": [");
        for (int repeat = 0; repeat < SN_MAX_JSON_VALUES / 2; repeat++)
            sn_buffer_append_text(&text, fillers[i]);
        sn_buffer_append_text(&text, "1]}");
        expect_error(sn_json_parse(&object, sn_buffer_bytes(&text), &last_error), "too_large", "too large");
        sn_buffer_free(&text);
    }
}

static void values_are_written_as_they_were_read(void **state)
{
    (void)state;
    const char *text = "{\"a\\\"\":[0.1,0.30000000000000004,2.0,-7,null,{}],\"b\":\"\\n\xC3\xA9]\"}";
    json_t *object = parse(text);
    sn_buffer out = {0};
    sn_json_append(&out, object);
    expect_bytes(sn_buffer_bytes(&out), sn_text_bytes(text));
    sn_buffer_free(&out);
    json_decref(object);
}

static void errors_stay_printable(void **state)
{
    (void)state;
    sn_error_set(&last_error, SN_INVALID, "code", "size", "a\nb\xFF\xC3\xA9\xED\xA0\x80");
    assert_string_equal(last_error.message, "a?b?\xC3\xA9???");
    sn_error_within(&last_error, "layers[%d]", 2);
    assert_string_equal(last_error.field, "layers[2].size");
    sn_error_set(&last_error, SN_INVALID, "code", NULL, "%382s\xC3\xA9", "");
    assert_string_equal(last_error.message + 382, "?");
}

static void readers_and_buffers_keep_their_bounds(void **state)
{
    (void)state;
    sn_buffer buffer = {0};
    sn_buffer_append_u32(&buffer, 7);
    sn_reader reader = sn_reader_of(sn_buffer_bytes(&buffer));
    uint64_t wide = 1;
    uint32_t narrow;
    sn_bytes rest;
    assert_false(sn_take_u64(&reader, &wide) || wide != 0 || sn_take(&reader, UINT64_MAX, &rest));
    assert_true(sn_take_u32(&reader, &narrow) && narrow == 7 && reader.left == 0);
    uint8_t memory[3];
    sn_span span = {memory, sizeof memory};
    expect_error(sn_sink_write(sn_span_sink(&span), sn_buffer_bytes(&buffer), &last_error), "internal",
                 "room");
    assert_null(sn_buffer_reserve(&buffer, SIZE_MAX));
    sn_buffer_append_text(&buffer, "dropped");
    assert_int_equal(buffer.size, 4);
    expect_error(sn_buffer_status(&buffer, &last_error), "out_of_memory", "memory");
    sn_buffer_free(&buffer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_strict),
        cmocka_unit_test(other_types_are_strict),
        cmocka_unit_test(syntax_errors_give_the_place_and_quote_nothing),
        cmocka_unit_test(large_texts_are_refused),
        cmocka_unit_test(values_are_written_as_they_were_read),
        cmocka_unit_test(errors_stay_printable),
        cmocka_unit_test(readers_and_buffers_keep_their_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
