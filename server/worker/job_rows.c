#include "server/worker/job_rows.h"

#include <inttypes.h>
#include <sodium.h>

_Static_assert(SN_MAX_DATASET_ROWS <= UINT32_MAX, "draw.h takes fewer than 2^32 rows");

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static sn_status check_part(const sn_row_part *part, const char *name, nn_shape wanted, sn_error *error)
{
    size_t shape[3];
    const int rank = sn_row_shape(shape, wanted);

    if (sn_row_fits(part->shape, part->rank, wanted))
        return SN_OK;
    return sn_fail(error, SN_INVALID, "wrong_shape", "dataset",
                   "the dataset's %s has rows of shape %s, but the network needs %s; build one that fits",
                   name, sn_shape_print(part->shape, part->rank).text, sn_shape_print(shape, rank).text);
}

sn_status sn_job_rows_check(const sn_row_layout *layout, const sn_row_format *format, sn_error *error)
{
    const sn_status status = check_part(&layout->input, "input", format->input, error);

    if (status != SN_OK || layout->truth.rank == 0)
        return status;
    if (layout->truth.is_bytes && format->truth_is_probability)
        return sn_fail(
            error, SN_INVALID, "wrong_dtype", "dataset",
            "the dataset's truth is U8, which is for pixels; cross_entropy needs labels or floats");
    return check_part(&layout->truth, "truth", format->output, error);
}

static size_t input_size(const sn_job_rows *rows)
{
    return sn_row_part_size(&rows->layout.input);
}

static size_t target_size(const sn_job_rows *rows)
{
    return rows->layout.truth.rank ? sn_row_part_values(&rows->layout.truth) * sizeof(float)
                                   : sizeof(int32_t);
}

static void start_sampling(sn_job_rows *rows)
{
    uint8_t key[SN_DRAW_KEY_SIZE];

    randombytes_buf(key, sizeof key);
    sn_poisson_init(&rows->poisson, rows->rows, rows->batch, key);
    sodium_memzero(key, sizeof key);
}

sn_status sn_job_rows_open(sn_job_rows *out, const sn_job_order *order, int fd, const sn_model *model,
                           int64_t first_step, sn_error *error)
{
    const uint64_t network_batch = (uint64_t)model->network.values.settings.batch;
    sn_status status;

    *out = (sn_job_rows){.layout = order->dataset.layout,
                         .rows = order->dataset.rows,
                         .batch = order->batch,
                         .steps = order->steps,
                         .piece = least(network_batch, order->clip > 0 ? order->dataset.rows : order->batch),
                         .is_private = order->clip > 0};
    if (out->is_private)
        start_sampling(out);
    else
        sn_shuffle_init(&out->shuffle, out->rows, model->random_key, (uint64_t)first_step);
    if ((status = sn_scratch_reserve(&out->inputs, out->piece * input_size(out), error)) != SN_OK ||
        (status = sn_scratch_reserve(&out->targets, out->piece * target_size(out), error)) != SN_OK)
        return status;
    /* Or the pages in use would tell of the largest draw. */
    sodium_memzero(out->inputs.data, out->inputs.capacity);
    sodium_memzero(out->targets.data, out->targets.capacity);
    return sn_row_reader_open(&out->reader, fd, &order->dataset, error);
}

void sn_job_rows_close(sn_job_rows *rows)
{
    sn_row_reader_free(rows->reader);
    sn_scratch_clear(&rows->inputs);
    sn_scratch_clear(&rows->targets);
    sodium_memzero(rows, sizeof *rows);
}

/* A DP job that failed on a damaged row would tell when that row was drawn. So a drawn row that cannot be
 * read counts as absent, and damage is found by a patrol, which reads `batch` rows a step in the file's
 * order. It covers the file in the job's first epoch, to fail early, and in its last, for damage done since.
 */
