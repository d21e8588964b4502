/* sealnet predict */
#include <strings.h>

#include "client/cli/commands/commands.h"
#include "client/cli/data/darknet.h"
#include "client/cli/files.h"
#include "client/cli/interrupt.h"
#include "client/cli/model/chain.h"
#include "client/cli/model/predictions.h"
#include "client/cli/report.h"

/* A file named like a spreadsheet's will be opened in one, so names in it must be safe there. */
static predictions_format choose_format(const arguments *args, const json_t *classes)
{
    const char *extension = args->text[OPT_OUT] ? strrchr(args->text[OPT_OUT], '.') : NULL;
    if (args->text[OPT_JSON])
        return PREDICTIONS_JSON;
    bool is_csv = args->text[OPT_CSV] || (classes && extension && strcasecmp(extension, ".csv") == 0);
    return is_csv ? PREDICTIONS_CSV : PREDICTIONS_PLAIN;
}

/* A cfg has no class names, so darknet's .data file gives them to the data. */
static bool read_names(dataset *data, const arguments *args)
{
    const char *path = args->text[OPT_NAMES];
    if (!path && args->text[OPT_CFG] && darknet_is_data_file(args->text[OPT_DATA]))
        path = args->text[OPT_DATA];
    if (!path)
        return true;
    darknet_data file;
    json_t *names = darknet_data_read(&file, path) ? darknet_class_names(&file) : NULL;
    darknet_data_free(&file);
    json_decref(data->inputs.classes);
    data->inputs.classes = names;
    return names != NULL;
}

static bool predict_rows(FILE *out, chain *model, const dataset *data, const arguments *args)
{
    const json_t *classes = chain_classes(model, data);
    predictions results = {.out = out,
                           .format = choose_format(args, classes ? classes : data->target_scaling),
                           .data = data,
                           .classes = classes,
                           .targets = json_object_get(chain_record(model), "targets")};
    if (data->target_scaling && !chain_shows_scores(model, model->last))
        return fail(
            "this model predicts numbers, but its policy shows only labels; its owner can seal it again "
            "with \"output\": \"scores\"");
    feeder *source = feeder_start(data, one_pass(data, &data->used));
    bool ok = source != NULL;
    while (ok && results.written < data->used.count && !ferror(out)) {
        sealnet_reply *reply = NULL;
        const batch *rows = feeder_next(source);
        ok = rows && !interrupt_requested() && chain_predict(model, rows, &reply) &&
             predictions_add(&results, reply, rows->rows);
        sealnet_reply_free(reply);
    }
    feeder_stop(source);
    return ok;
}

static bool predict(const arguments *args)
{
    const char *const *given = args->text;
    const char *path = given[OPT_OUT], *inputs[] = {given[OPT_MODEL], given[OPT_DATA], given[OPT_CFG],
                                                    given[OPT_WEIGHTS], given[OPT_NAMES]};
    chain model = {0};
    dataset data = {0};
    output_file file = {0};

    if (given[OPT_CSV] && given[OPT_JSON])
        return fail_usage("--csv and --json exclude each other");
    bool ok = (!path || output_check(path, inputs, sizeof inputs / sizeof *inputs)) &&
              chain_open_with_data(&model, &data, args, DATA_TO_PREDICT) && read_names(&data, args);
    interrupt_defer();
    ok = ok && (!path || output_open(&file, path)) &&
         predict_rows(path ? file.stream : stdout, &model, &data, args) &&
         (path ? output_commit(&file) : flush_results());
    output_discard(&file);
    chain_close(&model);
    dataset_close(&data);
    return ok;
}

const command predict_command = {
    .name = "predict",
    .one_of = OPT(MODEL) | OPT(SESSION) | OPT(CFG),
    .required = OPT(DATA),
    .optional = OPT(OUT) | OPT(CSV) | OPT(NAMES) | OPT(LABEL) | OPT(DECIMAL) | CFG_OPTIONS | DAEMON_OPTIONS,
    .run = predict,
    .summary = "Print each row's class or values, one row per line",
    .details = "With --json, each line also has `top` or `scores`, where the model's policy shows them.\n",
    .example = "--model lenet.age --data test-images.gz --out classes.txt",
};
