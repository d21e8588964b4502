/* libsealnet against a real daemon. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/sealnet.h"
#include "tests/client/shell.h"

#define assert_ok(call)                                                                                      \
    ((call) == SEALNET_OK ? (void)0 : check_fail("%s: %s", #call, sealnet_error_message(client)))

/* y = Wx with W = [[1, 2], [3, 4]], under the squared error. */
static const float weights[] = {1, 2, 3, 4}, input[] = {1, -1};
static const size_t square[] = {2, 2}, one_row[] = {1, 2};

static sealnet_client *client;
static sealnet_session *session;
static sealnet_request *request;
static sealnet_reply *reply;

/* The place for the next reply. */
static sealnet_reply **next_reply(void)
{
    sealnet_reply_free(reply);
    reply = NULL;
    return &reply;
}

static sealnet_request *request_of(const char *name, const size_t *shape, const float *values)
{
    sealnet_request_free(request);
    request = sealnet_request_new();
    sealnet_request_tensor(request, name, SEALNET_F32, 2, shape, values);
    return request;
}

static void assert_tensor(const char *name, const float *want, size_t count)
{
    size_t got_count;
    const float *got = sealnet_reply_floats(reply, name, &got_count);
    assert_int_equal(got_count, count);
    assert_floats_close(got, want, count, 1e-6);
}

static int build_session(void **state)
{
    const test_daemon *daemon = *state;
    client = sealnet_client_new();
    assert_ok(sealnet_client_set(client, SEALNET_OPT_STATE_DIR, daemon->state_dir));
    assert_ok(sealnet_session_create(client, "{\"policy\": \"open\"}", &session, NULL));
    assert_ok(sealnet_set_network(session, "{\"input\": [2], \"optimizer\": {\"lr\": 0.5, \"momentum\": 0}}",
                                  NULL));
    assert_ok(sealnet_add_layer(session, "{\"type\": \"dense\", \"outputs\": 2, \"bias\": false}", NULL));
    assert_ok(sealnet_add_layer(session, "{\"type\": \"cost\", \"loss\": \"sse\"}", NULL));
    assert_ok(sealnet_set_weights(session, request_of("0.weight", square, weights), NULL));
    return 0;
}

static int free_session(void **state)
{
    (void)state;
    next_reply();
    sealnet_request_free(request);
    request = NULL;
    sealnet_session_free(session);
    sealnet_client_free(client);
    return 0;
}

static void the_commands_of_one_step_give_the_right_numbers(void **state)
{
    (void)state;
    assert_ok(sealnet_workspace(session, next_reply()));
    assert_true(sealnet_reply_number(reply, "bytes") > 0);
    assert_ok(sealnet_truth(session, request_of("truth", one_row, (float[]){0, -1}), NULL));
    sealnet_request_fields(request_of("input", one_row, input), "{\"train\": true}");
    assert_ok(sealnet_forward(session, request, NULL));
    assert_ok(sealnet_output(session, next_reply()));
    assert_tensor("scores", (float[]){-1, -1}, 2);
    assert_ok(sealnet_backward(session, NULL, NULL));
    assert_ok(sealnet_input_grad(session, next_reply()));
    assert_tensor("input_grad", (float[]){-2, -4}, 2);
    assert_ok(sealnet_update(session, NULL, next_reply()));
    assert_close(sealnet_reply_number(reply, "step"), 1, 0);
    assert_ok(sealnet_loss(session, next_reply()));
    assert_close(sealnet_reply_number(reply, "loss"), 1, 1e-6);
    assert_ok(sealnet_get_weights(session, next_reply()));
    assert_tensor("0.weight", (float[]){2, 1, 3, 4}, 4);
    assert_string_equal(sealnet_reply_tensor_name(reply, 0), "0.weight");
    assert_null(sealnet_reply_tensor_name(reply, 1));
}

