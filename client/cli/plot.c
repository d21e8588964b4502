#include "client/cli/plot.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/files.h"
#include "client/cli/report.h"

/* In pixels. Each curve has a panel, one below the other. */
enum { WIDTH = 760, TITLE_HEIGHT = 44, PANEL_HEIGHT = 280, LEFT = 84, RIGHT = 730, TOP = 30, BOTTOM = 226 };
enum { TICKS = 6, MARKED_POINTS = 40, TITLE_CHARACTERS = 70 };

static const struct {
    const char *name, *x_name, *colour, *unit;
    double scale;
} styles[PLOT_CURVES] = {
    [PLOT_LOSS] = {"Training loss", "step", "#1f66b3", "", 1},
    [PLOT_HELD_OUT_LOSS] = {"Held-out loss", "epoch", "#c4500b", "", 1},
    [PLOT_HELD_OUT_ACCURACY] = {"Held-out accuracy", "epoch", "#1b7f4b", "%", 100},
};

static void halve(plot_curve *curve)
{
    for (size_t i = 0; i < PLOT_MAX_POINTS / 2; i++) {
        curve->points[i] = curve->points[2 * i];
        curve->points[i].x_sum += curve->points[2 * i + 1].x_sum;
        curve->points[i].y_sum += curve->points[2 * i + 1].y_sum;
        curve->points[i].count += curve->points[2 * i + 1].count;
    }
    curve->size = PLOT_MAX_POINTS / 2;
    curve->span *= 2;
    memset(curve->points + curve->size, 0, curve->size * sizeof *curve->points);
}

void plot_add(plot *chart, plot_curve_id curve, double x, double y)
{
    plot_curve *line = &chart->curves[curve];
    if (!isfinite((float)y))
        return;
    if (!line->size)
        line->span = 1;
    if (!line->size || line->points[line->size - 1].count >= (double)line->span) {
        if (line->size == PLOT_MAX_POINTS)
            halve(line);
        line->size++;
    }
    line->points[line->size - 1].x_sum += x;
    line->points[line->size - 1].y_sum += y * styles[curve].scale;
    line->points[line->size - 1].count++;
}

static double x_at(const plot_curve *curve, size_t i)
{
    return curve->points[i].x_sum / curve->points[i].count;
}

static double y_at(const plot_curve *curve, size_t i)
{
    return curve->points[i].y_sum / curve->points[i].count;
}

/* Runs from `low` over `steps` round steps, and from one pixel to another. */
typedef struct {
    double low, step;
    int steps, from, to;
} axis;

static axis axis_over(double low, double high, double least_step, int from, int to)
{
    double wanted = fmax(fmax((high - low) / TICKS, fabs(high) * 1e-4), least_step);
    if (high == low && least_step < 1)
        wanted = fmax(fabs(high) / TICKS, 0.1);
    double power = pow(10, floor(log10(wanted))), ratio = wanted / power;
    double step = power * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
    double first = floor(low / step), last = ceil(high / step);
    if (first == last && first > 1) /* downwards, as a lone value may be the top of its range */
        first--;
    else if (first == last)
        last++;
    return (axis){first * step, step, (int)(last - first), from, to};
}

static double axis_pixel(const axis *line, double value)
{
    return line->from + (value - line->low) / (line->step * line->steps) * (line->to - line->from);
}

static double axis_tick(const axis *line, int tick)
{
    return (round(line->low / line->step) + tick) * line->step;
}

static void draw_axes(FILE *out, const axis *x, const axis *y, const char *y_unit)
{
    for (int tick = 0; tick <= y->steps; tick++) {
        double value = axis_tick(y, tick), at = axis_pixel(y, value);
        fprintf(out, "<path d='M%d %.1fH%d' stroke='#ddd'/>", LEFT, at, RIGHT);
        fprintf(out, "<text x='%d' y='%.1f' text-anchor='end'>%g%s</text>\n", LEFT - 8, at + 4, value,
                y_unit);
    }
    for (int tick = 0; tick <= x->steps; tick++) {
        double value = axis_tick(x, tick), at = axis_pixel(x, value);
        fprintf(out, "<path d='M%.1f %dv5' stroke='#555'/>", at, BOTTOM);
        fprintf(out, "<text x='%.1f' y='%d' text-anchor='middle'>%.0f</text>\n", at, BOTTOM + 19, value);
    }
    fprintf(out, "<path d='M%d %dV%dH%d' fill='none' stroke='#555'/>\n", LEFT, TOP, BOTTOM, RIGHT);
}

