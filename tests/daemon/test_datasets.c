/* The routes of datasets: who may call them, what they take, and what they refuse. */
#include <math.h>

#include "server/common/system.h"
#include "tests/daemon/audit_log.h"
#include "tests/daemon/dataset_calls.h"

#define ANY_KEY "{\"name\": \"somebody\"}"

static test_dataset admins_dataset(const test_daemon *daemon)
{
    return dataset_create(daemon, daemon->token, "");
}

/* The reply must have these members, and may have others. */
static void expect_members(const http_reply *reply, const char *json)
{
    json_t *wanted = json_loads(json, 0, NULL);

    assert_non_null(wanted);
    for (void *at = json_object_iter(wanted); at; at = json_object_iter_next(wanted, at))
        if (!json_equal(json_object_iter_value(at), json_object_get(reply->json, json_object_iter_key(at))))
            check_fail("%.*s lacks %s", (int)reply->body.size, reply->body.data, json);
    json_decref(wanted);
}

static void expect_refusal(const http_reply *reply, const char *code, const char *field)
{
    expect_members(reply, textf("{\"code\": \"%s\", \"field\": \"%s\"}", code, field));
}

static void a_dataset_is_filled_closed_and_deleted(void **state)
{
    const test_daemon *daemon = *state;
    const test_dataset d =
        dataset_create(daemon, daemon->token,
                       "{\"name\": \"'); --\\n\", \"about\": {\"classes\": [\"é\", 0.1]}, " BUDGET "}");

    expect_members(dataset_show(&d),
                   "{\"name\": \"'); --\\n\", \"about\": {\"classes\": [\"é\", 0.1]}, \"rows\": 0,"
                   " \"shape\": null, \"closed\": false, \"readers\": [], \"owner\": \"admin\"}");
    const json_t *budget = json_object_get(dataset_show(&d)->json, "budget");
    assert_true(json_number_value(json_object_get(budget, "delta")) == 1e-5);
    expect_members(dataset_as(&d, d.token, 409, "POST", "/close", ""), "{\"code\": \"dataset_empty\"}");
    expect_members(dataset_append(&d, 200, TWO_ROWS), "{\"rows\": 2}");
    const char *retried = "{\"input\": [5, 6], \"labels\": [9], \"expect_rows\": 2}";
    expect_members(dataset_append(&d, 200, retried), "{\"rows\": 3}");
    expect_refusal(dataset_append(&d, 409, retried), "row_count_mismatch", "expect_rows");
    for (int i = 0; i < 2; i++)
        expect_members(
            dataset_as(&d, d.token, 200, "POST", "/close", ""),
            "{\"rows\": 3, \"shape\": [2], \"dtype\": \"F32\", \"targets\": \"labels\", \"closed\": true}");
    expect_members(dataset_append(&d, 409, TWO_ROWS), "{\"code\": \"dataset_closed\"}");
    const struct {
        float input[2];
        int32_t label;
    } rows[] = {{{1, 2}, 0}, {{3, 4}, 1}, {{5, 6}, 9}};
    dataset_expect_rows(&d, rows, sizeof rows);
    assert_null(json_object_get(reply_item(admin_get(daemon, "/v1/datasets"), "datasets", d.id), "about"));

    dataset_as(&d, d.token, 200, "DELETE", "", "");
    dataset_as(&d, d.token, 404, "GET", "", "");
    assert_int_equal(dataset_file_size(&d), -1);
    assert_int_equal(audit_count(daemon, "admin", "dataset_create", d.id, 0), 1);
    assert_int_equal(audit_count(daemon, "admin", "dataset_append", d.id, 0), 2);
    assert_int_equal(audit_count(daemon, "admin", "dataset_delete", d.id, 0), 1);
}

