/* Fills a session from the manifest fields and tensors of a model file or checkpoint (snapshot.h). */
#include <float.h>
#include <sodium.h>
#include <string.h>

#include "server/worker/quantize.h"
#include "server/worker/record.h"
#include "server/worker/snapshot.h"
#include "server/worker/state.h"
#include "server/worker/weights.h"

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
    if (sn_darknet_layout_restore(&session->darknet, manifest, error) != SN_OK)
        status = SN_INVALID;
    else
        status = sn_model_build(&session->model, json_object_get(manifest, "network"),
                                json_object_get(manifest, "layers"), hex ? key : NULL, &session->host, error);
    sodium_memzero(key, sizeof key);
    if (status == SN_OK && session->ready)
        status = sn_session_require_layers(session, error);
    return without_quotes(status, "network or layers are invalid, or need a newer sealnet", error);
}

/* ---- Tensors ---- */

static bool holds_any(const sn_body *tensors, const char *prefix)
{
    for (size_t i = 0; i < tensors->tensor_count; i++)
        if (sn_bytes_start_with(sn_text_bytes(tensors->tensors[i].name), prefix))
            return true;
    return false;
}

static sn_status prepare_tensors(nn_model *engine, const sn_body *tensors, sn_error *error)
{
    nn_error cause;
    sn_status status = sn_from_engine(
        nn_tensors_prepare(engine, holds_any(tensors, SN_MOMENT_PREFIX), &cause), &cause, error);

    if (status == SN_OK && holds_any(tensors, SN_ANCHOR_PREFIX))
        status = sn_from_engine(nn_model_anchor(engine, &cause), &cause, error);
    return without_quotes(status, "layers are invalid", error);
}

/* A new object that maps each name to its place. NULL if memory runs out. */
static json_t *index_by_name(const sn_body *tensors)
{
    json_t *index = json_object();

    for (size_t i = 0; index && i < tensors->tensor_count; i++) {
        if (json_object_set_new_nocheck(index, tensors->tensors[i].name, json_integer((json_int_t)i)) != 0) {
            json_decref(index);
            return NULL;
        }
    }
    return index;
}

/* A checkpoint comes back bit for bit, even a gradient that has overflowed. A model file may be a stranger's.
 */
static sn_status import_array(nn_model *engine, sn_array array, const sn_tensor *tensor,
                              sn_snapshot_kind kind, sn_scratch *scratch, sn_error *error)
{
    const nn_tensor_info *info = nn_tensor_describe(engine, array.tensor);
    bool is_exact = kind == SN_SNAPSHOT_CHECKPOINT && tensor->dtype == SN_F32 && tensor->count == info->count;
    sn_status status = is_exact ? SN_OK : sn_weights_convert(scratch, tensor, info, array.slot, error);

    if (status == SN_OK)
        nn_tensor_write(engine, array.tensor, array.slot, is_exact ? tensor->data : scratch->data);
    return without_quotes(status, "tensors have a wrong shape or type, or an impossible value", error);
}

static sn_status import_arrays(sn_session *session, const sn_body *tensors, sn_snapshot_kind kind,
                               sn_error *error)
{
    const size_t others = (session->stash.rows > 0) + sn_tally_tensor_count(&session->tally);
    sn_snapshot needed;
    json_t *index = NULL;
    sn_status status = sn_snapshot_list_arrays(&needed, session, kind, error);

    if (status == SN_OK && tensors->tensor_count != needed.array_count + others)
        status = damaged("tensors are too few or too many for its layers and optimiser", error);
    if (status == SN_OK && !(index = index_by_name(tensors)))
        status = sn_fail_memory(error);
    for (size_t i = 0; status == SN_OK && i < needed.array_count; i++) {
        const json_t *place = json_object_get(index, needed.parts.tensors[i].name);
        status =
            place ? import_array(session->model->engine, needed.arrays[i],
                                 &tensors->tensors[json_integer_value(place)], kind, &needed.scratch, error)
                  : damaged("tensors are not those of its layers and optimiser", error);
    }
    json_decref(index);
    sn_snapshot_clear(&needed);
    return status;
}

/* ---- Counts ---- */

/* A sum of squared floats may itself lie beyond a float. */
static sn_status read_loss(void *place, const json_t *object, const sn_member *member, sn_error *error)
{
    return sn_field_number(place, object, member->name, -DBL_MAX, DBL_MAX, error);
}

static const sn_member_kind kind_loss = {read_loss, NULL};

/* clang-format off */
#define MEMBER(type, member, kind) {#member, &(kind), .offset = offsetof(type, member)}

static const sn_member progress_members[] = {
    MEMBER(nn_progress, optimizer_step, sn_kind_count),
    MEMBER(nn_progress, passes, sn_kind_count),
    {0},
};
static const sn_member backlog_members[] = {
    MEMBER(nn_backlog, passes, sn_kind_count),
    MEMBER(nn_backlog, gradient_rows, sn_kind_count),
    {0},
};
static const sn_member loss_members[] = {
    MEMBER(sn_loss_tally, sum, kind_loss),
    MEMBER(sn_loss_tally, rows, sn_kind_count),
    MEMBER(sn_loss_tally, sum_at_update, kind_loss),
    MEMBER(sn_loss_tally, rows_at_update, sn_kind_count),
    MEMBER(sn_loss_tally, average, kind_loss),
    MEMBER(sn_loss_tally, has_average, sn_kind_bool),
    {0},
};
/* clang-format on */

