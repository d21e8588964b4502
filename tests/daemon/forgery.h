/* What a model's recipient can do to its file. Each buffer is for the caller to free. */
#ifndef TESTS_DAEMON_FORGERY_H
#define TESTS_DAEMON_FORGERY_H

#include "proto/sealed.h"
#include "tests/daemon/operating.h"

typedef struct {
    sn_age_identity identity; /* among the policy's recipients */
    sn_signing_key key;
} test_forger;

sn_buffer model_decrypt(const test_session *session, const sn_age_identity *identity);
/* The session's model with these manifest members, signed by the forger and encrypted to the daemon. A null
 * `privacy` is left out. With `claims_daemon`, the signature names the daemon as its signer. */
sn_buffer model_forge(const test_forger *forger, const test_session *session, const char *members,
                      bool claims_daemon);

#endif