static void a_reader_only_looks_and_a_stranger_finds_nothing(void **state)
{
    const test_daemon *daemon = *state;
    const test_credential owner = key_create(daemon, ANY_KEY), reader = key_create(daemon, ANY_KEY),
                          other = key_create(daemon, ANY_KEY), stranger = key_create(daemon, ANY_KEY);
    const test_dataset d =
        dataset_create(daemon, owner.token,
                       textf("{" BUDGET ", \"readers\": [\"%s\", {\"key\": \"%s\", \"epsilon\": 0.5}]}",
                             other.id, reader.id));
    const test_dataset none = {.daemon = daemon, .id = "000000000000000000000000"};
    const char *const outsiders[] = {stranger.token, daemon->token};
    const char *const calls[][3] = {{"GET", "", ""},
                                    {"POST", "/rows", TWO_ROWS},
                                    {"POST", "/rows", "{\"expect_rows\": -1}"},
                                    {"POST", "/close", ""},
                                    {"PUT", "/readers", "{\"readers\": []}"},
                                    {"DELETE", "", ""}};

    dataset_append(&d, 200, TWO_ROWS);
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        const char *const *call = calls[i];
        dataset_as(&d, reader.token, i == 0 ? 200 : 403, call[0], call[1], call[2]);
        for (size_t j = 0; j < COUNT_OF(outsiders); j++) {
            const char *absent = textf(
                "%s", reply_text(dataset_as(&none, outsiders[j], 404, call[0], call[1], call[2]), "error"));
            assert_string_equal(
                reply_text(dataset_as(&d, outsiders[j], 404, call[0], call[1], call[2]), "error"), absent);
        }
    }
    expect_members(dataset_show(&d), "{\"rows\": 2, \"closed\": false}");
    assert_int_equal(reply_count(dataset_show(&d), "readers"), 2);
    assert_int_equal(audit_count(daemon, reader.id, "dataset_delete", NULL, 403), 1);
    assert_int_equal(reply_count(call_as(daemon, stranger.token, 200, "GET", "/v1/datasets", ""), "datasets"),
                     0);
    assert_non_null(
        reply_item(call_as(daemon, reader.token, 200, "GET", "/v1/datasets", ""), "datasets", d.id));
    const json_t *seen = json_object_get(dataset_as(&d, reader.token, 200, "GET", "", "")->json, "readers");
    assert_int_equal(json_array_size(seen), 1);
    assert_true(json_number_value(json_object_get(json_array_get(seen, 0), "epsilon")) == 0.5);

    dataset_as(&d, owner.token, 400, "PUT", "/readers",
               textf("{\"readers\": [\"%s\", \"nobody\"]}", stranger.id));
    dataset_as(&d, reader.token, 200, "GET", "", "");
    dataset_as(&d, stranger.token, 404, "GET", "", "");
    dataset_as(&d, owner.token, 200, "PUT", "/readers",
               textf("{\"readers\": [{\"key\": \"%s\", \"epsilon\": null, \"spent\": 0}]}", stranger.id));
    dataset_as(&d, reader.token, 404, "GET", "", "");
    dataset_as(&d, stranger.token, 200, "GET", "", "");

    call_as(daemon, daemon->token, 200, "DELETE", textf("/v1/keys/%s", stranger.id), "");
    expect_members(dataset_show(&d), "{\"rows\": 2, \"readers\": []}");
    assert_true(dataset_file_size(&d) > 0);
    call_as(daemon, daemon->token, 200, "DELETE", textf("/v1/keys/%s", owner.id), "");
    assert_int_equal(dataset_file_size(&d), -1);
}

static void impossible_terms_make_no_dataset(void **state)
{
    const test_daemon *daemon = *state;
    const test_credential key = key_create(daemon, ANY_KEY);
    const char *const cases[][2] = {
        {"\"budget\": {\"epsilon\": 0, \"delta\": 1e-5}", "budget.epsilon"},
        {"\"budget\": {\"epsilon\": -1, \"delta\": 1e-5}", "budget.epsilon"},
        {"\"budget\": {\"epsilon\": 1e300, \"delta\": 1e-5}", "budget.epsilon"},
        {"\"budget\": {\"epsilon\": 1, \"delta\": 0}", "budget.delta"},
        {"\"budget\": {\"epsilon\": 1, \"delta\": 1}", "budget.delta"},
        {"\"budget\": {\"epsilon\": 1}", "budget.delta"},
        {"\"budget\": {}", "budget.epsilon"},
        {"\"budget\": 3", "budget"},
        {"\"about\": []", "about"},
        {"\"rows\": 3", "rows"},
        {"\"readers\": [\"admin\"]", "readers"},
        {BUDGET ", \"readers\": [\"monitor\"]", "readers[0]"},
        {BUDGET ", \"readers\": [\"admin\", \"admin\"]", "readers[1]"},
        {BUDGET ", \"readers\": [7]", "readers[0]"},
        {BUDGET ", \"readers\": [{\"key\": \"admin\", \"epsilon\": 0}]", "readers[0].epsilon"},
        {textf(BUDGET ", \"readers\": [\"%s\"]", key.id), "readers[0]"},
        {textf(BUDGET ", \"readers\": [\"%s\"]", daemon->token), "readers[0]"},
    };
    char json[512];

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        snprintf(json, sizeof json, "{%s}", cases[i][0]);
        const http_reply *reply = call_as(daemon, key.token, 400, "POST", "/v1/datasets", json);
        assert_string_equal(reply_text(reply, "field"), cases[i][1]);
        assert_false(reply_holds(reply, daemon->token));
    }
    assert_int_equal(reply_count(call_as(daemon, key.token, 200, "GET", "/v1/datasets", ""), "datasets"), 0);
}

