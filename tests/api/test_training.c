/* Running and training: the figures, the order of calls, and what a refused request leaves behind. */
#include <math.h>

#include "tests/api/calls.h"

/* y = w . x with w = (1, 2), under squared error, so that every figure can be worked out by hand. */
static sealnet_session *line(const char *settings)
{
    sealnet_session *session = api_session(
        "{'policy': 'open', 'network': {'input': [2], 'batch': 4, %s}, 'layers': [{'type': 'dense', "
        "'outputs': 1, 'bias': false}, {'type': 'cost', 'loss': 'sse'}]}",
        settings);

    api_ok(session, "PUT /weights", "{'0.weight': [[1, 2]]}");
    return session;
}

static void assert_pair(sealnet_reply *reply, const char *name, float first, float second)
{
    size_t count = 0;
    const float *values = sealnet_reply_floats(reply, name, &count);

    assert_int_equal(count, 2);
    assert_floats_close(values, ((float[]){first, second}), 2, 1e-6);
}

static void assert_line(sealnet_session *session, float first, float second)
{
    assert_pair(API_CALL(sealnet_get_weights, session), "0.weight", first, second);
}

static void one_command_at_a_time(void **state)
{
    sealnet_session *session = line("'optimizer': {'lr': 0.25}");
    sealnet_request *truth = sealnet_request_new(), *rows = sealnet_request_new();

    (void)state;
    sealnet_request_tensor(truth, "truth", SEALNET_F32, 2, (size_t[]){1, 1}, (float[]){4});
    sealnet_request_tensor(rows, "input", SEALNET_F32, 2, (size_t[]){1, 2}, (float[]){3, 1});
    sealnet_request_fields(rows, "{\"train\": true}");
    API_CALL(sealnet_truth, session, truth);
    assert_field(API_CALL(sealnet_forward, session, rows), "rows", "1");
    assert_floats_close(sealnet_reply_floats(API_CALL(sealnet_output, session), "scores", NULL), (float[]){5},
                        1, 0);
    API_CALL(sealnet_backward, session, NULL);
    assert_pair(API_CALL(sealnet_input_grad, session), "input_grad", 2, 4);
    assert_field(API_CALL(sealnet_update, session, NULL), "", "{'step':1,'lr':0.25}");
    assert_line(session, 1 - 0.25F * 6, 2 - 0.25F * 2);
    assert_close(sealnet_reply_number(API_CALL(sealnet_loss, session), "loss"), 1, 1e-6);
    sealnet_request_free(truth);
    sealnet_request_free(rows);
}

static void overrides_last_for_one_update(void **state)
{
    sealnet_session *session = line("'optimizer': {'lr': 1, 'momentum': 0}, 'schedule': {'type': 'steps', "
                                    "'steps': [1, 3], 'scales': [0.5, 0.5]}");
    static const struct {
        const char *overrides;
        float lr, second_weight;
    } updates[] = {
        {"{'lr': 0.125, 'decay': 1}", 0.125F, 1.75F}, {"{'decay': 1}", 0.5F, 0.875F}, {"{}", 0.25F, 0.875F}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(updates); i++) {
        api_ok(session, "POST /forward", "{'input': [0, 0], 'truth': [0], 'train': true}"); /* no gradient */
        api_ok(session, "POST /backward", "{}");
        api_refused(session, 400, "lr", "POST /update", "{'lr': -1}");
        api_refused(session, 400, "beta1", "POST /update", "{'beta1': 0.5}");
        api_refused(session, 409, "expect_step", "POST /update", "{'expect_step': 9}");
        sealnet_reply *reply = api_ok(session, "POST /update", "%s", updates[i].overrides);
        assert_close(sealnet_reply_number(reply, "lr"), updates[i].lr, 1e-9);
        assert_line(session, updates[i].second_weight / 2, updates[i].second_weight);
    }
}

static void the_loss_is_a_mean_over_training_rows(void **state)
{
    sealnet_session *session = line("'optimizer': {'lr': 0}");

    (void)state;
    api_ok(session, "POST /step", "{'input': [0, 0], 'truth': [4]}");
    api_ok(session, "POST /evaluate", "{'input': [0, 0], 'truth': [100]}");
    api_ok(session, "POST /forward", "{'input': [0, 0], 'truth': [100]}");
    api_ok(session, "POST /forward", "{'input': [0, 0, 0, 0, 0, 0], 'truth': [0, 0, 2], 'train': true}");
    sealnet_reply *first = api_ok(session, "POST /loss", "{}");
    assert_field(first, "rows", "4");
    assert_close(sealnet_reply_number(first, "loss"), 5, 1e-6);
    assert_close(sealnet_reply_number(first, "avg_loss"), 5, 1e-6);
    api_refused(session, 409, NULL, "POST /loss", "{}");
    api_ok(session, "POST /step", "{'input': [0, 0], 'truth': [5]}");
    assert_close(sealnet_reply_number(api_ok(session, "POST /loss", "{}"), "avg_loss"), 0.9 * 5 + 2.5, 1e-6);
}

