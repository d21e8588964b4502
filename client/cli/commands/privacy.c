/* sealnet privacy */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/commands/commands.h"
#include "client/cli/report.h"
#include "client/cli/resident/resident.h"

/* What the accountant is asked, but for the noise or epsilon. */
static json_t *describe_run(const arguments *args, uint64_t rows, const json_t *budget)
{
    uint64_t batch_rows = args->number[OPT_BATCH];
    if (batch_rows > rows) {
        if (args->text[OPT_ROWS])
            blame_usage();
        note("--batch %" PRIu64 " is more than the %" PRIu64 " rows", batch_rows, rows);
        return NULL;
    }
    double delta =
        json_is_object(budget) ? json_number_value(json_object_get(budget, "delta")) : DEFAULT_DELTA;
    if (args->text[OPT_DELTA])
        delta = args->real[OPT_DELTA];
    resident_warn_of_delta(delta, rows);
    return json_pack("{sf sI sf}", "sample_rate", (double)batch_rows / (double)rows, "steps",
                     (json_int_t)resident_steps(args, rows, batch_rows), "delta", delta);
}

/* Adds the accountant's answer to `run`. */
static bool ask(const remote *daemon, json_t *run, const arguments *args)
{
    sealnet_reply *reply;
    json_t *question = json_pack("{so* so*}", "noise", option_real(args, OPT_NOISE), "epsilon",
                                 option_real(args, OPT_EPSILON));
    json_object_update(question, run);
    char *body = dump_json(question);
    bool ok = (body || fail_memory()) &&
              remote_ok(daemon, sealnet_privacy(daemon->client, body, &reply), "refused") &&
              (json_object_update_new(run, remote_take_fields(reply)) == 0 || fail_memory());
    free(body);
    return ok;
}

/* A reader is shown its own entry alone, so a list of one holds the cap that may bind this caller. */
static void warn_of_limits(const json_t *run, const json_t *budget, const json_t *readers)
{
    const double epsilon = json_number_value(json_object_get(run, "epsilon"));
    const double limit = json_number_value(json_object_get(budget, "epsilon"));
    const char *reader;
    double cap;
    if (!json_equal(json_object_get(run, "delta"), json_object_get(budget, "delta")))
        return;
    if (epsilon > limit)
        note("warning: this run alone would pass the dataset's budget of %g", limit);
    else if (json_unpack((json_t *)readers, "[{ss sF}!]", "key", &reader, "epsilon", &cap) == 0 &&
             epsilon > cap)
        note("warning: this run alone would pass the cap of %g on the reader %s", cap, reader);
}

static void add_limits(json_t *run, const json_t *description)
{
    json_t *budget = json_object_get(description, "budget"),
           *readers = json_object_get(description, "readers");
    json_object_set(run, "budget", budget);
    json_object_set(run, "spent", json_object_get(description, "spent"));
    if (json_array_size(readers))
        json_object_set(run, "readers", readers);
    warn_of_limits(run, budget, readers);
}

static bool privacy(const arguments *args)
{
    const char *id = args->text[OPT_DATASET];
    remote daemon;
    json_t *description = NULL, *run = NULL;
    bool ok = remote_connect(&daemon, args) && (!id || (description = resident_describe(&daemon, id)));
    json_t *budget = json_object_get(description, "budget");
    uint64_t rows = id ? resident_rows(description) : (uint64_t)args->number[OPT_ROWS];

    ok = ok && (run = describe_run(args, rows, budget)) && ask(&daemon, run, args);
    if (ok && json_is_object(budget))
        add_limits(run, description);
    if (ok)
        print_result(args->text[OPT_JSON], json_incref(run), print_fields);
    json_decref(run);
    json_decref(description);
    remote_close(&daemon);
    return ok;
}

const command privacy_command = {
    .name = "privacy",
    .one_of = OPT(DATASET) | OPT(ROWS),
    .also_one_of = OPT(EPSILON) | OPT(NOISE),
    .required = OPT(BATCH),
    .optional = OPT(EPOCHS) | OPT(DELTA) | DAEMON_OPTIONS,
    .run = privacy,
    .summary = "Plan a private run: the noise for an epsilon, or the epsilon of a noise",
    .details = "It spends nothing. `epsilon` is what a job is charged, and `epsilon_rdp` is the looser Renyi "
               "bound.\n",
    .example = "--rows 60000 --batch 2048 --epochs 40 --epsilon 3",
};
