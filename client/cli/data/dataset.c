#include "client/cli/data/dataset.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/data/darknet.h"
#include "client/cli/report.h"

/* A newer record may ask for a treatment of the rows that this program would silently leave out. */
bool dataset_check_record(const json_t *record)
{
    json_int_t format = json_integer_value(json_object_get(record, "format"));
    return format <= RECORD_FORMAT || fail("the model describes its data in format %" JSON_INTEGER_FORMAT
                                           ", but this sealnet reads up to %d; use a newer one",
                                           format, RECORD_FORMAT);
}

/* darknet's .data file has one list to train on, which is its reader's choice, and another to score. */
static bool open_inputs(table *out, const char *path, data_purpose purpose, const table_options *options)
{
    if (purpose != DATA_TO_EVALUATE || !darknet_is_data_file(path))
        return table_open(out, path, options);
    darknet_data lists;
    bool ok = darknet_data_read(&lists, path) &&
              darknet_open_list(out, &lists, darknet_held_out_list(&lists), options);
    darknet_data_free(&lists);
    return ok;
}

/* Takes out the row that names the longest end of `path`, with or without its extension. */
static bool take_row_naming(size_t *out, json_t *rows, const char *path)
{
    for (const char *name = path; name; name = strchr(name, '/') ? strchr(name, '/') + 1 : NULL) {
        const char *dot = strrchr(name, '.');
        size_t length = dot && !json_object_get(rows, name) ? (size_t)(dot - name) : strlen(name);
        const json_t *row = json_object_getn(rows, name, length);
        if (row) {
            *out = (size_t)json_integer_value(row);
            return json_object_deln(rows, name, length) == 0;
        }
    }
    return false;
}

static bool match_images(dataset *data)
{
    const table *images = &data->inputs, *answers = &data->labels_file;
    if (!(data->answer_rows = calloc(images->rows, sizeof *data->answer_rows)))
        return fail_memory();
    for (size_t row = 0; row < images->rows; row++)
        if (!take_row_naming(&data->answer_rows[row], answers->row_of_image, images->row_name(images, row)))
            return fail("%s has no row that names %s; add one, or remove all but the labels' column to take "
                        "the rows in the images' order",
                        answers->path, images->row_name(images, row));
    return true;
}

size_t dataset_answer_row(const dataset *data, size_t row)
{
    return data->answer_rows ? data->answer_rows[row] : row;
}

static bool find_answers(dataset *data, const char *labels_path, table_options options)
{
    const table *answers = data->answers = labels_path ? &data->labels_file : &data->inputs;
    options.use = TABLE_ANSWERS;
    options.answers_images = data->inputs.row_name != NULL;
    if (labels_path && !table_open(&data->labels_file, labels_path, &options))
        return false;
    if (options.regression ? !answers->target_count : !answers->labels)
        return fail("%s has no %s; name their column with --label, or their file with --labels",
                    answers->path, options.regression ? "targets" : "labels");
    if (options.answers_images && answers->row_of_image)
        return match_images(data);
    return answers->rows == data->inputs.rows ||
           fail("%s has %zu rows, but %s has %zu labels", data->inputs.path, data->inputs.rows, answers->path,
                answers->rows);
}

static bool use_every_row(dataset *data)
{
    if (!(data->used.rows = calloc(data->inputs.rows, sizeof *data->used.rows)))
        return fail_memory();
    for (; data->used.count < data->inputs.rows; data->used.count++)
        data->used.rows[data->used.count] = data->used.count;
    return true;
}

bool dataset_open(dataset *data, const arguments *args, data_purpose purpose, const json_t *first,
                  const json_t *last)
{
    const char *const *given = args->text;
    const json_t *record = json_object_get(first, "data");
    table_options options = {
        .use = purpose == DATA_TO_PREDICT || given[OPT_LABELS] ? TABLE_UNLABELLED : TABLE_LABELLED,
        .label_column = given[OPT_LABEL],
        .regression = given[OPT_REGRESSION] || json_object_get(record, "target_scaling"),
        .input = shape_from_json(json_object_get(first, "input")),
        .classes = json_object_get(last, "classes"),
        .record = record,
    };
    *data = (dataset){0};
    if (given[OPT_DECIMAL])
        options.decimal_mark = *given[OPT_DECIMAL];
    return dataset_check_record(record) && open_inputs(&data->inputs, given[OPT_DATA], purpose, &options) &&
           (purpose == DATA_TO_PREDICT || find_answers(data, given[OPT_LABELS], options)) &&
           use_every_row(data);
}