static void stashed_truth_serves_one_training_pass(void **state)
{
    sealnet_session *session = line("'optimizer': {'lr': 0}");

    (void)state;
    api_ok(session, "POST /truth", "{'truth': [3]}");
    api_refused(session, 400, "truth", "POST /truth", "{'truth': [[1, 2]]}");
    api_refused(session, 400, "labels", "POST /truth", "{}");
    api_refused(session, 400, "truth", "POST /step", "{'input': [0, 0, 0, 0]}");
    api_ok(session, "POST /evaluate", "{'input': [0, 0], 'truth': [100]}");
    assert_close(sealnet_reply_number(api_ok(session, "POST /step", "{'input': [0, 0]}"), "loss"), 9, 1e-6);
    api_refused(session, 400, "labels", "POST /step", "{'input': [0, 0]}");
}

static void a_step_equals_its_parts(void **state)
{
    sealnet_session *whole = api_tiny("'open'"), *parts = api_tiny("'open'");

    (void)state;
    for (int step = 0; step < 3; step++) {
        const char *rows = api_rows(8 - step, 6, step);
        sealnet_reply *reply = api_ok(
            whole, "POST /step", "{%s, 'want': ['input_grad', 'output'], 'expect_step': %d}", rows, step);
        sealnet_reply *forward =
            api_ok(parts, "POST /forward", "{%s, 'train': true, 'want': ['output']}", rows);
        api_ok(parts, "POST /predict", "{%s}", api_inputs(2, 6, 9));
        sealnet_reply *backward = api_ok(parts, "POST /backward", "{'want': ['input_grad']}");
        api_ok(parts, "POST /update", "{'expect_step': %d}", step);
        assert_field(reply, "scores", sealnet_reply_json(forward, "scores"));
        assert_field(reply, "input_grad", sealnet_reply_json(backward, "input_grad"));
        assert_field(reply, "step", api_text("%d", step + 1));
    }
    assert_string_equal(api_weights(whole), api_weights(parts));
}

static void a_middle_range_trains_on_a_gradient(void **state)
{
    sealnet_session *session =
        api_session("{'policy': 'open', 'network': {'input': [2], 'optimizer': {'lr': 1}}, "
                    "'layers': [{'type': 'dense', 'outputs': 1, 'bias': false}]}");

    (void)state;
    api_ok(session, "PUT /weights", "{'0.weight': [1, 2]}");
    api_refused(session, 409, NULL, "POST /step", "{'input': [3, 1], 'truth': [0]}");
    api_ok(session, "POST /forward", "{'input': [3, 1], 'train': true}");
    api_refused(session, 400, "grad", "POST /backward", "{}");
    api_refused(session, 400, "grad", "POST /backward", "{'grad': [1, 1]}");
    api_refused(session, 400, "want", "POST /backward", "{'grad': [1], 'want': ['weights']}");
    api_ok(session, "POST /backward", "{'grad': [[0.5]]}");
    assert_pair(API_CALL(sealnet_input_grad, session), "input_grad", 0.5F, 1);
    api_ok(session, "POST /update", "{}");
    assert_line(session, -0.5F, 1.5F);
}

static void outputs_are_ranked_and_scored(void **state)
{
    static const char rows[] = "'input': [[0, 6, 2, 5, 1, 3, 4], [1, 1, 0, 0, 0, 0, 1]]";
    sealnet_session *session = api_session("{'policy': {'output': 'top', 'loss': 'exact'}, "
                                           "'network': {'input': [7]}, 'layers': [{'type': 'softmax'}]}");
    sealnet_reply *reply = api_ok(session, "POST /predict", "{%s}", rows);

    (void)state;
    assert_field(reply, "labels", "[1,0]");
    assert_field(reply, "top", "[[1,3,6,5,2],[0,1,6,2,3]]");
    assert_string_equal(api_body(api_ok(session, "GET /output", "{}")), api_body(reply));
    assert_field(api_ok(session, "POST /evaluate", "{%s, 'labels': [1, 6]}", rows), "correct", "1");

    reply =
        api_ok(session, "POST /evaluate", "{'input': [0, 0, 0, 0, 0, 0, 0], 'truth': [1, 0, 0, 0, 0, 0, 0]}");
    assert_field(reply, "correct", "1");
    assert_close(sealnet_reply_number(reply, "loss"), log(7), 1e-6);
    assert_field(api_ok(session, "GET /output", "{}"), "labels", "[0]"); /* nothing of the longer batch */
}

