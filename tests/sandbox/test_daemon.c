/* The real daemon, run as an ordinary user: what its processes give up, and what it does on a kernel that
 * lacks a feature. */
#include <fcntl.h>
#include <grp.h>
#include <netinet/in.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server/common/sanitizers.h"
#include "server/common/system.h"
#include "tests/sandbox/child.h"
#include "tests/support/daemon.h"

enum { NOBODY = 65534 };

#define MARK "0.7310585" /* an input that a log would not hold by chance */
#define ROW "{\"input\": [[" MARK ", 2]], \"labels\": [0]}"
#define CLASSIFIER                                                                                           \
    "{\"policy\": \"open\", \"network\": {\"input\": [2], \"seed\": 1}, "                                    \
    "\"layers\": [{\"type\": \"dense\", \"outputs\": 3}, {\"type\": \"softmax\"}]}"

static test_daemon *subject;
static char session[96], session_token[128];
static sn_buffer reply;
static bool hides_landlock, hides_seccomp;

/* ---- Starting it ---- */

static void become_ordinary(void)
{
    if (geteuid() == 0 && (setgroups(0, NULL) != 0 || setgid(NOBODY) != 0 || setuid(NOBODY) != 0))
        _exit(1);
}

static void enter_the_daemons_world(void)
{
    become_ordinary();
    if (!hides_landlock && !hides_seccomp)
        return;
    scmp_filter_ctx older_kernel = seccomp_init(SCMP_ACT_ALLOW);
    if (hides_landlock)
        seccomp_rule_add(older_kernel, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(landlock_create_ruleset), 0);
    if (hides_seccomp)
        seccomp_rule_add(older_kernel, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(seccomp), 0);
    if (seccomp_load(older_kernel) != 0)
        _exit(1);
}

/* The build folder may be closed to other users. */
static void copy_program(const char *name)
{
    char from[PATH_MAX], to[PATH_MAX];
    ssize_t moved;

    test_build_path(from, name);
    snprintf(to, sizeof to, "%s/%s", subject->folder, name);
    int source = open(from, O_RDONLY), copy = creat(to, 0755);
    while ((moved = sendfile(copy, source, NULL, 1 << 30)) > 0)
        continue;
    assert_int_equal(moved, 0);
    close(source);
    close(copy);
}

static bool launch(const char *const *flags)
{
    char libexec[PATH_MAX];

    subject = test_daemon_new(flags);
    snprintf(libexec, sizeof libexec, "%s/libexec", subject->folder);
    assert_int_equal(mkdir(libexec, 0755), 0);
    copy_program("sealnetd");
    copy_program("libexec/sealnet-front");
    copy_program("libexec/sealnet-worker");
    if (geteuid() == 0)
        assert_int_equal(chown(subject->folder, NOBODY, NOBODY), 0);
    snprintf(subject->program, sizeof subject->program, "%s/sealnetd", subject->folder);
    subject->before_exec = enter_the_daemons_world;
    return test_daemon_launch(subject);
}

static int clean_up(void **state)
{
    test_daemon *finished = subject;

    (void)state;
    subject = NULL;
    hides_landlock = hides_seccomp = false;
    sn_buffer_free(&reply);
    test_daemon_free(finished);
    return 0;
}

/* ---- Calling it ---- */

/* Returns the reply's body, which is followed by a NUL and lasts until the next call. */
static sn_bytes call(int status, const char *method, const char *base, const char *route, sn_bytes body)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(strtol(strrchr(subject->url, ':') + 1, NULL, 10)),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    char piece[4096];
    sn_error error;

    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    dprintf(fd,
            "%s %s%s HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: %zu\r\n\r\n",
            method, base, route, subject->token, body.size);
    assert_int_equal(sn_fd_write(fd, body, &error), SN_OK);
    sn_buffer_free(&reply);
    for (ssize_t size; (size = read(fd, piece, sizeof piece)) > 0;)
        sn_buffer_append(&reply, piece, size);
    sn_buffer_append(&reply, "", 1);
    close(fd);

    const char *head = (const char *)reply.data, *end = strstr(head, "\r\n\r\n");
    if (!end || strtol(head + strlen("HTTP/1.1"), NULL, 10) != status)
        check_fail("%s %s%s gave: %s", method, base, route, head);
    size_t head_size = end + 4 - head;
    return (sn_bytes){reply.data + head_size, reply.size - 1 - head_size};
}

