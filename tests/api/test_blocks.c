/* Layers that join paths or hold other layers, and the plans that networks run as. */
#include <math.h>
#include <string.h>

#include "tests/api/calls.h"

#define NETWORK "'network': {'input': [6], 'batch': 8, 'seed': 1, 'optimizer': {'type': 'adam', 'lr': 0.05}}"
#define DENSE "{'type': 'dense', 'outputs': 6}"
#define SOFTMAX "{'type': 'softmax'}"
#define SEPARABLE "{'type': 'separable', 'filters': 6, 'size': 1, 'batchnorm': true, 'activation': 'tanh'}"
#define RESIDUAL(layers, shortcut) "{'type': 'residual', 'layers': [" layers "], 'shortcut': [" shortcut "]}"
#define BLOCK RESIDUAL("{'type': 'batchnorm', 'eps': 0.5}, " RESIDUAL(SEPARABLE, ""), SEPARABLE)
#define EVERY_KIND                                                                                           \
    SEPARABLE ", " BLOCK                                                                                     \
              ", {'type': 'add', 'from': -2}, {'type': 'activation', 'activation': 'elu'}, " DENSE           \
              ", " SOFTMAX
#define DECONV "{'type': 'deconv', 'filters': 4, 'size': [2, 3], 'stride': 2, 'output_padding': [1, 0]}"
#define CONCAT(from) "{'type': 'concat', 'from': [" from "]}"
#define ELEMENTWISE(op, from) "{'type': 'elementwise', 'op': '" op "', 'from': " from "}"

static sealnet_session *with_layers(const char *policy, const char *layers)
{
    return api_session("{'policy': %s, " NETWORK ", 'layers': [%s]}", policy, layers);
}

static const char *step(sealnet_session *session)
{
    return api_body(api_ok(session, "POST /step", "{%s, 'want': ['output']}", api_rows(8, 6, 0)));
}

static const char *predict(sealnet_session *session)
{
    return api_body(api_ok(session, "POST /predict", "{%s}", api_inputs(8, 6, 1)));
}

static const char *nested(int depth)
{
    const char *layer = SEPARABLE;

    while (depth-- > 0)
        layer = api_text(RESIDUAL("%s", ""), layer);
    return layer;
}

static void sums_are_those_of_the_right_layers(void **state)
{
    sealnet_session *session =
        with_layers("'open'", "{'type': 'activation', 'activation': 'relu'}, " RESIDUAL(
                                  "{'type': 'activation', 'activation': 'hardtan'}",
                                  "") ", {'type': 'add', 'from': 0, 'activation': 'relu6'}");
    const float wanted[] = {0, 0, 1.5F, 3, 5, 6};
    size_t count;
    const float *scores = sealnet_reply_floats(
        api_ok(session, "POST /predict", "{'input': [[-1, 0, 0.5, 1, 2, 3]]}"), "scores", &count);

    (void)state;
    assert_int_equal(count, COUNT_OF(wanted));
    assert_memory_equal(scores, wanted, sizeof wanted);
}

static void blocks_survive_saving_and_a_restart(void **state)
{
    sealnet_session *session = with_layers("'open'", EVERY_KIND), *twin = with_layers("'open'", SEPARABLE);

    (void)state;
    api_ok(twin, "POST /layers", BLOCK);
    api_ok(twin, "POST /layers", "{'type': 'add', 'from': 0}");
    api_ok(twin, "POST /layers", "{'type': 'activation', 'activation': 'elu'}");
    api_ok(twin, "POST /layers", DENSE);
    api_ok(twin, "POST /layers", SOFTMAX);
    assert_string_equal(step(session), step(twin));
    sealnet_session *copy = api_copy(api_session("{}"), session);
    api_ok(session, "POST /checkpoint", "{}");
    api_restart(false);
    const char *next = step(twin);
    assert_string_equal(step(session), next);
    assert_string_equal(step(copy), next);
    assert_string_equal(api_weights(copy), api_weights(twin));
    assert_non_null(strstr(api_weights(copy), "\"1.layers.1.layers.0.depthwise.bn.running_var\""));
    sealnet_reply *description = api_ok(copy, "GET", "{}");
    assert_field(description, "layers[1].layers[0].eps", "0.5");
    assert_field(description, "layers[2].from", "-2");
    api_refused(copy, 400, "1.layers.0.running_var", "PUT /weights",
                "{'1.layers.0.running_var': [1, 1, 1, 1, 1, -1]}");
}

