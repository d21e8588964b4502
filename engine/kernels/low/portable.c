/* The compiler's own vectors. */
#define LANES 4
#define TILE_VECTORS 2
#define KERNELS nn_low_portable
#define INT8_FORM NN_SHORT_PAIRS
#include "engine/kernels/low/words.h"

#include "engine/kernels/vectors/portable.inc"

INLINE vu dot_int8(vu sums, vu a, vu b)
{
    return sums + (vu)(((vi)(a << 16) >> 16) * ((vi)(b << 16) >> 16) + ((vi)a >> 16) * ((vi)b >> 16));
}

INLINE vu load_bytes(const uint8_t *from, size_t count)
{
    uint8_t bytes[LANES] = {0};

    memcpy(bytes, from, count);
    return (vu){bytes[0], bytes[1], bytes[2], bytes[3]};
}

INLINE void store_bytes(uint8_t *to, vu words, size_t count)
{
    const uint8_t bytes[LANES] = {(uint8_t)words[0], (uint8_t)words[1], (uint8_t)words[2], (uint8_t)words[3]};
    memcpy(to, bytes, count);
}

#include "engine/kernels/low/template.inc"
