/* Prints the FLOP/s of one thread on a bare loop of FMAs, or on one of a dense layer's three products. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "bench/native/measure.h"
#include "bench/native/subject.h"
#include "engine/ops/gemm.h"

enum {
    SIDE = 1024,
    CHAINS = 12, /* independent sums: more than a core keeps in flight, and fewer than its registers */
    CHAIN_LENGTH = 1 << 22,
};

#if defined(__x86_64__)
#include <immintrin.h>

/* The empty assembly hides each sum from the compiler, which would else merge the chains or drop them. */
#define FMA_LOOP(name, features, vector, prefix)                                                             \
    __attribute__((target(features))) static void name(void *unused)                                         \
    {                                                                                                        \
        const vector half = prefix##_set1_ps(0.5F);                                                          \
        vector sums[CHAINS] = {0};                                                                           \
        (void)unused;                                                                                        \
        for (int step = 0; step < CHAIN_LENGTH; step++) {                                                    \
            _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++)                                        \
            {                                                                                                \
                vector sum = prefix##_fmadd_ps(half, half, sums[i]);                                         \
                __asm__ volatile("" : "+x"(sum));                                                            \
                sums[i] = sum;                                                                               \
            }                                                                                                \
        }                                                                                                    \
    }

FMA_LOOP(fma_avx512, "avx512f", __m512, _mm512)
FMA_LOOP(fma_avx2, "avx2,fma", __m256, _mm256)
#endif

static double peak(const nn_runtime *runtime, double seconds)
{
    bench_task loop = {0};

#if defined(__x86_64__)
    if (strcmp(nn_runtime_backend(runtime), "avx512") == 0)
        loop.run = fma_avx512;
    if (strcmp(nn_runtime_backend(runtime), "avx2") == 0)
        loop.run = fma_avx2;
#endif
    if (!loop.run)
        errx(1, "there is no FMA loop for %s", nn_runtime_backend(runtime));
    return 2.0 * CHAINS * CHAIN_LENGTH * (double)nn_runtime_kernels(runtime)->lanes /
           bench_best(loop, seconds);
}

typedef struct {
    nn_runtime *runtime;
    nn_gemm gemm;
    char *scratch;
} product;

static void multiply(void *context)
{
    product *self = context;
    nn_gemm_run(self->runtime, &self->gemm, self->scratch, 0);
}

/* The layouts are those of engine/ops/dense.c. */
static nn_gemm layouts_of(const char *direction)
{
    if (strcmp(direction, "forward") == 0)
        return (nn_gemm){.b_layout = NN_PANELS};
    if (strcmp(direction, "backward-data") == 0)
        return (nn_gemm){.b_layout = NN_PANELS_TRANSPOSED};
    if (strcmp(direction, "backward-weights") == 0)
        return (nn_gemm){.a_layout = NN_TRANSPOSED, .c_layout = NN_PANELS};
    errx(2, "%s is not a direction", direction);
}

static double product_speed(nn_runtime *runtime, const char *direction, double seconds)
{
    const size_t count = (size_t)SIDE * SIDE;
    product self = {runtime, layouts_of(direction),
                    bench_allocate(nn_gemm_scratch_bytes(nn_runtime_kernels(runtime)), 1)};
    float *matrices = bench_random_floats(3 * count); /* C, after B, is its slack */

    self.gemm.m = self.gemm.n = self.gemm.k = SIDE;
    self.gemm.a_stride = self.gemm.b_stride = self.gemm.c_stride = SIDE;
    self.gemm.a = matrices;
    self.gemm.b = matrices + count;
    self.gemm.c = matrices + 2 * count;
    const double best = bench_best((bench_task){multiply, &self}, seconds);
    free(matrices);
    free(self.scratch);
    return 2.0 * SIDE * SIDE * SIDE / best;
}

static json_t *list_backends(void)
{
    json_t *names = json_array();

    for (size_t i = 0; nn_backend_name(i); i++)
        json_array_append_new(names, json_string(nn_backend_name(i)));
    return names;
}

int main(int argc, char **argv)
{
    nn_runtime *runtime;
    nn_error error;

    if (argc == 2 && strcmp(argv[1], "--backends") == 0) {
        bench_print_json(list_backends());
        return 0;
    }
    if (argc != 4)
        errx(2, "usage: products --backends | BACKEND peak|forward|backward-data|backward-weights SECONDS");
    const double seconds = bench_positive(argv[3]);
    bench_require(nn_runtime_new(&runtime, 1, argv[1], &error), &error);
    bench_print_json(json_real(strcmp(argv[2], "peak") == 0 ? peak(runtime, seconds)
                                                            : product_speed(runtime, argv[2], seconds)));
    nn_runtime_free(runtime);
    return 0;
}
