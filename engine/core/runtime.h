/* The thread pool. Work is cut into a fixed number of parts, so results never depend on which thread ran one.
 */
#ifndef NN_CORE_RUNTIME_H
#define NN_CORE_RUNTIME_H

#include "engine/kernels/low/low.h"

const nn_kernels *nn_runtime_kernels(const nn_runtime *runtime);
const nn_low_kernels *nn_runtime_low_kernels(const nn_runtime *runtime);
int nn_runtime_threads(const nn_runtime *runtime);
/* The same kernels with one thread, for work within a part. Any number of parts may use it at once. */
nn_runtime *nn_runtime_alone(nn_runtime *runtime);

/* How many parts to cut `units` of work into, each about `cycles` long: fewer than the threads if it is
 * small. */
int nn_parts(const nn_runtime *runtime, size_t units, size_t cycles);

typedef void nn_task(void *context, int part, int parts);
/* Runs each part once, with denormals flushed to zero, and returns when all are done. */
void nn_parallel(nn_runtime *runtime, int parts, nn_task *task, void *context);

typedef struct {
    size_t first, end;
} nn_range;

/* One part's even share of `count` things. */
static inline nn_range nn_share(size_t count, int part, int parts)
{
    return (nn_range){count * (size_t)part / (size_t)parts, count * (size_t)(part + 1) / (size_t)parts};
}

#endif
