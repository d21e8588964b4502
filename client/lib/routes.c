/* One function for each route. Methods and paths come from the table that the daemon routes by. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/lib/internal.h"
#include "proto/codec.h"
#include "proto/command.h"

enum { MAX_PATH = 256 };

struct sealnet_session {
    sealnet_client *client;
    char id[SN_MAX_ID];
};

/* Starts a call: clears its output and the last error. False if there is no client. */
static bool begin(sealnet_client *client, sealnet_reply **reply)
{
    if (reply)
        *reply = NULL;
    if (client)
        client->error = (sn_error){0};
    return client != NULL;
}

sealnet_status sealnet_call(sealnet_client *client, const char *method, const char *path, const void *body,
                            size_t size, const char *content_type, const char *accept, sealnet_reply **reply)
{
    if (!begin(client, reply))
        return SEALNET_BAD_ARGUMENT;
    if (!method || !*method || !sn_is_word(method))
        return sn_client_fail_argument(client, "method", "the method must be one word, such as GET");
    if (!path || *path != '/' || !sn_is_word(path))
        return sn_client_fail_argument(client, "path",
                                       "the path must start with a slash, and be percent-encoded");
    if (size && !body)
        return sn_client_fail_argument(client, "body", "the body is NULL, but its size is not 0");
    if ((content_type && strpbrk(content_type, "\r\n")) || (accept && strpbrk(accept, "\r\n")))
        return sn_client_fail_argument(client, NULL, "a media type cannot hold a line break");
    sn_exchange exchange = {.method = method,
                            .path = path,
                            .content_type = content_type,
                            .accept = accept,
                            .bytes = {body, size},
                            .is_raw = true};
    return sn_transact(client, &exchange, reply);
}

static void fill_path(char path[MAX_PATH], const char *pattern, const char *id, const char *item)
{
    size_t used = 0;
    for (const char *slot; (slot = strchr(pattern, '{')); pattern = strchr(slot, '}') + 1)
        used += snprintf(path + used, MAX_PATH - used, "%.*s%s", (int)(slot - pattern), pattern,
                         sn_bytes_start_with(sn_text_bytes(slot), "{id}") ? id : item);
    snprintf(path + used, MAX_PATH - used, "%s", pattern);
}

/* An id becomes part of a path, so it may not name another route. */
static bool is_id(const char *id)
{
    return id && *id && strlen(id) < SN_MAX_ID && sn_is_word(id) && !strpbrk(id, "/\\.?#%");
}

/* `exchange` brings the body and the media types. */
static sealnet_status run_command(sealnet_client *client, const char *id, sn_command command,
                                  sn_exchange exchange, sealnet_reply **reply)
{
    if (!begin(client, reply))
        return SEALNET_BAD_ARGUMENT;
    if (exchange.item && !is_id(exchange.item))
        return sn_client_fail_argument(client, "id", "that is not an id");
    const sn_command_info *route = sn_command_describe(command);
    char path[MAX_PATH];
    fill_path(path, route->path, id, exchange.item ? exchange.item : "");
    exchange.method = route->method;
    exchange.path = path;
    exchange.is_repeatable |= strcmp(route->method, "GET") == 0;

    sealnet_status status = sn_transact(client, &exchange, reply);
    if (status != SEALNET_OK && reply) {
        sealnet_reply_free(*reply);
        *reply = NULL;
    }
    return status;
}

static sealnet_status run_on_session(sealnet_session *session, sn_command command, sn_exchange exchange,
                                     sealnet_reply **reply)
{
    return run_command(session ? session->client : NULL, sealnet_session_id(session), command, exchange,
                       reply);
}

static const sn_exchange no_body = {0}, tensors_back = {.accept = SEALNET_SAFETENSORS};

static sn_exchange json_body(const char *json)
{
    return (sn_exchange){.content_type = SEALNET_JSON, .bytes = sn_text_bytes(json ? json : "{}")};
}

