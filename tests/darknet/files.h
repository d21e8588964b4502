/* Cfgs and .weights files for tests. A cfg is written on one line, with | for each line's end. */
#ifndef TESTS_DARKNET_FILES_H
#define TESTS_DARKNET_FILES_H

#include "tests/api/calls.h"

#define NET "[net]|channels=2|height=4|width=4|"

/* The `cfg` field. */
const char *cfg_field(const char *cfg);
/* An `open` session. `more` is further fields, each after a comma. */
sealnet_session *cfg_session(const char *cfg, const char *more);
/* Checks a reply's status, and that its error holds `words`. */
void expect_error(sealnet_reply *reply, int status, const char *words);

typedef struct {
    uint8_t bytes[4096];
    size_t size;
} weights_file;

/* Its floats are step, 2 x step, and so on. */
weights_file counting_file(int32_t major, int32_t minor, size_t header, size_t floats, float step);
/* Gives the reply, even to a refusal. */
sealnet_reply *weights_send(sealnet_session *session, const weights_file *file);
sealnet_reply *weights_fetch(sealnet_session *session, const char *accept);

#endif
