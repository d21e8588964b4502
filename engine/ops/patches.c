#include "engine/ops/patches.h"

#include <string.h>

#include "engine/ops/tail.h"

enum {
    CHUNK_FLOATS = 16384, /* of input and output together */
    LEAST_PIXELS = 96,    /* or each pass over the weights does too little */
    MOST_PIXELS = 768,
};

/* The lines of a chunk that lie in one image. */
typedef struct {
    size_t image, line, lines;
    size_t padded_rows;
} segment;

static size_t window_height(const nn_window *w)
{
    return (size_t)w->dilation[0] * ((size_t)w->size[0] - 1) + 1;
}

static size_t input_row_floats(const nn_step *step)
{
    return (size_t)step->node.in.w * (size_t)step->node.in.c;
}

nn_grid nn_output_grid(const nn_step *step)
{
    const nn_node *node = &step->node;
    const size_t width = (size_t)node->out.w;
    const size_t line_floats =
        (size_t)node->window.stride[0] * input_row_floats(step) + width * (size_t)node->out.c;
    const size_t lines = nn_min(CHUNK_FLOATS / line_floats, MOST_PIXELS / width);

    return (nn_grid){node->window, (size_t)node->out.h, width,
                     nn_max(lines, nn_divide_up(LEAST_PIXELS, width))};
}

nn_patches nn_carve_patches(const nn_step *step, nn_grid grid, nn_carver *carver)
{
    const int *padding = grid.window.padding;
    nn_patches p = {
        .step = step, .grid = grid, .padded = padding[0] || padding[1] || padding[2] || padding[3]};

    p.grid.most_lines = nn_min(grid.most_lines, step->batch * grid.lines);
    p.most_images = step->isolates_rows ? nn_max(1, p.grid.most_lines / grid.lines) : 0;
    p.row_floats =
        input_row_floats(step) + ((size_t)padding[2] + (size_t)padding[3]) * (size_t)step->node.in.c;

    const size_t segments = nn_min(p.grid.most_lines, p.grid.most_lines / grid.lines + 2);
    const size_t height = (size_t)step->node.in.h + (size_t)padding[0] + (size_t)padding[1];
    const size_t rows = p.grid.most_lines * nn_min((size_t)grid.window.stride[0], height) +
                        segments * window_height(&grid.window);
    p.stage = nn_carve_floats(carver, p.padded || nn_stages_input(step) ? nn_times(rows, p.row_floats) : 0);
    nn_carve(carver, step->stage_input ? NN_SLACK : 0, 1);
    p.offsets = nn_carve(carver, p.grid.most_lines * grid.columns, sizeof *p.offsets);
    return p;
}

size_t nn_tap_offset(const nn_patches *patches, size_t tap)
{
    const nn_window *w = &patches->grid.window;
    const size_t row = tap / (size_t)w->size[1], column = tap % (size_t)w->size[1];

    return row * (size_t)w->dilation[0] * patches->row_floats +
           column * (size_t)w->dilation[1] * (size_t)patches->step->node.in.c;
}

static size_t window_taps(const nn_window *w)
{
    return (size_t)w->size[0] * (size_t)w->size[1];
}

void nn_patch_offsets(const nn_patches *patches, size_t *table, size_t channels)
{
    for (size_t tap = 0; tap < window_taps(&patches->grid.window); tap++) {
        const size_t offset = nn_tap_offset(patches, tap);
        for (size_t c = 0; c < channels; c++)
            table[tap * channels + c] = offset + c;
    }
}

bool nn_patches_are_pixels(const nn_patches *patches)
{
    const nn_window *w = &patches->grid.window;
    return window_taps(w) == 1 && !patches->padded && w->stride[0] == 1 && w->stride[1] == 1;
}

/* ---- Chunks ---- */

static segment segment_at(const nn_patches *p, size_t line)
{
    segment s = {.image = line / p->grid.lines, .line = line % p->grid.lines};

    s.lines = nn_min(p->grid.lines - s.line, p->lines.end - line);
    s.padded_rows = (s.lines - 1) * (size_t)p->grid.window.stride[0] + window_height(&p->grid.window);
    return s;
}

