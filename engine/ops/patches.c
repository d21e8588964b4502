#include "engine/ops/patches.h"

#include <string.h>

enum {
    CHUNK_FLOATS = 16384, /* of input and output together */
    LEAST_PIXELS = 96,    /* or each pass over the weights does too little */
    MOST_PIXELS = 768,
};

/* The lines of a chunk that lie in one image. */
typedef struct {
    size_t image, line, lines;
    size_t input_rows;
} segment;

static size_t window_height(const nn_window *w)
{
    return (size_t)w->dilation[0] * ((size_t)w->size[0] - 1) + 1;
}

static size_t lines_per_chunk(const nn_step *step, size_t row_floats)
{
    const nn_node *node = &step->node;
    const size_t width = (size_t)node->out.w;
    const size_t line_floats = (size_t)node->window.stride[0] * row_floats + width * (size_t)node->out.c;
    const size_t lines =
        nn_max(nn_min(CHUNK_FLOATS / line_floats, MOST_PIXELS / width), nn_divide_up(LEAST_PIXELS, width));

    return nn_min(lines, step->batch * (size_t)node->out.h);
}

nn_patches nn_carve_patches(const nn_step *step, nn_carver *carver)
{
    const nn_node *node = &step->node;
    const int *padding = node->window.padding;
    nn_patches p = {.node = node, .staged = padding[0] || padding[1] || padding[2] || padding[3]};

    p.row_floats = ((size_t)node->in.w + (size_t)padding[2] + (size_t)padding[3]) * (size_t)node->in.c;
    p.most_lines = lines_per_chunk(step, p.row_floats);
    p.most_pixels = p.most_lines * (size_t)node->out.w;
    if (p.staged) {
        const size_t segments = nn_min(p.most_lines, p.most_lines / (size_t)node->out.h + 2);
        const size_t rows =
            p.most_lines * (size_t)node->window.stride[0] + segments * window_height(&node->window);
        p.stage_floats = nn_times(rows, p.row_floats);
    }
    p.stage = nn_carve_floats(carver, p.stage_floats);
    p.pixel_offsets = nn_carve(carver, p.most_pixels, sizeof *p.pixel_offsets);
    return p;
}

size_t nn_tap_offset(const nn_patches *patches, size_t tap)
{
    const nn_window *w = &patches->node->window;
    const size_t row = tap / (size_t)w->size[1], column = tap % (size_t)w->size[1];

    return row * (size_t)w->dilation[0] * patches->row_floats +
           column * (size_t)w->dilation[1] * (size_t)patches->node->in.c;
}

static segment segment_at(const nn_patches *p, size_t line)
{
    const size_t height = (size_t)p->node->out.h;
    segment s = {.image = line / height, .line = line % height};

    s.lines = nn_min(height - s.line, p->lines.end - line);
    s.input_rows = (s.lines - 1) * (size_t)p->node->window.stride[0] + window_height(&p->node->window);
    return s;
}

static void find_offsets(const nn_patches *p)
{
    const nn_node *node = p->node;
    const size_t line_step = (size_t)node->window.stride[0] * p->row_floats;
    const size_t pixel_step = (size_t)node->window.stride[1] * (size_t)node->in.c,
                 width = (size_t)node->out.w;
    size_t *offset = p->pixel_offsets, staged = 0;

    for (size_t line = p->lines.first; line < p->lines.end;) {
        const segment s = segment_at(p, line);
        const size_t start = p->staged ? staged : s.image * nn_shape_size(node->in) + s.line * line_step;
        for (size_t i = 0; i < s.lines; i++)
            for (size_t j = 0; j < width; j++)
                *offset++ = start + i * line_step + j * pixel_step;
        staged += s.input_rows * p->row_floats;
        line += s.lines;
    }
}

bool nn_next_chunk(nn_patches *patches, nn_range share)
{
    const size_t first = nn_max(patches->lines.end, share.first), width = (size_t)patches->node->out.w;

    if (first >= share.end)
        return false;
    patches->lines = (nn_range){first, nn_min(first + patches->most_lines, share.end)};
    patches->first_pixel = first * width;
    patches->pixels = (patches->lines.end - first) * width;
    find_offsets(patches);
    return true;
}

/* Where row `i` of a segment's input starts in the batch; false if it is padding. */
static bool input_row(const nn_patches *p, const segment *s, size_t i, size_t *offset)
{
    const nn_node *node = p->node;
    const size_t padded = s->line * (size_t)node->window.stride[0] + i, top = (size_t)node->window.padding[0];

    *offset = (s->image * (size_t)node->in.h + padded - top) * (size_t)node->in.w * (size_t)node->in.c;
    return padded >= top && padded - top < (size_t)node->in.h;
}

const float *nn_patches_read(const nn_patches *patches, const float *x)
{
    const nn_node *node = patches->node;
    const size_t left = (size_t)node->window.padding[2] * (size_t)node->in.c;
    const size_t inside = (size_t)node->in.w * (size_t)node->in.c;
    float *row = patches->stage,
          *filled = row; /* zeros from one row's end to the next one's start go at once */

    if (!patches->staged)
        return x;
    for (size_t line = patches->lines.first; line < patches->lines.end;) {
        const segment s = segment_at(patches, line);
        for (size_t i = 0, offset; i < s.input_rows; i++, row += patches->row_floats) {
            if (!input_row(patches, &s, i, &offset))
                continue;
            memset(filled, 0, (size_t)(row + left - filled) * sizeof *row);
            memcpy(row + left, x + offset, inside * sizeof *row);
            filled = row + left + inside;
        }
        line += s.lines;
    }
    memset(filled, 0, (size_t)(row - filled) * sizeof *row);
    return patches->stage;
}

float *nn_patches_begin_add(const nn_patches *patches, float *dx)
{
    size_t rows = 0;

    if (!patches->staged)
        return dx;
    for (size_t line = patches->lines.first; line < patches->lines.end;) {
        const segment s = segment_at(patches, line);
        rows += s.input_rows;
        line += s.lines;
    }
    return memset(patches->stage, 0, rows * patches->row_floats * sizeof *dx);
}

void nn_patches_end_add(const nn_patches *patches, const nn_kernels *kernels, float *dx)
{
    const nn_node *node = patches->node;
    size_t at = (size_t)node->window.padding[2] * (size_t)node->in.c;

    for (size_t line = patches->lines.first; patches->staged && line < patches->lines.end;) {
        const segment s = segment_at(patches, line);
        for (size_t i = 0, offset; i < s.input_rows; i++, at += patches->row_floats)
            if (input_row(patches, &s, i, &offset))
                kernels->add(dx + offset, patches->stage + at, (size_t)node->in.w * (size_t)node->in.c);
        line += s.lines;
    }
}
