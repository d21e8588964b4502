/* age v1 files with X25519 recipients (https://c2sp.org/age). Call sodium_init first.
 *
 * A file is a header and then a payload. The header needs long-term keys and yields a file key; the payload
 * needs the file key alone. So the two can be handled in different processes. */
#ifndef SN_PROTO_AGE_H
#define SN_PROTO_AGE_H

#include "proto/buffer.h"

enum {
    SN_AGE_RECIPIENT_TEXT_SIZE = 63, /* "age1...", with its NUL */
    SN_AGE_IDENTITY_TEXT_SIZE = 75,  /* "AGE-SECRET-KEY-1...", with its NUL */
    SN_AGE_MAX_RECIPIENTS = 1024,
    SN_AGE_MAX_HEADER = 160 << 10,
    SN_AGE_CHUNK = 64 << 10,
    SN_AGE_TAG = 16,
};

typedef struct {
    uint8_t bytes[32];
} sn_age_recipient;

/* Identities and file keys are secrets: wipe them after use. */
typedef struct {
    uint8_t bytes[32];
} sn_age_identity;

typedef struct {
    uint8_t bytes[16];
} sn_age_file_key;

/* Keys */

void sn_age_identity_generate(sn_age_identity *out);
void sn_age_identity_recipient(sn_age_recipient *out, const sn_age_identity *identity);
void sn_age_identity_format(char out[SN_AGE_IDENTITY_TEXT_SIZE], const sn_age_identity *identity);
void sn_age_recipient_format(char out[SN_AGE_RECIPIENT_TEXT_SIZE], const sn_age_recipient *recipient);
SN_MUST_USE bool sn_age_identity_parse(sn_age_identity *out, const char *text);
/* Also refuses a point of low order, to which nothing can be encrypted. */
SN_MUST_USE bool sn_age_recipient_parse(sn_age_recipient *out, const char *text);

/* The header */

/* Whether `file` starts as an age file does, of any version, armored or not. */
bool sn_age_detect(sn_bytes file);
/* Finds where the header ends, and checks its syntax. Needs no key. */
SN_MUST_USE sn_status sn_age_split(sn_bytes *header, sn_bytes *payload, sn_bytes file, sn_error *error);
/* Draws a fresh file key, and appends a header that gives it to each recipient. */
SN_MUST_USE sn_status sn_age_header_make(sn_buffer *header, sn_age_file_key *key,
                                         const sn_age_recipient *recipients, size_t count, sn_error *error);
/* Unwraps the file key with whichever identity fits, and checks the header's MAC. `header` may run on into
 * the payload. The code is "not_a_recipient" if no identity fits, and "damaged_file" for damage. */
SN_MUST_USE sn_status sn_age_header_open(sn_age_file_key *key, sn_bytes header,
                                         const sn_age_identity *identities, size_t count, sn_error *error);

/* The payload */

size_t sn_age_payload_size(size_t plain_size);
SN_MUST_USE sn_status sn_age_plain_size(size_t *plain_size, size_t payload_size, sn_error *error);

/* Encrypts a stream: start, write to its sink any number of times, finish; and free in every case. */
typedef struct sn_age_writer sn_age_writer;

SN_MUST_USE sn_status sn_age_writer_start(sn_age_writer **out, const sn_age_file_key *key, sn_sink payload,
                                          sn_error *error);
sn_sink sn_age_writer_sink(sn_age_writer *writer);
SN_MUST_USE sn_status sn_age_writer_finish(sn_age_writer *writer, sn_error *error);
void sn_age_writer_free(sn_age_writer *writer); /* accepts NULL */

/* Gives `plain` each chunk once it has verified; on failure, discard what came before. A chunk is copied
 * before it is checked, so `payload` may lie in memory that another process can write. To decrypt into memory
 * of sn_age_plain_size bytes, use sn_span_sink. */
SN_MUST_USE sn_status sn_age_payload_decrypt(sn_sink plain, sn_bytes payload, const sn_age_file_key *key,
                                             sn_error *error);

/* Whole files. Each fills an empty `out`, and leaves it empty on failure. */

SN_MUST_USE sn_status sn_age_encrypt(sn_buffer *out, sn_bytes plain, const sn_age_recipient *recipients,
                                     size_t count, sn_error *error);
SN_MUST_USE sn_status sn_age_decrypt(sn_buffer *out, sn_bytes file, const sn_age_identity *identities,
                                     size_t count, sn_error *error);

#endif
