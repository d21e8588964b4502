#include "server/front/respond.h"

#include <stdio.h>
#include <stdlib.h>

#include "proto/codec.h"
#include "server/front/headers.h"
#include "server/front/kserve.h"

#define MEDIA_FILE "application/octet-stream"
#define HEADER_WARNING "Sealnet-Warning"

enum { JSON_VALUE_COST = 32 }; /* a number's text, twice while its buffer grows */

static void free_buffer(void *buffer)
{
    sn_buffer_free(buffer);
    free(buffer);
}

/* From one buffer, which leaves in the same write as the headers. Takes it over, whatever `status` its writer
 * gave. */
static sn_status adopt(struct MHD_Response **out, sn_buffer *bytes, sn_status status, sn_error *error)
{
    *out = status == SN_OK ? MHD_create_response_from_buffer_with_free_callback_cls(bytes->size, bytes->data,
                                                                                    free_buffer, bytes)
                           : NULL;
    if (*out)
        return SN_OK;
    if (bytes)
        free_buffer(bytes);
    return status == SN_OK ? sn_fail_memory(error) : status;
}

static sn_status encode(struct MHD_Response **out, const sn_body *body, bool binary, sn_error *error)
{
    sn_buffer *bytes = calloc(1, sizeof *bytes);
    sn_status status = bytes ? (binary ? sn_body_encode_safetensors : sn_body_encode_json)(bytes, body, error)
                             : sn_fail_memory(error);

    return adopt(out, bytes, status, error);
}

static sn_status encode_inference(struct MHD_Response **out, const char **type, const sn_request *request,
                                  sn_error *error)
{
    sn_buffer *bytes = calloc(1, sizeof *bytes);
    size_t json_size = 0;
    sn_status status = bytes ? sn_kserve_encode(bytes, &json_size, request->route.id, &request->reply.body,
                                                &request->wishes, error)
                             : sn_fail_memory(error);
    char text[sizeof "18446744073709551615"];

    *type = json_size ? MEDIA_FILE : SN_MEDIA_JSON;
    if ((status = adopt(out, bytes, status, error)) != SN_OK || json_size == 0)
        return status;
    (void)snprintf(text, sizeof text, "%zu", json_size);
    if (MHD_add_response_header(*out, SN_KSERVE_LENGTH_HEADER, text) == MHD_YES)
        return SN_OK;
    MHD_destroy_response(*out);
    return sn_fail_memory(error);
}

/* A NULL response drops the connection. */
static enum MHD_Result queue(struct MHD_Connection *connection, sn_trace *trace, unsigned status,
                             struct MHD_Response *response, const char *type)
{
    if (!response)
        return MHD_NO;
    enum MHD_Result result = MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    sn_trace_reply(trace, (int)status);
    if (result == MHD_YES)
        result = MHD_add_response_header(response, SN_HEADER_REQUEST_ID, trace->id);
    if (result == MHD_YES)
        result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static bool prefers_safetensors(struct MHD_Connection *connection)
{
    const char *accept = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_ACCEPT);
    double weight = sn_accept_weight(accept, SN_MEDIA_SAFETENSORS);

    return weight > 0 && weight >= sn_accept_weight(accept, SN_MEDIA_JSON);
}

/* The bytes to send as they are, if the reply is a file. They last as long as the request, which ends after
 * the last byte has gone. */
static bool find_file(sn_bytes *out, const sn_request *request)
{
    const sn_tensor *weights =
        request->foreign_type ? sn_body_find(&request->reply.body, SN_FILE_TENSOR) : NULL;

    *out = weights ? sn_tensor_bytes(weights) : sn_region_bytes(&request->reply.file);
    return weights || sn_command_describe(request->route.command)->reply == SN_BODY_FILE;
}

static const char *file_type(const sn_request *request)
{
    if (request->route.command == SN_CMD_METRICS)
        return SN_MEDIA_METRICS;
    return request->foreign_type ? request->foreign_type : MEDIA_FILE;
}

/* A file has no room for the reply's warning, so a header carries it. The library refuses a line break there.
 */
static struct MHD_Response *file_response(sn_bytes file, const sn_request *request)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(file.size, (void *)file.data, MHD_RESPMEM_PERSISTENT);
    const char *warning =
        json_string_value(json_array_get(json_object_get(request->reply.body.fields, "warnings"), 0));

    if (!response || !warning || MHD_add_response_header(response, HEADER_WARNING, warning) == MHD_YES)
        return response;
    MHD_destroy_response(response);
    return NULL;
}

/* The reply as it came, and as it will leave. */
static uint64_t cost_of(const sn_message *reply, bool binary)
{
    uint64_t cost = 0;

    for (size_t i = 0; i < reply->body.tensor_count; i++) {
        const sn_tensor *tensor = &reply->body.tensors[i];
        size_t size = sn_tensor_bytes(tensor).size;
        cost += size + (binary ? size : tensor->count * JSON_VALUE_COST);
    }
    return cost;
}

enum MHD_Result sn_respond(struct MHD_Connection *connection, sn_request *request)
{
    const sn_command_info *info = sn_command_describe(request->route.command);
    unsigned status = sn_command_success(request->route.command);
    struct MHD_Response *response;
    const bool binary = sn_kserve_serves(request->route.command)
                            ? sn_kserve_wants_only_binary(&request->wishes)
                            : prefers_safetensors(connection);
    const char *type = binary ? SN_MEDIA_SAFETENSORS : SN_MEDIA_JSON;
    const bool repeatable = strcmp(info->method, "GET") == 0;
    sn_bytes file;
    const bool is_file = find_file(&file, request);
    sn_error error;

    if (sn_charge_reply(&request->charge, is_file ? file.size : cost_of(&request->reply, binary), repeatable,
                        &error) != SN_OK) {
        sn_request_clear(request);
        return sn_respond_error(connection, request, &error);
    }
    if (is_file)
        return queue(connection, &request->trace, status, file_response(file, request), file_type(request));
    if ((sn_kserve_infers(request->route.command)
             ? encode_inference(&response, &type, request, &error)
             : encode(&response, &request->reply.body, binary, &error)) != SN_OK)
        return sn_respond_error(connection, request, &error);
    return queue(connection, &request->trace, status, response, type);
}

static void add_advice(struct MHD_Response *response, const sn_request *request, sn_status status)
{
    if (status == SN_UNAUTHORIZED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    else if (status == SN_WRONG_METHOD)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, request->route.allow);
    else if (status == SN_TOO_MANY || status == SN_UNAVAILABLE)
        MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, "1");
}

enum MHD_Result sn_respond_error(struct MHD_Connection *connection, sn_request *request,
                                 const sn_error *error)
{
    sn_body body = {.fields = json_pack("{ss ss ss*}", "error", error->message, "code", error->code, "field",
                                        error->field[0] ? error->field : NULL)};
    struct MHD_Response *response = NULL;
    sn_error ignored;

    snprintf(request->trace.record.code, sizeof request->trace.record.code, "%s", error->code);
    if (body.fields && encode(&response, &body, false, &ignored) == SN_OK)
        add_advice(response, request, error->status);
    sn_body_clear(&body);
    return queue(connection, &request->trace, error->status, response, SN_MEDIA_JSON);
}
