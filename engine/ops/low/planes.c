#include "engine/ops/low/planes.h"

#include <string.h>

enum { WIDEST_PANEL = 64 };

void nn_round_panels(const nn_step *step, float *panels, size_t height, size_t width)
{
    float first_row[WIDEST_PANEL]; /* whose words overwrite it */

    for (size_t column = 0; column < width; column += step->kernels->panel) {
        const size_t count = nn_min(step->kernels->panel, width - column);
        float *panel = panels + column * height;
        memcpy(first_row, panel, count * sizeof *panel);
        for (size_t row = 0; row < height; row += 2)
            step->precision.kernels->zip_to_bf16(panel + row / 2 * count,
                                                 row ? panel + row * count : first_row,
                                                 panel + (row + 1) * count, count, NN_BF16_PAIRS);
    }
}

void nn_multiply_by_rounded_panels(const nn_step *step, nn_product *p)
{
    const size_t width = p->n;

    p->k = p->a_stride /= 2;
    for (size_t left = width; left > 0; left -= p->n, p->b += 2 * p->k * p->n, p->c += p->n) {
        p->n = p->b_stride = nn_min(step->kernels->panel, left);
        step->precision.kernels->bf16->multiply(p);
    }
}
