/* A radix-2 Fourier transform in double precision, plain enough that its rounding error has a known bound.
 * A spectrum stays in bit-reversed order, which a convolution does not mind. */
#ifndef SN_KEEPER_PRIVACY_FFT_H
#define SN_KEEPER_PRIVACY_FFT_H

#include <stddef.h>

typedef struct {
    double re, im;
} sn_complex;

static inline sn_complex sn_complex_times(sn_complex a, sn_complex b)
{
    return (sn_complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/* `size` is a power of two, and the length of each array. */
void sn_fft_roots(sn_complex *roots, size_t size);
void sn_fft_forward(sn_complex *values, const sn_complex *roots, size_t size);
/* Gives `size` times what sn_fft_forward was given. */
void sn_fft_inverse(sn_complex *values, const sn_complex *roots, size_t size);

/* Bounds one output's error as a share of the inputs' 1-norm, and the errors' 2-norm as a share of the
 * outputs'. */
double sn_fft_error(size_t size);

#endif
