/* A request's body, received into the memory where it will be used. Pages are touched as bytes arrive, never
 * on the word of a Content-Length. */
#ifndef SN_FRONT_UPLOAD_H
#define SN_FRONT_UPLOAD_H

#include "server/common/region.h"
#include "server/front/worker_links.h"

typedef enum {
    SN_ENCODING_JSON,
    SN_ENCODING_SAFETENSORS,
    SN_ENCODING_FILE,
    SN_ENCODING_MIXED, /* JSON, and then raw bytes. They are received apart, so those start aligned */
} sn_encoding;

/* All zeros is an empty upload of JSON. */
typedef struct {
    sn_encoding encoding;
    uint64_t json_size; /* of a mixed body, as declared */
    uint64_t size;      /* received so far */
    sn_buffer text;     /* JSON, which only the front reads */
    sn_slot *slot;      /* set it for a binary body to go into a worker's window, while it fits */
    sn_region file;     /* any other binary body */
} sn_upload;

/* Makes room for a declared size at once, so that JSON is not copied as it grows. */
SN_MUST_USE sn_status sn_upload_expect(sn_upload *upload, size_t size, sn_error *error);
SN_MUST_USE sn_status sn_upload_append(sn_upload *upload, sn_bytes piece, sn_error *error);
/* The most memory that receiving `size` bytes takes. */
uint64_t sn_upload_receiving_cost(const sn_upload *upload, uint64_t size);
/* Makes a whole body readable, and gives the most memory that it takes once it is also decoded. */
SN_MUST_USE sn_status sn_upload_finish(sn_upload *upload, uint64_t *cost, sn_error *error);
/* The part of a finished body that is not in `text`. */
sn_bytes sn_upload_binary(const sn_upload *upload);
/* Fills an empty body, which borrows from the upload. A model file stays in `file`, and weights in
 * another program's format become the tensor SN_FILE_TENSOR. */
SN_MUST_USE sn_status sn_upload_decode(sn_upload *upload, sn_body *out, sn_command command, sn_error *error);
void sn_upload_free(sn_upload *upload);

#endif
