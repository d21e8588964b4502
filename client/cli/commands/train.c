/* sealnet train */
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
        printf("%s %" PRIu64 " steps (%" PRIu64 " rows) in %.1f s; %s %s\n",
               stopped ? "stopped after" : "trained", meter->done, meter->rows, meter->seconds,
               *path ? "saved" : "kept in session", *path ? path : run->args->text[OPT_SESSION]);
        return;
    }
    json_t *summary = progress_to_json(meter, stopped ? "interrupted" : "done");
    json_object_set_new(summary, "step", json_integer((json_int_t)(run->first_step + meter->done)));
    json_object_set_new(summary, "model", *path ? json_path(path) : json_null());
    print_json(stdout, summary);
}

static bool train(const arguments *args)
{
    training run = {.args = args};
    bool ok = training_start(&run) && training_run(&run) && training_save(&run);
    if (ok)
        print_summary(&run);
    if (ok && args->text[OPT_PLOT])
        ok = plot_write(&run.curves, run.out ? run.out : args->text[OPT_SESSION], args->text[OPT_PLOT]);
    chain_close(&run.model);
    dataset_close(&run.data);
    network_file_free(&run.file);
    owner_key_wipe(&run.key);
    return ok;
}

const command train_command = {
    .name = "train",
    .one_of = OPT(NETWORK) | OPT(MODEL) | OPT(SESSION) | OPT(CFG) | OPT(RESUME),
    .required = OPT(DATA),
    .required_unless_in_place = OPT(OUT),
    .optional = OPT(LABELS) | OPT(LABEL) | OPT(REGRESSION) | OPT(DECIMAL) | OPT(STANDARDIZE) | OPT(HOLDOUT) |
                OPT(PLOT) | OPT(EPOCHS) | OPT(SEED) | OPT(NO_SHUFFLE) | OPT(OWNER) | OPT(NO_OWNER) |
                CFG_OPTIONS | DAEMON_OPTIONS,
    .run = train,
    .summary = "Train a network and save it as a sealed model",
    .details = "--out is needed, except with --session and --resume, which train in place.\n"
               "A cosine or poly schedule with no `steps` gets the length of the run.\n"
               "Ctrl-C saves what has been trained; --resume carries on from there.\n"
               "A new model also opens with your owner key, which is made on first use.\n",
    .example = "--network net.json --data iris.csv --label species --standardize --epochs 50 --out iris.age",
};
