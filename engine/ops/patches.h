/* The patches that a convolution's window covers, as offsets into memory and without copying them out.
 *
 * Output is taken a chunk of lines at a time, sized for the cache; a chunk may span images. With padding, the
 * input under a chunk is first staged in a padded copy, so that no kernel has to know about borders. */
#ifndef NN_OPS_PATCHES_H
#define NN_OPS_PATCHES_H

#include "engine/ops/op.h"

typedef struct {
    const nn_node *node;
    bool staged;
    size_t row_floats; /* of the input, padded */
    size_t most_lines, most_pixels, stage_floats;
    float *stage;
    size_t *pixel_offsets; /* of each patch's first value */

    nn_range lines; /* the chunk: lines of the whole batch */
    size_t first_pixel, pixels;
} nn_patches;

nn_patches nn_carve_patches(const nn_step *step, nn_carver *carver);
/* Where a tap lies, from its patch's first value. */
size_t nn_tap_offset(const nn_patches *patches, size_t tap);

/* Moves on to the next chunk of `share`; false past the last. */
bool nn_next_chunk(nn_patches *patches, nn_range share);
/* What the chunk's offsets point into, for reading the input. */
const float *nn_patches_read(const nn_patches *patches, const float *x);
/* The same for adding to its gradient, until nn_patches_end_add. This reuses the stage. */
float *nn_patches_begin_add(const nn_patches *patches, float *dx);
void nn_patches_end_add(const nn_patches *patches, const nn_kernels *kernels, float *dx);

#endif
