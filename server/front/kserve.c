#include "server/front/kserve.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

bool sn_kserve_serves(sn_command command)
{
    return sn_bytes_start_with(sn_text_bytes(sn_command_describe(command)->path), "/v2");
}

bool sn_kserve_infers(sn_command command)
{
    return command == SN_CMD_KSERVE_INFER || command == SN_CMD_KSERVE_VERSION_INFER;
}

sn_command sn_kserve_native_command(sn_command command)
{
    if (!sn_kserve_serves(command) || !sn_command_has_session(command))
        return command;
    return sn_kserve_infers(command) ? SN_CMD_PREDICT : SN_CMD_DESCRIBE;
}

static sn_status read_json_size(sn_upload *upload, const char *text, sn_error *error)
{
    const size_t digits = strspn(text, "0123456789");

    upload->encoding = SN_ENCODING_MIXED;
    upload->json_size = strtoull(text, NULL, 10);
    if (text[digits + strspn(text + digits, " \t")] == '\0' && upload->json_size > 0 &&
        upload->json_size <= SN_MAX_ROWS_BODY)
        return SN_OK;
    return sn_fail(error, SN_INVALID, "wrong_length", NULL,
                   SN_KSERVE_LENGTH_HEADER " must be the size of the body's JSON, from 1 to %" PRIu64
                                           " bytes",
                   SN_MAX_ROWS_BODY);
}

sn_status sn_kserve_admit(sn_request *request, const sn_request_head *head, sn_error *error)
{
    const char *version = request->route.item, *coding = head->content_encoding;

    if (version[0] && strcmp(version, SN_KSERVE_MODEL_VERSION) != 0)
        return sn_fail(error, SN_NOT_FOUND, "no_such_version", NULL,
                       "a model's only version is " SN_KSERVE_MODEL_VERSION);
    if (coding && coding[0] && strcasecmp(coding, "identity") != 0)
        return sn_fail(error, SN_INVALID, "unsupported", NULL,
                       "a compressed body is not supported; send it with no Content-Encoding");
    request->upload.encoding = SN_ENCODING_JSON;
    return head->json_size && sn_kserve_infers(request->route.command)
               ? read_json_size(&request->upload, head->json_size, error)
               : SN_OK;
}

sn_status sn_kserve_read(sn_request *request, sn_body *out, sn_error *error)
{
    sn_upload *upload = &request->upload;

    if (upload->size < upload->json_size)
        return sn_fail(error, SN_INVALID, "wrong_length", NULL,
                       SN_KSERVE_LENGTH_HEADER " is %" PRIu64 ", but the body has only %" PRIu64 " bytes",
                       upload->json_size, upload->size);
    sn_status status = sn_kserve_decode(out, &request->wishes, sn_buffer_bytes(&upload->text),
                                        sn_upload_binary(upload), error);
    sn_buffer_free(&upload->text);
    return status;
}

static sn_status make_reply(json_t **out, sn_request *request, sn_error *error)
{
    switch (request->route.command) {
    case SN_CMD_KSERVE_MODEL:
    case SN_CMD_KSERVE_VERSION:
        return sn_kserve_metadata(out, request->route.id, request->reply.body.fields, error);
    case SN_CMD_KSERVE_MODEL_READY:
    case SN_CMD_KSERVE_VERSION_READY:
        return sn_kserve_readiness(out, request->route.id, request->reply.body.fields, error);
    case SN_CMD_KSERVE_LIVE:
        *out = json_pack("{sb}", "live", true);
        return SN_OK;
    case SN_CMD_KSERVE_READY:
        *out = json_pack("{sb}", "ready", true);
        return sn_readiness_check(&request->front->readiness, &request->front->keeper, error);
    default:
        *out = json_pack("{ss ss s[s]}", "name", "sealnet", "version", SN_VERSION, "extensions",
                         "binary_tensor_data");
        return SN_OK;
    }
}

sn_status sn_kserve_answer(sn_request *request, sn_error *error)
{
    json_t *fields = NULL;

    if (sn_kserve_infers(request->route.command))
        return SN_OK;
    sn_status status = make_reply(&fields, request, error);
    sn_body_clear(&request->reply.body);
    request->reply.body.fields = fields;
    return status == SN_OK && !fields ? sn_fail_memory(error) : status;
}
