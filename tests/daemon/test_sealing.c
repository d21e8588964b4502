/* What the keeper signs, and what it refuses to load. */
#include <sodium.h>
#include <stdio.h>

#include "proto/sealed.h"
#include "tests/daemon/http.h"

static sn_age_identity owner;

static test_session owned_session(const test_daemon *daemon)
{
    char recipient_text[SN_AGE_RECIPIENT_TEXT_SIZE], json[512];
    sn_age_recipient recipient;

    sn_age_identity_recipient(&recipient, &owner);
    sn_age_recipient_format(recipient_text, &recipient);
    snprintf(
        json, sizeof json,
        "{\"policy\": {\"profile\": \"strict\", \"recipients\": [\"%s\"]}, \"network\": {\"input\": [2]},"
        " \"layers\": [{\"type\": \"dense\", \"outputs\": 3}, {\"type\": \"softmax\"}]}",
        recipient_text);
    return session_create(daemon, json);
}

static sn_buffer save_as_owner(const test_session *session)
{
    sn_buffer sealed = session_save(session), plain = {0};
    sn_error error;

    assert_int_equal(sn_age_decrypt(&plain, sn_buffer_bytes(&sealed), &owner, 1, &error), SN_OK);
    sn_buffer_free(&sealed);
    return plain;
}

static const http_reply *info_of(const test_daemon *daemon)
{
    return http_expect(daemon, 200,
                       (http_request){.method = "GET", .path = "/v1/info", .token = daemon->token});
}

/* Encrypts to the daemon, as anyone can. */
static const http_reply *load_encrypted(const test_session *session, int status, sn_bytes plain)
{
    sn_age_recipient recipient;
    sn_buffer file = {0};
    sn_error error;

    assert_true(sn_age_recipient_parse(&recipient, reply_text(info_of(session->daemon), "recipient")));
    assert_int_equal(sn_age_encrypt(&file, plain, &recipient, 1, &error), SN_OK);
    const http_reply *reply = session_load(session, status, sn_buffer_bytes(&file));
    sn_buffer_free(&file);
    return reply;
}

/* The file with one field of its manifest replaced, and signed by `key` unless that is NULL. */
static sn_buffer rewrite(sn_bytes plain, const char *field, const char *text, const sn_signing_key *key)
{
    sn_sealed file;
    sn_digest digest;
    sn_signature signature;
    sn_buffer manifest = {0}, out = {0};
    sn_error error;

    assert_int_equal(sn_sealed_open(&file, plain, "model", &error), SN_OK);
    json_object_set_new(file.manifest, field, json_string(text));
    assert_int_equal(sn_manifest_encode(&manifest, "model", file.manifest, &error), SN_OK);
    assert_int_equal(sn_sealed_digest(&digest, file.body.tensors, file.body.tensor_count, &error), SN_OK);
    if (key)
        sn_sealed_sign(&signature, sn_buffer_bytes(&manifest), &digest, key);
    sn_sealed_parts parts = {sn_buffer_bytes(&manifest), key ? &signature : NULL, file.body.tensors,
                             file.body.tensor_count};
    assert_int_equal(sn_sealed_write(sn_buffer_sink(&out), &parts, NULL, &error), SN_OK);
    sn_buffer_free(&manifest);
    sn_sealed_clear(&file);
    return out;
}

static void read_lineage(char out[65], const test_session *session)
{
    sn_buffer plain = save_as_owner(session);
    sn_sealed file;
    sn_error error;

    assert_int_equal(sn_sealed_open(&file, sn_buffer_bytes(&plain), "model", &error), SN_OK);
    assert_true(file.is_signed);
    assert_int_equal(snprintf(out, 65, "%s", json_string_value(json_object_get(file.manifest, "lineage"))),
                     64);
    sn_sealed_clear(&file);
    sn_buffer_free(&plain);
}

