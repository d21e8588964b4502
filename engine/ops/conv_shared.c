#include "engine/ops/conv_shared.h"

#include "engine/ops/gemm.h"

int nn_conv_parts(const nn_step *step, const nn_pass *pass, size_t image_lines, bool scatters)
{
    const size_t units_per_image = scatters ? 1 : image_lines;
    const size_t cycles =
        nn_pixels(step->node.out) * nn_divide_up(step->weight->info.count, step->kernels->lanes);

    return nn_parts(pass->runtime, pass->batch.rows * units_per_image, nn_divide_up(cycles, units_per_image));
}

nn_range nn_conv_lines(const nn_part *part, size_t image_lines, bool scatters)
{
    if (!scatters)
        return nn_part_share(part, part->pass->batch.rows * image_lines);
    const nn_range images = nn_part_share(part, part->pass->batch.rows);
    return (nn_range){images.first * image_lines, images.end * image_lines};
}

nn_weight_grad nn_carve_weight_grad(const nn_step *step, nn_carver *carver)
{
    const bool wanted = step->runs_backward && nn_is_trained(step->weight);
    return (nn_weight_grad){.values = nn_carve_floats(carver, wanted ? step->weight->info.count : 0)};
}

nn_weight_grad nn_part_weight_grad(const nn_part *part)
{
    nn_carver carver = nn_part_scratch(part->pass, part->index);

    if (part->index == 0)
        return (nn_weight_grad){part->step->weight->grad, part->pass->accumulate};
    return nn_carve_weight_grad(part->step, &carver);
}

typedef struct {
    const nn_step *step;
    const nn_pass *pass;
    int shares;
} joining;

static void join_slice(void *context, int part, int parts)
{
    const joining *j = context;
    const nn_range slice = nn_share(j->step->weight->info.count, part, parts);

    for (int share = 1; share < j->shares; share++) {
        nn_carver carver = nn_part_scratch(j->pass, share);
        j->step->kernels->add(j->step->weight->grad + slice.first,
                              nn_carve_weight_grad(j->step, &carver).values + slice.first,
                              slice.end - slice.first);
    }
}

void nn_join_weight_grads(const nn_step *step, const nn_pass *pass, int parts)
{
    const size_t vectors = nn_divide_up(step->weight->info.count, step->kernels->lanes);

    if (parts > 1 && nn_is_trained(step->weight))
        nn_parallel(pass->runtime, nn_parts(pass->runtime, vectors, 4 * (size_t)parts), join_slice,
                    &(joining){step, pass, parts});
}

void nn_transpose_weights(const nn_step *step, float *to, size_t run)
{
    const nn_packing *p = &step->weight->packing;
    const size_t height = p->taps * p->inputs;

    for (size_t group = 0; group < p->groups; group++) {
        const float *matrix = nn_step_weights(step) + group * height * p->outputs;
        for (size_t start = 0; start < height; start += run) {
            for (size_t row = start; row < start + run; row += p->panel) {
                const nn_range rows = {row, nn_min(row + p->panel, start + run)};
                nn_transpose_panels(step->kernels, to + (group * height + row) * p->outputs, matrix, height,
                                    p->outputs, rows, (nn_range){0, p->outputs});
            }
        }
    }
}
