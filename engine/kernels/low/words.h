/* The vectors of words of a file that defines LANES first. */
#ifndef NN_KERNELS_LOW_WORDS_H
#define NN_KERNELS_LOW_WORDS_H

#include "engine/kernels/low/low.h"
#include "engine/kernels/vector.h"

typedef int32_t vi __attribute__((vector_size(LANES * sizeof(int32_t))));

#endif
