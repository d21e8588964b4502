/* Pools on bytes. A sum or a batchnorm that fused with nothing is an average over one pixel, with a tail. */
#include "engine/ops/pool.h"

#include "engine/ops/low/requantize.h"

static size_t line_values(const nn_step *step)
{
    return (size_t)step->node.out.w * (size_t)step->node.out.c;
}

static nn_needs sum_needs(const nn_step *step)
{
    nn_carver cache = {0};

    nn_carve_requantizer(step, &cache);
    return (nn_needs){.cache = cache.used, .part = line_values(step) * sizeof(int32_t)};
}

static void sum_prepare(nn_step *step, const nn_pass *pass)
{
    const nn_requantizer r = nn_carve_requantizer(step, &(nn_carver){.base = step->cache});

    for (int c = 0; c < step->node.out.c; c++) {
        r.gain[c] = 1 / ((double)step->node.window.size[0] * step->node.window.size[1]);
        r.offset[c] = 0;
    }
    nn_requantizer_prepare(step, pass);
}

static void forward_lines(const nn_part *part)
{
    const nn_step *step = part->step;
    const nn_precision *p = &step->precision;
    const size_t width = (size_t)step->node.out.w;
    const nn_range lines = nn_part_share(part, part->pass->batch.rows * (size_t)step->node.out.h);
    int32_t *sums = (int32_t *)nn_part_scratch(part->pass, part->index).base;

    for (size_t i = lines.first, first; i < lines.end; i++) {
        const nn_pool_line line = nn_pool_line_at(&step->node, i, &first);
        const uint8_t *image = (const uint8_t *)step->x[0] + first * (size_t)line.channels;

        if (step->node.op == &nn_op_int8_maxpool) {
            p->kernels->maxpool(&line, (uint8_t *)step->y + i * line_values(step), image);
        } else {
            p->kernels->sum_windows(&line, sums, image, p->in[0].zero);
            nn_requantize(step, sums, i * width, width);
        }
    }
}

static void pool_forward(const nn_step *step, nn_pass *pass)
{
    nn_pool_run_lines(step, pass, forward_lines);
}

const nn_op nn_op_int8_maxpool = {.name = "maxpool", .forward = pool_forward};
const nn_op nn_op_int8_avgpool = {
    .name = "avgpool", .needs = sum_needs, .prepare = sum_prepare, .forward = pool_forward};
const nn_op nn_op_int8_pointwise = {.name = "pointwise",
                                    .has_tail = true,
                                    .needs = sum_needs,
                                    .prepare = sum_prepare,
                                    .forward = pool_forward};
