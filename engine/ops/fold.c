/* The second half of a transposed convolution. A 1x1 convolution has given each input pixel a value for every
 * tap and filter, in the order group, tap, filter. This adds each to the pixel of output that its tap
 * reaches. */
#include <string.h>

#include "engine/ops/tail.h"

/* Pairs one tap of an input pixel with its pixel of output, which is NULL if it falls in the padding. */
typedef void pairing(const nn_kernels *kernels, float *tap, float *pixel, size_t count);

static void pair_taps(const nn_part *part, pairing *pair, float *taps, float *image, int row, int column)
{
    const nn_node *node = &part->step->node;
    const nn_window *w = &node->window;
    const size_t filters = (size_t)(node->out.c / node->groups),
                 group_floats = (size_t)(node->in.c / node->groups);

    for (int i = 0; i < w->size[0]; i++) {
        const int y = row * w->stride[0] + i * w->dilation[0] - w->padding[0];
        for (int j = 0; j < w->size[1]; j++, taps += filters) {
            const int x = column * w->stride[1] + j * w->dilation[1] - w->padding[2];
            const bool inside = y >= 0 && y < node->out.h && x >= 0 && x < node->out.w;
            for (size_t g = 0; g < (size_t)node->groups; g++)
                pair(part->kernels, taps + g * group_floats,
                     inside ? image + (size_t)(y * node->out.w + x) * (size_t)node->out.c + g * filters
                            : NULL,
                     filters);
        }
    }
}

static void pair_image(const nn_part *part, pairing *pair, float *taps, float *image)
{
    const nn_shape in = part->step->node.in;

    for (int row = 0; row < in.h; row++)
        for (int column = 0; column < in.w; column++, taps += in.c)
            pair_taps(part, pair, taps, image, row, column);
}

static void scatter(const nn_kernels *kernels, float *tap, float *pixel, size_t count)
{
    if (pixel)
        kernels->add(pixel, tap, count);
}

static void gather(const nn_kernels *kernels, float *tap, float *pixel, size_t count)
{
    (void)kernels;
    if (pixel)
        memcpy(tap, pixel, count * sizeof *tap);
    else
        memset(tap, 0, count * sizeof *tap);
}

static void forward_rows(const nn_part *part)
{
    const nn_step *step = part->step;
    const size_t size = nn_shape_size(step->node.out), pixels = nn_pixels(step->node.out);
    const nn_range rows = nn_part_share(part, part->pass->batch.rows);

    for (size_t row = rows.first; row < rows.end; row++) {
        float *image = memset(step->raw + row * size, 0, size * sizeof *image);
        pair_image(part, scatter, (float *)step->x[0] + row * nn_shape_size(step->node.in), image);
        nn_tail_forward(part, row * pixels, pixels);
    }
}

static void fold_forward(const nn_step *step, nn_pass *pass)
{
    nn_run_spread(step, pass, pass->batch.rows, nn_shape_size(step->node.in), forward_rows);
}

/* Nothing else reads its input, so the gradient there is its own to write. */
static void backward_rows(const nn_part *part)
{
    const nn_step *step = part->step;
    const size_t pixels = nn_pixels(step->node.out);
    const nn_range rows = nn_part_share(part, part->pass->batch.rows);

    for (size_t row = rows.first; row < rows.end; row++) {
        nn_tail_backward(part, row * pixels, pixels);
        if (step->wants_dx[0])
            pair_image(part, gather, step->dx[0] + row * nn_shape_size(step->node.in),
                       step->dy + row * nn_shape_size(step->node.out));
    }
}

static void fold_backward(const nn_step *step, nn_pass *pass)
{
    nn_run_spread(step, pass, pass->batch.rows, nn_shape_size(step->node.in), backward_rows);
}

const nn_op nn_op_fold = {
    .name = "fold", .has_tail = true, .forward = fold_forward, .backward = fold_backward};
