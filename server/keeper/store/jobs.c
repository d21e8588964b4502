#include "server/keeper/store/jobs.h"

#include <stdio.h>
#include <stdlib.h>

#include "proto/fields.h"
#include "server/keeper/store/database.h"

#define COPY_TEXT(array, row, column) snprintf(array, sizeof(array), "%s", sql_text(row, column))

/* Of one key's records: those that a budget needs, and the rest that have ended. */
enum { MOST_CHARGES = 10000, MOST_KEPT = 1000 };

/* A damaged record may be one, so it counts as one. */
#define IS_CHARGE                                                                                            \
    "(dataset IN (SELECT id FROM datasets) AND iif(json_valid(plan), json_extract(plan, '$.noise'), 1) IS "  \
    "NOT 0)"

const char *const sn_job_state_names[] = {"running", "done", "failed", "cancelled", NULL};

/* As JSON, which gives each double back exactly: later jobs are composed with these figures. */
static sn_status plan_text(sn_buffer *text, const sn_job_plan *plan, sn_error *error)
{
    json_t *json = json_pack("{sI sI sI sI sf sf sf sf}", "steps", (json_int_t)plan->steps, "batch",
                             (json_int_t)plan->batch, "rows", (json_int_t)plan->rows, "first_step",
                             (json_int_t)plan->first_step, "clip", plan->clip, "noise", plan->noise,
                             "epsilon", plan->epsilon, "delta", plan->delta);

    return sql_print_json(text, json, error);
}

static bool read_plan(sn_job_plan *plan, const char *text)
{
    json_t *json = json_loads(text, 0, NULL);
    json_int_t steps = 0, batch = 0, rows = 0, first_step = 0;
    const bool is_whole = json_unpack(json, "{sI sI sI sI sF sF sF sF}", "steps", &steps, "batch", &batch,
                                      "rows", &rows, "first_step", &first_step, "clip", &plan->clip, "noise",
                                      &plan->noise, "epsilon", &plan->epsilon, "delta", &plan->delta) == 0;

    json_decref(json);
    plan->steps = steps;
    plan->batch = batch;
    plan->rows = rows;
    plan->first_step = first_step;
    return is_whole && steps > 0 && batch > 0 && rows >= batch;
}

static sn_status check_room(sn_store *store, const sn_job *job, sn_error *error)
{
    int64_t charges = 0;

    if (job->plan.noise == 0)
        return SN_OK;
    const sn_status status = sql_query(store, "SELECT count(*) FROM jobs WHERE key = ? AND " IS_CHARGE,
                                       SQL_VALUES(job->key), sql_read_integer, &charges, error);
    if (status != SN_OK || charges < MOST_CHARGES)
        return status;
    return sn_fail(
        error, SN_CONFLICT, "too_many_jobs", NULL,
        "this key has been charged for %d jobs, the most that the ledger keeps; deleting a dataset "
        "frees those on it",
        MOST_CHARGES);
}

static sn_status forget_old_jobs(sn_store *store, const char *key, sn_error *error)
{
    /* Nobody can see these, and no budget needs them. */
    const sn_status status =
        sql_run(store,
                "DELETE FROM jobs WHERE state != 'running' AND key NOT IN (SELECT id FROM keys)"
                " AND dataset NOT IN (SELECT id FROM datasets)",
                NULL, error);

    if (status != SN_OK)
        return status;
    return sql_run(
        store,
        "DELETE FROM jobs WHERE rowid IN (SELECT rowid FROM jobs WHERE key = ? AND state != 'running'"
        " AND NOT " IS_CHARGE " ORDER BY ended DESC, rowid DESC LIMIT -1 OFFSET ?)",
        SQL_VALUES(key, SQL_INTEGER(MOST_KEPT)), error);
}

sn_status sn_store_add_job(sn_store *store, const sn_job *job, const sn_job_ticket *ticket, sn_spending spent,
                           sn_status (*guard)(void *context, sn_error *error), void *context, sn_error *error)
{
    sn_buffer plan = {0};
    sn_status status = sql_begin(store, error);

    if (status == SN_OK && (status = check_room(store, job, error)) == SN_OK &&
        (status = guard(context, error)) == SN_OK &&
        (status = plan_text(&plan, &job->plan, error)) == SN_OK &&
        (status = sql_run(store,
                          "INSERT INTO jobs (id, key, session, dataset, request_key, request, plan)"
                          " VALUES (?, ?, ?, ?, ?, ?, ?)",
                          SQL_VALUES(job->id, job->key, job->session, job->dataset, ticket->key,
                                     ticket->digest, (const char *)plan.data),
                          error)) == SN_OK)
        status = sql_run(store, "UPDATE jobs SET spent = ?, key_spent = ? WHERE id = ?",
                         SQL_VALUES(SQL_REAL(spent.by_all), SQL_REAL(spent.by_key), job->id), error);
    if (status == SN_OK)
        status = forget_old_jobs(store, job->key, error);
    sn_buffer_free(&plan);
    return sql_finish(store, status, error);
}

sn_status sn_store_update_job(sn_store *store, const sn_job *job, sn_error *error)
{
    const bool failed = job->state == SN_JOB_FAILED;

    return sql_run(store,
                   "UPDATE jobs SET state = ?1, step = ?2, cause_code = ?3, cause = ?4,"
                   " ended = iif(?1 = 'running', NULL, " SQL_NOW ") WHERE id = ?5 AND state = 'running'",
                   SQL_VALUES(sn_job_state_names[job->state], SQL_INTEGER(job->step),
                              failed ? job->cause.code : NULL, failed ? job->cause.message : NULL, job->id),
                   error);
}

