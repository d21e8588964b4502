#include "client/cli/data/dataset.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/report.h"

enum { MAX_LABEL = (1 << 24) - 1 }; /* beyond it, floats skip whole numbers */

static bool read_labels(dataset *data, const table *labels)
{
    if (shape_count(&labels->shape) != 1)
        return fail("%s has rows of %s, but a label is one number; is it the input data?", labels->path,
                    shape_format(&labels->shape).text);
    if (labels->rows != data->inputs.rows)
        return fail("%s has %zu rows, but %s has %zu labels", data->inputs.path, data->inputs.rows,
                    labels->path, labels->rows);
    if (!(data->labels = calloc(labels->rows, sizeof *data->labels)))
        return fail_memory();
    for (size_t row = 0; row < labels->rows; row++) {
        union {
            uint8_t u8;
            float f32;
        } cell;
        if (!labels->read_row(labels, row, &cell))
            return false;
        float label = labels->dtype == SEALNET_U8 ? (float)cell.u8 : cell.f32;
        if (label < 0 || label > MAX_LABEL || label != floorf(label))
            return fail("%s: row %zu has the label %g, but classes are whole numbers from 0", labels->path,
                        row, label);
        data->labels[row] = (int32_t)label;
    }
    return true;
}

bool dataset_open(dataset *data, const char *inputs_path, const char *labels_path)
{
    table labels = {0};
    *data = (dataset){.labels_path = labels_path};
    bool ok = table_open(&data->inputs, inputs_path) &&
              (!labels_path || (table_open(&labels, labels_path) && read_labels(data, &labels)));
    table_close(&labels);
    return ok;
}

bool dataset_bind(dataset *data, const model_form *form)
{
    const table *inputs = &data->inputs;
    if (!shapes_agree(&inputs->shape, &form->input))
        return fail("%s has rows of %s, but the network takes %s", inputs->path,
                    shape_format(&inputs->shape).text, shape_format(&form->input).text);
    for (size_t row = 0; data->labels && row < inputs->rows; row++)
        if ((size_t)data->labels[row] >= form->classes)
            return fail("%s: row %zu has the label %d, but the network has only classes 0 to %zu",
                        data->labels_path, row, data->labels[row], form->classes - 1);

    data->form = *form;
    data->request = sealnet_request_new();
    data->batch_inputs = calloc(form->batch, table_row_bytes(inputs));
    data->batch_labels = calloc(form->batch, sizeof *data->batch_labels);
    return (data->request && data->batch_inputs && data->batch_labels) || fail_memory();
}

/* SplitMix64 */
static uint64_t next_random(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    return bits ^ bits >> 31;
}

bool dataset_shuffle(dataset *data, uint64_t seed, uint64_t epoch)
{
    if (!data->order && !(data->order = calloc(data->inputs.rows, sizeof *data->order)))
        return fail_memory();
    uint64_t state = next_random(&seed) + epoch;
    state = next_random(&state);
    for (size_t row = 0; row < data->inputs.rows; row++) {
        size_t place = next_random(&state) % (row + 1);
        data->order[row] = data->order[place];
        data->order[place] = row;
    }
    return true;
}

size_t dataset_load_batch(dataset *data, size_t first)
{
    const table *inputs = &data->inputs;
    size_t rows = inputs->rows - first < data->form.batch ? inputs->rows - first : data->form.batch;
    for (size_t i = 0; i < rows; i++) {
        size_t row = data->order ? data->order[first + i] : first + i;
        if (!inputs->read_row(inputs, row, data->batch_inputs + i * table_row_bytes(inputs)))
            return 0;
        if (data->labels)
            data->batch_labels[i] = data->labels[row];
    }
    size_t shape[1 + TABLE_MAX_RANK] = {rows};
    memcpy(shape + 1, data->form.input.sizes, sizeof data->form.input.sizes);
    sealnet_request_tensor(data->request, "input", inputs->dtype, 1 + data->form.input.rank, shape,
                           data->batch_inputs);
    if (data->labels)
        sealnet_request_labels(data->request, data->batch_labels, rows);
    return rows;
}

void dataset_close(dataset *data)
{
    table_close(&data->inputs);
    sealnet_request_free(data->request);
    free(data->labels);
    free(data->order);
    free(data->batch_inputs);
    free(data->batch_labels);
    *data = (dataset){0};
}
