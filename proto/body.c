#include "proto/body.h"

#include <stdlib.h>
#include <string.h>

#include "proto/buffer.h"

void sn_body_clear(sn_body *body)
{
    for (size_t i = 0; i < body->tensor_count; i++) {
        sn_tensor *tensor = &body->tensors[i];
        if (tensor->owned) {
            explicit_bzero((void *)tensor->data, sn_tensor_bytes(tensor).size);
            free((void *)tensor->data);
        }
    }
    free(body->tensors);
    json_decref(body->fields);
    *body = (sn_body){0};
}

const sn_tensor *sn_body_find(const sn_body *body, const char *name)
{
    for (size_t i = 0; i < body->tensor_count; i++)
        if (strcmp(body->tensors[i].name, name) == 0)
            return &body->tensors[i];
    return NULL;
}

sn_status sn_body_append(sn_body *body, const sn_tensor *tensor, sn_error *error)
{
    if (body->tensor_count >= SN_MAX_TENSORS)
        return sn_fail(error, SN_TOO_LARGE, "too_large", NULL, "there are more than %d tensors",
                       SN_MAX_TENSORS);
    if (body->tensor_count == body->tensor_capacity) {
        size_t capacity = body->tensor_capacity ? 2 * body->tensor_capacity : 4;
        sn_tensor *tensors = realloc(body->tensors, capacity * sizeof *tensors);
        if (!tensors)
            return sn_fail_memory(error);
        body->tensors = tensors;
        body->tensor_capacity = capacity;
    }
    body->tensors[body->tensor_count++] = *tensor;
    return SN_OK;
}

sn_status sn_body_borrow(sn_body *body, const char *name, sn_dtype dtype, int rank, const size_t *shape,
                         const void *data, sn_error *error)
{
    if (sn_body_find(body, name))
        return sn_fail(error, SN_INVALID, "duplicate_field", name, "%s is given twice; give it once", name);
    sn_tensor tensor;
    sn_status status = sn_tensor_describe(&tensor, name, dtype, rank, shape, error);
    tensor.data = data;
    return status == SN_OK ? sn_body_append(body, &tensor, error) : status;
}

sn_status sn_body_allocate(sn_body *body, void **data, const char *name, sn_dtype dtype, int rank,
                           const size_t *shape, sn_error *error)
{
    enum { CACHE_LINE = 64 };
    *data = NULL;
    sn_status status = sn_body_borrow(body, name, dtype, rank, shape, NULL, error);
    if (status != SN_OK)
        return status;
    sn_tensor *tensor = &body->tensors[body->tensor_count - 1];
    size_t size = sn_tensor_bytes(tensor).size;
    if (posix_memalign(data, CACHE_LINE, size ? size : 1) != 0) {
        body->tensor_count--;
        return sn_fail_memory(error);
    }
    tensor->data = *data;
    tensor->owned = true;
    return SN_OK;
}
