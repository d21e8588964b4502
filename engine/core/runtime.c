#include "engine/core/runtime.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "engine/core/util.h"

enum {
    SPIN_NANOSECONDS = 1000000, /* bridges the gap to a busy caller's next step, as waking a core is slow */
    SPINS_PER_YIELD = 64,
    PART_CYCLES = 12000, /* less work than this is not worth handing over */
    STACK_BYTES = 256 << 10,
};

/* Thread i looks only at seat i, so that it meets the data it left in its cache. */
typedef struct {
    _Alignas(NN_ALIGNMENT) atomic_bool offered;
    nn_runtime *runtime;
    pthread_t thread;
    int shunned_cpu;
} seat;

struct nn_runtime {
    const nn_kernels *kernels;
    nn_low_kernels low_kernels;
    int threads, started;
    nn_runtime *alone; /* NULL if it has one thread itself */
    nn_task *task;     /* NULL tells a thread to end */
    void *context;
    int parts;
    _Alignas(NN_ALIGNMENT) atomic_bool done;
    atomic_int unfinished, sleepers, caller_cpu;
    cpu_set_t cpus; /* that the process had at the start */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    seat seats[];
};

/* Denormals are a hundred times slower on some CPUs, and decaying momentum ends in them. */
#if defined(__x86_64__)
#include <xmmintrin.h>
#define FLUSH_DENORMALS 0x8040U
#define float_mode() _mm_getcsr()
#define set_float_mode(mode) _mm_setcsr(mode)
#define relax() _mm_pause()
#elif defined(__aarch64__)
#define FLUSH_DENORMALS (1U << 24)
#define set_float_mode(mode) __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)(mode)) : "memory")
#define relax() __asm__ volatile("yield")
static unsigned float_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return (unsigned)mode;
}
#else
#define FLUSH_DENORMALS 0U
#define float_mode() 0U
#define set_float_mode(mode) (void)(mode)
#define relax() (void)0
#endif

static int64_t nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Yields as it spins, since another session may be waiting for this core. */
static bool spin_for(atomic_bool *flag)
{
    const int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;

    do {
        for (int i = 0; i < SPINS_PER_YIELD; i++) {
            if (atomic_load(flag))
                return true;
            relax();
        }
        sched_yield();
    } while (nanoseconds() < deadline);
    return false;
}

/* Under a hypervisor, Linux often wakes a thread on its waker's core while another idles, and leaves the two
 * there for a whole step. So each thread keeps off the caller's core. */
static void shun_caller(seat *s)
{
    const int cpu = atomic_load(&s->runtime->caller_cpu);

    if (cpu != s->shunned_cpu && cpu >= 0 && CPU_COUNT(&s->runtime->cpus) > 1) {
        cpu_set_t others = s->runtime->cpus;
        CPU_CLR(cpu, &others);
        sched_setaffinity(0, sizeof others, &others); /* only a hint */
    }
    s->shunned_cpu = cpu;
}

static void wait_for(nn_runtime *runtime, atomic_bool *flag)
{
    while (!spin_for(flag)) {
        pthread_mutex_lock(&runtime->lock);
        atomic_fetch_add(&runtime->sleepers, 1);
        if (!atomic_load(flag))
            pthread_cond_wait(&runtime->changed, &runtime->lock);
        atomic_fetch_sub(&runtime->sleepers, 1);
        pthread_mutex_unlock(&runtime->lock);
    }
}

static void wake_sleepers(nn_runtime *runtime)
{
    if (atomic_load(&runtime->sleepers) > 0) {
        pthread_mutex_lock(&runtime->lock); /* waits out a thread that has looked, but does not sleep yet */
        pthread_mutex_unlock(&runtime->lock);
        pthread_cond_broadcast(&runtime->changed);
    }
}

static bool claim(seat *s)
{
    return atomic_load(&s->offered) && atomic_exchange(&s->offered, false);
}

/* Returns whether it was the last to finish. */
static bool run_part(nn_runtime *runtime, int part)
{
    runtime->task(runtime->context, part, runtime->parts);
    return atomic_fetch_sub(&runtime->unfinished, 1) == 1;
}

static void *serve(void *argument)
{
    seat *s = argument;
    nn_runtime *runtime = s->runtime;

    set_float_mode(float_mode() | FLUSH_DENORMALS);
    for (;;) {
        wait_for(runtime, &s->offered);
        shun_caller(s);
        if (!claim(s))
            continue;
        if (!runtime->task)
            return NULL;
        if (run_part(runtime, (int)(s - runtime->seats))) {
            atomic_store(&runtime->done, true);
            wake_sleepers(runtime);
        }
    }
}

static void offer(nn_runtime *runtime, int parts)
{
    for (int part = 1; part < parts; part++)
        atomic_store(&runtime->seats[part].offered, true);
    wake_sleepers(runtime);
}

