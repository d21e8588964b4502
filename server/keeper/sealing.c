#include "server/keeper/sealing.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

#include "server/common/system.h"
#include "server/keeper/admission.h"
#include "server/keeper/federation/contribution.h"
#include "server/keeper/federation/round.h"

#define MANIFEST_ALLOWANCE ((uint64_t)64 << 20) /* what a file may hold beyond the session's memory */

static const struct {
    const char *name;
    sn_message_kind save, open;
} kinds[] = {
    [SN_FILE_MODEL] = {SN_KIND_MODEL, SN_MSG_SAVE, SN_MSG_OPEN},
    [SN_FILE_CHECKPOINT] = {SN_KIND_CHECKPOINT, SN_MSG_CHECKPOINT, SN_MSG_RESUME},
    [SN_FILE_CONTRIBUTION] = {SN_KIND_CONTRIBUTION, SN_MSG_CONTRIBUTE, SN_MSG_INSPECT},
};

/* ---- Saving ---- */

/* Whatever the worker says of these fields is overruled. `signers` binds a session, so a model file has none.
 */
static sn_status write_manifest(sn_buffer *text, json_t *fields, sn_file_kind kind, sn_worker *worker,
                                sn_error *error)
{
    if (!fields)
        return sn_fail_message(error);
    if (kind == SN_FILE_CONTRIBUTION)
        return sn_contribution_write(text, fields, worker, error);

    json_t *policy = sn_policy_to_json(&worker->terms.policy, &worker->policy_keys);
    json_object_del(fields, "format");
    json_object_del(fields, "kind");
    if (kind == SN_FILE_MODEL)
        json_object_del(policy, "signers");
    if (json_object_set_new(fields, "policy", policy) != 0 ||
        json_object_set_new(fields, "lineage", json_string(worker->lineage)) != 0 ||
        (kind == SN_FILE_CHECKPOINT &&
         (json_object_set_new(fields, "session", json_string(worker->terms.id)) != 0 ||
          json_object_set_new(fields, "model_signer", json_string(worker->terms.signer)) != 0 ||
          json_object_set_new(fields, "file_policy", sn_digest_to_json(&worker->file_policy)) != 0)))
        return sn_fail_memory(error);

    sn_status status = sn_worker_state_privacy(worker, fields, error);
    if (status == SN_OK)
        status = sn_round_write(fields, worker, kind == SN_FILE_CHECKPOINT, error);
    return status == SN_OK ? sn_manifest_encode(text, kinds[kind].name, fields, error) : status;
}

static sn_status write_age_header(sn_sink output, sn_age_file_key *key, sn_file_kind kind,
                                  const sn_worker *worker, sn_key_source *keys, sn_error *error)
{
    sn_age_recipient recipients[1 + SN_MAX_RECIPIENTS] = {kind == SN_FILE_CONTRIBUTION
                                                              ? worker->terms.policy.federation.aggregator
                                                              : keys->current(keys).recipient};
    const sn_key_list *listed = worker->policy_keys.recipients;
    const size_t others = kind == SN_FILE_MODEL ? sn_key_list_count(listed) : 0;
    sn_buffer header = {0};

    for (size_t i = 0; i < others; i++)
        memcpy(recipients[1 + i].bytes, sn_key_list_at(listed, i), SN_PUBLIC_KEY_SIZE);
    sn_status status = sn_age_header_make(&header, key, recipients, 1 + others, error);
    if (status == SN_OK)
        status = sn_sink_write(output, sn_buffer_bytes(&header), error);
    sn_buffer_free(&header);
    return status;
}

/* The payload comes through a pipe, so that no worker ever holds a file of the state folder. */
static sn_status collect_payload(sn_sink output, sn_worker *worker, sn_outgoing request, sn_error *error)
{
    sn_channel *channel = &worker->process.channel;
    sn_message reply;
    sn_error cause;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return sn_fail_system(error, "make a pipe");
    request.output = ends[1];
    sn_status status = sn_send(channel, &request, error);
    sn_fd_close(&ends[1]);
    if (status != SN_OK) {
        sn_fd_close(&ends[0]);
        return status;
    }
    status =
        sn_pour(output, ends[0], 2 * (uint64_t)worker->kind->setup.memory_limit + MANIFEST_ALLOWANCE, error);
    sn_fd_close(&ends[0]); /* which fails the worker's next write, if the output has failed */
    if (sn_receive_reply(channel, &reply, &cause) != SN_OK && status == SN_OK)
        status = (*error = cause).status;
    sn_message_clear(&reply);
    return status;
}

