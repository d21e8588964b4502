#include "proto/openapi/openapi.h"

#include <stdio.h>
#include <string.h>

#include "proto/codec.h"
#include "proto/command.h"
#include "proto/fields.h"

#define MEDIA_FILE "application/octet-stream"

/* This folder's JSON files as one array, which mk/openapi.mk generates. */
extern const unsigned char sn_openapi_sources[];

/* jansson accepts NULL wherever it takes a value, and then fails. So a lack of memory is noted where values
 * are stored, and looked at once, at the end. */
typedef struct {
    json_t *document;
    json_t *operations, *media; /* of the sources: by a command's name, and by media type */
    bool failed;
} builder;

/* Takes over `value`. */
static void set(builder *b, json_t *object, const char *key, json_t *value)
{
    b->failed |= json_object_set_new(object, key, value) != 0;
}

static void push(builder *b, json_t *array, json_t *value)
{
    b->failed |= json_array_append_new(array, value) != 0;
}

/* The object under `key`, which is made if there is none. */
static json_t *child(builder *b, json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        set(b, object, key, json_object());
    return json_object_get(object, key);
}

/* Removes a member, and gives it to the caller. */
static json_t *take(json_t *object, const char *key)
{
    json_t *value = json_incref(json_object_get(object, key));

    json_object_del(object, key);
    return value;
}

static json_t *components(builder *b, const char *kind)
{
    return child(b, child(b, b->document, "components"), kind);
}

static json_t *reference(const char *kind, const char *name)
{
    return json_pack("{ss+++}", "$ref", "#/components/", kind, "/", name);
}

/* ---- The sources ---- */

/* NOLINTNEXTLINE(misc-no-recursion): as deep as our own files */
static void expand_references(builder *b, json_t *value)
{
    const char *name = json_string_value(json_object_get(value, "$ref"));

    if (name && name[0] != '#')
        set(b, value, "$ref", json_sprintf("#/components/schemas/%s", name));
    for (size_t i = 0; i < json_array_size(value); i++)
        expand_references(b, json_array_get(value, i));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        expand_references(b, json_object_iter_value(at));
}

static void merge_source(builder *b, json_t *source, json_t *tags)
{
    json_t *tag = take(source, "tag"), *operations = json_object_get(source, "operations");

    for (void *at = json_object_iter(operations); tag && at; at = json_object_iter_next(operations, at))
        set(b, json_object_iter_value(at), "tags", json_pack("[O]", json_object_get(tag, "name")));
    if (tag)
        push(b, tags, tag);
    expand_references(b, source);
    b->failed |= json_object_update_recursive(b->document, source) != 0;
}

/* Fills in what all errors, and all parameters of paths, have in common. */
static void complete_components(builder *b)
{
    json_t *responses = components(b, "responses"), *parameters = components(b, "parameters"), *value;
    const char *name;

    json_object_foreach(responses, name, value)
    {
        set(b, child(b, child(b, value, "content"), SN_MEDIA_JSON), "schema", reference("schemas", "Error"));
    }
    json_object_foreach(parameters, name, value)
    {
        if (!json_object_get(value, "in"))
            b->failed |= json_object_update_new(value, json_pack("{ss ss sb}", "name", name, "in", "path",
                                                                 "required", true)) != 0;
    }
}

/* ---- Paths ---- */

/* Copies the next name in braces, and returns what follows it; or NULL. */
static const char *next_parameter(char name[SN_MAX_ID], const char *path)
{
    const char *open = strchr(path, '{'), *close = strchr(path, '}');

    if (!open || !close)
        return NULL;
    snprintf(name, SN_MAX_ID, "%.*s", (int)(close - open - 1), open + 1);
    return close + 1;
}

static json_t *describe_parameters(builder *b, const char *path)
{
    json_t *list = json_array();
    char name[SN_MAX_ID];

    while ((path = next_parameter(name, path)))
        push(b, list,
             json_object_get(components(b, "parameters"), name)
                 ? reference("parameters", name)
                 : json_pack("{ss ss sb so}", "name", name, "in", "path", "required", true, "schema",
                             reference("schemas", "Id")));
    return list;
}

