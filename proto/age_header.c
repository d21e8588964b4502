/* The age header: a file key wrapped for each recipient, and a MAC over the whole. */
#include "proto/age.h"

#include <sodium.h>

#include "proto/hkdf.h"

#define MAGIC "age-encryption.org/"
#define VERSION_LINE MAGIC "v1\n"
#define ARMOR "-----BEGIN AGE ENCRYPTED FILE-----"
#define BASE64 sodium_base64_VARIANT_ORIGINAL_NO_PADDING

/* Shares, wrapped keys and the MAC all have 32 bytes. */
enum { FIELD_SIZE = 32, BODY_COLUMNS = 64 };

typedef struct {
    uint8_t share[FIELD_SIZE], wrapped_key[FIELD_SIZE];
} stanza;

typedef struct {
    stanza stanzas[SN_AGE_MAX_RECIPIENTS]; /* those for X25519 */
    size_t count;
    sn_bytes authenticated;
    uint8_t mac[FIELD_SIZE];
    size_t size;
} parsed_header;

static const uint8_t zero_nonce[crypto_aead_chacha20poly1305_ietf_NPUBBYTES];

/* Decodes one line of canonical base64, and returns its length in bytes, or -1. */
static int decode_line(uint8_t *out, size_t capacity, sn_bytes text)
{
    size_t size = 0;
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] >= 0x80) /* libsodium 1.0.18 takes some of these for '/' */
            return -1;
    if (sodium_base642bin(out, capacity, (const char *)text.data, text.size, NULL, &size, NULL, BASE64) != 0)
        return -1;
    return (int)size;
}

static bool decode_field(uint8_t out[FIELD_SIZE], sn_bytes line, const char *prefix)
{
    size_t skip = strlen(prefix);
    return sn_bytes_start_with(line, prefix) &&
           decode_line(out, FIELD_SIZE, (sn_bytes){line.data + skip, line.size - skip}) == FIELD_SIZE;
}

/* "->", then non-empty words of printable ASCII, each after one space. */
static bool is_stanza_line(sn_bytes line)
{
    if (!sn_bytes_start_with(line, "-> "))
        return false;
    for (size_t i = 3; i < line.size; i++)
        if (line.data[i] < ' ' || line.data[i] > '~' || (line.data[i] == ' ' && line.data[i - 1] == ' '))
            return false;
    return line.data[line.size - 1] != ' ';
}

static bool has_type(sn_bytes line, const char *start)
{
    size_t length = strlen(start);
    return sn_bytes_start_with(line, start) && (line.size == length || line.data[length] == ' ');
}

static bool skip_body(sn_reader *reader)
{
    uint8_t ignored[BODY_COLUMNS / 4 * 3];
    sn_bytes line;
    do {
        if (!sn_take_line(reader, &line) || decode_line(ignored, sizeof ignored, line) < 0)
            return false;
    } while (line.size == BODY_COLUMNS);
    return true;
}

static sn_status damaged(const char *problem, sn_error *error)
{
    return sn_fail(error, SN_INVALID, "damaged_file", NULL, "the sealed file is damaged: its header %s",
                   problem);
}

static sn_status parse_stanza(parsed_header *header, sn_bytes line, sn_reader *reader, sn_error *error)
{
    if (!is_stanza_line(line))
        return damaged("has a line that does not belong", error);
    if (has_type(line, "-> scrypt"))
        return sn_fail(error, SN_INVALID, "unsupported_file", NULL,
                       "the file is encrypted with a passphrase; encrypt it to a recipient with `age -r`");
    if (!has_type(line, "-> X25519"))
        return skip_body(reader) ? SN_OK : damaged("has a malformed recipient", error);
    if (header->count == SN_AGE_MAX_RECIPIENTS)
        return sn_fail(error, SN_INVALID, "unsupported_file", NULL, "the file has more than %d recipients",
                       SN_AGE_MAX_RECIPIENTS);
    stanza *next = &header->stanzas[header->count++];
    if (!decode_field(next->share, line, "-> X25519 ") || !sn_take_line(reader, &line) ||
        !decode_field(next->wrapped_key, line, ""))
        return damaged("has a malformed X25519 recipient", error);
    return SN_OK;
}

