#include "server/worker/federation/tally.h"

#include <math.h>
#include <sodium.h>
#include <stdlib.h>

#include "server/common/payload.h"
#include "server/worker/federation/start.h"
#include "server/worker/gate.h"
#include "server/worker/state.h"
#include "server/worker/weights.h"

#define SUM_TENSOR "tally.sum"
#define SITES_TENSOR "tally.sites"

/* Of the tensors that travel. */
typedef struct {
    size_t tensors, values, largest;
} extent;

static extent measure(const nn_model *engine)
{
    extent size = {0};

    for (size_t i = 0; i < nn_tensor_count(engine); i++) {
        const nn_tensor_info *info = nn_tensor_describe(engine, i);
        if (sn_tensor_travels(info)) {
            size.tensors++;
            size.values += info->count;
            size.largest = info->count > size.largest ? info->count : size.largest;
        }
    }
    return size;
}

void sn_tally_clear(sn_tally *tally)
{
    sn_scratch_clear(&tally->sum);
    *tally = (sn_tally){0};
}

static sn_status check_start(const sn_session *session, const sn_digest *start, const char *problem,
                             sn_error *error)
{
    sn_digest present = {0};
    const sn_status status = session->ready ? sn_model_digest(&present, session->model, error) : SN_OK;

    if (status == SN_OK && !(session->ready && sn_digest_equal(&present, start)))
        return sn_fail(error, SN_CONFLICT, "wrong_model", NULL, "%s", problem);
    return status;
}

/* ---- Reading a contribution ---- */

typedef struct {
    const nn_model *engine;
    const sn_tensor **tensors; /* by the engine's index; NULL for one that does not travel */
    sn_scratch theirs, ours;   /* one tensor's values */
} reading;

static sn_status fail_misshapen(sn_error *error)
{
    return sn_fail(error, SN_INVALID, "bad_contribution", NULL,
                   "the contribution must hold the model's trainable tensors and live statistics, as F32 of "
                   "their own shapes, and nothing else");
}

static bool fits(const sn_tensor *tensor, const nn_tensor_info *info)
{
    return sn_tensor_travels(info) && tensor->dtype == SN_F32 && tensor->rank == info->rank &&
           memcmp(tensor->shape, info->shape, (size_t)info->rank * sizeof *info->shape) == 0;
}

/* A body's names are distinct, so if there are enough and each fits, none is missing. */
static sn_status match_tensors(reading *r, const sn_model *model, const sn_body *body, sn_error *error)
{
    json_t *index = sn_model_index_tensors(model);
    sn_status status = index ? SN_OK : sn_fail_memory(error);

    for (size_t i = 0; status == SN_OK && i < body->tensor_count; i++) {
        const json_t *found = json_object_get(index, body->tensors[i].name);
        const size_t place = (size_t)json_integer_value(found);
        if (found && fits(&body->tensors[i], nn_tensor_describe(r->engine, place)))
            r->tensors[place] = &body->tensors[i];
        else
            status = fail_misshapen(error);
    }
    json_decref(index);
    return status;
}

static sn_status begin_reading(reading *r, const sn_model *model, const sn_body *body, sn_error *error)
{
    const extent size = measure(model->engine);
    sn_status status;

    r->engine = model->engine;
    if (body->tensor_count != size.tensors)
        return fail_misshapen(error);
    if (!(r->tensors = calloc(nn_tensor_count(r->engine) + 1, sizeof(const sn_tensor *))))
        return sn_fail_memory(error);
    if ((status = sn_scratch_reserve(&r->theirs, size.largest * sizeof(float), error)) != SN_OK ||
        (status = sn_scratch_reserve(&r->ours, size.largest * sizeof(float), error)) != SN_OK)
        return status;
    return match_tensors(r, model, body, error);
}

static void end_reading(reading *r)
{
    free((void *)r->tensors);
    sn_scratch_clear(&r->theirs);
    sn_scratch_clear(&r->ours);
}

