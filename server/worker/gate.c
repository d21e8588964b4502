#include "server/worker/gate.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/codec.h"
#include "server/worker/layer_json.h"
#include "server/worker/notes.h"
#include "server/worker/paths.h"
#include "server/worker/state.h"

/* What a policy may allow. The first four are the command table's. */
enum {
    TRAIN = SN_NEEDS_TRAIN,
    GRADIENTS = SN_NEEDS_GRADIENTS,
    PLAIN_WEIGHTS = SN_NEEDS_PLAIN_WEIGHTS,
    TUNE = SN_NEEDS_TUNE,
    LOSS = 1 << 16,
    TOP = 1 << 17,
    SCORES = 1 << 18,
};

static unsigned rights_of(const sn_policy *policy)
{
    return (policy->train ? TRAIN : 0) | (policy->gradients ? GRADIENTS : 0) |
           (policy->plain_weights ? PLAIN_WEIGHTS : 0) | (policy->tune ? TUNE : 0) |
           (policy->loss >= SN_LOSS_COARSE ? LOSS : 0) | (policy->output >= SN_OUTPUT_TOP ? TOP : 0) |
           (policy->output >= SN_OUTPUT_SCORES ? SCORES : 0);
}

static bool is_scoped(sn_role role)
{
    return role == SN_ROLE_PREDICT || role == SN_ROLE_TRAIN;
}

/* ---- Requests ---- */

static sn_status require(const sn_policy *policy, unsigned needs, const char *field, const char *what,
                         sn_error *error)
{
    static const struct {
        unsigned right;
        const char *setting;
    } settings[] = {
        {TRAIN, "train is false"},
        {GRADIENTS, "gradients is false"},
        {PLAIN_WEIGHTS, "plain_weights is false"},
        {TUNE, "tune is false"},
        {LOSS, "loss is none"},
        {TOP, "output is label"},
        {SCORES, "output is not scores"},
    };
    unsigned missing = needs & ~rights_of(policy);
    size_t i = 0;

    if (!missing)
        return SN_OK;
    while (i + 1 < sizeof settings / sizeof *settings && !(settings[i].right & missing))
        i++;
    return sn_fail(error, SN_FORBIDDEN, "forbidden_by_policy", field, "the policy forbids %s, as its %s",
                   what, settings[i].setting);
}

static bool list_has(const json_t *list, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *item = json_string_value(json_array_get(list, i));
        if (item && strcmp(item, text) == 0)
            return true;
    }
    return false;
}

/* The fields that ask for a right on whichever route they stand. */
static sn_status check_fields(const sn_policy *policy, const sn_body *request, sn_error *error)
{
    sn_status status = SN_OK;

    if (json_is_true(json_object_get(request->fields, "train")))
        status = require(policy, TRAIN, "train", "a training pass", error);
    if (status == SN_OK && list_has(json_object_get(request->fields, "want"), "input_grad"))
        status = require(policy, GRADIENTS, "want", "reading the input's gradient", error);
    if (status == SN_OK && sn_body_find(request, "grad"))
        status = require(policy, GRADIENTS, "grad", "sending a gradient", error);
    return status;
}

static sn_status check_outputs(const sn_policy *policy, const json_t *names, sn_error *error)
{
    const bool wants_top = list_has(names, "top");

    if (wants_top && policy->output == SN_OUTPUT_SCORES)
        return sn_fail(error, SN_INVALID, "unknown_choice", SN_OUTPUTS_FIELD,
                       "this model gives scores in place of top");
    return require(policy, (wants_top ? TOP : 0) | (list_has(names, "scores") ? SCORES : 0), SN_OUTPUTS_FIELD,
                   "these outputs", error);
}

