/* The daemon's flags, and the SEALNET_* variable of each. */
#ifndef SN_KEEPER_OPTIONS_H
#define SN_KEEPER_OPTIONS_H

#include <netinet/in.h>

#include "server/common/protocol.h"

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} sn_address;

typedef struct {
    const char *state_dir;
    sn_address listen;
    sn_worker_setup worker;
    bool help, version;
} sn_options;

/* A flag wins over its variable. An error's `field` is the flag or variable at fault. */
SN_MUST_USE sn_status sn_options_read(sn_options *out, int argc, char **argv, sn_error *error);
void sn_options_print_help(void);

#endif
