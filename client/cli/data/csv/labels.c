#include "client/cli/data/csv/labels.h"

#include <stdlib.h>

#include "client/cli/data/csv/number.h"
#include "client/cli/report.h"
#include "proto/fields.h"

#define DIGITS "0123456789"

bool label_set_start(label_set *out, const json_t *classes)
{
    *out = (label_set){.places = json_object(), .is_closed = json_array_size(classes) > 0};
    for (size_t i = 0; i < json_array_size(classes); i++)
        if (json_object_set_new(out->places, json_string_value(json_array_get(classes, i)),
                                json_integer((json_int_t)i)))
            return fail_memory();
    return out->places || fail_memory();
}

/* The length of the name in a cell: 3.0, as a column of floats is written, is the class 3. */
static size_t name_length(const char *cell)
{
    size_t sign = *cell == '-', end = sign + strspn(cell + sign, DIGITS);
    if (end == sign || (cell[end] != '.' && cell[end] != ','))
        return strlen(cell);
    const char *rest = cell + end + 1 + strspn(cell + end + 1, "0");
    return !*rest || strcasecmp(rest, "e+00") == 0 ? end : strlen(cell);
}

static const char *fault_of_new_name(const char *cell, size_t length)
{
    if (!*cell ||
        sn_names_find(SN_NAMES("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?"), cell) >= 0)
        return "leaves the label missing; fill it in or remove the row";
    if (!cell[length] && number_style_of(cell) > NUMBER_WHOLE)
        return "is a fraction, not a class; to fit numbers, give --regression";
    return NULL;
}

const char *label_set_add(label_set *self, const char *cell)
{
    size_t length = name_length(cell);
    json_t *place = json_object_get(self->places, cell);
    if (!place && !(place = json_object_getn(self->places, cell, length))) {
        const char *fault = fault_of_new_name(cell, length);
        if (fault || self->is_closed)
            return fault ? fault : "is not one of the model's classes";
        place = json_integer((json_int_t)json_object_size(self->places));
        if (json_object_size(self->places) > TABLE_MAX_LABEL) {
            json_decref(place);
            return "is one class too many";
        }
        if (json_object_setn_new(self->places, cell, length, place))
            return "does not fit in memory";
    }
    sn_buffer_append_u32(&self->rows, (uint32_t)json_integer_value(place));
    return NULL;
}

typedef struct {
    const char *name;
    size_t place;
} class_entry;

static int by_folded_name(const void *left, const void *right)
{
    return strcasecmp(((const class_entry *)left)->name, ((const class_entry *)right)->name);
}

static int by_name(const void *left, const void *right)
{
    return strverscmp(((const class_entry *)left)->name, ((const class_entry *)right)->name);
}

static void warn_of_near_twins(class_entry *entries, size_t count, const char *path)
{
    qsort(entries, count, sizeof *entries, by_folded_name);
    for (size_t i = 1; i < count; i++)
        if (by_folded_name(&entries[i - 1], &entries[i]) == 0) {
            note("warning: %s has both \"%s\" and \"%s\", which are taken as two classes", path,
                 entries[i - 1].name, entries[i].name);
            return;
        }
}

static bool are_class_numbers(const class_entry *entries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *name = entries[i].name;
        if (name[strspn(name, DIGITS)] || strtoull(name, NULL, 10) > TABLE_MAX_LABEL)
            return false;
    }
    return true;
}

/* Classes are sorted, so that they do not depend on the order of the rows. */
static bool number_classes(int32_t *class_of_place, class_entry *entries, size_t count, table *out)
{
    bool are_numbers = are_class_numbers(entries, count);
    warn_of_near_twins(entries, count, out->path);
    qsort(entries, count, sizeof *entries, by_name);
    out->classes = are_numbers ? NULL : json_array();
    for (size_t i = 0; i < count; i++) {
        class_of_place[entries[i].place] =
            are_numbers ? (int32_t)strtol(entries[i].name, NULL, 10) : (int32_t)i;
        if (!are_numbers && json_array_append_new(out->classes, json_string(entries[i].name)))
            return fail_memory();
    }
    return true;
}

bool label_set_finish(label_set *self, table *out, const table_options *options)
{
    if (self->rows.failed)
        return fail_memory();
    out->labels = (int32_t *)self->rows.data;
    self->rows = (sn_buffer){0};
    if (self->is_closed)
        return (out->classes = json_deep_copy(options->classes)) || fail_memory();

    size_t count = json_object_size(self->places), place = 0;
    class_entry *entries = calloc(count, sizeof *entries);
    int32_t *class_of_place = calloc(count, sizeof *class_of_place);
    bool ok = (entries && class_of_place) || fail_memory();
    for (void *at = json_object_iter(self->places); ok && place < count; place++) {
        entries[place] = (class_entry){json_object_iter_key(at), place};
        at = json_object_iter_next(self->places, at);
    }
    ok = ok && number_classes(class_of_place, entries, count, out);
    for (size_t row = 0; ok && row < out->rows; row++)
        out->labels[row] = class_of_place[out->labels[row]];
    free(entries);
    free(class_of_place);
    return ok;
}

void label_set_free(label_set *self)
{
    json_decref(self->places);
    sn_buffer_free(&self->rows);
}
