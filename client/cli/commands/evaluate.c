/* sealnet evaluate */
#include <math.h>

#include "client/cli/commands/commands.h"
#include "client/cli/interrupt.h"
#include "client/cli/remote.h"
#include "client/cli/report.h"

typedef struct {
    size_t rows, correct;
    double loss_sum; /* NaN if the policy hides the loss */
} tally;

static bool score_batch(tally *total, const remote *daemon, dataset *data)
{
    sealnet_reply *reply;
    size_t rows = dataset_load_batch(data, total->rows);
    if (!rows ||
        !remote_ok(daemon, sealnet_evaluate(daemon->session, data->request, &reply), "cannot evaluate"))
        return false;
    double correct = sealnet_reply_number(reply, "correct");
    total->loss_sum += sealnet_reply_number(reply, "loss") * (double)rows;
    sealnet_reply_free(reply);
    if (!(correct >= 0 && correct <= (double)rows))
        return fail("the daemon did not say how many rows were correct");
    total->rows += rows;
    total->correct += (size_t)correct;
    return true;
}

static void print_tally(const tally *total, bool json)
{
    double accuracy = (double)total->correct / (double)total->rows,
           loss = total->loss_sum / (double)total->rows;
    if (json) {
        print_json(stdout,
                   json_pack("{sI sI sf so?}", "rows", (json_int_t)total->rows, "correct",
                             (json_int_t)total->correct, "accuracy", accuracy, "loss", json_real(loss)));
        return;
    }
    printf("accuracy %.2f%% (%zu of %zu)", 100 * accuracy, total->correct, total->rows);
    if (!isnan(loss))
        printf("  loss %#.4g", loss);
    putchar('\n');
}

static bool evaluate(const arguments *args)
{
    remote daemon = {0};
    dataset data = {0};
    tally total = {0};
    bool ok = remote_open_with_data(&daemon, &data, args);
    while (ok && total.rows < data.inputs.rows)
        ok = !interrupt_requested() && score_batch(&total, &daemon, &data);
    if (ok)
        print_tally(&total, args->text[OPT_JSON] != NULL);
    remote_close(&daemon);
    dataset_close(&data);
    return ok;
}

const command evaluate_command = {
    .name = "evaluate",
    .one_of = OPT(MODEL) | OPT(SESSION),
    .required = OPT(DATA) | OPT(LABELS),
    .optional = DAEMON_OPTIONS,
    .run = evaluate,
    .summary = "Measure a model's accuracy on labelled rows",
    .details = "Also prints the loss, where the model's policy shows it.\n",
    .example = "--model lenet.age --data test-images.gz --labels test-labels.gz",
};
