/* Charging a job to its dataset's privacy budget. */
#ifndef SN_KEEPER_JOBS_BUDGET_H
#define SN_KEEPER_JOBS_BUDGET_H

#include "server/keeper/jobs/jobs.h"
#include "server/keeper/privacy/accountant.h"

/* The first `steps` steps of a job, as the accountant takes them. */
sn_dp_run sn_job_run(const sn_job_plan *plan, int64_t steps);
/* At which a dataset's jobs are composed, and which each has unless it names another. */
double sn_budget_delta(const sn_dataset_record *dataset);

/* Composes the job with the dataset's earlier ones. If the budget and the key's cap allow that, it closes the
 * dataset and records the job, durably and together; otherwise nothing changes. `dataset` is as the job's key
 * saw it. Jobs on one dataset take turns, and hold up nothing else. */
SN_MUST_USE sn_status sn_budget_charge(sn_jobs *jobs, const sn_job *job, const sn_job_ticket *ticket,
                                       const sn_dataset_record *dataset, sn_error *error);

#endif
