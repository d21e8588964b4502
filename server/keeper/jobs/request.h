/* What a caller asks of a job, and the plan that follows from it. */
#ifndef SN_KEEPER_JOBS_REQUEST_H
#define SN_KEEPER_JOBS_REQUEST_H

#include "server/keeper/store/jobs.h"

/* It borrows its texts from the fields. A figure that was not given is 0. */
typedef struct {
    const char *dataset;
    double epochs;
    int64_t steps, batch;
    double clip, noise, epsilon, delta;
    sn_job_ticket ticket;
} sn_job_request;

SN_MUST_USE sn_status sn_job_request_read(sn_job_request *out, const json_t *fields, sn_error *error);
/* Works out the batch and the steps for a dataset of `rows` rows. */
SN_MUST_USE sn_status sn_job_plan_steps(sn_job_plan *plan, const sn_job_request *request, int64_t rows,
                                        uint64_t network_batch, sn_error *error);
/* Works out the noise or the ε, whichever was not given. It may take a second. */
SN_MUST_USE sn_status sn_job_plan_privacy(sn_job_plan *plan, const sn_job_request *request,
                                          double default_delta, sn_error *error);

#endif
