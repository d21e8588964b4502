#include "client/cli/remote.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/files.h"
#include "client/cli/interrupt.h"
#include "client/cli/pasted_keys.h"
#include "client/cli/report.h"
#include "client/cli/text_file.h"
#include "proto/accepts.h"

#define CONTRIBUTION_HINT                                                                                    \
    "if it is a site's contribution, it is never loaded: give it to 'sealnet federation average' at the "    \
    "aggregator, with the round's model as --model"

bool remote_ok(const remote *daemon, sealnet_status status, const char *what)
{
    if (status == SEALNET_OK)
        return true;
    const char *message = sealnet_error_message(daemon->client), *field = sealnet_error_field(daemon->client);
    if (status == SEALNET_NOT_CONFIGURED || status == SEALNET_TRANSPORT)
        return fail("%s", message);
    char trace[96] = "";
    if (*sealnet_error_request_id(daemon->client))
        snprintf(trace, sizeof trace, " [request %s]", sealnet_error_request_id(daemon->client));
    const char *token = getenv("SEALNET_TOKEN");
    if (status == SEALNET_UNAUTHORIZED && token && *token)
        return fail(
            "%s (set SEALNET_TOKEN to a valid token; a state folder's is used only while it is unset)%s",
            message, trace);
    if (status == SEALNET_UNAUTHORIZED)
        return fail("%s (set SEALNET_TOKEN, or give --state-dir)%s", message, trace);
    if (*field && !strstr(message, field))
        return fail("%s: %s: %s%s", what, field, message, trace);
    return fail("%s: %s%s", what, message, trace);
}

bool remote_connect(remote *daemon, const arguments *args)
{
    *daemon = (remote){.client = sealnet_client_new()};
    if (!daemon->client ||
        sealnet_client_set(daemon->client, SEALNET_OPT_URL, args->text[OPT_URL]) != SEALNET_OK ||
        sealnet_client_set(daemon->client, SEALNET_OPT_STATE_DIR, args->text[OPT_STATE_DIR]) != SEALNET_OK)
        return fail_memory();
    return true;
}

bool remote_connect_to(remote *daemon, const arguments *args, const char *id)
{
    return remote_connect(daemon, args) &&
           (!id || remote_ok(daemon, sealnet_session_attach(daemon->client, id, &daemon->session), id));
}

/* The daemon checks it too, but could not name the file. */
static json_t *read_accepts(const char *path)
{
    json_t *json = trim_keys(read_json_file(path));
    if (!json)
        return NULL;
    sn_accepts accepts;
    sn_error error;
    sn_status status = sn_accepts_from_json(&accepts, json, &error);
    sn_accepts_clear(&accepts);
    if (status == SN_OK)
        return json;
    note("%s: %s: %s", path, error.field, error.message);
    if (json_object_get(json, "federation"))
        note("that is a policy; 'sealnet federation accepts %s' writes what --accepts takes", path);
    json_decref(json);
    return NULL;
}

bool remote_set_conditions(remote *daemon, const arguments *args)
{
    const char *path = args->text[OPT_ACCEPTS], *signer = args->text[OPT_SIGNER];
    json_t *accepts = path ? read_accepts(path) : NULL;
    if (path && !accepts)
        return false;
    daemon->conditions = json_pack("{so* so*}", "accepts", accepts, "signers",
                                   signer ? json_pack("[o]", json_path(signer)) : NULL);
    return (daemon->conditions && (!signer || json_object_get(daemon->conditions, "signers"))) ||
           fail_memory();
}

json_t *remote_take_fields(sealnet_reply *reply)
{
    json_t *fields = json_loads(sealnet_reply_json(reply, ""), 0, NULL);
    sealnet_reply_free(reply);
    return fields;
}

bool remote_ask(const arguments *args, const char *id, remote_call *call, void (*print_for_people)(json_t *))
{
    remote daemon;
    sealnet_reply *reply = NULL;
    bool ok = remote_connect_to(&daemon, args, id) &&
              remote_ok(&daemon, call(&daemon, args, &reply), id ? id : "refused");
    if (ok)
        print_result(args->text[OPT_JSON], remote_take_fields(reply), print_for_people);
    remote_close(&daemon);
    return ok;
}

