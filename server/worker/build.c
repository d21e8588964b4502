/* The commands that build and describe a network. */
#include "proto/accepts.h"
#include "proto/fields.h"
#include "server/worker/darknet/import.h"
#include "server/worker/record.h"
#include "server/worker/results.h"
#include "server/worker/state.h"

/* ---- Creation ---- */

/* Takes over the list that it adds to. */
static json_t *add_warnings(json_t *warnings, const sn_policy *policy, const sn_model *model)
{
    if (!policy->plain_weights && policy->recipient_count == 0)
        warnings =
            sn_list_push(warnings, json_string("no one but this daemon can ever open a model built here: "
                                               "list your age key in policy.recipients"));
    if (model && nn_model_layer_count(model->engine) > 0 && !nn_model_has_loss(model->engine) &&
        policy->output != SN_OUTPUT_SCORES)
        warnings =
            sn_list_push(warnings, json_string("the network has no loss, and the policy hides its output: "
                                               "end it in a softmax or cost, or use the split profile"));
    return warnings;
}

static sn_status create_from_cfg(sn_session *session, const json_t *fields, sn_body *reply, sn_error *error)
{
    sn_darknet_import cfg;
    sn_status status = sn_darknet_import_cfg(&cfg, fields, &session->host, error);

    if (status == SN_OK)
        status =
            sn_reply_set_all(reply,
                             json_pack("{so sI}", "warnings",
                                       add_warnings(json_incref(cfg.warnings), &session->policy, cfg.model),
                                       "layers", (json_int_t)cfg.cfg_layers),
                             error);
    json_decref(cfg.warnings);
    if (status != SN_OK) {
        sn_model_free(cfg.model);
        return status;
    }
    sn_session_install(session, cfg.model);
    session->darknet = cfg.layout;
    return SN_OK;
}

sn_status sn_handle_create(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    const json_t *network = json_object_get(request->fields, "network");
    const json_t *layers = json_object_get(request->fields, "layers");
    sn_model *model = NULL;
    sn_status status = SN_OK;

    if (session->model)
        return sn_fail(error, SN_CONFLICT, "wrong_state", NULL, "the session has been created already");
    if (session->takes_only_files && (network || json_object_get(request->fields, "cfg")))
        return sn_accepts_refuse_unsealed(error);
    if (json_object_get(request->fields, "cfg") || json_object_get(request->fields, "range"))
        return create_from_cfg(session, request->fields, reply, error);
    if (network)
        status = sn_model_build(&model, network, layers, NULL, &session->host, error);
    else if (layers && (!json_is_array(layers) || json_array_size(layers) > 0))
        status =
            sn_fail(error, SN_INVALID, "missing_field", "network", "layers need a network, for their input");
    if (status == SN_OK)
        status = sn_reply_set(reply, "warnings",
                              session->takes_only_files ? json_array()
                                                        : add_warnings(json_array(), &session->policy, model),
                              error);
    if (status == SN_OK)
        sn_session_install(session, model);
    else
        sn_model_free(model);
    return status;
}

/* ---- Description ---- */

static json_t *describe_model(const sn_session *session)
{
    const sn_model *model = session->model;
    json_t *shapes = json_array();
    json_int_t parameters = 0;

    for (size_t i = 0; i < nn_model_layer_count(model->engine); i++)
        shapes = sn_list_push(shapes, sn_shape_to_json(nn_model_layer_shape(model->engine, i)));
    for (size_t i = 0; i < nn_tensor_count(model->engine); i++)
        parameters += (json_int_t)nn_tensor_describe(model->engine, i)->count;
    /* The network is copied, because the gate cuts fields out of it. */
    return json_pack("{so sO so sI sI}", "network", sn_object_copy(model->network.json), "layers",
                     model->layers, "shapes", shapes, "parameters", parameters, "step",
                     (json_int_t)sn_session_step(session));
}

static json_t *describe_nothing(void)
{
    return json_pack("{sn s[] s[] si si}", "network", "layers", "shapes", "parameters", 0, "step", 0);
}

/* During a job the engine belongs to the job's thread, whose first update returns it to f32. */
static json_t *describe_dtype(const sn_session *session)
{
    const bool can_infer = session->model && !session->job.is_active;

    return json_string(nn_dtype_names[can_infer ? nn_model_dtype(session->model->engine) : NN_F32]);
}

static json_t *describe_rows_left(const sn_session *session)
{
    if (!session->policy.has_max_rows)
        return json_null();
    return json_integer((json_int_t)sn_meter_rows_left(&session->meter, session->policy.max_rows));
}

/* The round's number is the keeper's to state. */
static sn_status describe_round(sn_body *reply, const sn_session *session, sn_error *error)
{
    if (!sn_federation_exists(&session->policy.federation))
        return SN_OK;
    return sn_reply_set(
        reply, "federation",
        json_pack("{sI si}", "rows", (json_int_t)session->work.rows, "sites", session->tally.summary.sites),
        error);
}

sn_status sn_handle_describe(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    sn_status status =
        sn_reply_set(reply, "state", json_string(session->ready ? "ready" : "building"), error);

    (void)request;
    if (status == SN_OK)
        status =
            sn_reply_set_all(reply, session->model ? describe_model(session) : describe_nothing(), error);
    if (status == SN_OK)
        status = sn_reply_set(reply, "dtype", describe_dtype(session), error);
    if (status == SN_OK)
        status = sn_reply_set(reply, "rows_left", describe_rows_left(session), error);
    return status != SN_OK ? status : describe_round(reply, session, error);
}

