/* Planning a private run: its ε, or the noise that it needs. */
#include <pthread.h>

#include "proto/fields.h"
#include "server/common/clock.h"
#include "server/keeper/handlers.h"
#include "server/keeper/privacy/accountant.h"

enum { WAIT_SECONDS = 10 };

/* One plan at a time, so that planning never takes more than one core. Jobs do not wait for it. */
static pthread_mutex_t planning = PTHREAD_MUTEX_INITIALIZER;

typedef struct {
    sn_dp_run run; /* its noise is 0 if that is the question */
    double delta, epsilon, epsilon_rdp;
} plan;

static sn_status read_plan(plan *out, const json_t *fields, sn_error *error)
{
    sn_status status =
        sn_fields_known(fields, SN_NAMES("sample_rate", "steps", "delta", "noise", "epsilon"), error);

    if (status == SN_OK)
        status = sn_fields_require(fields, SN_NAMES("sample_rate", "steps", "delta"), error);
    if (status == SN_OK)
        status = sn_field_number(&out->run.rate, fields, "sample_rate", SN_DP_MIN_RATE, 1, error);
    if (status == SN_OK)
        status = sn_field_integer(&out->run.steps, fields, "steps", 1, SN_DP_MAX_STEPS, error);
    if (status == SN_OK)
        status = sn_field_number(&out->delta, fields, "delta", SN_DP_MIN_DELTA, SN_DP_MAX_DELTA, error);
    if (status == SN_OK)
        status = sn_field_number(&out->run.noise, fields, "noise", SN_DP_MIN_NOISE, SN_DP_MAX_NOISE, error);
    if (status == SN_OK)
        status =
            sn_field_number(&out->epsilon, fields, "epsilon", SN_DP_MIN_EPSILON, SN_DP_MAX_EPSILON, error);
    if (status == SN_OK && (out->run.noise > 0) == (out->epsilon > 0))
        return sn_fail(
            error, SN_INVALID, "invalid_value", "noise",
            "give either noise, to learn its epsilon, or epsilon, to learn the noise that it needs");
    return status;
}

static sn_status complete_plan(plan *p, sn_error *error)
{
    const sn_status status = p->run.noise > 0
                                 ? sn_dp_epsilon(&p->epsilon, &p->run, 1, p->delta, error)
                                 : sn_dp_solve_noise(&p->epsilon, &p->run, 1, p->epsilon, p->delta, error);

    return status == SN_OK ? sn_dp_epsilon_rdp(&p->epsilon_rdp, &p->run, 1, p->delta, error) : status;
}

sn_status sn_plan_privacy(sn_keeper_request *call, sn_error *error)
{
    const struct timespec deadline = sn_wall_clock_after(WAIT_SECONDS * SN_SECOND);
    plan p = {0};
    sn_status status = read_plan(&p, call->request.body.fields, error);

    if (status != SN_OK)
        return status;
    if (pthread_mutex_timedlock(&planning, &deadline) != 0)
        return sn_fail(error, SN_UNAVAILABLE, "accountant_busy", NULL,
                       "too many plans are waiting; try again");
    status = complete_plan(&p, error);
    pthread_mutex_unlock(&planning);
    if (status != SN_OK)
        return status;
    return sn_reply_with(
        call,
        json_pack("{sf sf sf}", "noise", p.run.noise, "epsilon", p.epsilon, "epsilon_rdp", p.epsilon_rdp),
        error);
}
