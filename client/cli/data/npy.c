/* NumPy's .npy: a magic word, a version, the header's length, a Python dict, then the values. */
#include <ctype.h>
#include <stdlib.h>

#include "client/cli/data/array.h"
#include "client/cli/report.h"
#include "proto/buffer.h"

#define MAGIC "\x93NUMPY"

enum { VERSION_AT = 6, LENGTH_AT = 8, NEWEST_VERSION = 3, MOST_DIMENSIONS = 64, BLOCK_BYTES = 16 << 20 };

static const char *const type_codes[SN_DTYPE_COUNT] = {
    [SN_F16] = "f2", [SN_F32] = "f4", [SN_F64] = "f8", [SN_U8] = "u1",  [SN_U16] = "u2", [SN_U32] = "u4",
    [SN_U64] = "u8", [SN_I8] = "i1",  [SN_I16] = "i2", [SN_I32] = "i4", [SN_I64] = "i8", [SN_BOOL] = "b1"};

/* Where a key's value starts, or "". */
static const char *value_of(const char *dict, const char *key)
{
    const char *at = strstr(dict, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static bool read_type(array *values, const char *type, const char *path)
{
    size_t length = strcspn(type, "'\"");
    values->is_big_endian = *type == '>';
    for (int dtype = 0; length == 3 && strchr("<>|=", *type) && dtype < SN_DTYPE_COUNT; dtype++)
        if (type_codes[dtype] && strncmp(type + 1, type_codes[dtype], 2) == 0) {
            values->dtype = dtype;
            return true;
        }
    if (length && type[1] == 'O')
        return fail("%s holds pickled Python objects, which sealnet does not load; save numbers instead",
                    path);
    if (*type == '[')
        return fail("%s holds records with named fields; save a plain array of numbers instead", path);
    return fail("%s holds the type '%.*s'; save integers, booleans or floats of up to 64 bits", path,
                (int)length, type);
}

static bool read_shape(array *values, const char *at, const char *path)
{
    size_t sizes[MOST_DIMENSIONS], rank = 0;
    if (*at != '(')
        return fail("%s: its .npy header has no shape", path);
    for (at += 1 + strspn(at + 1, " "); isdigit((unsigned char)*at) && rank < MOST_DIMENSIONS;) {
        char *end;
        sizes[rank++] = strtoull(at, &end, 10);
        at = end + strspn(end, "L, "); /* Python 2 wrote 3L */
    }
    return *at == ')' ? array_set_sizes(values, sizes, rank, path)
                      : fail("%s: the shape in its .npy header is damaged", path);
}

static bool read_header(array *values, bool *is_fortran, const data_source *source)
{
    char dict[sizeof source->head] = "";
    uint32_t length = 0;
    int version = source->head[VERSION_AT];
    size_t length_size = version == 1 ? 2 : 4, start = LENGTH_AT + length_size;
    if (source->head_size >= start && (version < 1 || version > NEWEST_VERSION))
        return fail("%s is .npy version %d, and sealnet reads 1 to %d", source->path, version,
                    NEWEST_VERSION);
    memcpy(&length, source->head + LENGTH_AT, length_size);
    values->offset = start + length;
    if (values->offset > source->head_size && source->head_size < sizeof source->head)
        return fail("%s is cut short within its .npy header", source->path);
    /* The dict of an array of numbers is short. What does not fit in the head is padding. */
    memcpy(dict, source->head + start,
           values->offset < source->head_size ? length : source->head_size - start);

    const char *order = value_of(dict, "fortran_order");
    *is_fortran = strncmp(order, "True", 4) == 0;
    return read_type(values, value_of(dict, "descr"), source->path) &&
           (*is_fortran || strncmp(order, "False", 5) == 0 ||
            fail("%s: its .npy header has no fortran_order", source->path)) &&
           read_shape(values, value_of(dict, "shape"), source->path);
}

/* Where the value at `index` of a row in C's order stands in Fortran's. */
static size_t fortran_index(const row_shape *shape, size_t index)
{
    size_t place = 0;
    for (size_t axis = shape->rank; axis--; index /= shape->sizes[axis])
        place = place * shape->sizes[axis] + index % shape->sizes[axis];
    return place;
}

/* Fortran's order scatters each row over the whole file, so the rows are gathered once, a block at a time. */
static bool gather_rows(store *bytes, array *values)
{
    size_t width = sn_dtype_size(values->dtype), row_bytes = values->bytes / values->rows;
    size_t most = BLOCK_BYTES / row_bytes < values->rows ? BLOCK_BYTES / row_bytes + 1 : values->rows;
    uint8_t *block = calloc(most, row_bytes), *column = calloc(most, width);
    store gathered = {0};
    bool ok = block && column ? store_create(&gathered, bytes->path) : fail_memory();
    for (size_t first = 0; ok && first < values->rows; first += most) {
        size_t rows = values->rows - first < most ? values->rows - first : most;
        for (size_t i = 0; ok && i < row_bytes / width; i++) {
            size_t start = fortran_index(&values->shape, i) * values->rows + first;
            ok = store_read(bytes, values->offset + start * width, column, rows * width);
            for (size_t row = 0; row < rows; row++)
                memcpy(block + row * row_bytes + i * width, column + row * width, width);
        }
        ok = ok && store_append(&gathered, block, rows * row_bytes);
    }
    free(block);
    free(column);
    store_close(bytes);
    *bytes = gathered;
    values->offset = 0;
    return ok && store_finish(bytes);
}

static bool open_file(table *out, data_source *source, const table_options *options)
{
    array values = {0};
    store bytes = {0};
    bool is_fortran = false;
    bool ok = read_header(&values, &is_fortran, source) && array_store(&bytes, source, &values) &&
              (!is_fortran || gather_rows(&bytes, &values)) &&
              array_table_of_one(out, &bytes, &values, options);
    store_close(&bytes);
    return ok;
}

static bool recognises(const data_source *source)
{
    return sn_bytes_start_with((sn_bytes){source->head, source->head_size}, MAGIC);
}

const data_reader npy_reader = {".npy", recognises, open_file};