static sn_status import_progress(nn_model *engine, const json_t *manifest, sn_error *error)
{
    nn_progress progress = {0};

    if (sn_field_integer(&progress.step, manifest, "step", 0, SN_MAX_COUNT, error) != SN_OK ||
        sn_record_read(&progress, json_object_get(manifest, "progress"), progress_members, NULL, error) !=
            SN_OK ||
        progress.optimizer_step > SN_MAX_COUNT || progress.passes > SN_MAX_COUNT)
        return damaged("step or progress is invalid", error);
    if (nn_moment_count(engine) == 0) /* its owner took the optimiser's state out */
        progress.optimizer_step = 0;
    nn_model_set_progress(engine, progress);
    return SN_OK;
}

static sn_status resume_training(sn_session *session, const json_t *manifest, sn_error *error)
{
    const sn_loss_tally *loss = &session->loss;
    nn_backlog backlog = {0};
    nn_error cause;

    if (sn_record_read(&backlog, json_object_get(manifest, "backlog"), backlog_members, NULL, error) !=
            SN_OK ||
        sn_record_read(&session->loss, json_object_get(manifest, "loss"), loss_members, NULL, error) !=
            SN_OK ||
        backlog.gradient_rows > SN_MAX_COUNT || loss->rows > SN_MAX_COUNT ||
        loss->rows_at_update > SN_MAX_COUNT)
        return damaged("backlog or loss is invalid", error);
    sn_status status =
        sn_from_engine(nn_model_set_backlog(session->model->engine, backlog, &cause), &cause, error);
    return without_quotes(status, "backlog is invalid", error);
}

static sn_status resume_job(sn_job_state *state, const json_t *job, sn_error *error)
{
    const json_t *id = json_object_get(job, "id");
    int64_t steps_done = 0;

    if (!job)
        return SN_OK;
    if (!json_is_string(id) || json_string_length(id) >= sizeof state->id ||
        sn_field_integer(&steps_done, job, "steps_done", 0, SN_MAX_COUNT, error) != SN_OK)
        return damaged("job is invalid", error);
    memcpy(state->id, json_string_value(id), json_string_length(id) + 1);
    state->steps_done = (uint64_t)steps_done;
    return SN_OK;
}

static sn_status resume_round(sn_session *session, const json_t *manifest, const sn_body *tensors,
                              sn_error *error)
{
    if (!sn_site_restore(&session->work, manifest))
        return damaged("work is invalid", error);
    return without_quotes(sn_tally_restore(session, manifest, tensors, error), "tally is invalid", error);
}

/* ---- Whole files ---- */

static sn_status require_fresh(const sn_session *session, sn_error *error)
{
    if (session->model)
        return sn_fail(error, SN_INTERNAL, "internal", NULL, "a model is loaded only into a fresh session");
    return SN_OK;
}

/* All but the tensors' contents. */
static sn_status import_ready_model(sn_session *session, const json_t *manifest, const sn_body *tensors,
                                    sn_error *error)
{
    sn_status status;

    session->ready = true;
    if ((status = import_graph(session, manifest, error)) != SN_OK ||
        (status = prepare_tensors(session->model->engine, tensors, error)) != SN_OK)
        return status;
    return import_progress(session->model->engine, manifest, error);
}

static sn_status import_contents(sn_session *session, const json_t *manifest, const sn_body *tensors,
                                 sn_snapshot_kind kind, sn_error *error)
{
    sn_status status = import_arrays(session, tensors, kind, error);

    if (status != SN_OK || !session->ready)
        return status;
    return without_quotes(sn_quantization_restore(session->model->engine, manifest, error),
                          "quantization is invalid, or needs a newer sealnet", error);
}

sn_status sn_session_import(sn_session *session, const json_t *manifest, const sn_body *tensors,
                            sn_error *error)
{
    sn_status status;

    if ((status = require_fresh(session, error)) != SN_OK ||
        (status = import_ready_model(session, manifest, tensors, error)) != SN_OK)
        return status;
    return import_contents(session, manifest, tensors, SN_SNAPSHOT_MODEL, error);
}

static sn_status resume_stash(sn_session *session, const sn_body *tensors, sn_error *error)
{
    sn_row_format format = sn_session_row_format(session);

    format.batch = SIZE_MAX; /* the batch may have been lowered since */
    return without_quotes(sn_rows_read_targets(&session->stash, tensors, &format, error), "stash is invalid",
                          error);
}

/* The tensors in the checkpoint of a session that is building are those that a caller gave. */
static sn_status resume_given(sn_session *session, const sn_body *tensors, sn_error *error)
{
    sn_model *model = session->model;

    if (tensors->tensor_count == (session->stash.rows > 0))
        return SN_OK;
    json_decref(model->given);
    if (!(model->given = index_by_name(tensors)))
        return sn_fail_memory(error);
    return prepare_tensors(model->engine, &(sn_body){0}, error);
}

sn_status sn_session_resume(sn_session *session, const json_t *manifest, const sn_body *tensors,
                            sn_error *error)
{
    const json_t *ready = json_object_get(manifest, "ready");
    sn_status status = require_fresh(session, error);

    if (status != SN_OK)
        return status;
    if (!json_is_boolean(ready))
        return damaged("state is missing", error);
    if (json_is_true(ready)) {
        if ((status = import_ready_model(session, manifest, tensors, error)) == SN_OK &&
            (status = resume_training(session, manifest, error)) == SN_OK &&
            (status = resume_round(session, manifest, tensors, error)) == SN_OK &&
            (status = resume_job(&session->job, json_object_get(manifest, "job"), error)) == SN_OK)
            status = resume_stash(session, tensors, error);
    } else if (json_object_get(manifest, "network")) {
        if ((status = import_graph(session, manifest, error)) == SN_OK &&
            (status = resume_stash(session, tensors, error)) == SN_OK)
            status = resume_given(session, tensors, error);
    }
    return status != SN_OK ? status
                           : import_contents(session, manifest, tensors, SN_SNAPSHOT_CHECKPOINT, error);
}
