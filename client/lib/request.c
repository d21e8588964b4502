/* Gathers the tensors and fields of a request, without copying a tensor. */
#include <stdlib.h>

#include "client/lib/internal.h"
#include "proto/fields.h"

sealnet_request *sealnet_request_new(void)
{
    return calloc(1, sizeof(sealnet_request));
}

static sn_dtype wire_dtype(sealnet_dtype dtype)
{
    switch (dtype) {
    case SEALNET_F32:
        return SN_F32;
    case SEALNET_U8:
        return SN_U8;
    case SEALNET_I32:
        return SN_I32;
    case SEALNET_I64:
        return SN_I64;
    default:
        return SN_DTYPE_COUNT;
    }
}

static void drop_tensor(sn_body *body, const char *name)
{
    const sn_tensor *old = sn_body_find(body, name);
    if (old)
        body->tensors[old - body->tensors] = body->tensors[--body->tensor_count];
}

static sn_status set_tensor(sn_body *body, const char *name, sn_dtype dtype, size_t rank, const size_t *shape,
                            const void *data, sn_error *error)
{
    if (!name)
        return sn_fail(error, SN_INVALID, "bad_argument", "name", "a tensor needs a name");
    if (dtype == SN_DTYPE_COUNT)
        return sn_fail(error, SN_INVALID, "bad_argument", name, "%s: the type is not a sealnet_dtype", name);
    if (rank > SN_MAX_RANK || (rank && !shape))
        return sn_fail(error, SN_INVALID, "bad_argument", name, "%s needs a shape of at most %d dimensions",
                       name, SN_MAX_RANK);
    drop_tensor(body, name);
    sn_status status = sn_body_borrow(body, name, dtype, (int)rank, shape, data, error);
    if (status == SN_OK && !data && sn_body_find(body, name)->count)
        return sn_fail(error, SN_INVALID, "bad_argument", name, "%s has no data", name);
    return status;
}

void sealnet_request_tensor(sealnet_request *request, const char *name, sealnet_dtype dtype, size_t rank,
                            const size_t *shape, const void *data)
{
    if (request && request->error.status == SN_OK)
        request->error.status =
            set_tensor(&request->body, name, wire_dtype(dtype), rank, shape, data, &request->error);
}

void sealnet_request_labels(sealnet_request *request, const int32_t *labels, size_t rows)
{
    sealnet_request_tensor(request, "labels", SEALNET_I32, 1, &rows, labels);
}

static sn_status merge_fields(sn_body *body, const char *json, sn_error *error)
{
    json_t *fields = NULL;
    sn_status status = sn_json_parse(&fields, sn_text_bytes(json), error);
    if (status != SN_OK)
        return status;
    if (!body->fields) {
        body->fields = fields;
        return SN_OK;
    }
    return json_object_update_new(body->fields, fields) == 0 ? SN_OK : sn_fail_memory(error);
}

void sealnet_request_fields(sealnet_request *request, const char *json)
{
    if (request && json && request->error.status == SN_OK)
        request->error.status = merge_fields(&request->body, json, &request->error);
}

void sealnet_request_free(sealnet_request *request)
{
    if (request)
        sn_body_clear(&request->body);
    free(request);
}
