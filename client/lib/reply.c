/* Decodes a reply, and gives out its parts. */
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "client/lib/internal.h"
#include "proto/codec.h"
#include "proto/fields.h"

static bool has_media_type(const sealnet_reply *reply, const char *type)
{
    const char *header = sealnet_reply_header(reply, "Content-Type");
    return header && strcspn(header, "; ") == strlen(type) && strncasecmp(header, type, strlen(type)) == 0;
}

/* JSON does not mark its tensors, so they are told by name. They stay readable as fields too. */
static sn_status decode_json(sn_body *body, sn_bytes text, sn_error *error)
{
    json_t *fields = json_loadb((const char *)text.data, text.size, 0, NULL);
    if (!fields)
        return sn_fail(error, SN_INVALID, "bad_reply", NULL, "it is not JSON");
    const char *first_name = json_object_iter_key(json_object_iter(fields));
    sn_schema schema = {.floats = SN_NAMES("scores", "input_grad"),
                        .integers = SN_NAMES("labels", "top"),
                        .all_floats = first_name && strchr(first_name, '.')}; /* weights: "0.bias" */
    if (sn_body_decode_json(body, text, &schema, error) == SN_OK)
        json_decref(body->fields);
    body->fields = fields;
    return SN_OK;
}

static sn_status decode(sealnet_reply *reply, sn_error *error)
{
    sn_bytes bytes = sn_buffer_bytes(&reply->bytes);
    if (bytes.size && has_media_type(reply, SEALNET_JSON))
        return decode_json(&reply->body, bytes, error);
    if (bytes.size && has_media_type(reply, SEALNET_SAFETENSORS))
        return sn_body_decode_safetensors(&reply->body, bytes, &(sn_schema){.any_binary = true}, error);
    return SN_OK;
}

static sealnet_status keep_refusal(sealnet_client *client, const sealnet_reply *reply)
{
    const char *message = sealnet_reply_string(reply, "error"), *code = sealnet_reply_string(reply, "code");
    sealnet_status status =
        reply->http_status >= 100 ? (sealnet_status)reply->http_status : SEALNET_BAD_REPLY;
    if (!message)
        return sn_client_fail(client, status, "http_error", NULL, "%s answered with HTTP status %d",
                              client->endpoint.url, reply->http_status);
    return sn_client_fail(client, status, code ? code : "http_error", sealnet_reply_string(reply, "field"),
                          "%s", message);
}

static sealnet_status keep_request_id(sealnet_client *client, const sealnet_reply *reply,
                                      sealnet_status status)
{
    const char *id = sealnet_reply_header(reply, SN_HEADER_REQUEST_ID);
    if (sn_is_request_id(id))
        memcpy(client->request_id, id, strlen(id) + 1);
    return status;
}

sealnet_status sn_reply_interpret(sealnet_client *client, sealnet_reply *reply)
{
    sn_error error;
    sn_status decoded = decode(reply, &error);
    if (reply->http_status / 100 != 2)
        return keep_request_id(client, reply, keep_refusal(client, reply));
    if (decoded != SN_OK)
        return sn_client_fail(client, SEALNET_BAD_REPLY, "bad_reply", NULL, "cannot read the reply of %s: %s",
                              client->endpoint.url, error.message);
    return SEALNET_OK;
}

int sealnet_reply_http_status(const sealnet_reply *reply)
{
    return reply ? reply->http_status : 0;
}

const char *sealnet_reply_header(const sealnet_reply *reply, const char *name)
{
    for (size_t at = 0; reply && name && at < reply->headers.size;) {
        const char *key = (const char *)reply->headers.data + at, *value = key + strlen(key) + 1;
        if (strcasecmp(key, name) == 0)
            return value;
        at += strlen(key) + strlen(value) + 2;
    }
    return NULL;
}

const void *sealnet_reply_bytes(const sealnet_reply *reply, size_t *size)
{
    if (size)
        *size = reply ? reply->bytes.size : 0;
    return reply ? reply->bytes.data : NULL;
}

