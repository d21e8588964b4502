/* sealnet seal */
#include <sodium.h>

#include "client/cli/commands/commands.h"
#include "client/cli/files.h"
#include "client/cli/interrupt.h"
#include "client/cli/network_file.h"
#include "client/cli/owner/model_check.h"
#include "client/cli/owner/model_file.h"
#include "client/cli/report.h"
#include "client/cli/text_file.h"
#include "proto/command.h"
#include "proto/policy.h"
#include "proto/safetensors.h"

enum { LINEAGE_BYTES = 32 };

typedef struct {
    const arguments *args;
    owner_key key;
    model_file source; /* --model, or the bytes and tensors of --weights */
    network_file network;
    json_t *manifest;
    sn_policy_keys policy_keys;
    sn_age_recipient recipients[MAX_REPEATS + SN_MAX_RECIPIENTS];
    size_t recipient_count;
} sealing;

static void add_key(sealing *job, const uint8_t key[SN_PUBLIC_KEY_SIZE])
{
    for (size_t i = 0; i < job->recipient_count; i++)
        if (memcmp(job->recipients[i].bytes, key, SN_PUBLIC_KEY_SIZE) == 0)
            return;
    memcpy(job->recipients[job->recipient_count++].bytes, key, SN_PUBLIC_KEY_SIZE);
}

static bool add_recipient(sealing *job, const char *text)
{
    sn_age_recipient recipient;
    if (!sn_age_recipient_parse(&recipient, text))
        return fail_usage("--to must be a daemon's recipient, age1..., as 'sealnet info' prints it");
    add_key(job, recipient.bytes);
    return true;
}

static bool read_weights(sealing *job, const char *path)
{
    sn_error error;
    job->source.path = path;
    return read_file(&job->source.bytes, path, SN_MAX_MODEL_BODY) &&
           (sn_safetensors_parse(&job->source.content.body, sn_buffer_bytes(&job->source.bytes), &error) ==
                SN_OK ||
            fail("%s is not a safetensors file: %s", path, error.message));
}

/* A misspelt `policy` must not pass for none. */
static bool has_only_known_fields(const network_file *file)
{
    for (void *at = json_object_iter(file->body); at; at = json_object_iter_next(file->body, at)) {
        const char *name = json_object_iter_key(at);
        if (strcmp(name, "network") != 0 && strcmp(name, "layers") != 0 && strcmp(name, "policy") != 0)
            return fail("%s:%zu: a sealed model has no field '%s'", file->path, network_file_line(file, name),
                        name);
    }
    return true;
}

static bool read_source(sealing *job)
{
    const char *const *given = job->args->text;
    if (!given[OPT_NETWORK] != !given[OPT_WEIGHTS])
        return fail_usage("--network and --weights go together");
    bool ok = given[OPT_MODEL]
                  ? model_file_open(&job->source, given[OPT_MODEL], given[OPT_OWNER])
                  : network_file_read(&job->network, given[OPT_NETWORK]) &&
                        has_only_known_fields(&job->network) && read_weights(job, given[OPT_WEIGHTS]);
    job->manifest = json_deep_copy(given[OPT_MODEL] ? job->source.content.manifest : job->network.body);
    return ok && (job->manifest || fail_memory());
}

/* Sets a field to a SPEC option's value, if it is given. */
static bool set_from_option(json_t *object, const char *field, const char *name_field, const char *text)
{
    if (!text)
        return true;
    json_t *value = read_spec(text, field, name_field);
    return value && (json_object_set_new(object, field, value) == 0 ||
                     fail("the model has no place for its %s", field));
}

static bool restart_training(sealing *job)
{
    const char *const *given = job->args->text;
    json_t *network = json_object_get(job->manifest, "network");
    sn_body *body = &job->source.content.body;
    size_t kept = 0;
    if (!given[OPT_FRESH] && !given[OPT_OPTIMIZER] && !given[OPT_SCHEDULE])
        return true;
    for (size_t i = 0; i < body->tensor_count; i++)
        if (!is_optimizer_state(&body->tensors[i]))
            body->tensors[kept++] = body->tensors[i];
    body->tensor_count = kept;
    json_object_del(job->manifest, "step");
    json_object_del(job->manifest, "progress");
    return set_from_option(network, "optimizer", "type", given[OPT_OPTIMIZER]) &&
           set_from_option(network, "schedule", "type", given[OPT_SCHEDULE]);
}

/* The old random key and the seed each give the initial weights, so neither goes along: the daemon draws a
 * new key. */
static bool renew_secrets(sealing *job)
{
    uint8_t bytes[LINEAGE_BYTES];
    char lineage[2 * LINEAGE_BYTES + 1];
    if (json_object_del(json_object_get(job->manifest, "network"), "seed") == 0)
        note("the network's seed is left out; if the weights started from it, keep it as secret as they are");
    json_object_del(job->manifest, "random_key");
    randombytes_buf(bytes, sizeof bytes);
    sodium_bin2hex(lineage, sizeof lineage, bytes, sizeof bytes);
    return json_object_set_new(job->manifest, "lineage", json_string(lineage)) == 0 || fail_memory();
}

/* A daemon's statement of privacy spent is about the weights as it sealed them. Whoever can seal could have
 * changed them, so it gives way to the mark of training that no daemon vouches for. */
static bool drop_statement(sealing *job)
{
    if (json_array_size(json_object_get(json_object_get(job->manifest, "privacy"), "jobs")))
        note("the statement of privacy spent is left out, since only its signer can vouch for it; keep %s to "
             "show it",
             job->source.path);
    return json_object_set_new(job->manifest, "privacy",
                               json_pack("{s[] sb}", "jobs", "other_training", true)) == 0 ||
           fail_memory();
}

