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

void nn_multiply_by_rounded_panels(const nn_step *step, const nn_product *product, float *words)
{
    const nn_low_kernels *kernels = step->precision.kernels;
    nn_product p = *product;

    kernels->floats_to_bf16(words, p.a, p.m * p.k, NN_BF16_PAIRS);
    p.a = words;
    p.k = p.a_stride = product->k / 2;
    for (size_t column = 0; column < product->n; column += p.n) {
        p.n = p.b_stride = nn_min(step->kernels->panel, product->n - column);
        p.b = product->b + column * product->k;
        p.c = product->c + column;
        kernels->bf16->multiply(&p);
    }
}

size_t nn_stack_rows(const nn_step *step, float *words, const float *matrix, size_t rows, size_t width)
{
    const nn_low_kernels *kernels = step->precision.kernels;
    const size_t stacked = nn_divide_up(rows, 2), pairs = rows / 2 * width;

    kernels->zip_to_bf16(words, matrix, matrix + stacked * width, pairs, NN_BF16_PAIRS);
    kernels->zip_to_bf16(words + pairs, matrix + pairs, NULL, rows % 2 * width, NN_BF16_PAIRS);
    return stacked;
}
