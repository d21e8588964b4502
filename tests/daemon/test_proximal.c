/* FedProx through the routes. engine/test_optimizers.c holds its arithmetic to the reference. */
#include <math.h>

#include "server/common/system.h"
#include "tests/daemon/jobs.h"

#define LR 0.5
#define MU 0.6

enum { BIASES = 3 };

typedef struct {
    double values[BIASES];
} biases;

static test_session site_with(const test_daemon *daemon, double mu)
{
    const json_t *info = admin_get(daemon, "/v1/info")->json;
    const test_session session =
        job_session(daemon, textf("{\"policy\": {\"profile\": \"open\", \"federation\": {\"aggregator\": "
                                  "\"%s\", \"sites\": [\"%s\"],"
                                  " \"min_sites\": 1, \"proximal\": %g}}, " TINY_MODEL "}",
                                  member_text(info, "recipient"), member_text(info, "signer"), mu));

    session_expect(&session, 200, "PUT", "/network",
                   textf("{\"optimizer\": {\"lr\": %g, \"momentum\": 0}}", LR));
    return session;
}

static biases biases_of(const test_session *session)
{
    http_request request = session_request(session, "GET", "/weights", (sn_bytes){0});
    biases found;

    request.headers = "Accept: application/json\r\n";
    const json_t *list = json_object_get(http_expect(session->daemon, 200, request)->json, "0.bias");
    assert_int_equal(json_array_size(list), BIASES);
    for (size_t i = 0; i < BIASES; i++)
        found.values[i] = json_number_value(json_array_get(list, i));
    return found;
}

typedef void training(const test_session *session, const test_item *data);

static void by_step(const test_session *session, const test_item *data)
{
    (void)data;
    session_step(session);
}

static void by_update(const test_session *session, const test_item *data)
{
    (void)data;
    for (int pass = 0; pass < 2; pass++) {
        session_expect(session, 200, "POST", "/forward",
                       "{\"input\": [[1, 2]], \"labels\": [1], \"train\": true}");
        session_expect(session, 200, "POST", "/backward", "");
    }
    session_expect(session, 200, "POST", "/update", "");
}

static void by_job(const test_session *session, const test_item *data)
{
    job_run(session, data, "\"steps\": 1, \"batch\": 10");
}

/* The rows and the noise move nothing that shows, and a clipped pull would not either. */
static void by_private_job(const test_session *session, const test_item *data)
{
    job_run(session, data, "\"steps\": 1, \"batch\": 10, \"dp\": {\"clip\": 1e-6, \"noise\": 2}");
}

static void every_update_is_pulled_to_where_the_round_began(void **state)
{
    training *const ways[] = {by_step, by_update, by_job, by_private_job};
    test_daemon *daemon = *state;

    for (size_t way = 0; way < COUNT_OF(ways); way++) {
        const test_session pulled = site_with(daemon, MU), plain = site_with(daemon, 0);
        const test_item data =
            job_data(daemon, daemon->token, ways[way] == by_private_job ? BUDGET_OF(50) : "{}");
        const biases start = biases_of(&pulled);

        session_step(&pulled);
        session_step(&plain);
        const biases first = biases_of(&pulled);
        test_daemon_restart(daemon);
        ways[way](&pulled, &data);
        ways[way](&plain, &data);

        const biases got = biases_of(&pulled), unpulled = biases_of(&plain);
        for (size_t i = 0; i < BIASES; i++) {
            const double pull = LR * MU * (first.values[i] - start.values[i]);
            assert_true(fabs(pull) > 1e-3);
            assert_close(got.values[i], unpulled.values[i] - pull, 1e-5);
        }
    }
}

static void copy_model(const test_session *to, const test_session *from)
{
    sn_buffer file = session_save(from);

    session_load(to, 200, sn_buffer_bytes(&file));
    sn_buffer_free(&file);
}

/* With no momentum, a site's first step in a round is just a plain one, and its second is not. */
static void expect_fresh_anchor(const test_session *pulled, const test_session *plain)
{
    for (int step = 0; step < 2; step++) {
        session_step(pulled);
        session_step(plain);
        assert_int_equal(is_close(biases_of(pulled).values[0], biases_of(plain).values[0], 1e-6), step == 0);
    }
}

static void a_load_and_an_average_each_move_the_anchor(void **state)
{
    const test_session hub = site_with(*state, MU), site = site_with(*state, MU),
                       plain = site_with(*state, 0);

    session_step(&hub);
    session_step(&site);
    session_step(&plain);
    copy_model(&site, &hub);
    expect_fresh_anchor(&site, &plain);

    sn_buffer file = reply_copy(session_expect(&site, 200, "GET", "/contribution", ""));
    http_expect(*state, 200, session_request(&hub, "POST", "/contributions", sn_buffer_bytes(&file)));
    sn_buffer_free(&file);
    session_expect(&hub, 200, "POST", "/average", "");
    copy_model(&plain, &hub); /* whose own policy drops the federation, and the pull with it */
    expect_fresh_anchor(&hub, &plain);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(every_update_is_pulled_to_where_the_round_began, NULL),
        DAEMON_TEST(a_load_and_an_average_each_move_the_anchor, NULL),
    };
    return sn_process_start("test") ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