/* A large rate or decay would rewrite the weights in a way that the caller chose. */
static sn_status check_overrides(const sn_session *session, const json_t *fields, sn_error *error)
{
    const char *name;
    json_t *value;

    if (session->policy.tune || !session->model)
        return SN_OK;
    json_object_foreach((json_t *)fields, name, value)
    {
        if (strcmp(name, "lr") != 0 && sn_optimizer_has_figure(name))
            return require(&session->policy, TUNE, name, "overriding any figure but lr", error);
    }
    value = json_object_get(fields, "lr");
    if (json_number_value(value) > session->model->network.values.settings.optimizer.lr)
        return require(&session->policy, TUNE, "lr", "an lr above the network's", error);
    return SN_OK;
}

/* A network may be sent back as it was read, so only a real change to how it trains needs `tune`. */
static sn_status check_retuning(const sn_session *session, const json_t *changes, sn_error *error)
{
    const sn_network *current = &session->model->network;
    sn_network proposed;

    sn_status status = sn_network_amend(&proposed, current, changes, error);
    if (status != SN_OK)
        return status;
    if (!sn_networks_agree(&proposed, current, "optimizer"))
        status = require(&session->policy, TUNE, "optimizer", "changing the optimiser", error);
    if (status == SN_OK && !sn_networks_agree(&proposed, current, "schedule"))
        status = require(&session->policy, TUNE, "schedule", "changing the schedule", error);
    if (status == SN_OK && !sn_networks_agree(&proposed, current, "precision"))
        status = require(&session->policy, TUNE, "precision", "changing the precision", error);
    if (status == SN_OK)
        status = sn_notes_check_unchanged(proposed.json, current->json, error);
    sn_network_clear(&proposed);
    return status;
}

static bool trains_without_noise(const sn_session *session)
{
    const nn_privacy *privacy = session->model ? &session->model->network.values.settings.privacy : NULL;

    return privacy && privacy->clip > 0 && privacy->noise == 0;
}

static bool asks_for_no_noise(const json_t *network)
{
    const json_t *noise =
        json_object_get(json_object_get(json_object_get(network, "optimizer"), "dp"), "noise");

    return json_is_number(noise) && json_number_value(noise) == 0;
}

static sn_status refuse_no_noise(const sn_policy *policy, const char *field, sn_error *error)
{
    return require(policy, PLAIN_WEIGHTS, field, "DP with no noise", error);
}

/* Clipping alone looks like DP and hides nothing. A loaded model may have it set already. */
static sn_status check_noise(const sn_session *session, sn_command command, const json_t *fields,
                             sn_error *error)
{
    const bool trains = command == SN_CMD_STEP || command == SN_CMD_BACKWARD || command == SN_CMD_UPDATE ||
                        (command == SN_CMD_FORWARD && json_is_true(json_object_get(fields, "train")));

    if (command == SN_CMD_CREATE && asks_for_no_noise(json_object_get(fields, "network")))
        return refuse_no_noise(&session->policy, "network.optimizer.dp.noise", error);
    if (command == SN_CMD_NETWORK && asks_for_no_noise(fields))
        return refuse_no_noise(&session->policy, "optimizer.dp.noise", error);
    return trains && trains_without_noise(session) ? refuse_no_noise(&session->policy, NULL, error) : SN_OK;
}

/* A malformed `from` is left for the handler to refuse. */
static sn_status check_replacing(const sn_policy *policy, const json_t *from, sn_error *error)
{
    if (policy->plain_weights)
        return SN_OK;
    if (!policy->has_replace_from)
        return sn_fail(error, SN_FORBIDDEN, "forbidden_by_policy", NULL,
                       "the policy forbids replacing layers, as it has no replace_from");
    if (json_is_number(from) && json_number_value(from) < policy->replace_from)
        return sn_fail(error, SN_FORBIDDEN, "forbidden_by_policy", "from",
                       "the policy forbids replacing any layer before %d, its replace_from",
                       policy->replace_from);
    return SN_OK;
}

/* Calibration rows decide where each hidden node rounds and saturates, so they change the model in a way that
 * the caller chose, as training does. */
static sn_status check_calibration(const sn_policy *policy, const sn_body *request, sn_error *error)
{
    const char *dtype = json_string_value(json_object_get(request->fields, "dtype"));
    const bool calibrates = dtype && strcmp(dtype, nn_dtype_names[NN_INT8]) == 0;

    return require(policy, calibrates ? TRAIN : 0, "dtype", "calibrating for int8", error);
}

