/* sealnet federation policy and accepts: the terms that its members agree on. Neither needs a daemon. */
#include <stdlib.h>

#include "client/cli/commands/commands.h"
#include "client/cli/files.h"
#include "client/cli/interrupt.h"
#include "client/cli/owner/new_policy.h"
#include "client/cli/pasted_keys.h"
#include "client/cli/report.h"
#include "client/cli/text_file.h"
#include "proto/accepts.h"

/* Writes `terms` for people to read and compare, and then says whom they trust. Releases `terms`. */
static bool write_terms(const arguments *args, json_t *terms, const sn_policy *policy,
                        const sn_policy_keys *keys)
{
    const char *path = args->text[OPT_OUT];
    char *text = json_dumps(terms, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    sn_buffer content = {0};
    json_decref(terms);
    if (text)
        sn_buffer_append(&content, text, strlen(text));
    sn_buffer_append(&content, "\n", 1);
    interrupt_defer();
    bool ok = ((text && !content.failed) || fail_memory()) && write_file(path, sn_buffer_bytes(&content));
    sn_buffer_free(&content);
    free(text);
    if (!ok)
        return false;
    if (policy->plain_weights)
        note("warning: under this policy, every site can read each round's weights");
    if (policy->federation.min_sites < 3)
        note("warning: with a min_sites of %d, whoever can open the model %s", policy->federation.min_sites,
             policy->federation.min_sites == 1 ? "may see one site's own update"
                                               : "and runs one site may work out another's update");
    print_result(args->text[OPT_JSON],
                 json_pack("{so so si si so}", "file", json_path(path), "aggregator",
                           sn_key_to_json(policy->federation.aggregator.bytes, SN_KEY_RECIPIENT), "sites",
                           policy->federation.site_count, "min_sites", policy->federation.min_sites,
                           "recipients", sn_key_list_to_json(keys->recipients)),
                 print_fields);
    return true;
}

/* ---- The policy ---- */

/* A daemon's public keys, from a file of what `sealnet info --json` printed there. */
typedef struct {
    char recipient[SN_AGE_RECIPIENT_TEXT_SIZE], signer[SN_SIGNER_TEXT_SIZE];
} member;

static bool read_member(member *out, const char *path)
{
    json_t *info = trim_keys(read_json_file(path));
    sn_age_recipient recipient;
    sn_signer signer;
    sn_error error;
    if (!info)
        return false;
    sn_status status =
        sn_key_from_json(recipient.bytes, SN_KEY_RECIPIENT, json_object_get(info, "recipient"), &error);
    if (status == SN_OK)
        status = sn_key_from_json(signer.bytes, SN_KEY_SIGNER, json_object_get(info, "signer"), &error);
    json_decref(info);
    if (status != SN_OK)
        return fail("%s must hold a daemon's recipient and signer, as 'sealnet info --json' prints them: %s",
                    path, error.message);
    sn_age_recipient_format(out->recipient, &recipient);
    sn_signer_format(out->signer, &signer);
    return true;
}

/* `sites` has each one's file, by its signer. */
static bool add_site(json_t *sites, json_t *recipients, const char *path)
{
    member site;
    if (!read_member(&site, path))
        return false;
    const char *earlier = json_string_value(json_object_get(sites, site.signer));
    if (earlier)
        return fail("%s and %s name the same daemon", earlier, path);
    return (json_object_set_new(sites, site.signer, json_path(path)) == 0 &&
            json_array_append_new(recipients, json_string(site.recipient)) == 0) ||
           fail_memory();
}

static json_t *list_names(json_t *object)
{
    json_t *names = json_array();
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        json_array_append_new(names, json_string(json_object_iter_key(at)));
    return names;
}

/* Takes `members`. Whatever else the policy's own `federation` holds, such as `proximal`, stays. */
static bool set_federation(json_t *policy, json_t *members, const arguments *args)
{
    const json_t *own_minimum = json_object_get(json_object_get(policy, "federation"), "min_sites");
    const json_int_t minimum =
        args->text[OPT_MIN_SITES] ? args->number[OPT_MIN_SITES] : (json_int_t)args->operand_count;
    if (args->text[OPT_MIN_SITES] || !own_minimum)
        json_object_set_new(members, "min_sites", json_integer(minimum));
    json_t *changes = json_pack("{so}", "federation", members);
    bool ok = json_object_update_recursive(policy, changes) == 0 || fail_memory();
    json_decref(changes);
    return ok;
}

/* Every member's daemon must open the model, so each becomes a recipient. */
static bool add_members(json_t **policy, const arguments *args)
{
    member aggregator;
    if (!read_member(&aggregator, args->text[OPT_AGGREGATOR]))
        return false;
    json_t *wider = policy_with_recipient(*policy, aggregator.recipient, true), *sites = json_object();
    json_t *recipients = json_object_get(wider, "recipients");
    json_decref(*policy);
    *policy = wider;
    bool ok = json_is_array(recipients) ||
              fail("--policy must be a profile or an object, whose recipients are a list");
    for (size_t i = 0; ok && i < args->operand_count; i++)
        ok = add_site(sites, recipients, args->operands[i]);
    ok = ok &&
         set_federation(wider,
                        json_pack("{ss so}", "aggregator", aggregator.recipient, "sites", list_names(sites)),
                        args);
    json_decref(sites);
    return ok;
}

static bool make_policy(const arguments *args)
{
    const char *out = args->text[OPT_OUT];
    json_t *json = NULL;
    sn_policy policy;
    sn_policy_keys keys = {0};
    owner_key key = {0};

    owner_key_locate(&key, args->text[OPT_OWNER]);
    const char *inputs[] = {args->text[OPT_AGGREGATOR], args->text[OPT_POLICY], key.path};
    bool ok = new_policy_check_options(args) && output_check(out, args->operands, args->operand_count) &&
              new_policy_choose(&json, &key, args, NULL) &&
              output_check(out, inputs, sizeof inputs / sizeof *inputs) && add_members(&json, args) &&
              new_policy_parse_federated(&policy, &keys, json, "the new policy") &&
              write_terms(args, sn_policy_to_json(&policy, &keys), &policy, &keys);
    sn_policy_keys_clear(&keys);
    json_decref(json);
    owner_key_wipe(&key);
    return ok;
}

/* ---- What a site accepts ---- */

static json_t *narrowest_accepts(const sn_policy *policy, const sn_policy_keys *keys)
{
    return sn_accepts_to_json(&(sn_accepts){.aggregator = policy->federation.aggregator,
                                            .recipients = keys->recipients,
                                            .sites = keys->sites,
                                            .min_sites = policy->federation.min_sites,
                                            .plain_weights = policy->plain_weights});
}

static bool make_accepts(const arguments *args)
{
    json_t *json = NULL;
    sn_policy policy;
    sn_policy_keys keys = {0};
    bool ok = output_check(args->text[OPT_OUT], args->operands, 1) &&
              (json = trim_keys(read_json_file(args->operand))) &&
              new_policy_parse_federated(&policy, &keys, json, args->operand) &&
              write_terms(args, narrowest_accepts(&policy, &keys), &policy, &keys);
    sn_policy_keys_clear(&keys);
    json_decref(json);
    return ok;
}

const command federation_policy_command = {
    .name = "federation policy",
    .operand = "SITE...",
    .required = OPT(AGGREGATOR) | OPT(OUT),
    .optional = OPT(MIN_SITES) | OPT(POLICY) | OPT(OWNER) | OPT(NO_OWNER),
    .run = make_policy,
    .summary = "Write the policy of a model that several sites will train",
    .details =
        "Each SITE is a file of what 'sealnet info --json' printed at that site.\n"
        "--policy gives the other fields, and options such as {\"federation\": {\"proximal\": 0.01}}.\n"
        "Unless you give --no-owner, your owner key opens every round's model.\n",
    .example = "--aggregator hub.json north.json south.json west.json --out policy.json",
};

const command federation_accepts_command = {
    .name = "federation accepts",
    .operand = "POLICY",
    .required = OPT(OUT),
    .run = make_accepts,
    .summary = "Write what a site accepts: this policy's aggregator, sites and recipients",
    .details = "Check the keys that it prints with their holders: each recipient can open the model.\n",
    .example = "policy.json --out accepts.json",
};