static sn_exchange file_body(const void *file, size_t size)
{
    return (sn_exchange){.content_type = "application/octet-stream", .bytes = {file, file ? size : 0}};
}

/* Whether the fields make the daemon refuse to apply this command twice. */
static bool is_guarded(sn_command command, const json_t *fields)
{
    if (command == SN_CMD_JOB_CREATE)
        return json_is_string(json_object_get(fields, "key"));
    if (command == SN_CMD_DATASET_APPEND)
        return json_is_number(json_object_get(fields, "expect_rows"));
    return (command == SN_CMD_STEP || command == SN_CMD_UPDATE) &&
           json_is_number(json_object_get(fields, "expect_step"));
}

static sealnet_status send_guarded_json(sealnet_session *session, sn_command command, const char *json,
                                        sealnet_reply **reply)
{
    sn_exchange exchange = json_body(json);
    json_t *fields = json ? json_loads(json, 0, NULL) : NULL;
    exchange.is_repeatable = is_guarded(command, fields);
    json_decref(fields);
    return run_on_session(session, command, exchange, reply);
}

static sealnet_status send_tensors(sealnet_client *client, const char *id, const char *item,
                                   sn_command command, const sealnet_request *request, sealnet_reply **reply)
{
    if (!begin(client, reply))
        return SEALNET_BAD_ARGUMENT;
    if (!request)
        return sn_client_fail_argument(client, "request", "the request is NULL");

    sn_buffer header = {0};
    sealnet_status status;
    client->error = request->error;
    if (client->error.status != SN_OK ||
        sn_body_encode_safetensors_header(&header, &request->body, &client->error) != SN_OK) {
        status = client->error.status == SN_UNAVAILABLE ? SEALNET_NO_MEMORY : SEALNET_BAD_ARGUMENT;
    } else {
        sn_exchange exchange = {.content_type = SEALNET_SAFETENSORS,
                                .accept = SEALNET_SAFETENSORS,
                                .bytes = sn_buffer_bytes(&header),
                                .tensors = request->body.tensors,
                                .tensor_count = request->body.tensor_count,
                                .item = item,
                                .is_repeatable = is_guarded(command, request->body.fields)};
        status = run_command(client, id, command, exchange, reply);
    }
    sn_buffer_free(&header);
    return status;
}

static sealnet_status send_request(sealnet_session *session, sn_command command,
                                   const sealnet_request *request, sealnet_reply **reply)
{
    return send_tensors(session ? session->client : NULL, sealnet_session_id(session), NULL, command, request,
                        reply);
}

static sealnet_status run_on_item(sealnet_client *client, const char *id, sn_command command,
                                  sn_exchange exchange, sealnet_reply **reply)
{
    exchange.item = id ? id : "";
    return run_command(client, "", command, exchange, reply);
}

static sn_exchange repeatable(sn_exchange exchange)
{
    exchange.is_repeatable = true;
    return exchange;
}

sealnet_status sealnet_health(sealnet_client *client)
{
    return run_command(client, "", SN_CMD_HEALTH, no_body, NULL);
}

sealnet_status sealnet_ready(sealnet_client *client)
{
    return run_command(client, "", SN_CMD_READY, (sn_exchange){.is_raw = true}, NULL);
}

sealnet_status sealnet_metrics(sealnet_client *client, sealnet_reply **reply)
{
    return run_command(client, "", SN_CMD_METRICS, no_body, reply);
}

sealnet_status sealnet_info(sealnet_client *client, sealnet_reply **reply)
{
    return run_command(client, "", SN_CMD_INFO, no_body, reply);
}

sealnet_status sealnet_sessions(sealnet_client *client, sealnet_reply **reply)
{
    return run_command(client, "", SN_CMD_LIST, no_body, reply);
}

