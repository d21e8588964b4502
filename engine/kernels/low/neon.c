/* NEON with the dot product of Armv8.2. */
#include "engine/kernels/low/low.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#define LANES 4
#define TILE_VECTORS 4
#define KERNELS nn_low_neon
#define INT8_FORM NN_SIGNED_QUADS
#include "engine/kernels/low/words.h"

#include "engine/kernels/vectors/neon.inc"

/* Older compilers offer its intrinsic only to a whole build for such CPUs. */
INLINE vu dot_int8(vu sums, vu a, vu b)
{
    __asm__(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
    return sums;
}

INLINE vu load_bytes(const uint8_t *from, size_t count)
{
    uint32_t bytes = 0;

    memcpy(&bytes, from, count);
    return (vu)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes))));
}

INLINE void store_bytes(uint8_t *to, vu words, size_t count)
{
    const uint16x4_t halves = vmovn_u32((uint32x4_t)words);
    const uint8x8_t bytes = vmovn_u16(vcombine_u16(halves, halves));

    memcpy(to, &bytes, count);
}

#include "engine/kernels/low/template.inc"
#endif
