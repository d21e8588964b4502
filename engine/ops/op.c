#include "engine/ops/op.h"

#include <string.h>

enum { FLOATS_PER_CYCLE = 4 }; /* of a pass over memory */

typedef struct {
    const nn_step *step;
    const nn_pass *pass;
    void (*task)(const nn_part *part);
} job;

static void run_part(void *context, int index, int count)
{
    const job *j = context;
    j->task(&(nn_part){j->step, j->pass, j->step->kernels, index, count});
}

void nn_run_parts(const nn_step *step, const nn_pass *pass, int count, void (*task)(const nn_part *part))
{
    nn_parallel(pass->runtime, count, run_part, &(job){step, pass, task});
}

int nn_run_spread(const nn_step *step, const nn_pass *pass, size_t units, size_t floats,
                  void (*task)(const nn_part *part))
{
    const int count = nn_parts(pass->runtime, units, nn_divide_up(floats, FLOATS_PER_CYCLE));

    nn_run_parts(step, pass, count, task);
    return count;
}

uint64_t nn_scramble(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

uint64_t nn_row_key(const nn_part *part, size_t row)
{
    return nn_scramble(nn_scramble(part->pass->dropout_key + part->step->index) + row);
}

void nn_copy_or_add(const nn_kernels *kernels, float *y, const float *x, size_t count, bool add)
{
    if (add)
        kernels->add(y, x, count);
    else
        memcpy(y, x, count * sizeof *y);
}

size_t *nn_offsets(size_t *table, size_t count, size_t stride)
{
    for (size_t i = 0; i < count; i++)
        table[i] = i * stride;
    return table;
}

static void transpose_row(const nn_kernels *kernels, float *to, const float *from, size_t rows,
                          size_t columns)
{
    if (rows == 1 || columns == 1)
        memcpy(to, from, rows * columns * sizeof *to);
    else
        kernels->transpose(to, rows, from, columns, rows, columns);
}

void nn_channels_last(const nn_kernels *kernels, float *to, const float *from, nn_shape shape)
{
    transpose_row(kernels, to, from, (size_t)shape.c, nn_pixels(shape));
}

void nn_channels_first(const nn_kernels *kernels, float *to, const float *from, nn_shape shape)
{
    transpose_row(kernels, to, from, nn_pixels(shape), (size_t)shape.c);
}
