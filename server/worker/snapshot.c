#include "server/worker/snapshot.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/worker/federation/start.h"
#include "server/worker/quantize.h"
#include "server/worker/state.h"

/* What stands before a tensor's name. */
static const char *const slot_prefixes[NN_SLOT_COUNT] = {
    [NN_VALUES] = "",        [NN_MOMENT1] = SN_MOMENT_PREFIX "m.", [NN_MOMENT2] = SN_MOMENT_PREFIX "v.",
    [NN_GRADIENT] = "grad.", [NN_AT_UPDATE] = "at_update.",        [NN_ANCHOR] = SN_ANCHOR_PREFIX,
};

/* ---- Tensors ---- */

static bool is_stored(const sn_session *session, sn_snapshot_kind kind, sn_array array)
{
    const sn_model *model = session->model;

    if ((session->job.is_active && array.slot == NN_GRADIENT) ||
        !nn_tensor_holds(model->engine, array.tensor, array.slot))
        return false;
    if (kind == SN_SNAPSHOT_CONTRIBUTION)
        return array.slot == NN_VALUES && sn_tensor_travels(nn_tensor_describe(model->engine, array.tensor));
    if (kind == SN_SNAPSHOT_MODEL)
        return array.slot == NN_VALUES || array.slot == NN_MOMENT1 || array.slot == NN_MOMENT2;
    /* While building, the random key stands for every tensor that was not given. */
    return session->ready ||
           (array.slot == NN_VALUES &&
            json_object_get(model->given, nn_tensor_describe(model->engine, array.tensor)->name));
}

static sn_status add_array(sn_snapshot *snapshot, sn_array array, sn_error *error)
{
    const nn_tensor_info *info = nn_tensor_describe(snapshot->session->model->engine, array.tensor);
    char name[SN_MAX_TENSOR_NAME];
    sn_tensor tensor;

    snprintf(name, sizeof name, "%s%s", slot_prefixes[array.slot], info->name);
    snapshot->arrays[snapshot->array_count++] = array;
    sn_status status = sn_tensor_describe(&tensor, name, SN_F32, info->rank, info->shape, error);
    return status != SN_OK ? status : sn_body_append(&snapshot->parts, &tensor, error);
}

/* A tensor's values come before its other arrays, which is the order in which they must be written back. */
sn_status sn_snapshot_list_arrays(sn_snapshot *out, const sn_session *session, sn_snapshot_kind kind,
                                  sn_error *error)
{
    size_t count = session->model ? nn_tensor_count(session->model->engine) : 0;
    sn_status status = SN_OK;

    *out = (sn_snapshot){
        .session = session, .kind = kind, .arrays = calloc(count * NN_SLOT_COUNT + 1, sizeof(sn_array))};
    if (!out->arrays)
        return sn_fail_memory(error);
    for (sn_array array = {0, NN_VALUES}; array.slot < NN_SLOT_COUNT; array.slot++)
        for (array.tensor = 0; status == SN_OK && array.tensor < count; array.tensor++)
            if (is_stored(session, kind, array))
                status = add_array(out, array, error);
    return status;
}

/* It is stored as the request that would make it. */
static sn_status add_stash(sn_body *parts, const sn_session *session, sn_error *error)
{
    const sn_targets *stash = &session->stash;
    size_t shape[] = {stash->rows, nn_shape_size(nn_model_output_shape(session->model->engine))};

    if (stash->dense)
        return sn_body_borrow(parts, "truth", SN_F32, 2, shape, stash->values.data, error);
    return sn_body_borrow(parts, "labels", SN_I32, 1, shape, stash->values.data, error);
}

static sn_status reserve_scratch(sn_snapshot *snapshot, sn_error *error)
{
    size_t largest = 0;

    for (size_t i = 0; i < snapshot->array_count; i++)
        if (snapshot->parts.tensors[i].count > largest)
            largest = snapshot->parts.tensors[i].count;
    return sn_scratch_reserve(&snapshot->scratch, largest * sizeof(float), error);
}

static sn_status write_tensor(void *context, size_t index, sn_sink sink, sn_error *error)
{
    const sn_snapshot *snapshot = context;
    sn_bytes bytes = sn_tensor_bytes(&snapshot->parts.tensors[index]);

    if (index < snapshot->array_count) {
        const nn_model *engine = snapshot->session->model->engine;
        sn_array array = snapshot->arrays[index];
        /* These leave out a step under way, and with it what it has done to a running statistic. */
        const bool as_of_update =
            snapshot->session->job.is_active || snapshot->kind == SN_SNAPSHOT_CONTRIBUTION;
        if (as_of_update && nn_tensor_holds(engine, array.tensor, NN_AT_UPDATE))
            array.slot = NN_AT_UPDATE;
        nn_tensor_read(engine, array.tensor, array.slot, snapshot->scratch.data);
        bytes.data = snapshot->scratch.data;
    }
    return sn_sink_write(sink, bytes, error);
}

