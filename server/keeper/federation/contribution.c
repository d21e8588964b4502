#include "server/keeper/federation/contribution.h"

#include <sodium.h>

#include "proto/fields.h"

sn_status sn_contribution_write(sn_buffer *text, const json_t *offered, sn_worker *worker, sn_error *error)
{
    sn_work_report work;

    if (!sn_work_report_read(&work, json_object_get(offered, "work")))
        return sn_fail_message(error);

    /* The aggregator has the statement of the model that it sent, so only what was done here is added. */
    sn_statement privacy = {.other_training = work.trained_openly};
    json_t *fields = json_pack("{ss sI so so}", "lineage", worker->lineage, "round",
                               (json_int_t)worker->terms.round + 1, "policy_digest",
                               sn_digest_to_json(&worker->file_policy), "work", sn_work_report_write(&work));
    sn_status status;

    if ((status = sn_statement_own_jobs(&privacy, &worker->privacy, error)) == SN_OK &&
        (status = sn_statement_write(fields, &privacy, error)) == SN_OK)
        status = sn_manifest_encode(text, SN_KIND_CONTRIBUTION, fields, error);
    sn_statement_clear(&privacy);
    json_decref(fields);
    return status;
}

static sn_status fail_field(const char *problem, sn_error *error)
{
    return sn_fail(error, SN_INVALID, "bad_contribution", NULL, "the contribution's %s", problem);
}

sn_status sn_contribution_read(sn_contribution *out, const json_t *manifest, const char *stranger,
                               sn_error *error)
{
    const json_t *lineage = json_object_get(manifest, "lineage");

    *out = (sn_contribution){0};
    if (json_string_length(lineage) != SN_LINEAGE_SIZE - 1)
        return fail_field("lineage is missing or not valid", error);
    memcpy(out->lineage, json_string_value(lineage), SN_LINEAGE_SIZE);
    if (sn_field_integer(&out->round, manifest, "round", 1, SN_MAX_COUNT, error) != SN_OK || out->round == 0)
        return fail_field("round is missing or not valid", error);
    if (!sn_digest_from_json(&out->policy, json_object_get(manifest, "policy_digest")))
        return fail_field("policy_digest is missing or not valid", error);
    if (!sn_work_report_read(&out->work, json_object_get(manifest, "work")))
        return fail_field("work is missing or not valid", error);
    if (out->work.steps == 0 || out->work.rows < out->work.steps)
        return fail_field("work must have a step, and a row for each step", error);

    const sn_status status = sn_statement_inherit(&out->privacy, manifest, stranger, error);
    out->privacy.other_training |=
        out->work.trained_openly || out->work.steps > sn_statement_steps(&out->privacy);
    return status;
}

void sn_contribution_clear(sn_contribution *contribution)
{
    sn_statement_clear(&contribution->privacy);
    sodium_memzero(contribution, sizeof *contribution);
}
