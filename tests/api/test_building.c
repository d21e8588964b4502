/* Creating a session, describing it, and giving it a network, layers and weights. */
#include <string.h>

#include "tests/api/calls.h"

static sealnet_reply *describe(sealnet_session *session)
{
    return API_CALL(sealnet_session_describe, session);
}

static void an_empty_session_describes_itself(void **state)
{
    sealnet_session *session = api_session("{}");
    sealnet_reply *reply = describe(session);

    (void)state;
    assert_field(reply, "state", "'building'");
    assert_field(reply, "network", "null");
    assert_field(reply, "layers", "[]");
    assert_field(reply, "step", "0");
    assert_field(reply, "policy.loss", "'coarse'");
    for (const char *const *route =
             (const char *const[]){"POST /layers", "POST /workspace", "GET /model", "PUT /weights",
                                   "POST /predict", "GET /output", NULL};
         *route; route++)
        api_refused(session, 409, NULL, *route, "{}");
}

static void layers_give_their_shapes(void **state)
{
    static const char *const layers[][2] = {
        {"{'type': 'conv', 'filters': 4, 'size': [3, 1], 'padding': [1, 0], 'batchnorm': true}", "[4,8,10]"},
        {"{'type': 'conv', 'filters': 4, 'size': 2, 'dilation': 2, 'groups': 2, 'padding': [0, 2, 1, 0]}",
         "[4,8,9]"},
        {"{'type': 'maxpool', 'size': 2}", "[4,4,4]"},
        {"{'type': 'avgpool', 'size': 2, 'stride': 1}", "[4,3,3]"},
        {"{'type': 'avgpool'}", "[4]"},
        {"{'type': 'dropout'}", "[4]"},
        {"{'type': 'connected', 'outputs': 3, 'bias': false, 'frozen': true}", "[3]"},
        {"{'type': 'softmax', 'temperature': 2}", "[3]"},
        {"{'type': 'cost', 'loss': 'cross_entropy'}", "[3]"},
    };
    sealnet_session *session = api_session("{'policy': 'open'}");

    (void)state;
    API_CALL(sealnet_set_network, session, api_text("{'input': [2, 8, 10], 'mean': [0.5, 0.25], 'seed': 9}"));
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        sealnet_reply *reply = API_CALL(sealnet_add_layer, session, api_text("%s", layers[i][0]));
        assert_int_equal(sealnet_reply_http_status(reply), 201);
        assert_field(reply, "index", api_text("%zu", i));
        assert_field(reply, "shape", layers[i][1]);
        assert_field(describe(session), api_text("shapes[%zu]", i), layers[i][1]);
    }
    sealnet_reply *built = describe(session);
    assert_field(built, "parameters", "88"); /* (24 + 16) + (32 + 4) + 12 */
    assert_field(built, "layers[6].type", "'dense'");
    assert_field(built, "layers[1].padding", "[0,2,1,0]");
    assert_field(built, "network.batch", "64");

    /* A description builds the same model again. */
    sealnet_session *twin =
        api_session("{'policy': 'open', 'network': %s, 'layers': %s}", sealnet_reply_json(built, "network"),
                    sealnet_reply_json(built, "layers"));
    assert_field(describe(twin), "layers", sealnet_reply_json(built, "layers"));
    assert_field(describe(twin), "network", sealnet_reply_json(built, "network"));
    assert_string_equal(api_weights(twin), api_weights(session));
}

static void using_a_session_ends_building(void **state)
{
    static const char *const routes[][2] = {
        {"POST /workspace", "{}"},
        {"GET /weights", "{}"},
        {"GET /model", "{}"},
        {"POST /forward", "{'input': [1, 2, 3, 4, 5, 6]}"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        sealnet_session *session = api_tiny("'open'");
        api_refused(session, 400, "input", "POST /forward", "{'input': [1]}");
        assert_field(describe(session), "state", "'building'");
        api_ok(session, routes[i][0], "%s", routes[i][1]);
        assert_field(describe(session), "state", "'ready'");
        api_refused(session, 409, NULL, "POST /layers", "{'type': 'cost', 'loss': 'sse'}");
    }
    sealnet_reply *workspace = API_CALL(sealnet_workspace, api_tiny("'infer'"));
    assert_true(sealnet_reply_number(workspace, "bytes") > 0 && sealnet_reply_number(workspace, "nodes") > 0);
}

static void a_seed_decides_the_initial_weights(void **state)
{
    const char *weights[5], *seeds[] = {"'seed': 1,", "'seed': 1,", "'seed': 2,", "", ""};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(seeds); i++)
        weights[i] = api_weights(api_session(
            "{'policy': 'open', 'network': {%s 'input': [6]}, 'layers': " TINY_LAYERS "}", seeds[i]));
    assert_string_equal(weights[0], weights[1]);
    assert_string_not_equal(weights[1], weights[2]);
    assert_string_not_equal(weights[3], weights[4]);
}

