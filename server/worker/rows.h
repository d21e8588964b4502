/* Turns a request's tensors into the engine's rows, checking their shapes and values. */
#ifndef SN_WORKER_ROWS_H
#define SN_WORKER_ROWS_H

#include "engine/engine.h"
#include "proto/body.h"

/* Memory that only grows, so that a run of like requests allocates once. All zeros is empty. */
typedef struct {
    void *data;
    size_t capacity;
} sn_scratch;

/* May drop the contents. */
SN_MUST_USE sn_status sn_scratch_reserve(sn_scratch *scratch, size_t size, sn_error *error);
/* Wipes and frees. */
void sn_scratch_clear(sn_scratch *scratch);
/* Fills it with the finite values of a tensor of any float type or, if it `is_image`, of U8. */
SN_MUST_USE sn_status sn_scratch_take_floats(sn_scratch *scratch, const sn_tensor *tensor, bool is_image,
                                             sn_error *error);

/* A class, or a whole output, for each row. */
typedef struct {
    size_t rows; /* 0 for no targets */
    bool dense;  /* floats, not labels */
    sn_scratch values;
} sn_targets;

/* What one request's rows are converted into. */
typedef struct {
    sn_scratch floats; /* the input or the gradient */
    sn_targets targets;
} sn_row_buffers;

/* What a model takes. */
typedef struct {
    nn_shape input, output;
    size_t batch;
    bool truth_is_probability;
} sn_row_format;

/* Starts a batch from `input`, with no targets. It points into the request if that holds F32 or U8. */
SN_MUST_USE sn_status sn_rows_read_input(nn_batch *out, sn_scratch *scratch, const sn_body *request,
                                         const sn_row_format *format, sn_error *error);
/* Copies `labels` or `truth`. With neither, `out` has no rows. */
SN_MUST_USE sn_status sn_rows_read_targets(sn_targets *out, const sn_body *request,
                                           const sn_row_format *format, sn_error *error);
/* Points the batch at the targets, if there are any; they must have as many rows. */
SN_MUST_USE sn_status sn_rows_attach(nn_batch *batch, const sn_targets *targets, sn_error *error);
/* Copies a gradient at the output, of exactly `rows` rows, into `scratch`. */
SN_MUST_USE sn_status sn_rows_read_grad(sn_scratch *scratch, const sn_tensor *grad, size_t rows,
                                        const sn_row_format *format, sn_error *error);

/* Whether one row of that shape can stand for `row`. */
bool sn_row_fits(const size_t *shape, int rank, nn_shape row);

/* Writes one row's shape, [c] or [c, h, w], and returns its rank. */
int sn_row_shape(size_t out[3], nn_shape shape);

#endif
