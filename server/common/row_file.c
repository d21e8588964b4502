#include "server/common/row_file.h"

#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/common/system.h"

#define MAGIC "sealnet-rows"

enum {
    FORMAT = 1,
    SALT = 16, /* random for each append. With the row's index it makes the nonce */
    TAG = crypto_aead_xchacha20poly1305_ietf_ABYTES,
    PIECE = 256 << 10,
};

typedef struct {
    char magic[sizeof MAGIC - 1];
    uint32_t format;
} file_header;
_Static_assert(sizeof(file_header) == SN_ROW_FILE_HEADER, "the header has no padding");

typedef struct {
    uint8_t bytes[crypto_aead_xchacha20poly1305_ietf_NPUBBYTES];
} row_nonce;

typedef struct {
    uint8_t bytes[crypto_aead_xchacha20poly1305_ietf_KEYBYTES];
} row_key;

struct sn_row_reader {
    int fd;
    sn_row_layout layout;
    uint64_t rows;
    row_key key;
    size_t record_size;
    uint8_t record[];
};

size_t sn_row_part_values(const sn_row_part *part)
{
    size_t values = part->rank > 0;

    for (int i = 0; i < part->rank; i++)
        values *= part->shape[i];
    return values;
}

size_t sn_row_part_size(const sn_row_part *part)
{
    return sn_row_part_values(part) * (part->is_bytes ? 1 : sizeof(float));
}

size_t sn_row_target_size(const sn_row_layout *layout)
{
    return layout->truth.rank ? sn_row_part_size(&layout->truth) : sizeof(int32_t);
}

size_t sn_row_record_size(const sn_row_layout *layout)
{
    return SALT + sn_row_part_size(&layout->input) + sn_row_target_size(layout) + TAG;
}

uint64_t sn_row_file_size(const sn_row_layout *layout, uint64_t rows)
{
    return rows ? SN_ROW_FILE_HEADER + rows * sn_row_record_size(layout) : 0;
}

static void hash_number(crypto_generichash_state *state, uint64_t number)
{
    crypto_generichash_update(state, (const uint8_t *)&number, sizeof number);
}

static void hash_part(crypto_generichash_state *state, const sn_row_part *part)
{
    hash_number(state, part->is_bytes);
    hash_number(state, (uint64_t)part->rank);
    for (int i = 0; i < part->rank; i++)
        hash_number(state, part->shape[i]);
}

/* Binds every record to the dataset and its layout, at no cost for each row. */
static void derive_key(row_key *out, const sn_row_access *access)
{
    crypto_generichash_state state;

    crypto_generichash_init(&state, access->key, sizeof access->key, sizeof out->bytes);
    hash_number(&state, FORMAT);
    hash_part(&state, &access->layout.input);
    hash_part(&state, &access->layout.truth);
    crypto_generichash_update(&state, (const uint8_t *)access->dataset, strnlen(access->dataset, SN_MAX_ID));
    crypto_generichash_final(&state, out->bytes, sizeof out->bytes);
    sodium_memzero(&state, sizeof state);
}

static row_nonce nonce_of(const uint8_t *record, uint64_t index)
{
    row_nonce nonce;

    memcpy(nonce.bytes, record, SALT);
    memcpy(nonce.bytes + SALT, &index, sizeof index);
    return nonce;
}

/* ---- Reading ---- */

#define fail_damaged(error)                                                                                  \
    sn_fail(error, SN_CONFLICT, "damaged_dataset", "dataset",                                                \
            "the dataset's file is damaged, or is another's; restore a backup, or upload the rows anew")

static sn_status read_at(void *out, int fd, size_t size, uint64_t offset, sn_error *error)
{
    for (size_t done = 0; done < size;) {
        const ssize_t length = pread(fd, (uint8_t *)out + done, size - done, (off_t)(offset + done));
        if (length == 0)
            return fail_damaged(error);
        if (length < 0 && errno != EINTR)
            return sn_fail_system(error, "read the dataset's file");
        done += length > 0 ? (size_t)length : 0;
    }
    return SN_OK;
}

static sn_status check_header(int fd, sn_error *error)
{
    file_header header;
    const sn_status status = read_at(&header, fd, sizeof header, 0, error);

    if (status != SN_OK)
        return status;
    if (memcmp(header.magic, MAGIC, sizeof header.magic) != 0 || header.format == 0)
        return fail_damaged(error);
    if (header.format > FORMAT)
        return sn_fail(error, SN_CONFLICT, "newer_format", "dataset",
                       "the dataset's file has format %u, from a newer sealnetd; upgrade this one, which "
                       "reads up to %d",
                       header.format, FORMAT);
    return SN_OK;
}