static bool check_model(const sealing *job)
{
    sn_error error;
    if (model_check(job->manifest, &job->source.content.body, &error) == SN_OK)
        return true;
    if (*error.field)
        return fail("%s: %s: %s", job->network.path ? job->network.path : job->source.path, error.field,
                    error.message);
    return fail("%s: %s", job->source.path, error.message);
}

static bool settle_policy(sealing *job)
{
    const char *const *given = job->args->text;
    sn_policy policy;
    sn_error error;
    if (!set_from_option(job->manifest, "policy", "profile", given[OPT_POLICY]) ||
        !owner_key_obtain(&job->key, given[OPT_OWNER]))
        return false;
    json_t *asked = policy_with_recipient(json_object_get(job->manifest, "policy"), job->key.recipient,
                                          !given[OPT_NO_OWNER]);
    sn_status status =
        asked ? sn_policy_from_json(&policy, &job->policy_keys, asked, &error) : sn_fail_memory(&error);
    json_decref(asked);
    if (status != SN_OK)
        return fail("%s: %s", error.field, error.message);
    if (policy.signer_count && given[OPT_POLICY])
        return fail(
            "policy.signers: signers bind a session, not a file; give them when the session is created");
    policy.signer_count = 0;
    if (sn_policy_has_expired(&policy))
        return fail("policy.expires: that time has passed, so no daemon would run the model");
    if (policy.plain_weights)
        note("warning: under this policy, whoever loads the file can read its weights");
    for (size_t i = 0; i < policy.recipient_count; i++)
        add_key(job, sn_key_list_at(job->policy_keys.recipients, i));
    return json_object_set_new(job->manifest, "policy", sn_policy_to_json(&policy, &job->policy_keys)) == 0 ||
           fail_memory();
}

static sn_status sign_and_encrypt(sn_buffer *out, const sealing *job, sn_error *error)
{
    const sn_body *body = &job->source.content.body;
    sn_buffer manifest = {0};
    sn_signature signature;
    sn_age_file_key file_key;
    sn_digest digest;
    sn_status status;

    json_object_del(job->manifest, "format");
    json_object_del(job->manifest, "kind");
    if ((status = sn_manifest_encode(&manifest, "model", job->manifest, error)) == SN_OK &&
        (status = sn_sealed_digest(&digest, body->tensors, body->tensor_count, error)) == SN_OK &&
        (status = sn_age_header_make(out, &file_key, job->recipients, job->recipient_count, error)) ==
            SN_OK) {
        sn_sealed_parts parts = {sn_buffer_bytes(&manifest), &signature, body->tensors, body->tensor_count};
        sn_sealed_sign(&signature, parts.manifest_text, &digest, &job->key.signing_key);
        status = sn_sealed_write(sn_buffer_sink(out), &parts, &file_key, error);
    }
    sodium_memzero(&file_key, sizeof file_key);
    sn_buffer_free(&manifest);
    return status;
}

static bool write_sealed(const sealing *job)
{
    const char *path = job->args->text[OPT_OUT];
    sn_buffer sealed = {0};
    sn_error error;
    interrupt_defer();
    bool ok = (sign_and_encrypt(&sealed, job, &error) == SN_OK || fail("cannot seal: %s", error.message)) &&
              write_file(path, sn_buffer_bytes(&sealed));
    if (ok)
        print_result(job->args->text[OPT_JSON],
                     json_pack("{so ss sO}", "model", json_path(path), "signer", job->key.signer, "policy",
                               json_object_get(job->manifest, "policy")),
                     print_fields);
    sn_buffer_free(&sealed);
    return ok;
}

static bool seal(const arguments *args)
{
    const char *const *given = args->text;
    sealing job = {.args = args};
    owner_key_locate(&job.key, given[OPT_OWNER]);
    const char *inputs[] = {given[OPT_MODEL],     given[OPT_NETWORK],  given[OPT_WEIGHTS], given[OPT_POLICY],
                            given[OPT_OPTIMIZER], given[OPT_SCHEDULE], job.key.path};

    bool ok = true;
    for (size_t i = 0; ok && i < args->repeat_count; i++)
        ok = add_recipient(&job, args->repeats[i]);
    ok = ok && read_source(&job) && restart_training(&job) && renew_secrets(&job) && drop_statement(&job) &&
         check_model(&job) && settle_policy(&job) &&
         output_check(given[OPT_OUT], inputs, sizeof inputs / sizeof *inputs) && write_sealed(&job);
    json_decref(job.manifest);
    sn_policy_keys_clear(&job.policy_keys);
    network_file_free(&job.network);
    model_file_free(&job.source);
    owner_key_wipe(&job.key);
    return ok;
}

const command seal_command = {
    .name = "seal",
    .one_of = OPT(MODEL) | OPT(NETWORK),
    .required = OPT(TO) | OPT(OUT),
    .optional =
        OPT(WEIGHTS) | OPT(POLICY) | OPT(FRESH) | OPT(OPTIMIZER) | OPT(SCHEDULE) | OPT(OWNER) | OPT(NO_OWNER),
    .run = seal,
    .summary = "Sign and encrypt a model for daemons, under a policy",
    .details = "The model is a plain file, a sealed one that you own, or a network with --weights.\n"
               "A SPEC is a name, JSON, or the path of a JSON file.\n",
    .example = "--model lenet.safetensors --to age1... --policy infer --out lenet.age",
};
