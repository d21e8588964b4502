/* The arithmetic of Winograd's F(4x4, 3x3) and F(2x2, 5x5), which share tiles of 6x6.
 *
 * A row of weights is a polynomial, evaluated at 0, +-NEAR, +-FAR and infinity. Points whose product is 1
 * keep the terms alike in size, and so lose less to rounding than the usual 1 and 2. */

#define NEAR ((float)M_SQRT1_2)
#define FAR ((float)M_SQRT2)
#define NEAR2 0.5F
#define FAR2 2.0F
#define SIDE NN_WINOGRAD_SIDE

typedef enum { INPUT, INPUT_ADJOINT, EXPAND, REDUCE } transform;

INLINE void input_line(vf *t, const vf *d)
{
    const vf near_even = v_axpy(-FAR2, d[2], d[4]), near_odd = v_axpy(-FAR2, d[1], d[3]);
    const vf far_even = v_axpy(-NEAR2, d[2], d[4]), far_odd = v_axpy(-NEAR2, d[1], d[3]);

    t[0] = v_axpy(-(NEAR2 + FAR2), d[2], d[0] + d[4]);
    t[1] = v_axpy(NEAR, near_odd, near_even);
    t[2] = v_axpy(-NEAR, near_odd, near_even);
    t[3] = v_axpy(FAR, far_odd, far_even);
    t[4] = v_axpy(-FAR, far_odd, far_even);
    t[5] = v_axpy(-(NEAR2 + FAR2), d[3], d[1] + d[5]);
}

INLINE void input_adjoint_line(vf *d, const vf *t)
{
    const vf near_even = t[1] + t[2], near_odd = t[1] - t[2], far_even = t[3] + t[4], far_odd = t[3] - t[4];

    d[0] = t[0];
    d[1] = v_axpy(-FAR2 * NEAR, near_odd, v_axpy(-NEAR2 * FAR, far_odd, t[5]));
    d[2] = v_axpy(-FAR2, near_even, v_axpy(-NEAR2, far_even, -(NEAR2 + FAR2) * t[0]));
    d[3] = v_axpy(NEAR, near_odd, v_axpy(FAR, far_odd, -(NEAR2 + FAR2) * t[5]));
    d[4] = t[0] + near_even + far_even;
    d[5] = t[5];
}

/* Filters have odd sides and outputs even ones. The interpolation's divisors go with the filters. */
INLINE void divide_if_filter(vf *t, int side)
{
    if (side % 2) {
        t[1] *= 1 / (2 * NEAR2 * (NEAR2 - FAR2));
        t[2] *= 1 / (2 * NEAR2 * (NEAR2 - FAR2));
        t[3] *= 1 / (2 * FAR2 * (FAR2 - NEAR2));
        t[4] *= 1 / (2 * FAR2 * (FAR2 - NEAR2));
    }
}

INLINE void evaluate_pair(vf *t, const vf *g, int side, float point, float square)
{
    vf even = side > 2 ? v_axpy(square, g[2], g[0]) : g[0];
    const vf odd = side > 3 ? v_axpy(square, g[3], g[1]) : g[1];

    if (side > 4)
        even = v_axpy(square * square, g[4], even);
    t[0] = v_axpy(point, odd, even);
    t[1] = v_axpy(-point, odd, even);
}

INLINE void expand_line(vf *t, const vf *g, int side)
{
    t[0] = g[0];
    evaluate_pair(t + 1, g, side, NEAR, NEAR2);
    evaluate_pair(t + 3, g, side, FAR, FAR2);
    t[5] = g[side - 1];
    divide_if_filter(t, side);
}

INLINE void reduce_line(vf *g, vf *t, int side)
{
    divide_if_filter(t, side);
    const vf near_even = t[1] + t[2], near_odd = t[1] - t[2], far_even = t[3] + t[4], far_odd = t[3] - t[4];

    g[0] = t[0] + near_even + far_even;
    g[1] = v_axpy(NEAR, near_odd, FAR * far_odd);
    g[2] = v_axpy(NEAR2, near_even, FAR2 * far_even);
    g[3] = v_axpy(NEAR2 * NEAR, near_odd, FAR2 * FAR * far_odd);
    g[4] = v_axpy(NEAR2 * NEAR2, near_even, FAR2 * FAR2 * far_even);
    g[side - 1] += t[5];
}

INLINE void transform_line(transform kind, int side, vf *to, vf *from)
{
    if (kind == INPUT)
        input_line(to, from);
    else if (kind == INPUT_ADJOINT)
        input_adjoint_line(to, from);
    else if (kind == EXPAND)
        expand_line(to, from, side);
    else
        reduce_line(to, from, side);
}

/* One vector of channels goes from pixels to planes along each row, and then down each column. */
INLINE void transform_rows(const nn_tile *t, transform kind, int side, bool whole, vf rows[][SIDE],
                           const float *image, size_t n)
{
    vf line[SIDE];

    NN_UNROLL
    for (int i = 0; i < side; i++) {
        const bool row_exists = whole || i < t->rows;
        const float *row = image + (row_exists ? i * t->row_stride : 0);
        OPAQUE(row);
        NN_UNROLL
        for (int j = 0; j < side; j++)
            line[j] = row_exists && (whole || j < t->columns) ? v_load(row + j * t->pixel_stride, n) : ZERO;
        transform_line(kind, side, rows[i], line);
    }
}

INLINE void transform_column(transform kind, int side, vf *result, vf rows[][SIDE], int column)
{
    vf line[SIDE];

    NN_UNROLL
    for (int i = 0; i < side; i++)
        line[i] = rows[i][column];
    transform_line(kind, side, result, line);
}

/* Only a tile of output can be cut short. */
INLINE bool is_whole(const nn_tile *t, int side)
{
    return side == SIDE || side % 2 || (t->rows >= side && t->columns >= side);
}
