#include "server/keeper/privacy/fft.h"

#include <float.h>
#include <math.h>

/* The level that joins two halves of length `half` finds its roots of unity from roots[half] on. */
void sn_fft_roots(sn_complex *roots, size_t size)
{
    sn_complex *top = roots + size / 2;

    for (size_t i = 0; i < size / 4; i++) {
        const double angle = 2 * M_PI * (double)i / (double)size, cosine = cos(angle), sine = sin(angle);

        top[i] = (sn_complex){cosine, -sine};
        top[i + size / 4] = (sn_complex){-sine, -cosine};
    }
    for (size_t i = size / 2 - 1; i > 0; i--)
        roots[i] = roots[2 * i];
}

void sn_fft_forward(sn_complex *values, const sn_complex *roots, size_t size)
{
    for (size_t half = size / 2; half > 0; half /= 2)
        for (sn_complex *low = values; low < values + size; low += 2 * half)
            for (size_t i = 0; i < half; i++) {
                const sn_complex a = low[i], b = low[half + i];

                low[i] = (sn_complex){a.re + b.re, a.im + b.im};
                low[half + i] = sn_complex_times((sn_complex){a.re - b.re, a.im - b.im}, roots[half + i]);
            }
}

void sn_fft_inverse(sn_complex *values, const sn_complex *roots, size_t size)
{
    for (size_t half = 1; half < size; half *= 2)
        for (sn_complex *low = values; low < values + size; low += 2 * half)
            for (size_t i = 0; i < half; i++) {
                const sn_complex root = {roots[half + i].re, -roots[half + i].im};
                const sn_complex a = low[i], b = sn_complex_times(low[half + i], root);

                low[i] = (sn_complex){a.re + b.re, a.im + b.im};
                low[half + i] = (sn_complex){a.re - b.re, a.im - b.im};
            }
}

/* A level's sum costs 1 rounding, its product under 3, and its root under 6. DBL_EPSILON is two. */
double sn_fft_error(size_t size)
{
    return 5 * DBL_EPSILON * log2((double)size);
}
