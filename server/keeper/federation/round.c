#include "server/keeper/federation/round.h"

#include "proto/fields.h"

sn_status sn_round_write(json_t *fields, const sn_worker *worker, bool is_checkpoint, sn_error *error)
{
    const sn_statement *pending = &worker->tally_privacy;

    json_object_del(fields, "round");
    json_object_del(fields, "tally_privacy");
    if (worker->terms.round > 0 &&
        json_object_set_new(fields, "round", json_integer(worker->terms.round)) != 0)
        return sn_fail_memory(error);
    if (!is_checkpoint || (!pending->jobs && !pending->other_training))
        return SN_OK;
    if (json_object_set_new(fields, "tally_privacy", json_object()) != 0)
        return sn_fail_memory(error);
    return sn_statement_write(json_object_get(fields, "tally_privacy"), pending, error);
}

sn_status sn_round_inherit(sn_worker *worker, const json_t *manifest, bool is_checkpoint, sn_error *error)
{
    if (sn_field_integer(&worker->terms.round, manifest, "round", 0, SN_MAX_COUNT, error) != SN_OK)
        return sn_fail(error, SN_INVALID, "bad_manifest", NULL, "the sealed file's round is not valid");
    if (!is_checkpoint)
        return SN_OK;
    return sn_statement_inherit(&worker->tally_privacy, json_object_get(manifest, "tally_privacy"), NULL,
                                error);
}