static void every_form_of_input_reads_alike(void **state)
{
    static const char *const forms[] = {"[[[[0, 1, 0]], [[1, 1, 0]]]]", "[[0, 1, 0, 1, 1, 0]]",
                                        "[0, 1, 0, 1, 1, 0]"};
    static const uint8_t bytes[] = {0, 255, 0, 255, 255, 0};
    sealnet_session *session =
        api_session("{'policy': 'open', 'network': {'input': [2, 1, 3]}, 'layers': " TINY_LAYERS "}");
    sealnet_request *request = sealnet_request_new();

    (void)state;
    sealnet_request_tensor(request, "input", SEALNET_U8, 4, (size_t[]){1, 2, 1, 3}, bytes);
    const float *scores = sealnet_reply_floats(API_CALL(sealnet_predict, session, request), "scores", NULL);
    sealnet_request_free(request);
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        sealnet_reply *reply = api_ok(session, "POST /predict", "{'input': %s}", forms[i]);
        for (int k = 0; k < 7; k++)
            assert_close(sealnet_reply_number(reply, api_text("scores[0][%d]", k)), scores[k], 1e-6);
    }
    api_refused(session, 400, "input", "POST /predict",
                "{'input': [[[[0, 1], [1, 1], [0, 0]]]]}"); /* h, w, c */
}

static void calls_out_of_order_are_refused(void **state)
{
    static const char *const too_early[] = {"POST /backward", "POST /update", "POST /loss", "GET /output",
                                            "GET /input-grad"};
    sealnet_session *session = api_tiny("'open'");

    (void)state;
    for (size_t i = 0; i < COUNT_OF(too_early); i++)
        api_refused(session, 409, NULL, too_early[i], "{}");
    api_ok(session, "POST /forward", "{%s}", api_rows(8, 6, 0));
    api_refused(session, 409, NULL, "POST /backward", "{}");
    api_ok(session, "POST /forward", "{%s, 'train': true}", api_rows(8, 6, 0));
    api_refused(session, 400, "grad", "POST /backward", "{'grad': [1]}");
    api_ok(session, "POST /backward", "{}");
    api_refused(session, 409, NULL, "POST /backward", "{}");
}

#define ROW "'input': [1, 2, 3, 4, 5, 6]"

/* Batchnorm, dropout, a waiting pass, gradients and stashed truth would each show a request half done. */
static void refused_requests_leave_no_trace(void **state)
{
    static const struct {
        int status;
        const char *field, *route, *body;
    } cases[] = {
        {400, "want", "POST /step", ROW ", 'labels': [0], 'want': ['output', 'loss']"},
        {400, "want", "POST /step", ROW ", 'labels': [0], 'want': 'output'"},
        {409, "expect_step", "POST /step", ROW ", 'labels': [0], 'expect_step': 1"},
        {400, "expect_step", "POST /step", ROW ", 'labels': [0], 'expect_step': '0'"},
        {400, "lr", "POST /step", ROW ", 'labels': [0], 'lr': 1"},
        {400, NULL, "POST /step", ROW ", 'labels': [7]"},
        {400, NULL, "POST /step", ROW ", 'labels': [0.5]"},
        {400, "labels", "POST /step", ROW ", 'labels': [0, 1]"},
        {400, "truth", "POST /step", ROW ", 'labels': [0], 'truth': [1, 0, 0, 0, 0, 0, 0]"},
        {400, "input", "POST /step", "'labels': [0]"},
        {400, NULL, "POST /step", "'input': [], 'labels': []"},
        {400, "input", "POST /step", "'input': [[1, 2, 3], [4, 5, 6]], 'labels': [0]"},
        {400, NULL, "POST /step", "'input': [1, 2, 3, 4, 5, 1e39], 'labels': [0]"},
        {400, "want", "POST /forward", ROW ", 'labels': [0], 'train': true, 'want': ['input_grad']"},
        {400, "train", "POST /forward", ROW ", 'train': 1"},
        {400, "labels", "POST /predict", ROW ", 'labels': [0]"},
        {400, "labels", "POST /evaluate", ROW},
        {413, "labels", "POST /truth", "'labels': [0, 0, 0, 0, 0, 0, 0, 0, 0]"},
        {400, "momentum", "POST /update", "'momentum': 'high'"},
        {400, "reset", "POST /loss", "'reset': true"},
    };
    const char *results[2];

    (void)state;
    for (int with_refusals = 0; with_refusals < 2; with_refusals++) {
        sealnet_session *session = api_session("{'policy': 'open', 'network': " TINY_NETWORK ", 'layers': ["
                                               "{'type': 'dense', 'outputs': 7, 'batchnorm': true}, "
                                               "{'type': 'dropout'}, {'type': 'softmax'}]}");
        api_ok(session, "POST /forward", "{%s, 'train': true}", api_rows(8, 6, 1));
        api_ok(session, "POST /backward", "{}");
        api_ok(session, "POST /forward", "{%s, 'train': true}", api_rows(8, 6, 2));
        api_ok(session, "POST /truth", "{'labels': [1, 2, 3]}");
        for (size_t i = 0; with_refusals && i < COUNT_OF(cases); i++)
            api_refused(session, cases[i].status, cases[i].field, cases[i].route, "{%s}", cases[i].body);
        const char *output = api_body(api_ok(session, "GET /output", "{}"));
        api_ok(session, "POST /backward", "{}");
        api_ok(session, "POST /step", "{%s}", api_inputs(3, 6, 3));
        results[with_refusals] =
            api_text("%s %s %s", output, api_body(api_ok(session, "POST /loss", "{}")), api_weights(session));
    }
    assert_string_equal(results[0], results[1]);
}

