#include "server/common/system.h"

#include <sched.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/fields.h"
#include "server/common/clock.h"
#include "server/common/log.h"

void sn_fd_close(int *fd)
{
    if (*fd > 0)
        close(*fd);
    *fd = 0;
}

int sn_fd_take(int *fd)
{
    int taken = *fd;

    *fd = 0;
    return taken;
}

sn_status sn_fd_write(int fd, sn_bytes bytes, sn_error *error)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t written = write(fd, bytes.data + done, bytes.size - done);
        if (written < 0 && errno != EINTR)
            return sn_fail_system(error, "write a file");
        done += written < 0 ? 0 : written;
    }
    return SN_OK;
}

static sn_status write_piece(void *fd, sn_bytes piece, sn_error *error)
{
    return sn_fd_write(*(int *)fd, piece, error);
}

sn_sink sn_fd_sink(int *fd)
{
    return (sn_sink){write_piece, fd};
}

int sn_poll_eagerly(struct pollfd *waits, nfds_t count, bool *was_short)
{
    const int64_t deadline = sn_clock_now() + SN_SECOND / 1000;
    int ready = 0;

    while (*was_short && (ready = poll(waits, count, 0)) == 0 && sn_clock_now() < deadline)
        sched_yield();
    if (ready == 0)
        ready = poll(waits, count, -1);
    *was_short = sn_clock_now() < deadline;
    return ready;
}

size_t sn_process_memory(pid_t pid, sn_memory_kind kind)
{
    char path[32], columns[160] = "", *rest = columns;
    size_t pages = 0;

    snprintf(path, sizeof path, "/proc/%d/statm", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    if (fgets(columns, sizeof columns, file))
        for (unsigned column = 0; column <= kind; column++)
            pages = strtoull(rest, &rest, 10);
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE);
}

bool sn_process_start(const char *name)
{
    sn_log_start(name);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sn_json_wipe_on_free();
    json_object_seed(0);
    /* Not dumpable also means not traceable by the same account. `exec` undoes it, so each program asks. */
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) != 0 || prctl(PR_SET_DUMPABLE, 0) != 0 ||
        sodium_init() < 0) {
        sn_log_error("cannot turn off core dumps, or cannot start libsodium");
        return false;
    }
    return true;
}

bool sn_child_start(const char *name)
{
    struct ucred keeper;
    socklen_t size = sizeof keeper;

    if (!sn_process_start(name))
        return false;
    /* Asking for the parent afterwards catches a keeper that died before the signal was set. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 ||
        getsockopt(SN_KEEPER_FD, SOL_SOCKET, SO_PEERCRED, &keeper, &size) != 0 || keeper.pid != getppid()) {
        sn_log_error("this program is part of sealnetd; run that instead");
        return false;
    }
    return true;
}
