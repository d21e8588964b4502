#include "client/cli/interrupt.h"

#include <signal.h>
#include <stddef.h>

static volatile sig_atomic_t deferred;
static bool sigpipe_was_fatal, pipe_is_closed;

static void remember(int signal_number)
{
    deferred = signal_number;
}

void interrupt_defer(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        struct sigaction before, action = {.sa_handler = remember, .sa_flags = SA_RESTART | SA_RESETHAND};
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN) /* as under nohup */
            sigaction(signals[i], &action, NULL);
    }
    sigpipe_was_fatal |= signal(SIGPIPE, SIG_IGN) == SIG_DFL;
    signal(SIGXFSZ, SIG_IGN);
}

bool interrupt_requested(void)
{
    return deferred != 0;
}

void interrupt_note_closed_pipe(void)
{
    pipe_is_closed = true;
}

void interrupt_pass_on(void)
{
    if (deferred)
        raise(deferred);
    if (pipe_is_closed && sigpipe_was_fatal) {
        signal(SIGPIPE, SIG_DFL);
        raise(SIGPIPE);
    }
}
