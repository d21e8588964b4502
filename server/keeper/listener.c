#include "server/keeper/listener.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/common/system.h"

static bool parse_host(sn_address *out, char *host, uint16_t port)
{
    size_t length = strlen(host);

    if (length > 2 && host[0] == '[' && host[length - 1] == ']') {
        host[length - 1] = '\0';
        out->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
        return inet_pton(AF_INET6, host + 1, &out->v6.sin6_addr) == 1;
    }
    out->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    return inet_pton(AF_INET, strcmp(host, "localhost") == 0 ? "127.0.0.1" : host, &out->v4.sin_addr) == 1;
}

bool sn_address_is_loopback(const sn_address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

sn_status sn_address_parse(sn_address *out, const char *text, sn_error *error)
{
    const char *colon = strrchr(text, ':');
    char host[64] = "", *end = NULL;
    unsigned long port = 0;

    if (colon && isdigit((unsigned char)colon[1])) {
        port = strtoul(colon + 1, &end, 10);
        snprintf(host, sizeof host, "%.*s", (int)(colon - text), text);
    }
    if (!end || *end || port > UINT16_MAX || !parse_host(out, host, port))
        return sn_fail(error, SN_INVALID, "bad_address", NULL,
                       "must be an address and a port, such as 127.0.0.1:7878 or [::1]:7878, not \"%s\"",
                       text);
    return SN_OK;
}

static void format_url(sn_listener *listener, sn_address address, bool tls)
{
    const char *scheme = tls ? "https" : "http";
    char host[INET6_ADDRSTRLEN];

    if (address.any.sa_family == AF_INET6) {
        if (IN6_IS_ADDR_UNSPECIFIED(&address.v6.sin6_addr))
            address.v6.sin6_addr = in6addr_loopback;
        snprintf(listener->url, sizeof listener->url, "%s://[%s]:%d", scheme,
                 inet_ntop(AF_INET6, &address.v6.sin6_addr, host, sizeof host), ntohs(address.v6.sin6_port));
    } else {
        if (address.v4.sin_addr.s_addr == htonl(INADDR_ANY))
            address.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        snprintf(listener->url, sizeof listener->url, "%s://%s:%d", scheme,
                 inet_ntop(AF_INET, &address.v4.sin_addr, host, sizeof host), ntohs(address.v4.sin_port));
    }
}

sn_status sn_listener_open(sn_listener *out, const sn_address *address, bool tls, sn_error *error)
{
    const int on = 1;
    sn_address bound = *address;
    socklen_t size = address->any.sa_family == AF_INET6 ? sizeof address->v6 : sizeof address->v4;
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    format_url(out, *address, tls);
    /* Connections inherit TCP_NODELAY. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 || bind(fd, &address->any, size) != 0 ||
        listen(fd, SN_MAX_CONNECTIONS) != 0 || getsockname(fd, &bound.any, &size) != 0) {
        sn_error_set(error, SN_UNAVAILABLE, "system_error", "--listen", "cannot listen on %s: %s", out->url,
                     strerror(errno));
        sn_fd_close(&fd);
        return SN_UNAVAILABLE;
    }
    out->fd = fd;
    format_url(out, bound, tls);
    return SN_OK;
}
