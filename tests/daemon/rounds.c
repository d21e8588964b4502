#include "tests/daemon/rounds.h"

#include <sodium.h>
#include <stdlib.h>

#include "proto/fields.h"

test_federation federation;
static test_daemon *shared_hub;

int federation_start(void **state)
{
    (void)state;
    if (sodium_init() < 0)
        return 1;
    federation.hub = shared_hub = test_daemon_start(NULL);
    for (int i = 0; i < SITE_DAEMONS; i++)
        federation.sites[i] = test_daemon_start(NULL);
    for (int i = 0; i < FORGED_SITES; i++)
        sn_signing_key_generate(&federation.forged[i]);
    sn_age_identity_generate(&federation.owner);
    return 0;
}

int federation_stop(void **state)
{
    (void)state;
    test_daemon_free(federation.hub);
    for (int i = 0; i < SITE_DAEMONS; i++)
        test_daemon_free(federation.sites[i]);
    return 0;
}

int own_hub_start(void **state)
{
    *state = federation.hub = test_daemon_start(NULL);
    return 0;
}

int own_hub_stop(void **state)
{
    federation.hub = shared_hub;
    return test_daemon_teardown(state);
}

sn_age_identity daemon_identity(const test_daemon *daemon)
{
    sn_buffer keys = file_read(textf("%s/keys", daemon->state_dir));
    sn_age_identity identity;

    sn_buffer_append(&keys, "", 1);
    const char *text = strstr((const char *)keys.data, "AGE-SECRET-KEY-1");
    if (!text || !sn_age_identity_parse(&identity, textf("%.*s", SN_AGE_IDENTITY_TEXT_SIZE - 1, text)))
        check_fail("the state folder has no identity");
    sn_buffer_free(&keys);
    return identity;
}

/* ---- Sessions ---- */

static json_t *object_of(const char *members)
{
    json_t *object = json_loads(textf("{%s}", members), 0, NULL);

    if (!object)
        check_fail("{%s} is not JSON", members);
    return object;
}

static json_t *public_key(const test_daemon *daemon, const char *name)
{
    return json_string(reply_text(admin_get(daemon, "/v1/info"), name));
}

static json_t *federated_policy(void)
{
    char owner[SN_AGE_RECIPIENT_TEXT_SIZE], site[SN_SIGNER_TEXT_SIZE];
    sn_age_recipient recipient;
    sn_signer signer;

    sn_age_identity_recipient(&recipient, &federation.owner);
    sn_age_recipient_format(owner, &recipient);
    json_t *recipients = json_pack("[so]", owner, public_key(federation.hub, "recipient")),
           *sites = json_array();
    for (int i = 0; i < SITE_DAEMONS; i++) {
        json_array_append_new(recipients, public_key(federation.sites[i], "recipient"));
        json_array_append_new(sites, public_key(federation.sites[i], "signer"));
    }
    for (int i = 0; i < FORGED_SITES; i++) {
        sn_signing_key_signer(&signer, &federation.forged[i]);
        sn_signer_format(site, &signer);
        json_array_append_new(sites, json_string(site));
    }
    return json_pack("{so s{so so si}}", "recipients", recipients, "federation", "aggregator",
                     public_key(federation.hub, "recipient"), "sites", sites, "min_sites", 2);
}

test_session federated_session(const test_daemon *daemon, const char *policy, const char *terms,
                               const char *model)
{
    json_t *request = object_of(model), *whole = federated_policy();

    json_object_update_new(whole, object_of(policy));
    json_object_update_new(json_object_get(whole, "federation"), object_of(terms));
    json_object_set_new(request, "policy", whole);
    char *text = json_dumps(request, JSON_COMPACT);
    test_session session = session_create(daemon, text);
    snprintf(session.token, sizeof session.token, "%.127s", daemon->token); /* as a job needs */
    free(text);
    json_decref(request);
    return session;
}

test_session session_copy(const test_daemon *daemon, const test_session *from)
{
    sn_buffer model = session_save(from);
    test_session copy = session_create(daemon, "{}");

    snprintf(copy.token, sizeof copy.token, "%.127s", daemon->token);
    session_load(&copy, 200, sn_buffer_bytes(&model));
    sn_buffer_free(&model);
    return copy;
}

/* ---- At a site ---- */

const char *random_rows(int rows, uint64_t seed)
{
    json_t *input = json_array(), *labels = json_array();
    json_t *request = json_pack("{so so}", "input", input, "labels", labels);
    test_rng rng = {seed};

    for (int i = 0; i < rows; i++) {
        const int first = rng_int(&rng, -9, 9), second = rng_int(&rng, -9, 9);
        json_array_append_new(input, json_pack("[ii]", first, second));
        json_array_append_new(labels, json_integer(rng_int(&rng, 0, 2)));
    }
    char *text = json_dumps(request, JSON_COMPACT | JSON_EMBED);
    const char *members = textf("%s", text);
    free(text);
    json_decref(request);
    return members;
}

void site_step(const test_session *site, int rows, uint64_t seed)
{
    session_expect(site, 200, "POST", "/step", textf("{%s}", random_rows(rows, seed)));
}

sn_buffer site_contribution(const test_session *site)
{
    return reply_copy(session_expect(site, 200, "GET", "/contribution", ""));
}

sn_buffer site_round(int site, const test_session *hub, int rows)
{
    const test_session session = session_copy(federation.sites[site], hub);

    site_step(&session, rows, (uint64_t)rows);
    const sn_buffer contribution = site_contribution(&session);
    session_expect(&session, 200, "DELETE", "", "");
    return contribution;
}

/* ---- At the hub ---- */

