#include "client/cli/progress.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "client/cli/report.h"

enum { LOSS_WINDOW = 50, MIN_BAR = 5, MAX_BAR = 40, DEFAULT_COLUMNS = 80, LINE_SIZE = 256 };
static const double bar_seconds = 0.1, line_seconds = 5;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

progress progress_start(uint64_t steps, double steps_per_epoch, bool json)
{
    const char *terminal = getenv("TERM");
    bool can_redraw = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    progress_style style = can_redraw ? PROGRESS_BAR : PROGRESS_LINES;
    return (progress){.style = json ? PROGRESS_JSON : style,
                      .steps = steps,
                      .steps_per_epoch = steps_per_epoch,
                      .loss = NAN,
                      .epsilon = NAN,
                      .started_at = now()};
}

static uint64_t epoch_of(const progress *meter, uint64_t step)
{
    return step ? (uint64_t)((double)(step - 1) / meter->steps_per_epoch) + 1 : 0;
}

/* The part of `whole` that is done. */
static int share_of(const progress *meter, int whole)
{
    return meter->steps ? (int)(whole * meter->done / meter->steps) : whole;
}

static double rows_per_second(const progress *meter)
{
    return meter->seconds > 0 ? (double)meter->rows / meter->seconds : 0;
}

static double seconds_left(const progress *meter)
{
    return meter->done ? meter->seconds / (double)meter->done * (double)(meter->steps - meter->done) : 0;
}

json_t *progress_to_json(const progress *meter, const char *event)
{
    return json_pack("{ss sI sI sI sI so? sf sf sf so*}", "event", event, "epoch",
                     (json_int_t)epoch_of(meter, meter->done), "done", (json_int_t)meter->done, "steps",
                     (json_int_t)meter->steps, "rows", (json_int_t)meter->rows, "loss",
                     json_real(meter->loss), "rows_per_second", rows_per_second(meter), "seconds",
                     meter->seconds, "seconds_left", seconds_left(meter), "epsilon_so_far",
                     json_real(meter->epsilon));
}

/* " 42%  loss 0.3127  5400 rows/s  0:13 left" */
static void format_figures(char out[LINE_SIZE], const progress *meter)
{
    char loss[32] = "", hours[32] = "";
    uint64_t left = (uint64_t)ceil(seconds_left(meter));
    if (!isnan(meter->loss))
        snprintf(loss, sizeof loss, "  loss %#.4g", meter->loss);
    else if (!isnan(meter->epsilon))
        snprintf(loss, sizeof loss, "  epsilon %#.3g", meter->epsilon);
    if (left >= 3600)
        snprintf(hours, sizeof hours, "%" PRIu64 ":", left / 3600);
    snprintf(out, LINE_SIZE, "%3d%%%s  %.0f rows/s  %s%0*d:%02d left", share_of(meter, 100), loss,
             rows_per_second(meter), hours, *hours ? 2 : 1, (int)(left / 60 % 60), (int)(left % 60));
}

/* A line that reached the last column would wrap, and could not be drawn over. */
static void draw_bar(const progress *meter, const char *epoch, const char *figures)
{
    enum { FIGURES_WIDTH = 48 }; /* room for most, so that the bar keeps its length */
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    int columns = window.ws_col ? window.ws_col : DEFAULT_COLUMNS;
    int width = columns - (int)strlen(epoch) - FIGURES_WIDTH - (int)sizeof " [] ";
    char bar[MAX_BAR + sizeof " []"] = "", line[2 * LINE_SIZE];

    if (width >= MIN_BAR) {
        width = width < MAX_BAR ? width : MAX_BAR;
        snprintf(bar, sizeof bar, " [%*s]", width, "");
        memset(bar + 2, '#', share_of(meter, width));
    }
    if (snprintf(line, sizeof line, "%s%s %s", epoch, bar, figures) >= columns)
        line[columns - 1] = '\0';
    report_status_line(line);
}

static void show(const progress *meter)
{
    if (meter->style == PROGRESS_JSON) {
        print_json(stdout, progress_to_json(meter, "progress"));
        fflush(stdout);
        return;
    }
    char epoch[64], figures[LINE_SIZE];
    snprintf(epoch, sizeof epoch, "epoch %" PRIu64 "/%" PRIu64, epoch_of(meter, meter->done),
             epoch_of(meter, meter->steps));
    format_figures(figures, meter);
    if (meter->style == PROGRESS_BAR)
        draw_bar(meter, epoch, figures);
    else
        fprintf(stderr, "%s %s\n", epoch, figures);
}

/* `before` is the count of steps at the last call. */
static void show_if_due(progress *meter, uint64_t before)
{
    double time = now();
    bool is_bar = meter->style == PROGRESS_BAR;
    bool ends_epoch = epoch_of(meter, meter->done + 1) > epoch_of(meter, before + 1);
    bool is_milestone = before == 0 || meter->done == meter->steps || (!is_bar && ends_epoch);
    meter->seconds = time - meter->started_at;
    if (is_milestone || time - meter->shown_at >= (is_bar ? bar_seconds : line_seconds)) {
        meter->shown_at = time;
        show(meter);
    }
}

void progress_advance(progress *meter, size_t rows, double loss)
{
    meter->done++;
    meter->rows += rows;
    if (isnan(meter->loss))
        meter->loss = loss;
    else if (!isnan(loss))
        meter->loss += (loss - meter->loss) / (double)(meter->done < LOSS_WINDOW ? meter->done : LOSS_WINDOW);
    show_if_due(meter, meter->done - 1);
}

void progress_reach(progress *meter, uint64_t done, uint64_t rows, double epsilon)
{
    uint64_t before = meter->done;
    meter->done = done < meter->steps ? done : meter->steps;
    meter->rows = rows;
    meter->epsilon = epsilon;
    if (meter->done && meter->done != before)
        show_if_due(meter, before);
}

void progress_finish(void)
{
    report_status_line(NULL);
}