/* A link to each command whose path takes the reply's id as the parameter `given`. */
static void add_links(builder *b, json_t *response, const char *given)
{
    char name[SN_MAX_ID], placeholder[SN_MAX_ID + 2];

    snprintf(placeholder, sizeof placeholder, "{%s}", given);
    for (sn_command command = 0; command < SN_CMD_COUNT; command++) {
        const sn_command_info *target = sn_command_describe(command);
        const char *rest = strstr(target->path, placeholder);
        if (!rest || strchr(rest + 1, '{'))
            continue;
        json_t *link = child(b, child(b, response, "links"), target->name);
        set(b, link, "operationId", json_string(target->name));
        for (rest = target->path; (rest = next_parameter(name, rest));)
            set(b, child(b, link, "parameters"), name,
                strcmp(name, given) == 0 ? json_string("$response.body#/id")
                                         : json_sprintf("$request.path.%s", name));
    }
}

/* ---- Operations ---- */

static void add_media(builder *b, json_t *body, const char *type)
{
    set(b, child(b, body, "content"), type, json_incref(json_object_get(b->media, type)));
}

/* Gives a request or reply its JSON form, if it has a schema, and its other forms: `types`, or else `usual`.
 * Takes over `schema` and `types`. */
static void add_content(builder *b, json_t *body, json_t *schema, json_t *types, const char *usual)
{
    if (schema)
        set(b, child(b, child(b, body, "content"), SN_MEDIA_JSON), "schema", schema);
    for (size_t i = 0; i < json_array_size(types); i++)
        add_media(b, body, json_string_value(json_array_get(types, i)));
    if (!types && usual)
        add_media(b, body, usual);
    json_decref(types);
}

static void add_request(builder *b, json_t *operation, const sn_command_info *info, json_t *source)
{
    const bool is_file = info->body == SN_BODY_FILE;

    if (!is_file && !json_object_get(source, "request"))
        return;
    json_t *body = child(b, operation, "requestBody"), *example = take(source, "example");
    add_content(b, body, take(source, "request"), take(source, "request_types"),
                is_file                  ? MEDIA_FILE
                : info->tensor_fields[0] ? SN_MEDIA_SAFETENSORS
                                         : NULL);
    if (example)
        set(b, child(b, child(b, body, "content"), SN_MEDIA_JSON), "example", example);
    set(b, body, "required", json_true());
    set(b, body, "x-max-bytes", json_integer((json_int_t)info->body_limit));
}

static void add_success(builder *b, json_t *responses, sn_command command, json_t *source)
{
    const sn_command_info *info = sn_command_describe(command);
    char status[12];

    snprintf(status, sizeof status, "%u", sn_command_success(command));
    json_t *response = child(b, responses, status), *given = take(source, "gives");
    set(b, response, "description",
        json_string(info->creates  ? "Created"
                    : info->defers ? "Started"
                                   : "Done"));
    add_content(b, response, take(source, "reply"), take(source, "reply_types"),
                info->reply == SN_BODY_FILE ? MEDIA_FILE : SN_MEDIA_SAFETENSORS);
    if (given)
        add_links(b, response, json_string_value(given));
    json_decref(given);
}

static bool may_fail_with(sn_command command, const char *status)
{
    const sn_command_info *info = sn_command_describe(command);

    if (sn_names_find(SN_NAMES("401", "403", "429"), status) >= 0)
        return !(info->roles & SN_ROLE_STRANGER);
    if (sn_names_find(SN_NAMES("409", "422"), status) >= 0)
        return sn_command_has_session(command) || strstr(info->path, "{dataset_id}") ||
               strstr(info->path, "{job_id}");
    return strcmp(status, "404") != 0 || strchr(info->path, '{');
}

static void add_failures(builder *b, json_t *responses, sn_command command)
{
    json_t *failures = components(b, "responses");

    for (void *at = json_object_iter(failures); at; at = json_object_iter_next(failures, at)) {
        const char *status = json_object_iter_key(at);
        if (may_fail_with(command, status))
            set(b, responses, status, reference("responses", status));
    }
}

typedef struct {
    unsigned bit;
    const char *name;
} named_bit;