static const json_t *find_field(const sealnet_reply *reply, const char *path)
{
    const json_t *value = reply && path ? reply->body.fields : NULL;
    if (value && json_object_get(value, path))
        return json_object_get(value, path); /* a name may itself hold dots */
    while (value && *path) {
        if (*path == '[') {
            char *end;
            value = json_array_get(value, strtoul(path + 1, &end, 10));
            if (end == path + 1 || *end != ']')
                return NULL;
            path = end + 1;
        } else {
            path += *path == '.';
            size_t length = strcspn(path, ".[");
            value = json_object_getn(value, path, length);
            path += length;
        }
    }
    return value;
}

double sealnet_reply_number(const sealnet_reply *reply, const char *path)
{
    const json_t *value = find_field(reply, path);
    if (json_is_boolean(value))
        return json_is_true(value);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

const char *sealnet_reply_string(const sealnet_reply *reply, const char *path)
{
    return json_string_value(find_field(reply, path));
}

const char *sealnet_reply_json(sealnet_reply *reply, const char *path)
{
    const json_t *value = find_field(reply, path);
    if (!value)
        return NULL;
    if (!reply->json_text)
        reply->json_text = json_object();
    if (!json_object_get(reply->json_text, path)) {
        char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
        json_object_set_new(reply->json_text, path, json_string(text));
        free(text);
    }
    return json_string_value(json_object_get(reply->json_text, path));
}

const char *sealnet_reply_tensor_name(const sealnet_reply *reply, size_t index)
{
    return reply && index < reply->body.tensor_count ? reply->body.tensors[index].name : NULL;
}

static const sn_tensor *find_tensor(const sealnet_reply *reply, const char *name)
{
    return reply && name ? sn_body_find(&reply->body, name) : NULL;
}

const size_t *sealnet_reply_shape(const sealnet_reply *reply, const char *name, size_t *rank)
{
    const sn_tensor *tensor = find_tensor(reply, name);
    if (rank)
        *rank = tensor ? (size_t)tensor->rank : 0;
    return tensor ? tensor->shape : NULL;
}

static bool holds_floats(const sn_tensor *tensor)
{
    return tensor->dtype == SN_F32 || tensor->dtype == SN_F64 || tensor->dtype == SN_F16 ||
           tensor->dtype == SN_BF16;
}

/* As floats or as labels, whichever it holds. Both take four bytes. */
static void *convert(const sn_tensor *tensor)
{
    sn_error error;
    void *values = calloc(tensor->count + 1, sizeof(float));
    if (values && (holds_floats(tensor) ? sn_tensor_to_floats(values, tensor, &error)
                                        : sn_tensor_to_labels(values, tensor, INT32_MAX, &error)) == SN_OK)
        return values;
    free(values);
    return NULL;
}

static const void *values_of(sealnet_reply *reply, const char *name, bool floats, size_t *count)
{
    const sn_tensor *tensor = find_tensor(reply, name);
    if (count)
        *count = 0;
    if (!tensor || holds_floats(tensor) != floats)
        return NULL;
    if (!reply->values && !(reply->values = calloc(reply->body.tensor_count, sizeof *reply->values)))
        return NULL;
    void **values = &reply->values[tensor - reply->body.tensors];
    if (!*values)
        *values = convert(tensor);
    if (*values && count)
        *count = tensor->count;
    return *values;
}

const float *sealnet_reply_floats(sealnet_reply *reply, const char *name, size_t *count)
{
    return values_of(reply, name, true, count);
}

const int32_t *sealnet_reply_labels(sealnet_reply *reply, const char *name, size_t *count)
{
    return values_of(reply, name, false, count);
}

void sealnet_reply_free(sealnet_reply *reply)
{
    if (!reply)
        return;
    for (size_t i = 0; reply->values && i < reply->body.tensor_count; i++)
        free(reply->values[i]);
    free(reply->values);
    json_decref(reply->json_text);
    sn_body_clear(&reply->body);
    sn_buffer_free(&reply->bytes);
    sn_buffer_free(&reply->headers);
    free(reply);
}