/* Leaves the row in `reader->record`, after the salt. */
static sn_status open_record(sn_row_reader *reader, uint64_t index, sn_error *error)
{
    uint8_t *row = reader->record + SALT;
    const size_t size = reader->record_size - SALT - TAG;

    if (index >= reader->rows)
        return sn_fail(error, SN_INTERNAL, "internal", NULL, "a row past the dataset's end was asked for");
    const sn_status status = read_at(reader->record, reader->fd, reader->record_size,
                                     SN_ROW_FILE_HEADER + index * reader->record_size, error);
    if (status != SN_OK)
        return status;
    const row_nonce nonce = nonce_of(reader->record, index);
    if (crypto_aead_xchacha20poly1305_ietf_decrypt_detached(row, NULL, row, size, row + size, NULL, 0,
                                                            nonce.bytes, reader->key.bytes) != 0)
        return fail_damaged(error);
    return SN_OK;
}

sn_status sn_row_reader_open(sn_row_reader **out, int fd, const sn_row_access *access, sn_error *error)
{
    const size_t record_size = sn_row_record_size(&access->layout);
    sn_row_reader *reader = malloc(sizeof *reader + record_size);

    *out = NULL;
    if (!reader)
        return sn_fail_memory(error);
    *reader =
        (sn_row_reader){.fd = fd, .layout = access->layout, .rows = access->rows, .record_size = record_size};
    derive_key(&reader->key, access);
    sn_status status = access->rows ? check_header(fd, error) : SN_OK;
    if (status == SN_OK && access->rows)
        status = open_record(reader, access->rows - 1, error);
    if (status == SN_OK)
        *out = reader;
    else
        sn_row_reader_free(reader);
    return status;
}

sn_status sn_row_read(sn_row_reader *reader, void *input, void *target, uint64_t index, sn_error *error)
{
    const size_t input_size = sn_row_part_size(&reader->layout.input);
    const size_t target_size = sn_row_target_size(&reader->layout);
    const uint8_t *stored_target = reader->record + SALT + input_size;
    const sn_status status = open_record(reader, index, error);

    if (status != SN_OK)
        return status;
    memcpy(input, reader->record + SALT, input_size);
    if (!reader->layout.truth.is_bytes)
        memcpy(target, stored_target, target_size);
    else
        for (size_t i = 0; i < target_size; i++)
            ((float *)target)[i] = (float)stored_target[i] / 255;
    return SN_OK;
}

void sn_row_reader_free(sn_row_reader *reader)
{
    if (reader)
        sodium_memzero(reader, sizeof *reader + reader->record_size);
    free(reader);
}

/* ---- Writing ---- */

static void seal_record(uint8_t *record, size_t record_size, uint64_t index, const row_key *key)
{
    const row_nonce nonce = nonce_of(record, index);
    const size_t size = record_size - SALT - TAG;
    uint8_t *row = record + SALT;

    crypto_aead_xchacha20poly1305_ietf_encrypt_detached(row, row + size, NULL, row, size, NULL, 0, NULL,
                                                        nonce.bytes, key->bytes);
}

sn_status sn_rows_seal(sn_sink sink, const sn_row_access *access, sn_row_source source, size_t count,
                       sn_error *error)
{
    const size_t record_size = sn_row_record_size(&access->layout), at_once = PIECE / record_size + 1;
    uint8_t salt[SALT], *piece = malloc(at_once * record_size);
    file_header header = {.format = FORMAT};
    row_key key;

    if (!piece)
        return sn_fail_memory(error);
    memcpy(header.magic, MAGIC, sizeof header.magic);
    randombytes_buf(salt, sizeof salt);
    derive_key(&key, access);
    sn_status status = access->rows
                           ? SN_OK
                           : sn_sink_write(sink, (sn_bytes){(const uint8_t *)&header, sizeof header}, error);
    for (size_t index = 0; status == SN_OK && index < count;) {
        uint8_t *record = piece;
        for (size_t i = 0; i < at_once && index < count; i++, index++, record += record_size) {
            memcpy(record, salt, SALT);
            source.fill(source.context, record + SALT, index);
            seal_record(record, record_size, access->rows + index, &key);
        }
        status = sn_sink_write(sink, (sn_bytes){piece, (size_t)(record - piece)}, error);
    }
    sodium_memzero(&key, sizeof key);
    free(piece);
    return status;
}
