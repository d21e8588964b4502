#include "engine/kernels/kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define LANES 8
#define TILE_VECTORS 2 /* 6 rows of 2 vectors, in 16 registers */
#define KERNELS nn_kernels_avx2
#define KERNELS_NAME "avx2"
#include "engine/kernels/vector.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#include "engine/kernels/vectors/avx2.inc"

#include "engine/kernels/template.inc"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
