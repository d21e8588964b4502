#include "engine/kernels/kernels.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#define LANES 4
#define TILE_VECTORS 4 /* 6 rows of 4 vectors, in 32 registers */
#define KERNELS nn_kernels_neon
#define KERNELS_NAME "neon"
#include "engine/kernels/vector.h"

#include "engine/kernels/vectors/neon.inc"

#include "engine/kernels/template.inc"
#endif
