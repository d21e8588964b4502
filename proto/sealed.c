/* The container half of sealed.h: the manifest, and where it and the signature lie in the file. */
#include "proto/sealed.h"

#include <sodium.h>

#include "proto/fields.h"
#include "proto/safetensors.h"

#define MANIFEST_KEY "sealnet"
#define SIGNER_KEY "sealnet.signer"
#define SIGNATURE_KEY "sealnet.signature"

#define invalid_file(error, problem) sn_fail(error, SN_INVALID, "invalid_file", NULL, "the file %s", problem)

/* Replaces a parser's error, which may name something inside the file. */
static sn_status conceal(sn_status status, const char *problem, sn_error *error)
{
    return status == SN_OK || status == SN_UNAVAILABLE ? status : invalid_file(error, problem);
}

static sn_status check_manifest(const json_t *manifest, const char *kind, sn_error *error)
{
    json_int_t format = json_integer_value(json_object_get(manifest, "format"));
    const char *found = json_string_value(json_object_get(manifest, "kind"));
    if (format > SN_SEALED_FORMAT)
        return sn_fail(
            error, SN_INVALID, "newer_format", NULL,
            "the file's format is newer than %d, the last that this version reads; upgrade sealnet",
            SN_SEALED_FORMAT);
    if (format < 1 || !found)
        return invalid_file(error, "has a manifest without a valid format and kind");
    if (kind && strcmp(found, kind) != 0)
        return sn_fail(error, SN_INVALID, "wrong_kind", NULL,
                       "the file is not of the kind needed here, \"%s\"", kind);
    return SN_OK;
}

sn_status sn_manifest_parse(json_t **out, sn_bytes text, const char *kind, sn_error *error)
{
    sn_status status =
        conceal(sn_json_parse(out, text, error), "has a manifest that is not valid JSON", error);
    if (status == SN_OK && (status = check_manifest(*out, kind, error)) != SN_OK) {
        json_decref(*out);
        *out = NULL;
    }
    return status;
}

sn_status sn_manifest_encode(sn_buffer *text, const char *kind, const json_t *fields, sn_error *error)
{
    size_t start = text->size;
    json_t *manifest = json_pack("{s:i, s:s}", "format", SN_SEALED_FORMAT, "kind", kind);
    bool built = manifest && (!fields || json_object_update_missing(manifest, (json_t *)fields) == 0);
    if (built)
        sn_json_append(text, manifest);
    json_decref(manifest);
    if (!built || text->failed)
        return sn_fail_memory(error);
    /* Better to refuse now than to seal a file that is past the reader's limits. */
    sn_status status = sn_json_parse(&manifest, (sn_bytes){text->data + start, text->size - start}, error);
    json_decref(manifest);
    if (status != SN_OK)
        text->size = start;
    return conceal(status, "would have a manifest that is too large or too deeply nested", error);
}

static json_t *metadata_for(const sn_sealed_parts *parts)
{
    const sn_signature *signature = parts->signature;
    char signer[SN_SIGNER_TEXT_SIZE], hex[2 * sizeof signature->bytes + 1];
    const char *manifest = (const char *)parts->manifest_text.data;

    /* Not with jansson's optional "s*", which also leaves a field out when memory runs out. */
    if (!signature)
        return json_pack("{s:s%}", MANIFEST_KEY, manifest, parts->manifest_text.size);
    sn_signer_format(signer, &signature->signer);
    sodium_bin2hex(hex, sizeof hex, signature->bytes, sizeof signature->bytes);
    return json_pack("{s:s%, s:s, s:s}", MANIFEST_KEY, manifest, parts->manifest_text.size, SIGNER_KEY,
                     signer, SIGNATURE_KEY, hex);
}

static sn_status make_header(sn_buffer *header, size_t *data_size, const sn_sealed_parts *parts,
                             sn_error *error)
{
    json_t *metadata = metadata_for(parts);
    if (!metadata)
        return sn_fail_memory(error);
    sn_status status =
        sn_safetensors_header(header, data_size, parts->tensors, parts->tensor_count, metadata, error);
    json_decref(metadata);
    return status;
}

