/* Reads a daemon's audit log as an outside verifier would, sharing no code with it. */
#ifndef TESTS_DAEMON_AUDIT_LOG_H
#define TESTS_DAEMON_AUDIT_LOG_H

#include "tests/daemon/operating.h"

/* The seq of the first entry that does not follow from the one before it, or 0 if the chain is whole. */
int64_t audit_first_break(const test_daemon *daemon);
/* How many entries of the first page say this. A NULL text matches any. */
int audit_count(const test_daemon *daemon, const char *actor, const char *action, const char *target,
                int status);

#endif
