/* Training curves as an SVG file. */
#ifndef SN_CLIENT_CLI_PLOT_H
#define SN_CLIENT_CLI_PLOT_H

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    PLOT_LOSS,              /* by step */
    PLOT_HELD_OUT_LOSS,     /* by epoch */
    PLOT_HELD_OUT_ACCURACY, /* by epoch, from 0 to 1 */
    PLOT_CURVES
} plot_curve_id;

enum { PLOT_MAX_POINTS = 512 };

/* A long run is thinned as it grows: each point is then the mean of `span` neighbours. */
typedef struct {
    struct {
        double x_sum, y_sum, count;
    } points[PLOT_MAX_POINTS];
    size_t size, span;
} plot_curve;

/* All zeros is an empty one. It owns nothing. */
typedef struct {
    plot_curve curves[PLOT_CURVES];
} plot;

/* `x` must grow. A `y` that is not finite, such as the NaN of a figure that the policy hides, is left out. */
void plot_add(plot *chart, plot_curve_id curve, double x, double y);
/* Draws each curve that has points, and replaces `path` atomically. Says why if it fails. */
bool plot_write(const plot *chart, const char *title, const char *path);

#endif
