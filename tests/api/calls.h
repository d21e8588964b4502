/* Short ways to call a real daemon through libsealnet. JSON is a printf format, with ' for ". Whatever these
 * return lasts until the test ends, and each fails the test if it cannot do its job. */
#ifndef TESTS_API_CALLS_H
#define TESTS_API_CALLS_H

#include "client/lib/sealnet.h"
#include "tests/support/check.h"
#include "tests/support/daemon.h"

#define PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

/* 6 features to 7 classes, in batches of up to 8. */
#define TINY_NETWORK "{'input': [6], 'batch': 8, 'seed': 1, 'optimizer': {'lr': 0.1}}"
#define TINY_LAYERS                                                                                          \
    "[{'type': 'dense', 'outputs': 16, 'activation': 'tanh'}, {'type': 'dense', 'outputs': 7}, "             \
    "{'type': 'softmax'}]"
#define TINY "'network': " TINY_NETWORK ", 'layers': " TINY_LAYERS

/* The group's fixtures, which start and stop the daemon, and a test that cleans up after itself. */
int api_start(void **state);
int api_stop(void **state);
int api_clean_up(void **state);
#define api_test(function) cmocka_unit_test_teardown(function, api_clean_up)

sealnet_client *api_client(void);
const test_daemon *api_daemon(void);
/* Stops the daemon, or with `crash` kills it, and starts it again. */
void api_restart(bool crash);
/* Later calls carry this token; NULL is the admin's, to which each test returns. */
void api_use_token(const char *token);

const char *api_text(const char *json, ...) PRINTF(1);
/* The `input` field of seeded rows of `width` features; then the same with `labels`, which lie below 6. */
const char *api_inputs(int rows, int width, uint64_t seed);
const char *api_rows(int rows, int width, uint64_t seed);

sealnet_session *api_session(const char *json, ...) PRINTF(1);
/* TINY, under a policy in JSON. */
sealnet_session *api_tiny(const char *policy);

/* `route` is "POST /step", or "GET" for the session itself. With no session it is a whole path. */
sealnet_reply *api_send(sealnet_session *session, const char *route, const char *json, ...) PRINTF(3);
sealnet_reply *api_ok(sealnet_session *session, const char *route, const char *json, ...) PRINTF(3);
/* Also checks that the error has a text and a code, and names `field` unless that is NULL. */
void api_refused(sealnet_session *session, int status, const char *field, const char *route, const char *json,
                 ...) PRINTF(5);

/* Where a libsealnet call may put its reply. */
sealnet_reply **api_reply_slot(void);
/* The reply in the latest slot, after checking the call's status. */
sealnet_reply *api_reply_of(sealnet_status status);
/* `API_CALL(sealnet_step, session, request)` */
#define API_CALL(function, ...) api_reply_of(function(__VA_ARGS__, api_reply_slot()))

bool api_has(sealnet_reply *reply, const char *path);
const char *api_body(const sealnet_reply *reply);
#define assert_field(reply, path, json) api_check_field(__FILE__, __LINE__, reply, path, json)
void api_check_field(const char *file, int line, sealnet_reply *reply, const char *path, const char *json);

/* Every weight as text, which is exact. */
const char *api_weights(sealnet_session *session);
/* Loads the file that a reply holds. */
sealnet_status api_load(sealnet_session *session, const sealnet_reply *saved);
/* Saves `from`, and loads the file into `to`, which it returns. */
sealnet_session *api_copy(sealnet_session *to, sealnet_session *from);

#endif
