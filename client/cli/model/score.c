#include "client/cli/model/score.h"

#include <math.h>

#include "client/cli/data/scaling.h"
#include "client/cli/interrupt.h"
#include "client/cli/report.h"

/* The output for rows that were just evaluated, or NULL if it would cost rows. A session that others share
 * may have run their rows since, and a scoped token cannot ask for it, so there the rows run again. */
static bool fetch_output(chain *model, const batch *rows, sealnet_reply **output)
{
    const remote *last = &model->parts[model->last];
    if (last->owns_session && sealnet_output(last->session, output) == SEALNET_OK)
        return true;
    return json_is_integer(chain_field(model, PART_SEALED, "rows_left")) ||
           chain_predict(model, rows, output);
}

static void add_errors(score *total, const batch *rows, sealnet_reply *output)
{
    const dataset *data = rows->data;
    size_t count = 0, width = data->form.outputs;
    const float *values = sealnet_reply_floats(output, "scores", &count);
    if (count != rows->rows * width) {
        total->rmse = total->mae = NAN;
        return;
    }
    for (size_t i = 0; i < count; i++) {
        double error = scaling_undo(data->target_scaling, i % width, values[i]) -
                       scaling_undo(data->target_scaling, i % width, rows->truth[i]);
        total->rmse += error * error / (double)width;
        total->mae += fabs(error) / (double)width;
    }
}

static bool add_predictions(score *total, const batch *rows, sealnet_reply *output)
{
    size_t count = 0;
    const int32_t *labels = sealnet_reply_labels(output, "labels", &count);
    if (count != rows->rows) {
        note("there is no confusion matrix, since it would spend max_rows twice in a shared session");
        confusion_free(total->matrix);
        total->matrix = NULL;
        return true;
    }
    for (size_t row = 0; row < count; row++)
        if (!confusion_add(total->matrix, rows->labels[row], labels[row]))
            return false;
    return true;
}

/* The figures are sums until the last batch. */
static bool score_batch(score *total, chain *model, const batch *rows)
{
    sealnet_reply *reply, *output = NULL;
    if (!chain_evaluate(model, rows, &reply))
        return false;
    double correct = sealnet_reply_number(reply, "correct");
    total->loss += sealnet_reply_number(reply, "loss") * (double)rows->rows;
    sealnet_reply_free(reply);
    if (!(correct >= 0 && correct <= (double)rows->rows))
        return fail("the daemon did not say how many rows were correct");
    total->rows += rows->rows;
    total->correct += (size_t)correct;

    bool needs_output = total->matrix || (rows->truth && chain_shows_scores(model, model->last));
    bool ok = (!needs_output || fetch_output(model, rows, &output)) &&
              (!total->matrix || add_predictions(total, rows, output));
    if (rows->truth)
        add_errors(total, rows, output);
    sealnet_reply_free(output);
    return ok;
}

bool score_rows(score *out, chain *model, const dataset *data, const row_list *rows, bool with_matrix)
{
    *out = (score){.is_regression = data->answers->target_count > 0};
    if (with_matrix && !out->is_regression &&
        !(out->matrix = confusion_new(data->form.outputs, chain_classes(model, data))))
        return false;
    feeder *source = feeder_start(data, one_pass(data, rows));
    bool ok = source != NULL;
    while (ok && out->rows < rows->count) {
        const batch *next = feeder_next(source);
        ok = next && !interrupt_requested() && score_batch(out, model, next);
    }
    feeder_stop(source);
    out->loss /= (double)rows->count;
    out->mae /= (double)rows->count;
    out->rmse = sqrt(out->rmse / (double)rows->count);
    return ok;
}

double score_accuracy(const score *result)
{
    return result->is_regression ? NAN : (double)result->correct / (double)result->rows;
}

json_t *score_to_json(const score *result)
{
    json_t *object =
        result->is_regression
            ? json_pack("{sI so? so? so?}", "rows", (json_int_t)result->rows, "rmse", json_real(result->rmse),
                        "mae", json_real(result->mae), "loss", json_real(result->loss))
            : json_pack("{sI sI sf so?}", "rows", (json_int_t)result->rows, "correct",
                        (json_int_t)result->correct, "accuracy", score_accuracy(result), "loss",
                        json_real(result->loss));
    if (result->matrix)
        json_object_update_new(object, confusion_to_json(result->matrix));
    return object;
}

void score_print(const score *result, FILE *out)
{
    if (!result->is_regression)
        fprintf(out, "accuracy %.2f%% (%zu of %zu)", 100 * score_accuracy(result), result->correct,
                result->rows);
    else if (isnan(result->rmse))
        fprintf(out, "%zu rows", result->rows);
    else
        fprintf(out, "rmse %.4g  mae %.4g (%zu rows)", result->rmse, result->mae, result->rows);
    if (!isnan(result->loss))
        fprintf(out, "  loss %#.4g", result->loss);
    fputc('\n', out);
}
