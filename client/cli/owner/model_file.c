#include "client/cli/owner/model_file.h"

#include "client/cli/files.h"
#include "client/cli/report.h"
#include "proto/command.h"

/* Safetensors may start with a brace too, but as a length whose upper half is 0, which text never has. */
static bool looks_like_json(sn_bytes bytes)
{
    static const char skipped[] = " \t\r\n\xEF\xBB\xBF\xFE\xFF"; /* with its NUL, for UTF-16 and UTF-32 */
    size_t at = 0;
    if (bytes.size >= 8 && memcmp(bytes.data + 4, "\0\0\0\0", 4) == 0)
        return false;
    while (at < bytes.size && memchr(skipped, bytes.data[at], sizeof skipped))
        at++;
    return at < bytes.size && bytes.data[at] == '{';
}

bool model_file_read(model_file *file, const char *path)
{
    *file = (model_file){.path = path};
    if (!read_file(&file->bytes, path, SN_MAX_MODEL_BODY))
        return false;
    file->is_sealed = sn_age_detect(sn_buffer_bytes(&file->bytes));
    if (looks_like_json(sn_buffer_bytes(&file->bytes)))
        return fail("%s: this is JSON, not a saved model; a network file goes to 'sealnet train --network', "
                    "which saves one",
                    path);
    return true;
}

static bool decrypt(model_file *file, const owner_key *key)
{
    sn_buffer plain = {0};
    sn_error error;
    if (sn_age_decrypt(&plain, sn_buffer_bytes(&file->bytes), key->identities, key->identity_count, &error) !=
        SN_OK) {
        if (strcmp(error.code, "not_a_recipient") == 0)
            return fail("%s is sealed, but not to the key %s; name the right one with --owner", file->path,
                        key->path);
        return fail("%s: %s", file->path, error.message);
    }
    sn_buffer_free(&file->bytes);
    file->bytes = plain;
    return true;
}

bool model_file_has_one_recipient(const model_file *file)
{
    static const char stanza[] = "\n-> ";
    sn_bytes header, payload;
    sn_error error;
    size_t count = 0;
    if (sn_age_split(&header, &payload, sn_buffer_bytes(&file->bytes), &error) != SN_OK)
        return false;
    for (size_t at = 0; at < header.size; at++)
        count += sn_bytes_start_with((sn_bytes){header.data + at, header.size - at}, stanza);
    return count == 1;
}

static bool unseal(model_file *file, const char *key_path)
{
    owner_key key;
    bool ok = owner_key_read(&key, key_path) && decrypt(file, &key);
    owner_key_wipe(&key);
    if (!ok && model_file_has_one_recipient(file))
        note("it is sealed to one key alone, as a contribution is to its aggregator, or a model with no "
             "owner to its daemon");
    return ok;
}

static bool open_as(model_file *file, const char *path, const char *key_path, const char *kind)
{
    sn_error error;
    if (!model_file_read(file, path) || (file->is_sealed && !unseal(file, key_path)))
        return false;
    if (sn_sealed_open(&file->content, sn_buffer_bytes(&file->bytes), kind, &error) != SN_OK)
        return fail("%s: %s", path, error.message);
    if (file->content.is_signed)
        sn_signer_format(file->signer, &file->content.signature.signer);
    return true;
}

bool model_file_open(model_file *file, const char *path, const char *key_path)
{
    return open_as(file, path, key_path, "model");
}

bool model_file_open_any(model_file *file, const char *path, const char *key_path)
{
    return open_as(file, path, key_path, NULL);
}

void model_file_free(model_file *file)
{
    sn_sealed_clear(&file->content);
    sn_buffer_free(&file->bytes);
    *file = (model_file){0};
}
