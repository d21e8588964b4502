/* sealnetd, the keeper: holds the keys and the store, and starts and watches the front and the workers. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/common/log.h"
#include "server/common/system.h"
#include "server/keeper/calls.h"
#include "server/keeper/listener.h"
#include "server/keeper/pool.h"
#include "server/keeper/tokens.h"

enum { EXIT_USAGE = 2, FRONT_RESTART_MS = 100 };

typedef struct {
    int signals;
    sn_state_dir dir;
    sn_listener listener;
    sn_keeper keeper;
    sn_pool *pool;
    sn_program front_program;
    sn_child front;
} daemon_parts;

static void log_error(const sn_error *error)
{
    sn_log("%s%s%s", error->field, error->field[0] ? ": " : "", error->message);
}

static sn_status prepare_process(daemon_parts *self, sn_error *error)
{
    struct rlimit files;
    sigset_t awaited;

    umask(S_IRWXG | S_IRWXO);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return sn_fail_system(error, "open /dev/null");
    /* Each connection and each session takes descriptors, and the usual soft limit is only 1024. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    signal(SIGCHLD,
           SIG_DFL); /* if it came ignored, a child's pid could be reused before the child is reaped */
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGTERM);
    sigaddset(&awaited, SIGINT);
    sigaddset(&awaited, SIGCHLD);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    self->signals = signalfd(-1, &awaited, SFD_CLOEXEC);
    return self->signals < 0 ? sn_fail_system(error, "wait for signals") : SN_OK;
}

static sn_status open_state(daemon_parts *self, const char *path, sn_error *error)
{
    sn_keeper *keeper = &self->keeper;
    sn_status status;

    if ((status = sn_state_dir_open(&self->dir, path, error)) != SN_OK)
        return status;
    unlinkat(self->dir.fd, SN_FILE_ENDPOINT, 0); /* one that a crash left */
    if ((status = sn_key_file_open(&keeper->keys, &self->dir, error)) != SN_OK ||
        (status = sn_store_open(&keeper->store, &self->dir, error)) != SN_OK)
        return status;
    keeper->sessions.store = keeper->store;
    return sn_admin_token_install(keeper->store, &self->dir, error);
}

static sn_status start_front(daemon_parts *self, sn_error *error)
{
    sn_outgoing request = {
        .kind = SN_MSG_LISTEN, .socket = self->listener.fd, .window = self->keeper.board.fd};
    sn_status status = sn_child_spawn(&self->front, &self->front_program, error);

    if (status == SN_OK)
        status = sn_call(&self->front.channel, &request, NULL, error);
    if (status != SN_OK)
        sn_child_stop(&self->front);
    return status;
}

static sn_status start(daemon_parts *self, const sn_options *options, sn_error *error)
{
    sn_keeper *keeper = &self->keeper;
    char endpoint[sizeof self->listener.url + 1];
    sn_status status;

    if ((status = prepare_process(self, error)) != SN_OK ||
        (status = sn_program_find(&self->front_program, "sealnet-front", error)) != SN_OK ||
        (status = sn_worker_kind_open(&keeper->sessions.workers, &options->worker, error)) != SN_OK ||
        (status = open_state(self, options->state_dir, error)) != SN_OK ||
        (status = sn_listener_open(&self->listener, &options->listen, error)) != SN_OK ||
        (status = sn_region_new_window(&keeper->board, sizeof(sn_board), error)) != SN_OK ||
        (status = sn_pool_new(&self->pool, sn_keeper_serve, keeper, error)) != SN_OK ||
        (status = start_front(self, error)) != SN_OK)
        return status;
    sn_log(
        "version %s listens on %s (back end %s, threads %d); the admin token is in %s/" SN_FILE_ADMIN_TOKEN,
        SN_VERSION, self->listener.url, keeper->sessions.workers.setup.backend, options->worker.threads,
        options->state_dir);
    snprintf(endpoint, sizeof endpoint, "%s\n", self->listener.url);
    return sn_state_dir_write(&self->dir, SN_FILE_ENDPOINT, sn_text_bytes(endpoint), error);
}

/* A front that has ended, or says anything but SN_MSG_CALL, is replaced. */
static void accept_call(daemon_parts *self)
{
    sn_message message;
    sn_error error;

    sn_status status = sn_receive(&self->front.channel, &message, &error);
    if (status == SN_OK && message.kind == SN_MSG_CALL && message.fds[SN_FD_SOCKET])
        sn_pool_submit(self->pool, sn_fd_take(&message.fds[SN_FD_SOCKET]));
    else if (status == SN_OK || self->front.channel.broken)
        sn_child_stop(&self->front);
    sn_message_clear(&message);
}

static void serve(daemon_parts *self)
{
    for (;;) {
        struct pollfd waits[] = {{.fd = self->signals, .events = POLLIN},
                                 {.fd = self->front.pid ? self->front.channel.fd : -1, .events = POLLIN}};
        struct signalfd_siginfo caught;
        sn_error error;

        /* The pause keeps a front that cannot start from taking a whole CPU. Callers wait in the backlog. */
        if (poll(waits, 2, self->front.pid ? -1 : FRONT_RESTART_MS) == 0 &&
            start_front(self, &error) != SN_OK)
            log_error(&error);
        if (waits[0].revents && read(self->signals, &caught, sizeof caught) == sizeof caught) {
            if (caught.ssi_signo != SIGCHLD)
                return;
            sn_sessions_reap(&self->keeper.sessions);
        }
        if (waits[1].revents)
            accept_call(self);
    }
}

static void stop(daemon_parts *self)
{
    sn_keeper *keeper = &self->keeper;

    if (self->dir.fd)
        unlinkat(self->dir.fd, SN_FILE_ENDPOINT, 0);
    sn_fd_close(&self->listener.fd);
    sn_child_stop(&self->front);
    sn_sessions_interrupt(&keeper->sessions);
    sn_pool_drain(self->pool);
    sn_sessions_close(&keeper->sessions); /* before the pool's threads end, and take their workers along */
    sn_pool_free(self->pool);
    sn_region_free(&keeper->board);
    sn_store_close(keeper->store);
    if (keeper->keys)
        keeper->keys->close(keeper->keys);
    sn_fd_close(&self->dir.fd);
    sn_fd_close(&self->signals);
}

static int run(const sn_options *options)
{
    daemon_parts self = {.keeper.sessions.lock = PTHREAD_MUTEX_INITIALIZER};
    sn_error error;

    if (!sn_process_start("sealnetd"))
        return EXIT_FAILURE;
    sn_status status = start(&self, options, &error);
    if (status == SN_OK)
        serve(&self);
    else
        log_error(&error);
    stop(&self);
    return status == SN_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    sn_options options;
    sn_error error;

    if (sn_options_read(&options, argc, argv, &error) != SN_OK) {
        fprintf(stderr, "sealnetd: %s: %s\n", error.field, error.message);
        return EXIT_USAGE;
    }
    if (options.help)
        sn_options_print_help();
    else if (options.version)
        puts("sealnetd " SN_VERSION);
    else
        return run(&options);
    return EXIT_SUCCESS;
}
