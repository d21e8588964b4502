/* A graph made ready to run for training or for inference: fused steps, and one arena for all their memory.
 * Running it allocates nothing. */
#ifndef NN_PLAN_PLAN_H
#define NN_PLAN_PLAN_H

#include "engine/plan/graph.h"

typedef struct {
    nn_runtime *runtime;
    size_t batch;
    bool train, input_gradients;
    bool clips;      /* each row's gradient: see clip.h */
    bool calibrates; /* so every node is a step of its own, on the whole batch */
    nn_dtype dtype;
    const nn_span *spans; /* under int8 */
} nn_plan_goal;

/* See stream.h. */
typedef struct {
    size_t steps, rows; /* the plan's first steps, and the most rows that go through them together */
    char *lanes;
    size_t lane_bytes;
} nn_stream;

typedef struct {
    nn_step *steps;
    size_t step_count;
    nn_stream stream;
    char *clip_lanes;
    char *arena;
    size_t bytes;
    nn_pass pass; /* its memory stays bound, and the rest is set for each run */
} nn_plan;

/* Refuses an arena of more than `memory_limit` bytes, leaving the steps and every size. */
NN_MUST_USE nn_status nn_plan_make(nn_plan *plan, const nn_graph *graph, const nn_plan_goal *goal,
                                   size_t memory_limit, nn_error *error);
void nn_plan_free(nn_plan *plan);
/* Clears all that its passes have left. */
void nn_plan_wipe(nn_plan *plan);

void nn_plan_forward(nn_plan *plan);
void nn_plan_backward(nn_plan *plan);
void nn_step_backward(const nn_step *step, nn_pass *pass);
void nn_plan_notify(const nn_plan *plan, size_t step, bool backward);

/* The two halves of making one. The passes turn nodes into steps; the other finds and binds their memory. */
NN_MUST_USE nn_status nn_plan_run_passes(nn_plan *plan, const nn_graph *graph, const nn_plan_goal *goal,
                                         nn_error *error);
NN_MUST_USE nn_status nn_plan_bind_memory(nn_plan *plan, const nn_plan_goal *goal, size_t memory_limit,
                                          nn_error *error);

#endif
