/* Jobs in the store. They are also the privacy ledger: the row of a job with noise is its charge, and stays
 * for as long as its dataset does, whatever becomes of its session or its key. */
#ifndef SN_KEEPER_STORE_JOBS_H
#define SN_KEEPER_STORE_JOBS_H

#include "server/keeper/store/store.h"

typedef enum { SN_JOB_RUNNING, SN_JOB_DONE, SN_JOB_FAILED, SN_JOB_CANCELLED } sn_job_state;
extern const char *const sn_job_state_names[]; /* ended by NULL */

/* What is fixed when a job is accepted. */
typedef struct {
    int64_t steps, batch;
    int64_t rows;          /* the dataset's */
    int64_t first_step;    /* the model's, when the job began */
    double clip;           /* 0 without DP */
    double noise;          /* 0 for a job that promises no privacy, and is not charged */
    double epsilon, delta; /* of this job alone */
} sn_job_plan;

enum { SN_JOB_TIME_SIZE = sizeof "2000-01-01T00:00:00Z" };

typedef struct {
    char id[SN_MAX_ID], key[SN_MAX_ID], session[SN_MAX_ID], dataset[SN_MAX_ID];
    char owner[SN_MAX_ID]; /* the dataset's, or "" once that is deleted */
    sn_job_plan plan;
    sn_job_state state;
    int64_t step;   /* that the session's checkpoint holds */
    sn_error cause; /* of a failure: its code and message */
    char created[SN_JOB_TIME_SIZE], ended[SN_JOB_TIME_SIZE];
} sn_job;

/* What lets a request be sent twice. */
typedef struct {
    const char *key; /* or NULL */
    char digest[65];
} sn_job_ticket;

/* The ε of all the dataset's jobs together, and of those of one key. */
typedef struct {
    double by_all, by_key;
} sn_spending;

/* Records a running job, and so charges it. `guard` runs in the same transaction, and may refuse. So does a
 * key's limit on charges. The oldest of the key's other records go. */
SN_MUST_USE sn_status sn_store_add_job(sn_store *store, const sn_job *job, const sn_job_ticket *ticket,
                                       sn_spending spent, sn_status (*guard)(void *context, sn_error *error),
                                       void *context, sn_error *error);
/* Stores the `state`, `step` and `cause` of a job that was running. */
SN_MUST_USE sn_status sn_store_update_job(sn_store *store, const sn_job *job, sn_error *error);
SN_MUST_USE sn_status sn_store_cancel_all_jobs(sn_store *store, sn_error *error);

/* A member that is NULL, 0 or false matches every job. */
typedef struct {
    const char *id, *dataset;
    const char *visible_to; /* the job's key, or its dataset's owner */
    bool is_running;
    int64_t most; /* 0 for all; else those that are running, and then the latest, up to this many */
} sn_job_filter;

typedef sn_status sn_job_visitor(void *context, const sn_job *job, sn_error *error);

/* Oldest first. The store is locked during each visit. */
SN_MUST_USE sn_status sn_store_each_job(sn_store *store, sn_job_filter filter, sn_job_visitor *visit,
                                        void *context, sn_error *error);

/* Start from zeros, and free `jobs` whatever the result. */
typedef struct {
    sn_job *jobs;
    size_t count, room;
} sn_job_list;

SN_MUST_USE sn_status sn_store_list_jobs(sn_store *store, sn_job_list *out, sn_job_filter filter,
                                         sn_error *error);
/* Fails with 404 if none matches. */
SN_MUST_USE sn_status sn_store_find_job(sn_store *store, sn_job *out, sn_job_filter filter, sn_error *error);
/* Gives the id of the session's job with this ticket, or "". Fails with 409 if its request was another. */
SN_MUST_USE sn_status sn_store_redeem_ticket(sn_store *store, char id[SN_MAX_ID], const char *session,
                                             const sn_job_ticket *ticket, sn_error *error);
/* Fails with 409 while the session has a running job. */
SN_MUST_USE sn_status sn_store_check_no_job(sn_store *store, const char *session, sn_error *error);
SN_MUST_USE sn_status sn_store_count_running_jobs(sn_store *store, int64_t *out, sn_error *error);

#endif
