#include "tests/daemon/forgery.h"

sn_buffer model_decrypt(const test_session *session, const sn_age_identity *identity)
{
    const http_reply *reply = session_expect(session, 200, "GET", "/model", "");
    sn_buffer plain = {0};
    sn_error error;

    assert_int_equal(sn_age_decrypt(&plain, sn_buffer_bytes(&reply->body), identity, 1, &error), SN_OK);
    return plain;
}

sn_buffer model_forge(const test_forger *forger, const test_session *session, const char *members,
                      bool claims_daemon)
{
    sn_buffer plain = model_decrypt(session, &forger->identity), text = {0}, inside = {0}, out = {0};
    json_t *changes = json_loads(members, 0, NULL);
    sn_age_recipient daemon;
    sn_signature signature;
    sn_digest digest;
    sn_sealed file;
    sn_error error;

    assert_true(
        sn_age_recipient_parse(&daemon, reply_text(admin_get(session->daemon, "/v1/info"), "recipient")));
    assert_int_equal(sn_sealed_open(&file, sn_buffer_bytes(&plain), "model", &error), SN_OK);
    assert_int_equal(json_object_update_new(file.manifest, changes), 0);
    if (json_is_null(json_object_get(file.manifest, "privacy")))
        json_object_del(file.manifest, "privacy");
    assert_true(sn_manifest_encode(&text, "model", file.manifest, &error) == SN_OK &&
                sn_sealed_digest(&digest, file.body.tensors, file.body.tensor_count, &error) == SN_OK);
    sn_sealed_sign(&signature, sn_buffer_bytes(&text), &digest, &forger->key);
    if (claims_daemon)
        signature.signer = file.signature.signer;
    sn_sealed_parts parts = {sn_buffer_bytes(&text), &signature, file.body.tensors, file.body.tensor_count};
    assert_true(sn_sealed_write(sn_buffer_sink(&inside), &parts, NULL, &error) == SN_OK &&
                sn_age_encrypt(&out, sn_buffer_bytes(&inside), &daemon, 1, &error) == SN_OK);
    sn_sealed_clear(&file);
    sn_buffer_free(&plain);
    sn_buffer_free(&text);
    sn_buffer_free(&inside);
    return out;
}
