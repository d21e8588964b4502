#include "client/cli/interrupt.h"

#include <signal.h>
#include <stddef.h>

static volatile sig_atomic_t deferred;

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
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

bool interrupt_requested(void)
{
    return deferred != 0;
}

void interrupt_pass_on(void)
{
    if (deferred)
        raise(deferred);
}