static void a_request_is_reused_with_bytes_and_labels(void **state)
{
    (void)state;
    size_t count, rank;
    sealnet_request_tensor(request_of("input", one_row, input), "input", SEALNET_U8, 2, square,
                           (uint8_t[]){255, 0, 0, 51});
    assert_ok(sealnet_predict(session, request, next_reply()));
    assert_tensor("scores", (float[]){1, 3, 0.4F, 0.8F}, 4);
    assert_memory_equal(sealnet_reply_shape(reply, "scores", &rank), square, sizeof square);
    assert_int_equal(rank, 2);
    assert_memory_equal(sealnet_reply_labels(reply, "labels", &count), ((int32_t[]){1, 1}),
                        2 * sizeof(int32_t));
    assert_null(sealnet_reply_floats(reply, "labels", &count));
    assert_int_equal(count, 0);

    sealnet_request_labels(request, (int32_t[]){0, 1}, 2);
    assert_ok(sealnet_evaluate(session, request, next_reply()));
    assert_close(sealnet_reply_number(reply, "correct"), 1, 0);
    sealnet_request_fields(request, "{\"expect_step\": 0}");
    assert_ok(sealnet_step(session, request, NULL));
    assert_int_equal(sealnet_step(session, request, NULL), SEALNET_CONFLICT);
    sealnet_request_fields(request, "{\"expect_step\": 1}");
    assert_ok(sealnet_step(session, request, NULL));
}

static void a_saved_model_loads_into_another_session(void **state)
{
    (void)state;
    size_t size;
    assert_ok(sealnet_save_model(session, next_reply()));
    const void *file = sealnet_reply_bytes(reply, &size);
    assert_ok(sealnet_session_delete(session));
    assert_int_equal(sealnet_session_describe(session, NULL), SEALNET_NOT_FOUND);
    sealnet_session_free(session);

    assert_ok(sealnet_session_create(client, NULL, &session, NULL));
    assert_int_equal(sealnet_load_model(session, file, size - 1, NULL), SEALNET_INVALID);
    assert_ok(sealnet_load_model(session, file, size, NULL));
    assert_ok(sealnet_get_weights(session, next_reply()));
    assert_tensor("0.weight", weights, 4);
    assert_ok(sealnet_sessions(client, next_reply()));
    assert_contains(sealnet_reply_json(reply, "sessions"), sealnet_session_id(session));
}

/* Megabytes, so that they cross many of the transfer's buffers. */
static void large_tensors_cross_unchanged(void **state)
{
    (void)state;
    enum { SIDE = 701 };
    static float values[SIDE * SIDE];
    rng_floats(&(test_rng){5}, values, COUNT_OF(values), -1, 1);
    sealnet_session_free(session);
    assert_ok(sealnet_session_create(client,
                                     "{\"policy\": \"open\", \"network\": {\"input\": [701]}, "
                                     "\"layers\": [{\"type\": \"dense\", \"outputs\": 701}]}",
                                     &session, NULL));
    request_of("0.weight", (size_t[]){SIDE, SIDE}, values);
    sealnet_request_tensor(request, "0.bias", SEALNET_F32, 1, (size_t[]){SIDE}, values + 1);
    assert_ok(sealnet_set_weights(session, request, NULL));
    assert_ok(sealnet_get_weights(session, next_reply()));
    assert_tensor("0.weight", values, COUNT_OF(values));
    assert_tensor("0.bias", values + 1, SIDE);

    assert_ok(sealnet_client_set(client, SEALNET_OPT_TOKEN, "wrong"));
    assert_int_equal(sealnet_set_weights(session, request, NULL), SEALNET_UNAUTHORIZED);
}

static void fields_are_found_by_path(void **state)
{
    (void)state;
    assert_ok(sealnet_session_describe(session, next_reply()));
    assert_string_equal(sealnet_reply_string(reply, "layers[1].type"), "cost");
    assert_string_equal(sealnet_reply_json(reply, "network.input"), "[2]");
    assert_close(sealnet_reply_number(reply, "policy.train"), 1, 0);
    static const char *const absent[] = {"layers[2]", "layers[", "layers[]", "layers[-1]",
                                         "state.x",   "[0]",     ".",        NULL};
    for (size_t i = 0; i < COUNT_OF(absent); i++)
        assert_null(sealnet_reply_json(reply, absent[i]));
    assert_true(isnan(sealnet_reply_number(reply, "state")) && isnan(sealnet_reply_number(NULL, "step")));
}

