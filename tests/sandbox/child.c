#include "tests/sandbox/child.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server/common/landlock.h"
#include "server/common/sandbox.h"

void child_confine(confinement where)
{
    sn_error error = {0};
    sn_status status = SN_OK;

    if (where == AS_WORKER)
        status = sn_sandbox_worker(MODEL_LIMIT, false, &error);
    else if (where == AS_FRONT)
        status = sn_sandbox_front(false, &error);
    else if (where == LANDLOCK_ALONE)
        status = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 ? sn_landlock_enter(&error) : SN_INTERNAL;
    if (status != SN_OK) {
        fprintf(stderr, "%s\n", error.message);
        _exit(1);
    }
}

pid_t child_begin(confinement where, act attempt)
{
    pid_t child = fork();

    assert_true(child >= 0);
    if (child > 0)
        return child;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGSYS, SIG_DFL);
    signal(SIGSEGV, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    child_confine(where);
    _exit(attempt() ? WORKED : REFUSED);
}

outcome child_finish(pid_t child)
{
    int ending;

    assert_int_equal(waitpid(child, &ending, 0), child);
    if (WIFSIGNALED(ending) && WTERMSIG(ending) == SIGSYS)
        return KILLED;
    if (!WIFEXITED(ending) || (WEXITSTATUS(ending) != WORKED && WEXITSTATUS(ending) != REFUSED))
        check_fail("the child ended with the wait status %#x", ending);
    return WEXITSTATUS(ending);
}

outcome child_try(confinement where, act attempt)
{
    return child_finish(child_begin(where, attempt));
}
