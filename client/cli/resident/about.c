/* Opens the files that go into a dataset, and decides what is said about them. */
#include <stdlib.h>

#include "client/cli/data/scaling.h"
#include "client/cli/report.h"
#include "client/cli/resident/resident.h"
#include "client/cli/text_file.h"

static json_t *split_at_commas(const char *text)
{
    json_t *names = json_array();
    do {
        size_t length = strcspn(text, ",");
        if (json_array_append_new(names, json_stringn(text, length)) != 0)
            json_array_append_new(names, json_null());
        text += length;
    } while (*text++);
    return names;
}

static bool declare_classes(json_t *about, const char *text)
{
    json_t *names = *text == '[' ? parse_json(sn_text_bytes(text), "--classes") : split_at_commas(text);
    if (!names) {
        blame_usage();
        return false;
    }
    if (json_object_set_new(about, "classes", names) != 0)
        return fail_memory();
    json_t *seen = json_object();
    for (size_t i = 0; i < json_array_size(names); i++)
        if (json_string_length(json_array_get(names, i)))
            json_object_set(seen, json_string_value(json_array_get(names, i)), json_true());
    bool are_distinct = json_array_size(names) && json_object_size(seen) == json_array_size(names);
    json_decref(seen);
    return are_distinct || fail_usage("--classes must list names in UTF-8, none empty and none twice");
}

static bool declare_shape(json_t *about, const char *text)
{
    json_t *list = json_sprintf("[%s]", text), *sizes = json_loads(json_string_value(list), 0, NULL);
    json_decref(list);
    size_t rank = json_array_size(sizes);
    bool is_shape = rank && rank <= 3 && shape_from_json(sizes).rank == rank;
    json_object_set_new(about, "input", sizes);
    return is_shape || fail_usage("--shape must be up to three sizes, such as 3,32,32, not '%s'", text);
}

static bool check_class_numbers(const table *answers, size_t classes)
{
    for (size_t row = 0; classes && answers->labels && row < answers->rows; row++)
        if ((size_t)answers->labels[row] >= classes)
            return fail("%s: row %zu has the label %d, but the dataset names only classes 0 to %zu",
                        answers->path, row, answers->labels[row], classes - 1);
    return true;
}

/* Reads --data as for a model with this `network`, and readies it for the feeder. */
static bool open_as(dataset *data, const arguments *args, const json_t *network)
{
    if (!dataset_open(data, args, DATA_TO_TRAIN, network, network))
        return false;
    const table *inputs = &data->inputs;
    row_shape wanted = shape_from_json(json_object_get(network, "input"));
    data->form =
        (model_form){.input = wanted.rank ? wanted : inputs->shape, .outputs = data->answers->target_count};
    if (!data->form.input.rank)
        data->form.input = (row_shape){1, {1}};
    if (!shapes_agree(&inputs->shape, &data->form.input))
        return fail("%s has rows of %s, but the dataset takes %s", inputs->path,
                    shape_format(&inputs->shape).text, shape_format(&wanted).text);
    return check_class_numbers(data->answers, json_array_size(json_object_get(network, "classes")));
}

static bool check_nothing_is_found(const dataset *data, const arguments *args)
{
    if (data->answers->classes && !args->text[OPT_CLASSES])
        return fail("readers need the classes' names, but a list made from the rows can give one row away. "
                    "Name every possible class with --classes, or give --publish to show those in %s",
                    data->answers->path);
    if (json_object_get(data->inputs.record, "image") && !args->text[OPT_SHAPE])
        return fail("readers would learn the size of the first image. Choose one with --shape, such as "
                    "3,32,32, or give --publish");
    return options_refuse(args, OPT(STANDARDIZE),
                          "would show readers the rows' exact mean and deviation, outside the budget. Put "
                          "figures that are public in the network's mean and std, or give --publish");
}

static bool add_input_scaling(json_t *about, const dataset *data)
{
    json_t *input = shape_to_input(&data->form.input);
    row_shape shape = shape_from_json(input);
    json_decref(input);
    json_t *scaling = shape.rank ? scaling_of_inputs(data, shape.sizes[0]) : NULL;
    return scaling && json_object_update_new(about, scaling) == 0;
}

/* Having a `target_scaling` is what marks a regression, so one that measures nothing is still written. */
static json_t *unit_scaling(size_t count)
{
    json_t *means = json_array(), *deviations = json_array();
    while (count--) {
        json_array_append_new(means, json_real(0));
        json_array_append_new(deviations, json_real(1));
    }
    return json_pack("{so so}", "mean", means, "std", deviations);
}

static bool add_record(json_t *about, dataset *data, bool measures_targets)
{
    json_t *record = json_pack("{si}", "format", RECORD_FORMAT);
    if (json_object_set_new(about, "data", record) != 0)
        return fail_memory();
    json_object_update(record, data->inputs.record);
    json_object_update(record, data->labels_file.record);
    if (!data->answers->target_count)
        return true;
    json_t *scaling = measures_targets ? scaling_of_targets(data) : unit_scaling(data->answers->target_count);
    data->target_scaling = scaling;
    return json_object_set_new(record, "target_scaling", scaling) == 0;
}

json_t *resident_open_first(dataset *data, const arguments *args)
{
    const char *const *given = args->text;
    json_t *about = json_object();
    *data = (dataset){0};
    bool ok =
        (about || fail_memory()) &&
        (!given[OPT_REGRESSION] || options_refuse(args, OPT(CLASSES), "does not go with --regression")) &&
        (!given[OPT_CLASSES] || declare_classes(about, given[OPT_CLASSES])) &&
        (!given[OPT_SHAPE] || declare_shape(about, given[OPT_SHAPE])) && open_as(data, args, about) &&
        (!given[OPT_EPSILON] || given[OPT_PUBLISH] || check_nothing_is_found(data, args)) &&
        add_record(about, data, !given[OPT_EPSILON] || given[OPT_STANDARDIZE]) &&
        (!given[OPT_STANDARDIZE] || add_input_scaling(about, data));
    if (!ok) {
        json_decref(about);
        return NULL;
    }
    json_object_del(about, "input");
    json_object_set(about, "classes", data->answers->classes);
    return about;
}

bool resident_open_further(dataset *data, const arguments *args, const json_t *description)
{
    const json_t *about = json_object_get(description, "about");
    json_t *classes = json_object_get(about, "classes"), *record = json_object_get(about, "data");
    json_t *network = json_pack("{sO* sO* sO*}", "input", json_object_get(description, "shape"), "classes",
                                classes, "data", record);
    *data = (dataset){0};
    bool ok = (network || fail_memory()) && open_as(data, args, network);
    json_decref(network);
    data->target_scaling = json_object_get(record, "target_scaling");
    return ok && (classes || !data->answers->classes ||
                  fail("%s names its classes, but the dataset has only their numbers; give it those",
                       data->answers->path));
}
