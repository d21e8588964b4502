#include "server/worker/weights.h"

#include <string.h>

#include "proto/codec.h"
#include "server/worker/darknet/weights_file.h"
#include "server/worker/record.h"
#include "server/worker/state.h"
#include "server/worker/tinymaix/export.h"

static bool is_variance(const nn_tensor_info *info, nn_slot slot)
{
    const char *last = strrchr(info->name, '.');

    return slot == NN_MOMENT2 || (last && strcmp(last, ".running_var") == 0);
}

sn_status sn_weights_convert(sn_scratch *scratch, const sn_tensor *tensor, const nn_tensor_info *info,
                             nn_slot slot, sn_error *error)
{
    const char *name = tensor->name;

    if (tensor->count != info->count ||
        (tensor->rank > 1 && !sn_shapes_agree(tensor->shape, tensor->rank, info->shape, info->rank)))
        return sn_fail(error, SN_INVALID, "wrong_shape", name, "%s has shape %s, but the layer needs %s",
                       name, sn_shape_print(tensor->shape, tensor->rank).text,
                       sn_shape_print(info->shape, info->rank).text);
    sn_status status = sn_scratch_take_floats(scratch, tensor, false, error);
    if (status != SN_OK)
        return status;
    if (!is_variance(info, slot))
        return SN_OK;
    for (size_t i = 0; i < info->count; i++)
        if (((const float *)scratch->data)[i] < 0)
            return sn_fail(error, SN_INVALID, "invalid_value", name,
                           "%s is a variance, but its value at index %zu is negative", name, i);
    return SN_OK;
}

typedef struct {
    sn_model *model;
    json_t *index;
    sn_scratch scratch;
} upload;

/* Goes through the request's tensors one at a time, and writes them only if asked. */
static sn_status convert_all(upload *job, const sn_body *request, bool write, sn_error *error)
{
    for (size_t i = 0; i < request->tensor_count; i++) {
        const sn_tensor *tensor = &request->tensors[i];
        const json_t *found = json_object_get(job->index, tensor->name);
        if (!found)
            return sn_fail(error, SN_INVALID, "unknown_field", tensor->name,
                           "the network has no tensor named \"%s\"", tensor->name);
        size_t index = (size_t)json_integer_value(found);
        sn_status status = sn_weights_convert(
            &job->scratch, tensor, nn_tensor_describe(job->model->engine, index), NN_VALUES, error);
        if (status != SN_OK)
            return status;
        if (write)
            nn_tensor_write(job->model->engine, index, NN_VALUES, job->scratch.data);
    }
    return SN_OK;
}

/* The model's set of given tensors, with the request's added. NULL if memory runs out. */
static json_t *given_after(const sn_model *model, const sn_body *request)
{
    json_t *given = sn_object_copy(model->given);

    for (size_t i = 0; given && i < request->tensor_count; i++) {
        if (json_object_set_new(given, request->tensors[i].name, json_true()) != 0) {
            json_decref(given);
            return NULL;
        }
    }
    return given;
}

/* Converting twice keeps the request all or nothing, in the memory of its largest tensor. */
static sn_status put_tensors(sn_model *model, const sn_body *request, sn_error *error)
{
    upload job = {model, sn_model_index_tensors(model), {0}};
    json_t *given = NULL;
    nn_error cause;
    sn_status status = job.index ? convert_all(&job, request, false, error) : sn_fail_memory(error);

    if (status == SN_OK && !(given = given_after(model, request)))
        status = sn_fail_memory(error);
    if (status == SN_OK)
        status = sn_from_engine(nn_tensors_prepare(model->engine, false, &cause), &cause, error);
    if (status == SN_OK && (status = convert_all(&job, request, true, error)) == SN_OK) {
        json_decref(model->given);
        model->given = json_incref(given);
    }
    json_decref(given);
    json_decref(job.index);
    sn_scratch_clear(&job.scratch);
    return status;
}

static sn_status get_tensors(sn_body *reply, nn_model *engine, sn_error *error)
{
    nn_error cause;
    sn_status status = sn_from_engine(nn_tensors_prepare(engine, false, &cause), &cause, error);

    for (size_t i = 0; status == SN_OK && i < nn_tensor_count(engine); i++) {
        const nn_tensor_info *info = nn_tensor_describe(engine, i);
        void *data;
        status = sn_body_allocate(reply, &data, info->name, SN_F32, info->rank, info->shape, error);
        if (status == SN_OK)
            nn_tensor_read(engine, i, NN_VALUES, data);
    }
    return status;
}

static bool names_type(const sn_body *request, const char *wanted)
{
    const char *type = json_string_value(json_object_get(request->fields, SN_MEDIA_FIELD));

    return type && strcmp(type, wanted) == 0;
}

sn_status sn_handle_weights_put(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    const sn_tensor *file = sn_body_find(request, SN_FILE_TENSOR);
    sn_status status = session->ready ? sn_site_begin(session, error) : SN_OK;

    (void)reply;
    if (status != SN_OK)
        return status;
    status = names_type(request, SN_MEDIA_DARKNET)
                 ? sn_darknet_read_weights(session->model, &session->darknet,
                                           file ? sn_tensor_bytes(file) : (sn_bytes){0}, error)
                 : put_tensors(session->model, request, error);
    /* They may have been trained anywhere, and a statement of DP must not come to cover them. */
    session->history.trained_openly |= status == SN_OK;
    return status;
}

sn_status sn_handle_weights_get(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    sn_status status;

    if (names_type(request, SN_MEDIA_DARKNET))
        status = sn_darknet_write_weights(reply, session->model, &session->darknet, error);
    else if (names_type(request, SN_MEDIA_TINYMAIX))
        status = sn_tinymaix_export(reply, session->model, error);
    else
        status = get_tensors(reply, session->model->engine, error);
    if (status == SN_OK)
        sn_session_end_building(session);
    return status;
}
