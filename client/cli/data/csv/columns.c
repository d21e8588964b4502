#include "client/cli/data/csv/columns.h"

#include <stdlib.h>

#include "client/cli/data/csv/header.h"
#include "client/cli/data/image.h"
#include "client/cli/report.h"

#define DEFAULT_LABEL "label"

static const size_t NO_COLUMN = SIZE_MAX, TWO_COLUMNS = SIZE_MAX - 1;

const char *csv_column_name(const csv_columns *self, size_t column)
{
    return json_string_value(json_array_get(self->names, column));
}

/* An exact match comes before one in another letter case. */
static size_t column_named(const csv_columns *self, const char *name)
{
    int (*const comparisons[])(const char *, const char *) = {strcmp, strcasecmp};
    size_t found = NO_COLUMN;
    for (size_t pass = 0; name && pass < 2 && found == NO_COLUMN; pass++)
        for (size_t i = 0; i < self->width; i++)
            if (comparisons[pass](csv_column_name(self, i), name) == 0)
                found = found == NO_COLUMN ? i : TWO_COLUMNS;
    return found;
}

static bool fail_no_column(const csv_columns *self, const char *name)
{
    char names[256] = "";
    if (!self->has_header)
        return fail("%s:%zu: there is no header, so no column \"%s\"; add one, or give --label a number "
                    "from 1 to %zu",
                    self->path, self->line, name, self->width);
    for (size_t i = 0, used = 0; i < self->width && used < sizeof names; i++)
        used += (size_t)snprintf(names + used, sizeof names - used, "%s%s", i ? ", " : "",
                                 csv_column_name(self, i));
    return fail("%s:%zu: there is no column \"%s\"; the header has %s", self->path, self->line, name, names);
}

static bool is_listed(const column_list *list, size_t column)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->columns[i] == column)
            return true;
    return false;
}

static bool add_named(column_list *list, const csv_columns *self, const json_t *names, bool required)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        size_t column = column_named(self, name);
        if (column == NO_COLUMN && !required)
            continue;
        if (column == NO_COLUMN)
            return fail_no_column(self, name ? name : "");
        if (column == TWO_COLUMNS)
            return fail("%s:%zu: two columns are named \"%s\"", self->path, self->line, name);
        if (is_listed(list, column) || is_listed(&self->answers, column))
            return fail("%s:%zu: the column \"%s\" is asked for twice", self->path, self->line, name);
        list->columns[list->count++] = column;
    }
    return true;
}

/* Every column that is neither an answer nor an index, which pandas and R leave unnamed at the left. */
static bool add_the_rest(column_list *list, const csv_columns *self)
{
    json_t *seen = json_object();
    bool ok = seen || fail_memory(), is_at_left = true;
    for (size_t i = 0; ok && i < self->width; i++) {
        const char *name = csv_column_name(self, i);
        is_at_left &= !*name || strncmp(name, "Unnamed: 0", 10) == 0;
        if (is_at_left || is_listed(&self->answers, i))
            continue;
        if (!*name)
            ok = fail("%s:%zu: column %zu has no name", self->path, self->line, i + 1);
        else if (json_object_get(seen, name))
            ok = fail("%s:%zu: two columns are named \"%s\"", self->path, self->line, name);
        else
            ok = json_object_set_new(seen, name, json_true()) == 0 || fail_memory();
        list->columns[list->count++] = i;
    }
    json_decref(seen);
    return ok;
}

static json_t *split_names(const char *text)
{
    json_t *names = json_array();
    while (*(text += strspn(text, ", "))) {
        size_t length = strcspn(text, ",");
        json_array_append_new(names, json_stringn_nocheck(text, length));
        text += length;
    }
    return names;
}

/* The names of the label or target columns, for the caller to release. */
static json_t *answer_names(const table_options *options)
{
    json_t *targets = json_object_get(options->record, "targets");
    const char *label = json_string_value(json_object_get(options->record, "label"));
    if (options->label_column && options->regression)
        return split_names(options->label_column);
    if (!options->label_column && json_array_size(targets))
        return json_incref(targets);
    label = options->label_column ? options->label_column : label;
    return json_pack("[o]", json_string_nocheck(label ? label : DEFAULT_LABEL));
}

