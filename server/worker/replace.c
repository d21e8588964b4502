/* Replaces a model's last layers. The new model is built aside, and swapped in once nothing can fail. */
#include "server/worker/gate.h"
#include "server/worker/record.h"
#include "server/worker/state.h"

typedef struct {
    size_t from;
    json_t *layers;
    json_t *classes; /* or NULL */
    bool freeze;
} replacement;

static sn_status read_replacement(replacement *out, const json_t *fields, const sn_model *old,
                                  sn_error *error)
{
    int from = 0, count = (int)nn_model_layer_count(old->engine);
    sn_status status;

    if ((status = sn_fields_require(fields, SN_NAMES("from", "layers"), error)) != SN_OK ||
        (status = sn_field_int(&from, fields, "from", 0, count, error)) != SN_OK ||
        (status = sn_field_list(&out->layers, fields, "layers", 1, NN_MAX_LAYERS, error)) != SN_OK)
        return status;
    out->from = (size_t)from;
    out->classes = json_object_get(fields, "classes");
    return sn_field_bool(&out->freeze, fields, "freeze", error);
}

/* Without the seed, the model's key comes from the system: neither the seed nor the old key, which a
 * recipient may have read, tells anything of the new layers. The old classes named the old outputs. */
static sn_status start_unseeded(sn_model **out, const sn_session *session, json_t *classes, sn_error *error)
{
    json_t *json = sn_object_copy(session->model->network.json);
    sn_network network;

    json_object_del(json, "seed");
    json_object_del(json, "classes");
    const bool whole = json && (!classes || json_object_set(json, "classes", classes) == 0);
    sn_status status = whole ? sn_network_from_json(&network, json, error) : sn_fail_memory(error);
    json_decref(json);
    return status != SN_OK ? status : sn_model_new(out, &network, NULL, &session->host, error);
}

static sn_status keep_layer(sn_model *fresh, const json_t *layer, bool freeze, sn_error *error)
{
    json_t *copy = sn_object_copy(layer);
    bool copied = copy && (!freeze || json_object_set_new(copy, "frozen", json_true()) == 0);
    sn_status status = copied ? sn_model_add_layer(fresh, copy, error) : sn_fail_memory(error);

    json_decref(copy);
    return status;
}

static sn_status add_layers(sn_model *fresh, const sn_model *old, const replacement *order, sn_error *error)
{
    sn_status status = SN_OK;

    for (size_t i = 0; status == SN_OK && i < order->from; i++)
        status = keep_layer(fresh, json_array_get(old->layers, i), order->freeze, error);
    return status != SN_OK ? status : sn_model_add_layers(fresh, order->layers, error);
}

/* The optimiser's state belonged to another loss, and is left behind. The step count stays, so that replacing
 * cannot wind a schedule back or make an `expect_step` match twice. */
static sn_status carry_state(sn_model *fresh, const sn_model *old, size_t from, sn_error *error)
{
    sn_scratch scratch = {0};
    nn_error cause;
    sn_status status = sn_from_engine(nn_tensors_prepare(fresh->engine, false, &cause), &cause, error);

    if (status == SN_OK)
        status = sn_from_engine(nn_tensors_prepare(old->engine, false, &cause), &cause, error);
    for (size_t i = 0; status == SN_OK && i < nn_tensor_count(old->engine); i++)
        if (nn_tensor_describe(old->engine, i)->layer < from)
            status = sn_model_carry_tensor(fresh, old, i, &scratch, error);
    sn_scratch_clear(&scratch);
    nn_model_set_progress(fresh->engine, (nn_progress){.step = nn_model_progress(old->engine).step});
    return status;
}

sn_status sn_handle_replace(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    const sn_model *old = session->model;
    replacement order = {0};
    sn_model *fresh = NULL;
    sn_status status;

    (void)reply;
    if ((status = read_replacement(&order, request->fields, old, error)) != SN_OK ||
        (status = start_unseeded(&fresh, session, order.classes, error)) != SN_OK ||
        (status = add_layers(fresh, old, &order, error)) != SN_OK ||
        (status = sn_gate_replacement(session, fresh, order.from, error)) != SN_OK ||
        (status = carry_state(fresh, old, order.from, error)) != SN_OK) {
        sn_model_free(fresh);
        return status;
    }
    sn_session_install(session, fresh);
    sn_session_end_building(session);
    session->history.milestones++;
    return SN_OK;
}
