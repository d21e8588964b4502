/* Turning, scaling and cutting, in one pass. The filter is a triangle that widens as the image shrinks, so
 * that every pixel counts. At a scale of 1 it copies. */
#include <math.h>
#include <stdlib.h>

#include "client/cli/data/image.h"

/* The stored pixels, seen upright. */
typedef struct {
    const uint8_t *origin;
    ptrdiff_t across, down;
} view;

/* The source pixels that make one output pixel, along one axis. */
typedef struct {
    size_t first, end;
    double centre;
    float slope, gain;
} window;

static bool is_transposed(const image *self)
{
    return self->orientation >= 5;
}

image_size image_upright_size(const image *self)
{
    image_size size = self->size;
    return is_transposed(self) ? (image_size){size.channels, size.width, size.height} : size;
}

static view upright_view(const image *self)
{
    static const struct {
        bool from_right, from_bottom;
    } corners[9] = {[2] = {true, false}, [3] = {true, true}, [4] = {false, true},
                    [6] = {false, true}, [7] = {true, true}, [8] = {true, false}};
    ptrdiff_t column = (ptrdiff_t)self->size.channels, row = column * (ptrdiff_t)self->size.width;
    const uint8_t *origin = self->pixels;
    if (corners[self->orientation].from_bottom) {
        origin += row * (self->size.height - 1);
        row = -row;
    }
    if (corners[self->orientation].from_right) {
        origin += column * (self->size.width - 1);
        column = -column;
    }
    return is_transposed(self) ? (view){origin, row, column} : (view){origin, column, row};
}

static float weight(const window *taps, size_t at)
{
    float height = 1 - fabsf((float)((double)at - taps->centre)) * taps->slope;
    return height > 0 ? height * taps->gain : 0;
}

/* Scales `source` pixels by `zoom`, to a whole number, and keeps the `count` in the middle. */
static void plan_axis(window *out, size_t count, size_t source, double zoom)
{
    double scaled = fmax(round((double)source * zoom), (double)count);
    double step = (double)source / scaled, radius = fmax(step, 1), cut = floor((scaled - (double)count) / 2);
    for (size_t i = 0; i < count; i++) {
        double centre = (cut + (double)i + 0.5) * step - 0.5, sum = 0;
        out[i] =
            (window){(size_t)fmax(floor(centre - radius) + 1, 0),
                     (size_t)fmin(ceil(centre + radius), (double)source), centre, (float)(1 / radius), 1};
        for (size_t at = out[i].first; at < out[i].end; at++)
            sum += weight(out + i, at);
        out[i].gain = (float)(1 / sum);
    }
}

/* Blends the source rows of one output row into `line`, which holds `count` pixels. */
static void blend_rows(float *line, size_t count, size_t channels, view source, const window *rows)
{
    memset(line, 0, count * channels * sizeof *line);
    for (size_t y = rows->first; y < rows->end; y++) {
        const uint8_t *row = source.origin + (ptrdiff_t)y * source.down;
        float share = weight(rows, y);
        for (size_t x = 0; x < count; x++)
            for (size_t c = 0; c < channels; c++)
                line[x * channels + c] += share * (float)row[(ptrdiff_t)x * source.across + (ptrdiff_t)c];
    }
}

/* `line` starts at the window's first pixel. */
static void put_pixel(uint8_t *out, image_size size, const float *line, size_t channels,
                      const window *columns)
{
    float colour[3] = {0};
    for (size_t x = columns->first; x < columns->end; x++, line += channels) {
        float share = weight(columns, x);
        for (size_t c = 0; c < 3; c++)
            colour[c] += share * line[channels == 3 ? c : 0];
    }
    if (size.channels < channels)
        colour[0] = 0.299F * colour[0] + 0.587F * colour[1] + 0.114F * colour[2];
    for (size_t c = 0; c < size.channels && c < 3; c++)
        out[c * size.height * size.width] = colour[c] < 255 ? (uint8_t)lrintf(colour[c]) : 255;
}

bool image_fit(uint8_t *out, image_size size, const image *self)
{
    image_size from = image_upright_size(self);
    double zoom = fmax((double)size.height / (double)from.height, (double)size.width / (double)from.width);
    window *columns = calloc(size.width + size.height, sizeof *columns);
    if (!columns)
        return false;
    window *rows = columns + size.width;
    plan_axis(columns, size.width, from.width, zoom);
    plan_axis(rows, size.height, from.height, zoom);

    size_t left = columns->first, count = columns[size.width - 1].end - left;
    view source = upright_view(self);
    source.origin += (ptrdiff_t)left * source.across;
    float *line = calloc(count + 1, from.channels * sizeof *line);
    bool ok = line != NULL;
    for (size_t y = 0; ok && y < size.height; y++) {
        blend_rows(line, count, from.channels, source, rows + y);
        for (size_t x = 0; x < size.width; x++)
            put_pixel(out + y * size.width + x, size, line + (columns[x].first - left) * from.channels,
                      from.channels, columns + x);
    }
    free(line);
    free(columns);
    return ok;
}
