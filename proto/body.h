/* A request or reply, apart from its encoding: control fields as JSON, and named tensors beside them. */
#ifndef SN_PROTO_BODY_H
#define SN_PROTO_BODY_H

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/error.h"

enum { SN_MAX_RANK = 8, SN_MAX_TENSOR_NAME = 128, SN_MAX_TENSORS = 65536 };

typedef struct {
    const uint8_t *data;
    size_t size;
} sn_bytes;

typedef enum {
    SN_F32,
    SN_F64,
    SN_F16,
    SN_BF16,
    SN_U8,
    SN_I8,
    SN_U16,
    SN_I16,
    SN_U32,
    SN_I32,
    SN_U64,
    SN_I64,
    SN_BOOL,
    SN_DTYPE_COUNT
} sn_dtype;

typedef struct {
    char name[SN_MAX_TENSOR_NAME];
    sn_dtype dtype;
    int rank;
    size_t shape[SN_MAX_RANK];
    size_t count;     /* the product of `shape` */
    const void *data; /* little-endian, row-major, and not always aligned */
    bool owned;       /* whether the body wipes and frees `data` */
} sn_tensor;

/* All zeros is an empty body. */
typedef struct {
    json_t *fields; /* an object, or NULL for none */
    sn_tensor *tensors;
    size_t tensor_count, tensor_capacity;
    sn_bytes file; /* borrowed: the bytes of a route that carries a file in place of fields */
} sn_body;

void sn_body_clear(sn_body *body);
const sn_tensor *sn_body_find(const sn_body *body, const char *name);

/* Adds a described tensor, whose name the caller knows to be new. Takes over `data` on success, if it is
 * owned. */
SN_MUST_USE sn_status sn_body_append(sn_body *body, const sn_tensor *tensor, sn_error *error);
/* Adds a tensor that points at `data`, which must outlive the body. */
SN_MUST_USE sn_status sn_body_borrow(sn_body *body, const char *name, sn_dtype dtype, int rank,
                                     const size_t *shape, const void *data, sn_error *error);
/* Adds a tensor that the body owns, and gives its aligned memory to fill. */
SN_MUST_USE sn_status sn_body_allocate(sn_body *body, void **data, const char *name, sn_dtype dtype, int rank,
                                       const size_t *shape, sn_error *error);

/* Describes a tensor with no data yet. Refuses a name, rank or size past the limits. */
SN_MUST_USE sn_status sn_tensor_describe(sn_tensor *out, const char *name, sn_dtype dtype, int rank,
                                         const size_t *shape, sn_error *error);
sn_bytes sn_tensor_bytes(const sn_tensor *tensor);

/* Whether two shapes are equal but for sizes of 1, so that they order their values alike. */
bool sn_shapes_agree(const size_t *a, int a_rank, const size_t *b, int b_rank);

/* "[3, 28, 28]", for messages. */
typedef struct {
    char text[96];
} sn_shape_text;
sn_shape_text sn_shape_print(const size_t *shape, int rank);

/* Whether one row can stand for another. Either may be flat, but two layouts in depth must agree, which
 * refuses channels last. */
bool sn_shape_fits(const size_t *a, int a_rank, const size_t *b, int b_rank);
/* Whether a tensor is whole rows that fit this shape. */
bool sn_tensor_holds_rows(const sn_tensor *tensor, const size_t *shape, int rank);

size_t sn_dtype_size(sn_dtype dtype);
const char *sn_dtype_name(sn_dtype dtype); /* as safetensors spells it */
bool sn_dtype_is_integer(sn_dtype dtype);

/* One element, unscaled: of a float type, or of an integer type or BOOL (where a U64 stops at INT64_MAX). */
double sn_tensor_real_at(const sn_tensor *tensor, size_t index);
int64_t sn_tensor_integer_at(const sn_tensor *tensor, size_t index);

/* Copies F32, F64, F16, BF16 or U8 (divided by 255) into `count` floats. Refuses other types, NaN and
 * infinity, naming the tensor and the index. */
SN_MUST_USE sn_status sn_tensor_to_floats(float *out, const sn_tensor *tensor, sn_error *error);
/* Copies any integer type into `count` labels. Refuses other types, and labels outside [0, classes). */
SN_MUST_USE sn_status sn_tensor_to_labels(int32_t *out, const sn_tensor *tensor, size_t classes,
                                          sn_error *error);

#endif
