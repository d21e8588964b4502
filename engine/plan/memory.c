/* Finds when each of a plan's buffers lives, packs them into the arena and points the steps at them.
 * Of n steps, step i runs forward at moment i and backward at moment 2n - 1 - i. Rows are clipped at moment
 * 2n. */
#include <stdlib.h>

#include "engine/ops/tail.h"
#include "engine/plan/arena.h"
#include "engine/plan/clip.h"

enum { Y, RAW, DY, FIGURES, SAVED, CACHE, BINARY_WEIGHTS, FORWARD, BACKWARD, PER_STEP };
enum { SCRATCH, LANES, CLIP_LANES, OUTPUT, INPUT_GRAD, PER_PLAN }; /* after the last step's */

typedef struct {
    nn_plan *plan;
    nn_buffer *buffers;
    nn_buffer *lane_buffers; /* numbered alike: those that have moved into the stream's lanes */
    size_t part_bytes;
} layout;

static nn_buffer *buffers_of(const layout *l, size_t step)
{
    return l->buffers + step * PER_STEP;
}

static size_t backward_moment(const layout *l, size_t step)
{
    return 2 * l->plan->step_count - 1 - step;
}

static void use(nn_buffer *buffer, size_t bytes, size_t moment)
{
    buffer->first = buffer->bytes ? nn_min(buffer->first, moment) : moment;
    buffer->last = nn_max(buffer->last, moment);
    buffer->bytes = bytes;
}

static void use_between(nn_buffer *buffer, size_t bytes, size_t first, size_t last)
{
    use(buffer, bytes, first);
    use(buffer, bytes, last);
}

static size_t batch_bytes(const nn_step *step)
{
    return step->batch * nn_output_bytes(step);
}

static void use_inputs(const layout *l, const nn_step *step)
{
    const nn_op *op = step->node.op;
    const size_t backward = backward_moment(l, step->index);
    const bool reads_again = op == &nn_op_pointwise ? nn_tail_keeps_raw(step)
                                                    : op->backward_reads_input && step->runs_backward &&
                                                          (!step->weight || !nn_is_weight(step->weight) ||
                                                           nn_is_trained(step->weight));

    for (int i = 0; i < 2 && step->node.inputs[i] != NN_NONE; i++) {
        const nn_step *source = &l->plan->steps[step->node.inputs[i]];
        nn_buffer *buffers = buffers_of(l, source->index);
        if (!source->is_deferred)
            use(&buffers[Y], batch_bytes(source),
                reads_again && (i == 0 || !op->has_tail) ? backward : step->index);
        if (step->wants_dx[i])
            use_between(&buffers[DY], batch_bytes(source), backward, backward_moment(l, source->index));
    }
}

static void use_own(layout *l, const nn_step *step)
{
    const nn_op *op = step->node.op;
    const nn_needs needs = op->needs ? op->needs(step) : (nn_needs){0};
    const size_t now = step->index, end = step->runs_backward ? backward_moment(l, now) : now;
    const bool reads_output = op->has_tail ? nn_tail_reads_output(step) : op->backward_reads_output;
    nn_buffer *buffers = buffers_of(l, now);

    if (op != &nn_op_output && op != &nn_op_loss && !step->is_deferred)
        use_between(&buffers[Y], batch_bytes(step), now, reads_output ? end : now);
    if (op->has_tail) {
        use_between(&buffers[FIGURES], nn_tail_figure_bytes(step), now, end);
        if (op != &nn_op_pointwise && nn_tail_keeps_raw(step))
            use_between(&buffers[RAW], batch_bytes(step), now, end);
        l->plan->pass.tail_scratch = nn_max(l->plan->pass.tail_scratch, nn_tail_part_bytes(step));
    }
    use_between(&buffers[SAVED], needs.saved, now, end);
    use_between(&buffers[CACHE], needs.cache, 0, SIZE_MAX);
    if (step->node.binary)
        use_between(&buffers[BINARY_WEIGHTS], step->weight->info.count * sizeof(float), 0, SIZE_MAX);
    use(&buffers[FORWARD], needs.forward, now);
    use(&buffers[BACKWARD], needs.backward, end);
    l->part_bytes = nn_max(l->part_bytes, needs.part);
}

static void find_lifetimes(layout *l, const nn_plan_goal *goal)
{
    nn_plan *plan = l->plan;
    nn_buffer *shared = buffers_of(l, plan->step_count);

    for (size_t i = 0; i < plan->step_count; i++) {
        const nn_step *step = &plan->steps[i];
        use_inputs(l, step);
        use_own(l, step);
        if (step->node.op == &nn_op_output)
            use_between(&shared[OUTPUT], batch_bytes(step), i, SIZE_MAX);
    }
    if (plan->steps[0].runs_backward)
        use_between(&shared[INPUT_GRAD], batch_bytes(&plan->steps[0]), backward_moment(l, 0), SIZE_MAX);
    plan->pass.scratch_stride = nn_padded(nn_plus(2 * plan->pass.tail_scratch, l->part_bytes));
    use_between(&shared[SCRATCH],
                nn_times(plan->pass.scratch_stride, (size_t)nn_runtime_threads(goal->runtime)), 0, SIZE_MAX);
}