/* Signs what the worker offers, and has it write the payload. */
static sn_status order_seal(sn_sink output, sn_file_kind kind, sn_worker *worker, const sn_message *offer,
                            sn_key_source *keys, sn_error *error)
{
    /* A site keeps its place when it rotates its keys, and has just one even if two of them are listed. */
    const sn_key_list *signers = kind == SN_FILE_CONTRIBUTION ? worker->policy_keys.sites : NULL;
    sn_seal_order order;
    sn_digest digest;
    sn_buffer manifest = {0};
    sn_body body = {0};
    sn_status status;

    if ((status = sn_message_note(&digest, sizeof digest, offer, error)) == SN_OK &&
        (status = write_manifest(&manifest, offer->body.fields, kind, worker, error)) == SN_OK &&
        (status = keys->sign(keys, &order.signature, sn_buffer_bytes(&manifest), &digest, signers, error)) ==
            SN_OK &&
        (status = write_age_header(output, &order.key, kind, worker, keys, error)) == SN_OK &&
        (status = sn_body_borrow(&body, SN_MANIFEST_TENSOR, SN_U8, 1, &manifest.size, manifest.data,
                                 error)) == SN_OK)
        status = collect_payload(
            output, worker, (sn_outgoing){.kind = SN_MSG_SEAL, .note = SN_NOTE(order), .body = &body}, error);
    sodium_memzero(&order, sizeof order);
    sn_body_clear(&body);
    sn_buffer_free(&manifest);
    return status;
}

/* A worker that cannot be released is of no use. */
void sn_seal_cancel(sn_worker *worker)
{
    sn_error ignored;

    if (sn_call(&worker->process.channel, &(sn_outgoing){.kind = SN_MSG_CANCEL}, NULL, &ignored) != SN_OK)
        worker->process.channel.broken = true;
}

sn_status sn_seal(sn_sink output, int64_t *step, sn_file_kind kind, sn_worker *worker, sn_key_source *keys,
                  sn_error *error)
{
    sn_channel *channel = &worker->process.channel;
    const sn_outgoing request = {.kind = kinds[kind].save};
    sn_message offer;

    sn_status status = sn_call(channel, &request, &offer, error);
    if (status == SN_OK)
        status = order_seal(output, kind, worker, &offer, keys, error);
    *step = json_integer_value(json_object_get(offer.body.fields, "step"));
    sn_message_clear(&offer);
    if (status != SN_OK)
        sn_seal_cancel(worker);
    return status;
}

/* ---- Loading ---- */

/* The parser's own errors could quote the manifest, so they are not passed on. */
static sn_status inherit(sn_worker *worker, const json_t *manifest, sn_error *error)
{
    const json_t *policy = json_object_get(manifest, "policy");
    const char *lineage = json_string_value(json_object_get(manifest, "lineage"));

    if (!policy || sn_policy_from_json(&worker->terms.policy, &worker->policy_keys, policy, error) != SN_OK)
        return sn_fail(error, SN_INVALID, "bad_manifest", NULL,
                       "the sealed file's policy is missing, not valid, or needs a newer daemon");
    if (!lineage || strlen(lineage) != SN_LINEAGE_SIZE - 1 || lineage[strspn(lineage, "0123456789abcdef")])
        return sn_fail(error, SN_INVALID, "bad_manifest", NULL,
                       "the sealed file's lineage must be %d hexadecimal digits", SN_LINEAGE_SIZE - 1);
    memcpy(worker->lineage, lineage, SN_LINEAGE_SIZE);
    worker->stored_step = json_integer_value(json_object_get(manifest, "step"));
    return SN_OK;
}

static sn_status inherit_statement(sn_worker *worker, const json_t *manifest, const sn_signer *signer,
                                   sn_key_source *keys, sn_error *error)
{
    char name[SN_SIGNER_TEXT_SIZE];

    sn_signer_format(name, signer);
    return sn_statement_inherit(&worker->privacy, manifest, keys->is_own_signer(keys, signer) ? NULL : name,
                                error);
}

static sn_status admit_model(sn_worker *worker, const sn_signer *signer,
                             const sn_session_conditions *conditions, sn_error *error)
{
    sn_signer_format(worker->terms.signer, signer);
    return sn_admit_sealed_file(worker, conditions, error);
}

/* Anyone can encrypt to the daemon, so only its own signature makes a checkpoint one. */
static sn_status admit_checkpoint(sn_worker *worker, const json_t *manifest, const sn_signer *signer,
                                  sn_key_source *keys, sn_error *error)
{
    const char *session = json_string_value(json_object_get(manifest, "session"));
    const char *model_signer = json_string_value(json_object_get(manifest, "model_signer"));

    if (!keys->is_own_signer(keys, signer) || !session || !model_signer ||
        strcmp(session, worker->terms.id) != 0)
        return sn_fail(error, SN_INVALID, "bad_manifest", NULL,
                       "this daemon did not make it for this session");
    snprintf(worker->terms.signer, sizeof worker->terms.signer, "%s", model_signer);
    /* Checkpoints from before federations have none. */
    if (!sn_digest_from_json(&worker->file_policy, json_object_get(manifest, "file_policy")))
        worker->file_policy = sn_policy_digest(&worker->terms.policy, &worker->policy_keys);
    return SN_OK;
}

