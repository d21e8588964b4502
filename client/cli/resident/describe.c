/* What a trainer can know of a dataset without its rows. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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

void resident_warn_of_unnamed_classes(const dataset *outline, const json_t *network)
{
    if (!outline->inputs.target_count && !json_object_get(network, "classes") != !outline->inputs.classes)
        note("warning: only the %s names its classes, so nothing shows that their numbers agree",
             outline->inputs.classes ? "dataset" : "model");
}

static void show_field(const char *whose, const json_t *owner, const char *field)
{
    const char *dot = strchr(field, '.');
    const json_t *value =
        json_object_get(dot ? json_object_get(owner, "data") : owner, dot ? dot + 1 : field);
    char *text = json_dumps(value, JSON_COMPACT);
    if (text)
        note("the %s's %s: %.500s", whose, field, text);
    free(text);
}

void resident_show_mismatch(const json_t *description, const json_t *network, const char *field)
{
    show_field("model", network, field);
    show_field("dataset", json_object_get(description, "about"), field);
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
