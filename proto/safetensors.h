/* The safetensors container: a length, a JSON header, then the tensors' data. */
#ifndef SN_PROTO_SAFETENSORS_H
#define SN_PROTO_SAFETENSORS_H

#include "proto/body.h"
#include "proto/fields.h"

/* A file's header has room for SN_MAX_TENSORS tensors of any rank. */
enum { SN_MAX_HEADER_SIZE = 24 << 20, SN_MAX_HEADER_VALUES = 16 * SN_MAX_TENSORS };

/* Fills an empty `body`: its tensors borrow from `file`, in the order of their data, and its `fields` are the
 * file's `__metadata__` (strings only), or NULL. Errors may name a tensor. */
SN_MUST_USE sn_status sn_safetensors_parse(sn_body *body, sn_bytes file, sn_error *error);
/* The same with other limits on the header. */
SN_MUST_USE sn_status sn_safetensors_parse_within(sn_body *body, sn_bytes file, sn_json_limits limits,
                                                  sn_error *error);

/* A file is written as a stream: this header, then the data of each tensor in the order given, in any pieces.
 * The header does not read the tensors' `data`, and its size is a multiple of 8. `metadata` is an object of
 * strings, or NULL. `data_size`, which may be NULL, gets the number of bytes that must follow. */
SN_MUST_USE sn_status sn_safetensors_header(sn_buffer *out, size_t *data_size, const sn_tensor *tensors,
                                            size_t count, const json_t *metadata, sn_error *error);
/* Writes what follows the header, for tensors whose data is at hand. */
SN_MUST_USE sn_status sn_safetensors_write_data(sn_sink sink, const sn_tensor *tensors, size_t count,
                                                sn_error *error);

#endif