sn_tensor_source sn_snapshot_source(sn_snapshot *snapshot)
{
    return (sn_tensor_source){write_tensor, snapshot};
}

/* ---- Fields. Each function gives a new object, or NULL if memory runs out. ---- */

static json_t *model_fields(const sn_session *session)
{
    const sn_model *model = session->model;
    char key[2 * SN_RANDOM_KEY_SIZE + 1];

    if (!model)
        return json_pack("{si}", "step", 0);
    nn_progress progress = session->job.is_active ? session->job.settled : nn_model_progress(model->engine);
    sodium_bin2hex(key, sizeof key, model->random_key, sizeof model->random_key);
    json_t *fields = json_pack("{sO sO sI s{sI sI} ss}", "network", model->network.json, "layers",
                               model->layers, "step", (json_int_t)progress.step, "progress", "optimizer_step",
                               (json_int_t)progress.optimizer_step, "passes", (json_int_t)progress.passes,
                               "random_key", key);
    sodium_memzero(key, sizeof key);
    return fields;
}

static json_t *session_fields(const sn_session *session)
{
    const sn_loss_tally *loss = &session->loss;
    const bool has_backlog = session->model && !session->job.is_active;
    nn_backlog backlog = has_backlog ? nn_model_backlog(session->model->engine) : (nn_backlog){0};

    /* clang-format off */
    return json_pack("{sb s{sI sI} s{sf sI sf sI sf sb}}", "ready", session->ready,
        "backlog", "passes", (json_int_t)backlog.passes, "gradient_rows", (json_int_t)backlog.gradient_rows,
        "loss", "sum", loss->sum, "rows", (json_int_t)loss->rows,
                "sum_at_update", loss->sum_at_update, "rows_at_update", (json_int_t)loss->rows_at_update,
                "average", loss->average, "has_average", loss->has_average);
    /* clang-format on */
}

static json_t *job_fields(const sn_job_state *job)
{
    if (!job->id[0])
        return json_object();
    return json_pack("{s{ss sI}}", "job", "id", job->id, "steps_done", (json_int_t)job->steps_done);
}

/* ---- The whole ---- */

static sn_status make_initial_values(sn_session *session, sn_error *error)
{
    nn_error cause;
    sn_status status = sn_session_require_no_job(session, error);

    if (status != SN_OK || (status = sn_session_require_layers(session, error)) != SN_OK)
        return status;
    return sn_from_engine(nn_tensors_prepare(session->model->engine, false, &cause), &cause, error);
}

static sn_status add_model(sn_body *parts, const sn_session *session, sn_error *error)
{
    if (!(parts->fields = model_fields(session)))
        return sn_fail_memory(error);
    const sn_status status = sn_darknet_layout_store(parts->fields, &session->darknet, error);
    if (status != SN_OK || !session->model)
        return status;
    return sn_quantization_store(parts->fields, session->model->engine, error);
}

static sn_status add_session(sn_body *parts, const sn_session *session, sn_error *error)
{
    sn_status status;

    if (json_object_update_new(parts->fields, session_fields(session)) != 0 ||
        json_object_update_new(parts->fields, job_fields(&session->job)) != 0)
        return sn_fail_memory(error);
    if ((status = sn_site_store(parts->fields, session, error)) != SN_OK ||
        (status = sn_tally_store(parts, session, error)) != SN_OK)
        return status;
    return session->stash.rows > 0 ? add_stash(parts, session, error) : SN_OK;
}

sn_status sn_snapshot_take(sn_snapshot *out, sn_session *session, sn_snapshot_kind kind, sn_error *error)
{
    sn_body *parts = &out->parts;
    sn_status status = kind == SN_SNAPSHOT_MODEL          ? make_initial_values(session, error)
                       : kind == SN_SNAPSHOT_CONTRIBUTION ? sn_site_check(session, error)
                                                          : SN_OK;

    *out = (sn_snapshot){0};
    if (status != SN_OK || (status = sn_snapshot_list_arrays(out, session, kind, error)) != SN_OK ||
        (status = reserve_scratch(out, error)) != SN_OK)
        return status;
    if (kind == SN_SNAPSHOT_CONTRIBUTION)
        return (parts->fields = json_object()) ? sn_site_store(parts->fields, session, error)
                                               : sn_fail_memory(error);
    if ((status = add_model(parts, session, error)) != SN_OK || kind == SN_SNAPSHOT_MODEL)
        return status;
    return add_session(parts, session, error);
}

void sn_snapshot_clear(sn_snapshot *snapshot)
{
    sn_body_clear(&snapshot->parts);
    sn_scratch_clear(&snapshot->scratch);
    free(snapshot->arrays);
    *snapshot = (sn_snapshot){0};
}