/* Checks every value, and gives the share of the site's whole change that `most_norm`, unless 0, allows. */
static sn_status measure_change(double *share, reading *r, double most_norm, sn_error *error)
{
    double squares = 0;

    for (size_t i = 0; i < nn_tensor_count(r->engine); i++) {
        const nn_tensor_info *info = nn_tensor_describe(r->engine, i);
        if (!r->tensors[i])
            continue;
        if (sn_weights_convert(&r->theirs, r->tensors[i], info, NN_VALUES, error) != SN_OK)
            return sn_fail(error, SN_INVALID, "bad_contribution", NULL,
                           "the contribution's %s holds NaN, infinity or a negative variance", info->name);
        if (most_norm == 0)
            continue;
        nn_tensor_read(r->engine, i, NN_VALUES, r->ours.data);
        const float *theirs = r->theirs.data, *ours = r->ours.data;
        for (size_t k = 0; k < info->count; k++)
            squares += ((double)theirs[k] - ours[k]) * ((double)theirs[k] - ours[k]);
    }
    const double norm = sqrt(squares);
    *share = norm > most_norm ? most_norm / norm : 1;
    return SN_OK;
}

/* Adds the point that lies `share` of the way from our values to theirs. With no negative factor, the mean
 * stays finite and a variance stays at or above 0. */
static void accumulate(double *sum, const reading *r, double weight, double share)
{
    const double of_theirs = weight * share, of_ours = weight * (1 - share);
    const float *theirs = r->theirs.data, *ours = share < 1 ? r->ours.data : theirs; /* which counts for 0 */

    for (size_t i = 0; i < nn_tensor_count(r->engine); i++) {
        if (!r->tensors[i])
            continue;
        const size_t count = r->tensors[i]->count;
        memcpy(r->theirs.data, r->tensors[i]->data, count * sizeof(float));
        if (share < 1)
            nn_tensor_read(r->engine, i, NN_VALUES, r->ours.data);
        for (size_t k = 0; k < count; k++)
            *sum++ += of_theirs * theirs[k] + of_ours * ours[k];
    }
}

/* ---- Adding ---- */

static size_t bytes_held(const nn_model *engine)
{
    size_t bytes = 0;

    for (size_t i = 0; i < nn_tensor_count(engine); i++)
        for (nn_slot slot = NN_VALUES; slot < NN_SLOT_COUNT; slot++)
            if (nn_tensor_holds(engine, i, slot))
                bytes += nn_tensor_describe(engine, i)->count * sizeof(float);
    return bytes;
}

static sn_status open_tally(sn_session *session, const sn_digest *start, sn_error *error)
{
    const nn_model *engine = session->model->engine;
    const size_t size = measure(engine).values * sizeof(double), limit = session->host.memory_limit;
    sn_scratch sum = {0};

    if (limit && bytes_held(engine) + size > limit)
        return sn_fail(error, SN_TOO_LARGE, "too_large", NULL,
                       "the model and a round's sum of %zu bytes are past the memory limit of %zu MiB", size,
                       limit >> 20);
    const sn_status status = sn_scratch_reserve(&sum, size, error);
    if (status != SN_OK)
        return status;
    sodium_memzero(sum.data, size);
    sn_tally_clear(&session->tally);
    session->tally.sum = sum;
    session->tally.start = *start;
    return SN_OK;
}

static bool is_open_for(const sn_tally *tally, const sn_digest *start)
{
    return tally->summary.sites > 0 && sn_digest_equal(&tally->start, start);
}

/* The model is not hashed again while nothing but contributions has changed the session. */
static bool is_known_start(const sn_session *session, const sn_digest *start)
{
    const sn_tally *tally = &session->tally;

    return is_open_for(tally, start) && tally->last_change > 0 &&
           tally->last_change == session->history.changes;
}

