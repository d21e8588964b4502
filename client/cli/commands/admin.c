/* sealnet info, sealnet openapi, and sealnet sessions */
#include <stdlib.h>

#include "client/cli/commands/commands.h"
#include "client/cli/files.h"
#include "client/cli/interrupt.h"
#include "client/cli/remote.h"
#include "client/cli/report.h"
#include "client/cli/text_file.h"

static bool info(const arguments *args)
{
    return remote_show(args, sealnet_info, print_fields);
}

static sealnet_status fetch_openapi(sealnet_client *client, sealnet_reply **reply)
{
    sealnet_status status = sealnet_call(client, "GET", "/v1/openapi.json", NULL, 0, NULL, NULL, reply);
    if (status != SEALNET_OK)
        sealnet_reply_free(*reply);
    return status;
}

static void print_document(json_t *document)
{
    print_json(stdout, json_incref(document));
}

static bool openapi(const arguments *args)
{
    return remote_show(args, fetch_openapi, print_document);
}

static bool list_sessions(const arguments *args)
{
    return remote_show(args, sealnet_sessions, print_list);
}

static bool show_session(const arguments *args)
{
    remote daemon;
    bool ok = remote_connect(&daemon, args) && remote_attach(&daemon, args->operand);
    if (ok)
        print_result(args->text[OPT_JSON], json_incref(daemon.description), print_fields);
    remote_close(&daemon);
    return ok;
}

static bool load_session(const arguments *args)
{
    remote daemon = {0};
    model_file model = {0};
    bool ok = model_file_read(&model, args->operand) && remote_connect(&daemon, args) &&
              remote_set_conditions(&daemon, args) && remote_load(&daemon, &model, NULL);
    if (ok) {
        daemon.owns_session = false;
        print_result(args->text[OPT_JSON], json_pack("{ss}", "id", sealnet_session_id(daemon.session)),
                     print_id);
    }
    remote_close(&daemon);
    model_file_free(&model);
    return ok;
}

static bool write_from_session(const arguments *args, bool (*write)(const remote *, const char *),
                               const char *kind)
{
    const char *path = args->text[OPT_OUT];
    remote daemon = {0};
    owner_key place;
    owner_key_locate(&place, NULL);
    interrupt_defer();
    bool ok = output_check(path, (const char *[]){place.path}, 1) &&
              remote_connect_to(&daemon, args, args->operand) && write(&daemon, path);
    if (ok)
        print_result(args->text[OPT_JSON], json_pack("{so}", kind, json_path(path)), print_fields);
    remote_close(&daemon);
    return ok;
}

static bool save_session(const arguments *args)
{
    return write_from_session(args, remote_save, "model");
}

static bool contribute_session(const arguments *args)
{
    return write_from_session(args, remote_contribute, "contribution");
}

static sealnet_status checkpoint(const remote *daemon, const arguments *args, sealnet_reply **reply)
{
    (void)args;
    return sealnet_checkpoint(daemon->session, reply);
}

static bool checkpoint_session(const arguments *args)
{
    return remote_ask(args, args->operand, checkpoint, print_fields);
}

static bool replace_layers(const arguments *args)
{
    const char *path = args->text[OPT_LAYERS];
    json_t *layers = read_json_file(path);
    if (!layers)
        return false;
    remote daemon = {0};
    sealnet_reply *reply = NULL;
    char *body = dump_json(json_pack("{sI so sb}", "from", (json_int_t)args->number[OPT_FROM], "layers",
                                     layers, "freeze", args->text[OPT_FREEZE] != NULL));
    bool ok = (body || fail_memory()) && remote_connect_to(&daemon, args, args->operand) &&
              remote_ok(&daemon, sealnet_replace_layers(daemon.session, body, &reply), path);
    if (ok)
        print_result(args->text[OPT_JSON], remote_take_fields(reply), print_fields);
    remote_close(&daemon);
    free(body);
    return ok;
}

static bool delete_session(const arguments *args)
{
    remote daemon;
    const char *id = args->operand;
    bool ok = remote_connect_to(&daemon, args, id) &&
              remote_ok(&daemon, sealnet_session_delete(daemon.session), id);
    if (ok)
        print_result(args->text[OPT_JSON], json_pack("{ss}", "deleted", id), print_fields);
    remote_close(&daemon);
    return ok;
}

const command info_command = {
    .name = "info",
    .optional = DAEMON_OPTIONS,
    .run = info,
    .summary = "Print the daemon's version, public keys, limits and back end",
};

const command openapi_command = {
    .name = "openapi",
    .optional = DAEMON_OPTIONS,
    .run = openapi,
    .summary = "Print the daemon's OpenAPI document",
};

const command sessions_list_command = {
    .name = "sessions list",
    .optional = DAEMON_OPTIONS,
    .run = list_sessions,
    .summary = "List your sessions, one per line",
    .details = "See also 'sealnet sessions show ID' and 'sealnet sessions delete ID'.\n",
};

const command sessions_show_command = {
    .name = "sessions show",
    .operand = "ID",
    .optional = DAEMON_OPTIONS,
    .run = show_session,
    .summary = "Print a session's network, layers, policy and step",
};

const command sessions_load_command = {
    .name = "sessions load",
    .operand = "FILE",
    .optional = OPT(ACCEPTS) | OPT(SIGNER) | DAEMON_OPTIONS,
    .run = load_session,
    .summary = "Load a model into a session that stays, and print its id",
};

const command sessions_save_command = {
    .name = "sessions save",
    .operand = "ID",
    .required = OPT(OUT),
    .optional = DAEMON_OPTIONS,
    .run = save_session,
    .summary = "Save a session's model, sealed",
};

const command sessions_contribute_command = {
    .name = "sessions contribute",
    .operand = "ID",
    .required = OPT(OUT),
    .optional = DAEMON_OPTIONS,
    .run = contribute_session,
    .summary = "Save what a session has trained, as its contribution to a round",
};

const command sessions_checkpoint_command = {
    .name = "sessions checkpoint",
    .operand = "ID",
    .optional = DAEMON_OPTIONS,
    .run = checkpoint_session,
    .summary = "Store a session so that it survives a crash",
};

const command sessions_replace_command = {
    .name = "sessions replace",
    .operand = "ID",
    .required = OPT(FROM) | OPT(LAYERS),
    .optional = OPT(FREEZE) | DAEMON_OPTIONS,
    .run = replace_layers,
    .summary = "Replace a session's last layers with fresh ones",
};

const command sessions_delete_command = {
    .name = "sessions delete",
    .operand = "ID",
    .optional = DAEMON_OPTIONS,
    .run = delete_session,
    .summary = "Delete a session, and the model in it",
};
