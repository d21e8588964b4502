#include "engine/kernels/kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define LANES 16
#define TILE_VECTORS 4 /* 6 rows of 4 vectors, in 32 registers */
#define KERNELS nn_kernels_avx512
#define KERNELS_NAME "avx512"
#include "engine/kernels/vector.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512dq,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512dq,fma")
#endif

#include "engine/kernels/vectors/avx512.inc"

#include "engine/kernels/template.inc"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
