/* age files and Bech32 keys. The first byte says what the rest is. */
#include <stdlib.h>

#include "proto/age.h"
#include "proto/sealed.h"
#include "tests/fuzz/fuzz.h"

enum { KEY_TEXT, WHOLE_FILE, PAYLOAD_PLAN, KIND_COUNT };

/* Opens tests/fixtures/sealed-format-1.age. */
static const sn_age_identity identity = {{0, 2}};

/* No mutation forges a tag, so the target encrypts a payload itself, and then damages it as this says. */
typedef struct {
    uint8_t chunks, piece_kilobytes, damage, flipped_bits;
    int16_t extra_bytes;
    uint16_t unused;
    uint32_t place;
} payload_plan;

enum { INTACT, FLIP, CUT, CUT_AT_CHUNK, EXTEND, SWAP_CHUNKS, DAMAGE_COUNT };
enum { NONCE = 16, SEALED_CHUNK = SN_AGE_CHUNK + SN_AGE_TAG };

static void seed(uint8_t kind, sn_bytes rest)
{
    sn_buffer input = {0};
    sn_buffer_append(&input, &kind, 1);
    sn_buffer_append(&input, rest.data, rest.size);
    fuzz_seed(sn_buffer_bytes(&input));
    sn_buffer_free(&input);
}

void fuzz_seeds(void)
{
    char text[SN_AGE_IDENTITY_TEXT_SIZE];
    sn_age_recipient recipients[2];
    sn_age_identity_recipient(&recipients[0], &(sn_age_identity){{0, 3}});
    sn_age_identity_recipient(&recipients[1], &identity);
    sn_age_identity_format(text, &identity);
    seed(KEY_TEXT, sn_text_bytes(text));
    sn_age_recipient_format(text, recipients);
    seed(KEY_TEXT, sn_text_bytes(text));
    sn_signer_format(text, &(sn_signer){{1}});
    seed(KEY_TEXT, sn_text_bytes(text));

    sn_buffer file = fuzz_read_file("tests/fixtures/sealed-format-1.age");
    seed(WHOLE_FILE, sn_buffer_bytes(&file));
    sn_buffer_free(&file);
    REQUIRE_OK(sn_age_encrypt(&file, sn_text_bytes("plain"), recipients, 2, &fuzz_error));
    seed(WHOLE_FILE, sn_buffer_bytes(&file));
    sn_buffer_free(&file);
    for (int damage = 0; damage < DAMAGE_COUNT; damage++) {
        payload_plan plan = {.chunks = 2, .damage = damage, .flipped_bits = 1, .extra_bytes = 1, .place = 1};
        seed(PAYLOAD_PLAN, (sn_bytes){(const uint8_t *)&plan, sizeof plan});
    }
}

/* A key has one spelling. */
static void try_key_text(sn_bytes input)
{
    char *text = strndup((const char *)input.data, input.size), again[SN_AGE_IDENTITY_TEXT_SIZE] = "";
    sn_age_identity secret;
    sn_age_recipient recipient;
    sn_signer signer;
    if (sn_age_identity_parse(&secret, text))
        sn_age_identity_format(again, &secret);
    if (sn_age_recipient_parse(&recipient, text))
        sn_age_recipient_format(again, &recipient);
    if (sn_signer_parse(&signer, text))
        sn_signer_format(again, &signer);
    REQUIRE(!again[0] || strcmp(again, text) == 0);
    free(text);
    if (input.size < sizeof secret)
        return;
    memcpy(&secret, input.data, sizeof secret);
    sn_age_identity_format(again, &secret);
    REQUIRE(sn_age_identity_parse(&secret, again) && memcmp(&secret, input.data, sizeof secret) == 0);
}

/* Only the two seeds may open. */
static void try_file(sn_bytes input)
{
    sn_bytes header, payload;
    sn_buffer plain = {0};
    sn_sealed sealed = {0};
    if (fuzz_accepted(sn_age_split(&header, &payload, input, &fuzz_error)))
        REQUIRE(sn_age_detect(input) && header.size + payload.size == input.size);
    if (!fuzz_accepted(sn_age_decrypt(&plain, input, &identity, 1, &fuzz_error))) {
        REQUIRE(plain.size == 0);
        return;
    }
    if (!fuzz_same_bytes(sn_buffer_bytes(&plain), sn_text_bytes("plain")))
        REQUIRE(sn_sealed_open(&sealed, sn_buffer_bytes(&plain), NULL, &fuzz_error) == SN_OK &&
                sealed.is_signed);
    sn_sealed_clear(&sealed);
    sn_buffer_free(&plain);
}

