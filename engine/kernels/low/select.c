#include "engine/kernels/low/low.h"

#if defined(__x86_64__)

static bool has_vnni(void)
{
    return __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vl");
}

nn_low_kernels nn_low_kernels_for(const nn_kernels *kernels)
{
    if (kernels == &nn_kernels_portable)
        return nn_low_portable;
    if (kernels != &nn_kernels_avx512 || !has_vnni())
        return nn_low_avx2;

    nn_low_kernels low = nn_low_vnni;
    if (__builtin_cpu_supports("avx512bf16"))
        nn_low_use_avx512_bf16(&low);
    return low;
}

#elif defined(__aarch64__)
#include <sys/auxv.h>

nn_low_kernels nn_low_kernels_for(const nn_kernels *kernels)
{
    return kernels == &nn_kernels_neon && getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? nn_low_neon : nn_low_portable;
}

#else

nn_low_kernels nn_low_kernels_for(const nn_kernels *kernels)
{
    (void)kernels;
    return nn_low_portable;
}

#endif
