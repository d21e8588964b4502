#include "server/common/sandbox.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "server/common/landlock.h"
#include "server/common/sanitizers.h"
#include "server/common/syscall_filter.h"
#include "server/common/system.h"

sn_status sn_sandbox_check(sn_error *error)
{
    bool has_filter = sn_filter_available(), has_landlock = sn_landlock_available();

    if (has_filter && has_landlock)
        return SN_OK;
    return sn_fail(error, SN_UNAVAILABLE, "no_sandbox", NULL, "the kernel does not offer %s%s%s",
                   has_filter ? "" : "seccomp filters (Linux 4.14)", has_filter || has_landlock ? "" : " or ",
                   has_landlock ? "" : "Landlock (Linux 5.13, and enabled at boot)");
}

static sn_status confine(sn_filter filter, bool weak, sn_error *error)
{
    sn_status status = weak ? SN_OK : sn_sandbox_check(error);

    tzset(); /* reads a file on first use, even for UTC */
    if (status == SN_OK && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        status = sn_fail_system(error, "give up new privileges");
    if (status == SN_OK && sn_landlock_available())
        status = sn_landlock_enter(error);
    if (status == SN_OK && sn_filter_available())
        status = sn_filter_enter(filter, error);
    return status;
}

/* Never raises a limit that the operator has set. */
static bool lower_limit(int resource, rlim_t most)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) != 0)
        return false;
    limit.rlim_cur = limit.rlim_max = most < limit.rlim_cur ? most : limit.rlim_cur;
    return setrlimit(resource, &limit) == 0;
}

static sn_status cap_memory(size_t model, sn_error *error)
{
    if (model > SIZE_MAX / 2 / SN_WORKER_MODEL_COPIES)
        return SN_OK; /* more than any machine can map */

    /* Without /proc, the program and its stacks come out of the allowance. A sanitizer maps terabytes. */
    size_t mappings =
        sn_process_memory(getpid(), SN_MEMORY_MAPPED) + SN_WORKER_MODEL_COPIES * model + SN_WORKER_ALLOWANCE;
    if ((!SN_SANITIZED && !lower_limit(RLIMIT_AS, mappings)) ||
        !lower_limit(RLIMIT_FSIZE, model + SN_WORKER_ALLOWANCE) ||
        !lower_limit(RLIMIT_NOFILE, SN_WORKER_FILES))
        return sn_fail_system(error, "cap the worker's memory");
    return SN_OK;
}

sn_status sn_sandbox_worker(size_t memory_limit, bool weak, sn_error *error)
{
    sn_status status = cap_memory(memory_limit, error);

    return status == SN_OK ? confine(SN_FILTER_WORKER, weak, error) : status;
}

sn_status sn_sandbox_front(bool weak, sn_error *error)
{
    return confine(SN_FILTER_FRONT, weak, error);
}