/* Whose rows a request would read the results of, unless it brings its own. */
static sn_role owner_of_results(const sn_session *session, sn_command command, const sn_body *request)
{
    const nn_model *engine = session->model ? session->model->engine : NULL;
    bool wants = json_array_size(json_object_get(request->fields, "want")) > 0;

    if (engine && command == SN_CMD_OUTPUT && nn_output_rows(engine) > 0)
        return session->output_owner;
    if (engine && ((command == SN_CMD_INPUT_GRAD && nn_input_grad_rows(engine) > 0) ||
                   (command == SN_CMD_BACKWARD && wants && nn_pending_rows(engine) > 0)))
        return session->training_owner;
    return session->caller;
}

static sn_status check_scope(const sn_session *session, sn_command command, const sn_body *request,
                             sn_error *error)
{
    if (session->caller == SN_ROLE_PREDICT && json_is_true(json_object_get(request->fields, "train")))
        return sn_fail(error, SN_FORBIDDEN, "forbidden", "train",
                       "a training pass needs a token of wider scope");
    if (is_scoped(session->caller) && owner_of_results(session, command, request) != session->caller)
        return sn_fail(
            error, SN_FORBIDDEN, "forbidden", NULL,
            "a scoped token reads only what a forward or step of its own scope gave; run one first");
    if (command == SN_CMD_OUTPUT && is_scoped(session->output_source) &&
        session->output_source != session->caller)
        return sn_fail(error, SN_CONFLICT, "wrong_order", NULL,
                       "the latest pass was a scoped token's; ask for yours in the same call, with want");
    return SN_OK;
}

static sn_status check_expiry(const sn_policy *policy, sn_command command, sn_error *error)
{
    if (command == SN_CMD_CREATE || command == SN_CMD_DESCRIBE || command == SN_CMD_PLAN ||
        !sn_policy_has_expired(policy))
        return SN_OK;
    return sn_fail(error, SN_FORBIDDEN, "expired", NULL,
                   "the policy has expired; the model can only be described, saved or deleted");
}

sn_status sn_gate_request(const sn_session *session, sn_command command, const sn_body *request,
                          sn_error *error)
{
    const sn_policy *policy = &session->policy;
    sn_status status = require(policy, sn_command_describe(command)->needs, NULL, "this route", error);

    if (status != SN_OK || (status = check_expiry(policy, command, error)) != SN_OK ||
        (status = check_fields(policy, request, error)) != SN_OK ||
        (status = check_scope(session, command, request, error)) != SN_OK ||
        (status = check_noise(session, command, request->fields, error)) != SN_OK)
        return status;
    switch (command) {
    case SN_CMD_PREDICT:
        return check_outputs(policy, json_object_get(request->fields, SN_OUTPUTS_FIELD), error);
    case SN_CMD_LOSS:
        return require(policy, LOSS, NULL, "reading the loss", error);
    case SN_CMD_QUANTIZE:
        return check_calibration(policy, request, error);
    case SN_CMD_UPDATE:
        return check_overrides(session, request->fields, error);
    case SN_CMD_NETWORK:
        return session->ready ? check_retuning(session, request->fields, error) : SN_OK;
    case SN_CMD_LAYERS_PUT:
        return check_replacing(policy, json_object_get(request->fields, "from"), error);
    case SN_CMD_WEIGHTS_PUT:
        /* With the other layers set to the identity, the one that is left could be read off. */
        return require(policy, session->ready ? PLAIN_WEIGHTS : 0, NULL,
                       "setting weights once the session is ready", error);
    default:
        return SN_OK;
    }
}

/* ---- Jobs ---- */

sn_status sn_gate_job(const sn_session *session, const sn_job_order *order, sn_error *error)
{
    const sn_policy *policy = &session->policy;
    sn_status status = require(policy, TRAIN, NULL, "a job", error);

    if (status == SN_OK && order->steps > 0 &&
        (order->clip > 0 ? order->noise == 0 : trains_without_noise(session)))
        status = refuse_no_noise(policy, order->clip > 0 ? "dp.noise" : NULL, error);
    return status != SN_OK ? status : check_expiry(policy, SN_CMD_JOB_CREATE, error);
}

