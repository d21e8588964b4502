/* sealnet info, and sealnet sessions */
#include "client/cli/commands/commands.h"
#include "client/cli/remote.h"
#include "client/cli/report.h"

/* Prints an object as JSON, or else with `print_for_people`, and releases it. */
static void print_result(const arguments *args, json_t *fields, void (*print_for_people)(json_t *))
{
    if (args->text[OPT_JSON])
        print_json(stdout, json_incref(fields));
    else
        print_for_people(fields);
    json_decref(fields);
}

static bool ask(const arguments *args, sealnet_status (*route)(sealnet_client *, sealnet_reply **),
                void (*print_for_people)(json_t *))
{
    remote daemon;
    sealnet_reply *reply;
    bool ok = remote_connect(&daemon, args) && remote_ok(&daemon, route(daemon.client, &reply), "refused");
    if (ok)
        print_result(args, remote_take_fields(reply), print_for_people);
    remote_close(&daemon);
    return ok;
}

static bool info(const arguments *args)
{
    return ask(args, sealnet_info, print_fields);
}

/* Each id, then whatever else the daemon tells of that session. */
static void print_sessions(json_t *fields)
{
    const json_t *sessions = json_object_get(fields, "sessions");
    for (size_t i = 0; i < json_array_size(sessions); i++) {
        json_t *session = json_array_get(sessions, i);
        const char *id = json_string_value(json_object_get(session, "id"));
        printf("%s", id ? id : "?");
        json_object_del(session, "id");
        for (void *at = json_object_iter(session); at; at = json_object_iter_next(session, at)) {
            printf("  %s ", json_object_iter_key(at));
            print_value(json_object_iter_value(at));
        }
        putchar('\n');
    }
}

static bool list_sessions(const arguments *args)
{
    return ask(args, sealnet_sessions, print_sessions);
}

static bool show_session(const arguments *args)
{
    remote daemon;
    bool ok = remote_connect(&daemon, args) && remote_attach(&daemon, args->operand);
    if (ok)
        print_result(args, json_incref(daemon.description), print_fields);
    remote_close(&daemon);
    return ok;
}

static bool delete_session(const arguments *args)
{
    remote daemon;
    const char *id = args->operand;
    bool ok = remote_connect(&daemon, args) &&
              remote_ok(&daemon, sealnet_session_attach(daemon.client, id, &daemon.session), id) &&
              remote_ok(&daemon, sealnet_session_delete(daemon.session), id);
    if (ok)
        print_result(args, json_pack("{ss}", "deleted", id), print_fields);
    remote_close(&daemon);
    return ok;
}

const command info_command = {
    .name = "info",
    .optional = DAEMON_OPTIONS,
    .run = info,
    .summary = "Print the daemon's version, public keys, limits and back end",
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

const command sessions_delete_command = {
    .name = "sessions delete",
    .operand = "ID",
    .optional = DAEMON_OPTIONS,
    .run = delete_session,
    .summary = "Delete a session, and the model in it",
};