static void shaping_layers_survive_saving_and_a_restart(void **state)
{
    const char *layers = DECONV
        ", {'type': 'crop', 'size': 3, 'padding': [1, 0], 'flip': true, 'rescale': "
        "true}, " CONCAT("-1, 0") ", {'type': 'groupnorm', 'groups': 2, 'eps': "
                                  "0.5}, " ELEMENTWISE("mul", "2") ", " DENSE ", {'type': 'add', 'from': 0, "
                                                                   "'partial': true}, " SOFTMAX;
    sealnet_session *session = with_layers("'open'", layers), *twin = with_layers("'open'", layers);

    (void)state;
    assert_string_equal(step(session), step(twin));
    sealnet_session *copy = api_copy(api_session("{}"), session);
    api_ok(session, "POST /checkpoint", "{}");
    api_restart(true);
    const char *next = step(twin);
    assert_string_equal(step(session), next);
    assert_string_equal(step(copy), next);
    sealnet_reply *description = api_ok(copy, "GET", "{}");
    assert_field(description, "shapes", "[[4,3,3],[4,3,3],[8,3,3],[8,3,3],[8,3,3],[6],[6],[6]]");
    assert_field(description, "layers[0].output_padding", "[1,0]");
    assert_field(description, "layers[1].flip", "true");
    assert_field(description, "layers[2].from", "[-1,0]");
    assert_field(description, "layers[3].eps", "0.5");
    assert_field(description, "layers[4].op", "'mul'");
}

static void errors_name_the_nested_place(void **state)
{
    static const char *const cases[][2] = {
        {"layers", "{'type': 'residual'}"},
        {"layers", RESIDUAL("", "")},
        {"layers[1]", RESIDUAL(DENSE ", 7", "")},
        {"shortcut", "{'type': 'residual', 'layers': [" DENSE "], 'shortcut': {}}"},
        {"shortcut[0].size", RESIDUAL(DENSE, "{'type': 'conv', 'filters': 6}")},
        {"shortcut[0].size", RESIDUAL(DENSE, "{'type': 'conv', 'filters': 6, 'size': 3}")},
        {"layers[1].layers[0].eps",
         RESIDUAL(DENSE ", " RESIDUAL("{'type': 'batchnorm', 'eps': -1}", ""), "")},
        {"layers[1].from", RESIDUAL(DENSE ", {'type': 'add', 'from': 1}", "")},
        {"from", "{'type': 'add'}"},
        {"from", "{'type': 'concat', 'from': 0}"},
        {"from", CONCAT("")},
        {"from", CONCAT("0, 1")},
        {"from", CONCAT("0.5")},
        {"op", ELEMENTWISE("pow", "0")},
        {"op", "{'type': 'elementwise', 'from': 0}"},
        {"groups", "{'type': 'groupnorm'}"},
        {"size", "{'type': 'crop'}"},
        {"stride", "{'type': 'crop', 'size': 1, 'stride': 1}"},
        {"output_padding", "{'type': 'deconv', 'filters': 1, 'size': 1, 'output_padding': -1}"},
        {"output_padding", "{'type': 'conv', 'filters': 1, 'size': 1, 'output_padding': 0}"},
        {"from", "{'type': 'add', 'from': -3}"},
        {"activation", "{'type': 'activation'}"},
        {"groups", "{'type': 'separable', 'filters': 2, 'size': 1, 'groups': 2}"},
    };
    sealnet_session *session = with_layers("'open'", DENSE);
    const char *before = api_body(api_ok(session, "GET", "{}"));

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        api_refused(session, 400, cases[i][0], "POST /layers", "%s", cases[i][1]);
        api_refused(NULL, 400, api_text("layers[1].%s", cases[i][0]), "POST /v1/sessions",
                    "{" NETWORK ", 'layers': [" DENSE ", %s]}", cases[i][1]);
    }
    api_refused(session, 400, NULL, "POST /layers", RESIDUAL("{'type': 'dense', 'outputs': 5}", ""));
    api_refused(session, 413, NULL, "POST /layers", "%s", nested(7));
    assert_string_equal(api_body(api_ok(session, "GET", "{}")), before);
    api_ok(session, "POST /layers", "%s", nested(6));
    assert_string_equal(predict(api_copy(api_session("{}"), session)), predict(session));
}

