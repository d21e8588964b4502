/* What every test program needs: cmocka, a comparison of floats, and repeatable random numbers. */
#ifndef TESTS_SUPPORT_CHECK_H
#define TESTS_SUPPORT_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Fails the test with a printf message. Unlike cmocka's fail_msg, it is known not to return. */
#define check_fail(...) check_fail_at(__FILE__, __LINE__, __VA_ARGS__)
_Noreturn void check_fail_at(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Zeroed memory for `free`; never NULL. */
void *check_alloc(size_t count, size_t size) __attribute__((returns_nonnull, malloc));

/* Whether both are finite and |got - want| <= tolerance * max(1, |want|). cmocka's assert_float_equal is
 * no substitute: it lets NaN pass. */
bool is_close(double got, double want, double tolerance);

/* Each fails on NaN and infinity. The array form names the first bad index. */
#define assert_close(got, want, tolerance) check_close_at(__FILE__, __LINE__, #got, got, want, tolerance)
#define assert_floats_close(got, want, count, tolerance)                                                     \
    check_floats_at(__FILE__, __LINE__, #got, got, want, count, tolerance)
void check_close_at(const char *file, int line, const char *what, double got, double want, double tolerance);
void check_floats_at(const char *file, int line, const char *what, const float *got, const float *want,
                     size_t count, double tolerance);

/* SplitMix64. Any seed will do: `test_rng rng = {7};` */
typedef struct {
    uint64_t state;
} test_rng;

uint64_t rng_next(test_rng *rng);
/* From `low` to `high`, both included. */
int rng_int(test_rng *rng, int low, int high);
float rng_float(test_rng *rng, float low, float high);
void rng_floats(test_rng *rng, float *out, size_t count, float low, float high);
void rng_bytes(test_rng *rng, void *out, size_t size);
#define RNG_PICK(rng, array) ((array)[rng_next(rng) % COUNT_OF(array)])

#endif
