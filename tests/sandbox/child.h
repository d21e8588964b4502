/* Tries one act in a child process that has entered a real sandbox. */
#ifndef TESTS_SANDBOX_CHILD_H
#define TESTS_SANDBOX_CHILD_H

#include <sys/types.h>

#include "tests/support/check.h"

enum { MODEL_LIMIT = 64 << 20 };

typedef enum { UNCONFINED, AS_WORKER, AS_FRONT, LANDLOCK_ALONE } confinement;
/* KILLED is by SIGSYS. Any other end fails the test. */
typedef enum { WORKED = 10, REFUSED, KILLED } outcome;

/* An act returns whether it worked. */
typedef bool (*act)(void);

pid_t child_begin(confinement where, act attempt);
outcome child_finish(pid_t child);
outcome child_try(confinement where, act attempt);
/* For an act that must do something first. Ends the child if it fails. */
void child_confine(confinement where);

#endif
