#include "engine/kernels/kernels.h"

const nn_kernels *nn_kernels_available(size_t index)
{
    const nn_kernels *tables[3];
    size_t count = 0;

#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
        tables[count++] = &nn_kernels_avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        tables[count++] = &nn_kernels_avx2;
#elif defined(__aarch64__)
    tables[count++] = &nn_kernels_neon;
#endif
    tables[count++] = &nn_kernels_portable;
    return index < count ? tables[index] : NULL;
}

const char *nn_backend_name(size_t index)
{
    const nn_kernels *kernels = nn_kernels_available(index);
    return kernels ? kernels->name : NULL;
}
