/* sealnet train */
#include <inttypes.h>
#include <sys/random.h>

#include "client/cli/commands/commands.h"
#include "client/cli/files.h"
#include "client/cli/interrupt.h"
#include "client/cli/progress.h"
#include "client/cli/remote.h"
#include "client/cli/report.h"

enum { DEFAULT_BATCH = 64 }; /* the daemon's */

typedef struct {
    const arguments *args;
    network_file file;
    dataset data;
    remote daemon;
    uint64_t seed;       /* of the rows' order */
    uint64_t first_step; /* the model's count of updates before this run */
    progress meter;
} training;

static uint64_t steps_per_epoch(const training *run, size_t batch)
{
    return (run->data.inputs.rows + batch - 1) / batch;
}

/* The network's schedule, if it is of a kind whose rate falls to 0 at `steps`. */
static json_t *finite_schedule(const json_t *network)
{
    json_t *schedule = json_object_get(network, "schedule");
    const char *type = json_string_value(json_object_get(schedule, "type"));
    return type && (strcmp(type, "cosine") == 0 || strcmp(type, "poly") == 0) ? schedule : NULL;
}

/* Adds what only this run knows. Whatever is wrong with the file is left for the daemon to name. */
static bool complete_network(const training *run)
{
    json_t *network = run->file.network, *schedule = finite_schedule(network);
    double batch = json_number_value(json_object_get(network, "batch"));
    uint64_t steps = run->args->number[OPT_EPOCHS] *
                     steps_per_epoch(run, batch >= 1 && batch <= INT_MAX ? (size_t)batch : DEFAULT_BATCH);
    int failed = 0;
    if (schedule && !json_object_get(schedule, "steps"))
        failed |= json_object_set_new(schedule, "steps", json_integer((json_int_t)steps));
    if (run->args->text[OPT_SEED])
        failed |= json_object_set_new(network, "seed", json_integer(run->args->number[OPT_SEED]));
    return !failed || fail_memory();
}

static bool choose_seed(training *run)
{
    const json_t *in_file = json_object_get(run->file.network, "seed");
    if (run->args->text[OPT_SEED])
        run->seed = run->args->number[OPT_SEED];
    else if (json_is_integer(in_file))
        run->seed = json_integer_value(in_file);
    else if (getentropy(&run->seed, sizeof run->seed) != 0)
        return fail("the system gave no random seed; give one with --seed");
    return true;
}

static bool prepare(training *run)
{
    const char *const *given = run->args->text;
    const char *inputs[] = {given[OPT_NETWORK], given[OPT_DATA], given[OPT_LABELS]};
    if (!output_check(given[OPT_OUT], inputs, sizeof inputs / sizeof *inputs))
        return false;
    if (given[OPT_MODEL])
        return remote_open_with_data(&run->daemon, &run->data, run->args);
    return network_file_read(&run->file, given[OPT_NETWORK]) &&
           dataset_open(&run->data, given[OPT_DATA], given[OPT_LABELS]) && complete_network(run) &&
           remote_connect(&run->daemon, run->args) && remote_create(&run->daemon, &run->file) &&
           remote_bind(&run->daemon, &run->data);
}

/* Steps past the end of a schedule would learn nothing, so the run stops there. */
static bool plan_steps(training *run)
{
    const json_t *schedule = finite_schedule(json_object_get(run->daemon.description, "network"));
    uint64_t end = schedule ? (uint64_t)json_integer_value(json_object_get(schedule, "steps")) : UINT64_MAX;
    uint64_t per_epoch = steps_per_epoch(run, run->data.form.batch),
             steps = run->args->number[OPT_EPOCHS] * per_epoch;

    run->first_step = json_integer_value(json_object_get(run->daemon.description, "step"));
    if (run->first_step >= end)
        return fail("the model's schedule ended at step %" PRIu64
                    ", so its learning rate is 0; to train in several "
                    "runs, give the network's schedule more `steps`",
                    end);
    if (steps > end - run->first_step) {
        steps = end - run->first_step;
        note("the schedule ends at step %" PRIu64 ", so this run stops after %" PRIu64 " steps", end, steps);
    }
    run->meter = progress_start(steps, per_epoch, run->args->text[OPT_JSON] != NULL);
    return true;
}

