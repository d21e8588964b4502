/* What a new model learns of its data before the first step: shape, names and scaling. */
#include <sodium.h>
#include <stdlib.h>

#include "client/cli/data/scaling.h"
#include "client/cli/owner/model_check.h"
#include "client/cli/report.h"
#include "client/cli/training/training.h"

enum { DEFAULT_BATCH = 64 }; /* the daemon's */

/* Takes `value`. */
static bool set(json_t *object, const char *name, json_t *value)
{
    return json_object_set_new(object, name, value) == 0 || fail_memory();
}

static bool merge(json_t *object, json_t *other)
{
    return !other || json_object_update(object, other) == 0 || fail_memory();
}

/* A seed that the user chose also gives the initial weights, and every caller can read this record. */
static json_t *describe_run(const training *run, uint64_t steps)
{
    return json_pack("{sI sI sf sb so*}", "rows", (json_int_t)run->data.inputs.rows, "steps",
                     (json_int_t)steps, "holdout", run->holdout, "shuffled", run->shuffled, "order",
                     run->has_own_seed ? NULL : json_integer((json_int_t)run->seed));
}

/* The daemon takes an empty value, or one of another type, to name nothing, and so would not compare it. */
static json_t *named(const json_t *record, const char *key, size_t (*size_of)(const json_t *))
{
    json_t *value = json_object_get(record, key);
    return size_of(value) ? value : NULL;
}

/* What a network says of the rows' meaning stays, for the daemon to compare with its dataset's. */
static bool fill_record_from_dataset(json_t *record, json_t *published)
{
    json_t *own = json_pack("{sO* sO* sO*}", "columns", named(record, "columns", json_array_size), "targets",
                            named(record, "targets", json_array_size), "target_scaling",
                            named(record, "target_scaling", json_object_size));
    bool ok = (own || fail_memory()) && merge(record, published) && merge(record, own) &&
              set(record, "format", json_integer(RECORD_FORMAT));
    json_decref(own);
    return ok;
}

static bool fill_record(const training *run, json_t *record, uint64_t steps)
{
    const dataset *data = &run->data;
    if (run->resident)
        return fill_record_from_dataset(record, data->inputs.record);
    if (data->answers->target_count) {
        json_t *scaling = scaling_of_targets(data);
        if (!scaling || !set(record, "target_scaling", scaling))
            return false;
    }
    return merge(record, data->inputs.record) && merge(record, data->labels_file.record) &&
           set(record, "format", json_integer(RECORD_FORMAT)) && set(record, "run", describe_run(run, steps));
}

/* A network's own scaling wins over that which a dataset publishes. */
static bool add_published_scaling(const training *run, json_t *network)
{
    const json_t *about = json_object_get(run->resident, "about");
    json_t *mean = json_object_get(about, "mean"), *deviation = json_object_get(about, "std");
    if (!mean || !deviation || json_object_get(network, "mean") || json_object_get(network, "std"))
        return true;
    return set(network, "mean", json_incref(mean)) && set(network, "std", json_incref(deviation));
}

/* Rows that do not fit the input are left for dataset_bind to refuse. */
static bool add_standardisation(const training *run, json_t *network, const json_t *input)
{
    row_shape shape = shape_from_json(input);
    if (!run->args->text[OPT_STANDARDIZE] || !shape.rank || !shapes_agree(&shape, &run->data.inputs.shape))
        return true;
    if (json_object_get(network, "mean") || json_object_get(network, "std"))
        return fail("%s has its own mean or std; leave those or --standardize out", run->file.path);
    json_t *scaling = scaling_of_inputs(&run->data, shape.sizes[0]);
    bool ok = scaling && merge(network, scaling);
    json_decref(scaling);
    return ok;
}

static bool add_classes(const training *run, json_t *network)
{
    json_t *classes = run->data.answers->classes;
    bool keeps_own = run->resident && json_array_size(json_object_get(network, "classes"));
    return !classes || keeps_own || set(network, "classes", json_incref(classes));
}

/* Takes `value`. */
static bool set_default(json_t *object, const char *name, json_t *value)
{
    if (!json_object_get(object, name))
        return set(object, name, value);
    json_decref(value);
    return true;
}

/* Whatever is wrong with the file is left for the daemon to name. */
bool training_complete_network(training *run)
{
    json_t *network = run->file.network, *schedule = finite_schedule(network);
    double rows = json_number_value(json_object_get(network, "batch"));
    uint64_t steps = training_length(run, rows >= 1 && rows <= INT_MAX ? (size_t)rows : DEFAULT_BATCH);
    bool ok =
        (!schedule || set_default(schedule, "steps", json_integer((json_int_t)steps))) &&
        (!run->args->text[OPT_SEED] || set(network, "seed", json_integer(run->args->number[OPT_SEED]))) &&
        set_default(network, "input", shape_to_input(&run->data.inputs.shape)) &&
        set_default(network, "data", json_object()) && add_classes(run, network) &&
        add_published_scaling(run, network) &&
        add_standardisation(run, network, json_object_get(network, "input"));
    json_t *record = json_object_get(network, "data");
    return ok && (!json_is_object(record) || fill_record(run, record, steps));
}

static json_t *describe_split(const chain *model)
{
    uint8_t bytes[8];
    char name[2 * sizeof bytes + 1];
    randombytes_buf(bytes, sizeof bytes);
    return json_pack("{ss sb sb}", "name", sodium_bin2hex(name, sizeof name, bytes, sizeof bytes), "before",
                     model->first == PART_BEFORE, "after", model->last == PART_AFTER);
}

static bool complete_part(training *run, int part, json_t *record)
{
    chain *model = &run->model;
    remote *daemon = &model->parts[part];
    const char *place = run->args->text[OPT_CFG];
    json_t *changes = json_pack("{sO}", "data", record);
    bool ok =
        (changes || fail_memory()) && (part != model->last || add_classes(run, changes)) &&
        add_published_scaling(run, changes) &&
        (part != model->first ||
         add_standardisation(run, changes, json_object_get(chain_field(model, part, "network"), "input")));
    char *body = dump_json(changes);
    ok = ok && (body || fail_memory()) &&
         remote_ok(daemon, sealnet_set_network(daemon->session, body, NULL), place) &&
         remote_ok(daemon, sealnet_workspace(daemon->session, NULL), place) && remote_describe(daemon);
    free(body);
    return ok;
}

bool training_complete_chain(training *run)
{
    const chain *model = &run->model;
    json_int_t rows =
                   json_integer_value(json_object_get(chain_field(model, PART_SEALED, "network"), "batch")),
               pieces = model->cfg_subdivisions ? model->cfg_subdivisions : 1;
    json_t *record = json_pack("{sI so*}", "subdivisions", pieces, "split",
                               model->first == model->last ? NULL : describe_split(model));
    bool ok = (record || fail_memory()) && fill_record(run, record, training_length(run, rows * pieces));
    for (int part = model->first; ok && part <= model->last; part++)
        ok = complete_part(run, part, record);
    json_decref(record);
    return ok;
}
