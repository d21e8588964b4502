/* The Open Inference Protocol (KServe v2), translated to and from the bodies of `predict` and `describe`. */
#ifndef SN_PROTO_KSERVE_H
#define SN_PROTO_KSERVE_H

#include "proto/buffer.h"

/* The size of a body's JSON, where raw tensors follow it. */
#define SN_KSERVE_LENGTH_HEADER "Inference-Header-Content-Length"
/* A session holds one model at a time. */
#define SN_KSERVE_MODEL_VERSION "1"

enum { SN_KSERVE_MAX_ID = 256, SN_KSERVE_MAX_OUTPUTS = 3 };

typedef struct {
    const char *name; /* a constant */
    bool is_binary;
} sn_kserve_output;

/* What an inference request says about its reply. */
typedef struct {
    bool has_id, prefers_binary;
    char id[SN_KSERVE_MAX_ID + 1];
    size_t output_count; /* 0 asks for all that the policy allows */
    sn_kserve_output outputs[SN_KSERVE_MAX_OUTPUTS];
} sn_kserve_wishes;

/* Fills the empty body `predict`, and leaves it empty on failure. A binary input borrows from `binary`, the
 * bytes that followed the JSON. */
SN_MUST_USE sn_status sn_kserve_decode(sn_body *predict, sn_kserve_wishes *wishes, sn_bytes json,
                                       sn_bytes binary, sn_error *error);
/* Writes a reply of `predict` into the empty buffer `out`. `json_size` is 0 unless raw tensors follow. */
SN_MUST_USE sn_status sn_kserve_encode(sn_buffer *out, size_t *json_size, const char *model,
                                       const sn_body *prediction, const sn_kserve_wishes *wishes,
                                       sn_error *error);
/* Whether every tensor of the reply will be raw. */
bool sn_kserve_wants_only_binary(const sn_kserve_wishes *wishes);

/* Each makes its reply from the fields that `describe` gave. A model that is not ready is SN_CONFLICT. */
SN_MUST_USE sn_status sn_kserve_metadata(json_t **out, const char *model, const json_t *description,
                                         sn_error *error);
SN_MUST_USE sn_status sn_kserve_readiness(json_t **out, const char *model, const json_t *description,
                                          sn_error *error);

#endif
