#include "tests/worker/faults.h"

#include <errno.h>
#include <jansson.h>

void *real_malloc(size_t size) __asm__("__real_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *real_realloc(void *block, size_t size) __asm__("__real_realloc");
int real_memalign(void **out, size_t alignment, size_t size) __asm__("__real_posix_memalign");
void real_free(void *block) __asm__("__real_free");

void *faulty_malloc(size_t size) __asm__("__wrap_malloc");
void *faulty_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *faulty_realloc(void *block, size_t size) __asm__("__wrap_realloc");
void *faulty_reallocarray(void *block, size_t count, size_t size) __asm__("__wrap_reallocarray");
int faulty_memalign(void **out, size_t alignment, size_t size) __asm__("__wrap_posix_memalign");
void counted_free(void *block) __asm__("__wrap_free");

static long countdown = -1, live;

static bool is_due(void)
{
    return countdown >= 0 && countdown-- == 0;
}

static void *counted(void *block)
{
    live += block != NULL;
    return block;
}

void *faulty_malloc(size_t size)
{
    return is_due() ? NULL : counted(real_malloc(size));
}

void *faulty_calloc(size_t count, size_t size)
{
    return is_due() ? NULL : counted(real_calloc(count, size));
}

void *faulty_realloc(void *block, size_t size)
{
    if (!block)
        return faulty_malloc(size);
    return is_due() ? NULL : real_realloc(block, size);
}

void *faulty_reallocarray(void *block, size_t count, size_t size)
{
    size_t bytes;

    return __builtin_mul_overflow(count, size, &bytes) ? NULL : faulty_realloc(block, bytes);
}

int faulty_memalign(void **out, size_t alignment, size_t size)
{
    int result = is_due() ? ENOMEM : real_memalign(out, alignment, size);

    live += result == 0;
    return result;
}

void counted_free(void *block)
{
    live -= block != NULL;
    real_free(block);
}

void faults_start(void)
{
    json_set_alloc_funcs(faulty_malloc, counted_free);
}

void faults_arm(long spared)
{
    countdown = spared;
}

bool faults_disarm(void)
{
    bool came = countdown < 0;

    countdown = -1;
    return came;
}

long faults_live_blocks(void)
{
    return live;
}