static void a_new_network_keeps_layers_and_given_weights(void **state)
{
    sealnet_session *session = api_session(
        "{'policy': 'open', 'network': {'input': [1, 4, 4], 'seed': 1}, 'layers': [{'type': 'conv', "
        "'filters': 2, 'size': 3}, {'type': 'dense', 'outputs': 2}]}");

    (void)state;
    api_ok(session, "PUT /weights", "{'0.bias': [3, 4], '0.weight': [1,2,3,4,5,6,7,8,9,1,2,3,4,5,6,7,8,9]}");
    api_ok(session, "PUT /network", "{'input': [1, 5, 5], 'optimizer': {'type': 'adam'}}");
    api_ok(session, "PUT /network", "{'batch': 3, 'optimizer': {'lr': 0.5}}");
    const char *before = api_body(describe(session));
    api_refused(session, 400, "layers[0].size", "PUT /network", "{'input': [1, 2, 2]}");
    api_refused(session, 409, "input", "PUT /network", "{'input': [3, 5, 5]}");

    sealnet_reply *after = describe(session);
    assert_string_equal(api_body(after), before);
    assert_field(after, "shapes", "[[2,3,3],[2]]");
    assert_field(after, "network.batch", "3");
    assert_field(after, "network.optimizer.type", "'adam'");
    assert_false(api_has(after, "network.seed"));
    assert_floats_close(sealnet_reply_floats(API_CALL(sealnet_get_weights, session), "0.bias", NULL),
                        ((float[]){3, 4}), 2, 0);
}

static void a_ready_network_changes_only_its_settings(void **state)
{
    sealnet_session *session = api_tiny("'open'");
    const char *weights = api_weights(session);

    (void)state;
    api_refused(session, 413, "input", "POST /predict", "{%s}", api_inputs(9, 6, 0));
    api_ok(session, "PUT /network", TINY_NETWORK);
    api_ok(session, "PUT /network", "{'batch': 9, 'schedule': {'type': 'exp', 'gamma': 0.5}}");
    api_refused(session, 409, "input", "PUT /network", "{'input': [7], 'batch': 2}");
    api_ok(session, "PUT /network", "{'seed': 2}");
    assert_field(describe(session), "network.seed", "1");
    api_refused(session, 409, "mean", "PUT /network", "{'mean': [1, 1, 1, 1, 1, 1]}");
    api_refused(session, 400, "optimizer.lr", "PUT /network", "{'batch': 2, 'optimizer': {'lr': -1}}");
    assert_string_equal(api_weights(session), weights);

    api_ok(session, "POST /forward", "{%s, 'train': true}", api_rows(9, 6, 0));
    api_ok(session, "POST /backward", "{}");
    assert_close(sealnet_reply_number(api_ok(session, "POST /update", "{}"), "lr"), 0.05, 1e-9);
}

static void bad_networks_are_named(void **state)
{
    static const char *const cases[][2] = {
        {"input", "'batch': 1"},
        {"input", "'input': [2, 2]"},
        {"input", "'input': [0]"},
        {"batch", "'input': [2], 'batch': 0"},
        {"seed", "'input': [2], 'seed': 0.5"},
        {"mean", "'input': [2], 'mean': [1]"},
        {"std", "'input': [2], 'std': [1, 0]"},
        {"bacth", "'input': [2], 'bacth': 1"},
        {"optimizer", "'input': [2], 'optimizer': 'adam'"},
        {"optimizer.type", "'input': [2], 'optimizer': {'type': 'rmsprop'}"},
        {"optimizer.lr", "'input': [2], 'optimizer': {'lr': 1e39}"},
        {"optimizer.beta1", "'input': [2], 'optimizer': {'beta1': 0.9}"},
        {"schedule.steps", "'input': [2], 'schedule': {'type': 'cosine'}"},
        {"schedule.scales", "'input': [2], 'schedule': {'type': 'steps', 'steps': [1, 2], 'scales': [1]}"},
    };
    sealnet_session *session = api_session("{}");

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        api_refused(session, 400, cases[i][0], "PUT /network", "{%s}", cases[i][1]);
        api_refused(NULL, 400, api_text("network.%s", cases[i][0]), "POST /v1/sessions", "{'network': {%s}}",
                    cases[i][1]);
    }
    assert_field(describe(session), "network", "null");
}