sealnet_status sealnet_session_attach(sealnet_client *client, const char *id, sealnet_session **session)
{
    if (session)
        *session = NULL;
    if (!begin(client, NULL))
        return SEALNET_BAD_ARGUMENT;
    if (!session)
        return sn_client_fail_argument(client, "session", "there is nowhere to put the session");
    if (!is_id(id))
        return sn_client_fail_argument(client, "id", "that is not a session's id");
    if (!(*session = calloc(1, sizeof **session)))
        return sn_client_fail_memory(client);
    (*session)->client = client;
    memcpy((*session)->id, id, strlen(id) + 1);
    return SEALNET_OK;
}

sealnet_status sealnet_session_create(sealnet_client *client, const char *json, sealnet_session **session,
                                      sealnet_reply **reply)
{
    if (!begin(client, reply) || !session)
        return sealnet_session_attach(client, NULL, session); /* refuses the same way */
    *session = NULL;
    sealnet_reply *created;
    sealnet_status status = run_command(client, "", SN_CMD_CREATE, json_body(json), &created);
    const char *id = sealnet_reply_string(created, "id");
    if (status == SEALNET_OK)
        status = is_id(id) ? sealnet_session_attach(client, id, session)
                           : sn_client_fail(client, SEALNET_BAD_REPLY, "bad_reply", NULL,
                                            "the reply names no session");
    if (status == SEALNET_OK && reply)
        *reply = created;
    else
        sealnet_reply_free(created);
    return status;
}

const char *sealnet_session_id(const sealnet_session *session)
{
    return session ? session->id : "";
}

sealnet_status sealnet_session_delete(sealnet_session *session)
{
    return run_on_session(session, SN_CMD_DELETE, no_body, NULL);
}

void sealnet_session_free(sealnet_session *session)
{
    free(session);
}

sealnet_status sealnet_load_model(sealnet_session *session, const void *file, size_t size,
                                  sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_MODEL_PUT, file_body(file, size), reply);
}

sealnet_status sealnet_backward(sealnet_session *session, const sealnet_request *request,
                                sealnet_reply **reply)
{
    static const sealnet_request empty;
    return send_request(session, SN_CMD_BACKWARD, request ? request : &empty, reply);
}

sealnet_status sealnet_session_describe(sealnet_session *session, sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_DESCRIBE, no_body, reply);
}

sealnet_status sealnet_set_network(sealnet_session *session, const char *json, sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_NETWORK, json_body(json), reply);
}

sealnet_status sealnet_add_layer(sealnet_session *session, const char *json, sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_LAYER, json_body(json), reply);
}

sealnet_status sealnet_workspace(sealnet_session *session, sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_WORKSPACE, json_body(NULL), reply);
}

sealnet_status sealnet_plan(sealnet_session *session, sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_PLAN, no_body, reply);
}

sealnet_status sealnet_set_weights(sealnet_session *session, const sealnet_request *request,
                                   sealnet_reply **reply)
{
    return send_request(session, SN_CMD_WEIGHTS_PUT, request, reply);
}

sealnet_status sealnet_get_weights(sealnet_session *session, sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_WEIGHTS_GET, tensors_back, reply);
}

sealnet_status sealnet_put_darknet_weights(sealnet_session *session, const void *file, size_t size,
                                           sealnet_reply **reply)
{
    sn_exchange exchange = {.content_type = SEALNET_DARKNET_WEIGHTS, .bytes = {file, file ? size : 0}};
    return run_on_session(session, SN_CMD_WEIGHTS_PUT, exchange, reply);
}

sealnet_status sealnet_get_tinymaix(sealnet_session *session, sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_WEIGHTS_GET, (sn_exchange){.accept = SEALNET_TINYMAIX}, reply);
}

sealnet_status sealnet_get_darknet_weights(sealnet_session *session, sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_WEIGHTS_GET, (sn_exchange){.accept = SEALNET_DARKNET_WEIGHTS},
                          reply);
}

sealnet_status sealnet_save_model(sealnet_session *session, sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_MODEL_GET, no_body, reply);
}

sealnet_status sealnet_truth(sealnet_session *session, const sealnet_request *request, sealnet_reply **reply)
{
    return send_request(session, SN_CMD_TRUTH, request, reply);
}

