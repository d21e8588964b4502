#include "server/front/linger.h"

#include <poll.h>
#include <stdint.h>
#include <sys/socket.h>
#include <time.h>

enum { LINGER_SECONDS = 5, LINGER_QUIET_MS = 500 };

void sn_linger(int fd)
{
    time_t deadline = time(NULL) + LINGER_SECONDS;

    while (time(NULL) < deadline &&
           poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, LINGER_QUIET_MS) > 0)
        if (recv(fd, NULL, INT32_MAX, MSG_TRUNC | MSG_DONTWAIT) <= 0)
            break;
}
