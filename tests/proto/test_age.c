#include <sodium.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/age.h"
#include "tests/proto/expect.h"

enum { HEADER_AND_NONCE = 184, SEALED_CHUNK = SN_AGE_CHUNK + SN_AGE_TAG };

static sn_age_identity identities[3];
static sn_age_recipient recipients[3];
static uint8_t plain[3 * SN_AGE_CHUNK];

static int set_up(void **state)
{
    (void)state;
    test_rng rng = {5};
    if (sodium_init() < 0)
        return -1;
    rng_bytes(&rng, plain, sizeof plain);
    rng_bytes(&rng, identities, sizeof identities);
    for (size_t i = 0; i < COUNT_OF(identities); i++)
        sn_age_identity_recipient(&recipients[i], &identities[i]);
    return 0;
}

typedef struct {
    int fd;
    char path[32];
} memory_file;

static memory_file memory_file_of(sn_bytes contents)
{
    memory_file file = {.fd = memfd_create("test", 0)};
    assert_int_equal(write(file.fd, contents.data, contents.size), contents.size);
    (void)snprintf(file.path, sizeof file.path, "/dev/fd/%d", file.fd);
    return file;
}

/* Runs the real `age` with a mode and two options that take values. */
static sn_buffer run_age(sn_bytes input, char *mode, char *option, char *first, char *second)
{
    memory_file in = memory_file_of(input), out = memory_file_of(sn_text_bytes(""));
    char *arguments[] = {"age", mode, option, first, option, second, in.path, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, out.fd, STDOUT_FILENO);
    pid_t child;
    int status = -1;
    if (posix_spawnp(&child, "age", &actions, NULL, arguments, environ) != 0)
        check_fail("cannot run `age`; install it");
    posix_spawn_file_actions_destroy(&actions);
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    sn_buffer output = read_whole_file(out.path);
    close(in.fd);
    close(out.fd);
    return output;
}

static void files_pass_both_ways_with_the_age_tool(void **state)
{
    (void)state;
    char secret[SN_AGE_IDENTITY_TEXT_SIZE], first[SN_AGE_RECIPIENT_TEXT_SIZE],
        second[SN_AGE_RECIPIENT_TEXT_SIZE];
    sn_age_identity_format(secret, &identities[1]);
    sn_age_recipient_format(first, &recipients[0]);
    sn_age_recipient_format(second, &recipients[2]);
    memory_file key = memory_file_of(sn_text_bytes(secret));
    const size_t sizes[] = {
        0, 1, SN_AGE_CHUNK - 1, SN_AGE_CHUNK, SN_AGE_CHUNK + 1, sizeof plain - 1, sizeof plain};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        sn_bytes want = {plain, sizes[i]};
        sn_buffer ours = {0}, we_opened = {0};
        expect_ok(sn_age_encrypt(&ours, want, recipients, 2, &last_error));
        sn_buffer they_opened = run_age(sn_buffer_bytes(&ours), "-d", "-i", key.path, key.path);
        expect_bytes(sn_buffer_bytes(&they_opened), want);
        sn_buffer theirs = run_age(want, "-e", "-r", first, second);
        assert_int_equal(theirs.size, ours.size);
        expect_ok(sn_age_decrypt(&we_opened, sn_buffer_bytes(&theirs), identities + 1, 2, &last_error));
        expect_bytes(sn_buffer_bytes(&we_opened), want);
        sn_buffer_free(&ours);
        sn_buffer_free(&theirs);
        sn_buffer_free(&we_opened);
        sn_buffer_free(&they_opened);
    }
    close(key.fd);
}

static void streams_take_any_pieces_and_know_their_size(void **state)
{
    (void)state;
    static uint8_t opened[sizeof plain];
    test_rng rng = {6};
    const sn_age_file_key key = {{1}};
    for (int round = 0; round < 30; round++) {
        sn_buffer payload = {0};
        sn_age_writer *writer;
        size_t size = 0, predicted;
        expect_ok(sn_age_writer_start(&writer, &key, sn_buffer_sink(&payload), &last_error));
        for (int piece = 0; piece < 3; piece++) {
            sn_bytes next = {plain + size,
                             rng_int(&rng, 0, 1) ? SN_AGE_CHUNK : rng_int(&rng, 0, SN_AGE_CHUNK)};
            expect_ok(sn_sink_write(sn_age_writer_sink(writer), next, &last_error));
            size += next.size;
        }
        expect_ok(sn_age_writer_finish(writer, &last_error));
        sn_age_writer_free(writer);
        assert_int_equal(payload.size, sn_age_payload_size(size));
        expect_ok(sn_age_plain_size(&predicted, payload.size, &last_error));
        sn_span span = {opened, predicted};
        expect_ok(sn_age_payload_decrypt(sn_span_sink(&span), sn_buffer_bytes(&payload), &key, &last_error));
        expect_bytes((sn_bytes){opened, predicted}, (sn_bytes){plain, size});
        sn_buffer_free(&payload);
    }
}