static void a_sealed_load_keeps_the_lineage_and_a_plain_one_starts_anew(void **state)
{
    test_session first = owned_session(*state), second = owned_session(*state);
    sn_buffer sealed = session_save(&first), plain = save_as_owner(&first);
    char original[65], loaded[65], signer[SN_SIGNER_TEXT_SIZE];

    snprintf(signer, sizeof signer, "%s", reply_text(info_of(*state), "signer"));
    read_lineage(original, &first);
    session_load(&second, 200, sn_buffer_bytes(&sealed));
    read_lineage(loaded, &second);
    assert_string_equal(loaded, original);
    const http_reply *description = session_expect(&second, 200, "GET", "", "");
    assert_string_equal(reply_text(description, "signer"), signer);
    assert_null(memmem(description->body.data, description->body.size, original, strlen(original)));

    session_load(&second, 200, sn_buffer_bytes(&plain));
    read_lineage(loaded, &second);
    assert_string_not_equal(loaded, original);
    assert_string_equal(reply_text(session_expect(&second, 200, "GET", "", ""), "signer"), "");
    sn_buffer_free(&sealed);
    sn_buffer_free(&plain);
}

static void damage_anywhere_changes_nothing(void **state)
{
    test_session session = session_classifier(*state, 2, 3, 4);
    sn_buffer file = session_save(&session);
    test_rng rng = {3};

    session_expect(&session, 200, "POST", "/step", ONE_ROW);
    for (int round = 0; round < 20; round++) {
        int at = rng_int(&rng, 0, round % 2 ? 200 : (int)file.size - 1), bit = 1 << rng_int(&rng, 0, 7);
        session_load(&session, 400, (sn_bytes){file.data, at});
        file.data[at] ^= bit;
        session_load(&session, 400, sn_buffer_bytes(&file));
        file.data[at] ^= bit;
    }
    session_load(&session, 400, (sn_bytes){0});
    assert_int_equal(reply_integer(session_expect(&session, 200, "GET", "", ""), "step"), 1);
    sn_buffer_free(&file);
}

static void an_encrypted_file_needs_a_true_signature(void **state)
{
    test_session source = owned_session(*state), target = session_create(*state, "{}");
    sn_buffer plain = save_as_owner(&source),
              unsigned_file = rewrite(sn_buffer_bytes(&plain), "policy", "open", NULL);

    assert_string_equal(reply_text(load_encrypted(&target, 400, sn_buffer_bytes(&unsigned_file)), "code"),
                        "bad_signature");
    plain.data[plain.size - sizeof(float)] ^= 1;
    assert_string_equal(reply_text(load_encrypted(&target, 400, sn_buffer_bytes(&plain)), "code"),
                        "bad_signature");
    plain.data[plain.size - sizeof(float)] ^= 1;
    load_encrypted(&target, 200, sn_buffer_bytes(&plain));

    /* In plain, a file's own policy counts for nothing. */
    session_load(&target, 200, sn_buffer_bytes(&unsigned_file));
    session_expect(&target, 403, "GET", "/weights", "");
    sn_buffer_free(&unsigned_file);
    sn_buffer_free(&plain);
}

static void a_strangers_manifest_binds_and_is_never_quoted(void **state)
{
    test_session source = owned_session(*state), target = session_create(*state, "{\"policy\": \"open\"}");
    sn_buffer plain = save_as_owner(&source);
    const char *fields[] = {"policy", "lineage", "network", "layers"};
    sn_signing_key stranger;

    sn_signing_key_generate(&stranger);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        sn_buffer file = rewrite(sn_buffer_bytes(&plain), fields[i], "SECRET", &stranger);
        const http_reply *reply = load_encrypted(&target, 400, sn_buffer_bytes(&file));
        assert_null(memmem(reply->body.data, reply->body.size, "SECRET", strlen("SECRET")));
        sn_buffer_free(&file);
    }
    sn_buffer file = rewrite(sn_buffer_bytes(&plain), "policy", "infer", &stranger);
    load_encrypted(&target, 200, sn_buffer_bytes(&file));
    session_expect(&target, 403, "POST", "/step", ONE_ROW);
    sn_buffer_free(&file);
    sn_buffer_free(&plain);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sealed_load_keeps_the_lineage_and_a_plain_one_starts_anew),
        cmocka_unit_test(damage_anywhere_changes_nothing),
        cmocka_unit_test(an_encrypted_file_needs_a_true_signature),
        cmocka_unit_test(a_strangers_manifest_binds_and_is_never_quoted),
    };
    if (sodium_init() < 0)
        return 1;
    sn_age_identity_generate(&owner);
    return cmocka_run_group_tests(tests, test_daemon_setup, test_daemon_teardown);
}
