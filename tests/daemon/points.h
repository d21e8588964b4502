/* The values of MIXED_MODEL that travel in a contribution, as one point. */
#ifndef TESTS_DAEMON_POINTS_H
#define TESTS_DAEMON_POINTS_H

#include "tests/daemon/rounds.h"

enum { TRAVELLING_TENSORS = 8, TRAVELLING_VALUES = 5 * 4 + 4 + 4 * 4 + 4 * 3 + 3 };

extern const char *const travelling[TRAVELLING_TENSORS];

typedef struct {
    double at[TRAVELLING_VALUES];
} point;

point point_of(const opened_file *file);
point point_at(const test_session *session);
void expect_point(const test_session *session, const point *wanted);
point blend(const point *a, const point *b, double share_of_a);

#endif
