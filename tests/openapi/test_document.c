/* Holds the document that a daemon serves to its table of commands, and to the names and defaults that it
 * reads. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "engine/engine.h"
#include "proto/command.h"
#include "proto/fields.h"
#include "server/worker/layer_json.h"
#include "server/worker/network_json.h"
#include "tests/daemon/http.h"

static json_t *document;

static int fetch_document(void **state)
{
    test_daemon_setup(state);
    const test_daemon *daemon = *state;
    const http_request request = {.method = "GET", .path = "/v1/openapi.json", .token = daemon->token};
    document = json_incref(http_expect(daemon, 200, request)->json);
    return document ? 0 : -1;
}

static int free_document(void **state)
{
    json_decref(document);
    return test_daemon_teardown(state);
}

static json_t *follow(json_t *value, const char *const *keys)
{
    for (; *keys; keys++)
        if (!(value = json_object_get(value, *keys)))
            check_fail("the document lacks \"%s\"", *keys);
    return value;
}

#define AT(value, ...) follow(value, SN_NAMES(__VA_ARGS__))
#define SCHEMA(...) AT(document, "components", "schemas", __VA_ARGS__)

static json_t *resolve(json_t *schema)
{
    const char *target = json_string_value(json_object_get(schema, "$ref"));

    return target ? SCHEMA(strrchr(target, '/') + 1) : schema;
}

static bool lists(const json_t *list, const char *name)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(json_string_value(json_array_get(list, i)), name) == 0)
            return true;
    return false;
}

static json_t *operation_of(const sn_command_info *info)
{
    char method[16] = "";

    for (size_t i = 0; info->method[i]; i++)
        method[i] = (char)tolower(info->method[i]);
    return AT(document, "paths", info->path, method);
}

static void the_operations_are_those_of_the_table(void **state)
{
    json_t *paths = AT(document, "paths");
    size_t count = 0, heads = 0;

    (void)state;
    for (sn_command command = 0; command < SN_CMD_COUNT; command++) {
        const sn_command_info *info = sn_command_describe(command);
        json_t *operation = operation_of(info), *roles = json_object_get(operation, "x-roles");
        const bool is_public = info->roles & SN_ROLE_STRANGER;

        assert_string_equal(json_string_value(AT(operation, "operationId")), info->name);
        assert_string_equal(json_string_value(AT(operation, "summary")), info->summary);
        AT(operation, "responses", info->creates ? "201" : info->defers ? "202" : "200", "content");
        assert_int_equal(json_is_array(json_object_get(operation, "security")), is_public);
        assert_int_equal(!json_object_get(AT(operation, "responses"), "401"), is_public);
        assert_int_equal(lists(roles, "predict"), !is_public && (info->roles & SN_ROLE_PREDICT));
        assert_int_equal(lists(roles, "key"), !is_public && (info->roles & SN_ROLE_KEY));
        if (sn_command_answers_head(command)) {
            heads++;
            assert_null(json_object_get(AT(paths, info->path, "head", "responses", "200"), "content"));
        }
    }
    for (void *at = json_object_iter(paths); at; at = json_object_iter_next(paths, at)) {
        const json_t *item = json_object_iter_value(at);
        count += json_object_size(item) - (json_object_get(item, "parameters") != NULL);
    }
    assert_int_equal(count, SN_CMD_COUNT + heads);
    assert_string_equal(json_string_value(AT(document, "info", "version")), SN_VERSION);
}

static void each_tensor_field_of_the_table_is_in_its_schema(void **state)
{
    (void)state;
    for (sn_command command = 0; command < SN_CMD_COUNT; command++) {
        const sn_command_info *info = sn_command_describe(command);
        json_t *content = json_object_get(json_object_get(operation_of(info), "requestBody"), "content");

        if (!json_object_get(content, "application/x-safetensors"))
            continue;
        for (const char *const *field = info->tensor_fields; *field; field++)
            AT(resolve(AT(content, "application/json", "schema")), "properties", *field);
    }
}

static void expect_names(const json_t *listed, const char *const *names)
{
    size_t count = 0;

    for (; names[count]; count++)
        if (!lists(listed, names[count]))
            check_fail("the document lacks the name \"%s\"", names[count]);
    assert_int_equal(json_array_size(listed), count);
}

/* Every `type` that one of a union's schemas takes. */
static void expect_types(json_t *variants, const char *const *names, const char *alias)
{
    json_t *types = json_array();

    for (size_t i = 0; i < json_array_size(variants); i++) {
        json_t *listed = AT(resolve(json_array_get(variants, i)), "properties", "type", "enum");
        for (size_t j = 0; j < json_array_size(listed); j++)
            if (!alias || strcmp(json_string_value(json_array_get(listed, j)), alias) != 0)
                json_array_append(types, json_array_get(listed, j));
    }
    expect_names(types, names);
    json_decref(types);
}

static void the_enums_are_the_engines(void **state)
{
    (void)state;
    expect_names(SCHEMA("Activation", "enum"), nn_activation_names);
    expect_names(SCHEMA("Loss", "enum"), nn_loss_names);
    expect_names(SCHEMA("Arithmetic", "enum"), nn_arithmetic_names);
    expect_types(SCHEMA("Layer", "oneOf"), nn_layer_names, "connected");
    expect_types(SCHEMA("Optimizer", "anyOf"), nn_optimizer_names, NULL);
    expect_types(SCHEMA("Schedule", "anyOf"), nn_schedule_names, NULL);
}