sealnet_status sealnet_forward(sealnet_session *session, const sealnet_request *request,
                               sealnet_reply **reply)
{
    return send_request(session, SN_CMD_FORWARD, request, reply);
}

sealnet_status sealnet_output(sealnet_session *session, sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_OUTPUT, tensors_back, reply);
}

sealnet_status sealnet_input_grad(sealnet_session *session, sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_INPUT_GRAD, tensors_back, reply);
}

sealnet_status sealnet_update(sealnet_session *session, const char *json, sealnet_reply **reply)
{
    return send_guarded_json(session, SN_CMD_UPDATE, json, reply);
}

sealnet_status sealnet_loss(sealnet_session *session, sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_LOSS, json_body(NULL), reply);
}

sealnet_status sealnet_step(sealnet_session *session, const sealnet_request *request, sealnet_reply **reply)
{
    return send_request(session, SN_CMD_STEP, request, reply);
}

sealnet_status sealnet_predict(sealnet_session *session, const sealnet_request *request,
                               sealnet_reply **reply)
{
    return send_request(session, SN_CMD_PREDICT, request, reply);
}

sealnet_status sealnet_evaluate(sealnet_session *session, const sealnet_request *request,
                                sealnet_reply **reply)
{
    return send_request(session, SN_CMD_EVALUATE, request, reply);
}

sealnet_status sealnet_quantize(sealnet_session *session, const sealnet_request *request,
                                sealnet_reply **reply)
{
    return send_request(session, SN_CMD_QUANTIZE, request, reply);
}

sealnet_status sealnet_replace_layers(sealnet_session *session, const char *json, sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_LAYERS_PUT, json_body(json), reply);
}

sealnet_status sealnet_checkpoint(sealnet_session *session, sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_CHECKPOINT, json_body(NULL), reply);
}

sealnet_status sealnet_token_create(sealnet_session *session, const char *json, sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_TOKEN_CREATE, json_body(json), reply);
}

sealnet_status sealnet_tokens(sealnet_session *session, sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_TOKEN_LIST, no_body, reply);
}

sealnet_status sealnet_token_revoke(sealnet_session *session, const char *id)
{
    return run_on_session(session, SN_CMD_TOKEN_REVOKE, (sn_exchange){.item = id ? id : ""}, NULL);
}

sealnet_status sealnet_dataset_create(sealnet_client *client, const char *json, sealnet_reply **reply)
{
    return run_command(client, "", SN_CMD_DATASET_CREATE, json_body(json), reply);
}

sealnet_status sealnet_datasets(sealnet_client *client, sealnet_reply **reply)
{
    return run_command(client, "", SN_CMD_DATASET_LIST, no_body, reply);
}

sealnet_status sealnet_dataset_describe(sealnet_client *client, const char *id, sealnet_reply **reply)
{
    return run_on_item(client, id, SN_CMD_DATASET_SHOW, no_body, reply);
}

/* The second copy of an append was refused. That is success if the first one's rows are there. */
static sealnet_status confirm_append(sealnet_client *client, const char *id, const sn_body *sent,
                                     sealnet_reply **reply)
{
    const sn_tensor *input = sn_body_find(sent, "input");
    double before = json_number_value(json_object_get(sent->fields, "expect_rows"));
    sn_error refusal = client->error;
    sealnet_reply *dataset;
    sealnet_status status = sealnet_dataset_describe(client, id, &dataset);
    if (status == SEALNET_OK && (!input || !input->rank ||
                                 sealnet_reply_number(dataset, "rows") != before + (double)input->shape[0])) {
        client->error = refusal;
        status = SEALNET_CONFLICT;
    }
    if (status == SEALNET_OK && reply)
        *reply = dataset;
    else
        sealnet_reply_free(dataset);
    return status;
}

