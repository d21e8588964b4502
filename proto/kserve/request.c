/* Reads an inference request. The tensor's `data` goes to the scanner, and only the rest to jansson. */
#include "proto/kserve/kserve.h"

#include <math.h>

#include "proto/codec.h"
#include "proto/json_scanner.h"

#define INPUT "input"

enum { REQUEST_DEPTH = 1, INPUT_DEPTH = 3 };

static const char *const output_names[SN_KSERVE_MAX_OUTPUTS + 1] = {"labels", "scores", "top", NULL};
static const char *const datatypes[] = {
    [SN_F32] = "FP32", [SN_F64] = "FP64", [SN_F16] = "FP16", [SN_BF16] = "BF16", [SN_U8] = "UINT8", NULL,
};

/* Members come in any order, so they are gathered first and judged afterwards. */
typedef struct {
    sn_body *body;           /* takes the input's `data`, as F32 */
    json_t *request, *input; /* their members; `true` stands for `inputs` and `data` */
} gathering;

/* ---- Gathering ---- */

static sn_status keep(json_t *object, const char *name, json_t *value, sn_error *error)
{
    if (!json_object_get(object, name))
        return json_object_set_new(object, name, value) == 0 ? SN_OK : sn_fail_memory(error);
    json_decref(value);
    return sn_fail(error, SN_INVALID, "duplicate_field", name, "%.128s is given twice; give it once", name);
}

static sn_status keep_value(json_t *object, sn_scanner *scanner, const char *name, int depth, sn_error *error)
{
    json_t *value;
    sn_status status = sn_scan_value(&value, scanner, depth, error);

    if (status == SN_OK)
        return keep(object, name, value, error);
    sn_error_within(error, "%s", name);
    return status;
}

static sn_status gather_input_member(void *context, sn_scanner *scanner, const char *name, sn_error *error)
{
    gathering *found = context;

    if (strcmp(name, "data") != 0 || sn_scan_peek(scanner) == 'n')
        return keep_value(found->input, scanner, name, INPUT_DEPTH, error);
    sn_status status = keep(found->input, name, json_true(), error);
    return status == SN_OK ? sn_scan_tensor(found->body, scanner, name, SN_F32, error) : status;
}

static sn_status refuse_inputs(sn_error *error)
{
    return sn_fail(error, SN_INVALID, "invalid_value", "inputs",
                   "inputs must be a list of one object: the tensor named \"" INPUT "\"");
}

static sn_status gather_inputs(gathering *found, sn_scanner *scanner, sn_error *error)
{
    if (!sn_scan_accept(scanner, '[') || sn_scan_peek(scanner) != '{')
        return refuse_inputs(error);
    sn_status status = sn_scan_members(scanner, gather_input_member, found, error);
    if (status != SN_OK) {
        sn_error_within(error, "inputs[0]");
        return status;
    }
    if (sn_scan_accept(scanner, ','))
        return refuse_inputs(error);
    return sn_scan_accept(scanner, ']') ? SN_OK : sn_scan_fail(scanner, "expected ']'", error);
}

static sn_status gather_member(void *context, sn_scanner *scanner, const char *name, sn_error *error)
{
    gathering *found = context;

    if (strcmp(name, "inputs") != 0)
        return keep_value(found->request, scanner, name, REQUEST_DEPTH, error);
    sn_status status = keep(found->request, name, json_true(), error);
    return status == SN_OK ? gather_inputs(found, scanner, error) : status;
}

static sn_status gather(gathering *found, sn_bytes json, sn_error *error)
{
    sn_scanner scanner = sn_scanner_of(json, SN_JSON_LIMITS);
    sn_status status =
        sn_scan_peek(&scanner) < 0 ? SN_OK : sn_scan_members(&scanner, gather_member, found, error);

    return status == SN_OK ? sn_scan_end(&scanner, error) : status;
}

/* Clients that are generated from the protocol's schema send null for what they leave out. */
static sn_status check_members(json_t *object, const char *const *known, const char *const *required,
                               sn_error *error)
{
    sn_status status = sn_fields_known(object, known, error);

    for (; *known; known++)
        if (json_is_null(json_object_get(object, *known)))
            json_object_del(object, *known);
    return status == SN_OK ? sn_fields_require(object, required, error) : status;
}

static sn_status within(sn_status status, const char *place, sn_error *error)
{
    if (status != SN_OK)
        sn_error_within(error, "%s", place);
    return status;
}

/* ---- The input ---- */