/* The daemon's refusal of a wrong choice lists the right ones. */
static void expect_choices(const http_reply *refusal, const json_t *listed)
{
    char wanted[256] = "one of";

    for (size_t i = 0, at = strlen(wanted); i < json_array_size(listed); i++)
        at += (size_t)snprintf(wanted + at, sizeof wanted - at, "%s %s", i ? "," : "",
                               json_string_value(json_array_get(listed, i)));
    assert_string_equal(reply_text(refusal, "code"), "unknown_choice");
    assert_string_equal(strstr(reply_text(refusal, "error"), "one of"), wanted);
}

static const http_reply *refused_creation(const test_daemon *daemon, const char *json)
{
    return http_expect(
        daemon, 400,
        (http_request){
            .method = "POST", .path = "/v1/sessions", .token = daemon->token, .body = sn_text_bytes(json)});
}

static void the_other_enums_are_those_that_the_daemon_offers(void **state)
{
    const test_session session = session_classifier(*state, 2, 2, 4);

    expect_choices(refused_creation(*state, "{\"policy\": \"?\"}"), SCHEMA("Profile", "enum"));
    expect_choices(refused_creation(*state, "{\"policy\": {\"output\": \"?\"}}"),
                   SCHEMA("OutputPolicy", "enum"));
    expect_choices(refused_creation(*state, "{\"policy\": {\"loss\": \"?\"}}"), SCHEMA("LossPolicy", "enum"));
    expect_choices(session_expect(&session, 400, "POST", "/tokens", "{\"scope\": \"?\"}"),
                   SCHEMA("Scope", "enum"));
    expect_choices(session_expect(&session, 400, "POST", "/step",
                                  "{\"input\": [1, 2], \"labels\": [0], \"want\": [\"?\"]}"),
                   SCHEMA("Want", "items", "enum"));
}

static json_t *variant_of(json_t *variants, const char *type)
{
    for (size_t i = 0; i < json_array_size(variants); i++) {
        json_t *variant = resolve(json_array_get(variants, i));
        if (lists(AT(variant, "properties", "type", "enum"), type))
            return variant;
    }
    check_fail("no schema has the type %s", type);
}

static bool same_value(const json_t *a, const json_t *b)
{
    return json_is_number(a) && json_is_number(b) ? json_number_value(a) == json_number_value(b)
                                                  : json_equal(a, b);
}

/* `written` has every field of its type, at its default. */
static void expect_fields(json_t *variants, json_t *written)
{
    const char *type = json_string_value(AT(written, "type"));
    json_t *properties = AT(variant_of(variants, type), "properties");

    for (void *at = json_object_iter(written); at; at = json_object_iter_next(written, at)) {
        const char *name = json_object_iter_key(at);
        json_t *field = AT(properties, name), *stated = json_object_get(field, "default");
        if (!stated)
            stated = json_object_get(resolve(field), "default");
        if (stated && !same_value(stated, json_object_iter_value(at)))
            check_fail("the default of %s in %s is not the daemon's", name, type);
    }
    if (json_object_size(properties) != json_object_size(written))
        check_fail("the schema of %s has a field that the daemon lacks", type);
}

static void each_layer_has_the_daemons_fields_and_defaults(void **state)
{
    (void)state;
    for (nn_layer_type type = 0; type < NN_LAYER_COUNT; type++) {
        nn_layer layer = nn_layer_defaults(type);

        /* These have no default, and are not written while they are zero. */
        layer.window.size[0] = layer.window.size[1] = 1;
        if (!layer.window.stride[0])
            layer.window.stride[0] = layer.window.stride[1] = 1;
        json_t *written = sn_layer_to_json(&layer);
        if (type == NN_LAYER_CONV) /* these are not written while they are false */
            json_object_update_missing_new(written, json_pack("{sb sb}", "binary", false, "xnor", false));
        expect_fields(SCHEMA("Layer", "oneOf"), written);
        json_decref(written);
    }
}

/* Takes over `given`. */
static void expect_setting(const char *field, const char *schema, json_t *given)
{
    json_t *json = json_pack("{s[i] so}", "input", 1, field, given);
    sn_network network;
    sn_error error;

    assert_int_equal(sn_network_from_json(&network, json, &error), SN_OK);
    expect_fields(SCHEMA(schema, "anyOf"), AT(network.json, field));
    sn_network_clear(&network);
    json_decref(json);
}

static void each_optimizer_and_schedule_has_the_daemons_fields_and_defaults(void **state)
{
    (void)state;
    for (int type = 0; type < NN_OPTIMIZER_COUNT; type++)
        expect_setting(
            "optimizer", "Optimizer",
            json_pack("{ss s{si si}}", "type", nn_optimizer_names[type], "dp", "clip", 1, "noise", 1));
    for (int type = 0; type < NN_SCHEDULE_COUNT; type++) {
        json_t *schedule = json_pack("{ss}", "type", nn_schedule_names[type]);
        if (type == NN_SCHEDULE_STEPS)
            json_object_update_new(schedule, json_pack("{s[i] s[i]}", "steps", 1, "scales", 1));
        if (type == NN_SCHEDULE_POLY || type == NN_SCHEDULE_COSINE)
            json_object_set_new(schedule, "steps", json_integer(1));
        expect_setting("schedule", "Schedule", schedule);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_operations_are_those_of_the_table),
        cmocka_unit_test(each_tensor_field_of_the_table_is_in_its_schema),
        cmocka_unit_test(the_enums_are_the_engines),
        cmocka_unit_test(the_other_enums_are_those_that_the_daemon_offers),
        cmocka_unit_test(each_layer_has_the_daemons_fields_and_defaults),
        cmocka_unit_test(each_optimizer_and_schedule_has_the_daemons_fields_and_defaults),
    };
    return cmocka_run_group_tests(tests, fetch_document, free_document);
}
