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
static sn_status inherit_entry(sn_statement *statement, json_t *given, const char *stranger, sn_error *error)
{
    const char *job, *dataset, *stated_by = NULL;
    double epsilon, delta, noise, rate;
    json_int_t steps;

    if (json_unpack(given, "{ss ss sF sF sI sF sF s?s}", "job", &job, "dataset", &dataset, "epsilon",
                    &epsilon, "delta", &delta, "steps", &steps, "noise", &noise, "sample_rate", &rate,
                    "stated_by", &stated_by) != 0 ||
        !is_id(job) || !is_id(dataset) || epsilon < 0 || delta < 0 || steps < 0 || steps > INT32_MAX)
        return fail_malformed(error);

    json_t *entry = entry_of(job, dataset, epsilon, delta, steps, noise, rate);
    const sn_status status = append(statement, entry, error);
    if (stranger)
        stated_by = stranger;
    if (status == SN_OK && stated_by && json_object_set_new(entry, "stated_by", json_string(stated_by)) != 0)
        return sn_fail_memory(error);
    return status;
}

int64_t sn_statement_steps(const sn_statement *statement)
{
    int64_t steps = 0;

    for (size_t i = 0; i < json_array_size(statement->jobs); i++)
        steps += json_integer_value(json_object_get(json_array_get(statement->jobs, i), "steps"));
    return steps;
}

sn_status sn_statement_inherit(sn_statement *statement, const json_t *manifest, const char *stranger,
                               sn_error *error)
{
    json_t *given = json_object_get(manifest, "privacy"), *jobs = NULL;
    int other_training = 0;

    if (given && (json_unpack(given, "{so sb}", "jobs", &jobs, "other_training", &other_training) != 0 ||
                  !json_is_array(jobs) || json_array_size(jobs) > SN_MAX_STATED_JOBS))
        return fail_malformed(error);
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const sn_status status = inherit_entry(statement, json_array_get(jobs, i), stranger, error);
        if (status != SN_OK)
            return status;
    }
    /* Steps that no job explains, as in a file that has no statement, leave the mark. So does a stranger's
     * word that nothing has trained the model, since no entry would show whose word that was. */
    statement->other_training =
        other_training || (stranger && !statement->jobs) ||
        json_integer_value(json_object_get(manifest, "step")) > sn_statement_steps(statement);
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

static bool has_entry(const sn_statement *statement, const json_t *entry)
{
    for (size_t i = 0; i < json_array_size(statement->jobs); i++)
        if (json_equal(json_array_get(statement->jobs, i), entry))
            return true;
    return false;
}

sn_status sn_statement_merge(sn_statement *statement, const sn_statement *other, sn_error *error)
{
    sn_status status = SN_OK;

    statement->other_training |= other->other_training;
    for (size_t i = 0; status == SN_OK && i < json_array_size(other->jobs); i++) {
        json_t *entry = json_array_get(other->jobs, i);
        if (has_entry(statement, entry))
            continue;
        if (json_array_size(statement->jobs) < SN_MAX_MERGED_JOBS)
            status = append(statement, json_incref(entry), error);
        else
            statement->other_training = true;
    }
    return status;
}

sn_status sn_statement_own_jobs(sn_statement *out, const sn_statement *statement, sn_error *error)
{
    sn_status status = SN_OK;

    for (size_t i = 0; status == SN_OK && i < json_array_size(statement->jobs); i++) {
        json_t *entry = json_array_get(statement->jobs, i);
        if (!json_object_get(entry, "stated_by"))
            status = append(out, json_incref(entry), error);
    }
    return status;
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
