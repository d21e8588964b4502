#include "engine/train/optimizer.h"

#include <math.h>
#include <string.h>

#include "engine/core/runtime.h"

#define SAFE_MAGNITUDE 1e27 /* even a sum of billions of these is a finite float */

enum { GRAIN = NN_ALIGNMENT / sizeof(float), REHEARSAL_FLOATS = 1024, CYCLES_PER_GRAIN = 8 };

typedef struct job job;
/* Does the floats in `slice` of one tensor, and returns what they add to the job's total. */
typedef double slice_task(const job *j, const nn_param *param, nn_range slice);

struct job {
    nn_runtime *runtime;
    const nn_kernels *kernels;
    const nn_params *params;
    bool adam;
    float pull; /* of the anchors, on the summed gradients */
    nn_descent for_weights, for_vectors;
    slice_task *task;
    double totals[NN_MAX_THREADS];
};

nn_status nn_optimizer_check(const nn_optimizer *optimizer, nn_error *error)
{
    const double below_one = 1 - 1e-9;

    if ((unsigned)optimizer->type >= NN_OPTIMIZER_COUNT)
        return nn_fail(error, NN_INVALID, "type", "no such optimizer");
    if (nn_check_range(optimizer->lr, 0, 3e38, "lr", error) ||
        nn_check_range(optimizer->momentum, 0, 1, "momentum", error) ||
        nn_check_range(optimizer->decay, 0, 3e38, "decay", error) ||
        nn_check_range(optimizer->beta1, 0, below_one, "beta1", error) ||
        nn_check_range(optimizer->beta2, 0, below_one, "beta2", error) ||
        nn_check_range(optimizer->eps, 1e-30, 1e6, "eps", error) ||
        nn_check_range(optimizer->clip_norm, 0, 3e38, "clip_norm", error))
        return NN_INVALID;
    return NN_OK;
}

/* Each part takes the same slice of every tensor as it did in the products, so it finds them in its cache. */
static void run_part(void *context, int part, int parts)
{
    job *j = context;
    double total = 0;

    for (size_t i = 0; i < j->params->count; i++) {
        const nn_param *param = &j->params->items[i];
        const nn_range grains = nn_share(nn_divide_up(param->info.count, GRAIN), part, parts);
        if (param->info.trainable && grains.first < grains.end)
            total += j->task(j, param,
                             (nn_range){grains.first * GRAIN, nn_min(grains.end * GRAIN, param->info.count)});
    }
    j->totals[part] = total;
}

static double run(job *j, slice_task *task)
{
    const int parts = nn_parts(j->runtime, nn_params_trainable(j->params) / GRAIN, CYCLES_PER_GRAIN);
    double total = 0;

    j->task = task;
    nn_parallel(j->runtime, parts, run_part, j);
    for (int part = 0; part < parts; part++)
        total += j->totals[part];
    return total;
}

static double square_grads(const job *j, const nn_param *param, nn_range slice)
{
    return j->kernels->sum_squares(param->grad + slice.first, slice.end - slice.first);
}

static double pull_and_square_grads(const job *j, const nn_param *param, nn_range slice)
{
    float *restrict grad = param->grad;
    const float *values = param->values, *anchor = param->anchor, pull = j->pull;

    for (size_t i = slice.first; i < slice.end; i++)
        grad[i] += pull * (values[i] - anchor[i]);
    return square_grads(j, param, slice);
}

static double descend(const job *j, const nn_param *param, float *const state[3], size_t first, size_t count)
{
    const nn_descent *d = nn_is_weight(param) ? &j->for_weights : &j->for_vectors;

    if (j->adam)
        return j->kernels->adam(d, state[0], state[1], state[2], param->grad + first, count);
    return j->kernels->sgd(d, state[0], state[1], param->grad + first, count);
}

static double update(const job *j, const nn_param *param, nn_range slice)
{
    float *const state[3] = {param->values + slice.first, param->moments[0] + slice.first,
                             j->adam ? param->moments[1] + slice.first : NULL};
    return descend(j, param, state, slice.first, slice.end - slice.first);
}

/* The same on copies. */
static double rehearse(const job *j, const nn_param *param, nn_range slice)
{
    float copies[3][REHEARSAL_FLOATS];
    const float *originals[3] = {param->values, param->moments[0], param->moments[1]};
    double magnitude = 0;

    for (size_t first = slice.first; first < slice.end; first += REHEARSAL_FLOATS) {
        const size_t count = nn_min(REHEARSAL_FLOATS, slice.end - first);
        for (int i = 0; i < (j->adam ? 3 : 2); i++)
            memcpy(copies[i], originals[i] + first, count * sizeof(float));
        magnitude += descend(j, param, (float *const[]){copies[0], copies[1], copies[2]}, first, count);
    }
    return magnitude;
}

static nn_descent descent_for(const nn_update_request *request, double grad_scale, double decay)
{
    const nn_optimizer *o = &request->figures;
    nn_descent d = {.grad_scale = (float)grad_scale,
                    .decay = (float)decay,
                    .lr = (float)o->lr,
                    .momentum = (float)o->momentum,
                    .keep = 1};

    if (o->type == NN_SGD)
        return d;
    d.lr = (float)(o->lr / (1 - pow(o->beta1, (double)request->number)));
    d.root_correction = (float)(1 / sqrt(1 - pow(o->beta2, (double)request->number)));
    d.momentum = (float)o->beta1;
    d.beta2 = (float)o->beta2;
    d.rest1 = (float)(1 - o->beta1);
    d.rest2 = (float)(1 - o->beta2);
    d.eps = (float)o->eps;
    if (o->type == NN_ADAMW) {
        d.keep = (float)(1 - o->lr * decay);
        d.decay = 0;
    }
    return d;
}

/* Whether no value can overflow even in the worst case, which spares nearly every update its rehearsal. */
static bool is_surely_finite(const job *j, double grad_norm, double bound)
{
    const nn_descent *d = &j->for_weights;
    const double grad = grad_norm + d->decay * bound, moment = bound + grad;
    const double move = j->adam ? moment / d->eps : moment;

    return moment + grad * grad + fabsf(d->keep) * bound + (1 + d->lr) * move < SAFE_MAGNITUDE;
}

bool nn_optimizer_apply(nn_runtime *runtime, nn_params *params, const nn_update_request *request,
                        double *bound)
{
    const nn_optimizer *o = &request->figures;
    job j = {.runtime = runtime,
             .kernels = nn_runtime_kernels(runtime),
             .params = params,
             .adam = o->type != NN_SGD,
             .pull = (float)(request->proximal * (double)request->rows)};
    const double norm =
        sqrt(run(&j, j.pull > 0 ? pull_and_square_grads : square_grads)) / (double)request->rows;
    const double clipping = o->clip_norm > 0 ? fmin(1, o->clip_norm / (norm + 1e-6)) : 1;

    if (!isfinite(norm))
        return false;
    j.for_weights = descent_for(request, clipping / (double)request->rows, o->decay);
    j.for_vectors = descent_for(request, clipping / (double)request->rows, 0);
    if (!is_surely_finite(&j, norm, *bound) && !isfinite(run(&j, rehearse)))
        return false;
    *bound = run(&j, update);
    params->version++;
    return true;
}
