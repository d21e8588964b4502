/* sealnetd, the keeper: holds the keys and the store, and starts and watches the front and the workers. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server/common/clock.h"
#include "server/common/log.h"
#include "server/common/log_queue.h"
#include "server/common/sandbox.h"
#include "server/common/system.h"
#include "server/keeper/backup.h"
#include "server/keeper/calls.h"
#include "server/keeper/listener.h"
#include "server/keeper/pool.h"
#include "server/keeper/tokens.h"
#include "server/keeper/variables.h"

enum { EXIT_USAGE = 2, FRONT_RESTART_MS = 100 };
static const char bad_option[] = "bad_option";

typedef struct {
    int signals;
    sn_state_dir dir;
    sn_listener listener;
    sn_keeper keeper;
    sn_pool *pool;
    sn_program front_program;
    sn_child front;
    sn_body tls; /* what each new front is given */
    bool started, made_admin_token;
    int64_t next_round, next_checkpoints;
} daemon_parts;

static void log_error(const sn_error *error)
{
    sn_log_error("%s%s%s", error->field, error->field[0] ? ": " : "", error->message);
}

static sn_status blame_flag(sn_status status, const char *flag, sn_error *error)
{
    if (status != SN_OK)
        snprintf(error->field, sizeof error->field, "%s", flag);
    return status;
}

static sn_status prepare_process(daemon_parts *self, sn_error *error)
{
    struct rlimit files;
    sigset_t awaited;

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return sn_fail_system(error, "open /dev/null");
    /* Each connection and each session takes descriptors, and the usual soft limit is only 1024. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    /* If it came ignored, a child's pid could be reused before the child is reaped. */
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGTERM);
    sigaddset(&awaited, SIGINT);
    sigaddset(&awaited, SIGALRM); /* ends --drain-seconds */
    sigaddset(&awaited, SIGCHLD);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    self->signals = signalfd(-1, &awaited, SFD_CLOEXEC);
    return self->signals < 0 ? sn_fail_system(error, "wait for signals") : SN_OK;
}

static sn_status check_sandbox(sn_keeper *keeper, sn_error *error)
{
    sn_error lack;

    keeper->sandbox_is_whole = sn_sandbox_check(&lack) == SN_OK;
    if (keeper->sandbox_is_whole)
        return SN_OK;
    if (!keeper->options->worker.weak_sandbox)
        return sn_fail(error, SN_UNAVAILABLE, "weak_sandbox", NULL,
                       "%s. To go on without, pass --weak-sandbox yes", lack.message);
    sn_log_warning("the sandbox is weak: %s", lack.message);
    return SN_OK;
}

static sn_status open_state(daemon_parts *self, const sn_options *options, sn_error *error)
{
    sn_keeper *keeper = &self->keeper;
    sn_sessions *sessions = &keeper->sessions;
    sn_status status;

    if ((status = sn_state_dir_open(&self->dir, options->state_dir, error)) != SN_OK)
        return blame_flag(status, "--state-dir", error);
    unlinkat(self->dir.fd, SN_FILE_ENDPOINT, 0); /* one that a crash left */
    if ((status = sn_key_file_open(&keeper->keys, &self->dir, options->worker.weak_sandbox, error)) !=
            SN_OK ||
        (status = sn_state_dir_check_store(&self->dir, error)) != SN_OK ||
        (status = sn_store_open(&keeper->store, &self->dir, error)) != SN_OK)
        return status;
    sessions->store = keeper->auditor.store = keeper->store;
    sessions->checkpoints = (sn_checkpoints){&self->dir, keeper->keys};
    sessions->upkeep = options->upkeep;
    keeper->datasets = (sn_datasets){&self->dir, keeper->keys, keeper->store, PTHREAD_MUTEX_INITIALIZER};
    if ((status = sn_checkpoints_prepare(&sessions->checkpoints, keeper->store, error)) != SN_OK ||
        (status = sn_datasets_prepare(&keeper->datasets, error)) != SN_OK ||
        (status = sn_ledger_new(&sessions->workers.ledger, keeper->store, error)) != SN_OK)
        return status;
    self->made_admin_token = !sn_state_dir_has(&self->dir, SN_FILE_ADMIN_TOKEN);
    return sn_file_tokens_install(keeper->store, &self->dir, error);
}