static sn_buffer encrypt_in_pieces(sn_bytes plain, size_t piece_size, const sn_age_file_key *key)
{
    sn_buffer payload = {0};
    sn_age_writer *writer;
    sn_bytes piece;
    REQUIRE_OK(sn_age_writer_start(&writer, key, sn_buffer_sink(&payload), &fuzz_error));
    for (sn_reader rest = sn_reader_of(plain); rest.left > 0;) {
        REQUIRE(sn_take(&rest, rest.left < piece_size ? rest.left : piece_size, &piece));
        REQUIRE_OK(sn_sink_write(sn_age_writer_sink(writer), piece, &fuzz_error));
    }
    REQUIRE_OK(sn_age_writer_finish(writer, &fuzz_error));
    sn_age_writer_free(writer);
    REQUIRE(payload.size == sn_age_payload_size(plain.size));
    return payload;
}

/* Returns whether anything changed. */
static bool damage(sn_buffer *payload, const payload_plan *plan, sn_bytes extension)
{
    size_t size = payload->size;
    uint8_t *chunks = payload->data + NONCE;
    switch (plan->damage % DAMAGE_COUNT) {
    case FLIP:
        payload->data[plan->place % size] ^= plan->flipped_bits;
        return plan->flipped_bits != 0;
    case CUT:
        payload->size = plan->place % size;
        return true;
    case CUT_AT_CHUNK:
        payload->size = NONCE + plan->place % ((size - NONCE) / SEALED_CHUNK + 1) * SEALED_CHUNK;
        return payload->size != size;
    case EXTEND:
        sn_buffer_append(payload, extension.data, extension.size);
        return extension.size > 0;
    case SWAP_CHUNKS:
        if (size < NONCE + 2 * SEALED_CHUNK)
            return false;
        uint8_t *first = fuzz_copy((sn_bytes){chunks, SEALED_CHUNK});
        memcpy(chunks, chunks + SEALED_CHUNK, SEALED_CHUNK);
        memcpy(chunks + SEALED_CHUNK, first, SEALED_CHUNK);
        free(first);
        return true;
    default:
        return false;
    }
}

static void try_payload(sn_reader input)
{
    static const sn_age_file_key key = {{4}};
    static uint8_t text[3 * SN_AGE_CHUNK];
    payload_plan plan;
    if (!sn_take_copy(&input, sizeof plan, &plan))
        return;
    sn_bytes plain = {text, (size_t)labs(plan.chunks % 3 * SN_AGE_CHUNK + plan.extra_bytes)};
    for (size_t i = 0; i < sizeof text; i += 1021)
        text[i] = (uint8_t)i;
    sn_buffer payload = encrypt_in_pieces(plain, (plan.piece_kilobytes + 1U) << 10, &key), opened = {0};
    bool damaged = damage(&payload, &plan, (sn_bytes){input.at, input.left});
    uint8_t *exact = fuzz_copy(sn_buffer_bytes(&payload));
    sn_status status =
        sn_age_payload_decrypt(sn_buffer_sink(&opened), (sn_bytes){exact, payload.size}, &key, &fuzz_error);
    REQUIRE(fuzz_accepted(status) == !damaged);
    REQUIRE(damaged ? opened.size <= plain.size : opened.size == plain.size);
    REQUIRE(fuzz_same_bytes(sn_buffer_bytes(&opened), (sn_bytes){text, opened.size}));
    free(exact);
    sn_buffer_free(&payload);
    sn_buffer_free(&opened);
}

void fuzz_one(sn_bytes input)
{
    if (input.size == 0)
        return;
    sn_bytes rest = {input.data + 1, input.size - 1};
    if (input.data[0] % KIND_COUNT == KEY_TEXT)
        try_key_text(rest);
    else if (input.data[0] % KIND_COUNT == WHOLE_FILE)
        try_file(rest);
    else
        try_payload(sn_reader_of(rest));
}