/* ---- The network ---- */

/* Gives a fresh model the layers of the old one, and the tensors that the caller has set. */
static sn_status carry_over(sn_model *fresh, const sn_model *old, sn_error *error)
{
    sn_scratch scratch = {0};
    sn_status status = sn_model_add_layers(fresh, old->layers, error);

    for (size_t i = 0; status == SN_OK && i < nn_tensor_count(old->engine); i++)
        if (json_object_get(old->given, nn_tensor_describe(old->engine, i)->name))
            status = sn_model_carry_tensor(fresh, old, i, &scratch, error);
    sn_scratch_clear(&scratch);
    if (status == SN_OK && json_object_update(fresh->given, old->given) != 0)
        return sn_fail_memory(error);
    return status;
}

/* While building, a body with an `input` is the whole network, and one without amends it. */
static sn_status rebuild(sn_session *session, const json_t *fields, sn_error *error)
{
    const sn_model *old = session->model;
    sn_model *fresh = NULL;
    sn_network network;
    sn_status status = old && !json_object_get(fields, "input")
                           ? sn_network_amend(&network, &old->network, fields, error)
                           : sn_network_from_json(&network, fields, error);

    if (status == SN_OK)
        status = sn_model_new(&fresh, &network, NULL, &session->host, error);
    if (status == SN_OK && old)
        status = carry_over(fresh, old, error);
    if (status != SN_OK) {
        sn_model_free(fresh);
        return status;
    }
    const sn_darknet_layout layout = session->darknet; /* the layers are the same */
    sn_session_install(session, fresh);
    session->darknet = layout;
    return SN_OK;
}

static sn_status check_only_settings_differ(const sn_network *a, const sn_network *b, sn_error *error)
{
    for (const char *const *field = SN_NAMES("input", "mean", "std"); *field; field++)
        if (!sn_networks_agree(a, b, *field))
            return sn_fail(error, SN_CONFLICT, "wrong_state", *field,
                           "%s is fixed once the session is ready; only batch, optimizer, schedule and "
                           "precision may change",
                           *field);
    return SN_OK;
}

static sn_status reconfigure(sn_model *model, const json_t *fields, sn_error *error)
{
    json_t *changes = sn_object_copy(fields);
    sn_network network;
    nn_error cause;

    if (!changes)
        return sn_fail_memory(error);
    json_object_del(changes, "seed"); /* to accept only the right one would let a caller search for it */
    sn_status status = sn_network_amend(&network, &model->network, changes, error);
    json_decref(changes);
    if (status == SN_OK)
        status = check_only_settings_differ(&network, &model->network, error);
    if (status == SN_OK)
        status = sn_from_engine(nn_model_configure(model->engine, &network.values.settings, &cause), &cause,
                                error);
    if (status != SN_OK) {
        sn_network_clear(&network);
        return status;
    }
    sn_network_clear(&model->network);
    model->network = network;
    return SN_OK;
}

sn_status sn_handle_network(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    (void)reply;
    if (!session->ready)
        return session->takes_only_files ? sn_accepts_refuse_unsealed(error)
                                         : rebuild(session, request->fields, error);
    const sn_status status = sn_site_begin(session, error); /* another optimiser drops the moments */
    return status == SN_OK ? reconfigure(session->model, request->fields, error) : status;
}

/* ---- Layers and memory ---- */

/* Fills in a list of three integers, which takes no memory. */
static void set_shape(json_t *list, nn_shape shape)
{
    size_t sizes[3];
    size_t rank = (size_t)sn_row_shape(sizes, shape);

    for (size_t i = 0; i < rank; i++)
        json_integer_set(json_array_get(list, i), (json_int_t)sizes[i]);
    while (json_array_size(list) > rank)
        json_array_remove(list, rank);
}

sn_status sn_handle_layer(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    const nn_model *engine = session->model->engine;
    size_t index = nn_model_layer_count(engine);

    if (session->ready)
        return sn_fail(error, SN_CONFLICT, "wrong_state", NULL,
                       "the layers are fixed once the session is ready; start a new session");
    sn_status status = sn_reply_set_all(
        reply, json_pack("{sI s[iii]}", "index", (json_int_t)index, "shape", 0, 0, 0), error);
    if (status != SN_OK || (status = sn_model_add_layer(session->model, request->fields, error)) != SN_OK)
        return status;
    session->stash.rows = 0; /* it was checked against the old output */
    set_shape(json_object_get(reply->fields, "shape"), nn_model_layer_shape(engine, index));
    return SN_OK;
}

sn_status sn_handle_workspace(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    nn_workspace workspace;
    nn_error cause;
    sn_status status = sn_from_engine(
        nn_model_reserve(session->model->engine, session->policy.train, &workspace, &cause), &cause, error);

    (void)request;
    if (status == SN_OK)
        status = sn_reply_set_all(
            reply,
            json_pack("{sI sI}", "bytes", (json_int_t)workspace.bytes, "nodes", (json_int_t)workspace.nodes),
            error);
    if (status == SN_OK)
        sn_session_end_building(session);
    return status;
}
