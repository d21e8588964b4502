/* Max and average pooling. A global average is a window the size of the image. */
#include <string.h>

#include "engine/ops/op.h"

static nn_pool_line line_of(const nn_node *node, size_t line)
{
    const nn_window *w = &node->window;
    const int top = (int)(line % (size_t)node->out.h) * w->stride[0] - w->padding[0],
              bottom = top + w->size[0];

    return (nn_pool_line){.channels = node->in.c,
                          .width = node->in.w,
                          .out_width = node->out.w,
                          .first_row = top < 0 ? 0 : top,
                          .end_row = bottom > node->in.h ? node->in.h : bottom,
                          .size = w->size[1],
                          .stride = w->stride[1],
                          .padding = w->padding[2],
                          .scale = 1 / ((float)w->size[0] * (float)w->size[1])};
}

static size_t line_floats(const nn_node *node)
{
    return (size_t)node->out.w * (size_t)node->out.c;
}

static void forward_lines(const nn_part *part)
{
    const nn_step *step = part->step;
    const nn_node *node = &step->node;
    const nn_range lines = nn_part_share(part, part->pass->batch.rows * (size_t)node->out.h);

    for (size_t i = lines.first; i < lines.end; i++) {
        const nn_pool_line line = line_of(node, i);
        const float *image = step->x[0] + i / (size_t)node->out.h * nn_shape_size(node->in);
        const size_t at = i * line_floats(node);

        if (node->op == &nn_op_maxpool)
            part->kernels->maxpool(&line, step->y + at, step->saved ? (int32_t *)step->saved + at : NULL,
                                   image);
        else
            part->kernels->avgpool(&line, step->y + at, image);
    }
}

static void pool_forward(nn_step *step, nn_pass *pass)
{
    const size_t height = (size_t)step->node.out.h;
    nn_run_spread(step, pass, pass->batch.rows * height, nn_divide_up(nn_shape_size(step->node.in), height),
                  forward_lines);
}

/* The gradient is cleared just ahead of the windows, so that it is still in the cache when they add to it. */
static void backward_image(const nn_part *part, size_t row)
{
    const nn_step *step = part->step;
    const nn_node *node = &step->node;
    const size_t height = (size_t)node->out.h, row_floats = (size_t)node->in.w * (size_t)node->in.c;
    float *image = step->dx[0] + row * nn_shape_size(node->in);
    int cleared = step->adds_to_dx[0] ? node->in.h : 0;

    for (size_t i = 0; i < height; i++) {
        const nn_pool_line line = line_of(node, i);
        const size_t at = (row * height + i) * line_floats(node);
        const int needed = i + 1 == height ? node->in.h : line.end_row;

        if (needed > cleared) {
            memset(image + (size_t)cleared * row_floats, 0,
                   (size_t)(needed - cleared) * row_floats * sizeof *image);
            cleared = needed;
        }
        if (node->op == &nn_op_maxpool)
            part->kernels->maxpool_grad(&line, image, step->dy + at, (const int32_t *)step->saved + at);
        else
            part->kernels->avgpool_grad(&line, image, step->dy + at);
    }
}

static void backward_rows(const nn_part *part)
{
    const nn_range rows = nn_part_share(part, part->pass->batch.rows);

    for (size_t row = rows.first; row < rows.end; row++)
        backward_image(part, row);
}

static void pool_backward(const nn_step *step, nn_pass *pass)
{
    nn_run_spread(step, pass, pass->batch.rows, nn_shape_size(step->node.in), backward_rows);
}

static nn_needs maxpool_needs(const nn_step *step)
{
    return (nn_needs){
        .saved = step->runs_backward ? step->batch * nn_shape_size(step->node.out) * sizeof(int32_t) : 0};
}

const nn_op nn_op_maxpool = {
    .name = "maxpool", .needs = maxpool_needs, .forward = pool_forward, .backward = pool_backward};
const nn_op nn_op_avgpool = {.name = "avgpool", .forward = pool_forward, .backward = pool_backward};
