/* A body inside a message: its tensors' descriptors, its fields as JSON, then the data of those tensors that
 * do not already lie in memory that both processes have. */
#ifndef SN_COMMON_PAYLOAD_H
#define SN_COMMON_PAYLOAD_H

#include "server/common/region.h"

typedef enum { SN_IN_PAYLOAD, SN_IN_WINDOW, SN_IN_FILE, SN_PLACE_COUNT } sn_place;

typedef struct {
    uint64_t tensor_count, fields_size;
} sn_payload_head;

typedef struct {
    char name[SN_MAX_TENSOR_NAME];
    uint32_t dtype, rank;
    uint64_t shape[SN_MAX_RANK];
    uint64_t place, offset;
} sn_descriptor;

/* A body that is ready to be written. The regions may be NULL. */
typedef struct {
    const sn_body *body;
    const sn_region *window, *file;
    sn_buffer fields;
    size_t size; /* 0 for an empty body */
} sn_payload;

/* Fills `fields` and `size`. The caller frees `fields`. */
SN_MUST_USE sn_status sn_payload_measure(sn_payload *payload, sn_error *error);
SN_MUST_USE sn_status sn_payload_write(sn_sink sink, const sn_payload *payload, sn_error *error);

/* Fills an empty body, whose tensors borrow from `places`. The sender may still be writing there, so all but
 * the tensors' data is copied out before it is checked. */
SN_MUST_USE sn_status sn_payload_read(sn_body *body, const sn_bytes places[SN_PLACE_COUNT], sn_error *error);

#define sn_fail_message(error)                                                                               \
    sn_fail(error, SN_INTERNAL, "bad_message", NULL, "a process of the daemon sent a malformed message")

#endif