/* A field of the latest reply as it was written, up to its first comma and without quotes or brackets. */
static void copy_field(char out[64], const char *name)
{
    const char *at = strstr((const char *)reply.data, name);

    assert_non_null(at);
    at += strlen(name);
    at += strspn(at, "\": [");
    snprintf(out, 64, "%.*s", (int)strcspn(at, "\",]}"), at);
}

static void expect_field(const char *name, const char *text)
{
    char field[64];

    copy_field(field, name);
    assert_string_equal(field, text);
}

static void train_save_and_load(void)
{
    char id[64];
    sn_buffer file = {0};

    call(201, "POST", "/v1/sessions", "", sn_text_bytes(CLASSIFIER));
    copy_field(id, "\"id\"");
    copy_field(session_token, "\"token\"");
    snprintf(session, sizeof session, "/v1/sessions/%s", id);
    call(200, "POST", session, "/step", sn_text_bytes(ROW));
    sn_bytes saved = call(200, "GET", session, "/model", sn_text_bytes(""));
    sn_buffer_append(&file, saved.data, saved.size);
    call(200, "POST", session, "/step", sn_text_bytes(ROW));
    call(200, "PUT", session, "/model", sn_buffer_bytes(&file));
    sn_buffer_free(&file);
    call(200, "POST", session, "/step", sn_text_bytes(ROW));
    expect_field("\"step\"", "2");
}

/* ---- Looking at it ---- */

static pid_t child_named(const char *name)
{
    pid_t pid[2];

    /* A load leaves the old worker a moment to exit. */
    for (int ms = 0; test_daemon_children(pid, 2, subject, name) != 1; ms++, usleep(1000))
        assert_true(ms < 20000);
    return pid[0];
}

/* The number after `label` in /proc/PID/`file`; -1 for "unlimited". */
static long long proc_number(pid_t pid, const char *file, const char *label)
{
    char path[64], line[256], *end;

    snprintf(path, sizeof path, "/proc/%d/%s", pid, file);
    FILE *lines = fopen(path, "re");
    assert_non_null(lines);
    while (fgets(line, sizeof line, lines)) {
        if (strncmp(line, label, strlen(label)) != 0)
            continue;
        fclose(lines);
        long long number = strtoll(line + strlen(label), &end, 10);
        return end == line + strlen(label) ? -1 : number;
    }
    check_fail("%s lacks %s", path, label);
}

static void expect_in_log(bool expected, const char *text)
{
    char *log = test_daemon_log(subject);

    if ((strstr(log, text) != NULL) != expected)
        check_fail("the log should %s '%s':\n%s", expected ? "hold" : "lack", text, log);
    free(log);
}

static void each_process_is_confined_and_it_still_works(void **state)
{
    (void)state;
    assert_true(launch((const char *[]){"--threads", "2", NULL}));
    train_save_and_load();
    call(200, "GET", "/v1/info", "", sn_text_bytes(""));
    expect_field("\"sandbox\"", "full");

    const pid_t keeper = subject->pid, front = child_named("front"), worker = child_named("worker");
    const pid_t all[] = {keeper, front, worker};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        assert_int_not_equal(proc_number(all[i], "status", "Uid:"), 0);
        assert_int_equal(proc_number(all[i], "limits", "Max core file size"), 0);
        if (all[i] == keeper)
            continue;
        assert_int_equal(proc_number(all[i], "status", "NoNewPrivs:"), 1);
        assert_int_equal(proc_number(all[i], "status", "Seccomp:"), 2);
        /* A container gives every process a filter of its own. */
        assert_true(proc_number(all[i], "status", "Seccomp_filters:") >
                    proc_number(keeper, "status", "Seccomp_filters:"));
    }
    if (!SN_SANITIZED) { /* which turns mlock into nothing, and needs the whole address space */
        assert_true(proc_number(keeper, "status", "VmLck:") > 0);
        assert_true(proc_number(worker, "limits", "Max address space") > 0);
    }
    struct stat folder;
    assert_int_equal(stat(subject->state_dir, &folder), 0);
    assert_int_equal(folder.st_mode & 0777, 0700);
    test_daemon_stop(subject);
    expect_in_log(false, "by signal");
}

static pid_t target;

