/* The listening socket. The keeper holds it and never accepts on it, so that it outlasts any one front. */
#ifndef SN_KEEPER_LISTENER_H
#define SN_KEEPER_LISTENER_H

#include "server/keeper/options.h"

typedef struct {
    int fd;
    char url[80];
} sn_listener;

/* Reads "127.0.0.1:7878", "localhost:7878" or "[::1]:7878". */
SN_MUST_USE sn_status sn_address_parse(sn_address *out, const char *text, sn_error *error);
bool sn_address_is_loopback(const sn_address *address);
/* The URL is one that a client on this host can use, so it names loopback in place of "any address". */
SN_MUST_USE sn_status sn_listener_open(sn_listener *out, const sn_address *address, bool tls,
                                       sn_error *error);

#endif
