/* Turns a session into the manifest fields and tensors of a model file, and back. */
#include <assert.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "server/worker/record.h"
#include "server/worker/state.h"
#include "server/worker/weights.h"

/* What stands before a tensor's name, by slot. */
static const char *const slot_prefixes[] = {
    [NN_VALUES] = "", [NN_MOMENT1] = "opt.m.", [NN_MOMENT2] = "opt.v."};

static const sn_member progress_members[] = {
    {"optimizer_step", &sn_kind_count, .offset = offsetof(nn_progress, optimizer_step)},
    {"passes", &sn_kind_count, .offset = offsetof(nn_progress, passes)},
    {0},
};

/* Far past any real count, and far from overflowing as training goes on. */
#define MAX_COUNT ((int64_t)1 << 53)

static size_t trainable_count(const nn_model *engine)
{
    size_t count = 0;

    for (size_t i = 0; i < nn_tensor_count(engine); i++)
        count += nn_tensor_describe(engine, i)->trainable;
    return count;
}

static size_t stored_count(const nn_model *engine)
{
    return nn_tensor_count(engine) + trainable_count(engine) * (size_t)nn_moment_count(engine);
}

/* ---- Export ---- */

sn_status sn_session_export(sn_session *session, json_t **manifest, size_t *tensor_count, sn_error *error)
{
    const sn_model *model = session->model;
    char key[2 * SN_RANDOM_KEY_SIZE + 1];
    nn_error cause;
    sn_status status = sn_session_require_layers(session, error);

    *manifest = NULL;
    *tensor_count = 0;
    if (status != SN_OK ||
        (status = sn_from_engine(nn_tensors_prepare(model->engine, false, &cause), &cause, error)) != SN_OK)
        return status;

    nn_progress progress = nn_model_progress(model->engine);
    sodium_bin2hex(key, sizeof key, model->random_key, sizeof model->random_key);
    *manifest = json_pack("{sO sO sI so ss}", "network", model->network.json, "layers", model->layers, "step",
                          (json_int_t)progress.step, "progress",
                          sn_record_write(&progress, progress_members, NULL), "random_key", key);
    sodium_memzero(key, sizeof key);
    if (!*manifest)
        return sn_fail_memory(error);
    *tensor_count = stored_count(model->engine);
    session->ready = true;
    return SN_OK;
}

typedef struct {
    size_t tensor;
    nn_slot slot;
} stored_tensor;

/* The values of every tensor come first, and then the moments of each trainable one. */
static stored_tensor find_stored(const nn_model *engine, size_t index)
{
    size_t count = nn_tensor_count(engine), moments = (size_t)nn_moment_count(engine), tensor = 0;

    if (index < count)
        return (stored_tensor){index, NN_VALUES};
    for (index -= count;; tensor++) {
        assert(tensor < count);
        if (!nn_tensor_describe(engine, tensor)->trainable)
            continue;
        if (index < moments)
            return (stored_tensor){tensor, NN_MOMENT1 + index};
        index -= moments;
    }
}

sn_tensor sn_session_export_describe(const sn_session *session, size_t index)
{
    stored_tensor stored = find_stored(session->model->engine, index);
    const nn_tensor_info *info = nn_tensor_describe(session->model->engine, stored.tensor);
    sn_tensor tensor = {.dtype = SN_F32, .rank = info->rank, .count = info->count};

    snprintf(tensor.name, sizeof tensor.name, "%s%s", slot_prefixes[stored.slot], info->name);
    memcpy(tensor.shape, info->shape, (size_t)info->rank * sizeof *info->shape);
    return tensor;
}

void sn_session_export_read(const sn_session *session, size_t index, void *out)
{
    stored_tensor stored = find_stored(session->model->engine, index);

    nn_tensor_read(session->model->engine, stored.tensor, stored.slot, out);
}

/* ---- Import ---- */

static sn_status damaged(const char *part, sn_error *error)
{
    return sn_fail(error, SN_INVALID, "invalid_model", NULL, "the model file's %s", part);
}

/* Replaces an error, which may quote the file, with one that names only the part at fault. */
static sn_status without_quotes(sn_status status, const char *part, sn_error *error)
{
    if (status == SN_OK)
        return SN_OK;
    if (status == SN_UNAVAILABLE)
        return sn_fail_memory(error);
    if (status == SN_TOO_LARGE)
        return sn_fail(error, SN_TOO_LARGE, "too_large", NULL, "the model is past this daemon's limits");
    return damaged(part, error);
}