/* The batch follows from the model's step count, so a run that was stopped goes on where it left off. */
static bool take_step(training *run)
{
    uint64_t step = run->first_step + run->meter.done, per_epoch = run->meter.steps_per_epoch;
    bool needs_order = !run->args->text[OPT_NO_SHUFFLE] && (run->meter.done == 0 || step % per_epoch == 0);
    if (needs_order && !dataset_shuffle(&run->data, run->seed, step / per_epoch))
        return false;
    size_t rows = dataset_load_batch(&run->data, step % per_epoch * run->data.form.batch);
    if (!rows)
        return false;

    char text[64];
    sealnet_reply *reply;
    snprintf(text, sizeof text, "{\"expect_step\": %" PRIu64 "}", step);
    sealnet_request_fields(run->data.request, text);
    sealnet_status status = sealnet_step(run->daemon.session, run->data.request, &reply);
    if (status != SEALNET_OK) {
        snprintf(text, sizeof text, "step %" PRIu64, step + 1);
        return remote_ok(&run->daemon, status, text);
    }
    progress_advance(&run->meter, rows, sealnet_reply_number(reply, "loss"));
    sealnet_reply_free(reply);
    return true;
}

static bool take_steps(training *run)
{
    while (run->meter.done < run->meter.steps && !interrupt_requested())
        if (!take_step(run))
            return false;
    progress_finish();
    return run->meter.done || fail("stopped before the first step, so nothing was saved");
}

static bool save(training *run)
{
    sealnet_reply *reply;
    bool ok =
        remote_ok(&run->daemon, sealnet_save_model(run->daemon.session, &reply), "cannot seal the model");
    if (ok) {
        sn_bytes model;
        model.data = sealnet_reply_bytes(reply, &model.size);
        ok = write_file(run->args->text[OPT_OUT], model);
    }
    sealnet_reply_free(reply);
    if (!ok) {
        run->daemon.owns_session = false;
        note("the trained model stays on the daemon: GET /v1/sessions/%s/model",
             sealnet_session_id(run->daemon.session));
    }
    return ok;
}

static void print_summary(const training *run)
{
    const progress *meter = &run->meter;
    const char *path = run->args->text[OPT_OUT];
    bool stopped = meter->done < meter->steps;
    if (meter->style != PROGRESS_JSON) {
        printf("%s %" PRIu64 " steps (%" PRIu64 " rows) in %.1f s; saved %s\n",
               stopped ? "stopped after" : "trained", meter->done, meter->rows, meter->seconds, path);
        return;
    }
    json_t *summary = progress_to_json(meter, stopped ? "interrupted" : "done");
    json_object_set_new(summary, "step", json_integer((json_int_t)(run->first_step + meter->done)));
    json_object_set_new(summary, "model", json_path(path));
    print_json(stdout, summary);
}

static bool train(const arguments *args)
{
    training run = {.args = args};
    bool ok = prepare(&run) && choose_seed(&run) && plan_steps(&run) && take_steps(&run) && save(&run);
    if (ok)
        print_summary(&run);
    remote_close(&run.daemon);
    dataset_close(&run.data);
    network_file_free(&run.file);
    return ok;
}

const command train_command = {
    .name = "train",
    .one_of = OPT(NETWORK) | OPT(MODEL),
    .required = OPT(DATA) | OPT(LABELS) | OPT(OUT),
    .optional = OPT(EPOCHS) | OPT(SEED) | OPT(NO_SHUFFLE) | DAEMON_OPTIONS,
    .run = train,
    .summary = "Train a network and save it as a sealed model",
    .details = "A cosine or poly schedule with no `steps` gets the length of the run.\n"
               "Ctrl-C saves what has been trained; --model carries on from there.\n",
    .example = "--network lenet.json --data images.gz --labels labels.gz --epochs 2 --out lenet.age",
};
