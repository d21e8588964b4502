/* Training progress: a bar on a terminal, plain lines elsewhere, or JSON lines. */
#ifndef SN_CLIENT_CLI_PROGRESS_H
#define SN_CLIENT_CLI_PROGRESS_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum { PROGRESS_BAR, PROGRESS_LINES, PROGRESS_JSON } progress_style;

/* Counts are of this run alone. */
typedef struct {
    progress_style style;
    uint64_t steps;
    double steps_per_epoch; /* not whole where rows are drawn at random */
    uint64_t done, rows;
    double loss;    /* a running mean over recent steps; NaN while the policy has shown none */
    double epsilon; /* that the steps so far amount to; NaN without privacy */
    double started_at, shown_at, seconds;
} progress;

progress progress_start(uint64_t steps, double steps_per_epoch, bool json);
/* Counts one step, and shows it if it is time to. */
void progress_advance(progress *meter, size_t rows, double loss);
/* The same for a job, whose counts may leap, stand still, or fall back after a crash. */
void progress_reach(progress *meter, uint64_t done, uint64_t rows, double epsilon);
void progress_finish(void);
/* The figures so far, as an object with that `event`. */
json_t *progress_to_json(const progress *meter, const char *event);

#endif
