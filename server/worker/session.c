#include "server/worker/session.h"

#include <sodium.h>
#include <stdlib.h>

#include "proto/codec.h"
#include "proto/fields.h"
#include "server/worker/gate.h"
#include "server/worker/state.h"

/* How far building must have come. */
typedef enum { ANY_TIME, WITH_NETWORK, WITH_LAYERS } stage;

/* Whether a command changes what a checkpoint holds, apart from ending building. */
typedef enum { READS, CHANGES, CHANGES_IF_TRAINING } effect;

typedef struct {
    sn_handler *handler;
    stage stage;
    effect effect;
    const char *const *fields; /* the request's control fields; NULL if the handler's own table checks them */
} route;

static const char *const no_fields[] = {NULL};

static const route routes[SN_CMD_COUNT] = {
    [SN_CMD_CREATE] = {sn_handle_create, ANY_TIME, CHANGES,
                       SN_NAMES("policy", "accepts", "network", "layers", "cfg", "range")},
    [SN_CMD_DESCRIBE] = {sn_handle_describe, ANY_TIME, READS, no_fields},
    [SN_CMD_NETWORK] = {sn_handle_network, ANY_TIME, CHANGES, NULL},
    [SN_CMD_LAYER] = {sn_handle_layer, WITH_NETWORK, CHANGES, NULL},
    [SN_CMD_LAYERS_PUT] = {sn_handle_replace, WITH_LAYERS, CHANGES,
                           SN_NAMES("from", "layers", "freeze", "classes")},
    [SN_CMD_WORKSPACE] = {sn_handle_workspace, WITH_LAYERS, READS, no_fields},
    [SN_CMD_PLAN] = {sn_handle_plan, WITH_LAYERS, READS, no_fields},
    [SN_CMD_WEIGHTS_PUT] = {sn_handle_weights_put, WITH_LAYERS, CHANGES, SN_NAMES(SN_MEDIA_FIELD)},
    [SN_CMD_WEIGHTS_GET] = {sn_handle_weights_get, WITH_LAYERS, READS, SN_NAMES(SN_MEDIA_FIELD)},
    [SN_CMD_TRUTH] = {sn_handle_truth, WITH_LAYERS, CHANGES, no_fields},
    [SN_CMD_FORWARD] = {sn_handle_forward, WITH_LAYERS, CHANGES_IF_TRAINING, SN_NAMES("train", "want")},
    [SN_CMD_OUTPUT] = {sn_handle_output, WITH_LAYERS, READS, no_fields},
    [SN_CMD_BACKWARD] = {sn_handle_backward, WITH_LAYERS, CHANGES, SN_NAMES("want")},
    [SN_CMD_INPUT_GRAD] = {sn_handle_input_grad, WITH_LAYERS, READS, no_fields},
    [SN_CMD_UPDATE] = {sn_handle_update, WITH_LAYERS, CHANGES, NULL},
    [SN_CMD_LOSS] = {sn_handle_loss, WITH_LAYERS, CHANGES, no_fields},
    [SN_CMD_STEP] = {sn_handle_step, WITH_LAYERS, CHANGES, SN_NAMES("want", "expect_step")},
    [SN_CMD_PREDICT] = {sn_handle_predict, WITH_LAYERS, READS, SN_NAMES(SN_OUTPUTS_FIELD)},
    [SN_CMD_EVALUATE] = {sn_handle_evaluate, WITH_LAYERS, READS, no_fields},
    [SN_CMD_QUANTIZE] = {sn_handle_quantize, WITH_LAYERS, CHANGES, SN_NAMES("dtype")},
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
        .proximal = policy->federation.proximal,
    };
    return SN_OK;
}

void sn_session_forget_rows(sn_session *session)
{
    sn_scratch_clear(&session->stash.values);
    sn_scratch_clear(&session->buffers.floats);
    sn_scratch_clear(&session->buffers.targets.values);
    session->stash.rows = 0;
    session->loss = (sn_loss_tally){0};
}

void sn_session_end_round(sn_session *session)
{
    session->work = (sn_site_work){0};
    sn_tally_clear(&session->tally);
}

void sn_session_free(sn_session *session)
{
    if (!session)
        return;
    sn_model_free(session->model);
    sn_session_forget_rows(session);
    sn_session_end_round(session);
    sodium_memzero(session, sizeof *session);
    free(session);
}

