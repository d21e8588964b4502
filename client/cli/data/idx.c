/* IDX, MNIST's format: 0, 0, a type, a rank, a u32 for each dimension, then the values. All big-endian. */
#include "client/cli/data/array.h"
#include "client/cli/report.h"

static sn_dtype dtype_of(uint8_t type)
{
    static const sn_dtype from_8[] = {SN_U8, SN_I8, SN_DTYPE_COUNT, SN_I16, SN_I32, SN_F32, SN_F64};
    return type >= 0x08 && type <= 0x0E ? from_8[type - 0x08] : SN_DTYPE_COUNT;
}

static bool open_file(table *out, data_source *source, const table_options *options)
{
    size_t rank = source->head[3], sizes[UINT8_MAX] = {0};
    array values = {.offset = 4 + 4 * rank, .dtype = dtype_of(source->head[2]), .is_big_endian = true};
    if (source->head_size < values.offset)
        return fail("%s is cut short within its IDX header", out->path);
    for (size_t i = 0; i < 4 * rank; i++)
        sizes[i / 4] = sizes[i / 4] << 8 | source->head[4 + i];

    store bytes = {0};
    bool ok = array_set_sizes(&values, sizes, rank, out->path) && array_store(&bytes, source, &values) &&
              array_table_of_one(out, &bytes, &values, options);
    store_close(&bytes);
    return ok;
}

static bool recognises(const data_source *source)
{
    return source->head_size >= 4 && !source->head[0] && !source->head[1] &&
           dtype_of(source->head[2]) != SN_DTYPE_COUNT;
}

const data_reader idx_reader = {"IDX", recognises, open_file};
