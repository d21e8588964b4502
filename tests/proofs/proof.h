/* What the proofs share: knobs, faults that any thread may report, and small sessions to put under load. */
#ifndef TESTS_PROOFS_PROOF_H
#define TESTS_PROOFS_PROOF_H

#include "client/lib/sealnet.h"
#include "tests/support/check.h"
#include "tests/support/daemon.h"

/* The environment variable of that name, a whole number; else `brief` if SHORT is set, and `full` if not. */
long knob(const char *name, long full, long brief);
/* Differs for each `stream`, and follows the knob SEED. */
test_rng seeded_rng(uint64_t stream);
double seconds_now(void);

/* cmocka can fail only in the main thread, so others report here, and it calls require_no_fault. */
void report_fault(const char *format, ...) __attribute__((format(printf, 1, 2)));
void report_failed_call(const sealnet_client *client, const char *call, sealnet_status status);
bool any_fault(void);
void require_no_fault(void);

/* For the main thread: fails the proof unless the call succeeds. */
#define MUST(client, call) must_succeed(client, #call, call)
void must_succeed(const sealnet_client *client, const char *call, sealnet_status status);

/* The admin's client. It repeats no call, so that each failure is seen. */
sealnet_client *connect_to(const test_daemon *daemon);
/* Points it at the daemon's present URL. */
void reconnect(sealnet_client *client, const test_daemon *daemon);
/* One number of GET S. */
double session_figure(sealnet_client *client, sealnet_session *session, const char *name);

enum { SMALL_ROWS = 4, SMALL_INPUTS = 16, SMALL_CLASSES = 4 };

/* A small network with every kind of state: Adam's moments, running figures and dropout's stream. */
sealnet_status create_small(sealnet_client *client, const char *policy, int seed, sealnet_session **session);
/* Trains on rows that depend on `seed` and `step` alone. The session must be at that step. */
sealnet_status step_small(sealnet_session *session, int seed, long step);
sealnet_status predict_small(sealnet_session *session);

#endif
