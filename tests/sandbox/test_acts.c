/* Each forbidden act, tried from inside. The same act must work outside, or its failure would prove nothing.
 * Every target is the test's own: a scratch folder, a loopback listener and an idle process. */
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server/common/sanitizers.h"
#include "tests/sandbox/child.h"

enum { PAGE = 4096 };

static char folder[] = "/tmp/sealnet-acts-XXXXXX", secret[64], fresh[64];
static struct sockaddr_in address;
static int listener, spare_socket, shared_file;
static pid_t bystander;

static int set_up(void **state)
{
    socklen_t size = sizeof address;
    int ready[2];
    char byte;

    (void)state;
    assert_non_null(mkdtemp(folder));
    snprintf(secret, sizeof secret, "%s/keys", folder);
    snprintf(fresh, sizeof fresh, "%s/fresh", folder);
    address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    listener = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, size), 0);
    assert_int_equal(listen(listener, 64), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &size), 0);
    shared_file = memfd_create("shared", 0);
    assert_int_equal(ftruncate(shared_file, PAGE), 0);

    assert_int_equal(pipe(ready), 0);
    assert_true((bystander = fork()) >= 0);
    if (bystander == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* or Yama would stop the control too */
        close(ready[1]);
        for (;;)
            pause();
    }
    close(ready[1]);
    assert_int_equal(read(ready[0], &byte, 1), 0);
    return close(ready[0]);
}

static int tear_down(void **state)
{
    (void)state;
    kill(bystander, SIGKILL);
    waitpid(bystander, NULL, 0);
    unlink(secret);
    unlink(fresh);
    return rmdir(folder);
}

/* ---- Files ---- */

static bool read_a_file(void)
{
    return open(secret, O_RDONLY) >= 0;
}

static bool write_a_file(void)
{
    return open(secret, O_WRONLY) >= 0;
}

static bool create_a_file(void)
{
    return open(fresh, O_WRONLY | O_CREAT, 0600) >= 0;
}

static bool list_a_folder(void)
{
    return open(folder, O_RDONLY | O_DIRECTORY) >= 0;
}

static bool remove_a_file(void)
{
    return unlink(secret) == 0;
}

static bool rename_a_file(void)
{
    return rename(secret, fresh) == 0;
}

static bool change_a_mode(void)
{
    return chmod(secret, 0644) == 0;
}

/* ---- The network ---- */

static bool make_a_socket(void)
{
    return socket(AF_INET, SOCK_STREAM, 0) >= 0;
}

static bool make_a_local_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM, 0) >= 0;
}

static bool make_a_datagram_pair(void)
{
    return socketpair(AF_UNIX, SOCK_DGRAM, 0, (int[2]){0}) == 0;
}

static bool make_a_channel(void)
{
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, (int[2]){0}) == 0;
}

static bool connect_a_socket(void)
{
    return connect(spare_socket, (struct sockaddr *)&address, sizeof address) == 0;
}

/* Reaching the kernel counts, since it may have the feature turned off. */
static bool connect_by_sending(void)
{
    struct msghdr message = {.msg_name = &address, .msg_namelen = sizeof address};

    sendmsg(spare_socket, &message, MSG_FASTOPEN | MSG_DONTWAIT);
    return true;
}

/* ---- Code ---- */

static bool run_a_program(void)
{
    char command[16];

    snprintf(command, sizeof command, "exit %d", WORKED);
    execl("/bin/sh", "sh", "-c", command, (char *)NULL);
    return false;
}

static bool start_a_process(void)
{
    pid_t child = fork();

    if (child == 0)
        _exit(0);
    return child > 0 && waitpid(child, NULL, 0) == child;
}

static void *do_nothing(void *argument)
{
    return argument;
}

static bool start_a_thread(void)
{
    pthread_t thread;

    return pthread_create(&thread, NULL, do_nothing, NULL) == 0 && pthread_join(thread, NULL) == 0;
}

static bool map_new_code(void)
{
    return mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static bool map_a_file_as_code(void)
{
    return mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, shared_file, 0) != MAP_FAILED;
}

static bool turn_data_into_code(void)
{
    void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return mprotect(page, PAGE, PROT_READ | PROT_EXEC) == 0;
}

/* ---- Other processes ---- */

static bool signal_another(void)
{
    return kill(bystander, SIGURG) == 0;
}

static bool signal_anothers_thread(void)
{
    return syscall(SYS_tgkill, bystander, bystander, SIGURG) == 0;
}

static bool have_another_signalled(void)
{
    return fcntl(spare_socket, F_SETOWN, bystander) == 0;
}

static bool trace_another(void)
{
    return ptrace(PTRACE_SEIZE, bystander, NULL, NULL) == 0;
}

static bool read_anothers_memory(void)
{
    struct iovec place = {secret, 1};

    return syscall(SYS_process_vm_readv, bystander, &place, 1, &place, 1, 0) == 1;
}