static void bad_layers_are_named(void **state)
{
    static const char *const cases[][2] = {
        {"type", "'filters': 1"},
        {"type", "'type': 'lstm'"},
        {"filters", "'type': 'conv', 'size': 1"},
        {"filters", "'type': 'conv', 'size': 1, 'filters': '4'"},
        {"size", "'type': 'conv', 'size': [1, 1, 1], 'filters': 4"},
        {"size", "'type': 'conv', 'size': 9, 'filters': 4"},
        {"groups", "'type': 'conv', 'size': 1, 'filters': 4, 'groups': 2"},
        {"size", "'type': 'maxpool'"},
        {"stride", "'type': 'maxpool', 'size': 2, 'stride': 0"},
        {"padding", "'type': 'maxpool', 'size': 2, 'padding': -1"},
        {"size", "'type': 'avgpool', 'size': 0"},
        {"outputs", "'type': 'dense', 'outputs': 4294967297"},
        {"batchnorm", "'type': 'dense', 'outputs': 1, 'batchnorm': 1"},
        {"batchnorm.esp", "'type': 'dense', 'outputs': 1, 'batchnorm': {'esp': 1}"},
        {"filters", "'type': 'dense', 'outputs': 1, 'filters': 1"},
        {"probability", "'type': 'dropout', 'probability': 1.5"},
        {"loss", "'type': 'cost'"},
    };
    sealnet_session *session = api_session("{'network': {'input': [3, 8, 8]}}");
    const char *sessions = api_body(API_CALL(sealnet_sessions, api_client()));

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        api_refused(session, 400, cases[i][0], "POST /layers", "{%s}", cases[i][1]);
        api_refused(NULL, 400, api_text("layers[1].%s", cases[i][0]), "POST /v1/sessions",
                    "{'network': {'input': [3, 8, 8]}, 'layers': [{'type': 'dropout'}, {%s}]}", cases[i][1]);
    }
    api_refused(NULL, 400, "layers[0]", "POST /v1/sessions", "{'network': {'input': [3]}, 'layers': [null]}");
    api_refused(NULL, 400, "layers", "POST /v1/sessions", "{'network': {'input': [3]}, 'layers': {}}");
    api_refused(NULL, 400, "network", "POST /v1/sessions", "{'layers': [{'type': 'softmax'}]}");
    api_refused(NULL, 413, NULL, "POST /v1/sessions",
                "{'network': {'input': [100000]}, 'layers': [{'type': 'dense', 'outputs': 1000000}]}");
    assert_field(describe(session), "layers", "[]");
    assert_string_equal(api_body(API_CALL(sealnet_sessions, api_client())), sessions);
}

static void one_bad_tensor_sets_none(void **state)
{
    static const char *const cases[][2] = {
        {"0.weight", "[[1, 2], [3, 4], [5, 6]]"}, /* transposed */
        {"0.weight", "[1, 2, 3]"},
        {"0.bias", "[1, 2]"},
        {"0.bn.running_var", "[1, -1]"},
        {"opt.m.0.weight", "[1, 2, 3, 4, 5, 6]"},
    };
    sealnet_session *session = api_session("{'policy': 'open', 'network': {'input': [3]}, "
                                           "'layers': [{'type': 'dense', 'outputs': 2, 'batchnorm': true}]}");
    const char *before = api_weights(session);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        api_refused(session, 400, cases[i][0], "PUT /weights", "{'0.bn.bias': [7, 7], '%s': %s}", cases[i][0],
                    cases[i][1]);
    assert_string_equal(api_weights(session), before);
}

static void dead_ends_are_warned_of(void **state)
{
    static const char *const cases[][2] = {
        {"'policy': 'open', " TINY, NULL},
        {"'policy': 'private', " TINY, "recipients"},
        {"'policy': {'plain_weights': true}, 'network': {'input': [1]}, 'layers': [{'type': 'dropout'}]",
         "no loss"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sealnet_reply *reply = api_ok(NULL, "POST /v1/sessions", "{%s}", cases[i][0]);
        assert_false(api_has(reply, cases[i][1] ? "warnings[1]" : "warnings[0]"));
        assert_non_null(strstr(api_body(reply), cases[i][1] ? cases[i][1] : "warnings"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        api_test(an_empty_session_describes_itself),
        api_test(layers_give_their_shapes),
        api_test(using_a_session_ends_building),
        api_test(a_seed_decides_the_initial_weights),
        api_test(a_new_network_keeps_layers_and_given_weights),
        api_test(a_ready_network_changes_only_its_settings),
        api_test(bad_networks_are_named),
        api_test(bad_layers_are_named),
        api_test(one_bad_tensor_sets_none),
        api_test(dead_ends_are_warned_of),
    };

    return cmocka_run_group_tests(tests, api_start, api_stop);
}
