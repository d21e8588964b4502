/* What the benchmarks' programs share. Each exits with a message at the first failure. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include <jansson.h>
#include <stddef.h>

typedef struct {
    void (*run)(void *context);
    void *context;
} bench_task;

double bench_now(void);
/* Repeats the task for about `seconds`, and at least once. Gives the seconds of its fastest run. */
double bench_best(bench_task task, double seconds);
/* The same after one run to warm up, but gives the mean. */
double bench_mean(bench_task task, double seconds);

/* Zeroed, and aligned to a cache line. */
void *bench_allocate(size_t count, size_t size);
/* Values in [0, 1), the same in every run. */
float *bench_random_floats(size_t count);

double bench_positive(const char *text);
/* Takes over `value`, and prints it on one line. */
void bench_print_json(json_t *value);

#endif