static void divergence_keeps_the_weights(void **state)
{
    sealnet_session *session = line("'optimizer': {'lr': 1}");
    sealnet_request *request = sealnet_request_new();

    (void)state;
    sealnet_request_tensor(request, "input", SEALNET_F32, 1, (size_t[]){2}, (float[]){1, NAN});
    assert_int_equal(sealnet_predict(session, request, NULL), SEALNET_INVALID);
    sealnet_request_free(request);

    api_refused(session, 422, NULL, "POST /step", "{'input': [1e30, 1e30], 'truth': [0]}");
    api_refused(session, 422, NULL, "POST /predict", "{'input': [3e38, 3e38]}");
    api_refused(session, 409, NULL, "POST /update", "{}");
    api_refused(session, 409, NULL, "POST /loss", "{}");
    assert_field(api_ok(session, "POST /step", "{'input': [1, 0], 'truth': [0]}"), "step", "1");
    assert_line(session, -1, 2);
}

static void backward_answers_with_its_own_rows(void **state)
{
    sealnet_session *session = line("'seed': 1");

    (void)state;
    api_ok(session, "POST /forward", "{'input': [[1, 0], [0, 1]], 'truth': [0, 0], 'train': true}");
    api_ok(session, "POST /predict", "{'input': [5, 5]}");
    assert_pair(api_ok(session, "POST /backward", "{'want': ['output']}"), "scores", 1, 2);
}

static void an_update_that_diverges_takes_its_loss_along(void **state)
{
    sealnet_session *session = line("'optimizer': {'lr': 0}");

    (void)state;
    api_ok(session, "POST /step", "{'input': [1, 0], 'truth': [0]}");
    api_ok(session, "POST /forward", "{'input': [1e19, 0], 'truth': [0], 'train': true}");
    api_ok(session, "POST /backward", "{}");
    api_refused(session, 422, NULL, "POST /update", "{}");
    assert_close(sealnet_reply_number(api_ok(session, "POST /loss", "{}"), "loss"), 1, 1e-6);
}

/* Were there a size of truth at which the status changed, bisecting it would give the hidden loss. */
static void no_truth_turns_the_loss_into_a_status(void **state)
{
    sealnet_session *classifier = api_tiny("'infer'");
    sealnet_session *regressor =
        api_session("{'policy': 'infer', 'network': {'input': [6]}, 'layers': "
                    "[{'type': 'dense', 'outputs': 1}, {'type': 'cost', 'loss': 'sse'}]}");

    (void)state;
    for (int exponent = 1; exponent <= 38; exponent++) {
        api_refused(classifier, 400, "truth", "POST /evaluate", "{%s, 'truth': [3e%d, 0, 0, 0, 0, 0, 0]}",
                    api_inputs(1, 6, 1), exponent);
        api_ok(regressor, "POST /evaluate", "{%s, 'truth': [3e%d]}", api_inputs(1, 6, 1), exponent);
    }
}

static void labels_past_the_batch_are_a_mismatch(void **state)
{
    (void)state;
    api_refused(api_tiny("'open'"), 400, "labels", "POST /step",
                "{%s, 'labels': [0, 0, 0, 0, 0, 0, 0, 0, 0]}", api_inputs(8, 6, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        api_test(one_command_at_a_time),
        api_test(overrides_last_for_one_update),
        api_test(the_loss_is_a_mean_over_training_rows),
        api_test(stashed_truth_serves_one_training_pass),
        api_test(a_step_equals_its_parts),
        api_test(a_middle_range_trains_on_a_gradient),
        api_test(outputs_are_ranked_and_scored),
        api_test(every_form_of_input_reads_alike),
        api_test(calls_out_of_order_are_refused),
        api_test(refused_requests_leave_no_trace),
        api_test(divergence_keeps_the_weights),
        api_test(backward_answers_with_its_own_rows),
        api_test(an_update_that_diverges_takes_its_loss_along),
        api_test(no_truth_turns_the_loss_into_a_status),
        api_test(labels_past_the_batch_are_a_mismatch),
    };

    return cmocka_run_group_tests(tests, api_start, api_stop);
}
