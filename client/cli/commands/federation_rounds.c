/* sealnet federation start and average: the aggregator's side. A site's is in train.c. */
#include "client/cli/commands/commands.h"
#include "client/cli/files.h"
#include "client/cli/interrupt.h"
#include "client/cli/owner/new_policy.h"
#include "client/cli/remote.h"
#include "client/cli/report.h"
#include "proto/command.h"

static bool set_policy(network_file *file, const char *spec)
{
    json_t *policy = read_spec(spec, "policy", "profile");
    if (!policy || (json_object_set_new(file->body, "policy", policy) != 0 && !fail_memory()))
        return false;
    sn_policy parsed;
    sn_policy_keys keys = {0};
    bool ok = new_policy_parse_federated(&parsed, &keys, policy, spec);
    sn_policy_keys_clear(&keys);
    return ok;
}

static bool start(const arguments *args)
{
    const char *out = args->text[OPT_OUT];
    network_file file = {0};
    remote daemon = {0};
    owner_key place;

    owner_key_locate(&place, NULL);
    const char *inputs[] = {args->text[OPT_NETWORK], args->text[OPT_POLICY], place.path};
    bool ok = output_check(out, inputs, sizeof inputs / sizeof *inputs) &&
              network_file_read(&file, args->text[OPT_NETWORK]) &&
              set_policy(&file, args->text[OPT_POLICY]) && remote_connect(&daemon, args) &&
              remote_create(&daemon, &file) && remote_save(&daemon, out);
    if (ok)
        print_result(args->text[OPT_JSON], json_pack("{so}", "model", json_path(out)), print_fields);
    remote_close(&daemon);
    network_file_free(&file);
    return ok;
}

/* A session that stays holds what earlier runs gave it, so a run that is repeated passes over those. */
static bool add_contribution(const remote *daemon, const char *path)
{
    sn_buffer file = {0};
    bool ok = read_file(&file, path, SN_MAX_MODEL_BODY);
    sealnet_status status =
        ok ? sealnet_add_contribution(daemon->session, file.data, file.size, NULL) : SEALNET_OK;
    sn_buffer_free(&file);
    if (daemon->owns_session || status != SEALNET_CONFLICT ||
        strcmp(sealnet_error_code(daemon->client), "already_contributed") != 0)
        return ok && remote_ok(daemon, status, path);
    note("%s is passed over: the session already holds a contribution of that site", path);
    return true;
}

/* A round is averaged only once, so one bad file stops it rather than be left out. */
static bool add_contributions(const remote *daemon, const arguments *args)
{
    bool ok = true;
    for (size_t i = 0; ok && i < args->operand_count; i++)
        ok = add_contribution(daemon, args->operands[i]) && !interrupt_requested();
    return ok || fail("nothing was averaged");
}

/* The session may hold the round's only mean. */
static bool keep_session(remote *daemon)
{
    const char *id = sealnet_session_id(daemon->session);
    daemon->owns_session = false;
    note("nothing was saved. Session %s stays on the daemon, and may hold the round's mean:", id);
    note("  sealnet sessions show %s gives its round", id);
    return fail("  sealnet sessions save %s --out FILE", id);
}

static bool end_round(remote *daemon, const arguments *args)
{
    const char *out = args->text[OPT_OUT];
    sealnet_reply *reply;
    sealnet_status status = sealnet_average(daemon->session, &reply);
    if (!remote_ok(daemon, status, "cannot average"))
        return status >= SEALNET_INVALID && status < SEALNET_INTERNAL ? false : keep_session(daemon);

    json_t *result = remote_take_fields(reply);
    json_object_set_new(result, "model", out ? json_path(out) : json_null());
    bool ok = !out || remote_save(daemon, out) || keep_session(daemon);
    if (ok)
        print_result(args->text[OPT_JSON], json_incref(result), print_fields);
    json_decref(result);
    return ok;
}

static bool average(const arguments *args)
{
    const char *out = args->text[OPT_OUT];
    remote daemon = {0};
    owner_key place;

    owner_key_locate(&place, NULL);
    interrupt_defer();
    bool ok = (!out || (output_check(out, args->operands, args->operand_count) &&
                        output_check(out, (const char *[]){place.path}, 1))) &&
              remote_open_model(&daemon, args) && add_contributions(&daemon, args) &&
              end_round(&daemon, args);
    remote_close(&daemon);
    return ok;
}

const command federation_start_command = {
    .name = "federation start",
    .required = OPT(NETWORK) | OPT(POLICY) | OPT(OUT),
    .optional = DAEMON_OPTIONS,
    .run = start,
    .summary = "Save a new, untrained network as a federation's first model",
    .details =
        "Run it at the aggregator. 'sealnet train' and 'sealnet seal' take the same --policy, for a first\n"
        "model that is trained already.\n",
    .example = "--network net.json --policy policy.json --out round0.age",
};

const command federation_average_command = {
    .name = "federation average",
    .operand = "CONTRIBUTION...",
    .one_of = OPT(MODEL) | OPT(SESSION),
    .required_unless_in_place = OPT(OUT),
    .optional = DAEMON_OPTIONS,
    .run = average,
    .summary = "Average the sites' contributions into the next round's model",
    .details =
        "Run it at the aggregator, on the model that the sites trained. A round is averaged only once,\n"
        "so a contribution that is refused stops it. --out is needed, except with --session.\n",
    .example = "--model round0.age north.age south.age west.age --out round1.age",
};
