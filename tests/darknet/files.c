#include "tests/darknet/files.h"

#include <string.h>

const char *cfg_field(const char *cfg)
{
    const char *text = "";

    for (const char *end; (end = strchr(cfg, '|')); cfg = end + 1)
        text = api_text("%s%.*s\\n", text, (int)(end - cfg), cfg);
    return api_text("'cfg': '%s%s'", text, cfg);
}

sealnet_session *cfg_session(const char *cfg, const char *more)
{
    return api_session("{'policy': 'open', %s%s}", cfg_field(cfg), more);
}

void expect_error(sealnet_reply *reply, int status, const char *words)
{
    const char *error = sealnet_reply_string(reply, "error");

    if (sealnet_reply_http_status(reply) != status || !error || !strstr(error, words))
        check_fail("wanted %d and \"%s\", but got %d %s", status, words, sealnet_reply_http_status(reply),
                   error ? error : "");
}

weights_file counting_file(int32_t major, int32_t minor, size_t header, size_t floats, float step)
{
    weights_file file = {.size = header + floats * sizeof(float)};

    assert_true(file.size <= sizeof file.bytes);
    memcpy(file.bytes, (int32_t[]){major, minor}, 2 * sizeof major);
    for (size_t i = 0; i < floats; i++)
        memcpy(file.bytes + header + i * sizeof(float), &(float){(float)(i + 1) * step}, sizeof(float));
    return file;
}

static sealnet_reply *call(sealnet_session *session, const weights_file *file, const char *accept)
{
    const char *path = api_text("/v1/sessions/%s/weights", sealnet_session_id(session));
    sealnet_reply **reply = api_reply_slot();

    if (file)
        (void)sealnet_call(api_client(), "PUT", path, file->bytes, file->size, SEALNET_DARKNET_WEIGHTS, NULL,
                           reply);
    else
        (void)sealnet_call(api_client(), "GET", path, NULL, 0, NULL, accept, reply);
    return *reply;
}

sealnet_reply *weights_send(sealnet_session *session, const weights_file *file)
{
    return call(session, file, NULL);
}

sealnet_reply *weights_fetch(sealnet_session *session, const char *accept)
{
    return call(session, NULL, accept);
}