sn_status sn_gate_job_rows(const sn_session *session, uint64_t rows, sn_error *error)
{
    const sn_policy *policy = &session->policy;
    const uint64_t left = policy->has_max_rows ? sn_meter_rows_left(&session->meter, policy->max_rows) : rows;

    if (rows > left)
        return sn_fail(error, SN_FORBIDDEN, "rows_exhausted", NULL,
                       "the policy's max_rows leaves %" PRIu64 " rows, and the job needs %" PRIu64
                       " more; run fewer steps",
                       left, rows);
    return SN_OK;
}

sn_status sn_gate_job_step(const sn_session *session, uint64_t batch, sn_error *error)
{
    const sn_policy *policy = &session->policy;
    sn_status status = check_expiry(policy, SN_CMD_JOB_CREATE, error);

    if (status != SN_OK || !policy->has_max_rows ||
        (status = sn_gate_job_rows(session, batch, error)) != SN_OK)
        return status;
    return sn_meter_charge(&session->meter, batch, policy->max_rows, error);
}

/* ---- Rounds ---- */

sn_status sn_gate_round(const sn_session *session, sn_command command, sn_error *error)
{
    const sn_policy *policy = &session->policy;
    sn_status status;

    if (!sn_federation_exists(&policy->federation))
        return sn_fail_no_federation(error);
    if ((status = require(policy, sn_command_describe(command)->needs, NULL, "this route", error)) != SN_OK ||
        (status = check_expiry(policy, command, error)) != SN_OK)
        return status;
    return sn_session_require_no_job(session, error);
}

/* ---- Replacements ---- */

static bool has_tensors_from(const sn_model *model, size_t layer)
{
    size_t count = nn_tensor_count(model->engine);

    return count > 0 && nn_tensor_describe(model->engine, count - 1)->layer >= layer;
}

static bool reads_before(const json_t *layer, size_t index, ptrdiff_t first)
{
    const sn_sources sources = sn_layer_sources(layer, index);

    for (size_t i = 0; i < sources.count; i++)
        if (sources.places[i] < first)
            return true;
    return false;
}

/* An earlier layer's activations would otherwise be within a head's reach. */
static sn_status check_sources(const sn_model *proposed, size_t kept, sn_error *error)
{
    for (size_t i = kept; i < json_array_size(proposed->layers); i++) {
        if (!reads_before(json_array_get(proposed->layers, i), i, (ptrdiff_t)kept - 1))
            continue;
        sn_error_set(error, SN_INVALID, "invalid_value", "from",
                     "a new layer may refer to no layer before %zu, the last one kept", kept - 1);
        sn_error_within(error, "layers[%zu]", i - kept);
        return SN_INVALID;
    }
    return SN_OK;
}

sn_status sn_gate_replacement(const sn_session *session, const sn_model *proposed, size_t kept,
                              sn_error *error)
{
    const sn_policy *policy = &session->policy;
    size_t head = (size_t)policy->replace_from;
    sn_paths old = sn_paths_trace(session->model->layers, head),
             fresh = sn_paths_trace(proposed->layers, head);
    sn_status status = check_sources(proposed, kept, error);

    /* A path with no random weights is one that the caller knows, and shows the activations beneath it. */
    if (status == SN_OK && has_tensors_from(session->model, head) && fresh.bare)
        status = require(policy, PLAIN_WEIGHTS, "layers",
                         "a head with a path through no conv, deconv, dense or separable layer", error);
    if (status == SN_OK && !(fresh.gain <= old.gain))
        status =
            require(policy, TUNE, "layers",
                    "raising scale, lowering temperature, rescaling or joining a layer to itself", error);
    if (status == SN_OK && sn_paths_multiply(proposed->layers, kept))
        status = require(policy, TUNE, "layers", "a new elementwise mul or div", error);
    return status;
}