sn_status sn_store_cancel_all_jobs(sn_store *store, sn_error *error)
{
    return sql_run(store, "UPDATE jobs SET state = 'cancelled', ended = " SQL_NOW " WHERE state = 'running'",
                   NULL, error);
}

typedef struct {
    sn_job_visitor *visit;
    void *context;
} visitor;

static sn_status visit_row(void *context, sqlite3_stmt *row, sn_error *error)
{
    const visitor *v = context;
    const int state = sn_names_find(sn_job_state_names, sql_text(row, 6));
    sn_job job = {.state = (sn_job_state)state, .step = sqlite3_column_int64(row, 7)};

    COPY_TEXT(job.id, row, 0);
    COPY_TEXT(job.key, row, 1);
    COPY_TEXT(job.session, row, 2);
    COPY_TEXT(job.dataset, row, 3);
    COPY_TEXT(job.owner, row, 4);
    COPY_TEXT(job.cause.code, row, 8);
    COPY_TEXT(job.cause.message, row, 9);
    COPY_TEXT(job.created, row, 10);
    COPY_TEXT(job.ended, row, 11);
    if (state < 0 || !read_plan(&job.plan, sql_text(row, 5)))
        return sn_fail(error, SN_INTERNAL, "store_failed", NULL, "the record of job %s is damaged", job.id);
    return v->visit(v->context, &job, error);
}

sn_status sn_store_each_job(sn_store *store, sn_job_filter filter, sn_job_visitor *visit, void *context,
                            sn_error *error)
{
    char sql[512];

    /* A term for each member that is set, so that SQLite can use an index. */
    snprintf(
        sql, sizeof sql,
        "SELECT * FROM (SELECT j.id, j.key, session, dataset, d.key, plan, state, step, cause_code, cause,"
        " j.created, ended, j.rowid AS place FROM jobs j LEFT JOIN datasets d ON d.id = dataset"
        " WHERE true%s%s%s%s ORDER BY state = 'running' DESC, place DESC LIMIT ?4) ORDER BY place",
        filter.id ? " AND j.id = ?1" : "", filter.dataset ? " AND dataset = ?2" : "",
        filter.visible_to ? " AND ?3 IN (j.key, d.key)" : "",
        filter.is_running ? " AND state = 'running'" : "");
    return sql_query(
        store, sql,
        SQL_VALUES(filter.id, filter.dataset, filter.visible_to, SQL_INTEGER(filter.most ? filter.most : -1)),
        visit_row, &(visitor){visit, context}, error);
}

static sn_status append_job(void *out, const sn_job *job, sn_error *error)
{
    sn_job_list *list = out;

    if (list->count == list->room) {
        sn_job *grown = reallocarray(list->jobs, 2 * list->room + 1, sizeof *grown);
        if (!grown)
            return sn_fail_memory(error);
        list->jobs = grown;
        list->room = 2 * list->room + 1;
    }
    list->jobs[list->count++] = *job;
    return SN_OK;
}

sn_status sn_store_list_jobs(sn_store *store, sn_job_list *out, sn_job_filter filter, sn_error *error)
{
    return sn_store_each_job(store, filter, append_job, out, error);
}

static sn_status copy_job(void *out, const sn_job *job, sn_error *error)
{
    (void)error;
    *(sn_job *)out = *job;
    return SN_OK;
}

sn_status sn_store_find_job(sn_store *store, sn_job *out, sn_job_filter filter, sn_error *error)
{
    *out = (sn_job){0};
    const sn_status status = sn_store_each_job(store, filter, copy_job, out, error);

    if (status == SN_OK && !out->id[0])
        return sn_fail(error, SN_NOT_FOUND, "no_such_job", NULL, "there is no such job");
    return status;
}

static sn_status read_ticket(void *id, sqlite3_stmt *row, sn_error *error)
{
    if (!sqlite3_column_int(row, 1))
        return sn_fail(error, SN_CONFLICT, "key_reused", "key",
                       "job %s was started with this key and another request; choose a new key",
                       sql_text(row, 0));
    snprintf(id, SN_MAX_ID, "%s", sql_text(row, 0));
    return SN_OK;
}

sn_status sn_store_redeem_ticket(sn_store *store, char id[SN_MAX_ID], const char *session,
                                 const sn_job_ticket *ticket, sn_error *error)
{
    id[0] = '\0';
    return sql_query(store, "SELECT id, request = ? FROM jobs WHERE session = ? AND request_key = ?",
                     SQL_VALUES(ticket->digest, session, ticket->key), read_ticket, id, error);
}

static sn_status refuse_for_job(void *unused, sqlite3_stmt *row, sn_error *error)
{
    (void)unused;
    return sn_fail(error, SN_CONFLICT, "job_running", NULL,
                   "the session is running job %s; wait for it, or cancel it", sql_text(row, 0));
}

sn_status sn_store_check_no_job(sn_store *store, const char *session, sn_error *error)
{
    return sql_query(store, "SELECT id FROM jobs WHERE session = ? AND state = 'running'",
                     SQL_VALUES(session), refuse_for_job, NULL, error);
}

sn_status sn_store_count_running_jobs(sn_store *store, int64_t *out, sn_error *error)
{
    return sql_query(store, "SELECT count(*) FROM jobs WHERE state = 'running'", NULL, sql_read_integer, out,
                     error);
}