static sn_status open_listener(daemon_parts *self, const sn_options *options, sn_error *error)
{
    const bool tls = sn_options_want_tls(options);
    char pin[SN_TLS_PIN_SIZE];

    if (tls) {
        const sn_status status = sn_tls_load(&self->tls.fields, pin, &options->tls, &self->dir, error);
        if (status != SN_OK)
            return status;
        sn_log("the certificate's pin, which clients take as SEALNET_PIN, is %s (also in %s/" SN_FILE_TLS_PIN
               ")",
               pin, options->state_dir);
    } else {
        unlinkat(self->dir.fd, SN_FILE_TLS_PIN, 0); /* clients would expect TLS */
    }
    return blame_flag(sn_listener_open(&self->listener, &options->listen, tls, error), "--listen", error);
}

static sn_status start_front(daemon_parts *self, sn_error *error)
{
    sn_outgoing request = {.kind = SN_MSG_LISTEN,
                           .note = SN_NOTE(self->keeper.options->front),
                           .body = &self->tls,
                           .socket = self->listener.fd,
                           .window = self->keeper.board.fd};
    sn_status status = sn_child_spawn(&self->front, &self->front_program, error);

    if (status == SN_OK)
        status = sn_call(&self->front.channel, &request, NULL, error);
    if (status != SN_OK)
        sn_child_stop(&self->front);
    self->keeper.front_pid = self->front.pid;
    self->keeper.front_starts += status == SN_OK;
    return status;
}

static sn_status resume_jobs(daemon_parts *self, sn_error *error)
{
    sn_keeper *keeper = &self->keeper;

    keeper->jobs.sessions = &keeper->sessions;
    keeper->jobs.datasets = &keeper->datasets;
    keeper->jobs.pool = self->pool;
    return sn_jobs_resume_all(&keeper->jobs, error);
}

/* Only a worker can judge a back end's name, so that one option is refused as late as this. */
static sn_status open_workers(sn_keeper *keeper, sn_error *error)
{
    const sn_status status = sn_worker_kind_open(&keeper->sessions.workers, &keeper->options->worker, error);

    if (status == SN_OK || strcmp(error->field, "backend") != 0)
        return status;
    snprintf(error->code, sizeof error->code, "%s", bad_option);
    return blame_flag(status, "--backend", error);
}

static sn_status start(daemon_parts *self, const sn_options *options, sn_error *error)
{
    sn_keeper *keeper = &self->keeper;
    char endpoint[sizeof self->listener.url + 1];
    sn_status status;

    if ((status = prepare_process(self, error)) != SN_OK ||
        (status = check_sandbox(keeper, error)) != SN_OK ||
        (status = sn_program_find(&self->front_program, "sealnet-front", error)) != SN_OK ||
        (status = open_workers(keeper, error)) != SN_OK ||
        (status = open_state(self, options, error)) != SN_OK ||
        (status = open_listener(self, options, error)) != SN_OK ||
        (status = sn_region_new_window(&keeper->board, sizeof(sn_board), error)) != SN_OK ||
        (status = sn_pool_new(&self->pool, error)) != SN_OK || (status = resume_jobs(self, error)) != SN_OK ||
        (status = start_front(self, error)) != SN_OK)
        return status;
    self->started = true;
    sn_audit(&keeper->auditor, NULL, "start", "", SN_OK);
    sn_log(
        "version %s listens on %s (back end %s, threads %d); the admin token is in %s/" SN_FILE_ADMIN_TOKEN,
        SN_VERSION, self->listener.url, keeper->sessions.workers.setup.backend, options->worker.threads,
        options->state_dir);
    if (self->made_admin_token)
        sn_log("made an admin token, which clients take as SEALNET_TOKEN. Read it with `cat "
               "%s/" SN_FILE_ADMIN_TOKEN "`; for a container, put `docker exec CONTAINER` before that",
               options->state_dir);
    sn_log_queue_flush();
    snprintf(endpoint, sizeof endpoint, "%s\n", self->listener.url);
    return sn_state_dir_write(&self->dir, SN_FILE_ENDPOINT, sn_text_bytes(endpoint), error);
}

