/* A body to and from its two encodings: JSON, and safetensors with the fields in `__metadata__.fields`. */
#ifndef SN_PROTO_CODEC_H
#define SN_PROTO_CODEC_H

#include "proto/body.h"
#include "proto/buffer.h"

#define SN_MEDIA_JSON "application/json"
#define SN_MEDIA_SAFETENSORS "application/x-safetensors"
#define SN_MEDIA_DARKNET "application/x-darknet-weights"
#define SN_MEDIA_TINYMAIX "application/x-tinymaix"
#define SN_MEDIA_METRICS "text/plain; version=0.0.4; charset=utf-8"

/* Between the front and a worker, weights in another program's format are a U8 tensor of the file's bytes. A
 * field of the request names the media type that is sent or wanted. */
#define SN_FILE_TENSOR "file"
#define SN_MEDIA_FIELD "media_type"
/* Likewise the front's alone: the tensors that a `predict` must give, so that the gate can refuse it before
 * any row is counted. */
#define SN_OUTPUTS_FIELD "outputs"

/* Which top-level fields are tensors. The lists end in NULL, and may be NULL. A NULL schema has no tensors.
 */
typedef struct {
    const char *const *floats;   /* JSON arrays that become F32 */
    const char *const *integers; /* JSON arrays that become I64 */
    bool all_floats;             /* every field that is not in `integers` is a float tensor */
    bool any_binary;             /* a binary tensor may have any name, as suits a client reading a reply */
} sn_schema;

/* Each decoder fills an empty `body`, and leaves it empty on failure. On success `body->fields` is an object
 * that holds no tensor field. No bytes at all are `{}`. A JSON tensor has the shape of its nesting, so a flat
 * one has rank 1: whether a shape or dtype suits, and whether a control field is known, is for the caller to
 * say. */
SN_MUST_USE sn_status sn_body_decode_json(sn_body *body, sn_bytes text, const sn_schema *schema,
                                          sn_error *error);
/* The tensors borrow from `file`. One that the schema does not name is refused as an unknown field. */
SN_MUST_USE sn_status sn_body_decode_safetensors(sn_body *body, sn_bytes file, const sn_schema *schema,
                                                 sn_error *error);

/* Each encoder appends to `out`. JSON nests its tensors, and refuses NaN and infinity with SN_DIVERGED. */
SN_MUST_USE sn_status sn_body_encode_json(sn_buffer *out, const sn_body *body, sn_error *error);
SN_MUST_USE sn_status sn_body_encode_safetensors(sn_buffer *out, const sn_body *body, sn_error *error);
/* Only the header, for a sender that follows it with each tensor's data, in the body's order. */
SN_MUST_USE sn_status sn_body_encode_safetensors_header(sn_buffer *out, const sn_body *body, sn_error *error);

#endif