const http_reply *hub_send(const test_session *hub, int status, sn_bytes contribution)
{
    return http_expect(hub->daemon, status, session_request(hub, "POST", "/contributions", contribution));
}

int64_t hub_take(const test_session *hub, sn_buffer contribution)
{
    const int64_t sites = reply_integer(hub_send(hub, 200, sn_buffer_bytes(&contribution)), "sites");

    sn_buffer_free(&contribution);
    return sites;
}

static sn_buffer state_of(const test_session *session)
{
    sn_buffer state = file_read(checkpoint_path(session));
    const http_reply *description = session_expect(session, 200, "GET", "", "");

    sn_buffer_append(&state, description->body.data, description->body.size);
    return state;
}

void hub_refuses(const test_session *hub, int status, const char *code, sn_buffer contribution)
{
    session_expect(hub, 200, "POST", "/checkpoint", "");
    sn_buffer before = state_of(hub);
    assert_string_equal(reply_text(hub_send(hub, status, sn_buffer_bytes(&contribution)), "code"), code);
    sn_buffer after = state_of(hub);

    assert_int_equal(after.size, before.size);
    assert_memory_equal(after.data, before.data, after.size);
    sn_buffer_free(&before);
    sn_buffer_free(&after);
    sn_buffer_free(&contribution);
}

int64_t hub_average(const test_session *hub)
{
    return reply_integer(session_expect(hub, 200, "POST", "/average", ""), "round");
}

void expect_refusal(const test_session *session, int status, const char *code, const char *method,
                    const char *route)
{
    assert_string_equal(reply_text(session_expect(session, status, method, route, ""), "code"), code);
}

void expect_round(const test_session *session, int64_t round, int64_t rows, int64_t sites)
{
    const json_t *shown = json_object_get(session_expect(session, 200, "GET", "", "")->json, "federation");

    assert_int_equal(member_integer(shown, "round"), round);
    assert_int_equal(member_integer(shown, "rows"), rows);
    assert_int_equal(member_integer(shown, "sites"), sites);
}

sn_buffer buffer_copy(const sn_buffer *buffer)
{
    sn_buffer copy = {0};

    sn_buffer_append(&copy, buffer->data, buffer->size);
    return copy;
}

/* ---- Inside the files ---- */

static opened_file open_with(const sn_buffer *sealed, const sn_age_identity *identity, const char *kind)
{
    opened_file file = {0};
    sn_error error;

    if (sn_age_decrypt(&file.plain, sn_buffer_bytes(sealed), identity, 1, &error) != SN_OK ||
        sn_sealed_open(&file.content, sn_buffer_bytes(&file.plain), kind, &error) != SN_OK)
        check_fail("the %s does not open: %s", kind, error.message);
    return file;
}

opened_file open_model(const test_session *session)
{
    return open_with(&session_expect(session, 200, "GET", "/model", "")->body, &federation.owner, "model");
}

opened_file open_checkpoint(const test_session *session)
{
    const sn_age_identity identity = daemon_identity(session->daemon);
    sn_buffer sealed = file_read(checkpoint_path(session));
    const opened_file file = open_with(&sealed, &identity, "checkpoint");

    sn_buffer_free(&sealed);
    return file;
}

opened_file open_contribution(const sn_buffer *contribution)
{
    const sn_age_identity identity = daemon_identity(federation.hub);

    return open_with(contribution, &identity, "contribution");
}

opened_file opened_round(int site, const test_session *hub, int rows)
{
    sn_buffer sealed = site_round(site, hub, rows);
    const opened_file file = open_contribution(&sealed);

    sn_buffer_free(&sealed);
    return file;
}

void opened_free(opened_file *file)
{
    sn_sealed_clear(&file->content);
    sn_buffer_free(&file->plain);
}

sn_tensor *opened_tensor(const opened_file *file, const char *name)
{
    const sn_tensor *tensor = sn_body_find(&file->content.body, name);

    if (!tensor)
        check_fail("the file has no tensor %s", name);
    return (sn_tensor *)tensor;
}

void tensor_set(const sn_tensor *tensor, size_t index, float value)
{
    memcpy((uint8_t *)tensor->data + index * sizeof value, &value, sizeof value);
}

void opened_amend(opened_file *file, const char *members)
{
    json_t *changes = object_of(members);

    assert_int_equal(json_object_update_recursive(file->content.manifest, changes), 0);
    json_decref(changes);
}

sn_buffer opened_seal(const opened_file *file, const sn_signing_key *key)
{
    const sn_body *body = &file->content.body;
    sn_signature signature = file->content.signature;
    sn_buffer text = {0}, inside = {0}, out = {0};
    const sn_age_identity identity = daemon_identity(federation.hub);
    sn_age_recipient hub;
    sn_digest digest;
    sn_error error;

    sn_age_identity_recipient(&hub, &identity);
    sn_json_append(&text, file->content.manifest);
    assert_int_equal(sn_sealed_digest(&digest, body->tensors, body->tensor_count, &error), SN_OK);
    if (key)
        sn_sealed_sign(&signature, sn_buffer_bytes(&text), &digest, key);
    const sn_sealed_parts parts = {sn_buffer_bytes(&text), key || file->content.is_signed ? &signature : NULL,
                                   body->tensors, body->tensor_count};
    assert_true(sn_sealed_write(sn_buffer_sink(&inside), &parts, NULL, &error) == SN_OK &&
                sn_age_encrypt(&out, sn_buffer_bytes(&inside), &hub, 1, &error) == SN_OK);
    sn_buffer_free(&text);
    sn_buffer_free(&inside);
    return out;
}