static void a_refusal_carries_the_daemons_words(void **state)
{
    (void)state;
    assert_int_equal(sealnet_add_layer(session, "{\"type\": \"dense\", \"outputs\": -1}", next_reply()),
                     SEALNET_INVALID);
    assert_null(reply);
    assert_contains(sealnet_error_field(client), "outputs");

    assert_int_equal(sealnet_call(client, "PATCH", "/v1/info", NULL, 0, NULL, NULL, next_reply()),
                     SEALNET_WRONG_METHOD);
    assert_string_equal(sealnet_error_message(client), sealnet_reply_string(reply, "error"));
    assert_string_equal(sealnet_error_code(client), sealnet_reply_string(reply, "code"));
    assert_contains(sealnet_reply_header(reply, "allow"), "GET");
    assert_ok(sealnet_health(client));
    assert_string_equal(sealnet_error_message(client), "");
}

static void mistakes_are_refused_on_this_side(void **state)
{
    (void)state;
    sealnet_session *other;
    sealnet_request_fields(request_of("input", one_row, NULL), "{}");
    assert_int_equal(sealnet_predict(session, request, NULL), SEALNET_BAD_ARGUMENT);
    assert_string_equal(sealnet_error_field(client), "input");
    assert_int_equal(sealnet_predict(session, request_of("input", (size_t[]){SIZE_MAX, 2}, input), NULL),
                     SEALNET_BAD_ARGUMENT);
    sealnet_request_fields(request_of("input", one_row, input), "{oops");
    assert_int_equal(sealnet_predict(session, request, NULL), SEALNET_BAD_ARGUMENT);
    assert_int_equal(sealnet_predict(session, NULL, NULL), SEALNET_BAD_ARGUMENT);
    assert_int_equal(sealnet_output(NULL, NULL), SEALNET_BAD_ARGUMENT);
    assert_int_equal(sealnet_session_attach(client, "x/model", &other), SEALNET_BAD_ARGUMENT);
    assert_null(other);
    assert_int_equal(sealnet_call(client, "GET", "/a b", NULL, 0, NULL, NULL, NULL), SEALNET_BAD_ARGUMENT);
    assert_int_equal(sealnet_call(client, "GET", "/", NULL, 0, "a\r\nb: c", NULL, NULL),
                     SEALNET_BAD_ARGUMENT);
    assert_int_equal(sealnet_client_set(client, SEALNET_OPT_MAX, ""), SEALNET_BAD_ARGUMENT);

    assert_ok(sealnet_client_set(client, SEALNET_OPT_TOKEN, "a\r\nb: c"));
    assert_int_equal(sealnet_health(client), SEALNET_NOT_CONFIGURED);
    assert_ok(sealnet_client_set(client, SEALNET_OPT_URL, "file:///dev/null"));
    assert_int_equal(sealnet_health(client), SEALNET_NOT_CONFIGURED);
    assert_string_equal(sealnet_error_field(client), "url");
}

static void a_client_follows_its_state_folder_across_a_restart(void **state)
{
    test_daemon_stop(*state);
    assert_int_not_equal(sealnet_health(client), SEALNET_OK);
    test_daemon_restart(*state);
    assert_ok(sealnet_info(client, next_reply()));
    assert_string_equal(sealnet_reply_string(reply, "version"), sealnet_version());
}

#define session_test(test) cmocka_unit_test_setup_teardown(test, build_session, free_session)

int main(void)
{
    const struct CMUnitTest tests[] = {
        session_test(the_commands_of_one_step_give_the_right_numbers),
        session_test(a_request_is_reused_with_bytes_and_labels),
        session_test(a_saved_model_loads_into_another_session),
        session_test(large_tensors_cross_unchanged),
        session_test(fields_are_found_by_path),
        session_test(a_refusal_carries_the_daemons_words),
        session_test(mistakes_are_refused_on_this_side),
        session_test(a_client_follows_its_state_folder_across_a_restart),
    };
    return cmocka_run_group_tests(tests, test_daemon_setup, test_daemon_teardown);
}
