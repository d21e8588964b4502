/* The HTTP server: a thread for each connection, which blocks while another process does the work. */
#ifndef SN_FRONT_HTTP_H
#define SN_FRONT_HTTP_H

#include <microhttpd.h>

#include "server/front/request.h"

/* Takes over `listener`. End it with MHD_stop_daemon, which waits for the calls under way. */
SN_MUST_USE sn_status sn_http_start(struct MHD_Daemon **out, sn_front *front, int listener, sn_error *error);

#endif
