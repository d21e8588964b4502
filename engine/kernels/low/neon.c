/* NEON with the dot product of Armv8.2. */
#include "engine/kernels/low/low.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#define LANES 4
#define TILE_VECTORS 4
#define KERNELS nn_low_neon
#define INT8_FORM NN_SIGNED_QUADS
#include "engine/kernels/low/words.h"

/* Older compilers offer its intrinsic only to a whole build for such CPUs. */
INLINE vu dot_int8(vu sums, vu a, vu b)
{
    __asm__(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
    return sums;
}

INLINE vu dot_floats(vu sums, vu a, vu b)
{
    return (vu)vfmaq_f32((float32x4_t)sums, (float32x4_t)a, (float32x4_t)b);
}

INLINE vu widen_bytes(const uint8_t *bytes)
{
    uint32_t four;

    memcpy(&four, bytes, sizeof four);
    return (vu)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(four))));
}

#include "engine/kernels/low/template.inc"
#endif