/* A file that was made elsewhere may have no key, and then gets a new one. */
static sn_status import_graph(sn_session *session, const json_t *manifest, sn_error *error)
{
    const json_t *hex = json_object_get(manifest, "random_key");
    uint8_t key[SN_RANDOM_KEY_SIZE];
    sn_status status;

    if (hex &&
        (json_string_length(hex) != 2 * sizeof key ||
         sodium_hex2bin(key, sizeof key, json_string_value(hex), 2 * sizeof key, NULL, NULL, NULL) != 0))
        return damaged("random_key is not 64 hexadecimal digits", error);
    status = sn_model_build(&session->model, json_object_get(manifest, "network"),
                            json_object_get(manifest, "layers"), hex ? key : NULL, &session->host, error);
    sodium_memzero(key, sizeof key);
    if (status == SN_OK)
        status = sn_session_require_layers(session, error);
    return without_quotes(status, "network or layers are invalid, or need a newer sealnet", error);
}

static nn_slot slot_of(const char *name)
{
    for (nn_slot slot = NN_MOMENT1; slot <= NN_MOMENT2; slot++)
        if (strncmp(name, slot_prefixes[slot], strlen(slot_prefixes[slot])) == 0)
            return slot;
    return NN_VALUES;
}

static bool holds_moments(const sn_body *tensors)
{
    for (size_t i = 0; i < tensors->tensor_count; i++)
        if (slot_of(tensors->tensors[i].name) != NN_VALUES)
            return true;
    return false;
}

static sn_status import_tensor(nn_model *engine, const sn_tensor *tensor, const json_t *index, json_t *seen,
                               sn_scratch *scratch, sn_error *error)
{
    nn_slot slot = slot_of(tensor->name);
    const json_t *found = json_object_get(index, tensor->name + strlen(slot_prefixes[slot]));
    size_t at = (size_t)json_integer_value(found);

    if (!found || json_object_get(seen, tensor->name) || (int)slot > nn_moment_count(engine) ||
        (slot != NN_VALUES && !nn_tensor_describe(engine, at)->trainable))
        return damaged("tensors are not those of its layers and optimiser", error);
    if (json_object_set_new_nocheck(seen, tensor->name, json_true()) != 0)
        return sn_fail_memory(error);
    sn_status status = sn_weights_convert(scratch, tensor, nn_tensor_describe(engine, at), slot, error);
    if (status == SN_OK)
        nn_tensor_write(engine, at, slot, scratch->data);
    return without_quotes(status, "tensors have a wrong shape or type, or an impossible value", error);
}

static sn_status import_tensors(sn_model *model, const sn_body *tensors, sn_error *error)
{
    json_t *index = sn_model_index_tensors(model), *seen = json_object();
    sn_scratch scratch = {0};
    nn_error cause;
    sn_status status =
        sn_from_engine(nn_tensors_prepare(model->engine, holds_moments(tensors), &cause), &cause, error);

    status = without_quotes(status, "layers are invalid", error);
    if (status == SN_OK && (!index || !seen))
        status = sn_fail_memory(error);
    if (status == SN_OK && tensors->tensor_count != stored_count(model->engine))
        status = damaged("tensors are too few or too many for its layers and optimiser", error);
    for (size_t i = 0; status == SN_OK && i < tensors->tensor_count; i++)
        status = import_tensor(model->engine, &tensors->tensors[i], index, seen, &scratch, error);
    sn_scratch_clear(&scratch);
    json_decref(seen);
    json_decref(index);
    return status;
}

static sn_status import_progress(nn_model *engine, const json_t *manifest, sn_error *error)
{
    nn_progress progress = {0};

    if (sn_field_integer(&progress.step, manifest, "step", 0, MAX_COUNT, error) != SN_OK ||
        sn_record_read(&progress, json_object_get(manifest, "progress"), progress_members, NULL, error) !=
            SN_OK ||
        progress.optimizer_step > MAX_COUNT || progress.passes > MAX_COUNT)
        return damaged("step or progress is invalid", error);
    if (nn_moment_count(engine) == 0) /* its owner took the optimiser's state out */
        progress.optimizer_step = 0;
    nn_model_set_progress(engine, progress);
    return SN_OK;
}

sn_status sn_session_import(sn_session *session, const json_t *manifest, const sn_body *tensors,
                            sn_error *error)
{
    sn_status status;

    if (session->model)
        return sn_fail(error, SN_INTERNAL, "internal", NULL, "a model is loaded only into a fresh session");
    if ((status = import_graph(session, manifest, error)) != SN_OK ||
        (status = import_tensors(session->model, tensors, error)) != SN_OK ||
        (status = import_progress(session->model->engine, manifest, error)) != SN_OK)
        return status;
    session->ready = true;
    return SN_OK;
}
