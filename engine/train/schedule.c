#include "engine/train/schedule.h"

#include <math.h>

#include "engine/core/util.h"

#define MOST_FACTOR 1e6

static nn_status check_milestones(const nn_schedule *s, nn_error *error)
{
    if (s->count < 1 || s->count > NN_MAX_SCHEDULE_STEPS)
        return nn_fail(error, NN_INVALID, "steps", "steps must list from 1 to %d steps",
                       NN_MAX_SCHEDULE_STEPS);
    for (size_t i = 0; i < s->count; i++) {
        if (nn_check_range((double)s->milestones[i], 0, NN_MOST_STEPS, "steps", error) ||
            nn_check_range(s->scales[i], 0, MOST_FACTOR, "scales", error))
            return NN_INVALID;
        if (i > 0 && s->milestones[i] <= s->milestones[i - 1])
            return nn_fail(error, NN_INVALID, "steps", "steps must rise");
    }
    return NN_OK;
}

nn_status nn_schedule_check(const nn_schedule *schedule, nn_error *error)
{
    const nn_schedule_type type = schedule->type;

    if ((unsigned)type >= NN_SCHEDULE_COUNT)
        return nn_fail(error, NN_INVALID, "type", "no such schedule");
    if (nn_check_range((double)schedule->burn_in, 0, NN_MOST_STEPS, "burn_in", error) ||
        nn_check_range((double)schedule->step, type == NN_SCHEDULE_SIGMOID ? 0 : 1, NN_MOST_STEPS, "step",
                       error) ||
        nn_check_range(schedule->power, 0, MOST_FACTOR, "power", error) ||
        nn_check_range(schedule->scale, 0, MOST_FACTOR, "scale", error) ||
        nn_check_range(schedule->gamma, 0, MOST_FACTOR, "gamma", error))
        return NN_INVALID;
    if (type == NN_SCHEDULE_POLY || type == NN_SCHEDULE_COSINE)
        return nn_check_range((double)schedule->steps, 1, NN_MOST_STEPS, "steps", error);
    return type == NN_SCHEDULE_STEPS ? check_milestones(schedule, error) : NN_OK;
}

static double milestone_factor(const nn_schedule *s, int64_t k)
{
    double factor = 1;

    for (size_t i = 0; i < s->count && s->milestones[i] <= k; i++)
        factor *= s->scales[i];
    return factor;
}

double nn_schedule_factor(const nn_schedule *schedule, int64_t k)
{
    const nn_schedule *s = schedule;

    if (k < s->burn_in)
        return pow((double)k / (double)s->burn_in, s->power);
    switch (s->type) {
    case NN_SCHEDULE_STEP:
        return pow(s->scale, floor((double)k / (double)s->step));
    case NN_SCHEDULE_STEPS:
        return milestone_factor(s, k);
    case NN_SCHEDULE_EXP:
        return pow(s->gamma, (double)k);
    case NN_SCHEDULE_POLY:
        return k < s->steps ? pow(1 - (double)k / (double)s->steps, s->power) : 0;
    case NN_SCHEDULE_SIGMOID:
        return 1 / (1 + exp(s->gamma * (double)(k - s->step)));
    case NN_SCHEDULE_COSINE:
        return k < s->steps ? (1 + cos(M_PI * (double)k / (double)s->steps)) / 2 : 0;
    default:
        return 1;
    }
}