static void expect_refused(const uint8_t *file, size_t size)
{
    sn_buffer out = {0};
    assert_int_equal(sn_age_decrypt(&out, (sn_bytes){file, size}, identities, 1, &last_error), SN_INVALID);
    assert_null(out.data);
}

static void every_flipped_bit_and_cut_is_refused(void **state)
{
    (void)state;
    sn_buffer file = {0};
    expect_ok(sn_age_encrypt(&file, (sn_bytes){plain, 20}, recipients, 2, &last_error));
    for (size_t bit = 0; bit < 8 * file.size; bit++) {
        file.data[bit / 8] ^= 1 << bit % 8;
        expect_refused(file.data, file.size);
        file.data[bit / 8] ^= 1 << bit % 8;
    }
    for (size_t size = 0; size < file.size; size++)
        expect_refused(file.data, size);
    sn_buffer_free(&file);
}

static void chunks_cannot_be_dropped_moved_or_added(void **state)
{
    (void)state;
    const char *orders[] = {"0", "01", "02", "12", "102", "002", "0122"};
    sn_buffer file = {0};
    expect_ok(sn_age_encrypt(&file, (sn_bytes){plain, sizeof plain}, recipients, 1, &last_error));
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        sn_buffer changed = {0};
        sn_buffer_append(&changed, file.data, HEADER_AND_NONCE);
        for (const char *chunk = orders[i]; *chunk; chunk++)
            sn_buffer_append(&changed, file.data + HEADER_AND_NONCE + (*chunk - '0') * SEALED_CHUNK,
                             SEALED_CHUNK);
        expect_refused(changed.data, changed.size);
        sn_buffer_free(&changed);
    }
    for (int extra = 0; extra < 2 * SN_AGE_TAG; extra++) {
        sn_buffer_append(&file, "", 1);
        expect_refused(file.data, file.size);
    }
    sn_buffer_free(&file);
}

#define START "age-encryption.org/v1\n"
#define ZEROS "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA\n"

static void odd_headers_are_explained(void **state)
{
    (void)state;
    const char *cases[][3] = {
        {"-----BEGIN AGE ENCRYPTED FILE-----\n", "unsupported_file", "armored"},
        {"age-encryption.org/v2\n", "unsupported_file", "version"},
        {"age-encryption.org/v1\r\n", "damaged_file", "CRLF"},
        {START "-> scrypt a 18\n" ZEROS "--- " ZEROS, "unsupported_file", "passphrase"},
        {START "-> other a b\n\n-> more\n" ZEROS "--- " ZEROS, "not_a_recipient", "not encrypted to"},
        {START "-> other  a\n\n--- " ZEROS, "damaged_file", "line"},
        {START "-> other\nAB\n--- " ZEROS, "damaged_file", "malformed"},
        {START "-> X25519\n" ZEROS "--- " ZEROS, "damaged_file", "X25519"},
        {START "-> X25519 " ZEROS ZEROS "--- " ZEROS, "damaged_file", "low order"}};
    sn_age_file_key key;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_error(sn_age_header_open(&key, sn_text_bytes(cases[i][0]), identities, 1, &last_error),
                     cases[i][1], cases[i][2]);
    sn_buffer crowded = {0};
    sn_buffer_append_text(&crowded, START);
    for (int i = 0; i <= SN_AGE_MAX_RECIPIENTS; i++)
        sn_buffer_append_text(&crowded, "-> X25519 " ZEROS ZEROS);
    expect_error(sn_age_header_open(&key, sn_buffer_bytes(&crowded), identities, 1, &last_error),
                 "unsupported_file", "more than");
    sn_buffer_free(&crowded);
}

static void key_text_catches_every_typo(void **state)
{
    (void)state;
    char text[SN_AGE_IDENTITY_TEXT_SIZE];
    sn_age_identity identity;
    sn_age_recipient recipient;
    sn_age_identity_format(text, &identities[0]);
    assert_true(sn_age_identity_parse(&identity, text));
    assert_memory_equal(&identity, &identities[0], sizeof identity);
    assert_false(sn_age_recipient_parse(&recipient, text));
    sn_age_recipient_format(text, &recipients[0]);
    for (size_t i = 0; text[i]; i++) {
        char right = text[i];
        for (int byte = 0; byte < 256; byte++) {
            text[i] = (char)byte;
            assert_int_equal(sn_age_recipient_parse(&recipient, text), byte == right);
        }
        text[i] = right;
    }
    sn_age_recipient_format(text, &(sn_age_recipient){{0}});
    assert_false(sn_age_recipient_parse(&recipient, text));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_pass_both_ways_with_the_age_tool),
        cmocka_unit_test(streams_take_any_pieces_and_know_their_size),
        cmocka_unit_test(every_flipped_bit_and_cut_is_refused),
        cmocka_unit_test(chunks_cannot_be_dropped_moved_or_added),
        cmocka_unit_test(odd_headers_are_explained),
        cmocka_unit_test(key_text_catches_every_typo),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
