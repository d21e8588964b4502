/* IDX, MNIST's format: 0, 0, a type, a rank, a u32 for each dimension, then the values. All big-endian. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/data/reader.h"
#include "client/cli/report.h"
#include "proto/buffer.h"

enum { IDX_U8 = 0x08, IDX_I8 = 0x09, IDX_I16 = 0x0B, IDX_I32 = 0x0C, IDX_F32 = 0x0D, IDX_F64 = 0x0E };
enum { FIRST_READ = 1 << 20, MAX_GIB = 16 };

typedef struct {
    uint8_t type;
    size_t width; /* bytes in a value */
    uint8_t *values;
} idx_file;

static size_t type_width(uint8_t type)
{
    static const uint8_t widths[] = {
        [IDX_U8] = 1, [IDX_I8] = 1, [IDX_I16] = 2, [IDX_I32] = 4, [IDX_F32] = 4, [IDX_F64] = 8};
    return type < sizeof widths ? widths[type] : 0;
}

static uint64_t big_endian(const uint8_t *bytes, size_t width)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < width; i++)
        bits = bits << 8 | bytes[i];
    return bits;
}

static double value_at(const idx_file *file, size_t index)
{
    union {
        uint64_t bits;
        int8_t i8;
        int16_t i16;
        int32_t i32;
        float f32;
        double f64;
    } value = {big_endian(file->values + index * file->width, file->width)};
    switch (file->type) {
    case IDX_I8:
        return value.i8;
    case IDX_I16:
        return value.i16;
    case IDX_I32:
        return value.i32;
    case IDX_F32:
        return value.f32;
    default:
        return value.f64;
    }
}

static bool read_row(const table *self, size_t row, void *out)
{
    const idx_file *file = self->state;
    size_t count = shape_count(&self->shape);
    if (file->type == IDX_U8)
        memcpy(out, file->values + row * count, count);
    else
        for (size_t i = 0; i < count; i++)
            ((float *)out)[i] = (float)value_at(file, row * count + i);
    return true;
}

static void close_file(table *self)
{
    idx_file *file = self->state;
    free(file->values);
    free(file);
}

/* Gives the bytes of values that the header promises. */
static bool read_dimensions(table *out, size_t *bytes, data_source *source)
{
    uint8_t header[4 + 4 * (1 + TABLE_MAX_RANK)];
    size_t rank = source->head[3], got;
    if (rank < 1 || rank > 1 + TABLE_MAX_RANK)
        return fail("%s: IDX data must have 1 to %d dimensions, not %zu", out->path, 1 + TABLE_MAX_RANK,
                    rank);
    if (!data_source_read(source, header, 4 + 4 * rank, &got))
        return false;
    if (got < 4 + 4 * rank)
        return fail("%s is cut short within its IDX header", out->path);

    *bytes = type_width(source->head[2]);
    for (size_t i = 0; i < rank; i++) {
        size_t size = big_endian(header + 4 + 4 * i, 4);
        if (!size)
            return fail("%s holds no %s", out->path, i ? "values in a row" : "rows");
        if (!sn_size_multiply(bytes, *bytes, size) || *bytes > (uint64_t)MAX_GIB << 30)
            return fail("%s: its header promises more than the limit of %d GiB (IDX sizes are big-endian)",
                        out->path, MAX_GIB);
        *(i ? &out->shape.sizes[out->shape.rank++] : &out->rows) = size;
    }
    return true;
}

/* Memory grows with what arrives, not with what the header claims. */
static bool read_values(idx_file *file, size_t bytes, data_source *source)
{
    size_t got;
    for (size_t size = 0; size < bytes; size += got) {
        size_t wanted = size + FIRST_READ < bytes - size ? size + FIRST_READ : bytes - size;
        uint8_t *larger = realloc(file->values, size + wanted);
        if (!larger)
            return fail_memory();
        file->values = larger;
        if (!data_source_read(source, larger + size, wanted, &got))
            return false;
        if (got < wanted)
            return fail("%s is cut short: its header promises %zu bytes of values, and %zu follow",
                        source->path, bytes, size + got);
    }
    uint8_t extra;
    return data_source_read(source, &extra, 1, &got) &&
           (!got ||
            fail("%s runs on past the %zu bytes of values that its header promises", source->path, bytes));
}

static bool check_finite(const table *self)
{
    const idx_file *file = self->state;
    size_t count = shape_count(&self->shape);
    for (size_t i = 0; file->type >= IDX_F32 && i < self->rows * count; i++)
        if (!(fabs(value_at(file, i)) <= FLT_MAX))
            return fail("%s: row %zu holds NaN, infinity or a number too large for a float", self->path,
                        i / count);
    return true;
}

static bool open_file(table *out, data_source *source)
{
    size_t bytes = 0;
    idx_file *file = malloc(sizeof *file);
    if (!file)
        return fail_memory();
    *file = (idx_file){.type = source->head[2], .width = type_width(source->head[2])};
    out->dtype = file->type == IDX_U8 ? SEALNET_U8 : SEALNET_F32;
    out->state = file;
    out->read_row = read_row;
    out->close = close_file;
    return read_dimensions(out, &bytes, source) && read_values(file, bytes, source) && check_finite(out);
}

static bool recognises(const data_source *source)
{
    return source->head_size >= 4 && !source->head[0] && !source->head[1] && type_width(source->head[2]);
}

const data_reader idx_reader = {"IDX", recognises, open_file};