static sn_status admit(const sn_session *session, int site, const sn_work_report *work, sn_error *error)
{
    const sn_tally *tally = &session->tally;
    sn_status status;

    if (site < 0 || site >= session->policy.federation.site_count || work->rows < 1)
        return sn_fail_message(error);
    if (!is_known_start(session, &work->start) &&
        (status =
             check_start(session, &work->start,
                         "the contribution began from other layers or weights than the session has; send "
                         "the site this session's model",
                         error)) != SN_OK)
        return status;
    if (is_open_for(tally, &work->start) && tally->sites[site / 8] >> site % 8 & 1)
        return sn_fail(error, SN_CONFLICT, "already_contributed", NULL,
                       "that site has contributed to this round already");
    return SN_OK;
}

static void count_in(sn_session *session, int site, const sn_work_report *work, const reading *r,
                     double share)
{
    const int64_t most_rows = session->policy.federation.max_site_rows;
    const double weight = (double)(most_rows > 0 && work->rows > most_rows ? most_rows : work->rows);
    sn_tally *tally = &session->tally;

    accumulate(tally->sum.data, r, weight, share);
    tally->weight += weight;
    tally->steps += weight * (double)work->steps;
    tally->passes += weight * (double)work->passes;
    tally->sites[site / 8] |= (uint8_t)(1U << site % 8);
    tally->summary.sites++;
    randombytes_buf(&tally->summary.mark, sizeof tally->summary.mark);
    tally->last_change = ++session->history.changes;
}

sn_status sn_tally_add(sn_tally_summary *out, sn_session *session, int site, const sn_work_report *work,
                       const sn_body *tensors, sn_error *error)
{
    reading r = {0};
    double share = 1;
    sn_status status;

    if ((status = sn_gate_round(session, SN_CMD_CONTRIBUTION_ADD, error)) == SN_OK &&
        (status = admit(session, site, work, error)) == SN_OK &&
        (status = begin_reading(&r, session->model, tensors, error)) == SN_OK &&
        (status = measure_change(&share, &r, session->policy.federation.max_update_norm, error)) == SN_OK &&
        (is_open_for(&session->tally, &work->start) ||
         (status = open_tally(session, &work->start, error)) == SN_OK))
        count_in(session, site, work, &r, share);
    end_reading(&r);
    *out = session->tally.summary;
    return status;
}

/* ---- Averaging ---- */

sn_status sn_tally_check(sn_tally_summary *out, const sn_session *session, sn_error *error)
{
    const sn_tally *tally = &session->tally;
    const int needed = session->policy.federation.min_sites;
    const sn_status status = sn_gate_round(session, SN_CMD_AVERAGE, error);

    *out = tally->summary;
    if (status != SN_OK)
        return status;
    if (tally->summary.sites < needed || tally->summary.sites == 0)
        return sn_fail(error, SN_CONFLICT, "too_few_sites", NULL,
                       "the round has %d of the %d contributions that the policy's min_sites needs",
                       tally->summary.sites, needed);
    return check_start(
        session, &tally->start,
        "the session's weights have changed since it took this round's contributions; load the "
        "round's model again, and send them again",
        error);
}

/* Whatever the sites have stated, the model's file must still load. */
static int64_t advance(int64_t count, double mean)
{
    return (int64_t)fmin((double)count + round(mean), (double)SN_MAX_COUNT);
}

static void write_mean(nn_model *engine, const sn_tally *tally, float *mean)
{
    const double *sum = tally->sum.data;

    for (size_t i = 0; i < nn_tensor_count(engine); i++) {
        const nn_tensor_info *info = nn_tensor_describe(engine, i);
        if (!sn_tensor_travels(info))
            continue;
        for (size_t k = 0; k < info->count; k++)
            mean[k] = (float)(*sum++ / tally->weight);
        nn_tensor_write(engine, i, NN_VALUES, mean);
    }
}