bool remote_show(const arguments *args, sealnet_status (*route)(sealnet_client *, sealnet_reply **),
                 void (*print_for_people)(json_t *))
{
    remote daemon;
    sealnet_reply *reply;
    bool ok = remote_connect(&daemon, args) && remote_ok(&daemon, route(daemon.client, &reply), "refused");
    if (ok)
        print_result(args->text[OPT_JSON], remote_take_fields(reply), print_for_people);
    remote_close(&daemon);
    return ok;
}

bool remote_show_item(const arguments *args, const char *id,
                      sealnet_status (*route)(sealnet_client *, const char *, sealnet_reply **),
                      void (*print_for_people)(json_t *))
{
    remote daemon;
    sealnet_reply *reply;
    bool ok = remote_connect(&daemon, args) && remote_ok(&daemon, route(daemon.client, id, &reply), id);
    if (ok)
        print_result(args->text[OPT_JSON], remote_take_fields(reply), print_for_people);
    remote_close(&daemon);
    return ok;
}

bool remote_describe(remote *daemon)
{
    sealnet_reply *reply;
    if (!remote_ok(daemon, sealnet_session_describe(daemon->session, &reply),
                   sealnet_session_id(daemon->session)))
        return false;
    json_decref(daemon->description);
    daemon->description = remote_take_fields(reply);
    return daemon->description || fail("the daemon did not describe the session");
}

static sealnet_status create_session(remote *daemon, const char *body, sealnet_reply **reply)
{
    interrupt_defer();
    sealnet_status status = sealnet_session_create(daemon->client, body, &daemon->session, reply);
    daemon->owns_session = status == SEALNET_OK;
    return status;
}

static bool network_ok(const remote *daemon, sealnet_status status, const network_file *file)
{
    char place[PATH_MAX + 32];
    const char *field = sealnet_error_field(daemon->client);
    if (!*field || !file->text.size)
        return remote_ok(daemon, status, file->path);
    snprintf(place, sizeof place, "%s:%zu", file->path, network_file_line(file, field));
    return remote_ok(daemon, status, place);
}

static bool holds_any(const char *text, const char *const *words)
{
    for (; words && *words; words++)
        if (strstr(text, *words))
            return true;
    return false;
}

void remote_print_warnings(const json_t *fields, const char *const *except)
{
    const json_t *warnings = json_object_get(fields, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const char *text = json_string_value(json_array_get(warnings, i));
        if (text && !holds_any(text, except))
            note("warning: %s", text);
    }
}

static void print_warnings(json_t *fields)
{
    remote_print_warnings(fields, NULL);
    json_decref(fields);
}

bool remote_build(remote *daemon, const network_file *file, sealnet_reply **reply)
{
    char *body = json_dumps(file->body, JSON_COMPACT);
    if (!body)
        return fail_memory();
    sealnet_status status = create_session(daemon, body, reply);
    free(body);
    return network_ok(daemon, status, file);
}

bool remote_create(remote *daemon, const network_file *file)
{
    sealnet_reply *reply;
    if (!remote_build(daemon, file, &reply))
        return false;
    print_warnings(remote_take_fields(reply));
    return network_ok(daemon, sealnet_workspace(daemon->session, NULL), file) && remote_describe(daemon);
}

static bool fail_not_a_recipient(const model_file *model)
{
    if (model_file_has_one_recipient(model)) {
        note("%s is sealed to one key alone, and not to this daemon's", model->path);
        note(CONTRIBUTION_HINT);
        note("if it is a model, another daemon saved it, or this one has a new state folder");
    } else {
        note("%s is not sealed to this daemon: most likely another daemon saved it, or this one has a new "
             "state "
             "folder",
             model->path);
    }
    return fail("use that daemon, or as the model's owner seal it for this one, whose recipient 'sealnet "
                "info' prints: "
                "sealnet seal --model %s --to RECIPIENT --out NEW.age",
                model->path);
}

