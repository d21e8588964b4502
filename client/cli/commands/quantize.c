/* sealnet quantize */
#include <inttypes.h>
#include <string.h>

#include "client/cli/commands/commands.h"
#include "client/cli/files.h"
#include "client/cli/interrupt.h"
#include "client/cli/model/score.h"
#include "client/cli/report.h"
#include "proto/command.h"

enum { CALIBRATION_ROWS = 256 }; /* unless --rows is given */

static const struct {
    const char *name;
    int bytes;
} dtypes[] = {{"int8", 1}, {"bf16", 2}, {"f32", 4}};

/* A model in one type. */
typedef struct {
    const char *dtype;
    score result; /* of no rows, without --data */
    int64_t weight_bytes;
} measurement;

/* The place in `dtypes`, or -1. */
static int find_dtype(const char *name)
{
    for (size_t i = 0; name && i < sizeof dtypes / sizeof *dtypes; i++)
        if (strcmp(dtypes[i].name, name) == 0)
            return (int)i;
    return -1;
}

/* ---- Measuring ---- */

/* A node's flops are a multiplication and an addition for each weight at each pixel of its output. */
static int64_t weight_bytes_of(const json_t *node)
{
    const json_t *shape = json_object_get(node, "shape");
    const int dtype = find_dtype(json_string_value(json_object_get(node, "dtype")));
    double weights = json_number_value(json_object_get(node, "flops")) / 2;
    for (size_t i = 1; i < json_array_size(shape); i++)
        weights /= json_number_value(json_array_get(shape, i));
    return dtype >= 0 && weights > 0 && weights < (double)SN_MAX_MODEL_BODY
               ? (int64_t)weights * dtypes[dtype].bytes
               : 0;
}

static bool measure_size(measurement *out, const remote *daemon)
{
    sealnet_reply *reply;
    if (!remote_ok(daemon, sealnet_plan(daemon->session, &reply), "cannot plan"))
        return false;
    json_t *plans = remote_take_fields(reply);
    const json_t *nodes = json_object_get(json_object_get(plans, "inference"), "nodes");
    for (size_t i = 0; i < json_array_size(nodes); i++)
        out->weight_bytes += weight_bytes_of(json_array_get(nodes, i));
    json_decref(plans);
    return true;
}

static bool measure(measurement *out, chain *model, const dataset *data)
{
    const int dtype = find_dtype(json_string_value(chain_field(model, PART_SEALED, "dtype")));
    if (dtype < 0)
        return fail("the daemon does not say which type the model runs in; it may be too old to quantize");
    out->dtype = dtypes[dtype].name;
    return measure_size(out, &model->parts[PART_SEALED]) &&
           (!data->used.count || score_rows(&out->result, model, data, &data->used, false));
}

static json_t *measurement_to_json(const measurement *m)
{
    json_t *object = m->result.rows ? score_to_json(&m->result) : json_object();
    json_object_update_new(
        object, json_pack("{ss sI}", "dtype", m->dtype, "weight_bytes", (json_int_t)m->weight_bytes));
    return object;
}

static void print_measurement(const char *when, const measurement *m)
{
    printf("%-6s  %-4s  %10" PRId64 " bytes of weights%s", when, m->dtype, m->weight_bytes,
           m->result.rows ? "  " : "\n");
    if (m->result.rows)
        score_print(&m->result, stdout);
}

static void report(const arguments *args, const measurement *before, const measurement *after)
{
    const char *out = args->text[OPT_OUT];
    if (args->text[OPT_JSON]) {
        print_json(stdout,
                   json_pack("{so so so}", "before", measurement_to_json(before), "after",
                             measurement_to_json(after), "model", out ? json_path(out) : json_null()));
        return;
    }
    print_measurement("before", before);
    print_measurement("after", after);
}

/* ---- Quantizing ---- */

static size_t count_calibration_rows(const arguments *args, const char *dtype, const dataset *data)
{
    const size_t asked = args->text[OPT_ROWS] ? (size_t)args->number[OPT_ROWS] : CALIBRATION_ROWS;
    if (strcmp(dtype, "int8") != 0)
        return 0;
    return asked < data->used.count ? asked : data->used.count;
}