static sn_status read_declaration(sn_tensor *out, const json_t *input, sn_error *error)
{
    size_t shape[SN_MAX_RANK];
    json_t *sizes = NULL;
    int name, dtype = SN_F32;
    sn_status status;

    if ((status = sn_field_enum(&name, input, "name", SN_NAMES(INPUT), error)) != SN_OK ||
        (status = sn_field_enum(&dtype, input, "datatype", datatypes, error)) != SN_OK ||
        (status = sn_field_list(&sizes, input, "shape", 1, SN_MAX_RANK, error)) != SN_OK)
        return status;
    for (size_t i = 0; i < json_array_size(sizes); i++) {
        int64_t size;
        if ((status = sn_value_integer(&size, json_array_get(sizes, i), "shape", 0, PTRDIFF_MAX, error)) !=
            SN_OK)
            return status;
        shape[i] = (size_t)size;
    }
    if (sn_tensor_describe(out, INPUT, dtype, (int)json_array_size(sizes), shape, error) == SN_OK)
        return SN_OK;
    return sn_fail(error, SN_INVALID, "invalid_tensor", "shape", "shape is impossibly large");
}

/* In place. The floats are wiped as they go, since the body will only know of the bytes. */
static sn_status narrow_to_bytes(sn_tensor *tensor, sn_error *error)
{
    const float *values = tensor->data;
    uint8_t *bytes = (uint8_t *)tensor->data;

    for (size_t i = 0; i < tensor->count; i++) {
        const float value = values[i];
        if (value < 0 || value > UINT8_MAX || value != floorf(value))
            return sn_fail(error, SN_INVALID, "out_of_range", "data",
                           "UINT8 data must be whole numbers from 0 to 255, unlike that at flat index %zu",
                           i);
        bytes[i] = (uint8_t)value;
    }
    explicit_bzero(bytes + tensor->count, tensor->count * (sizeof *values - 1));
    tensor->dtype = SN_U8;
    return SN_OK;
}

/* Text has no width, so every float type stays the F32 that it was read as. */
static sn_status adopt_data(sn_tensor *data, const sn_tensor *declared, sn_error *error)
{
    if (data->count != declared->count)
        return sn_fail(error, SN_INVALID, "wrong_shape", "data", "data has %zu numbers, but shape needs %zu",
                       data->count, declared->count);
    if (data->rank > 1 && (data->rank != declared->rank ||
                           memcmp(data->shape, declared->shape, data->rank * sizeof *data->shape) != 0))
        return sn_fail(error, SN_INVALID, "wrong_shape", "data",
                       "data must be flat, or nested as shape says");
    memcpy(data->name, declared->name, sizeof data->name);
    memcpy(data->shape, declared->shape, sizeof data->shape);
    data->rank = declared->rank;
    return declared->dtype == SN_U8 ? narrow_to_bytes(data, error) : SN_OK;
}

static sn_status borrow_binary(sn_body *body, sn_tensor *declared, size_t size, sn_bytes binary,
                               sn_error *error)
{
    static const char field[] = "parameters.binary_data_size";
    const size_t needed = sn_tensor_bytes(declared).size;

    if (size != needed)
        return sn_fail(error, SN_INVALID, "wrong_length", field,
                       "binary_data_size is %zu, but this shape of %s takes %zu bytes", size,
                       datatypes[declared->dtype], needed);
    if (size != binary.size)
        return sn_fail(error, SN_INVALID, "wrong_length", field,
                       "binary_data_size is %zu, but %zu bytes follow the JSON", size, binary.size);
    declared->data = size ? (const void *)binary.data : "";
    return sn_body_append(body, declared, error);
}

static sn_status read_input(sn_body *body, json_t *input, sn_bytes binary, sn_error *error)
{
    json_t *parameters = NULL;
    int64_t size = -1;
    sn_tensor declared;
    sn_status status = check_members(input, SN_NAMES("name", "shape", "datatype", "parameters", "data"),
                                     SN_NAMES("name", "shape", "datatype"), error);

    if (status != SN_OK || (status = read_declaration(&declared, input, error)) != SN_OK ||
        (status = sn_field_object(&parameters, input, "parameters", error)) != SN_OK)
        return status;
    if ((status = sn_field_integer(&size, parameters, "binary_data_size", 0, PTRDIFF_MAX, error)) != SN_OK)
        return within(status, "parameters", error);

    const bool has_data = body->tensor_count > 0;
    if (has_data == (size >= 0))
        return sn_fail(error, SN_INVALID, has_data ? "invalid_value" : "missing_field", "data",
                       "give just one of data and parameters.binary_data_size");
    if (!has_data)
        return borrow_binary(body, &declared, (size_t)size, binary, error);
    if (binary.size > 0)
        return sn_fail(error, SN_INVALID, "wrong_length", "data",
                       "the data is in the JSON, but %zu more bytes follow it", binary.size);
    return adopt_data(&body->tensors[0], &declared, error);
}