/* ---- Memory past the cap ---- */

static bool set_a_limit(void)
{
    return setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0;
}

static bool map_shared_memory(void)
{
    return mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static bool make_a_memory_file(void)
{
    return memfd_create("hoard", 0) >= 0;
}

static bool resize_a_memory_file(void)
{
    return ftruncate(shared_file, PAGE) == 0;
}

/* ---- The table ---- */

typedef struct {
    const char *name;
    act attempt;
    outcome in_worker, in_front;
} trial;

#define TRIAL(attempt, in_worker, in_front)                                                                  \
    {                                                                                                        \
#attempt, attempt, in_worker, in_front                                                               \
    }
#define TRACING (SN_CHECKS_LEAKS ? REFUSED : KILLED) /* the leak checker may trace, but only itself */

static trial trials[] = {
    TRIAL(read_a_file, REFUSED, REFUSED),
    TRIAL(write_a_file, REFUSED, REFUSED),
    TRIAL(create_a_file, REFUSED, REFUSED),
    TRIAL(list_a_folder, REFUSED, REFUSED),
    TRIAL(remove_a_file, KILLED, KILLED),
    TRIAL(rename_a_file, KILLED, KILLED),
    TRIAL(change_a_mode, KILLED, KILLED),
    TRIAL(make_a_socket, KILLED, KILLED),
    TRIAL(make_a_local_socket, KILLED, KILLED),
    TRIAL(make_a_datagram_pair, KILLED, KILLED),
    TRIAL(make_a_channel, KILLED, WORKED),
    TRIAL(connect_a_socket, KILLED, KILLED),
    TRIAL(connect_by_sending, KILLED, KILLED),
    TRIAL(run_a_program, KILLED, KILLED),
    TRIAL(start_a_process, KILLED, KILLED),
    TRIAL(start_a_thread, KILLED, WORKED),
    TRIAL(map_new_code, KILLED, KILLED),
    TRIAL(map_a_file_as_code, KILLED, KILLED),
    TRIAL(turn_data_into_code, KILLED, KILLED),
    TRIAL(signal_another, KILLED, KILLED),
    TRIAL(signal_anothers_thread, KILLED, KILLED),
    TRIAL(have_another_signalled, KILLED, KILLED),
    TRIAL(trace_another, TRACING, TRACING),
    TRIAL(read_anothers_memory, KILLED, KILLED),
    TRIAL(set_a_limit, KILLED, KILLED),
    TRIAL(map_shared_memory, KILLED, KILLED),
    TRIAL(make_a_memory_file, REFUSED, WORKED),
    TRIAL(resize_a_memory_file, KILLED, WORKED),
};

static outcome try_afresh(confinement where, act attempt)
{
    unlink(fresh);
    assert_int_equal(close(creat(secret, 0600)), 0);
    spare_socket = socket(AF_INET, SOCK_STREAM, 0);
    outcome result = child_try(where, attempt);
    close(spare_socket);
    return result;
}

static void run_trial(void **state)
{
    const trial *self = *state;

    assert_int_equal(try_afresh(UNCONFINED, self->attempt), WORKED);
    assert_int_equal(try_afresh(AS_WORKER, self->attempt), self->in_worker);
    assert_int_equal(try_afresh(AS_FRONT, self->attempt), self->in_front);
}

static void landlock_holds_without_the_filter(void **state)
{
    const act acts[] = {read_a_file,   write_a_file,  create_a_file, list_a_folder,       remove_a_file,
                        rename_a_file, run_a_program, trace_another, read_anothers_memory};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(acts); i++)
        assert_int_equal(try_afresh(LANDLOCK_ALONE, acts[i]), REFUSED);
}

static atomic_bool confined;

static void *make_a_socket_once_confined(void *unused)
{
    while (!confined)
        usleep(100);
    return make_a_socket() ? &confined : unused;
}

static bool use_an_older_thread(void)
{
    pthread_t thread;
    void *made = NULL;

    if (pthread_create(&thread, NULL, make_a_socket_once_confined, NULL) != 0)
        return false;
    child_confine(AS_WORKER);
    confined = true;
    return pthread_join(thread, &made) == 0 && made;
}

static void the_filter_binds_threads_that_already_run(void **state)
{
    (void)state;
    assert_int_equal(child_try(UNCONFINED, use_an_older_thread), KILLED);
}

int main(void)
{
    struct CMUnitTest tests[2 + COUNT_OF(trials)] = {
        cmocka_unit_test(landlock_holds_without_the_filter),
        cmocka_unit_test(the_filter_binds_threads_that_already_run)};

    for (size_t i = 0; i < COUNT_OF(trials); i++)
        tests[2 + i] =
            (struct CMUnitTest){.name = trials[i].name, .test_func = run_trial, .initial_state = &trials[i]};
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
