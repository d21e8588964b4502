/* Jobs on small datasets that fit TINY_MODEL. A failure fails the running test. */
#ifndef TESTS_DAEMON_JOBS_H
#define TESTS_DAEMON_JOBS_H

#include "tests/daemon/operating.h"

enum { JOB_ROWS = 100 };

#define BUDGET_OF(epsilon) "{\"budget\": {\"epsilon\": " #epsilon ", \"delta\": 1e-5}}"
/* Members of a job's request. An endless job outlasts any test. */
#define SHORT_JOB "\"steps\": 5, \"batch\": 10"
#define ENDLESS_JOB "\"steps\": 1000000000, \"batch\": 10"
#define SHORT_DP_JOB SHORT_JOB ", \"dp\": {\"clip\": 1, \"noise\": 2}"
#define ENDLESS_DP_JOB "\"steps\": 100000000, \"batch\": 10, \"dp\": {\"clip\": 1, \"noise\": 4000}"

typedef struct {
    char id[64], path[96];
} test_item;

/* A dataset of JOB_ROWS rows, not yet closed. */
test_item job_data(const test_daemon *daemon, const char *token, const char *json);
/* What the admin sees as the dataset's `spent`. */
double job_data_spent(const test_daemon *daemon, const test_item *data);
const char *job_request(const test_item *data, const char *members);

/* A session whose `token` is its API key, as the calls below need. */
test_session job_session_as(const test_daemon *daemon, const char *key_token, const char *json);
test_session job_session(const test_daemon *daemon, const char *json);

test_item job_start(const test_session *session, const test_item *data, const char *members);
/* Checks the status and the code. */
const http_reply *job_refused(const test_session *session, const test_item *data, const char *members,
                              int status, const char *code);
const http_reply *job_show(const test_session *session, const test_item *job);
/* Waits until the job has ended, and checks how. */
const http_reply *job_await(const test_session *session, const test_item *job, const char *state);
/* Waits until it has done more steps than `step`, and gives how many. */
int64_t job_await_step(const test_session *session, const test_item *job, int64_t step);
const http_reply *job_run(const test_session *session, const test_item *data, const char *members);
const http_reply *job_cancel(const test_session *session, const test_item *job);

double job_number(const json_t *object, const char *name);

#endif