static void bad_rows_change_nothing(void **state)
{
    const test_dataset d = admins_dataset(*state);
    static const struct {
        const char *json, *code, *field;
        bool needs_layout;
    } cases[] = {
        {"{\"labels\": [0]}", "missing_field", "input", false},
        {"{\"input\": [[1, 2]]}", "missing_field", "labels", false},
        {"{\"input\": [[1, 2]], \"labels\": [0], \"truth\": [[1]]}", "invalid_value", "truth", false},
        {"{\"input\": [], \"labels\": []}", "wrong_shape", "input", false},
        {"{\"input\": [[]], \"labels\": [0]}", "wrong_shape", "input", false},
        {"{\"input\": [[1, 2]], \"labels\": [0, 1]}", "wrong_shape", "labels", false},
        {"{\"input\": [[1, 2]], \"labels\": [[0, 1]]}", "wrong_shape", "labels", false},
        {"{\"input\": [1, 2, 3], \"labels\": [0, 1]}", "wrong_shape", "input", false},
        {"{\"input\": [[1, 2]], \"labels\": [-1]}", "label_out_of_range", "labels", false},
        {"{\"input\": [[1, 2]], \"labels\": [2147483648]}", "label_out_of_range", "labels", false},
        {"{\"input\": [[1, 2]], \"labels\": [0], \"rows\": 1}", "unknown_field", "rows", false},
        {"{\"input\": [[1, 2, 3]], \"labels\": [0]}", "wrong_shape", "input", true},
        {"{\"input\": [[1, 2]], \"truth\": [[1]]}", "wrong_targets", "truth", true},
    };
    const float spoilt[] = {1, 2, 3, NAN};
    const double huge[] = {1, 2, 1e39, 4};
    const int32_t labels[] = {0, 1};
    const sn_tensor two_labels = TENSOR("labels", SN_I32, labels, 2);

    expect_refusal(dataset_append(&d, 400, "{\"input\": [1, 2], \"truth\": [1, 2]}"), "wrong_shape", "input");
    for (int rows = 0; rows <= 2; rows += 2) {
        const int64_t size = reply_integer(dataset_show(&d), "bytes");
        for (size_t i = 0; i < COUNT_OF(cases); i++)
            if (rows || !cases[i].needs_layout)
                expect_refusal(dataset_append(&d, 400, cases[i].json), cases[i].code, cases[i].field);
        assert_true(reply_holds(
            http_finish(dataset_begin_append(&d, TENSOR("input", SN_F32, spoilt, 2, 2), two_labels), 400),
            "input[1] holds NaN"));
        expect_refusal(
            http_finish(dataset_begin_append(&d, TENSOR("input", SN_F64, huge, 2, 2), two_labels), 400),
            "not_finite", "input");
        expect_refusal(
            http_finish(dataset_begin_append(&d, TENSOR("input", SN_I32, labels, 2, 1), two_labels), 400),
            rows ? "wrong_shape" : "wrong_dtype", "input");
        expect_refusal(http_finish(dataset_begin_append(&d, TENSOR("input", SN_F32, spoilt, 1, 2),
                                                        TENSOR("labels", SN_F32, spoilt, 1)),
                                   400),
                       "wrong_dtype", "labels");
        assert_int_equal(dataset_file_size(&d), size);
        expect_members(dataset_append(&d, 200, TWO_ROWS), textf("{\"rows\": %d}", rows + 2));
    }
}

static void every_type_is_stored_as_its_value(void **state)
{
    const test_dataset d = admins_dataset(*state);
    const float truth[] = {0.25F}, single[] = {1, -2};
    const sn_tensor inputs[] = {TENSOR("input", SN_F64, ((const double[]){1, -2}), 1, 2),
                                TENSOR("input", SN_F32, single, 1, 1, 2),
                                TENSOR("input", SN_F16, ((const uint16_t[]){0x3C00, 0xC000}), 2),
                                TENSOR("input", SN_BF16, ((const uint16_t[]){0x3F80, 0xC000}), 1, 2),
                                TENSOR("input", SN_U8, ((const uint8_t[]){255, 0}), 1, 2)};
    const float rows[][3] = {{1, -2, 0.25F}, {1, -2, 0.25F}, {1, -2, 0.25F}, {1, -2, 0.25F}, {1, 0, 0.25F}};

    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        http_finish(dataset_begin_append(&d, inputs[i], TENSOR("truth", SN_F32, truth, 1)), 200);
    expect_refusal(http_finish(dataset_begin_append(&d, inputs[0], TENSOR("truth", SN_U8, "\1", 1)), 400),
                   "wrong_dtype", "truth");
    expect_refusal(
        http_finish(dataset_begin_append(&d, inputs[0], TENSOR("truth", SN_F32, &(float){INFINITY}, 1)), 400),
        "not_finite", "truth");
    expect_members(dataset_show(&d), "{\"shape\": [2], \"targets\": \"truth\", \"truth_shape\": [1]}");
    dataset_expect_rows(&d, rows, sizeof rows);
}