static void freezing_reaches_nested_layers(void **state)
{
    sealnet_session *session = with_layers("'open'", BLOCK ", " SOFTMAX);

    (void)state;
    api_ok(session, "PUT /layers", "{'from': 1, 'freeze': true, 'layers': [" SOFTMAX "]}");
    const char *before = api_weights(session);
    step(session);
    assert_string_equal(api_weights(session), before);
}

static void joins_do_not_get_a_replacement_round_the_policy(void **state)
{
    static const struct {
        int status;
        const char *field, *layers;
    } cases[] = {
        {400, "layers[0].from", "{'type': 'add', 'from': 0}, " DENSE},
        {400, "layers[1].from", DENSE ", {'type': 'add', 'from': -3}, " DENSE},
        {400, "layers[1].from", DENSE ", " CONCAT("-1, 0") ", " DENSE},
        {400, "layers[0].from", CONCAT("-2") ", " DENSE},
        {400, "layers[0].from", ELEMENTWISE("sub", "0") ", " DENSE},
        /* paths that the caller knows */
        {403, "layers", "{'type': 'groupnorm', 'groups': 1}"},
        {403, "layers", "{'type': 'crop', 'size': 1}"},
        {403, "layers", DENSE ", " CONCAT("1")},
        {403, "layers", DENSE ", " CONCAT("2, 1")},
        {403, "layers", DENSE ", " ELEMENTWISE("sub", "1")},
        {403, "layers", "{'type': 'batchnorm'}"},
        {403, "layers", RESIDUAL(DENSE, "")},
        {403, "layers", DENSE ", {'type': 'add', 'from': 1}"},
        /* larger gradients */
        {403, "layers", DENSE ", " CONCAT("2, 2")},
        {403, "layers", DENSE ", " ELEMENTWISE("add", "-1")},
        {403, "layers", DENSE ", {'type': 'crop', 'size': 1, 'rescale': true}"},
        {403, "layers", DENSE ", " DENSE ", " ELEMENTWISE("div", "-2")},
        {403, "layers", RESIDUAL(DENSE, DENSE ", " DENSE ", " ELEMENTWISE("mul", "0"))},
        {403, "layers", RESIDUAL(DENSE, DENSE ", {'type': 'softmax', 'temperature': 0.01}")},
        {403, "layers",
         RESIDUAL(
             DENSE, DENSE
             ", {'type': 'softmax', 'temperature': 1000}") ", {'type': 'cost', 'loss': 'sse', 'scale': 100}"},
        {403, "layers", DENSE ", {'type': 'add', 'from': -1}"},
    };
    sealnet_session *session =
        with_layers("{'profile': 'strict', 'replace_from': 2}", DENSE ", " DENSE ", " DENSE ", " SOFTMAX);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        api_refused(session, cases[i].status, cases[i].field, "PUT /layers", "{'from': 2, 'layers': [%s]}",
                    cases[i].layers);
    api_ok(session, "PUT /layers", "{'from': 2, 'layers': [" DECONV "]}");
    api_ok(session, "PUT /layers", "{'from': 2, 'layers': [" DENSE ", " CONCAT("1, 2") ", " DENSE "]}");
    api_ok(session, "PUT /layers",
           "{'from': 2, 'layers': [" DENSE
           ", {'type': 'add', 'from': 1}, " RESIDUAL(DENSE, "") ", " DENSE ", " SOFTMAX "]}");
    api_refused(session, 403, "layers", "PUT /layers", "{'from': 5, 'layers': [" SOFTMAX "]}");
}

