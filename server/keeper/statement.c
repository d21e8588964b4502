#include "server/keeper/statement.h"

#include <string.h>

static sn_status fail_malformed(sn_error *error)
{
    return sn_fail(error, SN_INVALID, "bad_manifest", NULL,
                   "the sealed file's privacy statement is not valid");
}

/* Takes over `entry`. */
static sn_status append(sn_statement *statement, json_t *entry, sn_error *error)
{
    if (!statement->jobs)
        statement->jobs = json_array();
    return json_array_append_new(statement->jobs, entry) == 0 ? SN_OK : sn_fail_memory(error);
}

static json_t *entry_of(const char *job, const char *dataset, double epsilon, double delta, json_int_t steps,
                        double noise, double rate)
{
    return json_pack("{ss ss sf sf sI sf sf}", "job", job, "dataset", dataset, "epsilon", epsilon, "delta",
                     delta, "steps", steps, "noise", noise, "sample_rate", rate);
}

static bool is_id(const char *text)
{
    return strlen(text) < SN_MAX_ID && !text[strspn(text, "0123456789abcdef")];
}

/* Anyone may sign a file. What a stranger states stays marked as theirs, or loading the file and saving it
 * again would put this daemon's name to it. */
static sn_status inherit_entry(sn_statement *statement, json_int_t *steps, json_t *given,
                               const char *stranger, sn_error *error)
{
    const char *job, *dataset, *stated_by = NULL;
    double epsilon, delta, noise, rate;

    if (json_unpack(given, "{ss ss sF sF sI sF sF s?s}", "job", &job, "dataset", &dataset, "epsilon",
                    &epsilon, "delta", &delta, "steps", steps, "noise", &noise, "sample_rate", &rate,
                    "stated_by", &stated_by) != 0 ||
        !is_id(job) || !is_id(dataset) || epsilon < 0 || delta < 0 || *steps < 0 || *steps > INT32_MAX)
        return fail_malformed(error);

    json_t *entry = entry_of(job, dataset, epsilon, delta, *steps, noise, rate);
    const sn_status status = append(statement, entry, error);
    if (stranger)
        stated_by = stranger;
    if (status == SN_OK && stated_by && json_object_set_new(entry, "stated_by", json_string(stated_by)) != 0)
        return sn_fail_memory(error);
    return status;
}

sn_status sn_statement_inherit(sn_statement *statement, const json_t *manifest, const char *stranger,
                               sn_error *error)
{
    json_t *given = json_object_get(manifest, "privacy"), *jobs = NULL;
    json_int_t stated_steps = 0;
    int other_training = 0;

    if (given && (json_unpack(given, "{so sb}", "jobs", &jobs, "other_training", &other_training) != 0 ||
                  !json_is_array(jobs) || json_array_size(jobs) > SN_MAX_STATED_JOBS))
        return fail_malformed(error);
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        json_int_t steps;
        const sn_status status = inherit_entry(statement, &steps, json_array_get(jobs, i), stranger, error);
        if (status != SN_OK)
            return status;
        stated_steps += steps;
    }
    /* Steps that no job explains, as in a file that has no statement, leave the mark. So does a stranger's
     * word that nothing has trained the model, since no entry would show whose word that was. */
    statement->other_training = other_training || (stranger && !statement->jobs) ||
                                json_integer_value(json_object_get(manifest, "step")) > stated_steps;
    return SN_OK;
}

sn_status sn_statement_check_room(const sn_statement *statement, const sn_job_plan *plan, sn_error *error)
{
    if (plan->noise == 0 || json_array_size(statement->jobs) < SN_MAX_STATED_JOBS)
        return SN_OK;
    return sn_fail(error, SN_CONFLICT, "too_many_jobs", NULL,
                   "the model has been through %d DP jobs, the most that its privacy statement holds",
                   SN_MAX_STATED_JOBS);
}

/* A stranger's entry under the same id must not stand in for the daemon's own. */
static bool states(const sn_statement *statement, const char *job)
{
    for (size_t i = 0; i < json_array_size(statement->jobs); i++) {
        const json_t *entry = json_array_get(statement->jobs, i);
        if (strcmp(json_string_value(json_object_get(entry, "job")), job) == 0 &&
            !json_object_get(entry, "stated_by"))
            return true;
    }
    return false;
}

sn_status sn_statement_add(sn_statement *statement, const sn_job *job, sn_error *error)
{
    const sn_job_plan *plan = &job->plan;

    statement->other_training |= plan->noise == 0;
    if (plan->noise == 0 || states(statement, job->id))
        return SN_OK;
    return append(statement,
                  entry_of(job->id, job->dataset, plan->epsilon, plan->delta, plan->steps, plan->noise,
                           (double)plan->batch / (double)plan->rows),
                  error);
}

sn_status sn_statement_write(json_t *fields, const sn_statement *statement, sn_error *error)
{
    json_t *jobs = statement->jobs ? json_incref(statement->jobs) : json_array();
    json_t *privacy = json_pack("{so sb}", "jobs", jobs, "other_training", statement->other_training);

    return json_object_set_new(fields, "privacy", privacy) == 0 ? SN_OK : sn_fail_memory(error);
}

void sn_statement_clear(sn_statement *statement)
{
    json_decref(statement->jobs);
    *statement = (sn_statement){0};
}
