#include "tests/api/calls.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_KEPT = 8192 };

static struct {
    test_daemon *daemon;
    sealnet_client *client;
    char *texts[MAX_KEPT];
    sealnet_reply *replies[MAX_KEPT];
    sealnet_session *sessions[MAX_KEPT];
    size_t text_count, reply_count, session_count;
} api;

int api_start(void **state)
{
    (void)state;
    api.daemon = test_daemon_start(NULL);
    api.client = sealnet_client_new();
    return sealnet_client_set(api.client, SEALNET_OPT_URL, api.daemon->url) != SEALNET_OK ||
           sealnet_client_set(api.client, SEALNET_OPT_TOKEN, api.daemon->token) != SEALNET_OK;
}

int api_stop(void **state)
{
    void *daemon = api.daemon;

    (void)state;
    sealnet_client_free(api.client);
    return test_daemon_teardown(&daemon);
}

int api_clean_up(void **state)
{
    (void)state;
    api_use_token(NULL);
    while (api.session_count > 0) {
        sealnet_session *session = api.sessions[--api.session_count];
        (void)sealnet_session_delete(session); /* the test may have done so */
        sealnet_session_free(session);
    }
    while (api.reply_count > 0)
        sealnet_reply_free(api.replies[--api.reply_count]);
    while (api.text_count > 0)
        free(api.texts[--api.text_count]);
    return 0;
}

sealnet_client *api_client(void)
{
    return api.client;
}

const test_daemon *api_daemon(void)
{
    return api.daemon;
}

void api_restart(bool crash)
{
    if (crash)
        test_daemon_crash(api.daemon);
    test_daemon_restart(api.daemon);
    assert_int_equal(sealnet_client_set(api.client, SEALNET_OPT_URL, api.daemon->url), SEALNET_OK);
}

void api_use_token(const char *token)
{
    assert_int_equal(sealnet_client_set(api.client, SEALNET_OPT_TOKEN, token ? token : api.daemon->token),
                     SEALNET_OK);
}

static size_t next_place(size_t *count)
{
    if (*count == MAX_KEPT)
        check_fail("one test may keep %d things", MAX_KEPT);
    return (*count)++;
}

static const char *format_json(const char *json, va_list arguments)
{
    char **text = &api.texts[next_place(&api.text_count)];

    if (vasprintf(text, json, arguments) < 0)
        check_fail("out of memory");
    for (char *quote = *text; (quote = strchr(quote, '\''));)
        *quote = '"';
    return *text;
}

/* Declares `text`, from the parameter `json` and those after it. */
#define FORMAT_TEXT()                                                                                        \
    va_list arguments;                                                                                       \
    va_start(arguments, json);                                                                               \
    const char *text = format_json(json, arguments);                                                         \
    va_end(arguments)

const char *api_text(const char *json, ...)
{
    FORMAT_TEXT();
    return text;
}

const char *api_inputs(int rows, int width, uint64_t seed)
{
    test_rng rng = {seed};
    char *values = check_alloc((size_t)rows * width + 1, 16), *at = values;

    for (int i = 0; i < rows * width; i++)
        at += sprintf(at, "%s%.4f", i == 0 ? "" : i % width ? "," : "],[", rng_float(&rng, -1, 1));
    const char *text = api_text("'input': [[%s]]", values);
    free(values);
    return text;
}

const char *api_rows(int rows, int width, uint64_t seed)
{
    const char *labels = "";

    for (int i = 0; i < rows; i++)
        labels = api_text("%s%s%d", labels, i ? "," : "", (int)((seed + i) % 6));
    return api_text("%s, 'labels': [%s]", api_inputs(rows, width, seed), labels);
}

sealnet_session *api_session(const char *json, ...)
{
    sealnet_session *session;
    FORMAT_TEXT();

    if (sealnet_session_create(api.client, text, &session, NULL) != SEALNET_OK)
        check_fail("cannot create %s: %s", text, sealnet_error_message(api.client));
    return api.sessions[next_place(&api.session_count)] = session;
}

sealnet_session *api_tiny(const char *policy)
{
    return api_session("{'policy': %s, " TINY "}", policy);
}

sealnet_reply **api_reply_slot(void)
{
    sealnet_reply **slot = &api.replies[next_place(&api.reply_count)];

    *slot = NULL;
    return slot;
}

sealnet_reply *api_reply_of(sealnet_status status)
{
    if (status != SEALNET_OK)
        check_fail("status %d: %s", status, sealnet_error_message(api.client));
    return api.replies[api.reply_count - 1];
}

static sealnet_reply *send_text(sealnet_session *session, const char *route, const char *text)
{
    int length = (int)strcspn(route, " ");
    const char *method = api_text("%.*s", length, route), *path = route + length + (route[length] == ' ');
    sealnet_reply **reply = api_reply_slot();

    if (session)
        path = api_text("/v1/sessions/%s%s", sealnet_session_id(session), path);
    if (strcmp(method, "GET") == 0)
        text = "";
    (void)sealnet_call(api.client, method, path, text, strlen(text), NULL, NULL, reply);
    if (!*reply)
        check_fail("%s got no reply: %s", route, sealnet_error_message(api.client));
    return *reply;
}

sealnet_reply *api_send(sealnet_session *session, const char *route, const char *json, ...)
{
    FORMAT_TEXT();
    return send_text(session, route, text);
}

sealnet_reply *api_ok(sealnet_session *session, const char *route, const char *json, ...)
{
    FORMAT_TEXT();
    sealnet_reply *reply = send_text(session, route, text);

    if (sealnet_reply_http_status(reply) >= 300)
        check_fail("%s %.200s: %s", route, text, api_body(reply));
    return reply;
}

static bool has_text(const sealnet_reply *reply, const char *path, const char *wanted)
{
    const char *text = sealnet_reply_string(reply, path);

    return text && (wanted ? strcmp(text, wanted) == 0 : text[0] != '\0');
}

void api_refused(sealnet_session *session, int status, const char *field, const char *route, const char *json,
                 ...)
{
    FORMAT_TEXT();
    sealnet_reply *reply = send_text(session, route, text);

    if (sealnet_reply_http_status(reply) != status || !has_text(reply, "error", NULL) ||
        !has_text(reply, "code", NULL) || (field && !has_text(reply, "field", field)))
        check_fail("%s %.200s: wanted %d on %s, got %d %.300s", route, text, status,
                   field ? field : "any field", sealnet_reply_http_status(reply), api_body(reply));
}

bool api_has(sealnet_reply *reply, const char *path)
{
    return sealnet_reply_json(reply, path) != NULL;
}

const char *api_body(const sealnet_reply *reply)
{
    return sealnet_reply_bytes(reply, NULL);
}

void api_check_field(const char *file, int line, sealnet_reply *reply, const char *path, const char *json)
{
    const char *got = sealnet_reply_json(reply, path), *want = api_text("%s", json);

    if (!got || strcmp(got, want) != 0)
        check_fail_at(file, line, "\"%s\" is %s, not %s", path, got ? got : "missing", want);
}

const char *api_weights(sealnet_session *session)
{
    return api_body(api_ok(session, "GET /weights", "{}"));
}

sealnet_status api_load(sealnet_session *session, const sealnet_reply *saved)
{
    size_t size;
    const void *file = sealnet_reply_bytes(saved, &size);

    return sealnet_load_model(session, file, size, NULL);
}

sealnet_session *api_copy(sealnet_session *to, sealnet_session *from)
{
    if (api_load(to, API_CALL(sealnet_save_model, from)) != SEALNET_OK)
        check_fail("cannot load: %s", sealnet_error_message(api.client));
    return to;
}