bool sn_age_detect(sn_bytes file)
{
    return sn_bytes_start_with(file, MAGIC) || sn_bytes_start_with(file, ARMOR);
}

static sn_status check_version(sn_bytes file, sn_error *error)
{
    if (sn_bytes_start_with(file, VERSION_LINE))
        return SN_OK;
    if (sn_bytes_start_with(file, MAGIC "v1\r"))
        return damaged("has CRLF line ends; copy the file as binary, not as text", error);
    const char *problem = sn_bytes_start_with(file, ARMOR) ? "is armored; encrypt it without `age -a`"
                          : sn_bytes_start_with(file, MAGIC)
                              ? "is damaged, or of an age version other than v1"
                              : "is not an age file";
    return sn_fail(error, SN_INVALID, "unsupported_file", NULL, "the file %s", problem);
}

static sn_status parse_header(parsed_header *header, sn_bytes file, sn_error *error)
{
    sn_status status = check_version(file, error);
    if (status != SN_OK)
        return status;
    size_t limit = file.size < SN_AGE_MAX_HEADER ? file.size : SN_AGE_MAX_HEADER;
    sn_reader reader = {file.data + strlen(VERSION_LINE), limit - strlen(VERSION_LINE)};
    sn_bytes line;
    header->count = 0;
    while (sn_take_line(&reader, &line)) {
        if (decode_field(header->mac, line, "--- ")) {
            header->authenticated = (sn_bytes){file.data, (size_t)(line.data - file.data) + strlen("---")};
            header->size = limit - reader.left;
            return SN_OK;
        }
        if ((status = parse_stanza(header, line, &reader, error)) != SN_OK)
            return status;
    }
    return damaged("is cut short, or too long", error);
}

sn_status sn_age_split(sn_bytes *header, sn_bytes *payload, sn_bytes file, sn_error *error)
{
    parsed_header parsed;
    *header = *payload = (sn_bytes){0};
    sn_status status = parse_header(&parsed, file, error);
    if (status == SN_OK) {
        *header = (sn_bytes){file.data, parsed.size};
        *payload = (sn_bytes){file.data + parsed.size, file.size - parsed.size};
    }
    return status;
}

static void header_mac(uint8_t out[FIELD_SIZE], sn_bytes authenticated, const sn_age_file_key *key)
{
    uint8_t mac_key[SN_HKDF_SIZE];
    sn_hkdf(mac_key, (sn_bytes){key->bytes, sizeof key->bytes}, sn_text_bytes(""), "header");
    crypto_auth_hmacsha256(out, authenticated.data, authenticated.size, mac_key);
    sodium_memzero(mac_key, sizeof mac_key);
}

/* The key that wraps a file key. `peer` is the recipient when wrapping, and the share when unwrapping. */
static bool wrapping_key(uint8_t out[SN_HKDF_SIZE], const sn_age_identity *secret, const uint8_t *peer,
                         const uint8_t *share, const sn_age_recipient *recipient)
{
    uint8_t shared[crypto_scalarmult_BYTES], salt[2 * FIELD_SIZE];
    if (crypto_scalarmult(shared, secret->bytes, peer) != 0)
        return false;
    memcpy(salt, share, FIELD_SIZE);
    memcpy(salt + FIELD_SIZE, recipient->bytes, FIELD_SIZE);
    sn_hkdf(out, (sn_bytes){shared, sizeof shared}, (sn_bytes){salt, sizeof salt}, MAGIC "v1/X25519");
    sodium_memzero(shared, sizeof shared);
    return true;
}

static bool wrap(stanza *out, const sn_age_file_key *key, const sn_age_recipient *recipient)
{
    sn_age_identity ephemeral;
    uint8_t wrapping[SN_HKDF_SIZE];
    sn_age_identity_generate(&ephemeral);
    crypto_scalarmult_base(out->share, ephemeral.bytes);
    bool usable = wrapping_key(wrapping, &ephemeral, recipient->bytes, out->share, recipient);
    if (usable)
        crypto_aead_chacha20poly1305_ietf_encrypt(out->wrapped_key, NULL, key->bytes, sizeof key->bytes, NULL,
                                                  0, NULL, zero_nonce, wrapping);
    sodium_memzero(&ephemeral, sizeof ephemeral);
    sodium_memzero(wrapping, sizeof wrapping);
    return usable;
}

