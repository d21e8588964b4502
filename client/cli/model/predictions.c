#include "client/cli/model/predictions.h"

#include <string.h>

#include "client/cli/data/scaling.h"
#include "client/cli/report.h"

/* One row of the reply's tensor `name`, as a flat list, or NULL if the policy left the tensor out. */
static json_t *tensor_row(sealnet_reply *reply, const char *name, size_t row, size_t rows,
                          const json_t *scaling)
{
    size_t count;
    const float *floats = sealnet_reply_floats(reply, name, &count);
    const int32_t *labels = floats ? NULL : sealnet_reply_labels(reply, name, &count);
    if (!floats && !labels)
        return NULL;
    json_t *list = json_array();
    for (size_t width = count / rows, i = row * width; i < (row + 1) * width; i++)
        json_array_append_new(list, floats ? json_real(scaling_undo(scaling, i % width, floats[i]))
                                           : json_integer(labels[i]));
    return list;
}

static json_t *describe_row(const predictions *self, sealnet_reply *reply, int32_t label, size_t row,
                            size_t rows)
{
    const table *inputs = &self->data->inputs;
    const json_t *scaling = self->data->target_scaling;
    json_t *file = inputs->row_name ? json_path(inputs->row_name(inputs, self->written)) : NULL;
    json_t *scores =
        scaling || self->format == PREDICTIONS_JSON ? tensor_row(reply, "scores", row, rows, scaling) : NULL;
    if (scaling)
        return json_pack("{sI so* so}", "row", (json_int_t)self->written, "file", file, "values", scores);
    return json_pack("{sI so* si sO* so* so*}", "row", (json_int_t)self->written, "file", file, "label",
                     label, "name", json_array_get(self->classes, label), "top",
                     tensor_row(reply, "top", row, rows, NULL), "scores", scores);
}

/* A spreadsheet runs a cell that starts like a formula, quoted or not, unless an apostrophe comes first. */
static void put_cell(FILE *out, const char *text)
{
    const char *start = text + strspn(text, " \t\r\n");
    fputs(*start && strchr("=+-@", *start) ? "\"'" : "\"", out);
    while (*text) {
        if (*text == '"')
            fputc('"', out);
        text = put_character(out, text);
    }
    fputc('"', out);
}

static void put_header(const predictions *self)
{
    const dataset *data = self->data;
    fputs(data->inputs.row_name ? "file" : "row", self->out);
    if (!data->target_scaling)
        fputs(",class", self->out);
    for (size_t i = 0; data->target_scaling && i < data->form.outputs; i++) {
        const char *name = json_string_value(json_array_get(self->targets, i));
        fputc(',', self->out);
        if (name)
            put_cell(self->out, name);
        else
            fprintf(self->out, "value%zu", i);
    }
    fputc('\n', self->out);
}

static void put_line(const predictions *self, const json_t *row)
{
    bool is_csv = self->format == PREDICTIONS_CSV;
    void (*put)(FILE *, const char *) = is_csv ? put_cell : put_text;
    const char *separator = is_csv ? "," : "\t", *file = json_string_value(json_object_get(row, "file")),
               *name = json_string_value(json_object_get(row, "name"));
    const json_t *values = json_object_get(row, "values");
    if (file) {
        put(self->out, file);
        fputs(separator, self->out);
    } else if (is_csv) {
        fprintf(self->out, "%zu,", self->written);
    }
    if (name)
        put(self->out, name);
    else if (!values)
        fprintf(self->out, "%d", (int)json_integer_value(json_object_get(row, "label")));
    for (size_t i = 0; i < json_array_size(values); i++)
        fprintf(self->out, "%s%.8g", i ? separator : "", json_number_value(json_array_get(values, i)));
    fputc('\n', self->out);
}

bool predictions_add(predictions *self, sealnet_reply *reply, size_t rows)
{
    size_t count;
    const int32_t *labels = sealnet_reply_labels(reply, "labels", &count);
    if (count != rows)
        return fail("the daemon gave %zu labels for %zu rows", count, rows);
    if (self->format == PREDICTIONS_CSV && !self->written)
        put_header(self);
    for (size_t row = 0; row < rows; row++, self->written++) {
        json_t *described = describe_row(self, reply, labels[row], row, rows);
        if (!described)
            return fail_memory();
        if (self->format == PREDICTIONS_JSON)
            print_json(self->out, json_incref(described));
        else
            put_line(self, described);
        json_decref(described);
    }
    return true;
}
