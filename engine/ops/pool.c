/* Max and average pooling. A global average is a window the size of the image. */
#include "engine/ops/pool.h"

#include <string.h>

#include "engine/ops/tail.h"

/* The rows of an image that a line's windows cover. */
static nn_range rows_under(const nn_node *node, size_t line)
{
    const size_t padding = (size_t)node->window.padding[0], height = (size_t)node->in.h;
    const size_t top = line * (size_t)node->window.stride[0], bottom = top + (size_t)node->window.size[0];

    return (nn_range){nn_min(nn_max(top, padding) - padding, height),
                      nn_min(nn_max(bottom, padding) - padding, height)};
}

static nn_pool_line line_of(const nn_node *node, nn_range rows)
{
    const nn_window *w = &node->window;

    return (nn_pool_line){.channels = node->in.c,
                          .width = node->in.w,
                          .out_width = node->out.w,
                          .rows = (int)(rows.end - rows.first),
                          .size = w->size[1],
                          .stride = w->stride[1],
                          .padding = w->padding[2],
                          .scale = 1 / ((float)w->size[0] * (float)w->size[1])};
}

nn_pool_line nn_pool_line_at(const nn_node *node, size_t line, size_t *first)
{
    const size_t height = (size_t)node->out.h;
    const nn_range rows = rows_under(node, line % height);

    *first = line / height * nn_pixels(node->in) + rows.first * (size_t)node->in.w;
    return line_of(node, rows);
}

static size_t row_floats(nn_shape shape)
{
    return (size_t)shape.w * (size_t)shape.c;
}

static nn_needs pool_needs(const nn_step *step)
{
    const nn_node *node = &step->node;
    const bool keeps_winners = node->op == &nn_op_maxpool && step->runs_backward;
    const size_t rows = nn_min((size_t)node->window.size[0], (size_t)node->in.h);

    return (nn_needs){.saved = keeps_winners ? step->batch * nn_shape_size(node->out) * sizeof(int32_t) : 0,
                      .part = step->source ? rows * row_floats(node->in) * sizeof(float) : 0};
}

static void forward_lines(const nn_part *part)
{
    const nn_step *step = part->step;
    const nn_node *node = &step->node;
    const size_t height = (size_t)node->out.h, width = (size_t)node->in.w;
    const nn_range lines = nn_part_share(part, part->pass->batch.rows * height);
    float *scratch = (float *)nn_part_scratch(part->pass, part->index).base;

    for (size_t i = lines.first, first; i < lines.end; i++) {
        const nn_pool_line line = nn_pool_line_at(node, i, &first);
        const size_t at = i * row_floats(node->out);
        const float *image = nn_read_input(step, scratch, first, (size_t)line.rows * width);

        if (node->op == &nn_op_maxpool)
            part->kernels->maxpool(&line, step->y + at, step->saved ? (int32_t *)step->saved + at : NULL,
                                   image);
        else
            part->kernels->avgpool(&line, step->y + at, image);
    }
}

void nn_pool_run_lines(const nn_step *step, const nn_pass *pass, void (*task)(const nn_part *part))
{
    const size_t height = (size_t)step->node.out.h;
    nn_run_spread(step, pass, pass->batch.rows * height, nn_divide_up(nn_shape_size(step->node.in), height),
                  task);
}

static void pool_forward(const nn_step *step, nn_pass *pass)
{
    nn_pool_run_lines(step, pass, forward_lines);
}

static bool covers_each_pixel_once(const nn_node *node)
{
    const nn_window *w = &node->window;

    return w->size[0] * node->out.h == node->in.h && w->size[1] * node->out.w == node->in.w &&
           !w->padding[0] && !w->padding[2] && (w->stride[0] == w->size[0] || node->out.h == 1) &&
           (w->stride[1] == w->size[1] || node->out.w == 1);
}

/* Where windows overlap or leave gaps, the gradient is cleared just ahead of them, so that it is still in the
 * cache when they add to it. */
static void backward_image(const nn_part *part, size_t image)
{
    const nn_step *step = part->step;
    const nn_node *node = &step->node;
    const size_t lines = (size_t)node->out.h, height = (size_t)node->in.h, width = (size_t)node->in.w;
    const bool accumulate = step->adds_to_dx[0] || !covers_each_pixel_once(node);
    float *dx = step->dx[0] + image * nn_shape_size(node->in);
    size_t cleared = accumulate && !step->adds_to_dx[0] ? 0 : height, finished = 0;

    for (size_t i = 0; i < lines; i++) {
        const nn_range rows = rows_under(node, i);
        const size_t done = i + 1 < lines ? rows_under(node, i + 1).first : height,
                     needed = nn_max(rows.end, done);
        const size_t at = (image * lines + i) * row_floats(node->out);
        float *first_row = dx + rows.first * row_floats(node->in);
        nn_pool_line line = line_of(node, rows);

        if (needed > cleared)
            memset(dx + cleared * row_floats(node->in), 0,
                   (needed - cleared) * row_floats(node->in) * sizeof *dx);
        cleared = nn_max(cleared, needed);
        line.accumulate = accumulate;
        if (node->op == &nn_op_maxpool)
            part->kernels->maxpool_grad(&line, first_row, step->dy + at, (const int32_t *)step->saved + at);
        else
            part->kernels->avgpool_grad(&line, first_row, step->dy + at);
        nn_input_grad_done(part, (image * height + finished) * width, (done - finished) * width);
        finished = done;
    }
}

static void backward_images(const nn_part *part)
{
    const nn_range images = nn_part_share(part, part->pass->batch.rows);

    for (size_t image = images.first; image < images.end; image++)
        backward_image(part, image);
}

static void pool_backward(const nn_step *step, nn_pass *pass)
{
    nn_run_spread(step, pass, pass->batch.rows, nn_shape_size(step->node.in), backward_images);
}

const nn_op nn_op_maxpool = {.name = "maxpool",
                             .finishes_source = true,
                             .needs = pool_needs,
                             .forward = pool_forward,
                             .backward = pool_backward};
const nn_op nn_op_avgpool = {.name = "avgpool",
                             .finishes_source = true,
                             .needs = pool_needs,
                             .forward = pool_forward,
                             .backward = pool_backward};
