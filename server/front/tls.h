/* TLS as libmicrohttpd serves it, and the check of a client's certificate, which that leaves to us. */
#ifndef SN_FRONT_TLS_H
#define SN_FRONT_TLS_H

#include <jansson.h>
#include <microhttpd.h>
#include <stdbool.h>
#include <time.h>

#include "proto/error.h"

enum { SN_TLS_OPTION_COUNT = 5 };

typedef struct {
    bool on, checks_clients;
    const char *cert, *key; /* borrowed from the fields, as the options are */
    struct MHD_OptionItem options[SN_TLS_OPTION_COUNT];
} sn_front_tls;

/* `fields` are those of sn_tls_load; with none, TLS is off. */
sn_front_tls sn_front_tls_of(const json_t *fields);
/* Refuses a certificate or key that GnuTLS cannot use, though OpenSSL could read it. */
SN_MUST_USE sn_status sn_tls_check(const sn_front_tls *tls, sn_error *error);
/* Before the handshake: makes it fail unless the client CA vouches for the client. */
void sn_tls_require_certificate(struct MHD_Connection *connection);
/* After it: when the client's certificate expires, or 0 if it has no good one. */
time_t sn_tls_client_expiry(struct MHD_Connection *connection);

#endif
