/* Each dataset has a random key, which the store holds as an age file that only the daemon opens. */
#include <sodium.h>

#include "server/common/log.h"
#include "server/keeper/datasets/datasets.h"

enum { KEY_SIZE = sizeof((sn_row_access){0}.key) };

static sn_status wrap(sn_wrapped_key *out, const uint8_t key[KEY_SIZE], sn_key_source *keys, sn_error *error)
{
    const sn_age_recipient recipient = keys->current(keys).recipient;
    sn_buffer file = {0};
    const sn_status status = sn_age_encrypt(&file, (sn_bytes){key, KEY_SIZE}, &recipient, 1, error);

    sn_age_recipient_format(out->recipient, &recipient);
    sodium_bin2hex(out->hex, sizeof out->hex, file.data, file.size);
    sn_buffer_free(&file);
    return status;
}

static sn_status decrypt(sn_span *plain, sn_bytes file, sn_key_source *keys, sn_error *error)
{
    sn_age_file_key file_key;
    sn_bytes header, payload;
    sn_status status;

    if ((status = sn_age_split(&header, &payload, file, error)) == SN_OK &&
        (status = keys->unwrap(keys, &file_key, file, error)) == SN_OK)
        status = sn_age_payload_decrypt(sn_span_sink(plain), payload, &file_key, error);
    sodium_memzero(&file_key, sizeof file_key);
    return status;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the span writes to it */
static sn_status unwrap(uint8_t key[KEY_SIZE], const sn_datasets *datasets, const char *id, sn_error *error)
{
    sn_wrapped_key wrapped;
    uint8_t file[sizeof wrapped.hex / 2];
    sn_span plain = {key, KEY_SIZE};
    size_t size = 0;
    sn_status status = sn_store_get_dataset_key(datasets->store, &wrapped, id, error);

    if (status != SN_OK)
        return status;
    if (sodium_hex2bin(file, sizeof file, wrapped.hex, strlen(wrapped.hex), NULL, &size, NULL) == 0)
        status = decrypt(&plain, (sn_bytes){file, size}, datasets->keys, error);
    if (status == SN_UNAVAILABLE || (status == SN_OK && plain.left == 0))
        return status;
    return sn_fail(error, SN_CONFLICT, "damaged_dataset", "dataset",
                   "the dataset's key does not open: it is damaged, or the daemon's key %s has been retired. "
                   "Put that one back, or upload the rows anew",
                   wrapped.recipient);
}

sn_status sn_dataset_create(sn_datasets *datasets, const sn_dataset_record *record, sn_dataset_label label,
                            const sn_dataset_readers *readers, sn_error *error)
{
    uint8_t key[KEY_SIZE];
    sn_wrapped_key wrapped;

    randombytes_buf(key, sizeof key);
    pthread_mutex_lock(&datasets->wrapping);
    sn_status status = wrap(&wrapped, key, datasets->keys, error);
    sodium_memzero(key, sizeof key);
    if (status == SN_OK)
        status = sn_store_add_dataset(datasets->store, record, label, &wrapped, readers, error);
    pthread_mutex_unlock(&datasets->wrapping);
    return status;
}

sn_status sn_dataset_unlock(sn_row_access *out, const sn_datasets *datasets, const sn_dataset_record *record,
                            sn_error *error)
{
    *out = (sn_row_access){.layout = record->layout, .rows = record->rows};
    memcpy(out->dataset, record->id, sizeof out->dataset);
    return unwrap(out->key, datasets, record->id, error);
}

/* A dataset that has just been deleted, or is lost already, must not hold up the rest. */
static sn_status rewrap(const sn_datasets *datasets, const char *id, sn_error *error)
{
    uint8_t key[KEY_SIZE];
    sn_wrapped_key wrapped;
    sn_status status;

    if ((status = unwrap(key, datasets, id, error)) == SN_OK &&
        (status = wrap(&wrapped, key, datasets->keys, error)) == SN_OK)
        status = sn_store_set_dataset_key(datasets->store, id, &wrapped, error);
    sodium_memzero(key, sizeof key);
    if (status == SN_CONFLICT)
        sn_log_error("dataset %s: %s", id, error->message);
    return status == SN_CONFLICT || status == SN_NOT_FOUND ? SN_OK : status;
}

sn_status sn_datasets_rewrap(sn_datasets *datasets, sn_error *error)
{
    char recipient[SN_AGE_RECIPIENT_TEXT_SIZE];
    json_t *stale = json_array();

    if (!stale)
        return sn_fail_memory(error);
    pthread_mutex_lock(&datasets->wrapping);
    const sn_public_keys current = datasets->keys->current(datasets->keys);
    sn_age_recipient_format(recipient, &current.recipient);
    sn_status status = sn_store_list_stale_keys(datasets->store, stale, recipient, error);
    for (size_t i = 0; status == SN_OK && i < json_array_size(stale); i++)
        status = rewrap(datasets, json_string_value(json_object_get(json_array_get(stale, i), "id")), error);
    pthread_mutex_unlock(&datasets->wrapping);
    json_decref(stale);
    return status;
}
