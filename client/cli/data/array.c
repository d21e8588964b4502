#include "client/cli/data/array.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/report.h"
#include "proto/buffer.h"

enum { PIECE_VALUES = 4096, WIDEST_VALUE = 8 };

typedef struct {
    store bytes;
    array_set arrays;
} array_file;

bool array_set_sizes(array *self, const size_t *sizes, size_t rank, const char *path)
{
    if (rank < 1 || rank > 1 + TABLE_MAX_RANK)
        return fail("%s: data must have 1 to %d dimensions, not %zu", path, 1 + TABLE_MAX_RANK, rank);
    self->bytes = sn_dtype_size(self->dtype);
    for (size_t i = 0; i < rank; i++) {
        if (!sizes[i])
            return fail("%s holds no %s", path, i ? "values in a row" : "rows");
        if (!sn_size_multiply(&self->bytes, self->bytes, sizes[i]) || self->bytes > SIZE_MAX / WIDEST_VALUE)
            return fail("%s: its header promises more values than a file can hold", path);
    }
    self->rows = sizes[0];
    self->shape.rank = rank - 1;
    memcpy(self->shape.sizes, sizes + 1, self->shape.rank * sizeof *sizes);
    return true;
}

bool array_store(store *out, data_source *source, const array *values)
{
    size_t end = values->offset + values->bytes;
    if (!store_of_source(out, source, end))
        return false;
    if (out->size < end)
        return fail("%s is cut short: its header promises %zu bytes of values, and %zu follow", source->path,
                    values->bytes, out->size > values->offset ? out->size - values->offset : 0);
    return out->size == end || fail("%s runs on past the %zu bytes of values that its header promises",
                                    source->path, values->bytes);
}

static void reverse_each(uint8_t *bytes, size_t count, size_t width)
{
    for (uint8_t *value = bytes; value < bytes + count * width; value += width)
        for (size_t i = 0; i < width / 2; i++) {
            uint8_t first = value[i];
            value[i] = value[width - 1 - i];
            value[width - 1 - i] = first;
        }
}

static size_t piece_size(size_t left)
{
    return left < PIECE_VALUES ? left : PIECE_VALUES;
}

/* Unscaled. Whatever is too large for a float becomes infinity. */
static bool read_floats(float *out, const store *bytes, const array *values, size_t first, size_t count)
{
    size_t width = sn_dtype_size(values->dtype), start = values->offset + first * width;
    if (values->dtype == SN_F32 && !values->is_big_endian)
        return store_read(bytes, start, out, count * width);

    uint8_t raw[PIECE_VALUES * WIDEST_VALUE];
    const sn_tensor piece = {.dtype = values->dtype, .data = raw};
    for (size_t done = 0; done < count; done += PIECE_VALUES) {
        size_t size = piece_size(count - done);
        if (!store_read(bytes, start + done * width, raw, size * width))
            return false;
        if (values->is_big_endian)
            reverse_each(raw, size, width);
        for (size_t i = 0; i < size; i++) {
            double value = sn_tensor_real_at(&piece, i);
            out[done + i] = fabs(value) <= FLT_MAX ? (float)value : INFINITY;
        }
    }
    return true;
}

static bool check_finite(const store *bytes, const array *values)
{
    float piece[PIECE_VALUES];
    size_t row_count = shape_count(&values->shape);
    size_t count = sn_dtype_is_integer(values->dtype) ? 0 : values->rows * row_count;
    for (size_t done = 0; done < count; done += PIECE_VALUES) {
        size_t size = piece_size(count - done);
        if (!read_floats(piece, bytes, values, done, size))
            return false;
        for (size_t i = 0; i < size; i++)
            if (!isfinite(piece[i]))
                return fail("%s: row %zu holds NaN, infinity or a number too large for a float", bytes->path,
                            (done + i) / row_count);
    }
    return true;
}

static bool read_labels(table *out, const store *bytes, const array *labels)
{
    float piece[PIECE_VALUES];
    if (shape_count(&labels->shape) != 1)
        return fail("%s has rows of %s, but a label is one number; is it the input data?", out->path,
                    shape_format(&labels->shape).text);
    if (!(out->labels = calloc(labels->rows, sizeof *out->labels)))
        return fail_memory();
    for (size_t row = 0; row < labels->rows; row++) {
        if (row % PIECE_VALUES == 0 &&
            !read_floats(piece, bytes, labels, row, piece_size(labels->rows - row)))
            return false;
        float label = piece[row % PIECE_VALUES];
        if (label < 0 || label > TABLE_MAX_LABEL || label != floorf(label))
            return fail("%s: row %zu has the label %g, but classes are whole numbers from 0", out->path, row,
                        label);
        out->labels[row] = (int32_t)label;
    }
    return true;
}

static bool read_row(const table *self, size_t row, void *out)
{
    const array_file *file = self->state;
    const array *inputs = &file->arrays.inputs;
    size_t count = shape_count(&self->shape);
    return self->dtype == SEALNET_U8 ? store_read(&file->bytes, inputs->offset + row * count, out, count)
                                     : read_floats(out, &file->bytes, inputs, row * count, count);
}

static bool read_targets(const table *self, size_t row, float *out)
{
    const array_file *file = self->state;
    return read_floats(out, &file->bytes, &file->arrays.answers, row * self->target_count,
                       self->target_count);
}

static void close_file(table *self)
{
    array_file *file = self->state;
    store_close(&file->bytes);
    free(file);
}

bool array_table(table *out, store *bytes, const array_set *arrays)
{
    const array *inputs = &arrays->inputs, *answers = &arrays->answers;
    array_file *file = malloc(sizeof *file);
    if (!file) {
        store_close(bytes);
        return fail_memory();
    }
    *file = (array_file){*bytes, *arrays};
    *bytes = (store){0};
    out->state = file;
    out->close = close_file;
    out->read_row = read_row;
    out->read_targets = read_targets;
    out->rows = inputs->rows ? inputs->rows : answers->rows;
    out->shape = inputs->shape;
    out->dtype = inputs->dtype == SN_U8 ? SEALNET_U8 : SEALNET_F32;

    if (answers->rows && answers->rows != out->rows)
        return fail("%s has %zu rows of input, but answers for %zu", out->path, out->rows, answers->rows);
    if (!check_finite(&file->bytes, inputs) || !check_finite(&file->bytes, answers))
        return false;
    if (answers->rows && !arrays->answers_are_targets)
        return read_labels(out, &file->bytes, answers);
    out->target_count = answers->rows ? shape_count(&answers->shape) : 0;
    return true;
}

bool array_table_of_one(table *out, store *bytes, const array *values, const table_options *options)
{
    array_set arrays = {.answers_are_targets = options->regression};
    *(options->use == TABLE_ANSWERS ? &arrays.answers : &arrays.inputs) = *values;
    return array_table(out, bytes, &arrays);
}
