/* A real sealnetd for tests: the one in the test program's own build folder, on a free loopback port, with a
 * temporary state folder. Each function fails the running cmocka test if it cannot do its job. */
#ifndef SN_TESTS_SUPPORT_DAEMON_H
#define SN_TESTS_SUPPORT_DAEMON_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

enum { TEST_DAEMON_MAX_FLAGS = 16 };

typedef struct {
    pid_t pid;        /* the keeper, or 0 while stopped */
    char url[128];    /* changes with each restart */
    char token[256];  /* the admin token */
    char folder[128]; /* scratch space for the test, removed with the daemon */
    char state_dir[160];
    char log_path[160]; /* the standard output and error of every run */
    char *flags[TEST_DAEMON_MAX_FLAGS + 1];
    char program[PATH_MAX];
    void (*before_exec)(void); /* or NULL; runs in the process that becomes the keeper */
} test_daemon;

/* Returns once it listens. `flags` is NULL, or further arguments ended by NULL, which are copied. */
test_daemon *test_daemon_start(const char *const *flags);
/* The same in two steps, between which a test may change `program` or `before_exec`. Launching gives false if
 * the daemon exits instead of listening. */
test_daemon *test_daemon_new(const char *const *flags);
bool test_daemon_launch(test_daemon *daemon);
/* SIGTERM. Fails unless it exits with 0, its children follow, and no sanitizer has reported. */
void test_daemon_stop(test_daemon *daemon);
/* SIGKILL to all of its processes, as a power cut would end them. */
void test_daemon_crash(test_daemon *daemon);
/* Starts it again on the same state folder and flags, first stopping it if it runs. */
void test_daemon_restart(test_daemon *daemon);
/* Stops it if it runs, with the same checks, and removes its folder. Accepts NULL. */
void test_daemon_free(test_daemon *daemon);
/* All that it has printed, for the caller to free. */
char *test_daemon_log(const test_daemon *daemon);
/* Finds up to `room` of the keeper's children whose name holds `name`, and returns how many. */
size_t test_daemon_children(pid_t *out, size_t room, const test_daemon *daemon, const char *name);

/* cmocka fixtures, for a test or a group: *state is the test_daemon. cmocka leaves a failed group teardown
 * out of its exit status, so the program is made to exit with 1 if any of the checks above has failed. */
int test_daemon_setup(void **state);
int test_daemon_teardown(void **state);

/* The path of a product, such as "sealnet", in the test program's build folder. */
void test_build_path(char path[PATH_MAX], const char *name);

#endif
