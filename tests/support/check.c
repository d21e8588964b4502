#include "tests/support/check.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void check_fail_at(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    _fail(file, line);
    abort();
}

void *check_alloc(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        check_fail("no memory for %zu items of %zu bytes", count, size);
    return memory;
}

bool is_close(double got, double want, double tolerance)
{
    return isfinite(got) && isfinite(want) && fabs(got - want) <= tolerance * fmax(1, fabs(want));
}

void check_close_at(const char *file, int line, const char *what, double got, double want, double tolerance)
{
    if (!is_close(got, want, tolerance))
        check_fail_at(file, line, "%s is %.9g, not %.9g within %g", what, got, want, tolerance);
}

void check_floats_at(const char *file, int line, const char *what, const float *got, const float *want,
                     size_t count, double tolerance)
{
    for (size_t i = 0; i < count; i++)
        if (!is_close(got[i], want[i], tolerance))
            check_fail_at(file, line, "%s[%zu] of %zu is %.9g, not %.9g within %g", what, i, count, got[i],
                          want[i], tolerance);
}

uint64_t rng_next(test_rng *rng)
{
    uint64_t z = rng->state += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
}

int rng_int(test_rng *rng, int low, int high)
{
    return (int)(low + (int64_t)(rng_next(rng) % (uint64_t)((int64_t)high - low + 1)));
}

float rng_float(test_rng *rng, float low, float high)
{
    return low + (high - low) * ((float)(rng_next(rng) >> 40) * 0x1p-24f);
}

void rng_floats(test_rng *rng, float *out, size_t count, float low, float high)
{
    for (size_t i = 0; i < count; i++)
        out[i] = rng_float(rng, low, high);
}

void rng_bytes(test_rng *rng, void *out, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = rng_next(rng);
        memcpy((char *)out + at, &word, size - at < sizeof word ? size - at : sizeof word);
    }
}
