#include "server/keeper/sealing.h"

#include <sodium.h>

#include "server/common/system.h"

/* ---- Saving ---- */

/* Whatever the worker says of these fields is overruled. */
static sn_status write_manifest(sn_buffer *text, json_t *fields, const sn_worker *worker, sn_error *error)
{
    if (!fields)
        return sn_fail_message(error);
    json_object_del(fields, "format");
    json_object_del(fields, "kind");
    if (json_object_set_new(fields, "policy", sn_policy_to_json(&worker->terms.policy)) != 0 ||
        json_object_set_new(fields, "lineage", json_string(worker->lineage)) != 0)
        return sn_fail_memory(error);
    return sn_manifest_encode(text, SN_KIND_MODEL, fields, error);
}

static sn_status write_age_header(int output, sn_age_file_key *key, const sn_policy *policy,
                                  const sn_key_source *keys, sn_error *error)
{
    sn_age_recipient recipients[1 + SN_MAX_POLICY_RECIPIENTS] = {keys->recipient};
    sn_buffer header = {0};

    for (size_t i = 0; i < policy->recipient_count; i++)
        if (!sn_age_recipient_parse(&recipients[1 + i], policy->recipients[i]))
            return sn_fail(error, SN_INTERNAL, "bad_recipient", "policy.recipients",
                           "a recipient is not valid");
    sn_status status = sn_age_header_make(&header, key, recipients, 1 + policy->recipient_count, error);
    if (status == SN_OK)
        status = sn_fd_write(output, sn_buffer_bytes(&header), error);
    sn_buffer_free(&header);
    return status;
}

/* Signs what the worker offers, and has it write the payload. */
static sn_status order_seal(int output, sn_worker *worker, const sn_message *offer, const sn_key_source *keys,
                            sn_error *error)
{
    sn_channel *channel = &worker->process.channel;
    sn_seal_order order;
    sn_digest digest;
    sn_buffer manifest = {0};
    sn_body body = {0};
    sn_outgoing request = {.kind = SN_MSG_SEAL, .note = SN_NOTE(order), .body = &body, .output = output};
    sn_status status;

    if ((status = sn_message_note(&digest, sizeof digest, offer, error)) == SN_OK &&
        (status = write_manifest(&manifest, offer->body.fields, worker, error)) == SN_OK &&
        (status = keys->sign(keys, &order.signature, sn_buffer_bytes(&manifest), &digest, error)) == SN_OK &&
        (status = write_age_header(output, &order.key, &worker->terms.policy, keys, error)) == SN_OK &&
        (status = sn_body_borrow(&body, SN_MANIFEST_TENSOR, SN_U8, 1, &manifest.size, manifest.data,
                                 error)) == SN_OK)
        status = sn_call(channel, &request, NULL, error);
    sodium_memzero(&order, sizeof order);
    sn_body_clear(&body);
    sn_buffer_free(&manifest);
    return status;
}

sn_status sn_seal_model(int output, sn_worker *worker, const sn_key_source *keys, sn_error *error)
{
    sn_channel *channel = &worker->process.channel;
    sn_message offer;
    sn_error ignored;

    sn_status status = sn_call(channel, &(sn_outgoing){.kind = SN_MSG_SAVE}, &offer, error);
    if (status == SN_OK)
        status = order_seal(output, worker, &offer, keys, error);
    sn_message_clear(&offer);
    /* Wherever it failed, the worker may be waiting for its order. One that cannot be released is of no use.
     */
    if (status != SN_OK && sn_call(channel, &(sn_outgoing){.kind = SN_MSG_CANCEL}, NULL, &ignored) != SN_OK)
        channel->broken = true;
    return status;
}

/* ---- Loading ---- */

/* The parser's own errors could quote the manifest, so they are not passed on. */
static sn_status inherit(sn_worker *worker, const json_t *manifest, const sn_session_record *record,
                         sn_error *error)
{
    const json_t *policy_json = json_object_get(manifest, "policy");
    const char *lineage = json_string_value(json_object_get(manifest, "lineage"));
    sn_policy policy;

    if (!policy_json || sn_policy_from_json(&policy, policy_json, error) != SN_OK)
        return sn_fail(error, SN_INVALID, "bad_manifest", NULL,
                       "the sealed file's policy is missing, not valid, or needs a newer daemon");
    if (!lineage || strlen(lineage) != SN_LINEAGE_SIZE - 1 || lineage[strspn(lineage, "0123456789abcdef")])
        return sn_fail(error, SN_INVALID, "bad_manifest", NULL,
                       "the sealed file's lineage must be %d hexadecimal digits", SN_LINEAGE_SIZE - 1);
    worker->terms.policy = sn_policy_merge(record->has_policy ? &record->policy : NULL, &policy);
    memcpy(worker->lineage, lineage, SN_LINEAGE_SIZE);
    return SN_OK;
}

static sn_status verify(sn_worker *worker, const sn_message *opened, const sn_session_record *record,
                        sn_error *error)
{
    const sn_tensor *text = sn_body_find(&opened->body, SN_MANIFEST_TENSOR);
    json_t *manifest = NULL;
    sn_claim claim;
    sn_status status;

    if (!text || sn_message_note(&claim, sizeof claim, opened, error) != SN_OK)
        return sn_fail_message(error);
    if ((status = sn_sealed_verify(&claim.signature, sn_tensor_bytes(text), &claim.digest, error)) == SN_OK &&
        (status = sn_manifest_parse(&manifest, sn_tensor_bytes(text), SN_KIND_MODEL, error)) == SN_OK)
        status = inherit(worker, manifest, record, error);
    sn_signer_format(worker->terms.signer, &claim.signature.signer);
    json_decref(manifest);
    return status;
}

sn_status sn_load_model(sn_worker **out, const sn_region *file, const sn_session_record *record,
                        sn_worker_kind *kind, const sn_key_source *keys, sn_error *error)
{
    bool sealed = sn_age_detect(sn_region_bytes(file));
    sn_age_file_key key = {0};
    sn_outgoing request = {.kind = SN_MSG_OPEN, .file = file, .note = sealed ? SN_NOTE(key) : (sn_bytes){0}};
    sn_message opened = {0};
    sn_worker *worker = NULL;
    sn_status status = SN_OK;

    if (file->size == 0)
        status = sn_fail(error, SN_INVALID, "damaged_file", NULL, "the body is empty; send a model file");
    else if (file->size > kind->setup.memory_limit)
        status = sn_fail(error, SN_TOO_LARGE, "too_large", NULL,
                         "the file is larger than a session's memory, %zu bytes", kind->setup.memory_limit);
    else if (sealed)
        status = keys->unwrap(keys, &key, sn_region_bytes(file), error);
    if (status == SN_OK)
        status = sn_worker_start(&worker, kind, record, error);
    if (status == SN_OK)
        status = sn_call(&worker->process.channel, &request, &opened, error);
    if (status == SN_OK && sealed)
        status = verify(worker, &opened, record, error);
    if (status == SN_OK)
        status = sn_worker_begin(worker, NULL, NULL, error);

    sodium_memzero(&key, sizeof key);
    sn_message_clear(&opened);
    if (status != SN_OK)
        sn_worker_stop(worker);
    *out = status == SN_OK ? worker : NULL;
    return status;
}
