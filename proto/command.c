#include "proto/command.h"

#include <stdio.h>
#include <string.h>

#define SESSIONS "/v1/sessions"
#define S SESSIONS "/{id}"
#define M "/v2/models/{id}"
#define V M "/versions/{version}"
#define D "/v1/datasets/{dataset_id}"
#define J "/v1/jobs/{job_id}"
#define PLACEHOLDER "{id}"

enum {
    OWNERS = SN_ROLE_KEY | SN_ROLE_ADMIN,
    HOLDERS = OWNERS | SN_ROLE_SESSION,
    TRAINERS = HOLDERS | SN_ROLE_TRAIN,
    CALLERS = TRAINERS | SN_ROLE_PREDICT,
    ANYONE = CALLERS | SN_ROLE_MONITOR | SN_ROLE_STRANGER,
};

static const char *const no_tensors[] = {NULL};
static const char *const inputs[] = {"input", NULL};
static const char *const targets[] = {"labels", "truth", NULL};
static const char *const examples[] = {"input", "labels", "truth", NULL};
static const char *const gradient[] = {"grad", NULL};

#define CONTROL .tensor_fields = no_tensors, .body_limit = SN_MAX_CONTROL_BODY
#define ROWS(fields) .tensor_fields = (fields), .body_limit = SN_MAX_ROWS_BODY
#define MODEL(kind) .body = (kind), .tensor_fields = no_tensors, .body_limit = SN_MAX_MODEL_BODY