/* The row of the batch that lies `down` rows below the top of a line's windows, or the nearest edge of its
 * image. */
static size_t row_under(const nn_patches *p, size_t line, size_t down)
{
    const size_t height = (size_t)p->step->node.in.h, top = (size_t)p->grid.window.padding[0];
    const size_t padded = line % p->grid.lines * (size_t)p->grid.window.stride[0] + down;

    return line / p->grid.lines * height + nn_min(nn_max(padded, top) - top, height);
}

static void look_past(nn_patches *p, size_t line, nn_range share)
{
    size_t end = nn_min(line + p->grid.most_lines, share.end);

    if (p->most_images)
        end = nn_min(end, (line / p->grid.lines + p->most_images) * p->grid.lines);
    p->next_lines = (nn_range){line, end};
    p->next_rows.first = p->next_rows.end = row_under(p, line, 0);
    if (line < share.end)
        p->next_rows.end = row_under(p, p->next_lines.end - 1, window_height(&p->grid.window));
}

static void find_offsets(const nn_patches *p)
{
    const size_t line_step = (size_t)p->grid.window.stride[0] * p->row_floats;
    const size_t column_step = (size_t)p->grid.window.stride[1] * (size_t)p->step->node.in.c;
    const size_t columns = p->grid.columns;
    size_t *offset = p->offsets, staged = 0;

    for (size_t line = p->lines.first; line < p->lines.end;) {
        const segment s = segment_at(p, line);
        const size_t start = (p->padded ? staged : row_under(p, line, 0) - p->rows.first) * p->row_floats;
        for (size_t i = 0; i < s.lines; i++) {
#pragma GCC unroll 4 /* a few per cent of a thin layer in int8 */
            for (size_t j = 0; j < columns; j++)
                *offset++ = start + i * line_step + j * column_step;
        }
        staged += s.padded_rows;
        line += s.lines;
    }
}

bool nn_next_chunk(nn_patches *patches, nn_range share)
{
    if (patches->lines.end == 0) {
        look_past(patches, share.first, share);
        patches->written = patches->finished = patches->next_rows.first;
    }
    if (patches->next_lines.first >= share.end)
        return false;
    patches->lines = patches->next_lines;
    patches->rows = patches->next_rows;
    patches->first = patches->lines.first * patches->grid.columns;
    patches->count = (patches->lines.end - patches->lines.first) * patches->grid.columns;
    look_past(patches, patches->lines.end, share);
    find_offsets(patches);
    return true;
}

void nn_look_past_chunk(nn_lookahead *ahead, const nn_patches *patches, const nn_step *step, nn_range pixels,
                        bool backward)
{
    const size_t channels = (size_t)step->node.out.c, row_floats = input_row_floats(step);
    const size_t out = pixels.first * channels, out_floats = (pixels.end - pixels.first) * channels;
    const size_t in = patches->next_rows.first * row_floats,
                 in_floats = patches->next_rows.end * row_floats - in;

    if (backward && step->wants_dx[0])
        nn_look_ahead_at(ahead, step->dx[0] + in, in_floats);
    if (!backward && step->node.tail.add && step->raw == step->y)
        nn_look_ahead_at(ahead, step->x[1] + out, out_floats);
    if (!backward || step->raw != step->y || nn_tail_reads_output(step))
        nn_look_ahead_at(ahead, step->raw + out, out_floats);
    if (backward)
        nn_look_ahead_at(ahead, step->dy + out, out_floats);
    if (!backward || nn_is_trained(step->weight))
        nn_look_ahead_at(ahead, (step->source ? step->source->raw : step->x[0]) + in, in_floats);
}

nn_range nn_next_pixels(const nn_patches *patches)
{
    const size_t width = patches->grid.columns;
    return (nn_range){patches->next_lines.first * width, patches->next_lines.end * width};
}

bool nn_next_output_chunk(nn_patches *patches, nn_lookahead *ahead, nn_range share, bool backward)
{
    if (!nn_next_chunk(patches, share))
        return false;
    ahead->count = 0;
    nn_look_past_chunk(ahead, patches, patches->step, nn_next_pixels(patches), backward);
    return true;
}

