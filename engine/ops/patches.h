/* The patches that a window covers, as offsets into memory and without copying them out.
 *
 * Output is taken a chunk of lines at a time, sized for the cache; a chunk may span images. With padding, the
 * input under a chunk is first staged in a padded copy, so that no kernel has to know about borders. */
#ifndef NN_OPS_PATCHES_H
#define NN_OPS_PATCHES_H

#include "engine/ops/op.h"

/* Where a window goes over a step's input. */
typedef struct {
    nn_window window;
    size_t lines, columns; /* its positions in one image */
    size_t most_lines;     /* in a chunk */
} nn_grid;

/* That of the node's own window. */
nn_grid nn_output_grid(const nn_step *step);

typedef struct {
    const nn_step *step;
    nn_grid grid;
    bool padded;
    size_t most_images; /* in a chunk, so that every image is cut in the same places; 0 to cut anywhere */
    size_t row_floats;  /* of the input, with its padding */
    float *stage;
    size_t *offsets; /* of each patch's first value */

    nn_range lines;      /* the chunk, in lines of the whole batch */
    nn_range rows;       /* the input under it, likewise */
    size_t first, count; /* its patches */
    nn_range next_lines, next_rows;
    size_t written, finished; /* rows of the input's gradient: that hold a value; that nothing more adds to */
} nn_patches;

nn_patches nn_carve_patches(const nn_step *step, nn_grid grid, nn_carver *carver);
/* Where a tap lies, from its patch's first value. */
size_t nn_tap_offset(const nn_patches *patches, size_t tap);
/* The same for the first `channels` values of each tap in turn. */
void nn_patch_offsets(const nn_patches *patches, size_t *table, size_t channels);
/* Whether each input pixel feeds just the output pixel in its place. */
bool nn_patches_are_pixels(const nn_patches *patches);

/* Moves on to the next chunk of `share`; false past the last. */
bool nn_next_chunk(nn_patches *patches, nn_range share);
/* The patches of the chunk after this one. */
nn_range nn_next_pixels(const nn_patches *patches);
/* Adds the memory that that chunk will use, given the pixels of its output. `step` is the real one, where the
 * patches have a view of it. */
void nn_look_past_chunk(nn_lookahead *ahead, const nn_patches *patches, const nn_step *step, nn_range pixels,
                        bool backward);
/* Moves on, and looks past that chunk alone, on the grid of the output. */
bool nn_next_output_chunk(nn_patches *patches, nn_lookahead *ahead, nn_range share, bool backward);

/* What the chunk's offsets point into, for reading the input. */
const float *nn_patches_read(const nn_patches *patches);
/* The same for adding to its gradient, until nn_patches_end_add. This reuses the stage. The share must be
 * whole images. With `overwrites`, the caller sets every value under the chunk rather than adding to it. */
float *nn_patches_begin_add(nn_patches *patches, bool overwrites);
void nn_patches_end_add(nn_patches *patches, const nn_part *part);

#endif
