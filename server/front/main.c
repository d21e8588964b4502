/* sealnet-front: turns HTTP into commands for the keeper and the workers. It has no key and no engine. */
#include <stdlib.h>
#include <sys/epoll.h>

#include "server/common/log.h"
#include "server/common/log_queue.h"
#include "server/common/sandbox.h"
#include "server/common/system.h"
#include "server/front/http.h"

/* What wakes the main thread. Lower numbers are buckets of the links. */
enum { EVENT_DISMISSAL = SN_LINKS_COOL + 1, EVENT_DEADLINE };

static bool watch_for(const sn_front *front, int fd, uint32_t event)
{
    return epoll_ctl(front->links.epoll_fd, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = EPOLLIN, .data.u32 = event}) == 0;
}

static sn_status prepare(sn_front *front, sn_message *request, sn_error *error)
{
    sn_front_setup setup;
    sn_status status;

    if (request->kind != SN_MSG_LISTEN)
        return sn_fail_message(error);
    front->tls = sn_front_tls_of(request->body.fields);
    if ((status = sn_message_note(&setup, sizeof setup, request, error)) != SN_OK ||
        (status = sn_keeper_link_start(&front->keeper, sn_fd_take(&request->fds[SN_FD_WINDOW]), error)) !=
            SN_OK ||
        (status = sn_connections_start(&front->connections, &setup, !front->tls.on, error)) != SN_OK ||
        (status = sn_links_start(&front->links, &front->keeper, setup.connections, error)) != SN_OK)
        return status;
    front->accounts = (sn_accounts){.lock = PTHREAD_MUTEX_INITIALIZER, .memory_limit = setup.body_memory};
    pthread_mutex_init(&front->readiness.lock, NULL);
    sn_log_set_level(setup.log_level);
    sn_traces_start(&((sn_board *)front->keeper.board.data)->counters);
    if (!watch_for(front, SN_KEEPER_FD, EVENT_DISMISSAL) ||
        !watch_for(front, front->connections.wake_fd, EVENT_DEADLINE))
        return sn_fail_system(error, "watch the keeper");
    if ((status = sn_tls_check(&front->tls, error)) != SN_OK)
        return status;
    return sn_sandbox_front(setup.weak_sandbox, error);
}

static sn_status start(struct MHD_Daemon **server, sn_front *front, sn_message *request, sn_error *error)
{
    sn_status status = prepare(front, request, error);

    /* Answered first, or the call of a caller who waits in the backlog could overtake it. */
    sn_answer(&front->keeper.channel, status, (sn_outgoing){0}, error);
    if (status != SN_OK)
        return status;
    sn_log_queue_start();
    return sn_http_start(server, front, sn_fd_take(&request->fds[SN_FD_SOCKET]), error);
}

/* Returns once the keeper has closed its channel. */
static void watch(sn_front *front)
{
    for (;;) {
        struct epoll_event events[64];
        int count = epoll_wait(front->links.epoll_fd, events, sizeof events / sizeof *events,
                               sn_connections_expire(&front->connections));

        if (count < 0 && errno != EINTR)
            return;
        for (int i = 0; i < count; i++) {
            if (events[i].data.u32 == EVENT_DISMISSAL)
                return;
            if (events[i].data.u32 == SN_LINKS_COOL)
                sn_links_cool(&front->links);
            if (events[i].data.u32 < SN_TABLE_BUCKETS)
                sn_links_sweep(&front->links, events[i].data.u32);
        }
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
    sn_status status = sn_receive(&front.keeper.channel, &request, &error);
    if (status == SN_OK)
        status = start(&server, &front, &request, &error);
    sn_message_clear(&request);
    if (status != SN_OK) {
        sn_log_error("%s", error.message);
        return EXIT_FAILURE;
    }
    watch(&front);
    MHD_stop_daemon(server);
    return EXIT_SUCCESS;
}
