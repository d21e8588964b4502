/* A federation of real daemons, with further sites whose keys the test holds. A failure fails the running
 * test.
 */
#ifndef TESTS_DAEMON_ROUNDS_H
#define TESTS_DAEMON_ROUNDS_H

#include "proto/sealed.h"
#include "tests/daemon/operating.h"

enum { SITE_DAEMONS = 2, FORGED_SITES = 20 };

/* Tensors that train, statistics that move, and tensors that do neither. Rows of TINY_MODEL fit it. */
#define MIXED_MODEL                                                                                          \
    "\"network\": {\"input\": [2], \"mean\": [0.1, 1], \"batch\": 64, \"seed\": 1, \"optimizer\": {\"lr\": " \
    "0.1}},"                                                                                                 \
    " \"layers\": [{\"type\": \"dense\", \"outputs\": 5, \"frozen\": true}, {\"type\": \"batchnorm\", "      \
    "\"frozen\": true},"                                                                                     \
    " {\"type\": \"dense\", \"outputs\": 4}, {\"type\": \"batchnorm\"}, {\"type\": \"dense\", \"outputs\": " \
    "3}, {\"type\": \"softmax\"}]"

#define OPEN "\"profile\": \"open\""

typedef struct {
    test_daemon *hub, *sites[SITE_DAEMONS];
    sn_age_identity owner;               /* a recipient of every model */
    sn_signing_key forged[FORGED_SITES]; /* listed as sites, after the daemons */
} test_federation;

/* Valid between these two, a group's fixtures. */
extern test_federation federation;
int federation_start(void **state);
int federation_stop(void **state);
/* A test during which the hub is a fresh daemon, which is also its state. */
#define WITH_OWN_HUB(test) cmocka_unit_test_setup_teardown(test, own_hub_start, own_hub_stop)
int own_hub_start(void **state);
int own_hub_stop(void **state);

/* The first identity in a daemon's state folder. */
sn_age_identity daemon_identity(const test_daemon *daemon);

/* A session of this federation. `policy` and `terms` are further members of its policy and its `federation`,
 * whose `min_sites` is otherwise 2; `model` is the rest of the request. */
test_session federated_session(const test_daemon *daemon, const char *policy, const char *terms,
                               const char *model);
/* A new session with no policy of its own, which has loaded the other's model. */
test_session session_copy(const test_daemon *daemon, const test_session *from);
/* Random rows for TINY_MODEL, as members of a request. */
const char *random_rows(int rows, uint64_t seed);
void site_step(const test_session *site, int rows, uint64_t seed);
/* For the caller to free. */
sn_buffer site_contribution(const test_session *site);
/* The contribution of a site daemon that has taken one step from the hub's model. */
sn_buffer site_round(int site, const test_session *hub, int rows);

const http_reply *hub_send(const test_session *hub, int status, sn_bytes contribution);
/* These two free the contribution. The first gives the round's sites so far. The second checks that neither
 * the session's description nor its checkpoint has changed. */
int64_t hub_take(const test_session *hub, sn_buffer contribution);
void hub_refuses(const test_session *hub, int status, const char *code, sn_buffer contribution);
/* Gives the round. */
int64_t hub_average(const test_session *hub);
void expect_refusal(const test_session *session, int status, const char *code, const char *method,
                    const char *route);
void expect_round(const test_session *session, int64_t round, int64_t rows, int64_t sites);
sn_buffer buffer_copy(const sn_buffer *buffer);

/* The inside of a sealed file, which may be edited. */
typedef struct {
    sn_buffer plain;
    sn_sealed content;
} opened_file;

opened_file open_model(const test_session *session);
opened_file open_checkpoint(const test_session *session);
/* With the hub daemon's own key. */
opened_file open_contribution(const sn_buffer *contribution);
/* The same for what site_round gives. */
opened_file opened_round(int site, const test_session *hub, int rows);
void opened_free(opened_file *file);
sn_tensor *opened_tensor(const opened_file *file, const char *name);
void tensor_set(const sn_tensor *tensor, size_t index, float value);
/* Overwrites members of the manifest, and of the objects in it. */
void opened_amend(opened_file *file, const char *members);
/* Encrypts it to the hub, signed anew or, with a NULL key, under the signature that it has, if any. */
sn_buffer opened_seal(const opened_file *file, const sn_signing_key *key);

#endif
