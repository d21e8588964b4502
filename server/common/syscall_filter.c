#include "server/common/syscall_filter.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "server/common/sanitizers.h"
#include "server/common/system.h"

/* A filter under construction. It keeps its first failure. libseccomp skips a call that this architecture
 * lacks, such as `poll` on aarch64. */
typedef struct {
    scmp_filter_ctx context;
    int result;
} rules;

#define COUNT_OF(type, ...) (sizeof((type[]){__VA_ARGS__}) / sizeof(type))
#define ANSWER(self, action, ...) add_calls(self, action, (int[]){__VA_ARGS__}, COUNT_OF(int, __VA_ARGS__))
#define ALLOW(self, ...) ANSWER(self, SCMP_ACT_ALLOW, __VA_ARGS__)
/* Allows the call when all the conditions hold. */
#define ALLOW_IF(self, call, ...)                                                                            \
    add(self, SCMP_ACT_ALLOW, SCMP_SYS(call), (struct scmp_arg_cmp[]){__VA_ARGS__},                          \
        COUNT_OF(struct scmp_arg_cmp, __VA_ARGS__))
#define BITS(argument, mask, value) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, value)
#define IS(argument, value) BITS(argument, UINT32_MAX, value) /* for an int, whose upper half is noise */
#define LACKS(argument, flags) BITS(argument, flags, 0)

static void add(rules *self, uint32_t action, int call, const struct scmp_arg_cmp *conditions, size_t count)
{
    if (self->result == 0)
        self->result = seccomp_rule_add_array(self->context, action, call, count, conditions);
}

static void add_calls(rules *self, uint32_t action, const int *calls, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add(self, action, calls[i], NULL, 0);
}

static void allow_memory(rules *self)
{
    ALLOW(self, SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(mlock), SCMP_SYS(munlock));
    /* Shared anonymous memory would outlive its mapping, and so escape the cap on the address space. */
    ALLOW_IF(self, mmap, LACKS(2, PROT_EXEC), LACKS(3, MAP_SHARED));
    ALLOW_IF(self, mmap, LACKS(2, PROT_EXEC), BITS(3, MAP_SHARED | MAP_ANONYMOUS, MAP_SHARED));
    ALLOW_IF(self, mprotect, LACKS(2, PROT_EXEC));
    ALLOW_IF(self, madvise, LACKS(2, 0xffffffe0)); /* advice from 32 up harms pages or other processes */
    ALLOW_IF(self, fcntl, IS(1, F_GET_SEALS));
    ALLOW_IF(self, fcntl, IS(1, F_ADD_SEALS));
}

static void allow_running(rules *self)
{
    ALLOW(self, SCMP_SYS(futex), SCMP_SYS(sched_yield), SCMP_SYS(sched_getaffinity), SCMP_SYS(getcpu),
          SCMP_SYS(set_robust_list), SCMP_SYS(rseq), SCMP_SYS(exit), SCMP_SYS(exit_group));
    ALLOW(self, SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday), SCMP_SYS(time), SCMP_SYS(nanosleep),
          SCMP_SYS(clock_nanosleep), SCMP_SYS(getrandom), SCMP_SYS(getpid), SCMP_SYS(gettid),
          SCMP_SYS(sysinfo));
    ALLOW(self, SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn),
          SCMP_SYS(restart_syscall));
    ALLOW_IF(self, sched_setaffinity, IS(0, 0)); /* of the calling thread alone */
    ALLOW_IF(self, tgkill, IS(0, getpid()));     /* abort() */
}

static void allow_messages(rules *self)
{
    ALLOW(self, SCMP_SYS(recvmsg), SCMP_SYS(write), SCMP_SYS(writev), SCMP_SYS(fstat), SCMP_SYS(poll),
          SCMP_SYS(ppoll), SCMP_SYS(shutdown), SCMP_SYS(pipe2), SCMP_SYS(pread64), SCMP_SYS(close));
    ALLOW_IF(self, sendmsg, LACKS(2, MSG_FASTOPEN)); /* which is `connect` by another name */
}

/* Libraries look for optional files and features, and go on without them. */
static void refuse_probes(rules *self)
{
    if (!SN_SANITIZED)
        ANSWER(self, SCMP_ACT_ERRNO(EACCES), SCMP_SYS(open), SCMP_SYS(openat), SCMP_SYS(stat),
               SCMP_SYS(newfstatat), SCMP_SYS(readlink), SCMP_SYS(readlinkat));
    ANSWER(self, SCMP_ACT_ERRNO(EACCES), SCMP_SYS(access), SCMP_SYS(faccessat), SCMP_SYS(statx));
    ANSWER(self, SCMP_ACT_ERRNO(ENOTTY), SCMP_SYS(ioctl));
    ANSWER(self, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3)); /* its flags are out of a filter's sight */
}

