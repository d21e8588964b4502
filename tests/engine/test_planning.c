/* The thread pool and the arena, which every pass stands on. */
#include <string.h>
#include <unistd.h>

#include "engine/core/runtime.h"
#include "engine/plan/arena.h"
#include "tests/support/check.h"

enum { THREADS = 5 };

static void count_run(void *context, int part, int parts)
{
    ((int *)context)[part] += parts;
}

static void each_part_runs_once_awake_or_asleep(void **state)
{
    test_rng rng = {1};
    nn_runtime *runtime;
    nn_error error;

    (void)state;
    assert_int_equal(nn_runtime_new(&runtime, THREADS, NULL, &error), NN_OK);
    for (int round = 0; round < 3000; round++) {
        const int parts = rng_int(&rng, 1, THREADS);
        int runs[THREADS] = {0};
        if (round % 100 == 0)
            usleep(2000); /* long enough for the threads to fall asleep */
        nn_parallel(runtime, parts, count_run, runs);
        for (int part = 0; part < THREADS; part++)
            assert_int_equal(runs[part], part < parts ? parts : 0);
    }
    nn_runtime_free(runtime);
}

static bool meet(const nn_buffer *a, const nn_buffer *b)
{
    return a->first <= b->last && b->first <= a->last && a->offset < b->offset + nn_padded(b->bytes) &&
           b->offset < a->offset + nn_padded(a->bytes);
}

static void live_buffers_never_overlap(void **state)
{
    enum { COUNT = 60 };
    test_rng rng = {2};

    (void)state;
    for (int round = 0; round < 200; round++) {
        nn_buffer buffers[COUNT];
        nn_error error;
        size_t total = 0;
        for (size_t i = 0; i < COUNT; i++) {
            buffers[i] =
                (nn_buffer){.bytes = (size_t)rng_int(&rng, 1, 5000), .first = (size_t)rng_int(&rng, 0, 30)};
            buffers[i].last = buffers[i].first + (size_t)rng_int(&rng, 0, 8);
        }
        assert_int_equal(nn_arena_pack(buffers, COUNT, &total, &error), NN_OK);
        for (size_t i = 0; i < COUNT; i++) {
            assert_true(buffers[i].offset % NN_ALIGNMENT == 0 &&
                        buffers[i].offset + buffers[i].bytes <= total);
            for (size_t j = 0; j < i; j++)
                assert_false(meet(&buffers[i], &buffers[j]));
        }
    }
}

static void a_chain_needs_only_two_buffers(void **state)
{
    nn_buffer buffers[10];
    nn_error error;
    size_t total = 0;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffers[i] = (nn_buffer){.bytes = 1000, .first = i, .last = i + 1};
    assert_int_equal(nn_arena_pack(buffers, COUNT_OF(buffers), &total, &error), NN_OK);
    assert_int_equal(total, 2 * nn_padded(1000));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_part_runs_once_awake_or_asleep),
                                       cmocka_unit_test(live_buffers_never_overlap),
                                       cmocka_unit_test(a_chain_needs_only_two_buffers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
