#include "server/keeper/child.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server/common/log.h"
#include "server/common/system.h"

enum { GRACE_MS = 2000 };

/* A child gets no other variable: the operator's may hold secrets. */
static const char *const inherited[] = {
    "LD_LIBRARY_PATH=", "ASAN_OPTIONS=", "LSAN_OPTIONS=", "TSAN_OPTIONS=", "UBSAN_OPTIONS="};
enum { INHERITED_COUNT = sizeof inherited / sizeof *inherited };

sn_status sn_program_find(sn_program *out, const char *name, sn_error *error)
{
    static const char *const folders[] = {"libexec", "../libexec/sealnet"};
    char home[PATH_MAX] = "";

    if (readlink("/proc/self/exe", home, sizeof home - 1) < 0)
        return sn_fail_system(error, "read /proc/self/exe");
    char *slash = strrchr(home, '/');
    if (slash)
        *slash = '\0';
    out->name = name;
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        int length = snprintf(out->path, sizeof out->path, "%s/%s/%s", home, folders[i], name);
        if (length < (int)sizeof out->path && access(out->path, X_OK) == 0)
            return SN_OK;
    }
    return sn_fail(error, SN_INTERNAL, "missing_program", NULL, "%s is in neither %s/%s nor %s/%s", name,
                   home, folders[0], home, folders[1]);
}

/* Returns an errno value. The child keeps the keeper's blocked signals, so that a Ctrl-C, which reaches the
 * whole group, leaves the keeper to stop things in order. */
static int spawn(pid_t *pid, const sn_program *program, int channel_fd)
{
    char *arguments[] = {(char *)program->name, NULL};
    char *variables[INHERITED_COUNT + 1] = {0};
    size_t count = 0;
    posix_spawn_file_actions_t actions;

    for (char **variable = environ; *variable; variable++)
        for (size_t i = 0; i < INHERITED_COUNT && count < INHERITED_COUNT; i++)
            if (sn_bytes_start_with(sn_text_bytes(*variable), inherited[i]))
                variables[count++] = *variable;

    int result = posix_spawn_file_actions_init(&actions);
    if (result != 0)
        return result;
    if ((result = posix_spawn_file_actions_adddup2(&actions, channel_fd, SN_KEEPER_FD)) == 0 &&
        (result = posix_spawn_file_actions_addclosefrom_np(&actions, SN_KEEPER_FD + 1)) == 0)
        result = posix_spawn(pid, program->path, &actions, NULL, arguments, variables);
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

sn_status sn_child_spawn(sn_child *out, const sn_program *program, sn_error *error)
{
    int peer;

    *out = (sn_child){.program = program};
    sn_status status = sn_channel_pair(&out->channel, &peer, error);
    if (status != SN_OK)
        return status;
    int result = spawn(&out->pid, program, peer);
    sn_fd_close(&peer);
    if (result == 0)
        return SN_OK;
    out->pid = 0;
    sn_channel_close(&out->channel);
    return sn_fail(error, SN_UNAVAILABLE, "system_error", NULL, "cannot start %s: %s", program->name,
                   strerror(result));
}

bool sn_child_has_ended(const sn_child *child)
{
    siginfo_t info = {0};

    return waitid(P_PID, child->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0;
}

void sn_child_dismiss(const sn_child *child)
{
    shutdown(child->channel.fd, SHUT_WR);
}

void sn_child_stop(sn_child *child)
{
    int ending = 0;

    if (!child->pid)
        return;
    sn_child_dismiss(child);
    /* Its end of the channel closes as it exits. */
    poll(&(struct pollfd){.fd = child->channel.fd}, 1, GRACE_MS);
    kill(child->pid, SIGKILL);
    waitpid(child->pid, &ending, 0);
    if (WIFSIGNALED(ending))
        sn_log_error("%s %d ended by signal %d", child->program->name, child->pid, WTERMSIG(ending));
    else if (WEXITSTATUS(ending) != 0)
        sn_log_error("%s %d exited with %d", child->program->name, child->pid, WEXITSTATUS(ending));
    sn_channel_close(&child->channel);
    child->pid = 0;
}
