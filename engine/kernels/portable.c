/* The compiler's own vectors, which it maps to whatever the target's baseline has. */
#define LANES 4
#define TILE_VECTORS 2
#define KERNELS nn_kernels_portable
#define KERNELS_NAME "portable"
#include "engine/kernels/vector.h"

#include "engine/kernels/vectors/portable.inc"

#include "engine/kernels/template.inc"