/* Checks the signature of what a worker has opened, and only then parses its manifest. */
static sn_status verify(json_t **manifest, sn_signer *signer, const sn_message *opened, sn_file_kind kind,
                        sn_error *error)
{
    const sn_tensor *text = sn_body_find(&opened->body, SN_MANIFEST_TENSOR);
    sn_claim claim;

    if (!text || sn_message_note(&claim, sizeof claim, opened, error) != SN_OK)
        return sn_fail_message(error);
    *signer = claim.signature.signer;
    const sn_status status = sn_sealed_verify(&claim.signature, sn_tensor_bytes(text), &claim.digest, error);
    return status == SN_OK ? sn_manifest_parse(manifest, sn_tensor_bytes(text), kinds[kind].name, error)
                           : status;
}

static sn_status admit(sn_worker *worker, const sn_message *opened, sn_file_kind kind,
                       const sn_session_conditions *conditions, sn_key_source *keys, sn_error *error)
{
    json_t *manifest = NULL;
    sn_signer signer;
    sn_status status;

    if ((status = verify(&manifest, &signer, opened, kind, error)) == SN_OK &&
        (status = inherit(worker, manifest, error)) == SN_OK &&
        (status = sn_round_inherit(worker, manifest, kind == SN_FILE_CHECKPOINT, error)) == SN_OK &&
        (status = inherit_statement(worker, manifest, &signer, keys, error)) == SN_OK)
        status = kind == SN_FILE_MODEL ? admit_model(worker, &signer, conditions, error)
                                       : admit_checkpoint(worker, manifest, &signer, keys, error);
    json_decref(manifest);
    return status;
}

static sn_status check_size(const sn_region *file, sn_file_kind kind, size_t memory, sn_error *error)
{
    if (file->size == 0)
        return sn_fail(error, SN_INVALID, "damaged_file", NULL, "the body is empty; send a %s file",
                       kinds[kind].name);
    if (file->size > memory)
        return sn_fail(error, SN_TOO_LARGE, "too_large", NULL,
                       "the file is larger than the session's memory, %zu bytes", memory);
    return SN_OK;
}

sn_status sn_unseal(sn_worker **out, const sn_region *file, sn_file_kind kind,
                    const sn_session_record *record, const sn_session_conditions *conditions,
                    const sn_worker_kind *workers, sn_key_source *keys, sn_error *error)
{
    const bool is_model = kind == SN_FILE_MODEL, sealed = !is_model || sn_age_detect(sn_region_bytes(file));
    sn_age_file_key key = {0};
    const sn_outgoing request = {
        .kind = kinds[kind].open, .file = file, .note = sealed ? SN_NOTE(key) : (sn_bytes){0}};
    sn_message opened = {0};
    sn_worker *worker = NULL;
    sn_status status = is_model ? check_size(file, kind, sn_worker_memory(workers, record), error) : SN_OK;

    if (status == SN_OK && sealed)
        status = keys->unwrap(keys, &key, sn_region_bytes(file), error);
    if (status == SN_OK)
        status = sn_worker_start(&worker, workers, record, error);
    if (status == SN_OK && !sealed)
        status = sn_admit_plain_file(worker, conditions, error);
    if (status == SN_OK)
        status = sn_call(&worker->process.channel, &request, &opened, error);
    if (status == SN_OK && sealed)
        status = admit(worker, &opened, kind, conditions, keys, error);
    if (status == SN_OK)
        status = sn_worker_begin(worker, conditions->accepts, NULL, NULL, error);

    sodium_memzero(&key, sizeof key);
    sn_message_clear(&opened);
    if (status != SN_OK)
        sn_worker_stop(worker);
    *out = status == SN_OK ? worker : NULL;
    return status;
}

sn_status sn_inspect_contribution(json_t **manifest, sn_signer *signer, sn_age_file_key *key,
                                  const sn_region *file, const sn_session_record *record,
                                  const sn_worker_kind *workers, sn_key_source *keys, sn_error *error)
{
    const sn_file_kind kind = SN_FILE_CONTRIBUTION;
    const sn_outgoing request = {.kind = kinds[kind].open, .file = file, .note = SN_NOTE(*key)};
    sn_message opened = {0};
    sn_worker *worker = NULL;
    sn_status status;

    if ((status = check_size(file, kind, sn_worker_memory(workers, record), error)) == SN_OK &&
        (status = keys->unwrap(keys, key, sn_region_bytes(file), error)) == SN_OK &&
        (status = sn_worker_start(&worker, workers, record, error)) == SN_OK &&
        (status = sn_call(&worker->process.channel, &request, &opened, error)) == SN_OK)
        status = verify(manifest, signer, &opened, kind, error);
    sn_message_clear(&opened);
    sn_worker_stop(worker);
    return status;
}
