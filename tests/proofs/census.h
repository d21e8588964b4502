/* What the kernel tells of a daemon's processes. They cannot be traced, so only root gets their PSS; and
 * before Linux 6.2, their descriptors. Each is then 0. */
#ifndef TESTS_PROOFS_CENSUS_H
#define TESTS_PROOFS_CENSUS_H

#include <stddef.h>

#include "tests/support/daemon.h"

typedef enum { KEEPER, FRONT, WORKER, PROCESS_KINDS } process_kind;
extern const char *const process_names[PROCESS_KINDS];

enum { MOST_PROCESSES = 4096 };

/* Gives the living processes of that kind, and returns how many there are. */
size_t find_processes(pid_t out[MOST_PROCESSES], const test_daemon *daemon, process_kind kind);

/* Memory is in KiB. */
typedef struct {
    long own; /* anonymous and shared pages, and page tables: all but the code, which processes share */
    long rss, pss, peak_rss;
    long descriptors;
    double cpu_seconds;
} usage;

/* All zeros for a process that has ended. */
usage process_usage(pid_t pid);
/* The sum over all processes of that kind. */
usage total_usage(const test_daemon *daemon, process_kind kind);

#endif
