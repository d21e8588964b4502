#include "bench/native/measure.h"

#include <err.h>
#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "server/common/clock.h"

double bench_now(void)
{
    return (double)sn_clock_now() / (double)SN_SECOND;
}

double bench_best(bench_task task, double seconds)
{
    const double deadline = bench_now() + seconds;
    double best = INFINITY, end;

    do {
        const double start = bench_now();
        task.run(task.context);
        end = bench_now();
        best = fmin(best, end - start);
    } while (end < deadline);
    return best;
}

double bench_mean(bench_task task, double seconds)
{
    task.run(task.context);

    const double start = bench_now();
    double elapsed;
    int runs = 0;

    do {
        task.run(task.context);
        runs++;
        elapsed = bench_now() - start;
    } while (elapsed < seconds);
    return elapsed / runs;
}

void *bench_allocate(size_t count, size_t size)
{
    enum { LINE = 64 };
    size_t bytes;

    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        errx(1, "too large");
    void *memory = aligned_alloc(LINE, (bytes / LINE + 1) * LINE);
    if (!memory)
        errx(1, "out of memory");
    return memset(memory, 0, bytes);
}

float *bench_random_floats(size_t count)
{
    static const unsigned char seed[randombytes_SEEDBYTES] = {0};
    float *values = bench_allocate(count, sizeof *values);

    randombytes_buf_deterministic(values, count * sizeof *values, seed);
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        values[i] = (float)(bits >> 8) * 0x1p-24F;
    }
    return values;
}

double bench_positive(const char *text)
{
    char *end;
    const double value = strtod(text, &end);

    if (*end || !(value > 0 && value < 1e9))
        errx(2, "%s is not a number above 0 and below 1e9", text);
    return value;
}

void bench_print_json(json_t *value)
{
    if (!value || json_dumpf(value, stdout, JSON_ENCODE_ANY | JSON_REAL_PRECISION(6)) != 0 ||
        putchar('\n') == EOF)
        errx(1, "cannot print the result");
    json_decref(value);
}