void sn_job_rows_start_step(sn_job_rows *rows, uint64_t step)
{
    const uint64_t epoch = (rows->rows + rows->batch - 1) / rows->batch;
    const bool patrols = step < epoch || rows->steps - step <= epoch;

    rows->place = step * rows->batch;
    rows->end_place = rows->place + (!rows->is_private || patrols ? rows->batch : 0);
    rows->is_drawing = rows->is_private;
}

bool sn_job_rows_remain(const sn_job_rows *rows)
{
    return rows->place < rows->end_place || rows->is_drawing;
}

static nn_batch slice(const sn_job_rows *rows, size_t first, size_t count)
{
    const void *targets = (const uint8_t *)rows->targets.data + first * target_size(rows);

    return (nn_batch){.rows = count,
                      .input = (const uint8_t *)rows->inputs.data + first * input_size(rows),
                      .input_is_bytes = rows->layout.input.is_bytes,
                      .labels = rows->layout.truth.rank ? NULL : targets,
                      .truth = rows->layout.truth.rank ? targets : NULL};
}

static sn_status read_row(sn_job_rows *rows, size_t slot, uint64_t index, sn_error *error)
{
    return sn_row_read(rows->reader, (uint8_t *)rows->inputs.data + slot * input_size(rows),
                       (uint8_t *)rows->targets.data + slot * target_size(rows), index, error);
}

static sn_status patrol(sn_job_rows *rows, sn_error *error)
{
    sn_status status = SN_OK;

    for (size_t i = 0; status == SN_OK && i < rows->piece && rows->place < rows->end_place; i++)
        status = read_row(rows, 0, rows->place++ % rows->rows, error);
    return status;
}

static size_t read_draw(sn_job_rows *rows)
{
    size_t count = 0;
    uint64_t index;
    sn_error unseen;

    while (count < rows->piece && (rows->is_drawing = sn_poisson_next(&rows->poisson, &index)))
        count += read_row(rows, count, index, &unseen) == SN_OK;
    return count;
}

/* Stored values are finite, so the fault is in a target. Only a dataset's owner can run a plain job on it. */
static sn_status refuse_target(const sn_job_rows *rows, size_t count, const nn_model *engine, sn_error *error)
{
    size_t slot = 0;
    nn_error cause;

    for (; slot + 1 < count; slot++) {
        const nn_batch one = slice(rows, slot, 1);
        if (nn_batch_check(engine, &one, &cause) != NN_OK)
            break;
    }
    const uint64_t row = sn_shuffle_row(&rows->shuffle, rows->place - count + slot);
    if (rows->layout.truth.rank)
        return sn_fail(
            error, SN_INVALID, "invalid_value", "dataset",
            "the truth of the dataset's row %" PRIu64 " is not from 0 to 1, as cross_entropy needs", row);
    return sn_fail(error, SN_INVALID, "invalid_value", "dataset",
                   "the label of the dataset's row %" PRIu64
                   " is not from 0 to %zu; give the network an output for every class",
                   row, nn_shape_size(nn_model_output_shape(engine)) - 1);
}

static sn_status read_shuffled(nn_batch *out, sn_job_rows *rows, const nn_model *engine, sn_error *error)
{
    sn_status status = SN_OK;
    nn_error cause;

    *out = slice(rows, 0, least(rows->piece, rows->end_place - rows->place));
    for (size_t slot = 0; status == SN_OK && slot < out->rows; slot++)
        status = read_row(rows, slot, sn_shuffle_row(&rows->shuffle, rows->place++), error);
    if (status == SN_OK && nn_batch_check(engine, out, &cause) != NN_OK)
        return refuse_target(rows, out->rows, engine, error);
    return status;
}

sn_status sn_job_rows_next(nn_batch *out, sn_job_rows *rows, const nn_model *engine, sn_error *error)
{
    *out = (nn_batch){0};
    if (!rows->is_private)
        return read_shuffled(out, rows, engine, error);
    if (rows->place < rows->end_place)
        return patrol(rows, error);
    *out = slice(rows, 0, read_draw(rows));
    return SN_OK;
}
