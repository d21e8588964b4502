/* Feeds a job: reads each step's rows from the dataset's file, a piece at a time. */
#ifndef SN_WORKER_JOB_ROWS_H
#define SN_WORKER_JOB_ROWS_H

#include "server/common/protocol.h"
#include "server/worker/draw.h"
#include "server/worker/model.h"

/* All zeros is none. */
typedef struct {
    sn_row_reader *reader;
    sn_row_layout layout;
    uint64_t rows, batch, steps;
    size_t piece; /* the most rows in one */
    sn_scratch inputs, targets;

    bool is_private;
    sn_poisson poisson;
    sn_shuffle shuffle;

    /* The step under way. Places are in the shuffle or, under DP, in the patrol. */
    uint64_t place, end_place;
    bool is_drawing;
} sn_job_rows;

/* Refuses, with 400, rows that the model cannot take. It goes by their layout alone, which is public. */
SN_MUST_USE sn_status sn_job_rows_check(const sn_row_layout *layout, const sn_row_format *format,
                                        sn_error *error);

/* Borrows `fd`. `first_step` is the model's when the job first started: with the model's key, it decides the
 * order of a plain job. Close `out` afterwards, whatever the result. */
SN_MUST_USE sn_status sn_job_rows_open(sn_job_rows *out, const sn_job_order *order, int fd,
                                       const sn_model *model, int64_t first_step, sn_error *error);
/* Wipes the keys and the rows. */
void sn_job_rows_close(sn_job_rows *rows);

/* Steps count from 0. */
void sn_job_rows_start_step(sn_job_rows *rows, uint64_t step);
bool sn_job_rows_remain(const sn_job_rows *rows);
/* The next piece, which may be empty. Under DP, whether it fails never depends on the draw. Otherwise it has
 * passed nn_batch_check. */
SN_MUST_USE sn_status sn_job_rows_next(nn_batch *out, sn_job_rows *rows, const nn_model *engine,
                                       sn_error *error);

#endif
