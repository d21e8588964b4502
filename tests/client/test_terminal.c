/* Training on a real terminal: the bar, and Ctrl-C. */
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

static void start_training(terminal *tty, unsigned short columns, const char *epochs)
{
    *tty = (terminal){0};
    tty->child = forkpty(&tty->device, NULL, NULL, &(struct winsize){.ws_row = 24, .ws_col = columns});
    assert_true(tty->child >= 0);
    if (tty->child == 0) {
        signal(SIGINT, SIG_DFL);
        setenv("TERM", "xterm", 1);
        execlp("sealnet", "sealnet", "train", "--network", "net.json", "--data", "x.idx", "--labels", "y.idx",
               "--epochs", epochs, "--out", "m.age", NULL);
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
    start_training(&tty, 80, "3");
    assert_int_equal(await_end(&tty), 0);
    assert_contains(tty.screen, "\repoch 1/3 [ ");
    assert_contains(tty.screen, "####] 100%  loss ");
    assert_contains(tty.screen, " rows/s  0:00 left\033[K\r\ntrained 21 steps");
    assert_in_range(widest_redraw(tty.screen), 60, 79);

    start_training(&tty, 30, "3");
    assert_int_equal(await_end(&tty), 0);
    assert_contains(tty.screen, "\repoch 3/3 100%");
    assert_int_equal(widest_redraw(tty.screen), 29);
}

static void stop_and_resume(int signal_number)
{
    static terminal tty;
    run("rm -f m.age");
    start_training(&tty, 100, "1000000");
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

static void a_lost_daemon_ends_training_with_a_message(void **state)
{
    static terminal tty;
    run("echo old >m.age");
    start_training(&tty, 100, "1000000");
    watch(&tty, "rows/s");
    test_daemon_crash(*state);
    int status = await_end(&tty);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 1);
    assert_contains(tty.screen, "\033[K\r\nsealnet: ");
    assert_string_equal(run("cat m.age")->out, "old\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_bar_is_redrawn_in_place_and_fits),
        cmocka_unit_test(ctrl_c_saves_what_has_been_trained),
        cmocka_unit_test(so_does_sigterm),
        cmocka_unit_test(a_lost_daemon_ends_training_with_a_message),
    };
    return cmocka_run_group_tests(tests, shell_setup, test_daemon_teardown);
}
