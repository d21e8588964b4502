#include "tests/support/daemon.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { POLL_MICROSECONDS = 2000, PATIENCE_POLLS = 15000 }; /* 30 s: a sanitized build on a busy machine */

static bool any_daemon_failed;

__attribute__((destructor)) static void exit_with_failure_if_a_daemon_failed(void)
{
    if (any_daemon_failed) {
        fflush(NULL);
        _exit(1);
    }
}

void test_build_path(char path[PATH_MAX], const char *name)
{
    char program[PATH_MAX] = "";
    assert_true(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    char *tests = NULL;
    for (char *at = program; (at = strstr(at, "/tests/")); at++)
        tests = at;
    assert_non_null(tests);
    assert_true(snprintf(path, PATH_MAX, "%.*s/%s", (int)(tests - program), program, name) < PATH_MAX);
}

char *test_daemon_log(const test_daemon *daemon)
{
    char *text = NULL;
    size_t size = 0;
    FILE *copy = open_memstream(&text, &size);
    FILE *log = fopen(daemon->log_path, "re");
    assert_non_null(copy);
    for (int c; log && (c = getc(log)) != EOF;)
        putc(c ? c : ' ', copy);
    if (log)
        fclose(log);
    fclose(copy);
    return text;
}

/* Prints the log if there is a problem or a sanitizer has written to it. Returns whichever went wrong. */
static const char *review(const test_daemon *daemon, const char *problem)
{
    char *log = test_daemon_log(daemon);
    if (strstr(log, "Sanitizer") || strstr(log, "runtime error:"))
        problem = "has a sanitizer's report in its log";
    if (problem) {
        any_daemon_failed = true;
        fprintf(stderr, "---- sealnetd's log ----\n%s---- end of log ----\n", log);
    }
    free(log);
    return problem;
}

static void fail_on(const char *problem)
{
    if (problem)
        fail_msg("sealnetd %s", problem);
}

static bool read_state_line(char *line, size_t size, const test_daemon *daemon, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", daemon->state_dir, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool found = fgets(line, (int)size, file) != NULL;
    fclose(file);
    if (found)
        line[strcspn(line, "\r\n")] = '\0';
    return found;
}

/* The daemon leads its own process group, and this process adopts its orphans, so all of them can be awaited.
 */
static bool await_group(test_daemon *daemon, int *keeper_status)
{
    for (int polls = 0; polls < PATIENCE_POLLS; polls++) {
        int status;
        pid_t ended = waitpid(-daemon->pid, &status, WNOHANG);
        if (ended < 0) {
            daemon->pid = 0;
            return true;
        }
        if (ended == daemon->pid)
            *keeper_status = status;
        if (ended == 0)
            usleep(POLL_MICROSECONDS);
    }
    return false;
}

static void kill_group(test_daemon *daemon)
{
    int status;
    if (daemon->pid <= 0)
        return;
    kill(-daemon->pid, SIGKILL);
    await_group(daemon, &status);
    daemon->pid = 0;
}

/* Returns what went wrong, or NULL. */
static const char *terminate(test_daemon *daemon)
{
    int status = -1;
    if (daemon->pid <= 0)
        return NULL;
    kill(daemon->pid, SIGTERM);
    if (!await_group(daemon, &status)) {
        kill_group(daemon);
        return "or one of its children outlived SIGTERM";
    }
    return status == 0 ? NULL : "did not exit with 0";
}

static _Noreturn void become_daemon(const test_daemon *daemon)
{
    const char *program = daemon->program;
    const char *argv[6 + TEST_DAEMON_MAX_FLAGS] = {program, "--state-dir", daemon->state_dir, "--listen",
                                                   "127.0.0.1:0"};
    for (size_t i = 0; daemon->flags[i]; i++)
        argv[5 + i] = daemon->flags[i];
    int log = open(daemon->log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    setpgid(0, 0);
    if (daemon->before_exec)
        daemon->before_exec();
    prctl(PR_SET_PDEATHSIG, SIGTERM); /* a test that dies leaves nothing running */
    if (log >= 0 && dup2(log, STDOUT_FILENO) >= 0 && dup2(log, STDERR_FILENO) >= 0)
        execv(program, (char *const *)argv);
    perror(program);
    _exit(127);
}

static bool await_listening(test_daemon *daemon)
{
    for (int polls = 0; polls < PATIENCE_POLLS; polls++) {
        if (read_state_line(daemon->url, sizeof daemon->url, daemon, "endpoint"))
            return read_state_line(daemon->token, sizeof daemon->token, daemon, "admin.token");
        if (waitpid(daemon->pid, NULL, WNOHANG) != 0)
            return false;
        usleep(POLL_MICROSECONDS);
    }
    return false;
}

bool test_daemon_launch(test_daemon *daemon)
{
    char stale_endpoint[PATH_MAX];
    snprintf(stale_endpoint, sizeof stale_endpoint, "%s/endpoint", daemon->state_dir);
    unlink(stale_endpoint);

    assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0)
        become_daemon(daemon);
    setpgid(pid, pid);
    daemon->pid = pid;
    if (await_listening(daemon))
        return true;
    kill_group(daemon);
    return false;
}

void test_daemon_restart(test_daemon *daemon)
{
    test_daemon_stop(daemon);
    if (!test_daemon_launch(daemon))
        fail_on(review(daemon, "did not start"));
}

test_daemon *test_daemon_new(const char *const *flags)
{
    test_daemon *daemon = calloc(1, sizeof *daemon);
    if (!daemon)
        abort();
    for (size_t i = 0; flags && flags[i]; i++) {
        assert_true(i < TEST_DAEMON_MAX_FLAGS);
        daemon->flags[i] = strdup(flags[i]);
    }
    const char *temporary = getenv("TMPDIR");
    snprintf(daemon->folder, sizeof daemon->folder, "%s/sealnet-test-XXXXXX", temporary ? temporary : "/tmp");
    assert_non_null(mkdtemp(daemon->folder));
    snprintf(daemon->state_dir, sizeof daemon->state_dir, "%s/state", daemon->folder);
    snprintf(daemon->log_path, sizeof daemon->log_path, "%s/daemon.log", daemon->folder);
    test_build_path(daemon->program, "sealnetd");
    return daemon;
}

test_daemon *test_daemon_start(const char *const *flags)
{
    test_daemon *daemon = test_daemon_new(flags);
    test_daemon_restart(daemon);
    return daemon;
}

size_t test_daemon_children(pid_t *out, size_t room, const test_daemon *daemon, const char *name)
{
    glob_t files;
    size_t count = 0;

    assert_int_equal(glob("/proc/[0-9]*/stat", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc && count < room; i++) {
        FILE *file = fopen(files.gl_pathv[i], "re");
        char line[256];
        /* "pid (name) state parent ..." */
        const char *end = file && fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
        if (end && strstr(line, name) && strtol(end + strlen(") S "), NULL, 10) == daemon->pid)
            out[count++] = (pid_t)strtol(line, NULL, 10);
        if (file)
            fclose(file);
    }
    globfree(&files);
    return count;
}

void test_daemon_stop(test_daemon *daemon)
{
    fail_on(review(daemon, terminate(daemon)));
}

void test_daemon_crash(test_daemon *daemon)
{
    kill_group(daemon);
    fail_on(review(daemon, NULL));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void test_daemon_free(test_daemon *daemon)
{
    if (!daemon)
        return;
    const char *problem = review(daemon, terminate(daemon));
    nftw(daemon->folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    for (size_t i = 0; daemon->flags[i]; i++)
        free(daemon->flags[i]);
    free(daemon);
    fail_on(problem);
}

int test_daemon_setup(void **state)
{
    *state = test_daemon_start(NULL);
    return 0;
}

int test_daemon_teardown(void **state)
{
    test_daemon *daemon = *state;
    *state = NULL;
    test_daemon_free(daemon);
    return 0;
}