static bool choose_answers(csv_columns *out, const json_t *names, const table_options *options)
{
    bool is_given = options->label_column != NULL;
    bool is_recorded =
        json_object_get(options->record, "label") || json_object_get(options->record, "targets");
    /* A number names a column only by its place, so a file of just the inputs has no such column. */
    if (!out->has_header && !is_given && options->use == TABLE_UNLABELLED && options->input.rank &&
        shape_count(&options->input) == out->width)
        return true;
    if (is_given && column_named(out, options->label_column) < out->width) { /* its name may hold a comma */
        out->answers.columns[out->answers.count++] = column_named(out, options->label_column);
        return true;
    }
    return add_named(&out->answers, out, names, options->use == TABLE_LABELLED && (is_given || is_recorded));
}

static bool choose_inputs(csv_columns *out, const table_options *options)
{
    const json_t *recorded = json_object_get(options->record, "columns");
    if (options->use == TABLE_ANSWERS) {
        if (!out->answers.count && !add_the_rest(&out->answers, out))
            return false;
        return out->answers.count == 1 || (out->is_regression && out->answers.count) ||
               fail("%s has %zu columns, but a label is one; name it with --label", out->path, out->width);
    }
    bool ok = out->has_header && json_array_size(recorded) ? add_named(&out->inputs, out, recorded, true)
                                                           : add_the_rest(&out->inputs, out);
    if (options->use == TABLE_UNLABELLED)
        out->answers.count = 0;
    return ok && (out->inputs.count || fail("%s:%zu: there is no column of inputs", out->path, out->line));
}

bool csv_columns_find(csv_columns *out, csv_scanner *scanner, const table_options *options)
{
    *out = (csv_columns){.path = scanner->source->path};
    out->is_regression = options->regression || json_array_size(json_object_get(options->record, "targets"));
    json_t *answers = answer_names(options), *expected = json_copy(answers);
    json_array_append(expected, json_array_get(json_object_get(options->record, "columns"), 0));
    bool ok = expected ? csv_header_read(out, scanner, expected, options) : fail_memory();
    if (ok) {
        out->inputs.columns = calloc(out->width, sizeof(size_t));
        out->answers.columns = calloc(out->width, sizeof(size_t));
        ok = out->inputs.columns && out->answers.columns
                 ? choose_answers(out, answers, options) && choose_inputs(out, options)
                 : fail_memory();
    }
    json_decref(answers);
    json_decref(expected);
    return ok;
}

size_t csv_image_column(const csv_columns *self, const csv_record *row)
{
    size_t first = self->width;
    for (size_t i = 0; i < self->width; i++) {
        if (is_listed(&self->answers, i))
            continue;
        if (image_has_extension(csv_cell(row, i)))
            return i;
        if (first == self->width && *csv_column_name(self, i))
            first = i;
    }
    return first;
}

static json_t *names_of(const csv_columns *self, const column_list *list)
{
    json_t *names = json_array();
    for (size_t i = 0; i < list->count; i++)
        if (json_array_append(names, json_array_get(self->names, list->columns[i]))) {
            json_decref(names);
            return NULL;
        }
    return names;
}

json_t *csv_columns_record(const csv_columns *self)
{
    json_t *record = json_object();
    int failed = 0;
    if (self->has_header && self->inputs.count)
        failed |= json_object_set_new(record, "columns", names_of(self, &self->inputs));
    if (self->answers.count && self->is_regression)
        failed |= json_object_set_new(record, "targets", names_of(self, &self->answers));
    else if (self->answers.count)
        failed |= json_object_set(record, "label", json_array_get(self->names, self->answers.columns[0]));
    if (failed)
        json_decref(record);
    return failed ? NULL : record;
}

void csv_columns_free(csv_columns *self)
{
    csv_record_free(&self->header);
    json_decref(self->names);
    free(self->inputs.columns);
    free(self->answers.columns);
    *self = (csv_columns){0};
}
