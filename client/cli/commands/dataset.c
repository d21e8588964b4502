/* sealnet dataset */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/commands/commands.h"
#include "client/cli/interrupt.h"
#include "client/cli/report.h"
#include "client/cli/resident/resident.h"
#include "proto/command.h"
#include "proto/ranges.h"

/* "ID" or "ID:EPSILON". */
static json_t *parse_reader(const char *text, size_t length)
{
    size_t id_length = strcspn(text, ":,");
    char id[SN_MAX_ID + 1];
    snprintf(id, sizeof id, "%.*s", (int)id_length, text);
    if (!sn_is_id(id))
        return NULL;
    if (id_length == length)
        return json_string(id);
    char *end;
    double cap = strtod(text + id_length + 1, &end);
    if (end != text + length || !(cap >= SN_DP_MIN_EPSILON && cap <= SN_DP_MAX_EPSILON))
        return NULL;
    return json_pack("{ss sf}", "key", id, "epsilon", cap);
}

static bool add_readers(json_t *body, const char *list)
{
    json_t *readers = json_array();
    if (json_object_set_new(body, "readers", readers) != 0)
        return fail_memory();
    if (strcmp(list, "none") == 0)
        return true;
    const char *text = list;
    do {
        size_t length = strcspn(text, ",");
        if (json_array_append_new(readers, parse_reader(text, length)) != 0)
            return fail_usage("--readers must be key ids with commas between, each perhaps with a cap as in "
                              "ID:0.5, not '%s'",
                              list);
        text += length;
    } while (*text++);
    return true;
}

static bool add_terms(json_t *body, const arguments *args)
{
    const char *const *given = args->text;
    if (given[OPT_TITLE] && json_object_set_new(body, "name", json_string(given[OPT_TITLE])) != 0)
        return fail_memory();
    if (!given[OPT_EPSILON])
        return options_refuse(args, OPT(DELTA) | OPT(READERS) | OPT(PUBLISH),
                              "needs a budget; give --epsilon");
    json_t *budget = json_pack("{sf sf}", "epsilon", args->real[OPT_EPSILON], "delta",
                               given[OPT_DELTA] ? args->real[OPT_DELTA] : DEFAULT_DELTA);
    return (json_object_set_new(body, "budget", budget) == 0 || fail_memory()) &&
           (!given[OPT_READERS] || add_readers(body, given[OPT_READERS]));
}

static void print_new_dataset(json_t *fields)
{
    const json_t *budget = json_object_get(fields, "budget");
    char *about = json_dumps(json_object_get(fields, "about"), 0);
    resident_warn_of_delta(json_number_value(json_object_get(budget, "delta")), resident_rows(fields));
    if (about && json_is_object(budget))
        note("readers see the number of rows, their shape, and this: %s", about);
    free(about);
    print_id(fields);
}

/* Closes it unless --keep-open is given, and prints it. */
static bool finish(const remote *daemon, const char *id, const arguments *args)
{
    sealnet_reply *reply;
    sealnet_status status = args->text[OPT_KEEP_OPEN] ? sealnet_dataset_describe(daemon->client, id, &reply)
                                                      : sealnet_dataset_close(daemon->client, id, &reply);
    if (!remote_ok(daemon, status, id))
        return false;
    print_result(args->text[OPT_JSON], remote_take_fields(reply), print_new_dataset);
    return true;
}

static void discard(const remote *daemon, const char *id)
{
    if (sealnet_dataset_delete(daemon->client, id) == SEALNET_OK)
        note("the upload did not finish, so its dataset is deleted");
    else
        note("the upload did not finish, and left part of the rows; run 'sealnet dataset delete %s'", id);
}

static bool create_and_fill(const remote *daemon, const json_t *body, const dataset *data,
                            const arguments *args)
{
    sealnet_reply *created = NULL;
    uint64_t sent = 0;
    char *text = json_dumps(body, JSON_COMPACT);
    interrupt_defer();
    bool ok = (text || fail_memory()) &&
              remote_ok(daemon, sealnet_dataset_create(daemon->client, text, &created), "refused");
    const char *id = sealnet_reply_string(created, "id");
    ok = ok && resident_upload(daemon, id, data, 0, &sent) && finish(daemon, id, args);
    if (!ok && id)
        discard(daemon, id);
    sealnet_reply_free(created);
    free(text);
    return ok;
}

static bool create(const arguments *args)
{
    remote daemon = {0};
    dataset data = {0};
    json_t *body = json_object();
    bool ok = (body || fail_memory()) && add_terms(body, args) && remote_connect(&daemon, args) &&
              json_object_set_new(body, "about", resident_open_first(&data, args)) == 0 &&
              create_and_fill(&daemon, body, &data, args);
    dataset_close(&data);
    json_decref(body);
    remote_close(&daemon);
    return ok;
}

/* Rows cannot be taken back, and one that is there twice has only a weaker guarantee. So the way to finish is
 * told first, in case this program gets no chance to tell it later. */
