/* The tensor half of body.h: dtypes, shapes, and conversion to what the engine takes. */
#include "proto/body.h"

#include <math.h>
#include <string.h>

#include "proto/buffer.h"

static const struct {
    const char *name;
    size_t size;
    bool is_integer, is_signed;
} dtypes[SN_DTYPE_COUNT] = {
    [SN_F32] = {"F32", 4, false, true},    [SN_F64] = {"F64", 8, false, true},
    [SN_F16] = {"F16", 2, false, true},    [SN_BF16] = {"BF16", 2, false, true},
    [SN_U8] = {"U8", 1, true, false},      [SN_I8] = {"I8", 1, true, true},
    [SN_U16] = {"U16", 2, true, false},    [SN_I16] = {"I16", 2, true, true},
    [SN_U32] = {"U32", 4, true, false},    [SN_I32] = {"I32", 4, true, true},
    [SN_U64] = {"U64", 8, true, false},    [SN_I64] = {"I64", 8, true, true},
    [SN_BOOL] = {"BOOL", 1, false, false},
};

size_t sn_dtype_size(sn_dtype dtype)
{
    return dtypes[dtype].size;
}

const char *sn_dtype_name(sn_dtype dtype)
{
    return dtypes[dtype].name;
}

bool sn_dtype_is_integer(sn_dtype dtype)
{
    return dtypes[dtype].is_integer;
}

sn_status sn_tensor_describe(sn_tensor *out, const char *name, sn_dtype dtype, int rank, const size_t *shape,
                             sn_error *error)
{
    size_t name_length = strnlen(name, SN_MAX_TENSOR_NAME);
    *out = (sn_tensor){.dtype = dtype, .rank = rank, .count = 1};
    if (name_length == SN_MAX_TENSOR_NAME)
        return sn_fail(error, SN_INVALID, "invalid_tensor", name, "a tensor's name may have at most %d bytes",
                       SN_MAX_TENSOR_NAME - 1);
    if ((unsigned)dtype >= SN_DTYPE_COUNT)
        return sn_fail(error, SN_INVALID, "invalid_tensor", name, "%s has an unknown dtype", name);
    if (rank < 0 || rank > SN_MAX_RANK)
        return sn_fail(error, SN_INVALID, "invalid_tensor", name, "%s has more than %d dimensions", name,
                       SN_MAX_RANK);
    memcpy(out->name, name, name_length);
    /* A zero counts as one here, so that no product of some of the dimensions can overflow either. */
    size_t bound = sn_dtype_size(dtype);
    for (int i = 0; i < rank; i++) {
        out->shape[i] = shape[i];
        if (!sn_size_multiply(&bound, bound, out->shape[i] ? out->shape[i] : 1) || bound > PTRDIFF_MAX)
            return sn_fail(error, SN_INVALID, "invalid_tensor", name, "the shape of %s is impossibly large",
                           name);
        out->count *= out->shape[i];
    }
    return SN_OK;
}

sn_bytes sn_tensor_bytes(const sn_tensor *tensor)
{
    return (sn_bytes){tensor->data, tensor->count * sn_dtype_size(tensor->dtype)};
}

static uint64_t bits_at(const sn_tensor *tensor, size_t index, size_t width)
{
    uint64_t bits = 0;
    memcpy(&bits, (const uint8_t *)tensor->data + index * width, width);
    return bits;
}

static float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float float_from_half(uint32_t half)
{
    uint32_t rest = half & 0x7FFF;
    float magnitude = rest < 0x400     ? (float)rest * 0x1p-24F
                      : rest < 0x7C00  ? float_from_bits((rest << 13) + ((127U - 15) << 23))
                      : rest == 0x7C00 ? INFINITY
                                       : NAN;
    return half & 0x8000 ? -magnitude : magnitude;
}