static void run_together(nn_runtime *runtime, int parts, nn_task *task, void *context)
{
    runtime->task = task;
    runtime->context = context;
    runtime->parts = parts;
    atomic_store(&runtime->done, false);
    atomic_store(&runtime->unfinished, parts);

    const int cpu = sched_getcpu();
    const bool has_moved = atomic_exchange(&runtime->caller_cpu, cpu) != cpu;
    offer(runtime, parts);
    if (has_moved)
        sched_yield(); /* lets a thread that is on this core leave it */

    bool finished = run_part(runtime, 0);
    for (int part = parts - 1; part > 0; part--) /* takes over from any thread that has not got a core yet */
        if (claim(&runtime->seats[part]))
            finished = run_part(runtime, part);
    if (!finished)
        wait_for(runtime, &runtime->done);
}

void nn_parallel(nn_runtime *runtime, int parts, nn_task *task, void *context)
{
    const unsigned mode = float_mode();

    set_float_mode(mode | FLUSH_DENORMALS);
    if (parts == 1)
        task(context, 0, 1);
    else
        run_together(runtime, parts, task, context);
    set_float_mode(mode);
}

int nn_parts(const nn_runtime *runtime, size_t units, size_t cycles)
{
    const size_t worthwhile = nn_min(units, nn_times(units, cycles) / PART_CYCLES);
    return (int)nn_max(1, nn_min(worthwhile, (size_t)runtime->threads));
}

static const nn_kernels *find_kernels(const char *backend)
{
    const nn_kernels *kernels;

    for (size_t i = 0; (kernels = nn_kernels_available(i)); i++)
        if (!backend || strcmp(backend, kernels->name) == 0)
            break;
    return kernels;
}

static bool start_threads(nn_runtime *runtime)
{
    pthread_attr_t attributes;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    for (runtime->started = 1; runtime->started < runtime->threads; runtime->started++) {
        seat *s = &runtime->seats[runtime->started];
        s->runtime = runtime;
        s->shunned_cpu = -1;
        if (pthread_create(&s->thread, &attributes, serve, s) != 0)
            break;
    }
    pthread_attr_destroy(&attributes);
    return runtime->started == runtime->threads;
}

nn_status nn_runtime_new(nn_runtime **out, int threads, const char *backend, nn_error *error)
{
    const nn_kernels *kernels = find_kernels(backend);

    *out = NULL;
    if (nn_check_range(threads, 1, NN_MAX_THREADS, "threads", error))
        return NN_INVALID;
    if (!kernels)
        return nn_fail(error, NN_INVALID, "backend", "this CPU cannot run that back end; its fastest is %s",
                       nn_backend_name(0));

    const size_t bytes = sizeof(nn_runtime) + (size_t)threads * sizeof(seat);
    nn_runtime *runtime = nn_allocate(bytes);
    if (!runtime)
        return nn_fail_memory(error);
    memset(runtime, 0, bytes);
    runtime->kernels = kernels;
    runtime->low_kernels = nn_low_kernels_for(kernels);
    runtime->threads = threads;
    runtime->caller_cpu = -1;
    sched_getaffinity(0, sizeof runtime->cpus, &runtime->cpus);
    pthread_mutex_init(&runtime->lock, NULL);
    pthread_cond_init(&runtime->changed, NULL);
    if (!start_threads(runtime)) {
        nn_runtime_free(runtime);
        return nn_fail(error, NN_NO_MEMORY, "threads", "the system cannot start %d threads", threads);
    }
    const nn_status status = threads > 1 ? nn_runtime_new(&runtime->alone, 1, backend, error) : NN_OK;
    if (status == NN_OK)
        *out = runtime;
    else
        nn_runtime_free(runtime);
    return status;
}

void nn_runtime_free(nn_runtime *runtime)
{
    if (!runtime)
        return;
    runtime->task = NULL;
    offer(runtime, runtime->started);
    for (int i = 1; i < runtime->started; i++)
        pthread_join(runtime->seats[i].thread, NULL);
    pthread_cond_destroy(&runtime->changed);
    pthread_mutex_destroy(&runtime->lock);
    nn_runtime_free(runtime->alone);
    free(runtime);
}

nn_runtime *nn_runtime_alone(nn_runtime *runtime)
{
    return runtime->alone ? runtime->alone : runtime;
}

const char *nn_runtime_backend(const nn_runtime *runtime)
{
    return runtime->kernels->name;
}

const nn_kernels *nn_runtime_kernels(const nn_runtime *runtime)
{
    return runtime->kernels;
}

const nn_low_kernels *nn_runtime_low_kernels(const nn_runtime *runtime)
{
    return &runtime->low_kernels;
}

int nn_runtime_threads(const nn_runtime *runtime)
{
    return runtime->threads;
}