/* A front that has ended, or says anything but SN_MSG_CALL, is replaced. */
static void accept_call(daemon_parts *self)
{
    sn_message message;
    sn_error error;
    int *socket = &message.fds[SN_FD_SOCKET];

    sn_status status = sn_receive(&self->front.channel, &message, &error);
    if (status == SN_OK && message.kind == SN_MSG_CALL && *socket) {
        if (sn_pool_submit(self->pool, sn_keeper_serve, &self->keeper, *socket))
            sn_fd_take(socket);
    } else if (status == SN_OK || self->front.channel.broken) {
        sn_child_stop(&self->front);
    }
    sn_message_clear(&message);
}

/* Sessions are tended in rounds, so an idle daemon wakes once a round. Returns the milliseconds until the
 * next. */
static int tend_if_due(daemon_parts *self)
{
    const sn_upkeep *upkeep = &self->keeper.options->upkeep;
    const int64_t now = sn_now_ms();

    if (now >= self->next_round) {
        const bool store = now >= self->next_checkpoints;
        const int64_t idle_round = now + upkeep->idle_seconds * INT64_C(1000);
        if (store)
            self->next_checkpoints = now + upkeep->checkpoint_seconds * INT64_C(1000);
        self->next_round = idle_round < self->next_checkpoints ? idle_round : self->next_checkpoints;
        sn_sessions_tend(&self->keeper.sessions, self->pool, store);
    }
    return (int)(self->next_round - now);
}

/* A container's first process inherits its orphans, on the main thread. Workers belong to the pool's threads,
 * so the only other child that this wait can see is the front, which sn_child_stop collects. */
static void collect_orphans(const daemon_parts *self)
{
    siginfo_t ended = {0};

    while (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT | __WNOTHREAD) == 0 && ended.si_pid != 0 &&
           ended.si_pid != self->front.pid)
        waitpid(ended.si_pid, NULL, 0);
}

/* The daemon is no longer ready. False if it must stop now, as it must at a second signal. */
static bool begin_draining(daemon_parts *self)
{
    const int seconds = self->keeper.options->drain_seconds;

    if (atomic_exchange(&((sn_board *)self->keeper.board.data)->is_stopping, true) || seconds == 0)
        return false;
    sn_log("stopping in %d seconds", seconds);
    alarm(seconds);
    return true;
}

static void serve(daemon_parts *self)
{
    for (;;) {
        struct pollfd waits[] = {{.fd = self->signals, .events = POLLIN},
                                 {.fd = self->front.pid ? self->front.channel.fd : -1, .events = POLLIN}};
        const int until_round = tend_if_due(self);
        struct signalfd_siginfo caught;
        sn_error error;

        /* The pause keeps a front that cannot start from taking a whole CPU. Callers wait in the backlog. */
        if (poll(waits, 2, self->front.pid ? until_round : FRONT_RESTART_MS) == 0 && !self->front.pid &&
            start_front(self, &error) != SN_OK)
            log_error(&error);
        if (waits[0].revents && read(self->signals, &caught, sizeof caught) == sizeof caught) {
            if (caught.ssi_signo == SIGCHLD)
                sn_sessions_reap(&self->keeper.sessions);
            else if (!begin_draining(self))
                return;
        }
        if (waits[1].revents)
            accept_call(self);
        if (waits[0].revents || !self->front.pid)
            collect_orphans(self);
    }
}