static void append_field(sn_buffer *out, const char *prefix, const uint8_t field[FIELD_SIZE])
{
    char text[sodium_base64_ENCODED_LEN(FIELD_SIZE, BASE64)];
    sn_buffer_append_text(out, prefix);
    sn_buffer_append_text(out, sodium_bin2base64(text, sizeof text, field, FIELD_SIZE, BASE64));
    sn_buffer_append_text(out, "\n");
}

static sn_status append_header(sn_buffer *out, const sn_age_file_key *key, const sn_age_recipient *recipients,
                               size_t count, sn_error *error)
{
    size_t start = out->size;
    if (count == 0 || count > SN_AGE_MAX_RECIPIENTS)
        return sn_fail(error, SN_INVALID, "out_of_range", "recipients",
                       "a file needs from 1 to %d recipients", SN_AGE_MAX_RECIPIENTS);
    sn_buffer_append_text(out, VERSION_LINE);
    for (size_t i = 0; i < count; i++) {
        stanza next;
        if (!wrap(&next, key, &recipients[i]))
            return sn_fail(error, SN_INVALID, "invalid_recipient", "recipients",
                           "recipient %zu is not a usable key", i);
        append_field(out, "-> X25519 ", next.share);
        append_field(out, "", next.wrapped_key);
    }
    sn_buffer_append_text(out, "---");
    if (out->failed)
        return sn_fail_memory(error);
    uint8_t mac[FIELD_SIZE];
    header_mac(mac, (sn_bytes){out->data + start, out->size - start}, key);
    append_field(out, " ", mac);
    return sn_buffer_status(out, error);
}

sn_status sn_age_header_make(sn_buffer *header, sn_age_file_key *key, const sn_age_recipient *recipients,
                             size_t count, sn_error *error)
{
    size_t start = header->size;
    randombytes_buf(key->bytes, sizeof key->bytes);
    sn_status status = append_header(header, key, recipients, count, error);
    if (status != SN_OK) {
        header->size = start;
        sodium_memzero(key, sizeof *key);
    }
    return status;
}

/* Stanzas do not name their recipient, so each is tried. */
static sn_status unwrap(sn_age_file_key *key, bool *found, const parsed_header *header,
                        const sn_age_identity *identity, sn_error *error)
{
    sn_age_recipient recipient;
    sn_age_identity_recipient(&recipient, identity);
    for (size_t i = 0; i < header->count && !*found; i++) {
        const stanza *next = &header->stanzas[i];
        uint8_t wrapping[SN_HKDF_SIZE];
        if (!wrapping_key(wrapping, identity, next->share, next->share, &recipient))
            return damaged("has a share of low order", error);
        *found = crypto_aead_chacha20poly1305_ietf_decrypt(key->bytes, NULL, NULL, next->wrapped_key,
                                                           FIELD_SIZE, NULL, 0, zero_nonce, wrapping) == 0;
        sodium_memzero(wrapping, sizeof wrapping);
    }
    return SN_OK;
}

sn_status sn_age_header_open(sn_age_file_key *key, sn_bytes header, const sn_age_identity *identities,
                             size_t count, sn_error *error)
{
    parsed_header parsed;
    bool found = false;
    sodium_memzero(key, sizeof *key);
    sn_status status = parse_header(&parsed, header, error);
    for (size_t i = 0; i < count && status == SN_OK && !found; i++)
        status = unwrap(key, &found, &parsed, &identities[i], error);
    if (status != SN_OK)
        return status;
    if (!found)
        return sn_fail(error, SN_INVALID, "not_a_recipient", NULL,
                       "the sealed file is not encrypted to this recipient, or its header is damaged");
    uint8_t mac[FIELD_SIZE];
    header_mac(mac, parsed.authenticated, key);
    if (crypto_verify_32(mac, parsed.mac) == 0)
        return SN_OK;
    sodium_memzero(key, sizeof *key);
    return damaged("has been changed", error);
}
