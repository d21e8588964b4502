/* Assertions on statuses and errors, and the damage that parsers' tests do to good input. */
#ifndef TESTS_PROTO_EXPECT_H
#define TESTS_PROTO_EXPECT_H

#include "proto/buffer.h"
#include "tests/support/check.h"

/* Where the calls under test report. */
extern sn_error last_error;

#define expect_ok(call) expect_at(__FILE__, __LINE__, call, NULL, NULL)
/* `text` must stand somewhere in the message. */
#define expect_error(call, code, text) expect_at(__FILE__, __LINE__, call, code, text)
void expect_at(const char *file, int line, sn_status status, const char *code, const char *text);

void expect_bytes(sn_bytes got, sn_bytes want);
void expect_same_tensors(const sn_body *got, const sn_body *want);

/* A copy with a few bytes changed and perhaps its end cut off, in memory of just its size, for `free`. */
sn_bytes mutate(test_rng *rng, sn_bytes original);
sn_buffer read_whole_file(const char *path);

#endif
