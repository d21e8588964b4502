#include "tests/daemon/jobs.h"

#include <stdlib.h>

static test_item item_in(const http_reply *reply, const char *collection)
{
    test_item item;

    snprintf(item.id, sizeof item.id, "%s", member_text(reply->json, "id"));
    snprintf(item.path, sizeof item.path, "/v1/%s/%s", collection, item.id);
    return item;
}

test_item job_data(const test_daemon *daemon, const char *token, const char *json)
{
    const test_item data = item_in(call_as(daemon, token, 201, "POST", "/v1/datasets", json), "datasets");
    json_t *input = json_array(), *labels = json_array(),
           *rows = json_pack("{so so}", "input", input, "labels", labels);

    for (int i = 0; i < JOB_ROWS; i++) {
        json_array_append_new(input, json_pack("[ii]", i % 3 == 1, i % 3 == 2));
        json_array_append_new(labels, json_integer(i % 3));
    }
    char *text = json_dumps(rows, JSON_COMPACT);
    call_as(daemon, token, 200, "POST", textf("%s/rows", data.path), text);
    free(text);
    json_decref(rows);
    return data;
}

double job_number(const json_t *object, const char *name)
{
    if (!json_is_number(json_object_get(object, name)))
        check_fail("there is no number `%s`", name);
    return json_number_value(json_object_get(object, name));
}

double job_data_spent(const test_daemon *daemon, const test_item *data)
{
    return job_number(admin_get(daemon, data->path)->json, "spent");
}

const char *job_request(const test_item *data, const char *members)
{
    return textf("{\"dataset\": \"%s\", %s}", data->id, members);
}

test_session job_session_as(const test_daemon *daemon, const char *key_token, const char *json)
{
    test_session session = session_create_as(daemon, key_token, json);

    snprintf(session.token, sizeof session.token, "%.127s", key_token);
    return session;
}

test_session job_session(const test_daemon *daemon, const char *json)
{
    return job_session_as(daemon, daemon->token, json);
}

test_item job_start(const test_session *session, const test_item *data, const char *members)
{
    return item_in(session_as(session, session->token, 202, "POST", "/jobs", job_request(data, members)),
                   "jobs");
}

const http_reply *job_refused(const test_session *session, const test_item *data, const char *members,
                              int status, const char *code)
{
    const http_reply *reply =
        session_as(session, session->token, status, "POST", "/jobs", job_request(data, members));

    if (code)
        assert_string_equal(reply_text(reply, "code"), code);
    return reply;
}

const http_reply *job_show(const test_session *session, const test_item *job)
{
    return call_as(session->daemon, session->token, 200, "GET", job->path, "");
}

static const http_reply *expect_state(const http_reply *reply, const char *state)
{
    if (strcmp(reply_text(reply, "state"), state) != 0)
        check_fail("the job is not %s: %.*s", state, (int)reply->body.size, (const char *)reply->body.data);
    return reply;
}

const http_reply *job_await(const test_session *session, const test_item *job, const char *state)
{
    for (int round = 0;; keep_waiting(round++)) {
        const http_reply *reply = job_show(session, job);
        if (strcmp(reply_text(reply, "state"), "running") != 0)
            return expect_state(reply, state);
    }
}

int64_t job_await_step(const test_session *session, const test_item *job, int64_t step)
{
    for (int round = 0;; keep_waiting(round++)) {
        const int64_t done = reply_integer(expect_state(job_show(session, job), "running"), "step");
        if (done > step)
            return done;
    }
}

const http_reply *job_run(const test_session *session, const test_item *data, const char *members)
{
    const test_item job = job_start(session, data, members);

    return job_await(session, &job, "done");
}

const http_reply *job_cancel(const test_session *session, const test_item *job)
{
    return expect_state(call_as(session->daemon, session->token, 200, "DELETE", job->path, ""), "cancelled");
}
