/* The compiler's own vectors, which it maps to whatever the target's baseline has. */
#define LANES 4
#define TILE_VECTORS 2
#define KERNELS nn_kernels_portable
#define KERNELS_NAME "portable"
#include "engine/kernels/vector.h"

INLINE vf v_fma(vf a, vf b, vf c)
{
    return a * b + c;
}

INLINE vf v_sqrt(vf a)
{
    return (vf){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])};
}

#include "engine/kernels/four_lanes.inc"

#include "engine/kernels/template.inc"