/* ---- Replies ---- */

typedef struct {
    const char *name; /* NULL ends a list */
    unsigned needs;
} allowance;

static const allowance reply_tensors[] = {
    {"labels", 0}, {"top", TOP}, {"scores", SCORES}, {"input_grad", GRADIENTS}, {NULL, 0},
};

/* clang-format off */
static const allowance reply_fields[] = {
    /* the description, which callers wrote */
    {"state", 0}, {"network", 0}, {"layers", 0}, {"shapes", 0}, {"parameters", 0},
    {"warnings", 0}, {"index", 0}, {"shape", 0}, {"bytes", 0}, {"nodes", 0},
    {"training", 0}, {"inference", 0}, {"dtype", 0},
    /* counts */
    {"rows", 0}, {"rows_left", 0}, {"step", 0}, {"lr", 0}, {"federation", 0},
    /* what the weights decide; `correct` follows from `labels` */
    {"correct", 0}, {"loss", LOSS}, {"avg_loss", LOSS},
    {NULL, 0},
};

static const allowance network_fields[] = {
    {"input", 0}, {"mean", 0}, {"std", 0}, {"batch", 0}, {"optimizer", 0}, {"schedule", 0},
    {"precision", 0}, {"classes", 0}, {"data", 0},
    {"seed", PLAIN_WEIGHTS}, /* it gives the initial weights */
    {NULL, 0},
};

static const allowance federation_fields[] = {{"rows", 0}, {"sites", 0}, {NULL, 0}};
/* clang-format on */

static const allowance *find_allowed(const allowance *list, unsigned rights, const char *name)
{
    for (; list->name; list++)
        if (strcmp(list->name, name) == 0)
            return list->needs & ~rights ? NULL : list;
    return NULL;
}

static double to_two_digits(double value)
{
    char text[32];

    snprintf(text, sizeof text, "%.1e", value);
    return strtod(text, NULL);
}

static bool blur_loss(const sn_policy *policy, json_t *loss)
{
    return policy->loss == SN_LOSS_EXACT || json_real_set(loss, to_two_digits(json_real_value(loss))) == 0;
}

static void filter_fields(json_t *object, const allowance *list, const sn_policy *policy, unsigned rights)
{
    const char *name;
    json_t *value;
    void *next;

    json_object_foreach_safe(object, next, name, value)
    {
        const allowance *allowed = find_allowed(list, rights, name);
        if (!allowed || ((allowed->needs & LOSS) && !blur_loss(policy, value)))
            json_object_del(object, name);
    }
}

bool sn_gate_passes_tensor(const sn_policy *policy, sn_command command, const char *name)
{
    if (command == SN_CMD_WEIGHTS_GET)
        return policy->plain_weights;
    return find_allowed(reply_tensors, rights_of(policy), name) != NULL;
}

static void filter_tensors(sn_body *reply, const sn_policy *policy, sn_command command)
{
    size_t kept = 0;

    for (size_t i = 0; i < reply->tensor_count; i++) {
        const sn_tensor *tensor = &reply->tensors[i];
        if (sn_gate_passes_tensor(policy, command, tensor->name)) {
            reply->tensors[kept++] = *tensor;
        } else if (tensor->owned) {
            sodium_memzero((void *)tensor->data, tensor->count * sn_dtype_size(tensor->dtype));
            free((void *)tensor->data);
        }
    }
    reply->tensor_count = kept;
}

void sn_gate_reply(const sn_policy *policy, sn_role role, sn_command command, sn_body *reply)
{
    unsigned rights = rights_of(policy) & ~(is_scoped(role) ? (unsigned)PLAIN_WEIGHTS : 0);

    filter_fields(reply->fields, reply_fields, policy, rights);
    filter_fields(json_object_get(reply->fields, "network"), network_fields, policy, rights);
    filter_fields(json_object_get(reply->fields, "federation"), federation_fields, policy, rights);
    filter_tensors(reply, policy, command);
    reply->file = (sn_bytes){0};
}
