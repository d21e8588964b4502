/* A model's plans, for people to read. */
#include <stdlib.h>
#include <string.h>

#include "engine/core/model.h"

static nn_node_info describe_step(const nn_step *step)
{
    const nn_node *node = &step->node;
    nn_node_info info = {.op = node->op->name,
                         .inputs = {node->inputs[0], node->inputs[1]},
                         .shape = node->out,
                         .dtype = step->precision.dtype,
                         .bytes = step->bytes,
                         .backward = step->runs_backward};
    const char **fused = info.fused;

    memcpy(info.layer, node->layer, sizeof info.layer);
    if (step->weight && nn_is_weight(step->weight))
        info.flops = 2 * (double)step->weight->info.count * (double)nn_pixels(node->out);
    if (step->bias || step->norm)
        *fused++ = step->bias ? "bias" : "batchnorm";
    if (node->tail.add)
        *fused++ = "add";
    if (node->tail.activation != NN_LINEAR)
        *fused = nn_activation_names[node->tail.activation];
    return info;
}

nn_status nn_model_describe_plan(const nn_model *model, bool train, nn_plan_info *out, nn_error *error)
{
    const nn_plan_goal goal = nn_model_goal(model, train);
    const int extra_arrays = train ? nn_model_training_arrays(model) : 0;
    nn_plan plan;

    /* With no memory allowed, planning stops just before it takes the arena. */
    *out = (nn_plan_info){0};
    if (nn_plan_make(&plan, &model->graph, &goal, 0, error) == NN_TOO_LARGE)
        out->nodes = calloc(plan.step_count, sizeof *out->nodes);
    for (; out->nodes && out->count < plan.step_count; out->count++)
        out->nodes[out->count] = describe_step(&plan.steps[out->count]);
    out->arena_bytes = plan.bytes;
    out->tensor_bytes = nn_params_bytes(&model->graph.params, extra_arrays);
    nn_plan_free(&plan);
    return out->nodes ? NN_OK : nn_fail_memory(error);
}

void nn_model_observe(nn_model *model, nn_observer observer)
{
    model->observer = observer;
}
