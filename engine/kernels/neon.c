#include "engine/kernels/kernels.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#define LANES 4
#define TILE_VECTORS 4 /* 6 rows of 4 vectors, in 32 registers */
#define KERNELS nn_kernels_neon
#define KERNELS_NAME "neon"
#include "engine/kernels/vector.h"

INLINE vf v_fma(vf a, vf b, vf c)
{
    return (vf)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

INLINE vf v_sqrt(vf a)
{
    return (vf)vsqrtq_f32((float32x4_t)a);
}

#include "engine/kernels/four_lanes.inc"

#include "engine/kernels/template.inc"
#endif
