#include "server/worker/model_file.h"

#include <malloc.h>
#include <sodium.h>

#include "server/common/system.h"
#include "server/worker/tinymaix/import.h"

static sn_status decrypt(sn_buffer *out, const sn_region *file, const sn_age_file_key *key, sn_error *error)
{
    sn_bytes header, payload;
    size_t size;
    sn_status status;

    if ((status = sn_age_split(&header, &payload, sn_region_bytes(file), error)) != SN_OK ||
        (status = sn_age_plain_size(&size, payload.size, error)) != SN_OK)
        return status;
    if (size > 0 && !sn_buffer_reserve(out, size))
        return sn_fail_memory(error);
    return sn_age_payload_decrypt(sn_buffer_sink(out), payload, key, error);
}

sn_status sn_model_file_unseal(sn_model_file *out, const sn_region *file, const sn_age_file_key *key,
                               const char *kind, sn_error *error)
{
    const sn_status status = decrypt(&out->decrypted, file, key, error);

    return status != SN_OK ? status
                           : sn_sealed_parse(&out->content, sn_buffer_bytes(&out->decrypted), kind, error);
}

static sn_status open_sealed(sn_model_file *file, sn_claim *claim, sn_body *reply, const sn_message *request,
                             sn_error *error)
{
    const sn_sealed *content = &file->content;
    const char *kind = request->kind == SN_MSG_OPEN     ? SN_KIND_MODEL
                       : request->kind == SN_MSG_RESUME ? SN_KIND_CHECKPOINT
                                                        : SN_KIND_CONTRIBUTION;
    sn_age_file_key key;
    sn_status status = sn_message_note(&key, sizeof key, request, error);

    if (status == SN_OK)
        status = sn_model_file_unseal(file, &request->file, &key, kind, error);
    sodium_memzero(&key, sizeof key);
    if (status != SN_OK)
        return status;
    if (!content->is_signed)
        return sn_fail(error, SN_INVALID, "bad_signature", NULL, "the sealed file is not signed%s",
                       request->kind == SN_MSG_OPEN ? "; sign it, or load it in plain" : "");
    claim->signature = content->signature;
    status = sn_sealed_digest(&claim->digest, content->body.tensors, content->body.tensor_count, error);
    if (status != SN_OK)
        return status;
    return sn_body_borrow(reply, SN_MANIFEST_TENSOR, SN_U8, 1, &content->manifest_text.size,
                          content->manifest_text.data, error);
}

sn_status sn_model_file_open(sn_model_file *out, sn_channel *keeper, sn_message *request)
{
    sn_claim claim = {0};
    sn_body reply = {0};
    sn_error error;
    sn_status status;

    out->is_checkpoint = request->kind == SN_MSG_RESUME;
    if (request->kind != SN_MSG_OPEN || request->note.size > 0) {
        status = open_sealed(out, &claim, &reply, request, &error);
    } else {
        out->plain_file = request->file;
        request->file = (sn_region){0};
        const sn_bytes plain = sn_region_bytes(&out->plain_file);
        out->is_tinymaix = sn_tinymaix_detect(plain);
        status = out->is_tinymaix ? SN_OK : sn_sealed_parse(&out->content, plain, SN_KIND_MODEL, &error);
    }
    sn_answer(keeper, status, (sn_outgoing){.note = SN_NOTE(claim), .body = &reply}, &error);
    sn_body_clear(&reply);
    return status;
}

void sn_model_file_close(sn_model_file *file)
{
    sn_sealed_clear(&file->content);
    sn_buffer_free(&file->decrypted);
    sn_region_free(&file->plain_file);
}

/* The first of two passes over the tensors: the keeper must sign their digest before they can be written. */
static sn_status offer(sn_snapshot *snapshot, sn_channel *keeper, sn_error *error)
{
    sn_digest digest;
    sn_body fields = {.fields = snapshot->parts.fields};
    sn_status status = sn_sealed_digest_from(&digest, snapshot->parts.tensors, snapshot->parts.tensor_count,
                                             sn_snapshot_source(snapshot), error);

    if (status != SN_OK)
        return status;
    return sn_send(keeper, &(sn_outgoing){.kind = SN_MSG_DONE, .note = SN_NOTE(digest), .body = &fields},
                   error);
}

static sn_status seal(sn_snapshot *snapshot, sn_message *request, sn_error *error)
{
    const sn_tensor *manifest = sn_body_find(&request->body, SN_MANIFEST_TENSOR);
    sn_seal_order order;

    if (request->kind != SN_MSG_SEAL || !manifest || !request->fds[SN_FD_OUTPUT] ||
        sn_message_note(&order, sizeof order, request, error) != SN_OK)
        return sn_fail_message(error);

    sn_sealed_parts parts = {sn_tensor_bytes(manifest), &order.signature, snapshot->parts.tensors,
                             snapshot->parts.tensor_count};
    sn_status status = sn_sealed_write_from(sn_fd_sink(&request->fds[SN_FD_OUTPUT]), &parts,
                                            sn_snapshot_source(snapshot), &order.key, error);
    sodium_memzero(&order, sizeof order);
    return status;
}

sn_status sn_model_file_save(bool *written, sn_session *session, sn_snapshot_kind kind, sn_channel *keeper,
                             sn_error *error)
{
    sn_snapshot snapshot;
    sn_status status = sn_snapshot_take(&snapshot, session, kind, error);

    *written = false;
    if (status == SN_OK && (status = offer(&snapshot, keeper, error)) == SN_OK) {
        sn_message request;
        status = sn_receive(keeper, &request, error);
        if (status == SN_OK && request.kind != SN_MSG_CANCEL) {
            status = seal(&snapshot, &request, error);
            *written = status == SN_OK;
        }
        sn_message_clear(&request);
    }
    sn_snapshot_clear(&snapshot);
    malloc_trim(0);
    return status;
}