double sn_tensor_real_at(const sn_tensor *tensor, size_t index)
{
    double wide;
    switch (tensor->dtype) {
    case SN_F32:
        return float_from_bits(bits_at(tensor, index, 4));
    case SN_F16:
        return float_from_half(bits_at(tensor, index, 2));
    case SN_BF16:
        return float_from_bits(bits_at(tensor, index, 2) << 16);
    case SN_F64:
        memcpy(&wide, (const uint8_t *)tensor->data + index * sizeof wide, sizeof wide);
        return wide;
    default:
        return (double)sn_tensor_integer_at(tensor, index);
    }
}

int64_t sn_tensor_integer_at(const sn_tensor *tensor, size_t index)
{
    size_t width = sn_dtype_size(tensor->dtype);
    uint64_t bits = bits_at(tensor, index, width), sign = UINT64_C(1) << (8 * width - 1);
    if (dtypes[tensor->dtype].is_signed)
        return (int64_t)((bits ^ sign) - sign);
    return bits > INT64_MAX ? INT64_MAX : (int64_t)bits;
}

/* Loops of this fixed length, with no early exit, are ones that the compiler turns into vector code at -O2.
 */
enum { BLOCK = 64 };

static bool block_is_finite(const float *values)
{
    uint32_t carries = 0;
    for (size_t i = 0; i < BLOCK; i++) {
        uint32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        carries |= (bits & 0x7FFFFFFF) + 0x00800000; /* an exponent of all ones carries into the sign */
    }
    return carries >> 31 == 0;
}

/* The index of the first NaN or infinity, or `count`. */
static size_t count_finite(const float *values, size_t count)
{
    size_t i = 0;
    while (count - i >= BLOCK && block_is_finite(values + i))
        i += BLOCK;
    while (i < count && isfinite(values[i]))
        i++;
    return i;
}

static void scale_pixels(float *restrict out, const uint8_t *restrict pixels, size_t count)
{
    for (; count >= BLOCK; count -= BLOCK, out += BLOCK, pixels += BLOCK)
        for (size_t i = 0; i < BLOCK; i++)
            out[i] = (float)pixels[i] / 255.0F;
    for (size_t i = 0; i < count; i++)
        out[i] = (float)pixels[i] / 255.0F;
}

sn_status sn_tensor_to_floats(float *out, const sn_tensor *tensor, sn_error *error)
{
    if (tensor->dtype == SN_U8) {
        scale_pixels(out, tensor->data, tensor->count);
        return SN_OK;
    }
    if (sn_dtype_is_integer(tensor->dtype) || tensor->dtype == SN_BOOL)
        return sn_fail(error, SN_INVALID, "wrong_dtype", tensor->name,
                       "%s is %s; it must be F32, F64, F16, BF16 or U8", tensor->name,
                       sn_dtype_name(tensor->dtype));
    if (tensor->dtype == SN_F32 && tensor->count > 0)
        memcpy(out, tensor->data, tensor->count * sizeof *out);
    else
        for (size_t i = 0; i < tensor->count; i++)
            out[i] = (float)sn_tensor_real_at(tensor, i);
    /* The copy is checked, as the source may be memory that another process can write. */
    size_t finite = count_finite(out, tensor->count);
    if (finite < tensor->count)
        return sn_fail(error, SN_INVALID, "not_finite", tensor->name,
                       "%s holds NaN, infinity or a number too large for a 32-bit float, at flat index %zu",
                       tensor->name, finite);
    return SN_OK;
}

sn_status sn_tensor_to_labels(int32_t *out, const sn_tensor *tensor, size_t classes, sn_error *error)
{
    if (!sn_dtype_is_integer(tensor->dtype))
        return sn_fail(error, SN_INVALID, "wrong_dtype", tensor->name, "%s is %s; it must be an integer type",
                       tensor->name, sn_dtype_name(tensor->dtype));
    for (size_t i = 0; i < tensor->count; i++) {
        int64_t label = sn_tensor_integer_at(tensor, i);
        if (label < 0 || label > INT32_MAX || (size_t)label >= classes)
            return sn_fail(error, SN_INVALID, "label_out_of_range", tensor->name,
                           "%s[%zu] is out of range; a label must be at least 0 and below %zu", tensor->name,
                           i, classes);
        out[i] = (int32_t)label;
    }
    return SN_OK;
}
