/* sealnet train, and sealnet federation contribute, which is the same run with another result. */
#include <inttypes.h>

#include "client/cli/commands/commands.h"
#include "client/cli/report.h"
#include "client/cli/training/training.h"

static void print_summary(const training *run)
{
    const progress *meter = &run->meter;
    const char *path = run->saved_as;
    bool stopped = meter->done < meter->steps;
    if (meter->style != PROGRESS_JSON) {
        char spent[64] = "";
        if (run->epsilon > 0)
            snprintf(spent, sizeof spent, "; spent epsilon %.6g at delta %g", run->epsilon, run->delta);
        printf("%s %" PRIu64 " step%s (%" PRIu64 " row%s) in %.1f s%s; %s %s\n",
               stopped ? "stopped after" : "trained", meter->done, meter->done == 1 ? "" : "s", meter->rows,
               meter->rows == 1 ? "" : "s", meter->seconds, spent, *path ? "saved" : "kept in session",
               *path ? path : run->args->text[OPT_SESSION]);
        return;
    }
    json_t *summary = progress_to_json(meter, stopped ? "interrupted" : "done");
    json_object_set_new(summary, "step", json_integer((json_int_t)(run->first_step + meter->done)));
    json_object_set_new(summary, run->contributes ? "contribution" : "model",
                        *path ? json_path(path) : json_null());
    if (run->resident)
        json_object_set_new(summary, "job", json_string(run->job));
    if (run->epsilon > 0)
        json_object_update_new(summary, json_pack("{sf sf sf}", "epsilon", run->epsilon, "delta", run->delta,
                                                  "noise", run->noise));
    print_json(stdout, summary);
}

static bool run_training(const arguments *args, bool contributes)
{
    training run = {.args = args, .contributes = contributes};
    bool ok = training_start(&run) && (run.resident ? training_run_job(&run) : training_run(&run)) &&
              training_save(&run);
    if (ok)
        print_summary(&run);
    if (ok && args->text[OPT_PLOT])
        ok = plot_write(&run.curves, run.out ? run.out : args->text[OPT_SESSION], args->text[OPT_PLOT]);
    chain_close(&run.model);
    dataset_close(&run.data);
    network_file_free(&run.file);
    json_decref(run.resident);
    owner_key_wipe(&run.key);
    return ok && !run.was_cut_short;
}

static bool train(const arguments *args)
{
    return run_training(args, false);
}

static bool contribute(const arguments *args)
{
    return run_training(args, true);
}

const command train_command = {
    .name = "train",
    .one_of = OPT(NETWORK) | OPT(MODEL) | OPT(SESSION) | OPT(CFG) | OPT(RESUME),
    .also_one_of = OPT(DATA) | OPT(DATASET),
    .required_unless_in_place = OPT(OUT),
    .optional = READING_OPTIONS | JOB_OPTIONS | OPT(STANDARDIZE) | OPT(HOLDOUT) | OPT(PLOT) | OPT(EPOCHS) |
                OPT(SEED) | OPT(NO_SHUFFLE) | OPT(OWNER) | OPT(NO_OWNER) | CFG_OPTIONS | DAEMON_OPTIONS,
    .run = train,
    .summary = "Train a network and save it as a sealed model",
    .details = "--out is needed, except with --session and --resume, which train in place.\n"
               "A cosine or poly schedule with no `steps` gets the length of the run.\n"
               "Ctrl-C saves what has been trained; --resume carries on from there.\n"
               "With --dataset the daemon trains by itself, and privately if given --epsilon or --noise.\n"
               "That epsilon is charged in full at the start, and Ctrl-C gives none of it back.\n"
               "A new model also opens with your owner key, which is made on first use.\n",
    .example = "--network net.json --data iris.csv --label species --standardize --epochs 50 --out iris.age",
};

const command federation_contribute_command = {
    .name = "federation contribute",
    .one_of = OPT(DATA) | OPT(DATASET),
    .required = OPT(MODEL) | OPT(ACCEPTS) | OPT(OUT),
    .optional = READING_OPTIONS | JOB_OPTIONS | OPT(HOLDOUT) | OPT(EPOCHS) | OPT(SEED) | OPT(NO_SHUFFLE) |
                OPT(SIGNER) | DAEMON_OPTIONS,
    .run = contribute,
    .summary = "Train a round's model at a site, and write the contribution",
    .details = "It trains as 'sealnet train' does. Only the aggregator's daemon can open the result.\n"
               "A model that --accepts or --signer rules out is refused before any row is read.\n",
    .example = "--model round0.age --accepts accepts.json --data visits.csv --label outcome --out north.age",
};
