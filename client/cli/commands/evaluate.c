/* sealnet evaluate */
#include "client/cli/commands/commands.h"
#include "client/cli/model/score.h"
#include "client/cli/report.h"

static void print_score(const score *result, bool json)
{
    if (json) {
        print_json(stdout, score_to_json(result));
        return;
    }
    score_print(result, stdout);
    if (result->matrix)
        confusion_print(result->matrix, stdout);
}

static bool evaluate(const arguments *args)
{
    chain model = {0};
    dataset data = {0};
    score result = {0};
    bool ok = chain_open_with_data(&model, &data, args, DATA_TO_EVALUATE) &&
              score_rows(&result, &model, &data, &data.used, true);
    if (ok)
        print_score(&result, args->text[OPT_JSON] != NULL);
    confusion_free(result.matrix);
    chain_close(&model);
    dataset_close(&data);
    return ok;
}

const command evaluate_command = {
    .name = "evaluate",
    .one_of = OPT(MODEL) | OPT(SESSION) | OPT(CFG),
    .required = OPT(DATA),
    .optional = OPT(LABELS) | OPT(LABEL) | OPT(REGRESSION) | OPT(DECIMAL) | CFG_OPTIONS | DAEMON_OPTIONS,
    .run = evaluate,
    .summary = "Measure a model's accuracy on labelled rows",
    .details =
        "Also prints each class's accuracy, a confusion matrix, and the loss where the policy shows it.\n",
    .example = "--model lenet.age --data test-images.gz --labels test-labels.gz",
};
