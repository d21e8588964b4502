/* The compiler's own vectors. */
#define LANES 4
#define TILE_VECTORS 2
#define KERNELS nn_low_portable
#define INT8_FORM NN_SHORT_PAIRS
#include "engine/kernels/low/words.h"

INLINE vu dot_int8(vu sums, vu a, vu b)
{
    return sums + (vu)(((vi)(a << 16) >> 16) * ((vi)(b << 16) >> 16) + ((vi)a >> 16) * ((vi)b >> 16));
}

INLINE vu dot_floats(vu sums, vu a, vu b)
{
    return (vu)((vf)a * (vf)b + (vf)sums);
}

INLINE vu widen_bytes(const uint8_t *bytes)
{
    return (vu){bytes[0], bytes[1], bytes[2], bytes[3]};
}

#include "engine/kernels/low/template.inc"