/* clang-format off */
static const sn_command_info commands[SN_CMD_COUNT] = {
    /* name, method, path, roles, needs, answerer, then the body and the rest */
    [SN_CMD_HEALTH] = {"health", "GET", "/healthz", ANYONE, 0, SN_BY_FRONT, CONTROL,
        .summary = "Tell whether the daemon is up"},
    [SN_CMD_INFO] = {"info", "GET", "/v1/info", CALLERS, 0, SN_BY_KEEPER, CONTROL,
        .summary = "Show the daemon's version, public keys, limits and back end"},
    [SN_CMD_OPENAPI] = {"openapi", "GET", "/v1/openapi.json", CALLERS, 0, SN_BY_FRONT, CONTROL,
        .summary = "Describe this API in OpenAPI 3.1"},
    [SN_CMD_LIST] = {"list", "GET", SESSIONS, OWNERS, 0, SN_BY_KEEPER, CONTROL,
        .summary = "List the caller's sessions"},
    [SN_CMD_CREATE] = {"create", "POST", SESSIONS, OWNERS, 0, SN_BY_KEEPER, CONTROL, .creates = true,
        .audited = true, .summary = "Create a session under a policy"},
    [SN_CMD_DESCRIBE] = {"describe", "GET", S, CALLERS, 0, SN_BY_WORKER, CONTROL,
        .summary = "Show a session's state, network, layers and policy"},
    [SN_CMD_DELETE] = {"delete", "DELETE", S, OWNERS, 0, SN_BY_KEEPER, CONTROL,
        .audited = true, .summary = "End a session and wipe its model"},
    [SN_CMD_NETWORK] = {"network", "PUT", S "/network", OWNERS, 0, SN_BY_WORKER, CONTROL,
        .audited = true, .summary = "Set the input, batch, optimiser and schedule"},
    [SN_CMD_LAYER] = {"layer", "POST", S "/layers", OWNERS, 0, SN_BY_WORKER, CONTROL, .creates = true,
        .summary = "Append a layer"},
    [SN_CMD_WORKSPACE] = {"workspace", "POST", S "/workspace", TRAINERS, 0, SN_BY_WORKER, CONTROL,
        .summary = "Plan and reserve the network's memory"},
    [SN_CMD_WEIGHTS_PUT] = {"weights_put", "PUT", S "/weights", OWNERS, 0, SN_BY_WORKER,
        MODEL(SN_BODY_TENSORS), .audited = true, .summary = "Set named tensors, in plain"},
    [SN_CMD_WEIGHTS_GET] = {"weights_get", "GET", S "/weights", HOLDERS, SN_NEEDS_PLAIN_WEIGHTS, SN_BY_WORKER,
        CONTROL, .reply = SN_BODY_TENSORS, .audited = true, .summary = "Read every named tensor, in plain"},
    [SN_CMD_MODEL_GET] = {"model_get", "GET", S "/model", HOLDERS, 0, SN_BY_KEEPER, CONTROL,
        .reply = SN_BODY_FILE, .audited = true, .summary = "Save the model as a sealed file"},
    [SN_CMD_MODEL_PUT] = {"model_put", "PUT", S "/model", OWNERS, 0, SN_BY_KEEPER, MODEL(SN_BODY_FILE),
        .audited = true, .summary = "Replace the model with a file's"},
    [SN_CMD_TRUTH] = {"truth", "POST", S "/truth", TRAINERS, SN_NEEDS_TRAIN, SN_BY_WORKER, ROWS(targets),
        .summary = "Give the targets of the next training pass"},
    [SN_CMD_FORWARD] = {"forward", "POST", S "/forward", CALLERS, 0, SN_BY_WORKER, ROWS(examples),
        .summary = "Run rows through the network"},
    [SN_CMD_OUTPUT] = {"output", "GET", S "/output", TRAINERS, 0, SN_BY_WORKER, CONTROL,
        .summary = "Read the latest pass's output"},
    [SN_CMD_BACKWARD] = {"backward", "POST", S "/backward", TRAINERS, SN_NEEDS_TRAIN, SN_BY_WORKER,
        ROWS(gradient), .summary = "Add the latest training pass to the gradients"},
    [SN_CMD_INPUT_GRAD] = {"input_grad", "GET", S "/input-grad", TRAINERS, SN_NEEDS_GRADIENTS, SN_BY_WORKER,
        CONTROL, .summary = "Read the gradient at the input"},
    [SN_CMD_UPDATE] = {"update", "POST", S "/update", TRAINERS, SN_NEEDS_TRAIN, SN_BY_WORKER, CONTROL,
        .summary = "Apply the gradients and clear them"},
    [SN_CMD_LOSS] = {"loss", "POST", S "/loss", TRAINERS, 0, SN_BY_WORKER, CONTROL,
        .summary = "Read the training loss since the last call"},
    [SN_CMD_STEP] = {"step", "POST", S "/step", TRAINERS, SN_NEEDS_TRAIN, SN_BY_WORKER, ROWS(examples),
        .summary = "Train on one batch: forward, backward and update"},
    [SN_CMD_PREDICT] = {"predict", "POST", S "/predict", CALLERS, 0, SN_BY_WORKER, ROWS(inputs),
        .summary = "Run rows through the network and read its output"},
    [SN_CMD_EVALUATE] = {"evaluate", "POST", S "/evaluate", CALLERS, 0, SN_BY_WORKER, ROWS(examples),
        .summary = "Score the network on labelled rows"},
    [SN_CMD_LAYERS_PUT] = {"layers_put", "PUT", S "/layers", OWNERS, 0, SN_BY_WORKER, CONTROL,
        .audited = true, .summary = "Replace the layers from an index on with fresh ones"},
    [SN_CMD_CHECKPOINT] = {"checkpoint", "POST", S "/checkpoint", TRAINERS, 0, SN_BY_KEEPER, CONTROL,
        .audited = true, .summary = "Store the session durably"},
    [SN_CMD_TOKEN_CREATE] = {"token_create", "POST", S "/tokens", OWNERS, 0, SN_BY_KEEPER, CONTROL,
        .creates = true, .audited = true, .summary = "Make a further token for the session, with a scope"},
    [SN_CMD_TOKEN_LIST] = {"token_list", "GET", S "/tokens", OWNERS, 0, SN_BY_KEEPER, CONTROL,
        .summary = "List the session's tokens"},
    [SN_CMD_TOKEN_REVOKE] = {"token_revoke", "DELETE", S "/tokens/{token_id}", OWNERS, 0, SN_BY_KEEPER, CONTROL,
        .audited = true, .summary = "Revoke one of the session's tokens"},
    [SN_CMD_KEY_CREATE] = {"key_create", "POST", "/v1/keys", SN_ROLE_ADMIN, 0, SN_BY_KEEPER, CONTROL,
        .creates = true, .audited = true, .summary = "Make an API key, with a quota"},
    [SN_CMD_KEY_LIST] = {"key_list", "GET", "/v1/keys", SN_ROLE_ADMIN, 0, SN_BY_KEEPER, CONTROL,
        .summary = "List the API keys"},
    [SN_CMD_KEY_REVOKE] = {"key_revoke", "DELETE", "/v1/keys/{key_id}", SN_ROLE_ADMIN, 0, SN_BY_KEEPER, CONTROL,
        .audited = true, .summary = "Revoke an API key, and end its sessions"},
    [SN_CMD_AUDIT] = {"audit", "GET", "/v1/audit", SN_ROLE_ADMIN, 0, SN_BY_KEEPER, CONTROL,
        .summary = "Read the audit log's first page"},
    [SN_CMD_AUDIT_FROM] = {"audit_from", "GET", "/v1/audit/{seq}", SN_ROLE_ADMIN, 0, SN_BY_KEEPER, CONTROL,
        .summary = "Read a page of the audit log, from that entry on"},
    [SN_CMD_ROTATE] = {"rotate", "POST", "/v1/rotate", SN_ROLE_ADMIN, 0, SN_BY_KEEPER, CONTROL,
        .audited = true, .summary = "Seal and sign with new keys, keeping the old ones to open files"},
    [SN_CMD_PLAN] = {"plan", "GET", S "/plan", CALLERS, 0, SN_BY_WORKER, CONTROL,
        .summary = "List the nodes that the network runs as, with their memory"},
    [SN_CMD_READY] = {"ready", "GET", "/readyz", ANYONE, 0, SN_BY_FRONT, CONTROL,
        .summary = "Tell whether the daemon can take work"},
    [SN_CMD_METRICS] = {"metrics", "GET", "/metrics", SN_ROLE_ADMIN | SN_ROLE_MONITOR, 0, SN_BY_KEEPER, CONTROL,
        .reply = SN_BODY_FILE, .summary = "Read the metrics, in Prometheus's text format"},
    /* The Open Inference Protocol, which the front translates: server/front/kserve.h */
    [SN_CMD_KSERVE_SERVER] = {"kserve_server", "GET", "/v2", CALLERS, 0, SN_BY_FRONT, CONTROL,
        .summary = "Show the server's name, version and extensions"},
    [SN_CMD_KSERVE_LIVE] = {"kserve_live", "GET", "/v2/health/live", ANYONE, 0, SN_BY_FRONT, CONTROL,
        .summary = "Tell whether the server is up"},
    [SN_CMD_KSERVE_READY] = {"kserve_ready", "GET", "/v2/health/ready", ANYONE, 0, SN_BY_FRONT, CONTROL,
        .summary = "Tell whether the server can take calls"},
    [SN_CMD_KSERVE_MODEL] = {"kserve_model", "GET", M, CALLERS, 0, SN_BY_WORKER, CONTROL,
        .summary = "Show a model's input, and the outputs that its policy allows"},
    [SN_CMD_KSERVE_VERSION] = {"kserve_version", "GET", V, CALLERS, 0, SN_BY_WORKER, CONTROL,
        .summary = "Show the input and outputs of a model's version"},
    [SN_CMD_KSERVE_MODEL_READY] = {"kserve_model_ready", "GET", M "/ready", CALLERS, 0, SN_BY_WORKER, CONTROL,
        .summary = "Tell whether a model can take rows"},
    [SN_CMD_KSERVE_VERSION_READY] = {"kserve_version_ready", "GET", V "/ready", CALLERS, 0, SN_BY_WORKER, CONTROL,
        .summary = "Tell whether a model's version can take rows"},
    [SN_CMD_KSERVE_INFER] = {"kserve_infer", "POST", M "/infer", CALLERS, 0, SN_BY_WORKER, ROWS(no_tensors),
        .summary = "Run rows through a model"},
    [SN_CMD_KSERVE_VERSION_INFER] = {"kserve_version_infer", "POST", V "/infer", CALLERS, 0, SN_BY_WORKER,
        ROWS(no_tensors), .summary = "Run rows through a model's version"},
    [SN_CMD_DATASET_CREATE] = {"dataset_create", "POST", "/v1/datasets", OWNERS, 0, SN_BY_KEEPER, CONTROL,
        .creates = true, .audited = true, .summary = "Make an empty dataset, with a privacy budget and readers"},
    [SN_CMD_DATASET_LIST] = {"dataset_list", "GET", "/v1/datasets", OWNERS, 0, SN_BY_KEEPER, CONTROL,
        .summary = "List the datasets that the caller owns or may train on"},
    [SN_CMD_DATASET_SHOW] = {"dataset_show", "GET", D, OWNERS, 0, SN_BY_KEEPER, CONTROL,
        .summary = "Show a dataset's size, shape and budget"},
    [SN_CMD_DATASET_DELETE] = {"dataset_delete", "DELETE", D, OWNERS, 0, SN_BY_KEEPER, CONTROL,
        .audited = true, .summary = "Delete a dataset, and cancel its jobs"},
    [SN_CMD_DATASET_APPEND] = {"dataset_append", "POST", D "/rows", OWNERS, 0, SN_BY_KEEPER, ROWS(examples),
        .audited = true, .summary = "Append rows to a dataset"},
    [SN_CMD_DATASET_CLOSE] = {"dataset_close", "POST", D "/close", OWNERS, 0, SN_BY_KEEPER, CONTROL,
        .audited = true, .summary = "Close a dataset to further rows"},
    [SN_CMD_DATASET_READERS] = {"dataset_readers", "PUT", D "/readers", OWNERS, 0, SN_BY_KEEPER, CONTROL,
        .audited = true, .summary = "Set who may train on a dataset, and how much each may spend"},
    [SN_CMD_DATASET_JOBS] = {"dataset_jobs", "GET", D "/jobs", OWNERS, 0, SN_BY_KEEPER, CONTROL,
        .summary = "List the jobs on a dataset"},
    [SN_CMD_JOB_CREATE] = {"job_create", "POST", S "/jobs", OWNERS, SN_NEEDS_TRAIN, SN_BY_KEEPER, CONTROL,
        .defers = true, .audited = true, .summary = "Start training the session on a dataset"},
    [SN_CMD_JOB_LIST] = {"job_list", "GET", "/v1/jobs", OWNERS, 0, SN_BY_KEEPER, CONTROL,
        .summary = "List the caller's jobs"},
    [SN_CMD_JOB_SHOW] = {"job_show", "GET", J, OWNERS, 0, SN_BY_KEEPER, CONTROL,
        .summary = "Show a job's state and progress"},
    [SN_CMD_JOB_CANCEL] = {"job_cancel", "DELETE", J, OWNERS, 0, SN_BY_KEEPER, CONTROL,
        .audited = true, .summary = "Cancel a job"},
    [SN_CMD_PRIVACY] = {"privacy", "POST", "/v1/privacy", TRAINERS, 0, SN_BY_KEEPER, CONTROL,
        .summary = "Work out the epsilon that a run spends, or the noise that it needs"},
    [SN_CMD_QUANTIZE] = {"quantize", "POST", S "/quantize", HOLDERS, 0, SN_BY_WORKER, ROWS(inputs),
        .audited = true, .summary = "Run inference in int8, bf16 or f32"},
    [SN_CMD_CONTRIBUTION] = {"contribution", "GET", S "/contribution", HOLDERS, SN_NEEDS_TRAIN, SN_BY_KEEPER,
        CONTROL, .reply = SN_BODY_FILE, .audited = true,
        .summary = "Seal this round's result to the federation's aggregator"},
    [SN_CMD_CONTRIBUTION_ADD] = {"contribution_add", "POST", S "/contributions", OWNERS, SN_NEEDS_TRAIN,
        SN_BY_KEEPER, MODEL(SN_BODY_FILE), .audited = true, .summary = "Add a site's contribution to the round"},
    [SN_CMD_AVERAGE] = {"average", "POST", S "/average", HOLDERS, SN_NEEDS_TRAIN, SN_BY_KEEPER, CONTROL,
        .audited = true, .summary = "End the round: the contributions' mean becomes the model"},
};
/* clang-format on */