static bool trace_the_target(void)
{
    become_ordinary();
    return ptrace(PTRACE_SEIZE, target, NULL, NULL) == 0;
}

static bool open_in_proc(const char *name)
{
    char path[64];

    become_ordinary();
    snprintf(path, sizeof path, "/proc/%d/%s", target, name);
    return open(path, O_RDONLY) >= 0;
}

static bool open_the_targets_memory(void)
{
    return open_in_proc("mem");
}

/* Yama leaves this one open, so on every kernel only the daemon's own request closes it. */
static bool open_the_targets_map(void)
{
    return open_in_proc("maps");
}

static void expect_prying(pid_t pid, outcome expected)
{
    target = pid;
    assert_int_equal(child_try(UNCONFINED, trace_the_target), expected);
    assert_int_equal(child_try(UNCONFINED, open_the_targets_memory), expected);
    assert_int_equal(child_try(UNCONFINED, open_the_targets_map), expected);
}

static bool idle_unprotected(void)
{
    become_ordinary();
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    prctl(PR_SET_DUMPABLE, 1);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    raise(SIGSTOP);
    return pause() == 0;
}

static void its_own_account_cannot_look_inside(void **state)
{
    (void)state;
    pid_t control = child_begin(UNCONFINED, idle_unprotected);
    assert_int_equal(waitpid(control, NULL, WUNTRACED), control);
    expect_prying(control, WORKED);
    kill(control, SIGKILL);
    waitpid(control, NULL, 0);

    assert_true(launch(NULL));
    train_save_and_load();
    expect_prying(subject->pid, REFUSED);
    expect_prying(child_named("front"), REFUSED);
    expect_prying(child_named("worker"), REFUSED);
}

static void try_an_older_kernel(void **state, bool without_landlock, bool without_seccomp)
{
    for (int weak = 0; weak < 2; weak++) {
        clean_up(state);
        hides_landlock = without_landlock;
        hides_seccomp = without_seccomp;
        assert_int_equal(launch(weak ? (const char *[]){"--weak-sandbox", "yes", NULL} : NULL), weak);
        expect_in_log(without_landlock, "Landlock");
        expect_in_log(without_seccomp, "seccomp");
        if (!weak)
            expect_in_log(true, "--weak-sandbox");
    }
    train_save_and_load();
    call(200, "GET", "/v1/info", "", sn_text_bytes(""));
    expect_field("\"sandbox\"", "weak");
    assert_int_equal(proc_number(child_named("worker"), "status", "Seccomp_filters:"),
                     proc_number(subject->pid, "status", "Seccomp_filters:") + !without_seccomp);
}

static void a_missing_feature_is_named_and_needs_the_flag(void **state)
{
    try_an_older_kernel(state, true, false);
    try_an_older_kernel(state, false, true);
    try_an_older_kernel(state, true, true);
}

static void the_log_holds_no_secret(void **state)
{
    char loss[64], score[64];

    (void)state;
    assert_true(launch(NULL));
    train_save_and_load();
    copy_field(loss, "\"loss\"");
    call(200, "POST", session, "/predict", sn_text_bytes("{\"input\": [[" MARK ", 2]]}"));
    copy_field(score, "\"scores\"");
    call(400, "POST", session, "/step", sn_text_bytes("{\"input\": [[" MARK " 2]]}"));
    call(400, "PUT", session, "/model", sn_text_bytes(MARK));
    call(404, "GET", "/v1/sessions/", session_token, sn_text_bytes(""));
    kill(child_named("worker"), SIGKILL);
    call(503, "POST", session, "/step", sn_text_bytes(ROW));
    call(200, "POST", session, "/step", sn_text_bytes(ROW));
    test_daemon_stop(subject);

    expect_in_log(true, "by signal");
    loss[6] = score[6] = '\0'; /* a log might round them */
    const char *secrets[] = {subject->token, session_token, loss, score, "0.7310", "AGE-SECRET-KEY"};
    for (size_t i = 0; i < COUNT_OF(secrets); i++)
        expect_in_log(false, secrets[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(each_process_is_confined_and_it_still_works, clean_up),
        cmocka_unit_test_teardown(its_own_account_cannot_look_inside, clean_up),
        cmocka_unit_test_teardown(a_missing_feature_is_named_and_needs_the_flag, clean_up),
        cmocka_unit_test_teardown(the_log_holds_no_secret, clean_up),
    };

    umask(022);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
