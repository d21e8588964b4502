#include "server/worker/federation/site.h"

#include "server/worker/federation/start.h"
#include "server/worker/gate.h"
#include "server/worker/state.h"

sn_status sn_site_begin(sn_session *session, sn_error *error)
{
    sn_site_work *work = &session->work;

    if (work->has_begun || !sn_federation_exists(&session->policy.federation))
        return SN_OK;
    const sn_status status = sn_model_digest(&work->start, session->model, error);
    work->has_begun = status == SN_OK;
    return status;
}

void sn_site_count(sn_site_work *work, nn_backlog update)
{
    work->rows += update.gradient_rows;
    work->passes += update.passes;
    work->steps++;
}

sn_status sn_site_check(const sn_session *session, sn_error *error)
{
    const sn_status status = sn_gate_round(session, SN_CMD_CONTRIBUTION, error);

    if (status == SN_OK && session->work.rows == 0)
        return sn_fail(error, SN_CONFLICT, "nothing_trained", NULL,
                       "no update has been made in this round; load the aggregator's model, and train it");
    return status;
}

sn_status sn_site_store(json_t *fields, const sn_session *session, sn_error *error)
{
    const sn_site_work *work = &session->work;

    if (!work->has_begun)
        return SN_OK;
    const sn_work_report report = {work->start, work->rows, work->steps, work->passes,
                                   work->trained_openly || session->history.trained_openly};
    return json_object_set_new(fields, "work", sn_work_report_write(&report)) == 0 ? SN_OK
                                                                                   : sn_fail_memory(error);
}

bool sn_site_restore(sn_site_work *work, const json_t *manifest)
{
    const json_t *stored = json_object_get(manifest, "work");
    sn_work_report report;

    if (!stored)
        return true;
    if (!sn_work_report_read(&report, stored))
        return false;
    *work = (sn_site_work){.start = report.start,
                           .rows = report.rows,
                           .steps = report.steps,
                           .passes = report.passes,
                           .has_begun = true,
                           .trained_openly = report.trained_openly};
    return true;
}
