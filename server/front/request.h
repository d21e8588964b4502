/* One request from its headers to its reply, apart from HTTP's syntax. */
#ifndef SN_FRONT_REQUEST_H
#define SN_FRONT_REQUEST_H

#include "proto/kserve/kserve.h"
#include "server/front/accounts.h"
#include "server/front/connections.h"
#include "server/front/readiness.h"
#include "server/front/tls.h"
#include "server/front/trace.h"
#include "server/front/upload.h"

typedef struct {
    sn_front_tls tls;
    sn_keeper_link keeper;
    sn_links links;
    sn_accounts accounts;
    sn_connections connections;
    sn_readiness readiness;
} sn_front;

typedef struct {
    const char *method, *path;
    const char *token;                        /* or NULL */
    uint64_t length;                          /* as declared; 0 if chunked */
    const char *content_type, *accept;        /* or NULL */
    const char *content_encoding, *json_size; /* or NULL; for /v2 */
} sn_request_head;

/* Starts as all zeros. */
typedef struct {
    sn_front *front;
    sn_route route;
    sn_trace trace;
    sn_caller caller;
    sn_cached_grant grant;
    sn_charge charge;
    sn_visit visit;
    sn_upload upload;
    sn_kserve_wishes wishes;
    const char *foreign_type; /* of weights that come, or are wanted, as another program's file */
    sn_message reply;         /* its `body`, or its `file` */
} sn_request;

/* Checks all that can be known before the body: route, token, rate, role, size, memory and queue. */
SN_MUST_USE sn_status sn_request_admit(sn_request *request, sn_front *front, const sn_request_head *head,
                                       sn_error *error);
/* The API key behind its token, or NULL if that has not been found valid. */
const char *sn_request_key(const sn_request *request);
SN_MUST_USE sn_status sn_request_receive(sn_request *request, sn_bytes piece, sn_error *error);
/* Once the whole body is here: has the right process answer, and fills `reply`. */
SN_MUST_USE sn_status sn_request_run(sn_request *request, sn_error *error);
/* Wipes and releases what it holds. It may be called twice. */
void sn_request_clear(sn_request *request);

#endif
