/* Winograd's transforms, between tiles of pixels and planes of floats. */

#include "engine/kernels/winograd_lines.inc"

INLINE void to_planes(const nn_tile *t, transform kind, int side, bool whole, float *planes,
                      const float *image, size_t n)
{
    vf rows[SIDE][SIDE], result[SIDE];

    transform_rows(t, kind, side, whole, rows, image, n);
    NN_UNROLL
    for (int j = 0; j < SIDE; j++) {
        transform_column(kind, side, result, rows, j);
        NN_UNROLL
        for (int i = 0; i < SIDE; i++, planes += t->plane_stride) {
            OPAQUE(planes);
            v_store(planes, result[i], n);
        }
    }
}

INLINE void to_pixels(const nn_tile *t, transform kind, int side, bool whole, float *image,
                      const float *planes, bool accumulate, size_t at, size_t n)
{
    vf columns[SIDE][SIDE], line[SIDE], result[SIDE];

    NN_UNROLL
    for (int j = 0; j < SIDE; j++) {
        NN_UNROLL
        for (int i = 0; i < SIDE; i++, planes += t->plane_stride) {
            OPAQUE(planes);
            line[i] = v_load(planes, n);
        }
        transform_line(kind, side, columns[j], line);
    }
    NN_UNROLL
    for (int i = 0; i < side; i++) {
        if (!whole && i >= t->rows)
            break;
        float *row = image + i * t->row_stride;
        OPAQUE(row);
        NN_UNROLL
        for (int j = 0; j < SIDE; j++)
            line[j] = columns[j][i];
        transform_line(kind, side, result, line);
        NN_UNROLL
        for (int j = 0; j < side; j++) {
            if (!whole && j >= t->columns)
                break;
            float *to = row + j * t->pixel_stride;
            if (kind == REDUCE && side % 2 == 0 && t->finish.scale)
                v_store(to, finished(&t->finish, result[j], to, at, n), n);
            else
                v_store(to, accumulate ? result[j] + v_load(to, n) : result[j], n);
        }
    }
}

INLINE void tile_to_planes(const nn_tile *tile, transform kind, int side, float *planes, const float *image)
{
    const nn_tile t = *tile;

    if (is_whole(&t, side))
        EACH_VECTOR(t.channels, to_planes(&t, kind, side, true, planes + at, image + at, n));
    else
        EACH_VECTOR(t.channels, to_planes(&t, kind, side, false, planes + at, image + at, n));
}

INLINE void tile_to_pixels(const nn_tile *tile, transform kind, int side, float *image, const float *planes,
                           bool accumulate)
{
    const nn_tile t = *tile;

    if (is_whole(&t, side))
        EACH_VECTOR(t.channels, to_pixels(&t, kind, side, true, image + at, planes + at, accumulate, at, n));
    else
        EACH_VECTOR(t.channels, to_pixels(&t, kind, side, false, image + at, planes + at, accumulate, at, n));
}

static void winograd_input(const nn_tile *tile, float *planes, const float *image)
{
    tile_to_planes(tile, INPUT, SIDE, planes, image);
}

static void winograd_input_adjoint(const nn_tile *tile, float *image, const float *planes)
{
    tile_to_pixels(tile, INPUT_ADJOINT, SIDE, image, planes, true);
}

static void winograd_expand(const nn_tile *tile, int side, float *planes, const float *image)
{
    if (side == 2)
        tile_to_planes(tile, EXPAND, 2, planes, image);
    else if (side == 3)
        tile_to_planes(tile, EXPAND, 3, planes, image);
    else if (side == 4)
        tile_to_planes(tile, EXPAND, 4, planes, image);
    else
        tile_to_planes(tile, EXPAND, 5, planes, image);
}

static void winograd_reduce(const nn_tile *tile, int side, float *image, const float *planes, bool accumulate)
{
    if (side == 2)
        tile_to_pixels(tile, REDUCE, 2, image, planes, accumulate);
    else if (side == 3)
        tile_to_pixels(tile, REDUCE, 3, image, planes, accumulate);
    else if (side == 4)
        tile_to_pixels(tile, REDUCE, 4, image, planes, accumulate);
    else
        tile_to_pixels(tile, REDUCE, 5, image, planes, accumulate);
}
