/* What an operator does with a daemon: keys and tokens, its files, its processes. A failure fails the running
 * test. */
#ifndef TESTS_DAEMON_OPERATING_H
#define TESTS_DAEMON_OPERATING_H

#include <stdio.h>

#include "proto/age.h"
#include "tests/daemon/http.h"

#define TINY_MODEL                                                                                           \
    "\"network\": {\"input\": [2], \"batch\": 64, \"seed\": 1},"                                             \
    " \"layers\": [{\"type\": \"dense\", \"outputs\": 3}, {\"type\": \"softmax\"}]"
#define OPEN_SESSION "{\"policy\": \"open\", " TINY_MODEL "}"
#define LARGE_SESSION /* 1 MB of weights */                                                                  \
    "{\"policy\": \"open\", \"network\": {\"input\": [2], \"batch\": 1}, \"layers\": [{\"type\": \"dense\"," \
    " \"outputs\": 500}, {\"type\": \"dense\", \"outputs\": 500}, {\"type\": \"softmax\"}]}"
#define ONE_INPUT "{\"input\": [[1, 2]]}"

/* A test with a daemon of its own, which takes these flags. */
#define DAEMON_TEST(test, ...)                                                                               \
    cmocka_unit_test_prestate_setup_teardown(test, flagged_daemon_setup, test_daemon_teardown,               \
                                             ((const char *[]){__VA_ARGS__, NULL}))
int flagged_daemon_setup(void **state);

/* Valid for the next 15 calls. */
const char *textf(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Call it in a loop, counting from 0, while waiting for something. It fails the test after about 20 s. */
void keep_waiting(int round);

/* ---- Calls ---- */

const http_reply *call_as(const test_daemon *daemon, const char *token, int status, const char *method,
                          const char *path, const char *json);
const http_reply *admin_get(const test_daemon *daemon, const char *path);
const http_reply *session_as(const test_session *session, const char *token, int status, const char *method,
                             const char *route, const char *json);
/* Sends a call with the admin token, and leaves its reply to be read. */
int session_begin(const test_session *session, const char *method, const char *route, const char *json);
/* Reads a reply of any status, and closes the connection. */
const http_reply *reply_of(int fd);
bool reply_holds(const http_reply *reply, const char *text);
/* A copy of the body, for the caller to free. */
sn_buffer reply_copy(const http_reply *reply);
/* The item with this id in one of the reply's lists, or NULL. */
const json_t *reply_item(const http_reply *reply, const char *list, const char *id);
size_t reply_count(const http_reply *reply, const char *list);
const char *member_text(const json_t *object, const char *name);
int64_t member_integer(const json_t *object, const char *name);

typedef struct {
    char id[64], token[128];
} test_credential;

test_credential key_create(const test_daemon *daemon, const char *json);
test_credential token_create(const test_session *session, const char *key_token, const char *scope);
test_session session_create_as(const test_daemon *daemon, const char *key_token, const char *json);
const char *session_id(const test_session *session);
/* An integer of the session's description, such as "step". */
int64_t session_figure(const test_session *session, const char *name);
/* Trains on one row, and returns the step count. */
int64_t session_step(const test_session *session);
bool session_is_live(const test_session *session);
/* Makes the two calls that must agree, and compares their bodies. */
void expect_same_reply(const test_session *one, const test_session *other, const char *method,
                       const char *route, const char *json);
/* Generates an identity, and gives its recipient as a text of textf. */
const char *owner_create(sn_age_identity *out);

/* ---- Files and processes ---- */

const char *checkpoint_path(const test_session *session);
/* For the caller to free. */
sn_buffer file_read(const char *path);
void file_write(const char *path, sn_bytes bytes);
/* Whether any file of the state folder, or the daemon's log, holds these bytes. */
bool daemon_files_hold(const test_daemon *daemon, sn_bytes bytes);
/* Runs SQL on the store of a stopped daemon. */
void store_edit(const test_daemon *daemon, const char *sql);

/* A shell command in which $D is sealnetd, $S the state folder and $T the scratch folder. */
FILE *shell_begin(const test_daemon *daemon, const char *command);
/* Checks its exit status, and that its output holds `wanted`. */
void shell_finish(FILE *shell, int status, const char *wanted);
void shell_expect(const test_daemon *daemon, const char *command, int status, const char *wanted);

/* Kills the daemon's one child of this name, and returns once it has been reaped. */
void kill_only_child(const test_daemon *daemon, const char *name);
void crash_and_restart(test_daemon *daemon);

#endif