sn_status sn_tally_average(sn_session *session, sn_error *error)
{
    const sn_tally *tally = &session->tally;
    sn_tally_summary summary;
    sn_scratch mean = {0};
    sn_status status = sn_tally_check(&summary, session, error);

    if (status != SN_OK)
        return status;
    nn_model *engine = session->model->engine;
    if ((status = sn_scratch_reserve(&mean, measure(engine).largest * sizeof(float), error)) != SN_OK)
        return status;

    /* Gradients and moments belong to the weights that make way. */
    nn_model_forget_rows(engine);
    nn_model_clear_optimizer(engine);
    write_mean(engine, tally, mean.data);
    const nn_progress before = nn_model_progress(engine);
    nn_model_set_progress(engine,
                          (nn_progress){.step = advance(before.step, tally->steps / tally->weight),
                                        .passes = advance(before.passes, tally->passes / tally->weight)});
    sn_scratch_clear(&mean);
    sn_session_end_round(session);
    session->history.changes++;
    return SN_OK;
}

/* ---- Checkpoints ---- */

sn_status sn_tally_store(sn_body *parts, const sn_session *session, sn_error *error)
{
    const sn_tally *tally = &session->tally;

    if (tally->summary.sites == 0)
        return SN_OK;
    const size_t values = measure(session->model->engine).values;
    const size_t site_bytes = ((size_t)session->policy.federation.site_count + 7) / 8;
    json_t *fields = json_pack("{so so sf sf sf}", "start", sn_digest_to_json(&tally->start), "mark",
                               sn_digest_to_json(&tally->summary.mark), "weight", tally->weight, "steps",
                               tally->steps, "passes", tally->passes);
    if (json_object_set_new(parts->fields, "tally", fields) != 0)
        return sn_fail_memory(error);
    const sn_status status = sn_body_borrow(parts, SUM_TENSOR, SN_F64, 1, &values, tally->sum.data, error);
    return status != SN_OK ? status
                           : sn_body_borrow(parts, SITES_TENSOR, SN_U8, 1, &site_bytes, tally->sites, error);
}

static bool read_sum(double *out, const json_t *fields, const char *name)
{
    const json_t *value = json_object_get(fields, name);

    *out = json_number_value(value);
    return json_is_number(value) && *out >= 0;
}

static bool restore_fields(sn_tally *tally, const json_t *fields, const sn_tensor *sites)
{
    if (!sites || sites->dtype != SN_U8 || sites->count > sizeof tally->sites)
        return false;
    memcpy(tally->sites, sites->data, sites->count);
    for (size_t i = 0; i < sites->count; i++)
        tally->summary.sites += __builtin_popcount(tally->sites[i]);
    return sn_digest_from_json(&tally->start, json_object_get(fields, "start")) &&
           sn_digest_from_json(&tally->summary.mark, json_object_get(fields, "mark")) &&
           read_sum(&tally->weight, fields, "weight") && read_sum(&tally->steps, fields, "steps") &&
           read_sum(&tally->passes, fields, "passes") && tally->summary.sites > 0 && tally->weight >= 1;
}

sn_status sn_tally_restore(sn_session *session, const json_t *manifest, const sn_body *tensors,
                           sn_error *error)
{
    const json_t *fields = json_object_get(manifest, "tally");
    const sn_tensor *sum = sn_body_find(tensors, SUM_TENSOR);
    sn_tally *tally = &session->tally;

    if (!fields)
        return SN_OK;
    if (!sum || sum->dtype != SN_F64 || sum->count != measure(session->model->engine).values ||
        !restore_fields(tally, fields, sn_body_find(tensors, SITES_TENSOR)))
        return sn_fail(error, SN_INVALID, "invalid_model", NULL, "the tally is invalid");
    const sn_status status = sn_scratch_reserve(&tally->sum, sum->count * sizeof(double), error);
    if (status == SN_OK && sum->count > 0)
        memcpy(tally->sum.data, sum->data, sum->count * sizeof(double));
    return status;
}