static bool append_rows(const remote *daemon, const dataset *data, uint64_t held, const arguments *args)
{
    uint64_t before = args->text[OPT_AT] ? (uint64_t)args->number[OPT_AT] : held, sent = held - before;
    if (before > held || sent > data->used.count)
        return fail("--at %" PRIu64 " does not fit: the dataset has %" PRIu64 " rows, and %s has %zu", before,
                    held, data->inputs.path, data->used.count);
    note("appending; if this is cut short, run it again with --at %" PRIu64 ", so that no row goes in twice",
         before);
    interrupt_defer();
    if (!resident_upload(daemon, args->operand, data, before, &sent))
        return fail("only %" PRIu64 " of the %zu rows are known to be in the dataset; --at %" PRIu64
                    " adds the rest",
                    sent, data->used.count, before);
    print_result(args->text[OPT_JSON], json_pack("{sI}", "rows", (json_int_t)(before + sent)), print_fields);
    return true;
}

static bool append(const arguments *args)
{
    const char *id = args->operand;
    remote daemon;
    dataset data = {0};
    json_t *description = remote_connect(&daemon, args) ? resident_describe(&daemon, id) : NULL;
    bool ok = description &&
              (!json_is_true(json_object_get(description, "closed")) ||
               fail("dataset %s is closed; only one created with --keep-open takes more rows", id)) &&
              resident_open_further(&data, args, description) &&
              append_rows(&daemon, &data, resident_rows(description), args);
    dataset_close(&data);
    json_decref(description);
    remote_close(&daemon);
    return ok;
}

static bool close_dataset(const arguments *args)
{
    return remote_show_item(args, args->operand, sealnet_dataset_close, print_fields);
}

static bool show(const arguments *args)
{
    return remote_show_item(args, args->operand, sealnet_dataset_describe, print_fields);
}

static void print_brief_list(json_t *fields)
{
    static const char *const details[] = {"created", "bytes", "dtype", "targets", "truth_shape"};
    const json_t *list = json_object_get(fields, "datasets");
    for (size_t i = 0; i < json_array_size(list); i++)
        for (size_t detail = 0; detail < sizeof details / sizeof *details; detail++)
            json_object_del(json_array_get(list, i), details[detail]);
    print_list(fields);
}

static bool list(const arguments *args)
{
    return remote_show(args, sealnet_datasets, print_brief_list);
}

static bool set_readers(const arguments *args)
{
    const char *id = args->operand;
    remote daemon = {0};
    sealnet_reply *reply = NULL;
    json_t *body = json_object();
    bool ok = add_readers(body, args->text[OPT_READERS]);
    char *text = dump_json(body);
    ok = ok && (text || fail_memory()) && remote_connect(&daemon, args) &&
         remote_ok(&daemon, sealnet_dataset_set_readers(daemon.client, id, text, &reply), id);
    if (ok)
        print_result(args->text[OPT_JSON], remote_take_fields(reply), print_fields);
    remote_close(&daemon);
    free(text);
    return ok;
}

static bool delete_dataset(const arguments *args)
{
    const char *id = args->operand;
    remote daemon;
    bool ok =
        remote_connect(&daemon, args) && remote_ok(&daemon, sealnet_dataset_delete(daemon.client, id), id);
    if (ok)
        print_result(args->text[OPT_JSON], json_pack("{ss}", "deleted", id), print_fields);
    remote_close(&daemon);
    return ok;
}

const command dataset_list_command = {
    .name = "dataset list",
    .optional = DAEMON_OPTIONS,
    .run = list,
    .summary = "List the datasets that you own or may train on",
};

const command dataset_create_command = {
    .name = "dataset create",
    .required = OPT(DATA),
    .optional = READING_OPTIONS | OPT(STANDARDIZE) | OPT(CLASSES) | OPT(SHAPE) | OPT(PUBLISH) | OPT(TITLE) |
                OPT(READERS) | OPT(KEEP_OPEN) | OPT(EPSILON) | OPT(DELTA) | DAEMON_OPTIONS,
    .run = create,
    .summary = "Upload rows that no one can read back, and print the dataset's id",
    .details = "--epsilon is its budget: the most that all training on it may ever spend.\n"
               "Readers see the number of rows, their shape, and the names of columns and classes.\n"
               "An upload that fails or is interrupted is deleted.\n",
    .example = "--data visits.csv --label outcome --classes well,ill --epsilon 3",
};

const command dataset_append_command = {
    .name = "dataset append",
    .operand = "ID",
    .required = OPT(DATA),
    .optional = READING_OPTIONS | OPT(AT) | DAEMON_OPTIONS,
    .run = append,
    .summary = "Add rows to a dataset that was created with --keep-open",
    .details = "The file is read with the dataset's columns, classes and scaling. The dataset stays open.\n",
};

const command dataset_close_command = {
    .name = "dataset close",
    .operand = "ID",
    .optional = DAEMON_OPTIONS,
    .run = close_dataset,
    .summary = "End a dataset's rows, so that it can be trained on",
};

const command dataset_show_command = {
    .name = "dataset show",
    .operand = "ID",
    .optional = DAEMON_OPTIONS,
    .run = show,
    .summary = "Print a dataset's size, budget, spending and readers",
};

const command dataset_readers_command = {
    .name = "dataset readers",
    .operand = "ID",
    .required = OPT(READERS),
    .optional = DAEMON_OPTIONS,
    .run = set_readers,
    .summary = "Replace the list of keys that may train on a dataset, and their caps",
};

const command dataset_delete_command = {
    .name = "dataset delete",
    .operand = "ID",
    .optional = DAEMON_OPTIONS,
    .run = delete_dataset,
    .summary = "Delete a dataset, and cancel its jobs",
};