static const named_bit role_names[] = {
    {SN_ROLE_ADMIN, "admin"},
    {SN_ROLE_KEY, "key"},
    {SN_ROLE_SESSION, "session"},
    {SN_ROLE_TRAIN, "train"},
    {SN_ROLE_PREDICT, "predict"},
    {SN_ROLE_MONITOR, "monitor"},
    {0},
};
static const named_bit need_names[] = {
    {SN_NEEDS_TRAIN, "train"},
    {SN_NEEDS_GRADIENTS, "gradients"},
    {SN_NEEDS_PLAIN_WEIGHTS, "plain_weights"},
    {SN_NEEDS_TUNE, "tune"},
    {0},
};

static json_t *list_bits(builder *b, unsigned bits, const named_bit *names)
{
    json_t *list = json_array();

    for (; names->name; names++)
        if (bits & names->bit)
            push(b, list, json_string(names->name));
    return list;
}

static void add_access(builder *b, json_t *operation, const sn_command_info *info)
{
    if (info->roles & SN_ROLE_STRANGER)
        set(b, operation, "security", json_array());
    else
        set(b, operation, "x-roles", list_bits(b, info->roles, role_names));
    if (info->needs)
        set(b, operation, "x-policy", list_bits(b, info->needs, need_names));
}

static json_t *place_operation(builder *b, const sn_command_info *info)
{
    json_t *item = child(b, child(b, b->document, "paths"), info->path);
    char method[16] = "";

    for (size_t i = 0; info->method[i] && i < sizeof method - 1; i++)
        method[i] = (char)(info->method[i] - 'A' + 'a');
    if (strchr(info->path, '{'))
        set(b, item, "parameters", describe_parameters(b, info->path));
    return child(b, item, method);
}

/* A copy of what the sources say of a command, to take apart. */
static json_t *copy_source(builder *b, const char *name)
{
    json_t *source = child(b, b->operations, name);
    const char *like = json_string_value(json_object_get(source, "like"));

    return json_deep_copy(like ? json_object_get(b->operations, like) : source);
}

/* The same as `get`, with no body in any reply. */
static void add_head(builder *b, const sn_command_info *info, const json_t *get)
{
    json_t *head = json_deep_copy(get), *responses = json_object_get(head, "responses"), *response;
    const char *status;

    set(b, head, "operationId", json_sprintf("%s_head", info->name));
    json_object_foreach(responses, status, response)
    {
        if (json_object_del(response, "$ref") == 0)
            b->failed |=
                json_object_update(response, json_object_get(components(b, "responses"), status)) != 0;
        json_object_del(response, "content");
    }
    set(b, child(b, child(b, b->document, "paths"), info->path), "head", head);
}

static void add_operation(builder *b, sn_command command)
{
    const sn_command_info *info = sn_command_describe(command);
    json_t *operation = place_operation(b, info), *source = copy_source(b, info->name);

    set(b, operation, "operationId", json_string(info->name));
    set(b, operation, "summary", json_string(info->summary));
    add_access(b, operation, info);
    add_request(b, operation, info, source);
    add_success(b, child(b, operation, "responses"), command, source);
    add_failures(b, child(b, operation, "responses"), command);
    /* What is left of the source is plain OpenAPI. */
    b->failed |= json_object_update_recursive(operation, source) != 0;
    json_decref(source);
    if (sn_command_answers_head(command))
        add_head(b, info, operation);
}

sn_status sn_openapi_document(json_t **out, sn_error *error)
{
    json_t *sources = json_loads((const char *)sn_openapi_sources, JSON_REJECT_DUPLICATES, NULL);
    json_t *tags = json_array();
    builder b = {.document = json_object(), .failed = !sources};

    for (size_t i = 0; i < json_array_size(sources); i++)
        merge_source(&b, json_array_get(sources, i), tags);
    json_decref(sources);
    b.operations = take(b.document, "operations");
    b.media = take(b.document, "media");
    set(&b, b.document, "tags", tags);
    set(&b, child(&b, b.document, "info"), "version", json_string(SN_VERSION));
    complete_components(&b);
    for (sn_command command = 0; command < SN_CMD_COUNT; command++)
        add_operation(&b, command);
    json_decref(b.operations);
    json_decref(b.media);
    if (b.failed)
        json_decref(b.document);
    *out = b.failed ? NULL : b.document;
    return b.failed ? sn_fail(error, SN_INTERNAL, "internal", NULL, "the OpenAPI document could not be built")
                    : SN_OK;
}