/* Returns whether every session was stored whole. */
static bool park_sessions(daemon_parts *self)
{
    sn_sessions *sessions = &self->keeper.sessions;
    const int64_t deadline = sn_now_ms() + self->keeper.options->stop_seconds * INT64_C(1000);

    pthread_mutex_lock(&sessions->lock);
    sessions->lost_changes = false;
    pthread_mutex_unlock(&sessions->lock);
    sn_jobs_pause_all(&self->keeper.jobs);
    for (int pass = 0; pass < 2; pass++) { /* the second is for those that a call held during the first */
        sn_sessions_park_all(sessions, self->pool);
        sn_pool_drain(self->pool, deadline);
    }
    sn_sessions_interrupt(sessions);
    sn_pool_drain(self->pool, INT64_MAX);

    const bool whole =
        sn_sessions_close(sessions); /* before the pool's threads end, and take their workers along */
    if (!whole)
        sn_log_error("some sessions could not be stored, and will resume from their last checkpoints");
    sn_audit(&self->keeper.auditor, NULL, "stop", "", whole ? SN_OK : SN_UNAVAILABLE);
    return whole;
}

static bool stop(daemon_parts *self)
{
    sn_keeper *keeper = &self->keeper;

    if (self->dir.fd)
        unlinkat(self->dir.fd, SN_FILE_ENDPOINT, 0);
    sn_fd_close(&self->listener.fd);
    sn_child_stop(&self->front);
    const bool whole = !self->started || park_sessions(self);
    if (self->started && whole)
        sn_log("stopped, with every session stored");
    sn_jobs_pause_all(&keeper->jobs); /* a start that failed may have resumed some */
    sn_pool_free(self->pool);
    sn_ledger_free(keeper->sessions.workers.ledger);
    sn_region_free(&keeper->board);
    sn_body_clear(&self->tls);
    sn_store_close(keeper->store);
    if (keeper->keys)
        keeper->keys->close(keeper->keys);
    sn_fd_close(&self->dir.fd);
    sn_fd_close(&self->signals);
    return whole;
}

static int run_daemon(const sn_options *options)
{
    daemon_parts self = {
        .keeper = {.options = options,
                   .start_time = time(NULL),
                   .jobs = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER},
                   .auditor.lock = PTHREAD_MUTEX_INITIALIZER,
                   .sessions.lock = PTHREAD_MUTEX_INITIALIZER}};
    sn_error error;

    sn_log_queue_start();
    const sn_status status = start(&self, options, &error);
    if (status == SN_OK) {
        serve(&self);
    } else {
        sn_options_blame_variable(options, &error);
        log_error(&error);
    }
    if (stop(&self) && status == SN_OK)
        return EXIT_SUCCESS;
    return status != SN_OK && strcmp(error.code, bad_option) == 0 ? EXIT_USAGE : EXIT_FAILURE;
}

static int run_copy(const sn_options *options)
{
    const char *to = options->backup ? options->backup : options->state_dir;
    const char *from = options->backup ? options->state_dir : options->restore;
    sn_error error;

    if ((options->backup ? sn_backup : sn_restore)(to, from, &error) != SN_OK) {
        log_error(&error);
        return EXIT_FAILURE;
    }
    sn_log("%s %s to %s, which holds the daemon's keys: keep it private",
           options->backup ? "backed up" : "restored", from, to);
    return EXIT_SUCCESS;
}

static int run(const sn_options *options)
{
    if (!sn_process_start("sealnetd"))
        return EXIT_FAILURE;
    sn_log_set_level(options->front.log_level);
    umask(S_IRWXG | S_IRWXO);
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is one more full disk */
    sn_warn_of_stray_variables();
    return options->backup || options->restore ? run_copy(options) : run_daemon(options);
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