sn_status sn_sealed_size(size_t *plain_size, const sn_sealed_parts *parts, sn_error *error)
{
    sn_buffer header = {0};
    size_t data_size = 0;
    sn_status status = make_header(&header, &data_size, parts, error);
    *plain_size = status == SN_OK ? header.size + data_size : 0; /* each is below PTRDIFF_MAX */
    sn_buffer_free(&header);
    return status;
}

sn_status sn_sealed_write(sn_sink sink, const sn_sealed_parts *parts, const sn_age_file_key *key,
                          sn_error *error)
{
    return sn_sealed_write_from(sink, parts, (sn_tensor_source){0}, key, error);
}

sn_status sn_sealed_write_from(sn_sink sink, const sn_sealed_parts *parts, sn_tensor_source source,
                               const sn_age_file_key *key, sn_error *error)
{
    sn_buffer header = {0};
    sn_age_writer *writer = NULL;
    sn_status status = make_header(&header, NULL, parts, error);
    if (status == SN_OK && key) {
        status = sn_age_writer_start(&writer, key, sink, error);
        sink = sn_age_writer_sink(writer);
    }
    if (status == SN_OK)
        status = sn_sink_write(sink, sn_buffer_bytes(&header), error);
    for (size_t i = 0; status == SN_OK && i < parts->tensor_count; i++)
        status = sn_tensor_source_write(sink, source, parts->tensors, i, error);
    if (status == SN_OK && key)
        status = sn_age_writer_finish(writer, error);
    sn_age_writer_free(writer);
    sn_buffer_free(&header);
    return status;
}

static sn_status read_signature(sn_sealed *sealed, sn_error *error)
{
    const char *signer = json_string_value(json_object_get(sealed->body.fields, SIGNER_KEY));
    const char *hex = json_string_value(json_object_get(sealed->body.fields, SIGNATURE_KEY));
    if (!signer && !hex)
        return SN_OK;
    sn_signature *signature = &sealed->signature;
    size_t digits = 2 * sizeof signature->bytes;
    if (!signer || !hex || strlen(hex) != digits || !sn_signer_parse(&signature->signer, signer) ||
        sodium_hex2bin(signature->bytes, sizeof signature->bytes, hex, digits, NULL, NULL, NULL) != 0)
        return sn_fail(error, SN_INVALID, "bad_signature", NULL,
                       "the file's signer or signature is malformed");
    sealed->is_signed = true;
    return SN_OK;
}

static sn_status read_metadata(sn_sealed *sealed, const char *kind, sn_error *error)
{
    const char *text = json_string_value(json_object_get(sealed->body.fields, MANIFEST_KEY));
    if (!text)
        return invalid_file(error,
                            "has no manifest in __metadata__." MANIFEST_KEY ", so it holds only weights");
    sealed->manifest_text = sn_text_bytes(text);
    sn_status status = sn_manifest_parse(&sealed->manifest, sealed->manifest_text, kind, error);
    return status == SN_OK ? read_signature(sealed, error) : status;
}

sn_status sn_sealed_parse(sn_sealed *out, sn_bytes plain, const char *kind, sn_error *error)
{
    *out = (sn_sealed){0};
    sn_status status =
        conceal(sn_safetensors_parse(&out->body, plain, error),
                "does not hold valid safetensors: it is damaged, cut short or of another type", error);
    if (status == SN_OK && (status = read_metadata(out, kind, error)) != SN_OK)
        sn_sealed_clear(out);
    return status;
}

sn_status sn_sealed_open(sn_sealed *out, sn_bytes plain, const char *kind, sn_error *error)
{
    sn_status status = sn_sealed_parse(out, plain, kind, error);
    if (status != SN_OK || !out->is_signed)
        return status;
    sn_digest digest;
    status = sn_sealed_digest(&digest, out->body.tensors, out->body.tensor_count, error);
    if (status == SN_OK)
        status = sn_sealed_verify(&out->signature, out->manifest_text, &digest, error);
    if (status != SN_OK)
        sn_sealed_clear(out);
    return status;
}

void sn_sealed_clear(sn_sealed *sealed)
{
    sn_body_clear(&sealed->body);
    json_decref(sealed->manifest);
    *sealed = (sn_sealed){0};
}
