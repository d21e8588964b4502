/* sealnet tokens, keys and rotate: who may call the daemon, and the keys that it seals with. */
#include <stdlib.h>

#include "client/cli/commands/commands.h"
#include "client/cli/remote.h"
#include "client/cli/report.h"

static void print_new_token(json_t *fields)
{
    print_fields(fields);
    note("the daemon keeps only a hash of this token, so it cannot be shown again");
}

static sealnet_status create_token(const remote *daemon, const arguments *args, sealnet_reply **reply)
{
    char *body = dump_json(json_pack("{so}", "scope", json_path(args->text[OPT_SCOPE])));
    sealnet_status status = sealnet_token_create(daemon->session, body, reply);
    free(body);
    return status;
}

static bool run_create_token(const arguments *args)
{
    return remote_ask(args, args->text[OPT_SESSION], create_token, print_new_token);
}

static sealnet_status list_tokens(const remote *daemon, const arguments *args, sealnet_reply **reply)
{
    (void)args;
    return sealnet_tokens(daemon->session, reply);
}

static bool run_list_tokens(const arguments *args)
{
    return remote_ask(args, args->text[OPT_SESSION], list_tokens, print_list);
}

static bool revoke(const arguments *args)
{
    const char *session = args->text[OPT_SESSION], *id = args->operand;
    remote daemon;
    bool ok =
        remote_connect_to(&daemon, args, session) &&
        remote_ok(&daemon,
                  session ? sealnet_token_revoke(daemon.session, id) : sealnet_key_revoke(daemon.client, id),
                  id);
    if (ok)
        print_result(args->text[OPT_JSON], json_pack("{ss}", "revoked", id), print_fields);
    remote_close(&daemon);
    return ok;
}

static sealnet_status create_key(const remote *daemon, const arguments *args, sealnet_reply **reply)
{
    json_t *quota = json_pack(
        "{so* so* so* so* so*}", "sessions", option_integer(args, OPT_MAX_SESSIONS), "memory",
        option_integer(args, OPT_MAX_MEMORY), "rate", option_integer(args, OPT_MAX_RATE), "datasets",
        option_integer(args, OPT_MAX_DATASETS), "dataset_bytes", option_integer(args, OPT_MAX_DATA));
    char *body = dump_json(json_pack("{ss so}", "name", args->operand, "quota", quota));
    sealnet_status status = sealnet_key_create(daemon->client, body, reply);
    free(body);
    return status;
}

static bool run_create_key(const arguments *args)
{
    return remote_ask(args, NULL, create_key, print_new_token);
}

static bool list_keys(const arguments *args)
{
    return remote_show(args, sealnet_keys, print_list);
}

static bool rotate(const arguments *args)
{
    return remote_show(args, sealnet_rotate, print_fields);
}

const command tokens_list_command = {
    .name = "tokens list",
    .required = OPT(SESSION),
    .optional = DAEMON_OPTIONS,
    .run = run_list_tokens,
    .summary = "List a session's tokens",
};

const command tokens_create_command = {
    .name = "tokens create",
    .required = OPT(SESSION) | OPT(SCOPE),
    .optional = DAEMON_OPTIONS,
    .run = run_create_token,
    .summary = "Make a token that may only predict with a session, or also train it",
};

const command tokens_revoke_command = {
    .name = "tokens revoke",
    .operand = "ID",
    .required = OPT(SESSION),
    .optional = DAEMON_OPTIONS,
    .run = revoke,
    .summary = "Revoke one of a session's tokens",
};

const command keys_list_command = {
    .name = "keys list",
    .optional = DAEMON_OPTIONS,
    .run = list_keys,
    .summary = "List the tenants' API keys",
};

const command keys_create_command = {
    .name = "keys create",
    .operand = "NAME",
    .optional = OPT(MAX_SESSIONS) | OPT(MAX_MEMORY) | OPT(MAX_RATE) | OPT(MAX_DATASETS) | OPT(MAX_DATA) |
                DAEMON_OPTIONS,
    .run = run_create_key,
    .summary = "Make a tenant's API key, with a quota",
    .example = "clinic --max-sessions 4 --max-memory 512M --max-rate 100",
};

const command keys_revoke_command = {
    .name = "keys revoke",
    .operand = "ID",
    .optional = DAEMON_OPTIONS,
    .run = revoke,
    .summary = "Revoke an API key, and delete its sessions",
};

const command rotate_command = {
    .name = "rotate",
    .optional = DAEMON_OPTIONS,
    .run = rotate,
    .summary = "Give the daemon new keys; files sealed to the old ones still open",
};
