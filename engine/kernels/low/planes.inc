/* Winograd's transforms from tiles of pixels to planes of bf16: see nn_rounded_planes. Its includer defines
 *
 *     store_paired(to, values)           rounds a vector into half as many words
 *     store_stacked(to, values, upper)   into the words' upper halves, or into the lower and clears the upper
 */

#include "engine/kernels/winograd_lines.inc"

enum { PAIRED = 1, STACKED = 2 };

INLINE void round_vector(const nn_tile *t, transform kind, int side, bool whole, int forms,
                         const nn_rounded_planes *planes, size_t index, const float *image, size_t at)
{
    float *paired = forms & PAIRED ? planes->paired + (index * t->channels + at) / 2 : NULL;
    float *stacked = forms & STACKED ? planes->stacked + index / 2 * t->channels + at : NULL;
    vf rows[SIDE][SIDE], result[SIDE];
    size_t plane = 0;

    transform_rows(t, kind, side, whole, rows, image + at, LANES);
    NN_UNROLL
    for (int j = 0; j < SIDE; j++) {
        transform_column(kind, side, result, rows, j);
        NN_UNROLL
        for (int i = 0; i < SIDE; i++, plane += t->plane_stride) {
            OPAQUE(plane);
            if (forms & PAIRED)
                store_paired(paired + plane, result[i]);
            if (forms & STACKED)
                store_stacked(stacked + plane, result[i], index % 2);
        }
    }
}

INLINE void round_tile(const nn_tile *tile, transform kind, int side, int forms, nn_rounded_planes planes,
                       size_t index, const float *image)
{
    const nn_tile t = *tile;

    for (size_t at = 0; at < t.channels; at += LANES) {
        if (is_whole(&t, side))
            round_vector(&t, kind, side, true, forms, &planes, index, image, at);
        else
            round_vector(&t, kind, side, false, forms, &planes, index, image, at);
    }
}

static void round_input(const nn_tile *tile, nn_rounded_planes planes, size_t index, const float *image)
{
    if (planes.paired)
        round_tile(tile, INPUT, SIDE, PAIRED, planes, index, image);
    else
        round_tile(tile, INPUT, SIDE, STACKED, planes, index, image);
}

static void round_output_grad(const nn_tile *tile, int side, nn_rounded_planes planes, size_t index,
                              const float *image)
{
    if (side == 2)
        round_tile(tile, EXPAND, 2, PAIRED | STACKED, planes, index, image);
    else
        round_tile(tile, EXPAND, 4, PAIRED | STACKED, planes, index, image);
}