static void allow_serving(rules *self)
{
    const unsigned namespaces = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER |
                                CLONE_NEWPID | CLONE_NEWNET;
    const unsigned socket_type = 0xf;

    ALLOW_IF(self, clone, BITS(0, CLONE_THREAD | namespaces, CLONE_THREAD));
    ALLOW(self, SCMP_SYS(accept), SCMP_SYS(accept4), SCMP_SYS(getsockname), SCMP_SYS(getpeername),
          SCMP_SYS(getsockopt), SCMP_SYS(setsockopt), SCMP_SYS(recvfrom), SCMP_SYS(read), SCMP_SYS(lseek),
          SCMP_SYS(ftruncate), SCMP_SYS(fallocate), SCMP_SYS(getrusage));
    ALLOW(self, SCMP_SYS(epoll_create1), SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_wait), SCMP_SYS(epoll_pwait),
          SCMP_SYS(eventfd2), SCMP_SYS(timerfd_create), SCMP_SYS(timerfd_settime));
    ALLOW(self, SCMP_SYS(memfd_create), SCMP_SYS(splice), SCMP_SYS(sendfile));
    ALLOW_IF(self, sendto, LACKS(3, MSG_FASTOPEN));
    /* A pair of datagram sockets could send to any address. */
    ALLOW_IF(self, socketpair, IS(0, AF_UNIX), BITS(1, socket_type, SOCK_SEQPACKET));
    ALLOW_IF(self, fcntl, IS(1, F_GETFD));
    ALLOW_IF(self, fcntl, IS(1, F_SETFD));
    ALLOW_IF(self, fcntl, IS(1, F_GETFL));
    ALLOW_IF(self, fcntl, IS(1, F_SETPIPE_SZ));
    ALLOW_IF(self, fcntl, IS(1, F_SETFL), LACKS(2, O_ASYNC));
    ALLOW_IF(self, prctl, IS(0, PR_SET_NAME));
}

/* Landlock holds a sanitizer's reading to /proc. To look for leaks it stops the process from a tracer of its
 * own. */
static void allow_sanitizers(rules *self)
{
    ALLOW(self, SCMP_SYS(open), SCMP_SYS(openat), SCMP_SYS(stat), SCMP_SYS(newfstatat), SCMP_SYS(readlink),
          SCMP_SYS(readlinkat), SCMP_SYS(read), SCMP_SYS(lseek), SCMP_SYS(getdents), SCMP_SYS(getdents64),
          SCMP_SYS(sigaltstack), SCMP_SYS(getrlimit), SCMP_SYS(getppid), SCMP_SYS(pipe), SCMP_SYS(prctl),
          SCMP_SYS(getuid));
    ALLOW_IF(self, prlimit64, IS(0, 0), SCMP_A2(SCMP_CMP_EQ, 0, 0));
    ALLOW_IF(self, fcntl, IS(1, F_SETFD));
    if (SN_CHECKS_LEAKS) {
        ALLOW(self, SCMP_SYS(ptrace), SCMP_SYS(wait4));
        ALLOW_IF(self, clone, IS(0, CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_UNTRACED));
    }
}

bool sn_filter_available(void)
{
    uint32_t action = SECCOMP_RET_KILL_PROCESS;

    return syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action) == 0;
}

sn_status sn_filter_enter(sn_filter filter, sn_error *error)
{
    rules self = {.context = seccomp_init(SCMP_ACT_KILL_PROCESS)};

    if (!self.context)
        return sn_fail_memory(error);
    self.result = seccomp_attr_set(self.context, SCMP_FLTATR_CTL_TSYNC, 1);
    if (self.result == 0)
        self.result = seccomp_attr_set(self.context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    allow_memory(&self);
    allow_running(&self);
    allow_messages(&self);
    refuse_probes(&self);
    if (filter == SN_FILTER_FRONT)
        allow_serving(&self);
    else /* no limit counts what such a file holds; sn_send then uses a pipe */
        ANSWER(&self, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(memfd_create));
    if (SN_SANITIZED)
        allow_sanitizers(&self);
    if (self.result == 0)
        self.result = seccomp_load(self.context);
    seccomp_release(self.context);
    errno = -self.result;
    return self.result == 0 ? SN_OK : sn_fail_system(error, "enter the seccomp filter");
}
