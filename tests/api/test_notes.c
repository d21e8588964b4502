/* A network's `classes` and `data`: where they travel, and when they may change. */
#include <string.h>

#include "tests/api/calls.h"

#define CLASSES "['cat','Cat','h\u00e9ron']"
#define DATA "{'columns':['a','b'],'scale':0.1,'whole':1.0,'none':null}"
#define NOTES "'classes': " CLASSES ", 'data': " DATA
#define HEAD "'from': 1, 'layers': [{'type': 'dense', 'outputs': 2}, {'type': 'softmax'}]"

static sealnet_session *with_notes(const char *policy)
{
    return api_session("{'policy': %s, 'network': {'input': [6], " NOTES "}, 'layers': " TINY_LAYERS "}",
                       policy);
}

static void assert_has_notes(sealnet_session *session)
{
    sealnet_reply *description = api_ok(session, "GET", "{}");

    assert_field(description, "network.classes", CLASSES);
    assert_field(description, "network.data.columns", "['a','b']");
    assert_field(description, "network.data.none", "null");
}

static void notes_travel_in_files_and_checkpoints(void **state)
{
    sealnet_session *session = with_notes("'strict'"), *copy = api_copy(api_tiny("'open'"), session);

    (void)state;
    api_ok(session, "PUT /network", "{'batch': 4}");
    api_ok(session, "POST /checkpoint", "{}");
    api_restart(true);
    assert_has_notes(session);
    assert_has_notes(copy);
    api_ok(copy, "PUT /network", "{" NOTES "}");
}

static void notes_change_only_while_building(void **state)
{
    sealnet_session *session = with_notes("'open'"), *plain = api_tiny("'open'");

    (void)state;
    api_ok(session, "PUT /network", "{'classes': [], 'data': {'old': 1}}");
    assert_false(api_has(api_ok(session, "GET", "{}"), "network.classes"));
    api_ok(session, "PUT /network", "{" NOTES "}");
    assert_false(api_has(api_ok(session, "GET", "{}"), "network.data.old"));
    api_ok(session, "POST /workspace", "{}");
    api_refused(session, 409, "classes", "PUT /network", "{'classes': ['cat']}");
    api_refused(session, 409, "classes", "PUT /network", "{'classes': []}");
    api_refused(session, 409, "data", "PUT /network", "{'data': {}}");
    assert_has_notes(session);
    api_ok(plain, "POST /workspace", "{}");
    api_refused(plain, 409, "data", "PUT /network", "{'data': {}}");
}

static void replacing_keeps_data_but_not_classes(void **state)
{
    sealnet_session *session = with_notes("{'replace_from': 1}");

    (void)state;
    api_refused(session, 400, "layers[1]", "PUT /layers", "{" HEAD ", 'classes': " CLASSES "}");
    api_refused(session, 400, "classes", "PUT /layers", "{" HEAD ", 'classes': ['a', 'a']}");
    assert_has_notes(session);
    api_ok(session, "PUT /layers", "{" HEAD ", 'classes': ['no', 'yes']}");
    assert_field(api_ok(session, "GET", "{}"), "network.classes", "['no','yes']");
    api_ok(session, "PUT /layers", "{" HEAD "}");
    sealnet_reply *description = api_ok(session, "GET", "{}");
    assert_false(api_has(description, "network.classes"));
    assert_true(api_has(description, "network.data.columns"));
}

static void bad_notes_are_refused(void **state)
{
    static const char *const cases[][2] = {{"classes", "'cat'"},
                                           {"classes", "[1]"},
                                           {"classes", "['a', 'b', 'a']"},
                                           {"data", "[]"},
                                           {"data", "null"}};
    sealnet_session *session = with_notes("'open'");

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        api_refused(session, 400, cases[i][0], "PUT /network", "{'%s': %s}", cases[i][0], cases[i][1]);
        api_refused(NULL, 400, api_text("network.%s", cases[i][0]), "POST /v1/sessions",
                    "{'network': {'input': [6], '%s': %s}}", cases[i][0], cases[i][1]);
    }
    api_refused(session, 400, NULL, "PUT /network", "{'classes': ['1', '2', '3', '4', '5', '6', '7', '8']}");
    assert_has_notes(session);
}

static void data_at_its_limits_can_be_loaded_again(void **state)
{
    const char *deep = "1", *zeros = "0";

    (void)state;
    for (int level = 1; level < 16; level++)
        deep = api_text("[%s]", deep);
    for (int count = 1; count < 1 << 17; count *= 2)
        zeros = api_text("%s,%s", zeros, zeros);
    const int room = (512 << 10) - (int)strlen("{'a':''}");
    const char *const cases[][2] = {
        {deep, api_text("[%s]", deep)},
        {api_text("[%s]", zeros + 4), api_text("[%s]", zeros + 2)},
        {api_text("'%*s'", room, ""), api_text("'%*s'", room + 1, "")},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sealnet_session *session = api_tiny("'open'");
        api_refused(session, 413, "data", "PUT /network", "{'data': {'a': %s}}", cases[i][1]);
        api_ok(session, "PUT /network", "{'data': {'a': %s}}", cases[i][0]);
        assert_true(api_has(api_ok(api_copy(api_session("{}"), session), "GET", "{}"), "network.data.a"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        api_test(notes_travel_in_files_and_checkpoints),  api_test(notes_change_only_while_building),
        api_test(replacing_keeps_data_but_not_classes),   api_test(bad_notes_are_refused),
        api_test(data_at_its_limits_can_be_loaded_again),
    };

    return cmocka_run_group_tests(tests, api_start, api_stop);
}
