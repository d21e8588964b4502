/* A scripted HTTP server on loopback, for what a real daemon will not do. */
#ifndef SN_TESTS_CLIENT_PEER_H
#define SN_TESTS_CLIENT_PEER_H

#include <pthread.h>

#include "client/lib/sealnet.h"

#define REPLY(status, type, body)                                                                            \
    "HTTP/1.1 " status "\r\nContent-Type: " type "\r\nContent-Length: 2\r\n\r\n" body
#define GOOD REPLY("200 OK", SEALNET_JSON, "{}")
/* A body of any length, which ends with the connection. */
#define CLOSING_REPLY(status, headers, body)                                                                 \
    "HTTP/1.1 " status "\r\nContent-Type: " SEALNET_JSON "\r\n" headers "Connection: close\r\n\r\n" body
#define HANG_UP ""
#define GO_AWAY "go away" /* hangs up, and takes no more connections */

/* Gives each request the next reply of its script; past the script's end, it says nothing. */
typedef struct {
    const char *const *script;
    int listener, connections, requests;
    char url[64], heads[8192];
    pthread_t thread;
    sealnet_client *client; /* points at it */
} peer;

void peer_start(peer *self, const char *const *script);
/* Read the counts and `heads` after this. */
void peer_stop(peer *self);

#endif