/* ---- The reply that is asked for ---- */

static sn_status read_output_parameters(sn_kserve_output *out, const json_t *parameters, sn_error *error)
{
    /* To ignore it would give a reply of another type than the caller expects. */
    if (json_object_get(parameters, "classification"))
        return sn_fail(error, SN_INVALID, "unsupported", "classification",
                       "the classification extension is not supported; ask for labels, top or scores");
    return sn_field_bool(&out->is_binary, parameters, "binary_data", error);
}

static sn_status read_output(sn_kserve_wishes *wishes, json_t *output, sn_error *error)
{
    json_t *parameters = NULL;
    int name = 0;
    sn_status status = check_members(output, SN_NAMES("name", "parameters"), SN_NAMES("name"), error);

    if (status != SN_OK || (status = sn_field_enum(&name, output, "name", output_names, error)) != SN_OK ||
        (status = sn_field_object(&parameters, output, "parameters", error)) != SN_OK)
        return status;
    for (size_t i = 0; i < wishes->output_count; i++)
        if (wishes->outputs[i].name == output_names[name])
            return sn_fail(error, SN_INVALID, "duplicate_field", "name", "%s is asked for twice",
                           output_names[name]);
    sn_kserve_output *wish = &wishes->outputs[wishes->output_count++];
    *wish = (sn_kserve_output){output_names[name], wishes->prefers_binary};
    return within(read_output_parameters(wish, parameters, error), "parameters", error);
}

static sn_status read_wishes(sn_kserve_wishes *out, const json_t *request, sn_error *error)
{
    json_t *parameters = NULL, *outputs = NULL;
    const char *id = NULL;
    sn_status status;

    if ((status = sn_field_string(&id, request, "id", SN_KSERVE_MAX_ID, error)) != SN_OK ||
        (status = sn_field_list(&outputs, request, "outputs", 0, SN_KSERVE_MAX_OUTPUTS, error)) != SN_OK ||
        (status = sn_field_object(&parameters, request, "parameters", error)) != SN_OK)
        return status;
    if ((status = sn_field_bool(&out->prefers_binary, parameters, "binary_data_output", error)) != SN_OK)
        return within(status, "parameters", error);
    out->has_id = id != NULL;
    if (id)
        memcpy(out->id, id, strlen(id) + 1);
    for (size_t i = 0; i < json_array_size(outputs) && status == SN_OK; i++)
        if ((status = read_output(out, json_array_get(outputs, i), error)) != SN_OK)
            sn_error_within(error, "outputs[%zu]", i);
    return status;
}

static sn_status name_outputs(sn_body *predict, const sn_kserve_wishes *wishes, sn_error *error)
{
    predict->fields = wishes->output_count ? json_pack("{s[]}", SN_OUTPUTS_FIELD) : json_object();
    json_t *names = json_object_get(predict->fields, SN_OUTPUTS_FIELD);

    for (size_t i = 0; i < wishes->output_count; i++)
        if (json_array_append_new(names, json_string(wishes->outputs[i].name)) != 0)
            return sn_fail_memory(error);
    return predict->fields ? SN_OK : sn_fail_memory(error);
}

static sn_status judge(const gathering *found, sn_kserve_wishes *wishes, sn_bytes binary, sn_error *error)
{
    /* Some clients repeat the model's name here. The path alone decides. */
    sn_status status =
        check_members(found->request, SN_NAMES("id", "parameters", "inputs", "outputs", "model_name"),
                      SN_NAMES("inputs"), error);

    if (status == SN_OK)
        status = within(read_input(found->body, found->input, binary, error), "inputs[0]", error);
    if (status == SN_OK)
        status = read_wishes(wishes, found->request, error);
    return status == SN_OK ? name_outputs(found->body, wishes, error) : status;
}

sn_status sn_kserve_decode(sn_body *predict, sn_kserve_wishes *wishes, sn_bytes json, sn_bytes binary,
                           sn_error *error)
{
    gathering found = {predict, json_object(), json_object()};
    sn_status status = found.request && found.input ? gather(&found, json, error) : sn_fail_memory(error);

    *wishes = (sn_kserve_wishes){0};
    if (status == SN_OK)
        status = judge(&found, wishes, binary, error);
    json_decref(found.request);
    json_decref(found.input);
    if (status != SN_OK)
        sn_body_clear(predict);
    return status;
}
