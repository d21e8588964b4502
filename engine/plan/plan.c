#include "engine/plan/plan.h"

#include <stdlib.h>
#include <string.h>

#include "engine/ops/binary.h"
#include "engine/ops/tail.h"
#include "engine/plan/stream.h"

nn_status nn_plan_make(nn_plan *plan, const nn_graph *graph, const nn_plan_goal *goal, size_t memory_limit,
                       nn_error *error)
{
    *plan = (nn_plan){.pass.runtime = goal->runtime};

    nn_status status = nn_plan_run_passes(plan, graph, goal, error);
    if (status != NN_OK)
        return status;
    nn_stream_choose(plan, goal);
    return nn_plan_bind_memory(plan, goal, memory_limit, error);
}

void nn_plan_free(nn_plan *plan)
{
    free(plan->steps);
    free(plan->arena);
    *plan = (nn_plan){0};
}

void nn_plan_wipe(nn_plan *plan)
{
    if (plan->arena)
        explicit_bzero(plan->arena, plan->bytes);
    for (size_t i = 0; i < plan->step_count; i++)
        plan->steps[i].cached_version = 0;
    plan->pass.batch = (nn_batch){0};
    plan->pass.loss = 0;
    plan->pass.dropout_key = 0;
}

void nn_plan_notify(const nn_plan *plan, size_t step, bool backward)
{
    if (plan->pass.observer.notify)
        plan->pass.observer.notify(plan->pass.observer.context, step, backward);
}

static void prepare(nn_step *step, const nn_pass *pass)
{
    if (step->node.op->has_tail)
        nn_tail_forward_begin(step, pass);
    if (step->node.binary && step->cached_version != pass->weights_version)
        nn_binarize_weights(step, pass);
    if (step->node.op->prepare)
        step->node.op->prepare(step, pass);
    step->cached_version = pass->weights_version;
}

void nn_plan_forward(nn_plan *plan)
{
    for (size_t i = 0; i < plan->stream.steps; i++)
        prepare(&plan->steps[i], &plan->pass);
    if (plan->stream.steps > 0)
        nn_stream_run(plan);
    for (size_t i = plan->stream.steps; i < plan->step_count; i++) {
        nn_step *step = &plan->steps[i];
        const nn_op *op = step->node.op;

        prepare(step, &plan->pass);
        op->forward(step, &plan->pass);
        if (op->has_tail)
            nn_tail_forward_end(step, &plan->pass);
        nn_plan_notify(plan, i, false);
    }
}

void nn_step_backward(const nn_step *step, nn_pass *pass)
{
    const nn_op *op = step->node.op;

    if (step->source)
        nn_tail_await_reader(step->source, pass);
    if (op->has_tail)
        nn_tail_backward_begin(step, pass);
    op->backward(step, pass);
    if (op->has_tail)
        nn_tail_backward_end(step, pass);
}

void nn_plan_backward(nn_plan *plan)
{
    for (size_t i = plan->step_count; i-- > 0;) {
        if (plan->steps[i].runs_backward) {
            nn_step_backward(&plan->steps[i], &plan->pass);
            nn_plan_notify(plan, i, true);
        }
    }
}
