/* The daemon's flags, and the SEALNET_* variable of each. */
#ifndef SN_KEEPER_OPTIONS_H
#define SN_KEEPER_OPTIONS_H

#include <netinet/in.h>

#include "server/common/protocol.h"
#include "server/keeper/tls.h"

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} sn_address;

typedef enum { SN_TLS_AUTO, SN_TLS_ON, SN_TLS_PROXY } sn_tls_mode;

/* When sessions are stored, and when they give up their workers. */
typedef struct {
    int checkpoint_seconds, idle_seconds, live_sessions;
} sn_upkeep;

typedef struct {
    const char *state_dir;
    const char *backup, *restore; /* folders: if one is given, that is the whole job */
    sn_address listen;
    sn_tls_mode tls_mode;
    sn_tls_options tls;
    sn_worker_setup worker;
    sn_front_setup front;
    sn_upkeep upkeep;
    int drain_seconds, stop_seconds;
    bool help, version;
    uint64_t from_variables; /* a bit for each flag whose value came from its variable */
} sn_options;

/* A flag wins over its variable. An error's `field` is the flag or variable at fault. */
SN_MUST_USE sn_status sn_options_read(sn_options *out, int argc, char **argv, sn_error *error);
bool sn_options_want_tls(const sn_options *options);
void sn_options_print_help(void);
bool sn_options_has_variable(const char *name);
/* For a value that fails only when it is used. If the error's `field` is a flag, with or without its dashes,
 * that was set through its variable, it becomes that variable. */
void sn_options_blame_variable(const sn_options *options, sn_error *error);

#endif
