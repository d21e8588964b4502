/* What a trainer can know of a dataset without its rows. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/data/feeder.h"
#include "client/cli/report.h"
#include "client/cli/resident/resident.h"

json_t *resident_describe(const remote *daemon, const char *id)
{
    sealnet_reply *reply;
    if (!remote_ok(daemon, sealnet_dataset_describe(daemon->client, id, &reply), id))
        return NULL;
    json_t *description = remote_take_fields(reply);
    if (!description)
        note("the daemon did not describe the dataset");
    return description;
}

uint64_t resident_rows(const json_t *description)
{
    return (uint64_t)json_integer_value(json_object_get(description, "rows"));
}

/* Another tenant wrote the record, so only what tells how rows are read goes into a model. */
static json_t *reading_of(const json_t *record)
{
    static const char *const kept[] = {"columns", "label", "targets", "image", "target_scaling"};
    json_t *reading = json_object();
    for (size_t i = 0; i < sizeof kept / sizeof *kept; i++)
        json_object_set(reading, kept[i], json_object_get(record, kept[i]));
    return reading;
}

bool resident_outline(dataset *out, const json_t *description)
{
    const json_t *about = json_object_get(description, "about"), *record = json_object_get(about, "data");
    const json_t *truth = json_object_get(description, "truth_shape");
    json_t *classes = json_object_get(about, "classes");
    row_shape targets = shape_from_json(truth);
    *out = (dataset){.inputs = {.path = "the dataset",
                                .rows = resident_rows(description),
                                .shape = shape_from_json(json_object_get(description, "shape")),
                                .classes = json_array_size(classes) ? json_incref(classes) : NULL,
                                .target_count = json_is_array(truth) ? shape_count(&targets) : 0,
                                .record = reading_of(record)},
                     .answers = &out->inputs};
    return (out->inputs.record || fail_memory()) && dataset_check_record(record);
}

static bool check_same(const json_t *ours, const json_t *theirs, const char *what)
{
    if (!ours || !theirs || json_equal(ours, theirs))
        return true;
    char *first = json_dumps(ours, JSON_ENCODE_ANY), *second = json_dumps(theirs, JSON_ENCODE_ANY);
    note("the model's %s are %.500s, but the dataset's are %.500s; its rows cannot be rearranged, so train a "
         "network that agrees with them",
         what, first ? first : "?", second ? second : "?");
    free(first);
    free(second);
    return false;
}

bool resident_check_network(const dataset *outline, const json_t *network)
{
    static const char *const fields[][2] = {
        {"columns", "columns"}, {"targets", "targets"}, {"target_scaling", "target scales"}};
    const json_t *record = json_object_get(network, "data");
    bool ok = dataset_check_record(record) &&
              check_same(json_object_get(network, "classes"), outline->inputs.classes, "classes");
    for (size_t i = 0; ok && i < sizeof fields / sizeof *fields; i++)
        ok = check_same(json_object_get(record, fields[i][0]),
                        json_object_get(outline->inputs.record, fields[i][0]), fields[i][1]);
    return ok;
}

bool resident_check_model(const dataset *outline, const json_t *network)
{
    if (!outline->inputs.target_count && !json_object_get(network, "classes") != !outline->inputs.classes)
        note("warning: only the %s names its classes, so nothing shows that their numbers agree",
             outline->inputs.classes ? "dataset" : "model");
    return resident_check_network(outline, network);
}

bool resident_is_private(const arguments *args)
{
    return args->text[OPT_EPSILON] || args->text[OPT_NOISE];
}

/* A private job draws its rows at random, so its epochs have no short last batch. */
uint64_t resident_steps(const arguments *args, uint64_t rows, uint64_t batch_rows)
{
    uint64_t epochs = args->number[OPT_EPOCHS];
    return resident_is_private(args) ? (epochs * rows + batch_rows / 2) / batch_rows
                                     : epochs * batches_in(rows, batch_rows);
}

void resident_warn_of_delta(double delta, uint64_t rows)
{
    if (delta * (double)rows >= 1)
        note("warning: a delta of %g would allow some of the %" PRIu64
             " rows to be published whole; choose one well below 1 / rows",
             delta, rows);
}
