/* From a graph's nodes to a plan's steps: drop what inference skips, fuse tails, choose kernels and types,
 * find the gradients that anything needs, and defer batchnorms to their readers. */
#include <stdlib.h>

#include "engine/ops/low/requantize.h"
#include "engine/ops/tail.h"
#include "engine/plan/precision.h"

/* What the passes note of a node, and of the step with the same number. */
typedef struct {
    int node_readers, step; /* `step` holds the node's output */
    int step_readers;
    bool learns;   /* it, or something before it, wants a gradient */
    bool has_grad; /* some later step writes one to it */
} note;

typedef enum { NO_STAGE, AFFINE_STAGE, ADD_STAGE, ACTIVATION_STAGE } stage;

static stage last_stage(const nn_tail *tail)
{
    if (tail->activation != NN_LINEAR)
        return ACTIVATION_STAGE;
    if (tail->add)
        return ADD_STAGE;
    return tail->bias != NN_NONE || tail->norm != NN_NONE ? AFFINE_STAGE : NO_STAGE;
}

/* A pointwise node has one stage. */
static bool can_fuse(const nn_node *host, const nn_node *node, const nn_plan_goal *goal)
{
    if (goal->calibrates || (goal->dtype == NN_INT8 && !nn_requantizes(node->tail.activation)))
        return false;
    if (node->op != &nn_op_pointwise || !host->op->has_tail ||
        last_stage(&host->tail) >= last_stage(&node->tail))
        return false;
    if (node->tail.add)
        return node->inputs[1] < node->inputs[0];
    return !(goal->train && host->tail.add &&
             nn_activation_needs_input(node->tail.activation)); /* the sum is not kept */
}

static void fuse(nn_node *host, const nn_node *node)
{
    switch (last_stage(&node->tail)) {
    case AFFINE_STAGE:
        host->tail = node->tail;
        break;
    case ADD_STAGE:
        host->tail.add = true;
        host->inputs[1] = node->inputs[1];
        break;
    default:
        host->tail.activation = node->tail.activation;
    }
}

/* Returns the step that now holds the node's output. */
static int take_node(nn_plan *plan, note *notes, nn_node node, int graph_node, const nn_plan_goal *goal)
{
    for (int i = 0; i < 2; i++)
        if (node.inputs[i] != NN_NONE)
            node.inputs[i] = notes[node.inputs[i]].step;

    const int source = node.inputs[0];
    if (plan->step_count > 0) { /* all but the input have a source */
        const bool skipped = node.op->only_in_training && !goal->train;
        const bool fused =
            notes[source].step_readers == 1 && can_fuse(&plan->steps[source].node, &node, goal);
        if (fused) {
            fuse(&plan->steps[source].node, &node);
            plan->steps[source].graph_node = graph_node;
        }
        if (skipped || fused) {
            notes[source].step_readers--;
            return source;
        }
    }
    plan->steps[plan->step_count].node = node;
    plan->steps[plan->step_count].graph_node = graph_node;
    return (int)plan->step_count++;
}

/* The graph's nodes, then its output, then its loss if it has one. */
static nn_node node_at(const nn_graph *graph, size_t index)
{
    if (index < graph->node_count)
        return graph->nodes[index];
    if (index > graph->node_count)
        return nn_graph_loss_node(graph);

    return nn_node_after(graph, &nn_op_output, nn_graph_output(graph));
}

static void fuse_nodes(nn_plan *plan, note *notes, const nn_graph *graph, size_t count,
                       const nn_plan_goal *goal)
{
    for (size_t i = 0; i < count; i++) {
        const nn_node node = node_at(graph, i);
        for (int input = 0; input < 2; input++)
            if (node.inputs[input] != NN_NONE)
                notes[node.inputs[input]].node_readers++;
    }
    for (size_t i = 0; i < count; i++) {
        notes[i].step =
            take_node(plan, notes, node_at(graph, i), i < graph->node_count ? (int)i : NN_NONE, goal);
        notes[notes[i].step].step_readers += notes[i].node_readers;
    }
}

static nn_param *param_at(const nn_graph *graph, int index)
{
    return index == NN_NONE ? NULL : &graph->params.items[index];
}

static void prepare_step(nn_step *step, size_t index, const nn_graph *graph, const nn_plan_goal *goal)
{
    step->index = index;
    step->batch = goal->batch;
    step->train = goal->train;
    step->kernels = nn_runtime_kernels(goal->runtime);
    step->weight = param_at(graph, step->node.weight);
    step->bias = param_at(graph, step->node.tail.bias);
    step->norm = param_at(graph, step->node.tail.norm);
    if (step->node.op == &nn_op_conv && nn_winograd_pays(step))
        step->node.op = &nn_op_winograd;
}

static void find_gradients(nn_plan *plan, note *notes, bool input_gradients)
{
    notes[0].learns = input_gradients;
    for (size_t i = 1; i < plan->step_count; i++) {
        const nn_step *step = &plan->steps[i];
        const int *inputs = step->node.inputs;
        notes[i].learns = nn_is_trained(step->weight) || nn_is_trained(step->bias) ||
                          nn_is_trained(step->norm) || notes[inputs[0]].learns ||
                          (inputs[1] != NN_NONE && notes[inputs[1]].learns);
    }

    notes[plan->step_count - 1].has_grad = true;
    for (size_t i = plan->step_count; i-- > 0;) {
        nn_step *step = &plan->steps[i];
        step->runs_backward = notes[i].learns && notes[i].has_grad;
        for (int input = 1; step->runs_backward && input >= 0;
             input--) { /* a tail's sum goes before its op */
            const int source = step->node.inputs[input];
            if (source == NN_NONE || !notes[source].learns)
                continue;
            step->wants_dx[input] = true;
            step->adds_to_dx[input] = notes[source].has_grad;
            notes[source].has_grad = true;
        }
    }
}

static void defer_batchnorms(nn_plan *plan, const note *notes)
{
    for (size_t i = 1; i < plan->step_count; i++) {
        nn_step *reader = &plan->steps[i], *source = reader - 1;
        if (reader->node.op->finishes_source && reader->node.inputs[0] == (int)source->index &&
            notes[source->index].step_readers == 1 && nn_tail_can_defer(source)) {
            source->is_deferred = true;
            reader->source = source;
        }
    }
}

nn_status nn_plan_run_passes(nn_plan *plan, const nn_graph *graph, const nn_plan_goal *goal, nn_error *error)
{
    const size_t count = graph->node_count + 1 + nn_graph_has_loss(graph);
    note *notes = calloc(count, sizeof *notes);

    plan->step_count = 0;
    plan->steps = calloc(count, sizeof *plan->steps);
    if (!notes || !plan->steps) {
        free(notes);
        return nn_fail_memory(error);
    }
    fuse_nodes(plan, notes, graph, count, goal);
    for (size_t i = 0; i < plan->step_count; i++)
        prepare_step(&plan->steps[i], i, graph, goal);
    nn_precision_choose(plan, goal);
    if (goal->train)
        find_gradients(plan, notes, goal->input_gradients);
    defer_batchnorms(plan, notes);
    free(notes);
    return NN_OK;
}