/* `rows` may be NULL. */
static bool send_request(remote *daemon, const char *dtype, const batch *rows)
{
    char fields[32];
    sealnet_request *request = sealnet_request_new();
    snprintf(fields, sizeof fields, "{\"dtype\": \"%s\"}", dtype);
    sealnet_request_fields(request, fields);
    if (rows)
        batch_put_inputs(request, rows);
    sealnet_status status = sealnet_quantize(daemon->session, request, NULL);
    sealnet_request_free(request);
    return remote_ok(daemon, status, "cannot quantize") && remote_describe(daemon);
}

/* The rows are drawn from all over the data, which may be sorted by class. */
static bool change_dtype(remote *daemon, const char *dtype, const dataset *data, size_t count)
{
    if (count == 0)
        return send_request(daemon, dtype, NULL);
    feeder *source = feeder_start(
        data, (feed_plan){.rows = &data->used, .batch_rows = count, .count = 1, .shuffled = true});
    const batch *rows = source ? feeder_next(source) : NULL;
    bool ok = rows && send_request(daemon, dtype, rows);
    feeder_stop(source);
    return ok;
}

static bool check_options(const arguments *args, const char *dtype)
{
    const char *out = args->text[OPT_OUT];
    const char *inputs[] = {args->text[OPT_DATA], args->text[OPT_LABELS]};
    if (find_dtype(dtype) < 0)
        return fail_usage("--dtype must be int8, bf16 or f32");
    const bool calibrates = strcmp(dtype, "int8") == 0;
    if (calibrates && !args->text[OPT_DATA])
        return fail_usage("int8 is calibrated on rows, so give --data; --dtype bf16 needs none");
    return (calibrates || options_refuse(args, OPT(ROWS), "is for calibrating int8")) &&
           (args->text[OPT_DATA] || options_refuse(args, READING_OPTIONS, "goes with --data")) &&
           (!out || output_check(out, inputs, sizeof inputs / sizeof *inputs));
}

/* Refuses, before any row is spent, what the daemon would refuse after the first measurement. */
static bool check_model(const chain *model, const dataset *data, size_t calibration_rows)
{
    if (model->first != model->last)
        return fail("a model that is split into several files cannot be quantized as a whole");
    if (calibration_rows > 0 &&
        json_is_false(json_object_get(chain_field(model, PART_SEALED, "policy"), "train")))
        return fail(
            "the policy forbids calibrating for int8, as its train is false; bf16 needs no calibration");
    return remote_check_rows(&model->parts[PART_SEALED], 2 * (uint64_t)data->used.count + calibration_rows);
}

static bool quantize_model(chain *model, const dataset *data, const arguments *args, const char *dtype)
{
    const size_t rows = count_calibration_rows(args, dtype, data);
    remote *daemon = &model->parts[PART_SEALED];
    measurement before = {0}, after = {0};
    if (!check_model(model, data, rows) || !measure(&before, model, data) ||
        !change_dtype(daemon, dtype, data, rows) || !measure(&after, model, data))
        return false;
    interrupt_defer();
    if (args->text[OPT_OUT] && !remote_save(daemon, args->text[OPT_OUT]))
        return false;
    report(args, &before, &after);
    return true;
}

static bool quantize(const arguments *args)
{
    const char *dtype = args->text[OPT_DTYPE] ? args->text[OPT_DTYPE] : "int8";
    chain model = {0};
    dataset data = {0};
    bool ok = check_options(args, dtype) &&
              (args->text[OPT_DATA] ? chain_open_with_data(&model, &data, args, DATA_TO_EVALUATE)
                                    : chain_open(&model, args)) &&
              quantize_model(&model, &data, args, dtype);
    chain_close(&model);
    dataset_close(&data);
    return ok;
}

const command quantize_command = {
    .name = "quantize",
    .one_of = OPT(MODEL) | OPT(SESSION),
    .required_unless_in_place = OPT(OUT),
    .optional = OPT(DATA) | OPT(DTYPE) | OPT(ROWS) | READING_OPTIONS | DAEMON_OPTIONS,
    .run = quantize,
    .summary = "Run a model in int8 or bf16, and compare its accuracy and size",
    .details =
        "int8, the default, is calibrated on 256 of the rows. The saved file keeps the f32 weights too.\n"
        "bf16 and f32 need no --data; without it, only the sizes are compared.\n",
    .example = "--model lenet.age --data images.gz --labels labels.gz --out lenet-int8.age",
};
