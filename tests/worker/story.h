/* One session's life, a command at a time, for tests that interrupt it at each point. */
#ifndef TESTS_WORKER_STORY_H
#define TESTS_WORKER_STORY_H

#include "proto/sealed.h"
#include "server/worker/snapshot.h"
#include "tests/support/check.h"

#define assert_ok(call) assert_int_equal(call, SN_OK)

typedef struct {
    const char *json; /* with ' for " */
    sn_command command;
    sn_status status;
    bool needs_the_pass; /* of an earlier command, which no checkpoint holds */
} story_call;

extern const story_call story[];
extern const size_t story_length;
/* Before this call there are moments, gradients, a loss tally, a stash and statistics that have moved. */
extern const size_t story_fullest;

/* A group's fixtures. The system's randomness is made constant, so that replacing layers repeats too. */
int story_start(void **state);
int story_stop(void **state);

/* An empty session under `open` with a row limit. Every one counts in the same meter. */
sn_session *story_new_session(void);
uint64_t story_rows_counted(void);

sn_body story_request(const story_call *call);
/* Checks the status, and appends the reply to `transcript` unless that is NULL. */
void story_run(sn_session *session, const story_call *call, sn_buffer *transcript);
/* A new session that has run the calls before `end`. */
sn_session *story_until(size_t end);
/* Runs the calls from `first` on, and gives their replies and then the final checkpoint. */
sn_buffer story_finish(sn_session *session, size_t first);

/* The session as a plain, unsigned file. */
sn_buffer story_file(sn_session *session, sn_snapshot_kind kind);
/* A new session from such a checkpoint. */
sn_session *story_resume(const sn_buffer *file);
/* Frees `got`. */
void story_assert_same(sn_buffer got, const sn_buffer *wanted);

#endif
