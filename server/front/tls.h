/* TLS as libmicrohttpd serves it, and the check of a client's certificate, which that leaves to us. */
#ifndef SN_FRONT_TLS_H
#define SN_FRONT_TLS_H

#include <jansson.h>
#include <microhttpd.h>
#include <stdbool.h>
#include <time.h>

enum { SN_TLS_OPTION_COUNT = 5 };

typedef struct {
    bool on, checks_clients;
    struct MHD_OptionItem options[SN_TLS_OPTION_COUNT]; /* they borrow from the fields */
} sn_front_tls;

/* `fields` are those of sn_tls_load; with none, TLS is off. */
sn_front_tls sn_front_tls_of(const json_t *fields);
/* Before the handshake: makes it fail unless the client CA vouches for the client. */
void sn_tls_require_certificate(struct MHD_Connection *connection);
/* After it: when the client's certificate expires, or 0 if it has no good one. */
time_t sn_tls_client_expiry(struct MHD_Connection *connection);

#endif