static void pixels_stay_bytes_and_keep_their_layout(void **state)
{
    const test_dataset d = admins_dataset(*state);
    const uint8_t pixels[12] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
    const sn_tensor mask = TENSOR("truth", SN_U8, ((const uint8_t[]){255, 0}), 1, 2);
    struct {
        uint8_t input[12];
        float truth[2];
    } row = {.truth = {1, 0}};

    http_finish(dataset_begin_append(&d, TENSOR("input", SN_U8, pixels, 1, 3, 2, 2), mask), 200);
    expect_refusal(
        http_finish(dataset_begin_append(&d, TENSOR("input", SN_U8, pixels, 1, 2, 2, 3), mask), 400),
        "wrong_shape", "input");
    expect_refusal(dataset_append(&d, 400, "{\"input\": [1,2,3,4,5,6,7,8,9,10,11,12], \"truth\": [1, 0]}"),
                   "wrong_dtype", "input");
    expect_members(dataset_show(&d), "{\"shape\": [3, 2, 2], \"dtype\": \"U8\", \"bytes\": 62}");
    memcpy(row.input, pixels, sizeof pixels);
    dataset_expect_rows(&d, &row, sizeof row);
}

static void racing_appends_each_land_once(void **state)
{
    enum { CALLS = 8 };
    const test_dataset d = admins_dataset(*state);
    const char *path = textf("/v1/datasets/%s/rows", d.id);
    const char *guarded = "{\"input\": [1], \"labels\": [0], \"expect_rows\": 0}";
    int calls[CALLS], landed = 0, counts = 0;

    for (int i = 0; i < CALLS; i++)
        calls[i] = http_begin(d.daemon, &(http_request){"POST", path, d.token, NULL, sn_text_bytes(guarded)});
    for (int i = 0; i < CALLS; i++)
        landed += reply_of(calls[i])->status == 200;
    assert_int_equal(landed, 1);
    for (int i = 0; i < CALLS; i++)
        calls[i] =
            dataset_begin_append(&d, TENSOR("input", SN_F32, &(float){1}, 1), TENSOR("labels", SN_U8, "", 1));
    for (int i = 0; i < CALLS; i++)
        counts |= 1 << reply_integer(http_finish(calls[i], 200), "rows");
    assert_int_equal(counts, ((1 << CALLS) - 1) << 2);

    float rows[CALLS + 1][2] = {0};
    for (int i = 0; i <= CALLS; i++)
        rows[i][0] = 1;
    dataset_expect_rows(&d, rows, sizeof rows);
}

static void quotas_hold_against_a_rush_and_come_back(void **state)
{
    enum { CALLS = 4, ROWS = 100, FILE_SIZE = 16 + ROWS * (PATTERN_WIDTH + 36) };
    const test_daemon *daemon = *state;
    const test_credential key =
        key_create(daemon, textf("{\"name\": \"q\", \"quota\": {\"datasets\": %d, \"dataset_bytes\": %d}}",
                                 CALLS, 2 * FILE_SIZE));
    test_dataset d[CALLS], full = {0}, empty = {0};
    int calls[CALLS];
    int64_t on_disk = 0;

    for (int i = 0; i < CALLS; i++)
        d[i] = dataset_create(daemon, key.token, "");
    expect_members(call_as(daemon, key.token, 429, "POST", "/v1/datasets", ""),
                   "{\"code\": \"dataset_quota\"}");
    for (int i = 0; i < CALLS; i++)
        calls[i] = dataset_begin_pattern(&d[i], 0, ROWS);
    for (int i = 0; i < CALLS; i++) {
        *(reply_of(calls[i])->status == 200 ? &full : &empty) = d[i];
        on_disk += dataset_file_size(&d[i]);
    }
    assert_int_equal(on_disk, 2 * FILE_SIZE);
    const json_t *listed = reply_item(admin_get(daemon, "/v1/keys"), "keys", key.id);
    assert_int_equal(member_integer(listed, "datasets"), CALLS);
    assert_int_equal(member_integer(listed, "dataset_bytes"), 2 * FILE_SIZE);
    assert_int_equal(member_integer(json_object_get(listed, "quota"), "datasets"), CALLS);
    expect_members(http_finish(dataset_begin_pattern(&full, ROWS, 1), 429), "{\"code\": \"dataset_quota\"}");
    dataset_as(&full, key.token, 200, "DELETE", "", "");
    http_finish(dataset_begin_pattern(&empty, 0, ROWS), 200);
    dataset_create(daemon, key.token, "");
}