static bool send_model(const remote *daemon, const model_file *model)
{
    sealnet_reply *reply = NULL;
    sealnet_status status = sealnet_load_model(daemon->session, model->bytes.data, model->bytes.size, &reply);
    const char *code = sealnet_error_code(daemon->client);

    if (status == SEALNET_OK)
        print_warnings(remote_take_fields(reply));
    if (strcmp(code, "not_a_recipient") == 0)
        return fail_not_a_recipient(model);
    return remote_ok(daemon, status, model->path) ||
           (strcmp(code, "wrong_kind") == 0 && fail(CONTRIBUTION_HINT));
}

bool remote_load(remote *daemon, const model_file *model, const json_t *plain_policy)
{
    json_t *fields = json_pack("{sO*}", "policy", model->is_sealed ? NULL : plain_policy);
    bool is_whole = !daemon->conditions || json_object_update(fields, daemon->conditions) == 0;
    char *body = dump_json(fields);
    bool ok = ((body && is_whole) || fail_memory()) &&
              remote_ok(daemon, create_session(daemon, body, NULL), "cannot create a session") &&
              send_model(daemon, model) && remote_describe(daemon);
    free(body);
    return ok;
}

static bool download(const remote *daemon, sealnet_status (*route)(sealnet_session *, sealnet_reply **),
                     const char *what, const char *path)
{
    sealnet_reply *reply;
    sn_bytes file;
    if (!remote_ok(daemon, route(daemon->session, &reply), what))
        return false;
    file.data = sealnet_reply_bytes(reply, &file.size);
    bool ok = write_file(path, file);
    sealnet_reply_free(reply);
    return ok;
}

bool remote_save(const remote *daemon, const char *path)
{
    return download(daemon, sealnet_save_model, "cannot seal the model", path);
}

bool remote_contribute(const remote *daemon, const char *path)
{
    return download(daemon, sealnet_contribution, "cannot contribute", path);
}

int64_t remote_step(const remote *daemon)
{
    sealnet_reply *reply;
    sealnet_session_describe(daemon->session, &reply);
    double step = sealnet_reply_number(reply, "step");
    sealnet_reply_free(reply);
    return step >= 0 && step < (double)INT64_MAX ? (int64_t)step : -1;
}

bool remote_attach(remote *daemon, const char *id)
{
    return remote_ok(daemon, sealnet_session_attach(daemon->client, id, &daemon->session), id) &&
           remote_describe(daemon);
}

bool remote_check_rows(const remote *daemon, uint64_t rows)
{
    const json_t *left = json_object_get(daemon->description, "rows_left");
    if (!json_is_integer(left) || rows <= (uint64_t)json_integer_value(left))
        return true;
    return fail("this run needs %" PRIu64 " rows, but the model's max_rows leaves %" PRIu64
                "; none were spent",
                rows, (uint64_t)json_integer_value(left));
}

bool remote_open_model(remote *daemon, const arguments *args)
{
    const char *path = args->text[OPT_MODEL];
    model_file model = {0};
    bool ok = remote_connect(daemon, args) &&
              (path ? model_file_read(&model, path) && remote_load(daemon, &model, NULL)
                    : remote_attach(daemon, args->text[OPT_SESSION]));
    model_file_free(&model);
    return ok;
}

void remote_close(remote *daemon)
{
    sealnet_status status = daemon->owns_session ? sealnet_session_delete(daemon->session) : SEALNET_OK;
    if (status != SEALNET_OK && status != SEALNET_NOT_FOUND)
        note("session %s could not be deleted; try 'sealnet sessions delete'",
             sealnet_session_id(daemon->session));
    json_decref(daemon->description);
    json_decref(daemon->conditions);
    sealnet_session_free(daemon->session);
    sealnet_client_free(daemon->client);
    *daemon = (remote){0};
}