const sn_command_info *sn_command_describe(sn_command command)
{
    return &commands[command];
}

unsigned sn_command_success(sn_command command)
{
    return commands[command].creates ? 201 : commands[command].defers ? 202 : 200;
}

bool sn_command_takes_tensor(sn_command command, const char *name)
{
    for (const char *const *field = commands[command].tensor_fields; *field; field++)
        if (strcmp(*field, name) == 0)
            return true;
    return commands[command].body == SN_BODY_TENSORS;
}

bool sn_command_answers_head(sn_command command)
{
    return commands[command].roles & SN_ROLE_STRANGER && strcmp(commands[command].method, "GET") == 0;
}

bool sn_command_has_session(sn_command command)
{
    return strstr(commands[command].path, PLACEHOLDER) != NULL;
}

sn_status sn_command_admit(sn_command command, sn_role role, sn_error *error)
{
    const sn_command_info *info = &commands[command];

    if (info->roles & role)
        return SN_OK;
    if (role == SN_ROLE_STRANGER)
        return sn_fail(error, SN_UNAUTHORIZED, "unauthorized", NULL,
                       "send a valid token as \"Authorization: Bearer TOKEN\"");
    return sn_fail(error, SN_FORBIDDEN, "forbidden", NULL, "%s %s needs %s", info->method, info->path,
                   info->roles & SN_ROLE_MONITOR ? "the metrics token or the admin token"
                   : info->roles & SN_ROLE_SESSION || role == SN_ROLE_MONITOR ? "a token of wider scope"
                   : info->roles & SN_ROLE_KEY ? "an API key, not a session's token"
                                               : "the admin token");
}

