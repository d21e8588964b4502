/* The OpenAPI document: the table of commands, joined with the schemas in this folder's JSON files.
 * docs/openapi.md says what such a file may hold. */
#ifndef SN_PROTO_OPENAPI_OPENAPI_H
#define SN_PROTO_OPENAPI_OPENAPI_H

#include <jansson.h>

#include "proto/error.h"

/* Builds it afresh, for the caller to free. */
SN_MUST_USE sn_status sn_openapi_document(json_t **out, sn_error *error);

#endif