static void a_kept_product_does_not_bar_a_new_head(void **state)
{
    sealnet_session *session =
        with_layers("{'replace_from': 3}", DENSE ", " DENSE ", " ELEMENTWISE("mul", "0") ", " DENSE);

    (void)state;
    api_ok(session, "PUT /layers", "{'from': 3, 'layers': [" DENSE ", " SOFTMAX "]}");
    api_refused(session, 403, "layers", "PUT /layers",
                "{'from': 4, 'layers': [{'type': 'softmax', 'temperature': 0.5}]}");
}

static void a_plan_changes_nothing_and_tells_of_no_value(void **state)
{
    sealnet_session *session = with_layers("'strict'", SEPARABLE);

    (void)state;
    api_refused(api_session("{}"), 409, NULL, "GET /plan", "{}");
    api_ok(session, "GET /plan", "{}");
    api_ok(session, "POST /layers", RESIDUAL(DENSE, DENSE));
    api_ok(session, "POST /layers", SOFTMAX);
    sealnet_reply *plan = api_ok(session, "GET /plan", "{}");
    assert_field(api_ok(session, "GET", "{}"), "state", "'building'");
    assert_non_null(strstr(api_body(plan), "\"1.shortcut.0\""));
    assert_field(plan, "inference.nodes[0].inputs", "[]");
    assert_field(plan, "inference.nodes[1].inputs", "[0]");
    assert_field(plan, "inference.nodes[1].backward", "false");
    assert_true(api_has(plan, "training.arena_bytes"));

    api_ok(session, "POST /forward", "{%s, 'train': true}", api_rows(8, 6, 0));
    api_ok(session, "GET /plan", "{}");
    api_ok(session, "POST /backward", "{}");
    api_ok(session, "POST /update", "{}");
    api_use_token(sealnet_reply_string(api_ok(session, "POST /tokens", "{'scope': 'predict'}"), "token"));
    assert_string_equal(api_body(api_ok(session, "GET /plan", "{}")), api_body(plan));
    api_use_token(NULL);
    assert_field(api_ok(with_layers("'infer'", DENSE), "GET /plan", "{}"), "training", "null");
}

static void the_deepest_network_has_a_plan(void **state)
{
    const char *layers = SEPARABLE;

    (void)state;
    for (int count = 1; count < 2048; count *= 2)
        layers = api_text("%s, %s", layers, layers);
    sealnet_session *session = with_layers("'open'", layers);
    assert_non_null(strstr(api_body(api_ok(session, "GET /plan", "{}")), "\"2047"));
    api_refused(session, 413, NULL, "POST /layers", SOFTMAX);
    api_refused(with_layers("'open'", DENSE), 413, NULL, "POST /layers", RESIDUAL("%s", ""), layers);
}

/* The engine trusts a batch, so each route that runs one must have checked it. */
static void every_route_checks_its_rows(void **state)
{
    sealnet_session *session = api_tiny("'open'");
    sealnet_request *request = sealnet_request_new();
    float input[6] = {[5] = NAN};

    (void)state;
    sealnet_request_tensor(request, "input", SEALNET_F32, 2, (size_t[]){1, 6}, input);
    assert_int_equal(sealnet_predict(session, request, NULL), SEALNET_INVALID);
    assert_int_equal(sealnet_forward(session, request, NULL), SEALNET_INVALID);
    sealnet_request_tensor(request, "truth", SEALNET_F32, 2, (size_t[]){1, 7}, (float[7]){1});
    assert_int_equal(sealnet_evaluate(session, request, NULL), SEALNET_INVALID);
    assert_int_equal(sealnet_step(session, request, NULL), SEALNET_INVALID);
    input[5] = 0;
    assert_int_equal(sealnet_step(session, request, NULL), SEALNET_OK);
    sealnet_request_free(request);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        api_test(sums_are_those_of_the_right_layers),
        api_test(blocks_survive_saving_and_a_restart),
        api_test(shaping_layers_survive_saving_and_a_restart),
        api_test(a_kept_product_does_not_bar_a_new_head),
        api_test(errors_name_the_nested_place),
        api_test(freezing_reaches_nested_layers),
        api_test(joins_do_not_get_a_replacement_round_the_policy),
        api_test(a_plan_changes_nothing_and_tells_of_no_value),
        api_test(the_deepest_network_has_a_plan),
        api_test(every_route_checks_its_rows),
    };

    return cmocka_run_group_tests(tests, api_start, api_stop);
}
