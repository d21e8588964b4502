/* Replies and errors as HTTP responses. */
#ifndef SN_FRONT_RESPOND_H
#define SN_FRONT_RESPOND_H

#include <microhttpd.h>

#include "server/front/request.h"

/* Queues the reply of a request that has run, in the form that the caller accepts. */
enum MHD_Result sn_respond(struct MHD_Connection *connection, sn_request *request);
enum MHD_Result sn_respond_error(struct MHD_Connection *connection, sn_request *request,
                                 const sn_error *error);

#endif