static bool is_id_character(char c)
{
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '-';
}

bool sn_is_word(const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at <= ' ' || *at > '~')
            return false;
    return true;
}

bool sn_is_id(const char *text)
{
    size_t length = 0;

    while (is_id_character(text[length]))
        length++;
    return length > 0 && length < SN_MAX_ID && !text[length];
}

static bool matches(const char *pattern, const char *path, sn_route *route)
{
    route->id[0] = route->item[0] = '\0';
    while (*pattern) {
        if (*pattern == '{') {
            char *id = strncmp(pattern, PLACEHOLDER, strlen(PLACEHOLDER)) == 0 ? route->id : route->item;
            size_t length = 0;
            while (length < SN_MAX_ID - 1 && is_id_character(*path))
                id[length++] = *path++;
            if (length == 0)
                return false;
            id[length] = '\0';
            pattern = strchr(pattern, '}') + 1;
        } else if (*pattern++ != *path++) {
            return false;
        }
    }
    return *path == '\0';
}

sn_status sn_command_route(sn_route *out, const char *method, const char *path, sn_error *error)
{
    size_t allowed = 0;

    *out = (sn_route){0};
    for (sn_command command = 0; command < SN_CMD_COUNT; command++) {
        if (!matches(commands[command].path, path, out))
            continue;
        const bool answers_head = sn_command_answers_head(command);
        if (strcmp(commands[command].method, method) == 0 || (answers_head && strcmp(method, "HEAD") == 0)) {
            out->command = command;
            return SN_OK;
        }
        allowed += snprintf(out->allow + allowed, sizeof out->allow - allowed, "%s%s%s", allowed ? ", " : "",
                            commands[command].method, answers_head ? ", HEAD" : "");
    }
    out->id[0] = out->item[0] = '\0';
    if (allowed)
        return sn_fail(error, SN_WRONG_METHOD, "wrong_method", NULL, "this route takes %s", out->allow);
    return sn_fail(error, SN_NOT_FOUND, "no_such_route", NULL, "there is no such route");
}
