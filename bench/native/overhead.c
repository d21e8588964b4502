/* Times a training step on the engine, and then through libsealnet and the daemon of SEALNET_STATE_DIR. */
#include <err.h>
#include <math.h>
#include <unistd.h>

#include "bench/native/measure.h"
#include "bench/native/subject.h"
#include "client/lib/sealnet.h"

enum { ROUNDS = 10, SETTLE_US = 20000 };

typedef struct {
    sealnet_client *client;
    sealnet_session *session;
    sealnet_request *request;
} remote;

static void require(const remote *self, sealnet_status status)
{
    if (status != SEALNET_OK)
        errx(1, "%s", sealnet_error_message(self->client));
}

static remote open_remote(const char *session_id, const bench_subject *twin)
{
    remote self = {.client = sealnet_client_new(), .request = sealnet_request_new()};
    const size_t shape[] = {twin->batch.rows, nn_shape_size(twin->model->network.values.input)};

    if (!self.client)
        errx(1, "out of memory");
    require(&self, sealnet_session_attach(self.client, session_id, &self.session));
    const nn_shape row = twin->model->network.values.input;
    const size_t image[] = {twin->batch.rows, (size_t)row.c, (size_t)row.h, (size_t)row.w};
    sealnet_request_tensor(self.request, "input", SEALNET_F32, row.flat ? 2 : 4, row.flat ? shape : image,
                           twin->batch.input);
    sealnet_request_labels(self.request, twin->batch.labels, twin->batch.rows);
    return self;
}

static void remote_step(void *context)
{
    remote *self = context;
    sealnet_reply *reply;

    require(self, sealnet_step(self->session, self->request, &reply));
    sealnet_reply_free(reply);
}

static double take_turn(bench_task task, double seconds)
{
    usleep(SETTLE_US); /* the other side's threads stop spinning */
    return bench_mean(task, seconds);
}

int main(int argc, char **argv)
{
    bench_subject direct;
    double engine = INFINITY, daemon = INFINITY;

    if (argc != 5)
        errx(2, "usage: overhead NETWORK.json SESSION_ID THREADS SECONDS");
    const double seconds = bench_positive(argv[4]);
    bench_subject_open(
        &direct, &(bench_setup){.path = argv[1], .threads = (int)bench_positive(argv[3]), .train = true});
    remote served = open_remote(argv[2], &direct);

    for (int i = 0; i < ROUNDS; i++) {
        engine = fmin(engine, take_turn((bench_task){bench_subject_step, &direct}, seconds));
        daemon = fmin(daemon, take_turn((bench_task){remote_step, &served}, seconds));
    }
    bench_print_json(json_pack("{sf sf}", "engine", engine, "daemon", daemon));

    sealnet_request_free(served.request);
    sealnet_session_free(served.session);
    sealnet_client_free(served.client);
    bench_subject_close(&direct);
    return 0;
}