void sn_session_set_meter(sn_session *session, sn_row_meter meter)
{
    session->meter = meter;
}

void sn_session_forbid_building(sn_session *session)
{
    session->takes_only_files = true;
}

sn_session_history sn_session_read_history(const sn_session *session)
{
    return session->history;
}

bool sn_session_holds_pass(const sn_session *session, sn_command latest)
{
    if (session->job.is_active)
        return false;
    return latest == SN_CMD_FORWARD || (latest == SN_CMD_BACKWARD && session->policy.gradients) ||
           (session->model && nn_pending_rows(session->model->engine) > 0);
}

void sn_session_end_building(sn_session *session)
{
    if (session->ready)
        return;
    session->ready = true;
    session->history.changes++;
    session->history.milestones++;
}

void sn_session_install(sn_session *session, sn_model *model)
{
    sn_model_free(session->model);
    session->model = model;
    sn_session_end_round(session);
    session->darknet = (sn_darknet_layout){0};
    session->stash.rows = 0;
    session->loss = (sn_loss_tally){0};
}

int64_t sn_session_step(const sn_session *session)
{
    if (session->job.is_active)
        return session->job.first_step + (int64_t)session->job.steps_done;
    return nn_model_progress(session->model->engine).step;
}

sn_row_format sn_session_row_format(const sn_session *session)
{
    const nn_network *network = &session->model->network.values;

    return (sn_row_format){network->input, nn_model_output_shape(session->model->engine),
                           (size_t)network->settings.batch,
                           nn_model_has_cross_entropy(session->model->engine)};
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

sn_status sn_session_require_no_job(const sn_session *session, sn_error *error)
{
    if (session->job.is_active)
        return sn_fail(error, SN_CONFLICT, "job_running", NULL,
                       "the session is running job %s; wait for it to end, or cancel it", session->job.id);
    return SN_OK;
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

    sn_status status = sn_command_admit(command, session->caller, error);
    if (status == SN_OK && command != SN_CMD_DESCRIBE)
        status = sn_session_require_no_job(session, error);
    if (status == SN_OK)
        status = check_form(command, request, error);
    if (status == SN_OK)
        status = sn_gate_request(session, command, request, error);
    if (status == SN_OK && routes[command].fields)
        status = sn_fields_known(request->fields, routes[command].fields, error);
    return status != SN_OK ? status : check_stage(session, routes[command].stage, error);
}

/* For the metrics, so it goes by sizes alone, and comes before anything that the values could refuse. */
static void count_input(sn_session *session, sn_command command, const sn_body *request)
{
    const sn_tensor *input = sn_body_find(request, "input");
    const size_t row = session->model ? nn_shape_size(session->model->network.values.input) : 0;

    if (input && row > 0 && sn_command_describe(command)->body == SN_BODY_FIELDS)
        session->history.rows += input->count / row;
}

static sn_status handle(sn_session *session, const route *chosen, const sn_body *request, sn_body *reply,
                        sn_error *error)
{
    bool trains = json_is_true(json_object_get(request->fields, "train"));
    sn_status status = chosen->handler(session, request, reply, error);

    if (status == SN_OK || status == SN_DIVERGED)
        session->history.changes +=
            chosen->effect == CHANGES || (chosen->effect == CHANGES_IF_TRAINING && trains);
    else if (session->model && !session->ready)
        nn_model_reopen(session->model->engine); /* the handler may have reserved memory before it failed */
    return status;
}

sn_status sn_session_execute_as(sn_session *session, sn_role role, sn_command command, const sn_body *request,
                                sn_body *reply, sn_error *error)
{
    session->caller = role;
    sn_status status = admit(session, command, request, error);

    if (status == SN_OK && !(reply->fields = json_object()))
        status = sn_fail_memory(error);
    if (status == SN_OK) {
        count_input(session, command, request);
        status = handle(session, &routes[command], request, reply, error);
    }
    if (status == SN_OK)
        sn_gate_reply(&session->policy, role, command, reply);
    else
        sn_body_clear(reply);
    return status;
}

sn_status sn_session_execute(sn_session *session, sn_command command, const sn_body *request, sn_body *reply,
                             sn_error *error)
{
    return sn_session_execute_as(session, SN_ROLE_KEY, command, request, reply, error);
}
