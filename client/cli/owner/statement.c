#include "client/cli/owner/statement.h"

#include "client/cli/report.h"

/* Whatever is not plainly "no other training" reads as the mark. */
json_t *statement_of(const model_file *file)
{
    const json_t *stated = json_object_get(file->content.manifest, "privacy");
    json_t *jobs = json_object_get(stated, "jobs");
    if (!*file->signer || !json_is_array(jobs))
        return NULL;
    return json_pack("{sO sb}", "jobs", jobs, "other_training",
                     !json_is_false(json_object_get(stated, "other_training")));
}

static void print_line(const char *text)
{
    json_t *line = json_pack("{ss}", "privacy", text);
    print_fields(line);
    json_decref(line);
}

static void print_job(json_t *job)
{
    const char *dataset, *witness = NULL;
    double epsilon, delta;
    json_int_t steps;
    if (json_unpack(job, "{ss sF sF sI s?s}", "dataset", &dataset, "epsilon", &epsilon, "delta", &delta,
                    "steps", &steps, "stated_by", &witness) != 0) {
        print_line("a job whose entry cannot be read");
        return;
    }
    json_t *text = json_sprintf(
        "epsilon %.6g at delta %g, in %" JSON_INTEGER_FORMAT " steps on dataset %s%s%s", epsilon, delta,
        steps, dataset, witness ? "; not vouched for by this signer, but passed on from " : "",
        witness ? witness : "");
    print_line(text ? json_string_value(text) : "?");
    json_decref(text);
}

/* Of all the jobs on the same dataset as jobs[last], if there are several and that is the last of them. */
static void print_total(const json_t *jobs, size_t last)
{
    const json_t *dataset = json_object_get(json_array_get(jobs, last), "dataset");
    double epsilon = 0, delta = 0;
    size_t count = 0;
    for (size_t i = json_array_size(jobs); i--;) {
        const json_t *job = json_array_get(jobs, i);
        if (!json_equal(json_object_get(job, "dataset"), dataset))
            continue;
        if (i > last)
            return;
        epsilon += json_number_value(json_object_get(job, "epsilon"));
        delta += json_number_value(json_object_get(job, "delta"));
        count++;
    }
    char text[160];
    snprintf(text, sizeof text, "that dataset's %zu jobs together: at most epsilon %.6g at delta %g", count,
             epsilon, delta);
    if (count > 1)
        print_line(text);
}

static void print_statement(const json_t *statement)
{
    const json_t *jobs = json_object_get(statement, "jobs");
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        print_job(json_array_get(jobs, i));
        print_total(jobs, i);
    }
    if (!jobs)
        print_line("no signed statement, so no guarantee");
    else if (json_is_true(json_object_get(statement, "other_training")))
        print_line(json_array_size(jobs) ? "ALSO trained outside these jobs, with no guarantee for those rows"
                                         : "trained outside any private job, so no guarantee");
    else
        print_line(json_array_size(jobs) ? "no other training" : "none spent, and no other training");
}

void statement_print_with_fields(json_t *facts)
{
    json_t *statement = json_incref(json_object_get(facts, "privacy"));
    json_object_del(facts, "privacy");
    print_fields(facts);
    print_statement(statement);
    json_decref(statement);
}
