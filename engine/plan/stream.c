#include "engine/plan/stream.h"

#include <stdatomic.h>

#include "engine/core/util.h"

enum {
    GROUP_FLOATS = 64 << 10,  /* of the largest output: a few of these fit the second-level cache */
    SMALL_WEIGHTS = 64 << 10, /* cheap to read again for each group */
    LEAST_PIXELS = 256,       /* in a group, over which larger weights must be spread */
    GROUPS_PER_THREAD = 4,    /* so that the last one leaves little to wait for */
    ROW_CYCLES = 4096,        /* a step's cost for one row, roughly and at the least */
};

typedef struct {
    const nn_plan *plan;
    nn_runtime *runtime; /* that each step runs on */
    size_t rows;         /* in a group */
    atomic_size_t next_row;
} job;

static bool can_stream(const nn_step *step, size_t rows)
{
    const nn_node *node = &step->node;

    if (node->op == &nn_op_dense || node->op == &nn_op_low_dense || node->op == &nn_op_output ||
        node->op == &nn_op_loss)
        return false;
    return !step->weight || step->weight->info.count <= SMALL_WEIGHTS ||
           rows * nn_pixels(node->out) >= LEAST_PIXELS;
}

void nn_stream_choose(nn_plan *plan, const nn_plan_goal *goal)
{
    size_t largest = 1, steps = 0;

    for (size_t i = 0; i < plan->step_count; i++)
        largest = nn_max(largest, nn_shape_size(plan->steps[i].node.out));
    const size_t rows = nn_max(1, GROUP_FLOATS / largest);
    while (steps < plan->step_count && can_stream(&plan->steps[steps], rows))
        steps++;
    if (goal->train || goal->calibrates || steps < 2 ||
        goal->batch <= rows * (size_t)nn_runtime_threads(goal->runtime))
        return;
    plan->stream = (nn_stream){.steps = steps, .rows = rows};
    for (size_t i = 0; i < steps; i++)
        plan->steps[i].batch = rows;
}

/* Steps are bound to the first lane. An output that outlives the stream holds the whole batch instead. */
static void *place_of(const nn_stream *stream, const void *buffer, int lane, size_t first_byte)
{
    if (!buffer)
        return NULL;
    const bool in_lane = (uintptr_t)buffer - (uintptr_t)stream->lanes < stream->lane_bytes;
    return (char *)buffer + (in_lane ? (size_t)lane * stream->lane_bytes : first_byte);
}

static nn_step step_for(const nn_plan *plan, size_t index, int lane, size_t first_row)
{
    const nn_stream *stream = &plan->stream;
    nn_step step = plan->steps[index];
    const size_t first = first_row * nn_output_bytes(&step);

    for (int i = 0; i < 2 && step.node.inputs[i] != NN_NONE; i++)
        step.x[i] =
            place_of(stream, step.x[i], lane, first_row * nn_output_bytes(&plan->steps[step.node.inputs[i]]));
    step.raw = place_of(stream, step.raw, lane, first);
    step.y = place_of(stream, step.y, lane, first);
    step.saved = place_of(stream, step.saved, lane, 0);
    return step;
}

static void run_group(const job *j, int lane, size_t first_row)
{
    const nn_plan *plan = j->plan;
    nn_pass pass = plan->pass;
    const size_t row_bytes =
        nn_shape_size(plan->steps[0].node.out) * (pass.batch.input_is_bytes ? 1 : sizeof(float));

    pass.runtime = j->runtime;
    pass.scratch += (size_t)lane * pass.scratch_stride;
    pass.batch.rows = nn_min(j->rows, pass.batch.rows - first_row);
    pass.batch.input = (const char *)pass.batch.input + first_row * row_bytes;
    for (size_t i = 0; i < plan->stream.steps; i++) {
        const nn_step step = step_for(plan, i, lane, first_row);
        step.node.op->forward(&step, &pass);
        if (lane == 0)
            nn_plan_notify(plan, i, false);
    }
}

static void run_lane(void *context, int lane, int lanes)
{
    job *j = context;

    (void)lanes;
    for (size_t row; (row = atomic_fetch_add(&j->next_row, j->rows)) < j->plan->pass.batch.rows;)
        run_group(j, lane, row);
}

void nn_stream_run(const nn_plan *plan)
{
    nn_runtime *runtime = plan->pass.runtime;
    const size_t rows = plan->pass.batch.rows, threads = (size_t)nn_runtime_threads(runtime);
    job j = {plan, runtime, plan->stream.rows, 0};

    /* Too few rows would leave threads idle, so they share each step instead. */
    if (threads == 1 || (rows < GROUPS_PER_THREAD * threads && rows % threads != 0)) {
        run_lane(&j, 0, 1);
        return;
    }
    j.runtime = nn_runtime_alone(runtime);
    j.rows = nn_min(j.rows, nn_divide_up(rows, GROUPS_PER_THREAD * threads));
    nn_parallel(runtime, nn_parts(runtime, rows, plan->stream.steps * ROW_CYCLES), run_lane, &j);
}