static void draw_curve(FILE *out, const plot_curve *curve, const axis *x, const axis *y, const char *colour)
{
    fprintf(out, "<polyline fill='none' stroke='%s' stroke-width='1.5' stroke-linejoin='round' points='",
            colour);
    for (size_t i = 0; i < curve->size; i++)
        fprintf(out, "%s%.1f,%.1f", i ? " " : "", axis_pixel(x, x_at(curve, i)),
                axis_pixel(y, y_at(curve, i)));
    fputs("'/>\n", out);
    for (size_t i = 0; i < curve->size && curve->size <= MARKED_POINTS; i++)
        fprintf(out, "<circle cx='%.1f' cy='%.1f' r='3' fill='%s'/>\n", axis_pixel(x, x_at(curve, i)),
                axis_pixel(y, y_at(curve, i)), colour);
}

static void draw_panel(FILE *out, const plot_curve *curve, plot_curve_id id, int top)
{
    double low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < curve->size; i++) {
        low = fmin(low, y_at(curve, i));
        high = fmax(high, y_at(curve, i));
    }
    axis x = axis_over(x_at(curve, 0), x_at(curve, curve->size - 1), 1, LEFT, RIGHT);
    axis y = axis_over(low, high, 1e-30, BOTTOM, TOP);

    fprintf(out, "<g transform='translate(0 %d)'>\n", top);
    fprintf(out, "<text x='%d' y='%d' font-size='14' font-weight='bold'>%s</text>\n", LEFT, TOP - 12,
            styles[id].name);
    fprintf(out, "<text x='%d' y='%d' text-anchor='end'>last: %.4g%s</text>\n", RIGHT, TOP - 12,
            y_at(curve, curve->size - 1), styles[id].unit);
    fprintf(out, "<text x='%d' y='%d' text-anchor='middle'>%s", (LEFT + RIGHT) / 2, BOTTOM + 38,
            styles[id].x_name);
    if (curve->span > 1)
        fprintf(out, " (each point is the mean of %zu)", curve->span);
    fputs("</text>\n", out);
    draw_axes(out, &x, &y, styles[id].unit);
    draw_curve(out, curve, &x, &y, styles[id].colour);
    fputs("</g>\n", out);
}

/* Writes anyone's text as XML character data, cut to the page's width. */
static bool put_title(FILE *out, const char *title)
{
    char *clean = NULL;
    size_t size, characters = 0;
    FILE *memory = open_memstream(&clean, &size);
    if (!memory)
        return fail_memory();
    put_text(memory, title);
    bool ok = fclose(memory) == 0;
    for (const char *at = clean; ok && *at; at++) {
        if ((*at & 0xC0) != 0x80 && ++characters > TITLE_CHARACTERS) {
            fputs("...", out);
            break;
        }
        if (strncmp(at, "\xEF\xBF\xBE", 3) == 0 || strncmp(at, "\xEF\xBF\xBF", 3) == 0) {
            putc('?', out); /* XML forbids U+FFFE and U+FFFF */
            at += 2;
        } else if (strchr("<>&", *at)) {
            fprintf(out, "&#%d;", *at);
        } else {
            putc(*at, out);
        }
    }
    free(clean);
    return ok || fail_memory();
}

static bool draw(FILE *out, const plot *chart, const char *title)
{
    int panels = 0;
    for (plot_curve_id id = 0; id < PLOT_CURVES; id++)
        panels += chart->curves[id].size > 0;
    int height = TITLE_HEIGHT + (panels ? panels * PANEL_HEIGHT : TITLE_HEIGHT);
    fprintf(out,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='12' fill='#222'>\n"
            "<rect width='100%%' height='100%%' fill='#fff'/>\n<text x='%d' y='28' font-size='16'>",
            WIDTH, height, WIDTH, height, LEFT);
    json_t *text = json_path(title); /* valid UTF-8, whatever the title was */
    bool ok = text ? put_title(out, json_string_value(text)) : fail_memory();
    json_decref(text);
    fputs("</text>\n", out);
    if (!panels)
        fprintf(out, "<text x='%d' y='60'>Nothing to draw: the run showed no loss or accuracy.</text>\n",
                LEFT);
    int top = TITLE_HEIGHT;
    for (plot_curve_id id = 0; id < PLOT_CURVES; id++) {
        if (!chart->curves[id].size)
            continue;
        draw_panel(out, &chart->curves[id], id, top);
        top += PANEL_HEIGHT;
    }
    fputs("</svg>\n", out);
    return ok;
}

bool plot_write(const plot *chart, const char *title, const char *path)
{
    output_file file = {0};
    if (output_open(&file, path) && draw(file.stream, chart, title ? title : ""))
        return output_commit(&file);
    output_discard(&file);
    return false;
}
