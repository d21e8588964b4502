#include "server/keeper/jobs/request.h"

#include <inttypes.h>
#include <math.h>
#include <sodium.h>
#include <stdio.h>

#include "proto/fields.h"
#include "server/keeper/jobs/budget.h"

#define MIN_EPOCHS 1e-9
enum { MAX_KEY = 128 };

static sn_status require_one_of(const json_t *fields, const char *one, const char *other, sn_error *error)
{
    if (!json_object_get(fields, one) != !json_object_get(fields, other))
        return SN_OK;
    return sn_fail(error, SN_INVALID, "invalid_value", one, "give either %s or %s, and not both", one, other);
}

static sn_status read_dp(sn_job_request *out, const json_t *dp, sn_error *error)
{
    sn_status status;

    if ((status = sn_fields_known(dp, SN_NAMES("clip", "noise", "epsilon", "delta"), error)) != SN_OK ||
        (status = sn_fields_require(dp, SN_NAMES("clip"), error)) != SN_OK ||
        (status = require_one_of(dp, "noise", "epsilon", error)) != SN_OK ||
        (status = sn_field_number(&out->clip, dp, "clip", SN_DP_MIN_CLIP, SN_DP_MAX_CLIP, error)) != SN_OK ||
        (status = sn_field_number(&out->noise, dp, "noise", 0, SN_DP_MAX_NOISE, error)) != SN_OK ||
        (status = sn_field_number(&out->epsilon, dp, "epsilon", SN_DP_MIN_EPSILON, SN_DP_MAX_EPSILON,
                                  error)) != SN_OK ||
        (status = sn_field_number(&out->delta, dp, "delta", SN_DP_MIN_DELTA, SN_DP_MAX_DELTA, error)) !=
            SN_OK)
        return status;
    if (out->noise > 0 && out->noise < SN_DP_MIN_NOISE)
        return sn_fail(error, SN_INVALID, "invalid_value", "noise", "noise must be 0, or at least %g",
                       SN_DP_MIN_NOISE);
    return SN_OK;
}

/* Of the values, so that neither the fields' order nor a number's spelling matters. */
static void take_digest(sn_job_request *request)
{
    uint8_t digest[crypto_hash_sha256_BYTES];
    char text[256];

    snprintf(text, sizeof text, "%a %" PRId64 " %" PRId64 " %a %a %a %a %s", request->epochs, request->steps,
             request->batch, request->clip, request->noise, request->epsilon, request->delta,
             request->dataset);
    crypto_hash_sha256(digest, (const uint8_t *)text, strlen(text));
    sodium_bin2hex(request->ticket.digest, sizeof request->ticket.digest, digest, sizeof digest);
}

sn_status sn_job_request_read(sn_job_request *out, const json_t *fields, sn_error *error)
{
    json_t *dp = NULL;
    sn_status status;

    *out = (sn_job_request){.dataset = ""};
    if ((status = sn_fields_known(fields, SN_NAMES("dataset", "epochs", "steps", "batch", "dp", "key"),
                                  error)) != SN_OK ||
        (status = sn_fields_require(fields, SN_NAMES("dataset"), error)) != SN_OK ||
        (status = require_one_of(fields, "epochs", "steps", error)) != SN_OK ||
        (status = sn_field_string(&out->dataset, fields, "dataset", SN_MAX_ID - 1, error)) != SN_OK ||
        (status = sn_field_number(&out->epochs, fields, "epochs", MIN_EPOCHS, SN_DP_MAX_STEPS, error)) !=
            SN_OK ||
        (status = sn_field_integer(&out->steps, fields, "steps", 1, SN_DP_MAX_STEPS, error)) != SN_OK ||
        (status = sn_field_integer(&out->batch, fields, "batch", 1, SN_MAX_DATASET_ROWS, error)) != SN_OK ||
        (status = sn_field_string(&out->ticket.key, fields, "key", MAX_KEY, error)) != SN_OK ||
        (status = sn_field_object(&dp, fields, "dp", error)) != SN_OK)
        return status;
    if (dp && (status = read_dp(out, dp, error)) != SN_OK)
        sn_error_within(error, "dp");
    take_digest(out);
    return status;
}

/* An epoch of draws takes each row once on average. A plain one takes each once, and so whole steps. */
static double steps_in(double epochs, const sn_job_plan *plan)
{
    const double each = (double)plan->rows / (double)plan->batch;

    return fmax(1, round(epochs * (plan->clip > 0 ? each : ceil(each))));
}

sn_status sn_job_plan_steps(sn_job_plan *plan, const sn_job_request *request, int64_t rows,
                            uint64_t network_batch, sn_error *error)
{
    const int64_t usual_batch =
        network_batch >= 1 && network_batch < (uint64_t)rows ? (int64_t)network_batch : rows;

    if (request->batch > rows)
        return sn_fail(error, SN_INVALID, "invalid_value", "batch",
                       "batch must be at most the dataset's %" PRId64 " rows", rows);
    plan->rows = rows;
    plan->batch = request->batch ? request->batch : usual_batch;
    plan->clip = request->clip;

    const double steps = request->steps ? (double)request->steps : steps_in(request->epochs, plan);
    if (steps > SN_DP_MAX_STEPS)
        return sn_fail(
            error, SN_INVALID, "invalid_value", "epochs",
            "that is %.3g steps, and a job takes at most %d; ask for fewer epochs or a larger batch", steps,
            SN_DP_MAX_STEPS);
    plan->steps = (int64_t)steps;
    return SN_OK;
}

sn_status sn_job_plan_privacy(sn_job_plan *plan, const sn_job_request *request, double default_delta,
                              sn_error *error)
{
    sn_status status = SN_OK;

    plan->noise = request->noise;
    plan->delta = request->delta > 0 ? request->delta : default_delta;

    sn_dp_run run = sn_job_run(plan, plan->steps);
    if (request->epsilon > 0)
        status = sn_dp_solve_noise(&plan->epsilon, &run, 1, request->epsilon, plan->delta, error);
    else if (request->noise > 0)
        status = sn_dp_epsilon(&plan->epsilon, &run, 1, plan->delta, error);
    plan->noise = run.noise;
    if (status == SN_INVALID)
        sn_error_within(error, "dp");
    return status;
}