static int compare_rows(const void *a, const void *b)
{
    size_t first = *(const size_t *)a, second = *(const size_t *)b;
    return (first > second) - (first < second);
}

bool dataset_hold_out(dataset *data, double share)
{
    size_t total = data->used.count, held = (size_t)round(fmin(share, 1) * (double)total);
    if (held == 0 || held >= total)
        return fail("--holdout %g of %zu rows leaves none to %s", share, total, held ? "train on" : "score");
    size_t *mixed = calloc(total, sizeof *mixed);
    if (!mixed)
        return fail_memory();
    row_list_shuffle(mixed, &data->used, 0, UINT64_MAX);
    data->held_out = (row_list){mixed, held};
    data->used.count = total - held;
    memcpy(data->used.rows, mixed + held, data->used.count * sizeof *mixed);
    qsort(data->used.rows, data->used.count, sizeof *mixed, compare_rows);
    qsort(mixed, held, sizeof *mixed, compare_rows);
    return true;
}

static bool check_labels(const table *answers, size_t outputs)
{
    if (json_array_size(answers->classes) > outputs)
        return fail("%s has %zu classes, but the network has only %zu outputs", answers->path,
                    json_array_size(answers->classes), outputs);
    for (size_t row = 0; answers->labels && row < answers->rows; row++)
        if ((size_t)answers->labels[row] >= outputs)
            return fail("%s: row %zu has the label %d, but the network has only classes 0 to %zu",
                        answers->path, row, answers->labels[row], outputs - 1);
    return true;
}

bool dataset_bind(dataset *data, const model_form *form, const json_t *record)
{
    const table *inputs = &data->inputs, *answers = data->answers;
    data->form = *form;
    data->target_scaling = json_object_get(record, "target_scaling");
    if (!shapes_agree(&inputs->shape, &form->input))
        return fail("%s has rows of %s, but the network takes %s", inputs->path,
                    shape_format(&inputs->shape).text, shape_format(&form->input).text);
    if (answers && answers->target_count && answers->target_count != form->outputs)
        return fail("%s has %zu targets in a row, but the network has %zu outputs", answers->path,
                    answers->target_count, form->outputs);
    return !answers || answers->target_count || check_labels(answers, form->outputs);
}

void dataset_close(dataset *data)
{
    table_close(&data->inputs);
    table_close(&data->labels_file);
    free(data->answer_rows);
    free(data->used.rows);
    free(data->held_out.rows);
    *data = (dataset){0};
}

/* SplitMix64 */
static uint64_t next_random(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    return bits ^ bits >> 31;
}

void row_list_shuffle(size_t *out, const row_list *list, uint64_t seed, uint64_t epoch)
{
    uint64_t state = next_random(&seed) + epoch;
    state = next_random(&state);
    for (size_t i = 0; i < list->count; i++) {
        size_t place = next_random(&state) % (i + 1);
        out[i] = out[place];
        out[place] = list->rows[i];
    }
}

row_shape shape_from_json(const json_t *sizes)
{
    row_shape shape = {0};
    for (; shape.rank < json_array_size(sizes) && shape.rank < TABLE_MAX_RANK; shape.rank++) {
        json_int_t size = json_integer_value(json_array_get(sizes, shape.rank));
        if (size < 1 || size > INT32_MAX)
            return (row_shape){0};
        shape.sizes[shape.rank] = size;
    }
    return shape;
}

json_t *shape_to_input(const row_shape *shape)
{
    const size_t *sizes = shape->sizes;
    if (shape->rank == 2)
        return json_pack("[iII]", 1, (json_int_t)sizes[0], (json_int_t)sizes[1]);
    if (shape->rank == 3)
        return json_pack("[III]", (json_int_t)sizes[0], (json_int_t)sizes[1], (json_int_t)sizes[2]);
    return json_pack("[I]", (json_int_t)shape_count(shape));
}
