/* Ops whose every pixel of output is one pixel of the input, or zeros: a crop, and the resampling that fits a
 * shortcut to another shape. */
#include <string.h>

#include "engine/ops/op.h"

/* Along one axis, output position i * spacing is input position start + i * step. */
typedef struct {
    int start, step, spacing;
} axis_map;

typedef struct {
    axis_map rows, columns;
} picking;

static axis_map resampled(int in, int out)
{
    return (axis_map){0, in > out ? in / out : 1, out > in ? out / in : 1};
}

/* `draw` picks one of the window's places in training. */
static axis_map cropped(const nn_step *step, int axis, uint64_t draw)
{
    const nn_window *w = &step->node.window;
    const int in = axis ? step->node.in.w : step->node.in.h;
    const int spare = in + w->padding[2 * axis] + w->padding[2 * axis + 1] - w->size[axis];

    return (axis_map){(step->train ? (int)(draw % (uint64_t)(spare + 1)) : spare / 2) - w->padding[2 * axis],
                      1, 1};
}

static picking picking_of(const nn_part *part, size_t row)
{
    const nn_step *step = part->step;
    const nn_node *node = &step->node;

    if (node->op == &nn_op_resample)
        return (picking){resampled(node->in.h, node->out.h), resampled(node->in.w, node->out.w)};

    const uint64_t key = nn_row_key(part, row);
    picking p = {cropped(step, 0, nn_scramble(key + 1)), cropped(step, 1, nn_scramble(key + 2))};
    if (step->train && node->flip && (key & 1))
        p.columns = (axis_map){p.columns.start + node->out.w - 1, -1, 1};
    return p;
}

/* -1 if there is none. */
static int source_of(axis_map map, int position, int extent)
{
    const int source = map.start + position / map.spacing * map.step;
    return position % map.spacing == 0 && source >= 0 && source < extent ? source : -1;
}

/* Forward it copies the picked pixels, and backward it adds their gradients. */
static void move_pixels(const nn_part *part, size_t row, bool backward)
{
    const nn_step *step = part->step;
    const nn_shape in = step->node.in, out = step->node.out;
    const picking p = picking_of(part, row);
    const size_t channels = nn_min((size_t)in.c, (size_t)out.c);

    for (int y = 0; y < out.h; y++) {
        const int source_y = source_of(p.rows, y, in.h);
        for (int x = 0; source_y >= 0 && x < out.w; x++) {
            const int source_x = source_of(p.columns, x, in.w);
            if (source_x < 0)
                continue;
            const size_t from = (row * nn_pixels(in) + (size_t)(source_y * in.w + source_x)) * (size_t)in.c;
            const size_t to = (row * nn_pixels(out) + (size_t)(y * out.w + x)) * (size_t)out.c;
            if (backward)
                part->kernels->add(step->dx[0] + from, step->dy + to, channels);
            else
                memcpy(step->y + to, step->x[0] + from, channels * sizeof(float));
        }
    }
}

static void forward_rows(const nn_part *part)
{
    const nn_step *step = part->step;
    const size_t size = nn_shape_size(step->node.out);
    const nn_range rows = nn_part_share(part, part->pass->batch.rows);

    for (size_t row = rows.first; row < rows.end; row++) {
        float *y = memset(step->y + row * size, 0, size * sizeof *y);
        move_pixels(part, row, false);
        for (size_t i = 0; step->node.rescale && i < size; i++)
            y[i] = 2 * y[i] - 1;
    }
}

static void pick_forward(const nn_step *step, nn_pass *pass)
{
    nn_run_spread(step, pass, pass->batch.rows, 2 * nn_shape_size(step->node.out), forward_rows);
}

static void backward_rows(const nn_part *part)
{
    const nn_step *step = part->step;
    const size_t in = nn_shape_size(step->node.in), out = nn_shape_size(step->node.out);
    const nn_range rows = nn_part_share(part, part->pass->batch.rows);

    for (size_t row = rows.first; row < rows.end; row++) {
        if (!step->adds_to_dx[0])
            memset(step->dx[0] + row * in, 0, in * sizeof(float));
        if (step->node.rescale)
            part->kernels->add(step->dy + row * out, step->dy + row * out, out);
        move_pixels(part, row, true);
    }
}

static void pick_backward(const nn_step *step, nn_pass *pass)
{
    nn_run_spread(step, pass, pass->batch.rows, 2 * nn_shape_size(step->node.in), backward_rows);
}

const nn_op nn_op_crop = {.name = "crop", .forward = pick_forward, .backward = pick_backward};
const nn_op nn_op_resample = {.name = "resample", .forward = pick_forward, .backward = pick_backward};