static void keep_for_clipping(const layout *l, const nn_plan_goal *goal)
{
    const nn_plan *plan = l->plan;
    const size_t moment = 2 * plan->step_count;

    for (size_t i = 0; i < plan->step_count; i++) {
        const nn_step *step = &plan->steps[i];
        if (!nn_clip_reads(step))
            continue;
        buffers_of(l, i)[DY].last = buffers_of(l, i)[SAVED].last = moment;
        if (nn_is_trained(step->weight))
            buffers_of(l, (size_t)step->node.inputs[0])[Y].last = moment;
    }
    use(&buffers_of(l, plan->step_count)[CLIP_LANES],
        nn_times(nn_clip_lane_bytes(plan), (size_t)nn_runtime_threads(goal->runtime)), moment);
}

/* Threads pass the streamed steps each at its own pace. So a buffer of rows that ends with them is in every
 * lane, and any other lives through all of them. */
static void split_off_lane(const layout *l, size_t step, size_t batch)
{
    const nn_stream *stream = &l->plan->stream;

    for (int role = 0; role < PER_STEP; role++) {
        nn_buffer *buffer = &buffers_of(l, step)[role];
        if ((role == Y || role == SAVED) && buffer->last < stream->steps) {
            l->lane_buffers[step * PER_STEP + role] = *buffer;
            buffer->bytes = 0;
        } else {
            buffer->bytes = role == Y ? buffer->bytes / stream->rows * batch : buffer->bytes;
            buffer->first = 0;
            buffer->last = nn_max(buffer->last, stream->steps - 1);
        }
    }
}

static nn_status pack_lanes(const layout *l, const nn_plan_goal *goal, nn_error *error)
{
    nn_stream *stream = &l->plan->stream;

    for (size_t i = 0; i < stream->steps; i++)
        split_off_lane(l, i, goal->batch);
    const nn_status status =
        nn_arena_pack(l->lane_buffers, stream->steps * PER_STEP, &stream->lane_bytes, error);
    use_between(&buffers_of(l, l->plan->step_count)[LANES],
                nn_times(stream->lane_bytes, (size_t)nn_runtime_threads(goal->runtime)), 0,
                stream->steps - 1);
    return status;
}

static void *address(const layout *l, size_t step, int role)
{
    const nn_buffer *buffer = &buffers_of(l, step)[role], *in_lane = &l->lane_buffers[step * PER_STEP + role];

    if (in_lane->bytes)
        return l->plan->stream.lanes + in_lane->offset;
    return buffer->bytes ? l->plan->arena + buffer->offset : NULL;
}

static void bind_step(const layout *l, nn_step *step)
{
    for (int i = 0; i < 2 && step->node.inputs[i] != NN_NONE; i++) {
        step->x[i] = address(l, (size_t)step->node.inputs[i], Y);
        step->dx[i] = address(l, (size_t)step->node.inputs[i], DY);
    }
    step->y = address(l, step->index, Y);
    step->raw = step->node.op == &nn_op_pointwise ? address(l, (size_t)step->node.inputs[0], Y)
                                                  : address(l, step->index, RAW);
    if (!step->raw)
        step->raw = step->y;
    step->dy = address(l, step->index, DY);
    step->tail_figures = address(l, step->index, FIGURES);
    step->saved = address(l, step->index, SAVED);
    step->cache = address(l, step->index, CACHE);
    step->binary_weights = address(l, step->index, BINARY_WEIGHTS);
    step->forward_scratch = address(l, step->index, FORWARD);
    step->backward_scratch = address(l, step->index, BACKWARD);
}

static nn_status make_arena(const layout *l, size_t memory_limit, nn_error *error)
{
    nn_plan *plan = l->plan;

    if (plan->bytes > memory_limit)
        return nn_fail(error, NN_TOO_LARGE, "batch", "the batch needs too much memory");
    if (!(plan->arena = nn_allocate(plan->bytes)))
        return nn_fail_memory(error);
    plan->stream.lanes = address(l, plan->step_count, LANES);
    plan->clip_lanes = address(l, plan->step_count, CLIP_LANES);
    for (size_t i = 0; i < plan->step_count; i++)
        bind_step(l, &plan->steps[i]);
    plan->pass.scratch = address(l, plan->step_count, SCRATCH);
    plan->pass.output = address(l, plan->step_count, OUTPUT);
    plan->pass.input_grad = address(l, plan->step_count, INPUT_GRAD);
    return NN_OK;
}

nn_status nn_plan_bind_memory(nn_plan *plan, const nn_plan_goal *goal, size_t memory_limit, nn_error *error)
{
    const size_t count = plan->step_count * PER_STEP + PER_PLAN;
    layout l = {.plan = plan, .buffers = calloc(2 * count, sizeof(nn_buffer))};

    if (!l.buffers)
        return nn_fail_memory(error);
    l.lane_buffers = l.buffers + count;
    find_lifetimes(&l, goal);
    if (goal->clips)
        keep_for_clipping(&l, goal);
    nn_status status = plan->stream.steps > 0 ? pack_lanes(&l, goal, error) : NN_OK;
    for (size_t i = 0; i < plan->step_count * PER_STEP; i++)
        plan->steps[i / PER_STEP].bytes +=
            l.buffers[i].bytes + l.lane_buffers[i].bytes * (size_t)nn_runtime_threads(goal->runtime);
    if (status == NN_OK)
        status = nn_arena_pack(l.buffers, count, &plan->bytes, error);
    if (status == NN_OK)
        status = make_arena(&l, memory_limit, error);
    free(l.buffers);
    return status;
}