static void the_list_fits_whatever_others_share(void **state)
{
    test_daemon *daemon = *state;
    const test_credential other = key_create(daemon, ANY_KEY);
    const char *recipient = textf("%s", reply_text(admin_get(daemon, "/v1/info"), "recipient"));

    /* As long as a name gets: 200 characters that JSON must escape. */
    test_daemon_stop(daemon);
    store_edit(daemon,
               textf("DELETE FROM readers; DELETE FROM datasets;"
                     "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3999)"
                     " INSERT INTO datasets (id, key, name, created, epsilon, delta, wrapped_key, recipient)"
                     " SELECT printf('%%024d', i), iif(i > 3000, 'admin', '%s'), printf('%%.200c', char(1)), "
                     "'', '1', '0.1', 'ff', '%s' FROM n;"
                     "INSERT INTO readers SELECT id, 'admin', '0' FROM datasets WHERE key != 'admin'",
                     other.id, recipient));
    test_daemon_restart(daemon);
    const test_dataset last = admins_dataset(daemon);
    expect_members(call_as(daemon, daemon->token, 429, "POST", "/v1/datasets", ""),
                   "{\"code\": \"dataset_quota\"}");
    const http_reply *list = admin_get(daemon, "/v1/datasets");
    assert_int_equal(reply_count(list, "datasets"), 2000);
    assert_non_null(reply_item(list, "datasets", last.id));
}

static void no_row_is_in_a_file_or_a_reply(void **state)
{
    const test_daemon *daemon = *state;
    const test_dataset d = dataset_create(daemon, daemon->token, "{\"name\": \"in plain sight\"}");
    const char *row = "{\"input\": [[7654321, 7654321, 7654321]], \"labels\": [1987654321]%s}";
    const char *const pages[] = {"/v1/datasets", "/v1/audit", "/v1/keys", "/metrics"};
    const float input[] = {7654321, 7654321};
    const int32_t label = 1987654321;

    assert_false(reply_holds(dataset_append(&d, 200, textf(row, "")), "7654321"));
    assert_false(reply_holds(dataset_append(&d, 409, textf(row, ", \"expect_rows\": 0")), "7654321"));
    assert_false(reply_holds(dataset_append(&d, 400, textf(row, ", oops")), "7654321"));
    assert_false(
        reply_holds(dataset_append(&d, 400, "{\"input\": [1, 2, 3], \"labels\": [-7654321]}"), "7654321"));
    assert_false(reply_holds(dataset_show(&d), "7654321"));
    dataset_as(&d, d.token, 405, "GET", "/rows", "");
    for (size_t i = 0; i < COUNT_OF(pages); i++)
        assert_false(reply_holds(admin_get(daemon, pages[i]), "7654321"));
    assert_true(daemon_files_hold(daemon, sn_text_bytes("in plain sight")));
    assert_false(daemon_files_hold(daemon, sn_text_bytes("7654321")));
    assert_false(daemon_files_hold(daemon, (sn_bytes){(const uint8_t *)input, sizeof input}));
    assert_false(daemon_files_hold(daemon, (sn_bytes){(const uint8_t *)&label, sizeof label}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            no_row_is_in_a_file_or_a_reply), /* first, while there are few bytes to match by chance */
        cmocka_unit_test(a_dataset_is_filled_closed_and_deleted),
        cmocka_unit_test(a_reader_only_looks_and_a_stranger_finds_nothing),
        cmocka_unit_test(impossible_terms_make_no_dataset),
        cmocka_unit_test(bad_rows_change_nothing),
        cmocka_unit_test(every_type_is_stored_as_its_value),
        cmocka_unit_test(pixels_stay_bytes_and_keep_their_layout),
        cmocka_unit_test(racing_appends_each_land_once),
        cmocka_unit_test(quotas_hold_against_a_rush_and_come_back),
        cmocka_unit_test(the_list_fits_whatever_others_share),
    };
    return sn_process_start("test") ? cmocka_run_group_tests(tests, test_daemon_setup, test_daemon_teardown)
                                    : 1;
}
