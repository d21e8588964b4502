/* optimizer.dp, for rows that the caller feeds. The engine's tests hold the clipping and the noise to their
 * maths. */
#include "tests/api/calls.h"

#define WITH_DP(dp)                                                                                          \
    "'network': {'input': [6], 'batch': 8, 'seed': 1, 'optimizer': {'lr': 1, 'momentum': 0, 'dp': " dp "}}"
#define CREATE "POST /v1/sessions"

static void a_step_moves_the_weights_by_the_clip(void **state)
{
    sealnet_session *session = api_session("{'policy': 'open', " WITH_DP(
        "{'clip': 0.25, 'noise': 0}") ", 'layers': [{'type': 'dense', 'outputs': 1, "
                                      "'bias': false}, {'type': 'cost', 'loss': 'sse'}]}");

    (void)state;
    api_ok(session, "PUT /weights", "{'0.weight': [0, 0, 0, 0, 0, 0]}");
    api_ok(session, "POST /step",
           "{'input': [[30, 40, 0, 0, 0, 0], [0, 0, 0.01, 0, 0, 0]], 'truth': [1, 1]}");
    const float *weights = sealnet_reply_floats(API_CALL(sealnet_get_weights, session), "0.weight", NULL);
    assert_floats_close(weights, ((float[]){0.075F, 0.1F, 0.01F, 0, 0, 0}), 6, 1e-5);
}

static void neither_a_seed_nor_a_copy_repeats_the_noise(void **state)
{
    sealnet_session *first =
        api_session("{'policy': 'open', " WITH_DP("{'clip': 1, 'noise': 1}") ", 'layers': " TINY_LAYERS "}");
    sealnet_session *copy = api_copy(api_session("{}"), first);

    (void)state;
    assert_field(api_ok(copy, "GET", "{}"), "network.optimizer.dp", "{'clip':1.0,'noise':1.0}");
    assert_string_equal(api_weights(first), api_weights(copy));
    api_ok(first, "POST /step", "{%s}", api_rows(8, 6, 1));
    api_ok(copy, "POST /step", "{%s}", api_rows(8, 6, 1));
    assert_string_not_equal(api_weights(first), api_weights(copy));
}

static void a_caller_cannot_take_the_noise_away(void **state)
{
    sealnet_session *session =
        api_session("{" WITH_DP("{'clip': 1, 'noise': 1}") ", 'layers': " TINY_LAYERS "}");
    sealnet_session *exact =
        api_session("{'policy': 'open', " WITH_DP("{'clip': 1, 'noise': 0}") ", 'layers': " TINY_LAYERS "}");

    (void)state;
    api_refused(NULL, 403, NULL, CREATE, "{" WITH_DP("{'clip': 1, 'noise': 0}") "}");
    api_refused(session, 403, NULL, "PUT /network", "{'optimizer': {'dp': {'clip': 1, 'noise': 0}}}");
    api_ok(session, "POST /forward", "{%s, 'train': true}", api_rows(2, 6, 1));
    api_ok(session, "POST /backward", "{}");
    api_refused(session, 403, "optimizer", "PUT /network", "{'optimizer': {'dp': null}}");
    api_refused(session, 403, "optimizer", "PUT /network",
                "{'optimizer': {'type': 'sgd', 'lr': 1, 'momentum': 0}}");
    api_refused(session, 400, "dp", "POST /update", "{'dp': null}");
    api_refused(api_copy(api_session("{'policy': 'private'}"), exact), 403, NULL, "POST /step", "{%s}",
                api_rows(2, 6, 1));
}

static void it_changes_only_between_updates(void **state)
{
    sealnet_session *session = api_tiny("'open'");

    (void)state;
    api_ok(session, "POST /forward", "{%s, 'train': true}", api_rows(2, 6, 1));
    api_ok(session, "POST /backward", "{}");
    api_refused(session, 409, "optimizer.dp", "PUT /network",
                "{'optimizer': {'dp': {'clip': 1, 'noise': 1}}}");
    api_ok(session, "POST /update", "{}");
    api_ok(session, "PUT /network", "{'optimizer': {'dp': {'clip': 1, 'noise': 1}}}");
    api_ok(session, "POST /step", "{%s}", api_rows(2, 6, 1));
    api_ok(session, "PUT /network", "{'optimizer': {'dp': null}}");
    assert_false(api_has(api_ok(session, "GET", "{}"), "network.optimizer.dp"));
}

static void wrong_figures_and_live_batchnorm_are_named(void **state)
{
    (void)state;
    api_refused(NULL, 400, "network.optimizer.dp.clip", CREATE, "{" WITH_DP("{'clip': 0, 'noise': 1}") "}");
    api_refused(NULL, 400, "network.optimizer.dp.noise", CREATE, "{" WITH_DP("{'clip': 1, 'noise': -1}") "}");
    api_refused(NULL, 400, "network.optimizer.dp.noise", CREATE, "{" WITH_DP("{'clip': 1}") "}");
    api_refused(NULL, 400, "network.optimizer.dp", CREATE, "{" WITH_DP("true") "}");

    sealnet_session *session = api_session("{" WITH_DP("{'clip': 1, 'noise': 1}") "}");
    api_refused(session, 400, "batchnorm.frozen", "POST /layers",
                "{'type': 'dense', 'outputs': 2, 'batchnorm': true}");
    api_refused(session, 400, "layers[0].frozen", "POST /layers",
                "{'type': 'residual', 'layers': [{'type': 'batchnorm'}]}");
    api_ok(session, "POST /layers", "{'type': 'dense', 'outputs': 2, 'batchnorm': {'frozen': true}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        api_test(a_step_moves_the_weights_by_the_clip),
        api_test(neither_a_seed_nor_a_copy_repeats_the_noise),
        api_test(a_caller_cannot_take_the_noise_away),
        api_test(it_changes_only_between_updates),
        api_test(wrong_figures_and_live_batchnorm_are_named),
    };
    return cmocka_run_group_tests(tests, api_start, api_stop);
}
