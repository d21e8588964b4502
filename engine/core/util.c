#include "engine/core/util.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "engine/kernels/kernels.h"

enum { HUGE_PAGE = 2 << 20 };

void nn_error_set(nn_error *error, const char *field, const char *format, ...)
{
    va_list arguments;

    snprintf(error->field, sizeof error->field, "%s", field);
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void nn_error_within(nn_error *error, const char *outer)
{
    char joined[2 * sizeof error->field];

    snprintf(joined, sizeof joined, "%s%s%s", outer, error->field[0] ? "." : "", error->field);
    memcpy(error->field, joined, sizeof error->field - 1);
    error->field[sizeof error->field - 1] = '\0';
}

nn_status nn_check_range(double value, double low, double high, const char *field, nn_error *error)
{
    if (value >= low && value <= high)
        return NN_OK;
    return nn_fail(error, NN_INVALID, field, "%s must be from %.10g to %.10g", field, low, high);
}

void *nn_allocate(size_t bytes)
{
    const bool huge = bytes >= HUGE_PAGE;
    void *block = NULL;

    if (posix_memalign(&block, huge ? HUGE_PAGE : NN_ALIGNMENT, nn_max(bytes, 1)) != 0)
        return NULL;
    if (huge)
        madvise(block, bytes, MADV_HUGEPAGE); /* only a hint */
    return block;
}

size_t nn_padded(size_t bytes)
{
    return nn_plus(bytes, NN_SLACK + NN_ALIGNMENT - 1) & ~(size_t)(NN_ALIGNMENT - 1);
}

void *nn_carve(nn_carver *carver, size_t count, size_t size)
{
    char *array = carver->base ? carver->base + carver->used : NULL;

    carver->used = nn_plus(carver->used, nn_padded(nn_times(count, size)));
    return array;
}
