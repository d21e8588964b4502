/* Writes an inference reply: JSON, and then the tensors that were asked for in binary. */
#include "proto/kserve/kserve.h"

#include "proto/codec.h"
#include "proto/fields.h"

typedef struct {
    size_t count;
    struct {
        const sn_tensor *tensor;
        bool is_binary;
    } outputs[SN_KSERVE_MAX_OUTPUTS];
} selection;

bool sn_kserve_wants_only_binary(const sn_kserve_wishes *wishes)
{
    for (size_t i = 0; i < wishes->output_count; i++)
        if (!wishes->outputs[i].is_binary)
            return false;
    return wishes->output_count > 0 || wishes->prefers_binary;
}

/* False if the prediction is not one that a sound worker gives for these wishes. */
static bool select_outputs(selection *out, const sn_body *prediction, const sn_kserve_wishes *wishes)
{
    const bool named = wishes->output_count > 0;

    out->count = named ? wishes->output_count : prediction->tensor_count;
    if (out->count > SN_KSERVE_MAX_OUTPUTS)
        return false;
    for (size_t i = 0; i < out->count; i++) {
        const sn_tensor *tensor =
            named ? sn_body_find(prediction, wishes->outputs[i].name) : &prediction->tensors[i];
        if (!tensor || (tensor->dtype != SN_F32 && tensor->dtype != SN_I64))
            return false;
        out->outputs[i].tensor = tensor;
        out->outputs[i].is_binary = named ? wishes->outputs[i].is_binary : wishes->prefers_binary;
    }
    return true;
}

static json_t *declare(const sn_tensor *tensor, bool is_binary)
{
    json_t *shape = json_array(), *size = NULL;
    bool failed = false;

    for (int i = 0; i < tensor->rank; i++)
        failed |= json_array_append_new(shape, json_integer((json_int_t)tensor->shape[i])) != 0;
    if (is_binary)
        size = json_pack("{sI}", "binary_data_size", (json_int_t)sn_tensor_bytes(tensor).size);
    json_t *fields =
        failed || (is_binary && !size)
            ? NULL
            : json_pack("{ss ss sO sO*}", "name", tensor->name, "datatype",
                        tensor->dtype == SN_F32 ? "FP32" : "INT64", "shape", shape, "parameters", size);
    json_decref(shape);
    json_decref(size);
    return fields;
}

static sn_status append_output(sn_buffer *out, const sn_tensor *tensor, bool is_binary, sn_error *error)
{
    sn_body object = {.fields = declare(tensor, is_binary)};
    sn_status status = object.fields ? SN_OK : sn_fail_memory(error);

    if (status == SN_OK && !is_binary)
        status = sn_body_borrow(&object, "data", tensor->dtype, 1, &tensor->count, tensor->data, error);
    if (status == SN_OK)
        status = sn_body_encode_json(out, &object, error);
    sn_body_clear(&object);
    return status;
}

static sn_status append_json(sn_buffer *out, const char *model, const char *id, const selection *chosen,
                             sn_error *error)
{
    json_t *head = json_pack("{ss ss ss* s[]}", "model_name", model, "model_version", SN_KSERVE_MODEL_VERSION,
                             "id", id, "outputs");

    if (!head)
        return sn_fail_memory(error);
    sn_json_append(out, head);
    json_decref(head);
    sn_status status = sn_buffer_status(out, error);
    if (status == SN_OK)
        out->size -= strlen("]}"); /* reopens the list */
    for (size_t i = 0; i < chosen->count && status == SN_OK; i++) {
        sn_buffer_append_text(out, i ? "," : "");
        status = append_output(out, chosen->outputs[i].tensor, chosen->outputs[i].is_binary, error);
    }
    sn_buffer_append_text(out, "]}");
    return status;
}

sn_status sn_kserve_encode(sn_buffer *out, size_t *json_size, const char *model, const sn_body *prediction,
                           const sn_kserve_wishes *wishes, sn_error *error)
{
    selection chosen;
    size_t raw_size = 0;

    *json_size = 0;
    if (!select_outputs(&chosen, prediction, wishes))
        return sn_fail(error, SN_INTERNAL, "internal", NULL, "the model did not give the outputs asked for");
    sn_status status = append_json(out, model, wishes->has_id ? wishes->id : NULL, &chosen, error);
    if (status != SN_OK)
        return status;

    for (size_t i = 0; i < chosen.count; i++)
        if (chosen.outputs[i].is_binary) {
            raw_size += sn_tensor_bytes(chosen.outputs[i].tensor).size;
            *json_size = out->size;
        }
    if (raw_size > 0 && !sn_buffer_reserve(out, raw_size))
        return sn_fail_memory(error);
    for (size_t i = 0; i < chosen.count; i++) {
        const sn_bytes raw = sn_tensor_bytes(chosen.outputs[i].tensor);
        if (chosen.outputs[i].is_binary)
            sn_buffer_append(out, raw.data, raw.size);
    }
    return sn_buffer_status(out, error);
}
