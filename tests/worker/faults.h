/* Makes one allocation fail, the project's or jansson's. Needs the link flags of mk/worker_tests.mk. */
#ifndef TESTS_WORKER_FAULTS_H
#define TESTS_WORKER_FAULTS_H

#include <stdbool.h>

/* Call it before jansson's first allocation. */
void faults_start(void);
/* Fails the allocation that comes after `spared` more. */
void faults_arm(long spared);
/* Whether it came. */
bool faults_disarm(void);
/* Blocks allocated and not yet freed. */
long faults_live_blocks(void);

#endif
