#include "engine/plan/precision.h"

#include "engine/ops/low/requantize.h"

enum {
    LARGEST_PRODUCT = 255 * 127,
    MOST_TERMS = INT32_MAX / LARGEST_PRODUCT, /* in a sum that cannot overflow */
    WIDEST_WORD = 4,                          /* a group's channels must start a word on every back end */
    LEAST_WINOGRAD_INPUTS = 16,               /* or the transforms cost more than they save */
    MOST_WINOGRAD_TERMS = MOST_TERMS / 4,     /* its sums are four times as large */
};

static bool has_span(const nn_plan_goal *goal, const nn_step *step)
{
    return step->graph_node != NN_NONE && nn_span_is_known(goal->spans[step->graph_node]);
}

static const nn_op *product_form(const nn_step *step)
{
    const nn_op *op = step->node.op;

    if (op == &nn_op_dense)
        return &nn_op_low_dense;
    if (step->node.binary || (op != &nn_op_conv && op != &nn_op_winograd))
        return NULL;
    return step->node.groups == 1 || step->weight->packing.inputs % WIDEST_WORD == 0 ? &nn_op_low_conv : NULL;
}

/* NULL if it has none. */
static const nn_op *int8_form(const nn_step *step)
{
    const nn_node *node = &step->node;

    if (node->op == &nn_op_maxpool)
        return &nn_op_int8_maxpool;
    if (node->op == &nn_op_avgpool)
        return node->window.size[0] * node->window.size[1] <= INT32_MAX / 255 ? &nn_op_int8_avgpool : NULL;
    if (node->binary || !nn_requantizes(node->tail.activation))
        return NULL;
    if (node->op == &nn_op_pointwise)
        return &nn_op_int8_pointwise;
    if (node->op == &nn_op_depthwise)
        return step->weight->packing.taps <= MOST_TERMS ? &nn_op_int8_depthwise : NULL;
    const nn_op *product = product_form(step);
    return product && step->weight->packing.taps * step->weight->packing.inputs <= MOST_TERMS ? product
                                                                                              : NULL;
}

static bool is_int8(const nn_step *step)
{
    return step->precision.dtype == NN_INT8;
}

static void choose_outputs(nn_plan *plan, const nn_plan_goal *goal)
{
    for (size_t i = 0; i < plan->step_count; i++) {
        nn_step *step = &plan->steps[i];
        step->precision.writes_bytes =
            is_int8(step) && (step->node.op == &nn_op_maxpool || has_span(goal, step));
        for (int input = 0; input < 2 && step->node.inputs[input] != NN_NONE && !is_int8(step); input++)
            plan->steps[step->node.inputs[input]].precision.writes_bytes = false;
    }
}

/* Steps without weights gain nothing by quantising, so they are int8 only between bytes. Returns whether any
 * went back to f32. */
static bool release_strays(nn_plan *plan)
{
    bool changed = false;

    for (size_t i = 1; i < plan->step_count; i++) {
        nn_step *step = &plan->steps[i];
        if (!is_int8(step) || step->weight)
            continue;
        if (!plan->steps[step->node.inputs[0]].precision.writes_bytes ||
            (step->node.op == &nn_op_maxpool && !step->precision.writes_bytes)) {
            step->precision = (nn_precision){0};
            changed = true;
        }
    }
    return changed;
}

static bool suits_int8_winograd(const nn_step *step)
{
    const nn_node *node = &step->node;
    const int side = node->window.size[0];

    for (int axis = 0; axis < 2; axis++)
        if (node->window.size[axis] != side || node->window.stride[axis] != 1 ||
            node->window.dilation[axis] != 1)
            return false;
    return step->precision.kernels->int8->form == NN_SHORT_PAIRS && node->groups == 1 && node->out.h > 1 &&
           node->out.w > 1 && node->in.c >= LEAST_WINOGRAD_INPUTS && (side == 3 || side == 5) &&
           node->in.c <= MOST_WINOGRAD_TERMS / (side * side);
}

static void settle_int8_step(const nn_plan *plan, nn_step *step, const nn_plan_goal *goal)
{
    nn_precision *p = &step->precision;

    for (int i = 0; i < 2 && step->node.inputs[i] != NN_NONE; i++) {
        const nn_step *source = &plan->steps[step->node.inputs[i]];
        p->reads_bytes[i] = source->precision.writes_bytes;
        if (p->reads_bytes[i])
            p->in[i] = source->precision.out;
        else if (i == 0)
            p->in[i] = nn_span_quantization(goal->spans[source->graph_node]);
    }
    if (p->writes_bytes)
        p->out =
            step->node.op == &nn_op_maxpool ? p->in[0] : nn_span_quantization(goal->spans[step->graph_node]);
    if (step->node.op == &nn_op_pointwise)
        step->node.window = (nn_window){.size = {1, 1}, .stride = {1, 1}};
    p->kernels = nn_runtime_low_kernels(goal->runtime);
    step->node.op = int8_form(step);
    if (step->node.op == &nn_op_low_conv && suits_int8_winograd(step))
        step->node.op = &nn_op_int8_winograd;
}

static void choose_int8(nn_plan *plan, const nn_plan_goal *goal)
{
    for (size_t i = 1; i < plan->step_count; i++) {
        nn_step *step = &plan->steps[i];
        if (int8_form(step) && (!step->weight || has_span(goal, &plan->steps[step->node.inputs[0]])))
            step->precision.dtype = NN_INT8;
    }
    do
        choose_outputs(plan, goal);
    while (release_strays(plan));
    for (size_t i = 1; i < plan->step_count; i++)
        if (is_int8(&plan->steps[i]))
            settle_int8_step(plan, &plan->steps[i], goal);
}

/* Rounding Winograd's planes loses four times the precision that rounding the operands would, so it is done
 * only where it saves time. */
static bool suits_bf16_winograd(const nn_step *step, const nn_multiplier *bf16)
{
    return bf16->form == NN_BF16_PAIRS && step->kernels->panel % bf16->lanes == 0 &&
           (size_t)step->node.in.c % bf16->lanes == 0 && (size_t)step->node.out.c % bf16->lanes == 0;
}

static void choose_bf16(nn_plan *plan, const nn_plan_goal *goal)
{
    const nn_low_kernels *kernels = nn_runtime_low_kernels(goal->runtime);

    for (size_t i = 1; i < plan->step_count; i++) {
        nn_step *step = &plan->steps[i];
        const bool is_winograd = step->node.op == &nn_op_winograd;
        if (!product_form(step) || (is_winograd && !suits_bf16_winograd(step, kernels->bf16)))
            continue;
        if (!is_winograd)
            step->node.op = product_form(step);
        step->precision = (nn_precision){.dtype = NN_BF16, .kernels = kernels};
    }
}

void nn_precision_choose(nn_plan *plan, const nn_plan_goal *goal)
{
    if (goal->dtype == NN_INT8)
        choose_int8(plan, goal);
    if (goal->dtype == NN_BF16)
        choose_bf16(plan, goal);
}