/* ---- Reading ---- */

/* Which row of the batch is row `i` of a segment; false if that is padding. */
static bool input_row(const nn_patches *p, const segment *s, size_t i, size_t *row)
{
    const size_t padded = s->line * (size_t)p->grid.window.stride[0] + i;
    const size_t top = (size_t)p->grid.window.padding[0], height = (size_t)p->step->node.in.h;

    *row = s->image * height + padded - top;
    return padded >= top && padded - top < height;
}

static void stage_with_padding(const nn_patches *p)
{
    const nn_step *step = p->step;
    const size_t left = (size_t)p->grid.window.padding[2] * (size_t)step->node.in.c,
                 width = (size_t)step->node.in.w;
    float *to = p->stage, *filled = to; /* zeros from one row's end to the next one's start go at once */

    for (size_t line = p->lines.first; line < p->lines.end;) {
        const segment s = segment_at(p, line);
        for (size_t i = 0, row; i < s.padded_rows; i++, to += p->row_floats) {
            if (!input_row(p, &s, i, &row))
                continue;
            memset(filled, step->padding_byte, (size_t)(to + left - filled) * sizeof *to);
            nn_copy_input(step, to + left, row * width, width);
            filled = to + left + input_row_floats(step);
        }
        line += s.lines;
    }
    memset(filled, step->padding_byte, (size_t)(to - filled) * sizeof *to);
}

const float *nn_patches_read(const nn_patches *patches)
{
    const size_t width = (size_t)patches->step->node.in.w;

    if (!patches->padded)
        return nn_read_input(patches->step, patches->stage, patches->rows.first * width,
                             (patches->rows.end - patches->rows.first) * width);
    stage_with_padding(patches);
    return patches->stage;
}

/* ---- Adding to the gradient, which is cleared just ahead of the chunks so that it is still in the cache
 * ---- */

static void clear_up_to(nn_patches *p, size_t row)
{
    const size_t floats = input_row_floats(p->step);

    if (row > p->written && !p->step->adds_to_dx[0])
        memset(p->step->dx[0] + p->written * floats, 0, (row - p->written) * floats * sizeof(float));
    p->written = nn_max(p->written, row);
}

float *nn_patches_begin_add(nn_patches *patches, bool overwrites)
{
    size_t rows = 0;

    if (!patches->padded) {
        if (overwrites)
            patches->written = patches->rows.end;
        clear_up_to(patches, patches->rows.end);
        return patches->step->dx[0] + patches->rows.first * patches->row_floats;
    }
    for (size_t line = patches->lines.first; line < patches->lines.end;) {
        const segment s = segment_at(patches, line);
        rows += s.padded_rows;
        line += s.lines;
    }
    return memset(patches->stage, 0, rows * patches->row_floats * sizeof(float));
}

static void unstage_row(nn_patches *p, const float *from, size_t row)
{
    const nn_step *step = p->step;
    const size_t floats = input_row_floats(step);

    clear_up_to(p, row);
    nn_copy_or_add(step->kernels, step->dx[0] + row * floats, from, floats,
                   step->adds_to_dx[0] || row < p->written);
    p->written = nn_max(p->written, row + 1);
}

void nn_patches_end_add(nn_patches *patches, const nn_part *part)
{
    const size_t width = (size_t)patches->step->node.in.w, done = patches->next_rows.first;
    size_t at = (size_t)patches->grid.window.padding[2] * (size_t)patches->step->node.in.c;

    for (size_t line = patches->lines.first; patches->padded && line < patches->lines.end;) {
        const segment s = segment_at(patches, line);
        for (size_t i = 0, row; i < s.padded_rows; i++, at += patches->row_floats)
            if (input_row(patches, &s, i, &row))
                unstage_row(patches, patches->stage + at, row);
        line += s.lines;
    }
    clear_up_to(patches, done);
    nn_input_grad_done(part, patches->finished * width, (done - patches->finished) * width);
    patches->finished = done;
}
