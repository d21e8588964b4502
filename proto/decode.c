/* The reading half of codec.h. */
#include "proto/codec.h"

#include "proto/fields.h"
#include "proto/json_scanner.h"
#include "proto/safetensors.h"

typedef struct {
    sn_body *body;
    sn_schema schema;
    json_t *tensor_names; /* a set, which keeps the search for duplicates linear */
} decoder;

/* What a JSON array under this name becomes, or SN_DTYPE_COUNT for a control field. */
static sn_dtype tensor_dtype(const sn_schema *schema, const char *name)
{
    if (sn_names_find(schema->integers, name) >= 0)
        return SN_I64;
    return schema->all_floats || sn_names_find(schema->floats, name) >= 0 ? SN_F32 : SN_DTYPE_COUNT;
}

static sn_status note_tensor(decoder *state, const char *name, sn_error *error)
{
    return json_object_set_new(state->tensor_names, name, json_null()) == 0 ? SN_OK : sn_fail_memory(error);
}

static sn_status read_member(void *context, sn_scanner *scanner, const char *name, sn_error *error)
{
    decoder *state = context;
    if (json_object_get(state->body->fields, name) || json_object_get(state->tensor_names, name))
        return sn_fail(error, SN_INVALID, "duplicate_field", name, "%.128s is given twice; give it once",
                       name);
    sn_dtype dtype = tensor_dtype(&state->schema, name);
    if (dtype != SN_DTYPE_COUNT) {
        sn_status status = note_tensor(state, name, error);
        return status == SN_OK ? sn_scan_tensor(state->body, scanner, name, dtype, error) : status;
    }
    json_t *value;
    sn_status status = sn_scan_value(&value, scanner, 1, error);
    if (status != SN_OK) {
        sn_error_within(error, "%s", name);
        return status;
    }
    return json_object_set_new(state->body->fields, name, value) == 0 ? SN_OK : sn_fail_memory(error);
}

static sn_status read_object(decoder *state, sn_bytes text, sn_error *error)
{
    sn_scanner scanner = sn_scanner_of(text, SN_JSON_LIMITS);
    if (sn_scan_peek(&scanner) < 0)
        return SN_OK;
    sn_status status = sn_scan_members(&scanner, read_member, state, error);
    return status == SN_OK ? sn_scan_end(&scanner, error) : status;
}

static sn_status admit_binary(decoder *state, const char *name, sn_error *error)
{
    if (!state->schema.any_binary && tensor_dtype(&state->schema, name) == SN_DTYPE_COUNT)
        return sn_fail(error, SN_INVALID, "unknown_field", name,
                       "unknown tensor \"%s\"; fields that are not tensors go in __metadata__.fields", name);
    return note_tensor(state, name, error);
}

/* Adds the fields in `text` to a body that may already hold binary tensors. */
static sn_status decode(sn_body *body, sn_bytes text, const sn_schema *schema, sn_error *error)
{
    decoder state = {body, schema ? *schema : (sn_schema){0}, json_object()};
    body->fields = json_object();
    sn_status status = body->fields && state.tensor_names ? SN_OK : sn_fail_memory(error);
    for (size_t i = 0; i < body->tensor_count && status == SN_OK; i++)
        status = admit_binary(&state, body->tensors[i].name, error);
    if (status == SN_OK)
        status = read_object(&state, text, error);
    json_decref(state.tensor_names);
    if (status != SN_OK)
        sn_body_clear(body);
    return status;
}

sn_status sn_body_decode_json(sn_body *body, sn_bytes text, const sn_schema *schema, sn_error *error)
{
    return decode(body, text, schema, error);
}

sn_status sn_body_decode_safetensors(sn_body *body, sn_bytes file, const sn_schema *schema, sn_error *error)
{
    sn_status status = file.size ? sn_safetensors_parse_within(body, file, SN_JSON_LIMITS, error) : SN_OK;
    if (status != SN_OK)
        return status;
    json_t *metadata = body->fields;
    const char *fields = json_string_value(json_object_get(metadata, "fields"));
    status = decode(body, sn_text_bytes(fields ? fields : ""), schema, error);
    if (status != SN_OK && strcmp(error->code, "invalid_json") == 0)
        sn_error_set(error, status, error->code, error->field, "in __metadata__.fields, %s", error->message);
    json_decref(metadata);
    return status;
}