sealnet_status sealnet_dataset_append(sealnet_client *client, const char *id, const sealnet_request *request,
                                      sealnet_reply **reply)
{
    sealnet_status status = send_tensors(client, "", id ? id : "", SN_CMD_DATASET_APPEND, request, reply);
    if (status == SEALNET_CONFLICT && client->may_have_run &&
        strcmp(client->error.code, "row_count_mismatch") == 0)
        return confirm_append(client, id, &request->body, reply);
    return status;
}

sealnet_status sealnet_dataset_close(sealnet_client *client, const char *id, sealnet_reply **reply)
{
    return run_on_item(client, id, SN_CMD_DATASET_CLOSE, repeatable(json_body(NULL)), reply);
}

sealnet_status sealnet_dataset_set_readers(sealnet_client *client, const char *id, const char *json,
                                           sealnet_reply **reply)
{
    return run_on_item(client, id, SN_CMD_DATASET_READERS, repeatable(json_body(json)), reply);
}

sealnet_status sealnet_dataset_jobs(sealnet_client *client, const char *id, sealnet_reply **reply)
{
    return run_on_item(client, id, SN_CMD_DATASET_JOBS, no_body, reply);
}

sealnet_status sealnet_dataset_delete(sealnet_client *client, const char *id)
{
    return run_on_item(client, id, SN_CMD_DATASET_DELETE, no_body, NULL);
}

sealnet_status sealnet_job_start(sealnet_session *session, const char *json, sealnet_reply **reply)
{
    return send_guarded_json(session, SN_CMD_JOB_CREATE, json, reply);
}

sealnet_status sealnet_jobs(sealnet_client *client, sealnet_reply **reply)
{
    return run_command(client, "", SN_CMD_JOB_LIST, no_body, reply);
}

sealnet_status sealnet_job_describe(sealnet_client *client, const char *id, sealnet_reply **reply)
{
    return run_on_item(client, id, SN_CMD_JOB_SHOW, no_body, reply);
}

sealnet_status sealnet_job_cancel(sealnet_client *client, const char *id, sealnet_reply **reply)
{
    return run_on_item(client, id, SN_CMD_JOB_CANCEL, repeatable(no_body), reply);
}

sealnet_status sealnet_privacy(sealnet_client *client, const char *json, sealnet_reply **reply)
{
    return run_command(client, "", SN_CMD_PRIVACY, repeatable(json_body(json)), reply);
}

sealnet_status sealnet_contribution(sealnet_session *session, sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_CONTRIBUTION, no_body, reply);
}

sealnet_status sealnet_add_contribution(sealnet_session *session, const void *file, size_t size,
                                        sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_CONTRIBUTION_ADD, file_body(file, size), reply);
}

sealnet_status sealnet_average(sealnet_session *session, sealnet_reply **reply)
{
    return run_on_session(session, SN_CMD_AVERAGE, json_body(NULL), reply);
}

sealnet_status sealnet_key_create(sealnet_client *client, const char *json, sealnet_reply **reply)
{
    return run_command(client, "", SN_CMD_KEY_CREATE, json_body(json), reply);
}

sealnet_status sealnet_keys(sealnet_client *client, sealnet_reply **reply)
{
    return run_command(client, "", SN_CMD_KEY_LIST, no_body, reply);
}

sealnet_status sealnet_key_revoke(sealnet_client *client, const char *id)
{
    return run_on_item(client, id, SN_CMD_KEY_REVOKE, no_body, NULL);
}

sealnet_status sealnet_audit(sealnet_client *client, uint64_t seq, sealnet_reply **reply)
{
    char item[SN_MAX_ID];
    snprintf(item, sizeof item, "%" PRIu64, seq);
    return run_command(client, "", seq > 1 ? SN_CMD_AUDIT_FROM : SN_CMD_AUDIT, (sn_exchange){.item = item},
                       reply);
}

sealnet_status sealnet_rotate(sealnet_client *client, sealnet_reply **reply)
{
    return run_command(client, "", SN_CMD_ROTATE, json_body(NULL), reply);
}
