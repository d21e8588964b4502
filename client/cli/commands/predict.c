/* sealnet predict */
#include "client/cli/commands/commands.h"
#include "client/cli/files.h"
#include "client/cli/interrupt.h"
#include "client/cli/remote.h"
#include "client/cli/report.h"

/* One row of the reply's tensor `name`, as a flat list, or NULL if the policy left the tensor out. */
static json_t *tensor_row(sealnet_reply *reply, const char *name, size_t row, size_t rows)
{
    size_t count;
    const float *floats = sealnet_reply_floats(reply, name, &count);
    const int32_t *labels = floats ? NULL : sealnet_reply_labels(reply, name, &count);
    if (!floats && !labels)
        return NULL;
    json_t *list = json_array();
    for (size_t width = count / rows, i = row * width; i < (row + 1) * width; i++)
        json_array_append_new(list, floats ? json_real(floats[i]) : json_integer(labels[i]));
    return list;
}

static bool print_batch(FILE *out, sealnet_reply *reply, size_t first, size_t rows, bool json)
{
    size_t count;
    const int32_t *labels = sealnet_reply_labels(reply, "labels", &count);
    if (count != rows)
        return fail("the daemon gave %zu labels for %zu rows", count, rows);
    for (size_t row = 0; row < rows; row++) {
        if (json)
            print_json(out, json_pack("{sI si so* so*}", "row", (json_int_t)(first + row), "label",
                                      labels[row], "top", tensor_row(reply, "top", row, rows), "scores",
                                      tensor_row(reply, "scores", row, rows)));
        else
            fprintf(out, "%d\n", labels[row]);
    }
    return true;
}

/* A failed write only ends the loop: whoever closes `out` reports it. */
static bool predict_rows(FILE *out, const remote *daemon, dataset *data, bool json)
{
    bool ok = true;
    for (size_t first = 0; ok && first < data->inputs.rows && !ferror(out); first += data->form.batch) {
        sealnet_reply *reply = NULL;
        size_t rows = dataset_load_batch(data, first);
        ok = rows && !interrupt_requested() &&
             remote_ok(daemon, sealnet_predict(daemon->session, data->request, &reply), "cannot predict") &&
             print_batch(out, reply, first, rows, json);
        sealnet_reply_free(reply);
    }
    return ok;
}

static bool predict(const arguments *args)
{
    const char *path = args->text[OPT_OUT], *inputs[] = {args->text[OPT_MODEL], args->text[OPT_DATA]};
    remote daemon = {0};
    dataset data = {0};
    output_file file = {0};

    bool ok = (!path || output_check(path, inputs, sizeof inputs / sizeof *inputs)) &&
              remote_open_with_data(&daemon, &data, args);
    interrupt_defer();
    ok = ok && (!path || output_open(&file, path)) &&
         predict_rows(path ? file.stream : stdout, &daemon, &data, args->text[OPT_JSON] != NULL) &&
         (path ? output_commit(&file) : flush_results());
    output_discard(&file);
    remote_close(&daemon);
    dataset_close(&data);
    return ok;
}

const command predict_command = {
    .name = "predict",
    .one_of = OPT(MODEL) | OPT(SESSION),
    .required = OPT(DATA),
    .optional = OPT(OUT) | DAEMON_OPTIONS,
    .run = predict,
    .summary = "Print each row's class, one per line",
    .details = "With --json, each line also has `top` or `scores`, where the model's policy shows them.\n",
    .example = "--model lenet.age --data test-images.gz --out classes.txt",
};
