/* A model's privacy statement: the DP jobs that it has been through, and whether anything else has trained
 * it. The keeper alone writes it, as the field `privacy` of each manifest that it signs (docs/jobs.md). */
#ifndef SN_KEEPER_STATEMENT_H
#define SN_KEEPER_STATEMENT_H

#include "server/keeper/store/jobs.h"

enum {
    SN_MAX_STATED_JOBS = 1000,
    SN_MAX_MERGED_JOBS = 900, /* which leaves each site room for the jobs of its next round */
};

/* All zeros is that of a new model. */
typedef struct {
    json_t *jobs; /* a list, or NULL */
    bool other_training;
} sn_statement;

/* Takes over what a verified manifest states. `stranger` is its signer, or NULL if that is this daemon. */
SN_MUST_USE sn_status sn_statement_inherit(sn_statement *statement, const json_t *manifest,
                                           const char *stranger, sn_error *error);
/* The steps of all its jobs. */
int64_t sn_statement_steps(const sn_statement *statement);
/* Refuses a job for which the statement has no room. */
SN_MUST_USE sn_status sn_statement_check_room(const sn_statement *statement, const sn_job_plan *plan,
                                              sn_error *error);
/* States the whole of a job, unless it is stated already. */
SN_MUST_USE sn_status sn_statement_add(sn_statement *statement, const sn_job *job, sn_error *error);
/* Adds the jobs of `other` that it lacks. Past SN_MAX_MERGED_JOBS, `other_training` stands for them. */
SN_MUST_USE sn_status sn_statement_merge(sn_statement *statement, const sn_statement *other, sn_error *error);
/* Fills an empty statement with the jobs that this daemon ran itself. */
SN_MUST_USE sn_status sn_statement_own_jobs(sn_statement *out, const sn_statement *statement,
                                            sn_error *error);
/* Sets the field `privacy` of `fields`, which may be NULL for want of memory. */
SN_MUST_USE sn_status sn_statement_write(json_t *fields, const sn_statement *statement, sn_error *error);
void sn_statement_clear(sn_statement *statement);

#endif
