#include "server/worker/session.h"

#include <sodium.h>
#include <stdlib.h>

#include "proto/fields.h"
#include "server/worker/gate.h"
#include "server/worker/state.h"

/* How far building must have come. */
typedef enum { ANY_TIME, WITH_NETWORK, WITH_LAYERS } stage;

typedef struct {
    sn_handler *handler;
    stage stage;
    const char *const *fields; /* the request's control fields; NULL if the handler's own table checks them */
} route;

static const char *const no_fields[] = {NULL};

static const route routes[SN_CMD_COUNT] = {
    [SN_CMD_CREATE] = {sn_handle_create, ANY_TIME, SN_NAMES("policy", "network", "layers")},
    [SN_CMD_DESCRIBE] = {sn_handle_describe, ANY_TIME, no_fields},
    [SN_CMD_NETWORK] = {sn_handle_network, ANY_TIME, NULL},
    [SN_CMD_LAYER] = {sn_handle_layer, WITH_NETWORK, NULL},
    [SN_CMD_WORKSPACE] = {sn_handle_workspace, WITH_LAYERS, no_fields},
    [SN_CMD_WEIGHTS_PUT] = {sn_handle_weights_put, WITH_LAYERS, no_fields},
    [SN_CMD_WEIGHTS_GET] = {sn_handle_weights_get, WITH_LAYERS, no_fields},
    [SN_CMD_TRUTH] = {sn_handle_truth, WITH_LAYERS, no_fields},
    [SN_CMD_FORWARD] = {sn_handle_forward, WITH_LAYERS, SN_NAMES("train", "want")},
    [SN_CMD_OUTPUT] = {sn_handle_output, WITH_LAYERS, no_fields},
    [SN_CMD_BACKWARD] = {sn_handle_backward, WITH_LAYERS, SN_NAMES("want")},
    [SN_CMD_INPUT_GRAD] = {sn_handle_input_grad, WITH_LAYERS, no_fields},
    [SN_CMD_UPDATE] = {sn_handle_update, WITH_LAYERS, NULL},
    [SN_CMD_LOSS] = {sn_handle_loss, WITH_LAYERS, no_fields},
    [SN_CMD_STEP] = {sn_handle_step, WITH_LAYERS, SN_NAMES("want", "expect_step")},
    [SN_CMD_PREDICT] = {sn_handle_predict, WITH_LAYERS, no_fields},
    [SN_CMD_EVALUATE] = {sn_handle_evaluate, WITH_LAYERS, no_fields},
};

sn_status sn_session_new(sn_session **out, const sn_policy *policy, nn_runtime *runtime, size_t memory_limit,
                         sn_error *error)
{
    sn_session *session = calloc(1, sizeof *session);

    *out = session;
    if (!session)
        return sn_fail_memory(error);
    session->policy = *policy;
    session->host = (nn_host){
        .runtime = runtime,
        .memory_limit = memory_limit,
        .input_gradients = policy->gradients,
    };
    return SN_OK;
}

void sn_session_free(sn_session *session)
{
    if (!session)
        return;
    sn_model_free(session->model);
    sn_scratch_clear(&session->stash.values);
    sn_scratch_clear(&session->buffers.floats);
    sn_scratch_clear(&session->buffers.targets.values);
    sodium_memzero(session, sizeof *session);
    free(session);
}

static sn_status require_network(const sn_session *session, sn_error *error)
{
    if (!session->model)
        return sn_fail(error, SN_CONFLICT, "wrong_state", NULL,
                       "the session has no network; set one, or load a model");
    return SN_OK;
}

sn_status sn_session_require_layers(const sn_session *session, sn_error *error)
{
    if (session->model && nn_model_layer_count(session->model->engine) == 0)
        return sn_fail(error, SN_CONFLICT, "wrong_state", NULL, "the network has no layers; add one first");
    return require_network(session, error);
}

static sn_status check_stage(const sn_session *session, stage needed, sn_error *error)
{
    if (needed == WITH_LAYERS)
        return sn_session_require_layers(session, error);
    return needed == WITH_NETWORK ? require_network(session, error) : SN_OK;
}

/* The front has done this, but it is not trusted. */
static sn_status check_form(sn_command command, const sn_body *request, sn_error *error)
{
    if (request->file.size > 0 || (request->fields && !json_is_object(request->fields)))
        return sn_fail(error, SN_INVALID, "wrong_type", NULL,
                       "the body must be a JSON object or safetensors");
    for (size_t i = 0; i < request->tensor_count; i++) {
        const char *name = request->tensors[i].name;
        if (!sn_command_takes_tensor(command, name))
            return sn_fail(error, SN_INVALID, "unknown_field", name, "this route takes no tensor \"%s\"",
                           name);
    }
    return SN_OK;
}

static sn_status admit(const sn_session *session, sn_command command, const sn_body *request, sn_error *error)
{
    if ((unsigned)command >= SN_CMD_COUNT || !routes[command].handler)
        return sn_fail(error, SN_INTERNAL, "internal", NULL, "a session does not serve this command");

    sn_status status = check_form(command, request, error);
    if (status == SN_OK)
        status = sn_gate_request(session, command, request, error);
    if (status == SN_OK && routes[command].fields)
        status = sn_fields_known(request->fields, routes[command].fields, error);
    return status != SN_OK ? status : check_stage(session, routes[command].stage, error);
}

sn_status sn_session_execute(sn_session *session, sn_command command, const sn_body *request, sn_body *reply,
                             sn_error *error)
{
    sn_status status = admit(session, command, request, error);

    if (status == SN_OK && !(reply->fields = json_object()))
        status = sn_fail_memory(error);
    if (status == SN_OK)
        status = routes[command].handler(session, request, reply, error);
    if (status == SN_OK)
        sn_gate_reply(&session->policy, command, reply);
    else
        sn_body_clear(reply);
    return status;
}
