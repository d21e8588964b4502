/* sealnet-front: turns HTTP into commands for the keeper and the workers. It has no key and no engine. */
#include <stdlib.h>
#include <sys/epoll.h>

#include "server/common/log.h"
#include "server/common/sandbox.h"
#include "server/common/system.h"
#include "server/front/http.h"

static sn_status start(struct MHD_Daemon **server, sn_front *front, sn_message *request, sn_error *error)
{
    struct epoll_event dismissal = {.events = EPOLLIN, .data.fd = SN_KEEPER_FD};

    if (request->kind != SN_MSG_LISTEN)
        return sn_fail_message(error);
    front->links.keeper = &front->keeper;
    front->links.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_ctl(front->links.epoll_fd, EPOLL_CTL_ADD, SN_KEEPER_FD, &dismissal) != 0)
        return sn_fail_system(error, "watch the keeper");
    front->tls = sn_front_tls_of(request->body.fields);
    sn_status status = sn_message_note(&front->setup, sizeof front->setup, request, error);
    if (status == SN_OK)
        status = sn_region_map_window(&front->keeper.board, sn_fd_take(&request->fds[SN_FD_WINDOW]), error);
    if (status == SN_OK)
        status = sn_sandbox_front(front->setup.weak_sandbox, error);

    /* Answered first, or the call of a caller who waits in the backlog could overtake it. */
    sn_answer(&front->keeper.channel, status, (sn_outgoing){0}, error);
    if (status != SN_OK)
        return status;
    return sn_http_start(server, front, sn_fd_take(&request->fds[SN_FD_SOCKET]), error);
}

/* Returns once the keeper has closed its channel. */
static void watch(sn_front *front)
{
    for (;;) {
        struct epoll_event events[64];
        int count = epoll_wait(front->links.epoll_fd, events, sizeof events / sizeof *events, -1);

        if (count < 0 && errno != EINTR)
            return;
        for (int i = 0; i < count; i++)
            if (events[i].data.fd == SN_KEEPER_FD)
                return;
        sn_links_sweep(&front->links, false);
    }
}

int main(void)
{
    static sn_front front;
    struct MHD_Daemon *server = NULL;
    sn_message request;
    sn_error error;

    if (!sn_child_start("front"))
        return EXIT_FAILURE;
    front.keeper.channel.fd = SN_KEEPER_FD;
    pthread_mutex_init(&front.keeper.lock, NULL);
    pthread_mutex_init(&front.links.lock, NULL);

    sn_status status = sn_receive(&front.keeper.channel, &request, &error);
    if (status == SN_OK)
        status = start(&server, &front, &request, &error);
    sn_message_clear(&request);
    if (status != SN_OK) {
        sn_log("%s", error.message);
        return EXIT_FAILURE;
    }
    watch(&front);
    MHD_stop_daemon(server);
    sn_links_sweep(&front.links, true);
    return EXIT_SUCCESS;
}
