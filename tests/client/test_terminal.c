/* Training on a real terminal: the bar, Ctrl-C, and a daemon that fails meanwhile. */
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/client/shell.h"

enum { PATIENCE_MS = 60000 };

typedef struct {
    int device;
    pid_t child;
    size_t size;
    char screen[1 << 16];
} terminal;

static void start_training(terminal *tty, unsigned short columns, const char *epochs, const char *source)
{
    *tty = (terminal){0};
    tty->child = forkpty(&tty->device, NULL, NULL, &(struct winsize){.ws_row = 24, .ws_col = columns});
    assert_true(tty->child >= 0);
    if (tty->child == 0) {
        signal(SIGINT, SIG_DFL);
        setenv("TERM", "xterm", 1);
        execlp("sealnet", "sealnet", "train", strstr(source, ".json") ? "--network" : "--model", source,
               "--data", "x.idx", "--labels", "y.idx", "--epochs", epochs, "--out", "m.age", NULL);
        _exit(127);
    }
}

/* Reads until `text` appears or, if that is NULL, until the program ends. */
static void watch(terminal *tty, const char *text)
{
    while (!text || !strstr(tty->screen, text)) {
        assert_int_equal(poll(&(struct pollfd){.fd = tty->device, .events = POLLIN}, 1, PATIENCE_MS), 1);
        ssize_t got = read(tty->device, tty->screen + tty->size, sizeof tty->screen - 1 - tty->size);
        if (got <= 0)
            break;
        tty->size += got;
    }
    if (text)
        assert_contains(tty->screen, text);
}

static int await_end(terminal *tty)
{
    int status = 0;
    watch(tty, NULL);
    assert_int_equal(waitpid(tty->child, &status, 0), tty->child);
    close(tty->device);
    return status;
}

static size_t widest_redraw(const char *screen)
{
    size_t widest = 0;
    for (const char *at = screen; (at = strstr(at, "\repoch")); at++)
        if (strcspn(at + 1, "\033") > widest)
            widest = strcspn(at + 1, "\033");
    return widest;
}

static void the_bar_is_redrawn_in_place_and_fits(void **state)
{
    (void)state;
    static terminal tty;
    start_training(&tty, 80, "3", "net.json");
    assert_int_equal(await_end(&tty), 0);
    assert_contains(tty.screen, "\repoch 1/3 [ ");
    assert_contains(tty.screen, "####] 100%  loss ");
    assert_contains(tty.screen, " rows/s  0:00 left\033[K\r\ntrained 21 steps");
    assert_in_range(widest_redraw(tty.screen), 60, 79);

    start_training(&tty, 30, "3", "net.json");
    assert_int_equal(await_end(&tty), 0);
    assert_contains(tty.screen, "\repoch 3/3 100%");
    assert_int_equal(widest_redraw(tty.screen), 29);
}

static void stop_and_resume(int signal_number)
{
    static terminal tty;
    run("rm -f m.age");
    start_training(&tty, 100, "1000000", "net.json");
    watch(&tty, "rows/s");
    if (signal_number == SIGINT)
        assert_int_equal(write(tty.device, "\003", 1), 1);
    else
        kill(tty.child, signal_number);
    int status = await_end(&tty);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == signal_number);

    const char *summary = strstr(tty.screen, "stopped after ");
    if (!summary)
        check_fail("it did not save:\n%s", tty.screen);
    long steps = strtol(summary + strlen("stopped after "), NULL, 10);
    assert_true(steps > 0);
    assert_nothing_left_behind();
    run("sealnet train --model m.age" SAMPLE_DATA
        "--out m.age --json | jq -se '.[-1] | .step == %ld and .rows == %d'",
        steps + SAMPLE_STEPS, SAMPLE_ROWS);
}

static void ctrl_c_saves_what_has_been_trained(void **state)
{
    (void)state;
    stop_and_resume(SIGINT);
}

static void so_does_sigterm(void **state)
{
    (void)state;
    stop_and_resume(SIGTERM);
}

static const char *interrupt_training(const char *source)
{
    static terminal tty;
    start_training(&tty, 100, "1000000", source);
    watch(&tty, "rows/s");
    assert_int_equal(write(tty.device, "\003", 1), 1);
    await_end(&tty);
    return tty.screen;
}

static void ctrl_c_replaces_only_the_model_that_it_started_from(void **state)
{
    (void)state;
    run(TRAIN_SAMPLE "--out m.age; cp m.age finished");
    const char *screen = interrupt_training("net.json");
    assert_contains(screen, "saved m.age.partial\r");
    screen = interrupt_training("m.age.partial");
    assert_contains(screen, "saved m.age.partial2\r");
    run("cmp m.age finished; sealnet verify m.age.partial; sealnet verify m.age.partial2");
    screen = interrupt_training("m.age");
    assert_contains(screen, "saved m.age\r");
    run("sealnet inspect m.age --json | jq -e '.step > %d'", SAMPLE_STEPS);
}

static void a_workers_death_reaches_the_user(void **state)
{
    const test_daemon *daemon = *state;
    static terminal tty;
    start_training(&tty, 100, "1000000", "net.json");
    watch(&tty, "rows/s");
    run("for child in $(cat /proc/%d/task/*/children); do\n"
        "  if grep -qs worker /proc/$child/comm; then kill -KILL $child; fi\n"
        "done",
        (int)daemon->pid);
    int status = await_end(&tty);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 1);
    assert_contains(tty.screen, "may have fallen back to its last checkpoint");
    run("sealnet sessions delete $(sealnet sessions | cut -d' ' -f1)");
}

/* Training may not go on in silence from an older state. */
static void a_crash_and_restart_end_training_with_a_message(void **state)
{
    static terminal tty;
    setenv("SEALNET_RETRIES", "20", 1);
    setenv("SEALNET_RETRY_WAIT_MS", "30000", 1);
    start_training(&tty, 100, "1000000", "net.json");
    watch(&tty, "rows/s");
    test_daemon_crash(*state);
    test_daemon_restart(*state);
    int status = await_end(&tty);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 1);
    assert_contains(tty.screen, "the session is no longer at step ");
    run("sealnet sessions delete $(sealnet sessions | cut -d' ' -f1)");
}

static void a_lost_daemon_ends_training_with_a_message(void **state)
{
    static terminal tty;
    run("echo old >m.age");
    setenv("SEALNET_RETRIES", "1", 1);
    start_training(&tty, 100, "1000000", "net.json");
    watch(&tty, "rows/s");
    test_daemon_crash(*state);
    int status = await_end(&tty);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 1);
    assert_contains(tty.screen, "\033[K\r\nsealnet: ");
    assert_string_equal(run("cat m.age")->out, "old\n");

    assert_contains(tty.screen, "last checkpoint");
    const char *advice = strstr(tty.screen, "sealnet sessions save ");
    assert_non_null(advice);
    test_daemon_restart(*state);
    run("%.*s; sealnet verify FILE", (int)strcspn(advice, ","), advice);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_bar_is_redrawn_in_place_and_fits),
        cmocka_unit_test(ctrl_c_saves_what_has_been_trained),
        cmocka_unit_test(so_does_sigterm),
        cmocka_unit_test(ctrl_c_replaces_only_the_model_that_it_started_from),
        cmocka_unit_test(a_workers_death_reaches_the_user),
        cmocka_unit_test(a_crash_and_restart_end_training_with_a_message),
        cmocka_unit_test(a_lost_daemon_ends_training_with_a_message),
    };
    return cmocka_run_group_tests(tests, shell_setup, test_daemon_teardown);
}
